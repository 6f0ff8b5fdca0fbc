"""--random-weights: traces whose model is gone, and traces without any data.

By default a sample of the healthy runs is tried. UNFUSE_FULL=1 tries all combinations.
"""
import ctypes
import itertools
import math
import os
import shlex
import shutil
import sys

import pytest

from harness import (ARCHITECTURES, BUILD, NEWEST, STEADY, generate, ggml_program, library, model,
                     record, record_case, release, run, unfuse, unfuse_json)

FULL = bool(os.environ.get("UNFUSE_FULL"))
RANDOM = "--random-weights"


def without_model(folder, architecture, number, data="refs", weights="Q8_0", depth=2, **settings):
    """Records a few tokens, and deletes the model."""
    command = generate(architecture, number, **{"tokens": 1, **settings})
    command[2] = shutil.copy(model(architecture, weights, depth), folder / "model.gguf")
    trace = record(folder / "run.uft", command, "--data", data)
    command[2].unlink()
    return trace


def assert_clean(verdict):
    assert (verdict["verdict"], verdict["findings"]) == ("clean", [])
    assert verdict["random_weights"] and verdict["reproduced"] == "unknown"
    assert any("made up" in line for line in verdict["unexamined"])
    # A group that gives only zeros, NaNs or infinities is unproven.
    assert verdict["examined"]["unproven"] * 10 < verdict["examined"]["units"]
    assert verdict["fused_nmse"] < 0.1


# OTHER_RUNS has the remaining architectures.
SAMPLE = [
    ("llama", "9222", "Q4_K_M", "none", True), ("qwen2", NEWEST, "F16", "refs", True),
    ("qwen3", "9222", "Q8_0", "refs", False), ("gemma3", NEWEST, "Q8_0", "none", True),
    ("mamba", "9222", "Q8_0", "none", False),
]
EVERYTHING = itertools.product(ARCHITECTURES, ("9222", NEWEST), ("Q8_0", "Q4_K_M", "F16"),
                               ("refs", "none"), (True, False))


@pytest.mark.parametrize("architecture, number, weights, data, with_build",
                         EVERYTHING if FULL else SAMPLE)
def test_healthy_runs_stay_clean(tmp_path, architecture, number, weights, data, with_build):
    trace = without_model(tmp_path, architecture, number, data, weights)
    build = ["--ggml", release(number)] if with_build else []
    assert_clean(unfuse_json("replay", trace, RANDOM, "--no-validation", *build))


OTHER_RUNS = [("qwen3moe", {"layers": 1, "flash": 0, "prompt": 40}), ("qwen35", {"restore": 1})]
if FULL:
    OTHER_RUNS += itertools.product(ARCHITECTURES, [{"layers": 2}, {"flash": 0, "batch": 5}])


@pytest.mark.parametrize("architecture, settings", OTHER_RUNS, ids=str)
def test_other_ways_to_run_stay_clean_without_data(tmp_path, architecture, settings):
    trace = without_model(tmp_path, architecture, "9222", "none", **settings)
    assert_clean(unfuse_json("replay", trace, RANDOM, "--no-validation", "--ggml", release()))


@pytest.mark.parametrize("architecture", ARCHITECTURES if FULL else ["qwen35"])
def test_a_deep_model_stays_finite(tmp_path, architecture):
    trace = without_model(tmp_path, architecture, "9222", "none", depth=80 if FULL else 24, prompt=2)
    logits = unfuse_json("show", trace, "--graph", 1, "--tensor", "result_output", RANDOM,
                         "--engine", "reference")
    assert (logits["nan"], logits["inf"]) == (0, 0) and 1 < logits["max"] < 10


@pytest.mark.parametrize("data", ["refs", "none"])
def test_a_fault_in_a_large_graph_is_found_and_reduced(tmp_path, data):
    weights, small = tmp_path / "model.gguf", tmp_path / "small.uft"
    trace = record(tmp_path / "run.uft", [ggml_program("from_gguf"), weights], "--data", data)
    weights.unlink()
    options = ["--ggml", release(), "--no-validation"]
    assert RANDOM in unfuse_json("replay", trace, *options, check=2)["error"]

    result = unfuse_json("reduce", trace, "-o", small, RANDOM, *options)
    assert result["nodes_before"] > 1000 and result["nodes"] <= 4
    assert result["random_weights"] and result["user_data"] == []
    verdict = unfuse_json("replay", small, *options, check=1)
    assert "random_weights" not in verdict
    assert [(found["kind"], [node["op"] for node in found["nodes"]])
            for found in verdict["findings"]] == [("fusion-mismatch", ["MUL_MAT", "ADD"])]


