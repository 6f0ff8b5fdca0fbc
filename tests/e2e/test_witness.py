"""What reaches the driver with and without `record`, by the log of tests/layer/witness.c."""
import pytest

from harness import NEWEST, UNFUSE, generate, ggml_program, run, unfuse_json


def witnessed(log, *command, **env):
    run(*command, env={"TEST_LAYER_LOG": log, **env}, check=0)
    return log.read_text().splitlines()


def test_recording_changes_neither_layout_nor_dispatches(tmp_path):
    command, trace = generate("qwen3moe", NEWEST), tmp_path / "t.uft"
    plain = witnessed(tmp_path / "plain", *command)
    assert witnessed(tmp_path / "recorded", UNFUSE, "record", "-o", trace, "--", *command) == plain
    assert len(plain) == unfuse_json("info", trace)["dispatches"] > 100

    # The witness can tell: without the optimiser, tensors lie elsewhere.
    other = witnessed(tmp_path / "other", *command, GGML_VK_DISABLE_GRAPH_OPTIMIZE=1)
    assert {word for line in other for word in line.split() if "@" in word} != \
        {word for line in plain for word in line.split() if "@" in word}


@pytest.mark.parametrize("number", ["9222", NEWEST])  # with a new loader, and the system's
@pytest.mark.parametrize("markers", [None, 1])
def test_the_driver_gets_queue_labels_only_if_the_user_asks(tmp_path, markers, number):
    """ggml labels its queue without a lock, which can kill a program with two threads."""
    log = witnessed(tmp_path / "log", UNFUSE, "record", "-o", tmp_path / "t.uft", "--",
                    ggml_program("cases", number), "guarded", GGML_VK_DEBUG_MARKERS=markers)
    assert any(line.startswith("label") for line in log) == bool(markers)
