"""`unfuse diff`: of two recordings, and of one on two builds or backends.

UNFUSE_FULL=1 tries more healthy pairs.
"""
import json
import os
import shutil

import pytest

from harness import (ARCHITECTURES, NEWEST, ROOT, generate, ggml_program, model, record,
                     record_case, release, unfuse, unfuse_json)

SAMPLES = ROOT / "traces"
GOLDEN = ROOT / "tests" / "golden" / "version-1.uft"
NO_GPU = {"GGML_VK_VISIBLE_DEVICES": ""}


def changes(diff):
    return {change["what"]: change["message"] for change in diff["changes"]}


def kinds(diff):
    return [finding["kind"] for finding in diff["findings"]]


def on(number, other):
    return ["--ggml", release(number), "--against", other if other.isalpha() else release(other)]


@pytest.fixture(scope="module")
def greedy(tmp_path_factory):
    """24 tokens on Vulkan and on the CPU: the traces, and the token and logit of each step."""
    folder, traces, steps = tmp_path_factory.mktemp("greedy"), [], []
    for name, env in ("vulkan", {}), ("cpu", NO_GPU):
        traces.append(folder / f"{name}.uft")
        lines = unfuse("record", "-o", traces[-1], "--", *generate("qwen35", "9222", tokens=23),
                       env=env, check=0).stdout.splitlines()
        steps.append([(int(line.split()[0]), float.fromhex(line.split()[1])) for line in lines])
    return traces, steps


def assert_is_rounding(diff, steps):
    """Which token flips, if any, depends on the processor."""
    flips = [graph for graph, (a, b) in enumerate(zip(*steps)) if a[0] != b[0]]
    assert diff["outputs"] == "close" and diff["findings"] == [] and "rounding" in diff["conclusion"]
    assert diff["first_difference"]["node"] is None and diff["first_output"]["graph"] == 0
    tokens = diff["tokens"]
    assert tokens["flipped"] == tokens["near_tie"] == ("near tie" in diff["conclusion"])
    top = tokens["sides"][0]["top"]
    assert (top[0]["token"], top[0]["logit"]) == pytest.approx(steps[0][tokens["graph"]], rel=1e-5)
    assert tokens["sides"][0]["margin"] == pytest.approx(top[0]["logit"] - top[1]["logit"], abs=1e-4)
    return flips


def test_recordings_on_vulkan_and_the_cpu_differ_by_rounding(greedy):
    traces, steps = greedy
    diff = unfuse_json("diff", *traces)
    flips = assert_is_rounding(diff, steps)
    assert diff["tokens"]["flipped"] == bool(flips)
    if flips:
        assert diff["first_difference"]["graph"] == flips[0] == diff["first_input"]["graph"] - 1
        assert diff["tokens"]["sides"][1]["top"][0]["token"] == steps[1][flips[0]][0]
    assert {"device", "switches", "order", "splits", "layout"} <= changes(diff).keys()
    assert "RMS_NORM+MUL" in [fusion["name"] for fusion in diff["fusions"] if fusion["after"] == 0]
    assert {"name": "rms_norm_mul_f32", "change": "removed"} in diff["kernels"]
    assert unfuse("diff", *traces, check=0).stdout.splitlines()[-1] == diff["conclusion"]


def test_a_replay_on_vulkan_and_the_cpu_differs_by_rounding(greedy, tmp_path):
    (trace, _), steps = greedy
    diff = unfuse_json("diff", trace, *on("9222", "cpu"))
    assert_is_rounding(diff, steps)
    nodes = [node for node in diff["node_errors"] if node["graph"] == diff["node_errors"][-1]["graph"]]
    assert nodes[-1]["name"] == "result_output" and nodes[-1]["accumulated"] > 3 * nodes[-1]["isolated"] > 0

    # Looking changes nothing: no piece cuts a fusion, and the outputs keep their bits.
    graph = unfuse_json("dump", trace, "--graph", nodes[0]["graph"])["graphs"][0]
    fused = [group["nodes"] for group in graph["groups"] if group["fused"]]
    assert len(fused) > 10 and not any("other bits" in note for note in diff["notes"])
    for group in fused:
        assert any(n["first"] <= group[0] and group[-1] < n["first"] + n["count"] for n in nodes)

    (tmp_path / "diff.json").write_text(json.dumps(diff))
    for name, options in ("plain", []), ("diff", ["--report", tmp_path / "diff.json"]):
        unfuse("view", trace, "--png", tmp_path / f"{name}.png", *options, check=0)
    assert (tmp_path / "plain.png").read_bytes() != (tmp_path / "diff.png").read_bytes()
    refused = unfuse("view", SAMPLES / "chains.uft", "--png", tmp_path / "other.png", "--report",
                     tmp_path / "diff.json", check=2)
    assert "diff.json" in refused.stderr


