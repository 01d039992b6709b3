"""The references between tables, by foreign key or by declared link, checked against the tables."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from plait import errors
from plait.algebra.tables import Path, Table, TableName, fold, folded
from plait.frontends.links import DeclaredReference
from plait.frontends.nesting import Members, fields_of, innermost
from plait.sql.binder import Typed, result_type


class Tables(Protocol):
    def find(self, paths: Collection[Path]) -> dict[Path, Table]:
        """The table for each name. Raises an error for a name that means none."""

    def holds(self, path: Path) -> bool:
        """Whether a qualified name means a table."""

    def path(self, table: TableName) -> Path:
        """A table's shortest qualified name. One of the federation or the connection has only a plain name."""


@dataclass(frozen=True)
class Reference:
    table: Table
    attribute: Path
    """The reference's name, after the fields that lead to its nested document if it is in one."""
    on: tuple[Path, ...]
    target: Table
    to: tuple[Path, ...]
    is_unique: bool
    """Whether one key finds at most one row."""


def columns_of(table: Table) -> Members:
    return {fold(column.name): (column.name, column.type) for column in table.columns}


class References:
    """Finds references. A link is checked only when it is used, so a broken or unreachable one harms no other."""

    def __init__(self, links: Sequence[DeclaredReference], tables: Tables) -> None:
        self.links, self._tables = links, tables

    def attributes(self, table: Table) -> dict[Path, DeclaredReference]:
        """The links that start in a table, by their attributes."""
        found = {}
        for link in self.links:
            if fold(link.table[0]) == fold(table.name.source) and fold(table.name.name) in folded(link.table[1:3]):
                with contextlib.suppress(errors.ProgrammingError):
                    owner, within = self._split(link.table)
                    if owner.name == table.name:
                        found[*within, link.name] = link
        return found

    def named(self, table: Table, attribute: Path) -> list[Reference]:
        """The references of an attribute. A link hides a foreign key, and a one-column key hides wider ones."""
        if links := [link for path, link in self.attributes(table).items() if folded(path) == folded(attribute)]:
            return [self.declared(links[0])]
        keys = [key for key in table.foreign_keys if len(attribute) == 1 and fold(attribute[0]) in folded(key.columns)]
        found = []
        for key in dict.fromkeys([key for key in keys if len(key.columns) == 1] or keys):
            target = self._table(self._tables.path(key.table))
            on = tuple(_stored(table, (column,))[0] for column in key.columns)
            to = tuple(_stored(target, (column,))[0] for column in key.referenced)
            found.append(Reference(table, attribute, on, target, to, is_unique=True))
        return found

    def declared(self, link: DeclaredReference) -> Reference:
        try:
            return self._declared(link)
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f'In link "{link}": {error}', error.source) from None

    def _declared(self, link: DeclaredReference) -> Reference:
        table, within = self._split(link.table)
        within, type_ = _stored(table, within)
        if within and not fields_of(type_):
            raise errors.ProgrammingError(f"{_shown(table, within)} is no nested document, so it can have no link.")
        on = [_stored(table, (*within, *each) if fold(each[0]) in fields_of(type_) else each) for each in link.on]
        (target, _), *_ = ends = [self._split(each) for each in link.to]
        if any(other.name != target.name for other, _ in ends):
            raise errors.ProgrammingError('The columns of "to" must belong to one table.')
        if not all(path for _, path in ends):
            key = "".join(target.primary_key[:1]) or "COLUMN"
            raise errors.ProgrammingError(f'"to" must name a column, as in "{".".join(link.to[0])}.{key}".')
        to = [_stored(target, path) for _, path in ends]
        for (ours, our_type), (theirs, their_type) in zip(on, to, strict=True):
            if result_type("{} = {}", (Typed(our_type), Typed(their_type))) is None or (
                bool(fields_of(our_type)) != bool(fields_of(their_type))
            ):
                raise errors.ProgrammingError(
                    f"{_shown(table, ours)} is {our_type} and {_shown(target, theirs)} is {their_type}, which cannot "
                    'be compared. Name another column, or give one of them the other\'s type under "types".'
                )
        is_unique = bool(target.primary_key) and {(each,) for each in target.primary_key} <= {path for path, _ in to}
        on_paths, to_paths = (tuple(path for path, _ in each) for each in (on, to))
        return Reference(table, (*within, link.name), on_paths, target, to_paths, is_unique)

    def _split(self, path: Path) -> tuple[Table, Path]:
        """Splits a path into the table that it begins with and the rest."""
        length = 3 if len(path) > 2 and self._tables.holds(path[:3]) else 2
        return self._table(path[:length]), path[length:]

    def _table(self, path: Path) -> Table:
        return self._tables.find([path])[path]


def _stored(table: Table, path: Path) -> tuple[Path, str]:
    """A column or a nested field as the table spells it, and the type of one of its values."""
    members, type_ = columns_of(table), ""
    spelled: list[str] = []
    for name in path:
        if fold(name) not in members:
            hint = errors.suggestion(name, (each for each, _ in members.values()))
            what = "field" if spelled else "column"
            raise errors.ProgrammingError(f'{_shown(table, spelled)} has no {what} "{name}".{hint}', table.name.source)
        name, type_ = members[fold(name)]
        spelled.append(name)
        members = fields_of(type_ := innermost(type_))
    return tuple(spelled), type_


def _shown(table: Table, path: Sequence[str]) -> str:
    return ".".join((table.name.source, table.name.name, *path))
