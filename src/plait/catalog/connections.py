"""The limits on connections, and the sessions that stand idle within them."""

import threading
from collections import Counter, deque

from plait.cancellation import Cancellation
from plait.sources.session import Session


class ConnectionSlots:
    """A slot is the right to one session. It is reserved first, so that connecting holds up nobody else."""

    def __init__(self, count: int) -> None:
        self.count = self.free = count
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        """The waiting threads, in order. Only the first is ever woken, because there may be a thousand."""

    @property
    def is_awaited(self) -> bool:
        return bool(self._queue)

    def reserve(self, cancellation: Cancellation, count: int = 1) -> None:
        """Wait until `count` slots can be taken together. Callers are served in the order in which they asked."""
        with self._lock:
            if not self._queue and self.free >= count:
                self.free -= count
                return
            self._queue.append(turn := threading.Event())
        try:
            with cancellation.calling(turn.set):
                while not self._takes(turn, count):
                    cancellation.check()
                    turn.wait()
        finally:
            with self._lock:
                self._queue.remove(turn)
                self._wake_first()

    def reserve_spare(self) -> bool:
        with self._lock:
            is_spare = self.free > 0 and not self._queue
            self.free -= is_spare
            return is_spare

    def release(self, count: int = 1) -> None:
        with self._lock:
            self.free += count
            self._wake_first()

    def _takes(self, turn: threading.Event, count: int) -> bool:
        with self._lock:
            turn.clear()
            is_served = self._queue[0] is turn and self.free >= count
            self.free -= count * is_served
            return is_served

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].set()


class Connections:
    """The sessions of all sources. Idle ones count towards the limit, and the oldest makes room for a new one."""

    def __init__(self, limit: int) -> None:
        self.slots = ConnectionSlots(limit)
        self._lock = threading.Lock()
        self._idle: list[tuple[object, Session]] = []
        self.in_use = Counter[object]()

    def take(self, owner: object) -> Session | None:
        """For a reserved slot: an idle session of this owner, or None after making room to open one."""
        with self._lock:
            self.in_use[owner] += 1
            for place in reversed(range(len(self._idle))):
                if self._idle[place][0] is owner:
                    return self._idle.pop(place)[1]
            if self.in_use.total() + len(self._idle) > self.slots.count:
                self._idle.pop(0)[1].close()
            return None

    def put_back(self, owner: object, session: Session | None) -> None:
        """Call this once for each `take`, with None if the session is closed or was never opened."""
        with self._lock:
            self.in_use[owner] -= 1
            if not self.in_use[owner]:
                del self.in_use[owner]
            if session is not None:
                self._idle.append((owner, session))

    def close(self, owner: object) -> None:
        with self._lock:
            for _, session in (each for each in self._idle if each[0] is owner):
                session.close()
            self._idle = [each for each in self._idle if each[0] is not owner]
