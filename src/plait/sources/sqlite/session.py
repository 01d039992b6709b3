"""A read-only session on a SQLite file: its snapshot, its timeouts and its errors."""

import contextlib
import functools
import math
import re
import reprlib
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Ref, Select
from plait.algebra.tables import Column, Listing, NativeName, Table, TableName, fold
from plait.sources import decoding, learning, native
from plait.sources.batches import fetch_rows
from plait.sources.config import SourceConfig
from plait.sources.paths import database_file
from plait.sources.session import Session, Warn, Workspace, next_batch_rows
from plait.sources.sqlite import forks, functions, learned, sampling, schema, transport, values
from plait.sources.sqlite.dialect import SQLiteDialect
from plait.sources.sqlite.types import LEARNED, TEXT, stored_of
from plait.sources.sqlite.values import Value

_BUSY_SECONDS = 0.05
"""SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated."""
_STEPS_PER_CHECK = 100_000
_STEPS_PER_SAMPLE_CHECK, _SECONDS_PER_STEP = 1000, 0.25e-6
"""A step may call a slow function, so a sample is also stopped if its steps take many times as long as usual."""
_FIRST_ROWS = 16
_LIMITS = re.compile(
    r"too many (columns|terms|arguments|references|FROM clause)|at most \d+ tables|more than \d+ aggregate terms"
    r"|Expression tree is too large|parser stack overflow|Recursion limit|pattern too complex"
    r"|statement too long|query string is too large|string or blob too big"
)

_Result = TypeVar("_Result")
_dialect = functools.cache(SQLiteDialect)


