"""reduce and export, on the faults of real releases."""
import json
import os
import shutil

import pytest

import harness
from harness import ggml_program, record, record_case, release, reproducer, run, unfuse, unfuse_json

FULL = bool(os.environ.get("UNFUSE_FULL"))
SAMPLES = harness.ROOT / "traces"
NO_GPU = {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}


def first_finding(*words, **more):
    finding = unfuse_json(*words, check=1, **more)["findings"][0]
    return finding["kind"], [node["op"] for node in finding["nodes"]]


def test_a_fault_in_a_long_graph_becomes_a_small_program(tmp_path):
    trace, small = record_case(tmp_path, "early"), tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, "--ggml", release())
    assert result["nodes_before"] > 1000 and result["user_data"] == []
    trace.unlink()

    info = unfuse_json("info", small)
    assert info["nodes"] <= 4 and small.stat().st_size < 1e6 and info["unattributed"] == 0
    assert trace.name in info["parent"] and info["command"] == ["cases-9222"]
    assert first_finding("check", small) == ("fusion-overlap", ["MUL_MAT", "ADD"])
    assert first_finding("replay", small, "--ggml", release()) == ("fusion-mismatch", ["MUL_MAT", "ADD"])
    program = reproducer(small)
    run(program, check=1)
    run(program, env={"GGML_VK_DISABLE_FUSION": 1}, check=0)


@pytest.mark.parametrize("with_build", [True, False])
def test_reorder_goes_through_the_optimiser(tmp_path, with_build):
    trace, small = record_case(tmp_path, "reorder"), tmp_path / "small.uft"
    unfuse("reduce", trace, "-o", small, *(["--ggml", release()] if with_build else []), check=0)
    assert first_finding("check", small) == first_finding("check", trace)
    program = reproducer(small)
    run(program, check=1)
    run(program, env={"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1}, check=0)


def test_a_cut_edge_keeps_the_size_of_its_values(tmp_path):
    """The fault needs inputs near 1e-5, which a node that is cut off had made."""
    trace, small = record_case(tmp_path, "l2", number="8224"), tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, "--ggml", release("8224"))
    assert (result["nodes"], result["findings"][0]["kind"]) == (1, "kernel-mismatch")
    run(reproducer(small, "8224"), check=1)
    run(reproducer(small), check=0)


def test_data_that_the_fault_needs_stays_and_is_named(tmp_path):
    trace = record_case(tmp_path, "abort", check=None, env={"GGML_NO_BACKTRACE": 1})
    small = tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, "--ggml", release())
    assert (result["findings"][0]["kind"], result["user_data"]) == ("crash", ["ids"])
    run(reproducer(small), env={"GGML_NO_BACKTRACE": 1}, check=1)


def test_a_race_reduces_without_gpu_or_data(tmp_path):
    trace = record(tmp_path / "nkvo.uft", harness.nkvo_command(), "--data", "none")
    small = tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, env=NO_GPU)
    assert result["nodes"] < 10 < result["nodes_before"]
    assert first_finding("check", small) == first_finding("check", trace)
    assert "hello" not in unfuse("info", small, check=0).stdout


@pytest.mark.parametrize("memory", [pytest.param("device", marks=pytest.mark.sanitize), "pinned"])
def test_a_race_between_two_graphs_keeps_both(tmp_path, memory):
    trace, small = record(tmp_path / "run.uft", [ggml_program("haste"), memory]), tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, env=NO_GPU)
    assert result["graphs"] == 2 and result["nodes"] <= 4
    assert "graphs 1 to 2" in unfuse_json("info", small)["parent"]
    assert first_finding("check", small) == first_finding("check", trace)
    # Graph 1 is waited for only in the next step; taken alone, it must not seem to race.
    unfuse("export", trace, "--graphs", 1, "-o", tmp_path / "alone.c", check=0)
    assert "host-race" not in (tmp_path / "alone.c").read_text()
    # Whether the program loses the race is up to the machine; with the wait it has to be right.
    run(reproducer(small, flags=["-DROUNDS=3"]), env={"GGML_VK_DISABLE_ASYNC": 1}, check=0)


@pytest.mark.parametrize("with_build", [False, True] if FULL else [False])
def test_nodes_without_work_stay_if_the_optimiser_counts_them(tmp_path, with_build):
    command = [ggml_program("state_leak", libraries=["-lllama"]), harness.model("qwen35")]
    trace, small = record(tmp_path / "run.uft", command), tmp_path / "small.uft"
    result = unfuse_json("reduce", trace, "-o", small, *(["--ggml", release(), "--no-validation"] if with_build else []))
    assert result["nodes"] < 30
    program = reproducer(small)
    run(program, check=1)
    run(program, env={"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1}, check=0)


@pytest.mark.sanitize
@pytest.mark.parametrize("sample", sorted(p.name for p in SAMPLES.glob("*faulty*.uft")))
def test_faulty_samples_keep_their_finding(tmp_path, sample):
    trace, small = SAMPLES / sample, tmp_path / "small.uft"
    unfuse("reduce", trace, "-o", small, env=NO_GPU, check=0)
    assert first_finding("check", small) == first_finding("check", trace)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return record(tmp_path_factory.mktemp("healthy") / "run.uft", harness.llama_simple("qwen3moe"))


def test_cutting_invents_no_fault(healthy, tmp_path):
    assert int(run(harness.BUILD / "tests" / "cuts", healthy, tmp_path / "part.uft", check=0).stdout) > 20


def test_a_healthy_graph_exports_to_a_program_that_passes(tmp_path):
    """The source that blocks the fusion has to keep its op, or the guard would pass over it."""
    run(reproducer(record_case(tmp_path, "guarded")), check=0)


def test_names_stay_text_in_the_program(tmp_path):
    trace = tmp_path / 'a*"\\??\n#error "b.uft'
    shutil.copy(record_case(tmp_path, "residual"), trace)
    unfuse("reduce", trace, "-o", tmp_path / "small.uft", check=0)
    run(reproducer(tmp_path / "small.uft"), check=1)


def test_nothing_is_written_or_lost_on_failure(tmp_path):
    trace, small = record_case(tmp_path, "guarded"), tmp_path / "small.uft"
    shutil.copy(trace, small)
    assert "nothing to reduce" in unfuse("reduce", trace, "-o", small, check=2).stderr
    assert small.read_bytes() == trace.read_bytes()
    assert "itself" in unfuse("reduce", trace, "-o", trace, check=2).stderr
    assert "no such folder" in unfuse("reduce", trace, "-o", tmp_path / "no" / "x.uft", check=2).stderr
    assert "NAME.c" in unfuse("export", trace, "-o", tmp_path / "x.txt", check=2).stderr


def test_the_timeline_has_every_command_and_nests(healthy, tmp_path):
    unfuse("export", healthy, "-o", tmp_path / "timeline.JSON", check=0)
    events = json.loads((tmp_path / "timeline.JSON").read_text())["traceEvents"]
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    slices = {name: sorted((e for e in events if e["ph"] == "X" and e["tid"] == tid), key=lambda e: e["ts"])
              for name, tid in tracks.items()}
    info = unfuse_json("info", healthy)
    assert (len(slices["graphs"]), len(slices["GPU commands"])) == (info["graphs"], info["commands"])
    assert sum(e["args"]["fused"] for e in slices["nodes"]) == sum(f["count"] for f in info["fusions"])
    for track in slices.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(track, track[1:]))
