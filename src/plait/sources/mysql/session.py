"""A read-only session on MySQL or MariaDB: its settings, its snapshot and its errors."""

import contextlib
import functools
from collections.abc import Collection, Generator, Sequence

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Literal, Ref, Select, free_refs
from plait.algebra.tables import Listing, NativeName, Table, TableName, fold
from plait.sources import decoding, native
from plait.sources.config import SourceConfig
from plait.sources.generic.facts import named_in
from plait.sources.mysql import dates, durations, estimates, schema, settings, splitting, transport
from plait.sources.mysql.checks import ColumnCheck, Definitions
from plait.sources.mysql.connection import MySQLConnection, Rows
from plait.sources.mysql.dialect import MySQLDialect
from plait.sources.mysql.native import fields as native_fields
from plait.sources.server import Refusal, ServerSession
from plait.sources.session import LookAlike, Workspace
from plait.sources.splitting import by_ranges, piece_count, with_all_groups

_TABLES_PER_ROUND_TRIP = 500
_BYTES_PER_TABLE = 4096
"""More than the statements that describe one table take."""
_PACKET_HEADER_BYTES = 4
"""On a compressed connection, they count towards the server's limit."""

_OWN = settings.Variables()
_DENIED = 1142
_OUT_OF_RANGE = 1690
_PACKET_TOO_LARGE = 1153
_PARSER_OUT_OF_MEMORY = 3950
_TOO_LARGE = {
    1038: "sort_buffer_size",
    1070: "the parts of a temporary table's key",
    1071: "the length of a temporary table's key",
    1104: "max_join_size",
    1114: "the size of a temporary table",
    1116: "the tables in a join",
    1117: "the columns of a temporary table",
    1118: "the row size of a temporary table",
    _PACKET_TOO_LARGE: "max_allowed_packet",
    1436: "thread_stack",
    1473: "the depth of subqueries",
    3170: "parser_max_mem_size",
    _PARSER_OUT_OF_MEMORY: "the parser's memory",
}
"""The errors for a statement that passes one of the server's limits, each with that limit."""


@functools.cache
def _dialect(version: str, defaults: settings.Variables, packet_bytes: int) -> MySQLDialect:
    dialect = MySQLDialect(version, defaults)
    dialect.max_statement_bytes = packet_bytes
    return dialect


