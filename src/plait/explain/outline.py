"""What `explain` knows about a query: its steps, their subqueries, and the query as it was written."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from plait.algebra.tables import TableName
from plait.fragments.tables import fragmentation
from plait.planner.steps import Fetch, Measurement, Spread, Step
from plait.sql.binder import Columns
from plait.sql.nodes import Node
from plait.sql.parameters import Parameters
from plait.wording import counted, size


@dataclass(frozen=True)
class TableSummary:
    """What a picture needs of a table. The catalog's own `Table` would keep statistics and files in memory."""

    name: TableName
    columns: Columns
    rows: float | None


@dataclass(frozen=True)
class OriginalQuery:
    """The query before planning."""

    text: str
    tree: Node
    """The query with its views as CTEs, and with the keys of `tables` as the names of its tables."""
    tables: Mapping[str, TableSummary]
    parameters: Parameters
    columns: Columns | None
    """The columns of the result, or None if they depend on the data."""


@dataclass(frozen=True)
class Subquery:
    """What `explain` has found out about a fetch, or about one piece of it."""

    source: str
    label: str = ""
    text: Callable[[], str] = str
    """Prints the subquery. A plan may have thousands, so each is printed only when it is shown."""
    count: int = 1
    files: int = 0
    fragments: tuple[object, ...] = ()


@dataclass(frozen=True)
class Cost:
    subqueries: int
    sources: int
    fragments: int
    files: int
    rows: int
    bytes: int
    seconds: float


@dataclass(frozen=True, repr=False)
class Outline:
    _steps: tuple[Step, ...]
    """Each step comes after those that it needs. The last one gives the result."""
    _notes: tuple[str, ...] = ()
    """Why work was not sent to a source."""
    _subqueries: Mapping[str, tuple[Subquery, ...]] = field(default_factory=dict)
    _measurements: tuple[Measurement, ...] = ()
    _joins: tuple[str, ...] = ()
    _sql: str | None = None
    """For a conceptual query, the joins chosen and the equivalent SQL."""
    _written: OriginalQuery | None = None

    @property
    def cost(self) -> Cost:
        fetches = [step for step in self._steps if isinstance(step, Fetch) and step.source]
        finish: dict[str, float] = {}
        for step in self._steps:
            start = max((finish[name] for name in step.inputs), default=0)
            finish[step.name] = start + (step.seconds / max(len(step.sources), 1) if isinstance(step, Fetch) else 0)
        sent = [each for found in self._subqueries.values() for each in found if each.source]
        return Cost(
            subqueries=sum(each.count for each in sent),
            sources=len({each.source for each in sent}),
            fragments=len({fragment for each in sent for fragment in each.fragments}),
            files=sum(each.files for each in sent),
            rows=round(sum(fetch.rows for fetch in fetches)),
            bytes=round(sum(fetch.work.bytes for fetch in fetches)),
            seconds=round(max(finish.values()), 4),
        )

    @functools.cached_property
    def _measured(self) -> Mapping[str, Measurement]:
        """One measurement for each step, in which those of its subqueries are added up."""
        found: dict[str, Measurement] = {}
        for each in self._measurements:
            if other := found.get(name := each.name.partition(".")[0]):
                rows, bytes_ = other.rows + each.rows, other.bytes + each.bytes
                began = min(other._began, each._began)
                seconds = max(other._began + other.seconds, each._began + each.seconds) - began
                each = replace(each, rows=rows, bytes=bytes_, seconds=seconds, _began=began)
            found[name] = each
        return found

    def _summary(self) -> str:
        cost = self.cost
        counts = [counted(cost.subqueries, "subquery", "subqueries"), counted(cost.sources, "source")]
        counts += [counted(*each) for each in ((cost.fragments, "fragment"), (cost.files, "file")) if each[0]]
        return f"Cost: {', '.join(counts)}; estimated {figures(cost.rows, cost.bytes, cost.seconds)}"

    def _fragments(self, step: Spread) -> str:
        counts = []
        for scan in step.query.scans():
            read = {piece.fragments[scan.alias] for piece in step.pieces}
            total = counted(len(fragmentation(scan.table).fragments), "fragment")
            counts.append(f"{len(read):,} of {total} of {scan.table.name.name}")
        return ", ".join(counts)


def figures(rows: int, bytes: int, seconds: float) -> str:
    return f"{counted(rows, 'row')}, {size(bytes)}, {seconds:.3f} s"
