"""`unfuse view`: the picture as a file, and a real window under Xvfb."""
import contextlib
import os
import re
import shutil
import struct
import subprocess
import time
import zlib
from pathlib import Path

import pytest

from harness import BUILD, UNFUSE, run, unfuse

VIEWER = BUILD / "lib" / "unfuse" / "unfuse-view"
NO_BUS = {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}
HEADLESS = {**NO_BUS, "DISPLAY": None, "WAYLAND_DISPLAY": None, "XDG_RUNTIME_DIR": None, "SDL_VIDEODRIVER": None}
WIDTH, HEIGHT = 1280, 720
PATIENCE = 300  # seconds; only a failing test waits this long
RED = bytes([0xCF, 0x1F, 0x2E])

pytestmark = pytest.mark.skipif(not VIEWER.exists(), reason="built without the viewer")


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    run(BUILD / "tests" / "write_cases", cwd=folder, check=0)
    return folder


def png_size(path):
    data = path.read_bytes()
    assert data[:8] == b"\x89PNG\r\n\x1a\n" and data[12:16] == b"IHDR"
    assert struct.unpack(">I", data[29:33])[0] == zlib.crc32(data[12:29])
    return struct.unpack(">II", data[16:24])


def picture(trace, path, *options, check=0):
    return unfuse("view", trace, "--png", path, *options, env=HEADLESS, check=check)


