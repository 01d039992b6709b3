"""Corrects a source's cost coefficients from the time that a finished fetch took.

The model is rough, and a plan that changes with every run is worse than one that is a little off. So a coefficient
moves only after several fetches in a row miss its prediction widely in one direction, and by the least of those misses.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from plait.algebra.costs import Costs, Work
from plait.catalog.costs.cost_file import Learned

LEAST_SECONDS = 0.05
"""A shorter fetch is mostly overhead and noise."""
LEAST_BANDWIDTH = 5e6
AGREEING = 3
TOLERANCE = 2
LARGEST_STEP = 4
WIDEST_DRIFT = 64
"""The largest factor by which corrections may move a coefficient from its assumed value."""
_DOMINANT_FRACTION = 0.6
_ROW_TOLERANCE = 3
_SERVER_DOUBT = 8


@dataclass(frozen=True)
class Observation:
    work: Work
    """The work that the planner estimated."""
    expected_rows: float
    is_estimated: bool
    """Whether the plan rests on the source's statistics, not on guesses."""
    rows: int
    columns: int
    bytes: int
    least_seconds: float
    most_seconds: float
    """Bounds on how long the fetch would have taken alone."""

    @property
    def is_telling(self) -> bool:
        ratio = max(self.rows, 1) / max(self.expected_rows, 1)
        return self.least_seconds >= LEAST_SECONDS and 1 / _ROW_TOLERANCE <= ratio <= _ROW_TOLERANCE


def corrected(learned: Learned, seen: Observation, costs: Costs, assumed: Costs, declared: Collection[str]) -> Learned:
    """What has been learned after one more fetch. `costs` are the coefficients with which it was planned."""
    work = seen.work._replace(returned=seen.rows * seen.columns, bytes=seen.bytes)
    by_kind = {
        "scan": costs.scan * work.scanned,
        "lookup": costs.lookup * work.looked_up,
        "join": costs.join * work.joined,
        "aggregate": costs.aggregate * work.aggregated,
        "transfer": costs.value * work.returned + costs.byte * work.bytes,
    }
    kind, seconds = max(by_kind.items(), key=lambda pair: pair[1])
    if not seen.is_telling or seconds <= _DOMINANT_FRACTION * sum(by_kind.values()):
        return learned
    if ("byte" in declared) if kind == "transfer" else (kind in declared or not seen.is_estimated):
        return learned
    expected = costs.seconds(work)
    if kind == "transfer":
        # A slow server must not be mistaken for a slow link, which would change every plan.
        doubt = _SERVER_DOUBT * (sum(by_kind.values()) - seconds)
    else:
        # Likewise, a link whose speed is unknown must not be mistaken for a slow server.
        doubt = 0 if "byte" in {*declared, *learned.costs} else work.bytes / LEAST_BANDWIDTH
    slower, faster = (seen.least_seconds - doubt) / expected, seen.most_seconds / expected
    if slower < TOLERANCE and faster > 1 / TOLERANCE:
        return _with_surprises(learned, kind, [])
    ratio = min(slower, LARGEST_STEP) if slower >= TOLERANCE else max(faster, 1 / LARGEST_STEP)
    ratios = [*(each for each in learned.surprises.get(kind, ()) if (each > 1) == (ratio > 1)), round(ratio, 3)]
    if len(ratios) < AGREEING:
        return _with_surprises(learned, kind, ratios)
    step = min(ratios, key=lambda each: abs(math.log(each)))
    if kind == "transfer":
        # The time that the number of values does not explain is charged to the link.
        moved = {"byte": max(seconds * step - costs.value * work.returned, 0) / max(work.bytes, 1)}
        if not moved["byte"] and "value" not in declared:
            moved["value"] = _bounded(seconds * step / max(work.returned, 1), costs.value, assumed.value)
    else:
        moved = {kind: _bounded(getattr(costs, kind) * step, getattr(costs, kind), getattr(assumed, kind))}
    return replace(_with_surprises(learned, kind, []), costs={**learned.costs, **moved})


def _bounded(wanted: float, present: float, assumed: float) -> float:
    return min(max(wanted, min(assumed / WIDEST_DRIFT, present)), max(assumed * WIDEST_DRIFT, present))


def _with_surprises(learned: Learned, kind: str, ratios: list[float]) -> Learned:
    return replace(
        learned, surprises={name: each for name, each in {**learned.surprises, kind: ratios}.items() if each}
    )
