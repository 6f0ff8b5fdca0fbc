"""`unfuse check` on real llama.cpp releases. Healthy runs are in test_healthy.py."""
import json
import os
import struct
import subprocess

import pytest

from harness import (ARCHITECTURES, BUILD, ggml_program, llama_simple, model, nkvo_command,
                     record, record_case, release, run, unfuse, unfuse_json)

NO_DATA = ("--data", "none")
NO_OPTIMISER = {"GGML_VK_DISABLE_GRAPH_OPTIMIZE": 1}
FULL = bool(os.environ.get("UNFUSE_FULL"))
NUMBERS = ("8224", "8646", "9222") if FULL else ("9222",)


def first_finding(trace, kind):
    finding = unfuse_json("check", trace, check=1)["findings"][0]
    assert finding["kind"] == kind
    assert finding["cause"] and finding["next"].startswith("unfuse ") and finding["bytes"]["size"]
    return finding


def fields(finding, name):
    return [node[name] for node in finding["nodes"]]


def assert_clean(trace):
    report = unfuse_json("check", trace)
    assert report["findings"] == [] and report["graphs"] > 0
    return report


@pytest.mark.sanitize
@pytest.mark.parametrize("number", NUMBERS)
def test_residual(tmp_path, number):
    trace = record_case(tmp_path, "residual", *NO_DATA, number=number)
    finding = first_finding(trace, "fusion-overlap")
    assert fields(finding, "op") == ["MUL_MAT", "ADD"]
    assert finding["cause"] == "its output 'y' overlaps 'x' at bytes 0 to 1023"
    assert finding["kernel"].startswith("mul_mat_vec")
    text = unfuse("check", trace, check=1).stdout
    assert text.startswith("fusion-overlap: graph 0: " + finding["message"])
    assert_clean(record_case(tmp_path, "residual", *NO_DATA, number=number,
                             env={"GGML_VK_DISABLE_FUSION": 1}))


def test_guarded(tmp_path):
    assert_clean(record_case(tmp_path, "guarded", *NO_DATA))


@pytest.mark.parametrize("number", NUMBERS)
def test_reorder(tmp_path, number):
    finding = first_finding(record_case(tmp_path, "reorder", *NO_DATA, number=number), "reorder")
    assert fields(finding, "op") == ["CPY", "MUL"] and "'S'" in finding["message"]
    assert_clean(record_case(tmp_path, "reorder", *NO_DATA, number=number, env=NO_OPTIMISER))


def test_nkvo(tmp_path):
    for _ in range(10 if FULL else 2):
        finding = first_finding(record(tmp_path / "t.uft", nkvo_command(), *NO_DATA), "host-race")
        assert {"conv_states-0", "model.input_embed"} <= set(fields(finding, "name"))
        assert finding["repeats"] > 0
    assert_clean(record(tmp_path / "t.uft", nkvo_command(), *NO_DATA,
                        env={"GGML_VK_DISABLE_ASYNC": 1}))


def test_a_reused_sequence_inherits_a_state(tmp_path):
    """The optimiser clears a delta net's state too late; the logits and `check` agree on that."""
    command = [ggml_program("state_leak", libraries=["-lllama"]), model("qwen35")]
    trace = tmp_path / "t.uft"
    assert float(unfuse("record", "-o", trace, *NO_DATA, "--", *command, check=0).stdout) > 1e-3
    finding = first_finding(trace, "reorder")
    assert finding["graph"] == 1 and fields(finding, "op") == ["GET_ROWS", "SCALE"]
    assert float(unfuse("record", "-o", trace, *NO_DATA, "--", *command, check=0,
                        env=NO_OPTIMISER).stdout) == 0
    assert assert_clean(trace)["notes"] == []


@pytest.mark.sanitize
@pytest.mark.parametrize("name, kind, words", [
    ("hadamard-faulty", "double-run", "ran instead of a plain MUL"),
    ("hadamard-faulty-twice", "double-run", "ran instead of a plain MUL"),
    ("state-copy-faulty-read", "stale-read", "overwrites 'cache'"),
    ("state-copy-faulty-view", "stale-read", "never writes"),
    ("state-copy-faulty-barrier", "missing-barrier", "no barrier"),
])
def test_faulty_samples(tmp_path, name, kind, words):
    trace = record(tmp_path / "t.uft", [BUILD / "tests" / "samples", name], *NO_DATA)
    assert words in first_finding(trace, kind)["message"]
    assert len(unfuse_json("check", trace, check=1)["findings"]) == 1


