"""Any database that SQLAlchemy has a dialect for. Its semantics are unknown, so little is pushed down to it.

It is asked for columns, under bounds and lists on exact numbers and dates that any rounding leaves wide enough.
"""

import contextlib
import datetime
import decimal
import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from plait import errors
from plait.algebra import types
from plait.sources.batches import fetch_rows
from plait.sources.decoding import arrow_type
from plait.sources.learning import FIRST_DECIMAL
from plait.sources.readers import firebird
from plait.sources.readers.protocol import Description, Entry, Filter, Reader, Reference
from plait.sources.readers.session import UNKNOWN_SCALE
from plait.sources.session import next_batch_rows

_MOST_KEYS = 900
"""The most keys in one statement. Oracle takes 1,000 in a list, and SQL Server 2,100 parameters."""
_MOST_DIGITS = 18
_FIRST_ROWS = 64
_SAFE_YEARS = range(1901, 9999)
_SECOND = datetime.timedelta(seconds=1)
_UNSIZED = arrow_type(FIRST_DECIMAL)
_CLASSES = {
    pa.bool_(): bool,
    pa.int64(): int,
    pa.float64(): float,
    pa.string(): str,
    pa.binary(): bytes,
    pa.date32(): datetime.date,
    pa.timestamp("us"): datetime.datetime,
}


def has_dialect(scheme: str) -> bool:
    try:
        sa.URL.create(scheme).get_dialect()
    except sa.exc.NoSuchModuleError:
        return False
    return True


