"""Reads tables, columns, keys and statistics from SQLite's pragmas."""

from collections import defaultdict
from itertools import takewhile
from typing import Any

from plait.algebra import types
from plait.algebra.tables import Column, ForeignKey, Listing, Table, TableName, fold
from plait.embedded import quote_name, quote_text
from plait.sources.sqlite import views
from plait.sources.sqlite.types import (
    ENFORCED,
    INTEGER,
    LEARNED,
    PRESUMED,
    REAL,
    TEXT,
    TYPED,
    Index,
    SQLiteType,
    is_any_number,
    mapped,
    stored_of,
)
from plait.sources.sqlite.views import Ask

_DECLARED_CLASSES = {types.BIGINT: INTEGER, types.DOUBLE: REAL, types.VARCHAR: TEXT}
_SCHEMA = "main"
_HIDDEN_BY_MODULE = 1


def listing(source: str, ask: Ask) -> Listing:
    names = ask("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_'")
    return Listing(tuple(sorted(TableName(source, _SCHEMA, name) for (name,) in names)), (_SCHEMA,))


def has_columns(described: Table, ask: Ask) -> bool:
    """Whether the table's columns are still declared as they were."""
    stored = (column.storage for column in described.columns)
    return _fields(described.name, ask) == [each.declaration for each in stored if isinstance(each, SQLiteType)]


def table(name: TableName, ask: Ask) -> Table | None:
    fields = _fields(name, ask)
    if not fields:
        return None
    under = views.definitions(name.name, ask)
    is_strict = any(listed[5] for listed in _pragma(ask, "table_list", name.name))
    key, listed = _primary_key(fields), _pragma(ask, "index_list", name.name)
    # Any primary key but the rowid has an index.
    rowid = key if len(key) == 1 and not any(index[3] == "pk" for index in listed) else ()
    whole = {(index[1], bool(index[2])): _index_parts(ask, index[1]) for index in listed if not index[4]}
    collations = {column: collation for parts in whole.values() for column, collation in parts if column}
    look_ups = [Index("", rowid, True), *(_index(*about, parts) for about, parts in whole.items())]
    named = [tuple(takewhile(bool, (column for column, _ in parts))) for parts in whole.values()]
    is_compound, is_merged, declares_blobs = under.is_compound(), under.merges_unequal_text(), under.declares_blobs()
    columns = []
    for field in fields:
        _, column, declared, not_null, _, _, generated = field
        type_, collation, seen = mapped(declared), collations.get(column, ""), frozenset[str]()
        if type_ == "BLOB" and under.views and not declares_blobs:
            type_ = None
        if type_ is None or is_any_number(declared):
            kind = LEARNED
        elif is_compound and type_ in _DECLARED_CLASSES:
            kind, seen = LEARNED, frozenset({_DECLARED_CLASSES[type_]})
        elif is_compound:
            kind = PRESUMED
        else:
            kind = ENFORCED if (is_strict and not generated) or (column,) == rowid else TYPED
        if under.views and declared and kind == LEARNED and not is_merged:
            # A view's column with a declared type is a column of some table, which may have an index.
            collation = "BINARY"
        led = tuple(index for index in look_ups if index.columns[:1] == (column,))
        storage = SQLiteType(
            name, column, kind, collation, declaration=field, indexes=led, seen=seen, is_merged=is_merged
        )
        columns.append(Column(column, type_ or types.VARCHAR, not not_null and (column,) != rowid, storage))
    return Table(
        name,
        tuple(columns),
        primary_key=key,
        foreign_keys=_foreign_keys(name, ask),
        is_view=bool(under.views),
        rows=_rows(name, ask),
        indexes=tuple(filter(None, (rowid, *named))),
        is_open=any(stored_of(column).type == LEARNED for column in columns),
        definition=under.views.get(name.name, ""),
    )


def _fields(name: TableName, ask: Ask) -> list[Any]:
    return [field for field in _pragma(ask, "table_xinfo", name.name) if field[6] != _HIDDEN_BY_MODULE]


def _pragma(ask: Ask, pragma: str, of: str) -> list[Any]:
    return ask(f"PRAGMA {pragma}({quote_name(of)})")


def _primary_key(fields: list[Any]) -> tuple[str, ...]:
    return tuple(field[1] for field in sorted(fields, key=lambda field: field[5]) if field[5])


def _index_parts(ask: Ask, index: str) -> list[tuple[str, str]]:
    """The columns and their collations. An expression has an empty name."""
    parts = _pragma(ask, "index_xinfo", index)
    return [(column or "", collation.upper()) for _, _, column, _, collation, is_key in parts if is_key]


def _index(name: str, is_unique: bool, parts: list[tuple[str, str]]) -> Index:
    columns = tuple(takewhile(bool, (column if collation == "BINARY" else "" for column, collation in parts)))
    return Index(name, columns, is_unique and len(columns) == len(parts))


def _foreign_keys(name: TableName, ask: Ask) -> tuple[ForeignKey, ...]:
    declared: dict[tuple[int, str], dict[str, str | None]] = defaultdict(dict)
    for number, _, other, column, referenced, *_ in _pragma(ask, "foreign_key_list", name.name):
        declared[number, other][column] = referenced
    keys = []
    for (_, written), pairs in declared.items():
        # A declaration may spell the names in another case, leave out the columns, or name what does not exist.
        found = ask(f"SELECT name FROM sqlite_master WHERE name = {quote_text(written)} COLLATE NOCASE")
        fields = _pragma(ask, "table_info", written)
        spelled = {fold(field[1]): field[1] for field in fields}
        columns = tuple(spelled.get(fold(each), "") for each in pairs.values() if each) or _primary_key(fields)
        if found and len(columns) == len(pairs) and all(columns):
            keys.append(ForeignKey(tuple(pairs), TableName(name.source, _SCHEMA, found[0][0]), columns))
    return tuple(keys)


def _rows(name: TableName, ask: Ask) -> float | None:
    if not _pragma(ask, "table_info", "sqlite_stat1"):
        return None
    [(rows,)] = ask(f"SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = {quote_text(name.name)}")
    return None if rows is None else float(rows)
