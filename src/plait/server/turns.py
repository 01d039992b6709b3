"""Lets only a few short statements run at once.

Threads that all have Python code to run lose much of their time in handing the interpreter's lock around. So statements
queue here. More are let in while the process has time to spare, and one that takes long stops counting.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator

from plait.cancellation import start_thread

_FEWEST = 2
_TICK_SECONDS, _LONG_TICKS = 0.01, 3
_BUSY = 0.7
"""The share of one core from which the process counts as busy."""


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[threading.Lock] = deque()
        self._ages: dict[threading.Lock, int] = {}
        """In ticks, of each statement that counts."""
        self._places, self._is_watched = _FEWEST, False

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        (turn := threading.Lock()).acquire()
        with self._lock:
            self._waiting.append(turn)
            self._admit()
            if self._waiting and not self._is_watched:
                start_thread(self._watch)
                self._is_watched = True
        turn.acquire()
        try:
            yield
        finally:
            with self._lock:
                self._ages.pop(turn, None)
                self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._ages) < self._places:
            self._ages[turn := self._waiting.popleft()] = 0
            turn.release()

    def _watch(self) -> None:
        while True:
            began, used = time.monotonic(), time.process_time()
            time.sleep(_TICK_SECONDS)
            with self._lock:
                # Waking late shows that other processes have the cores, so more threads would not help either.
                passed = time.monotonic() - began
                is_busy = time.process_time() - used > _BUSY * passed or passed > 1.2 * _TICK_SECONDS
                self._places = max(self._places - 1, _FEWEST) if is_busy else self._places + 1
                self._ages = {turn: age + 1 for turn, age in self._ages.items() if age < _LONG_TICKS}
                self._admit()
                if not self._waiting:
                    self._is_watched = False
                    return
