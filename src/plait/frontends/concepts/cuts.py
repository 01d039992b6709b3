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
from plait.frontends.concepts.join_tree import JoinTree, Role
from plait.frontends.concepts.leaves import uses_in, with_columns
from plait.frontends.concepts.nulls import needed_role
from plait.frontends.concepts.steps import backwards
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Node


def find_cuts(graph: Graph, trees: Sequence[JoinTree], condition: Node | None) -> dict[Role, list[Cut]]:
    """The conjuncts of WHERE that can filter objects early. Each applies to every role of its join tree."""
    cuts = defaultdict(list)
    if not any(each.is_merged for tree in trees for role in tree.roles for each in graph.populations[role.concept]):
        return {}
    for conjunct in (each for each in syntax.conjuncts(condition) if _can_cut(graph, each)):
        uses = uses_in(conjunct)
        (sql,) = syntax.show_expressions([with_columns(conjunct, lambda use: (use.attribute.name(graph),))])
        tree = next(each for each in trees if uses[0].role in each.roles)
        for role, walk in tree.walks(uses[0].role).items():
            cuts[role].append(Cut(tuple(dict.fromkeys(each.attribute for each in uses)), sql, backwards(walk)))
    return cuts


def _can_cut(graph: Graph, condition: Node) -> bool:
    is_picked = all(not each.members and _is_picked(graph, each.attribute) for each in uses_in(condition))
    # A column of a query around this one has no value yet when the objects are picked.
    return needed_role(condition) is not None and is_picked and not syntax.find(condition, ColumnRef)


def _is_picked(graph: Graph, wanted: Attribute) -> bool:
    found = {each.type_of(wanted.attribute) for each in graph.holders(wanted.concept, wanted.attribute)}
    is_exact = len(found) == 1 or types.are_comparable(*found)
    return (
        wanted.aspect == "value"
        and is_exact
        and resolution.picks_a_version(graph.rule(wanted.concept, wanted.attribute))
    )
