"""What an expression gives for a row in which an outer join has made all columns of some inputs NULL."""

from plait.algebra import types
from plait.algebra.functions import BY_NAME
from plait.planner.blocks import Input, Use
from plait.sql.nodes import Between, Cast, Comparison, Conjunction, Constant, FunctionCall, Node, Operator


def rejects(condition: Node, missing: set[Input]) -> bool:
    """Whether a condition cannot be true for such a row."""
    if isinstance(condition, Conjunction):
        answers = (rejects(child, missing) for child in condition.operands)
        return any(answers) if condition.operator == "AND" else all(answers)
    if isinstance(condition, Operator) and condition.operator == "IS NOT NULL":
        return is_null(condition.operands[0], missing)
    return is_null(condition, missing)


def is_null(tree: Node, missing: set[Input]) -> bool:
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
        case FunctionCall() if _is_strict(tree):
            operands = tree.arguments
        case _:
            operands = []
    return any(is_null(operand, missing) for operand in operands)


def _is_strict(call: FunctionCall) -> bool:
    rows = BY_NAME.get(call.name, [])
    return bool(rows) and all(row.is_strict for row in rows) and not (call.name == "+" and _may_be_list(call))


def _may_be_list(tree: Node) -> bool:
    """On lists, `+` concatenates, and takes NULL for an empty list."""
    if isinstance(tree, Use) and (table := tree.input.table):
        return types.family(table.columns[tree.index].type) is types.Family.OTHER
    if isinstance(tree, FunctionCall) and tree.name in ("+", "-", "*", "/", "%"):
        return tree.name == "+" and all(map(_may_be_list, tree.arguments))
    return not isinstance(tree, Constant) or tree.kind in ("STRING", "NULL")