@pytest.mark.sanitize
def test_png_needs_no_display_and_is_the_same_each_time(traces, tmp_path):
    for name in "ab":
        picture(traces / "residual.uft", tmp_path / name, "--size", "1280x720")
    assert png_size(tmp_path / "a") == (1280, 720)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def top_rows(path, count):
    """The first rows as the file has them, which is the same for the same pixels."""
    data, packed, at = path.read_bytes(), b"", 8
    while at < len(data):
        size, kind = struct.unpack(">I4s", data[at:at + 8])
        packed += data[at + 8:at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    return zlib.decompress(packed)[:count * (1 + 3 * png_size(path)[0])]


def test_png_shows_a_finding_however_late_it_comes(traces, tmp_path):
    """The rows above the map name the graph and give the finding's sentence."""
    rows = {}
    for name, options in {"first": [], "300": ["--graph", 300], "0": ["--graph", 0]}.items():
        picture(traces / "late.uft", tmp_path / name, "--size", "1024X600", *options)
        rows[name] = top_rows(tmp_path / name, 92)
    assert rows["first"] == rows["300"] != rows["0"]


def test_without_a_display_it_says_what_to_do(traces):
    assert "--png FILE" in unfuse("view", traces / "residual.uft", env=HEADLESS, check=2).stderr


@pytest.mark.parametrize("options, message", [
    (["--size", "big"], "--size takes WxH"),
    (["--size", "99999x720"], "--size takes WxH"),
    (["--scale", "nan"], "--scale takes a number"),
    (["--scale", "4"], "needs a --size of 2560x1600"),
    (["--graph", "7"], "graph 7"),
    (["--at", "1"], "such as 3:4096"),
    (["--at", "3:0"], "no tensor in buffer 3"),
    (["--report", "nowhere.json"], "nowhere.json"),
])
def test_bad_options_are_named(traces, tmp_path, options, message):
    assert message in picture(traces / "residual.uft", tmp_path / "a.png", *options, check=2).stderr
    assert not (tmp_path / "a.png").exists()


def test_damaged_traces_give_a_picture_or_a_reason(traces, tmp_path):
    whole, trace = (traces / "late.uft").read_bytes(), tmp_path / "damaged.uft"
    for content, status in [(b"", 2), (b"not a trace", 2), (whole[:len(whole) // 2], 0),
                            ((traces / "none.uft").read_bytes(), 0)]:
        trace.write_bytes(content)
        done = picture(trace, tmp_path / "a.png", "--size", "640x400", check=status)
        assert ("damaged.uft" in done.stderr) == bool(status)
    assert "would overwrite" in picture(trace, trace, check=2).stderr
    assert "no/a.png" in picture(trace, tmp_path / "no" / "a.png", check=2).stderr


def test_a_missing_viewer_is_explained(traces, tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(UNFUSE, tmp_path / "bin")
    assert "viewer is not installed" in run(alone, "view", traces / "residual.uft", check=125).stderr
    assert b"libSDL2" not in UNFUSE.read_bytes()


def test_a_missing_library_or_font_is_explained(traces, tmp_path):
    for part in UNFUSE, VIEWER:
        copy = tmp_path / part.relative_to(BUILD)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(part.read_bytes().replace(b"libSDL2_ttf-2.0.so.0", b"libSDL2_ttf-2.0.so.X"))
        copy.chmod(0o755)
    assert "needs SDL2" in run(tmp_path / "bin" / "unfuse", "view", traces / "residual.uft", check=125).stderr
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    done = unfuse("view", traces / "residual.uft", "--png", tmp_path / "a.png", check=125,
                  env={"FONTCONFIG_FILE": tmp_path / "fonts.conf"})
    assert "no usable font" in done.stderr


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    """The name of a private display, and the file that holds its pixels."""
    if not shutil.which("Xvfb") or not shutil.which("xdotool"):
        pytest.skip("needs Xvfb and xdotool")
    folder = tmp_path_factory.mktemp("screen")
    # On a busy machine a key can stay down for long enough to repeat.
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24",
                           "-nolisten", "tcp", "-noreset", "-nocursor", "-r", "-fbdir", folder],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{int(server.stdout.readline())}", folder / "Xvfb_screen0"
        server.terminate()


def eventually(question):
    deadline = time.monotonic() + PATIENCE
    while not (answer := question()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


class Window:
    """The viewer sets its title after each frame, so a title says that its frame is on the screen."""

    def __init__(self, screen):
        self.display, self.framebuffer = screen
        self.id = eventually(lambda: self.do("search", "--onlyvisible", "--name", " - unfuse$"))
        self.do("windowfocus", "--sync", self.id)

    def do(self, *words):
        return run("xdotool", *words, env={"DISPLAY": self.display}).stdout.strip()

    def shows(self, pattern):
        return eventually(lambda: re.search(pattern, self.do("getwindowname", self.id)))

    def nodes(self, such_that=lambda first, last: True):
        def ask():
            span = tuple(map(int, self.shows(r"nodes (\d+)-(\d+)").groups()))
            return span if such_that(*span) else None
        return eventually(ask)

    def pixels(self, left=0, top=0, right=WIDTH, bottom=HEIGHT):
        data = self.framebuffer.read_bytes()[-WIDTH * HEIGHT * 4:]
        return [data[(y * WIDTH + left) * 4:(y * WIDTH + right) * 4] for y in range(top, bottom)]

    def harm(self):
        """The middle of the lowest thick red line on the map."""
        rows = self.pixels(0, 0, 980, 590)
        for y in range(589, 120, -1):
            found = re.search(b"(?s)(%s.){100,}" % re.escape(RED[::-1]), rows[y])
            if found and found[0] in rows[y - 1]:
                return (found.start() + found.end()) // 8, y
        return None

    def wakeups(self):
        child = self.do("getwindowpid", self.id)
        return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", Path(f"/proc/{child}/status").read_text())))


@contextlib.contextmanager
def window(screen, trace, **settings):
    env = {**os.environ, **settings, "DISPLAY": screen[0], "SDL_VIDEODRIVER": "x11", **NO_BUS}
    # Where an earlier test left the pointer, it would bring up a preview in the first frame.
    run("xdotool", "mousemove", WIDTH - 100, 20, env={"DISPLAY": screen[0]}, check=0)
    with subprocess.Popen([UNFUSE, "view", trace, "--size", f"{WIDTH}x{HEIGHT}"], env=env,
                          start_new_session=True) as process:
        try:
            opened = Window(screen)
            yield opened
            opened.do("key", "Escape", "q")
            assert process.wait(PATIENCE) == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)


def test_quitting_succeeds_though_a_wake_up_is_still_on_its_way(screen, traces, tmp_path):
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", Path(__file__).with_name("late_wakeups.c"), "-o",
        tmp_path / "late.so", check=0)
    with window(screen, traces / "residual.uft", LD_PRELOAD=str(tmp_path / "late.so")) as w:
        w.do("key", "f")
        w.shows("nodes 0-41 - ")


def test_the_window_opens_on_the_finding_and_pins_what_is_clicked(screen, traces):
    with window(screen, traces / "residual.uft") as w:
        w.shows("graph 0, nodes 37-41, fusion-overlap - ")
        x, y = eventually(w.harm)
        quiet = w.pixels()
        w.do("mousemove", x, y - 8)
        eventually(lambda: w.pixels() != quiet)
        w.do("click", 1)
        w.shows(", overlap: harmful - ")
        w.do("mousemove", 120, y - 8, "click", 1)
        w.shows(", x - ")
        w.do("key", "r")
        w.shows(", product - ")
        w.do("key", "Escape", "u")
        w.shows("nodes 37-41, unfused, fusion-overlap - ")
        eventually(lambda: not w.harm())
        w.do("key", "u")
        eventually(lambda: w.harm() == (x, y))
        w.do("key", "f")
        w.shows("nodes 0-41 - ")
        w.do("mousemove", 1100, 140, "click", 1)
        w.shows("nodes 37-41, fusion-overlap - ")
        eventually(lambda: w.pixels() == quiet)
        w.do("key", "question")
        eventually(lambda: w.pixels() != quiet)


def test_zoom_drag_minimap_search_and_graphs(screen, traces):
    with window(screen, traces / "layers.uft") as w:
        w.shows("graph 0, nodes 0-999 - ")
        w.do("mousemove", 309, 300, "click", "--repeat", 8, "--delay", 5, 4)
        first, last = w.nodes(lambda first, last: last - first < 130)
        assert first < 250 < last
        w.do("mousemove", 800, 300, "mousedown", 1, "mousemove", 350, 300, "mouseup", 1)
        w.nodes(lambda now, _: abs(now - (first + last) / 2) < 3)
        w.do("mousemove", 970, 698, "click", 1)
        first, last = w.nodes(lambda _, last: last == 999)
        w.do("key", "bracketright")
        w.shows(f"graph 1, nodes {first}-999 - ")
        w.do("key", "g", "2", "Return")
        w.shows("graph 2,")
        w.do("key", "Home")
        w.shows("graph 0,")
        w.do("type", "/UP-17")
        w.do("key", "Return")
        w.shows(", up-17 - ")
        w.nodes(lambda first, last: first < 87 < last)


def test_linear_scale_live_bytes_and_history(screen, traces):
    with window(screen, traces / "layers.uft") as w:
        w.shows("graph 0, nodes 0-999 - ")
        w.do("key", "l")
        w.shows("nodes 0-999, linear - ")
        w.do("mousemove", 500, 588, "click", 1)
        w.shows(r"linear, live at node 4\d\d - ")
        w.do("type", "/up-17")
        w.do("key", "Return", "Escape")
        w.shows(", up-17 - ")
        # The list starts with the tenant before, and the third row is its reader.
        w.do("mousemove", 1100, 164, "click", 1)
        w.shows(", active-10 - ")
        w.nodes(lambda first, last: first < 53 < last)


def test_a_late_finding_appears_by_itself_and_then_the_window_sleeps(screen, traces):
    with window(screen, traces / "late.uft") as w:
        w.shows("graph 300, .*fusion-overlap")

        def sleeps():
            before = w.wakeups()
            time.sleep(0.5)
            return w.wakeups() == before
        eventually(sleeps)


def test_resizing_and_scaling_lay_the_picture_out_anew(screen, traces, tmp_path):
    with window(screen, traces / "residual.uft") as w:
        x, y = eventually(w.harm)
        w.do("windowsize", w.id, 1000, 600)
        eventually(lambda: (found := w.harm()) and found[0] < x - 50 and found[1] < y - 50)
    (tmp_path / "resources").write_text("Xft.dpi: 144\n")
    with window(screen, traces / "residual.uft", XENVIRONMENT=tmp_path / "resources") as w:
        eventually(lambda: w.pixels(600, 46, 601, 47)[0][:3] == bytes([0x30, 0x24, 0x1B]))
        w.do("key", "f")
        w.shows("nodes 0-41 - ")
        w.do("mousemove", 1100, 210, "click", 1)
        w.shows("fusion-overlap")
