"""What only an NVIDIA card can show. CI does not run this; docs/testing.md has the command."""
import json
from pathlib import Path
from typing import Any

import pytest

from cuda_logs import assert_fusions_add_up
from harness import (ARCHITECTURES, BUILD, CUDA, NEWEST, OLD_CUDA, ggml_program, generate, library,
                     record, release, run, unfuse, unfuse_json)
from layout_sweeps import fusions_of, sweep

MODES: dict[str, dict[str, int]] = {"graphs": {}, "direct": {"GGML_CUDA_DISABLE_GRAPHS": 1},
                                    "streams": {"GGML_CUDA_GRAPH_OPT": 1}}
MODELS = [(architecture, number) for number in (CUDA, OLD_CUDA) for architecture in ARCHITECTURES
          if number == CUDA or architecture not in ("qwen35", "gemma3")]
ON_CUDA = {"TEST_DEVICE": "CUDA0"}


def kinds(report: dict[str, Any]) -> list[str]:
    return [finding["kind"] for finding in report["findings"]]


def record_case(folder: Path, case: str, number: str, *options: str) -> Path:
    return record(folder / f"{case}.uft", [ggml_program("cases", number), case], *options, env=ON_CUDA)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("architecture, number", MODELS)
def test_a_model(tmp_path: Path, architecture: str, number: str, mode: str) -> None:
    trace, command = tmp_path / "t.uft", generate(architecture, number, tokens=4)
    plain = run(*command, env=MODES[mode], check=0).stdout
    recorded = unfuse("record", "-o", trace, "--", *command, env=MODES[mode], check=0).stdout
    info = unfuse_json("info", trace)
    assert info["unattributed"] == info["nodes_without_command"] == 0
    checked = kinds(unfuse_json("check", trace, check=None))
    verdict = unfuse_json("replay", trace, "--ggml", release(number), check=None)
    # Under that switch ggml has races of its own: see docs/upstream-faults.md.
    if mode == "streams" and recorded != run(*command, check=0).stdout:
        assert set(checked) <= {"missing-barrier"}
        assert set(kinds(verdict)) == set(checked) if checked else kinds(verdict) == ["nondeterministic"]
        return
    assert recorded == plain and verdict["reproduced"] == "exact"
    assert set(checked) == set(kinds(verdict)) <= ({"missing-barrier"} if mode == "streams" else set())
    if not checked:
        assert verdict["verdict"] == "clean"
        run(BUILD / "tests" / "mutate_launches", trace, check=0)


@pytest.mark.parametrize("architecture, number", MODELS)
def test_fusions_add_up(tmp_path: Path, architecture: str, number: str) -> None:
    command = generate(architecture, number, prompt=40, batch=36, tokens=3)
    assert_fusions_add_up(record(tmp_path / "fused.uft", command),
                          record(tmp_path / "unfused.uft", command, env={"GGML_CUDA_DISABLE_FUSION": 1}))


@pytest.mark.parametrize("case, number", [("glu", OLD_CUDA), ("wide_guarded", OLD_CUDA), ("wide_guarded", CUDA)])
def test_a_race_in_a_fused_kernel_is_named_as_its_overlap(tmp_path: Path, case: str, number: str) -> None:
    trace = record_case(tmp_path, case, number, "--data", "none")
    assert kinds(unfuse_json("check", trace, check=1)) == ["fusion-overlap"]
    verdict = unfuse_json("replay", record_case(tmp_path, case, number), "--ggml", release(number), check=1)
    assert kinds(verdict) == ["fusion-mismatch"]
    assert "overlaps 'h'" in verdict["findings"][0]["message"]
    assert verdict["findings"][0]["kernel"].startswith("mul_mat_vec_f<")


