"""`info` and `check` on fusions, ops and hazards that the models of the healthy set do not have."""
import collections
import itertools
import json
import os
import re

import pytest

from harness import NEWEST, ggml_program, record, run, unfuse, unfuse_json

FULL = bool(os.environ.get("UNFUSE_FULL"))
NUMBERS = ("8224", "9222", NEWEST) if FULL else ("9222",)
# Debian's lavapipe has too few push constants for the first three, and 8224 lacks the others.
NOT_EVERYWHERE = ("MULTI_ADD", "RMS_NORM_MUL_ROPE", "RMS_NORM_MUL_ROPE_VIEW_SET_ROWS",
                  "SSM_CONV_SILU", "SSM_CONV_BIAS_SILU", "SNAKE")
# The other kernels take lavapipe long to compile.
FUSIONS = ("MULTI_ADD", "MUL_MAT_ADD", "MUL_MAT_ID_ADD_ID")
if FULL:
    FUSIONS += NOT_EVERYWHERE[1:] + (
        "MUL_MAT_ADD_ADD", "MUL_MAT_ID_MUL", "MUL_MAT_ID_ADD_ID_MUL", "RMS_NORM_MUL",
        "ROPE_VIEW_SET_ROWS", "TOPK_MOE_EARLY_SOFTMAX", "TOPK_MOE_EARLY_SOFTMAX_NORM",
        "TOPK_MOE_SIGMOID_NORM_BIAS", "TOPK_MOE_LATE_SOFTMAX")
NEW_FUSIONS = ("SILU_MUL", "SIGMOID_MUL", "RMS_NORM_MUL_ADD", "RMS_NORM_VIEW_SET_ROWS", "HC_POST_GATE")
if FULL:
    NEW_FUSIONS += ("GELU_MUL", "SOFTPLUS_MUL", "RMS_NORM_MUL_ADD_MUL", "TOPK_QSA")
SWEEPS = [*itertools.product(FUSIONS, NUMBERS), *itertools.product(NEW_FUSIONS, [NEWEST])]
# Only the last has scratch, so they can share a process.
QUICK_OPS = ("im2col_3d", "pool", "count_equal", "silu_back", "acc", "empty", "long_soft_max")
NEW_OPS = ("col2im", "clamps", "swiglu_clamp", "streams", "top_k_mask", "wide_top_k")


def assert_all_attributed(trace):
    info = unfuse_json("info", trace)
    assert info["unattributed"] == info["nodes_without_command"] == info["repeated_dispatches"] == 0
    return info


@pytest.mark.parametrize("fusion, number", SWEEPS)
def test_an_output_on_each_source(tmp_path, fusion, number):
    trace = tmp_path / "t.uft"
    done = unfuse("record", "-o", trace, "--data", "none", "--", ggml_program("layouts", number),
                  fusion, check=0)
    layouts = [json.loads(line) for line in done.stdout.splitlines()]
    graphs = unfuse_json("dump", trace)["graphs"]
    assert len(layouts) == len(graphs) == assert_all_attributed(trace)["graphs"] > 8
    report, findings = unfuse_json("check", trace, check=None), collections.defaultdict(list)
    assert report["notes"] == []
    for finding in report["findings"]:
        findings[finding["graph"]].append(finding)

    apart = {}  # a pattern's first layout has no overlap
    for layout, graph in zip(layouts, graphs):
        fused = len(graph["groups"]) == 1
        can_fuse, result = apart.setdefault(layout["pattern"], (fused, layout["result"]))
        assert can_fuse or fusion in NOT_EVERYWHERE
        assert fused == can_fuse or layout["guarded"], layout
        blocked = [entry["name"] for entry in graph["blocked"]]
        assert (fusion in blocked) == (can_fuse and not fused), layout

        found = findings[graph["graph"]]
        if layout["harms_fused" if fused else "harms_unfused"]:
            assert [f["kind"] for f in found] == ["fusion-overlap" if fused else "stale-read"], layout
            assert f"'{layout['source']}'" in " ".join(found[0]["evidence"])
        else:
            assert found == [], layout
            assert layout["result"] == result or not fused, layout


@pytest.mark.parametrize("fusion, blocked", [("SILU_MUL", set()), ("RMS_NORM_VIEW_SET_ROWS", set()),
                                             ("RMS_NORM_MUL_ADD", {"RMS_NORM_MUL"})])
def test_a_fusion_that_a_build_lacks_is_not_blocked(tmp_path, fusion, blocked):
    trace = record(tmp_path / "t.uft", [ggml_program("layouts", "9222"), fusion], "--data", "none")
    assert {entry["name"] for entry in assert_all_attributed(trace)["blocked"]} <= blocked


@pytest.mark.parametrize("in_program_order", [None, 1])
@pytest.mark.parametrize("number", ["9222", NEWEST])
def test_other_ops_are_explained_and_not_blamed(tmp_path, number, in_program_order):
    program = ggml_program("ops", number)
    quick = NEW_OPS if number == NEWEST else QUICK_OPS
    for names in [[name] for name in run(program, check=0).stdout.split()] if FULL else [quick]:
        trace = record(tmp_path / "t.uft", [program, *names],
                       env={"GGML_VK_DISABLE_GRAPH_OPTIMIZE": in_program_order})
        info = assert_all_attributed(trace)
        assert info["graphs"] == len(names) and info["fusions"] == []
        # AdamW also writes to two of its sources, and Vulkan leaves some ops to the CPU.
        notes = unfuse_json("check", trace)["notes"]
        assert [note for note in notes if not re.search("adamw|what CPU fuses", note, re.I)] == []


@pytest.mark.parametrize("number", NUMBERS)
def test_hazards_and_their_twins(tmp_path, number):
    reorders = ("columns", "in_place", "window", "set_rows", "get_rows", "fused", "early_read")
    races = {"hasty_write": {"first"}, "hasty_input": {"fresh"}, "refill": {"fresh"},
             "peek": {"first"}}
    trace = record(tmp_path / "t.uft", [ggml_program("hazards", number)])
    assert_all_attributed(trace)
    report = unfuse_json("check", trace, check=1)
    expected = [("reorder", name, {"first", "second"}) for name in reorders]
    expected += [("host-race", name, parts) for name, parts in races.items()]
    assert len(report["findings"]) == len(expected) and report["notes"] == []
    for finding, (kind, name, parts) in zip(report["findings"], expected):
        assert finding["kind"] == kind and "healthy" not in finding["message"]
        assert {f"faulty {name} {part}" for part in parts} <= {n["name"] for n in finding["nodes"]}
    assert [node["op"] for node in report["findings"][-3]["nodes"]] == ["SQR", "NONE"]

    # Without indices, what SET_ROWS writes is open.
    report = unfuse_json("check", record(trace, [ggml_program("hazards", number), "set_rows"],
                                         "--data", "none"))
    assert [note.split(",")[0] for note in report["notes"]] == ["possible reorder"]
