"""PEP 249's connection and its cursors, with Arrow and data frames as in ADBC."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, TypeVarTuple

import numpy as np
import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.cancellation import Cancellation
from plait.catalog import entries
from plait.catalog.connection_state import ConnectionState
from plait.catalog.federation import source_entry
from plait.catalog.settings import Settings
from plait.driver import frames, notebook
from plait.driver.result import Result, Row, gathered
from plait.engine import temporary
from plait.engine.items import Report
from plait.engine.job import Job, Jobs, OnWarning, Work
from plait.engine.runner import QueryRunner
from plait.engine.state import EngineState
from plait.explain.plan import Plan
from plait.sources.session import Warn
from plait.sql.limits import check_length
from plait.tools.context import ToolContext

if TYPE_CHECKING:
    import pandas
    import polars

    from plait.tools.diff.request import Request, Summary

Parameters = Sequence[object] | Mapping[str, object] | None
Description = tuple[str, str, None, None, int | None, int | None, None]
_STREAMED = weakref.WeakKeyDictionary[pa.RecordBatchReader, Result]()
"""The result behind each stream that `fetch_record_batch` has given."""
SourceValue = str | os.PathLike[str] | Mapping[str, Any]
_Item = TypeVar("_Item")
_Arguments = TypeVarTuple("_Arguments")
_DEEPEST_PARAMETER = 200


class Connection:
    """Made by `connect` or `Engine.connect`. Threads may share it, each with its own cursors."""

    Warning, Error, InterfaceError, DatabaseError = (
        errors.Warning,
        errors.Error,
        errors.InterfaceError,
        errors.DatabaseError,
    )
    DataError, OperationalError, IntegrityError = errors.DataError, errors.OperationalError, errors.IntegrityError
    InternalError, ProgrammingError = errors.InternalError, errors.ProgrammingError
    NotSupportedError = errors.NotSupportedError

    def __init__(self, engine: EngineState, state: ConnectionState | None = None, *, owns_engine: bool = False) -> None:
        self._engine, self._state, self._jobs = engine, state or ConnectionState(engine.settings), Jobs()
        self._on_warning: OnWarning | None = None
        self._closing = weakref.finalize(self, _close, engine, self._jobs, self._state, owns_engine)
        self._runners: tuple[QueryRunner, QueryRunner] | None = None
        """The engine's runner, which a fork replaces, and this connection's view of it."""

    def cursor(self) -> Cursor:
        self._check_open()
        return Cursor(self)

    def execute(self, operation: str, parameters: Parameters = None, *, timeout: float | None = None) -> Cursor:
        """Run a query on a new cursor. `timeout` replaces the setting of that name for this query."""
        return self.cursor().execute(operation, parameters, timeout=timeout)

    def explain(self, operation: str, parameters: Parameters = None, *, analyze: bool = False) -> Plan:
        """The plan of a query. It fetches no table rows, unless `analyze` asks to run it and measure each step."""
        return self._call(functools.partial(self._runner.plan, checked_text(operation), _plain(parameters), analyze))

    def diff(
        self,
        left: str,
        right: str,
        key: str | Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        where: str | None = None,
        *,
        exclude: str | Sequence[str] | None = None,
        tolerance: float | None = None,
        precision: int | None = None,
    ) -> DiffCursor:
        """The rows in which two tables, views, queries or whole sources differ."""
        from plait.tools.diff.request import checked_request

        return DiffCursor(self, checked_request(left, right, key, columns, exclude, where, tolerance, precision))

    def cancel(self) -> None:
        """From another thread: stop every running query of this connection, on the servers too."""
        self._jobs.cancel()

    def attach(self, name: str, url: SourceValue, **keys: Any) -> None:
        """Add a source, for all connections of the engine. `keys` are those of a `[sources.NAME]` table."""
        self._check_open()
        entry = source_entry(name, {**url, **keys} if isinstance(url, Mapping) else {"url": url, **keys}, Path())
        self._engine.attach(entry)

    def detach(self, name: str) -> None:
        self._check_open()
        self._runner.catalog.detach(entries.text(name, "the name of a source"))

    def refresh(self) -> None:
        """Forget what the sources have said about their tables and statistics, and read their annotations again."""
        self._call(lambda cancellation, _: self._runner.refresh(cancellation))

    def register(self, name: str, data: object) -> None:
        """Copy a pandas or Polars frame, or Arrow data, into a temporary table. It replaces any of that name."""
        name = entries.text(name, "the name of a table")
        catalog, report = self._runner.catalog, functools.partial(_report_of, data)
        self._call(lambda cancellation, _: temporary.register(name, data, report, catalog, cancellation))

    def commit(self) -> None:
        """Has no effect: no transaction outlasts a query."""
        self._check_open()

    rollback = commit

    def close(self) -> None:
        self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @property
    def _settings(self) -> Settings:
        return self._state.settings

    @property
    def _runner(self) -> QueryRunner:
        shared = self._engine.runner
        if self._runners is None or self._runners[0] is not shared:
            self._runners = shared, shared.for_connection(self._state)
        return self._runners[1]

    @property
    def _is_closed(self) -> bool:
        return self._jobs.is_closed or self._engine.is_closed

    def _check_open(self) -> None:
        if self._is_closed:
            raise errors.InterfaceError("The connection is closed.")

    def _start(self, operation: str, parameters: Parameters, timeout: float | None) -> Result:
        sql, given = checked_text(operation), threading.Event()
        rows = functools.partial(self._runner.rows, sql, _plain(parameters), is_shown=given.is_set)
        seconds = None if timeout is None else entries.seconds(timeout, '"timeout"')
        job = self._job(lambda cancellation, warn: gathered(sql, rows(cancellation, warn)), seconds)
        return Result(job, given, self._settings.timezone, owner=self)

    def _received(self) -> dict[str, tuple[int, int]]:
        """The rows and bytes that have come from each source so far. It may be asked from any thread."""
        return {source.name: source.received for source in self._runner.catalog.sources}

    def _use(self, tool: Callable[[ToolContext, *_Arguments], _Item], *arguments: *_Arguments) -> _Item:
        """Call a function of `plait.tools`, for the command line or for SQLAlchemy."""
        return self._call(lambda cancellation, warn: tool(ToolContext(self._runner, cancellation, warn), *arguments))

    def _job(self, work: Work[_Item], timeout: float | None = None) -> Job[_Item]:
        self._check_open()
        return self._jobs.start(lambda: self._engine.start(work, timeout, self._on_warning))

    def _call(self, function: Callable[[Cancellation, Warn], _Item]) -> _Item:
        """Call in a job, so that `cancel`, `timeout` and Ctrl-C apply."""

        def work(cancellation: Cancellation, warn: Warn) -> Generator[tuple[_Item], None, None]:
            yield (function(cancellation, warn),)  # A bare None would mean that the job has ended.

        answer = self._job(work).next()
        assert answer is not None
        return answer[0]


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


class DiffCursor(Cursor):
    """Made by `Connection.diff`. What its rows cannot show, such as a missing column, is also a warning."""

    def __init__(self, connection: Connection, request: Request, *, warns: bool = True) -> None:
        from plait.tools.diff.request import DiffReport
        from plait.tools.diff.whole import differences

        super().__init__(connection)
        runner, logged = connection._runner, f"diff {request.left} {request.right}"
        frames.introduce_to_polars()
        job = connection._job(
            lambda stop, warn: gathered(logged, differences(request, ToolContext(runner, stop, warn), warns=warns))
        )
        self._result = Result(job, threading.Event(), connection._settings.timezone, owner=connection)
        assert isinstance(self.report, DiffReport)
        self.summaries: list[Summary] = self.report.summaries
        """One for two tables, and for whole sources one for each table."""

    @property
    def is_equal(self) -> bool:
        return all(each.is_equal for each in self.summaries)


def _report_of(data: object) -> Report:
    """The report of the query whose cursor or Arrow stream `data` is. It is empty for any other data."""
    if isinstance(data, pa.RecordBatchReader) and data in _STREAMED:
        return _STREAMED[data].header.report
    return data.report if isinstance(data, Cursor) else Report()


def _described(name: str, type_: str) -> Description:
    precision, scale = types.digits(type_) if types.is_decimal(type_) else (None, None)
    return name, type_, None, None, precision, scale, None


def checked_text(operation: object) -> str:
    if not isinstance(operation, str):
        raise errors.ProgrammingError(f"A query is a text, not {type(operation).__name__}.")
    check_length(operation)
    return operation


def _plain(given: object, depth: int = 0) -> object:
    """A number that is taken from a data frame is NumPy's, which DuckDB does not know."""
    if depth > _DEEPEST_PARAMETER + 1:
        raise errors.ProgrammingError(f"A parameter is nested more than {_DEEPEST_PARAMETER} levels deep.")
    if isinstance(given, Mapping):
        return {name: _plain(value, depth + 1) for name, value in given.items()}
    if isinstance(given, list | tuple):
        return (list if isinstance(given, list) else tuple)([_plain(each, depth + 1) for each in given])
    return given.item() if isinstance(given, np.generic) and given.dtype.kind in "biuf" else given


def _close(engine: EngineState, jobs: Jobs, state: ConnectionState, owns_engine: bool) -> None:
    jobs.close()
    engine.drop_temporary(state)
    if owns_engine:
        engine.close()
