"""The right cause and culprit: order, scheduler, placement, crashes and values that are not finite."""
import math
import runpy
import struct

import pytest

from harness import (NEWEST, ROOT, ggml_program, llama_simple, record, record_case, release,
                     reproducer, run, unfuse, unfuse_json, wrap)


def record_fault(folder, case, number="9222", dies=False):
    trace = folder / f"{case}.uft"
    done = unfuse("record", "-o", trace, "--", ggml_program("faults", number), case,
                  env={"GGML_NO_BACKTRACE": 1})
    assert (done.returncode != 0) == dies, done.stderr
    return trace


def on(build):
    return ["--ggml", release(build) if isinstance(build, str) else build, "--no-validation"]


def findings(trace, build, *options, **more):
    return unfuse_json("replay", trace, *on(build), *options, check=1, **more)["findings"]


def assert_clean(trace, build, *options, **more):
    verdict = unfuse_json("replay", trace, *on(build), *options, **more)
    assert verdict["verdict"] == "clean"
    return verdict


def names(finding):
    return [node["name"] for node in finding["nodes"]]


def ops(finding):
    return "+".join(node["op"] for node in finding["nodes"])


def says(finding, words):
    return any(words in line for line in finding["evidence"])


def with_bad_fusion(folder, fault):
    return wrap(folder / "build", "9222", ROOT / "tests" / "ggml" / "bad_fusions.c",
                f"-DFAULT='{fault}'")


def test_an_upload_that_runs_after_its_reader(tmp_path):
    trace = record_fault(tmp_path, "queued", "3.15.0")
    for [finding] in (unfuse_json("check", trace, check=1)["findings"], findings(trace, "3.15.0")):
        assert "culprit" in names(finding) and "upload of 'gain'" in finding["message"]
        assert finding["component"] == "synchronization"
    assert_clean(trace, "3.15.1")


def test_a_death_inside_the_scheduler(tmp_path):
    trace = record_fault(tmp_path, "idle_experts", "3.21.1", dies=True)
    for options in ([], ["--reschedule"]):
        [finding] = findings(trace, "3.21.1", *options)
        assert (finding["kind"], finding["component"]) == ("crash", "scheduler")
        assert names(finding) == ["culprit"] and "tensor write out of bounds" in finding["message"]
        assert says(finding, "ggml_backend_sched_graph_compute_async")
    assert_clean(trace, NEWEST)
    reduced = unfuse_json("reduce", trace, "-o", tmp_path / "small.uft", *on("3.21.1"))
    assert reduced["nodes"] == 1 and reduced["findings"][0]["signature"] == finding["signature"]
    assert "tensor write out of bounds" in run(reproducer(tmp_path / "small.uft"), check=1).stderr
    assert "stopped before node 1" in unfuse_json("replay", trace, check=125)["inconclusive"][0]


@pytest.mark.parametrize("case, build", [("unplannable", NEWEST), ("unreservable", "9222")])
def test_a_death_while_the_scheduler_plans(case, build, tmp_path):
    trace, small = record_fault(tmp_path, case, build, dies=True), tmp_path / "small.uft"
    [finding] = findings(trace, build)
    assert (finding["kind"], finding["component"]) == ("crash", "scheduler")
    assert names(finding) == ["culprit"] and "pre-allocated tensor" in finding["message"]
    assert "while it planned" in unfuse_json("check", trace, check=125)["inconclusive"][0]
    assert_clean(trace, build, "--backend", "CPU")
    assert unfuse_json("reduce", trace, "-o", small, *on(build))["nodes"] == 2  # with the view
    assert "pre-allocated tensor" in run(reproducer(small), check=1).stderr
    run(reproducer(small), "CPU", check=0)


def test_rescheduling_keeps_a_device_that_only_holds_tensors(tmp_path):
    assert assert_clean(record_fault(tmp_path, "idle_gpu"), "9222", "--reschedule")["reproduced"] == "exact"


def test_a_kernel_that_is_wrong_only_in_place(tmp_path):
    trace = record_fault(tmp_path, "in_place", "3.20.0")
    [finding] = findings(trace, "3.20.0")
    assert (finding["kind"], names(finding)) == ("kernel-mismatch", ["culprit"])
    assert "because it runs in place" in finding["message"] and finding["placement"] == "confirmed"
    assert_clean(trace, NEWEST)


@pytest.mark.parametrize("case, kinds", [("misrouted", ["fusion-mismatch", "fusion-overlap"]),
                                         ("misrouted_apart", ["fusion-mismatch"])])
def test_an_overlap_is_no_cause_if_the_error_stays_without_it(case, kinds, tmp_path):
    trace = record_fault(tmp_path, case, "3.14.5")
    found = findings(trace, "3.14.5")
    assert [finding["kind"] for finding in found] == kinds
    assert "culprit" in names(found[0]) and found[0]["component"] == "fusion"
    assert "because" not in found[0]["message"] and found[0]["cause"] == ""
    assert_clean(trace, "8224")


def test_recorded_commands_are_moved_to_test_an_overlap(tmp_path):
    [finding] = unfuse_json("replay", record_case(tmp_path, "residual"), check=1)["findings"]
    assert finding["placement"] == "confirmed" and "because its output" in finding["message"]


