"""Reaches a server that speaks the protocol of PostgreSQL or MySQL, but is neither.

It logs in as Plait's own wrappers do, and relies on nothing but `information_schema`. Values travel as text.
"""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.sources.config import SourceConfig
from plait.sources.generic.driver import HEXADECIMAL, Columns, Described, Driver, Field, Kind, Spelling
from plait.sources.generic.facts import facts_of, named_in
from plait.sources.learning import FIRST_DECIMAL
from plait.sources.mysql.types import declared_size

_BATCH_VALUES = 100_000
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "pg_extension", "pg_internal", "crdb_internal", "mz_catalog")
_TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "integer", "bigint"), (types.BIGINT, Kind.EXACT)),
    **dict.fromkeys(("real", "float", "double", "double precision"), (types.DOUBLE, Kind.PLAIN)),
    **dict.fromkeys(("character", "char", "character varying", "varchar", "text"), (types.VARCHAR, Kind.TEXT)),
    **dict.fromkeys(("binary", "varbinary", "blob", "mediumblob", "longblob", "bytea"), (types.BLOB, Kind.PLAIN)),
    **dict.fromkeys(("datetime", "timestamp without time zone"), (types.TIMESTAMP, Kind.EXACT)),
    "timestamp with time zone": (types.TIMESTAMPTZ, Kind.PLAIN),
    "timestamp": (types.TIMESTAMP, Kind.PLAIN),
    "date": (types.DATE, Kind.EXACT),
    "boolean": (types.BOOLEAN, Kind.EXACT),
    "uuid": (types.VARCHAR, Kind.UUID),
}


class _ProtocolDriver(Driver):
    _CURRENT_SCHEMA: str
    _DECLARED: str
    """The column of `information_schema.columns` that says whether a number is unsigned."""

    def tables(self) -> list[tuple[str, str]]:
        listed = self._texts("SELECT table_schema, table_name FROM information_schema.tables")
        return [(schema, name) for schema, name in listed if self._is_listed(schema)]

    def default_schemas(self) -> tuple[str, ...]:
        return tuple(name for (name,) in self._texts(f"SELECT {self._CURRENT_SCHEMA}") if name)

    def describe(self, schema: str, table: str) -> Described:
        """The names are compared here as well, since the server may ignore their case, or a backslash in them."""
        tests = (("table_schema", schema), ("table_name", table))
        where = " AND ".join(f"{key} = '{it}'" if not {"'", "\\"} & set(it) else "1 = 1" for key, it in tests)
        wanted = f"column_name, data_type, {self._DECLARED}, numeric_precision, numeric_scale, character_maximum_length"
        query = f"SELECT table_schema, table_name, {wanted} FROM information_schema.columns WHERE {where}"
        found = self._texts(f"{query} ORDER BY ordinal_position")
        fields = [self._field(*each[2:]) for each in found if each[:2] == (schema, table)]
        return Described(f"{self.quoted(schema)}.{self.quoted(table)}", fields, (schema, table))

    def execute(self, statement: str) -> None:
        self.rows(statement)

    def _is_listed(self, schema: str) -> bool:
        return schema.lower() not in _SYSTEM_SCHEMAS

    def _texts(self, query: str) -> list[tuple[str, ...]]:
        return [tuple((each or b"").decode(errors="replace") for each in row) for row in self.rows(query)]

    def _field(self, name: str, base: str, declared: str, precision: str, scale: str, length: str) -> Field:
        type_, kind = _TYPES.get(base := base.lower(), (types.VARCHAR, Kind.OPAQUE))
        if base in ("numeric", "decimal"):
            is_sized = 0 <= int(scale or 0) <= int(precision or -1) <= types.MAX_PRECISION
            type_, kind = types.decimal(int(precision), int(scale or 0)) if is_sized else FIRST_DECIMAL, Kind.EXACT
        elif base == "bigint" and "unsigned" in declared:
            type_ = "UBIGINT"
        elif type_ == types.TIMESTAMP and kind == Kind.EXACT and not self.facts.has_microseconds:
            kind = Kind.ROUGH
        field = Field(
            name, self.quoted(name), type_, kind, True, base in ("character", "char"), int(length or 0) or None
        )
        return replace(field, learns_scale=type_ is FIRST_DECIMAL, conversion=HEXADECIMAL if base == "bytea" else "{}")


