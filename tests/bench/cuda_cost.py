#!/usr/bin/env python3
"""What recording costs on CUDA. Exits with 1 if a target is missed, or if the output changes.

    python3 tests/bench/cuda_cost.py PREFIX/lib/libllama.so

It makes a qwen3 of 1 GiB, and runs a prompt of 512 tokens and 128 steps of decode three times over:
plain and under `unfuse record` in turn. It needs no program of llama.cpp, only its libraries.
"""
import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cost import MB, Side, show

TESTS = Path(__file__).parents[1]
MOST_RATIO, MOST_MB = 1.03, 1


def decode(side: Side, command: list[str]) -> tuple[dict[str, float], str]:
    """The figures of one run, and what it printed."""
    process = side.start(command, subprocess.PIPE, subprocess.PIPE)
    printed, log = process.communicate()
    side.finish(process)
    rate = statistics.median(map(float, re.findall(r"([\d.]+) tokens/s", log)))
    size = side.output.stat().st_size if side.output else 0
    return {"token, us": 1e6 / rate, "output, MB": size / MB}, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("libllama")
    parser.add_argument("--unfuse", default=str(TESTS.parent / "build/bin/unfuse"))
    parser.add_argument("--model", help="instead of making one")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trace", type=Path, help="keeps the last trace")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program, model = f"{folder}/generate", options.model or f"{folder}/qwen3.gguf"
        trace = options.trace or Path(folder) / "run.uft"
        subprocess.run(["cc", "-O1", TESTS / "ggml/generate.c", "-ldl", "-o", program], check=True)
        if not options.model:
            subprocess.run([sys.executable, TESTS / "make_model.py", "qwen3", model, "--layers", "24",
                            "--embd", "2048"], check=True)
        command = [program, options.libllama, model, "prompt=512", "tokens=128", "repeats=3"]
        sides = [Side("plain", [], {}),
                 Side("record", [options.unfuse, "record", "-o", str(trace), "--"], {}, trace)]
        # The first run may compile kernels.
        outputs = {decode(sides[0], command)[1]}
        results: dict[str, list[dict[str, float]]] = {side.name: [] for side in sides}
        for number in range(options.rounds):
            for side in sides[::-1] if number % 2 else sides:
                figures, printed = decode(side, command)
                results[side.name].append(figures)
                outputs.add(printed)
        info = json.loads(subprocess.check_output([options.unfuse, "info", "--json", trace]))
    show(results)
    token = {name: statistics.median(run["token, us"] for run in runs)
             for name, runs in results.items()}
    ratio, size = token["record"] / token["plain"], max(r["output, MB"] for r in results["record"])
    targets = {f"decode under record {ratio:.3f}x, at most {MOST_RATIO}x": ratio <= MOST_RATIO,
               f"trace {size:.3f} MB, at most {MOST_MB} MB": size <= MOST_MB,
               "the same output in every run": len(outputs) == 1,
               "CUDA's commands are in the trace":
                   any(b["name"].startswith("CUDA") and b["observed"] for b in info["backends"])}
    for text, met in targets.items():
        print(f"{text}: {'met' if met else 'MISSED'}")
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
