"""Why a fusion did not fire. Each reason is put to the test: without it, the real backend fuses."""
import re

import pytest

from harness import (CUDA, NEWEST, ROOT, cuda_stand_in, ggml_program, newer_lavapipe, record,
                     release, unfuse, unfuse_json)

NORM, BIAS = ["RMS_NORM", "MUL"], ["MUL_MAT", "ADD"]
# The graphs of tests/ggml/near_misses.c: the fusion, the kind of obstacle, and words of the reason.
GRAPHS = {
    "second-user": (NORM, "second-user", "'norm' (node 0) is also used by SQR 'culprit'"),
    "distant-user": (BIAS, "second-user", "'product' (node 0) is also used by SQR 'culprit'"),
    "used-twice": (NORM, "second-user", "'culprit' (node 0) is used twice"),
    "output-flag": (BIAS, "output-flag", "'culprit' (node 0) is marked as an output"),
    "in-place": (NORM, "in-place", "'culprit' (node 0) is a view"),
    "type": (NORM, "type", "needs an f32 weight, but 'culprit' is f16"),
    "size": (BIAS, "size", "one row, but MUL_MAT 'culprit' (node 0) is f32 [256, 4, 1, 1]"),
    "device": (BIAS, "device", "minStorageBufferOffsetAlignment, but VIEW 'culprit'"),
    "between": (NORM, "between", "SQR 'culprit' (node 1) stands between"),
    "view-between": (NORM, "between", "RESHAPE 'culprit' (node 1) stands between"),
    "split": (NORM, "split", "MUL 'culprit' (node 1) starts a new call"),
    "overlap": (BIAS, "overlap", "would overwrite SQR 'culprit'"),
}


def near_misses(trace, state, *names, number="9222", **env):
    return record(trace, [ggml_program("near_misses", number), state, *names],
                  env={"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1,
                       **(cuda_stand_in() if number == CUDA else {}), **env})


def reasons(trace):
    return [(entry["ops"], entry["obstacle"], entry["reason"])
            for entry in unfuse_json("info", trace)["missed"]]


@pytest.mark.parametrize("number", ["9222", NEWEST, CUDA])
def test_each_reason_is_named_and_is_the_cause(tmp_path, number):
    # CUDA asserts on such a weight, needs no alignment, and has no guard on MUL_MAT+ADD.
    cases = {name: case for name, case in GRAPHS.items()
             if number != CUDA or name not in ("type", "device", "overlap")}
    broken, mended = (near_misses(tmp_path / f"{state}.uft", state, *cases, number=number)
                      for state in ("broken", "mended"))
    info, graphs = unfuse_json("info", broken), unfuse_json("dump", broken)["graphs"]
    summary, listing = (unfuse(command, broken, check=0).stdout for command in ("info", "dump"))
    assert info["fusions"] == [] and len(info["missed"]) == len(graphs) == len(cases)
    for entry, graph, (ops, obstacle, words) in zip(info["missed"], graphs, cases.values()):
        assert (entry["ops"], entry["count"], entry["obstacle"]) == (ops, 1, obstacle)
        assert words in entry["reason"] and entry["reason"] in summary and entry["reason"] in listing
        assert [(miss["ops"], miss["reason"]) for miss in graph["missed"]] == [(ops, entry["reason"])]

    for graph, (ops, _, _) in zip(unfuse_json("dump", mended)["graphs"], cases.values()):
        fused = [[graph["nodes"][node]["op"] for node in group["nodes"]]
                 for group in graph["groups"] if group["fused"]]
        assert (fused, graph["missed"]) == ([ops], [])


def test_a_switch_is_named_beside_what_else_is_wrong(tmp_path):
    off = {"GGML_VK_DISABLE_FUSION": 0}
    assert reasons(near_misses(tmp_path / "t.uft", "mended", "type", **off)) == \
        [(NORM, "switch", "a switch: GGML_VK_DISABLE_FUSION is set")]
    [(_, _, reason)] = reasons(near_misses(tmp_path / "t.uft", "broken", "type", **off))
    assert re.match("a switch: GGML_VK_DISABLE_FUSION is set; also a type limit", reason)


def test_zero_leaves_cudas_switch_off(tmp_path):
    for value, expected in (0, []), (1, [(NORM, "switch", "a switch: GGML_CUDA_DISABLE_FUSION is set")]):
        assert expected == reasons(near_misses(tmp_path / "t.uft", "mended", "between", number=CUDA,
                                               GGML_CUDA_DISABLE_FUSION=value))


def test_a_device_limit_goes_with_the_device(tmp_path):
    trace, adds = tmp_path / "t.uft", ["ADD", "ADD"]
    [(ops, obstacle, reason)] = reasons(near_misses(trace, "mended", "three-terms"))
    assert (ops, obstacle) == (adds, "device") and "128 bytes of push constants" in reason

    near_misses(trace, "mended", "three-terms", "taken", **newer_lavapipe())
    assert adds in [entry["ops"] for entry in unfuse_json("info", trace)["fusions"]]
    [(ops, obstacle, reason)] = reasons(trace)
    assert (ops, obstacle) == (adds, "taken") and "one kernel with MUL_MAT 'culprit'" in reason

    near_misses(trace, "mended", "three-terms", GGML_VK_DISABLE_MULTI_ADD=1, **newer_lavapipe())
    assert reasons(trace) == [(adds, "switch", "a switch: GGML_VK_DISABLE_MULTI_ADD is set")]


def test_replay_shows_the_decisions_of_the_build_that_replays(tmp_path):
    trace = near_misses(tmp_path / "t.uft", "broken", "gated", "output-flag")
    ops, obstacle, reason = reasons(trace)[0]
    assert (ops, obstacle) == (["SILU", "MUL"], "version")
    assert reason.startswith("unknown: ggml 0.12.0 may be too old")

    log = unfuse("replay", trace, "-v", "--no-validation", "--ggml", release(NEWEST), check=0).stderr
    fired, missed = re.search(r"(?s)fusions that fired(.*)fusions that did not fire(.*)", log).groups()
    assert "SILU+MUL" in fired and "SILU+MUL" not in missed
    assert GRAPHS["output-flag"][2] in missed


def test_equal_sites_are_counted_together():
    info = unfuse_json("info", ROOT / "traces" / "qwen35.uft")
    graphs = unfuse_json("dump", ROOT / "traces" / "qwen35.uft")["graphs"]
    assert sum(entry["count"] for entry in info["missed"]) == sum(len(g["missed"]) for g in graphs)
    assert 3 < len(info["missed"]) < len(graphs[0]["missed"]) * len(graphs)
    assert "unknown" not in [entry["obstacle"] for entry in info["missed"]]


def test_bindings_bear_the_names_of_their_tensors(tmp_path):
    trace = near_misses(tmp_path / "t.uft", "mended", "size")
    listing = unfuse("dump", trace, "--bindings", check=0).stdout
    assert re.findall(r"^ +[0-3] [r-][w-] \S+ +(.*)$", listing, re.M) == ["'W'", "'x'", "'y'", "'bias'"]
