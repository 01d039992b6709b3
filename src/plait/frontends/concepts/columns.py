"""The columns that a query reads of an object, as SQL over a single row or over all of the object's rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from plait import errors
from plait.embedded import quote_name, quote_text
from plait.frontends.concepts import resolution
from plait.frontends.concepts.declarations import Rule
from plait.frontends.concepts.graph import Edge, Graph, Population
from plait.frontends.concepts.holdings import HIDDEN, Holding, HoldingReference, KeySpace
from plait.frontends.concepts.rows import NULL, Rows, Value, is_present
from plait.frontends.concepts.rule_faults import rule_faults

Aspect = Literal["value", "provenance", "versions"]


def identity_name(place: int) -> str:
    return f"{HIDDEN}key {place}"


def identity_columns(places: Iterable[int]) -> list[str]:
    """The quoted names of these columns of an object's identity."""
    return [quote_name(identity_name(place)) for place in places]


class Wanted(Protocol):
    """Columns that a query needs from each object. Every method returns them by name."""

    def of_row(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        """The columns for an object that has a single row."""

    def inputs(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        """The columns that `merged` reads from each row."""
        return {}

    def merged(self, graph: Graph, population: Population) -> dict[str, str]:
        """The columns for an object with several rows, as aggregates over those rows."""


@dataclass(frozen=True)
class Attribute:
    concept: str
    attribute: str
    aspect: Aspect = "value"

    def name(self, graph: Graph) -> str:
        name = graph.spelling(self.concept, self.attribute)
        return name if self.aspect == "value" else f"{self.aspect}({name})"

    def null(self, graph: Graph) -> Value:
        """The value where no table has the attribute. It is typed, so that the planner knows the union's type."""
        type_ = graph.holders(self.concept, self.attribute)[0].type_of(self.attribute)
        return Value(f"CAST(NULL AS {type_})", type_) if self.aspect == "value" else NULL

    def of_row(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        value = rows.value(self.attribute)
        if self.aspect == "provenance":
            place = "" if value == NULL else quote_text(self._place(rows.holding))
            value = Value(f"CAST(CASE WHEN {value.sql} IS NULL THEN [] ELSE [{place}] END AS VARCHAR[])", "VARCHAR[]")
        elif self.aspect == "versions":
            entry = "" if value == NULL else f"{quote_text(rows.holding.site.source)}: {value.sql}"
            value = Value(f"MAP {{{entry}}}")
        return {self.name(graph): value}

    def inputs(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        if self.aspect == "value" and _key_place(population, [self.attribute]) is not None:
            return {}
        columns = {graph.spelling(self.concept, self.attribute): rows.value(self.attribute)}
        if refers := self._refers(graph, population):
            reference = self._reference(graph, rows.holding)
            is_whole = is_present([*map(rows.value, reference.fields)]) if reference else "false"
            columns[refers] = Value(is_whole, "BOOLEAN")
        return columns | resolution.inputs(graph.rule(self.concept, self.attribute), rows)

    def merged(self, graph: Graph, population: Population) -> dict[str, str]:
        rule = _fitting_rule(graph, population, self.concept, self.attribute)
        column = graph.spelling(self.concept, self.attribute)
        holders = {place: each for place, each in enumerate(population.holdings) if self.attribute in each.fields}
        if (places := _key_place(population, [self.attribute])) is not None:
            (sql,) = identity_columns(places)
        elif len(holders) < 2 and rule.aggregate is None and rule.latest is None:
            sql = f"min({quote_name(column)})"
        elif not resolution.picks_a_version(rule) and any(each.is_repeated for each in holders.values()):
            sql = resolution.over_holders(rule, column, holders)
        else:
            (sql,) = resolution.winner(rule, [column], [column], self._refers(graph, population))
        if self.aspect == "provenance":
            sql = resolution.provenance(rule, column, sql, {n: self._place(each) for n, each in holders.items()})
        elif self.aspect == "versions":
            sql = resolution.versions(column, {place: each.site.source for place, each in holders.items()})
        return {self.name(graph): sql}

    def _refers(self, graph: Graph, population: Population) -> str | None:
        """A column that tells whether a row has a reference, where it may have this part of one and yet have none.

        Only such a row can give the reference that is followed, and the part must come from the same one.
        """
        found = [self._reference(graph, each) for each in population.holdings if self.attribute in each.fields]
        is_needed = any(found) and any(each is None or len(each.fields) > 1 for each in found)
        return f"{HIDDEN}refers {self.attribute}" if is_needed else None

    def _reference(self, graph: Graph, holding: Holding) -> HoldingReference | None:
        """The holding's reference that includes this attribute, if there is one."""
        found = (each for each in holding.references.values() if self.attribute in each.fields)
        return next((each for each in found if each.space in graph.by_space), None)

    def _place(self, holding: Holding) -> str:
        term = holding.fields[self.attribute]
        return f"{holding.site}.{term.column if term.value else holding.site.column(term.column).name}"


@dataclass(frozen=True)
class IdentityColumns(Wanted):
    """An object's keys, padded to a common width."""

    width: int

    def of_row(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        return dict(zip(map(identity_name, range(self.width)), _padded(rows.identity(), self.width), strict=True))

    def merged(self, graph: Graph, population: Population) -> dict[str, str]:
        names = map(identity_name, range(self.width))
        return {name: quote_name(name) if place < population.width else "NULL" for place, name in enumerate(names)}


@dataclass(frozen=True)
class Origin(Wanted):
    """The number of an object's population."""

    name = f"{HIDDEN}population"

    def of_row(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        return {self.name: Value(str(population.number), "INTEGER")}

    def merged(self, graph: Graph, population: Population) -> dict[str, str]:
        return {self.name: str(population.number)}


@dataclass(frozen=True)
class Pointer:
    """The columns of a reference: the target's key if all targets share a key space, else its origin and identity."""

    edge: Edge
    width: int
    space: KeySpace | None
    """The key space that all targets share, if there is one."""

    @property
    def names(self) -> list[str]:
        places = ["population"] * (self.space is None) + [*map(str, range(self.width))]
        return [f"{HIDDEN}{self.edge.role} {self.edge.target} {place}" for place in places]

    def of_row(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        reference = reference_of(graph, rows.holding, self.edge)
        values = rows.referred_key(reference) if reference else []
        if reference and self.space is None:
            origin = Value(f"CASE WHEN {is_present(values)} THEN {graph.by_space[reference.space].number} END")
            values = [origin, *rows.in_every_space(self.edge.role, reference.space, values)]
        return dict(zip(self.names, _padded(values, len(self.names)), strict=True))

    def inputs(self, graph: Graph, population: Population, rows: Rows) -> dict[str, Value]:
        if self._in_key(graph, population) is not None:
            return {}
        rule = graph.rule(self.edge.concept, self.edge.role)
        return self.of_row(graph, population, rows) | resolution.inputs(rule, rows)

    def merged(self, graph: Graph, population: Population) -> dict[str, str]:
        if (places := self._in_key(graph, population)) is not None:
            values = identity_columns(places)
        else:
            required = self.names if self.space else self.names[:1]
            values = resolution.winner(_fitting_rule(graph, population, *self.edge[:2]), self.names, required)
        return dict(zip(self.names, values, strict=True))

    def _in_key(self, graph: Graph, population: Population) -> list[int] | None:
        """The reference's places in the key, if it is part of it. Key filters can then pass the GROUP BY."""
        found = {each.fields if (each := reference_of(graph, it, self.edge)) else None for it in population.holdings}
        fields = found.pop()
        return _key_place(population, fields) if self.space and fields and not found else None


def reference_of(graph: Graph, holding: Holding, edge: Edge) -> HoldingReference | None:
    reference = holding.references.get(edge.role)
    return (
        reference
        if reference and reference.space.concept == edge.target and reference.space in graph.by_space
        else None
    )


def _fitting_rule(graph: Graph, population: Population, concept: str, attribute: str) -> Rule:
    rule = graph.rule(concept, attribute)
    if fault := next(rule_faults(rule, population, attribute), None):
        raise errors.ProgrammingError(fault)
    return rule


def _key_place(population: Population, fields: Sequence[str]) -> list[int] | None:
    key = sorted(population.holdings[0].key)
    return [*map(key.index, fields)] if len(population.widths) == 1 and set(fields) <= set(key) else None


def _padded(values: Sequence[Value], width: int) -> list[Value]:
    return [*values, *[NULL] * width][:width]
