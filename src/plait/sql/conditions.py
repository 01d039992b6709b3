"""Finds the conditions that the rows of one table in a FROM clause must meet to reach the result."""

from collections.abc import Iterator

from plait.algebra.tables import fold, folded
from plait.sql import syntax
from plait.sql.nodes import BaseTable, Between, ColumnRef, Comparison, Join, Node, Operator, SelectNode


def conditions_above(table: BaseTable, tree: Node) -> tuple[list[Node], list[Join]]:
    """The conjuncts of WHERE and ON that apply to the table's rows, and the joins around it.

    A row may be dropped early only for a condition that is never true of NULL: above an outer join, NULLs then take the
    row's place, and must be dropped too.
    """
    for select in () if table.sample or table.column_aliases else syntax.find(tree, SelectNode):
        for conditions, joins in _above(table, select.from_table, syntax.conjuncts(select.where), []):
            return ([], []) if select.sample else (conditions, joins)
    return [], []


def _above(table: Node, item: Node, above: list[Node], joins: list[Join]) -> Iterator[tuple[list[Node], list[Join]]]:
    if item is table:
        yield above, joins
    elif isinstance(item, Join) and item.manner in ("", "CROSS", "NATURAL") and not (item.alias or item.sample):
        both = [*above, *syntax.conjuncts(item.condition)]
        yield from _above(table, item.left, both if item.kind in ("INNER", "RIGHT") else above, [*joins, item])
        if item.kind not in ("SEMI", "ANTI"):
            yield from _above(table, item.right, both if item.kind in ("INNER", "LEFT") else above, [*joins, item])


def compared(condition: Node) -> tuple[Node, list[Node]] | None:
    """The column and the other operands of a comparison, BETWEEN or IN, none of which is true of a NULL column."""
    match condition:
        case Comparison("=" | "<>" | "<" | "<=" | ">" | ">=", left, right):
            return (left, [right]) if isinstance(left, ColumnRef) else (right, [left])
        case Between(value, lower, upper):
            return value, [lower, upper]
        case Operator("IN"):
            return condition.operands[0], condition.flat_operands[1:]
    return None


def column_of(table: BaseTable, node: Node) -> str | None:
    """The folded name of the table's column that the node means, provided that the table has such a column."""
    *qualifier, name = folded(syntax.column_names(node)) or ("",)
    return name if name and qualifier in ([], [fold(table.alias or table.name)], [*folded(table.path)]) else None
