"""Reads the queries of compute steps, as `LocalWriter` has written them: each column has its table's unique alias."""

from dataclasses import dataclass

from plait.sql import functions, syntax
from plait.sql.nodes import BaseTable, ColumnRef, Join, Node, QueryNode, SelectNode, Star

Name = tuple[str, ...]
"""A column as it is written: the alias of its table, and its own name."""


@dataclass(frozen=True, eq=False)
class TableScan:
    """An entry of a FROM clause, each of whose rows comes from one row of a table and from nothing else."""

    table: BaseTable
    columns: list[str | None]
    """For each column of the entry, the table's column that it passes on, or None if it is computed."""


def subqueries(node: Node) -> list[QueryNode]:
    """The outermost queries below a node."""
    return [each for each in syntax.own_nodes(syntax.children(node)) if isinstance(each, QueryNode)]


def name_of(tree: Node | None) -> Name | None:
    return tuple(tree.names) if isinstance(tree, ColumnRef) else None


def spine(source: Node) -> list[Node]:
    """The spine of a FROM clause: the entries that are only inner joined, and so have a row in each result row."""
    if not isinstance(source, Join):
        return [source]
    return spine(source.left) + (spine(source.right) if source.kind == "INNER" else [])


def spine_joins(source: Node) -> list[Join]:
    """The inner joins within the spine, and the LEFT, SEMI and ANTI joins to it."""
    if not isinstance(source, Join):
        return []
    return [*spine_joins(source.left), *(spine_joins(source.right) if source.kind == "INNER" else []), source]


def meaning(select: SelectNode, key: Node) -> Node:
    """The expression that a key of GROUP BY or ORDER BY stands for. A number is the position of a select item."""
    return key if (place := syntax.integer_value(key)) is None else select.select_list[place - 1]


def is_row_wise(query: Node) -> bool:
    """Whether a query reads one table, and computes each result row from a single row of it."""
    return (
        isinstance(query, SelectNode)
        and isinstance(query.from_table, BaseTable)
        and not (
            query.modifiers
            or functions.is_aggregated(query)
            or functions.has_windows(query.results())
            or subqueries(query)
        )
        and all(not isinstance(node, Star) for node in syntax.own_nodes(query.select_list))
    )


def scan(query: Node) -> TableScan | None:
    match query:
        case SelectNode(items, BaseTable(column_aliases=[]) as table) if is_row_wise(query):
            names = map(name_of, items)
            return TableScan(table, [name[1] if name and name[:-1] == (table.alias,) else None for name in names])
    return None
