"""The base of the sessions that have no snapshot, and whose `statement_timeout` Plait must enforce itself."""

import contextlib
import threading
from collections.abc import Iterator

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.session import Session


class StoppableSession(Session):
    """A subclass lists, describes and reads, and says how a read is interrupted."""

    def __init__(self, config: SourceConfig) -> None:
        self.config = config
        self._stopped: str | None = None

    def cancel(self) -> None:
        self._stop("was cancelled")

    def is_usable(self) -> bool:
        return self._stopped is None

    def raise_if_stopped(self) -> None:
        if self._stopped is not None:
            message = f'The query on source "{self.config.name}" {self._stopped}.'
            raise self.config.error(errors.OperationalError, message)

    def _interrupt(self) -> None:
        """Stop the running read. It is called from another thread, and never raises."""
        raise NotImplementedError

    def _retire(self, reason: str = "was cancelled") -> None:
        self._stopped = self._stopped or reason

    def _stop(self, reason: str) -> None:
        self._retire(reason)
        self._interrupt()

    @contextlib.contextmanager
    def _time_limit(self) -> Iterator[None]:
        if (seconds := self.config.statement_timeout) is None:
            yield
            return
        timer = threading.Timer(seconds, self._stop, [f"timed out after its statement_timeout of {seconds:g} s"])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
