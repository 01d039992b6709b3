"""Which table holds the objects of which concept, and under what key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from plait import errors
from plait.algebra.tables import Column, Path, Table, fold
from plait.embedded import quote_name
from plait.frontends.concepts.declarations import Annotation, TableEntry, Term
from plait.frontends.concepts.grammar import spelled
from plait.sql.row_values import type_over

HIDDEN = "#"
"""Marks the names that no annotation gave, and that no query can use."""


@dataclass(frozen=True)
class Described:
    """What a source has said about its tables."""

    tables: Mapping[Path, Table] = field(default_factory=dict)
    """The tables by their shortest paths within the source."""
    entries: Mapping[Path, Path] = field(default_factory=dict)
    """For each of the annotation's tables that exists, its path in `tables`."""
    error: errors.Error | None = None
    """Why the source could not be asked."""


class KeySpace(NamedTuple):
    """A key space: the scope within which equal keys of a concept mean the same object."""

    concept: str
    scope: str


def private_scope(source: str) -> str:
    return f"{HIDDEN}{fold(source)}"


@dataclass(eq=False)
class Site:
    """One table of one source, with what the annotation says of it."""

    source: str
    annotation: Annotation
    entry: TableEntry
    path: Path
    table: Table | None
    fault: errors.Error | None = None
    query: str | None = None
    """The SQL that gives the rows, if no source holds them as a table."""
    nested: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The SQL and type of each nested field that a link reads, by the name `column.field`."""

    def __str__(self) -> str:
        return ".".join((self.source, *self.path))

    @property
    def sql(self) -> str:
        return f"({self.query})" if self.query else ".".join(map(spelled, (self.source, *self.path)))

    @property
    def key(self) -> tuple[str, ...]:
        return self.entry.key or (self.table.primary_key if self.table else ())

    @property
    def scope(self) -> str:
        return self.entry.scope or self.annotation.scope or private_scope(self.source)

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The table's terms by the folded name of their column."""
        return {fold(term.column): term for term in self.entry.terms}

    def column(self, name: str) -> Column:
        if self.fault is not None:
            raise self.fault
        if fold(name) in self.nested:
            return Column(name, self.nested[fold(name)][1])
        if (column := self._columns.get(fold(name))) is None:
            hint = errors.suggestion(name, (each.name for each in self._columns.values()))
            raise self.error(f'names a column "{name}", which {self} does not have.{hint or " Remove or rename it."}')
        return column

    def read(self, term: Term) -> tuple[str, str]:
        """The SQL for a term's value, and its type."""
        if term.value is None or self.fault is not None:
            column = self.column(term.column)
            return self.nested.get(fold(term.column)) or (spelled(column.name), column.type)
        columns = tuple((each.name, each.type) for each in self._columns.values())
        try:
            return f"({term.value})", type_over(term.value, quote_name(self.path[-1]), columns)
        except errors.ProgrammingError as error:
            raise self.error(f'gives "{term.column}" of {self} a value that cannot be computed: {error}') from None

    def error(self, complaint: str) -> errors.ProgrammingError:
        return errors.ProgrammingError(f"{self.annotation.file} {complaint}", self.source)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {fold(column.name): column for column in self.table.columns} if self.table else {}


@dataclass(frozen=True)
class HoldingReference:
    role: str
    """The name of the reference as it is spelled."""
    space: KeySpace
    fields: tuple[str, ...]
    """The fields of the referring holding, in the order of the target's sorted key."""
    via: tuple["Holding", tuple[str, ...]] | None = None
    """For a foreign key to other columns than the target's key: the target and those columns."""


@dataclass(eq=False)
class Holding:
    """The objects of one concept in one table."""

    site: Site
    space: KeySpace
    fields: dict[str, Term]
    """The terms by the folded name of their attribute."""
    key: tuple[str, ...]
    """The fields of the key. Without any, each row is an object that nothing can refer to."""
    is_repeated: bool = False
    """The table is about another concept, and its rows repeat these objects' attributes."""
    references: dict[str, HoldingReference] = field(default_factory=dict)
    """The references by their folded role."""

    @property
    def concept(self) -> str:
        return self.space.concept

    def type_of(self, attribute: str) -> str:
        return self.site.read(self.fields[attribute])[1]

    def may_lack_key(self) -> bool:
        terms = (self.fields[name] for name in self.key)
        return any(term.value is not None or self.site.column(term.column).nullable for term in terms)


