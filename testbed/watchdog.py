"""Stop a server, and remove its temporary folder, when the process that started it dies, even by SIGKILL.

The watchdog is a process that reads a pipe from its owner: the pipe ends when the owner does.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path


class Watchdog:
    def __init__(self, signal: int, remove: Path | None) -> None:
        # The watchdog gets a session of its own, so that Ctrl-C or a signal to the owner's group does not end it first.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(int(signal)), str(remove or "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, pid: int | None) -> None:
        """Name the server's process, or None once it has ended and its id may go to another."""
        assert self._process.stdin
        self._process.stdin.write(f"{pid or 0}\n".encode())

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


def _outlive_owner(signal: int, remove: str) -> None:
    pid = 0
    for line in sys.stdin:
        pid = int(line)
    if pid:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal)
            for _ in range(100):
                time.sleep(0.05)
                os.killpg(pid, 0)
    if remove:
        shutil.rmtree(remove, ignore_errors=True)


if __name__ == "__main__":
    _outlive_owner(int(sys.argv[1]), sys.argv[2])
