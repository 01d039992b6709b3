"""Spells out the conditions on rows, such as `(a, b) > (1, 2)`. DuckDB would compare their NULLs as values."""

from collections.abc import Callable

from plait.server.sqlstate import Refusal
from plait.sql import syntax
from plait.sql.nodes import Between, Comparator, Comparison, Conjunction, FunctionCall, Node, Operator

Compare = Callable[[Comparator, Node, Node], Node]
_STRICT: dict[Comparator, Comparator] = {"<": "<", "<=": "<", ">": ">", ">=": ">"}


def is_row(node: Node) -> bool:
    return isinstance(node, FunctionCall) and node.name == "row" and bool(node.arguments)


def spelled_out(node: Node, compare: Compare) -> Node | None:
    """None unless all the operands are rows. `compare` compares two of their fields."""
    match node:
        case Comparison(operator, left, right) if is_row(left) and is_row(right):
            return _compared(operator, left, right, compare)
        case Between(value, lower, upper) if all(map(is_row, (value, lower, upper))):
            return Conjunction("AND", [_compared(">=", value, lower, compare), _compared("<=", value, upper, compare)])
        case Operator("IN", [value, *others]) if all(map(is_row, node.operands)):
            return _any([_compared("=", value, each, compare) for each in others])
        case Operator("IS NULL" | "IS NOT NULL" as test, [value]) if is_row(value):
            return syntax.conjunction([Operator(test, [each]) for each in syntax.children(value)])
    return None


def _compared(operator: Comparator, left: Node, right: Node, compare: Compare) -> Node:
    lefts, rights = syntax.children(left), syntax.children(right)
    if len(lefts) != len(rights):
        raise Refusal("42601", f"A row of {len(lefts)} values cannot be compared with one of {len(rights)}.")
    *pairs, last = zip(lefts, rights, strict=True)
    if operator not in _STRICT:
        parts = [compare(operator, *pair) for pair in (*pairs, last)]
        return _any(parts) if operator in ("<>", "IS DISTINCT FROM") else syntax.conjunction(parts) or parts[0]
    result = compare(operator, *last)
    for pair in reversed(pairs):
        # With a bound on the first field alone, a source can use its index.
        bound = compare("<=" if operator[0] == "<" else ">=", *pair)
        result = Conjunction("AND", [bound, _any([compare(_STRICT[operator], *pair), result])])
    return result


def _any(conditions: list[Node]) -> Node:
    return Conjunction("OR", conditions) if conditions[1:] else conditions[0]
