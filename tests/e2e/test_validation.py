"""The validation layer, Debian's and conda-forge's, through `unfuse replay`."""
import os

import pytest

from harness import (BUILD, RELEASES, llama_simple, newer_validation_layer, record, record_case,
                     release, unfuse_json)

# Right results, from more shared memory than any device allows.
GREEDY = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float copy[65536];
void main()
{
    copy[gl_LocalInvocationID.x] = x[gl_LocalInvocationID.x] * 1e-5;
    y[gl_LocalInvocationID.x] = copy[gl_LocalInvocationID.x];
}
"""


@pytest.fixture(params=["system", "conda"])
def layer(request):
    if request.param == "system":
        return {}
    return {"VK_ADD_LAYER_PATH": newer_validation_layer() / "share/vulkan/explicit_layer.d"}


@pytest.fixture(scope="module")
def l2(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("l2"), "l2")


def assert_ran(verdict, layer):
    assert verdict["validation"]["enabled"] and verdict["validation"]["version"]
    assert verdict["validation"]["path"].startswith(str(layer.get("VK_ADD_LAYER_PATH", "/")))


def test_a_core_error_is_a_finding(l2, layer, tmp_path):
    (tmp_path / "greedy.comp").write_text(GREEDY)
    verdict = unfuse_json("replay", l2, "--kernel", f"scale_f32={tmp_path}/greedy.comp", env=layer,
                          check=1)
    assert_ran(verdict, layer)
    [finding] = verdict["findings"]
    assert finding["kind"] == "validation" and "maxComputeSharedMemorySize" in finding["message"]
    assert verdict["validation"]["messages"] > 0
    assert finding["kernel"] == "scale_f32" and "in kernel scale_f32" in finding["message"]
    assert [node["op"] for node in finding["nodes"]] == ["SCALE"]
    assert finding["signature"].startswith("VUID-")


def test_reduce_holds_the_message(l2, tmp_path):
    (tmp_path / "greedy.comp").write_text(GREEDY)
    reduced = unfuse_json("reduce", l2, "-o", tmp_path / "small.uft", "--kernel",
                          f"scale_f32={tmp_path}/greedy.comp")
    [finding] = reduced["findings"]
    assert reduced["nodes"] == 1 and "maxComputeSharedMemorySize" in finding["message"]


def test_a_real_hazard_confirms_the_proof(layer, tmp_path):
    trace = record(tmp_path / "run.uft", [BUILD / "tests" / "samples", "state-copy-faulty-barrier"])
    verdict = unfuse_json("replay", trace, env=layer, check=1)
    assert_ran(verdict, layer)
    [proof] = verdict["findings"]
    assert proof["kind"] == "missing-barrier"
    assert any("SYNC-HAZARD" in line for line in proof["evidence"])


# The system's layer sees every release in the healthy set.
@pytest.mark.parametrize("layer", ["conda"], indirect=True)
@pytest.mark.parametrize("number", RELEASES if os.environ.get("UNFUSE_FULL") else ("9222",))
def test_healthy_llama_is_clean(layer, number, tmp_path):
    trace = record(tmp_path / "run.uft", llama_simple("qwen3", number))
    verdict = unfuse_json("replay", trace, "--ggml", release(number), "--graphs", 0, env=layer)
    assert_ran(verdict, layer)
    assert verdict["findings"] == [] and verdict["validation"]["messages"] == 0
    assert verdict["validation"]["spurious_hazards"] > 0


def test_a_missing_layer_is_said(l2, tmp_path):
    verdict = unfuse_json("replay", l2, "--ggml", release(), env={"VK_LAYER_PATH": tmp_path})
    assert not verdict["validation"]["enabled"] and verdict["validation"]["path"] is None
    assert any("validation layer is missing" in note for note in verdict["notes"])


def test_a_layer_that_does_not_load_is_said(l2, tmp_path):
    (tmp_path / "broken.json").write_text(
        '{"file_format_version": "1.2.0", "layer": {"name": "VK_LAYER_KHRONOS_validation", '
        '"type": "GLOBAL", "library_path": "./none.so", "api_version": "1.3.0", '
        '"implementation_version": "1", "description": ""}}')
    verdict = unfuse_json("replay", l2, env={"VK_LAYER_PATH": f"{tmp_path}/"})
    assert not verdict["validation"]["enabled"]
    assert any("did not load" in note for note in verdict["notes"])