def test_a_recording_equals_itself(greedy):
    diff = unfuse_json("diff", greedy[0][0], greedy[0][0])
    assert diff["outputs"] == "exact" and diff["first_difference"] is None and diff["graphs"] == 24
    assert diff["changes"] == diff["fusions"] == diff["kernels"] == diff["findings"] == []


def test_inputs_that_the_program_never_set_do_not_count(tmp_path):
    """The newest llama.cpp has inputs for nodes that it skips. MALLOC_PERTURB_ fills those."""
    traces = [record(tmp_path / f"{byte}.uft", generate("qwen35", NEWEST),
                     env={**NO_GPU, "MALLOC_PERTURB_": byte}) for byte in (1, 2)]
    diff = unfuse_json("diff", *traces)
    assert diff["outputs"] == "exact" and diff["first_input"] is None


def test_another_prompt_or_model_is_no_rounding(greedy, tmp_path):
    cpu = greedy[0][1]
    longer = record(tmp_path / "longer.uft", generate("qwen35", "9222", prompt=10), env=NO_GPU)
    diff = unfuse_json("diff", cpu, longer, check=1)
    assert diff["first_input"]["graph"] == 0 and "other inputs" in diff["conclusion"]
    assert diff["findings"] == []

    command = generate("qwen35", "9222")
    command[2] = shutil.copy(model("qwen35"), tmp_path / "other.gguf")
    with open(command[2], "r+b") as file:
        file.seek(-60000, os.SEEK_END)
        file.write(bytes(50000))
    diff = unfuse_json("diff", cpu, record(tmp_path / "other.uft", command, env=NO_GPU), check=1)
    assert "'blk.1." in changes(diff)["weights"] and "weights differ" in diff["conclusion"]


def test_a_private_trace_keeps_no_token(greedy, tmp_path):
    private = record(tmp_path / "private.uft", generate("qwen35", "9222"), "--data", "none", env=NO_GPU)
    diff = unfuse_json("diff", greedy[0][0], private)
    assert diff["outputs"] == "unknown" and diff["tokens"] is None and "device" in changes(diff)
    assert "--data none" in diff["conclusion"]


def test_two_builds_part_at_the_faulty_node(tmp_path):
    old, new = (record_case(tmp_path, "l2", number=number) for number in ("8224", "9222"))
    diff = unfuse_json("diff", old, new, check=1)
    assert diff["outputs"] == "differs" and diff["first_difference"]["graph"] == 0
    assert "0.9.7" in changes(diff)["build"]
    assert {"name": "l2_norm_f32", "change": "changed"} in diff["kernels"]

    for sides, faulty in (("8224", "9222"), "A"), (("9222", "8224"), "B"):
        diff = unfuse_json("diff", new, *on(*sides), check=1)
        assert diff["first_difference"] == {"graph": 0, "node": {"index": 1, "name": "y", "op": "L2_NORM"}}
        assert kinds(diff) == ["kernel-mismatch"] and f"fault is in {faulty}" in diff["conclusion"]
        assert [node["isolated"] > 0.5 for node in diff["node_errors"]] == [False, True]
    assert unfuse_json("diff", old, *on("8646", "9222"))["outputs"] == "exact"


def test_a_faulty_fusion_is_still_fused_while_it_is_looked_at(tmp_path):
    trace = record_case(tmp_path, "fifty")
    diff = unfuse_json("diff", trace, *on("9222", "CPU"), check=1)
    assert diff["first_difference"]["node"]["name"] == "y" and kinds(diff) == ["fusion-mismatch"]
    assert [node["name"] for node in diff["node_errors"] if node["isolated"] > 1e-6] == ["y"]

    unfused = record(tmp_path / "unfused.uft", [ggml_program("cases"), "fifty"],
                     env={"GGML_VK_DISABLE_FUSION": 1})
    diff = unfuse_json("diff", unfused, trace, check=1)
    assert changes(diff) == {"switches": "GGML_VK_DISABLE_FUSION=1 only in A"}
    assert diff["fusions"] == [{"name": "MUL_MAT+ADD", "before": 0, "after": 51}]
    assert diff["first_difference"]["node"]["name"] == "y" and kinds(diff) == ["fusion-overlap"]