def test_a_private_trace_is_enough_to_find_a_kernel_bug(tmp_path):
    trace = record_case(tmp_path, "l2", "--data", "none", number="8224")
    bad, good = release("8224"), release()
    lines = unfuse("replay", trace, RANDOM, "--ggml", bad, check=1).stdout.splitlines()
    assert lines[0].startswith("kernel-mismatch") and lines[-1] == "1 finding, on made-up data"
    suggested = next(shlex.split(line)[2:] for line in lines if "next:" in line)
    assert suggested[0] == "reduce" and RANDOM in suggested
    assert "None of your data" in unfuse(*suggested, cwd=tmp_path, check=0).stdout

    found = unfuse_json("bisect", trace, RANDOM, "--no-validation", "--builds", bad, good, check=1)
    assert found["random_weights"] and found["changed_at"] == str(good)
    unfuse("export", trace, RANDOM, "--ggml", bad, "-o", tmp_path / "repro.c", check=0)
    assert "L2_NORM" in (tmp_path / "repro.c").read_text()


def test_the_other_commands_take_a_private_trace(tmp_path):
    trace = record_case(tmp_path, "guarded", "--data", "none")
    for mode in (["--time"], ["--shake", 2], ["--reschedule"]):
        result = unfuse_json("replay", trace, RANDOM, "--ggml", release(), *mode, env=STEADY)
        assert result["random_weights"] and result["findings"] == []
    compared = unfuse_json("diff", trace, RANDOM, "--ggml", release(), "--against", "CPU")
    assert compared["random_weights"] and compared["outputs"] in ("exact", "close")
    matrix = unfuse_json("show", trace, "--tensor", "W", RANDOM)
    assert matrix["random_weights"] and matrix["max"] == pytest.approx(math.sqrt(3 / 256), 0.01)
    assert "together" in unfuse_json("replay", trace, RANDOM, "--model", "a", check=2)["error"]


class TypeTraits(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("block", ctypes.c_int64), ("interleave", ctypes.c_int64),
                ("size", ctypes.c_size_t), ("quantised", ctypes.c_bool),
                ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64))]


def judge_every_type(path, file):
    """Runs in a process of its own, which may load ggml."""
    ggml, count, rms = ctypes.CDLL(path), 1 << 14, 0.02
    ggml.ggml_get_type_traits.restype = ctypes.POINTER(TypeTraits)
    ggml.ggml_validate_row_data.restype = ctypes.c_bool
    for number in itertools.count():
        traits = ggml.ggml_get_type_traits(number).contents
        if traits.to_float:
            name, values = traits.name.decode(), (ctypes.c_float * count)()
            run(BUILD / "tests" / "made_up_blocks", name, traits.block, traits.size,
                count // traits.block, rms, file, check=0)
            with open(file, "rb") as made:
                data = made.read()
            assert ggml.ggml_validate_row_data(number, data, ctypes.c_size_t(len(data))), name
            traits.to_float(data, values, count)
            size, mean = math.sqrt(sum(v * v for v in values) / count), sum(values) / count
            print(name)
            assert 0.7 < size / rms < 1.4 and abs(mean) < rms / 10, (name, size, mean)
        if traits.name == b"f8_e4m3":  # the last of this release
            return


def test_ggml_accepts_and_decodes_the_stand_ins_of_every_type(tmp_path):
    done = run(sys.executable, __file__, library("libggml-base", NEWEST), tmp_path / "blocks", check=0)
    assert {"f16", "q4_K", "iq1_m", "iq3_s", "tq1_0", "nvfp4"} <= set(done.stdout.split())


if __name__ == "__main__":
    judge_every_type(*sys.argv[1:])
