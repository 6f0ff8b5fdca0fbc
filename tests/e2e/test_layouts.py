"""`info` and `check` on fusions, ops and hazards that the models of the healthy set do not have."""
import os
import re

import pytest

from harness import NEWEST, ROOT, ggml_program, newer_lavapipe, record, run, unfuse_json
from layout_sweeps import fusions_of, sweep

FULL = bool(os.environ.get("UNFUSE_FULL"))
NUMBERS = ("8224", "9222", NEWEST) if FULL else ("9222",)
# Each fusion in the backend's table, with the first ggml version that has it. One with no version
# exists only in forks, so no release can run it; test_samples.py runs it on unfuse's own kernels.
FUSIONS = {}
for source in sorted((ROOT / "core" / "backends" / "vulkan").glob("*.c")):
    for name, since in re.findall(r'"([A-Z][A-Z0-9_]+)", "(\d+\.\d+\.\d+)"', source.read_text()):
        FUSIONS.setdefault(name, tuple(map(int, since.split("."))))
GGML_VERSIONS = {"8224": (0, 9, 7), "9222": (0, 12, 1)}
LACKING = {("SNAKE", "9222")}  # 9222 lies between 0.12.0 and 0.12.1
# These take more push constants than Debian's lavapipe offers.
NEED_NEWER_LAVAPIPE = ("MULTI_ADD", "RMS_NORM_MUL_ROPE", "RMS_NORM_MUL_ROPE_VIEW_SET_ROWS")
# Only the last has scratch, so they can share a process.
QUICK_OPS = ("im2col_3d", "pool", "count_equal", "silu_back", "acc", "empty", "long_soft_max")
NEW_OPS = ("col2im", "clamps", "swiglu_clamp", "streams", "top_k_mask", "wide_top_k")


def sweeps():
    """Each fusion on the first release that has it, or with UNFUSE_FULL on all of those."""
    for fusion, since in FUSIONS.items():
        numbers = [n for n in dict.fromkeys((*NUMBERS, NEWEST))
                   if since <= GGML_VERSIONS.get(n, since) and (fusion, n) not in LACKING]
        yield from ((fusion, number) for number in numbers[:None if FULL else 1])


def assert_all_attributed(trace):
    info = unfuse_json("info", trace)
    assert info["unattributed"] == info["nodes_without_command"] == info["repeated_dispatches"] == 0
    return info


def test_every_fusion_has_a_layout_case():
    assert FUSIONS and set(fusions_of(NEWEST)) == set(FUSIONS)


@pytest.mark.parametrize("fusion, number", sweeps())
def test_an_output_on_each_source(tmp_path, fusion, number):
    layouts = sweep(tmp_path, number, fusion, env=newer_lavapipe() if fusion in NEED_NEWER_LAVAPIPE else {})
    assert len(layouts) > 8
    assert fusion in [entry["name"] for entry in unfuse_json("info", tmp_path / "t.uft")["fusions"]]
    for layout in layouts:
        # Each pattern's first layout has no overlap, and must fuse.
        fused, found = layout["fused"], layout["findings"]
        assert fused or (layout["guarded"] and not layout["first"]), layout
        assert (fusion in layout["blocked"]) == (not fused), layout
        if layout["harms_fused" if fused else "harms_unfused"]:
            assert [f["kind"] for f in found] == ["fusion-overlap" if fused else "stale-read"], layout
            assert f"'{layout['source']}'" in " ".join(found[0]["evidence"])
        else:
            assert found == [], layout
            assert not (fused and layout["wrong"]), layout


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
        assert [note for note in notes if not re.search("adamw|nodes CPU fuses", note, re.I)] == []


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
