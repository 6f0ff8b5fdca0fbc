"""One rule for every file that a command writes, and nothing written that cannot be read."""
import concurrent.futures
import shutil

import pytest

from harness import ROOT, UNFUSE, ggml_program, record, unfuse, unfuse_json

SAMPLE = ROOT / "traces" / "reorder.uft"
WRITERS = {
    "record.uft": lambda out: ("record", "-o", out, "--", ggml_program("cases"), "guarded"),
    "reduce.uft": lambda out: ("reduce", SAMPLE, "-o", out),
    "shake.uft": lambda out: ("replay", SAMPLE, "--shake", 1, "--no-validation", "-o", out),
    "view.png": lambda out: ("view", SAMPLE, "--png", out, "--size", "640x480"),
    "export.c": lambda out: ("export", SAMPLE, "-o", out),
    "export.json": lambda out: ("export", SAMPLE, "-o", out),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_of_another_kind_is_not_replaced(tmp_path, name):
    out, link = tmp_path / name, tmp_path / f"link-{name}"
    link.symlink_to(out)
    other = b"my notes\n" if name.endswith(".uft") else SAMPLE.read_bytes()
    for content, path, said in [(b"GGUF\3\0\0\0" + bytes(64), out, "GGUF"), (other, link, "replace")]:
        out.write_bytes(content)
        assert said in unfuse(*WRITERS[name](path), check=2).stderr
        assert out.read_bytes() == content


@pytest.mark.parametrize("name", WRITERS)
def test_a_replaced_file_keeps_its_mode(tmp_path, name):
    out = tmp_path / name
    out.touch(0o600)
    for _ in ("empty", "of the same kind"):
        assert unfuse(*WRITERS[name](out)).returncode in (0, 1)
        assert out.stat().st_size and out.stat().st_mode & 0o777 == 0o600


def test_a_second_process_takes_a_free_name(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "run.2.uft")
    done = unfuse("record", "--", "sh", "-c", '"$0" guarded; "$0" guarded', ggml_program("cases"),
                  cwd=tmp_path, check=0)
    assert (tmp_path / "run.2.uft").read_bytes() == SAMPLE.read_bytes()
    assert "run.2.uft" not in done.stderr and "recorded run.3.uft" in done.stderr
    assert unfuse_json("info", tmp_path / "run.3.uft")["complete"]


def test_two_recordings_at_once_keep_both_traces(tmp_path):
    def start(case, other):
        script = f'touch {case}; until [ -e {other} ]; do sleep 0.05; done; exec "$0" {case}'
        unfuse("record", "--", "sh", "-c", script, program, cwd=tmp_path, check=0)

    program = ggml_program("cases")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(start, ("guarded", "reorder"), ("reorder", "guarded")))
    cases = [unfuse_json("info", trace)["command"][1] for trace in tmp_path.glob("*.uft")]
    assert sorted(cases) == ["guarded", "reorder"]


def test_a_name_that_another_run_is_writing_is_refused(tmp_path):
    from_inside = unfuse("record", "-o", "t.uft", "--", UNFUSE, *WRITERS["reduce.uft"]("./t.uft"),
                         cwd=tmp_path, check=2)
    assert "another unfuse is writing" in from_inside.stderr and not list(tmp_path.iterdir())


def test_a_reproducer_is_not_given_the_ending_of_cpp(tmp_path):
    assert "C++" in unfuse("export", SAMPLE, "-o", tmp_path / "X.C", check=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count, size", [(1_000_000, 64), (1_100_000, 4)])
def test_a_flood_of_uploads_leaves_a_trace_that_can_be_read(tmp_path, count, size):
    trace = record(tmp_path / "t.uft", [ggml_program("flood"), count, size])
    report = unfuse_json("check", trace, check=125)
    assert report["graphs"] == 1 and "the limit on" in report["inconclusive"][0]
