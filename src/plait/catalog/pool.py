"""The sessions of one source, never more than its `max_connections`."""

import contextlib
import threading
from collections.abc import Iterator

from plait import errors
from plait.cancellation import POLL_SECONDS, Cancellation
from plait.sources.config import SourceConfig
from plait.sources.kinds import wrapper_for
from plait.sources.session import Session, Workspace


class Pool:
    """A slot is the right to one session. It is reserved first, so that connecting holds up nobody else."""

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._config, self._workspace = config, workspace
        self._connect = wrapper_for(config)
        self._changed = threading.Condition()
        self._free = config.max_connections
        self._idle: list[Session] = []
        self._closed = False
        self.waiting = 0
        """How many queries wait for a slot."""

    def reserve(self, cancellation: Cancellation) -> None:
        with self._changed:
            self.waiting += 1
            try:
                while not self._free:
                    cancellation.check()
                    self._changed.wait(POLL_SECONDS)
            finally:
                self.waiting -= 1
            self._free -= 1

    def reserve_spare(self) -> bool:
        with self._changed:
            is_spare = self._free > self.waiting
            self._free -= is_spare
            return is_spare

    def open(self) -> Session:
        """The session for a reserved slot."""
        while True:
            with self._changed:
                if self._closed:
                    raise self._config.error(errors.OperationalError, f'Source "{self._config.name}" was detached.')
                session = self._idle.pop() if self._idle else None
            if session is None:
                return self._connect(self._config, self._workspace)
            if session.is_usable():
                return session
            session.close()

    def release(self, session: Session | None, *, reusable: bool = False) -> None:
        """Give a slot back, with its session if one was opened."""
        with self._changed:
            if session is not None and reusable and not self._closed:
                self._idle.append(session)
                session = None
        if session is not None:
            session.close()
        with self._changed:
            self._free += 1
            self._changed.notify()

    @contextlib.contextmanager
    def session(self, cancellation: Cancellation) -> Iterator[Session]:
        self.reserve(cancellation)
        session, succeeded = None, False
        try:
            session = self.open()
            with cancellation.calling(session.cancel):
                yield session
            succeeded = cancellation.reason is None
        finally:
            self.release(session, reusable=succeeded)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            idle, self._idle = self._idle, []
        for session in idle:
            session.close()
