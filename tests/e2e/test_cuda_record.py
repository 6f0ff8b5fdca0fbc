"""The CUDA observer. ggml's real CUDA backend runs on a stand-in, whose log is the reference."""
import re

import pytest

from cuda_logs import (assert_made_up_launches, assert_same, commands, from_log, from_trace,
                       submissions)
from harness import (ARCHITECTURES, BUILD, CUDA, ROOT, cuda_stand_in, generate, ggml_program, record,
                     release, run, unfuse, unfuse_json)
from test_unknown_ggml import PRINTED, build

SOURCES = ROOT / "tests" / "cuda"
RUNTIME = BUILD / "tests" / "cuda" / "libcudart.so.13"
STREAMS = {"GGML_CUDA_GRAPH_OPT": 1}


def observe(folder, command, env=None, **settings):
    """Records a command, and holds the trace against the log. Returns both."""
    trace, log = folder / "t.uft", folder / "log"
    record(trace, command, "--data", "none", env={**cuda_stand_in(log=log, **settings), **(env or {})})
    assert unfuse_json("info", trace)["notes"] == []
    assert_same(from_trace(trace), from_log(log.read_text()))
    return trace, log.read_text()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_trace_has_what_the_device_ran(tmp_path, architecture):
    _, log = observe(tmp_path, generate(architecture, CUDA, tokens=5))
    assert log.count(" graph\n") >= 3


@pytest.mark.parametrize("env", [{}, STREAMS, {"GGML_CUDA_DISABLE_GRAPHS": 1}], ids=str)
def test_recording_adds_no_wait_and_changes_no_command(tmp_path, env):
    command = generate("gemma3", CUDA, tokens=5, flash=1)
    _, log = observe(tmp_path, command, env)
    run(*command, env={**cuda_stand_in(log=tmp_path / "plain"), **env}, check=0)
    # ggml makes its events in the order of a hash table of addresses.
    unnumbered = [re.sub(r"(record|follow) \d+", r"\1", text)
                  for text in (log, (tmp_path / "plain").read_text())]
    assert unnumbered[0] == unnumbered[1]
    assert (" graph\n" in log) == ("GGML_CUDA_DISABLE_GRAPHS" not in env)


def test_a_graph_with_several_streams_keeps_their_order(tmp_path):
    trace, log = observe(tmp_path, generate("gemma3", CUDA, tokens=5, flash=1), STREAMS)
    assert " follow " in log.partition(" graph\n")[2]
    assert len({event["id"][0] for event in submissions(trace) if event["graph"] == 5}) > 1


def test_an_updated_graph_shows_its_new_work(tmp_path):
    # The cache is read in steps of 256 tokens.
    _, log = observe(tmp_path, generate("llama", CUDA, prompt=250, tokens=12, flash=0))
    assert "host update" in log


def test_two_devices(tmp_path):
    trace, log = observe(tmp_path, generate("qwen3", CUDA, prompt=40, batch=16), devices=2)
    assert len(unfuse_json("info", trace)["devices"]) == 2 and " follow " in log


def test_partial_offload_and_a_pool_that_allocates(tmp_path):
    observe(tmp_path, generate("qwen35", CUDA, prompt=40, layers=1, threads=1), no_mapping=1)


def test_products_that_go_to_cublas(tmp_path):
    trace, _ = observe(tmp_path, generate("qwen3", CUDA, "F16", prompt=100, tokens=1, flash=0))
    products = {c["name"]: c for c in commands(trace) if c["name"].startswith("cublas")}
    transposed, _, m, n, k = products["cublasGemmEx"]["words"][:5]
    assert (transposed, n) == (1, 100) and {m, k} <= {128, 256, 512}
    assert products["cublasGemmEx"]["writable"] == 4 and len(products) > 1


def test_ops_that_language_models_lack(tmp_path):
    names = "out_prod triangles long_sort acc set count_equal repeats long_product"
    trace, log = observe(tmp_path, [ggml_program("ops", CUDA), *names.split()])
    assert " fill " in log and " blas cublasSgemm" in log
    assert {command["flags"] for command in commands(trace)} == {0, 1}
    pools = [b["size"] for b in unfuse_json("info", trace)["buffers"] if b["use"] == "scratch"]
    assert 0 < max(pools) < 1 << 30


@pytest.mark.parametrize("arguments", [["uploads"], ["pipelined"], ["haste", "pinned"]], ids=str)
def test_transfers_and_the_host_s_waits(tmp_path, arguments):
    observe(tmp_path, [ggml_program(arguments[0], CUDA), *arguments[1:]])


def test_freeing_a_buffer_waits_for_the_device(tmp_path):
    trace, log = observe(tmp_path, [ggml_program("freeing", CUDA)])
    assert log.rpartition(" launch ")[2].splitlines()[1] == "all free"
    verdict = unfuse_json("check", trace)
    assert (verdict["findings"], verdict["notes"]) == ([], [])


