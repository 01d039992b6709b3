"""Finds every smallest tree that connects some concepts. The search is exact, since a tie must be noticed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from itertools import islice

from plait import errors
from plait.algebra.graphs import dead_ends
from plait.frontends.concepts.graph import Edge

Tree = frozenset[Edge]
_Neighbours = Mapping[str, set[str]]

_MOST_CANDIDATES = 50_000
_MOST_TREES = 6
"""The most trees to list for one set of concepts. Two are enough to show a tie."""


def smallest_trees(edges: Collection[Edge], terminals: frozenset[str]) -> list[Tree]:
    """The smallest trees over the terminals. Trees with one root, from which all steps are many-to-one, come first."""
    edges = between(edges, terminals)
    parents: dict[str, set[str]] = defaultdict(set)
    neighbours: dict[str, set[str]] = defaultdict(set)
    for edge in edges:
        parents[edge.target].add(edge.concept)
        neighbours[edge.target].add(edge.concept)
        neighbours[edge.concept].add(edge.target)
    if set.intersection(*(_reached(terminal, parents) for terminal in terminals)):
        return [
            tree
            for nodes in _smallest_sets(terminals, lambda nodes: _wanted_parents(nodes, parents))
            for root in sorted(nodes)
            for tree in islice(_spanning({root}, nodes, _among(edges, nodes), directed=True), _MOST_TREES)
        ]
    if not terminals <= _reached(min(terminals), neighbours):
        return []
    return [
        tree
        for nodes in _smallest_sets(terminals, lambda nodes: _wanted_neighbours(nodes, neighbours))
        for tree in islice(_spanning({min(nodes)}, nodes, _among(edges, nodes), directed=False), _MOST_TREES)
    ]


def is_rooted(tree: Tree) -> bool:
    return len({edge.target for edge in tree}) == len(tree)


def between(edges: Collection[Edge], terminals: Set[str]) -> list[Edge]:
    """The edges that a tree between the terminals might use, in sorted order."""
    edges = sorted(edge for edge in edges if edge.concept != edge.target)
    dead = dead_ends(((edge.concept, edge.target) for edge in edges), terminals)
    return [edge for edge in edges if edge.concept not in dead and edge.target not in dead]


def _reached(start: str, steps: _Neighbours, within: Collection[str] | None = None) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        fresh = [each for each in steps.get(pending.pop(), ()) if each not in found]
        fresh = fresh if within is None else [each for each in fresh if each in within]
        found.update(fresh)
        pending += fresh
    return found


def _smallest_sets(
    terminals: frozenset[str], wanted: Callable[[frozenset[str]], set[str] | None]
) -> list[frozenset[str]]:
    """The smallest sufficient sets of concepts. `wanted` gives what could be added to a set, or None if it suffices."""
    level = {terminals}
    while level:
        lacking = {nodes: wanted(nodes) for nodes in level}
        if complete := [nodes for nodes, more in lacking.items() if more is None]:
            return sorted(complete, key=sorted)
        level = {nodes | {each} for nodes, more in lacking.items() for each in more or ()}
        if len(level) > _MOST_CANDIDATES:
            raise errors.ProgrammingError("There are too many ways to connect the query's concepts. Write paths.")
    return []


def _wanted_parents(nodes: frozenset[str], parents: _Neighbours) -> set[str] | None:
    above = {node: frozenset(_reached(node, parents, nodes)) for node in nodes}
    tops = {group for group in above.values() if all(above[each] == group for each in group)}
    # Of any two components without a parent, only one can hold the root, so the other needs a parent from outside.
    return None if len(tops) == 1 else set().union(*_outside(tops, nodes, parents)[:2])


def _wanted_neighbours(nodes: frozenset[str], neighbours: _Neighbours) -> set[str] | None:
    groups = {frozenset(_reached(node, neighbours, nodes)) for node in nodes}
    return None if len(groups) == 1 else _outside(groups, nodes, neighbours)[0]


def _outside(groups: Iterable[frozenset[str]], nodes: frozenset[str], steps: _Neighbours) -> list[set[str]]:
    return sorted(({each for node in group for each in steps.get(node, ())} - nodes for group in groups), key=len)


def _among(edges: list[Edge], nodes: frozenset[str]) -> list[Edge]:
    return [edge for edge in edges if edge.concept in nodes and edge.target in nodes]


def _spanning(reached: set[str], nodes: frozenset[str], edges: list[Edge], *, directed: bool) -> Iterator[Tree]:
    """Every spanning tree, once: first those that have the first usable edge, then those that lack it."""
    if len(reached) == len(nodes):
        yield frozenset()
        return

    def leads_on(edge: Edge, inside: set[str]) -> bool:
        return (edge.concept in inside) != (edge.target in inside) and (not directed or edge.concept in inside)

    reachable = set(reached)
    while further := [edge for edge in edges if leads_on(edge, reachable)]:
        reachable.update(end for edge in further for end in (edge.concept, edge.target))
    if len(reachable) < len(nodes):
        return
    first = next(edge for edge in edges if leads_on(edge, reached))
    rest = [edge for edge in edges if edge != first]
    for tree in _spanning(reached | {first.concept, first.target}, nodes, rest, directed=directed):
        yield tree | {first}
    yield from _spanning(reached, nodes, rest, directed=directed)
