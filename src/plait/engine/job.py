"""Runs a generator in another thread, so that the caller only ever waits, and can always stop waiting.

A driver's call may block on a silent server, and Ctrl-C may interrupt the caller's thread at any line. Handing the work
to an idle thread keeps both away from the query, for some 20 microseconds.
"""

import contextlib
import copy
import functools
import os
import queue
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator
from itertools import takewhile
from typing import Any, Generic, TypeVar

from plait import errors, forking
from plait.cancellation import Cancellation, start_thread
from plait.sources.session import Warn

_CLEANUP_SECONDS = 0.5
"""How long the caller waits for a failed job to clean up. A job that hangs on a silent server ends later."""
_CLOSING_SECONDS = 1.5
"""The process may end next, so a distant server gets time to hear that its statement should stop."""

Item = TypeVar("Item")
Work = Callable[[Cancellation, Warn], Generator[Item, None, None]]
OnWarning = Callable[[errors.Warning], None]


class Job(Generic[Item]):
    """`timeout` counts the time that the caller spends waiting, not the pauses in which it handles rows."""

    def __init__(self, work: Work[Item], timeout: float | None, on_warning: OnWarning | None = None) -> None:
        self._on_warning = on_warning
        self._timeout = self._time_left = timeout
        self._cancellation = Cancellation()
        self._items = queue.SimpleQueue[Item | None]()
        """None follows the last item, or a failure."""
        self._room = queue.SimpleQueue[None]()
        """Gets an entry for each item that is taken. The producer stays at most two items ahead."""
        self._warnings: dict[tuple[str, type[errors.Warning]], bool] = {}
        self._failed_at = 0.0
        self._process, self._thread = os.getpid(), 0
        self.has_ended = False
        self._ended = queue.SimpleQueue[None]()
        start_thread(functools.partial(self._produce, work))

    def next(self) -> Item | None:
        """The next item, or None after the last. After a failure it always raises, so no result is cut short."""
        if self._is_inherited:
            raise errors.InterfaceError(
                "This result belongs to the process from which this one was forked. Run the query again here."
            )
        try:
            item = self._wait()
            for warning in [warning for warning, is_told in list(self._warnings.items()) if not is_told]:
                self._warnings[warning] = True
                if self._on_warning is None:
                    warnings.warn(*warning, stacklevel=_depth_of_caller())
                else:
                    self._on_warning(warning[1](warning[0]))
        except BaseException:
            self.close()
            raise
        return item

    def cancel(self, reason: BaseException | None = None) -> None:
        """From any thread. A job that has already made all its items keeps them."""
        if not self.has_ended and not self._is_inherited:
            self._fail(reason or errors.Cancelled())

    def close(self, patience: float = _CLEANUP_SECONDS) -> None:
        if self._is_inherited:
            return
        self._fail(errors.Cancelled())
        # The garbage collector may close a job from the job's own thread.
        if not self.has_ended and self._thread != threading.get_ident():
            with contextlib.suppress(queue.Empty):
                self._ended.put(self._ended.get(timeout=max(self._failed_at + patience - time.monotonic(), 0)))

    @property
    def _is_inherited(self) -> bool:
        """Whether this is a forked child, which has no thread for the job and must not touch its statements."""
        return os.getpid() != self._process

    def _fail(self, reason: BaseException) -> None:
        self._failed_at = self._failed_at or time.monotonic()
        self._cancellation.cancel(reason)
        with contextlib.suppress(queue.Empty):
            while True:
                self._items.get_nowait()
        self._items.put(None)
        self._room.put(None)

    def _wait(self) -> Item | None:
        began, item = time.monotonic(), None
        try:
            item = self._items.get(timeout=self._time_left)
        except queue.Empty:
            unit = "second" if self._timeout == 1 else "seconds"
            self._fail(errors.TimedOut(f"The query timed out after {self._timeout:g} {unit}."))
        if self._time_left is not None:
            self._time_left = max(self._time_left - (time.monotonic() - began), 0)
        (self._items if item is None else self._room).put(None)
        if (failure := self._cancellation.reason) is not None:
            # A copy, as a kept traceback would keep the caller's frames, and through them its connection, alive.
            raise copy.copy(failure) if isinstance(failure, errors.Error) else failure
        return item

    def _produce(self, work: Work[Item]) -> None:
        self._thread = threading.get_ident()
        try:
            with contextlib.closing(work(self._cancellation, self._warn)) as items:
                for place, item in enumerate(items):
                    self._items.put(item)
                    if place and self._cancellation.reason is None:
                        self._room.get()
                    if self._cancellation.reason is not None:
                        break
        except RecursionError:
            self._fail(errors.TooDeep())
        except BaseException as error:
            self._fail(error)
        self.has_ended = True
        self._items.put(None)
        self._ended.put(None)

    def _warn(self, warning: str | errors.Warning) -> None:
        self._warnings.setdefault((str(warning), errors.Warning if isinstance(warning, str) else type(warning)), False)


class Jobs:
    """The running jobs of a connection or of an engine."""

    def __init__(self) -> None:
        self._lock = forking.Lock()
        self.running: list[Job[Any]] = []
        self.is_closed = False

    def start(self, make: Callable[[], Job[Item]]) -> Job[Item]:
        with self._lock:
            if self.is_closed:
                raise _closed()
            job = make()
            self.running = [*(each for each in self.running if not each.has_ended), job]
        return job

    def cancel(self) -> None:
        for job in self.running:
            job.cancel()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
        for job in self.running:
            job.cancel(_closed())
        for job in [job for job in self.running if not job.has_ended]:
            job.close(_CLOSING_SECONDS)


def _closed() -> errors.InterfaceError:
    return errors.InterfaceError("The connection is closed.")


def _depth_of_caller() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("plait."), frames))
