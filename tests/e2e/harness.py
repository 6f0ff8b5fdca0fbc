"""What the end-to-end tests share: the built product, real llama.cpp releases, models, traces."""
import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNFUSE_BUILD", ROOT / "build"))
UNFUSE = BUILD / "bin" / "unfuse"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unfuse-tests"
RELEASES = ("8224", "8606", "8646", "9222")  # with llama.cpp's programs, and Vulkan
OLDEST, NEWEST = "6191", "3.22.3"
CUDA = "cuda-3.22.3"  # the newest with the CUDA backend, which runs on cuda_stand_in()
OLD_CUDA = "7700"
APPLICATIONS = ("3.16.2", "3.20.0", "3.21.1", NEWEST)
ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "gemma3", "mamba")
# Lavapipe then computes on the thread that reads the clock. Waking other threads can take
# milliseconds on a busy machine, which would drown the kernels.
STEADY = {"LP_NUM_THREADS": 0}


def patience(env):
    """Adds tests/layer, unless the test or the user has a say in which layers load."""
    chosen = any(name.startswith("VK_") and "LAYER" in name for name in (*env, *os.environ))
    return {} if chosen else {"VK_ADD_LAYER_PATH": BUILD / "tests" / "layer",
                              "VK_INSTANCE_LAYERS": "VK_LAYER_UNFUSE_patience"}


def hardware(*gpus):
    """The environment in which lavapipe stands in for one or two GPUs, listed in this order.

    Each is "integrated", "discrete", or "amd", which has a transfer queue. ggml chooses among them
    as it would for a user. tests/layer/hardware.c has their names and ids.
    """
    drivers = [f"{BUILD}/tests/layer/drivers/{index}.json" for index in range(len(gpus))]
    return {"TEST_LAYER_GPUS": ",".join(gpus), "VK_DRIVER_FILES": ":".join(drivers),
            "NODEVICE_SELECT": 1, "GGML_VK_VISIBLE_DEVICES": None}


def cuda_stand_in(**settings):
    """The environment for the release CUDA. tests/cuda/stand_in.h lists the settings."""
    return {"LD_LIBRARY_PATH": BUILD / "tests" / "cuda", "TEST_DEVICE": "CUDA0",
            **{f"TEST_CUDA_{name.upper()}": value for name, value in settings.items()}}


def run(*command, env=None, check=None, timeout=900, **more):
    """Runs a command on the first Vulkan device; `check` is the exit status to insist on."""
    merged = {**os.environ, "GGML_VK_VISIBLE_DEVICES": "0", **patience(env or {}), **(env or {})}
    merged = {name: str(value) for name, value in merged.items() if value is not None}
    if "input" not in more:
        more.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], env=merged, capture_output=True,
                          text=True, errors="backslashreplace", timeout=timeout, **more)
    assert check is None or done.returncode == check, \
        f"{command} gave {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def unfuse(*words, **more):
    return run(UNFUSE, *words, **more)


def unfuse_json(*words, check=0, **more):
    return json.loads(unfuse(words[0], "--json", *words[1:], check=check, **more).stdout)


def reproducer(trace, number="9222", flags=()):
    source, prefix = trace.with_suffix(".c"), release(number)
    unfuse("export", trace, "-o", source, check=0)
    run("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", *flags, source, f"-I{prefix}/include",
        f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lggml", "-lggml-base", "-lm",
        "-o", trace.with_suffix(".exe"), check=0)
    return trace.with_suffix(".exe")


def follow(line, folder):
    """Types a suggested command into a shell. One that looks for the fault must find it again."""
    assert line.startswith("unfuse ")
    return run("sh", "-c", line, cwd=folder, env={"PATH": f"{UNFUSE.parent}:{os.environ['PATH']}"},
               check=int(line.split()[1] in ("check", "replay", "bisect")))


@contextlib.contextmanager
def exclusive(name):
    """Keeps suites that run side by side from making the same thing twice."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(folder, tool, install):
    """$UNFUSE_TEST_BUILDS/folder, or else what install(prefix) makes with `tool`, or else a skip."""
    given = os.environ.get("UNFUSE_TEST_BUILDS")
    if given and (Path(given) / folder).is_dir():
        return Path(given) / folder
    prefix = CACHE / folder
    with exclusive(tool):
        if not (prefix / ".installed").exists():
            if not shutil.which(tool):
                pytest.skip(f"needs {folder}: set UNFUSE_TEST_BUILDS or install {tool}")
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            (prefix / ".installed").touch()
    return prefix


def conda_package(folder, *specs):
    return installed(folder, "micromamba", lambda prefix: run(
        "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *specs, check=0))


def node_binaries(version, flavour="linux-x64-vulkan"):
    """The folder of libraries that node-llama-cpp ships."""
    def install(prefix):
        prefix.mkdir()
        packed = run("npm", "pack", f"@node-llama-cpp/{flavour}@{version}", cwd=prefix, check=0)
        archive = prefix / packed.stdout.split()[-1]
        run("tar", "xzf", archive, "--strip-components=3", "package/bins", cwd=prefix, check=0)
        archive.unlink()
    folder = version if flavour == "linux-x64-vulkan" else f"{flavour}-{version}"
    return installed(folder, "npm", install)


def is_application(number):
    """Whether this names a version of node-llama-cpp, which has only libraries, all in one folder."""
    return "." in number


def release(number="9222"):
    """What --ggml takes for a llama.cpp build number, or a version of node-llama-cpp."""
    if number == OLDEST:
        return conda_package(number, "llama-cpp-python=0.3.16", f"llama.cpp={number}", "jinja2")
    if number == OLD_CUDA:
        return installed(number, "micromamba", lambda prefix: run(
            "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", "--no-deps",
            f"llama.cpp={number}=cuda130*", env={"CONDA_OVERRIDE_CUDA": "13.0"}, check=0))
    if number.startswith("cuda-"):
        return node_binaries(number.removeprefix("cuda-"), "linux-x64-cuda")
    if is_application(number):
        return node_binaries(number)
    return conda_package(number, f"llama.cpp={number}")


def library(stem, number):
    """A release's libllama or libggml, which an application may have renamed."""
    folder = release(number) if is_application(number) else release(number) / "lib"
    return min(folder.glob(f"{stem}.*"), key=lambda path: len(path.name))