class SQLAlchemyReader(Reader):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        try:
            url = sa.make_url(entry.url)
            self._schema = url.normalized_query.get("schema", [None])[-1]
            url = url.difference_update_query(["schema"]).set(password=entry.password)
            self._engine = sa.create_engine(url, pool_size=1, pool_pre_ping=True, poolclass=sa.QueuePool)
        except ImportError as error:
            raise errors.ProgrammingError(f'Source "{entry.name}" needs a driver that is missing: {error}.') from None
        except (sa.exc.ArgumentError, ValueError):
            raise errors.ProgrammingError(
                f'The URL of source "{entry.name}" is not one that SQLAlchemy reads.'
            ) from None
        if url.get_backend_name() == "firebird":
            firebird.guard_against_forks(entry.name, is_embedded=not url.host)
        self._columns: dict[str, dict[str, sa.types.TypeEngine[Any]]] = {}
        with self._connection(f'Cannot connect to source "{entry.name}"'):
            pass

    def tables(self) -> list[str]:
        with self._connection() as connection:
            inspector = sa.inspect(connection)
            return [*inspector.get_table_names(self._schema), *inspector.get_view_names(self._schema)]

    def describe(self, table: str) -> Description:
        with self._connection() as connection:
            inspector = sa.inspect(connection)
            # The inspector keeps its answers, so it asks for the columns once.
            columns = self._reflected(inspector, table)
            comments = {it["name"]: it.get("comment") or "" for it in inspector.get_columns(table, self._schema)}
            is_table = table in inspector.get_table_names(self._schema)
            key = inspector.get_pk_constraint(table, self._schema)["constrained_columns"] if is_table else []
            foreign = inspector.get_foreign_keys(table, self._schema) if is_table else []
        schema = pa.schema([_field(name, type_) for name, type_ in columns.items()])
        references = [
            Reference(each["constrained_columns"], each["referred_table"], each["referred_columns"])
            for each in foreign
            if each["referred_schema"] in (None, self._schema)
        ]
        return Description(
            schema,
            [each.name for each in schema if _is_filterable(each.type)],
            key,
            references,
            column_comments=comments,
        )

    def scan(self, table: str, columns: Sequence[str], filters: Sequence[Filter]) -> Iterator[pa.RecordBatch]:
        with self._connection() as connection:
            declared = self._columns.get(table, {})
            if not declared.keys() >= {*columns, *(each.column for each in filters)}:
                declared = self._reflected(sa.inspect(connection), table)
            if gone := [name for name in columns if name not in declared]:
                raise errors.SchemaChanged(
                    f'{self.entry.name}.{table} no longer has the column "{gone[0]}". Call refresh() to read it anew.'
                )
            # The dialect's own objects know whether a name must be quoted. Without types, no value is converted.
            spelled: dict[str, sa.ColumnClause[Any]] = {name: sa.column(name) for name in declared}
            conditions = [condition for each in _within_limit(filters) for condition in _conditions(each, spelled)]
            source = sa.table(table, schema=self._schema)
            query = sa.select(*(spelled[name] for name in columns)).select_from(source).where(*conditions)
            with connection.execution_options(stream_results=True).execute(query) as result:
                count = _FIRST_ROWS
                while rows := fetch_rows(result.fetchmany, count):
                    values = zip(columns, zip(*rows, strict=True), strict=True)
                    batch = pa.record_batch({str(name): _array(each, declared[name]) for name, each in values})
                    yield batch
                    count = next_batch_rows(batch)

    def close(self) -> None:
        self._engine.dispose()

    def _reflected(self, inspector: sa.Inspector, table: str) -> dict[str, sa.types.TypeEngine[Any]]:
        columns = inspector.get_columns(table, self._schema)
        self._columns[table] = {each["name"]: each["type"] for each in columns}
        return self._columns[table]

    @contextlib.contextmanager
    def _connection(self, failure: str = "") -> Iterator[sa.Connection]:
        """A connection whose transaction is never committed, and whose errors become those of Plait."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.NoSuchTableError as error:
            message = f"{self.entry.name}.{error} no longer exists. Call refresh() to read the source anew."
            raise errors.SchemaChanged(message) from None
        except sa.exc.DBAPIError as error:
            failure = failure or f'Source "{self.entry.name}" failed'
            kind = errors.Outage if error.connection_invalidated else errors.OperationalError
            raise kind(f"{failure}: {str(error.orig).rstrip('.')}.") from None


def _field(name: str, declared: sa.types.TypeEngine[Any]) -> pa.Field:
    type_ = _arrow_type(declared)
    return pa.field(name, type_, metadata=UNKNOWN_SCALE if type_ is _UNSIZED else None)


def _arrow_type(type_: sa.types.TypeEngine[Any]) -> pa.DataType:
    """An INTEGER may be unsigned or of 38 digits, so every integer is read as the widest ordinary one."""
    match type_:
        case sa.Boolean():
            return pa.bool_()
        case sa.Integer() if not isinstance(type_, sa.Numeric):  # Oracle's NUMBER is both, whatever its scale.
            return pa.int64()
        case sa.Float():
            return pa.float64()
        case sa.Numeric(precision=int(precision), scale=scale) if 0 <= (scale or 0) <= precision <= types.MAX_PRECISION:
            return pa.decimal128(precision, scale or 0)
        case sa.Numeric():
            return _UNSIZED
        case sa.DateTime():
            return pa.timestamp("us", "UTC" if type_.timezone else None)
        case sa.Date():
            return pa.date32()
        case sa.Time() if not type_.timezone:
            return pa.time64("us")
        case sa.LargeBinary() | sa.BINARY() | sa.VARBINARY():
            return pa.binary()
    return pa.string()


def _is_filterable(type_: pa.DataType) -> bool:
    return type_ in (pa.int64(), pa.date32(), pa.timestamp("us")) or bool(pa.types.is_decimal(type_))


def _within_limit(filters: Sequence[Filter]) -> Iterator[Filter]:
    """A list that is too long becomes its bounds. So does one of moments, which a database may hold more finely."""
    room = _MOST_KEYS
    for column, op, value in filters:
        if op == "in" and (len(value) > room or isinstance(value[0], datetime.datetime)):
            yield from (Filter(column, ">=", value[0]), Filter(column, "<=", value[-1]))
        else:
            room -= len(value) if op == "in" else 0
            yield Filter(column, op, value)


def _conditions(filter_: Filter, columns: dict[str, sa.ColumnClause[Any]]) -> Iterator[sa.ColumnElement[bool]]:
    name, op, value = filter_
    if not all(map(_is_ordinary, value if op == "in" else [value])):
        return
    if isinstance(value, datetime.datetime):
        # A parameter may be rounded to the column's precision.
        op, value = (
            ("<=", value.replace(microsecond=0) + _SECOND) if "<" in op else (">=", value.replace(microsecond=0))
        )
    if op == "in":
        yield columns[name].in_([*map(_constant, value)])
    else:
        yield columns[name].op(op, is_comparison=True)(_constant(value))


def _is_ordinary(value: datetime.date | decimal.Decimal | int) -> bool:
    """Whether every database has such a value."""
    if isinstance(value, datetime.date):
        return value.year in _SAFE_YEARS
    return len(decimal.Decimal(value).as_tuple().digits) <= _MOST_DIGITS


def _constant(value: datetime.date | decimal.Decimal | int) -> sa.ColumnElement[Any]:
    """Numbers are written out, since a dialect may give a parameter a type that rounds it or cannot hold it."""
    return sa.literal(value) if isinstance(value, datetime.date) else sa.literal_column(f"{decimal.Decimal(value):f}")


def _array(values: Sequence[Any], declared: sa.types.TypeEngine[Any]) -> pa.Array:
    """Values of the expected class are taken as they are. Any others go as text, which Plait converts with care."""
    target, classes = _arrow_type(declared), set(map(type, values)) - {type(None)}
    if isinstance(declared, sa.CHAR | sa.NCHAR) and classes == {str}:
        values = [each and each.rstrip(" ") for each in values]
    if classes <= {_CLASSES.get(target, decimal.Decimal if pa.types.is_decimal(target) else None)}:
        with contextlib.suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(values, target)
    if target == pa.binary():
        return pa.array([None if each is None else bytes(each) for each in values], target)
    return pa.array([None if each is None else _text(each) for each in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return bytes(value).hex()
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
