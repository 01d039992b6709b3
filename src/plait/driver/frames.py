"""Turns a result into a pandas or Polars frame. Each library is imported before the rows are taken."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.tables import distinct_names
from plait.algebra.types import HUGEINT
from plait.driver import conversion
from plait.driver.result import Result

if TYPE_CHECKING:
    import pandas
    import polars

_MICROSECONDS = (
    "SELECT CAST((datepart('year', v)::HUGEINT * 360 + datepart('month', v) * 30 + datepart('day', v)) * 86400000000"
    " + datepart('hour', v) * 3600000000 + datepart('minute', v) * 60000000 + datepart('microsecond', v) AS BIGINT)"
    " FROM intervals"
)
_FOR_POLARS = {
    "fetch_all": "_polars_table",
    "fetch_batches": "_polars_tables",
    "exact_batch_size": True,
    "repeat_batch_calls": False,
    "minimum_version": None,
}


def to_pandas(fetch: Callable[[], pa.Table], types: Callable[[], Sequence[str]]) -> pandas.DataFrame:
    """The types are asked for after the rows, since a late value may widen one."""
    module = _optional("pandas")

    def column(values: pa.ChunkedArray) -> Any:
        if values.null_count and pa.types.is_integer(values.type):
            # The default would be floats, which round a long integer.
            name = str(values.type).replace("u", "U").replace("i", "I")
            return values.to_pandas(types_mapper=lambda _: module.api.types.pandas_dtype(name))
        if values.type.num_fields:
            return pa.table([values], names=["v"]).to_pandas(integer_object_nulls=True)["v"]
        return values.to_pandas()

    table = fetch()
    for place in (place for place, type_ in enumerate(types()) if type_ == HUGEINT):
        # Every sum of integers has this type, which Arrow makes a decimal, and pandas a column that it cannot plot.
        with contextlib.suppress(pa.ArrowInvalid):
            table = table.set_column(place, table.column_names[place], table.column(place).cast(pa.int64()))
    frame = module.concat(_columns(table, column, "pandas"), axis=1, ignore_index=True)
    return frame.set_axis(table.column_names, axis=1)


def as_duckdb_gives(result: Result) -> pandas.DataFrame:
    """The frame that DuckDB's `df` makes of the unread rows."""
    _optional("pandas")
    rows = result.table(lossless=True)
    with conversion.relation_of(rows, result.header.columns, result.timezone) as relation:
        return relation.df().set_axis(distinct_names(name for name, _ in result.header.columns), axis=1)


def to_polars(fetch: Callable[[], pa.Table]) -> polars.DataFrame:
    module, table = _optional("polars"), fetch()
    columns = _columns(table, module.from_arrow, "Polars")
    frame: polars.DataFrame = module.DataFrame(dict(zip(distinct_names(table.column_names), columns, strict=True)))
    return frame


def introduce_to_polars() -> None:
    """Have `polars.read_database` take Arrow from a cursor.

    It does so only for the drivers in a table of its own, and has no public way to add one. From any other it takes
    Python rows and guesses their types, which is slow, and wrong for nested lists and for a batch of only NULLs.
    """
    if drivers := getattr(sys.modules.get("polars.io.database._arrow_registry"), "ARROW_DRIVER_REGISTRY", None):
        drivers.setdefault("plait", [_FOR_POLARS])


def for_polars(table: pa.Table) -> pa.Table:
    """Arrow from which Polars makes the frame that `to_polars` gives."""
    return pa.table(_columns(table, lambda values: values, "Polars"), names=distinct_names(table.column_names))


def in_tables(batches: pa.RecordBatchReader, rows: int) -> Iterator[pa.Table]:
    """The batches as tables of exactly `rows` rows, except that the last may be shorter."""
    held: list[pa.RecordBatch] = []
    wanted = rows
    for batch in batches:
        while batch.num_rows >= wanted:
            yield pa.Table.from_batches([*held, batch.slice(0, wanted)])
            batch, held, wanted = batch.slice(wanted), [], rows
        if batch.num_rows:
            held.append(batch)
            wanted -= batch.num_rows
    if held:
        yield pa.Table.from_batches(held)


def _columns(table: pa.Table, convert: Callable[[pa.ChunkedArray], Any], library: str) -> list[Any]:
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(convert(_durations(values) if pa.types.is_interval(values.type) else values))
        except MemoryError:
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise errors.DataError(f'{library} cannot hold the column "{name}": {reason}. Cast it.') from None
    return columns


def _durations(intervals: pa.ChunkedArray) -> pa.ChunkedArray:
    """Intervals as durations. A month counts as 30 days, as it does in Python rows."""
    with embedded.translating(), embedded.scratch() as cursor:
        cursor.register("intervals", pa.table({"v": intervals}))
        return cursor.sql(_MICROSECONDS).to_arrow_table().column(0).cast(pa.duration("us"))


def _optional(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise errors.NotSupportedError(f"This needs {errors.extra(package)}") from None
