"""One try at running a statement, and the binders that it may borrow."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.sources.session import Warn
from plait.sql.binder import Binder


class Binders:
    """A pool of binders. Each keeps the empty tables that it has made, for later queries."""

    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self._lock = threading.Lock()
        self._idle: dict[str, list[Binder]] = defaultdict(list)

    @contextlib.contextmanager
    def borrowed(self, timezone: str | None = None) -> Iterator[Binder]:
        with self._lock:
            idle = self._idle[timezone := timezone or self._timezone]
            binder = idle.pop() if idle else Binder(timezone)
        try:
            yield binder
        finally:
            idle.append(binder)

    def close(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()


@dataclass(frozen=True)
class Attempt:
    catalog: Catalog
    pushdown: str
    parameters: object
    cancellation: Cancellation
    warn: Warn
    binders: Binders
    shortfalls: int = 0
    """How many earlier attempts have got too few rows from a speculative limit."""
    declared: tuple[str | None, ...] | None = None
    """Set if the statement is only described. It has the types of the parameters, as far as they are known."""

    @contextlib.contextmanager
    def binder(self) -> Iterator[Binder]:
        with self.binders.borrowed(self.catalog.settings.timezone) as binder, self.cancellation.at_checkpoints():
            yield binder
