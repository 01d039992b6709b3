"""Decides by which routes the concepts of a query are joined. docs/asking.md states the rules."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple, TypeAlias

from plait import errors
from plait.frontends.concepts import steiner
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.steiner import Arc
from plait.frontends.concepts.steps import Step, Walk, backwards, chained, is_many_to_one

Layout: TypeAlias = dict[str, Walk]
"""One way to join some concepts: the walk from one of them to each, and to each concept that lies between them."""

_MOST_VARIANTS = 64
"""Of the layouts that differ only in which of several references they take, no more are needed to ask about them."""
_DECLARED = f"{HIDDEN}path "


class Default(NamedTuple):
    """A line of `[paths]`, or a first part of one."""

    start: str
    end: str
    walk: Walk


class _Candidate(NamedTuple):
    roots: int
    concepts: frozenset[str]
    """Those that it passes through, without link tables and without those inside a line of `[paths]`."""
    unnamed_roots: int
    direct: int
    """How many of its references lead from one named concept to another."""
    layout: Layout

    def beats(self, other: "_Candidate") -> bool:
        if self.concepts == other.concepts:
            return (self.unnamed_roots, -self.direct) < (other.unnamed_roots, -other.direct)
        return self.concepts < other.concepts


class Router:
    def __init__(
        self, graph: Graph, defaults: Sequence[Default] = (), faults: Mapping[Arc, errors.Error] | None = None
    ) -> None:
        """`faults` has the two ends of each line of `[paths]` that cannot be followed, with the reason."""
        self.graph, self._defaults, self._faults = graph, _with_beginnings(defaults), faults or {}
        self._known: dict[frozenset[str], list[Layout]] = {}

    def layouts(self, terminals: Collection[str]) -> list[Layout]:
        """The sensible ways to join the concepts. With more than one, the user must choose."""
        if (found := self._known.get(named := frozenset(terminals))) is None:
            found = self._known[named] = self._layouts(sorted(named)) if len(named) > 1 else [dict.fromkeys(named, ())]
        for ends, fault in self._faults.items():
            if any(layout.keys() >= set(ends) for layout in found):
                raise fault.with_traceback(None)
        return found

    def refers(self, start: str, end: str) -> bool:
        """Whether one reference, or one line of `[paths]` that acts as one, leads from a concept to another."""
        return any((start, end) in self._arcs(edges) for concepts, edges in self.graph.regions if start in concepts)

    def _layouts(self, terminals: Sequence[str]) -> list[Layout]:
        found = [
            candidate
            for concepts, edges in self.graph.regions
            if concepts.issuperset(terminals)
            for candidate in self._candidates(self._arcs(edges), terminals)
        ]
        fewest = min((each.roots for each in found), default=0)
        found = [each for each in found if each.roots == fewest]
        ranks = list({each[:-1]: each for each in found}.values())
        beaten = {each[:-1] for each in ranks if any(other.beats(each) for other in ranks)}
        found = [each for each in found if each[:-1] not in beaten]
        if fewest == 1:
            found = [each for each in found if not each.unnamed_roots] or found
        layouts = list({tuple(each.layout[it] for it in terminals): each.layout for each in found}.values())
        # A line of `[paths]` hides the concepts along it, so a detour through its start shows only now.
        passed = [self._passed(each) for each in layouts]
        return [each for each, it in zip(layouts, passed, strict=True) if not any(other < it for other in {*passed})]

    def _candidates(self, arcs: Mapping[Arc, list[Walk]], terminals: Sequence[str]) -> Iterator[_Candidate]:
        declared = {many for many, _ in arcs if many.startswith(_DECLARED)}
        links, named = self.graph.pure_links | declared, set(terminals)
        for tree in steiner.trees(arcs, terminals, links):
            roots, concepts, ordered = steiner.roots(tree), steiner.concepts_of(tree) - (links - named), sorted(tree)
            unnamed, direct = len(roots - named - declared), sum(map(named.issuperset, tree))
            for walks in islice(product(*(arcs[arc] for arc in ordered)), _MOST_VARIANTS):
                layout = _layout(dict(zip(ordered, walks, strict=True)), terminals[0])
                yield _Candidate(len(roots), concepts, unnamed, direct, layout)

    def _arcs(self, edges: Collection[Edge]) -> dict[Arc, list[Walk]]:
        """The many-to-one walks that may stand between each two concepts. A many-to-many default acts as a link."""
        chosen = {ends: [(Step(edge, True),) for edge in each] for ends, each in direct_references(edges).items()}
        arcs: dict[Arc, list[Walk]] = defaultdict(list)
        replaced: set[frozenset[str]] = set()
        for number, (start, end, walk) in enumerate(self._defaults):
            if len(chosen.get(ends := frozenset((start, end)), ())) == 1 or any(it.edge not in edges for it in walk):
                continue
            replaced.add(ends)
            if is_many_to_one(walk):
                arcs[start, end].append(walk)
            elif is_many_to_one(backwards(walk)):
                arcs[end, start].append(backwards(walk))
            else:
                arcs[f"{_DECLARED}{number}", start], arcs[f"{_DECLARED}{number}", end] = [()], [walk]
        for walk in (walk for ends, walks in chosen.items() if ends not in replaced for walk in walks):
            arcs[walk[0].edge.concept, walk[0].edge.target].append(walk)
        return arcs

    def _passed(self, layout: Layout) -> frozenset[str]:
        return frozenset(step.end for walk in layout.values() for step in walk).union(layout) - self.graph.pure_links


def leg(layout: Layout, start: str, end: str) -> Walk:
    return chained(backwards(layout[start]), layout[end])


def direct_references(edges: Iterable[Edge]) -> dict[frozenset[str], list[Edge]]:
    """The references between each two concepts, either way. One that bears its target's name beats the rest."""
    found = defaultdict(list)
    for edge in sorted(edge for edge in edges if edge.concept != edge.target):
        found[frozenset((edge.concept, edge.target))].append(edge)
    return {
        ends: [it for it in each if it.role == it.target.removeprefix(HIDDEN)] or each for ends, each in found.items()
    }


def _layout(walks: Mapping[Arc, Walk], start: str) -> Layout:
    found: Layout = {start: ()}
    for concept in (pending := [start]):
        for (many, one), walk in walks.items():
            if concept in (many, one) and (other := one if concept == many else many) not in found:
                found[other] = chained(found[concept], walk if concept == many else backwards(walk))
                pending.append(other)
    return {concept: walk for concept, walk in found.items() if not concept.startswith(_DECLARED)}


def _with_beginnings(defaults: Sequence[Default]) -> list[Default]:
    """If a payment's country is its customer's, then so is its city, unless another line says otherwise."""
    stated = {frozenset(each[:2]) for each in defaults}
    beginnings = (
        Default(start, walk[length - 1].end, walk[:length])
        for start, _, walk in defaults
        for length in range(1, len(walk))
    )
    implied = (each for each in beginnings if frozenset(each[:2]) not in stated and each.start != each.end)
    return list(dict.fromkeys((*defaults, *implied)))
