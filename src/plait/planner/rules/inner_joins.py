"""Turns an outer join into an inner one where its unmatched rows are discarded anyway."""

from plait.languages import syntax
from plait.planner.blocks import Input, Query, Tree, Use, blocks, nested

_STRICT_FUNCTIONS = frozenset({"+", "-", "*", "/", "%", "~~", "!~~", "~~*", "!~~*", "lower", "upper", "length", "year"})


def make_joins_inner(query: Query) -> None:
    """Sound because a row without a match is NULL in every column of that side, and so fails such a condition."""
    for block in blocks(query):
        for group in () if block.fixed else block.group.groups():
            while rejected := [
                subgroup
                for subgroup in group.subgroups()
                if subgroup.kind == "LEFT"
                and any(_rejects(each.tree, set(subgroup.inputs())) for each in group.conditions)
                and (group is block.group or not nested([each.tree for each in subgroup.conditions]))
            ]:
                group.dissolve(rejected[0], rejected[0])


def _rejects(condition: Tree, missing: set[Input]) -> bool:
    if syntax.kind(condition) == "CONJUNCTION":
        answers = (_rejects(child, missing) for child in condition["children"])
        return any(answers) if condition["type"] == "CONJUNCTION_AND" else all(answers)
    if syntax.kind(condition) == "OPERATOR" and condition["type"] == "OPERATOR_IS_NOT_NULL":
        return _is_null(condition["children"][0], missing)
    return _is_null(condition, missing)


def _is_null(tree: Tree, missing: set[Input]) -> bool:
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
    return any(_is_null(operand, missing) for operand in operands)
