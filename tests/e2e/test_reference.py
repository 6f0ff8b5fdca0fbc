"""The reference agrees with ggml's CPU backend, op by op and type by type."""
import os
import re

import pytest

from harness import BUILD, RELEASES, ROOT, release, run

FULL = bool(os.environ.get("UNFUSE_FULL"))


def table(header, pattern):
    return set(re.findall(pattern, (ROOT / "core" / "graph" / header).read_text()))


@pytest.mark.parametrize("number", RELEASES if FULL else ["9222"])
def test_agrees_with_the_cpu_backend(number):
    seeds = 100 if FULL else 12
    done = run(BUILD / "tests" / "compare_reference", release(number), "CPU", seeds, check=0)
    compared = {(op, kind) for op, kind, count, *_ in map(str.split, done.stdout.splitlines())
                if int(count) == seeds}
    ops = table("ops.h", r'X\((\w+), +"\w*", +(?:ELEMENTWISE|ROWWISE|GENERAL)')
    weights = table("types.h", r'X\(\w+, +"(\w+)"') - {"f64", "i8", "i16", "i32", "i64"}
    # Older releases lack the delta net, or its snapshots.
    assert ops - {op for op, _ in compared} <= (set() if number == "9222" else {"GATED_DELTA_NET"})
    assert {(op, kind) for op in ("GET_ROWS", "MUL_MAT", "MUL_MAT_ID") for kind in weights} <= compared
