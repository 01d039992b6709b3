"""Runs a statement again where that may help.

The causes are a lost connection, a changed table, a widened type, a statement too large for its source, a kept plan
that met too many rows, and a fault in DuckDB.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.outages import Outages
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
    attempt: Callable[[Catalog, str], Generator[_Item, None, None]],
    catalog: Catalog,
    cluster: "Cluster | None",
    cancellation: Cancellation,
    warn: Warn,
    is_shown: Callable[[], bool] | None = None,
) -> Generator[_Item | Restart, None, None]:
    """`attempt` takes the catalog and the `pushdown` to use.

    It starts from nothing each time. A lost connection takes its snapshot along, and keys from that snapshot may have
    shaped the fetches of other sources.
    """
    outages = Outages(allows_partial=catalog.settings.on_unavailable == "partial")
    pushdown, changes, widenings = catalog.settings.pushdown, len(catalog.sources), _MOST_WIDENINGS
    while True:
        if cluster is not None:
            cluster.keep_fresh(catalog, cancellation)
        outages.begin_attempt()
        current, has_begun = catalog.for_one_query(outages), False
        try:
            with closing(attempt(current, pushdown)) as items:
                first, has_begun = list(islice(items, 2)), True
                _tell_missing(outages, warn)
                while first:
                    yield first.pop(0)
                yield from items
            _tell_missing(outages, warn)
            return
        except (errors.Outage, errors.Widened, errors.TooLarge, errors.MemoryContention) as error:
            if isinstance(error, errors.Widened):
                catalog.source(error.source or "").learn(error)
                may_help = (widenings := widenings - 1) >= 0
            elif isinstance(error, errors.TooLarge):
                # First only its joins are taken from the source, so that keys still reach it.
                may_help = pushdown in _SMALLER
                if pushdown != "cost" or error.source in outages.overtaxed:
                    pushdown = _SMALLER.get(pushdown, pushdown)
                outages.overtaxed.add(error.source or "")
            elif isinstance(error, errors.MemoryContention):
                may_help, outages.needs_all_memory = not outages.needs_all_memory, True
            else:
                may_help = outages.deserves_retry(error)
            is_too_late = has_begun and (is_shown is None or is_shown())
            if cancellation.reason is not None or is_too_late or not may_help:
                raise
            if has_begun:
                yield Restart(error)
        except errors.Misestimated:
            # The plan has stopped trusting its estimates, so this happens once for each.
            continue
        except errors.InternalError as error:
            # DuckDB has been seen to stumble over a valid rewriting of a query that it can answer.
            if has_begun or pushdown == "copy":
                raise
            warn(f"Whole tables are fetched, because DuckDB failed on the rewritten query: {error}")
            pushdown = "copy"
        except errors.Error as error:
            if has_begun:
                raise
            if cluster is not None and _has_new_sources(cluster, error, catalog, cancellation):
                continue
            if (changes := changes - 1) < 0 or not current.forget_changed(error, cancellation):
                raise


def _has_new_sources(cluster: "Cluster", error: errors.Error, catalog: Catalog, cancellation: Cancellation) -> bool:
    """What looks like a mistake may name a source of a worker that has only just joined."""
    if type(error) is not errors.ProgrammingError:
        return False
    has_found = cluster.discover(catalog, cancellation)
    if not catalog.sources:
        raise errors.ProgrammingError(f"{error} {NO_OFFERS}") from None
    return has_found


def _tell_missing(outages: Outages, warn: Warn) -> None:
    if outages.missing:
        warn(outages.warning())
