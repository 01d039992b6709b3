"""A plan: an immutable graph of steps, which the executor runs and `explain` shows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from plait import errors
from plait.explain.written import Written
from plait.fragments.tables import fragmentation
from plait.planner.steps import Compute, Fetch, Measurement, Spread, Step
from plait.wording import counted, size


@dataclass(frozen=True)
class Subquery:
    """What `explain` has found out about a fetch, or about one piece of it."""

    source: str
    label: str = ""
    text: Callable[[], str] = str
    """A plan may have thousands, so each is printed only when it is shown."""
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


@dataclass(frozen=True)
class Plan:
    """Only `cost`, `to_dict`, `to_svg` and `str` are public."""

    _steps: tuple[Step, ...]
    """Each after those that it needs. The last one gives the result."""
    _notes: tuple[str, ...] = ()
    """Why work was not sent to a source."""
    _subqueries: Mapping[str, tuple[Subquery, ...]] = field(default_factory=dict)
    _measurements: tuple[Measurement, ...] = ()
    _joins: tuple[str, ...] = ()
    _sql: str | None = None
    """For a conceptual query, the joins chosen and the equivalent SQL."""
    _written: Written | None = None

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

    def _with_measurements(self, measurements: Sequence[Measurement]) -> "Plan":
        return replace(self, _measurements=tuple(measurements))

    @functools.cached_property
    def _measured(self) -> Mapping[str, Measurement]:
        """The subqueries of one step are added up."""
        found: dict[str, Measurement] = {}
        for each in self._measurements:
            if other := found.get(name := each.name.partition(".")[0]):
                rows, bytes_ = other.rows + each.rows, other.bytes + each.bytes
                began = min(other._began, each._began)
                seconds = max(other._began + other.seconds, each._began + each.seconds) - began
                each = replace(each, rows=rows, bytes=bytes_, seconds=seconds, _began=began)
            found[name] = each
        return found

    def to_dict(self) -> dict[str, Any]:
        plan = {"steps": [*map(self._described, self._steps)], "cost": asdict(self.cost), "notes": list(self._notes)}
        return plan if self._sql is None else {"joins": list(self._joins), "sql": self._sql, **plan}

    def to_svg(self, stage: Literal["parsed", "initial", "final"] = "final") -> str:
        """A picture of the plan, of the plan before optimisation ("initial"), or of the syntax tree ("parsed")."""
        # Only a picture needs these, and every query needs this module.
        from plait.explain.diagrams.picture import STAGES, picture

        if stage not in STAGES:
            raise errors.ProgrammingError(f'A stage is "parsed", "initial" or "final", not {stage!r}.')
        return picture(self, stage)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __str__(self) -> str:
        lines = ["The joins chosen:", *(f"    {join}" for join in self._joins), ""] if self._joins else []
        if self._sql is not None:
            lines += ["The equivalent SQL:", *(f"    {line}" for line in self._sql.splitlines()), ""]
        for step in map(self._described, self._steps):
            places = [step.get("fragments") or step["source"], step["workers"] and f"on {', '.join(step['workers'])}"]
            lines.append(f"{step['name']}  {' '.join(filter(None, places)) or 'here'}")
            lines += [f"    {line}" for line in step["query"].splitlines()]
            lines += [
                f"    with {', '.join(each['columns'])} among the keys of {each['step']}" for each in step["keys"]
            ]
            lines += [f"    with {name} partitioned by {', '.join(by)}" for name, by in step["partitioned"].items()]
            lines += [f"    {kind}: {_figures(**step[kind])}" for kind in ("estimated", "measured") if step[kind]]
            for each in step.get("subqueries", ()):
                lines += [f"    {each['fragments']}", *(f"        {line}" for line in each["query"].splitlines())]
        return "\n".join([*lines, "", *self._notes, self._summary()])

    def _summary(self) -> str:
        cost = self.cost
        counts = [counted(cost.subqueries, "subquery", "subqueries"), counted(cost.sources, "source")]
        counts += [counted(*each) for each in ((cost.fragments, "fragment"), (cost.files, "file")) if each[0]]
        return f"Cost: {', '.join(counts)}; estimated {_figures(cost.rows, cost.bytes, cost.seconds)}"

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
            **(self._pieces(step) if isinstance(step, Spread) else {}),
            "source": (fetch.source or None) if type(fetch) is Fetch else None,
            "query": step.text,
            "inputs": list(step.inputs),
            "keys": keys,
            "workers": list(step.workers),
            "partitioned": {name: list(by) for name, by in step.hashed.items()} if isinstance(step, Compute) else {},
            "estimated": fetch
            and {"rows": round(fetch.rows), "bytes": round(fetch.work.bytes), "seconds": round(fetch.seconds, 4)},
            "measured": measured
            and {"rows": measured.rows, "bytes": measured.bytes, "seconds": round(measured.seconds, 4)},
        }

    def _fragments(self, step: Spread) -> str:
        counts = []
        for scan in step.query.scans():
            read = {piece.fragments[scan.alias] for piece in step.pieces}
            total = counted(len(fragmentation(scan.table).fragments), "fragment")
            counts.append(f"{len(read):,} of {total} of {scan.table.name.name}")
        return ", ".join(counts)

    def _pieces(self, step: Spread) -> dict[str, Any]:
        found = self._subqueries.get(step.name, ())
        subqueries = [{"source": each.source, "fragments": each.label, "query": each.text()} for each in found]
        return {"fragments": self._fragments(step), "subqueries": subqueries}


def _figures(rows: int, bytes: int, seconds: float) -> str:
    return f"{counted(rows, 'row')}, {size(bytes)}, {seconds:.3f} s"
