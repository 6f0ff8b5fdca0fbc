"""`unfuse memory`, held against counts that share no code with it."""
import json
import re

import pytest

from harness import (NEWEST, ROOT, ggml_program, llama_simple, record, record_case, unfuse,
                     unfuse_json)

SAMPLE = ROOT / "traces" / "qwen35.uft"


def compute_buffers(*words):
    return [buffer for buffer in unfuse_json("memory", *words)["buffers"]
            if buffer["use"] == "compute" and buffer["peak"]]


@pytest.mark.parametrize("number, seed, reserved_rows", [("9222", 1, 4), ("9222", 2, 64),
                                                         (NEWEST, 3, 4), (NEWEST, 4, 5)])
def test_counts_are_those_of_the_program_itself(tmp_path, number, seed, reserved_rows):
    trace = tmp_path / "t.uft"
    theirs = json.loads(unfuse("record", "-o", trace, "--", ggml_program("live_bytes", number), seed,
                               reserved_rows, check=0).stdout)
    [ours] = compute_buffers(trace)
    assert {**ours, **theirs} == {**ours, "node": ours["peak"]["node"]}
    assert sum(tensor["size"] for tensor in ours["peak"]["tensors"]) == ours["peak_live"]
    assert ours["waste"] == theirs["size"] - theirs["peak_live"]
    assert ours["reserved_for_larger_graph"] == (reserved_rows > 4)
    assert ("reserved for a larger graph" in unfuse("memory", trace).stdout) == (reserved_rows > 4)


def test_a_model_agrees_with_llamas_log_and_with_its_allocator(tmp_path):
    trace = tmp_path / "t.uft"
    log = unfuse("record", "-o", trace, "--", *llama_simple("qwen35", gpu_layers=2), check=0).stderr
    logged = dict(re.findall(r"(\S+) compute buffer size = +([\d.]+) MiB", log))
    buffers = compute_buffers(trace)
    assert logged == {b["type"]: f"{b['size'] / 2**20:.2f}" for b in buffers} and len(logged) == 2
    each = [compute_buffers(trace, "--graph", graph) for graph in range(4)]
    for index, buffer in enumerate(buffers):
        for field in "peak_live", "high_water":
            assert buffer[field] == max(graph[index][field] for graph in each)
        assert each[3][index]["reserved_for_larger_graph"]
        assert sum(tensor["size"] for tensor in buffer["peak"]["tensors"]) == buffer["peak_live"]
        # The allocator never gives out live bytes, but for a result in place.
        for tensor in buffer["peak"]["tensors"]:
            tenants = unfuse_json("memory", trace, "--graph", buffer["peak"]["graph"], "--at",
                                  f"{buffer['id']}:{tensor['offset']}")["tenants"]
            assert tensor["index"] in [tenant["index"] for tenant in tenants]
            assert all(a["last"] <= b["first"] for a, b in zip(tenants, tenants[1:]))


@pytest.mark.sanitize
def test_an_address_has_its_tenants_writers_and_readers(tmp_path):
    trace = record_case(tmp_path, "guarded")
    [buffer] = compute_buffers(trace)
    assert (buffer["peak_live"], buffer["high_water"], buffer["waste"]) == (2048, 2048, 0)
    tenants = unfuse_json("memory", trace, "--at", f"{buffer['id']}:0x10")["tenants"]
    assert [(t["name"], t["first"], t["last"], [w["node"] for w in t["writers"]],
             [r["node"] for r in t["readers"]]) for t in tenants] == \
        [("x", 0, 0, [None], [0]), ("h", 0, 2, [0], [1, 2]), ("y", 2, 2, [2], [None])]
    text = unfuse("memory", trace, "--at", f"{buffer['id']}:0+1024", check=0).stdout
    assert re.search(r"(?s)SQR 'h'.*written by SQR.*read by MUL_MAT 'Wx' .* in kernel mul_mat_vec", text)


def test_a_result_inside_a_fusion_has_no_writer(tmp_path):
    trace = record_case(tmp_path, "residual")
    at = f"{compute_buffers(trace)[0]['id']}:1024"
    [tenant] = unfuse_json("memory", trace, "--at", at)["tenants"]
    assert (tenant["name"], tenant["writers"]) == ("Wx", [])
    assert "never written: inside a fusion" in unfuse("memory", trace, "--at", at, check=0).stdout


@pytest.mark.parametrize("options, message", [
    (["--graph", "99"], "graph 99"),
    (["--graph", "-1"], "--graph"),
    (["--at"], "--at"),
    *((["--at", text], "such as 3:4096") for text in
      ("6", "6:", ":0", "6:-1", "6:1k", "6:0x", "x:0", "6:0:0", "6:99999999999999999999")),
    (["--at", "0:0"], "no buffer 0"),
    (["--at", "4294967302:0"], "no buffer 4294967302"),
    (["--at", "6:999999999"], "outside buffer 6"),
])
def test_bad_arguments_are_named(options, message):
    done = unfuse("memory", SAMPLE, "--json", *options, check=2)
    assert message in done.stderr and message in json.loads(done.stdout)["error"]


def test_a_cut_trace_gives_what_it_has(tmp_path):
    trace = record(tmp_path / "cut.uft", [ggml_program("hazards")])
    data = trace.read_bytes()
    trace.write_bytes(data[:len(data) * 9 // 10])
    done = unfuse("memory", trace, check=0)
    assert "peak live" in done.stdout and unfuse_json("info", trace)["damage"] in done.stderr
    trace.write_bytes(SAMPLE.read_bytes()[:-200])
    assert "cut.uft holds no graph" in unfuse("memory", trace, check=2).stderr
