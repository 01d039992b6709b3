"""What an expression gives where an attribute is NULL, or where a group has no objects."""

from plait.frontends.concepts.join_tree import Role
from plait.frontends.concepts.leaves import AttributeRef, roles_in, uses_in
from plait.sql import functions, syntax
from plait.sql.nodes import Between, Cast, Comparison, Conjunction, FunctionCall, Leaf, Node, Operator

_COUNTS = ("count", "count_star", "count_if", "countif", "approx_count_distinct", "regr_count")
_NUMERIC = ("sum", "avg", "mean", "stddev", "variance")
_ARITHMETIC = ("+", "-", "*", "/", "//", "round", "abs")


def needed_role(condition: Node) -> Role | None:
    """The only role that a condition reads, if the condition fails unless one of that role's rows has a value."""
    roles = set(roles_in(condition))
    return roles.pop() if len(roles) == 1 and _needs_a_row(condition) else None


def is_count(node: Node) -> bool:
    """Whether a node is an aggregate that is 0 for a group with no objects. The others are NULL."""
    return syntax.function_name(node) in _COUNTS


def is_null_if_empty(value: Node) -> bool:
    return (functions.is_aggregate(value) and not is_count(value)) or _is_null_number(value)


def fails_if_empty(condition: Node) -> bool:
    """Whether a condition of HAVING cannot hold for a group with no objects."""
    if not isinstance(condition, Comparison) or "DISTINCT" in condition.operator:
        return False
    if is_count(condition.left) and (bound := syntax.integer_value(condition.right)) is not None:
        return (condition.operator == ">" and bound >= 0) or (condition.operator in (">=", "=") and bound > 0)
    return is_null_if_empty(condition.left) or is_null_if_empty(condition.right)


def _is_null_number(value: Node) -> bool:
    if isinstance(value, Cast):
        return _is_null_number(value.operand)
    return isinstance(value, FunctionCall) and (
        value.name in _NUMERIC or (value.name in _ARITHMETIC and any(map(_is_null_number, value.arguments)))
    )


def _needs_a_row(condition: Node) -> bool:
    if isinstance(condition, Conjunction):
        is_one = condition.operator == "OR" or len(set(uses_in(condition))) == 1
        return is_one and all(map(_needs_a_row, condition.operands))
    if isinstance(condition, Operator) and condition.operator == "IS NOT NULL":
        return is_strict(condition.operands[0])
    return is_strict(condition)


def is_strict(tree: Node) -> bool:
    """Whether an expression reads one attribute and constants, and is NULL if that attribute is."""
    if isinstance(tree, AttributeRef):
        return True
    match tree:
        case Comparison() if "DISTINCT" not in tree.operator:
            operands = sorted((tree.left, tree.right), key=_is_constant)
        case Between():
            operands = [tree.value, tree.lower, tree.upper]
        case Operator("IN" | "NOT IN" | "NOT"):
            operands = tree.operands
        case FunctionCall() if tree.name in functions.STRICT_AND_INFALLIBLE:
            operands = tree.arguments
        case _:
            return False
    return bool(operands) and is_strict(operands[0]) and all(map(_is_constant, operands[1:]))


def _is_constant(tree: Node) -> bool:
    return not syntax.find(tree, Leaf) and not functions.calls(tree, functions.VOLATILE)
