"""Lets any thread stop all the work of one query, and runs that work in reused threads."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TypeVar

from plait import errors, forking

POLL_SECONDS = 0.05
"""How often a thread checks a condition that it waits for, where nothing signals a change."""
_IDLE_SECONDS = 2
"""How long a thread waits for more work before it ends."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Cancellation:
    """Keeps the first reason to stop, since any later failure is only a consequence of it."""

    def __init__(self) -> None:
        self.reason: BaseException | None = None
        self._lock = threading.Lock()
        self._stops: dict[object, Callable[[], object]] = {}
        self._stopped: dict[object, Future[object]] = {}

    def cancel(self, reason: BaseException | None = None) -> None:
        """Returns at once. Each callback runs in its own thread, so a silent server delays no other callback."""
        with self._lock:
            if self.reason is not None:
                return
            self.reason = reason or cancelled()
            self._stopped = {key: Future() for key in self._stops}
            stops = list(self._stops.items())
        for key, stop in reversed(stops):
            in_thread(stop).add_done_callback(self._stopped[key].set_result)

    def check(self) -> None:
        if self.reason is not None:
            raise self.reason

    @contextlib.contextmanager
    def at_checkpoints(self) -> Iterator[None]:
        """Lets each `checkpoint` stop the computation that this thread does inside the block."""
        token = _checked.set(self)
        try:
            yield
        finally:
            _checked.reset(token)

    def wait_for(self, changed: threading.Condition, is_ready: Callable[[], object]) -> None:
        """Like `changed.wait_for`, but it raises once the work is cancelled. It also notices an unsignalled change."""
        while not is_ready():
            self.check()
            changed.wait(POLL_SECONDS)

    @contextlib.contextmanager
    def failing(self) -> Iterator[None]:
        """An error inside the block cancels all other work of the query."""
        try:
            yield
        except BaseException as error:
            self.cancel(error)
            self.check()

    @contextlib.contextmanager
    def calling(self, stop: Callable[[], object]) -> Iterator[None]:
        """Call `stop` if the work inside is cancelled. The block does not end before that call has returned."""
        with self._lock:
            self.check()
            self._stops[key := object()] = stop
        try:
            yield
        finally:
            with self._lock:
                del self._stops[key]
            if key in self._stopped:
                self._stopped[key].result()


_checked: ContextVar[Cancellation | None] = ContextVar("checked", default=None)


def checkpoint() -> None:
    """Raise if the query that this thread is planning has been cancelled.

    The functions that walk trees call it. Every long stage of planning uses them, and so needs no argument for this.
    """
    if (cancellation := _checked.get()) is not None and cancellation.reason is not None:
        raise cancellation.reason


def cancelled() -> errors.Error:
    return errors.Cancelled()


_Mailbox = queue.SimpleQueue[Callable[[], None] | None]
_idle: list[_Mailbox] = []
"""One for each thread that waits for work. Whoever removes a mailbox from the list must put something into it."""
forking.on_fork(after_in_child=_idle.clear)


def start_thread(work: Callable[[], None]) -> None:
    """Run `work` at once in an idle thread, or in a new one. Waking a thread takes a tenth as long as starting one."""
    try:
        mailbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[mailbox := _Mailbox()], name="plait", daemon=True).start()
    mailbox.put(work)


def end_idle_threads() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().put(None)


def _serve(mailbox: _Mailbox) -> None:
    while True:
        try:
            work = mailbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            try:
                return _idle.remove(mailbox)
            except ValueError:
                work = mailbox.get()
        if work is None:
            return None
        work()
        # An idle thread must not keep the last query's objects alive.
        del work
        _idle.append(mailbox)


def in_thread(work: Callable[[], _Result]) -> Future[_Result]:
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        start_thread(run)
    except RuntimeError:
        # An interpreter that is exiting may start no thread, and open queries must still be stopped.
        run()
    return future


def at_once(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Call `work` on every item in parallel. It waits for all the calls, and then raises the first item's error."""
    if len(items) < 2:
        return [work(item) for item in items]
    futures = [in_thread(lambda item=item: work(item)) for item in items]  # type: ignore[misc]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]