@pytest.mark.parametrize("number", NUMBERS)
def test_random_graphs(tmp_path, number):
    """ggml's own mistakes on seeded graphs, with the CPU's results as the judge."""
    def verdicts(count, env):
        command, trace = [ggml_program("random_graphs", number), 1, count], tmp_path / "t.uft"
        errors = unfuse("record", "-o", trace, *NO_DATA, "--", *command, check=0, env=env).stdout
        findings = unfuse_json("check", trace, check=None)["findings"]
        wrong = {2 * i + 1 for i, error in enumerate(errors.split()) if not float(error) < 1e-6}
        return wrong, {finding["graph"] for finding in findings}

    wrong, blamed = verdicts(200 if FULL else 80, None)
    assert len(wrong) >= 10 and wrong <= blamed
    # A race can be won, and a wrong value can be overwritten before it is seen.
    assert len(blamed - wrong) <= len(wrong) // 5
    assert verdicts(40, {**NO_OPTIMISER, "GGML_VK_DISABLE_FUSION": 1}) == (set(), set())


def test_mutants(tmp_path):
    # Unoptimised, qwen35 clears its state in time, which makes its first graph healthy as well.
    traces = [record(tmp_path / f"{name}.uft", llama_simple(name),
                     env=NO_OPTIMISER if name == "qwen35" else None) for name in ARCHITECTURES]
    done = run(BUILD / "tests" / "mutate_traces", 1, 500 if FULL else 75, *traces, check=0)
    by_mutation = json.loads(done.stdout)
    counts = by_mutation.values()
    assert sum(count["harmful"] + count["harmless"] for count in counts) >= 1000
    assert all(count["harmful"] > 100 and not count["missed"] for count in counts)
    assert sum(count["harmless"] for count in counts) > 50
    assert not any(count["false_alarms"] for count in counts)
    for mutation, kind in (("drop_barrier", "missing-barrier"), ("drop_dispatch", "stale-read"),
                           ("double_dispatch", "double-run")):
        assert by_mutation[mutation][kind] == by_mutation[mutation]["harmful"]


def content(trace):
    return subprocess.run(["zstd", "-dc", trace], capture_output=True, check=True).stdout


def test_no_data_means_no_prompt(tmp_path):
    def recorded(prompt, *options):
        command = llama_simple("llama")[:-1] + [prompt]
        return content(record(tmp_path / "t.uft", command, *options))

    # The model's vocabulary has a token for each byte, so that letters differ by their codes.
    def holds_tokens(data, prompt):
        return any(struct.pack(f"<{len(prompt)}i", *(base + ord(letter) for letter in prompt)) in data
                   for base in range(8))

    telling = recorded("qzjxk")
    assert b"qzjxk" in telling and holds_tokens(telling, "qzjxk")
    assert telling != recorded("wvbfm")

    private = recorded("qzjxk", *NO_DATA)
    assert b"qzjxk" not in private and not holds_tokens(private, "qzjxk")
    # Every token and activation differs for another prompt, and yet no byte of the trace does.
    assert private == recorded("wvbfm", *NO_DATA)


def test_damaged_traces(tmp_path):
    whole = record(tmp_path / "t.uft", llama_simple("llama"), *NO_DATA).read_bytes()
    damaged = tmp_path / "damaged.uft"
    damaged.write_bytes(whole[:-100])
    report = assert_clean(damaged)
    assert not report["complete"] and any("is cut" in note for note in report["notes"])

    at = len(whole) - 100
    damaged.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:])
    done = unfuse("check", damaged, check=2)
    assert "corrupt" in done.stderr and "nothing found" not in done.stdout
    assert "corrupt" in unfuse_json("check", damaged, check=2)["error"]


def test_a_crash_is_noted_and_not_blamed(tmp_path):
    report = assert_clean(record_case(tmp_path, "abort", check=None))
    assert any("did not finish" in note for note in report["notes"])


def test_the_cpu_backend_is_checked_for_order_and_layout(tmp_path):
    command = [release() / "bin" / "llama-completion", "-m", model("qwen2"), "-dev", "none",
               "-no-cnv", "-n", 2, "-c", 256, "-p", "hello"]
    notes = assert_clean(record(tmp_path / "t.uft", command, *NO_DATA))["notes"]
    assert any("cannot see which nodes CPU fuses" in note for note in notes)
