"""The builtin engine through the command line: its samples, its switches, and real models."""
import os
import re

import pytest

from harness import (ARCHITECTURES, BUILD, RELEASES, ROOT, llama_simple, record, run, unfuse,
                     unfuse_json)

SAMPLES = BUILD / "tests" / "samples"
FULL = bool(os.environ.get("UNFUSE_FULL"))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    def recorded(name):
        trace = folder / f"{name}.uft"
        return trace if trace.exists() else record(trace, [SAMPLES, name])
    return recorded


def ops(finding):
    return [node["op"] for node in finding["nodes"]]


@pytest.mark.parametrize("name, fusions", [
    ("hadamard", [["MUL", "RESHAPE", "MUL_MAT"]]),
    ("hadamard-fallback", []),
    ("delta-net", [["SIGMOID", "GATED_DELTA_NET"]]),
    ("state-copy", [["GATED_DELTA_NET", "CPY"]]),
    ("chains", [["ADD"] * 8, ["RMS_NORM", "MUL", "ADD"]]),
    ("attention", []),
])
def test_a_healthy_sample_is_explained_and_cleared(sample, name, fusions):
    info = unfuse_json("info", sample(name))
    assert sorted(fusion["ops"] for fusion in info["fusions"]) == fusions
    assert info["unattributed"] == 0 and info["elided_copies"] == (name == "state-copy")
    verdict = unfuse_json("replay", sample(name))
    assert verdict["findings"] == [] and verdict["reproduced"] == "exact"
    assert verdict["validation"]["enabled"] and not verdict["validation"]["messages"]


def test_the_transfers_of_a_discrete_gpu_are_explained_too(tmp_path):
    trace = record(tmp_path / "staged.uft", [SAMPLES, "state-copy", "--staged"])
    info = unfuse_json("info", trace)
    assert info["unattributed"] == 0 and info["elided_copies"] == 1
    assert unfuse_json("replay", trace, "--no-validation")["reproduced"] == "exact"


@pytest.mark.parametrize("name", ["hadamard-faulty", "hadamard-faulty-twice"])
def test_a_transform_that_writes_the_wrong_tensor_is_found(sample, name):
    for command in ("check", "replay"):
        finding = unfuse_json(command, sample(name), check=1)["findings"][0]
        assert {"MUL", "MUL_MAT"} <= set(ops(finding))
        assert "fwht_signed_f32" in finding["message"] and "plain MUL" in finding["message"]
    assert unfuse_json("replay", sample(name), "--engine", "builtin")["findings"] == []


@pytest.mark.parametrize("name, kind", [("read", "stale-read"), ("view", "stale-read"),
                                        ("barrier", "missing-barrier")])
def test_a_wrongly_elided_copy_is_found(sample, name, kind):
    finding = unfuse_json("check", sample(f"state-copy-faulty-{name}"), check=1)["findings"][0]
    assert finding["kind"] == kind and {"GATED_DELTA_NET", "CPY"} <= set(ops(finding))


# The samples above bring the fused kernels under the layer.
@pytest.mark.parametrize("command", [["test_kernels"], ["test_fusions"]] if FULL else
                         [["test_kernels", "each_shader_runs"]])
def test_our_kernels_give_no_validation_message(command):
    done = run(BUILD / "tests" / command[0], *command[1:], check=0, env={
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LOADER_DEBUG": "layer",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"})
    assert re.search(r"PASSED +\] [1-9]", done.stdout + done.stderr)  # the filter matched a test
    assert re.search(r"Insert instance layer \"?VK_LAYER_KHRONOS_validation", done.stderr)
    assert not re.search(r"Validation (Error|Warning)|VUID-|SYNC-HAZARD", done.stdout + done.stderr)


def counts(verdict):
    return [note for note in verdict["notes"] if note.startswith("fusions of")]


@pytest.mark.sanitize
def test_decisions_are_shown_counted_and_switched_off(sample):
    done = unfuse("replay", sample("hadamard-fallback"), "--engine", "builtin", "--verbose", check=0)
    assert "MUL+RESHAPE+MUL_MAT blocked: the result overlaps NEG 'x'" in done.stderr
    verdict = unfuse_json("replay", sample("chains"), "--no-fuse", "multi_add,RMS_NORM+MUL+ADD")
    assert counts(verdict) == ["fusions of the builtin engine: RMS_NORM+MUL 1"]
    assert "ADD+ADD" in unfuse("replay", sample("chains"), "--no-fuse", "multi", check=2).stderr


def test_an_edited_copy_of_a_kernel_replaces_it(sample, tmp_path):
    source = (ROOT / "kernels" / "norm.comp").read_text()
    edited = tmp_path / "mine.comp"
    edited.write_text(source.replace("y += addend_load", "y -= addend_load"))
    verdict = unfuse_json("replay", sample("chains"), "--engine", "builtin", "--kernel",
                          f"rms_norm+mul+add={edited}", check=1)
    assert [(f["kind"], ops(f)) for f in verdict["findings"]] == \
        [("fusion-mismatch", ["RMS_NORM", "MUL", "ADD"])]


def models():
    for architecture in ARCHITECTURES:
        for number in RELEASES if FULL else ("9222",):
            if (architecture, number) != ("gemma3", "8224"):
                yield architecture, number


@pytest.mark.parametrize("architecture, number", models())
def test_a_real_model_runs_with_no_finding(tmp_path, architecture, number):
    trace = record(tmp_path / "model.uft", llama_simple(architecture, number))
    quicker = [] if FULL else ["--graphs", "0-1", "--no-validation"]
    verdict = unfuse_json("replay", trace, "--engine", "builtin", *quicker)
    assert verdict["findings"] == [] and verdict["reproduced"] == "close"
    assert not verdict["validation"]["messages"]
    assert re.search(r"RMS_NORM\+MUL \d", counts(verdict)[0])
