"""Holds CUDA traces against other evidence: the log of the stand-in, or a count of launches."""
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from harness import BUILD, run, unfuse_json

COPY, FILL = 1, 2
BUFFER_STREAMS = ("1", "2")  # ggml's transfers on buffers, which are events and not commands


@dataclass
class Command:
    what: str
    offsets: list
    before: int  # a bit for each command that the device runs ahead of it
    waited: int  # the same for those that the host had waited for when it was issued
    memories: dict = field(compare=False)  # the buffer or allocation, for offsets that occur once


def add(listed, what, places, before, waited):
    """Returns what is done once the new command is."""
    offsets = sorted(offset for _, offset in places)
    listed.append(Command(what, offsets, before, waited,
                            {offset: memory for memory, offset in places if offsets.count(offset) == 1}))
    return before | 1 << len(listed) - 1


def from_log(text):
    listed, done, marks, waited = [], defaultdict(int), {}, 0
    for stream, verb, *rest in map(str.split, text.splitlines()):
        places = [tuple(map(int, word.split("+"))) for word in rest if "+" in word]
        if stream == "all":
            waited = (1 << len(listed)) - 1
        elif stream == "host":
            waited |= marks.get(rest[0], 0) if verb == "follow" else 0
        elif verb == "wait":
            waited |= done[stream]
        elif verb == "record":
            marks[rest[0]] = done[stream]
        elif verb == "follow":
            done[stream] |= marks.get(rest[0], 0)
        elif verb != "graph" and stream not in BUFFER_STREAMS and rest[0] != "0":
            what = " ".join([verb, *(word for word in rest if "+" not in word and word != "pageable")])
            done[stream] = add(listed, what.replace("_v2", ""), places, done[stream], waited)
            if verb == "copy" and rest[-1] == "pageable":
                waited |= done[stream]
    return listed


def submissions(trace):
    return [json.loads(line)
            for line in run(BUILD / "tests" / "launches", trace, check=0).stdout.splitlines()]


def commands(trace):
    return [command for event in submissions(trace) for command in event["commands"]]


def describe(command):
    grid, block = (",".join(map(str, command[key])) for key in ("grid", "block"))
    if command["kind"] in (COPY, FILL):
        size = max(size for _, _, size in command["ranges"])
        return f"{'copy' if command['kind'] == COPY else 'fill'} {size}"
    if command["name"] == "cudaMemcpy2D":
        return f"copy {command['words'][2] * command['words'][3]}"
    if command["name"].startswith("cublas"):
        return f"blas {command['name']} {grid}"
    return f"launch {command['entry']} {grid} {block} {command['shared']}"


def from_trace(trace):
    listed, done, latest, waited = [], {}, defaultdict(int), 0
    for event in submissions(trace):
        queue = event["id"][0]
        if event["wait"]:
            waited |= done[tuple(event["id"])]
            continue
        for other in event["after"]:
            latest[queue] |= done[tuple(other)]
        for command in event["commands"]:
            places = [(buffer, offset) for buffer, offset, _ in command["ranges"] if buffer]
            latest[queue] = add(listed, describe(command), places, latest[queue], waited)
        done[tuple(event["id"])] = latest[queue]
    return listed


def assert_same(recorded, logged):
    assert logged and len(recorded) == len(logged)
    allocations = {}
    for ours, theirs in zip(recorded, logged):
        assert ours == theirs
        for offset, buffer in ours.memories.items():
            assert allocations.setdefault(buffer, theirs.memories[offset]) == theirs.memories[offset]


def assert_made_up_launches(trace):
    """For a trace of tests/ggml/made_up_user.c, with ON_CUDA."""
    assert unfuse_json("info", trace)["notes"] == []
    launches = commands(trace)
    assert {(c["name"], c["writable"], *c["grid"], *c["block"], c["shared"]) for c in launches} == \
        {("add<float>", 4, 2, 3, 5, 4, 6, 7, 48)}
    assert [[offset for _, offset, _ in c["ranges"]] for c in launches] == \
        [[0, 64, 128], [128, 0, 192]] * 2


def assert_fusions_add_up(fused, unfused):
    """The fusions that `info` lists explain the launches that a run saves by them."""
    def launches(trace):
        """Counted without attribution. Helpers that a fusion saves are no nodes."""
        return sum(command["kind"] in ("dispatch", "copy") and
                   not re.match(r"quantize_|mm_ids_|mul_mat_q_stream_k", command.get("kernel", ""))
                   for graph in unfuse_json("dump", trace)["graphs"] for command in graph["commands"])

    fusions = unfuse_json("info", fused)["fusions"]
    assert fusions and not unfuse_json("info", unfused)["fusions"]
    saved = sum(entry["count"] * (sum(op not in ("VIEW", "RESHAPE") for op in entry["ops"]) - 1)
                for entry in fusions)
    assert launches(unfused) - launches(fused) == saved
