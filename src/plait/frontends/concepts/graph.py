"""The join graph: the populations of each concept, and the references between them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from plait import errors
from plait.algebra.graphs import components
from plait.algebra.tables import Path, fold
from plait.frontends.concepts.declarations import Identity, Rule, Rules
from plait.frontends.concepts.declared_links import link_holdings
from plait.frontends.concepts.holdings import (
    HIDDEN,
    Described,
    Holding,
    KeySpace,
    find_holdings,
    is_link,
    private_scope,
)
from plait.frontends.concepts.references import add_references
from plait.frontends.concepts.schema import Schema


class Edge(NamedTuple):
    """A many-to-one step."""

    concept: str
    role: str
    target: str


class Pairing(NamedTuple):
    """An identity table, with the columns for each space in the order of that space's sorted key."""

    through: Path
    columns: Mapping[KeySpace, tuple[str, ...]]


@dataclass(eq=False)
class Population:
    """Objects that can be told apart: the holdings of one space, or of several that identity tables pair."""

    number: int
    holdings: list[Holding] = field(default_factory=list)
    widths: dict[KeySpace, int] = field(default_factory=dict)
    """An object's identity is its key in each of these spaces, one after the other."""
    pairings: list[Pairing] = field(default_factory=list)

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    @property
    def is_merged(self) -> bool:
        """Whether an object may have several rows."""
        return len(self.holdings) > 1 or self.holdings[0].is_repeated

    def held_in(self, space: KeySpace) -> list[Holding]:
        return [each for each in self.holdings if each.space == space]

    def places(self, space: KeySpace) -> range:
        start = sum(list(self.widths.values())[: list(self.widths).index(space)])
        return range(start, start + self.widths[space])


