"""Runs a query in Plait and in the oracle, and judges the two answers."""

import contextlib
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb

import plait
from hunt import loading
from hunt.allowances import allowance, evaluations, loosely, tried, widened
from hunt.federations import Federation
from hunt.parameters import statement
from hunt.sharing import Fetched, SamePlan, Shared
from hunt.trees import CUT, ORDER, Node
from hunt.ways import Way, without_optimizer

TIMEOUT_SECONDS = 60
_BAD_VALUE = re.compile(
    "overflow|out of range|Could not cast value|Casting value .* failed|A value computed from .* does not fit"
    "|Like pattern must not end with escape|Unimplemented type for cast|Invalid byte encountered"
    "|Invalid hex escape|Could not convert string|invalid (date|timestamp) field format|Failed to cast",
    re.IGNORECASE,
)
"""The errors that an expression raises only for some rows, in DuckDB's words and in Plait's."""


@dataclass(frozen=True)
class Answer:
    columns: list[tuple[str, str]]
    rows: list[tuple[Any, ...]]

    def texts(self, *, is_ordered: bool = False) -> list[str]:
        """The rows as text, since Python finds 1 equal to 1.0 and to True, and NaN unequal to itself."""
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
    """A few words for the kind of failure. They must stay the same while the case shrinks."""
    detail: str


Verdict = Agreed | Skipped | Failed

FAILS = Skipped("an expression fails in both")
_INVALID = Skipped("both refuse the query")
_BEYOND_DUCKDB = Skipped("DuckDB cannot run the query")
_BEYOND_OPTIMIZER = Skipped("DuckDB's optimizer fails on the rewritten query, which is right without it")
_STUMBLED = "DuckDB failed on the rewritten query"


@contextlib.contextmanager
def opened(federation: Federation, servers: loading.Servers) -> Iterator["Trials"]:
    with (
        loading.oracle(federation) as oracle,
        loading.loaded(federation, oracle, servers) as file,
        plait.connect(file, timeout=TIMEOUT_SECONDS) as connection,
    ):
        yield Trials(oracle, connection)


