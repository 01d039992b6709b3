"""What an expression gives for a row in which an outer join has made all columns of some inputs NULL."""

from plait.planner.blocks import Input, Tree, Use
from plait.sql.nodes import Between, Cast, Comparison, Conjunction, FunctionCall, Operator

_STRICT_FUNCTIONS = frozenset({"+", "-", "*", "/", "%", "~~", "!~~", "~~*", "!~~*", "lower", "upper", "length", "year"})


def rejects(condition: Tree, missing: set[Input]) -> bool:
    if isinstance(condition, Conjunction):
        answers = (rejects(child, missing) for child in condition.operands)
        return any(answers) if condition.operator == "AND" else all(answers)
    if isinstance(condition, Operator) and condition.operator == "IS NOT NULL":
        return is_null(condition.operands[0], missing)
    return is_null(condition, missing)


def is_null(tree: Tree, missing: set[Input]) -> bool:
    if isinstance(tree, Use):
        return tree.input in missing
    match tree:
        case Comparison() if "DISTINCT" not in tree.operator:
            operands = [tree.left, tree.right]
        case Between():
            operands = [tree.value]
        case Cast():
            operands = [tree.operand]
        case Operator("NOT" | "IN" | "NOT IN"):
            operands = tree.operands[:1]
        case FunctionCall() if tree.name in _STRICT_FUNCTIONS:
            operands = tree.arguments
        case _:
            operands = []
    return any(is_null(operand, missing) for operand in operands)
