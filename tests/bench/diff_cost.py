#!/usr/bin/env python3
"""Times `unfuse diff` of two recordings and `memory` against the run, and at ten times the length.

One side runs fused and the other unfused, so that diff has to check both. bench_check shows how
its time grows with the size of a graph.

    python3 tests/bench/diff_cost.py --llama PREFIX/bin big.gguf
"""
import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from cost import bench_command


def seconds(command: list[str], **environment: str) -> float:
    started = time.monotonic()
    status = subprocess.run(command, env={**os.environ, **environment}, capture_output=True).returncode
    if status not in (0, 1):
        raise SystemExit(f"{command} gave {status}")
    return time.monotonic() - started


def measure(options: argparse.Namespace, folder: str, runs: int) -> dict[str, float]:
    a, b = f"{folder}/a.uft", f"{folder}/b.uft"
    command = ["--", *bench_command(options, options.prompt, options.tokens, runs)]
    run = min(seconds([options.unfuse, "record", "-o", a, *command]),
              seconds([options.unfuse, "record", "-o", b, *command], GGML_VK_DISABLE_FUSION="1"))
    times = {words[0]: statistics.median(seconds([options.unfuse, *words]) for _ in range(5))
             for words in (["diff", a, b], ["memory", a])}
    for name, time_taken in times.items():
        print(f"{runs:2} rounds: the run {run:.2f} s, {name} {time_taken:.3f} s: "
              f"{time_taken / run:.3f}x (under 1)", flush=True)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--llama", required=True, help="the folder with llama-bench")
    parser.add_argument("--unfuse", default=str(Path(__file__).parents[2] / "build/bin/unfuse"))
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        short, long = measure(options, folder, 3), measure(options, folder, 30)
    for name in short:
        print(f"{name}, ten times the length: {long[name] / short[name]:.1f}x (at most 12)")


if __name__ == "__main__":
    main()
