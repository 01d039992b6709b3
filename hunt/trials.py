"""Runs a query in Plait and in the oracle, and judges the two answers."""

import contextlib
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb

import plait
from hunt import loading
from hunt.federations import Federation
from hunt.parameters import parameters
from hunt.sharing import Fetched, SamePlan, Shared
from hunt.trees import CUT, ORDER, ROUNDED, Node
from hunt.ways import Way

_TIMEOUT_SECONDS = 60
_TOLERANCE = 1e-12
_OVERFLOW = re.compile(r"overflow|out of range|Could not cast value|Casting value .* failed", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    columns: list[tuple[str, str]]
    rows: list[tuple[Any, ...]]

    def texts(self, *, is_ordered: bool = False) -> list[str]:
        """As text, since Python takes 1 for 1.0 and for True, and NaN for no number."""
        texts = list(map(repr, self.rows))
        return texts if is_ordered else sorted(texts)


@dataclass(frozen=True)
class Agreed:
    is_empty: bool


@dataclass(frozen=True)
class Skipped:
    """The promise allows what happened, so the query shows neither a right answer nor a wrong one."""

    reason: str


@dataclass(frozen=True)
class Failed:
    way: Way
    symptom: str
    """Of few words, which must stay the same while the case shrinks."""
    detail: str


Verdict = Agreed | Skipped | Failed


@contextlib.contextmanager
def opened(federation: Federation, servers: loading.Servers) -> Iterator["Trials"]:
    with (
        loading.oracle(federation) as oracle,
        loading.loaded(federation, oracle, servers) as file,
        plait.connect(file, timeout=_TIMEOUT_SECONDS) as connection,
    ):
        yield Trials(oracle, connection)


class Trials:
    """On one loaded federation."""

    def __init__(self, oracle: duckdb.DuckDBPyConnection, connection: plait.Connection) -> None:
        self._oracle, self._connection = oracle, connection
        self._fetched: Fetched = {}

    def expected(self, query: Node | str) -> Answer | Skipped:
        try:
            return _answer(self._oracle.execute(sql := str(query), parameters(sql)))
        except (duckdb.DataError, duckdb.InvalidInputException):
            return Skipped("an expression fails in DuckDB")
        except duckdb.Error:
            return Skipped("DuckDB refuses the query")

    def judge(self, query: Node, ways: Sequence[Way], expected: Answer | Skipped | None = None) -> Verdict:
        """A query agrees only if it does in every way. `expected` saves asking the oracle again."""
        expected = expected or self.expected(query)
        if isinstance(expected, Skipped):
            return expected
        verdict: Verdict = Agreed(is_empty=not expected.rows)
        with (shared := Shared(self._fetched)).patched():
            for way in ways:
                shared.encoding = way.encoding
                found = self._judge(query, expected, way)
                if isinstance(found, Failed):
                    return found
                verdict = found or verdict
        return verdict

    def _judge(self, query: Node, expected: Answer, way: Way) -> Skipped | Failed | None:
        catalog = self._connection._pipeline.catalog
        catalog.settings = replace(catalog.settings, pushdown=way.pushdown)
        try:
            with way.forced(), warnings.catch_warnings():
                # Plait warns where it has noticed a fault of its own, and has fetched whole tables instead.
                warnings.simplefilter("error", plait.Warning)
                with self._connection.execute(sql := str(query), parameters(sql)) as cursor:
                    found = _answer(cursor)
        except SamePlan:
            return None
        except Exception as error:
            if isinstance(error, plait.DataError) and _OVERFLOW.search(str(error)):
                return Skipped("an expression overflows in Plait alone, as it may on a discarded row")
            return Failed(way, type(error).__name__, str(error))
        if found.columns != expected.columns:
            return Failed(way, "wrong columns", f"{found.columns} in place of {expected.columns}")
        if query.has(CUT) and (uncut := self.expected(query.without(CUT))) != expected:
            if isinstance(uncut, Skipped):
                return uncut
            is_among = Counter(_loosely(found.rows)) <= Counter(_loosely(uncut.rows))
            if is_among and len(found.rows) == len(expected.rows):
                return Skipped("a LIMIT without a total order kept a right number of right rows")
        elif found.texts(is_ordered=query.has(ORDER)) == expected.texts(is_ordered=query.has(ORDER)):
            return None
        if reason := allowance(query, found, expected) or self._doubt(query, found):
            return Skipped(reason)
        steps = "".join(f"\n{step.name} {step.source or 'here'}: {step.query}" for step in cursor.report.steps)
        return Failed(way, "wrong rows", _difference(found, expected) + steps)

    def _doubt(self, query: Node, found: Answer) -> str | None:
        self._oracle.execute("PRAGMA disable_optimizer")
        plain = self.expected(query)
        self._oracle.execute("PRAGMA enable_optimizer")
        is_ordered = query.has(ORDER)
        if isinstance(plain, Answer) and plain.texts(is_ordered=is_ordered) == found.texts(is_ordered=is_ordered):
            return "DuckDB gives Plait's answer only without its optimizer"
        return None


def allowance(query: Node, found: Answer, expected: Answer) -> str | None:
    """Why the promise allows two answers to differ as they do, if it does."""
    ours, theirs = _loosely(found.rows), _loosely(expected.rows)
    if ours == theirs or (not query.has(ORDER) and sorted(ours) == sorted(theirs)):
        return "0.0 and -0.0 are equal, and either stands for both"
    if query.has(ROUNDED) and len(ours) == len(theirs):
        # The sum is the last column, and the others are its group's key.
        pairs = zip(*(sorted(each.rows, key=lambda row: repr(row[:-1])) for each in (found, expected)), strict=True)
        if all(row[:-1] == other[:-1] and _is_close(row[-1], other[-1]) for row, other in pairs):
            return "a floating-point sum is rounded differently"
    return None


def _answer(cursor: Any) -> Answer:
    return Answer([(name, str(type_)) for name, type_, *_ in cursor.description], cursor.fetchall())


def _loosely(rows: list[tuple[Any, ...]]) -> list[str]:
    return [repr(tuple(value + 0 if isinstance(value, float) else value for value in row)) for row in rows]


def _is_close(ours: float | None, theirs: float | None) -> bool:
    return ours is theirs if ours is None or theirs is None else math.isclose(ours, theirs, rel_tol=_TOLERANCE)


def _difference(found: Answer, expected: Answer) -> str:
    ours, theirs = Counter(found.texts()), Counter(expected.texts())
    if ours == theirs:
        return f"in the order {found.rows[:10]}, not {expected.rows[:10]}"
    return f"missing {list((theirs - ours).elements())[:10]}, surplus {list((ours - theirs).elements())[:10]}"
