"""The unpacked zip for Windows, under Wine, with node-llama-cpp's DLLs. scripts/test-windows runs it."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import harness
from cuda_logs import assert_made_up_launches
from harness import ROOT, model, node_binaries, release, run

VERSION = "3.21.1"
SOURCES = ROOT / "tests" / "ggml"
# More than the 260 characters that Windows allows a path unless it is asked in another form.
DEEP = "/".join(["a long folder name"] * 15)


def dlls():
    return node_binaries(VERSION, "win-x64-vulkan")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def wine(*words, env=None, **more):
    words = [windows_path(word) if isinstance(word, Path) else word for word in words]
    return run("wine", *words, env={"WINEPATH": windows_path(dlls()), **(env or {})}, **more)


def compile_for_windows(source, output, *more):
    run("x86_64-w64-mingw32-gcc-win32", "-O1", "-D__USE_MINGW_ANSI_STDIO", f"-I{release()}/include",
        source, *more, "-o", output, check=0)
    return output


def ggml_program(source, output, *more):
    return compile_for_windows(source, output, f'-DMODULES="Z:{dlls()}"', *dlls().glob("ggml.*.dll"),
                               dlls() / "ggml-base.dll", *more)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows") / "my tools é Ω"
    zipfile.ZipFile(ROOT / "build-windows" / "unfuse-windows.zip").extractall(folder)
    return folder


@pytest.fixture(scope="module")
def unfuse(home):
    def call(*words, **more):
        return wine(home / "unfuse" / "bin" / "unfuse.exe", *words, **{"cwd": home, **more})
    call.json = lambda *words, check=0: json.loads(call(words[0], "--json", *words[1:],
                                                        check=check).stdout)
    return call


@pytest.fixture(scope="module")
def generate(home):
    program = compile_for_windows(SOURCES / "generate.c", home / "generate.exe")
    return lambda architecture, *more: [program, next(dlls().glob("llama.*.dll")),
                                        model(architecture), *more]


@pytest.fixture(scope="module")
def cases(home):
    return ggml_program(SOURCES / "cases.c", home / "cases.exe", "-static", "-lpthread")


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3moe", "qwen35"])
def test_a_model_is_recorded_and_replays_on_both_systems(unfuse, home, generate, architecture):
    command, trace = generate(architecture, "tokens=2"), home / f"{architecture} ü.uft"
    plain = wine(*command, check=0).stdout
    assert plain and unfuse("record", "-o", trace, "--", *command, check=0).stdout == plain
    info = unfuse.json("info", trace)
    assert info["complete"] and info["dispatches"] > 0 and info["unattributed"] == 0
    assert info["notes"] == [] and trace.stat().st_size < model(architecture).stat().st_size

    verdict = unfuse.json("replay", trace, "--ggml", dlls())
    assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])
    assert any("Vulkan SDK" in note for note in verdict["notes"])
    verdict = harness.unfuse_json("replay", trace, "--model", model(architecture), "--no-validation")
    assert verdict["reproduced"] in ("exact", "close") and verdict["findings"] == []


def test_a_trace_from_linux_replays_at_a_long_path(unfuse, home):
    folder = home / DEEP
    folder.mkdir(parents=True)
    weights = Path(shutil.copy(model("qwen3"), folder / "модель.gguf"))
    trace = harness.record(folder / "трасса.uft", harness.generate("qwen3", tokens=1))
    verdict = unfuse.json("replay", trace, "--model", weights)
    assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])
    assert "трасса.uft" in unfuse("info", trace, check=0).stdout
    unfuse("export", trace, "-o", folder / "timeline.json", check=0)
    assert json.loads((folder / "timeline.json").read_text())


def test_triage_writes_a_report_and_a_reproducer_that_fails(unfuse, home, cases):
    unfuse("triage", "-o", "report é", "--", cases, "residual", check=1)
    folder = home / "report é"
    report = (folder / "report.md").read_text()
    assert "MUL_MAT+ADD" in report and "GGML_VK_DISABLE_FUSION=1" in report
    assert "picture" in report.split("Not done")[1] and not (folder / "picture.png").exists()
    program = ggml_program(folder / "repro.c", home / "repro.exe", "-std=c11", "-pedantic-errors")
    wine(program, check=1)
    wine(program, env={"GGML_VK_DISABLE_FUSION": 1}, check=0)


def test_every_other_command_runs_and_suggests_what_runs(unfuse, home, cases):
    trace, build = "a b.uft", ["--ggml", dlls()]
    unfuse("record", "-o", trace, "--", cases, "residual", check=0)
    assert "MUL_MAT" in unfuse("dump", trace, check=0).stdout
    [suggested] = re.findall(r"next: (unfuse .*)", unfuse("check", trace, check=1).stdout)
    assert '"a b.uft"' in suggested
    assert unfuse.json("memory", trace)["buffers"]
    assert unfuse.json("diff", trace, trace)["outputs"] == "exact"
    assert unfuse.json("show", trace, "--graph", 0, "--node", 0, *build)["nan"] == 0
    assert "GGML_VK_DISABLE_FUSION" in unfuse("bisect", trace, "--switches", *build).stdout
    assert "Linux" in unfuse("view", trace, check=125).stderr
    golden = ROOT / "tests" / "golden" / "version-1.uft"
    assert unfuse.json("info", golden)["nodes"] == harness.unfuse_json("info", golden)["nodes"]


def test_a_model_beyond_four_gibibytes(unfuse, home, generate):
    far = home / "far.gguf"
    run(sys.executable, ROOT / "tests" / "make_model.py", "qwen3", far, "--layers", 1, "--align",
        1 << 29, check=0)
    assert far.stat().st_size > 6 << 30
    unfuse("record", "-o", "far.uft", "--", *generate("qwen3")[:2], far.name, "tokens=1",
           check=0)
    assert (home / "far.uft").stat().st_size < model("qwen3", layers=1).stat().st_size / 2
    verdict = unfuse.json("replay", "far.uft")
    assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])


def test_fifty_kills_leave_fifty_traces(unfuse, home):
    program = ggml_program(ROOT / "tests" / "windows" / "killed.c", home / "killed.exe")
    (home / "kills").mkdir()
    counts = unfuse("record", "-o", "kills\\t.uft", "--", program, 50, check=0).stdout.split()
    names = ["t.uft", *(f"t.{number}.uft" for number in range(2, 51))]
    assert sorted(os.listdir(home / "kills")) == sorted(names)
    for name, count in zip(names, counts, strict=True):
        assert 0 < int(count) <= harness.unfuse_json("info", home / "kills" / name)["graphs"]


@pytest.mark.parametrize("change, status", [("EXTRA_ARGUMENT", 0), ("INSERTED_SLOT", 0),
                                            ("MOVED_FIELD", 2), ("MOVED_COUNTS", 2)])
def test_an_unknown_ggml_is_recorded_rightly_or_left_alone(unfuse, tmp_path, change, status):
    library = compile_for_windows(SOURCES / "made_up.c", tmp_path / "made-up.dll", "-shared",
                                  f"-D{change}")
    program = compile_for_windows(SOURCES / "made_up_user.c", tmp_path / "user.exe", library)
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", program, check=status)
    assert done.stdout == wine(program, check=0).stdout != ""
    if status:
        assert "made-up.dll is not understood" in done.stderr
    else:
        verdict = harness.unfuse_json("replay", tmp_path / "t.uft", "--ggml", release())
        assert verdict["reproduced"] == "exact"


def test_endings_pass_through(unfuse, home, cases, tmp_path):
    unfuse("record", "--", "cmd", "/c", "cases.exe guarded && exit 7", check=7)
    assert unfuse.json("info", "run.uft")["graphs"] == 1
    assert "cannot run" in unfuse("record", "--", "absent", check=127).stderr
    (tmp_path / "crash.c").write_text("int main(void) { return *(volatile int *)0; }")
    done = unfuse("record", "--", compile_for_windows(tmp_path / "crash.c", tmp_path / "crash.exe"))
    assert done.returncode == 5 and "died of an access violation" in done.stderr  # 0xC0000005


def test_a_crash_leaves_the_guilty_graph_and_replay_names_its_node(unfuse, cases):
    assert unfuse("record", "-o", "abort.uft", "--", cases, "abort").returncode != 0
    assert unfuse.json("info", "abort.uft")["unfinished_graphs"] == 1
    [finding] = unfuse.json("replay", "abort.uft", "--ggml", dlls(), check=1)["findings"]
    assert finding["kind"] == "crash" and "GET_ROWS" in [node["op"] for node in finding["nodes"]]


def test_ctrl_c_ends_the_program_and_not_record(home, generate):
    command = [home / "unfuse" / "bin" / "unfuse.exe", "record", "-o", "stopped.uft", "--",
               *generate("qwen3", "tokens=3000")]
    # Not a pipe, which Wine's desktop process would inherit and may keep open.
    with open(home / "stopped.log", "w") as log, subprocess.Popen(
            ["wine", *(windows_path(w) if isinstance(w, Path) else w for w in command)], cwd=home,
            env={**os.environ, "GGML_VK_VISIBLE_DEVICES": "0"}, stdout=subprocess.PIPE, stderr=log,
            start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
    assert "recorded stopped.uft" in (home / "stopped.log").read_text()
    assert 0 < harness.unfuse_json("info", home / "stopped.uft")["graphs"] < 3001


def test_launches_on_cuda_12_are_recorded(unfuse, home):
    folder = home / "cuda"
    folder.mkdir()
    runtime = compile_for_windows(ROOT / "tests" / "cuda" / "small_runtime.c",
                                  folder / "cudart64_12.dll", "-shared")
    ggml = compile_for_windows(SOURCES / "made_up.c", folder / "ggml-base.dll", "-shared", "-DON_CUDA",
                               runtime)
    program = compile_for_windows(SOURCES / "made_up_user.c", folder / "program.exe", ggml)
    plain = wine(program, check=0).stdout
    assert plain and unfuse("record", "-o", folder / "t.uft", "--", program, check=0).stdout == plain
    assert_made_up_launches(folder / "t.uft")
