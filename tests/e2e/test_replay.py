"""`unfuse replay --ggml` on faults that released llama.cpp really has."""
import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import time

import pytest

from harness import (UNFUSE, ggml_program, llama_simple, model, nkvo_command, record, record_case,
                     release, unfuse, unfuse_json)


def replay(trace, *options, number="9222", **more):
    return unfuse_json("replay", trace, "--ggml", release(number), *options, **more)


def ops(finding):
    return [node["op"] for node in finding["nodes"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("traces")


@pytest.fixture(scope="module")
def residual(folder):
    return record_case(folder, "residual")


@pytest.fixture(scope="module")
def qwen3(folder):
    return record(folder / "qwen3.uft", llama_simple("qwen3"))


@pytest.mark.sanitize
def test_residual_is_a_fusion_mismatch_with_its_cause(residual):
    [finding] = replay(residual, check=1)["findings"]
    assert finding["kind"] == "fusion-mismatch" and ops(finding) == ["MUL_MAT", "ADD"]
    assert finding["kernel"].startswith("mul_mat_vec") and finding["kernel"] in finding["message"]
    assert finding["nmse"] > 1e-2 and "of 256 elements" in finding["message"]
    assert any(line.startswith("wrong elements") for line in finding["evidence"])
    assert "because" in finding["message"] and "'x' at bytes 0 to 1023" in finding["message"]


def test_text_names_the_fault_and_the_next_command(residual):
    text = unfuse("replay", residual, "--ggml", f"{release()}/lib/", check=1).stdout
    assert text.startswith("fusion-mismatch: graph 0: fused MUL_MAT+ADD")
    assert "next: unfuse " in text and "reproduced: " in text


def test_a_switch_in_the_environment_reaches_the_build(residual):
    verdict = replay(residual, env={"GGML_VK_DISABLE_FUSION": 1})
    assert verdict["findings"] == [] and verdict["reproduced"] == "differs"


def test_guarded_is_healthy_and_lavapipe_is_found_unasked(folder):
    verdict = replay(record_case(folder, "guarded"), env={"GGML_VK_VISIBLE_DEVICES": None})
    assert verdict["findings"] == [] and verdict["reproduced"] in ("exact", "close")


def test_l2_is_a_kernel_mismatch_in_the_old_release_only(folder):
    trace = record_case(folder, "l2", number="8224")
    old = replay(trace, number="8224", check=1)
    assert [(f["kind"], ops(f)) for f in old["findings"]] == [("kernel-mismatch", ["L2_NORM"])]
    assert old["reproduced"] == "exact"
    new = replay(trace)
    assert new["findings"] == [] and new["reproduced"] == "differs"


def test_a_kernel_that_is_wrong_in_one_repeat_of_a_graph_is_found(folder):
    trace = record(folder / "rare.uft", [ggml_program("rare_input", "8224")])
    [finding] = replay(trace, number="8224", check=1)["findings"]
    assert (finding["kind"], ops(finding)) == ("kernel-mismatch", ["L2_NORM"])
    assert (finding["graph"], finding["repeats"]) == (2, 0)


def test_an_early_fault_is_reported_without_its_damage(folder):
    trace = record_case(folder, "early")
    assert unfuse_json("info", trace)["nodes"] >= 1000
    [finding] = replay(trace, check=1)["findings"]
    assert finding["kind"] == "fusion-mismatch" and ops(finding) == ["MUL_MAT", "ADD"]
    assert finding["nodes"][0]["index"] < 4


def test_an_abort_inside_a_graph_replays_as_a_crash_at_its_node(folder):
    trace = folder / "abort.uft"
    assert unfuse("record", "-o", trace, "--", ggml_program("cases"), "abort").returncode != 0
    info = unfuse_json("info", trace)
    assert not info["complete"] and info["graphs"] >= 1
    [finding] = replay(trace, check=1)["findings"]
    assert finding["kind"] == "crash" and ops(finding) == ["GET_ROWS"]
    assert "GGML_ASSERT" in finding["message"]


def test_reorder_survives_rescheduling_until_the_optimiser_is_off(folder):
    trace, off = record_case(folder, "reorder"), {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1}
    for options in ([], ["--reschedule"]):
        assert replay(trace, *options, check=1)["findings"][0]["kind"] == "reorder"
        verdict = replay(trace, *options, env=off)
        assert verdict["findings"] == [] and verdict["rescheduled"]
        assert verdict["reproduced"] == "differs"


def test_nkvo_is_a_host_race_also_when_rescheduled(folder):
    trace = record(folder / "nkvo.uft", nkvo_command())
    for options in ([], ["--reschedule"]):
        findings = replay(trace, "--graphs", "0-1", "--no-validation", *options, check=1)["findings"]
        assert {finding["kind"] for finding in findings} == {"host-race"}
        if not options:  # the buffer has the number that `info` and the viewer give it
            recorded = unfuse_json("check", trace, check=1)["findings"][0]
            assert (findings[0]["message"], findings[0]["bytes"]) == \
                (recorded["message"], recorded["bytes"])


@pytest.mark.sanitize
def test_a_healthy_model_reschedules_to_the_same_result(qwen3):
    verdict = replay(qwen3, "--reschedule")
    assert verdict["findings"] == [] and verdict["reproduced"] in ("exact", "close")


def test_a_window_replays_exactly_without_the_earlier_graphs(folder):
    trace = record(folder / "window.uft", llama_simple("qwen35", tokens=8), "--graphs", "5-6")
    assert unfuse_json("info", trace)["graphs"] == 2
    verdict = replay(trace)
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert "5 to 6" in replay(trace, "--graphs", "0-2", check=2)["error"]


def test_a_trace_replays_on_another_release_or_names_what_is_missing(folder, qwen3):
    assert replay(qwen3, number="8224")["findings"] == []
    trace = record(folder / "qwen35.uft", llama_simple("qwen35", tokens=2))
    assert "GATED_DELTA_NET" in replay(trace, number="8224", check=125)["error"]


def test_another_backend_can_stand_in(qwen3):
    verdict = replay(qwen3, "--backend", "cpu")
    assert verdict["findings"] == [] and verdict["reproduced"] == "close"
    assert "Vulkan0" in replay(qwen3, "--backend", "CUDA", check=125)["error"]


def test_a_backend_that_does_not_reorder_is_not_blamed_for_the_recorded_order(folder):
    verdict = replay(record_case(folder, "reorder"), "--backend", "CPU")
    assert verdict["findings"] == [] and verdict["rescheduled"]


def test_a_moved_model_is_found_and_a_changed_one_refused(tmp_path):
    first, moved = tmp_path / "first.gguf", tmp_path / "other place" / "moved.gguf"
    shutil.copy(model("qwen3"), first)
    command = llama_simple("qwen3", tokens=1)
    command[2] = first
    trace = record(tmp_path / "run.uft", command)
    moved.parent.mkdir()
    first.rename(moved)
    assert "--model" in replay(trace, check=2)["error"]
    assert replay(trace, "--model", moved, "--no-validation")["reproduced"] == "exact"

    with open(moved, "r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(struct.pack("<Q", 0x0123456789ABCDEF))
    assert "blk.1.ffn_down.weight" in replay(trace, "--model", moved, check=2)["error"]


@pytest.mark.parametrize("options, status, words", [
    (["--ggml", "/no/such/build"], 2, "/no/such/build"),
    (["--ggml", "/usr/share"], 2, "libggml.so"),
    (["--engine", "metal"], 2, "builtin"),
    (["--reschedule"], 2, "--ggml"),
    (["--graphs", "3-1"], 2, "--graphs"),
    (["--device", "99"], 2, "99"),
])
def test_bad_usage_says_what_is_wrong(residual, options, status, words):
    assert words in unfuse_json("replay", residual, *options, check=status)["error"]


def test_a_trace_without_data_points_to_check(folder):
    trace = record(folder / "bare.uft", [ggml_program("cases"), "l2"], "--data", "none")
    assert "unfuse check" in replay(trace, check=2)["error"]


def test_progress_shows_on_a_terminal_only(residual):
    command = [UNFUSE, "replay", residual, "--ggml", release()]
    assert unfuse(*command[1:], check=1).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, timeout=300)
    assert b"running fused" in os.read(ours, 4096)


def test_a_long_trace_is_validated_on_a_sample_and_judged_whole(folder):
    trace = record(folder / "long.uft", llama_simple("mamba", tokens=34))
    assert unfuse_json("info", trace)["graphs"] > 32
    done = unfuse("replay", trace, "--json", "--verbose", "--ggml", release(), check=0)
    verdict = json.loads(done.stdout)
    assert "validating fused took" in done.stderr
    assert verdict["validation"]["enabled"] and verdict["reproduced"] == "exact"


def test_an_interrupted_replay_leaves_no_files_behind(qwen3, tmp_path):
    replaying = subprocess.Popen([UNFUSE, "replay", qwen3, "--ggml", release()],
                                 env={**os.environ, "TMPDIR": str(tmp_path)})
    while replaying.poll() is None and not list(tmp_path.glob("*/worker.log")):
        time.sleep(0.01)
    replaying.terminate()
    assert replaying.wait(60) == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []
