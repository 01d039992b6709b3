"""A read-only session on PostgreSQL: its snapshots, and how a query is split and read."""

import functools
import json
import re
from collections.abc import Generator, Sequence

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Ref, Scan, Select, calls, is_grouped_in_key_order
from plait.algebra.tables import Listing, NativeName, Table, TableName
from plait.sources import decoding, learning, native
from plait.sources.config import SourceConfig
from plait.sources.postgres import checks, schema, search_path, splitting, transport
from plait.sources.postgres.connection import PostgresConnection
from plait.sources.postgres.dialect import MISFIT, PostgresDialect, ReadingDialect
from plait.sources.postgres.lookups import FEW_ROWS, Lookups
from plait.sources.postgres.schema import PAGE_BYTES, Heap
from plait.sources.server import Refusal, ServerSession
from plait.sources.session import LookAlike, Workspace
from plait.sources.splitting import with_all_groups

PACKED_BYTES = 64 << 20
"""The most that the server is asked to hold for one packed answer."""
_ASSUMED_GROUPS = 200
"""The number of groups that the server estimates for a column of which it has no statistics."""
_MAX_TOAST_BYTES = 128 << 20

_FIRST_VERSIONS = {"idle_in_transaction_session_timeout": 90600, "jit": 110000}
_LEAST_PACKED_ROWS = 20_000
_FULL_SHARE = 0.8
"""The last range of a scan is not packed if it is expected to fill so much of an answer, lest it be read twice."""
_TOO_LARGE = ("54", "53200", "53400")
"""The states of a statement that passed a limit of the server's: on columns, nesting, memory or temporary files."""


@functools.cache
def _dialects(encoding: str, version: int) -> tuple[PostgresDialect, ReadingDialect]:
    return PostgresDialect(encoding, version), ReadingDialect(encoding, version)


