"""Healthy runs of real llama.cpp: recording changes nothing, and no command reports a fault.

By default a sample runs that has every architecture, release and scenario. UNFUSE_FULL=1 runs all
combinations.
"""
import itertools
import os
import re

import pytest

from harness import (APPLICATIONS, ARCHITECTURES, NEWEST, RELEASES, STEADY, generate,
                     is_application, llama_simple, model, release, run, unfuse, unfuse_json,
                     whole_log)


def completion(architecture, number, *more):
    return [release(number) / "bin" / "llama-completion", "-m", model(architecture), "-ngl", 99,
            "-no-cnv", "--no-warmup", "--temp", 0, "--ignore-eos", "-n", 2, "-c", 256, *more]


def batches(size):
    # The prompt has nine tokens, so it goes in batches of this size and one of the rest.
    return lambda a, n: completion(a, n, "-ub", size, "-p", "hello")


def two_sequences(architecture, number):
    programs, weights = release(number) / "bin", ["-m", model(architecture), "-ngl", 99]
    if architecture in ("mamba", "qwen35"):  # not every release lets them share a prompt
        return [programs / "llama-perplexity", *weights, "--no-warmup", "-c", 8, "-b", 16,
                "-p", "hello world"]
    return [programs / "llama-batched", *weights, "-np", 2, "-kvu", "-n", 12, "--seed", 1,
            "-p", "hello"]


SCENARIOS = {
    "plain": llama_simple,
    "partial": lambda a, n: llama_simple(a, n, gpu_layers=2),
    "Q4_K_M": lambda a, n: llama_simple(a, n, "Q4_K_M"),
    "F16": lambda a, n: llama_simple(a, n, "F16"),
    "partial-Q4_K_M": lambda a, n: llama_simple(a, n, "Q4_K_M", gpu_layers=2),
    "flash-on": lambda a, n: completion(a, n, "-fa", "on", "-p", "hello"),
    "flash-off": lambda a, n: completion(a, n, "-fa", "off", "-p", "hello"),
    "two-sequences": two_sequences,
    **{f"batch-{size}": batches(size) for size in (5, 6, 7, 8)},
}

# An application ships no programs, so these are settings of tests/ggml/generate.c.
SETTINGS = {
    "plain": {}, "partial": {"layers": 2}, "Q4_K_M": {"weights": "Q4_K_M"}, "F16": {"weights": "F16"},
    "flash-on": {"flash": 1}, "flash-off": {"flash": 0},
    **{f"batch-{size}": {"batch": size} for size in (5, 6, 7, 8)},
}

SAMPLE = [
    ("qwen3", "9222", "plain"), ("qwen3moe", "9222", "plain"), ("qwen35", "9222", "plain"),
    ("gemma3", "9222", "partial"), ("mamba", "9222", "two-sequences"),
    ("qwen2", "9222", "flash-off"), ("llama", "9222", "batch-7"),
    ("qwen3", "8224", "plain"), ("llama", "8606", "Q4_K_M"), ("qwen2", "8646", "F16"),
    ("qwen35", NEWEST, "plain"), ("qwen3moe", NEWEST, "flash-off"), ("gemma3", NEWEST, "partial"),
]
EVERYTHING = [case for case in itertools.product(ARCHITECTURES, RELEASES, SCENARIOS)
              if case[:2] != ("gemma3", "8224")]  # that release aborts on the model
EVERYTHING += [case for case in itertools.product(ARCHITECTURES, APPLICATIONS, SETTINGS)
               if case[:2] != ("gemma3", "3.16.2")]  # so does this one
# These have a real fault, which the last test proves.
UNGUARDED_ROUTER = [("qwen3moe", "3.16.2", f"batch-{size}") for size in (7, 5, 6, 8)]
EVERYTHING = [case for case in EVERYTHING if case not in UNGUARDED_ROUTER]
FULL = os.environ.get("UNFUSE_FULL")


def generated(done):
    """What a run produced. Some programs log that among lines that carry timings."""
    logged = re.findall(r"sequence \d:\n\n.*|PPL = \S+", done.stderr + done.stdout)
    return logged or done.stdout


@pytest.mark.parametrize("architecture, number, scenario", EVERYTHING if FULL else SAMPLE)
def test_healthy_run(tmp_path, architecture, number, scenario):
    command = (generate(architecture, number, **SETTINGS[scenario]) if is_application(number)
               else SCENARIOS[scenario](architecture, number))
    trace = tmp_path / "run.uft"
    plain = generated(run(*command, env=whole_log(), check=0))
    assert plain
    recorded = unfuse("record", "-o", trace, "--", *command, env=whole_log(), check=0)
    assert generated(recorded) == plain

    info = unfuse_json("info", trace)
    assert info["complete"] and info["commands"] > 0 and info["unattributed"] == 0
    assert info["notes"] == []
    report = unfuse_json("check", trace)
    assert report["findings"] == [] and not any("is unknown" in note for note in report["notes"])

    verdict = unfuse_json("replay", trace, "--ggml", release(number))
    assert verdict["findings"] == [] and verdict["verdict"] == report["verdict"] == "clean"
    assert verdict["reproduced"] == "exact"
    assert verdict["validation"]["enabled"]
    assert verdict["examined"]["unproven"] * 4 < verdict["examined"]["units"]


@pytest.mark.parametrize("architecture, number, scenario", UNGUARDED_ROUTER[:None if FULL else 1])
def test_the_router_of_an_older_release_is_really_wrong(tmp_path, architecture, number, scenario):
    trace = tmp_path / "run.uft"

    def effect_of_fusion(command):
        fused, unfused = (float.fromhex(run(*command, env={**STEADY, **env}, check=0).stdout.split()[1])
                          for env in ({}, {"GGML_VK_DISABLE_FUSION": 1}))
        return abs(fused - unfused)

    command = generate(architecture, number, **SETTINGS[scenario])
    assert effect_of_fusion(command) > 0.005 > 50 * effect_of_fusion(generate(architecture, number))
    unfuse("record", "-o", trace, "--", *command, env=STEADY, check=0)
    [found] = unfuse_json("replay", trace, "--ggml", release(number), env=STEADY, check=1)["findings"]
    assert (found["kind"], found["placement"]) == ("fusion-mismatch", "confirmed")
    assert "topk_moe" in found["message"]
