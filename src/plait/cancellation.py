"""Lets any thread stop all the work of one query, and runs that work in threads."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

from plait import errors

POLL_SECONDS = 0.05
"""How often a wait that nothing can wake looks whether it should go on."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Cancellation:
    """The first reason to stop wins: what fails afterwards is only a consequence."""

    def __init__(self) -> None:
        self.reason: BaseException | None = None
        self._lock = threading.Lock()
        self._stops: list[Callable[[], object]] = []

    def cancel(self, reason: BaseException | None = None) -> None:
        with self._lock:
            if self.reason is not None:
                return
            self.reason = reason or errors.OperationalError("The query was cancelled.")
            stops = self._stops[::-1]
        # Last in, first out: the statements on the servers stop before the DuckDB that waits for them.
        for stop in stops:
            stop()

    def check(self) -> None:
        if self.reason is not None:
            raise self.reason

    @contextlib.contextmanager
    def calling(self, stop: Callable[[], object]) -> Iterator[None]:
        """Call `stop` if the work inside is cancelled."""
        with self._lock:
            self.check()
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)


def in_thread(work: Callable[[], _Result]) -> Future[_Result]:
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="plait", daemon=True).start()
    return future


def at_once(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`work` on every item in parallel. All of it has ended when the first item's error, if any, is raised."""
    if len(items) < 2:
        return [work(item) for item in items]
    futures = [in_thread(lambda item=item: work(item)) for item in items]  # type: ignore[misc]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]
