"""Finds the conditions that may pick objects before their rows are merged.

If a resolved value is always one of the versions, then an object meets a condition on it only if one of its rows does.
That fails where the condition holds for NULL, and for two attributes together, which may come from different rows.
"""

from typing import Any

from plait.algebra import types
from plait.languages import functions, syntax
from plait.unify.concepts import resolution
from plait.unify.concepts.columns import Attribute
from plait.unify.concepts.graph import Graph
from plait.unify.concepts.join_tree import Role
from plait.unify.concepts.leaves import Use, uses_in

_STRICT = frozenset(
    [
        "~~",
        "!~~",
        "~~*",
        "!~~*",
        "contains",
        "starts_with",
        "ends_with",
        "prefix",
        "suffix",
        "regexp_full_match",
        "regexp_matches",
        "lower",
        "upper",
        "trim",
        "length",
        "year",
        "month",
        "day",
    ]
)
"""NULL in gives NULL out, and no value makes them fail."""
_COMPARISONS = frozenset(
    f"COMPARE_{name}"
    for name in ("EQUAL", "NOTEQUAL", "LESSTHAN", "GREATERTHAN", "LESSTHANOREQUALTO", "GREATERTHANOREQUALTO")
)


def cut_role(graph: Graph, condition: Any) -> Role | None:
    """The role whose merged objects a conjunct of WHERE can cut, if there is one."""
    uses = uses_in(condition)
    if len({each.role for each in uses}) != 1 or not any(
        it.is_merged for it in graph.populations[uses[0].role.concept]
    ):
        return None
    is_sound = all(not each.members and _is_picked(graph, each.attribute) for each in uses) and _needs_a_row(condition)
    return uses[0].role if is_sound else None


def _is_picked(graph: Graph, wanted: Attribute) -> bool:
    holders = (each for each in graph.holdings[wanted.concept] if wanted.attribute in each.fields)
    found = {each.site.read(each.fields[wanted.attribute])[1] for each in holders}
    is_exact = len(found) == 1 or types.are_comparable(*found)
    return (
        wanted.aspect == "value"
        and is_exact
        and resolution.picks_a_version(graph.rule(wanted.concept, wanted.attribute))
    )


def _needs_a_row(condition: Any) -> bool:
    if syntax.kind(condition) == "CONJUNCTION":
        is_one = condition["type"] == "CONJUNCTION_OR" or len(set(uses_in(condition))) == 1
        return is_one and all(map(_needs_a_row, condition["children"]))
    if syntax.kind(condition) == "OPERATOR" and condition["type"] == "OPERATOR_IS_NOT_NULL":
        return _is_strict(condition["children"][0])
    return _is_strict(condition)


def _is_strict(tree: Any) -> bool:
    """Whether it computes from one attribute and constants, and is NULL where that attribute is."""
    if isinstance(tree, Use):
        return True
    match syntax.kind(tree):
        case "COMPARISON" if tree["type"] in _COMPARISONS:
            operands = sorted((tree["left"], tree["right"]), key=_is_constant)
        case "BETWEEN":
            operands = [tree["input"], tree["lower"], tree["upper"]]
        case "OPERATOR" if tree["type"] in ("COMPARE_IN", "COMPARE_NOT_IN", "OPERATOR_NOT"):
            operands = tree["children"]
        case "FUNCTION" if syntax.function_name(tree) in _STRICT:
            operands = syntax.arguments(tree)
        case _:
            return False
    return bool(operands) and _is_strict(operands[0]) and all(map(_is_constant, operands[1:]))


def _is_constant(tree: Any) -> bool:
    return all(type(each) is dict for each in syntax.walk(tree)) and not functions.calls(tree, functions.VOLATILE)
