"""What an expression gives for a row in which an outer join has made all columns of some inputs NULL."""

from plait.planner.blocks import Input, Tree, Use
from plait.sql import syntax

_STRICT_FUNCTIONS = frozenset({"+", "-", "*", "/", "%", "~~", "!~~", "~~*", "!~~*", "lower", "upper", "length", "year"})


def rejects(condition: Tree, missing: set[Input]) -> bool:
    if syntax.kind(condition) == "CONJUNCTION":
        answers = (rejects(child, missing) for child in condition["children"])
        return any(answers) if condition["type"] == "CONJUNCTION_AND" else all(answers)
    if syntax.kind(condition) == "OPERATOR" and condition["type"] == "OPERATOR_IS_NOT_NULL":
        return is_null(condition["children"][0], missing)
    return is_null(condition, missing)


def is_null(tree: Tree, missing: set[Input]) -> bool:
    if isinstance(tree, Use):
        return tree.input in missing
    match syntax.kind(tree):
        case "COMPARISON" if "DISTINCT" not in tree["type"]:
            operands = [tree["left"], tree["right"]]
        case "BETWEEN":
            operands = [tree["input"]]
        case "CAST":
            operands = [tree["child"]]
        case "OPERATOR" if tree["type"] in ("OPERATOR_NOT", "COMPARE_IN", "COMPARE_NOT_IN"):
            operands = tree["children"][:1]
        case "FUNCTION" if syntax.function_name(tree) in _STRICT_FUNCTIONS:
            operands = syntax.arguments(tree)
        case _:
            operands = []
    return any(is_null(operand, missing) for operand in operands)