class SQLiteSession(Session):
    dialect: SQLiteDialect

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._config = config
        self._path = database_file(config, "sqlite")
        self._identity = _identity(self._path)
        self._in_use = threading.RLock()
        self._closed = self._cancelled = False
        self._deadline = math.inf
        self._columns: dict[tuple[str, str], Column] = {}
        """The columns of the running query's tables, by the stored names of table and column."""
        self._misfit: transport.Misfit | None = None
        with self._failures():
            uri = f"{self._path.as_uri()}?mode=ro"
            self._connection = forks.Connection(
                self._in_use,
                self._identity,
                uri,
                _BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        try:
            functions.register(self._connection, self._normal)
            self._connection.set_progress_handler(self._must_stop, _STEPS_PER_CHECK)
            # Nothing is read from the file until a statement needs it.
            self._ask("SELECT 1 FROM sqlite_master LIMIT 1")
            self.dialect = _dialect(self._ask("PRAGMA encoding")[0][0])
        except BaseException:
            self.close()
            raise

    def list_tables(self) -> Listing:
        return schema.listing(self._config.name, self._ask)

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        self._deadline = math.inf
        tables = []
        with self._failures():
            for name in names:
                try:
                    tables.append(schema.table(name, self._rows))
                except sqlite3.Error as error:
                    # A view of a table that is gone must not hide the other tables.
                    if not str(error).startswith("no such "):
                        raise
            steps = sampling.STEPS // max(len(names), 1)
            return [
                sampling.Sampler(table, self._sample, self._rows, steps).sampled(self._overrides(table))
                for table in tables
                if table is not None
            ]

    def describe_native(self, name: NativeName) -> Table:
        """It is also a view in the connection's own temporary database, so its types are learned as a view's are."""
        with self._failures():
            try:
                self._define(name)
                table = schema.table(name, self._rows)
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_ERROR:
                    raise
                raise native.refused(name, str(error), self._config) from None
            assert table is not None
            table = replace(table, definition=native.statement(name, self.dialect.literal))
            return sampling.Sampler(table, self._sample, self._rows).sampled({})

    def _define(self, name: TableName) -> None:
        if isinstance(name, NativeName):
            text = native.statement(name, self.dialect.literal)
            self._rows(f"CREATE TEMP VIEW IF NOT EXISTS {self.dialect.name(name.name)} AS {text}")

    def find_fields(self, table: Table, missing: Collection[str], mentioned: Collection[str]) -> None:
        """After a query has failed, read beyond the sample to see if a column that it names needs a wider type."""
        named = set(map(fold, mentioned))
        open_ = (it for it in table.columns if stored_of(it).type == LEARNED and TEXT not in stored_of(it).seen)
        if names := [it.name for it in open_ if fold(it.name) in named and not it.is_overridden]:
            with self._failures():
                self._define(table.name)
                wider = sampling.Sampler(table, self._sample, self._rows).searched(names)
            if [it.type for it in wider.columns] != [it.type for it in table.columns]:
                raise learning.widened(table, wider, f"{table.name} holds more than its first rows show")

    def synthetic_tables(self, rows: int) -> tuple[Table, Table]:
        """The table is in SQLite's own temporary database. The source's file stays open for reading only."""
        self._ask("CREATE TABLE temp.plait_calibration (id INTEGER PRIMARY KEY, amount INTEGER, day DATE, label TEXT)")
        self._ask(
            "INSERT INTO temp.plait_calibration "
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows}) "
            "SELECT n, n * 7919 % 1000, date('2020-01-01', n % 2000 || ' days'), 'row ' || n FROM numbers"
        )
        table = schema.table(TableName(self._config.name, "temp", "plait_calibration"), self._ask)
        assert table is not None
        return table, table

    def begin(self, snapshot: str | None = None) -> None:
        self._ask("BEGIN")

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        return self.read_last(query, warn)

    def read_last(self, query: Select, warn: Warn, text: str = "") -> Generator[pa.RecordBatch, None, None]:
        tables = {scan.table.name.name: scan.table for scan in query.scans()}
        for table in tables.values():
            with self._failures():
                self._define(table.name)
            if not schema.has_columns(table, self._ask):
                raise self._config.changed(f"{table.name.name} no longer has the same columns")
        self._columns = {(name, each.stored_name): each for name, table in tables.items() for each in table.columns}
        try:
            yield from self._batches(query, text or self.dialect.statement(query))
        except transport.Misfit as misfit:
            raise self._misfit_error(misfit, tables[stored_of(misfit.column).table.name]) from None

    def _batches(self, query: Select, statement: str) -> Generator[pa.RecordBatch, None, None]:
        count = _FIRST_ROWS
        self._deadline = time.monotonic() + (self._config.statement_timeout or math.inf)
        with self._failures(query):
            cursor = self._patiently(lambda: self._connection.execute(statement))
        try:
            while True:
                with self._failures(query, cursor):
                    rows = fetch_rows(cursor.fetchmany, count)
                if not rows:
                    return
                batch = transport.batch_of(query, rows, self._config.name)
                paused = time.monotonic()
                yield batch
                self._deadline += time.monotonic() - paused
                count = next_batch_rows(batch)
        finally:
            self._deadline = math.inf
            with self._in_use, contextlib.suppress(sqlite3.Error):
                cursor.close()

    def end(self) -> None:
        with self._in_use, contextlib.suppress(sqlite3.Error):
            self._connection.rollback()

    def cancel(self) -> None:
        self._cancelled = True
        with contextlib.suppress(sqlite3.Error):
            self._connection.interrupt()

    def is_usable(self) -> bool:
        """An open file that has been replaced would go on giving its old rows."""
        return not (self._closed or self._cancelled) and _identity(self._path) == self._identity

    def close(self) -> None:
        with self._in_use:
            self._closed = True
            self._connection.close()

    def _ask(self, sql: str) -> list[Any]:
        self._deadline = math.inf
        with self._failures():
            return self._rows(sql)

    def _rows(self, sql: str) -> list[Any]:
        return self._patiently(lambda: self._connection.execute(sql).fetchall())

    def _patiently(self, attempt: Callable[[], _Result]) -> _Result:
        give_up = time.monotonic() + (self._config.lock_timeout or math.inf)
        while True:
            try:
                return attempt()
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY or self._must_stop() or time.monotonic() > give_up:
                    raise

    def _must_stop(self) -> bool:
        return self._cancelled or time.monotonic() > self._deadline

    def _sample(self, sql: str, budget: sampling.Budget) -> list[Any]:
        give_up = time.thread_time() + min(budget.steps * _SECONDS_PER_STEP, self._config.statement_timeout or math.inf)

        def must_stop() -> bool:
            budget.steps = 0 if time.thread_time() > give_up else budget.steps - _STEPS_PER_SAMPLE_CHECK
            return self._cancelled or budget.steps <= 0

        self._connection.set_progress_handler(must_stop, _STEPS_PER_SAMPLE_CHECK)
        try:
            return self._rows(sql)
        except sqlite3.Error as error:
            if self._cancelled or _code(error) == sqlite3.SQLITE_BUSY:
                raise
            # A view that fails on some row is still described. A query that meets that row will give the error.
            raise sampling.Exhausted from None
        finally:
            self._connection.set_progress_handler(self._must_stop, _STEPS_PER_CHECK)

    def _overrides(self, table: Table) -> dict[str, str]:
        given = {fold(key).removeprefix(f"{table.name.schema}."): type_ for key, type_ in self._config.types.items()}
        return {it.name: given[key] for it in table.columns if (key := fold(f"{table.name.name}.{it.name}")) in given}

    def _normal(self, value: Value, table: str, name: str) -> Value:
        column = self._columns[table, name]
        try:
            return values.normal(value, column)
        except ValueError:
            # SQLite loses the exception.
            self._misfit = transport.Misfit(column, value)
            raise

    def _misfit_error(self, misfit: transport.Misfit, table: Table) -> errors.Error:
        column, value = misfit.column, misfit.value
        if (wider := learned.wider(column, value)) is None:
            return self._unfit(column, value)
        with self._failures():
            widened = sampling.Sampler(table, self._sample, self._rows).with_column(wider)
        where = f"{self._config.name}.{table.name.name}.{column.name}"
        return learning.widened(
            table, widened, f"{where} holds {reprlib.repr(value)}, which does not fit {column.type}"
        )

    def _unfit(self, column: Column, value: Value) -> errors.DataError:
        instead = "BLOB" if isinstance(value, bytes) else types.VARCHAR
        return decoding.unfit(Ref("", column), value, self._config.name, instead=instead)

    @contextlib.contextmanager
    def _failures(self, query: Select | None = None, cursor: sqlite3.Cursor | None = None) -> Iterator[None]:
        with self._in_use:
            self._misfit = None
            try:
                if self._cancelled:
                    raise sqlite3.OperationalError
                yield
            except sqlite3.Error as error:
                raise (
                    self._misfit or (query and self._bad_value(error, query, cursor)) or self._translated(error)
                ) from None

    def _bad_value(self, error: sqlite3.Error, query: Select, cursor: sqlite3.Cursor | None) -> errors.Error | None:
        name = self._config.name
        found = re.match(r"Could not decode to UTF-8 column '(.*?)' with text '(.*?)'?$", str(error), re.DOTALL)
        if found and cursor:
            for output, (label, *_) in zip(query.outputs, cursor.description, strict=False):
                if label == found[1] and isinstance(output.value, Ref):
                    return self._unfit(output.value.column, found[2].encode("ascii", "replace"))
        # The second is all that Python says when it cannot decode a function's argument.
        if str(error).startswith(("Could not decode", "user-defined function")):
            return self._config.error(
                errors.DataError,
                f'Source "{name}" holds text that is not UTF-8. Read that column as BLOB with `types`.',
            )
        return None

    def _translated(self, error: sqlite3.Error) -> errors.Error:
        name, code = self._config.name, _code(error)
        if self._cancelled:
            return self._config.cancelled()
        if code == sqlite3.SQLITE_BUSY:
            message = f'Source "{name}" timed out: a writer keeps {self._path} locked.'
        elif code == sqlite3.SQLITE_INTERRUPT and self._must_stop():
            message = f'Source "{name}" timed out after {self._config.statement_timeout:g} seconds.'
        elif code == sqlite3.SQLITE_NOTADB:
            message = f'Cannot open source "{name}": {self._path} is not a SQLite database.'
        elif str(error).startswith("no such "):
            return self._config.changed(str(error))
        elif _LIMITS.search(str(error)):
            return self._config.error(errors.TooLarge, f'Source "{name}" refused a statement as too large: {error}.')
        else:
            message = f'Source "{name}" failed on {self._path}: {error}.'
        return self._config.error(errors.OperationalError, message)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
