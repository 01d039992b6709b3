"""The right answers, from one DuckDB database that holds every table, and the comparison with them."""

import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from testbed.cache import locked
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query

Row = tuple[Any, ...]

_NO_DOWNLOADS: dict[str, Any] = {"autoinstall_known_extensions": False}
_IN_UTC = "SET GLOBAL TimeZone = 'UTC'"
_TOLERANCE = 1e-9
_MOST_ROWS_COMPARED = 20_000


class WrongAnswer(AssertionError):
    pass


def reference(data: Dataset) -> duckdb.DuckDBPyConnection:
    """A read-only connection to the reference database, which is built once beside the data."""
    path = data.folder / f"reference-{duckdb.__version__}.duckdb"
    with locked(data.folder):
        if not path.exists():
            unfinished = data.folder / "unfinished.duckdb"
            for leftover in data.folder.glob(f"{unfinished.name}*"):
                leftover.unlink()
            with duckdb.connect(str(unfinished), config=_NO_DOWNLOADS) as connection:
                data.copy_into(connection.execute(_IN_UTC))
            unfinished.rename(path)
    return duckdb.connect(str(path), read_only=True, config=_NO_DOWNLOADS).execute(_IN_UTC)


def check(query: Query, actual: pa.Table, reference: duckdb.DuckDBPyConnection, *, same_types: bool = True) -> None:
    """Raise `WrongAnswer` unless `actual` has the reference's names, types and rows, in the order the query fixes.

    Only floating-point values may differ, by rounding. A long unordered result is compared by count and checksum.
    `same_types=False` is for other engines, whose names and types need not be this DuckDB's.
    """
    answer = reference.sql(query.sql).to_arrow_table()
    schema = answer.schema
    if len(schema) != actual.num_columns or (same_types and _columns(schema) != _columns(actual.schema)):
        raise WrongAnswer(f"{query.name}: the columns are {_columns(actual.schema)}, not {_columns(schema)}")
    if not same_types:
        actual = actual.rename_columns(schema.names)
    if actual.num_rows != answer.num_rows:
        raise WrongAnswer(f"{query.name}: {actual.num_rows} rows, not {answer.num_rows}")
    has_floats = any(map(pa.types.is_floating, [*schema.types, *actual.schema.types]))
    if actual.num_rows > _MOST_ROWS_COMPARED and not query.is_ordered and not has_floats:
        if _checksum(actual, reference) != _checksum(answer, reference):
            raise WrongAnswer(f"{query.name}: the rows have another checksum")
    elif not all(map(_same_row, rows := _rows(actual), _rows(answer))):
        _check_ties(query, rows, reference)


def _columns(schema: pa.Schema) -> list[str]:
    """Arrow has three layouts for what is one SQL type."""
    text = (pa.large_string(), pa.string_view())
    return [f"{column.name} {pa.string() if column.type in text else column.type}" for column in schema]


def _checksum(table: pa.Table, reference: duckdb.DuckDBPyConnection) -> object:
    return reference.from_arrow(table).aggregate("sum(hash(CAST(row(*COLUMNS(*)) AS VARCHAR)))").fetchall()


def _check_ties(query: Query, rows: list[Row], reference: duckdb.DuckDBPyConnection) -> None:
    """Rows that tie may come in any order, and a LIMIT may choose any of them."""
    start = -query.offset
    for tie in _ties(query, len(rows[0]), reference):
        candidates = iter(sorted(tie, key=_exact_first))
        for row in sorted(rows[max(start, 0) : max(start + len(tie), 0)], key=_exact_first):
            if not any(_same_row(row, candidate) for candidate in candidates):
                raise WrongAnswer(f"{query.name}: found {row} in place of a row such as {tie[0]}")
        start += len(tie)
        if start >= len(rows):
            return


def _ties(query: Query, width: int, reference: duckdb.DuckDBPyConnection) -> Iterator[list[Row]]:
    """All the rows before any LIMIT, in runs that have the same sort keys.

    The ties are broken first in one direction and then in the other. A run ends where both have given the same rows.
    """

    def ordered(direction: str) -> list[Row]:
        sql = query.without_limit(*(f"{place + 1} {direction}" for place in range(width)))
        return _rows(reference.sql(sql).to_arrow_table())

    upward = ordered("ASC NULLS FIRST")
    if not query.is_ordered:
        yield upward
        return
    start, unmatched = 0, Counter[str]()
    for end, pair in enumerate(zip(upward, ordered("DESC NULLS LAST"), strict=True), 1):
        for row, sign in zip(pair, (1, -1), strict=True):
            key = repr([f"{value:.9g}" if isinstance(value, float) else value for value in row])
            unmatched[key] += sign
            if not unmatched[key]:
                del unmatched[key]
        if not unmatched or end == len(upward):
            yield upward[start:end]
            start = end


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _exact_first(row: Row) -> list[tuple[bool, Any]]:
    """A sort key that rounding cannot change, unless two rows differ in nothing else."""
    return [(value is None, value) for value in sorted(row, key=lambda value: isinstance(value, float))]


def _same_row(found: Row, expected: Row) -> bool:
    return all(map(_same, found, expected))


def _same(found: Any, expected: Any) -> bool:
    if isinstance(expected, float) and isinstance(found, Decimal):
        # Another engine may keep an average or a quotient of decimals as a decimal, rounded to its last place.
        return abs(found - Decimal(expected)) <= Decimal("0.500001").scaleb(int(found.as_tuple().exponent))
    if float in (type(found), type(expected)) and None not in (found, expected):
        return math.isclose(found, expected, rel_tol=_TOLERANCE)
    return bool(found == expected)