def test_a_fault_in_the_recorded_order_is_not_called_equal():
    diff = unfuse_json("diff", SAMPLES / "reorder.uft", *on("9222", "CPU"), check=1)
    assert kinds(diff) == ["reorder"] and "recorded schedule" in diff["conclusion"]
    diff = unfuse_json("diff", SAMPLES / "reorder.uft", *on("9222", "8224"))
    assert any("reorder" in note for note in diff["notes"])


def test_made_up_data_serves_a_private_trace(tmp_path):
    trace = record_case(tmp_path, "residual", "--data", "none")
    diff = unfuse_json("diff", trace, *on("9222", "CPU"), "--random-weights", check=1)
    assert diff["random_weights"] and diff["first_difference"]["node"]["name"] == "y"


def test_a_crash_is_placed(tmp_path):
    diff = unfuse_json("diff", record_case(tmp_path, "abort", check=None), *on("9222", "CPU"), check=1)
    assert kinds(diff) == ["crash"] and diff["first_difference"]["node"]["name"] == "rows"


# Most of the time goes into prompts, for which lavapipe builds large kernels.
SHORT = {"prompt": 1, "tokens": 7}
HEALTHY = [("qwen3moe", "9222", "CPU", SHORT), ("gemma3", NEWEST, "CPU", {**SHORT, "layers": 2}),
           ("mamba", "8646", "9222", SHORT)]
if os.environ.get("UNFUSE_FULL"):
    HEALTHY += [(architecture, *pair) for architecture in ARCHITECTURES for pair in [
        ("9222", "CPU", {"weights": "F16", "flash": 0}), (NEWEST, "CPU", {"weights": "Q4_K_M"}),
        ("8606", "9222", {"batch": 5})]]


@pytest.mark.parametrize("architecture, number, other, settings", HEALTHY)
def test_no_healthy_pair_gives_a_finding(tmp_path, architecture, number, other, settings):
    trace = record(tmp_path / "a.uft", generate(architecture, number, **settings))
    diff = unfuse_json("diff", trace, *on(number, other))
    assert diff["findings"] == [] and diff["outputs"] in ("exact", "close") and diff["node_errors"]

    second = record(tmp_path / "b.uft",
                    generate(architecture, number if other == "CPU" else other, **settings),
                    env=NO_GPU if other == "CPU" else {})
    diff = unfuse_json("diff", trace, second)
    assert diff["findings"] == [] and diff["outputs"] in ("exact", "close")
    assert "other inputs" not in diff["conclusion"]


@pytest.mark.sanitize
def test_older_traces_give_what_they_have():
    assert unfuse_json("diff", GOLDEN, GOLDEN)["outputs"] == "exact"
    assert "0.12.0 abc1234" in changes(unfuse_json("diff", GOLDEN, SAMPLES / "chains.uft", check=1))["build"]
    diff = unfuse_json("diff", SAMPLES / "hadamard.uft", SAMPLES / "hadamard-faulty.uft", check=1)
    assert diff["outputs"] == "differs" and kinds(diff) == ["double-run"] and diff["tokens"] is None
    assert diff["kernels"] == [{"name": "fwht_f32", "change": "added"}]


@pytest.mark.sanitize
def test_a_cut_trace_is_compared_as_far_as_it_goes(greedy, tmp_path):
    whole = greedy[0][1].read_bytes()
    (tmp_path / "cut.uft").write_bytes(whole[:-2000])
    diff = unfuse_json("diff", greedy[0][1], tmp_path / "cut.uft")
    assert diff["outputs"] == "exact" and 0 < diff["graphs"] < 24 and "in B, the trace is cut" in diff["unexamined"][0]


@pytest.mark.sanitize
@pytest.mark.parametrize("words, message", [
    ([], "needs a trace"),
    (["chains.uft"], "a second trace, or --ggml"),
    (["chains.uft", "chains.uft", "nkvo.uft"], "'nkvo.uft' is a third"),
    (["chains.uft", "nowhere.uft"], "nowhere.uft"),
    (["README.md", "chains.uft"], "README.md"),
    (["chains.uft", "chains.uft", "--against", "CPU"], "nothing runs"),
    (["chains.uft", "chains.uft", "--graphs", "7"], "no graph in common"),
    (["chains.uft", "--against", "CPU"], "needs --ggml"),
    (["chains.uft", "--ggml", "nowhere", "--against", "CPU"], "nowhere"),
    (["chains.uft", "--ggml", ".", "--against", "nowhere"], "'nowhere' is neither"),
    (["chains.uft", "--ggml", ".", "--against", "CPU", "--reschedule"], "same order"),
])
def test_bad_arguments(words, message):
    assert message in unfuse("diff", *words, cwd=SAMPLES, check=2).stderr
