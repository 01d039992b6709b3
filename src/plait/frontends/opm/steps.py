"""The steps of attribute paths. Paths that begin alike share their first steps, which are compared by identity."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from plait.algebra.tables import Table

_numbers = itertools.count()


@dataclass(eq=False, repr=False)
class Objects:
    """The rows of a class in FROM, or those that a reference leads to."""

    table: Table
    sql: str
    """The table's name as SQL."""
    name: str
    keys: tuple[Value, ...] = ()
    """The values of earlier steps on which these objects are joined."""
    is_many: bool = False
    """Whether one row before this step may meet several here."""
    ends: tuple[Value, ...] = ()
    """The objects' own values that equal `keys`."""
    number: int = field(default_factory=_numbers.__next__)
    root: Objects = field(init=False)

    def __post_init__(self) -> None:
        self.root = self.keys[0].owner.root if self.keys else self

    @property
    def is_found_by_element(self) -> bool:
        """Whether the objects are joined on an element of one of their own arrays."""
        return any(end.holder is not self for end in self.ends)


@dataclass(eq=False, repr=False)
class Value:
    """A column, a field of a nested document, or each element of an array."""

    parent: Step
    owner: Objects
    path: tuple[str, ...]
    """The owner's column, and the fields that lead from it to this value."""
    type: str
    is_many: bool = False
    """Whether the value is an element of an array."""
    number: int = field(default_factory=_numbers.__next__)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def root(self) -> Objects:
        return self.owner.root

    @property
    def holder(self) -> Step:
        """The nearest object or array element that contains this value, or the value itself if it is an element."""
        step: Step = self
        while isinstance(step, Value) and not step.is_many:
            step = step.parent
        return step


Step = Objects | Value


def lineage(steps: Iterable[Step], taken: Container[object] = ()) -> list[Step]:
    """The joins and elements that these steps need and that are not yet taken, each after those that it needs."""
    found: set[Step] = set()
    pending = list(steps)
    while pending:
        step = pending.pop()
        step = step.holder if isinstance(step, Value) else step
        if step not in found and step not in taken:
            found.add(step)
            pending += [step.parent] if isinstance(step, Value) else step.keys
    return sorted(found, key=lambda each: each.number)