class MySQLSession(ServerSession):
    dialect: MySQLDialect
    _connection: MySQLConnection
    _ROLLBACK = "ROLLBACK AND NO CHAIN NO RELEASE"
    _TIMED_OUT = (1205, 1969, 3024)
    _CHANGED = (1049, 1054, 1146, 1412)

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config)
        self._connection = MySQLConnection(config)
        self._variables: settings.Variables | None = None
        """The variables that are in force, if that is known."""
        self._definitions: Definitions | None = Definitions()
        self._snapshot: str | None = None
        """The name of the snapshot, if other sessions can tell whether theirs equals it."""
        try:
            if named_in(self._connection.version):
                raise LookAlike
            with self._refusals():
                is_mariadb = "MariaDB" in self._connection.version
                [answer] = self._connection.introduce(settings.first_statements(config, is_mariadb=is_mariadb))
            self._defaults, packet_bytes = settings.read_defaults(answer)
            self.dialect = _dialect(self._connection.version, self._defaults, packet_bytes)
            if self.dialect.has_lateral and self._defaults.may_repeat_hours:
                # Some versions let only administrators change it.
                with contextlib.suppress(Refusal):
                    self._connection.answers([dates.COPY_INSTANTS])
        except BaseException:
            self.close()
            raise

    def list_tables(self) -> Listing:
        """The tables of the source's `schemas`, or else of the URL's database, or else of every database."""
        config = self._config
        if config.schemas:
            [default] = self._ask([schema.DEFAULT_DATABASE])
            return Listing(self.list_schemas(config.schemas), schema.names(default))
        listed = schema.TABLES_OF_DEFAULT if config.address().database else schema.TABLES_OF_ALL
        default, tables = self._ask([schema.DEFAULT_DATABASE, listed])
        return Listing(schema.table_names(config.name, [tables]), schema.names(default))

    def list_schemas(self, names: Collection[str]) -> tuple[TableName, ...]:
        """The server's own databases are read only if `schemas` names them."""
        wanted = set(map(fold, names)) - set(() if self._config.schemas else schema.SYSTEM_DATABASES)
        databases = [each for each in schema.names(*self._ask([schema.DATABASES])) if fold(each) in wanted]
        statements = [schema.tables_statement(each, self.dialect.text) for each in databases]
        return schema.table_names(self._config.name, self._ask(statements) if statements else [])

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        tables, step = [], max(min(self.dialect.max_statement_bytes // _BYTES_PER_TABLE, _TABLES_PER_ROUND_TRIP), 1)
        for start in range(0, len(names), step):
            some = names[start : start + step]
            statements = [each for name in some for each in schema.describe_statements(name, self.dialect.text)]
            answers = iter(self._ask(statements))
            tables += [schema.table(name, [next(answers) for _ in range(schema.ANSWERS_PER_TABLE)]) for name in some]
        return [table for table in tables if table is not None]

    def describe_native(self, name: NativeName) -> Table:
        text = native.statement(name, self._parameter)
        asked = [*self._switch(self._defaults), f"SELECT * FROM ({text}\n) AS native LIMIT 0"]
        try:
            return schema.native_table(name, text, native_fields(self._connection, self._message(asked)))
        except Refusal as refusal:
            self._variables = None
            raise native.refused(name, str(refusal), self._config) from None

    def _parameter(self, value: Literal) -> str:
        """A text has the connection's collation, as a client's own constant would."""
        is_text = value.text is not None and value.type in (types.VARCHAR, types.UUID, types.TIME)
        if value.text is not None and value.type == types.TIMESTAMPTZ:
            return f"CONVERT_TZ({self.dialect.literal(value)}, '+00:00', @@time_zone)"
        return self.dialect.text(value.text or "") if is_text else self.dialect.literal(value)

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        searches = [query for query in queries if estimates.is_index_search(query)]
        explains = [f"EXPLAIN FORMAT=JSON {self.dialect.statement(query)}" for query in searches]
        statements = []
        for query, explain in zip(searches, explains, strict=True):
            statements += [*self._switch(self.dialect.variables_for(query)), explain]
        with self._refusals():
            plans = self._connection.answers(self._message(statements)) if searches else []
        explained = {
            query: estimates.explained_rows(plan[0][0] or b"") for query, plan in zip(searches, plans, strict=True)
        }
        is_doubled = self.dialect.doubles_cardinality
        return [explained.get(query) or estimates.counted_values(query, is_doubled=is_doubled) for query in queries]

    def ping(self) -> None:
        self._ask(["SELECT 1"])

    def begin(self, snapshot: str | None = None) -> None:
        super().begin(snapshot)
        self._snapshot = snapshot
        if snapshot is not None and splitting.snapshot_name(self._ask([splitting.COMMITS])[0], []) != snapshot:
            message = f'Source "{self._config.name}" has changed since the snapshot was taken.'
            raise self._config.error(errors.OperationalError, message)

    def prepare_sharing(self) -> None:
        if self.dialect.is_mariadb and self._pending:
            self._ask_and_begin([], self._defaults)

    def share(self) -> str | None:
        return self._snapshot

    def split(self, query: Select, reads: float = 0) -> Sequence[Select]:
        groups = with_all_groups(query)
        count = piece_count(groups, reads, self._config.max_connections)
        may_share = self.dialect.is_mariadb and (self._pending or self._snapshot)
        if not (may_share and count > 1 and splitting.is_worth_asking(groups, reads)):
            return [query]
        explain = f"EXPLAIN FORMAT=JSON {self.dialect.statement(groups)}"
        asked = [*splitting.engines_statements(groups, self.dialect.text), explain]
        *engines, plan = self._ask_and_begin(asked, self.dialect.variables_for(groups))
        key = splitting.driving_key(groups, plan[0][0] or b"")
        return (by_ranges(self, groups, key, count) if key and self._snapshot and all(engines) else []) or [query]

    def synthetic_tables(self, rows: int) -> tuple[Table, Table]:
        """There are two, since one statement cannot open the same temporary table twice."""
        source = self._config.name
        if not (databases := schema.names(*self._ask([schema.DEFAULT_DATABASE]))):
            raise self._config.wrong_url("names no database for a temporary table.")
        (fields,) = self._ask(["SET SESSION TRANSACTION READ WRITE", *schema.synthetic_statements(rows)])
        table, twin = (schema.synthetic(TableName(source, databases[0], it), fields, rows) for it in schema.SYNTHETIC)
        self._checked.update((table, twin))
        return table, twin

    def _beginning(self, snapshot: str | None) -> list[str]:
        return ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"]

    def _is_plain(self, table: Table) -> bool:
        return not table.is_view

    def _batches(
        self, query: Select, text: str, tables: list[Table], *, is_alone: bool
    ) -> Generator[pa.RecordBatch, None, None]:
        statement, variables = text or self.dialect.statement(query), self.dialect.variables_for(query)
        stored = [each for each in tables if not isinstance(each.name, NativeName)]
        unchecked, after = self._unchecked(stored), [self._ROLLBACK] * is_alone
        unsent: list[str] = []
        if is_alone:
            # The read takes its snapshot after the check has locked its tables, so it misses no reload.
            unsent, self._pending = self._pending, ["START TRANSACTION READ ONLY"]
        while True:
            # How the server prints a definition depends on the variables.
            check = ColumnCheck(unchecked, self._definitions if variables == _OWN else None, self.dialect, self._config)
            statements = self._message([*self._switch(variables), *check.statements, statement])
            try:
                with contextlib.closing(self._connection.stream(statements, check.verify, after)) as batches:
                    for rows in batches:
                        yield transport.batch_of(query, rows, self._config.name, is_utc=variables.is_utc)
                self._pending = unsent
                return
            except Refusal as refusal:
                if refusal.code != _DENIED or check.is_done or self._definitions is None:
                    raise
                # A login that may read only some columns of a table may not see its definition.
                self._definitions = self._variables = None

    def _bad_value(self, refusal: Refusal, query: Select) -> errors.Error | None:
        """The server's error for an impossible date or time names neither column nor value, so look for them."""
        if refusal.code != _OUT_OF_RANGE or not dates.is_from_check(str(refusal)):
            return None
        refs = (ref for level in query.levels() for expr in level.expressions() for ref in free_refs(expr))
        tables = {scan.table.name: scan.table for scan in query.scans()}
        for column in dict.fromkeys(ref.column for ref in refs):
            if (
                (stored := column.storage) is None
                or stored.overridden
                or stored.type not in ("date", "datetime", "time")
            ):
                continue
            name, table = self.dialect.name(stored.name), self.dialect.table(tables[stored.table])
            fails, instead = (
                (durations.fails_check, "INTERVAL") if stored.type == "time" else (dates.fails_check, "VARCHAR")
            )
            search = f"SELECT {name} FROM {table} WHERE {fails(name)} LIMIT 1"
            for [(value,)] in list(self._connection.stream([search], lambda _: None)):
                return decoding.unfit(Ref("", column), (value or b"").decode(), self._config.name, instead=instead)
        return None

    def _switch(self, variables: settings.Variables) -> list[str]:
        """The statement that puts the variables in force, if they are not. The caller must send it."""
        former, self._variables = self._variables, variables
        return [] if former == variables else [variables.statement(is_mariadb=self.dialect.is_mariadb)]

    def _message(self, statements: list[str]) -> list[str]:
        """The statements to send: the pending ones, and then these."""
        # The server would hang up in the middle of a longer packet, which looks like an outage.
        size = len("; ".join([*self._pending, *statements, self._ROLLBACK, ""]).encode())
        if size + _PACKET_HEADER_BYTES >= self.dialect.max_statement_bytes:
            raise Refusal(_PACKET_TOO_LARGE, f"the statement has {size:,} bytes")
        return self._with_pending(*statements)

    def _ask(self, statements: Sequence[str]) -> list[Rows]:
        """Ask under the server's own variables, on which the types of a view's columns depend too."""
        with self._refusals():
            return self._connection.answers(self._message([*self._switch(self._defaults), *statements]))

    def _ask_and_begin(self, statements: Sequence[str], variables: settings.Variables) -> list[Rows]:
        """Asks in one round trip, and then takes the snapshot, if that is still to do, so that it can be shared."""
        beginning, self._pending = self._pending, []
        proof = splitting.BEFORE_SNAPSHOT if beginning else ()
        with self._refusals():
            answers = self._connection.answers(
                self._message([*self._switch(variables), *statements, *proof, *beginning])
            )
        if beginning:
            self._snapshot = splitting.snapshot_name(answers[-2], answers[-1])
        return answers[: len(statements)]

    def _translated(self, refusal: Refusal) -> errors.Error:
        # The server skips what follows a failed statement, which may have been a switch.
        self._variables = None
        return super()._translated(refusal)

    def _other_error(self, refusal: Refusal) -> errors.Error:
        # The parser reports the end of its own stack as a syntax error.
        code = _PARSER_OUT_OF_MEMORY if str(refusal).startswith("memory exhausted") else int(refusal.code)
        if limit := _TOO_LARGE.get(code):
            return self._failure(errors.TooLarge, refusal, f"failed at its limit on {limit}")
        return self._failure(errors.DataError if code == _OUT_OF_RANGE else errors.OperationalError, refusal)
