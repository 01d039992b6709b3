"""One query's sessions on one source, all on one snapshot."""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.cancellation import POLL_SECONDS, Cancellation, at_once, in_thread
from plait.catalog.connections import ConnectionSlots
from plait.catalog.source import Source
from plait.sources.dialect import Dialect
from plait.sources.session import Session, Warn

Deliver = Callable[[int, pa.RecordBatch], None]
"""Takes a batch, with the number of the piece that it belongs to."""
Printed = tuple[Dialect, str]
"""The statement of a query, after the dialect that printed it."""
_MEMORY_PER_PIECE = 200_000_000
"""A piece that is being read is in memory three times: as bytes from the source, half decoded, and as a batch."""


class Permits:
    """The connections of `max_total_connections` that a query has reserved. It may also use any that are spare."""

    def __init__(self, total: ConnectionSlots, count: int, cancellation: Cancellation) -> None:
        total.reserve(cancellation, count)
        self._total, self._cancellation = total, cancellation
        self._changed = threading.Condition()
        self._turn = threading.Lock()
        self._reserved = self._free = count
        self.waiting = 0

    def take(self) -> Callable[[], None]:
        """Waits for a permit, and returns the function that releases it."""
        with self._changed:
            self.waiting += 1
        # A thousand fetches may wait, so only one at a time polls for a spare connection.
        with self._turn, self._changed:
            try:
                while not self._free:
                    if self._total.reserve_spare():
                        return self._release_spare
                    self._cancellation.check()
                    self._changed.wait(POLL_SECONDS)
            finally:
                self.waiting -= 1
            self._free -= 1
            return self._release

    def take_spare(self) -> Callable[[], None] | None:
        """A permit for a further session on a source, unless some source still waits for its first."""
        return self._release_spare if not self.waiting and self._total.reserve_spare() else None

    def close(self) -> None:
        with self._changed:
            reserved, self._reserved = self._reserved, 0
        if reserved:
            self._total.release(reserved)

    def _release(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify()

    def _release_spare(self) -> None:
        self._total.release()
        with self._changed:
            self._changed.notify()


class Reading:
    """One of the source's slots is reserved from the start. Further sessions join if the source can share its snapshot
    and has slots to spare; otherwise the fetches take turns. Each fetch that is still to come has a *claim*, and the
    snapshot ends with the last claim."""

    def __init__(self, source: Source, claims: int, memory_limit: int, cancellation: Cancellation) -> None:
        self._pool, self._most = source.pool, source.config.max_connections
        self._most_pieces = max(min(self._most, memory_limit // _MEMORY_PER_PIECE), 1)
        self._cancellation, self._claims = cancellation, claims
        self._changed = threading.Condition()
        self._idle: list[Session] = []
        self._open = contextlib.ExitStack()
        self._snapshot: str | None = None
        self._adopted: str | None = None
        self._failure: errors.Unreachable | None = None
        self._has_begun, self._may_grow = False, True
        self._pool.slots.reserve(cancellation)
        self._is_reserved = True

    def admit(self, permits: Permits, *, stands_by: bool, keeps_snapshot: bool, has_long_fetch: bool) -> None:
        """A source that `stands_by` may be claimed again, when another replica turns out to be down."""
        self._permits, self._stands_by, self._keeps_snapshot = permits, stands_by, keeps_snapshot
        self._has_long_fetch = has_long_fetch

    def is_wanted_elsewhere(self) -> bool:
        return self._is_reserved and (self._pool.slots.is_awaited or self._pool.total.is_awaited)

    def claim(self, count: int = 1) -> None:
        with self._changed:
            self._claims += count

    def unclaim(self, count: int = 1) -> None:
        with self._changed:
            self._claims -= count
            if self._claims or (self._stands_by and self._keeps_snapshot):
                return
            self._end()
        if not self._stands_by:
            self.close()

    @contextlib.contextmanager
    def session(self, _: Cancellation, *, is_doubted: bool = False) -> Iterator[Session]:
        """Lends a session for catalog queries. If none can be opened, the query may go on with another replica."""
        session = self._take(is_doubted)
        try:
            yield session
        finally:
            self._put_back(session)

    def adopt(self, snapshot: str) -> bool:
        """Begins on the snapshot that another worker of a cluster has shared, and tells whether that was possible."""
        self._adopted = snapshot
        with contextlib.suppress(errors.Unreachable), self.session(self._cancellation):
            return True
        return False

    def fetch(
        self,
        query: Select,
        reads: float,
        deliver: Deliver,
        warn: Warn,
        started: Callable[[], None],
        printed: Printed | None,
        ranges: Sequence[Select] | None = None,
    ) -> None:
        """`started` is called once the fetch has a session. `printed` is given if the query is all of its step."""
        session = self._take(is_doubted=False)
        started()
        pieces = deque(enumerate(ranges or session.split(query, reads)))
        if printed and len(pieces) == 1 and self._claims == 1 and not self._stands_by:
            # Another session of the source may have found other settings on the server, and so print otherwise.
            text = printed[1] if printed[0] is session.dialect else ""
            with self._cancellation.failing():
                self._deliver(session.read_last(query, warn, text), 0, deliver)
            self._put_back(session)
            return
        if len(pieces) > 1 and self._most_pieces > 1:
            self._snapshot = self._snapshot or session.share()
        helpers = [None] * (min(len(pieces), self._most_pieces) - 1 if self._snapshot else 0)
        at_once(lambda given: self._read(given, pieces, deliver, warn), [session, *helpers])

    def close(self) -> None:
        if not self._is_reserved and not self._has_begun:
            return
        with self._changed:
            self._end()
            is_reserved, self._is_reserved = self._is_reserved, False
        if is_reserved:
            self._pool.slots.release()

    def _end(self) -> None:
        self._idle, self._snapshot, self._has_begun = [], None, False
        self._open.close()

    def _read(self, session: Session | None, pieces: deque[tuple[int, Select]], deliver: Deliver, warn: Warn) -> None:
        with self._cancellation.failing():
            session = session or self._take_if(lambda: bool(pieces))
            while session is not None:
                with self._changed:
                    if not pieces:
                        self._put_back(session)
                        return
                    number, piece = pieces.popleft()
                self._deliver(session.read(piece, warn), number, deliver)

    def _deliver(self, batches: Generator[pa.RecordBatch, None, None], number: int, deliver: Deliver) -> None:
        with contextlib.closing(batches):
            for batch in batches:
                self._cancellation.check()
                deliver(number, batch)

    def _put_back(self, session: Session) -> None:
        with self._changed:
            self._idle.append(session)
            self._changed.notify_all()

    def _take(self, is_doubted: bool) -> Session:
        with self._changed:
            is_first, self._has_begun = not self._has_begun and self._failure is None, True
        if not is_first:
            session = self._take_if(lambda: True)
            assert session is not None
            return session
        try:
            with contextlib.ExitStack() as held:
                session = self._join(held, [self._permits.take()], self._adopted, is_doubted)
                with self._changed:
                    self._open.enter_context(held.pop_all())
            if self._claims > 1 and self._most > 1:
                if self._has_long_fetch:
                    session.prepare_sharing()
                self._snapshot = session.share()
            return session
        except errors.Unreachable as error:
            self._failure = error
            raise
        finally:
            with self._changed:
                self._changed.notify_all()

    def _take_if(self, is_needed: Callable[[], bool]) -> Session | None:
        """Waits for an idle session, and opens a further one meanwhile if it may. None once none is needed."""
        has_asked = False
        with self._changed:
            while True:
                self._cancellation.check()
                if self._failure is not None:
                    raise self._failure
                if not is_needed():
                    return None
                if self._idle:
                    return self._idle.pop()
                if self._snapshot and self._may_grow and not has_asked and (releases := self._spare_slots()):
                    has_asked = True
                    in_thread(functools.partial(self._grow, releases, self._snapshot))
                self._changed.wait(POLL_SECONDS)

    def _grow(self, releases: list[Callable[[], None]], snapshot: str) -> None:
        """Opens a further session. No fetch waits for it, as a pooler may queue it until the first one has ended."""
        with contextlib.ExitStack() as held:
            try:
                session = self._join(held, releases, snapshot, is_doubted=False)
            except errors.Error:
                # The server may have no connection left, and one is enough.
                self._may_grow = False
                return
            with self._changed:
                if self._snapshot == snapshot:
                    self._open.enter_context(held.pop_all())
                    self._put_back(session)

    def _spare_slots(self) -> list[Callable[[], None]]:
        """Reserves a slot and a permit if both are spare, and returns the functions that release them."""
        if not self._pool.slots.reserve_spare():
            return []
        if (release := self._permits.take_spare()) is None:
            self._pool.slots.release()
            return []
        return [self._pool.slots.release, release]

    def _join(
        self, held: contextlib.ExitStack, releases: list[Callable[[], None]], snapshot: str | None, is_doubted: bool
    ) -> Session:
        """Opens a session for the reserved slots, on the snapshot. Closing `held` ends the session and frees them."""
        for release in releases:
            held.callback(release)
        session = self._pool.open(is_doubted=is_doubted)
        held.callback(self._finish, session)
        held.enter_context(self._cancellation.calling(session.cancel))
        try:
            session.begin(snapshot)
            if snapshot is not None:
                # Only a round trip proves that a pooler has given it a server, and that it is on the snapshot.
                session.share()
        except errors.OperationalError as error:
            self._cancellation.check()
            raise errors.Unreachable(str(error), error.source) from None
        return session

    def _finish(self, session: Session) -> None:
        is_sound = False
        with contextlib.suppress(errors.Error):
            if self._cancellation.reason is None:
                session.end()
                is_sound = True
        self._pool.put_back(session, is_reusable=is_sound)
