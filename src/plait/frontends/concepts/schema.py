"""The global schema: every attribute and where it lives, from the annotations alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from plait.algebra.graphs import components
from plait.algebra.tables import fold
from plait.frontends.concepts.declarations import Annotation, DefaultPath, Metric, Rules, TableEntry, Term
from plait.frontends.links import DeclaredReference


class Place(NamedTuple):
    source: str
    table: TableEntry
    term: Term

    def __str__(self) -> str:
        return ".".join((self.source, *self.table.path, self.term.column))


class Schema:
    """Names are folded, except where they are shown. The first source by name decides their spelling."""

    def __init__(self, annotations: Mapping[str, Annotation], rules: Rules) -> None:
        self._rules = rules
        self.annotations = {source: annotations[source] for source in sorted(annotations, key=fold)}
        by_spelling: dict[tuple[str, str], list[Place]] = defaultdict(list)
        for source, annotation in self.annotations.items():
            for table in annotation.tables:
                for term in table.terms:
                    by_spelling[term.concept, term.attribute].append(Place(source, table, term))
        self.concepts: dict[str, dict[str, list[Place]]] = {}
        for (concept, attribute), places in by_spelling.items():
            self.concepts.setdefault(fold(concept), {}).setdefault(fold(attribute), []).extend(places)

    def spelling(self, concept: str, attribute: str = "") -> str:
        attributes = self.concepts[concept]
        name = next(iter(attributes.values()))[0].term.concept
        return f"{name}.{attributes[attribute][0].term.attribute}" if attribute else name

    def attributes(self) -> dict[str, list[Place]]:
        """The places of every attribute by its full name, with the concepts in alphabetical order."""
        return {
            self.spelling(concept, attribute): sorted(places, key=lambda place: fold(place.source))
            for concept, attributes in sorted(self.concepts.items())
            for attribute, places in attributes.items()
        }

    def description(self, concept: str, attribute: str = "") -> str:
        """That of the first source that gives one, or an empty text."""
        attributes = self.concepts[concept]
        if attribute:
            return next(filter(None, (place.term.description for place in attributes[attribute])), "")
        tables = (place.table for places in attributes.values() for place in places)
        # A table may also carry the keys of other concepts, which it does not describe.
        return next((it.description for it in tables if it.description and _main_concept(it) == concept), "")

    @cached_property
    def metrics(self) -> dict[str, list[Metric]]:
        """The definitions of each metric, which should be one. The federation's replace those of annotations."""
        found: dict[str, dict[str, Metric]] = defaultdict(dict)
        for metric in (each for annotation in self.annotations.values() for each in annotation.metrics):
            found[fold(metric.name)].setdefault(metric.value, metric)
        own = {fold(each.name): [each] for each in self._rules.metrics}
        return {name: list(each.values()) for name, each in found.items()} | own

    @cached_property
    def paths(self) -> list[DefaultPath]:
        """The federation's replace those of annotations."""
        own = {frozenset(map(fold, (each.start, each.end))) for each in self._rules.paths}
        given = dict.fromkeys(each for annotation in self.annotations.values() for each in annotation.paths)
        return [*self._rules.paths, *(it for it in given if frozenset(map(fold, (it.start, it.end))) not in own)]

    def meanings(self, word: str) -> list[str]:
        """The attributes that a bare word may mean: those with a column of that name, or else those of that name."""
        return sorted(self.by_column.get(fold(word), ())) or self.namesakes(word)

    def namesakes(self, word: str) -> list[str]:
        """The attributes that have this name within their concepts."""
        word = fold(word)
        return [self.spelling(concept, word) for concept, names in sorted(self.concepts.items()) if word in names]

    def related_sources(self, concepts: Iterable[str], links: Sequence[DeclaredReference] = ()) -> list[str]:
        """The sources that may hold or connect the concepts. An unknown name may be a link table in any source."""
        wanted = set(concepts)
        if not wanted <= self.concepts.keys():
            return list(self.annotations)
        chosen = {place for place, (_, held) in enumerate(self._families) if held & wanted}
        if links:
            family = {fold(name): place for place, (sources, _) in enumerate(self._families) for name in sources}
            ends = ((fold(link.table[0]), fold(link.to[0][0])) for link in links)
            pairs = [(family[one], family[other]) for one, other in ends if one in family and other in family]
            chosen.update(*(group for group in components((), pairs) if not chosen.isdisjoint(group)))
        return sorted((source for place in chosen for source in self._families[place][0]), key=fold)

    @cached_property
    def by_column(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name, places in self.attributes().items():
            for column in {place.term.column for place in places}:
                found[fold(column)].add(name)
        return dict(found)

    @cached_property
    def _families(self) -> list[tuple[list[str], set[str]]]:
        """The groups of sources that name a common concept or each other, each with its concepts."""
        pairs: set[tuple[tuple[str, str], tuple[str, str]]] = set()
        for source, annotation in self.annotations.items():
            terms = [term for table in annotation.tables for term in table.terms]
            named = {term.concept for term in terms} | {term.refers for term in terms if term.refers}
            named |= {term.attribute.partition(".")[0] for term in terms if "." in term.attribute}
            others = {("concept", fold(name)) for name in named}
            for table in annotation.tables:
                others |= {("source", fold(key.table[0])) for key in table.foreign_keys if len(key.table) > 1}
                others |= {("scope", key.scope) for key in table.foreign_keys if key.scope}
                others |= {("scope", table.scope)} if table.scope else set()
            pairs |= {(("source", fold(source)), other) for other in others}
        sources = {fold(source): source for source in self.annotations}
        return [
            (
                [sources[name] for kind, name in family if kind == "source" and name in sources],
                {name for kind, name in family if kind == "concept"},
            )
            for family in components((), pairs)
        ]


def _main_concept(table: TableEntry) -> str:
    return Counter(fold(term.concept) for term in table.terms).most_common(1)[0][0]
