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
    """The table that stores it in each source, in the order in which the sources are tried."""
    region: Region = ({},)
    constants: Mapping[str, Literal] = field(default_factory=dict)
    """The columns that have one value in the whole fragment, by name."""
    conditions: tuple[Expr, ...] = ()
    """The conditions that a stored row must meet to belong to the fragment. Their columns have the alias `ALIAS`."""
    sql: str = ""
    """The condition as SQL, if the algebra cannot express all of it."""
    read: tuple[Column, ...] = ()
    """The columns that `sql` reads."""
    is_balanced: bool = False
    is_trusted: bool = False
    is_understood: bool = True
    """Whether `region` is exactly the fragment's condition."""

    def __str__(self) -> str:
        return ".".join(next(iter(self.replicas.values())))


@dataclass(frozen=True, eq=False)
class Fragmentation:
    """The `layout` of a fragmented table."""

    fragments: tuple[Fragment, ...]
    is_declared: bool = True
    """False for a table of many files that Plait itself cuts into fragments, to read a few files at a time."""

    @functools.cached_property
    def axes(self) -> list[Axis]:
        dimensions = (each for fragment in self.fragments for box in fragment.region for each in box)
        return sorted({each for each in dimensions if isinstance(each, Axis)})


def fragmented_table(name: str, columns: Mapping[str, str], layout: Fragmentation) -> Table:
    """A column that tells fragments apart counts as indexed, because keys for it skip most of the reading."""
    indexes = tuple(dict.fromkeys((axis.column,) for axis in layout.axes))
    typed = tuple(Column(*each) for each in columns.items())
    return Table(TableName(FRAGMENTED, "", name), typed, indexes=indexes, layout=layout)


def fragmentation(table: Table) -> Fragmentation:
    assert isinstance(table.layout, Fragmentation)
    return table.layout