class Graph:
    """The join graph. Nothing in it depends on the order in which sources and rules were declared."""

    def __init__(self, schema: Schema, rules: Rules, described: Mapping[str, Described], attached: Collection[str]):
        """`described` is in the order of the sources' names, and `attached` has every source's folded name."""
        self.schema, self._rules = schema, rules
        self.unreachable = {source: each.error for source, each in described.items() if each.error is not None}
        self.faults: dict[str, errors.Error] = {}
        """For a concept, why its objects cannot be read."""
        identities = [each for each in rules.identities if len(each.through) == 1 or fold(each.through[0]) in attached]
        identities.sort(key=lambda each: each.through)
        everything = find_holdings(schema.annotations, described)
        self.names = {concept: schema.spelling(concept) for concept in schema.concepts}
        paired = {(fold(each.concept), fold(source)) for each in identities for source in each.keys}
        self.linked = link_holdings(rules.links, everything, described)
        everything += self.linked.pairs
        add_references(everything, self.names, paired, self.linked.keys)
        self.sites = list(dict.fromkeys(each.site for each in everything))
        self.holdings: dict[str, list[Holding]] = {}
        for holding in everything:
            self.holdings.setdefault(holding.concept, []).append(holding)
            self.names.setdefault(holding.concept, "_".join(holding.site.path))
            if holding.site.fault is not None:
                self.faults.setdefault(holding.concept, holding.site.fault)
        self.populations: dict[str, list[Population]] = defaultdict(list)
        self.by_space: dict[KeySpace, Population] = {}
        self._populate(everything, [self._pairing(each, everything) for each in identities])
        self.roles: dict[Edge, str] = {}
        """How each edge's role is spelled."""
        self.arcs: dict[Edge, dict[tuple[Population, Population], None]] = defaultdict(dict)
        for population in (each for populations in self.populations.values() for each in populations):
            for holding in population.holdings:
                for role, reference in holding.references.items():
                    if target := self.by_space.get(reference.space):
                        edge = Edge(holding.concept, role, reference.space.concept)
                        self.roles.setdefault(edge, reference.role)
                        self.arcs[edge][population, target] = None
        self.edges = sorted(self.roles)
        self.router: object = None
        """Made by `paths.router_of`, and kept here so that it lasts as long as the graph."""

    @cached_property
    def regions(self) -> list[tuple[frozenset[str], frozenset[Edge]]]:
        """The concepts and edges of each set of connected populations. Sets that look alike are given once."""
        everyone = [each for populations in self.populations.values() for each in populations]
        groups = components(everyone, (arc for arcs in self.arcs.values() for arc in arcs))
        region = {population: place for place, group in enumerate(groups) for population in group}
        edges: list[set[Edge]] = [set() for _ in groups]
        for edge, arcs in self.arcs.items():
            for population, _ in arcs:
                edges[region[population]].add(edge)
        concepts = (frozenset(each.holdings[0].concept for each in group) for group in groups)
        return list(dict.fromkeys(zip(concepts, map(frozenset, edges), strict=True)))

    @cached_property
    def attributes(self) -> dict[str, set[str]]:
        """The attributes that a query may name, by concept."""
        return {
            concept: {name for name in set().union(*(each.fields for each in holdings)) if HIDDEN not in name}
            for concept, holdings in self.holdings.items()
        }

    @cached_property
    def pure_links(self) -> frozenset[str]:
        """The tables without a concept that say only which objects belong together."""
        return frozenset(
            concept for concept, each in self.holdings.items() if is_link(concept) and all(map(_only_links, each))
        )

    def concept(self, word: str) -> str | None:
        """The concept or the link table of that name."""
        return next((name for name in (fold(word), HIDDEN + fold(word)) if name in self.holdings), None)

    def holders(self, concept: str, attribute: str) -> list[Holding]:
        return [each for each in self.holdings.get(concept, ()) if attribute in each.fields]

    def require(self, concept: str) -> None:
        """Raises if a table of the concept cannot be read, since it may have objects that no other has."""
        if concept in self.faults:
            raise self.faults[concept]

    def spelling(self, concept: str, attribute: str) -> str:
        if attribute in self.schema.concepts.get(concept, ()):
            return self.schema.spelling(concept, attribute)
        role, _, rest = attribute.partition(".")
        for edge in self.edges:
            if edge[:2] == (concept, role) and rest in self.schema.concepts.get(edge.target, ()):
                return f"{self.names[concept]}.{self.roles[edge]}.{self.spelling(edge.target, rest).partition('.')[2]}"
        return f"{self.names[concept]}.{attribute}"

    def rule(self, concept: str, attribute: str) -> Rule:
        """The attributes of a reference are resolved together, so a rule for one holds for all."""
        rules = self._rules.resolve
        if (rule := rules.get(f"{concept}.{attribute}")) is not None:
            return rule
        role = attribute.partition(".")[0]
        if any(edge[:2] == (concept, role) for edge in self.edges):
            return next((rules[name] for name in sorted(rules) if name.split(".")[:2] == [concept, role]), Rule())
        return Rule()

    def _pairing(self, identity: Identity, everything: list[Holding]) -> Pairing:
        concept, through = fold(identity.concept), ".".join(identity.through)
        columns: dict[KeySpace, tuple[str, ...]] = {}
        tables = (site.table for site in self.sites if site.table and fold(str(site)) == fold(through))
        known = [column.name for table in tables for column in table.columns]
        for source, written in sorted(identity.keys.items()):
            keys = _keys(concept, [each for each in everything if fold(each.site.source) == fold(source)])
            # A source that is detached still links the pairs on either side of it.
            space, key = next(iter(keys.items()), (KeySpace(concept, private_scope(source)), written))
            complaint = None
            if len(keys) > 1:
                complaint = (
                    f'names source "{source}", whose {identity.concept} keys have several scopes. Give them one.'
                )
            elif space in columns:
                complaint = f'pairs keys that share the scope "{space.scope}". Give source "{source}" its own scope.'
            elif len(key) != len(written):
                complaint = f'gives source "{source}" {len(written)} columns, but its key has {len(key)}.'
            elif known and (unknown := next((each for each in written if fold(each) not in map(fold, known)), None)):
                hint = errors.suggestion(unknown, known)
                complaint = f'names a column "{unknown}", which that table does not have.{hint}'
            if complaint:
                self.faults.setdefault(concept, errors.ProgrammingError(f"[[identity]] through {through} {complaint}"))
            else:
                columns[space] = tuple(column for _, column in sorted(zip(key, written, strict=True))) if keys else key
        return Pairing(identity.through, columns)

    def _populate(self, everything: list[Holding], pairings: list[Pairing]) -> None:
        by_space: dict[KeySpace, list[Holding]] = defaultdict(list)
        found = [Population(0, [each], {each.space: 0}) for each in everything if not each.key]
        for holding in (each for each in everything if each.key):
            first = (by_space[holding.space] or [holding])[0]
            by_space[holding.space].append(holding)
            if sorted(first.key) != sorted(holding.key):
                self.faults.setdefault(holding.concept, self._different_keys(first, holding))
        widths = {space: len(columns) for each in pairings for space, columns in each.columns.items()}
        widths |= {space: len(holdings[0].key) for space, holdings in by_space.items()}
        pairs = [(min(each.columns), space) for each in pairings for space in each.columns]
        for spaces in components(by_space, pairs):
            holdings = [holding for space in spaces for holding in by_space.get(space, ())]
            population = Population(
                0,
                sorted(holdings, key=lambda each: (fold(each.site.source), each.is_repeated, each.site.path)),
                {space: widths[space] for space in sorted(spaces)},
                [each for each in pairings if len(each.columns) > 1 and min(each.columns) in spaces],
            )
            if holdings:
                found.append(population)
                self.by_space |= dict.fromkeys(spaces, population)
        for population in found:
            siblings = self.populations[population.holdings[0].concept]
            population.number = len(siblings)
            siblings.append(population)

    def _different_keys(self, one: Holding, other: Holding) -> errors.Error:
        terms = ([each.fields[name] for name in each.key] for each in (one, other))
        keys = [", ".join(it.attribute or f'the unnamed column "{it.column}"' for it in each) for each in terms]
        return other.site.error(
            f"identifies {self.names[other.concept]} in {other.site} by {keys[1]}, but {one.site} does so by {keys[0]} "
            'in the same scope. Give both the same "key", or different scopes.'
        )


def _keys(concept: str, holdings: list[Holding]) -> dict[KeySpace, tuple[str, ...]]:
    """The keys by which one source knows a concept: those of its objects, or else those of its references."""
    return {each.space: each.key for each in reversed(holdings) if each.concept == concept and each.key} or {
        reference.space: tuple(name for name in each.fields if name in reference.fields)
        for each in holdings
        for reference in each.references.values()
        if reference.space.concept == concept
    }


def _only_links(holding: Holding) -> bool:
    site = holding.site
    linking = {fold(holding.fields[name].column) for each in holding.references.values() for name in each.fields}
    columns = site.key or [column.name for column in (site.table.columns if site.table else ())]
    return linking.issuperset(map(fold, columns))
