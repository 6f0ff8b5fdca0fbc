"""Runs tests/ggml/layouts.c, and sets what unfuse says beside what each layout did."""
import collections
import json
import re

from harness import CUDA, ROOT, ggml_program, unfuse, unfuse_json


def fusions_of(number):
    patterns = ROOT / "tests" / "ggml" / ("cuda_patterns.h" if number == CUDA else "patterns.h")
    return list(dict.fromkeys(re.findall(r'^ +\{"(\w+)", \w+,', patterns.read_text(), re.M)))


def is_fused(graph, after_sources):
    """Whether the pattern is one group. A NEG may compute each of its sources."""
    firsts = [graph["nodes"][group["nodes"][0]]["op"] for group in graph["groups"]]
    return len([op for op in firsts if op != "NEG" or not after_sources]) == 1


def sweep(folder, number, *words, env=None):
    """The program's lines. Each also gets its `findings`, the names of its `blocked` fusions, whether
    it was `fused`, and whether its result is `wrong`: another than that of the pattern's first."""
    trace = folder / "t.uft"
    done = unfuse("record", "-o", trace, "--data", "none", "--", ggml_program("layouts", number),
                  *words, env=env, check=0)
    layouts = [json.loads(line) for line in done.stdout.splitlines()]
    graphs, info = unfuse_json("dump", trace)["graphs"], unfuse_json("info", trace)
    assert len(layouts) == len(graphs) > 0
    assert info["unattributed"] == info["nodes_without_command"] == info["repeated_dispatches"] == 0
    report, findings = unfuse_json("check", trace, check=None), collections.defaultdict(list)
    assert report["notes"] == []
    for finding in report["findings"]:
        findings[finding["graph"]].append(finding)
    apart = {}
    for layout, graph in zip(layouts, graphs):
        layout.update(findings=findings[graph["graph"]], fused=is_fused(graph, "nodes," in layout["layout"]),
                      blocked=[entry["name"] for entry in graph["blocked"]],
                      first=layout["pattern"] not in apart,
                      wrong=layout["result"] != apart.setdefault(layout["pattern"], layout["result"]))
    return layouts
