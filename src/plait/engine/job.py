"""Runs a generator in its own thread, so that the caller only ever waits, and can always stop waiting."""

import copy
import os
import sys
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import takewhile
from typing import Any, Generic, TypeVar

from plait import errors, forking
from plait.cancellation import Cancellation, cancelled
from plait.sources.session import Warn

_AHEAD = 2
_CLEANUP_SECONDS = 0.5
"""How long after its failure a job is waited for. One that hangs on a silent server ends by itself."""
_CLOSING_SECONDS = 1.5
"""The process may end next, so a distant server gets time to hear that its statement should stop."""

Item = TypeVar("Item")
Work = Callable[[Cancellation, Warn], Generator[Item, None, None]]


class Job(Generic[Item]):
    """`timeout` counts the time that the caller spends waiting, not the pauses in which it handles rows."""

    def __init__(self, work: Work[Item], timeout: float | None) -> None:
        self._timeout = self._time_left = timeout
        self._cancellation = Cancellation()
        self._changed = threading.Condition()
        self._items: deque[Item] = deque()
        self._warnings: dict[tuple[str, type[errors.Warning]], bool] = {}
        self._failure: BaseException | None = None
        self._failed_at = 0.0
        self._process = os.getpid()
        self.has_ended = False
        self._thread = threading.Thread(target=self._produce, args=[work], name="plait", daemon=True)
        self._thread.start()

    def next(self) -> Item | None:
        """None after the last item. Once it has raised it always does, so a result is never just shorter."""
        if self._is_inherited:
            raise errors.InterfaceError(
                "This result belongs to the process from which this one was forked. Run the query again here."
            )
        try:
            item = self._wait()
            for warning in [warning for warning, is_told in list(self._warnings.items()) if not is_told]:
                self._warnings[warning] = True
                warnings.warn(*warning, stacklevel=_depth_of_caller())
        except BaseException:
            self.close()
            raise
        return item

    def cancel(self, reason: BaseException | None = None) -> None:
        """From any thread. A job that has already made all its items keeps them."""
        if not self.has_ended and not self._is_inherited:
            self._fail(reason or cancelled())

    def close(self, patience: float = _CLEANUP_SECONDS) -> None:
        if self._is_inherited:
            return
        self._fail(cancelled())
        if self._thread is not threading.current_thread():
            self._thread.join(max(self._failed_at + patience - time.monotonic(), 0))

    @property
    def _is_inherited(self) -> bool:
        """Whether this is a forked child, which has no thread for the job and must not touch its statements."""
        return os.getpid() != self._process

    def _fail(self, reason: BaseException) -> None:
        with self._changed:
            if self._failure is None:
                self._failure, self._failed_at = reason, time.monotonic()
            self._items.clear()
            self._changed.notify_all()
        self._cancellation.cancel(self._failure)

    def _wait(self) -> Item | None:
        began = time.monotonic()
        with self._changed:
            in_time = self._changed.wait_for(lambda: self._items or self.has_ended or self._failure, self._time_left)
        if self._time_left is not None:
            self._time_left = max(self._time_left - (time.monotonic() - began), 0)
        if not in_time:
            unit = "second" if self._timeout == 1 else "seconds"
            self.cancel(errors.OperationalError(f"The query timed out after {self._timeout:g} {unit}."))
        with self._changed:
            if self._failure is not None:
                # A copy, as a kept traceback would keep the caller's frames, and through them its connection, alive.
                raise copy.copy(self._failure) if isinstance(self._failure, errors.Error) else self._failure
            self._changed.notify_all()
            return self._items.popleft() if self._items else None

    def _produce(self, work: Work[Item]) -> None:
        try:
            with closing(work(self._cancellation, self._warn)) as items:
                for item in items:
                    with self._changed:
                        if self._failure is None:
                            self._items.append(item)
                            self._changed.notify_all()
                            self._changed.wait_for(lambda: len(self._items) < _AHEAD)
                        if self._failure is not None:
                            break
        except RecursionError:
            self._fail(errors.ProgrammingError("The query is nested too deeply."))
        except BaseException as error:
            self._fail(error)
        with self._changed:
            self.has_ended = True
            self._changed.notify_all()

    def _warn(self, warning: str | errors.Warning) -> None:
        self._warnings.setdefault((str(warning), errors.Warning if isinstance(warning, str) else type(warning)), False)


class Jobs:
    """The running jobs of a connection or of an engine."""

    def __init__(self) -> None:
        self._lock = forking.Lock()
        self.running: list[Job[Any]] = []
        self._is_closed = False

    def start(self, make: Callable[[], Job[Item]]) -> Job[Item]:
        with self._lock:
            if self._is_closed:
                raise _closed()
            job = make()
            self.running = [*(each for each in self.running if not each.has_ended), job]
        return job

    def cancel(self) -> None:
        for job in self.running:
            job.cancel()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for job in self.running:
            job.cancel(_closed())
        for job in [job for job in self.running if not job.has_ended]:
            job.close(_CLOSING_SECONDS)


def _closed() -> errors.InterfaceError:
    return errors.InterfaceError("The connection is closed.")


def _depth_of_caller() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("plait."), frames))
