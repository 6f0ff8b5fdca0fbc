"""`unfuse replay` with no ggml: the recorded commands, and kernels swapped into them."""
import os

import pytest

from harness import (ARCHITECTURES, NEWEST, generate, ggml_program, llama_simple, record,
                     record_case, unfuse, unfuse_json)

L2_NORM = """#version 450
layout(local_size_x = 1024) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
shared uint counter;
void main()
{
    uint i = gl_LocalInvocationID.x;
    float sum = 0;
    for (uint k = 0; k < x.length(); k++)
        sum += x[k] * x[k];
    // MORE
    if (i < y.length())
        y[i] = x[i] / max(sqrt(sum), 1e-6);
}
"""

PRODUCT = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer W { float w[]; };
layout(binding = 1) buffer X { float x[]; };
layout(binding = 2) buffer Y { float y[]; };
void main()
{
    if (gl_WorkGroupID.x != 0)
        return;
    uint row = gl_LocalInvocationID.x;
    float sum = 0;
    for (uint k = 0; k < 256; k++)
        sum += w[row * 256 + k] * x[k];
    y[row] = sum;
    barrier();
    // MORE
}
"""


@pytest.fixture(scope="module")
def l2(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("l2"), "l2", number="8224")


def swap(folder, more="", **how):
    path = folder / "l2 norm.comp"
    with open(path, "w", **how) as file:
        file.write(L2_NORM.replace("// MORE", more))
    return "--kernel", f"l2_norm_f32={path}"


def summary(verdict):
    return [(f["kind"], [node["op"] for node in f["nodes"]]) for f in verdict["findings"]]


@pytest.mark.parametrize("architecture", ARCHITECTURES if os.environ.get("UNFUSE_FULL")
                         else ("qwen3moe", "qwen35", "mamba"))
def test_recorded_commands_reproduce_llama(tmp_path, architecture):
    trace = record(tmp_path / "run.uft", llama_simple(architecture, tokens=2))
    verdict = unfuse_json("replay", trace, "--no-validation")
    assert verdict["engines"]["fused"]["engine"] == "recorded" and verdict["findings"] == []
    # ggml leaves the scan of this model to the CPU.
    assert verdict["reproduced"] in (("exact", "close") if architecture == "mamba" else ("exact",))


@pytest.mark.parametrize("architecture", ARCHITECTURES if os.environ.get("UNFUSE_FULL")
                         else ("qwen3moe", "mamba"))
def test_recorded_commands_reproduce_the_newest_ggml(tmp_path, architecture):
    verdict = unfuse_json("replay", record(tmp_path / "run.uft", generate(architecture)),
                          "--no-validation")
    assert verdict["engines"]["fused"]["engine"] == "recorded" and verdict["findings"] == []
    assert verdict["reproduced"] == "exact"
    assert not any("unknown and left out" in note for note in verdict["notes"])


@pytest.mark.sanitize
@pytest.mark.parametrize("number", ("9222", NEWEST))
def test_an_output_that_is_given_by_address_is_relocated(tmp_path, number):
    trace = record(tmp_path / "run.uft", [ggml_program("patches", number)])
    verdict = unfuse_json("replay", trace)
    assert verdict["engines"]["fused"]["engine"] == "recorded"
    assert verdict["reproduced"] == "exact" and verdict["findings"] == []
    assert unfuse_json("info", trace)["unattributed"] == 0


@pytest.mark.sanitize
def test_residual_is_found_with_no_ggml(tmp_path):
    verdict = unfuse_json("replay", record_case(tmp_path, "residual"), check=1)
    assert summary(verdict) == [("fusion-mismatch", ["MUL_MAT", "ADD"])]
    assert verdict["engines"]["fused"]["engine"] == "recorded"


def test_builtin_takes_over_without_shaders(tmp_path):
    verdict = unfuse_json("replay", record_case(tmp_path, "guarded", "--no-shaders"))
    assert verdict["engines"]["fused"]["engine"] == "builtin"
    assert any("without shaders" in note for note in verdict["notes"])


def test_a_swapped_kernel_clears_the_fault(l2, tmp_path):
    assert summary(unfuse_json("replay", l2, check=1)) == [("kernel-mismatch", ["L2_NORM"])]
    fixed = unfuse_json("replay", l2, *swap(tmp_path, encoding="utf-8-sig", newline="\r\n"))
    assert fixed["findings"] == [] and fixed["reproduced"] == "differs"


@pytest.mark.sanitize
def test_a_kernel_with_a_right_result_that_harms_another_value_is_found(tmp_path):
    trace, kernel = record_case(tmp_path, "guarded"), tmp_path / "product.comp"
    options = "--kernel", f"mul_mat_vec_f32_f32_f32={kernel}"
    kernel.write_text(PRODUCT)
    assert unfuse_json("replay", trace, *options)["findings"] == []

    kernel.write_text(PRODUCT.replace("// MORE", "x[7] = x[9] = uintBitsToFloat(0xc1234567);"))
    verdict = unfuse_json("replay", trace, *options, check=1)
    assert summary(verdict) == [("out-of-bounds", ["MUL_MAT"])]
    [finding] = verdict["findings"]
    assert "over SQR 'h'" in finding["message"] and finding["kernel"] in finding["message"]
    assert (finding["bytes"]["offset"], finding["bytes"]["size"]) == (28, 12)


def test_a_swap_that_changes_nothing_is_said(l2, tmp_path):
    verdict = unfuse_json("replay", l2, *swap(tmp_path), "--engine", "builtin")
    assert any("never dispatched l2_norm_f32" in note for note in verdict["notes"])


def test_a_bad_swap_is_explained(l2, tmp_path):
    assert "l2 norm.comp:12: 'oops'" in unfuse("replay", l2, *swap(tmp_path, "oops;"), check=2).stderr
    assert "scale_f32, l2_norm_f32" in unfuse("replay", l2, "--kernel", "l2=x", check=2).stderr


def test_an_endless_shader_is_a_crash(l2, tmp_path):
    # lavapipe leaves a loop after 65535 turns, so each turn has to be long.
    endless = "while (sum >= 0) {" + "atomicAdd(counter, i);" * 64 + "}"
    verdict = unfuse_json("replay", l2, *swap(tmp_path, endless), "--timeout", 4, check=1)
    [finding] = verdict["findings"]
    assert finding["kind"] == "crash" and "hung" in finding["message"]
    assert "L2_NORM" in [node["op"] for node in finding["nodes"]]
