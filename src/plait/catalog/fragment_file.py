"""Reads `[tables]`, the fragmented tables of the federation file."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Literal
from plait.algebra.tables import Path, fold
from plait.catalog import entries, patterns
from plait.catalog.patterns import Values
from plait.catalog.source_keys import checked_type

MOST_FRAGMENTS = 100_000
_TYPES = {str: types.VARCHAR, int: types.BIGINT, float: types.DOUBLE, bool: types.BOOLEAN, datetime.date: types.DATE}


@dataclass(frozen=True)
class DeclaredFragment:
    replicas: tuple[Path, ...]
    where: str = ""
    constants: Mapping[str, Literal] = field(default_factory=dict)
    trusted: bool = False
    balance: bool = False

    def __str__(self) -> str:
        return ".".join(self.replicas[0])


@dataclass(frozen=True)
class DeclaredTable:
    name: str
    fragments: tuple[DeclaredFragment, ...]
    columns: Mapping[str, str] | None = None


def read_tables(section: object, file: str) -> list[DeclaredTable]:
    tables = entries.table(section, f"[tables] in {file}")
    entries.distinct(tables, "tables")
    return [_table(entries.text(name, "the name of a table"), keys) for name, keys in tables.items()]


def expanded(table: DeclaredTable, known: Mapping[str, Sequence[Values]]) -> DeclaredTable:
    """With a fragment for each source that a pattern declares. `known` has the patterns, by their folded names."""
    fragments: list[DeclaredFragment] = []
    for fragment in table.fragments:
        fragments += _each(fragment, table, known)
        if len(fragments) > MOST_FRAGMENTS:
            raise errors.ProgrammingError(f'Table "{table.name}" has more than {MOST_FRAGMENTS:,} fragments.')
    return replace(table, fragments=tuple(fragments))


def _each(
    fragment: DeclaredFragment, table: DeclaredTable, known: Mapping[str, Sequence[Values]]
) -> Iterator[DeclaredFragment]:
    source = next((path[0] for path in fragment.replicas if patterns.variables(path[0])), None)
    if source is None:
        yield fragment
        return
    if fold(source) not in known:
        hint = errors.suggestion(source, known)
        raise errors.ProgrammingError(f'Table "{table.name}" names "{source}", but no such source has "each".{hint}')
    for values in known[fold(source)]:
        kept = [name for name in values if table.columns is None or fold(name) in map(fold, table.columns)]
        yield replace(
            fragment,
            replicas=tuple(tuple(patterns.filled(part, values) for part in path) for path in fragment.replicas),
            where=patterns.filled(fragment.where, values, lambda text: text.replace("'", "''")),
            constants={**{name: _constant(values[name], name) for name in kept}, **fragment.constants},
        )


def _table(name: str, value: object) -> DeclaredTable:
    place = f'table "{name}"'
    keys = entries.checked(value, place, {"fragments": lambda given, _: given, "columns": _columns})
    listed = keys.get("fragments")
    if not isinstance(listed, list) or not listed:
        raise errors.ProgrammingError(f'Table "{name}" needs "fragments", a list such as [{{ from = "shop.orders" }}].')
    fragments = [_fragment(each, f"fragment {number} of {place}") for number, each in enumerate(listed, 1)]
    if columns := keys.get("columns"):
        for column in (column for each in fragments for column in each.constants):
            if fold(column) not in map(fold, columns):
                hint = errors.suggestion(column, columns)
                raise errors.ProgrammingError(f'The constant "{column}" is not among the "columns" of {place}.{hint}')
    return DeclaredTable(name, tuple(fragments), columns)


def _fragment(value: object, place: str) -> DeclaredFragment:
    keys = entries.checked(value, place, _FRAGMENT_KEYS)
    if "from" not in keys:
        raise entries.mistake(place, 'has no "from".')
    return DeclaredFragment(keys.pop("from"), **keys)


def _replicas(value: object, place: str) -> tuple[Path, ...]:
    paths = []
    for each in value if isinstance(value, list) and value else [value]:
        if len(path := entries.name_parts(entries.text(each, place))) not in (2, 3):
            raise entries.wrong(place, 'a table with its source, such as "shop.orders"', each)
        paths.append(path)
    if len({fold(path[0]) for path in paths}) < len(paths):
        raise errors.ProgrammingError(f"{place} names one source twice. Its replicas must be in different sources.")
    return tuple(paths)


def _columns(value: object, place: str) -> dict[str, str]:
    if not (columns := entries.table(value, place)):
        raise errors.ProgrammingError(f"{place} is empty. Leave it out to take the columns of the first fragment.")
    entries.distinct(columns, "columns")
    return {entries.text(name, place): checked_type(type_, f'"{name}" of {place}') for name, type_ in columns.items()}


def _constants(value: object, place: str) -> dict[str, Literal]:
    entries.distinct(constants := entries.table(value, place), "constants")
    return {entries.text(name, place): _constant(each, f'"{name}" of {place}') for name, each in constants.items()}


def _constant(value: object, place: str) -> Literal:
    if isinstance(value, datetime.datetime):
        return Literal(value.isoformat(" "), types.TIMESTAMPTZ if value.tzinfo else types.TIMESTAMP)
    if type(value) not in _TYPES:
        raise entries.wrong(place, "a text, a number, a date, true or false", value)
    return Literal(str(value).lower() if isinstance(value, bool) else str(value), _TYPES[type(value)])


_FRAGMENT_KEYS: dict[str, entries.Check] = {
    "from": _replicas,
    "where": entries.text,
    "constants": _constants,
    "trusted": entries.flag,
    "balance": entries.flag,
}
