"""Refuses work that would read more rows of a source than its `max_scan_rows`."""

from collections.abc import Callable, Mapping, Sequence

from plait import errors
from plait.algebra.costs import ASSUMED_ROWS
from plait.algebra.queries import Call, Literal, Ref, Select, conjuncts
from plait.sources.dialect import Offer

_SEARCHES = frozenset({"=", "in", "in_integers", "<", "<=", ">", ">="})


def check_scans(rows: Mapping[str, float], offer: Callable[[str], Offer]) -> None:
    for source, count in rows.items():
        if (limit := offer(source).max_scan_rows) is not None and count > limit:
            raise errors.OperationalError(
                f'The query would scan about {count:,.0f} rows of source "{source}", whose max_scan_rows is {limit:,}. '
                "Raise the limit, or let an index serve a condition that is sent there.",
                source,
            )


def rows_read(query: Select, estimate: Callable[[Sequence[Select]], Sequence[float | None]]) -> float:
    """For a query on fragments, whose tables are known only when it is about to run."""
    total = 0.0
    for scan in query.scans():
        leading, searches = {index[0] for index in scan.table.indexes}, []
        for condition in (part for each in query.where for part in conjuncts(each)):
            match condition:
                case Call(op, (Ref(scan.alias, column), Literal(), *_)) if op in _SEARCHES and column.name in leading:
                    searches.append(condition)
        rows = ASSUMED_ROWS if scan.table.rows is None else scan.table.rows
        if searches:
            (found,) = estimate([Select((), (scan,), tuple(searches))])
            rows = rows / 10 if found is None else found
        total += min(rows, query.limit or rows) if query.group is None and not query.order else rows
    return total