class PostgresProtocol(_ProtocolDriver):
    route, spelling = "PostgreSQL's protocol", Spelling()
    _CURRENT_SCHEMA, _DECLARED = "current_schema()", "''"

    def __init__(self, config: SourceConfig) -> None:
        from plait.sources.postgres import login

        self._connection, self._is_open = login.connect(config), False
        try:
            [(version,)] = self._texts("SELECT version()")
            is_postgresql = version.startswith("PostgreSQL") and self._connection.pgconn.server_version >= 90500
            self.facts = facts_of(named_in(version) or ("PostgreSQL" if is_postgresql else "an unknown database"))
            # Dates travel as text, and fewer digits would round a float.
            formats = ("SET DateStyle = ISO", "SET extra_float_digits = 3")
            self.facts = replace(self.facts, opening=formats, beginning=("BEGIN", *self.facts.beginning))
        except BaseException:
            self.close()
            raise

    def batches(self, query: str, *, is_short: bool = False) -> Generator[Columns, None, None]:
        """One row at a time, since not all of these servers have cursors."""
        from psycopg import errors as failures
        from psycopg import generators, pq

        server, rows = self._connection.pgconn, list[list[bytes | None]]()
        self._is_open |= query == "BEGIN"
        server.send_query_params(query.encode(), None)
        server.set_single_row_mode()
        self._connection.wait(generators.send(server))
        failure = None
        try:
            while (result := self._connection.wait(generators.fetch(server))) is not None:
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    failure = failure or failures.error_from_result(result)
                elif result.ntuples:
                    rows.append([result.get_value(0, place) for place in range(result.nfields)])
                if rows and len(rows) * len(rows[0]) >= _BATCH_VALUES:
                    yield _columns(rows)
                    rows = []
        except GeneratorExit:
            self.close()
            raise
        if failure:
            raise failure
        if rows:
            yield _columns(rows)

    def describe_query(self, query: str) -> list[Field]:
        with self._connection.cursor() as cursor:
            columns = cursor.execute(f"SELECT * FROM {query} AS t LIMIT 0".encode()).description or ()
        fields = []
        for each in columns:
            # The registry also finds a type by the OID of its array.
            type_ = self._connection.adapters.types.get(each.type_code)
            base = type_.regtype if type_ and type_.oid == each.type_code else ""
            fields.append(self._field(each.name, base, "", str(each.precision or ""), str(each.scale or ""), ""))
        return fields

    def rollback(self) -> None:
        if self._is_open:
            self._is_open = False
            self.execute("ROLLBACK")

    def is_lost(self, error: Exception) -> bool:
        return self._connection.closed

    def cancel(self) -> None:
        self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        self._connection.close()


class MySQLProtocol(_ProtocolDriver):
    route, spelling = "MySQL's protocol", Spelling(("`", "`"))
    _CURRENT_SCHEMA, _DECLARED = "DATABASE()", "column_type"

    def __init__(self, config: SourceConfig) -> None:
        from plait.sources.mysql.connection import MySQLConnection

        self._connection = MySQLConnection(config)
        self._schemas = {*map(str.lower, config.schemas)} or {config.address().database.lower()} - {""}
        version = self._connection.version
        facts = facts_of(named_in(version) or ("MariaDB" if "MariaDB" in version else "MySQL"))
        beginning = facts.beginning if facts.quote == "`" else (*facts.beginning, "START TRANSACTION")
        self.facts = replace(facts, quote="`", opening=("SET NAMES utf8mb4", *facts.opening), beginning=beginning)
        with contextlib.suppress(Exception):
            self._connection.introduce([])

    def batches(self, query: str, *, is_short: bool = False) -> Generator[Columns, None, None]:
        with contextlib.closing(self._connection.stream([query], lambda _: None)) as batches:
            yield from map(_columns, batches)

    def describe_query(self, query: str) -> list[Field]:
        from plait.sources.mysql import native

        fields = []
        for name, declared, *_ in native.fields(self._connection, [f"SELECT * FROM {query} AS t LIMIT 0"]):
            precision, scale = map(str, declared_size(declared))
            fields.append(self._field(name, declared.partition("(")[0].split()[0], declared, precision, scale, ""))
        return fields

    def execute(self, statement: str) -> None:
        self._connection.answers([statement])

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def is_lost(self, error: Exception) -> bool:
        return isinstance(error, errors.Outage)

    def cancel(self) -> None:
        self._connection.cancel()

    def close(self) -> None:
        self._connection.close()

    def _is_listed(self, schema: str) -> bool:
        if self._schemas:
            return schema.lower() in self._schemas
        return schema.lower() not in ("information_schema", "mysql", "performance_schema", "sys", "metrics_schema")


def _columns(rows: Sequence[Sequence[bytes | None]]) -> Columns:
    return [pa.array(each, pa.binary()) for each in zip(*rows, strict=True)]
