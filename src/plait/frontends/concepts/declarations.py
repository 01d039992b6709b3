"""What people declare: each source's annotation, and the federation's rules for objects in several sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from plait.algebra.tables import Path
from plait.frontends.links import DeclaredReference

AGGREGATES = ("min", "max", "sum", "avg", "median")


class Term(NamedTuple):
    """The meaning of one column."""

    column: str
    concept: str
    attribute: str
    """The name without the concept, such as `Quantity` or `Order.Id`."""
    value: str | None = None
    """SQL over the table's columns, in place of the column itself."""
    refers: str | None = None
    description: str = ""

    @property
    def name(self) -> str:
        return f"{self.concept}.{self.attribute}"


@dataclass(frozen=True)
class DeclaredKey:
    """A foreign key that only the annotation knows. It refers to the key of `table`, which may be another source's."""

    columns: tuple[str, ...]
    table: Path
    scope: str | None = None


@dataclass(frozen=True)
class TableEntry:
    path: Path
    terms: tuple[Term, ...] = ()
    key: tuple[str, ...] = ()
    scope: str | None = None
    foreign_keys: tuple[DeclaredKey, ...] = ()
    rows: float | None = None
    """An estimate of the table's rows, used if the source gives none."""
    distinct: tuple[tuple[str, float], ...] = ()
    """Columns with an estimate of their distinct values, used if the source gives none."""
    description: str = ""


@dataclass(frozen=True)
class DefaultPath:
    """A line of `[paths]`: the route from one concept to another, for queries that name none."""

    start: str
    end: str
    words: tuple[str, ...]
    file: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f'"{self.start}.{self.end}" of [paths] in {self.file}'


@dataclass(frozen=True)
class Metric:
    name: str
    value: str
    """An expression over aggregates and other metrics, as it was written."""
    description: str = ""
    file: str = ""

    def __str__(self) -> str:
        return f'"{self.name}" of [metrics] in {self.file}'


@dataclass(frozen=True)
class Annotation:
    file: str
    tables: tuple[TableEntry, ...]
    scope: str | None = None
    paths: tuple[DefaultPath, ...] = ()
    metrics: tuple[Metric, ...] = ()


@dataclass(frozen=True)
class Override:
    key: tuple[str, ...]
    """The object's key in `source`, with each value as text."""
    source: str


@dataclass(frozen=True)
class Rule:
    """How one attribute is resolved. Overrides come first, then `latest`, then `prefer`, then the sources' names."""

    name: str = ""
    prefer: tuple[str, ...] = ()
    overrides: tuple[Override, ...] = ()
    latest: str | None = None
    """An attribute of the same concept, without the concept's name."""
    aggregate: str | None = None


@dataclass(frozen=True)
class Identity:
    concept: str
    through: Path
    keys: Mapping[str, tuple[str, ...]]
    """For each source, the columns of `through` that hold its key."""


@dataclass(frozen=True)
class Rules:
    resolve: Mapping[str, Rule] = field(default_factory=dict)
    """The rules by the folded name of their attribute."""
    identities: tuple[Identity, ...] = ()
    links: tuple[DeclaredReference, ...] = ()
    paths: tuple[DefaultPath, ...] = ()
    metrics: tuple[Metric, ...] = ()