class PostgresSession(ServerSession):
    dialect: PostgresDialect
    _connection: PostgresConnection
    _CHANGED = ("42P01", "42703", "42883", "42804")
    _TIMED_OUT = ("55P03", "25P03")

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config)
        self._packed_bytes = min(PACKED_BYTES, workspace.memory_bytes // 4)
        self._connection = PostgresConnection(config)
        self._version = self._connection.version
        if self._connection.is_look_alike():
            self.close()
            raise LookAlike
        self.dialect, self._reading = _dialects(self._connection.parameter("server_encoding"), self._version)
        timeouts = {
            "statement_timeout": config.statement_timeout,
            "lock_timeout": config.lock_timeout,
            "idle_in_transaction_session_timeout": config.idle_timeout,
        }
        # No setting may change a value: a view must give the rows that any other client sees.
        settings = {name: str(max(1, round(limit * 1000))) for name, limit in timeouts.items() if limit}
        # Compiling takes longer than most fetches, and a split scan would do it once per range.
        settings["jit"] = "off"
        known = (name for name in settings if self._version >= _FIRST_VERSIONS.get(name, 0))
        # Settings last for one transaction, so none leaks to another client of a pooler.
        self._settings = [f"SET LOCAL {name} = '{settings[name]}'" for name in known]
        self._unpackable: set[Table] = set()
        """The tables that gave too large an answer to pack on this snapshot."""
        self._lookups = Lookups()
        self._avoids_hashing = self._has_begun = False
        self._has_other_reads = False
        """Whether the snapshot has served a read, or is shared with another session."""

    def list_tables(self) -> Listing:
        return schema.listing(self._config.name, self._ask_in_transaction(schema.LIST_TABLES)[0])

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        is_utf8 = self._connection.parameter("server_encoding") == "UTF8"
        statement = schema.describe_statement(names, self.dialect.text, self._version, is_utf8=is_utf8)
        answers = self._ask_in_transaction(statement)
        return [schema.table(self._config.name, answer, self._version) for answer in answers]

    def describe_native(self, name: NativeName) -> Table:
        text = native.statement(name, self.dialect.value)
        self._ask(*self._beginning(None))
        try:
            columns = self._connection.columns(f"SELECT * FROM ({text}\n) AS native")
        except Refusal as refusal:
            raise native.refused(name, str(refusal), self._config) from None
        native.check_columns(name, [column for column, *_ in columns])
        answers = self._ask(schema.base_types_statement(columns), f"SELECT to_json({schema.OVERLOADS})", self._ROLLBACK)
        return schema.native_table(name, text, [column for column, *_ in columns], answers)

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        counts = (float(plan["Plan Rows"]) for plan in self._plans(queries))
        return [
            None if query.group and rows == _ASSUMED_GROUPS else rows
            for query, rows in zip(queries, counts, strict=True)
        ]

    def ping(self) -> None:
        self._connection.values([])

    def begin(self, snapshot: str | None = None) -> None:
        super().begin(snapshot)
        self._unpackable.clear()
        self._avoids_hashing, self._has_begun, self._has_other_reads = False, True, snapshot is not None

    def share(self) -> str | None:
        self._has_other_reads = True
        return self._ask("SELECT pg_export_snapshot()")[0].decode()

    def split(self, query: Select, reads: float = 0) -> Sequence[Select]:
        groups = with_all_groups(query)
        if self._lookups.gives_few_rows(groups) or (scan := splitting.only_scan(groups)) is None:
            return [query]
        most = self._config.max_connections
        if pieces := splitting.by_keys(groups, scan, most):
            return pieces
        # Under a condition, the server may read most of the table's pages again for each range.
        pieces = splitting.by_groups(self, groups, scan, most)
        if pieces and (not query.where or splitting.walks_index(*self._plans(pieces[:1]))):
            return pieces
        if query.group is not None and splitting.is_long_aggregate(groups, scan, reads) and most > 1:
            return splitting.of_aggregate(self, groups, scan, self._plans([query])[0], most) or [query]
        # Ranges are for a table that the server would read from end to end anyway.
        pieces = splitting.by_pages(query, scan)
        return (
            pieces if pieces and (not query.where or splitting.scans_sequentially(*self._plans([query]))) else [query]
        )

    def end(self) -> None:
        super().end()
        self._has_begun = False

    def synthetic_tables(self, rows: int) -> tuple[Table, Table]:
        """The transaction is never committed, so not even a pooler's session keeps the table."""
        # With the default buffers the table would be read from disk, unlike the cached tables that it stands for.
        opening = "BEGIN READ WRITE", *self._settings, "SET LOCAL temp_buffers = '64MB'"
        (namespace,), self._has_begun = self._ask(*opening, schema.SYNTHETIC.format(rows=rows)), True
        (table,) = self.describe([TableName(self._config.name, namespace.decode(), "plait_calibration")])
        return table, table

    def _beginning(self, snapshot: str | None) -> list[str]:
        joining = [f"SET TRANSACTION SNAPSHOT {self.dialect.text(snapshot)}"] if snapshot else []
        return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", *joining, *self._settings]

    def _is_plain(self, table: Table) -> bool:
        return schema.is_plain(table)

    def _batches(
        self, query: Select, text: str, tables: list[Table], *, is_alone: bool
    ) -> Generator[pa.RecordBatch, None, None]:
        carrier, select = transport.Transport(query, self._config), self._select(query, text, tables)
        may_pack = self._unpackable.isdisjoint(tables) and not self._lookups.gives_few_rows(query)
        bounds = may_pack and _packed_bounds(query, tables, self._packed_bytes)
        unsent: list[str] = []
        if is_alone := is_alone and not bounds:
            # At this level the read takes its snapshot after the checks have locked its tables, so it misses no reload.
            unsent, self._pending = self._pending, ["BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", *self._settings]
        for table in self._unchecked([each for each in tables if not isinstance(each.name, NativeName)]):
            before = checks.of_table(table, self.dialect, self._version, has_older_snapshot=not is_alone)
            self._pending += self._connection.prepared(before)
        # Before the read, this check keeps partitions from leaving. After it, it finds one that came in between.
        after = self._partitions_check(tables) if self._has_other_reads else []
        self._pending += after
        self._has_other_reads = True
        after += [self._ROLLBACK] if is_alone else checks.of_tables_read(tables, self._version)
        # The server tends to underrate such groups by far, and its hash table then spills.
        if (avoids := is_grouped_in_key_order(query)) != self._avoids_hashing:
            self._pending.append(f"SET LOCAL enable_hashagg TO {'off' if avoids else 'DEFAULT'}")
            self._avoids_hashing = avoids
        path, own_path = search_path.around(tables)
        after = [*own_path * (not is_alone), *after]
        if query.group and calls(query.expressions(), "row_hash"):
            # The server expects a group for each key, not for each bucket of keys, and would sort the whole table.
            self._pending.append("SET LOCAL enable_sort TO off")
        if bounds:
            packing = self._with_pending(*path, carrier.packed_statement(select, bounds), *after)
            if answers := list(self._connection.copy(packing)):
                batch = carrier.from_packed(*answers)
                self._lookups.note(query, batch.num_rows)
                if batch.num_rows:
                    yield batch
                return
            # An answer that turns out too large to pack is read again as rows, from the same snapshot.
            self._unpackable.update(tables)
        pieces = self._connection.copy(self._with_pending(*path, carrier.rows_statement(select), *after))
        rows = 0
        try:
            for batch in map(carrier.from_rows, pieces):
                rows += batch.num_rows
                yield batch
        except (GeneratorExit, errors.DataError):
            # A server that is waiting to send notices no cancel, only the end of the connection.
            self._connection.cancel()
            self._connection.close()
            raise
        self._pending = unsent
        self._lookups.note(query, rows)

    def _select(self, query: Select, text: str, tables: list[Table]) -> str:
        """The statement as `ReadingDialect` prints it. That is `text` with ONLY, unless a literal names a table."""
        for table in dict.fromkeys(tables):
            if isinstance(table.name, NativeName) or text.count(name := self.dialect.table(table)) != tables.count(
                table
            ):
                return self._reading.statement(query)
            text = text.replace(name, self._reading.table(table))
        return text or self._reading.statement(query)

    def _ask(self, *statements: str) -> list[bytes]:
        with self._refusals():
            return self._connection.values(self._with_pending(*statements))

    def _ask_in_transaction(self, *statements: str) -> list[bytes]:
        """Ask in the snapshot's transaction, or else in one that ends with the answer."""
        if self._has_begun:
            return self._ask(*statements)
        return self._ask(*self._beginning(None), *statements, self._ROLLBACK)

    def _partitions_check(self, tables: list[Table]) -> list[str]:
        """Checks that all reads of a snapshot see the same partitions. It locks them all, so a lone read skips it."""
        return [
            check
            for table in dict.fromkeys(tables)
            if isinstance(table.layout, Heap) and table.layout.children == "partitions"
            for check in checks.of_partitions(self.dialect.text(self.dialect.table(table)), self._version)
        ]

    def _plans(self, queries: Sequence[Select]) -> list[splitting.Plan]:
        explains = []
        for query in queries:
            path, own_path = search_path.around(scan.table for scan in query.scans())
            explains += [*path, f"EXPLAIN (FORMAT JSON) {self.dialect.statement(query)}", *own_path]
        return [json.loads(answer)[0]["Plan"] for answer in self._ask_in_transaction(*explains)]

    def _bad_value(self, refusal: Refusal, query: Select) -> errors.Error | None:
        for scan in query.scans():
            for column in scan.table.columns:
                complaint = re.escape(f"{MISFIT}{scan.alias} {column.name} ")
                if found := re.search(f"{complaint}(NaN|-?Infinity|-?[0-9.]+|[{{[].*}})", str(refusal)):
                    ref = Ref(scan.alias, column)
                    if types.is_decimal(column.type):
                        learning.check_digits(pa.array([found[1]]), ref, query)
                    return decoding.unfit(ref, found[1], self._config.name)
        return None

    def _other_error(self, refusal: Refusal) -> errors.Error:
        state, message = str(refusal.code), str(refusal)
        if state == "57014" and "user request" not in message:
            return self._failure(errors.OperationalError, refusal, "timed out")
        if state in ("22023", "42704", "55000") and "snapshot" in message:
            message = f'The connection to source "{self._config.name}" was lost, with its snapshot.'
            return self._config.error(errors.Outage, message)
        if state == "22P02" and "enum" in message.lower():
            return self._config.changed("an enum has lost a label")
        if change := checks.change_in(message):
            return self._config.changed(change)
        if state.startswith(_TOO_LARGE) or message.startswith("memory exhausted"):
            return self._failure(errors.TooLarge, refusal)
        return self._failure(errors.DataError if state.startswith("22") else errors.OperationalError, refusal)


def _packed_bounds(query: Select, tables: list[Table], most_bytes: int) -> transport.Bounds | None:
    """What a packed answer may hold; None if the query is expected to give more, or nothing is known."""
    first, expected = query.relations[0], query.expected_rows
    pages = first.part if isinstance(first, Scan) and isinstance(first.part, tuple) and query.group is None else None
    if expected is None and len(tables) == 1 and query.group is None:
        expected = tables[0].rows
    if pages is None and (expected or 0) <= FEW_ROWS:
        return None
    heaps = [(table.layout, table.rows or 0) for table in tables if isinstance(table.layout, Heap)]
    if len(heaps) < len(tables):
        return None
    declared = transport.row_width(query)
    if declared is None and any(heap.toast_bytes > _MAX_TOAST_BYTES for heap, _ in heaps):
        return None
    on_disk = sum(int((heap.pages * PAGE_BYTES + heap.toast_bytes) / max(rows, 1)) for heap, rows in heaps) + 100
    capacity = max(most_bytes // (declared or on_disk), 1)
    if pages is None:
        if expected is None or expected >= capacity / 2:
            return None
        if declared is None:
            capacity = min(capacity, max(int(expected * 10), _LEAST_PACKED_ROWS))
    elif pages[1] is not None:
        # Its pages bound a closed range, as long as no row is compressed.
        return transport.Bounds(None, None if declared else transport.UNCOMPRESSED_BYTES)
    elif (expected or 0) * (1 - pages[0] / max(heaps[0][0].longest, 1)) >= capacity * _FULL_SHARE:
        return None
    # The size on disk is an average of compressed rows, so single rows may be far longer.
    return transport.Bounds(capacity, None if declared else 2 * most_bytes // capacity)
