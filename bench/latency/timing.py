"""Times several ways of doing the same thing, and turns their medians into a line of the report."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from testbed.workloads.answers import WrongAnswer

_MOST_TURNS = 10


@dataclass(frozen=True)
class Trial:
    """One timed call, and the check of what it returns."""

    run: Callable[[], Any]
    is_right: Callable[[Any], bool]


def medians(ways: Mapping[str, Callable[[], Trial]], samples: int, untimed: int = 0) -> dict[str, float]:
    """The median seconds of each way. The ways take turns, so that a change in the machine's speed meets them all.

    A way makes all of a turn's calls in a row. They are prepared before and checked after, so that this work does
    not clear the processor's caches between them.
    """
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    turns = min(samples, _MOST_TURNS)
    for calls in (untimed, *[samples // turns] * turns):
        for name, prepare in ways.items():
            trials, answers = [prepare() for _ in range(calls)], []
            for trial in trials:
                began = time.perf_counter()
                answers.append(trial.run())
                seconds[name].append(time.perf_counter() - began)
            for trial, answer in zip(trials, answers, strict=True):
                if not trial.is_right(answer):
                    raise WrongAnswer(f'The way "{name}" gave a wrong answer: {answer!r:.300}')
    return {name: median(each[untimed:]) for name, each in seconds.items()}


def same_rows(found: Iterable[Any], expected: Iterable[Any]) -> bool:
    """The order is ignored, and so are trailing spaces, with which psycopg pads a CHAR."""

    def comparable(rows: Iterable[Any]) -> list[tuple[Any, ...]]:
        return sorted(tuple(value.rstrip(" ") if isinstance(value, str) else value for value in row) for row in rows)

    return comparable(found) == comparable(expected)


@dataclass(frozen=True)
class Line:
    name: str
    plait: float
    """Seconds, or answers a second if `kind` is "rate"."""
    baseline: float
    kind: Literal["added", "ratio", "total", "rate"]
    target: float | None = None
    """In the unit of `figure`. A rate must reach it, and any other figure must not exceed it."""

    @property
    def figure(self) -> float:
        if self.kind in ("ratio", "rate"):
            return self.plait / self.baseline
        return 1000 * (self.plait - self.baseline if self.kind == "added" else self.plait)

    def __str__(self) -> str:
        is_rate = self.kind == "rate"
        both = (f"{each:,.0f}/s" if is_rate else f"{1000 * each:,.2f} ms" for each in (self.plait, self.baseline))
        unit = {"added": "ms added", "total": "ms in all", "ratio": "times as slow", "rate": "times as many"}[self.kind]
        verdict = ""
        if self.target is not None:
            is_met = self.figure >= self.target if is_rate else self.figure <= self.target
            verdict = f"{self.target:>6g}  {'met' if is_met else 'NOT MET'}"
        return _columns(self.name, *both, f"{self.figure:,.2f}", unit, verdict)


def _columns(name: str, plait: str, baseline: str, figure: str, unit: str, verdict: str) -> str:
    return f"{name:<58}{plait:>13}{baseline:>13}{figure:>11} {unit:<14}{verdict}".rstrip()


HEADING = _columns("Medians", "Plait", "baseline", "figure", "", "target")
