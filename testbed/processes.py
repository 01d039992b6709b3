"""A program that serves in the background, and does not outlive the process that started it."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from signal import Signals
from typing import Any, Self, TypeVar

from testbed.watchdog import Watchdog

_Sign = TypeVar("_Sign")
_PATIENCE_SECONDS = 180


class Process:
    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        ending: Signals = Signals.SIGKILL,
        temporary: Path | None = None,
        **options: Any,
    ) -> None:
        """`temporary` is a folder to remove if this process dies. The `options` are those of `Popen`."""
        self.log, self._ending = log, ending
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
            )
        self._watchdog = Watchdog(ending, temporary)
        self._watchdog.watch(self.process.pid)

    def wait_until(self, is_ready: Callable[[], _Sign], pause: float = 0.05) -> _Sign:
        """Calls `is_ready` until it gives a true value, and returns that value."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (sign := is_ready()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"The program did not start. {self.log} ends:\n{said}")
            time.sleep(pause)
        return sign

    def close(self) -> None:
        self.process.send_signal(self._ending)
        self.process.wait()
        self._watchdog.dismiss()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
