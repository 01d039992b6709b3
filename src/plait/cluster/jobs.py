"""The work that a worker does for a client, and what it has to tell about it.

A client need have no route to a worker, nor a worker to a client. So the client *follows* each job, by asking for its
news again and again through the scheduler. A job that nobody asks about is cancelled.
"""

import asyncio
import contextlib
import pickle
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from plait import errors
from plait.cancellation import Cancellation
from plait.cluster.inbox import Inbox

_WINDOW_BYTES = 4 << 20
_QUIET_SECONDS = 0.25
"""How long the client's poll waits for news."""
_LINGER_SECONDS = 0.02
"""The end often follows the first rows closely, and then saves a round trip."""


@dataclass(frozen=True)
class End:
    """A job's last news."""

    value: object = None
    error: errors.Error | None = None


class Job:
    def __init__(self, name: str) -> None:
        """On the event loop."""
        self.name, self.cancellation = name, Cancellation()
        self.inbox: Future[Inbox | None] = Future()
        self.status: Callable[[], object] | None = None
        """Gives the status that is sent with every answer to the client."""
        self.is_begun = self.has_ended = False
        self._loop = asyncio.get_running_loop()
        self.asked_at = self._loop.time()
        self._changed = threading.Condition()
        self._news: deque[tuple[bytes, bool]] = deque()
        self._size = 0
        self._is_urgent, self._is_ripe = asyncio.Event(), asyncio.Event()

    def tell(self, news: object) -> None:
        """Queues news for the next answer to the client."""
        self._add(pickle.dumps(news), is_rows=False)

    def give(self, rows: object) -> int:
        """Waits while the client is behind. Returns the bytes that it will be sent."""
        packed = pickle.dumps(rows)
        with self._changed:
            self.cancellation.wait_for(self._changed, lambda: self._size < _WINDOW_BYTES)
            self._add(packed, is_rows=True)
            self._signal(is_ripe=self._size >= _WINDOW_BYTES // 4)
        return len(packed)

    def end(self, end: End) -> None:
        packed = pickle.dumps(end)
        if not self.inbox.done():
            self.inbox.set_result(None)
        with self._changed:
            if end.error is not None:
                self._news = deque(each for each in self._news if not each[1])
            self._add(packed, is_rows=False)
            self.has_ended = True
            self._signal(is_ripe=True)

    async def news(self) -> tuple[list[bytes], bool]:
        """The news since the last call, and whether the job has ended."""
        for event, seconds in ((self._is_urgent, _QUIET_SECONDS), (self._is_ripe, _LINGER_SECONDS)):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), seconds)
        with self._changed:
            news, self._news, self._size = [packed for packed, _ in self._news], deque(), 0
            self._is_urgent.clear()
            self._is_ripe.clear()
            self._changed.notify_all()
            return ([pickle.dumps(self.status()), *news] if self.status else news), self.has_ended

    def _add(self, packed: bytes, *, is_rows: bool) -> None:
        with self._changed:
            self._news.append((packed, is_rows))
            self._size += len(packed) * is_rows

    def _signal(self, *, is_ripe: bool) -> None:
        def signal() -> None:
            self._is_urgent.set()
            if is_ripe:
                self._is_ripe.set()

        # A worker that is shutting down may have no loop any more.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(signal)
