"""Finds the conditions that the rows of one table in a FROM clause must meet to reach the result."""

from collections.abc import Callable, Iterator

from plait.algebra.tables import fold, folded
from plait.sql import syntax
from plait.sql.nodes import (
    BaseTable,
    Between,
    Cast,
    ColumnRef,
    Comparison,
    Constant,
    FunctionCall,
    Join,
    Node,
    Operator,
    Parameter,
    SelectNode,
)
from plait.sql.parameters import Inline, Parameters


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


class Wanted:
    """What a query's conditions ask of one table, so that the sources that they rule out are not contacted."""

    def __init__(self, table: BaseTable, tree: Node, parameters: Parameters) -> None:
        self._table, self._parameters = table, parameters
        self._conditions, joins = conditions_above(table, tree)
        self._merged = {fold(name) for join in joins[-1:] if join.kind == "INNER" for name in join.using}

    def values(self, column: str) -> set[str] | None:
        """The only texts that the column can have in the result. None if it can have any."""
        equal: list[Node] = []

        def is_it(node: Node) -> bool:
            is_merged = column in self._merged and folded(syntax.column_names(node)[1:]) == (column,)
            return is_merged or column_of(self._table, node) == column or node in equal

        pairs = [(it.left, it.right) for it in self._conditions if isinstance(it, Comparison) and it.operator == "="]
        for one, other in (pair for _ in pairs for each in pairs for pair in (each, each[::-1])):
            if is_it(one) and syntax.column_names(other) and not is_it(other):
                equal.append(other)
        found = [texts for each in self._conditions if (texts := self._texts(each, is_it)) is not None]
        return set.intersection(*found) if found else None

    def _texts(self, condition: Node, is_it: Callable[[Node], bool]) -> set[str] | None:
        match condition:
            case Comparison("=") | Operator("IN") if (found := compared(condition)) and is_it(found[0]):
                texts = [self._text(each) for each in found[1]]
                return None if None in texts else set(filter(None, texts))
            case FunctionCall(name="~~", arguments=[column, pattern]) if is_it(column):
                return {text} if (text := self._text(pattern)) and not {"%", "_"} & {*text} else None
        return None

    def _text(self, node: Node) -> str | None:
        if isinstance(node, Cast) and node.simple_type in ("VARCHAR", "TEXT"):
            return self._text(node.operand)
        value = self._parameters.get(fold(node.identifier)) if isinstance(node, Parameter) else node
        value = value.constant() if isinstance(value, Inline) else value
        if isinstance(value, Constant):
            return value.text if value.kind == "STRING" else None
        return value if isinstance(value, str) else None
