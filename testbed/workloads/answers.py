"""The right answers, from one DuckDB database that holds every table, and the comparison with them."""

import math
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from testbed.cache import locked
from testbed.tables import into_duckdb
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query

Row = tuple[Any, ...]

_NO_DOWNLOADS: dict[str, Any] = {"autoinstall_known_extensions": False}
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
                for name in data.tables:
                    into_duckdb(connection, replace(data.table(name), key=""))
            unfinished.rename(path)
    return duckdb.connect(str(path), read_only=True, config=_NO_DOWNLOADS)


def check(query: Query, actual: pa.Table, reference: duckdb.DuckDBPyConnection, *, same_types: bool = True) -> None:
    """Raise `WrongAnswer` unless `actual` has the reference's names, types and rows, in the order the query fixes.

    Only floating-point values may differ, by rounding. A long unordered result is compared by count and checksum.
    `same_types=False` is for other engines, whose names and types need not be this DuckDB's.
    """
    schema = reference.sql(f"FROM ({query.sql}) LIMIT 0").to_arrow_table().schema
    if len(schema) != actual.num_columns or (same_types and _columns(schema) != _columns(actual.schema)):
        raise WrongAnswer(f"{query.name}: the columns are {_columns(actual.schema)}, not {_columns(schema)}")
    if not same_types:
        actual = actual.rename_columns(schema.names)
    has_floats = any(map(pa.types.is_floating, schema.types))
    if actual.num_rows > _MOST_ROWS_COMPARED and not query.order and not has_floats:
        _check_digest(query, actual, reference)
    else:
        _check_rows(query, actual, reference)


def _columns(schema: pa.Schema) -> list[str]:
    """Arrow has three layouts for what is one SQL type."""
    text = (pa.large_string(), pa.string_view())
    return [f"{column.name} {pa.string() if column.type in text else column.type}" for column in schema]


def _check_digest(query: Query, actual: pa.Table, reference: duckdb.DuckDBPyConnection) -> None:
    digest = "count(*), sum(hash(CAST(row(*COLUMNS(*)) AS VARCHAR)))"
    found = reference.from_arrow(actual).aggregate(digest).fetchall()
    expected = reference.sql(query.sql).aggregate(digest).fetchall()
    if found != expected:
        raise WrongAnswer(f"{query.name}: the count and checksum are {found}, not {expected}")


def _check_rows(query: Query, actual: pa.Table, reference: duckdb.DuckDBPyConnection) -> None:
    answer = reference.sql(query.sql).to_arrow_table()
    if actual.num_rows != answer.num_rows:
        raise WrongAnswer(f"{query.name}: {actual.num_rows} rows, not {answer.num_rows}")
    if query.order and (wrong := _difference(_rows(actual.select(query.order)), _rows(answer.select(query.order)))):
        raise WrongAnswer(f"{query.name}: in the order of {', '.join(query.order)}, {wrong}")
    rows = _rows(actual)
    wrong = _difference(sorted(rows, key=_exact_first), sorted(_rows(answer), key=_exact_first))
    if wrong and query.without_limit != query.sql:
        # The sort keys are right, so a LIMIT may only have chosen differently among rows that tie.
        candidates = _rows(reference.sql(query.without_limit).to_arrow_table())
        if Counter(rows) <= Counter(candidates):
            return
    if wrong:
        raise WrongAnswer(f"{query.name}: {wrong}")


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _exact_first(row: Row) -> list[tuple[bool, Any]]:
    """A sort key that rounding cannot change, unless two rows differ in nothing else."""
    return [(value is None, value) for value in sorted(row, key=lambda value: isinstance(value, float))]


def _difference(found: list[Row], expected: list[Row]) -> str | None:
    for row, right in zip(found, expected, strict=True):
        if not all(map(_same, row, right)):
            return f"found {row} in place of {right}"
    return None


def _same(found: Any, expected: Any) -> bool:
    if isinstance(expected, float) and isinstance(found, Decimal):
        # Another engine may keep an average or a quotient of decimals as a decimal, rounded to its last place.
        return abs(found - Decimal(expected)) <= Decimal("0.500001").scaleb(int(found.as_tuple().exponent))
    if isinstance(expected, float) and found is not None:
        return math.isclose(found, expected, rel_tol=_TOLERANCE)
    return bool(found == expected)