def test_names_and_pointers_agree_with_the_demangler(tmp_path):
    trace, _ = observe(tmp_path, generate("qwen35", CUDA, prompt=40, tokens=1))
    kernels = {command["entry"]: command for command in commands(trace) if command["entry"]}
    texts = run("c++filt", input="\n".join(kernels), check=0).stdout.splitlines()
    assert len(kernels) > 15
    for kernel, text in zip(kernels.values(), texts):
        name, parameters = re.fullmatch(r"(?:void )?(.*)\(([^()]*)\)", text).groups()
        kinds = [1 if p.endswith("const*") else 2 for p in parameters.split(", ") if p.endswith("*")]
        assert [kind for kind in kernel["parameters"] if kind in (1, 2)] == kinds
        name = re.sub(r"\b(\d+)[ul]+\b", r"\1", name)
        assert kernel["name"] == name or "&" in name and "_INTERNAL_" not in kernel["name"]


def test_a_late_start_has_the_work_that_was_captured_before_it(tmp_path):
    command, env = generate("qwen3", CUDA, tokens=6), cuda_stand_in()
    whole = record(tmp_path / "whole.uft", command, "--data", "none", env=env)
    late = record(tmp_path / "late.uft", command, "--graphs", "5-5", env=env)
    last = [[(c["name"], c["ranges"]) for event in submissions(trace) if event["graph"] == 5
             for c in event["commands"]] for trace in (whole, late)]
    assert len(last[0]) > 20 and last[0] == last[1]


def test_the_replay_worker_is_observed_too(tmp_path):
    trace = record(tmp_path / "t.uft", [ggml_program("cases", CUDA), "residual"], env=cuda_stand_in())
    done = unfuse("replay", trace, "--ggml", release(CUDA), env=cuda_stand_in())
    assert re.search(r"MUL_MAT\+ADD .* kernel mul_mat_vec_f<", done.stdout)


def test_an_old_driver_leaves_a_note_and_no_finding(tmp_path):
    trace = record(tmp_path / "t.uft", generate("qwen3", CUDA), env=cuda_stand_in(old_driver=1))
    [note] = unfuse_json("info", trace)["notes"]
    assert "CUDA 12.4" in note and not unfuse_json("check", trace, check=None)["findings"]


def on_small_runtime(folder):
    runtime = folder / "libcudart.so.12"
    run("cc", "-shared", "-fPIC", SOURCES / "small_runtime.c", f"-Wl,-soname,{runtime.name}",
        "-Wl,--default-symver", "-o", runtime, check=0)
    return build(folder, "ON_CUDA", runtime, f"-Wl,-rpath,{folder}")


@pytest.mark.sanitize
@pytest.mark.parametrize("beside", [None, RUNTIME], ids=bool)
def test_cuda_12_also_beside_another_version(tmp_path, beside):
    trace, program = tmp_path / "t.uft", on_small_runtime(tmp_path)
    done = unfuse("record", "-o", trace, "--", "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $1" "$0"', program,
                  beside or "", check=0)
    assert done.stdout == PRINTED
    assert_made_up_launches(trace)


def test_a_static_runtime_leaves_a_note_and_no_finding(tmp_path):
    run("cc", "-c", "-fPIC", "-fvisibility=hidden", SOURCES / "small_runtime.c", "-o",
        tmp_path / "runtime.o", check=0)
    program, trace = build(tmp_path, "ON_CUDA", tmp_path / "runtime.o"), tmp_path / "t.uft"
    assert unfuse("record", "-o", trace, "--", program, check=0).stdout == PRINTED
    info = unfuse_json("info", trace)
    assert "linked statically" in info["notes"][0] and not info["backends"][0]["observed"]
    assert not unfuse_json("check", trace, check=None)["findings"]


@pytest.mark.parametrize("linked, loaded, uses", [
    ([], [], 0), ([], [RUNTIME], 4), (["-DLINKED", RUNTIME], [], 3)], ids=["none", "loaded", "linked"])
def test_a_program_without_ggml_finds_the_cuda_that_is_there(tmp_path, linked, loaded, uses):
    command, env = [tmp_path / "prober", *loaded], cuda_stand_in()
    run("cc", "-D_GNU_SOURCE", SOURCES / "prober.c", *linked, "-ldl", "-o", command[0], check=0)
    plain = run(*command, env=env, check=0).stdout
    assert plain.count("with memory") == uses and ("xxxxxxx\n0, " in plain) == bool(linked)
    assert unfuse("record", "-o", tmp_path / "t.uft", "--", *command, env=env, check=2).stdout == plain
