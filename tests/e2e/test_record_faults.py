"""`unfuse record` when the program is stopped, or the recording cannot go on."""
import contextlib
import fcntl
import http.client
import json
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time

import pytest

from harness import BUILD, ROOT, UNFUSE, ggml_program, model, release, run, unfuse, unfuse_json

FULL = bool(os.environ.get("UNFUSE_FULL"))


@contextlib.contextmanager
def recording(trace, options, command, **more):
    """The recorder, running in a process group of its own."""
    words = [UNFUSE, "record", "-o", trace, *options, "--", *command]
    process = subprocess.Popen([str(word) for word in words], start_new_session=True,
                               env={**os.environ, "GGML_VK_VISIBLE_DEVICES": "0"},
                               stdin=subprocess.DEVNULL, **more)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.parametrize("last, kills", [(None, 200 if FULL else 20), (4, 50 if FULL else 10)])
def test_sigkill_loses_no_graph_that_reached_the_driver(tmp_path, last, kills):
    chance, trace = random.Random(1), tmp_path / "t.uft"
    command = ["sh", "-c", 'echo $$; exec "$0" dots 100000', ggml_program("habits")]
    for _ in range(kills):
        with recording(trace, ["--last", last] if last else [], command, stdout=subprocess.PIPE,
                       stderr=subprocess.DEVNULL) as process:
            program = int(process.stdout.readline())
            dots = len(process.stdout.read(chance.randint(1, 20)))
            time.sleep(chance.uniform(0, 0.005))
            os.kill(program, signal.SIGKILL)
            dots += len(process.stdout.read())
            assert process.wait() == -signal.SIGKILL
        found = unfuse_json("info", trace)
        assert found["integrity"] == "cut" and found["unattributed"] == 0
        assert min(dots, last or dots) <= found["graphs"] <= (2 * last if last else dots + 1)
        unfuse("dump", trace, "--graph", dots - 1, check=0)
        assert list(tmp_path.iterdir()) == [trace]
    report = unfuse_json("replay", trace, "--ggml", release(), "--no-validation")
    assert report["findings"] == [] and report["reproduced"] in ("exact", "unknown")


def test_what_a_killed_process_left_beside_the_trace_is_removed(tmp_path):
    # The name that a trace has between link and rename, and all along on a network file system.
    script = 'touch .unfuse-$$-0.part .unfuse-$$-1.part .unfuse-1-0.part; exec "$0" state 1'
    unfuse("record", "--", "sh", "-c", script, ggml_program("habits"), cwd=tmp_path, check=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".unfuse-1-0.part", "run.uft"]


LISTENER = """
import os, signal, sys
signals = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
if sys.argv[1] == "leaves":
    os.setpgid(0, 0)
print("ready", flush=True)
while (got := signal.sigtimedwait(signals, 300)) and got.si_signo == signal.SIGINT:
    print("caught", flush=True)
sys.exit(5)
"""


@pytest.mark.parametrize("send, group", [(os.kill, "stays"), (os.killpg, "stays"),
                                         (os.killpg, "leaves")])
def test_a_signal_reaches_the_command_once(tmp_path, send, group):
    with recording(tmp_path / "t.uft", [], [sys.executable, "-S", "-c", LISTENER, group],
                   stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        if (send, group) == (os.killpg, "stays"):
            # A copy from the recorder then comes too late to merge with the original.
            process.send_signal(signal.SIGSTOP)
        send(process.pid, signal.SIGINT)
        assert process.stdout.readline() == b"caught\n"
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.read() == b"" and process.wait() == 5


def ask(port, prompt):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/completion", json.dumps(
        {"prompt": prompt, "n_predict": 200, "ignore_eos": True, "seed": 1,
         "grammar": "root ::= [a-z]*"}))
    return connection


def wait_until(condition, process):
    """The condition's value once it is true, or once the process has ended."""
    deadline = time.monotonic() + 600
    while process.poll() is None and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return condition()


