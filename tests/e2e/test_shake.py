"""`unfuse replay --shake`."""
import os

import pytest

from harness import (ARCHITECTURES, BUILD, llama_simple, record, record_case, release, unfuse,
                     unfuse_json)

FULL = os.environ.get("UNFUSE_FULL")


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """The residual graph with a range of its own for every tensor."""
    return record_case(tmp_path_factory.mktemp("apart"), "direct")


def first(verdict):
    finding = verdict["findings"][0]
    return finding["kind"], [node["op"] for node in finding["nodes"]]


def test_shaking_finds_the_residual_hole_and_saves_it(apart, tmp_path):
    saved, build = tmp_path / "saved.uft", ("--ggml", release())
    verdict = unfuse_json("replay", apart, *build, "--shake", 8, "--seed", 5, "-o", saved, check=1)
    assert first(verdict) == ("fusion-mismatch", ["MUL_MAT", "ADD"])
    assert "the recorded layout does not" in verdict["findings"][0]["evidence"][-1]
    assert first(unfuse_json("check", saved, check=1)) == ("fusion-overlap", ["MUL_MAT", "ADD"])
    assert first(unfuse_json("replay", saved, check=1)) == first(verdict)

    again = unfuse_json("replay", apart, *build, "--shake", 1, "--seed",
                        verdict["shake"]["failing_seed"], check=1)
    assert first(again) == first(verdict)


@pytest.mark.sanitize
def test_our_planner_has_no_such_hole(apart, tmp_path):
    verdict = unfuse_json("replay", apart, "--shake", 4, "--seed", 5, "-o", tmp_path / "no.uft")
    assert verdict["findings"] == [] and verdict["shake"]["layouts"] == 4
    assert verdict["engines"]["fused"]["engine"] == "builtin" and not (tmp_path / "no.uft").exists()


@pytest.mark.parametrize("sample", ["hadamard", "delta-net", "state-copy", "chains"])
def test_our_fusions_bear_shaking(sample, tmp_path):
    trace = record(tmp_path / "run.uft", [BUILD / "tests" / "samples", sample])
    verdict = unfuse_json("replay", trace, "--shake", 30 if FULL else 2, "--no-validation")
    assert verdict["findings"] == [] and verdict["reproduced"] in ("exact", "close")


@pytest.mark.parametrize("architecture", ARCHITECTURES if FULL else ["qwen3"])
def test_a_shaken_model_computes_the_same(architecture, tmp_path):
    trace = record(tmp_path / "run.uft", llama_simple(architecture))
    verdict = unfuse_json("replay", trace, "--ggml", release(), "--shake", 6 if FULL else 1,
                          "--graphs", "0-1", "--no-validation")
    assert verdict["findings"] == [] and verdict["reproduced"] in ("exact", "close")
    assert verdict["shake"]["moved"] > 100


@pytest.mark.parametrize("options, words", [
    (("--shake", 0), "at least one"),
    (("--shake", 1, "--engine", "recorded"), "only the recorded layout"),
    (("--shake", 1, "--time"), "--time"),
    (("--seed", 1), "--shake"),
    (("--shake", 1, "-o", "nowhere/saved.uft"), "no such folder"),
])
def test_wrong_options_are_explained(apart, options, words):
    assert words in unfuse("replay", apart, *options, check=2).stderr


def test_the_trace_is_never_replaced(apart):
    assert "the trace itself" in unfuse("replay", apart, "--shake", 1, "-o", apart, check=2).stderr
