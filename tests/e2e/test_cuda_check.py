"""`info`, `check` and the tools on ggml's real CUDA backend. On the stand-in no kernel runs, so
values say nothing here; tests/gpu is for those."""
import json
import os
import re

import pytest

from cuda_logs import assert_fusions_add_up
from harness import (ARCHITECTURES, BUILD, CUDA, ROOT, cuda_stand_in, generate, ggml_program, record,
                     release, run, unfuse, unfuse_json)
from layout_sweeps import fusions_of, sweep

FULL = bool(os.environ.get("UNFUSE_FULL"))
STREAMS = {"GGML_CUDA_GRAPH_OPT": 1}


def observe(folder, command, env=None, name="t", data="none", status=0):
    trace = record(folder / f"{name}.uft", command, "--data", data, check=status,
                   env={**cuda_stand_in(), "GGML_NO_BACKTRACE": 1, **(env or {})})
    info = unfuse_json("info", trace)
    assert info["unattributed"] == info["repeated_dispatches"] == 0
    return trace, info


def case(name):
    return [ggml_program("cases", CUDA), name]


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def mutants(*traces):
    counts = json.loads(run(BUILD / "tests" / "mutate_launches", *traces, check=0).stdout)
    assert not any(count["missed"] for count in counts.values())
    return {how: count["caught"] for how, count in counts.items()}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_model_is_clean_and_its_fusions_add_up(tmp_path, architecture):
    command = generate(architecture, CUDA, prompt=40, batch=36, tokens=3)
    trace, _ = observe(tmp_path, command)
    unfused, _ = observe(tmp_path, command, {"GGML_CUDA_DISABLE_FUSION": 1}, "unfused")
    assert unfuse_json("check", trace)["verdict"] == unfuse_json("check", unfused)["verdict"] == "clean"
    assert_fusions_add_up(trace, unfused)


def test_products_by_cublas_are_clean_and_their_mutants_caught(tmp_path):
    trace, _ = observe(tmp_path, generate("qwen2", CUDA, "F16", prompt=64, tokens=0, flash=0))
    text = unfuse("dump", trace, check=0).stdout
    assert "cublasGemmEx" in text and "cublasGemmBatchedEx" in text
    assert mutants(trace)["dropped"] > 60


def test_mutants_of_real_traces_are_caught():
    healthy = [ROOT / "traces" / f"cuda-{name}.uft" for name in ("qwen3moe", "qwen35", "streams")]
    caught = mutants(*healthy)
    assert min(caught["dropped"], caught["doubled"], caught["shifted"]) > 200 and caught["unawaited"] == 6


def test_the_elided_state_copy_is_listed_and_drawn(tmp_path):
    trace = ROOT / "traces" / "cuda-qwen35.uft"
    info = unfuse_json("info", trace)
    assert info["elided_copies"] == info["graphs"]
    assert "GATED_DELTA_NET_CPY" in [entry["name"] for entry in info["fusions"]]
    unfuse("view", trace, "--png", tmp_path / "t.png", check=0)


def test_a_guarded_fusion_is_blocked_and_an_unguarded_one_found(tmp_path):
    trace, info = observe(tmp_path, case("glu_repeating"))
    assert [entry["name"] for entry in info["blocked"]] == ["MUL_MAT_GLU"]
    assert unfuse_json("check", trace)["findings"] == []
    [finding] = unfuse_json("check", observe(tmp_path, case("guarded"))[0], check=1)["findings"]
    assert finding["kind"] == "fusion-overlap" and finding["kernel"].startswith("mul_mat_vec_f<")
    assert finding["source"]["function"] == "ggml_cuda_try_fuse"


def test_a_race_between_streams_recurs_in_replay(tmp_path):
    assert unfuse_json("check", observe(tmp_path, case("branches_kept"), STREAMS)[0])["findings"] == []
    trace, _ = observe(tmp_path, case("branches"), STREAMS, data="refs")
    assert set(kinds(unfuse_json("check", trace, check=1))) == {"missing-barrier"}
    assert "waits for stream" in unfuse("dump", trace, check=0).stdout
    replayed = unfuse("replay", trace, "--ggml", release(CUDA), env=cuda_stand_in(), check=1).stdout
    assert "no event between their streams" in replayed


def test_the_matcher_that_reads_past_the_graph_crashes_again():
    verdict = unfuse_json("replay", ROOT / "traces" / "cuda-last-router.uft", "--ggml", release(CUDA),
                          env=cuda_stand_in(), check=1)
    assert "crash" in kinds(verdict)


def test_each_group_is_timed_in_its_build(tmp_path):
    trace, _ = observe(tmp_path, case("guarded"), data="refs")
    timing = unfuse_json("replay", trace, "--time", "--ggml", release(CUDA), env=cuda_stand_in())["timing"]
    [fusion] = timing["fusions"]
    assert fusion["name"] == "MUL_MAT+ADD"
    assert (fusion["fused"]["median"], fusion["unfused"]["median"]) == pytest.approx((1e-3, 2e-3))
    assert any(row["name"].startswith("mul_mat_vec_f<") for row in timing["kernels"])


def test_races_with_the_host(tmp_path):
    trace, _ = observe(tmp_path, [ggml_program("hazards", CUDA)])
    findings = unfuse_json("check", trace, check=1)["findings"]
    assert [finding["kind"] for finding in findings] == ["host-race"] * 4
    assert all("faulty" in finding["message"] for finding in findings)


def test_every_fusion_has_a_layout_case():
    rules = re.findall(r'"([A-Z][A-Z0-9_]+)", "\d', (ROOT / "core/backends/cuda/fusions.c").read_text())
    unreachable = {"MUL_MAT_SCALE_ADD", "MUL_MAT_ID_SCALE_ADD_ID"}  # see cuda_patterns.h
    assert set(rules) - unreachable == set(fusions_of(CUDA))


@pytest.mark.parametrize("fusion", fusions_of(CUDA))
def test_an_output_on_each_source(tmp_path, fusion):
    for layout in sweep(tmp_path, CUDA, fusion, env=cuda_stand_in()):
        fused = layout["fused"]
        # The ADDs of a chain need second operands of one layout.
        if not (fusion == "MULTI_ADD" and "strided" in layout["layout"]):
            assert (fusion in layout["blocked"]) == (not fused), layout
        assert fused or not layout["first"], layout
        expected = ["fusion-overlap" if fused else "stale-read"]
        assert kinds(layout) == expected * layout["harms_fused" if fused else "harms_unfused"], layout


def test_other_ops_are_explained_and_not_blamed(tmp_path):
    program = ggml_program("ops", CUDA)
    trace, info = observe(tmp_path, [program, *run(program, env=cuda_stand_in(), check=0).stdout.split()])
    assert info["nodes_without_command"] == 0 and unfuse_json("check", trace)["findings"] == []


def test_a_trace_replays_on_vulkan():
    verdict = unfuse_json("replay", ROOT / "traces" / "cuda-qwen3moe.uft", "--ggml", release("3.22.3"))
    assert verdict["verdict"] == "clean" and verdict["reproduced"] in ("exact", "close")
