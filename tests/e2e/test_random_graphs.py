"""Random graphs in real ggml, with the CPU backend's results as an independent verdict."""
import os

from harness import ggml_program, release, unfuse, unfuse_json

COUNT = 200 if os.environ.get("UNFUSE_FULL") else 30


def test_replay_misses_no_wrong_graph_and_measures_no_fault_in_a_right_one(tmp_path):
    trace = tmp_path / "random.uft"
    done = unfuse("record", "-o", trace, "--", ggml_program("random_graphs"), 1, COUNT, check=0)
    wrong = {2 * i + 1 for i, error in enumerate(done.stdout.split()) if not float(error) < 1e-6}
    verdict = unfuse_json("replay", trace, "--ggml", release(), "--no-validation", check=1)
    assert wrong and wrong <= {finding["graph"] for finding in verdict["findings"]}

    measured = [finding for finding in verdict["findings"] if finding["nmse"] > 0]
    assert measured
    # A wrong value can be overwritten before it is seen; then the commands must prove the fault.
    assert all(finding["graph"] in wrong or finding["cause"] for finding in measured)
