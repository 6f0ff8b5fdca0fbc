"""The one command that a reporter is asked to run."""
import concurrent.futures

import pytest

import harness
from harness import ggml_program, unfuse, unfuse_json


def test_a_race_is_named_with_its_workaround(tmp_path):
    result = unfuse_json("triage", "--", *harness.nkvo_command(), cwd=tmp_path, check=1,
                         env={"GGML_SECRET_PATH": "/home/someone"})
    folder = tmp_path / "unfuse-report"
    assert {p.name for p in folder.iterdir()} == {"report.md", "small.uft", "repro.c", "picture.png"}
    report = (folder / "report.md").read_text()
    for text in ("host-race", "conv_states-0", "model.input_embed", "GGML_VK_DISABLE_ASYNC=1",
                 "**Device:**", "**Driver:**", "ggml 0.12.0", "None of your data"):
        assert text in report
    assert len(report) < 3000 and "hello" not in report and str(harness.CACHE) not in report
    assert report.startswith(
        "## The CPU overwrites 'model.input_embed' while its upload is still pending\n")
    for text in ("(qwen35, ", "q8_0", "-m ... -ngl 99 -nkvo -no-cnv --temp 0 -n 10 -c 256 -p ...",
                 "ggml_backend_sched_compute_splits in ggml/src/ggml-backend.cpp"):
        assert text in report
    assert "someone" not in report

    # The picture shows small.uft, so the text must number the nodes as that does.
    [drawn] = unfuse_json("check", folder / "small.uft", check=1)["findings"]
    [found] = result["findings"]
    assert drawn["kind"] == "host-race" and drawn["message"] in report
    assert found["nodes"] == drawn["nodes"] and found["component"] == "scheduler"
    assert result["verdict"] == "fault" and result["workaround"] == ["GGML_VK_DISABLE_ASYNC=1"]
    harness.follow(found["next"], tmp_path)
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


@pytest.mark.parametrize("script, said", [
    ('"$0" guarded; kill -ABRT $$', "died of SIGABRT"),
    ('"$0" guarded; exit 139', "failed with status 139"),
    ('"$0" guarded; ulimit -f 1; MESA_SHADER_CACHE_DISABLE=true "$0" guarded', "recording was lost"),
    ('"$0" guarded; "$0" guarded; echo > unfuse-report/run.2.uft', "cannot be read"),
])
def test_a_run_that_was_not_all_examined_is_inconclusive(tmp_path, script, said):
    result = unfuse_json("triage", "--", "sh", "-c", script, ggml_program("cases"), cwd=tmp_path,
                         check=125)
    assert result["verdict"] == "inconclusive" and result["findings"] == []
    assert any(said in line for line in result["unexamined"])
    report = (tmp_path / result["report"]).read_text()
    assert "inconclusive" in report.splitlines()[0] and said in report
    assert "no fault found" not in report and str(tmp_path) not in report


def test_two_runs_in_one_folder_keep_apart(tmp_path):
    def triage(case, other):
        script = f'touch {case}; until [ -e {other} ]; do sleep 0.05; done; exec "$0" {case}'
        return unfuse_json("triage", "--", "sh", "-c", script, program, cwd=tmp_path, check=None,
                           env={"GGML_VK_DISABLE_MMVQ": 1})

    program = ggml_program("cases")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        good, bad = pool.map(triage, ("guarded", "reorder"), ("reorder", "guarded"))
    assert (good["verdict"], bad["verdict"]) == ("clean", "fault")
    assert good["report"] != bad["report"] and good["overrides"] == ["GGML_VK_DISABLE_MMVQ=1"]
    assert "no fault found" in (tmp_path / good["report"]).read_text()


def test_no_switch_gets_the_credit_for_a_crash_inside_the_scheduler(tmp_path):
    result = unfuse_json("triage", "--", ggml_program("faults", "3.21.1"), "idle_experts",
                         cwd=tmp_path, env={"GGML_NO_BACKTRACE": 1}, check=1)
    [finding] = result["findings"]
    assert (finding["kind"], finding["component"], result["workaround"]) == ("crash", "scheduler", [])
