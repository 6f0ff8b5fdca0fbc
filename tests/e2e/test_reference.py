"""The reference agrees with ggml's CPU backend, op by op and type by type."""
import os
import re

import pytest

from harness import BUILD, NEWEST, RELEASES, ROOT, release, run

FULL = bool(os.environ.get("UNFUSE_FULL"))


def table(header, pattern):
    return set(re.findall(pattern, (ROOT / "core" / "graph" / header).read_text()))


@pytest.mark.parametrize("number", (*RELEASES, NEWEST) if FULL else ("9222", NEWEST))
def test_agrees_with_the_cpu_backend(number):
    seeds = 100 if FULL else 8
    done = run(BUILD / "tests" / "compare_reference", *["--latest"] * (number == NEWEST),
               release(number), "CPU", seeds, check=0)
    compared = {(op, kind) for op, kind, count, *_ in map(str.split, done.stdout.splitlines())
                if int(count) == seeds}
    ops = table("ops.h", r'X\((\w+), +"\w*", +(?:ELEMENTWISE|ROWWISE|GENERAL)')
    weights = table("types.h", r'X\(\w+, +"(\w+)"') - {"f64", "i8", "i16", "i32", "i64"}
    lacks = set() if number == NEWEST else {"SWIGLU_CLAMP", "q2_0", "f8_e4m3"}
    if number not in ("9222", NEWEST):
        lacks |= {"GATED_DELTA_NET", "q1_0"}  # the delta net, or its snapshots
    assert ops - {op for op, _ in compared} <= lacks
    assert {(op, kind) for op in ("GET_ROWS", "MUL_MAT", "MUL_MAT_ID")
            for kind in weights - lacks} <= compared


@pytest.mark.parametrize("op", ["FLASH_ATTN_EXT", "ROPE"])
def test_an_older_build_is_not_given_a_form_that_it_would_misread(op):
    done = run(BUILD / "tests" / "compare_reference", "--latest", release(), "CPU", 8, op, check=0)
    assert sum(int(line.split()[3]) for line in done.stdout.splitlines()) > 0
