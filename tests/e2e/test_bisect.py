"""bisect on real faults of released llama.cpp, and `git bisect run` on replay's exit codes."""
import os
import re
import shutil

import pytest

from harness import (RELEASES, ROOT, STEADY, UNFUSE, llama_simple, nkvo_command, record,
                     record_case, release, run, unfuse, unfuse_json)

FULL = bool(os.environ.get("UNFUSE_FULL"))

# Appended to our norm kernel, whose work can be done twice without harm.
THREE_BITS = """
layout(constant_id = 100) const uint VARIANT = 0;
layout(constant_id = 101) const uint HARMLESS = 1;
layout(constant_id = 102) const uint WASTEFUL = 2;
layout(constant_id = 103) const uint BROKEN = 4;

void main()
{
    if ((VARIANT & BROKEN) != 0)
        return;
    for (uint i = 0; i < ((VARIANT & WASTEFUL) != 0 ? 500 : 1); i++) {
        normalise_once();
        memoryBarrierBuffer();
        barrier();
    }
}
"""


def bisect(*words, **more):
    return unfuse_json("bisect", "--no-validation", *words, **more)


@pytest.fixture(scope="module")
def l2(tmp_path_factory):
    return record_case(tmp_path_factory.mktemp("l2"), "l2", number="8224")


def test_builds_finds_the_fix_and_skips_what_cannot_run(l2, tmp_path):
    builds = [tmp_path, *(f"{release(number)}/" for number in RELEASES)]
    found = bisect(l2, "--builds", *builds, check=1)
    assert found["changed_at"] == f"{release('8606')}/"
    assert found["change"] == "better"
    assert [skipped["name"] for skipped in found["skipped"]] == [str(tmp_path)]
    assert found["findings"][0]["kind"] == "kernel-mismatch"
    assert {"name": "l2_norm_f32", "change": "changed"} in found["kernels"]
    assert not found["flaky"]


@pytest.mark.sanitize
def test_kernels_names_only_the_faulty_one(l2):
    found = bisect(l2, "--kernels", release("9222"), release("8224"), check=1)
    assert found["culprits"] == ["l2_norm_f32"]


def altered_release(folder, passes):
    """Release 9222 with other shaders for a large soft-max; see tests/ggml/altered.c."""
    lib, build = release() / "lib", folder / passes
    build.mkdir()
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f'-DPASSES="{passes}"', ROOT / "tests" / "ggml" / "altered.c",
        "-o", build / "libggml.so", "-Wl,--no-as-needed", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lggml",
        "-lggml-vulkan", check=0)
    return build


def test_kernels_are_exchanged_when_several_changed(tmp_path):
    found = bisect(record_case(tmp_path, "wide"), "--kernels", release(), altered_release(tmp_path, ".cw"), check=1)
    assert [kernel["name"] for kernel in found["kernels"]] == ["soft_max_large2_f32", "soft_max_large3_f32"]
    assert found["culprits"] == ["soft_max_large3_f32"] and found["exchanged"]


@pytest.mark.parametrize("mode", [["--builds"], ["--time", "--kernels"]], ids=["results", "time"])
def test_two_healthy_builds_give_no_culprit(l2, mode):
    for _ in range(20 if FULL else 1):
        found = bisect(l2, *mode, release("8606"), release("8646"))
        assert (found["changed_at"], found["culprits"], found["findings"]) == (None, [], [])


@pytest.mark.parametrize("case, switch", [
    ("reorder", "GGML_VK_DISABLE_GRAPH_OPTIMIZE"),
    *([("residual", "GGML_VK_DISABLE_FUSION"), ("nkvo", "GGML_VK_DISABLE_ASYNC")] if FULL else []),
])
def test_switches(tmp_path, case, switch):
    trace = record(tmp_path / "nkvo.uft", nkvo_command()) if case == "nkvo" else record_case(tmp_path, case)
    assert bisect(trace, "--switches", "--ggml", release(), check=1)["culprits"] == [switch]


def test_fusions_finds_one_site_among_fifty(tmp_path):
    trace = record_case(tmp_path, "fifty")
    found = bisect(trace, "--fusions", "--ggml", release(), check=1)
    assert found["site_count"] > 50
    (site,), nodes = found["sites"], found["findings"][0]["nodes"]
    assert (site["ops"], site["first"], site["last"]) == ("MUL_MAT+ADD", nodes[0]["index"], nodes[-1]["index"])
    assert len(found["culprits"]) == 1


