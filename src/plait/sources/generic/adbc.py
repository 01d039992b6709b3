"""Reaches a database through an ADBC driver, whose rows arrive as Arrow."""

import contextlib
import importlib
import importlib.util
import re
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import adbc_driver_manager as manager
import pyarrow as pa
from adbc_driver_manager import dbapi

from plait import embedded, errors
from plait.algebra import types
from plait.sources.config import SourceConfig
from plait.sources.duckdb.session import plain_type
from plait.sources.generic.driver import Columns, Described, Driver, Field, Kind, Spelling
from plait.sources.generic.facts import facts_of, named_in
from plait.sources.learning import FIRST_DECIMAL
from plait.sources.readers.protocol import Reference

_URL = re.compile(r"(?is)adbc\+(\w+)(?:\+([\w+]+))?://([^?]*)(?:\?(.*))?")
_IN_FILES = ("sqlite", "duckdb", "chdb")
_SPELLINGS = {"Oracle": Spelling(before_alias=" ", without_table=" FROM DUAL")}


class ADBCDriver(Driver):
    """`adbc+NAME://REST` gives the driver NAME the URI `NAME://REST`, and `adbc+NAME+SCHEME://REST` another scheme."""

    route = "ADBC"

    def __init__(self, config: SourceConfig) -> None:
        if (url := _URL.fullmatch(config.url)) is None:
            raise config.wrong_url("must name its driver, as in adbc+snowflake://user@account/database.")
        name, pairs = url[1].lower(), [each for each in (url[4] or "").split("&") if each]
        own = [each for each in pairs if each.startswith(("adbc.", "schema="))]
        options = dict(parse_qsl("&".join(own).replace("+", "%2B")))
        schema, others = options.pop("schema", None), "&".join(each for each in pairs if each not in own)
        uri = f"{url[2] or name}://{url[3]}{others and f'?{others}'}"
        if name in _IN_FILES:
            uri = str(config.folder / url[3].removeprefix("/"))
            if not (config.folder / uri).exists():
                raise config.unconnected(uri, "it does not exist")
        elif config.password is not None and (user := urlsplit(uri).username):
            uri = re.sub("://[^/]*@", f"://{user}:{quote(config.password, safe='')}@", uri, count=1)
        elif config.password is not None:
            options["password"] = config.password
        with warnings.catch_warnings(action="ignore"):
            self._connection = _connect(name, uri, options, config)
        try:
            self._cursor = self._connection.cursor()
            self.facts = facts_of(str(self._connection.adbc_get_info().get("vendor_name") or name))
            if self.facts.name == "PostgreSQL" and (other := named_in(self.rows("SELECT version()")[0][0])):
                self.facts = replace(facts_of(other), conversions=self.facts.conversions)
            self.spelling = _SPELLINGS.get(self.facts.name) or Spelling((self.facts.quote, self.facts.quote))
            self._schema, self._catalog = schema or self._current("db_schema"), self._current("catalog")
        except BaseException:
            self.close()
            raise

    def tables(self) -> list[tuple[str, str]]:
        return [("", each["table_name"]) for each in self._objects("tables")]

    def describe(self, schema: str, table: str) -> Described:
        found = next(each for each in self._objects("all", table) if each["table_name"] == table)
        spelled = ".".join(self.quoted(part) for part in (self._schema, table) if part)
        columns = {each["column_name"]: each for each in found["table_columns"] or ()}
        declared = {name: each["xdbc_type_name"] or "" for name, each in columns.items()}
        fields = [
            replace(each, comment=columns.get(each.name, {}).get("remarks") or "")
            for each in self._fields(f"(SELECT * FROM {spelled})", declared)
        ]
        constraints = found["table_constraints"] or ()
        keys = [each["constraint_column_names"] for each in constraints if each["constraint_type"] == "PRIMARY KEY"]
        references = [
            Reference(each["constraint_column_names"], usage[0]["fk_table"], [it["fk_column_name"] for it in usage])
            for each in constraints
            if (usage := each["constraint_column_usage"]) and usage[0]["fk_db_schema"] in (None, "", self._schema)
        ]
        is_view = "view" in found["table_type"].lower()
        return Described(spelled, fields, (self._schema or "", table), is_view, keys[0] if keys else (), references)

    def describe_query(self, query: str) -> Sequence[Field]:
        declared = self.rows(self.facts.describe + query) if self.facts.describe else ()
        return self._fields(query, {name: type_ for name, type_, *_ in declared})

    def execute(self, statement: str) -> None:
        self._cursor.execute(statement).fetch_arrow_table()

    def batches(self, query: str, *, is_short: bool = False) -> Generator[Columns, None, None]:
        with contextlib.closing(self._cursor.execute(query).fetch_record_batch()) as reader:
            for batch in reader:
                if batch.num_rows:
                    yield batch.columns

    def rollback(self) -> None:
        self._connection.rollback()

    def is_lost(self, error: Exception) -> bool:
        """ADBC has no code for that, so the connection is tried."""
        try:
            self.rollback()
            self.rows(f"SELECT 1{self.spelling.without_table}")
        except Exception:
            return True
        return False

    def cancel(self) -> None:
        self._cursor.adbc_cancel()

    def close(self) -> None:
        self._connection.close()

    def _current(self, what: str) -> str | None:
        try:
            return getattr(self._connection, f"adbc_current_{what}") or None
        except manager.Error:
            return None

    def _objects(self, depth: Any, table: str | None = None) -> list[dict[str, Any]]:
        """The filters are patterns, so their answers are filtered again."""
        name = None if table is None or "\\" in table else table
        found = self._connection.adbc_get_objects(depth=depth, db_schema_filter=self._schema, table_name_filter=name)
        return [
            each
            for catalog in found.read_all().to_pylist()
            if self._catalog is None or catalog["catalog_name"] in (None, self._catalog)
            for schema in catalog["catalog_db_schemas"] or ()
            if self._schema in (None, schema["db_schema_name"])
            for each in schema["db_schema_tables"] or ()
            if each["table_type"].lower() not in ("index", "sequence", "toast_table")
        ]

    def _schema_of(self, outputs: str, relation: str) -> pa.Schema:
        query = f"SELECT {outputs} FROM {relation}{self.spelling.before_alias}t"
        try:
            return self._cursor.adbc_execute_schema(query)
        except manager.NotSupportedError:
            # SQLite's driver takes the types from the rows.
            self._cursor.execute(f"{query} {'LIMIT 1000' if self.facts.name == 'SQLite' else 'WHERE 1 = 0'}")
            return self._cursor.fetch_arrow_table().schema

    def _fields(self, relation: str, declared: dict[str, str]) -> list[Field]:
        schema = self._schema_of("*", relation)
        names = [declared.get(it.name) or (it.metadata or {}).get(b"POSTGRESQL:type", b"").decode() for it in schema]
        patterns = self.facts.conversions.items()
        conversions = [next((to for it, to in patterns if name and re.fullmatch(it, name)), "{}") for name in names]
        if set(conversions) != {"{}"}:
            spelled = [*map(self.quoted, schema.names)]
            outputs = (f"{to.format(f't.{name}')} AS {name}" for to, name in zip(conversions, spelled, strict=True))
            schema = self._schema_of(", ".join(outputs), relation)
        fields = []
        for field, name, to in zip(schema, names, conversions, strict=True):
            type_, kind = self._typed(field)
            plain = Field(field.name, self.quoted(field.name), type_, kind, is_padded=name in ("bpchar", "CHAR"))
            fields.append(replace(plain, conversion=to, learns_scale=type_ is FIRST_DECIMAL))
        return fields

    def _typed(self, field: pa.Field) -> tuple[str, Kind]:
        type_, metadata = field.type, field.metadata or {}
        if metadata.get(b"POSTGRESQL:type") == b"numeric":
            precision, scale = divmod(int(metadata.get(b"POSTGRESQL:typmod", b"-1")) - 4, 1 << 16)
            is_sized = 0 <= scale <= precision <= types.MAX_PRECISION
            return types.decimal(precision, scale) if is_sized else FIRST_DECIMAL, Kind.EXACT
        if pa.types.is_integer(type_):
            return "UBIGINT" if type_ == pa.uint64() else types.BIGINT, Kind.EXACT
        if pa.types.is_decimal(type_):
            is_sized = 0 <= type_.scale <= type_.precision <= types.MAX_PRECISION
            return types.decimal(type_.precision, type_.scale) if is_sized else FIRST_DECIMAL, Kind.EXACT
        if pa.types.is_timestamp(type_):
            is_exact = self.facts.has_microseconds or (bool(self.facts.instant) and type_.unit != "ns")
            if type_.tz:
                return types.TIMESTAMPTZ, Kind.EXACT if is_exact else Kind.PLAIN
            return types.TIMESTAMP, Kind.EXACT if is_exact else Kind.ROUGH
        if pa.types.is_floating(type_):
            return types.DOUBLE, Kind.PLAIN
        with embedded.scratch() as cursor:
            plain = plain_type(cursor.from_arrow(pa.Table.from_batches([], pa.schema([("v", type_)]))).types[0])
        kinds = {types.BOOLEAN: Kind.EXACT, types.DATE: Kind.EXACT, types.VARCHAR: Kind.TEXT}
        return plain, Kind.OPAQUE if isinstance(type_, pa.BaseExtensionType) else kinds.get(plain, Kind.OPAQUE)


def _connect(name: str, uri: str, options: dict[str, str], config: SourceConfig) -> dbapi.Connection:
    """A driver is a Python package, or else a library that the driver manager finds by its name."""
    if importlib.util.find_spec(f"adbc_driver_{name}") is not None:
        connect = importlib.import_module(f"adbc_driver_{name}.dbapi").connect
        connection: dbapi.Connection = connect(uri, **({"db_kwargs": options} if options else {}))
        return connection
    try:
        return dbapi.connect(name, uri, db_kwargs=options)
    except manager.Error as error:
        if error.status_code != manager.AdbcStatusCode.NOT_FOUND or "load" not in str(error):
            raise
        message = f'Source "{config.name}" needs a driver that is missing: install adbc-driver-{name}.'
        raise config.error(errors.ProgrammingError, message) from None
