"""Workers that run at the same time give the verdict that they give one by one."""
import json
import shutil
import sys

import pytest

from harness import (BUILD, ROOT, UNFUSE, ggml_program, record, record_case, release, run, unfuse,
                     unfuse_json)


def alone_and_together(*words, check):
    return [unfuse_json("replay", *words, "--jobs", jobs, check=check) for jobs in (1, 4)]


def test_findings_and_validation_messages_are_the_same(tmp_path):
    trace = record(tmp_path / "run.uft", [BUILD / "tests" / "samples", "state-copy-faulty-barrier"])
    alone, together = alone_and_together(trace, check=1)
    assert together["validation"] == alone["validation"] and alone["validation"]["messages"] > 0
    assert [f["kind"] for f in together["findings"]] == [f["kind"] for f in alone["findings"]]


def test_a_crash_is_the_same(tmp_path):
    trace = tmp_path / "abort.uft"
    unfuse("record", "-o", trace, "--", ggml_program("cases"), "abort")
    alone, together = alone_and_together(trace, "--ggml", release(), check=1)
    assert [f["kind"] for f in together["findings"]] == ["crash"]
    assert together["findings"][0]["nodes"] == alone["findings"][0]["nodes"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("guarded"), "guarded")


def test_a_healthy_verdict_is_the_same_and_verbose_has_the_phases(guarded):
    alone, together = [unfuse("replay", guarded, "--ggml", release(), "--json", "-v", "-j", jobs,
                              check=0) for jobs in (1, 4)]
    assert json.loads(together.stdout) == json.loads(alone.stdout)
    assert together.stderr.count("seconds by phase") == 3 == alone.stderr.count("seconds by phase")


# The first worker ends as a neighbour could make it end; all others are the real one.
@pytest.mark.parametrize("ending, wanted", [("kill -KILL $$", "clean"),
                                            ("echo @0 1 0 1 >&3; kill -SEGV $$", "inconclusive")])
def test_a_run_that_fails_beside_others_is_repeated_alone(guarded, tmp_path, ending, wanted):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, tmp_path / part)
    worker = tmp_path / "lib" / "unfuse" / "unfuse-worker"
    worker.rename(worker.with_name("real"))
    worker.write_text(f'#!/bin/sh\nif mkdir "{tmp_path}/once"; then {ending}; fi\n'
                      f'exec "{worker.with_name("real")}" "$@"\n')
    worker.chmod(0o755)
    verdict = json.loads(run(tmp_path / "bin" / UNFUSE.name, "replay", guarded, "--ggml", release(),
                             "--json", "--jobs", 2).stdout)
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert any("beside others" in line for line in verdict["unexamined"]) == (wanted != "clean")
    assert verdict["verdict"] == wanted


def test_large_weights_arrive_whole_and_a_changed_one_is_named(tmp_path):
    """Weights of a megabyte or more are hashed ahead, and uploaded through pinned memory."""
    model = tmp_path / "wide.gguf"
    run(sys.executable, ROOT / "tests" / "make_model.py", "llama", model, "--layers", 1, "--embd", 1024,
        check=0)
    trace = record(tmp_path / "run.uft", [release() / "bin" / "llama-bench", "-m", model, "-p", 0,
                                          "-n", 1, "-r", 1, "--no-warmup"])
    verdict = unfuse_json("replay", trace, "--ggml", release())
    assert verdict["reproduced"] == "exact" and verdict["fused_nmse"] < 1e-9
    assert verdict["examined"]["unproven"] == 0
    with open(model, "r+b") as file:
        file.seek(-1000, 2)
        file.write(b"changed")
    assert "ffn_down.weight has changed" in unfuse("replay", trace, "--ggml", release(), check=2).stderr


def test_two_workers_compare_the_graphs_that_one_would(tmp_path):
    model = tmp_path / "deep.gguf"
    run(sys.executable, ROOT / "tests" / "make_model.py", "llama", model, "--layers", 36, "--embd", 64,
        check=0)
    trace = record(tmp_path / "run.uft", [release() / "bin" / "llama-bench", "-m", model, "-p", 0,
                                          "-n", 3, "-r", 1, "--no-warmup"])
    alone, together = [unfuse("replay", trace, "--ggml", release(), "--no-validation", "--json", "-v",
                              "-j", jobs, check=0) for jobs in (1, 2)]
    assert [done.stderr.count("node by node took") for done in (alone, together)] == [1, 2]
    assert json.loads(together.stdout) == json.loads(alone.stdout)
    assert json.loads(alone.stdout)["examined"]["graphs"] == 2
