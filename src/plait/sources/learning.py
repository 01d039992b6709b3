"""Types that are learned from data.

Some columns have no declared type: a plain `numeric`, a computed column of a SQLite view, a MongoDB field, a column of
a text file. A wrapper's `describe` gives them the type that a sample suggests. When its `read` meets a value or a field
that the table cannot hold, it raises `widened(...)` instead of rounding or dropping anything. The catalog then keeps
the wider table, and the query starts again. If rows have reached the caller, the query fails, and the next one uses the
wider table.

A wrapper needs no memory of its own for this: each query brings the table that it was planned with, `layout` included.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.algebra.tables import Table
from plait.sources.decoding import override, unfit

FIRST_DECIMAL = types.decimal(types.MAX_PRECISION, 10)
"""The type of a decimal without a declared precision, until a value needs another scale."""
_WHOLE = re.compile(r"(?<![.0-9])0*([0-9]*)")
_PLACES = re.compile(r"\.([0-9]*[1-9])")


def widened(table: Table, wider: Table, what: str) -> errors.Widened:
    """The error that replaces `table`, as the query has it, by `wider`, whose columns must differ from it.

    `what` is a sentence without its full stop, such as "shop.orders.total holds 1.5, which does not fit BIGINT".
    """
    changed = [column for column in wider.columns if column not in table.columns]
    assert changed, "Starting again would change nothing."
    advice = f" Other connections can start from that type with {override(changed[0])}." if changed[0].storage else ""
    message = f"{what}. Run the query again: this connection now reads {changed[0].name} as {changed[0].type}.{advice}"
    return errors.Widened(message, table.name.source, (table, wider))


def decode_columns(decode: Callable[..., pa.Array], *arguments: Iterable[Any]) -> list[pa.Array]:
    """Like `map`, over the columns of a batch. One restart serves all the columns of a table that must widen."""
    columns: list[pa.Array] = []
    first: errors.Widened | None = None
    failure: errors.DataError | None = None
    for each in zip(*arguments, strict=True):
        try:
            columns.append(decode(*each))
        except errors.Widened as error:
            first = first or error
            assert first.tables is not None and error.tables is not None
            (narrow, wider), (table, other) = first.tables, error.tables
            if table is narrow:
                choices = zip(narrow.columns, wider.columns, other.columns, strict=True)
                merged = tuple(kept if new is old else new for old, kept, new in choices)
                first.tables = narrow, replace(wider, columns=merged)
        except errors.DataError as error:
            # The sum of a column may not fit only because that column must widen.
            failure = failure or error
    if (raised := first or failure) is not None:
        raise raised
    return columns


def check_digits(texts: pa.Array, of: Expr, query: Select) -> None:
    """Widen a decimal column whose scale is learned, if one of these numbers, or lists of them, needs another scale."""
    if not isinstance(of, Ref) or (storage := of.column.storage) is None or not storage.digits or storage.overridden:
        return
    decimal = of.type.rstrip("[]")
    scale = types.digits(decimal)[1]
    # Lengths are quicker to compare than a pattern is to find, and they settle nearly every case.
    lengths = pc.binary_length(texts)
    longest, tail = (pc.max(it).as_py() or 0 for it in (lengths, pc.subtract(lengths, pc.find_substring(texts, "."))))
    if longest <= types.MAX_PRECISION - scale and tail <= scale + 1:
        return
    too_long = rf"\.[0-9]{{{scale}}}0*[1-9]|(^|[^.0-9])[1-9][0-9]{{{types.MAX_PRECISION - scale}}}"
    if (first := pc.match_substring_regex(texts, too_long).index(True).as_py()) < 0:
        return
    strings = texts.cast(pa.string())
    misfit, joined = strings[first].as_py(), " ".join(strings.drop_null().to_pylist())
    whole, places = (
        max([known, *map(len, pattern.findall(joined))])
        for known, pattern in zip(storage.digits, (_WHOLE, _PLACES), strict=True)
    )
    if whole + places > types.MAX_PRECISION:
        instead = of.type.replace(decimal, types.DOUBLE) if places else types.VARCHAR
        raise unfit(of, misfit, storage.table.source, instead=instead)
    # Each widening raises one of the two needs, so they come to an end.
    fitting = of.type.replace(decimal, holding(decimal, whole, places))
    wider = replace(of.column, type=fitting, storage=replace(storage, digits=(whole, places)))
    table = next(scan.table for scan in query.scans() if scan.alias == of.alias)
    columns = tuple(wider if column.name == wider.name else column for column in table.columns)
    what = (
        f"{storage.table.source}.{storage.table.name}.{storage.name} holds {misfit:.60}, which does not fit {of.type}"
    )
    raise widened(table, replace(table, columns=columns), what)


def holding(decimal: str, whole: int, places: int) -> str:
    """The decimal of the nearest scale that has room for so many digits before and after the point."""
    return types.decimal(types.MAX_PRECISION, min(max(types.digits(decimal)[1], places), types.MAX_PRECISION - whole))
