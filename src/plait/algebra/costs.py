"""What a fetch makes a source do, and how long that takes there."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

ASSUMED_ROWS = 100_000
"""The rows assumed for a table whose size cannot be found out."""
_MANY_GROUPS = 500_000
COUNTING = 0.3
"""The cost of `count(*)`, relative to that of a group key or another aggregate."""


def aggregated_values(rows: float, groups: float, terms: float) -> float:
    """The work of a grouping. Each row costs more as the groups outgrow the CPU's cache and then the memory."""
    return terms * (rows * (1 + 5 * math.sqrt(min(groups / _MANY_GROUPS, 1))) + groups * 4)


class Work(NamedTuple):
    statements: float = 0
    scanned: float = 0
    """Rows of tables that are read from end to end, weighted by how many of their columns are tested."""
    looked_up: float = 0
    """Descents of an index, and rows reached through one."""
    joined: float = 0
    """Rows that enter or leave a join."""
    aggregated: float = 0
    """Values that are grouped, summed or sorted."""
    returned: float = 0
    """Values in the answer."""
    bytes: float = 0
    read: float = 0
    """Rows of tables that are read in any way. They are paid for as scanned or looked up."""

    def __add__(self, other: Work) -> Work:  # type: ignore[override]
        return Work(*map(operator.add, self, other))

    def __mul__(self, times: float) -> Work:  # type: ignore[override]
        return Work(*(amount * times for amount in self))


@dataclass(frozen=True)
class Costs:
    """Seconds for one unit of each kind of `Work`."""

    startup: float = 0.001
    scan: float = 0.1e-6
    lookup: float = 2e-6
    join: float = 0.3e-6
    aggregate: float = 0.15e-6
    value: float = 0.3e-6
    byte: float = 0

    def seconds(self, work: Work) -> float:
        return (
            self.startup * work.statements
            + self.scan * work.scanned
            + self.lookup * work.looked_up
            + self.join * work.joined
            + self.aggregate * work.aggregated
            + self.value * work.returned
            + self.byte * work.bytes
        )
