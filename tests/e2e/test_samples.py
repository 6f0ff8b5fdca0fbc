"""The committed samples are what traces/README.md says they are."""
import re
import shutil

import pytest

from harness import ROOT, follow, run, unfuse_json

FOLDER = ROOT / "traces"
README = (FOLDER / "README.md").read_text(encoding="utf-8")
TABLE = re.findall(r"^\| `(\S+\.uft)` \| .* \| `?([a-z-]+)`? \| `?([a-z-]+)`? \|$",
                   README, re.MULTILINE)


def verdict(command, trace, expected):
    """The first finding's kind. Each finding must say what to fix, and its next command must run."""
    report = unfuse_json(command, trace, check=int(expected != "none"), cwd=trace.parent)
    assert report["verdict"] == ("clean" if expected == "none" else "fault")
    for finding in report["findings"]:
        assert finding["component"] != "unknown" and "NONE" not in finding["title"]
    for line in {finding["next"] for finding in report["findings"]}:
        follow(line, trace.parent)
    return report["findings"][0]["kind"] if report["findings"] else "none"


def test_the_table_lists_every_sample():
    assert sorted(name for name, _, _ in TABLE) == sorted(path.name for path in FOLDER.glob("*.uft"))


@pytest.mark.parametrize("name, checked, replayed", TABLE)
def test_a_sample_gives_its_verdict(name, checked, replayed, tmp_path):
    info = unfuse_json("info", FOLDER / name)
    assert info["complete"] and info["unattributed"] == 0
    trace = shutil.copy(FOLDER / name, tmp_path / "it's $HOME; a *.uft")
    assert verdict("check", trace, checked) == checked
    assert verdict("replay", trace, replayed) == replayed


@pytest.mark.parametrize("name", [name for name, _, _ in TABLE])
def test_a_sample_holds_no_path_and_none_of_ggmls_shaders(name, tmp_path):
    run("zstd", "-dq", FOLDER / name, "-o", tmp_path / "plain", check=0)
    content = (tmp_path / "plain").read_bytes()
    assert not re.search(rb"/(tmp|opt|home|root|usr|var|bin|lib|build)/", content)
    staged = f"`{name}`" in README.split("## Staged")[1]
    assert (b"libggml" not in content) == staged
    assert (b"\x03\x02\x23\x07" in content) == staged  # SPIR-V
