"""A verdict is clean only for what was examined, and blames no trace for the machine's state."""
import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import UNFUSE, follow, record_case, release, unfuse, unfuse_json


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("healthy"), "guarded")


def test_standing_limits_are_listed_and_leave_a_verdict_clean(healthy):
    report = unfuse_json("replay", healthy, "--ggml", release(), "--no-validation")
    assert (report["verdict"], report["overrides"], report["inconclusive"]) == ("clean", [], [])
    assert any("not validated" in line for line in report["unexamined"])


@pytest.mark.parametrize("command", ["check", "replay"])
def test_a_trace_cut_before_its_first_graph_is_bad_input(healthy, tmp_path, command):
    cut, whole = tmp_path / "cut.uft", healthy.read_bytes()
    cut.write_bytes(whole[:len(whole) // 20])
    done = unfuse(command, cut, check=2)
    assert done.stdout == "" and "cut.uft" in done.stderr
    for size in range(len(whole), 0, -len(whole) // 20):
        cut.write_bytes(whole[:size])
        assert " 0 graphs" not in unfuse("check", cut).stdout


def test_a_switch_from_the_environment_is_named(tmp_path):
    words = ("replay", record_case(tmp_path, "residual"), "--ggml", release(), "--no-validation")
    shell = {"GGML_VK_DISABLE_FUSION": 1}
    assert unfuse_json(*words, env=shell)["overrides"] == ["GGML_VK_DISABLE_FUSION=1"]
    assert "GGML_VK_DISABLE_FUSION=1" in unfuse(*words, env=shell, check=0).stdout.splitlines()[-1]


@pytest.mark.parametrize("megabytes", [300, 500, 700])
@pytest.mark.parametrize("build", [False, True])
def test_too_little_memory_is_not_the_traces_fault(healthy, megabytes, build):
    limit = (megabytes << 20,) * 2
    done = unfuse("replay", "--json", healthy, *(("--ggml", release()) if build else ()),
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) in ((125, "inconclusive"), (0, "clean"))
    assert done.returncode == 0 or any("memory" in line for line in report["unexamined"])
    assert done.returncode == 125 or megabytes > 300


def test_a_driver_that_follows_destroyed_buffers_kills_neither_program_nor_replay(tmp_path):
    command = harness.generate("qwen3moe", "3.16.2", weights="F16")
    fragile = {"TEST_LAYER_FRAGILE": 1}
    unfused = {**fragile, "GGML_VK_DISABLE_FUSION": 1}  # a scratch buffer then grows in graph 1
    harness.run(*command, env=unfused, check=-signal.SIGABRT)
    unfuse("record", "-o", tmp_path / "t.uft", "--", *command, env=unfused, check=0)
    unfuse("record", "-o", tmp_path / "t.uft", "--", *command, check=0)
    report = unfuse_json("replay", tmp_path / "t.uft", "--ggml", release("3.16.2"), env=fragile)
    assert report["verdict"] == "clean" and report["examined"]["units"] > 100


def workers_of(process):
    return [int(child) for task in Path(f"/proc/{process.pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


def test_stopped_time_does_not_count(healthy):
    words = [UNFUSE, "replay", "--json", healthy, "--ggml", release(), "--timeout", 8]
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, start_new_session=True,
                          env={**os.environ, "GGML_VK_VISIBLE_DEVICES": "0"}) as process:
        while not workers_of(process):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(9)
        os.killpg(process.pid, signal.SIGCONT)
        assert json.load(process.stdout)["verdict"] == "clean"


def test_an_unexplained_difference_on_the_same_build_is_inconclusive(tmp_path):
    trace = harness.record(tmp_path / "t.uft", [harness.ggml_program("meddler")])
    words = (trace, "--ggml", release(), "--no-validation")
    report = unfuse_json("replay", *words, check=125)
    assert report["reproduced"] == "differs" and "no finding explains" in report["inconclusive"][0]
    assert "inconclusive" in unfuse("bisect", *words, "--switches", check=125).stderr


def test_rescheduling_a_run_that_reads_inside_its_graphs(tmp_path):
    (tmp_path / "text").write_text("the quick brown fox " * 8)
    trace = harness.record(tmp_path / "t.uft", [
        release() / "bin" / "llama-imatrix", "-m", harness.model("llama", layers=1), "-f", "text",
        "-c", 32, "--chunks", 1, "-ngl", 99], cwd=tmp_path)
    report = unfuse_json("replay", trace, "--ggml", release(), "--reschedule", "--no-validation")
    assert report["reproduced"] in ("exact", "close") and report["verdict"] == "clean"


def test_a_colon_in_the_temporary_folder_leaves_validation_on(healthy, tmp_path):
    (tmp_path / "a:b c").mkdir()
    report = unfuse_json("replay", healthy, "--ggml", release(), env={"TMPDIR": tmp_path / "a:b c"})
    assert report["validation"]["enabled"] and report["reproduced"] == "exact"


@pytest.mark.parametrize("case, number, component, file", [
    ("l2", "8224", "kernel", "ggml-vulkan.cpp"), ("reorder", "9222", "optimizer", "ggml-vulkan.cpp")])
def test_a_finding_says_what_to_fix_and_what_to_try(tmp_path, case, number, component, file):
    shutil.move(record_case(tmp_path, case, number=number), tmp_path / "-a b.uft")
    (tmp_path / "my build").symlink_to(release(number))
    (tmp_path / "small.uft").write_text("taken")
    [finding] = unfuse_json("replay", "./-a b.uft", "--ggml", "my build", "--no-validation",
                            cwd=tmp_path, check=1)["findings"]
    assert finding["component"] == component and finding["source"]["file"].endswith(file)
    for line in follow(finding["next"], tmp_path).stdout.splitlines():
        if line.startswith("next: "):
            follow(line.removeprefix("next: "), tmp_path)
