"""A plan: an immutable graph of steps, which the executor runs and `explain` shows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from plait.algebra.costs import Work
from plait.algebra.queries import Ref, Select


@dataclass(frozen=True)
class KeyFilter:
    """A slot for the rows of an earlier step. How they are sent is decided when their number is known."""

    step: str
    targets: tuple[Ref, ...]
    domain: float
    """How many keys the table is thought to have."""
    share: float
    """The share of them that the fetch's estimates expect to be sent."""
    look_ups: float
    """Up to this many keys, finding each in an index is quicker than reading the table."""
    saving: float
    """The seconds that a filter would save if it kept no row, and no index helped."""
    byte_seconds: float
    """What it costs to send one byte."""


@dataclass(frozen=True)
class Fetch:
    """One query to one source."""

    name: str
    source: str
    query: Select
    text: str
    keys: tuple[KeyFilter, ...] = ()
    rows: float = 0
    work: Work = field(default_factory=Work)
    seconds: float = 0

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.step for each in self.keys))


@dataclass(frozen=True)
class Compute:
    """One DuckDB query over the results of other steps, which it reads as tables of their names."""

    name: str
    text: str
    inputs: tuple[str, ...]
    parameters: Mapping[str, object] = field(default_factory=dict)
    gives_keys: bool = False
    """Its rows go to key filters, not to other queries."""
    column: str | None = None
    """Set if all it does is to take the distinct values of this column of its one input."""
    streamed: str | None = None
    """An input that it reads once, and can begin on before that is complete. Joins must keep their written order."""


Step = Fetch | Compute


@dataclass(frozen=True)
class Measurement:
    """What one step did."""

    name: str
    source: str | None
    """None for local work."""
    query: str
    rows: int
    bytes: int
    seconds: float
    worker: str | None = None


@dataclass(frozen=True)
class Cost:
    subqueries: int
    sources: int
    fragments: int
    files: int
    rows: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Plan:
    """Only `cost`, `to_dict` and `str` are public."""

    _steps: tuple[Step, ...]
    """Each after those that it needs. The last one gives the result."""
    _notes: tuple[str, ...] = ()
    """Why work stayed here."""
    _files: int = 0
    _measured: Mapping[str, Measurement] = field(default_factory=dict)
    _joins: tuple[str, ...] = ()
    _sql: str | None = None
    """For a conceptual query, the joins chosen and the equivalent SQL."""

    @property
    def cost(self) -> Cost:
        fetches = [step for step in self._steps if isinstance(step, Fetch)]
        finish: dict[str, float] = {}
        for step in self._steps:
            start = max((finish[name] for name in step.inputs), default=0)
            finish[step.name] = start + (step.seconds if isinstance(step, Fetch) else 0)
        return Cost(
            subqueries=len(fetches),
            sources=len({fetch.source for fetch in fetches}),
            fragments=0,
            files=self._files,
            rows=round(sum(fetch.rows for fetch in fetches)),
            bytes=round(sum(fetch.work.bytes for fetch in fetches)),
            seconds=round(max(finish.values()), 4),
        )

    def to_dict(self) -> dict[str, Any]:
        plan = {"steps": [*map(self._described, self._steps)], "cost": asdict(self.cost), "notes": list(self._notes)}
        return plan if self._sql is None else {"joins": list(self._joins), "sql": self._sql, **plan}

    def __str__(self) -> str:
        lines = ["The joins chosen:", *(f"    {join}" for join in self._joins), ""] if self._joins else []
        if self._sql is not None:
            lines += ["The equivalent SQL:", *(f"    {line}" for line in self._sql.splitlines()), ""]
        for step in map(self._described, self._steps):
            lines.append(f"{step['name']}  {step['source'] or 'here'}")
            lines += [f"    {line}" for line in step["query"].splitlines()]
            lines += [
                f"    with {', '.join(each['columns'])} among the keys of {each['step']}" for each in step["keys"]
            ]
            lines += [f"    {kind}: {_figures(**step[kind])}" for kind in ("estimated", "measured") if step[kind]]
        cost = self.cost
        counts = [_counted(cost.subqueries, "subquery", "subqueries"), _counted(cost.sources, "source")]
        counts += [_counted(cost.files, "file")] if cost.files else []
        summary = f"Cost: {', '.join(counts)}; estimated {_figures(cost.rows, cost.bytes, cost.seconds)}"
        return "\n".join([*lines, "", *self._notes, summary])

    def __repr__(self) -> str:
        return str(self)

    def _described(self, step: Step) -> dict[str, Any]:
        fetch, measured = step if isinstance(step, Fetch) else None, self._measured.get(step.name)
        keys = [
            {"step": each.step, "columns": [f"{ref.alias}.{ref.column.name}" for ref in each.targets]}
            for each in (fetch.keys if fetch else ())
        ]
        return {
            "name": step.name,
            "source": fetch and fetch.source,
            "query": step.text,
            "inputs": list(step.inputs),
            "keys": keys,
            "estimated": fetch
            and {"rows": round(fetch.rows), "bytes": round(fetch.work.bytes), "seconds": round(fetch.seconds, 4)},
            "measured": measured
            and {"rows": measured.rows, "bytes": measured.bytes, "seconds": round(measured.seconds, 4)},
        }


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def _figures(rows: int, bytes: int, seconds: float) -> str:
    size = next(
        (
            f"{bytes / 1000**power:.1f} {unit}"
            for power, unit in ((3, "GB"), (2, "MB"), (1, "kB"))
            if bytes >= 1000**power
        ),
        f"{bytes} B",
    )
    return f"{_counted(rows, 'row')}, {size}, {seconds:.3f} s"
