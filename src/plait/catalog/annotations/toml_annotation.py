"""Reads an annotation in TOML."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from plait import errors
from plait.catalog import entries
from plait.catalog.annotations import terms
from plait.catalog.annotations.definitions import read_metrics, read_paths
from plait.catalog.documents import toml_document
from plait.frontends.concepts.declarations import Annotation, TableEntry, Term
from plait.sql.row_values import normalized


def read_toml(file: Path) -> Annotation:
    document = toml_document(file, "annotation file")
    keys = entries.checked(document, str(file), _FILE_KEYS)
    tables = tuple(_tables(keys.get("tables", {}), (), file))
    entries.distinct((".".join(each.path) for each in tables), f"tables in {file} named")
    paths, metrics = read_paths(keys.get("paths", {}), str(file)), read_metrics(keys.get("metrics", {}), str(file))
    return Annotation(str(file), tables, keys.get("scope"), paths, metrics)


def _tables(tables: Mapping[str, object], schema: tuple[str, ...], file: Path) -> Iterator[TableEntry]:
    for name, value in tables.items():
        path = (*schema, entries.text(name, f"the name of a table in {file}"))
        place = f"[tables.{'.'.join(path)}] of {file}"
        given = entries.table(value, place)
        if not schema and given and all(_is_table(key, each) for key, each in given.items()):
            yield from _tables(given, path, file)
            continue
        keys = entries.checked(given, place, _TABLE_KEYS)
        place = f"[tables.{'.'.join(path)}.columns] of {file}"
        found = tuple(_term(column, each, place) for column, each in keys.get("columns", {}).items())
        terms.distinct(found, place)
        yield TableEntry(path, found, keys.get("key", ()), keys.get("scope"), description=keys.get("description", ""))


def _is_table(key: str, value: object) -> bool:
    """TOML reads `[tables.sales.orders]` as a table within a table."""
    return key != "columns" and isinstance(value, Mapping) and bool(value.keys() & _TABLE_KEYS)


def _term(column: str, value: object, table: str) -> Term:
    place = f'"{column}" in {table}'
    if not isinstance(value, dict):
        return Term(column, *terms.attribute(value, place))
    keys = entries.checked(value, place, _COLUMN_KEYS)
    if "name" not in keys:
        raise errors.ProgrammingError(f'{place} has no "name". Add one, such as name = "Customer.Phone".')
    concept, attribute = keys["name"]
    return Term(column, concept, attribute, keys.get("value"), keys.get("refers"), keys.get("description", ""))


def _value(value: object, place: str) -> str:
    text = entries.text(value, place)
    try:
        return normalized(text)
    except errors.ProgrammingError as error:
        raise errors.ProgrammingError(f'{place} must be SQL such as "cents / 100". {error}') from None


_FILE_KEYS: dict[str, entries.Check] = {
    "scope": terms.scope,
    **dict.fromkeys(("tables", "paths", "metrics"), entries.table),
}
_TABLE_KEYS: dict[str, entries.Check] = {
    "key": terms.columns,
    "scope": terms.scope,
    "columns": entries.table,
    "description": entries.text,
}
_COLUMN_KEYS: dict[str, entries.Check] = {
    "name": terms.attribute,
    "value": _value,
    "refers": terms.concept,
    "description": entries.text,
}
