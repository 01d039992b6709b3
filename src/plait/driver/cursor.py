"""PEP 249's cursor, with Arrow and data frames as in ADBC."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.driver import frames, notebook
from plait.driver.result import Result, Row
from plait.engine.items import Report

if TYPE_CHECKING:
    import pandas
    import polars

    from plait.driver.connection import Connection

Parameters = Sequence[object] | Mapping[str, object] | None
Description = tuple[str, str, None, None, int | None, int | None, None]
_STREAMED = weakref.WeakKeyDictionary[pa.RecordBatchReader, Result]()
"""The result behind each stream that `fetch_record_batch` has given."""


class Cursor:
    """Made by `Connection.cursor` or `Connection.execute`. One thread uses it at a time."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._result: Result | None = None
        self._closed = False

    @property
    def description(self) -> list[Description] | None:
        if self._result is None:
            return None
        return [_described(name, type_) for name, type_ in self._result.describe()]

    @property
    def rowcount(self) -> int:
        """-1 until the last row has arrived."""
        return self._result.rows_seen if self._result and self._result.is_complete else -1

    @property
    def report(self) -> Report:
        """What the last query did. It stays readable after `close`."""
        return Report() if self._result is None else self._result.header.report

    def execute(self, operation: str, parameters: Parameters = None, *, timeout: float | None = None) -> Self:
        """`timeout` replaces the setting of that name for this query."""
        self._check_open()
        self._drop_result()
        frames.introduce_to_polars()
        self._result = self.connection._start(operation, parameters, timeout)
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Runs the query once for each set of parameters, and keeps the last result."""
        self._check_open()
        self._drop_result()
        for parameters in seq_of_parameters:
            self.execute(operation, parameters)
        return self

    def fetchone(self) -> Row | None:
        if (result := self._result) and result.ready and not self.connection._is_closed:
            return result.ready.popleft()
        return next(iter(self._open_result().rows(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        size = self.arraysize if size is None else size
        if not isinstance(size, int | Integral) or size < 0:
            raise errors.ProgrammingError(f"fetchmany takes a whole number of 0 or more, not {size!r}.")
        return self._open_result().rows(size)

    def fetchall(self) -> list[Row]:
        return self._open_result().rows(None)

    def fetch_record_batch(self) -> pa.RecordBatchReader:
        """The unread rows as a stream."""
        result = self._open_result()
        reader = result.reader()
        _STREAMED[reader] = result
        return reader

    def fetch_arrow_table(self) -> pa.Table:
        return self._open_result().table()

    def fetch_df(self) -> pandas.DataFrame:
        return frames.to_pandas(self.fetch_arrow_table, lambda: [column[1] for column in self.description or ()])

    def fetch_polars(self) -> polars.DataFrame:
        return frames.to_polars(self.fetch_arrow_table)

    def df(self) -> pandas.DataFrame:
        """As in DuckDB: decimals are floats, and dates `datetime64`. `fetch_df` keeps every value exact."""
        return frames.as_duckdb_gives(self._open_result())

    pl = fetch_polars
    arrow = fetch_record_batch

    def setinputsizes(self, sizes: object) -> None:
        """Has no effect, as PEP 249 allows."""

    def setoutputsize(self, size: object, column: object = None) -> None:
        """Has no effect, as PEP 249 allows."""

    def close(self) -> None:
        self._closed = True
        if self._result is not None:
            self._result.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The unread rows, for any library that takes Arrow's C stream interface."""
        return self.fetch_record_batch().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def _repr_html_(self) -> str | None:
        """For notebooks. The rows that it shows stay unread."""
        if self._result is None or not self._result.is_open or self.connection._is_closed:
            return None
        return notebook.html_of(self._result)

    def _polars_table(self) -> pa.Table:
        return frames.for_polars(self.fetch_arrow_table())

    def _polars_tables(self, rows: int) -> Iterator[pa.Table]:
        if rows < 1:
            raise errors.ProgrammingError(f"batch_size must be 1 or more, not {rows}.")
        return map(frames.for_polars, frames.in_tables(self.fetch_record_batch(), rows))

    def _check_open(self) -> None:
        self.connection._check_open()
        if self._closed:
            raise errors.InterfaceError("The cursor is closed.")

    def _drop_result(self) -> None:
        if self._result is not None:
            self._result.close()
            self._result = None

    def _open_result(self) -> Result:
        self._check_open()
        if self._result is None:
            raise errors.ProgrammingError("There is nothing to fetch: no query has run on this cursor.")
        return self._result


def report_of(data: object) -> Report:
    """The report of the query whose cursor or Arrow stream `data` is. It is empty for any other data."""
    if isinstance(data, pa.RecordBatchReader) and data in _STREAMED:
        return _STREAMED[data].header.report
    return data.report if isinstance(data, Cursor) else Report()


def _described(name: str, type_: str) -> Description:
    precision, scale = types.digits(type_) if types.is_decimal(type_) else (None, None)
    return name, type_, None, None, precision, scale, None
