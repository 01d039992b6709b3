"""Reaches any database for which SQLAlchemy has a dialect. Its compiler shows how that database spells things."""

import contextlib
import datetime
import decimal
import re
import secrets
import warnings
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from plait import errors
from plait.algebra import types
from plait.sources.batches import fetch_rows
from plait.sources.config import SourceConfig
from plait.sources.generic import firebird
from plait.sources.generic.driver import Columns, Described, Driver, Field, Kind, Spelling
from plait.sources.generic.facts import Facts, facts_of, named_in
from plait.sources.learning import FIRST_DECIMAL
from plait.sources.readers.protocol import Reference

_FIRST_ROWS, _BATCH_VALUES = 64, 100_000
_MARKED_LIMIT = 12345
_SAMPLED_ROWS = 1000
_NOT_COMPARED = re.compile("CLOB|NTEXT|XML|LONG$|BLOB|FixedString|MONEY|YEAR|OID")
"""Types that are texts or numbers to SQLAlchemy, but have rules of their own."""


def has_dialect(scheme: str) -> bool:
    try:
        sa.URL.create(scheme).get_dialect()
    except sa.exc.NoSuchModuleError:
        return False
    return True


def spelling_of(dialect: sa.Dialect) -> Spelling:
    def compiled(query: sa.Select[Any]) -> str:
        return " ".join(str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True})).split())

    preparer = dialect.identifier_preparer
    one: sa.Select[Any] = sa.select(sa.literal_column("1"))
    plain = compiled(query := one.select_from(sa.table("t").alias("a")))
    limited = compiled(query.limit(_MARKED_LIMIT)).replace(str(_MARKED_LIMIT), "{rows}")
    own = [limited.replace(rest, "{rest}")] if (rest := plain.removeprefix("SELECT ")) in limited else []
    return Spelling(
        (preparer.initial_quote, preparer.final_quote),
        " AS " if " AS " in plain else " ",
        compiled(one).removeprefix("SELECT 1"),
        tuple(dict.fromkeys([*own, *Spelling.limits])),
    )


