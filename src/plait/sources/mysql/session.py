"""A read-only session on MySQL or MariaDB: its settings, its snapshot and its errors."""

import contextlib
import math
from collections.abc import Generator, Iterator, Sequence

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Listing, Table, TableName
from plait.sources.config import SourceConfig
from plait.sources.mysql import estimates, schema, transport
from plait.sources.mysql.dialect import ALL_ROWS, SORTED_CHARACTERS, MySQLDialect
from plait.sources.mysql.link import Link, Refusal, Rows
from plait.sources.session import Warn, Workspace

_TABLES_PER_ROUND_TRIP = 500
_WRITE_PATIENCE_SECONDS = 8 * 3600
"""How long the server waits for a reader that has paused. Its default of a minute would cut a slow stream."""
_SORT_BUFFER_BYTES = 8 << 20
"""A sort fails unless its buffer holds 15 of the longest keys."""

_TIMED_OUT = (1205, 1969, 3024)
_CHANGED = (1049, 1054, 1146, 1412)
_OUT_OF_RANGE = 1690


def connect(config: SourceConfig, workspace: Workspace) -> "MySQLSession":
    return MySQLSession(config)


class MySQLSession:
    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._link = Link(config)
        self.dialect = MySQLDialect(self._link.version)
        # These travel with the next statement, to save their round trips.
        self._setup = _setup(config, self.dialect)
        self._opening: list[str] = []
        self._checked: set[Table] = set()

    def list_tables(self) -> Listing:
        answers = self._ask(schema.LIST_TABLES)
        self.dialect.max_statement_bytes = int(answers[0][0][1] or 0)
        return schema.listing(self._config.name, answers)

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        tables = []
        for start in range(0, len(names), _TABLES_PER_ROUND_TRIP):
            some = names[start : start + _TABLES_PER_ROUND_TRIP]
            statements = [each for name in some for each in schema.describe_statements(name, self.dialect.text)]
            answers = iter(self._ask(statements))
            tables += [schema.table(name, [next(answers) for _ in range(schema.ANSWERS_PER_TABLE)]) for name in some]
        return [table for table in tables if table is not None]

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        searches = [query for query in queries if estimates.is_index_search(query)]
        plans = (
            self._ask([f"EXPLAIN FORMAT=JSON {self.dialect.statement(query)}" for query in searches])
            if searches
            else []
        )
        explained = {
            query: estimates.explained_rows(plan[0][0] or b"") for query, plan in zip(searches, plans, strict=True)
        }
        is_mariadb = self.dialect.is_mariadb
        return [explained.get(query) or estimates.counted_values(query, is_mariadb=is_mariadb) for query in queries]

    def ping(self) -> None:
        self._ask(["SELECT 1"])

    def begin(self, snapshot: str | None = None) -> None:
        self._opening = ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"]
        self._checked.clear()

    def share(self) -> str | None:
        return None

    def split(self, query: Select) -> Sequence[Select]:
        return [query]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        # Values travel as text, so nothing else would show that a column has another type now.
        tables = list({scan.table for scan in query.scans()} - self._checked)
        self._checked.update(tables)

        def check(answers: list[Rows]) -> None:
            for table, answer in zip(tables, answers, strict=True):
                if not schema.has_columns(table, answer):
                    raise self._config.changed(f"{table.name.name} no longer has the same columns")

        questions = [schema.columns_statement(table.name, self.dialect.text) for table in tables]
        statements = self._opened([*questions, self.dialect.statement(query)])
        with self._refusals(), contextlib.closing(self._link.stream(statements, check)) as batches:
            for rows in batches:
                yield transport.batch_of(query, rows, self._config.name)

    def end(self) -> None:
        if not self._opening:
            self._link.post("ROLLBACK AND NO CHAIN NO RELEASE")
        self._opening = []

    def cancel(self) -> None:
        self._link.cancel()

    def is_usable(self) -> bool:
        return self._link.is_usable()

    def close(self) -> None:
        self._link.close()

    def _opened(self, statements: Sequence[str]) -> list[str]:
        opened = [*self._setup, *self._opening, *statements]
        self._setup, self._opening = [], []
        return opened

    def _ask(self, statements: Sequence[str]) -> list[Rows]:
        with self._refusals():
            return self._link.answers(self._opened(statements))

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            # The server skips what follows a failed statement, and the failed one may have been a setting.
            self._setup = _setup(self._config, self.dialect)
            raise self._translated(refusal) from None

    def _translated(self, refusal: Refusal) -> errors.Error:
        source = f'Source "{self._config.name}"'
        if refusal.code in _TIMED_OUT:
            return self._config.error(errors.OperationalError, f"{source} timed out: {refusal}.")
        if refusal.code in _CHANGED:
            return self._config.changed(str(refusal))
        kind = errors.DataError if refusal.code == _OUT_OF_RANGE else errors.OperationalError
        return self._config.error(kind, f"{source} failed: {refusal}.")


def _setup(config: SourceConfig, dialect: MySQLDialect) -> list[str]:
    settings: dict[str, object] = {
        "sql_mode": "'NO_UNSIGNED_SUBTRACTION'",
        "time_zone": "'+00:00'",
        "autocommit": 1,
        "sql_select_limit": ALL_ROWS,
        "sql_auto_is_null": 0,
        "max_sort_length": 4 * SORTED_CHARACTERS + 8,
        "sort_buffer_size": _SORT_BUFFER_BYTES,
        "net_write_timeout": _WRITE_PATIENCE_SECONDS,
    }
    if dialect.is_mariadb:
        # The cache would answer a subquery about 'K' with what it found for 'k'.
        settings["optimizer_switch"] = "'subquery_cache=off'"
    if (limit := config.statement_timeout) and dialect.is_mariadb:
        settings["max_statement_time"] = f"{max(limit, 0.001):.3f}"
    elif limit:
        settings["max_execution_time"] = math.ceil(limit * 1000)
    if config.lock_timeout:
        settings["lock_wait_timeout"] = settings["innodb_lock_wait_timeout"] = math.ceil(config.lock_timeout)
    if config.idle_timeout:
        settings["wait_timeout"] = math.ceil(config.idle_timeout)
    assignments = ", ".join(f"{name} = {value}" for name, value in settings.items())
    return [
        f"SET NAMES utf8mb4 COLLATE {dialect.collation}, {assignments}",
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    ]