class Trials:
    """Runs and judges queries on one loaded federation."""

    def __init__(self, oracle: duckdb.DuckDBPyConnection, connection: plait.Connection) -> None:
        self.oracle, self.connection = oracle, connection
        self._fetched = Fetched()
        self._steps = ""
        self.outcome: Answer | type[Exception] | None = None
        self.reused_plan = False
        """These three describe the last run."""

    def expected(self, query: Node | str) -> Answer | Skipped:
        try:
            return _answer(self.oracle.execute(*statement(str(query))))
        except (duckdb.DataError, duckdb.InvalidInputException):
            return FAILS
        except (duckdb.BinderException, duckdb.CatalogException):
            return _INVALID
        except duckdb.FatalException:
            raise  # The oracle is broken, and every later query would be skipped.
        except duckdb.Error:
            return _BEYOND_DUCKDB

    def run(self, sql: str, way: Way) -> Answer:
        catalog = self.connection._runner.catalog
        catalog.settings = replace(catalog.settings, pushdown=way.pushdown)
        self.reused_plan = False
        with way.forced(), warnings.catch_warnings():
            # Plait warns where it has noticed a fault of its own, and has fetched whole tables instead.
            warnings.simplefilter("error", plait.Warning)
            try:
                with self.connection.execute(*statement(sql)) as cursor:
                    self.outcome = found = _answer(cursor)
            except Exception as error:
                self.outcome = type(error)
                raise
        self.reused_plan = cursor.report.reused_plan
        self._steps = "".join(f"\n{step.name} {step.source or 'here'}: {step.query}" for step in cursor.report.steps)
        return found

    def judge(self, query: Node, ways: Sequence[Way], expected: Answer | Skipped | None = None) -> Verdict:
        """A query agrees only if it agrees in each of the ways. Passing `expected` saves asking the oracle again."""
        expected = expected or self.expected(query)
        if expected == _BEYOND_DUCKDB:
            return _BEYOND_DUCKDB
        skipped, shared = None, Shared(self._fetched)
        with (
            shared.patched() if all(way.is_shared and not way.keeps_plan for way in ways) else contextlib.nullcontext()
        ):
            for way in ways[:1] if expected == _INVALID else ways:
                shared.encoding = way.encoding
                found = self._judge(query, expected, way)
                if isinstance(found, Failed) and _STUMBLED in found.detail:
                    shared.forget_plans()
                    with without_optimizer():
                        found = self._judge(query, expected, way) or _BEYOND_OPTIMIZER
                if isinstance(found, Failed):
                    return found
                skipped = skipped or found
        return skipped or (Agreed(is_empty=not expected.rows) if isinstance(expected, Answer) else expected)

    def _judge(self, query: Node, expected: Answer | Skipped, way: Way) -> Skipped | Failed | None:
        try:
            found = self.run(str(query), way)
        except SamePlan:
            return None
        except Exception as error:
            is_refused = isinstance(error, plait.DataError | plait.ProgrammingError)
            if is_refused and isinstance(expected, Skipped):
                return None
            if is_refused and _BAD_VALUE.search(str(error)) and self._can_fail(query):
                return Skipped("an expression fails in Plait alone, and in DuckDB on a row that the query discards")
            if isinstance(error, plait.InternalError) and self._meets_bug(str(query)):
                return Skipped("DuckDB meets a bug of its own in Plait, and in the oracle without its optimizer")
            return Failed(way, type(error).__name__, str(error))
        if expected == _INVALID:
            return Failed(way, "no error", self._steps)
        if isinstance(expected, Skipped) and self.reused_plan and self._fails_in_new_plan(str(query), way):
            return Failed(way, "no error", f"DuckDB and a new plan both fail.{self._steps}")
        if isinstance(expected, Skipped):
            return self._judge_without_overflow(query, found, way)
        return self._compare(query, found, expected, way)

    def _fails_in_new_plan(self, sql: str, way: Way) -> bool:
        try:
            with way.forced():
                self.connection.explain(*statement(sql), analyze=True)
        except plait.Error:
            return True
        return False

    def _judge_without_overflow(self, query: Node, found: Answer, way: Way) -> Skipped | Failed:
        verdict: Skipped | Failed = Skipped("an expression fails in DuckDB alone, even under TRY")
        for variant, how in ((tried(query), "under TRY"), (tried(widened(query)), "of wider numbers")):
            if isinstance(lenient := self.expected(variant), Skipped):
                break
            compared = self._compare(variant, found, replace(lenient, columns=found.columns), way)
            verdict = compared or Skipped(f"an expression fails in DuckDB alone, and Plait's answer is that {how}")
            if isinstance(verdict, Skipped):
                break
        return verdict

    def _compare(self, query: Node, found: Answer, expected: Answer, way: Way) -> Skipped | Failed | None:
        if found.columns != expected.columns:
            return Failed(way, "wrong columns", f"{found.columns} in place of {expected.columns}")
        if isinstance(verdict := self._compare_rows(query, found, expected, way), Failed):
            with self._unoptimized():
                plain = self.expected(query)
                if isinstance(plain, Answer) and not isinstance(self._compare_rows(query, found, plain, way), Failed):
                    return Skipped("DuckDB gives Plait's answer only without its optimizer")
        return verdict

    def _compare_rows(self, query: Node, found: Answer, expected: Answer, way: Way) -> Skipped | Failed | None:
        if query.has(CUT) and len(found.rows) == len(expected.rows):
            if isinstance(uncut := self.expected(tried(query.without(CUT))), Skipped):
                return Skipped("a LIMIT without a total order kept a right number of rows")
            if len(uncut.rows) > len(found.rows) and Counter(loosely(found.rows)) <= Counter(loosely(uncut.rows)):
                return Skipped("a LIMIT without a total order kept a right number of right rows")
        if _are_equal(query, found, expected):
            return None
        if reason := allowance(query, found.rows, expected.rows):
            return Skipped(reason)
        return Failed(way, "wrong rows", _difference(found, expected) + self._steps)

    def _can_fail(self, query: Node) -> bool:
        """Whether one of the query's own expressions fails in DuckDB, and not only a rewritten form of it."""
        with self._unoptimized():
            failures = map(self._failure, itertools.chain([str(query)], evaluations(query)))
            return any(_BAD_VALUE.search(str(each)) for each in failures)

    def _meets_bug(self, sql: str) -> bool:
        """Whether the oracle meets a bug without its optimizer, which may use statistics to avoid the faulty code."""
        with self._unoptimized():
            return isinstance(self._failure(sql), duckdb.InternalException)

    def _failure(self, sql: str) -> duckdb.Error | None:
        try:
            self.oracle.execute(*statement(sql)).fetchall()
        except duckdb.Error as error:
            return error
        return None

    @contextlib.contextmanager
    def _unoptimized(self) -> Iterator[None]:
        self.oracle.execute("PRAGMA disable_optimizer")
        yield
        self.oracle.execute("PRAGMA enable_optimizer")


def _answer(cursor: Any) -> Answer:
    return Answer([(name, str(type_)) for name, type_, *_ in cursor.description], cursor.fetchall())


def _are_equal(query: Node, found: Answer, expected: Answer) -> bool:
    return found.texts(is_ordered=query.has(ORDER)) == expected.texts(is_ordered=query.has(ORDER))


def _difference(found: Answer, expected: Answer) -> str:
    ours, theirs = Counter(found.texts()), Counter(expected.texts())
    if ours == theirs:
        return f"in the order {found.rows[:10]}, not {expected.rows[:10]}"
    return f"missing {list((theirs - ours).elements())[:10]}, surplus {list((ours - theirs).elements())[:10]}"
