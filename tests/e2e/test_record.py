"""`unfuse record`: its options, and the ways in which programs reach ggml."""
import os
import re
import shutil
import sys

import pytest

from harness import (BUILD, ROOT, UNFUSE, ggml_program, llama_simple, model, record, record_case,
                     release, run, unfuse, unfuse_json)

PRIVATE = BUILD / "lib" / "unfuse"


def habit(name, number):
    return [ggml_program("habits"), name, number]


def info(trace):
    return unfuse_json("info", trace)


def assert_replays_exactly(trace):
    report = unfuse_json("replay", trace, "--ggml", release(), "--no-validation")
    assert report["reproduced"] == "exact" and report["findings"] == []


def assert_observed(trace, graphs):
    found = info(trace)
    assert (found["complete"], found["graphs"], found["unattributed"]) == (True, graphs, 0)
    assert found["dispatches"] > 0 and found["nodes_without_command"] == 0


@pytest.mark.sanitize
def test_a_direct_compute_is_a_graph(tmp_path):
    trace = record_case(tmp_path, "direct")
    assert_observed(trace, 1)
    assert [fusion["ops"] for fusion in info(trace)["fusions"]] == [["MUL_MAT", "ADD"]]


@pytest.mark.parametrize("options", [[], ["--last", 3]])
def test_two_contexts_at_once(tmp_path, options):
    trace = record_case(tmp_path, "threads", *options)
    assert_observed(trace, 5 if options else 17)
    assert unfuse_json("check", trace)["findings"] == []
    assert_replays_exactly(trace)


@pytest.mark.sanitize
@pytest.mark.parametrize("options, graphs", [([], 3), (["--graphs", "1-"], 2)])
def test_every_kind_of_transfer(tmp_path, options, graphs):
    trace = record(tmp_path / "t.uft", habit("transfers", 3), *options)
    assert_observed(trace, graphs)
    assert unfuse_json("check", trace)["findings"] == []
    assert_replays_exactly(trace)


def test_stores_through_pointers_are_seen_and_unchanged_leaves_not_repeated(tmp_path):
    trace = record(tmp_path / "t.uft", habit("pointers", 3))
    text = unfuse("dump", trace, "--graph", 2, check=0).stdout
    assert "write 'a'" in text and "write 'b'" not in text
    assert_replays_exactly(trace)


@pytest.mark.parametrize("name, period, options, stores", [
    ("small-state", 2, [], [0, 2]), ("small-state", 3, ["--graphs", "1-"], [1, 3]),
    ("large-state", 4, [], [0])])
def test_stores_to_state_on_the_host_are_told_from_what_graphs_write(tmp_path, name, period,
                                                                     options, stores):
    trace = record(tmp_path / "t.uft", habit(name, period), *options)
    steps = re.findall(r"^graph (\d+)(.*?)(?=^graph |\Z)", unfuse("dump", trace, check=0).stdout,
                       re.M | re.S)
    assert [int(number) for number, text in steps if "write 'state'" in text] == stores
    assert_replays_exactly(trace)


@pytest.mark.parametrize("options, graphs", [([], 4), (["--graphs", "2-"], 2)])
def test_tensor_parallelism_gives_a_graph_for_each_device(tmp_path, options, graphs):
    trace = record(tmp_path / "t.uft", habit("parallel", 2), *options)
    assert_observed(trace, graphs)
    assert "tensor parallelism" in info(trace)["notes"][0]
    assert unfuse_json("check", trace)["findings"] == []
    assert_replays_exactly(trace)


def test_offsets_beyond_four_gibibytes(tmp_path):
    trace = record(tmp_path / "t.uft", habit("far", 5))
    if os.environ.get("UNFUSE_FULL"):  # every worker clears 5 GiB
        assert_replays_exactly(trace)
    text = unfuse("dump", trace, check=0).stdout
    assert f"write 'x' 1:{5 << 30}+1024" in text and f"1:{(5 << 30) + 1024}+1024" in text


def test_a_graph_that_is_edited_in_place(tmp_path):
    assert_replays_exactly(record(tmp_path / "early.uft", habit("edits", 1)))
    late = record(tmp_path / "late.uft", habit("edits", 20))
    assert "edited graph 20 in place" in unfuse("info", late, check=0).stdout
    assert_replays_exactly(record(tmp_path / "after.uft", habit("edits", 20), "--graphs", "21-"))


@pytest.mark.parametrize("rounds, last, first", [(2, 5, 0), (10, 5, 0), (11, 5, 5), (23, 5, 15),
                                                 (4, 1, 2)])
def test_last_keeps_between_n_and_2n_graphs_with_their_state(tmp_path, rounds, last, first):
    command = habit("state", rounds)
    done = unfuse("record", "-o", tmp_path / "t.uft", "--last", last, "--", *command, check=0)
    assert done.stdout == run(*command).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["t.uft"]
    assert_observed(tmp_path / "t.uft", rounds - first)
    unfuse("dump", tmp_path / "t.uft", "--graph", first, check=0)
    if first:
        assert_replays_exactly(tmp_path / "t.uft")