def hidden(column: str) -> Term:
    return Term(column, "", "")


def is_link(concept: str) -> bool:
    """Whether a concept stands for link tables, to which no annotation gave a concept."""
    return concept.startswith(HIDDEN)


def find_holdings(annotations: Mapping[str, Annotation], described: Mapping[str, Described]) -> list[Holding]:
    """All holdings, in the order of `described`. A table's own holding comes before those that it repeats."""
    sites = [site for source, found in described.items() for site in _sites(source, annotations[source], found)]
    keys: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for site in sites:
        if (concept := _keyed_concept(site)) is not None:
            key = tuple(fold(site.terms[fold(column)].attribute) for column in site.key)
            if key not in keys[concept]:
                keys[concept].append(key)
    return [holding for site in sites for holding in _holdings(site, keys)]


def _sites(source: str, annotation: Annotation, found: Described) -> Iterator[Site]:
    for entry in sorted(annotation.tables, key=lambda each: each.path):
        path = found.entries.get(entry.path, entry.path)
        site = Site(source, annotation, entry, path, found.tables.get(path), found.error)
        if site.table is None and site.fault is None:
            written = ".".join(path)
            hint = errors.suggestion(written, map(".".join, found.tables)) or " Remove or rename it."
            site.fault = site.error(f'names a table "{written}", which source "{source}" does not have.{hint}')
        yield site
    annotated = set(found.entries.values())
    for path, table in sorted(found.tables.items()):
        if path not in annotated and not table.parent:
            yield Site(source, annotation, TableEntry(path), path, table)


def _keyed_concept(site: Site) -> str | None:
    """The concept whose attributes make up the table's whole key."""
    concepts = {fold(term.concept) if (term := site.terms.get(fold(column))) else None for column in site.key}
    return concepts.pop() if len(concepts) == 1 else None


def _holdings(site: Site, keys: Mapping[str, Sequence[tuple[str, ...]]]) -> Iterator[Holding]:
    by_concept: dict[str, dict[str, Term]] = defaultdict(dict)
    for term in site.entry.terms:
        by_concept[fold(term.concept)][fold(term.attribute)] = term
    carried = {concept: _carried(fields, keys.get(concept, ())) for concept, fields in by_concept.items()}
    own = _keyed_concept(site)
    if own is None and len(by_concept) == 1:
        (concept,) = by_concept
        # A table that is keyed by something else, and carries a known concept's key, is about that concept.
        own = None if site.key and carried[concept] and concept in keys else concept
    elif own is None:
        own = next((concept for concept in by_concept if not carried[concept]), None)
    others = {concept: fields for concept, fields in by_concept.items() if concept != own}
    if stray := [next(iter(others[concept].values())) for concept in others if not carried[concept]]:
        assert own is not None
        owner = next(iter(by_concept[own].values())).concept
        site.fault = site.fault or site.error(
            f"gives {site} attributes of both {owner} and {stray[0].concept}, but not the key of {stray[0].concept}. "
            f'Annotate that key too, or rename "{stray[0].name}" to "{owner}.{stray[0].name}".'
        )
    fields = dict(by_concept[own]) if own else {}
    for concept, terms in others.items():
        for name in carried[concept]:
            term = terms[name]
            fields.setdefault(f"{concept}.{name}", Term(term.column, "", term.name, term.value, term.concept))
    names = {fold(term.column): name for name, term in fields.items()}
    key = tuple(names.get(fold(column), f"{HIDDEN}{place}") for place, column in enumerate(site.key))
    fields |= {name: hidden(column) for name, column in zip(key, site.key, strict=True) if name not in fields}
    if own is None:
        yield Holding(site, KeySpace(f"{HIDDEN}{fold('_'.join(site.path))}", private_scope(site.source)), fields, key)
    else:
        yield Holding(site, KeySpace(own, site.scope), fields, key or carried[own])
    for concept, terms in others.items():
        if len(terms) > len(carried[concept]):
            scope = site.annotation.scope or site.scope
            yield Holding(site, KeySpace(concept, scope), dict(terms), carried[concept], is_repeated=True)


def _carried(fields: Iterable[str], keys: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The concept's key, if the fields include it. If no table declares that key, it is `Id`."""
    return next((key for key in sorted(keys or [("id",)]) if set(key).issubset(fields)), ())
