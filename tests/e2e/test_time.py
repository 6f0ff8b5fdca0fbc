"""`unfuse replay --time`. Nothing here depends on how fast the machine is."""
import pytest

from harness import STEADY, record_case, release, unfuse, unfuse_json

# Many times the work of the fused kernel that it replaces.
SLOW = """#version 450
layout(local_size_x = 64) in;
shared uint counter;
void main()
{
    for (uint i = 0; i < 400; i++)
        atomicAdd(counter, i);
}
"""


@pytest.fixture(scope="module")
def residual(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("residual"), "direct")


def timed(*words):
    return unfuse_json("replay", *words, "--time", env=STEADY)


def test_a_build_is_timed_fused_beside_unfused(residual):
    verdict = timed(residual, "--ggml", release())
    assert not verdict["validation"]["enabled"] and verdict["engines"]["unfused"]["engine"] == "ggml"
    [fusion] = verdict["timing"]["fusions"]
    assert fusion["name"] == "MUL_MAT+ADD"
    assert (fusion["fused"]["dispatches"], fusion["unfused"]["dispatches"]) == (1, 2)
    assert 0 < fusion["fused"]["low"] <= fusion["fused"]["median"] <= fusion["fused"]["high"]
    product, add = verdict["timing"]["kernels"]
    assert product["name"].startswith("mul_mat_vec") and product["fused"] and product["unfused"]
    assert add["name"].startswith("add") and add["fused"] is None


@pytest.mark.sanitize
def test_different_engines_are_shown_but_not_judged(residual):
    text = unfuse("replay", residual, "--time", check=0).stdout
    assert "MUL_MAT+ADD: " in text and "recorded on" in text and "different kernels" in text


def test_a_slow_fused_kernel_is_a_slowdown(residual, tmp_path):
    (tmp_path / "slow.comp").write_text(SLOW)
    verdict = unfuse_json("replay", residual, "--time", "--engine", "builtin", "--kernel",
                          f"mul_mat+add={tmp_path}/slow.comp", env=STEADY, check=1)
    [finding] = verdict["findings"]
    assert finding["kind"] == "slowdown" and [n["op"] for n in finding["nodes"]] == ["MUL_MAT", "ADD"]


def test_equal_sides_are_within_noise(residual):
    verdict = timed(residual, "--no-fuse", "MUL_MAT+ADD")
    assert [graph["outcome"] for graph in verdict["timing"]["graphs"]] == ["within noise"]


def test_a_window_picks_the_graph(tmp_path):
    trace = record_case(tmp_path, "threads")
    graphs = timed(trace, "--engine", "builtin", "--graphs", 2)["timing"]["graphs"]
    assert [graph["graph"] for graph in graphs] == [2]
    assert "no GPU times" in unfuse("replay", trace, "--time", "--engine", "reference", check=2).stderr
