"""Refuses work that would read more rows of a source than its `max_scan_rows`."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from plait import errors
from plait.algebra.costs import ASSUMED_ROWS
from plait.algebra.queries import Call, Expr, Literal, Ref, Select, conjuncts
from plait.algebra.tables import Table
from plait.sources.dialect import Dialect, Offer

_SEARCHES = frozenset({"=", "in", "in_integers", "<", "<=", ">", ">="})


def check_scans(rows: Mapping[str, float], offer: Callable[[str], Offer]) -> None:
    for source, count in rows.items():
        if (limit := offer(source).max_scan_rows) is not None and count > limit:
            raise errors.OverScanLimit(
                f'The query would scan about {count:,.0f} rows of source "{source}", whose max_scan_rows is {limit:,}. '
                "Raise the limit, or let an index serve a condition that is sent there.",
                source,
            )


def index_searches(conditions: Iterable[Expr], alias: str) -> dict[str, list[Call]]:
    """For each column of one table, the conditions that an index on that column could serve."""
    found: dict[str, list[Call]] = {}
    for condition in (part for each in conditions for part in conjuncts(each)):
        match condition:
            case Call(op, (Ref() as ref, Literal(), *_)) if op in _SEARCHES and ref.alias == alias:
                found.setdefault(ref.column.name, []).append(condition)
    return found


def is_other_search(condition: Expr, table: Table, dialect: Dialect) -> bool:
    """Whether indexes serve a condition that `index_searches` leaves out: an OR, a LIKE, or one on a function."""

    def is_served(part: Expr) -> bool:
        match part:
            case Call(op, (Ref(_, column), Literal(), *_)) if op in _SEARCHES:
                return any(index[0] == column.name for index in table.indexes)
        return is_other_search(part, table, dialect)

    match condition:
        case Call("or", branches):
            return all(any(map(is_served, conjuncts(branch))) for branch in branches)
        case Call("=" | "in", (Call() as value, Literal(), *_)):
            return dialect.is_indexed(value)
        case Call("like"):
            return dialect.is_indexed(condition)
    return False


def rows_read(query: Select, estimate: Callable[[Sequence[Select]], Sequence[float | None]]) -> float:
    """The rows that a query on fragments will scan. Its tables are known only when it is about to run."""
    total = 0.0
    for scan in query.scans():
        leading, searchable = {index[0] for index in scan.table.indexes}, index_searches(query.where, scan.alias)
        rows = ASSUMED_ROWS if scan.table.rows is None else scan.table.rows
        if searches := tuple(each for name in searchable if name in leading for each in searchable[name]):
            (found,) = estimate([Select((), (scan,), searches)])
            rows = rows / 10 if found is None else found
        total += min(rows, query.limit or rows) if query.group is None and not query.order else rows
    return total
