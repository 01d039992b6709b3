"""Runs a generator in its own thread, so that the caller only ever waits, and can always stop waiting."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, TypeVar

from plait import errors
from plait.cancellation import Cancellation
from plait.sources.session import Warn

_AHEAD = 3
_CLEANUP_SECONDS = 1.0
"""How long a stopped job is waited for. One that is still connecting ends by itself."""

Item = TypeVar("Item")
Work = Callable[[Cancellation, Warn], Generator[Item, None, None]]


class Job(Generic[Item]):
    """`timeout` counts the time that the caller spends waiting, not the pauses in which it handles rows."""

    def __init__(self, work: Work[Item], timeout: float | None) -> None:
        self._timeout = self._time_left = timeout
        self._cancellation = Cancellation()
        self._changed = threading.Condition()
        self._items: deque[Item] = deque()
        self._warnings: dict[str, bool] = {}
        self._has_ended = self._is_stopped = False
        self._thread = threading.Thread(target=self._produce, args=[work], name="plait", daemon=True)
        self._thread.start()

    def next(self) -> Item | None:
        """None after the last item."""
        try:
            item = self._wait()
        except BaseException:
            self.close()
            raise
        for message in [message for message, is_told in list(self._warnings.items()) if not is_told]:
            self._warnings[message] = True
            warnings.warn(message, errors.Warning, stacklevel=4)
        return item

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def cancel(self, reason: BaseException | None = None) -> None:
        """From any thread. A job that has already made all its items keeps them."""
        if not self._has_ended:
            self._cancellation.cancel(reason)
            with self._changed:
                self._is_stopped = True
                self._changed.notify_all()

    def close(self) -> None:
        self.cancel()
        if self._thread is not threading.current_thread():
            self._thread.join(_CLEANUP_SECONDS)
        self._items.clear()

    def _wait(self) -> Item | None:
        began = time.monotonic()
        with self._changed:
            in_time = self._changed.wait_for(
                lambda: self._items or self._has_ended or self._is_stopped, self._time_left
            )
        if self._time_left is not None:
            self._time_left = max(self._time_left - (time.monotonic() - began), 0)
        if not in_time:
            self.cancel(errors.OperationalError(f"The query timed out after {self._timeout:g} seconds."))
        with self._changed:
            if self._is_stopped:
                self._cancellation.check()
            self._changed.notify_all()
            return self._items.popleft() if self._items else None

    def _produce(self, work: Work[Item]) -> None:
        try:
            with closing(work(self._cancellation, self._warn)) as items:
                for item in items:
                    with self._changed:
                        self._items.append(item)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: len(self._items) < _AHEAD or self._is_stopped)
                    self._cancellation.check()
        except RecursionError:
            self.cancel(errors.ProgrammingError("The query is nested too deeply."))
        except BaseException as error:
            self.cancel(error)
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _warn(self, message: str) -> None:
        self._warnings.setdefault(message, False)