def newer_validation_layer():
    return conda_package("validation", "vulkan-validation-layers")


def newer_lavapipe():
    """The environment that selects conda-forge's lavapipe, which has more features than Debian's."""
    prefix = conda_package("lavapipe", "mesa-lavapipe")
    return {"VK_DRIVER_FILES": next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))}


def made(path, make, *sources):
    """Calls make(temporary path) unless `path` is newer than all its sources."""
    with exclusive(path.name):
        if not path.exists() or any(s.stat().st_mtime > path.stat().st_mtime for s in sources):
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_name("new-" + path.name)
            make(temporary)
            temporary.replace(path)
    return path


def model(architecture, weights="Q8_0", layers=2):
    """A small model with seeded random weights. Tests that change or move it take a copy."""
    script = ROOT / "tests" / "make_model.py"
    path = CACHE / "models" / f"{architecture}-{weights}-{layers}.gguf"
    if weights == "Q8_0":
        return made(path, lambda out: run(sys.executable, script, architecture, out, "--layers",
                                          layers, check=0))
    quantize, source = release() / "bin" / "llama-quantize", model(architecture, layers=layers)
    return made(path, lambda out: run(quantize, "--allow-requantize", source, out, weights, check=0))


def ggml_program(name, number="9222", libraries=()):
    """tests/ggml/NAME.c, compiled against a release. One without headers borrows 9222's."""
    source, ggml = ROOT / "tests" / "ggml" / f"{name}.c", library("libggml", number)
    headers = release("9222" if is_application(number) or number == OLD_CUDA else number) / "include"
    modules = [f'-DMODULES="{ggml.parent}"'] if is_application(number) else []
    return made(BUILD / "tests" / "ggml" / f"{name}-{number}",
                lambda out: run("cc", "-O1", "-g", "-pthread", f"-I{headers}", *modules, source, ggml,
                                f"-L{ggml.parent}", f"-Wl,-rpath,{ggml.parent}", "-lggml-base", "-lm",
                                "-ldl", "-Wl,--allow-shlib-undefined", *libraries, "-o", out, check=0),
                source, *source.parent.glob("*.h"))


def wrap(folder, number, *sources):
    """A release behind a libggml.so of ours, which is also there under a backend's name."""
    lib = release(number) / "lib"
    folder.mkdir()
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{lib.parent}/include", *sources, "-o",
        folder / "libggml.so", "-Wl,--no-as-needed", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lggml",
        "-lggml-vulkan", "-lggml-base", check=0)
    (folder / "libggml-ours.so").symlink_to("libggml.so")
    return folder


def generate(architecture, number=NEWEST, weights="Q8_0", **settings):
    """The command for a few tokens on any release; tests/ggml/generate.c lists the settings."""
    source = ROOT / "tests" / "ggml" / "generate.c"
    program = made(BUILD / "tests" / "ggml" / "generate",
                   lambda out: run("cc", "-O1", "-g", source, "-ldl", "-o", out, check=0), source)
    return [program, library("libllama", number), model(architecture, weights),
            *(f"{name}={value}" for name, value in settings.items())]


def whole_log():
    """The environment in which llama.cpp's programs print all of their log before they exit."""
    source = ROOT / "tests" / "ggml" / "drain_log.c"
    return {"LD_PRELOAD": made(BUILD / "tests" / "ggml" / "drain_log.so",
                               lambda out: run("cc", "-shared", "-fPIC", source, "-o", out, check=0),
                               source)}


def llama_simple(architecture, number="9222", weights="Q8_0", tokens=4, gpu_layers=99):
    return [release(number) / "bin" / "llama-simple", "-m", model(architecture, weights),
            "-n", tokens, "-ngl", gpu_layers, "hello"]


def nkvo_command():
    return [release() / "bin" / "llama-completion", "-m", model("qwen35"), "-ngl", 99, "-nkvo",
            "-no-cnv", "--temp", 0, "-n", 10, "-c", 256, "-p", "hello"]


def record(trace, command, *options, check=0, **more):
    unfuse("record", "-o", trace, *options, "--", *command, check=check, **more)
    return trace


def record_case(folder, case, *options, number="9222", **more):
    """Records one case of tests/ggml/cases.c."""
    return record(folder / f"{case}-{number}.uft", [ggml_program("cases", number), case], *options,
                  **more)
