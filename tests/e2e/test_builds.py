"""Replay on the builds that people have: applications' folders, old and new releases, two GPUs."""
import functools
import json

import pytest

from harness import (APPLICATIONS, NEWEST, OLDEST, ROOT, conda_package, generate, ggml_program,
                     hardware, library, record, record_case, release, run, unfuse, unfuse_json,
                     wrap)

PROGRAMS = ROOT / "tests" / "ggml"
HARMFUL = ["GGML_VK_PIPELINE_CACHE_PATH", "GGML_VK_DISABLE_LIST_FILE", "GGML_VK_DISABLE_DEVICES",
           "GGML_VK_DISABLE_ABOVE_SIZE", "GGML_VK_DISABLE_LOGGER", "GGML_VK_PERF_LOGGER",
           "GGML_RPC_NO_CHECK", "GGML_BACKEND_PATH"]


def replay(trace, build, *options, **more):
    return unfuse_json("replay", trace, "--ggml", build, "--no-validation", *options, **more)


def ollama():
    return conda_package("ollama", "ollama=0.24.0=cpu*")


def link_all(folder, files):
    folder.mkdir(parents=True)
    for file in files:
        (folder / file.name).symlink_to(file)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture(scope="module")
def guarded(folder):
    return record_case(folder, "guarded", number=NEWEST)


@pytest.fixture(scope="module")
def form(folder):
    return functools.cache(lambda name, number="9222": record(
        folder / f"{name}-{number}.uft", [ggml_program("forms", number), name]))


def test_a_package_or_any_file_names_an_applications_build(guarded, tmp_path):
    link_all(tmp_path / "package" / "bins" / "linux-x64", release(NEWEST).iterdir())
    for build in tmp_path, release(NEWEST) / "libggml-base.so", library("libllama", NEWEST):
        verdict = replay(guarded, build)
        assert verdict["engines"]["fused"]["version"].startswith("0.29.0")
        assert verdict["reproduced"] == "exact"
    link_all(tmp_path / "package" / "bins" / "other", release(APPLICATIONS[0]).iterdir())
    assert "several builds" in replay(guarded, tmp_path, check=2)["error"]


@pytest.mark.parametrize("left_out", ["libggml.", "libllama"], ids=["no libggml", "libggml"])
def test_a_gpu_backend_may_lie_in_a_folder_of_its_own(guarded, tmp_path, left_out):
    vulkan = release(NEWEST) / "libggml-vulkan.so"
    build = link_all(tmp_path / "lib", (file for file in release(NEWEST).iterdir()
                                        if file != vulkan and not file.name.startswith(left_out)))
    link_all(build / "vulkan", [vulkan])
    verdict = replay(guarded, build)
    assert verdict["reproduced"] == "exact" and "llvmpipe" in verdict["engines"]["fused"]["device"]


def test_ollamas_modules_replay(form):
    for build in ollama(), ollama() / "bin" / "ollama":
        verdict = replay(form("circular"), build)
        assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])


def test_bisect_takes_applications(folder):
    builds = [release("8224"), *map(release, APPLICATIONS[1::2])]
    found = unfuse_json("bisect", record_case(folder, "l2"), "--no-validation", "--builds", *builds,
                        check=1)
    assert (found["changed_at"], found["skipped"]) == (str(builds[1]), [])


def test_a_reproducer_runs_on_modules_with_other_headers(guarded, tmp_path):
    unfuse("export", guarded, "-o", tmp_path / "repro.c", check=0)
    application, bare = release(NEWEST), ollama() / "lib" / "ollama"
    for build, device, *flags in (
            (application, "Vulkan0", f'-DMODULES="{application}"', *application.glob("libggml.*")),
            (bare, "CPU", "-DBACKEND=ggml_backend_cpu_reg", bare / "libggml-cpu-x64.so")):
        run("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "repro.c", f"-I{release()}/include",
            *flags, build / "libggml-base.so", f"-Wl,-rpath,{build}", "-lm", cwd=tmp_path, check=0)
        assert run(tmp_path / "a.out", device, check=0).stdout.startswith("OK")


def test_allocation_dependencies_hold_when_rescheduled(folder):
    trace = record(folder / "moe.uft", generate("qwen3moe", tokens=1, threads=1))
    frozen, anew = (replay(trace, release(NEWEST), "--graphs", 0, *more) for more in ([], ["--reschedule"]))
    for verdict in frozen, anew:
        assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])
    # A fusion that the new layout blocked would be judged as several groups.
    assert anew["examined"] == frozen["examined"]


