#!/usr/bin/env python3
"""What recording and a verdict cost, with llama.cpp on a GPU.

Without a model, this makes its own (11 GiB, in TMPDIR), measures the project's three targets and
exits with 1 if one is missed:

    python3 tests/bench/cost.py --llama PREFIX/bin

With a model, it runs llama.cpp plain, under `unfuse record` and under GFXReconstruct. The sides run
in turn, round after round, and medians are compared:

    python3 tests/make_model.py qwen35 big.gguf --layers 24 --embd 2048
    python3 tests/bench/cost.py --llama PREFIX/bin big.gguf
"""
import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

MB = 1e6

# GFXReconstruct 0.9.18 crashes on the structures of these features.
GFXRECONSTRUCT = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_LUNARG_gfxreconstruct",
    "GFXRECON_CAPTURE_COMPRESSION_TYPE": "ZSTD",
    "GFXRECON_CAPTURE_FILE_TIMESTAMP": "false",
    "GFXRECON_LOG_LEVEL": "fatal",
    "GGML_VK_DISABLE_COOPMAT": "1",
    "GGML_VK_DISABLE_COOPMAT2": "1",
    "GGML_VK_DISABLE_BFLOAT16": "1",
    "GGML_VK_DISABLE_INTEGER_DOT_PRODUCT": "1",
}


@dataclass
class Side:
    name: str
    prefix: list[str]
    environment: dict[str, str]
    output: Path | None = None

    def start(self, command: list[str], stdout: int, stderr: int) -> "subprocess.Popen[str]":
        return subprocess.Popen(self.prefix + command, env={**os.environ, **self.environment},
                                stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, text=True,
                                errors="replace")

    def finish(self, process: "subprocess.Popen[str]") -> None:
        if process.wait() != 0:
            raise SystemExit(f"{self.name}: {process.args!r} gave {process.returncode}")


def recorder(options: argparse.Namespace, name: str, trace: Path, *more: str) -> Side:
    return Side(name, [options.unfuse, "record", "-o", str(trace), *more, "--"], {}, trace)


def make_sides(options: argparse.Namespace, folder: Path) -> dict[str, Side]:
    capture = folder / "run.gfxr"
    sides = [Side("plain", [], {}),
             recorder(options, "record", folder / "run.uft"),
             recorder(options, "last", folder / "last.uft", "--last", str(options.last)),
             Side("gfxreconstruct", [], {**GFXRECONSTRUCT, "GFXRECON_CAPTURE_FILE": str(capture)},
                  capture)]
    return {side.name: side for side in sides}


def bench_command(options: argparse.Namespace, prompt: int, tokens: int, runs: int) -> list[str]:
    return [f"{options.llama}/llama-bench", "-m", options.model, "-ngl", "99", "-fa", "1", "-p",
            str(prompt), "-n", str(tokens), "-r", str(runs), "-o", "json"]


def speed(options: argparse.Namespace, side: Side) -> dict[str, float]:
    command = bench_command(options, options.prompt, options.tokens, 3)
    process = side.start(command, subprocess.PIPE, subprocess.DEVNULL)
    text = process.communicate()[0]
    side.finish(process)
    if options.trace and side.name == "record" and side.output:
        shutil.copyfile(side.output, options.trace)
    figures = {"prompt, ms" if test["n_prompt"] else "decode, ms":
               statistics.median(test["samples_ns"]) / 1e6
               for test in json.loads(text[text.index("[\n"):])}
    return {**figures, "output, MB": side.output.stat().st_size / MB if side.output else 0}


def load(options: argparse.Namespace, side: Side) -> dict[str, float]:
    """From llama.cpp's first word on the model to its first on the context."""
    command = [f"{options.llama}/llama-simple", "-m", options.model, "-n", "1", "-ngl", "99", "a"]
    process = side.start(command, subprocess.DEVNULL, subprocess.PIPE)
    first_seen: dict[str, float] = {}
    for line in process.stderr or []:
        first_seen.setdefault(line.split(":")[0], time.monotonic())
    side.finish(process)
    return {"load, ms": (first_seen["llama_context"] - first_seen["llama_model_loader"]) * 1e3}


