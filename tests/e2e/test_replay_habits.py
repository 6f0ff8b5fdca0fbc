"""`unfuse replay --ggml` raises no alarm over healthy programs that are unlike plain generation."""
import os
import re

import pytest

from harness import (BUILD, UNFUSE, generate, ggml_program, llama_simple, record, release, run, unfuse,
                     unfuse_json)


def replay(trace, *options):
    return unfuse_json("replay", trace, "--ggml", release(), *options)


def test_graphs_of_one_node_replay_with_the_views_that_they_read(tmp_path):
    trace = record(tmp_path / "piecewise.uft", [ggml_program("piecewise")])
    assert unfuse_json("info", trace)["graphs"] == 8
    verdict = replay(trace)
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"


def test_a_backend_that_stands_in_knows_that_a_cache_is_still_empty(tmp_path):
    verdict = replay(record(tmp_path / "state.uft", llama_simple("qwen35", tokens=1)), "--backend", "CPU")
    assert verdict["findings"] == [] and "rescheduled" not in verdict


def test_the_schedulers_read_of_the_picked_experts_is_no_output(tmp_path):
    # The fused top-k leaves the rest of each row of that tensor unwritten.
    trace = record(tmp_path / "experts.uft", llama_simple("qwen3moe", tokens=1, gpu_layers=1),
                   env={"GGML_OP_OFFLOAD_MIN_BATCH": 1})
    assert "read 'ffn_moe_topk-0'" in unfuse("dump", trace, check=0).stdout
    verdict = replay(trace, "--no-validation")
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert verdict["fused_nmse"] < 1e-3
    assert unfuse_json("replay", trace, "--engine", "reference")["reproduced"] == "close"


def test_weights_that_this_build_cannot_repack_are_used_as_they_are(tmp_path):
    plain = record(tmp_path / "partial.uft", llama_simple("qwen3", tokens=1, gpu_layers=2))
    run(BUILD / "tests" / "repacked", plain, tmp_path / "repacked.uft", check=0)
    assert "CPU_REPACK" in unfuse("info", tmp_path / "repacked.uft", check=0).stdout
    verdict = replay(tmp_path / "repacked.uft", "--no-validation")
    assert verdict["findings"] == [] and verdict["reproduced"] in ("exact", "close")


def test_an_optimiser_step_may_change_its_moments(tmp_path):
    verdict = replay(record(tmp_path / "training.uft", [ggml_program("training")]), "--no-validation")
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert not any("run to run" in note for note in verdict["notes"])


def test_waits_for_events_are_replayed(tmp_path):
    trace = record(tmp_path / "pipelined.uft", [ggml_program("pipelined")])
    assert unfuse_json("check", trace)["findings"] == []
    verdict = replay(trace)
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert any("waited for events" in note for note in verdict["notes"])


@pytest.mark.parametrize("prompt, teams", [(9, set()), (300, {"3"})])
def test_a_smaller_machine_runs_the_recorded_threads_only_where_they_change_the_sums(
        tmp_path, prompt, teams):
    no_gpu = {"GGML_VK_VISIBLE_DEVICES": None}
    traces = [record(tmp_path / f"{threads}.uft",
                     generate("qwen3", "9222", prompt=prompt, tokens=2, layers=0, flash=1, threads=threads),
                     env=no_gpu) for threads in (1, 3)]
    assert (unfuse_json("diff", *traces)["outputs"] == "exact") == (not teams)
    # OpenMP says when it starts a team of several threads.
    done = run("taskset", "-c", min(os.sched_getaffinity(0)), UNFUSE, "replay", traces[1], "--ggml", release(),
               "-v", env={**no_gpu, "OMP_DISPLAY_AFFINITY": "true", "OMP_AFFINITY_FORMAT": "team of %N"},
               check=0)
    assert "reproduced: exact" in done.stdout
    assert set(re.findall(r"team of (\d+)", done.stdout + done.stderr)) - {"1"} == teams
