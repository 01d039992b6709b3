"""Runs the command on a pseudo-terminal, and keeps the screen that a person would see."""

import contextlib
import os
import signal
import sys
import time

import pexpect
import pyte

UP, ENTER, TAB, CTRL_C, CTRL_D, CTRL_R, CTRL_U = "\x1b[A", "\r", "\t", "\x03", "\x04", "\x12", "\x15"


class Terminal:
    def __init__(self, *arguments, redirection="", lines=24, **variables):
        self.screen, self.output = pyte.Screen(80, lines), b""
        self._shown = [""] * lines
        self._stream = pyte.ByteStream(self.screen)
        inherited = {name: value for name, value in os.environ.items() if name not in _PERSONAL}
        self.process = pexpect.spawn(
            "sh",
            [
                "-c",
                f'{"" if "|" in redirection else "exec"} "$0" -m plait "$@" {redirection}',
                sys.executable,
                *arguments,
            ],
            dimensions=(lines, 80),
            env={**inherited, "TERM": "xterm", "XDG_STATE_HOME": os.path.abspath("state"), **variables},
            preexec_fn=_heed_signals,
        )
        self.process.delaybeforesend = None
        self.screen.write_process_input = self.process.send

    @property
    def lines(self):
        return "\n".join(self._shown).rstrip("\n").split("\n")

    @property
    def current_line(self):
        return self._shown[self.screen.cursor.y]

    def type(self, keys):
        self.process.send(keys)

    def wait(self, condition, seconds=40):
        """For a text to show, or a function to be true."""
        is_met = condition if callable(condition) else lambda: condition in "\n".join(self.lines)
        deadline = time.monotonic() + seconds
        while not is_met():
            is_open = self._read()
            assert (is_open and time.monotonic() < deadline) or is_met(), "\n".join([repr(condition), *self.lines])

    def prompt(self):
        self.wait(lambda: self.current_line == "plait>")

    def ask(self, keys, expected):
        """On a cleared screen."""
        self.clear()
        self.type(keys + ENTER)
        self.wait(expected)
        self.prompt()

    def clear(self):
        self.type(CTRL_U + "\x0c")
        self.wait(lambda: self.lines == ["plait>"])

    def status(self):
        deadline = time.monotonic() + 60
        while self._read():
            assert time.monotonic() < deadline, "\n".join(self.lines)
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    def _read(self):
        try:
            with contextlib.suppress(pexpect.TIMEOUT):
                self.output += (data := self.process.read_nonblocking(1 << 16, 0.05))
                self._stream.feed(data)
                # pyte's own `display` goes through every cell of the screen.
                while self.screen.dirty:
                    cells = self.screen.buffer[line := self.screen.dirty.pop()]
                    self._shown[line] = "".join(cells[at].data for at in range(max(cells, default=-1) + 1)).rstrip()
        except pexpect.EOF:
            return False
        return True


_PERSONAL = ("PAGER", "LESS", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")


def _heed_signals():
    """A test run in the background, or under nohup, inherits them ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
