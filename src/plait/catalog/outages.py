"""Records which sources one query has found unavailable, over all its attempts."""

import copy
import threading
from collections.abc import Iterable

from plait import errors
from plait.algebra.tables import Table

_MOST_LOST_WORKERS = 3
"""A query that itself kills its workers must not go on to kill them all."""


class Missing(list[str]):
    """The sources that a result leaves out, in order."""

    cuts_aggregates = False
    """Whether the result has aggregates that cover only part of their rows."""


class Outages:
    def __init__(self, *, allows_partial: bool = False) -> None:
        self.allows_partial = allows_partial
        self.down: dict[str, errors.Outage] = {}
        self.overtaxed: set[str] = set()
        """The sources that have refused a statement as too large, and so get no more joins."""
        self.needs_all_memory = False
        """Whether the query has run out of the memory that other queries had left, and so waits for all of it."""
        self._lost: set[str] = set()
        self._lost_workers = 0
        self._lock = threading.Lock()
        self.begin_attempt()

    def __getstate__(self) -> dict[str, object]:
        """Each worker of a cluster gets a copy."""
        with self._lock:
            return {**vars(self), "down": dict(self.down), "missing": copy.copy(self.missing), "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def begin_attempt(self) -> None:
        self._known = set(self.down)
        self.missing = Missing()
        self.partial_table: str | None = None
        """A temporary table that the query reads, and that was made from a partial result."""
        self.dispensable: dict[Table, bool] = {}
        """The fragmented tables that may lack rows, and whether those would have been aggregated."""
        self.thinned: dict[tuple[str, str], list[str]] = {}
        """By a table's source and folded name, the sources that are down and hold one of its concepts too."""

    def deserves_retry(self, error: errors.Outage) -> bool:
        """A lost connection is retried once. After that the source is down, and a retry plans without it."""
        if isinstance(error, errors.WorkerLost):
            self._lost_workers += 1
            return self._lost_workers < _MOST_LOST_WORKERS
        if isinstance(error, errors.Elsewhere):
            return self.down.keys() != self._known
        source = error.source or ""
        if source in self._known:
            return False
        if source in self._lost or isinstance(error, errors.Unreachable):
            self.down.setdefault(source, error)
        self._lost.add(source)
        return self.allows_partial or not isinstance(error, errors.Unreachable)

    def available(self, replicas: Iterable[str]) -> list[str]:
        """The replicas that are not down. Of those, only the ones that have lost no connection, if there are any."""
        replicas = [name for name in replicas if name not in self.down]
        return [it for it in replicas if it not in self._lost] or replicas

    def leave_out(self, sources: Iterable[str], *, is_aggregated: bool) -> None:
        with self._lock:
            self.missing[:] = sorted({*self.missing, *sources})
            self.missing.cuts_aggregates |= is_aggregated

    def indispensable(self, source: str) -> errors.Outage:
        error = self.down[source]
        reason = " A partial result could hold false rows here, as NOT IN, EXCEPT and outer joins give."
        return type(error)(f"{error}{reason}", source) if self.allows_partial else error

    def first_missing(self) -> errors.Outage | None:
        """The outage of the first missing source that is down. One that a temporary table lacks may be up again."""
        return next((self.down[name] for name in self.missing if name in self.down), None)

    def warning(self, *, with_cause: bool = True) -> errors.PartialResultWarning:
        sentences = (
            f"The result is partial: it lacks the rows of {', '.join(self.missing)}.",
            self.missing.cuts_aggregates and "Its aggregates cover only part of the rows.",
            self.partial_table and f'The temporary table "{self.partial_table}" was made from a partial result.',
            with_cause and self.first_missing(),
        )
        return errors.PartialResultWarning(" ".join(str(each) for each in sentences if each))
