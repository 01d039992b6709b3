"""The sessions of one source, never more than its `max_connections`."""

import contextlib
import time
from collections.abc import Callable, Iterator

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.connections import Connections, ConnectionSlots
from plait.catalog.federation import SourceEntry
from plait.sources.kinds import wrapper_for
from plait.sources.session import Session, Workspace

_NOTICED_SECONDS = 2
"""Only a failure that took longer makes the pool rest. A server that restarts may take a second to refuse."""
_REST_RATIO, _LONGEST_REST = 10, 60
"""After a slow failure to connect, the pool rests for this many times the wait, up to this many seconds."""
_TRUSTED_SECONDS = 2
"""After so long without use, a session must answer a ping before it gets a statement that has no time limit."""


class Pool:
    """A session needs one of `slots` and one of `total`, reserved in that order."""

    def __init__(self, entry: SourceEntry, workspace: Workspace, connections: Connections) -> None:
        self._entry, self._workspace, self._connections = entry, workspace, connections
        self.slots, self.total = ConnectionSlots(entry.written.max_connections), connections.slots
        self.connect: Callable[[], Session] = self._wrapped
        self._closed = False
        self._failure, self._rests_until, self._used_at = "", 0.0, 0.0

    @property
    def entry(self) -> SourceEntry:
        return self._entry

    @property
    def in_use(self) -> int:
        """How many sessions are at work. More slots may be reserved, as a query reserves one at every replica."""
        return self._connections.in_use[self]

    def open(self, *, is_doubted: bool = False) -> Session:
        """A session for a caller that has reserved the slots. If `is_doubted`, an idle one is pinged first."""
        if self._closed:
            raise errors.OperationalError(f'Source "{self._entry.name}" was detached.', self._entry.name)
        while (session := self._connections.take(self)) is not None:
            began = time.monotonic()
            try:
                if session.is_usable():
                    if is_doubted or began - self._used_at > _TRUSTED_SECONDS:
                        session.ping()
                    return session
            except errors.OperationalError as error:
                self._note_failure(error, began)
            self.put_back(session, is_reusable=False)
        try:
            return self._connect()
        except BaseException:
            self._connections.put_back(self, None)
            raise

    def put_back(self, session: Session, *, is_reusable: bool) -> None:
        if is_reusable:
            self._used_at = time.monotonic()
        else:
            session.close()
        self._connections.put_back(self, session if is_reusable else None)
        if self._closed:
            self._connections.close(self)

    @contextlib.contextmanager
    def session(self, cancellation: Cancellation) -> Iterator[Session]:
        with contextlib.ExitStack() as reserved:
            for slots in (self.slots, self.total):
                slots.reserve(cancellation)
                reserved.callback(slots.release)
            session, succeeded = self.open(), False
            try:
                with cancellation.calling(session.cancel):
                    yield session
                succeeded = cancellation.reason is None
            finally:
                self.put_back(session, is_reusable=succeeded)

    def forget_failure(self) -> None:
        self._rests_until = 0

    def close(self) -> None:
        self._closed = True
        self._connections.close(self)

    def _wrapped(self) -> Session:
        config = self._entry.config()
        return (self._entry.connect or wrapper_for(config))(config, self._workspace)

    def _connect(self) -> Session:
        if (began := time.monotonic()) < self._rests_until:
            rest = f"It is tried again in {self._rests_until - began:.0f} seconds, or after refresh()."
            raise errors.Unreachable(f"{self._failure} {rest}", self._entry.name)
        try:
            return self.connect()
        except errors.OperationalError as error:
            self._note_failure(error, began)
            raise errors.Unreachable(str(error), self._entry.name) from None

    def _note_failure(self, error: errors.Error, began: float) -> None:
        if (waited := time.monotonic() - began) > min(_NOTICED_SECONDS, self._entry.written.connect_timeout / 2):
            self._failure, self._rests_until = str(error), began + waited + min(waited * _REST_RATIO, _LONGEST_REST)