def test_a_node_that_writes_to_another_backends_buffer(tmp_path):
    trace = record_fault(tmp_path, "far_write", NEWEST, dies=True)
    [proof] = unfuse_json("check", trace, check=1)["findings"]
    [crash] = findings(trace, NEWEST)
    assert names(proof) == names(crash) == ["culprit"] and crash["kind"] == "crash"
    assert crash["signature"] == "SIGSEGV" and crash["cause"] == proof["cause"]
    assert crash["component"] == "scheduler" and says(crash, "#0 ggml_vk_")
    [held] = unfuse_json("reduce", trace, "-o", tmp_path / "small.uft", *on(NEWEST))["findings"]
    assert (held["signature"], names(held)) == ("SIGSEGV", ["culprit"])


def test_a_fix_in_how_an_output_is_marked_is_found(tmp_path):
    trace = record_fault(tmp_path, "viewed", "3.19.1")
    builds = [release(number) for number in ("3.16.2", "3.19.1", "3.20.0")]
    found = unfuse_json("bisect", trace, "--no-validation", "--builds", *builds, check=1)
    assert (found["changed_at"], found["change"]) == (str(builds[2]), "better")
    assert found["findings"][0]["component"] == "allocator"


def test_replay_says_where_it_cannot_show_a_fix(tmp_path):
    [finding] = findings(record_fault(tmp_path, "viewed_directly", "3.19.1"), "3.20.0")
    assert finding["component"] == "program" and says(finding, "cannot show whether this build")


def test_each_fault_is_judged_on_its_own_after_rescheduling(tmp_path):
    trace = record_fault(tmp_path, "two_faults", "3.19.1")
    proven = unfuse_json("check", trace, check=1)["findings"]
    assert {finding["kind"] for finding in proven} == {"reorder", "stale-read"}
    unordered = {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1}
    [left] = findings(trace, "3.20.0")
    assert left["kind"] == "reorder" and says(left, "a fix in how it is built")
    assert {finding["kind"] for finding in findings(trace, "3.19.1", env=unordered)} == {"stale-read"}
    assert assert_clean(trace, "3.20.0", env=unordered)["rescheduled"]


def test_a_crash_that_needs_fusion_names_its_group(tmp_path):
    trace, build = record_fault(tmp_path, "norms"), with_bad_fusion(tmp_path, "a")
    [finding] = findings(trace, build)
    assert (finding["kind"], ops(finding), names(finding)[1]) == ("crash", "SILU+MUL", "gated")
    assert finding["signature"] == "SIGABRT: GGML_ASSERT(in->data != out->data) failed"
    assert finding["component"] == "fusion" and says(finding, "it needs fusion")
    assert finding["placement"] == "confirmed" and says(finding, "#0 launch_gate")


def test_a_wrong_epsilon_in_every_layer_is_one_finding(tmp_path):
    [finding] = findings(record_fault(tmp_path, "norms"), with_bad_fusion(tmp_path, "e"))
    assert (finding["kind"], ops(finding)) == ("fusion-mismatch", "RMS_NORM+MUL")
    assert names(finding)[1] == "normed-0" and says(finding, "5 more places: 'normed-1'")


@pytest.mark.parametrize("case, entry, graph, component", [
    ("nan_weight", "gain", 0, "model"),
    ("infinite_weight_on_cpu", "matrix", 0, "model"),
    ("hidden_nan", "matrix", 0, "model"),
    ("nan_input", "x", 0, "program"),
    ("overflow", "culprit", 0, "program"),
    ("spoiled_state", "culprit", 2, "program"),
])
def test_values_that_are_not_finite_are_found_where_they_enter(case, entry, graph, component,
                                                               tmp_path):
    [finding] = findings(record_fault(tmp_path, case), "9222")
    assert (finding["kind"], names(finding)) == ("non-finite", [entry])
    assert (finding["graph"], finding["component"]) == (graph, component)


def test_a_kernel_that_makes_nans_is_blamed_alone(tmp_path):
    (tmp_path / "nan.comp").write_text(
        "#version 450\nlayout(local_size_x = 256) in;\n"
        "layout(binding = 0) readonly buffer X { float x[]; };\n"
        "layout(binding = 1) writeonly buffer Y { float y[]; };\n"
        "void main() { uint i = gl_LocalInvocationID.x; y[i] = sqrt(x[i]) * sqrt(x[i]) * 1e-5; }\n")
    [finding] = unfuse_json("replay", record_case(tmp_path, "l2"), "--no-validation", "--kernel",
                            f"scale_f32={tmp_path}/nan.comp", check=1)["findings"]
    assert (finding["kind"], finding["component"], ops(finding)) == ("non-finite", "kernel", "SCALE")


@pytest.mark.parametrize("case", ["masked", "saturating"])
def test_infinities_that_do_no_harm_are_no_finding(case, tmp_path):
    assert_clean(record_fault(tmp_path, case), "9222")


@pytest.mark.parametrize("gpu_layers", [99, 0])
def test_one_nan_in_a_model_blames_no_kernel(gpu_layers, tmp_path):
    spoiled = tmp_path / "spoiled.gguf"
    weights = runpy.run_path(str(ROOT / "tests" / "make_model.py"))["build"]("qwen3", 2, 256, 1)
    [parts] = [parts for name, _, _, parts in weights.tensors if name == "blk.0.ffn_norm.weight"]
    gains = b"".join(parts)
    parts[:] = [gains[:12], struct.pack("<f", math.nan), gains[16:]]
    weights.write(spoiled)
    command = llama_simple("qwen3", tokens=2, gpu_layers=gpu_layers)
    command[2] = spoiled
    [finding] = findings(record(tmp_path / "run.uft", command), "9222")
    assert (finding["kind"], names(finding)) == ("non-finite", ["blk.0.ffn_norm.weight"])
    assert "element 3" in finding["message"]
