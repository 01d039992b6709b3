"""A read-only session on PostgreSQL: its snapshots, and how a query is split and read."""

import contextlib
import json
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Ref, Scan, Select, is_grouped_in_key_order
from plait.algebra.tables import Listing, Table, TableName
from plait.sources import decoding
from plait.sources.config import SourceConfig
from plait.sources.postgres import checks, schema, splitting, transport
from plait.sources.postgres.connection import PostgresConnection, Refusal
from plait.sources.postgres.dialect import NOT_A_NUMBER, PostgresDialect, ReadingDialect
from plait.sources.postgres.schema import PAGE_BYTES, Heap
from plait.sources.session import Session, Warn, Workspace

PACKED_BYTES = 64 << 20
"""The most that the server is asked to hold for one packed answer."""
_ASSUMED_GROUPS = 200
"""What the server answers for a column of which it has no statistics."""
_MAX_TOAST_BYTES = 128 << 20

_FIRST_VERSIONS = {"idle_in_transaction_session_timeout": 90600, "jit": 110000}
_LEAST_PACKED_ROWS = 20_000
_TOO_LARGE = ("54", "53200", "53400")
"""The states of a statement that passed a limit of the server's: on columns, nesting, memory or temporary files."""


def connect(config: SourceConfig, workspace: Workspace) -> "PostgresSession":
    return PostgresSession(config, min(PACKED_BYTES, workspace.memory_bytes // 4))


class PostgresSession(Session):
    dialect: PostgresDialect

    def __init__(self, config: SourceConfig, packed_bytes: int) -> None:
        self._config, self._packed_bytes = config, packed_bytes
        self._connection = PostgresConnection(config)
        server = self._connection.parameter("server_encoding"), self._connection.version
        self.dialect, self._reading = PostgresDialect(*server), ReadingDialect(*server)
        timeouts = {
            "statement_timeout": config.statement_timeout,
            "lock_timeout": config.lock_timeout,
            "idle_in_transaction_session_timeout": config.idle_timeout,
        }
        # No setting may change a value: a view must give the rows that any other client sees.
        settings = {name: str(max(1, round(limit * 1000))) for name, limit in timeouts.items() if limit}
        # Compiling takes longer than most fetches, and a split scan would do it once per range.
        settings["jit"] = "off"
        known = (name for name in settings if self._connection.version >= _FIRST_VERSIONS.get(name, 0))
        # Settings last for one transaction, so none leaks to another client of a pooler.
        self._settings = "".join(f"SET LOCAL {name} = '{settings[name]}'; " for name in known)
        self._opening = ""
        """Statements that travel with the next one, to save their round trip."""
        self._checked: set[Table] = set()
        self._unpackable: set[Table] = set()
        """The tables that gave too large an answer to pack on this snapshot."""
        self._avoids_hashing = self._has_begun = False
        self._has_other_reads = False
        """Whether the snapshot has served a read, or is shared with another session."""

    def list_tables(self) -> Listing:
        return schema.listing(self._config.name, self._ask_alone(schema.LIST_TABLES)[0])

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        answers = self._ask_alone(schema.describe_statement(names, self.dialect.text, self._connection.version))
        return [schema.table(self._config.name, answer, self._connection.version) for answer in answers]

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        answers = self._ask_alone("; ".join(map(self._explaining, queries)))
        counts = (float(json.loads(answer)[0]["Plan"]["Plan Rows"]) for answer in answers)
        return [
            None if query.group and rows == _ASSUMED_GROUPS else rows
            for query, rows in zip(queries, counts, strict=True)
        ]

    def ping(self) -> None:
        self._connection.rows("", brief=True)

    def begin(self, snapshot: str | None = None) -> None:
        joining = f"SET TRANSACTION SNAPSHOT {self.dialect.text(snapshot)}; " if snapshot else ""
        self._opening = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {joining}{self._settings}"
        self._checked.clear()
        self._unpackable.clear()
        self._avoids_hashing, self._has_begun, self._has_other_reads = False, True, snapshot is not None

    def share(self) -> str | None:
        self._has_other_reads = True
        return self._ask("SELECT pg_export_snapshot()")[0].decode()

    def split(self, query: Select) -> Sequence[Select]:
        most = self._config.max_connections
        if pieces := splitting.by_keys(query, most) or splitting.by_groups(query, most, self._bounds):
            return pieces
        # Ranges are for a table that the server would read from end to end anyway.
        pieces = splitting.by_pages(query)
        return pieces if pieces and (not query.where or _scans_sequentially(self._explain(query))) else [query]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        carrier = transport.Transport(query, self._config)
        select, tables = self._reading.statement(query), {scan.table for scan in query.scans()}
        # Values travel as text, so nothing else would show that a column has another type now.
        for table in tables - self._checked:
            self._opening += checks.of_table(
                table, self.dialect.table(table), self.dialect.text, self._connection.version
            )
            self._checked.add(table)
        # Before the read, the check keeps partitions from leaving. After it, it finds one that came in between.
        check = self._partitions_check(query) if self._has_other_reads else ""
        self._opening += check
        self._has_other_reads = True
        check += checks.of_tables_read(tables, self._connection.version)
        # The server tends to underrate such groups by far, and its hash table then spills.
        if (avoids := is_grouped_in_key_order(query)) != self._avoids_hashing:
            self._opening += f"SET LOCAL enable_hashagg TO {'off' if avoids else 'DEFAULT'}; "
            self._avoids_hashing = avoids
        with self._refusals(query):
            if not tables & self._unpackable and (bounds := _packed_bounds(query, self._packed_bytes)):
                answer = b"".join(
                    self._connection.copy(self._opened(f"{carrier.packed_statement(select, bounds)}; {check}"))
                )
                if (rows := carrier.packed_rows(answer)) is not None:
                    if rows:
                        yield carrier.from_packed(answer, rows)
                    return
                # An answer that turns out too large to pack is read again as rows, from the same snapshot.
                self._unpackable |= tables
            pieces = self._connection.copy(
                self._opened(f"{carrier.rows_statement(select)}; {check}"), transport.CSV_PREFIX
            )
            try:
                yield from map(carrier.from_rows, pieces)
            except (GeneratorExit, errors.DataError):
                # A server that is waiting to send notices no cancel, only the end of the connection.
                self._connection.cancel()
                self._connection.close()
                raise

    def end(self) -> None:
        if not self._opening:
            self._connection.post("ROLLBACK")
        self._opening, self._has_begun = "", False

    def cancel(self) -> None:
        self._connection.cancel()

    def is_usable(self) -> bool:
        return self._connection.is_usable()

    def close(self) -> None:
        self._connection.close()

    def _opened(self, sql: str) -> str:
        opening, self._opening = self._opening, ""
        return opening + sql

    def _ask(self, sql: str) -> list[bytes]:
        with self._refusals():
            return [row[0] or b"" for row in self._connection.rows(self._opened(sql), brief=True)]

    def _ask_alone(self, sql: str) -> list[bytes]:
        """Ask in a transaction of its own, unless there is one."""
        if self._has_begun:
            return self._ask(sql)
        self.begin()
        self._has_begun = False
        return self._ask(f"{sql}; ROLLBACK")

    def _partitions_check(self, query: Select) -> str:
        """It locks every partition, so a snapshot's only read goes without: one statement agrees with itself."""
        return "".join(
            checks.of_partitions(self.dialect.text(self.dialect.table(table)), self._connection.version)
            for table in {scan.table for scan in query.scans()}
            if isinstance(table.layout, Heap) and table.layout.children == "partitions"
        )

    def _bounds(self, query: Select) -> tuple[int, int] | None:
        (batch,) = self.read(query, lambda _: None)
        low, high = (values[0].as_py() for values in batch.columns)
        return None if low is None else (low, high)

    def _explaining(self, query: Select) -> str:
        return f"EXPLAIN (FORMAT JSON) {self.dialect.statement(query)}"

    def _explain(self, query: Select) -> dict[str, Any]:
        plan: dict[str, Any] = json.loads(self._ask(self._explaining(query))[0])[0]
        return dict(plan["Plan"])

    @contextlib.contextmanager
    def _refusals(self, query: Select | None = None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise self._translated(refusal, query) from None

    def _translated(self, refusal: Refusal, query: Select | None) -> errors.Error:
        name, message = self._config.name, str(refusal)
        for scan in query.scans() if query and NOT_A_NUMBER in message else ():
            for column in scan.table.columns:
                if f"{NOT_A_NUMBER}{scan.alias} {column.name} NaN" in message:
                    return decoding.unfit(Ref(scan.alias, column), "NaN", name)
        if refusal.state in ("57014", "55P03", "25P03") and "user request" not in message:
            return self._config.error(errors.OperationalError, f'Source "{name}" timed out: {message}.')
        if refusal.state in ("22023", "42704", "55000") and "snapshot" in message:
            return self._config.error(errors.Outage, f'The connection to source "{name}" was lost, with its snapshot.')
        if change := checks.change_in(message):
            return self._config.changed(change)
        if refusal.state in ("42P01", "42703", "42883", "42804"):
            return self._config.changed(message)
        kind: type[errors.Error] = errors.DataError if refusal.state.startswith("22") else errors.OperationalError
        if refusal.state.startswith(_TOO_LARGE) or message.startswith("memory exhausted"):
            kind = errors.TooLarge
        return self._config.error(kind, f'Source "{name}" failed: {message}.')


def _scans_sequentially(plan: dict[str, Any]) -> bool:
    return "Index" not in plan["Node Type"] and all(map(_scans_sequentially, plan.get("Plans", ())))


def _packed_bounds(query: Select, most_bytes: int) -> transport.Bounds | None:
    """What a packed answer may hold; None if the query is expected to give more, or nothing is known."""
    tables = [scan.table for scan in query.scans()]
    heaps = [(table.layout, table.rows or 0) for table in tables if isinstance(table.layout, Heap)]
    if len(heaps) < len(tables):
        return None
    declared = transport.row_width(query)
    if declared is None and any(heap.toast_bytes > _MAX_TOAST_BYTES for heap, _ in heaps):
        return None
    on_disk = sum(int((heap.pages * PAGE_BYTES + heap.toast_bytes) / max(rows, 1)) for heap, rows in heaps) + 100
    capacity = max(most_bytes // (declared or on_disk), 1)
    first = query.relations[0]
    if not (isinstance(first, Scan) and isinstance(first.part, tuple)):
        expected = query.expected_rows
        if expected is None and len(tables) == 1 and query.group is None:
            expected = heaps[0][1]
        if expected is None or not 100 < expected < capacity / 2:
            return None
        if declared is None:
            capacity = min(capacity, max(int(expected * 10), _LEAST_PACKED_ROWS))
    elif first.part[1] is not None:
        # Its pages bound a closed range, as long as no row is compressed.
        return transport.Bounds(None, None if declared else transport.UNCOMPRESSED_BYTES)
    # The size on disk is an average of compressed rows, so single rows may be far longer.
    return transport.Bounds(capacity, None if declared else 2 * most_bytes // capacity)
