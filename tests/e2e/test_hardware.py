"""The GPUs that reporters have, as the test layer stands in for them.

By default a sample of healthy runs is made on each. UNFUSE_FULL=1 runs every architecture.
"""
import itertools
import os

import pytest

from harness import (ARCHITECTURES, NEWEST, generate, ggml_program, hardware, record, release, run,
                     unfuse, unfuse_json)

# The GPUs in the driver's order, and those of them on which llama.cpp computes.
MACHINES = {
    "integrated": (["integrated"], ["Test integrated GPU"]),
    "amd": (["amd"], ["Test AMD GPU"]),
    "laptop": (["integrated", "discrete"], ["Test discrete GPU"]),
    "two-cards": (["discrete", "amd"], ["Test discrete GPU", "Test AMD GPU"]),
}
SAMPLE = [("integrated", "qwen3moe", NEWEST, 99), ("amd", "qwen3", "9222", 2),
          ("laptop", "qwen3", "9222", 99)]
EVERYTHING = list(itertools.product(MACHINES, ARCHITECTURES, ("9222", NEWEST), (2, 99)))


@pytest.mark.parametrize("machine, architecture, number, layers",
                         EVERYTHING if os.environ.get("UNFUSE_FULL") else SAMPLE)
def test_healthy_run(tmp_path, machine, architecture, number, layers):
    gpus, used = MACHINES[machine]
    env, trace = hardware(*gpus), tmp_path / "run.uft"
    # On AMD, ggml's flash attention requires subgroups of 32, which lavapipe lacks.
    command = generate(architecture, number, layers=layers, **({"flash": 0} if "amd" in gpus else {}))
    plain = run(*command, env=env, check=0).stdout
    assert plain and unfuse("record", "-o", trace, "--", *command, env=env, check=0).stdout == plain

    info = unfuse_json("info", trace)
    assert info["complete"] and info["commands"] > 0 and info["unattributed"] == 0
    assert info["notes"] == []
    assert set(used) <= {device["name"] for device in info["devices"]}
    assert unfuse_json("check", trace)["findings"] == []

    verdict = unfuse_json("replay", trace, "--ggml", release(number), env=env)
    assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])


@pytest.mark.parametrize("number", ["9222", NEWEST])
@pytest.mark.parametrize("gpu", ["amd", "discrete"])
def test_a_double_buffered_upload_needs_each_of_its_waits(tmp_path, gpu, number):
    def races(*hasty_round):
        trace = record(tmp_path / "t.uft", [ggml_program("uploads", number), *hasty_round],
                       env=hardware(gpu))
        return {(finding["kind"], finding["graph"])
                for finding in unfuse_json("check", trace, check=len(hasty_round))["findings"]}

    assert races() == set()
    # On a queue of its own, the upload also overtakes the graph that reads its target.
    assert races(5) == {("host-race", 4)} | ({("missing-barrier", 4)} if gpu == "amd" else set())
