"""Finds every tree without a detour that connects some concepts. The search is exact, since a tie must be noticed.

A *root* of a tree is a concept to which nothing in the tree refers. A tree has a detour if another one with as few
roots passes through only some of its concepts, or if it takes several many-to-one steps where one arc would do.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from typing import TypeAlias

from plait import errors
from plait.algebra.graphs import components, dead_ends

Arc: TypeAlias = tuple[str, str]
"""From a concept to one that it refers to."""
Tree: TypeAlias = frozenset[Arc]

_MOST_STEPS = 50_000


class AmbiguousRoute(errors.ProgrammingError):
    """Some concepts can be joined in several ways."""


def trees(arcs: Collection[Arc], terminals: Sequence[str], links: Set[str]) -> list[Tree]:
    """The trees with the fewest roots. To pass through one of `links` is no detour."""
    search = _Search(between(arcs, set(terminals)), terminals, links)
    if len(groups := components(terminals, search.arcs)) > 1 and not set(terminals) <= set(groups[0]):
        return []
    most_roots = 1
    while not (found := list(search.grown(frozenset(), frozenset(terminals[:1]), most_roots))):
        most_roots += 1
    return [tree for tree in found if not search.is_detour(concepts_of(tree))]


def between(arcs: Collection[Arc], terminals: Set[str]) -> list[Arc]:
    """The arcs that a tree between the terminals might use, in sorted order."""
    arcs = sorted({(many, one) for many, one in arcs if many != one})
    dead = dead_ends(arcs, terminals)
    return [arc for arc in arcs if dead.isdisjoint(arc)]


def concepts_of(tree: Iterable[Arc]) -> frozenset[str]:
    return frozenset(concept for arc in tree for concept in arc)


def roots(tree: Tree) -> frozenset[str]:
    return concepts_of(tree) - {one for _, one in tree}


class _Search:
    """Grows a tree by attaching one terminal after the other, along every path that stays within a number of roots."""

    def __init__(self, arcs: Sequence[Arc], terminals: Sequence[str], links: Set[str]) -> None:
        self.arcs, self._terminals, self._links = frozenset(arcs), terminals, links - set(terminals)
        self._touching: dict[str, list[Arc]] = defaultdict(list)
        for arc in arcs:
            for concept in arc:
                self._touching[concept].append(arc)
        self._complete: set[frozenset[str]] = set()
        self._steps = 0

    def is_detour(self, concepts: frozenset[str]) -> bool:
        passed = concepts.union(self._terminals) - self._links
        return any(each < passed for each in self._complete)

    def grown(self, tree: Tree, inside: frozenset[str], most_roots: int) -> Iterator[Tree]:
        if (terminal := next((each for each in self._terminals if each not in inside), None)) is None:
            self._complete.add(inside - self._links)
            yield tree
            return
        tops = inside - {one for _, one in tree}
        needed = self._roots_needed(inside, tops)
        # Shorter paths come first, so that their trees cut the longer ones off early.
        paths = [(tree, inside | {terminal}, terminal, False, most_roots - len(tops))]
        for arcs, passed, end, is_referred, spare in paths:
            for arc in self._touching[end]:
                self._count_step()
                other, is_forward = arc[arc[0] == end], arc[0] == end
                left = spare - (is_forward and not is_referred)
                is_new = other in inside or other not in passed
                if not is_new or left < needed.get((other, is_forward), most_roots + 1):
                    continue
                if self.is_detour(passed | {other}) or self._has_shortcut(arcs, arc):
                    continue
                if other in inside:
                    yield from self.grown(arcs | {arc}, passed, most_roots)
                else:
                    paths.append((arcs | {arc}, passed | {other}, other, is_forward, left))

    def _roots_needed(self, inside: frozenset[str], tops: frozenset[str]) -> dict[tuple[str, bool], int]:
        """The fewest roots that a path from each concept to the tree adds, by whether it is referred to already."""
        needed = {
            (each, is_referred): -(is_referred and each in tops) for each in inside for is_referred in (False, True)
        }
        pending = list(needed)
        for concept, is_referred in pending:
            for many, one in self._touching[concept]:
                if (one == concept) != is_referred or (before := many if is_referred else one) in inside:
                    continue
                for state in ((before, False), (before, True)):
                    count = needed[concept, is_referred] + (is_referred and not state[1])
                    if count < needed.get(state, count + 1):
                        needed[state] = count
                        pending.append(state)
        return needed

    def _has_shortcut(self, tree: Tree, arc: Arc) -> bool:
        """Whether adding the arc makes a chain of many-to-one steps that a single arc could replace."""
        above, below = [arc[0]], [arc[1]]
        for concept in above:
            above += [many for many, one in tree if one == concept]
        for concept in below:
            below += [one for many, one in tree if many == concept]
        return any((many, one) in self.arcs and (many, one) != arc for many in above for one in below)

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise AmbiguousRoute("There are too many ways to connect the query's concepts. Write paths.")
