"""The plan that `explain` returns, as text, as a dictionary or as a picture."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from plait.algebra.queries import spelled
from plait.explain.outline import Outline, figures
from plait.planner.steps import Compute, Fetch, Measurement, Spread, Step


class Plan(Outline):
    """Only `cost`, `to_dict`, `to_svg` and `str` are public."""

    def _with_measurements(self, measurements: Sequence[Measurement]) -> "Plan":
        return replace(self, _measurements=tuple(measurements))

    def to_dict(self) -> dict[str, Any]:
        plan = {"steps": [*map(self._described, self._steps)], "cost": asdict(self.cost), "notes": list(self._notes)}
        return plan if self._sql is None else {"joins": list(self._joins), "sql": self._sql, **plan}

    def to_svg(self, stage: Literal["parsed", "initial", "final"] = "final") -> str:
        """A picture of the plan, of the plan before optimisation ("initial"), or of the syntax tree ("parsed")."""
        # Every query imports this module, but only a picture needs the drawing code.
        from plait.explain.diagrams.picture import picture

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
            lines += [f"    {kind}: {figures(**step[kind])}" for kind in ("estimated", "measured") if step[kind]]
            for each in step.get("subqueries", ()):
                lines += [f"    {each['fragments']}", *(f"        {line}" for line in each["query"].splitlines())]
        return "\n".join([*lines, "", *self._notes, self._summary()])

    def __repr__(self) -> str:
        return str(self)

    def _described(self, step: Step) -> dict[str, Any]:
        fetch, measured = step if isinstance(step, Fetch) else None, self._measured.get(step.name)
        keys = [{"step": each.step, "columns": [*map(spelled, each.targets)]} for each in (fetch.keys if fetch else ())]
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

    def _pieces(self, step: Spread) -> dict[str, Any]:
        found = self._subqueries.get(step.name, ())
        subqueries = [{"source": each.source, "fragments": each.label, "query": each.text()} for each in found]
        return {"fragments": self._fragments(step), "subqueries": subqueries}