class AlchemyDriver(Driver):
    route = "SQLAlchemy"

    def __init__(self, config: SourceConfig) -> None:
        try:
            url = sa.make_url(re.sub(r"(?i)^sqlalchemy\+", "", config.url))
            self._schema = url.normalized_query.get("schema", [None])[-1]
            url = url.difference_update_query(["schema"]).set(password=config.password)
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
        except ImportError as error:
            message = f'Source "{config.name}" needs a driver that is missing: {error}.'
            raise config.error(errors.ProgrammingError, message) from None
        except (sa.exc.ArgumentError, ValueError):
            raise config.wrong_url("is not one that SQLAlchemy reads.") from None
        self._dialect, self._cursor = self._engine.dialect, None
        self._name = self._dialect.name.partition(".")[0]
        if self._name == "firebird":
            firebird.guard_against_forks(config.name, is_embedded=not url.host)
        self._connection = self._engine.connect().execution_options(no_parameters=True)
        self._own: Any = self._connection.connection.driver_connection
        self._lock = ""
        """The name of a lock that tells this session of MySQL from every other, on any server."""
        try:
            sa.event.listen(self._connection, "before_cursor_execute", self._note_cursor)
            self.spelling, self.facts = spelling_of(self._dialect), facts_of(self._product())
        except BaseException:
            self.close()
            raise

    def tables(self) -> list[tuple[str, str]]:
        inspector = sa.inspect(self._connection)
        return [("", it) for it in (*inspector.get_table_names(self._schema), *inspector.get_view_names(self._schema))]

    def describe(self, schema: str, table: str) -> Described:
        inspector, where = sa.inspect(self._connection), (table, self._schema)
        is_view = table not in inspector.get_table_names(self._schema)
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            columns = inspector.get_columns(*where)
            key = [] if is_view else inspector.get_pk_constraint(*where)["constrained_columns"]
            foreign = [] if is_view else inspector.get_foreign_keys(*where)
            indexes = [] if is_view or not self.facts.enforces_keys else inspector.get_indexes(*where)
        fields = [
            replace(
                field_of(each["name"], self._spelled(each["name"]), each["type"], self.facts),
                nullable=each.get("nullable", True),
                comment=each.get("comment") or "",
            )
            for each in columns
        ]
        names = self._schema or self._dialect.default_schema_name or "", table
        own_schema, own_table = map(self._dialect.denormalize_name, names) if self._is_normalized else names
        return Described(
            ".".join(self._spelled(part) for part in (self._schema, table) if part),
            fields,
            (own_schema, own_table),
            is_view,
            key or (),
            [
                Reference(each["constrained_columns"], each["referred_table"], each["referred_columns"])
                for each in foreign
                if each["referred_schema"] in (None, self._schema)
            ],
            [[name or "" for name in each["column_names"]] for each in indexes],
        )

    def describe_query(self, query: str) -> list[Field]:
        """Drivers have no common way to tell a result's types, so they are taken from its first rows."""
        rest = f"* FROM {query}{self.spelling.before_alias}t"
        statement = self.spelling.limits[0].format(rest=rest, rows=_SAMPLED_ROWS)
        with self._connection.exec_driver_sql(statement) as result:
            names, rows = [str(each[0]) for each in result.cursor.description], result.fetchmany(_SAMPLED_ROWS)
            shown = [*map(str, result.keys())]
        fields, closing = [], self.spelling.quotes[1]
        for place, name in enumerate(names):
            values = {type(row[place]): row[place] for row in rows if row[place] is not None}
            spelled = name.replace(closing, closing * 2).join(self.spelling.quotes)
            fields.append(_sampled(shown[place], spelled, [*values.values()]))
        return fields

    def execute(self, statement: str) -> None:
        self._connection.exec_driver_sql(statement).close()

    def batches(self, query: str, *, is_short: bool = False) -> Generator[Columns, None, None]:
        result = self._connection.exec_driver_sql(query, execution_options={"stream_results": not is_short})
        count = _FIRST_ROWS
        try:
            while rows := fetch_rows(result.fetchmany, count):
                yield list(zip(*rows, strict=True))
                count = max(1, min(count * 8, _BATCH_VALUES // len(rows[0])))
        finally:
            with contextlib.suppress(Exception):
                result.close()

    def rollback(self) -> None:
        self._connection.rollback()

    def is_lost(self, error: Exception) -> bool:
        return bool(getattr(error, "connection_invalidated", False)) or self._connection.invalidated

    def cancel(self) -> None:
        if self._lock:
            with self._engine.connect() as other:
                if session := other.exec_driver_sql(f"SELECT IS_USED_LOCK('{self._lock}')").scalar():
                    other.exec_driver_sql(f"KILL QUERY {int(session)}")
        elif self._name == "firebird":
            firebird.cancel(self._own)
        else:
            places = (
                (self._own, "cancel_safe"),
                (self._own, "cancel"),
                (self._own, "interrupt"),
                (self._cursor, "cancel"),
            )
            next((getattr(*place) for place in places if hasattr(*place)), lambda: None)()

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            self._engine.dispose()

    @property
    def _is_normalized(self) -> bool:
        return bool(self._dialect.requires_name_normalize)

    def _product(self) -> str:
        name = self._name
        if name == "firebird":
            firebird.make_read_only(self._own)
        if name not in ("postgresql", "mysql", "mariadb"):
            return name
        [(version,)] = self.rows("SELECT version()")
        if name != "postgresql":
            with contextlib.suppress(sa.exc.DBAPIError):
                self.execute(f"DO GET_LOCK('{(lock := f'plait {secrets.token_hex(16)}')}', 0)")
                self._lock = lock
        return named_in(version) or ("mariadb" if "MariaDB" in version else name)

    def _note_cursor(self, connection: object, cursor: Any, *_: object) -> None:
        self._cursor = cursor

    def _spelled(self, name: str) -> str:
        """SQLAlchemy doubles `%` for the drivers that would look for parameters, but no statement has any."""
        preparer = self._dialect.identifier_preparer
        spelled = str(preparer.quote(name))
        return spelled.replace("%%", "%") if "%%" in preparer.quote_identifier("%") else spelled


def field_of(name: str, spelled: str, declared: sa.types.TypeEngine[Any], facts: Facts) -> Field:
    type_, kind = _typed(declared, facts)
    own = type(declared).__name__
    if _NOT_COMPARED.search(own) or (own, facts.name) in (("TEXT", "SQL Server"), ("FBTEXT", "Firebird")):
        kind = Kind.OPAQUE if kind == Kind.OPAQUE else Kind.PLAIN
    if facts.name == "ClickHouse" and type_ == types.VARCHAR:
        # An enum or an address sorts by its number.
        kind = Kind.TEXT if own == "String" else Kind.OPAQUE
    if (own, facts.quote) == ("TIMESTAMP", "`"):
        # MySQL shows these in the session's zone, and compares them with a constant as instants.
        kind = Kind.PLAIN
    is_padded = isinstance(declared, sa.CHAR | sa.NCHAR) or own in ("FBCHAR", "FBNCHAR")
    learns_scale = type_ is FIRST_DECIMAL
    return Field(name, spelled, type_, kind, True, is_padded, getattr(declared, "length", None), learns_scale)


def _sampled(name: str, spelled: str, values: list[object]) -> Field:
    """From one value of each class. A driver may give an integer for a decimal that has no fraction."""
    match values:
        case [bool()]:
            type_, kind = types.BOOLEAN, Kind.PLAIN
        case [int()]:
            type_, kind = types.BIGINT, Kind.EXACT
        case [decimal.Decimal()] | [int(), decimal.Decimal()] | [decimal.Decimal(), int()]:
            type_, kind = FIRST_DECIMAL, Kind.EXACT
        case [float()] | [int(), float()] | [float(), int()]:
            type_, kind = types.DOUBLE, Kind.PLAIN
        case [datetime.datetime() as moment]:
            type_, kind = types.TIMESTAMPTZ if moment.tzinfo else types.TIMESTAMP, Kind.PLAIN
        case [datetime.date()]:
            type_, kind = types.DATE, Kind.EXACT
        case [bytes() | memoryview()]:
            type_, kind = types.BLOB, Kind.PLAIN
        case _:
            type_, kind = types.VARCHAR, Kind.OPAQUE
    return Field(name, spelled, type_, kind, learns_scale=type_ is FIRST_DECIMAL)


def _typed(type_: sa.types.TypeEngine[Any], facts: Facts) -> tuple[str, Kind]:
    """An INTEGER may be unsigned or of 38 digits, so every integer is read as the widest ordinary one."""
    match type_:
        case sa.Boolean():
            return types.BOOLEAN, Kind.EXACT
        case sa.Integer() if not isinstance(type_, sa.Numeric):  # Oracle's NUMBER is both, whatever its scale.
            is_unsigned = isinstance(type_, sa.BigInteger) and getattr(type_, "unsigned", False)
            return "UBIGINT" if is_unsigned else types.BIGINT, Kind.EXACT
        case sa.Float():
            return types.DOUBLE, Kind.PLAIN
        case sa.Numeric(precision=int(precision), scale=scale) if 0 <= (scale or 0) <= precision <= types.MAX_PRECISION:
            return types.decimal(precision, scale or 0), Kind.EXACT
        case sa.Numeric():
            return FIRST_DECIMAL, Kind.EXACT
        case sa.DateTime() if type_.timezone or type(type_).__name__ == "DATETIMEOFFSET":
            return types.TIMESTAMPTZ, Kind.EXACT if facts.has_microseconds else Kind.PLAIN
        case sa.DateTime() if not getattr(type_, "local_timezone", False):
            # Oracle's DATE has whole seconds.
            is_whole = type(type_).__name__ == "DATE"
            return types.TIMESTAMP, Kind.EXACT if facts.has_microseconds or is_whole else Kind.ROUGH
        case sa.DateTime():
            return types.TIMESTAMP, Kind.PLAIN
        case sa.Date():
            return types.DATE, Kind.EXACT
        case sa.Time() if not type_.timezone:
            return types.TIME, Kind.PLAIN
        case sa.LargeBinary() | sa.BINARY() | sa.VARBINARY():
            return types.BLOB, Kind.PLAIN
        case sa.Enum():
            return types.VARCHAR, Kind.LABEL
        case sa.Uuid():
            return types.VARCHAR, Kind.UUID
        case sa.String() if type(type_).__name__ != "SET":
            return types.VARCHAR, Kind.TEXT
    return types.VARCHAR, Kind.OPAQUE
