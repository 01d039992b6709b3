"""A fragmented table.

The planner sees one table in one source, `FRAGMENTED`, and plans once however many fragments there are.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from plait.algebra.queries import Expr, Literal
from plait.algebra.regions import Axis, Region
from plait.algebra.tables import Column, Path, Table, TableName

FRAGMENTED = "@fragments"
"""No real source can have this name."""
ALIAS = "t"


@dataclass(frozen=True, eq=False)
class Fragment:
    replicas: Mapping[str, Path]
    """By their sources, in the order in which they are tried."""
    region: Region = ({},)
    constants: Mapping[str, Literal] = field(default_factory=dict)
    """By the table's names for their columns."""
    conditions: tuple[Expr, ...] = ()
    """Over `ALIAS`: what its stored rows must meet to belong to it."""
    sql: str = ""
    """The same as text, where the algebra cannot say it all."""
    read: tuple[Column, ...] = ()
    """The columns in that text."""
    is_balanced: bool = False
    is_trusted: bool = False
    is_understood: bool = True
    """Its region says all that its condition does."""

    def __str__(self) -> str:
        return ".".join(next(iter(self.replicas.values())))


@dataclass(frozen=True, eq=False)
class Fragmentation:
    """The `layout` of a fragmented table."""

    fragments: tuple[Fragment, ...]
    is_declared: bool = True
    """False for a table of many files that only stands here to be read in several subqueries."""

    @functools.cached_property
    def axes(self) -> list[Axis]:
        dimensions = (each for fragment in self.fragments for box in fragment.region for each in box)
        return sorted({each for each in dimensions if isinstance(each, Axis)})


def fragmented_table(name: str, columns: Mapping[str, str], layout: Fragmentation) -> Table:
    """Keys for a column that tells fragments apart spare most of the reading, as they do for an indexed one."""
    indexes = tuple(dict.fromkeys((axis.column,) for axis in layout.axes))
    typed = tuple(Column(*each) for each in columns.items())
    return Table(TableName(FRAGMENTED, "", name), typed, indexes=indexes, layout=layout)


def fragmentation(table: Table) -> Fragmentation:
    assert isinstance(table.layout, Fragmentation)
    return table.layout
