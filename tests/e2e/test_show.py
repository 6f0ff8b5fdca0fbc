"""`unfuse show`, against ggml's own evaluation callback and its own decoding."""
import os
import shutil

import numpy as np
import pytest

from harness import ROOT, ggml_program, model, record, record_case, release, run, unfuse, unfuse_json

FULL = os.environ.get("UNFUSE_FULL")
SAMPLES = ROOT / "traces"
NO_GPU = {"GGML_VK_VISIBLE_DEVICES": ""}
TYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32}


def show(trace, folder, *options, **more):
    """The JSON, and the array as NumPy loads it."""
    shown = unfuse_json("show", trace, "-o", folder / "t.npy", *options, **more)
    return shown, np.load(folder / "t.npy")


def observe(folder, architecture, weights="Q8_0", env=None):
    """A trace of a plain run, and what the callback gets for each node of its graph 1."""
    command = [ggml_program("callback", libraries=["-lllama"]), model(architecture, weights),
               0 if env else 99]
    nodes = []
    for index, line in enumerate(run(*command, folder, env=env, check=0).stdout.splitlines()):
        name, kind, *numbers = line.split("\t")
        shape, strides = [int(n) for n in numbers[:4]], [int(n) for n in numbers[4:]]
        values = np.lib.stride_tricks.as_strided(np.fromfile(folder / str(index), TYPES[kind]),
                                                 shape[::-1], strides[::-1])
        nodes.append(({"name": name, "type": kind, "shape": shape}, values))
    trace = record(folder / "run.uft", command, env=env)
    assert len(nodes) == len(unfuse_json("dump", trace, "--graph", 1)["graphs"][0]["nodes"]) > 50
    return trace, nodes


@pytest.fixture(scope="module")
def on_vulkan(tmp_path_factory):
    return observe(tmp_path_factory.mktemp("vulkan"), "qwen3")


def assert_agrees(observed, index, folder, *options, env=None):
    trace, nodes = observed
    described, expected = nodes[index]
    shown, array = show(trace, folder, "--graph", 1, "--node", index, *options, env=env)
    assert {key: shown[key] for key in described} == described
    assert array.dtype == expected.dtype and array.tobytes() == expected.tobytes(), described
    finite = expected[np.isfinite(expected)]
    assert (shown["nan"], shown["inf"]) == (np.isnan(expected).sum(), np.isinf(expected).sum())
    if finite.size:
        assert [shown["min"], shown["max"], shown["mean"]] == pytest.approx(
            [finite.min(), finite.max(), finite.mean(dtype=np.float64)], rel=1e-6, abs=1e-12)
    assert [float(value) for value in shown["values"]] == pytest.approx(expected.flat[:8], rel=1e-7)


def test_every_node_is_what_the_callback_gets(tmp_path):
    observed = observe(tmp_path, "qwen35", env=NO_GPU)
    for index in range(len(observed[1])):
        assert_agrees(observed, index, tmp_path, "--ggml", release(), "--unfused", env=NO_GPU)


def test_on_vulkan_too(on_vulkan, tmp_path):
    """Each node costs a start of lavapipe."""
    for index in range(0, len(on_vulkan[1]), 1 if FULL else 40):
        assert_agrees(on_vulkan, index, tmp_path, "--ggml", release(), "--unfused")


@pytest.mark.parametrize("with_build", [True, False])
def test_a_result_that_a_fusion_never_writes(on_vulkan, tmp_path, with_build):
    trace, nodes = on_vulkan
    options = ["--graph", 1, *(["--ggml", release()] if with_build else [])]
    for index, name, written in (1, "norm-0", False), (2, "attn_norm-0", True):
        shown, array = show(trace, tmp_path, "--node", index, *options)
        assert (shown["name"], shown["fusion"], shown["written"]) == (name, "RMS_NORM+MUL", written)
        assert any("never writes" in note for note in shown["notes"]) != written
        np.testing.assert_allclose(array, nodes[index][1].squeeze(), rtol=1e-5)


def test_a_state_that_goes_straight_to_its_cache(tmp_path):
    (state, unfused), (copy, saved), (attention, _) = (
        show(SAMPLES / "state-copy.uft", tmp_path, "--tensor", name)
        for name in ("new_state", "saved", "attention"))
    assert [state["written"], copy["written"], attention["written"]] == [False, True, True]
    assert saved.any()
    np.testing.assert_allclose(unfused.ravel(), saved.ravel(), atol=1e-6)


def test_made_up_weights_are_called_so(tmp_path):
    trace = record_case(tmp_path, "guarded", "--data", "none")
    assert "--random-weights" in unfuse("show", trace, "--tensor", "h", check=2).stderr
    (_, x), (shown, h) = (show(trace, tmp_path, "--tensor", name, "--random-weights") for name in "xh")
    assert x.any() and (h == x * x).all() and "made up" in shown["notes"][-1]


