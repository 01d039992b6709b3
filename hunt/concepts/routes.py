"""Chooses the routes between concepts as docs/asking.md defines them, by trying every tree of references."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hunt.concepts.federations import LINK, Federation, Step


class Refused(Exception):
    """The query has no single meaning."""


@dataclass(frozen=True)
class Edge:
    """A reference, or a line of `[paths]` that acts as one."""

    steps: tuple[Step, ...]

    @functools.cached_property
    def start(self) -> str:
        return self.steps[0].start

    @functools.cached_property
    def end(self) -> str:
        return self.steps[-1].end

    @functools.cached_property
    def is_forward(self) -> bool:
        return all(each.is_forward for each in self.steps)

    @functools.cached_property
    def reverse(self) -> "Edge":
        return Edge(tuple(each.reverse for each in reversed(self.steps)))


Tree = tuple[Edge, ...]


class Routes:
    def __init__(self, federation: Federation) -> None:
        self.references = references = federation.references
        plain = {(each.concept, each.target) for each in references if each.role == each.target}
        direct = [
            Edge((Step(each, True),))
            for each in references
            if each.concept != each.target and (each.role == each.target or (each.concept, each.target) not in plain)
        ]
        counts = Counter(frozenset((each.start, each.end)) for each in direct)
        # A line also holds for the concepts along its path.
        lines = [Edge(line[:length]) for line in federation.lines for length in range(1, len(line) + 1)]
        settled = {
            ends: line.reverse if line.reverse.is_forward else line
            for line in lines
            if counts[ends := frozenset((line.start, line.end))] != 1
        }
        self.edges = [*(each for each in direct if frozenset((each.start, each.end)) not in settled), *settled.values()]
        self.forward = {(each.start, each.end) for each in self.edges if each.is_forward}
        self._trees = [each for each in _trees(self.edges) if not self._has_needless_chain(each)]
        self.best = functools.cache(self._best)

    def _best(self, named: frozenset[str]) -> list[Tree]:
        """The trees that the rules cannot choose between. There is none if nothing connects the concepts."""
        trees = [each for each in self._trees if _leaves(each) <= named <= set(_ends(each))] if len(named) > 1 else [()]
        fewest = min((len(_roots(each)) for each in trees), default=0)
        trees = [each for each in trees if len(_roots(each)) == fewest]
        trees = [each for each in trees if not any(_concepts(it) < _concepts(each) for it in trees)]

        def unnamed_roots(tree: Tree) -> set[str | Edge]:
            return _roots(tree) - named - set(tree)  # A line of [paths] counts as named.

        def cost(tree: Tree) -> tuple[int, int]:
            return len(unnamed_roots(tree)), -sum(each.is_forward and {each.start, each.end} <= named for each in tree)

        trees = [one for one in trees if all(cost(one) <= cost(it) for it in trees if _concepts(it) == _concepts(one))]
        trees = [each for each in trees if len(_roots(each)) == 1 and not unnamed_roots(each)] or trees
        # The concepts inside a line of [paths] count only now.
        passed = {tree: _concepts([Edge((step,)) for each in tree for step in each.steps]) for tree in trees}
        return [each for each in trees if not any(it < passed[each] for it in passed.values())]

    def _has_needless_chain(self, tree: Tree) -> bool:
        steps = chains = {(each.start, each.end) for each in tree if each.is_forward}
        while chains := {(start, end) for start, middle in chains for it, end in steps if it == middle}:
            if chains & self.forward:
                return True
        return False


def walks(edges: Iterable[Edge], start: str) -> dict[str, list[Edge]]:
    """The edges that lead to each concept that can be reached, each turned to point away from `start`."""
    both, found = [it for each in edges for it in (each, each.reverse)], {start: []}
    while edge := next((each for each in both if each.start in found and each.end not in found), None):
        found[edge.end] = [*found[edge.start], edge]
    return found


def _ends(tree: Sequence[Edge]) -> Iterator[str]:
    return (end for each in tree for end in (each.start, each.end))


def _concepts(tree: Sequence[Edge]) -> set[str]:
    return set(_ends(tree)) - {LINK}


def _roots(tree: Tree) -> set[str | Edge]:
    """A line with steps in both directions is a root, like a table that links its ends."""
    referred = {each.end for each in tree} | {each.start for each in tree if not each.is_forward}
    return {*_ends(tree), *(each for each in tree if not each.is_forward)} - referred


def _leaves(tree: Tree) -> set[str]:
    return {each for each, degree in Counter(_ends(tree)).items() if degree == 1}


def _trees(edges: Sequence[Edge]) -> Iterator[Tree]:
    """Every tree of the edges, each grown from smaller ones."""
    level = {frozenset([place]) for place in range(len(edges))}
    ends = [{each.start, each.end} for each in edges]
    while level:
        yield from (tuple(edges[place] for place in each) for each in sorted(map(sorted, level)))
        inside = {tree: set().union(*(ends[place] for place in tree)) for tree in level}
        level = {tree | {place} for tree in level for place, it in enumerate(ends) if len(it & inside[tree]) == 1}