def test_a_kernel_that_starts_too_early_is_one_finding(tmp_path: Path) -> None:
    trace = record_case(tmp_path, "early_attention", CUDA)
    assert kinds(unfuse_json("replay", trace, "--ggml", release(CUDA), check=1)) == ["nondeterministic"]
    in_turn = record(tmp_path / "in-turn.uft", [ggml_program("cases", CUDA), "early_attention"],
                     env={**ON_CUDA, "GGML_CUDA_PDL": 0})
    assert unfuse_json("replay", in_turn, "--ggml", release(CUDA))["reproduced"] == "exact"


def test_the_newest_release_blocks_the_glu(tmp_path: Path) -> None:
    trace = record_case(tmp_path, "glu", CUDA)
    assert [entry["name"] for entry in unfuse_json("info", trace)["blocked"]] == ["MUL_MAT_GLU"]
    assert unfuse_json("replay", trace, "--ggml", release(CUDA))["reproduced"] == "exact"


def test_triage_writes_a_reproducer(tmp_path: Path) -> None:
    folder, modules = tmp_path / "report", release(CUDA)
    unfuse("triage", "-o", folder, "--", ggml_program("cases", CUDA), "wide_guarded", env=ON_CUDA, check=1)
    assert "GGML_CUDA_DISABLE_FUSION=1" in (folder / "report.md").read_text()
    run("cc", folder / "repro.c", f"-I{release('9222')}/include", f'-DMODULES="{modules}"',
        library("libggml", CUDA), library("libggml-base", CUDA), f"-Wl,-rpath,{modules}", "-lm",
        "-o", tmp_path / "repro", check=0)
    run(tmp_path / "repro", check=1)
    run(tmp_path / "repro", env={"GGML_CUDA_DISABLE_FUSION": 1}, check=0)


def test_bisect_finds_the_site(tmp_path: Path) -> None:
    trace = record_case(tmp_path, "wide_repeating", CUDA)
    found = unfuse_json("bisect", trace, "--fusions", "--ggml", release(CUDA), check=1)
    assert [site["ops"] for site in found["sites"]] == ["MUL_MAT+ADD"]


def test_bisect_finds_the_build_with_the_guard(tmp_path: Path) -> None:
    trace = record_case(tmp_path, "glu_repeating", OLD_CUDA)
    found = unfuse("bisect", trace, "--builds", release(OLD_CUDA), release(CUDA), check=1).stdout
    assert "mul_mat_vec_f<" in found and "MUL_MAT+MUL_MAT+SWIGLU" in found


def test_kernels_and_fusions_are_timed(tmp_path: Path) -> None:
    trace = record(tmp_path / "t.uft", generate("qwen3", CUDA, tokens=1))
    timing = unfuse_json("replay", trace, "--time", "--ggml", release(CUDA), check=None)["timing"]
    assert any(row["name"].startswith("mul_mat_vec_q<") for row in timing["kernels"])
    assert "RMS_NORM+MUL" in [row["name"] for row in timing["fusions"]]
    assert all(row["fused"]["dispatches"] < row["unfused"]["dispatches"] and row["fused"]["median"] > 0
               for row in timing["graphs"])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_shaking_finds_only_overlaps(tmp_path: Path, architecture: str) -> None:
    trace = record(tmp_path / "t.uft", generate(architecture, CUDA, tokens=1))
    verdict = unfuse_json("replay", trace, "--shake", 2, "--ggml", release(CUDA), check=None)
    assert verdict["verdict"] != "inconclusive"
    assert all("overlap" in json.dumps(finding) for finding in verdict["findings"])


@pytest.mark.parametrize("number, fusion", [(number, fusion) for number in (CUDA, NEWEST) for fusion in fusions_of(number)
                                            if fusion != "TOPK_QSA"])  # whose picks come in any order
def test_a_wrong_result_has_a_finding(tmp_path: Path, number: str, fusion: str) -> None:
    layouts = sweep(tmp_path, number, "--large", fusion, env=ON_CUDA if number == CUDA else {})
    assert [layout for layout in layouts if layout["fused"] and layout["wrong"] and not layout["findings"]] == []