def test_a_faulty_fusion_shows_its_wrong_value(tmp_path):
    trace, options = record_case(tmp_path, "residual"), ["--ggml", release(), "--tensor"]
    x, w = (show(trace, tmp_path, *options, name)[1] for name in "xW")
    np.testing.assert_allclose(show(trace, tmp_path, *options, "Wx")[1], w @ x, atol=1e-5)
    np.testing.assert_allclose(show(trace, tmp_path, *options, "y", "--unfused")[1], x + w @ x, atol=1e-5)
    assert np.abs(show(trace, tmp_path, *options, "y")[1] - (x + w @ x)).max() > 0.01


@pytest.mark.parametrize("kind", ["q4_K", "bf16", "iq3_s"])
def test_a_quantised_weight_is_what_ggml_decodes(tmp_path, kind):
    trace = record(tmp_path / "t.uft", [ggml_program("quantized"), kind, tmp_path / "floats"])
    if kind == "iq3_s":
        assert "needs --ggml" in unfuse("show", trace, "--tensor", "W", check=125).stderr
    shown, array = show(trace, tmp_path, "--tensor", "W", *(["--ggml", release()] * (kind == "iq3_s")))
    assert shown["type"] == kind and shown["shape"] == [256, 8, 1, 1] and array.shape == (8, 256)
    np.testing.assert_allclose(array.ravel(), np.fromfile(tmp_path / "floats", np.float32), atol=1e-7)


def test_weights_that_the_cpu_has_repacked(tmp_path):
    trace, _ = observe(tmp_path, "llama", "Q4_K_M", NO_GPU)
    options = ["--graph", 1, "--tensor", "blk.0.ffn_up.weight", "--ggml", release()]
    shown, weights = show(trace, tmp_path, *options, env=NO_GPU)
    source, product = (show(trace, tmp_path, *options[:3], name, *options[4:], env=NO_GPU)[1]
                       for name in ("ffn_norm-0", "ffn_up-0"))
    assert shown["type"] == "q4_K"
    np.testing.assert_allclose(weights @ source, product, atol=0.05)


def test_inputs_masks_and_state(on_vulkan, tmp_path):
    trace = on_vulkan[0]
    for graph in 0, 1:
        shown, array = show(trace, tmp_path, "--graph", graph, "--tensor", "INP_tokens")
        assert array.dtype == np.int32 and array.tolist() == shown["values"] == [40 + graph]
    shown, mask = show(trace, tmp_path, "--graph", 1, "--tensor", "attn_inp_kq_mask")
    assert shown["inf"] == np.isinf(mask).sum() == mask.size - 2 and shown["nan"] == 0
    assert shown["min"] == shown["max"] == 0 and shown["values"][:3] == [0, 0, "-inf"]
    # A leaf that an earlier graph has computed.
    cache = show(trace, tmp_path, "--graph", 1, "--tensor", "cache_k_l0")[1]
    assert np.flatnonzero(cache.any(axis=1)).tolist() == [0]


def test_nodes_before_a_crash_can_be_seen(tmp_path):
    trace = record_case(tmp_path, "abort", check=None)
    table, squares = (show(trace, tmp_path, "--tensor", name, "--ggml", release())[1]
                      for name in ("table", "squares"))
    assert (squares == table * table).all()
    assert "GGML_ASSERT" in unfuse("show", trace, "--tensor", "y", "--ggml", release(), check=1).stderr


@pytest.mark.sanitize
def test_an_older_trace_without_shaders():
    text = unfuse("show", SAMPLES / "qwen35.uft", "--node", 1, check=0).stdout
    assert "f32 [64, 9, 1, 1]" in text and "0 NaN, 0 infinite" in text and "never writes" in text


@pytest.mark.sanitize
@pytest.mark.parametrize("options, message", [
    ([], "either --tensor NAME or --node N"),
    (["--tensor", "a", "--node", 1], "either --tensor NAME or --node N"),
    (["--node", 1000], "it has 111 nodes"),
    (["--node", -1], "whole number"),
    (["--node", 1, "--graph", 9], "no graph 9"),
    (["--node", 1, "--graphs", "0-1"], "use --graph N"),
    (["--node", 1, "--ggml", "nowhere"], "nowhere"),
    (["--tensor", "blk.0.ffn_up.weight", "--ggml", "nowhere"], "nowhere"),
    (["--node", 1, "-o", "no/t.npy"], "no/t.npy"),
    (["--tensor", "norm-0"], "--node 53 "),
    (["--tensor", "result_outptu"], "'result_output'"),
    (["--tensor", "\x1b[2J"], "\\x1b"),
])
def test_bad_arguments(tmp_path, options, message):
    assert message in unfuse("show", SAMPLES / "qwen35.uft", *options, cwd=tmp_path, check=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_output_replaces_no_other_file(tmp_path):
    trace = shutil.copy(SAMPLES / "chains.uft", tmp_path / "t.uft")
    (tmp_path / "notes.npy").write_text("mine")
    for output in trace, tmp_path / "notes.npy":
        before = output.read_bytes()
        unfuse("show", trace, "--node", 0, "-o", output, check=2)
        assert output.read_bytes() == before
