"""Finds the conditions that may pick objects before their rows are merged.

If a resolved value is always one of the versions, then an object meets a condition on it only if one of its rows does.
That fails where the condition holds for NULL, and for two attributes together, which may come from different rows.
"""

from collections import defaultdict
from collections.abc import Sequence

from plait.algebra import types
from plait.frontends.concepts import resolution
from plait.frontends.concepts.candidates import Cut
from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.join_tree import JoinTree, Role, RoleJoin
from plait.frontends.concepts.leaves import AttributeRef, uses_in, with_columns
from plait.frontends.concepts.paths import Step
from plait.sql import functions, syntax
from plait.sql.nodes import Between, Comparison, Conjunction, FunctionCall, Leaf, Node, Operator


def find_cuts(graph: Graph, trees: Sequence[JoinTree], condition: Node | None) -> dict[Role, list[Cut]]:
    """The conjuncts of WHERE that can filter objects early. Each applies to every role of its join tree."""
    joins, cuts = [join for tree in trees for join in tree.joins], defaultdict(list)
    if not any(each.is_merged for tree in trees for role in tree.roles for each in graph.populations[role.concept]):
        return {}
    for conjunct in (each for each in syntax.conjuncts(condition) if _can_cut(graph, each)):
        uses = uses_in(conjunct)
        (sql,) = syntax.show_expressions([with_columns(conjunct, lambda use: (use.attribute.name(graph),))])
        for role, steps in _steps_to(uses[0].role, joins).items():
            cuts[role].append(Cut(tuple(dict.fromkeys(each.attribute for each in uses)), sql, steps))
    return cuts


def _steps_to(end: Role, joins: Sequence[RoleJoin]) -> dict[Role, tuple[Step, ...]]:
    found: dict[Role, tuple[Step, ...]] = {end: ()}
    for role in (pending := [end]):
        for join in joins:
            other = join.across(role)
            if other is not None and other not in found:
                found[other] = (Step(join.edge, join.one is role), *found[role])
                pending.append(other)
    return found


def _can_cut(graph: Graph, condition: Node) -> bool:
    uses = uses_in(condition)
    return (
        len({each.role for each in uses}) == 1
        and all(not each.members and _is_picked(graph, each.attribute) for each in uses)
        and _needs_a_row(condition)
    )


def _is_picked(graph: Graph, wanted: Attribute) -> bool:
    found = {each.type_of(wanted.attribute) for each in graph.holders(wanted.concept, wanted.attribute)}
    is_exact = len(found) == 1 or types.are_comparable(*found)
    return (
        wanted.aspect == "value"
        and is_exact
        and resolution.picks_a_version(graph.rule(wanted.concept, wanted.attribute))
    )


def _needs_a_row(condition: Node) -> bool:
    if isinstance(condition, Conjunction):
        is_one = condition.operator == "OR" or len(set(uses_in(condition))) == 1
        return is_one and all(map(_needs_a_row, condition.operands))
    if isinstance(condition, Operator) and condition.operator == "IS NOT NULL":
        return _is_strict(condition.operands[0])
    return _is_strict(condition)


def _is_strict(tree: Node) -> bool:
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
    return bool(operands) and _is_strict(operands[0]) and all(map(_is_constant, operands[1:]))


def _is_constant(tree: Node) -> bool:
    return not syntax.find(tree, Leaf) and not functions.calls(tree, functions.VOLATILE)