def test_ctrl_c_on_a_busy_server_leaves_a_complete_trace(tmp_path):
    trace, log = tmp_path / "t.uft", tmp_path / "log"
    command = [release() / "bin" / "llama-server", "-m", model("llama"), "-ngl", 99, "-np", 2,
               "-c", 512, "-t", 1, "--host", "127.0.0.1", "--port", 0, "--offline",
               "--no-warmup", "--no-webui"]

    def logged(pattern):
        return re.findall(pattern, log.read_text(errors="replace"))

    with open(log, "w") as out, recording(trace, [], command, stdout=out, stderr=out) as process:
        [port] = wait_until(lambda: logged(r"listening on \S+:(\d+)\n"), process)
        clients = [ask(int(port), prompt) for prompt in ("a", "b")]
        assert wait_until(lambda: len(logged("processing task")) >= 2 and trace.exists() and
                          unfuse_json("info", trace)["graphs"] >= 8, process)
        os.killpg(process.pid, signal.SIGINT)
        # The server does not leave before its clients have.
        wait_until(lambda: logged("cleaning up"), process)
        for client in clients:
            client.close()
        assert process.wait(300) == 0, log.read_text(errors="replace")[-2000:]
    found = unfuse_json("info", trace)
    assert found["complete"] and found["unattributed"] == 0 and found["unfinished_graphs"] == 0
    report = unfuse_json("replay", trace, "--ggml", release(), "--no-validation")
    assert report["reproduced"] == "exact" and report["findings"] == []


@pytest.fixture(scope="module")
def workload():
    command = [ggml_program("habits"), "state", 40]
    return command, run(*command, check=0).stdout


def stops_once(workload, trace, cause, *options, **more):
    """False if the recording did not stop at all."""
    done = unfuse("record", "-o", trace, *options, "--", *workload[0], **more)
    assert done.stdout == workload[1] and done.returncode in (0, 2), done.stderr
    [message] = re.findall("^unfuse: .*", done.stderr, re.M)
    assert "recorded" in message or "recording stopped" in message and re.search(cause, message)
    return "recording stopped" in message


@pytest.mark.sanitize
@pytest.mark.parametrize("path, cause", [("/dev/full", "No space left"),
                                         ("missing/t.uft", "No such file")])
def test_an_output_that_takes_nothing(tmp_path, workload, path, cause):
    assert stops_once(workload, path, cause, cwd=tmp_path, check=2)


def test_a_pipe_that_loses_its_reader(workload):
    reading, writing = os.pipe()
    # The trace is longer than what the pipe holds and the reader takes.
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    with subprocess.Popen(["head", "-c", "1"], stdin=reading, stdout=subprocess.DEVNULL):
        os.close(reading)
        try:
            assert stops_once(workload, f"/dev/fd/{writing}", "Broken pipe", pass_fds=[writing])
        finally:
            os.close(writing)


def limit_files_to(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
            "env": {"MESA_SHADER_CACHE_DISABLE": "true"}}


def test_running_out_of_room_keeps_the_old_file_or_the_graphs_so_far(tmp_path, workload):
    trace = tmp_path / "t.uft"
    old = (ROOT / "traces" / "reorder.uft").read_bytes()
    trace.write_bytes(old)
    assert stops_once(workload, trace, "too large", check=2, **limit_files_to(1000))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
    assert stops_once(workload, trace, "too large", check=0, **limit_files_to(30000))
    assert 0 < unfuse_json("info", trace)["graphs"] < 40


def test_a_failed_allocation_anywhere_only_stops_the_recording(tmp_path, workload):
    trace, stopped = tmp_path / "t.uft", 0
    for first in range(0, 700, 3 if FULL else 29):
        trace.unlink(missing_ok=True)
        environment = {"LD_PRELOAD": BUILD / "tests" / "capture" / "libfailing_allocator.so",
                       "FAIL_FROM": first}
        stopped += stops_once(workload, trace, "memory|[Aa]llocation", "--last", 10,
                              env=environment)
        assert not trace.exists() or unfuse_json("info", trace)["graphs"] > 0
    assert stopped >= 10
