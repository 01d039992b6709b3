"""The parts of a generated query, and their text."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hunt.concepts.joins import Path

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Name:
    path: Path
    attribute: str
    aspect: str = "value"
    """Which aspect of the attribute is selected: `value`, `provenance` or `versions`."""

    @property
    def names(self) -> tuple["Name", ...]:
        return (self,)

    def __str__(self) -> str:
        name = ".".join((*self.path, self.attribute))
        return name if self.aspect == "value" else f"{self.aspect}({name})"


class Form(NamedTuple):
    text: str
    attributes: tuple[str, ...]
    compute: Callable[..., Any]
    """Computes the form in Python. For a condition, it gives false where SQL gives NULL."""


@dataclass(frozen=True)
class Computed:
    form: Form
    names: tuple[Name, ...]

    def __str__(self) -> str:
        return f"({self.form.text.format(*self.names)})"


Item = Name | Computed


@dataclass(frozen=True)
class Among:
    name: Name
    query: "Query"

    @property
    def names(self) -> tuple[Name, ...]:
        return (self.name,)

    def __str__(self) -> str:
        return f"{self.name} IN ({self.query})"


@dataclass(frozen=True)
class Aggregate:
    function: str
    argument: Name | Computed | None = None
    is_distinct: bool = False
    filters: tuple[Computed, ...] = ()

    @property
    def names(self) -> tuple[Name, ...]:
        return tuple(name for each in (self.argument, *self.filters) if each for name in each.names)

    @property
    def aggregates(self) -> list["Aggregate"]:
        return [self]

    def __str__(self) -> str:
        return _filtered(f"{self.function}({'DISTINCT ' * self.is_distinct}{self.argument or '*'})", self.filters)


@dataclass(frozen=True)
class Metric:
    name: str
    form: Form
    terms: tuple["Aggregate | Metric", ...]
    filters: tuple[Computed, ...] = ()

    @property
    def definition(self) -> str:
        return self.form.text.format(*self.terms)

    @property
    def filtered_terms(self) -> list["Aggregate | Metric"]:
        return [replace(each, filters=each.filters + self.filters) for each in self.terms]

    @property
    def aggregates(self) -> list[Aggregate]:
        return [each for term in self.filtered_terms for each in term.aggregates]

    def __str__(self) -> str:
        return _filtered(self.name, self.filters)


def _filtered(call: str, filters: Sequence[Computed]) -> str:
    return f"{call} FILTER (WHERE {' AND '.join(map(str, filters))})" if filters else call


@dataclass
class Query:
    shown: list[Name | Computed]
    conditions: list[Computed | Among]
    aggregates: Sequence[Aggregate | Metric] = ()
    grouping: str = ""
    """`ROLLUP`, `CUBE` or nothing."""
    grouped: Sequence[Name | Computed] = ()
    having: tuple[Form, Aggregate | Metric] | None = None
    is_distinct: bool = False
    order: Sequence[tuple[int, bool]] = ()
    """For each sort key, the position of its column and whether it descends."""
    limit: tuple[int, int] | None = None
    """The limit and the offset."""

    @property
    def outer_paths(self) -> list[Path]:
        """The paths outside all aggregates."""
        return paths_of([*self.shown, *self.conditions, *self.grouped])

    @property
    def measures(self) -> list[Aggregate | Metric]:
        return [*self.aggregates, *(self.having or ())[1:]]

    @property
    def counts_rows(self) -> bool:
        return Aggregate("count") in self.measures

    @property
    def grouping_sets(self) -> list[Sequence[Name | Computed]]:
        sizes = range(len(self.grouped) + 1)
        if self.grouping == "CUBE":
            return [each for size in sizes for each in itertools.combinations(self.grouped, size)]
        return [self.grouped[:size] for size in sizes] if self.grouping else [self.grouped]

    def __str__(self) -> str:
        items, grouped = [*map(str, (*self.shown, *self.aggregates))], ", ".join(map(str, self.grouped))
        clauses = {
            "SELECT DISTINCT" if self.is_distinct else "SELECT": ", ".join(items),
            "WHERE": " AND ".join(map(str, self.conditions)),
            "GROUP BY": f"{self.grouping} ({grouped})" if self.grouping else grouped,
            "HAVING": self.having and self.having[0].text.format(self.having[1]),
            "ORDER BY": ", ".join(f"{items[at]} DESC" if descends else str(at + 1) for at, descends in self.order),
            "LIMIT": self.limit and "{} OFFSET {}".format(*self.limit),
        }
        return " ".join(f"{keyword} {text}" for keyword, text in clauses.items() if text)


class Nested(NamedTuple):
    """A SQL query around a conceptual one."""

    text: str
    query: Query
    answer: Callable[[Callable[[Query], Rows]], Rows]
    """Computes the rows, given a function that answers conceptual queries."""

    def __str__(self) -> str:
        return self.text.format(self.query)


def paths_of(parts: Iterable[Item | Among | Aggregate]) -> list[Path]:
    return [name.path for each in parts for name in each.names]
