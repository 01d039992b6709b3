"""The tables of `information_schema`, with the SQL standard's columns and DuckDB's names for comments."""

import functools
from collections.abc import Callable, Iterator

import pyarrow as pa

from plait.algebra import types
from plait.engine.browsing import DATABASE, Browser, Reference, Relation
from plait.sql.conditions import Wanted

_Rows = Iterator[tuple[object, ...]]
TypeNames = Callable[[str], tuple[str, str]]
_TABLE = "table_catalog table_schema table_name"
_CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
_NUMBERS = frozenset(
    """
    ordinal_position character_maximum_length numeric_precision numeric_precision_radix numeric_scale datetime_precision
    position_in_unique_constraint
    """.split()  # noqa: SIM905
)
_BINARY_DIGITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128, "FLOAT": 24, "DOUBLE": 53}


def _tables(it: Relation) -> _Rows:
    kind = "VIEW" if it.is_view else "LOCAL TEMPORARY" if it.is_temporary else "BASE TABLE"
    yield DATABASE, it.schema, it.name, kind, "NO", it.comment or None


def _columns(it: Relation, type_names: TypeNames) -> _Rows:
    for place, column in enumerate(it.columns, 1):
        type_, is_nullable = column.type, column.nullable and column.name not in it.primary_key
        number: tuple[int | None, ...] = (None, None, None)
        if types.is_decimal(type_):
            number = (types.digits(type_)[0], 10, types.digits(type_)[1])
        elif bits := _BINARY_DIGITS.get(type_.removeprefix("U")):
            number = (bits, 2, 0 if types.is_integer(type_) else None)
        seconds = 6 if type_ in (types.TIME, types.TIMESTAMP, types.TIMESTAMPTZ) else None
        data_type, udt_name = type_names(type_)
        described = (column.name, place, None, "YES" if is_nullable else "NO", data_type, None, *number, seconds)
        yield DATABASE, it.schema, it.name, *described, udt_name, column.comment or None


def _views(it: Relation) -> _Rows:
    if it.is_view:
        yield DATABASE, it.schema, it.name, it.definition, "NONE", "NO", "NO"


def _keys(it: Relation) -> Iterator[tuple[str, tuple[str, ...], Reference | None]]:
    if it.primary_key:
        yield it.primary_key_name, it.primary_key, None
    yield from ((name, key.columns, key) for name, key in zip(it.reference_names, it.references, strict=True))


def _table_constraints(it: Relation) -> _Rows:
    for name, _, key in _keys(it):
        kind = "FOREIGN KEY" if key else "PRIMARY KEY"
        yield DATABASE, it.schema, name, DATABASE, it.schema, it.name, kind, "NO", "NO"


def _key_column_usage(it: Relation, primary_key_of: Callable[[Reference], tuple[str, ...]]) -> _Rows:
    for name, columns, key in _keys(it):
        for place, column in enumerate(columns, 1):
            there = key and (primary_key_of(key) or key.referenced).index(key.referenced[place - 1]) + 1
            yield DATABASE, it.schema, name, DATABASE, it.schema, it.name, column, place, there


def _referential_constraints(it: Relation, primary_key_of: Callable[[Reference], tuple[str, ...]]) -> _Rows:
    for name, _, key in _keys(it):
        if key:
            unique = Relation(key.schema, key.table).primary_key_name if primary_key_of(key) else None
            yield DATABASE, it.schema, name, DATABASE, key.schema, unique, "NONE", None, None


def _constraint_column_usage(it: Relation) -> _Rows:
    for name, columns, key in _keys(it):
        schema, table, used = (key.schema, key.table, key.referenced) if key else (it.schema, it.name, columns)
        yield from ((DATABASE, schema, table, column, DATABASE, it.schema, name) for column in used)


_COLUMNS = {
    "schemata": "catalog_name schema_name",
    "tables": f"{_TABLE} table_type is_insertable_into table_comment",
    "columns": f"{_TABLE} column_name ordinal_position column_default is_nullable data_type character_maximum_length "
    "numeric_precision numeric_precision_radix numeric_scale datetime_precision udt_name column_comment",
    "views": f"{_TABLE} view_definition check_option is_updatable is_insertable_into",
    "table_constraints": f"{_CONSTRAINT} {_TABLE} constraint_type is_deferrable initially_deferred",
    "key_column_usage": f"{_CONSTRAINT} {_TABLE} column_name ordinal_position position_in_unique_constraint",
    "referential_constraints": f"{_CONSTRAINT} unique_constraint_catalog unique_constraint_schema "
    "unique_constraint_name match_option update_rule delete_rule",
    "constraint_column_usage": f"{_TABLE} column_name {_CONSTRAINT}",
}
NAMES = tuple(_COLUMNS)


def table(name: str, browser: Browser, wanted: Wanted, type_names: TypeNames) -> pa.Table:
    """The rows that a query may want of one table."""
    columns = _COLUMNS[name].split()
    rows = list(_rows(name, browser, wanted, type_names))
    arrays = {
        column: pa.array([row[place] for row in rows], pa.int32() if column in _NUMBERS else pa.string())
        for place, column in enumerate(columns)
    }
    return pa.table(arrays)


def _rows(name: str, browser: Browser, wanted: Wanted, type_names: TypeNames) -> _Rows:
    columns = _COLUMNS[name].split()
    if name == "schemata":
        yield from ((DATABASE, schema) for schema in browser.schemas(wanted.values("schema_name")))
        return
    named = (wanted.values(each) for each in ("table_schema", "constraint_schema") if each in columns)
    schemas = next((each for each in named if each is not None), None)
    names = wanted.values("table_name") if "table_name" in columns else None
    if name == "constraint_column_usage":
        # Its table is the one that is referred to, which may be in any schema of the constraint's source.
        schemas, names = schemas and browser.schemas_beside(schemas), None

    relations = browser.relations(schemas, names, columns=name == "columns")

    @functools.cache
    def primary_keys() -> dict[tuple[str, str], tuple[str, ...]]:
        keys = [key for relation in relations for key in relation.references]
        targets = browser.relations({key.schema for key in keys}, {key.table for key in keys}, columns=False)
        return {(it.schema, it.name): it.primary_key for it in targets}

    def primary_key_of(key: Reference) -> tuple[str, ...]:
        """The referenced table's primary key, if that is what the foreign key refers to."""
        columns = primary_keys().get((key.schema, key.table), ())
        return columns if {*columns} == {*key.referenced} else ()

    rows_of: dict[str, Callable[[Relation], _Rows]] = {
        "tables": _tables,
        "columns": lambda it: _columns(it, type_names),
        "views": _views,
        "table_constraints": _table_constraints,
        "key_column_usage": lambda it: _key_column_usage(it, primary_key_of),
        "referential_constraints": lambda it: _referential_constraints(it, primary_key_of),
        "constraint_column_usage": _constraint_column_usage,
    }
    for relation in relations:
        yield from rows_of[name](relation)
