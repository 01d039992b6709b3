"""Compares Plait with one DuckDB database that holds all the tables, under every way of planning."""

import contextlib
import functools
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import duckdb

import plait
from plait.languages import syntax
from plait.planner import planning
from plait.planner.parts import Part
from plait.planner.placement import Placer
from plait.planner.schedule import Schedule, Scheduler, Stage

SETTINGS = ("copy", "smallest", "largest", "cost")


@dataclass
class Answer:
    columns: list[tuple[str, str]]
    rows: list[str] | Counter[str]


class Comparison:
    def __init__(self, sources: Mapping[str, str], reference: duckdb.DuckDBPyConnection, **options: Any) -> None:
        self.reference = reference
        self.reference.execute(f"SET TimeZone = '{options.get('timezone', 'UTC')}'")
        self.connections = {each: plait.connect(sources=sources, pushdown=each, **options) for each in SETTINGS}
        self.sent: list[str] = []
        """What the sources were asked for the last query."""

    def check(self, sql: str, parameters: Any = None, *, settings: tuple[str, ...] = SETTINGS, draws: int = 2) -> None:
        """`draws` is the number of plans that are drawn at random, beside those that the settings choose."""
        expected = _answer(self.reference.execute(sql, parameters), sql)
        self.sent = []
        plans = [(each, contextlib.nullcontext()) for each in settings]
        for setting, planner in plans + [("cost", _drawn(f"{draw} {sql}")) for draw in range(draws)]:
            with planner, self.connections[setting].execute(sql, parameters) as cursor:
                found = _answer(cursor, sql)
                self.sent += [step.query for step in cursor.report.steps if step.source]
                steps = "\n".join(f"{step.name} {step.source}: {step.query}" for step in cursor.report.steps)
            assert found == expected, f"{sql}\nunder {setting}:\n{steps}\n{found}\n{expected}"

    def has_rows(self, sql: str) -> bool:
        """Whether DuckDB runs the query, and its answer could show a mistake."""
        with contextlib.suppress(duckdb.Error):
            return len(set(map(repr, self.reference.execute(sql).fetchall()))) > 1
        return False

    def close(self) -> None:
        for connection in (self.reference, *self.connections.values()):
            connection.close()


def _answer(cursor: Any, sql: str) -> Answer:
    columns = [(name, str(type_)) for name, type_, *_ in cursor.description]
    rows = [repr(tuple(map(_rounded, row))) for row in cursor.fetchall()]
    return Answer(columns, rows if _is_ordered(sql) else Counter(rows))


def _rounded(value: object) -> object:
    """The rounding of a floating-point sum depends on the plan, and so does the sign of one that is zero."""
    return float(f"{value:.12g}") + 0 if isinstance(value, float) else value


@functools.cache
def _is_ordered(sql: str) -> bool:
    with contextlib.suppress(syntax.NotAQuery):
        return syntax.modifier(syntax.parse(sql), "ORDER") is not None
    return False


@contextlib.contextmanager
def _drawn(seed: str) -> Iterator[None]:
    """On so few rows, little pays. This planner makes any legal choice, and sends every key that it may."""
    chance = random.Random(seed)

    def any_schedule(placer: Placer, scheduler: Scheduler) -> Schedule:
        made: dict[object, bool] = {}
        placement = placer.place(lambda choice: made.setdefault(choice, chance.random() < 0.65))
        links, plain = scheduler._linker.links(placement), scheduler.schedule(placement, with_keys=False).stages
        stages: dict[Part, Stage] = {}
        for part in chance.sample(list(plain), len(plain)):
            transfers = (scheduler._transfer(link, plain) for link in links[part] if link.waits <= stages.keys())
            stages[part] = replace(plain[part], transfers=tuple(transfers))
        return Schedule(placement, stages)

    with mock.patch.object(planning, "cheapest", any_schedule):
        yield
