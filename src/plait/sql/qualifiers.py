"""Shortens `shop.orders.id` to `orders.id`, since the tables that DuckDB will see have no source or schema."""

from collections import defaultdict
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import Table, fold
from plait.sql import syntax
from plait.sql.names import Names, QualifiedName, TableRef
from plait.sql.nodes import ColumnRef


@dataclass(frozen=True)
class Requalified:
    column: QualifiedName
    parts: int
    """How many leading parts of the name the alias replaced."""
    alias: str


def requalify(names: Names) -> list[Requalified]:
    """Changes the tree in place, once the tables are known, and tells what it changed."""
    long = [column for column in names.columns if len(syntax.column_names(column.node)) > 2]
    qualified = [(column, found[0]) for column in long if (found := _meant(column)) and found[1] > 1]
    has_namesakes = any(len({fold(it.node.alias) for it in each.tables}) < len(each.tables) for each in names.scopes)
    if not has_namesakes and not qualified:
        return []
    _separate_namesakes(names)
    for column, reference in qualified:
        if any(fold(reference.node.alias) in scope.others for scope in column.scopes):
            reference.node.alias = str(_table(reference).name)
    changes = []
    for column in names.columns:
        if (found := _meant(column)) is None:
            continue
        reference, parts = found
        alias = reference.node.alias
        if isinstance(column.node, ColumnRef):
            column.node.names[:parts] = [alias]
        else:
            column.node.table = alias
        changes.append(Requalified(column, parts, alias))
    return changes


def _separate_namesakes(names: Names) -> None:
    by_name: dict[str, list[TableRef]] = defaultdict(list)
    for reference in names.tables:
        by_name[fold(reference.node.alias)].append(reference)
    for namesakes in by_name.values():
        for reference in namesakes:
            if not reference.aliased and any(other.table is not reference.table for other in namesakes):
                reference.node.alias = str(_table(reference).name)


def _meant(column: QualifiedName) -> tuple[TableRef, int] | None:
    """The unaliased table that a column's qualifier names, and the number of parts in that qualifier."""
    node = column.node
    written = [*map(fold, node.names if isinstance(node, ColumnRef) else (node.table, "*"))]
    for scope in column.scopes:
        for parts in (3, 2, 1):
            if parts == 1 and written[0] in scope.others:
                return None
            found = [each for each in scope.tables if _has(each, written[:parts], written[parts : parts + 1])]
            if len(found) > 1 and len({each.table for each in found}) > 1:
                choices = errors.either(f"{'.'.join(each.written)}.{written[parts]}" for each in found)
                raise errors.ProgrammingError(f'"{".".join(written)}" is ambiguous. Write {choices}.')
            if found:
                return None if found[0].aliased else (found[0], parts)
    return None


def _has(reference: TableRef, qualifier: list[str], column: list[str]) -> bool:
    table = _table(reference)
    source, schema, name = map(fold, (table.name.source, table.name.schema, table.name.name))
    spellings = [[fold(reference.path[-1])], [source, name], [schema, name], [source, schema, name]]
    spellings.append([*map(fold, reference.written)])
    if qualifier not in ([[fold(reference.node.alias)]] if reference.aliased else spellings):
        return False
    return bool(column) and (len(qualifier) > 1 or column[0] in ("*", *(fold(each.name) for each in table.columns)))


def _table(reference: TableRef) -> Table:
    assert reference.table is not None
    return reference.table
