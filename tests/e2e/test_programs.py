"""Programs other than llama.cpp's own print the same under `record`, and give no false finding."""
import contextlib
import json
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest

from harness import (NEWEST, OLDEST, ROOT, UNFUSE, conda_package, generate, ggml_program, model,
                     release, run, unfuse, unfuse_json)


def assert_healthy(trace, build):
    assert unfuse_json("info", trace)["unattributed"] == 0
    assert unfuse_json("check", trace)["findings"] == []
    verdict = unfuse_json("replay", trace, "--ggml", build, "--no-validation")
    assert (verdict["findings"], verdict["reproduced"]) == ([], "exact")


def record_unchanged(trace, *command):
    plain = run(*command, check=0).stdout
    assert plain.strip()
    assert unfuse("record", "-o", trace, "--", *command, check=0).stdout == plain
    return trace


def test_llama_cpp_python(tmp_path):
    script = """import sys, llama_cpp
llama = llama_cpp.Llama(sys.argv[1], verbose=False, n_ctx=128, logits_all=True)
print(llama("hello", max_tokens=4, temperature=0, logprobs=1)["choices"])"""
    python = release(OLDEST) / "bin" / "python"
    assert_healthy(record_unchanged(tmp_path / "t.uft", python, "-c", script, model("qwen3")),
                   release(OLDEST))


def test_whisper(tmp_path):
    prefix, weights, sound = conda_package("whisper", "whisper.cpp=1.8.3"), "model.bin", "noise.wav"
    run(sys.executable, ROOT / "tests" / "make_whisper.py", weights, sound, cwd=tmp_path, check=0)
    trace = record_unchanged(tmp_path / "t.uft", prefix / "bin" / "whisper-cli", "-m",
                             tmp_path / weights, "-f", tmp_path / sound, "-t", 1, "-ac", 128,
                             "-bs", 1, "-bo", 1, "-nf", "-nt")
    assert_healthy(trace, prefix)


def test_state_that_is_saved_and_loaded_in_batches(tmp_path):
    assert_healthy(record_unchanged(tmp_path / "t.uft", *generate("qwen3", restore=1)),
                   release(NEWEST))


def test_a_vulkan_module_under_a_scheduler_that_is_linked_in(tmp_path):
    copy = shutil.copy(release(NEWEST) / "libggml-base.so", tmp_path)
    trace = record_unchanged(tmp_path / "t.uft", sys.executable,
                             ROOT / "tests" / "ggml" / "binding.py", release(NEWEST), copy)
    info = unfuse_json("info", trace)
    assert info["dispatches"] == 1 and "each split is a graph" in info["notes"][0]
    assert_healthy(trace, release(NEWEST))


def ollama():
    return conda_package("ollama", "ollama=0.24.0=cpu*")


@contextlib.contextmanager
def ollama_server(folder, *wrapper, status=0):
    """Yields the address of a server on loopback, and ends it with Ctrl-C."""
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "OLLAMA_HOST": "127.0.0.1:0",
                   "OLLAMA_NO_CLOUD": "1"}
    with subprocess.Popen([*wrapper, ollama() / "bin" / "ollama", "serve"], env=environment,
                          cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True, errors="replace") as server:
        log = ""
        while "default context" not in log and server.poll() is None:
            log += server.stderr.readline()
        # Its log must be drained while it works.
        with subprocess.Popen(["cat"], stdin=server.stderr, stdout=open(folder / "log", "w")):
            try:
                yield re.search(r"Listening on (\S+)", log)[1]
            finally:
                server.send_signal(signal.SIGINT)
    assert server.returncode == status, (folder / "log").read_text()[-3000:]


def ask(address, name):
    request = {"model": name, "prompt": "hello", "raw": True, "stream": False, "logprobs": True,
               "options": {"temperature": 0, "num_predict": 4, "num_ctx": 256, "num_thread": 1}}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    answer = json.load(direct.open(f"http://{address}/api/generate", json.dumps(request).encode()))
    return answer["response"], answer["logprobs"]


# Ollama runs the first on its own engine, and the second on its copy of llama.cpp.
OLLAMA_MODELS = ("gemma3", "llama")


@pytest.fixture(scope="module")
def ollama_home(tmp_path_factory):
    """A home folder with models, and their answers without unfuse."""
    folder = tmp_path_factory.mktemp("ollama")
    with ollama_server(folder) as address:
        for name in OLLAMA_MODELS:
            (folder / "Modelfile").write_text(f"FROM {model(name)}\n")
            run(ollama() / "bin" / "ollama", "create", name, cwd=folder, check=0,
                env={"OLLAMA_HOST": address, "HOME": folder})
        return folder, [ask(address, name) for name in OLLAMA_MODELS]


def test_both_of_ollamas_runners(ollama_home):
    folder, answers = ollama_home
    with ollama_server(folder, UNFUSE, "record", "--") as address:
        assert [ask(address, name) for name in OLLAMA_MODELS] == answers
    for trace in (folder / "run.uft", folder / "run.2.uft"):
        info = unfuse_json("info", trace)
        assert info["graphs"] >= 4 and any("scheduler linked in" in note for note in info["notes"])
        assert trace.stat().st_size < model("llama").stat().st_size / 4  # weights are references
        assert_healthy(trace, ollama())


def test_triage_on_ollama_ends_in_a_report(ollama_home):
    folder, answers = ollama_home
    with ollama_server(folder, UNFUSE, "triage", "--") as address:
        assert ask(address, OLLAMA_MODELS[0]) == answers[0]
    report = (folder / "unfuse-report" / "report.md").read_text()
    assert "no fault found" in report and "bit for bit" in report and "linked in" in report


@pytest.mark.parametrize("command", ["record", "triage"])
@pytest.mark.parametrize("graphs", [0, 1])
def test_a_death_is_said_first(tmp_path, command, graphs):
    done = unfuse(command, "--", "sh", "-c", f'"$0" pointers {graphs}; kill -SEGV $$',
                  ggml_program("habits"), cwd=tmp_path)
    assert re.findall("^unfuse: .*", done.stderr, re.M)[0] == "unfuse: the program died of SIGSEGV"
    assert "computed no graph" not in done.stderr
    if command == "triage" and graphs:
        report = (tmp_path / "unfuse-report" / "report.md").read_text()
        assert "died of SIGSEGV" in report.splitlines()[0]