def memory(options: argparse.Namespace, side: Side) -> dict[str, float]:
    """Resident memory at three points of a run of many graphs."""
    tokens = 100
    command = bench_command(options, 0, tokens, options.graphs // tokens) + ["--progress"]
    process = side.start(["sh", "-c", 'echo $$ >&2; exec "$@"', "sh", *command],
                         subprocess.DEVNULL, subprocess.PIPE)
    assert process.stderr
    status = Path(f"/proc/{int(process.stderr.readline())}/status")
    runs, figures = options.graphs // tokens, {}
    points = {max(runs * percent // 100, 1): percent for percent in (10, 50, 95)}
    for line in process.stderr:
        run = int(line.split()[-1].split("/")[0]) if "generation run " in line[-40:] \
            and "warmup" not in line else 0
        if run in points:
            fields = dict(row.split(":", 1) for row in status.read_text().splitlines())
            figures[f"MB at {points[run]}%"] = int(fields["VmRSS"].split()[0]) * 1024 / MB
    side.finish(process)
    return {**figures, "output, MB": side.output.stat().st_size / MB if side.output else 0}


MEASURES: dict[str, Callable[[argparse.Namespace, Side], dict[str, float]]] = {
    "speed": speed, "load": load, "memory": memory}


def show(results: dict[str, list[dict[str, float]]]) -> None:
    for figure in results["plain"][0]:
        plain = statistics.median(run[figure] for run in results["plain"])
        for name, runs in results.items():
            values = [run[figure] for run in runs]
            value = statistics.median(values)
            against = "" if name == "plain" or not plain else \
                f"{value - plain:+.1f} MB" if figure.startswith("MB") else f"{value / plain:.3f}x"
            if value:
                print(f"{figure:12} {name:15} {value:10.2f} {against:>10}   "
                      f"({min(values):.2f} to {max(values):.2f} in {len(values)})", flush=True)


def compare(options: argparse.Namespace, sides: list[Side], measure: str,
            rounds: int) -> dict[str, list[dict[str, float]]]:
    results: dict[str, list[dict[str, float]]] = {side.name: [] for side in sides}
    for number in range(rounds):
        for side in sides[::-1] if number % 2 else sides:
            results[side.name].append(MEASURES[measure](options, side))
    show(results)
    return results


def warm_up(options: argparse.Namespace, side: Side) -> None:
    """So that the first side does not pay for compiling shaders and reading the model."""
    command = bench_command(options, options.prompt, 1, 1)
    side.finish(side.start(command, subprocess.DEVNULL, subprocess.DEVNULL))


def resident(process: int) -> int:
    """The bytes of a process and all below it. What they share counts for each."""
    parents, pages = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rsplit(")", 1)[1].split()
        except (OSError, IndexError):
            continue
        parents[int(stat.parent.name)], pages[int(stat.parent.name)] = int(fields[1]), int(fields[21])
    family = [process]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return sum(pages.get(member, 0) for member in family) * os.sysconf("SC_PAGE_SIZE")


def verdict(options: argparse.Namespace, trace: Path, label: str, *more: str) -> tuple[float, float]:
    """The seconds and the peak MB of a replay, which must be complete, exact and validated."""
    command = [options.unfuse, "replay", str(trace), "--json", "--ggml",
               str(Path(options.llama).resolve().parent), *more, *["--verbose"] * options.verbose]
    with tempfile.TemporaryFile() as output:
        started, peak = time.monotonic(), 0
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.05)
        seconds = time.monotonic() - started
        output.seek(0)
        text = output.read().decode()
    result = json.loads(text)
    # Up to 9222, llama.cpp's optimiser really misplaces the clearing of qwen35's state.
    kinds = {finding["kind"] for finding in result["findings"]}
    if process.returncode > 1 or result["inconclusive"] or kinds - {"reorder"} \
            or not result["validation"]["enabled"]:
        raise SystemExit(f"{text[:4000]}\n{command} does not give the expected verdict")
    print(f"verdict, {label:20} {seconds:6.1f} s {peak / MB:6.0f} MB   {result['examined']['units']} "
          f"groups in {result['examined']['graphs']} graphs, {result['reproduced']}, "
          f"finds {', '.join(kinds) or 'nothing'}", flush=True)
    return seconds, peak / MB


def make_trace(options: argparse.Namespace, model: Path, layers: int, width: int, tokens: int,
               runs: int) -> Path:
    """Makes the model and records it, which also compiles the shaders that it needs."""
    subprocess.run([sys.executable, Path(__file__).parents[1] / "make_model.py", "qwen35", model,
                    "--layers", str(layers), "--embd", str(width)], check=True)
    trace = model.with_suffix(".uft")
    side = recorder(options, "record", trace)
    own = argparse.Namespace(**{**vars(options), "model": str(model)})
    command = bench_command(own, options.prompt, tokens, runs)
    side.finish(side.start(command, subprocess.DEVNULL, subprocess.DEVNULL))
    return trace


def meets_targets(options: argparse.Namespace, folder: Path, plain: Side, record: Side) -> bool:
    options.model = str(folder / "standard.gguf")
    # The shallow model needs the same shaders as the large one.
    wide = [] if options.no_large else [("shallow", 2), ("large", 60)]
    with ThreadPoolExecutor(1) as beside:
        traces = beside.map(lambda model: make_trace(options, folder / f"{model[0]}.gguf", model[1],
                                                     4096, 32, 1), wide)
        standard = make_trace(options, Path(options.model), 24, 2048, options.tokens, 3)
        verdict(options, standard, "to compile shaders")
    # Writing the models out would disturb what follows.
    os.sync()
    runs = compare(options, [plain, record], "speed", 5)
    decode = {name: statistics.median(run["decode, ms"] for run in runs[name]) for name in runs}
    started = time.monotonic()
    subprocess.run([options.unfuse, "check", standard], capture_output=True, check=False)
    print(f"check, 1 GiB {time.monotonic() - started:.2f} s")
    seconds = statistics.median(verdict(options, standard, "1 GiB")[0] for _ in range(3))
    figures = [("decode under record", decode["record"] / decode["plain"], 1.02, "x"),
               ("verdict, 1 GiB", seconds, 10, " s")]
    if wide:
        shallow, large = traces
        verdict(options, shallow, "to compile shaders", "--jobs", "1")
        seconds, megabytes = verdict(options, large, "10 GiB")
        figures += [("verdict, 10 GiB", seconds, 60, " s"), ("its host memory", megabytes, 1000, " MB")]
    print()
    for name, value, limit, unit in figures:
        print(f"{name:20} {value:.4g}{unit}, at most {limit}{unit}: "
              f"{'met' if value <= limit else 'MISSED'}")
    return all(value <= limit for _, value, limit, _ in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--llama", required=True, help="the folder with llama-bench")
    parser.add_argument("--unfuse", default=str(Path(__file__).parents[2] / "build/bin/unfuse"))
    parser.add_argument("--measure", default="speed,load", help="of speed, load and memory")
    parser.add_argument("--sides", default="record,gfxreconstruct",
                        help="to set against plain: of record, last and gfxreconstruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--graphs", type=int, default=100000, help="for memory")
    parser.add_argument("--last", type=int, default=100, help="for the side 'last'")
    parser.add_argument("--trace", type=Path, help="keeps a trace of the speed run")
    parser.add_argument("--no-large", action="store_true", help="leaves out the 10 GiB model")
    parser.add_argument("--verbose", action="store_true", help="shows where verdicts spend time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        known = make_sides(options, Path(folder))
        if not options.model:
            sys.exit(0 if meets_targets(options, Path(folder), known["plain"], known["record"]) else 1)
        sides = [known[name] for name in ["plain", *options.sides.split(",")]]
        warm_up(options, sides[0])
        for measure in options.measure.split(","):
            compare(options, sides, measure, 1 if measure == "memory" else options.rounds)


if __name__ == "__main__":
    main()
