"""skerry top, in a terminal."""
import fcntl
import os
import pty
import select
import struct
import termios

import pytest
from harness import LOAD, SKERRY, module, wait_for
from serving import BUDGET


class Top:
    def __init__(self, skerry):
        pyte = module("pyte")
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)
        self.ours, theirs = pty.openpty()
        self.resize(80, 24)
        self.run = skerry.spawn(SKERRY, "top", stdin=theirs, stdout=theirs,
                                env={**skerry.env, "TERM": "linux", "LC_ALL": "C.UTF-8"},
                                prepare=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        self.theirs = theirs

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def shows(self, *texts, row=slice(None)):
        """The first row that has them all."""
        def found():
            while select.select([self.ours], [], [], 0)[0]:
                self.stream.feed(os.read(self.ours, 65536))
            return [line for line in self.screen.display[row] if all(t in line for t in texts)]
        return wait_for(found)[0]

    def press(self, keys):
        os.write(self.ours, keys.encode())


def test_top_shows_the_queue_opens_a_log_and_cancels_through_a_resize(skerry, server):
    server.start(*BUDGET, "--nodes=2")
    server.submit("--name=hog", "-m128M", LOAD, "hog", 40, "hold", 600000)
    server.sh("printf 'said \\033[2J\\n'; echo warned >&2; sleep 600", "--name=日本語")
    server.submit("--each", skerry.write("list", "\n".join(f"t{n}" for n in range(40))), "true")
    top = Top(skerry)
    top.shows("memory [#", "160M of 512M granted")
    top.shows("n2", "up", "32M/256M")
    top.shows("running", " 40.", "M/128M", "hog/hog")
    top.shows("true/t0 x1", "memory: 256M asked")
    top.shows("WHY (26 more)")
    top.shows("q quit", row=slice(23, 24))
    top.press("jl")
    top.shows("said \\x1b[2J")
    top.shows("warned")
    top.press("q")
    for columns, lines in (20, 3), (120, 40):
        top.resize(columns, lines)
        top.shows("up, down", row=slice(lines - 1, lines))
    top.shows("WHY (10 more)")
    top.press("kcn" + "jc")
    top.shows("Cancel job 2")
    top.press("y")
    assert server.heard("finished")["job"] == 2
    server.restart()
    server.sh("sleep 600", "--name=later")
    top.shows("running", "later/later")
    top.press("q")
    assert top.run.finish().status == 0
    assert termios.tcgetattr(top.theirs)[3] & termios.ECHO


def test_top_tells_long_names_of_nodes_apart_and_says_when_it_stopped_counting(skerry, server):
    skerry.write("c.yaml", "nodes: [{name: a-long-named-worker-1, memory: 64M, cores: 1}]")
    server.start("--config=c.yaml").sh("sleep 600")
    server.submit("-m32M", "--each", skerry.write("list", "\n".join(map(str, range(300)))), "true")
    top = Top(skerry)
    top.shows("<amed-worker-1 up")
    top.shows("<rker-1 running")
    top.shows("WHY (at least 184 more)")
    top.press("q")
    assert top.run.finish().status == 0


@pytest.mark.parametrize("terminal", [True, False])
def test_top_works_on_a_foreground_run(skerry, terminal):
    run = skerry.start("-c0.5", "sh", "-c", "until [ -e go ]; do :; done")
    run.started()
    if terminal:
        top = Top(skerry)
        top.shows("running", "sh/sh")
    else:
        wait_for(lambda: skerry.tell(run, "top", "--json")["containers"][0]["used_cores"] > 0)
        assert "sh/sh" in skerry.tell(run, "top")
    skerry.write("go", "")
    assert run.finish().status == 0
    assert not terminal or "the run has ended" in top.run.finish().err
