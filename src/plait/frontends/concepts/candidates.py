"""The SQL for the keys of the objects that may meet a condition, so that only their rows are fetched and merged.

A resolved attribute or reference is one of its versions. So an object can meet a condition, or lead to one that does,
only if one of its rows does. The planner cannot know that, but it sends the keys that these subqueries give.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.embedded import quote_name
from plait.frontends.concepts import resolution
from plait.frontends.concepts.columns import Attribute, identity_columns, identity_name, reference_of
from plait.frontends.concepts.grammar import spelled
from plait.frontends.concepts.graph import Edge, Graph, Population
from plait.frontends.concepts.holdings import HIDDEN, Holding, KeySpace
from plait.frontends.concepts.pairs import paired_columns
from plait.frontends.concepts.rows import UNION, Rows, Value, indented
from plait.frontends.concepts.steps import Step

_Reader = Callable[[Rows], Sequence[Value]]
_MOST_REPEATS = 16
"""Limits how often tables are read again. The routes through identity tables multiply with every step."""


@dataclass(frozen=True)
class Cut:
    """A condition that an object can meet only if one of its rows does."""

    attributes: tuple[Attribute, ...]
    sql: str
    """The condition, over columns that are named after the attributes."""
    steps: tuple[Step, ...] = ()
    """The path from the objects to be filtered to the objects that the condition is about."""

    @property
    def steps_back(self) -> bool:
        return bool(self.steps) and not self.steps[0].is_forward

    @property
    def further(self) -> "Cut":
        return replace(self, steps=self.steps[1:])


class _Uncut(Exception):
    """The keys of the objects that may meet the condition cannot be found before their rows are merged."""


def cut_conditions(graph: Graph, population: Population, cuts: Iterable[Cut]) -> dict[KeySpace, list[str]]:
    """For each key space, conditions on its rows' keys that keep every row of each object that may meet the cuts."""
    found = defaultdict(list)
    for cut in (each for each in cuts if not _passes_by_itself(graph, population, each)):
        writer = _Writer(graph)
        for space in dict.fromkeys(each.space for each in population.holdings):
            with contextlib.suppress(_Uncut):
                if queries := writer.keys(space, cut):
                    found[space].append(_is_among(identity_columns(population.places(space)), queries))
    return found


def reference_conditions(graph: Graph, rows: Rows, cuts: Iterable[Cut]) -> list[str]:
    """Conditions for an unmerged table that refers through an identity table, which the planner's keys cannot pass."""
    found = []
    for cut in (each for each in cuts if each.steps and not each.steps_back):
        edge = cut.steps[0].edge
        with contextlib.suppress(_Uncut):
            for space in _by_referred_space(graph, [rows.holding], edge):
                if graph.by_space[space].pairings and (queries := _Writer(graph).keys(space, cut.further)):
                    found.append(_is_among((each.sql for each in _reference(edge)(rows)), queries))
    return found


def _passes_by_itself(graph: Graph, population: Population, cut: Cut) -> bool:
    """Whether the cut reaches the objects through their key. The planner then filters their rows without help."""
    if population.pairings:
        return False
    key = population.holdings[0].key
    if not cut.steps:
        return all(each.attribute in key for each in cut.attributes)
    if cut.steps_back:
        return True
    references = [reference_of(graph, each, cut.steps[0].edge) for each in population.holdings]
    return all(each and each.via is None and set(each.fields) <= set(key) for each in references)


