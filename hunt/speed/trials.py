"""Times a query's default plan against the copy of its tables, and checks its answer."""

import contextlib
import itertools
import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import duckdb

import plait
from hunt import loading
from hunt.federations import Federation
from hunt.speed.federations import ROWS, federation
from hunt.speed.queries import query
from hunt.ways import without_learning

SEEDS_PER_FEDERATION = 40
_FACTOR, _GRACE_SECONDS = 2, 0.2
_ROUNDS = 3
_FIRST_PATIENCE_SECONDS, _COPY_PATIENCE_SECONDS = 1, 60


@dataclass(frozen=True)
class Timing:
    """The best times of the default plan and of the copy."""

    default: float
    """The default plan's time, which is infinite if every run was cut short."""
    copy: float = 0
    """The copy's time, which is zero if the default plan was so quick that the copy was not timed."""

    @property
    def allowed(self) -> float:
        return _FACTOR * self.copy + _GRACE_SECONDS

    @property
    def is_slow(self) -> bool:
        return self.default > self.allowed


@dataclass(frozen=True)
class Finding:
    seed: int
    federation: Federation
    sql: str
    timing: Timing | None
    """This is None after an error or a wrong answer."""
    detail: str = ""
    """The error, or the plan of a slow query."""


class WrongAnswer(Exception):
    pass


def timing(measure: Callable[[str, float], float]) -> Timing:
    """`measure` takes a value of `pushdown` and the seconds after which to give up, and returns the seconds taken.

    Other work on the machine can only add time, so a plan that seems slow is measured again, as is the copy.
    """
    best, copies = Timing(measure("cost", _FIRST_PATIENCE_SECONDS)), []
    while best.is_slow and len(copies) < _ROUNDS:
        copies.append(measure("copy", _COPY_PATIENCE_SECONDS))
        best = replace(best, copy=min(copies))
        if best.is_slow:
            best = replace(best, default=min(best.default, measure("cost", 2 * best.allowed)))
    return best


def search(seeds: Iterable[int], kinds: Sequence[str], servers: loading.Servers, rows: int = ROWS) -> Iterator[Finding]:
    for number, own in itertools.groupby(seeds, lambda seed: seed // SEEDS_PER_FEDERATION):
        with opened(federation(number, kinds, rows), servers) as trials:
            for seed in own:
                yield trials.judge(seed, query(seed, trials.federation, trials.oracle))


@contextlib.contextmanager
def opened(drawn: Federation, servers: loading.Servers) -> Iterator["Trials"]:
    with (
        loading.oracle(drawn) as oracle,
        loading.loaded(drawn, oracle, servers) as file,
        plait.connect(file) as connection,
        without_learning(),
    ):
        for table in drawn.tables:
            connection.execute(f"FROM {table.name} LIMIT 1").fetchall()
        yield Trials(drawn, oracle, connection)


class Trials:
    """Times queries on one loaded federation, whose sources Plait has already connected to and described."""

    def __init__(self, drawn: Federation, oracle: duckdb.DuckDBPyConnection, connection: plait.Connection) -> None:
        self.federation, self.oracle, self._connection = drawn, oracle, connection

    def judge(self, seed: int, sql: str) -> Finding:
        expected = _digest(self.oracle.sql(sql))
        try:
            found = timing(lambda pushdown, patience: self._measure(sql, expected, pushdown, patience))
        except (plait.Error, plait.Warning, WrongAnswer) as error:
            return Finding(seed, self.federation, sql, None, f"{type(error).__name__}: {error}")
        self._start_afresh("cost")
        return Finding(seed, self.federation, sql, found, str(self._connection.explain(sql)) if found.is_slow else "")

    def _start_afresh(self, pushdown: str) -> None:
        """Makes Plait forget its estimates, since a plan's time must include asking for them."""
        catalog = self._connection._runner.catalog
        catalog.settings = replace(catalog.settings, pushdown=pushdown)
        for source in catalog.sources:
            source.estimates.clear()

    def _measure(self, sql: str, expected: object, pushdown: str, patience: float) -> float:
        self._start_afresh(pushdown)
        alarm, began = threading.Timer(patience, self._connection.cancel), time.perf_counter()
        alarm.start()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", plait.Warning)
                with self._connection.execute(sql) as cursor:
                    rows = cursor.fetch_arrow_table()
            seconds = time.perf_counter() - began
        except plait.OperationalError:
            if time.perf_counter() - began < patience or pushdown == "copy":
                raise
            return math.inf
        finally:
            alarm.cancel()
            alarm.join()
        if (found := _digest(self.oracle.from_arrow(rows))) != expected:
            raise WrongAnswer(f"under {pushdown!r}, the count and checksum of the rows are {found}, not {expected}")
        return seconds


def _digest(rows: duckdb.DuckDBPyRelation) -> object:
    """The number of rows, and a checksum of their texts that does not depend on their order."""
    texts = ", ".join(f"CAST(#{place} AS VARCHAR)" for place in range(1, len(rows.columns) + 1))
    return rows.project(f"hash({texts}) AS digest").aggregate("count(*), sum(digest)").fetchall()
