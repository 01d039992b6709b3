"""An OPM query as it was written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

_Operand = TypeVar("_Operand", covariant=True)


@dataclass(frozen=True)
class Back:
    """`!attribute[source:Class]`"""

    attribute: tuple[str, ...]
    source: str | None
    class_: tuple[str, ...]


@dataclass(frozen=True)
class Path:
    """Only the FROM clause tells how many of the steps name a class or a variable."""

    text: str
    source: str | None
    steps: tuple[str | Back, ...]
    has_star: bool = False


@dataclass(frozen=True)
class Constant:
    sql: str
    kind: str
    """One of "text", "integer", "parameter" and "other"."""


@dataclass(frozen=True, eq=False)
class Test(Generic[_Operand]):
    template: str
    """SQL, with `{}` for each operand."""
    operands: tuple[_Operand | Constant, ...]


@dataclass(frozen=True, eq=False)
class Logic(Generic[_Operand]):
    operator: str
    """AND, OR or NOT."""
    operands: tuple["Test[_Operand] | Logic[_Operand]", ...]


EQUAL, IS_NULL, IS_NOT_NULL = "{} = {}", "{} IS NULL", "{} IS NOT NULL"
NOT_BETWEEN = "{} NOT BETWEEN {} AND {}"


class Item(NamedTuple):
    label: str
    value: Path | Constant


class Range(NamedTuple):
    """An entry of FROM."""

    variable: str | None
    path: Path


class Ordering(NamedTuple):
    value: Path | Constant
    direction: str


@dataclass(frozen=True)
class Query:
    is_distinct: bool
    items: list[Item]
    ranges: list[Range]
    condition: Test[Path] | Logic[Path] | None = None
    order: Sequence[Ordering] = ()
    limit: str | None = None
    offset: str | None = None
    """The limit and the offset are each digits or a parameter."""
