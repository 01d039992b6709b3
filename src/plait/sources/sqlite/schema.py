"""Reads tables, columns, keys and statistics from SQLite's pragmas."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from plait.algebra import types
from plait.algebra.tables import Column, ForeignKey, Listing, Table, TableName, fold
from plait.embedded import quote_name, quote_text
from plait.sources.sqlite.types import ENFORCED, LOOSE, TYPED, Stored, mapped

Ask = Callable[[str], list[Any]]

_SCHEMA = "main"
_HIDDEN_BY_MODULE = 1


def listing(source: str, ask: Ask) -> Listing:
    names = ask("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_'")
    return Listing(tuple(sorted(TableName(source, _SCHEMA, name) for (name,) in names)), (_SCHEMA,))


def has_columns(described: Table, ask: Ask) -> bool:
    """Whether the table's columns are still declared as they were."""
    stored = (column.storage for column in described.columns)
    return _fields(described.name, ask) == [each.declaration for each in stored if isinstance(each, Stored)]


def table(name: TableName, ask: Ask) -> Table | None:
    fields = _fields(name, ask)
    if not fields:
        return None
    is_view = bool(ask(f"SELECT 1 FROM sqlite_master WHERE type = 'view' AND name = {quote_text(name.name)}"))
    is_strict = any(listed[5] for listed in _pragma(ask, "table_list", name.name))
    key, listed = _primary_key(fields), _pragma(ask, "index_list", name.name)
    # Any primary key but the rowid has an index.
    rowid = key if len(key) == 1 and not any(index[3] == "pk" for index in listed) else ()
    indexes = [_index_parts(ask, index[1]) for index in listed if not index[4]]
    collations = {column: collation for parts in indexes for column, collation in parts}
    columns = []
    for field in fields:
        _, column, declared, not_null, _, _, generated = field
        type_ = mapped(declared)
        enforced = (is_strict and not generated) or (column,) == rowid
        kind = LOOSE if type_ is None else ENFORCED if enforced else TYPED
        storage = Stored(name, column, kind, collations.get(column, ""), declaration=field)
        columns.append(Column(column, type_ or types.VARCHAR, not not_null and (column,) != rowid, storage))
    return Table(
        name,
        tuple(columns),
        primary_key=key,
        foreign_keys=_foreign_keys(name, ask),
        is_view=is_view,
        rows=_rows(name, ask),
        indexes=tuple(filter(None, (rowid, *(tuple(column for column, _ in parts) for parts in indexes)))),
    )


def _fields(name: TableName, ask: Ask) -> list[Any]:
    return [field for field in _pragma(ask, "table_xinfo", name.name) if field[6] != _HIDDEN_BY_MODULE]


def _pragma(ask: Ask, pragma: str, of: str) -> list[Any]:
    return ask(f"PRAGMA {pragma}({quote_name(of)})")


def _primary_key(fields: list[Any]) -> tuple[str, ...]:
    return tuple(field[1] for field in sorted(fields, key=lambda field: field[5]) if field[5])


def _index_parts(ask: Ask, index: str) -> list[tuple[str, str]]:
    """The columns and their collations, up to the first expression."""
    parts = []
    for _, _, column, _, collation, is_key in _pragma(ask, "index_xinfo", index):
        if column is None or not is_key:
            break
        parts.append((column, collation.upper()))
    return parts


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
