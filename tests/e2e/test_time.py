"""`unfuse replay --time`. Nothing here depends on how fast the machine is."""
import re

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
    both, alone = product["shapes"]
    assert both["name"] == "MUL_MAT+ADD f32[256,256] f32[256] -> f32[256]" and not both["unfused"]
    assert alone["name"] == "MUL_MAT f32[256,256] f32[256] -> f32[256]" and not alone["fused"]
    time = both["fused"]
    assert time["bytes_per_second"] * time["median"] == pytest.approx(4 * 258 * 256, rel=1e-4)
    assert time["operations_per_second"] * time["median"] == pytest.approx(2 * 256 * 256, rel=1e-4)
    assert add["shapes"][0]["unfused"]["operations_per_second"] is None


@pytest.mark.sanitize
def test_different_engines_are_shown_but_not_judged(residual):
    text = unfuse("replay", residual, "--time", check=0).stdout
    assert "MUL_MAT+ADD: " in text and "recorded on" in text and "different kernels" in text
    assert re.search(r"f32\[256\] -> f32\[256\]: [\d.]+ [kMG]B/s, [\d.]+ [kMG]FLOP/s\n", text)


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


def test_bisect_gives_times_and_limits_also_for_builds_with_the_same_commands(residual):
    words = ["bisect", residual, "--time", "--builds", release(), f"{release()}/", f"{release()}/."]
    found = unfuse_json(*words, env=STEADY)
    assert [timing["outcome"] for timing in found["timings"]] == ["the same commands"] * 2
    for timing in found["timings"]:
        assert timing["baseline"]["name"] == str(release()) != timing["other"]["name"]
        assert 0 < timing["other"]["low"] <= timing["other"]["median"] <= timing["other"]["high"]
    assert found["noise"] >= 0 and found["smallest_slowdown"] > 0 and found["replays"] == 2


def test_bisect_prints_times_and_limits_of_each_fusion(residual):
    text = unfuse("bisect", residual, "--time", "--fusions", "--engine", "builtin", env=STEADY).stdout
    time = r"[\d.]+ [um]s \([\d.]+ to [\d.]+\)"
    assert re.search(rf"MUL_MAT\+ADD in graph 0 against unfused: {time} against {time}, [a-z ]+; "
                     r"noise [\d.]+%, the smallest slowdown that could be seen is \d+%", text)
