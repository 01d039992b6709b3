"""Compares Plait with one DuckDB database that holds all the tables, under every way of planning."""

import contextlib
import functools
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb

import plait
from hunt.ways import SETTINGS, Way
from plait.sql import syntax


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
        drawn = (Way(draw=zlib.crc32(sql.encode()) + number) for number in range(draws))
        for way in (*map(Way, settings), *drawn):
            with way.forced(), self.connections[way.pushdown].execute(sql, parameters) as cursor:
                found = _answer(cursor, sql)
                self.sent += [step.query for step in cursor.report.steps if step.source]
                steps = "\n".join(f"{step.name} {step.source}: {step.query}" for step in cursor.report.steps)
            assert found == expected, f"{sql}\nunder {way}:\n{steps}\n{found}\n{expected}"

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
        return bool(syntax.parse(sql).order_by)
    return False
