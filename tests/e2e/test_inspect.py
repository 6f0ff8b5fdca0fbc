"""info and dump, with attribution held against what ggml itself says and does."""
import collections
import re

import pytest

import harness
from harness import record_case, unfuse, unfuse_json

MODELS = ("qwen3", "qwen3moe", "qwen35")
VIEWS = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"}


def record_model(folder, name, architecture, **env):
    trace = folder / f"{name}.uft"
    done = unfuse("record", "-o", trace, "--", *harness.llama_simple(architecture), env=env, check=0)
    return trace, done.stderr


@pytest.fixture(scope="module", params=MODELS)
def logged(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return request.param, *record_model(folder, "logged", request.param, GGML_VK_PERF_LOGGER=1)


def logged_fusions(log):
    """The timing log starts the line of a fusion with its name, before that of its first op."""
    counts = collections.Counter()
    for name, count in re.findall(r"^([A-Z_]+) [A-Z_]+\b.*: (\d+) x [\d.]+ us", log, re.M):
        if name not in ("MUL_MAT", "MUL_MAT_VEC", "MUL_MAT_ID", "MUL_MAT_ID_VEC"):
            counts[name] += int(count)
    return counts


def test_fusions_are_those_that_ggml_logs(logged):
    """That log also names a fusion that the overlap guard has cancelled."""
    _, trace, log = logged
    info = unfuse_json("info", trace)
    ours = collections.Counter()
    for entry in info["fusions"] + info["blocked"]:
        ours[entry["name"]] += entry["count"]
    assert len(ours) >= 3
    assert ours == logged_fusions(log)
    assert info["unattributed"] == info["nodes_without_command"] == 0


@pytest.mark.parametrize("architecture", MODELS)
def test_groups_are_those_of_the_sync_log_and_explain_the_drop_in_dispatches(tmp_path, architecture):
    fused, log = record_model(tmp_path, "fused", architecture, GGML_VK_SYNC_LOGGER=1)
    unfused, _ = record_model(tmp_path, "unfused", architecture, GGML_VK_DISABLE_FUSION=1)
    graphs = unfuse_json("dump", fused)["graphs"]
    groups = [(graph, group) for graph in graphs for group in graph["groups"]]

    # The log lists every node of every group, so views appear only where they were fused.
    theirs = re.findall(r"^\d+ ([A-Z][A-Z0-9_]+) (.*)$", log, re.M)
    ours = [graph["nodes"][index] for graph, group in groups for index in group["nodes"]]
    assert len(ours) == len(theirs)
    for node, (op, rest) in zip(ours, theirs):
        assert op in (node["op"], "UNARY", "GLU") and rest.startswith(node["name"])

    saved = sum(sum(graph["nodes"][index]["op"] not in VIEWS for index in group["nodes"]) - 1
                for graph, group in groups)
    before, after = unfuse_json("info", unfused), unfuse_json("info", fused)
    assert before["fusions"] == before["blocked"] == []
    assert before["unattributed"] == after["unattributed"] == 0
    assert before["dispatches"] - after["dispatches"] == saved > 0


@pytest.mark.sanitize
def test_guarded_has_one_blocked_fusion(tmp_path):
    trace = record_case(tmp_path, "guarded")
    info = unfuse_json("info", trace)
    assert (info["complete"], info["graphs"], info["nodes"], info["unattributed"]) == (True, 1, 3, 0)
    assert info["fusions"] == [] and info["elided_copies"] == 0
    assert [(b["ops"], b["count"]) for b in info["blocked"]] == [(["MUL_MAT", "ADD"], 1)]
    assert "would overwrite SQR 'h'" in unfuse("info", trace, check=0).stdout
    listing = unfuse("dump", trace, "--bindings", check=0).stdout
    assert re.search(r"MUL_MAT .*\n.*MUL_MAT\+ADD is blocked.*\n.*mul_mat_vec", listing)
    assert "graph" in unfuse("dump", trace, "--graph", 7, check=2).stderr


def test_a_switch_blocks_nothing(tmp_path):
    trace = record_case(tmp_path, "guarded", env={"GGML_VK_DISABLE_FUSION": 0})
    assert unfuse_json("info", trace)["blocked"] == []


def test_threads_leave_nothing_unattributed(tmp_path):
    info = unfuse_json("info", record_case(tmp_path, "threads"))
    assert info["unattributed"] == 0 and info["blocked"][0]["count"] == info["graphs"]


@pytest.mark.parametrize("damage", ["cut", "corrupt"])
def test_damage_is_said(tmp_path, damage):
    trace = harness.record(tmp_path / "t.uft", [harness.ggml_program("hazards")])
    data = bytearray(trace.read_bytes())
    at = len(data) * 9 // 10
    if damage == "cut":
        del data[at:]
    else:
        data[at] ^= 0xFF
    trace.write_bytes(data)
    info = unfuse_json("info", trace)
    assert not info["complete"] and info["integrity"] == damage and info["graphs"] > 0
    assert info["damage"] in unfuse("info", trace, check=0).stdout
    assert info["damage"] in unfuse("dump", trace, check=0).stderr


def test_groups_do_not_depend_on_the_names_of_pipelines(logged):
    groups, differing = harness.run(harness.BUILD / "tests" / "nameless", logged[1], check=0).stdout.split()
    assert int(groups) > 100 and int(differing) == 0