@pytest.mark.parametrize("number", [OLDEST, "9222", NEWEST])
def test_the_oldest_release_replays_on_later_ones(folder, form, number):
    trace = folder / "oldest.uft"
    if not trace.exists():
        record(trace, generate("qwen3", OLDEST, tokens=1, threads=1))
    verdict = replay(trace, release(number))
    assert verdict["findings"] == []
    assert verdict["reproduced"] in (["exact"] if number == OLDEST else ["exact", "close"])
    assert replay(form("pad", OLDEST), release(number))["reproduced"] == "exact"


def test_what_a_debug_build_lacks_is_refused(form, tmp_path):
    old, new = (wrap(tmp_path / number, number, PROGRAMS / "strict.c") for number in ("8224", "9222"))
    assert "no type q1_0" in replay(form("q1_0"), old, check=125)["error"]
    assert "no op SWIGLU_CLAMP" in replay(form("clamp", NEWEST), new, check=125)["error"]
    assert "cache rows" in replay(form("rows", NEWEST), new, check=125)["error"]
    for name in "q1_0", "softplus":
        assert replay(form(name), new)["reproduced"] == "exact"


def test_the_oldest_release_refuses_later_forms(form):
    assert replay(form("pad"), release(OLDEST))["reproduced"] == "exact"
    for name, words in ("softplus", "no op SOFTPLUS"), ("circular", "circular padding"):
        assert words in replay(form(name), release(OLDEST), check=125)["error"]


def test_bisect_tries_the_builds_own_switches(tmp_path):
    names = tmp_path / "names.c"
    names.write_text("const char *names[] = {%s};" % ", ".join(map(json.dumps, HARMFUL)))
    build = wrap(tmp_path / "build", "9222", PROGRAMS / "altered.c", names,
                 '-DPASSES=(getenv("GGML_VK_LAST_PASS_DISABLE") ? "..." : "..w")')
    found = unfuse_json("bisect", record_case(tmp_path, "wide"), "--switches", "--ggml", build,
                        "--no-validation", check=1)
    assert found["culprits"] == ["GGML_VK_LAST_PASS_DISABLE"]
    tried = {setting for trial in found["trials"] for setting in trial["name"].split()}
    assert "GGML_VK_DISABLE_MMVQ=1" in tried and not tried & {f"{name}=1" for name in HARMFUL}


def test_a_trace_sets_only_switches_that_turn_something_off(tmp_path):
    path = str(tmp_path / "precious")
    env = {name: path for name in [*HARMFUL, "GGML_VK_DISABLE_NOVELTY"]}
    trace = record(tmp_path / "pad.uft", [ggml_program("forms"), "pad"], env=env)
    build = wrap(tmp_path / "build", "9222", PROGRAMS / "strict.c")
    log = unfuse("replay", trace, "--ggml", build, "--verbose", "--no-validation", check=0).stderr
    assert "given GGML_VK_DISABLE_NOVELTY=1\n" in log and path not in log
    unfuse("export", trace, "-o", tmp_path / "repro.c", check=0)
    source = (tmp_path / "repro.c").read_text()
    assert 'setenv("GGML_VK_DISABLE_NOVELTY", "1"' in source and path not in source


def test_the_recorded_gpu_is_found_under_any_number(tmp_path):
    laptop = hardware("integrated", "discrete")
    trace = record_case(tmp_path, "guarded", env={**laptop, "GGML_VK_VISIBLE_DEVICES": 1})

    def outcome(env, *options):
        verdict = replay(trace, release(), *options, env=env)
        return verdict["engines"]["fused"]["device"], [n for n in verdict["notes"] if "recorded on" in n]

    for env in laptop, {**laptop, "GGML_VK_VISIBLE_DEVICES": "0,1"}:
        assert outcome(env) == ("Test discrete GPU", [])
    for env, options in (laptop, ["--device", 0]), (hardware("integrated"), []):
        device, (note,) = outcome(env, *options)
        assert device == "Test integrated GPU"
        assert "recorded on Test discrete GPU, but replayed on Test integrated GPU" in note

    trace = record_case(tmp_path, "guarded", env=laptop)
    assert outcome(hardware("discrete", "integrated")) == ("Test integrated GPU", [])


def test_no_gpu_is_claimed_for_a_run_on_the_cpu(folder, form):
    idle_gpu = record(folder / "idle.uft", generate("llama", "9222", layers=0, tokens=1))
    for trace in form("pad"), idle_gpu:
        assert "would run nothing" in replay(trace, release(), "--backend", "Vulkan0", check=2)["error"]
        assert "llvmpipe" not in json.dumps(replay(trace, release())["engines"])