def test_last_refers_to_weights_and_reads_back_the_cache(tmp_path):
    trace = record(tmp_path / "t.uft", llama_simple("qwen3"), "--last", 1, "--no-shaders")
    assert_observed(trace, 2)
    assert trace.stat().st_size < model("qwen3").stat().st_size / 20
    assert_replays_exactly(trace)


def test_weights_that_are_read_and_not_mapped_are_references_too(tmp_path):
    command = [release() / "bin" / "llama-bench", "-m", model("qwen3"), "-ngl", 2, "-mmp", 0,
               "-p", 0, "-n", 1, "-r", 1, "-t", 1]
    trace = record(tmp_path / "t.uft", command, "--no-shaders")
    assert info(trace)["models"] == [str(model("qwen3").resolve())]
    assert trace.stat().st_size < model("qwen3").stat().st_size / 20
    assert_replays_exactly(trace)


@pytest.mark.parametrize("window", [[], ["--graphs", "2-3"]])
def test_data_all_needs_no_model(tmp_path, window):
    command = llama_simple("qwen3")
    command[2] = shutil.copy(command[2], tmp_path / "gone.gguf")
    trace = record(tmp_path / "t.uft", command, "--data", "all", *window)
    command[2].unlink()
    assert info(trace)["models"] == []
    assert_replays_exactly(trace)


def test_data_none_keeps_no_prompt_path_or_environment(tmp_path):
    environment = {"SECRET_TOKEN": "hunter2", "GGML_VK_DISABLE_MULTI_ADD": "1"}
    trace = record(tmp_path / "t.uft", llama_simple("qwen3"), "--data", "none", "--no-shaders",
                   env=environment)
    assert_observed(trace, 4)
    assert sorted(info(trace)["switches"]) == ["GGML_VK_DISABLE_MULTI_ADD=1",
                                               "GGML_VK_VISIBLE_DEVICES=0"]
    content = run("zstd", "-dc", trace, check=0).stdout
    assert "llama-simple" in content and "rms_norm_mul" in content
    for private in ("hello", "hunter2", ".gguf", "GLSL.std.450"):
        assert private not in content


def test_debug_markers_are_a_switch_only_if_the_user_set_them(tmp_path):
    trace = record_case(tmp_path, "direct", env={"GGML_VK_DEBUG_MARKERS": "1"})
    assert "GGML_VK_DEBUG_MARKERS=1" in info(trace)["switches"]


def test_each_process_that_computes_gets_a_trace(tmp_path):
    program = ggml_program("habits")
    done = unfuse("record", "-o", "run.uft", "--", "sh", "-c",
                  'cd / && "$0" state 0 && "$0" state 2 && "$0" forks 3', program, cwd=tmp_path,
                  check=0)
    names = ["run.uft", "run.2.uft", "run.3.uft"]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
    assert all(f"recorded {name}" in done.stderr for name in names)
    assert [info(tmp_path / name)["graphs"] for name in names] == [2, 2, 3]
    assert all(info(tmp_path / name)["complete"] for name in names)
    assert_replays_exactly(tmp_path / "run.3.uft")


@pytest.mark.parametrize("number", ["8224", "9222"])
@pytest.mark.parametrize("way", ["registry", "module"])
def test_a_ggml_that_is_opened_with_dlopen(tmp_path, way, number):
    command = [sys.executable, ROOT / "tests" / "ggml" / "binding.py", release(number) / "lib", way]
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", *command, check=0)
    assert done.stdout == "9.0\n"
    assert_observed(tmp_path / "t.uft", 1)


def test_a_second_ggml_runs_undisturbed(tmp_path):
    command = [sys.executable, ROOT / "tests" / "ggml" / "binding.py", release() / "lib",
               release("8224") / "lib"]
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", *command, check=0)
    assert done.stdout == "0.0\n9.0\n"
    assert_observed(tmp_path / "t.uft", 1)
    assert "second copy of ggml" in unfuse("info", tmp_path / "t.uft").stdout
    assert "second copy of ggml" in unfuse("check", tmp_path / "t.uft", check=125).stdout
    assert len([b for b in info(tmp_path / "t.uft")["buffers"] if b["type"] == "CPU"]) == 0


def link_with_wrap(folder):
    lib, program = release() / "lib", folder / "wrapped"
    run("cc", "-pthread", f"-I{release()}/include", ROOT / "tests" / "ggml" / "cases.c",
        f"@{PRIVATE}/wrap-options", PRIVATE / "libunfuse-wrap.a", f"-L{lib}", f"-Wl,-rpath,{lib}",
        "-lggml", "-lggml-base", "-lm", "-o", program, check=0)
    return program