class _Writer:
    """Writes the queries for keys. Each method returns the branches of a union, and none if no row can meet the cut."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._read: list[object] = []

    def keys(self, space: KeySpace, cut: Cut, visited: tuple[KeySpace, ...] = ()) -> list[str]:
        """The keys in this space of the objects that may meet the cut, by their rows here or in a paired space."""
        population, visited = self._graph.by_space[space], (*visited, space)
        holdings = population.held_in(space)
        _require_comparable(Rows(self._graph, each).key() for each in holdings)
        queries = self._referred(space, cut) if cut.steps_back else self._meeting(holdings, Rows.key, cut)
        for pairing in (each for each in population.pairings if space in each.columns):
            for other in (each for each in pairing.columns if each not in visited):
                self._count([pairing.through])
                if theirs := self.keys(other, cut, visited):
                    ours = paired_columns(population, pairing, space)
                    items = ", ".join(map(" AS ".join, zip(ours, identity_columns(range(len(ours))), strict=True)))
                    condition = _is_among(paired_columns(population, pairing, other), theirs)
                    queries.append(f"SELECT {items} FROM {'.'.join(map(spelled, pairing.through))} WHERE {condition}")
        return queries

    def _referred(self, space: KeySpace, cut: Cut) -> list[str]:
        """The keys in this space that are referred to by objects that may meet the rest of the cut."""
        graph, edge, queries = self._graph, _picked(self._graph, cut.steps[0].edge), []
        for many in (many for many, one in graph.arcs[edge] if one is graph.by_space[space]):
            holdings = _by_referred_space(graph, many.holdings, edge).get(space, [])
            if many.is_merged or cut.further.steps_back:
                queries += self._of_objects(holdings, _reference(edge), cut.further)
            else:
                queries += self._meeting(holdings, _reference(edge), cut.further)
        return queries

    def _meeting(self, holdings: Sequence[Holding], read: _Reader, cut: Cut) -> list[str]:
        """Selects `read` from the rows that meet the condition, or that refer to an object that may."""
        if cut.steps:
            edge = _picked(self._graph, cut.steps[0].edge)
            return self._among(_by_referred_space(self._graph, holdings, edge), read, _reference(edge), cut.further)

        def tested(rows: Rows) -> list[Value]:
            return [
                rows.value(it.attribute) if it.attribute in rows.holding.fields else it.null(self._graph)
                for it in cut.attributes
            ]

        holders = [each for each in holdings if any(it.attribute in each.fields for it in cut.attributes)]
        return self._where(holders, read, [each.name(self._graph) for each in cut.attributes], tested, cut.sql)

    def _of_objects(self, holdings: Sequence[Holding], read: _Reader, cut: Cut) -> list[str]:
        """Selects `read` from all rows of the objects that may meet the cut."""
        # Nothing refers to a row without a key, but it may meet a condition itself.
        if not cut.steps_back and any(each.may_lack_key() for each in holdings):
            raise _Uncut
        by_space = defaultdict(list)
        for holding in (each for each in holdings if each.key):
            by_space[holding.space].append(holding)
        return self._among(by_space, read, Rows.key, cut)

    def _among(self, groups: Mapping[KeySpace, list[Holding]], read: _Reader, key: _Reader, cut: Cut) -> list[str]:
        queries = []
        for space, holdings in groups.items():
            names = [f"{HIDDEN}tested {place}" for place in self._graph.by_space[space].places(space)]
            if keys := self.keys(space, cut):
                queries += self._where(holdings, read, names, key, _is_among(map(quote_name, names), keys))
        return queries

    def _where(
        self, holdings: Sequence[Holding], read: _Reader, names: Sequence[str], tested: _Reader, condition: str
    ) -> list[str]:
        self._count(holdings)
        branches, width = [], 0
        for rows in (Rows(self._graph, each) for each in holdings):
            key = {identity_name(place): value for place, value in enumerate(read(rows))}
            branches.append(rows.select(key | dict(zip(names, tested(rows), strict=True))))
            width = len(key)
        items, union = ", ".join(identity_columns(range(width))), indented(UNION.join(branches))
        return [f"SELECT {items} FROM {union} WHERE {condition}"] if branches else []

    def _count(self, tables: Iterable[object]) -> None:
        self._read += tables
        if len(self._read) - len(set(self._read)) > _MOST_REPEATS:
            raise _Uncut


def _reference(edge: Edge) -> _Reader:
    return lambda rows: rows.referred_key(rows.holding.references[edge.role])


def _by_referred_space(graph: Graph, holdings: Sequence[Holding], edge: Edge) -> dict[KeySpace, list[Holding]]:
    found = defaultdict(list)
    for holding in holdings:
        if reference := reference_of(graph, holding, edge):
            found[reference.space].append(holding)
    for space, group in found.items():
        keys = [Rows(graph, each).key() for each in graph.by_space[space].held_in(space)]
        _require_comparable([*keys, *(Rows(graph, it).referred_key(it.references[edge.role]) for it in group)])
    return found


def _picked(graph: Graph, edge: Edge) -> Edge:
    if not resolution.picks_a_version(graph.rule(edge.concept, edge.role)):
        raise _Uncut
    return edge


def _require_comparable(keys: Iterable[Sequence[Value]]) -> None:
    """Gives up on keys of clashing types, which a union of only some of the tables would convert differently."""
    for values in zip(*keys, strict=True):
        if len(found := {each.type or "" for each in values}) > 1 and not types.are_comparable(*found):
            raise _Uncut


def _is_among(values: Iterable[str], queries: Sequence[str]) -> str:
    return f"({', '.join(values)}) IN {indented(UNION.join(queries))}"
