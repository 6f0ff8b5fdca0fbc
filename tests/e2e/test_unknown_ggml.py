"""A ggml that no release has been yet is recorded rightly or left alone, and never harmed."""
import pytest

from harness import ROOT, release, run, unfuse, unfuse_json

SOURCES = ROOT / "tests" / "ggml"
PRINTED = "20\n27\n29\n36\n12\n15\n12\n21\n"


def build(folder, change, *more):
    run("cc", "-shared", "-fPIC", "-O1", f"-D{change}", SOURCES / "made_up.c", *more, "-o",
        folder / "libggml-base.so", check=0)
    run("cc", f"-I{release()}/include", SOURCES / "made_up_user.c", f"-L{folder}", "-lggml-base",
        f"-Wl,-rpath,{folder}", "-o", folder / "program", check=0)
    assert run(folder / "program", check=0).stdout == PRINTED
    return folder / "program"


@pytest.mark.sanitize
@pytest.mark.parametrize("change, notes", [("INSERTED_SLOT", 1), ("REMOVED_SLOT", 0),
                                           ("EXTRA_ARGUMENT", 0), ("LONGER_TENSOR", 0)])
def test_a_change_that_can_be_followed(tmp_path, change, notes):
    trace = tmp_path / "t.uft"
    assert unfuse("record", "-o", trace, "--", build(tmp_path, change), check=0).stdout == PRINTED
    info = unfuse_json("info", trace)
    assert (info["graphs"], info["nodes"], len(info["notes"])) == (2, 4, notes)
    assert all("2 functions that unfuse does not know" in note for note in info["notes"])
    verdict = unfuse_json("replay", trace, "--ggml", release(), "--no-validation")
    assert (verdict["reproduced"], verdict["findings"]) == ("exact", [])


@pytest.mark.parametrize("change, cause", [
    ("MOVED_FIELD", "a tensor's sources"), ("MOVED_COUNTS", "a graph's use counts"),
    ("MOVED_ARGUMENT", "ggml_backend_tensor_set does not"),
    ("RIVAL_SLOT", "ggml_backend_tensor_set does not"),
    ("ggml_commit=renamed", "no function ggml_commit"),
    ("ggml_backend_event_wait=renamed", "no function ggml_backend_event_wait")])
def test_a_change_that_cannot(tmp_path, change, cause):
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", build(tmp_path, change), check=2)
    assert done.stdout == PRINTED and not (tmp_path / "t.uft").exists()
    last = done.stderr.splitlines()[-1]
    assert "libggml-base.so is not understood" in last and cause in last


def test_a_process_that_is_left_alone_is_named_beside_those_that_are_recorded(tmp_path):
    (tmp_path / "odd").mkdir()
    programs = build(tmp_path / "odd", "MOVED_FIELD"), build(tmp_path, "AS_IT_IS")
    done = unfuse("record", "-o", tmp_path / "t.uft", "--", "sh", "-c", '"$0" 2>/dev/null && "$1"',
                  *programs, check=0)
    assert done.stdout == PRINTED * 2
    assert "one process was not recorded" in done.stderr and "odd/libggml-base.so" in done.stderr