def test_the_link_time_way_in_runs_with_and_without_capture(tmp_path):
    program = link_with_wrap(tmp_path)
    plain = run(program, "guarded", check=0).stdout
    # Behind ggml in the search order, the library is reached only through the wrappers.
    script = 'LD_PRELOAD="$1:$LD_PRELOAD" exec "$0" guarded'
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", "sh", "-c", script, program,
                  release() / "lib" / "libggml-base.so", check=0)
    assert done.stdout == plain
    assert_observed(tmp_path / "t.uft", 1)
    assert_replays_exactly(tmp_path / "t.uft")
    # With ggml's functions in reach too, the wrappers stand aside.
    assert_observed(record(tmp_path / "both.uft", [program, "guarded"]), 1)
    assert info(tmp_path / "both.uft")["notes"] == []


@pytest.mark.parametrize("number", ["8224", "9222"])
def test_a_program_with_the_wrappers_of_the_first_release(tmp_path, number):
    record(tmp_path / "t.uft", ["sh", "-c", 'LD_PRELOAD="$1:$LD_PRELOAD" exec "$0"',
                                ggml_program("old_wrappers", number),
                                release(number) / "lib" / "libggml-base.so"])
    assert_observed(tmp_path / "t.uft", 1)
    assert_replays_exactly(tmp_path / "t.uft")


def test_a_ggml_out_of_reach_is_named_with_the_way_in(tmp_path):
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", "sh", "-c",
                  'LD_PRELOAD="$1:$LD_PRELOAD" exec "$0" guarded', ggml_program("cases"),
                  release() / "lib" / "libggml-base.so", check=2)
    assert "statically" in done.stderr and "wrap-options" in done.stderr


@pytest.mark.parametrize("options, command, words", [
    ([], lambda: ["true"], "did not use ggml"),
    ([], lambda: habit("state", 0), "computed no graph"),
    (["--graphs", "5-6"], lambda: habit("state", 2), "ended before graph 5")])
def test_no_graph_is_no_success_and_spares_the_old_file(tmp_path, options, command, words):
    old = (ROOT / "traces" / "reorder.uft").read_bytes()
    (tmp_path / "t.uft").write_bytes(old)
    done = unfuse("record", "-o", tmp_path / "t.uft", *options, "--", *command(), check=2)
    assert "no graph was recorded" in done.stderr and words in done.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize("script, status", [('"$0" state 1; exit 7', 7), ("exit 3", 3),
                                            ('"$0" state 1; kill -TERM $$', -15)])
def test_exits_as_the_command_did(tmp_path, script, status):
    record(tmp_path / "t.uft", ["sh", "-c", script, ggml_program("habits")], check=status)


@pytest.mark.sanitize
@pytest.mark.parametrize("words, status, message", [
    (["--", "no-such-program"], 127, "cannot run no-such-program"),
    (["--data", "some", "--", "true"], 2, "refs, all or none"),
    (["--last", "0", "--", "true"], 2, "from 1 up"),
    (["--last", "2", "--graphs", "3", "--", "true"], 2, "together"),
    (["-o", ".", "--", "true"], 2, "is a folder"),
    (["--last", "2", "-o", "/dev/null", "--", "true"], 2, "no regular file"),
    (["-o", "model", "--", "cat", "./model"], 2, "would replace")])
def test_bad_usage(tmp_path, words, status, message):
    (tmp_path / "model").touch()
    assert message in unfuse("record", *words, cwd=tmp_path, check=status).stderr


def test_odd_paths_and_the_users_own_preloads_and_layers(tmp_path):
    prefix = tmp_path / "my tools: Ωμέγα"
    (prefix / "bin").mkdir(parents=True)
    shutil.copytree(PRIVATE, prefix / "lib" / "unfuse",
                    ignore=shutil.ignore_patterns("unfuse-worker", "*view*"))
    trace = prefix / "трасса 1.uft"
    environment = {"LD_PRELOAD": "libresolv.so.2", "TMPDIR": prefix,
                   "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "LD_DEBUG": "files"}
    done = run(shutil.copy(UNFUSE, prefix / "bin"), "record", "-o", trace, "--",
               ggml_program("cases"), "guarded", env=environment, check=0)
    assert_observed(trace, 1)
    child = done.stderr[done.stderr.index("libunfuse.so"):]
    assert "file=libresolv.so.2" in child and "libVkLayer_khronos_validation.so" in child


def test_the_library_exports_only_its_hooks_and_needs_only_libc():
    library = PRIVATE / "libunfuse.so"
    names = run("nm", "-D", "--defined-only", "-j", library, check=0).stdout.split()
    hooks = ("ggml_", "unfuse_", "cuda", "__cudaLaunch", "cuMem", "cublas")
    assert names and all(name.startswith(hooks) or name == "dlsym" for name in names)
    needed = [line for line in run("readelf", "-d", library).stdout.splitlines() if "NEEDED" in line]
    assert all("libc.so" in line or "ld-linux" in line for line in needed)
