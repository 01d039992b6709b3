"""A read-only session on a SQLite file: its snapshot, its timeouts and its errors."""

import contextlib
import math
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Ref, Select
from plait.algebra.tables import Listing, Table, TableName
from plait.sources.config import SourceConfig
from plait.sources.paths import database_file
from plait.sources.session import Warn, Workspace, next_batch_rows
from plait.sources.sqlite import functions, schema, transport
from plait.sources.sqlite.dialect import SQLiteDialect
from plait.sources.sqlite.values import Value

_BUSY_SECONDS = 0.05
"""SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated."""
_STEPS_PER_CHECK = 100_000
_FIRST_ROWS = 16

_Result = TypeVar("_Result")


def connect(config: SourceConfig, workspace: Workspace) -> "SQLiteSession":
    return SQLiteSession(config)


class SQLiteSession:
    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._path = database_file(config, "sqlite")
        self._identity = _identity(self._path)
        self._in_use = threading.RLock()
        self._closed = self._cancelled = False
        self._deadline = math.inf
        self._unfit: tuple[str, str, Value] | None = None
        with self._failures():
            self._connection = sqlite3.connect(
                f"{self._path.as_uri()}?mode=ro", _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        try:
            functions.register(self._connection, self._complain)
            self._connection.set_progress_handler(self._must_stop, _STEPS_PER_CHECK)
            # Nothing is read from the file until a statement needs it.
            self._ask("SELECT 1 FROM sqlite_master LIMIT 1")
            self.dialect = SQLiteDialect(self._ask("PRAGMA encoding")[0][0])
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
        return [table for table in tables if table is not None]

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        return [None] * len(queries)

    def ping(self) -> None:
        pass

    def begin(self, snapshot: str | None = None) -> None:
        self._ask("BEGIN")

    def share(self) -> str | None:
        return None

    def split(self, query: Select) -> Sequence[Select]:
        return [query]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        for table in {scan.table for scan in query.scans()}:
            if not schema.has_columns(table, self._ask):
                raise self._config.changed(f"{table.name.name} no longer has the same columns")
        statement, count = self.dialect.statement(query), _FIRST_ROWS
        self._deadline = time.monotonic() + (self._config.statement_timeout or math.inf)
        with self._failures(query):
            cursor = self._patiently(lambda: self._connection.execute(statement))
        try:
            while True:
                with self._failures(query, cursor):
                    rows = cursor.fetchmany(count)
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

    def _complain(self, table: str, column: str, value: Value) -> None:
        self._unfit = table, column, value

    @contextlib.contextmanager
    def _failures(self, query: Select | None = None, cursor: sqlite3.Cursor | None = None) -> Iterator[None]:
        with self._in_use:
            self._unfit = None
            try:
                if self._cancelled:
                    raise sqlite3.OperationalError
                yield
            except sqlite3.Error as error:
                raise (query and self._bad_value(error, query, cursor)) or self._translated(error) from None

    def _bad_value(self, error: sqlite3.Error, query: Select, cursor: sqlite3.Cursor | None) -> errors.Error | None:
        name = self._config.name
        if self._unfit is not None:
            table, stored, value = self._unfit
            columns = (each for scan in query.scans() if scan.table.name.name == table for each in scan.table.columns)
            column = next(each for each in columns if each.storage and each.storage.name == stored)
            return transport.unfit(Ref(table, column), value, name)
        found = re.match(r"Could not decode to UTF-8 column '(.*?)' with text '(.*?)'?$", str(error), re.DOTALL)
        if found and cursor:
            for output, (label, *_) in zip(query.outputs, cursor.description, strict=False):
                if label == found[1] and isinstance(output.value, Ref):
                    return transport.unfit(output.value, found[2].encode("ascii", "replace"), name)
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
