"""Every command on files that are no trace, and on traces whose content cannot be trusted."""
import json
import re

import pytest

from harness import BUILD, ROOT, record_case, release, run, unfuse

GOLDEN = ROOT / "tests" / "golden" / "version-1.uft"
NAME = '\x1b[2J\u202e"*/\n#error out\n%n%s`<b>??/\\'
COMMANDS = [["info"], ["dump"], ["check"], ["replay"],
            ["bisect", "--fusions", "--engine", "builtin"],
            ["reduce", "-o", "out.uft"], ["export", "-o", "out.c"], ["export", "-o", "out.json"],
            ["view", "--png", "out.png"]]
each_command = pytest.mark.parametrize("words", COMMANDS, ids=" ".join)


def assert_is_text(output):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f\u202e]|^#error", output, re.M), output


@pytest.fixture(scope="module")
def disguised(tmp_path_factory):
    """A real faulty trace, which names a library that leaves a mark if it is ever loaded."""
    folder = tmp_path_factory.mktemp("stranger")
    bait, mark, trace = folder / "bait.so", folder / "loaded", folder / "disguised.uft"
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", bait, check=0, input=f"""#include <stdio.h>
        __attribute__((constructor)) static void mark(void) {{ fclose(fopen("{mark}", "w")); }}""")
    run("true", env={"LD_PRELOAD": bait}, check=0)
    mark.unlink()
    run(BUILD / "tests" / "disguise", record_case(folder, "residual"), trace, NAME, bait, check=0)
    return trace, mark


@each_command
@pytest.mark.sanitize
def test_a_wrong_file_is_named_and_no_output_is_touched(words, tmp_path):
    (tmp_path / "model.uft").write_bytes(b"GGUF\3\0\0\0" + bytes(16))
    (tmp_path / "crlf.uft").write_bytes(GOLDEN.read_bytes().replace(b"\n", b"\r\n"))
    kept = {"uft": GOLDEN.read_bytes(), "png": b"\x89PNG kept"}.get(words[-1][-3:], b"kept")
    (tmp_path / words[-1]).write_bytes(kept)
    for name, cause in (("model.uft", "GGUF model"), ("crlf.uft", "line ends")):
        assert cause in unfuse(words[0], name, *words[1:], cwd=tmp_path, check=2).stderr
    assert (tmp_path / words[-1]).read_bytes() == kept


@each_command
@pytest.mark.sanitize
def test_a_valid_trace_that_means_nothing_is_survived(words, tmp_path):
    done = unfuse(words[0], GOLDEN, *words[1:], cwd=tmp_path)
    assert done.returncode in (0, 1, 2, 125) and "Sanitizer" not in done.stderr, done.stderr
    assert "runtime error" not in done.stderr
    assert done.returncode < 2 or done.stderr.startswith("unfuse: ")


@pytest.mark.parametrize("command, status", [("info", 0), ("dump", 0), ("check", 1), ("replay", 1)])
def test_names_stay_text_and_nothing_is_loaded(command, status, disguised):
    trace, mark = disguised
    text = unfuse(command, trace, check=status)
    assert "\\x1b[2J" in text.stdout
    assert_is_text(text.stdout + text.stderr)
    options = ["--ggml", release()] if command == "replay" else []
    as_json = unfuse(command, "--json", trace, *options, check=status)
    assert_is_text(as_json.stdout + as_json.stderr)
    assert "\\u001b" not in json.dumps(json.loads(as_json.stdout))
    assert not mark.exists()


def test_names_stay_text_in_exports(disguised, tmp_path):
    trace, mark = disguised
    unfuse("export", trace, "-o", "timeline.json", cwd=tmp_path, check=0)
    assert "x1b[2J" in json.dumps(json.loads((tmp_path / "timeline.json").read_text()))
    unfuse("export", trace, "-o", "repro.c", cwd=tmp_path, check=0)
    source = (tmp_path / "repro.c").read_text()
    assert_is_text(source)
    assert not re.search(r"setenv\(\"(LD_|GGML_BACKEND_PATH)", source)
    run("cc", "-std=c11", "-D_GNU_SOURCE", "-fsyntax-only", "-Werror=format", "-Werror=trigraphs",
        f"-I{release()}/include", tmp_path / "repro.c", check=0)
    assert not mark.exists()
