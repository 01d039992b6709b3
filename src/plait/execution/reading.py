"""One query's sessions on one source, all on one snapshot."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.cancellation import POLL_SECONDS, Cancellation, at_once
from plait.catalog.source import Source
from plait.execution.stopwatch import Stopwatch
from plait.sources.session import Session, Warn

Deliver = Callable[[int, pa.RecordBatch], None]
"""Takes a batch, with the number of the piece that it belongs to."""
_MEMORY_PER_PIECE = 200_000_000
"""A piece that is being read is held as it came, while it is decoded, and as a batch."""


class Reading:
    """One session is reserved from the start. Others join if the source can share its snapshot and has slots to spare;
    otherwise the fetches take turns. The snapshot is given up when the last fetch ends."""

    def __init__(self, source: Source, fetches: int, memory_limit: int, cancellation: Cancellation) -> None:
        self._pool, self._most = source.pool, source.config.max_connections
        self._most_pieces = max(min(self._most, memory_limit // _MEMORY_PER_PIECE), 1)
        self._cancellation, self._unfinished = cancellation, fetches
        self._changed = threading.Condition()
        self._sessions: list[Session] = []
        self._idle: list[Session] = []
        self._stops = contextlib.ExitStack()
        self._snapshot: str | None = None
        self._has_begun, self._may_grow = False, True
        self._pool.reserve(cancellation)
        self._is_reserved = True

    def is_wanted_elsewhere(self) -> bool:
        return self._pool.waiting > 0

    def fetch(self, query: Select | None, deliver: Deliver, warn: Warn, stopwatch: Stopwatch) -> None:
        """None stands for a fetch that need not run. The wait for a session is not timed."""
        if query is not None:
            session = self._take()
            with stopwatch.running():
                pieces = deque(enumerate(session.split(query)))
                if len(pieces) > 1 and self._most_pieces > 1:
                    self._snapshot = self._snapshot or session.share()
                helpers = [None] * (min(len(pieces), self._most_pieces) - 1 if self._snapshot else 0)
                at_once(lambda given: self._read(given, pieces, deliver, warn), [session, *helpers])
        with self._changed:
            self._unfinished -= 1
            is_last = not self._unfinished
        if is_last:
            self.close()

    def close(self) -> None:
        with self._changed:
            sessions, self._sessions = self._sessions, []
            is_reserved, self._is_reserved = self._is_reserved, False
            stops = self._stops.pop_all()
        stops.close()
        if is_reserved:
            self._pool.release(None)
        for session in sessions:
            is_sound = False
            with contextlib.suppress(errors.Error):
                if self._cancellation.reason is None:
                    session.end()
                    is_sound = True
            self._pool.release(session, reusable=is_sound)

    def _read(self, session: Session | None, pieces: deque[tuple[int, Select]], deliver: Deliver, warn: Warn) -> None:
        try:
            session = session or self._take_if(lambda: bool(pieces))
            while session is not None:
                with self._changed:
                    if not pieces:
                        self._idle.append(session)
                        self._changed.notify_all()
                        return
                    number, piece = pieces.popleft()
                with contextlib.closing(session.read(piece, warn)) as batches:
                    for batch in batches:
                        self._cancellation.check()
                        deliver(number, batch)
        except BaseException as error:
            self._cancellation.cancel(error)
            raise

    def _take(self) -> Session:
        with self._changed:
            is_first, self._has_begun = not self._has_begun, True
        if not is_first:
            session = self._take_if(lambda: True)
            assert session is not None
            return session
        self._is_reserved = False
        session = self._join()
        if self._unfinished > 1 and self._most > 1:
            self._snapshot = session.share()
            with self._changed:
                self._changed.notify_all()
        return session

    def _take_if(self, is_needed: Callable[[], bool]) -> Session | None:
        while True:
            with self._changed:
                self._cancellation.check()
                if not is_needed():
                    return None
                if self._idle:
                    return self._idle.pop()
                if not (self._snapshot and self._may_grow and self._pool.reserve_spare()):
                    self._changed.wait(POLL_SECONDS)
                    continue
            try:
                return self._join()
            except errors.OperationalError:
                # The server may have no connection left, and one is enough.
                self._may_grow = False

    def _join(self) -> Session:
        """Open the session of a reserved slot."""
        try:
            session = self._pool.open()
        except BaseException:
            self._pool.release(None)
            raise
        with self._changed:
            self._sessions.append(session)
            self._stops.enter_context(self._cancellation.calling(session.cancel))
        session.begin(self._snapshot)
        return session