def test_fusions_names_every_site_of_a_wrong_kernel_without_a_search(tmp_path):
    kernel = tmp_path / "wrong.comp"
    ours = (ROOT / "kernels" / "norm.comp").read_text()
    kernel.write_text(ours.replace("result_store(", "y *= 1.5; result_store("))
    found = bisect(record(tmp_path / "llama.uft", llama_simple("llama")), "--graphs", 1, "--fusions",
                   "--engine", "builtin", "--kernel", f"rms_norm+mul={kernel}", check=1)
    assert [site["ops"] for site in found["sites"]] == ["RMS_NORM+MUL"] * 5
    assert found["replays"] == 6


def test_variants_names_the_slow_bit_and_the_wrong_one(l2, tmp_path):
    kernel = tmp_path / "three_bits.comp"
    ours = (ROOT / "kernels" / "norm.comp").read_text()
    kernel.write_text(ours.replace("void main()", "void normalise_once()") + THREE_BITS)
    found = bisect(l2, "--variants", "--kernel", f"l2_norm={kernel}", env=STEADY, check=1)
    assert {bit["name"]: bit["effect"] for bit in found["bits"][1:]} == {"wasteful": "slower", "broken": "wrong"}
    assert sorted(found["culprits"]) == ["broken", "wasteful"]
    assert [mask["result"] for mask in found["masks"]] == ["right"] * 4 + ["wrong"] * 4
    assert found["best"] in (0, 1)


def test_a_fusion_that_does_its_work_many_times_over_is_slower(tmp_path):
    kernel = tmp_path / "wasteful.comp"
    ours = (ROOT / "kernels" / "norm.comp").read_text()
    kernel.write_text(ours.replace("void main()", "void normalise_once()") +
                      "void main() { for (uint i = 0; i < 30; i++) { normalise_once(); barrier(); } }")
    found = bisect(ROOT / "traces" / "chains.uft", "--fusions", "--time", "--engine", "builtin",
                   "--kernel", f"rms_norm+mul+add={kernel}", env=STEADY, check=1)
    assert "RMS_NORM+MUL+ADD" in found["culprits"] and found["findings"][0]["kind"] == "slowdown"


@pytest.mark.parametrize("words, message", [
    ([], "choose one"),
    (["--switches", "--fusions"], "choose one"),
    (["--switches"], "--ggml"),
    (["--fusions"], "--ggml"),
    (["--kernels", "."], "two builds"),
    (["--builds", "."], "two builds"),
    (["--builds", ".", "no-such-build"], "no-such-build"),
    (["--variants"], "no kernel that has variants"),
])
def test_bad_usage(l2, words, message):
    assert message in unfuse("bisect", l2, *words, check=2).stderr


def test_git_bisect_run_with_the_script_of_the_manual(l2, tmp_path):
    """Each commit's "build" links to a release. Commit 2 does not build, and 3 does not load."""
    manual = (ROOT / "docs" / "bisect.md").read_text()
    script = tmp_path / "try.sh"
    script.write_text(re.search(r"```sh\n(.*?)```", manual, re.S)[1].replace("cmake --build build -j", "test -e build"))
    script.chmod(0o755)
    repository = tmp_path / "repository"
    repository.mkdir()
    env = {"PATH": f"{UNFUSE.parent}:{os.environ['PATH']}", "GIT_CONFIG_GLOBAL": os.devnull}

    def git(*words, check=0):
        return run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words,
                   cwd=repository, env=env, check=check).stdout

    shutil.copy(l2, tmp_path / "bug.uft")
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "libggml.so").write_text("not a library")
    git("init")
    history = [release("9222"), release("8646"), "missing", broken, release("8606"),
               release("8224"), release("8224")]
    for number, target in enumerate(history):
        (repository / "build").unlink(missing_ok=True)
        (repository / "build").symlink_to(target)
        git("add", "build")
        git("commit", "--allow-empty", "-m", f"commit {number}")
    git("bisect", "start", "HEAD", "HEAD~6")
    git("bisect", "run", script)
    assert git("log", "-1", "--format=%s", "refs/bisect/bad").strip() == "commit 5"
    assert re.search(r"# skip: .* commit 3", git("bisect", "log"))

    (tmp_path / "bug.uft").unlink()
    git("bisect", "reset")
    git("bisect", "start", "HEAD", "HEAD~2")
    assert "first bad commit" not in git("bisect", "run", script, check=1)
