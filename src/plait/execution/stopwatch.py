"""Times a fetch for the cost model, allowing for whatever else this process fetched meanwhile."""

import contextlib
import threading
import time
from collections.abc import Iterator


class _SharedClock:
    """Runs at 1/n of real time while n fetches run: the slowest that they could be making each other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running, self._reading, self._read_at = 0, 0.0, 0.0

    def count(self, change: int) -> float:
        with self._lock:
            now = time.perf_counter()
            self._reading += (now - self._read_at) / self._running if self._running else 0
            self._running, self._read_at = self._running + change, now
            return self._reading


_CLOCK = _SharedClock()


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = self.fair_seconds = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        began, fair = time.perf_counter(), _CLOCK.count(1)
        try:
            yield
        finally:
            self.seconds, self.fair_seconds = time.perf_counter() - began, _CLOCK.count(-1) - fair
