"""Cuts a query into ranges of one column, which several sessions on one snapshot can compute at once."""

import datetime
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from plait.algebra import types
from plait.algebra.functions import AGGREGATES
from plait.algebra.queries import Call, Expr, Literal, Output, Ref, Scan, Select, SortKey, conjuncts, walk
from plait.sources.session import Session

MANY_ROWS = 200_000
"""A query that reads fewer rows is done before further sessions could help it."""
MOST_PIECES = 4
_ROWS_PER_GROUP = 5
"""Each piece may send every group, so it should have at least this many rows for each."""
_FEW_GROUPS = 2000
_MERGED = frozenset({"count", "sum", "min", "max", "bool_and", "bool_or"})
_UNITS = {types.DATE: "days", types.TIMESTAMP: "microseconds", types.TIMESTAMPTZ: "microseconds"}


def with_all_groups(query: Select) -> Select:
    """The query without its HAVING and LIMIT, which need whole groups, if it may omit them and has few groups."""
    if query.expected_groups is None or query.expected_groups > _FEW_GROUPS:
        return query
    return replace(query, having=(), order=(), limit=None, expected_rows=query.expected_groups)


def is_divisible(query: Select) -> bool:
    """Whether the query may run on each part of one of its tables by itself.

    A group then arrives once for each part. That changes no answer, because Plait merges a source's groups anyway.
    """
    computed = walk(*(output.value for output in query.outputs))
    return (
        query.limit is None
        and query.ranking is None
        and not query.having
        and len(query.levels()) == 1
        and all(each.op in _MERGED for each in computed if isinstance(each, Call) and each.op in AGGREGATES)
    )


def piece_count(query: Select, rows: float, connections: int) -> int:
    """Into how many pieces to cut a query that works on so many rows."""
    groups = (query.expected_rows or 1) if query.group else 1
    return min(max(int(rows / (groups * _ROWS_PER_GROUP)), 2), connections, MOST_PIECES)


def bounds_on(key: Ref, query: Select) -> list[Expr]:
    """The query's conditions that compare the column with a constant by order."""
    conditions = (each for condition in query.where for each in conjuncts(condition))
    return [
        each
        for each in conditions
        if isinstance(each, Call) and each.op in ("<", "<=", ">", ">=")
        if each.args[0] == key and isinstance(each.args[1], Literal)
    ]


def by_ranges(session: Session, query: Select, key: Ref, count: int) -> list[Select]:
    """The query for each of `count` equally wide ranges of an indexed column; none if the column does not suit.

    The first and the last range are open, so every row is in exactly one, unless its key is NULL.
    """
    bounds, is_moment = bounds_on(key, query), key.type in _UNITS
    if count < 2 or not (is_moment or types.is_integer(key.type)) or not session.dialect.can_sort(key):
        return []
    if key.column.nullable and not bounds:
        return []
    (scan,) = (each for each in query.relations if isinstance(each, Scan) and each.alias == key.alias)
    first = Select((Output("key", key),), (scan,), tuple(bounds), limit=1, expected_rows=1)
    low, high = (_number(session, first, key, descending) for descending in (False, True))
    if low is None or high is None:
        return []
    spell = _moment(key.type) if is_moment else str
    try:
        cuts = [Literal(spell(low + (high - low) * piece // count), key.type) for piece in range(1, count)]
    except OverflowError:
        return []
    starts = [(), *((Call(">=", (key, cut)),) for cut in cuts)]
    ends = [*((Call("<", (key, cut)),) for cut in cuts), ()]
    if not all(session.dialect.is_exact(each) for start in starts for each in start):
        return []
    return [replace(query, where=(*query.where, *start, *end)) for start, end in zip(starts, ends, strict=True)]


def _number(session: Session, first: Select, key: Ref, descending: bool) -> int | None:
    """The least or the greatest key. That of a date counts days, and that of a timestamp microseconds."""
    # Without an order for NULLs, of which there are none here, the index can give the first row.
    required = replace(key, column=replace(key.column, nullable=False))
    batches = list(session.read(replace(first, order=(SortKey(required, descending),)), lambda _: None))
    values = [value for batch in batches for value in batch.column(0)]
    if not values:
        return None
    number: int = values[0].value if isinstance(values[0], pa.Date32Scalar | pa.TimestampScalar) else values[0].as_py()
    return int(number)


def _moment(type_: str) -> Callable[[int], str]:
    def spell(number: int) -> str:
        moment = (datetime.datetime(1970, 1, 1) + datetime.timedelta(**{_UNITS[type_]: number})).replace(microsecond=0)
        return str(moment.date()) if type_ == types.DATE else f"{moment}{'+00' * (type_ == types.TIMESTAMPTZ)}"

    return spell
