"""The one command that a reporter is asked to run."""
import harness
from harness import ggml_program, unfuse, unfuse_json


def test_a_race_is_named_with_its_workaround(tmp_path):
    unfuse("triage", "--", *harness.nkvo_command(), cwd=tmp_path, check=1)
    folder = tmp_path / "unfuse-report"
    assert {p.name for p in folder.iterdir()} == {"report.md", "small.uft", "repro.c", "picture.png"}
    report = (folder / "report.md").read_text()
    for text in ("host-race", "conv_states-0", "model.input_embed", "GGML_VK_DISABLE_ASYNC=1",
                 "**Device:**", "**Driver:**", "ggml 0.12.0", "None of your data"):
        assert text in report
    assert len(report) < 3000 and "hello" not in report and str(harness.CACHE) not in report
    assert unfuse_json("check", folder / "small.uft", check=1)["findings"][0]["kind"] == "host-race"
    assert (folder / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_a_healthy_run_says_what_was_ruled_out(tmp_path):
    command = ("triage", "-o", f"{tmp_path}/out/", "--", ggml_program("cases"), "guarded")
    unfuse(*command, check=0)
    report = (tmp_path / "out" / "report.md").read_text()
    assert "no fault found" in report and "Ruled out" in report and "bit for bit" in report
    assert "in use" in unfuse(*command, check=2).stderr
    assert (tmp_path / "out" / "report.md").read_text() == report


def test_a_command_without_graphs_is_an_error(tmp_path):
    assert "no graph" in unfuse("triage", "--", "true", cwd=tmp_path, check=2).stderr
    assert "cannot run" in unfuse("triage", "--", "./absent", cwd=tmp_path, check=2).stderr
    assert list(tmp_path.iterdir()) == []
