"""PEP 249's connection: its temporary tables and running queries, on an engine."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, TypeVarTuple

import numpy as np

from plait import errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.catalog import entries
from plait.catalog.federation import source_entry
from plait.driver.cursor import Cursor, Parameters, report_of
from plait.driver.query_log import logged
from plait.driver.result import Result, gathered
from plait.engine import temporary
from plait.engine.job import Job, Jobs, Work
from plait.engine.runner import QueryRunner
from plait.engine.state import EngineState
from plait.explain.plan import Plan
from plait.sources.session import Warn
from plait.sql.limits import check_length
from plait.tools.context import ToolContext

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

    def __init__(self, engine: EngineState, *, owns_engine: bool = False) -> None:
        self._engine, self._settings, self._jobs = engine, engine.settings, Jobs()
        self._temporary_tables: dict[str, Table] = {}
        self._closing = weakref.finalize(self, _close, engine, self._jobs, self._temporary_tables, owns_engine)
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
        return self._call(functools.partial(self._runner.plan, _text(operation), _plain(parameters), analyze))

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
        catalog, report = self._runner.catalog, functools.partial(report_of, data)
        self._call(lambda cancellation, _: temporary.register(name, data, report, catalog, cancellation))

    def commit(self) -> None:
        """Has no effect: no transaction outlasts a query."""
        self._check_open()

    def rollback(self) -> None:
        """Has no effect: no transaction outlasts a query."""
        self._check_open()

    def close(self) -> None:
        self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @property
    def _runner(self) -> QueryRunner:
        shared = self._engine.runner
        if self._runners is None or self._runners[0] is not shared:
            self._runners = shared, shared.with_temporary_tables(self._temporary_tables)
        return self._runners[1]

    @property
    def _is_closed(self) -> bool:
        return self._jobs.is_closed or self._engine.is_closed

    def _check_open(self) -> None:
        if self._is_closed:
            raise errors.InterfaceError("The connection is closed.")

    def _start(self, operation: str, parameters: Parameters, timeout: float | None) -> Result:
        sql, given = _text(operation), threading.Event()
        rows = functools.partial(self._runner.rows, sql, _plain(parameters), is_shown=given.is_set)
        seconds = None if timeout is None else entries.seconds(timeout, '"timeout"')
        job = self._job(lambda cancellation, warn: gathered(logged(sql, rows(cancellation, warn))), seconds)
        return Result(job, given, self._settings.timezone, owner=self)

    def _received(self) -> dict[str, tuple[int, int]]:
        """The rows and bytes that have come from each source so far. It may be asked from any thread."""
        return {source.name: source.received for source in self._runner.catalog.sources}

    def _use(self, tool: Callable[[ToolContext, *_Arguments], _Item], *arguments: *_Arguments) -> _Item:
        """Call a function of `plait.tools`, for the command line or for SQLAlchemy."""
        return self._call(lambda cancellation, warn: tool(ToolContext(self._runner, cancellation, warn), *arguments))

    def _job(self, work: Work[_Item], timeout: float | None = None) -> Job[_Item]:
        self._check_open()
        return self._jobs.start(lambda: self._engine.start(work, timeout))

    def _call(self, function: Callable[[Cancellation, Warn], _Item]) -> _Item:
        """Call in a job, so that `cancel`, `timeout` and Ctrl-C apply."""

        def work(cancellation: Cancellation, warn: Warn) -> Generator[tuple[_Item], None, None]:
            yield (function(cancellation, warn),)  # A bare None would mean that the job has ended.

        answer = self._job(work).next()
        assert answer is not None
        return answer[0]


def _text(operation: object) -> str:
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


def _close(engine: EngineState, jobs: Jobs, tables: dict[str, Table], owns_engine: bool) -> None:
    jobs.close()
    tables.clear()
    engine.forget_temporary_tables()
    if owns_engine:
        engine.close()
