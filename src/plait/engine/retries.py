"""Runs a statement again after a failure that another attempt may avoid."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.outages import Outages
from plait.catalog.redaction import without_locations
from plait.engine.attempt import Attempt, Binders
from plait.engine.items import Restart
from plait.sources.session import Warn

if TYPE_CHECKING:
    from plait.cluster.cluster import Cluster

_Item = TypeVar("_Item")
NO_OFFERS = "No worker of the cluster offers a source."
_SMALLER = {"cost": "smallest", "largest": "smallest", "smallest": "copy"}
"""For each `pushdown`, the one that sends smaller statements."""
_MOST_WIDENINGS = 200
"""Only data that keeps changing needs more restarts than this."""


def attempts(
    run: Callable[[Attempt], Generator[_Item, None, None]],
    parameters: object,
    catalog: Catalog,
    binders: Binders,
    cluster: "Cluster | None",
    cancellation: Cancellation,
    warn: Warn,
    is_shown: Callable[[], bool] | None = None,
) -> Generator[_Item | Restart, None, None]:
    """The items of the attempt that succeeds.

    Each attempt starts from nothing. A lost connection takes its snapshot along, and keys from that snapshot may have
    shaped the fetches of other sources.
    """

    def tell(warning: str | errors.Warning) -> None:
        if not catalog.is_guarded:
            warn(catalog.local_files.reworded(warning) if isinstance(warning, str) else warning)
        # A warning may quote the values of a hidden table.
        elif not attempt.catalog.notes.hidden:
            warn((errors.Warning if isinstance(warning, str) else type(warning))(without_locations(str(warning))))

    retries = _Retries(catalog, cluster)
    outages = retries.outages
    while True:
        if cluster is not None:
            cluster.keep_fresh(catalog.unrestricted(), cancellation)
        outages.begin_attempt()
        attempt = Attempt(
            catalog.for_one_query(outages),
            retries.pushdown,
            parameters,
            cancellation,
            tell,
            binders,
            retries.shortfalls,
        )
        has_begun = False
        try:
            with closing(run(attempt)) as items:
                # The header is held back until the first batch is there, since most failures come before that.
                first, has_begun = list(islice(items, 2)), True
                _tell_missing(attempt.catalog, warn)
                while first:
                    yield first.pop(0)
                yield from items
            _tell_missing(attempt.catalog, warn)
            return
        except errors.Error as error:
            if error.source in catalog.local_files.sources:
                error.args = (catalog.local_files.reworded(str(error)),)
            is_final = cancellation.reason is not None or not retries.may_help(error, attempt, has_begun=has_begun)
            if is_final or (has_begun and (is_shown is None or is_shown())):
                if not catalog.is_guarded:
                    raise
                raise attempt.catalog.redacted(error) from None
            if has_begun:
                yield Restart(attempt.catalog.redacted(error))


class _Retries:
    """What one query has tried so far."""

    def __init__(self, catalog: Catalog, cluster: "Cluster | None") -> None:
        self._catalog, self._cluster = catalog.unrestricted(), cluster
        self.outages = Outages(allows_partial=catalog.settings.on_unavailable == "partial")
        self.pushdown = catalog.settings.pushdown
        self.shortfalls = self._widenings = self._changes = 0

    def may_help(self, error: errors.Error, attempt: Attempt, *, has_begun: bool) -> bool:
        """Draws the lesson from a failed attempt, and tells whether another may succeed."""
        outages, source = self.outages, error.source or ""
        match error:
            case errors.Outage():
                return outages.deserves_retry(error)
            case errors.Widened():
                self._catalog.source(source).learn(error)
                self._widenings += 1
                return self._widenings <= _MOST_WIDENINGS
            case errors.TooLarge() if self.pushdown in _SMALLER:
                # The first time, the source only loses its joins, so that keys still reach it.
                if self.pushdown != "cost" or source in outages.overtaxed:
                    self.pushdown = _SMALLER[self.pushdown]
                outages.overtaxed.add(source)
                return True
            case errors.MemoryContention() if not outages.needs_all_memory:
                outages.needs_all_memory = True
                return True
            case errors.Misestimated():
                # Its plan has stopped trusting its estimates, so it cannot fail like this again.
                return True
            case errors.Shortfall():
                # The limits grow with this count, and the planner soon stops using them.
                self.shortfalls += 1
                return True
            case _ if has_begun:
                return False
            case errors.InternalError() if self.pushdown != "copy":
                # DuckDB sometimes fails on a valid rewriting of a query that it can answer.
                attempt.warn(f"Whole tables are fetched, because DuckDB failed on the rewritten query: {error}")
                self.pushdown = "copy"
                return True
        if self._cluster is not None and _has_new_sources(self._cluster, error, self._catalog, attempt.cancellation):
            return True
        self._changes += 1
        is_allowed = self._changes <= len(self._catalog.sources)
        return is_allowed and attempt.catalog.unrestricted().forget_changed(error, attempt.cancellation)


def _has_new_sources(cluster: "Cluster", error: errors.Error, catalog: Catalog, cancellation: Cancellation) -> bool:
    """What looks like a mistake may name a source of a worker that has only just joined."""
    if not errors.is_mistake(error):
        return False
    has_found = cluster.discover(catalog, cancellation)
    if not catalog.sources:
        raise errors.ProgrammingError(f"{error} {NO_OFFERS}") from None
    return has_found


def _tell_missing(catalog: Catalog, warn: Warn) -> None:
    if catalog.outages.missing and catalog.notes.hidden:
        warn(errors.PartialResultWarning("The result is partial: it lacks the rows of a source that is down."))
    elif catalog.outages.missing:
        warn(catalog.outages.warning(with_cause=not catalog.is_guarded))
