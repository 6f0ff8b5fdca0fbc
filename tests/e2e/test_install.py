"""The packages work outside the checkout, wherever they are put."""
import os
import re
import shlex
import shutil

import pytest

from harness import BUILD, ROOT, ggml_program, run

ODD_NAME = "моя папка 名"
ENGINE = """
#include <stdio.h>
#include <unfuse.h>
int main(void) { printf("recording %d", unfuse_recording()); }
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, check=0)
    return folder


@pytest.fixture(scope="module")
def prefix(packages):
    run("tar", "xf", *packages.glob("*.tar.gz"), "-C", packages, check=0)
    (unpacked,) = packages.glob("unfuse-*/")
    return unpacked.rename(packages / ODD_NAME)


@pytest.fixture(scope="module")
def usr(packages):
    run("dpkg-deb", "-x", *packages.glob("*.deb"), packages / "root", check=0)
    return packages / "root" / "usr"


def options_by_command(prefix):
    def section(title, *words):
        text = run(prefix / "bin/unfuse", *words, "--help", check=0).stdout
        return text.split(f"\n{title}:\n")[1].split("\n\n")[0]

    commands = re.findall(r"^  (\w+)", section("commands"), re.M)
    assert {"record", "info", "check", "replay"} <= set(commands)
    return {c: re.findall(r"^  (?:-., )?(--[\w-]+)", section("options", c), re.M) for c in commands}


@pytest.mark.parametrize("tree", ["prefix", "usr"])
def test_the_main_job_runs_from_a_package(tree, request, tmp_path):
    folder = tmp_path / ODD_NAME
    folder.mkdir()
    (folder / "link").symlink_to(request.getfixturevalue(tree) / "bin/unfuse")
    program = ggml_program("cases")
    run("./link", "record", "-o", "след 1.uft", "--", program, "residual", cwd=folder, check=0)
    assert "MUL_MAT+ADD" in run("./link", "info", "след 1.uft", cwd=folder, check=0).stdout
    assert "fusion-overlap" in run("./link", "check", "след 1.uft", cwd=folder, check=1).stdout
    assert "fusion-mismatch" in run("./link", "replay", "след 1.uft", cwd=folder, check=1).stdout
    run("zstd", "-t", folder / "след 1.uft", check=0)


def test_the_viewer_and_samples_are_installed(prefix, tmp_path):
    sample = min((prefix / "share/doc/unfuse/traces").glob("*.uft"))
    run(prefix / "bin/unfuse", "view", sample, "--png", tmp_path / "map.png", check=0)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_only_the_viewer_needs_more_than_the_c_library(packages, usr):
    depends = run("dpkg-deb", "-f", *packages.glob("*.deb"), "Depends", check=0).stdout
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", depends)
    programs = [p for p in usr.rglob("*") if p.is_file() and p.read_bytes().startswith(b"\x7fELF")]
    assert len(programs) >= 4
    for program in programs:
        assert os.fsencode(ROOT) + b"/" not in program.read_bytes(), program
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", program, check=0).stdout)
        others = [name for name in needed if not re.match(r"(libc|libm|ld-linux.*)\.so", name)]
        assert bool(others) == ("view" in program.name), (program, others)


def test_an_engine_links_through_cmake(prefix, tmp_path):
    (tmp_path / "engine.c").write_text(ENGINE)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(engine C)\n"
        "find_package(unfuse 0.1 REQUIRED)\nadd_executable(engine engine.c)\n"
        "target_link_libraries(engine PRIVATE unfuse::unfuse)\n")
    run("cmake", "-B", "b", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, check=0)
    run("cmake", "--build", "b", cwd=tmp_path, check=0)
    assert run(tmp_path / "b/engine", check=0).stdout == "recording 0"
    recorded = run(prefix / "bin/unfuse", "record", "--", "b/engine", cwd=tmp_path)
    assert recorded.stdout == "recording 1"


def test_an_engine_links_through_pkg_config(usr, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "unfuse",
                env={"PKG_CONFIG_PATH": usr / "lib/pkgconfig"}, check=0).stdout
    run("cc", "-x", "c", "-", "-o", tmp_path / "engine", *shlex.split(flags), input=ENGINE, check=0)
    assert run(tmp_path / "engine", check=0).stdout == "recording 0"


def test_the_man_page_has_every_option_and_example(prefix):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n",
               prefix / "share/man/man1/unfuse.1", check=0)
    assert page.stderr == ""
    for command, options in options_by_command(prefix).items():
        section = re.search(rf"^   {command}\n(.*?)^ {{0,3}}\S", page.stdout, re.M | re.S)[1]
        assert re.findall(r"^ {7}(?:-., )?(--[\w-]+)", section.split("Example:")[0], re.M) == options
        assert not re.search(r"^ {7}-.*   ", section, re.M)  # --help's columns are not copied
        for word in run(prefix / "bin/unfuse", command, "--help").stdout.split()[1:]:
            assert word in section or word in ("options:", "example:"), (command, word)


def test_completion_follows_the_help(prefix, tmp_path):
    def complete(*words):
        script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                  '_unfuse "$1" "${@: -1}" "${@: -2:1}"; printf "%s\\n" "${COMPREPLY[@]}"')
        done = run(shutil.which("bash"), "-c", script,
                   prefix / "share/bash-completion/completions/unfuse", prefix / "bin/unfuse",
                   *words, cwd=tmp_path, check=0)
        assert done.stderr == ""
        return [line for line in done.stdout.splitlines() if line]

    commands = options_by_command(prefix)
    assert complete("") == [*commands, "--help", "--version"]
    for command, options in commands.items():
        assert complete(command, "--") == options
    for name in ("a run.uft", "a.gguf", "a.txt"):
        (tmp_path / name).touch()
    assert complete("check", "--json", "a") == ["a run.uft"]
    assert complete("replay", "--model", "a") == ["a.gguf"]
    assert complete("replay", "--graphs", "") == []
    assert complete("record", "--data", "r") == complete("record", "--data", "=", "r") == ["refs"]
    assert "cmake" in complete("record", "--", "cmak")
