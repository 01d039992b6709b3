"""Queries through `plait.connect` in this process, beside the same through psycopg and PyMySQL."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import sqlalchemy as sa

import plait
from bench.latency.setting import LAYOUT, Setting
from bench.latency.timing import Line, Trial, medians, same_rows

_STYLES = ("parameter", "literal")
_THREADS = 16
_LINE_COLUMNS, _PART_COLUMNS = ("l_linenumber", "l_quantity", "l_extendedprice"), ("p_name", "p_retailprice")


class _Drivers:
    """One session on each server."""

    def __init__(self, setting: Setting, stack: ExitStack) -> None:
        self.postgresql = stack.enter_context(setting.servers.postgresql.connect(f"{LAYOUT}_pg"))
        self._mariadb = stack.enter_context(setting.servers.mariadb.connect(f"{LAYOUT}_my")).cursor()

    def ask(self, sql: str, values: Sequence[int]) -> list[Any]:
        return self.postgresql.execute(sql.replace("?", "%s"), values).fetchall()

    def join(self, of_lines: Sequence[str], of_parts: Sequence[str], order: int) -> list[Any]:
        lines = self.ask(f"SELECT l_partkey, {', '.join(of_lines)} FROM lineitem WHERE l_orderkey = ?", [order])
        wanted = [line[0] for line in lines]
        self._mariadb.execute(f"SELECT p_partkey, {', '.join(of_parts)} FROM part WHERE p_partkey IN %s", [wanted])
        parts = {part[0]: part[1:] for part in self._mariadb.fetchall()}
        return [line[1:] + parts[line[0]] for line in lines]


@contextmanager
def _opened(setting: Setting) -> Iterator[tuple[plait.Connection, _Drivers]]:
    with ExitStack() as stack:
        yield stack.enter_context(plait.connect(sources=setting.urls)), _Drivers(setting, stack)


def _with_literals(sql: str, values: Sequence[int]) -> str:
    return sql.replace("?", "%d") % tuple(values)


def _call(connection: plait.Connection, style: str, sql: str, values: Sequence[int]) -> Callable[[], list[Any]]:
    arguments = (sql, values) if style == "parameter" else (_with_literals(sql, values),)
    return lambda: connection.execute(*arguments).fetchall()


def _check(setting: Setting, sql: str, values: Sequence[int]) -> Callable[[list[Any]], bool]:
    return lambda rows: same_rows(rows, setting.reference.execute(_with_literals(sql, values)).fetchall())


def _in_postgresql(
    setting: Setting, draw: Callable[[], tuple[str, list[int]]], samples: int, untimed: int
) -> dict[str, float]:
    """Times statements that PostgreSQL can answer alone. `draw` gives the next one, with its values."""
    with _opened(setting) as (connection, drivers):
        for table in ("customer", "orders"):
            connection.execute(f"SELECT * FROM {table} LIMIT 1").fetchall()

        def trial(way: str) -> Trial:
            sql, values = draw()
            run = partial(drivers.ask, sql, values) if way == "drivers" else _call(connection, way, sql, values)
            return Trial(run, _check(setting, sql, values))

        return medians({way: partial(trial, way) for way in ("drivers", *_STYLES)}, setting.samples(samples), untimed)


def _lines(name: str, seconds: dict[str, float], kind: Any, target: float | None = None) -> list[Line]:
    return [Line(f"{name}, {style}", seconds[style], seconds["drivers"], kind, target) for style in _STYLES]


def lookup(setting: Setting) -> list[Line]:
    sql, keys = "SELECT * FROM customer WHERE c_custkey = ?", setting.keys("customer", "c_custkey")
    return _lines("A look-up by key", _in_postgresql(setting, lambda: (sql, [next(keys)]), 300, 20), "added", 0.5)


def aggregate(setting: Setting) -> list[Line]:
    sql = "SELECT count(*), sum(o_totalprice) FROM orders WHERE o_custkey = ?"
    keys = setting.keys("orders", "o_custkey")
    seconds = _in_postgresql(setting, lambda: (sql, [next(keys)]), 200, 20)
    return _lines("One customer's count and sum", seconds, "added", 1)


def union(setting: Setting) -> Iterator[Line]:
    """Each statement has one branch more than the last, so that no plan is used twice."""
    keys, sizes = setting.keys("orders", "o_custkey"), itertools.count(500)

    def draw(branch: str) -> tuple[str, list[int]]:
        values = list(itertools.islice(keys, next(sizes)))
        return " UNION ALL ".join([branch] * len(values)), values

    for name, branch in (
        ("look-ups", "SELECT c_custkey, c_name FROM customer WHERE c_custkey = ?"),
        ("aggregates", "SELECT count(*), sum(o_totalprice) FROM orders WHERE o_custkey = ?"),
    ):
        yield from _lines(f"A UNION ALL of 500 {name}", _in_postgresql(setting, partial(draw, branch), 3, 0), "total")


def in_list(setting: Setting) -> list[Line]:
    """Each list is one value longer than the last, so that no plan is used twice."""
    keys, sizes = setting.keys("orders", "o_orderkey"), itertools.count(10_000)

    def draw() -> tuple[str, list[int]]:
        values = list(itertools.islice(keys, next(sizes)))
        return (
            f"SELECT o_orderkey, o_totalprice FROM orders WHERE o_orderkey IN ({', '.join('?' * len(values))})",
            values,
        )

    return _lines("An IN list of 10,000", _in_postgresql(setting, draw, 5, 0), "total")


def _join_sql(of_lines: Sequence[str], of_parts: Sequence[str]) -> str:
    columns = ", ".join([*of_lines, *of_parts])
    return f"SELECT {columns} FROM lineitem JOIN part ON p_partkey = l_partkey WHERE l_orderkey = ?"


def _joins(setting: Setting, shapes: Iterator[tuple[Sequence[str], Sequence[str]]], samples: int) -> dict[str, float]:
    """Times the join of one order's lines with their parts. `shapes` gives the columns of the two tables each time."""
    keys = setting.keys("orders", "o_orderkey")
    with _opened(setting) as (connection, drivers):

        def trial(way: str) -> Trial:
            shape, key = next(shapes), next(keys)
            sql = _join_sql(*shape)
            run = partial(drivers.join, *shape, key) if way == "drivers" else _call(connection, way, sql, [key])
            return Trial(run, _check(setting, sql, [key]))

        return medians({way: partial(trial, way) for way in ("drivers", *_STYLES)}, setting.samples(samples), 10)


def join(setting: Setting) -> list[Line]:
    seconds = _joins(setting, itertools.repeat((_LINE_COLUMNS, _PART_COLUMNS)), 150)
    return _lines("A small two-source join", seconds, "added", 4)


def new_join(setting: Setting) -> list[Line]:
    """No two of these queries select the same set of columns. The untimed ones teach the engine the schemas."""
    tables = setting.servers.data.tables
    of_lines = [name for name in tables["lineitem"].columns if name not in ("l_orderkey", "l_partkey")]
    of_parts = [name for name in tables["part"].columns if name != "p_partkey"]
    shapes = list(itertools.product(itertools.combinations(of_lines, 3), itertools.combinations(of_parts, 2)))
    random.Random(0).shuffle(shapes)
    return _lines("The join in a new shape", _joins(setting, iter(shapes), 80), "added", 12)


def threads(setting: Setting) -> Iterator[Line]:
    sql, keys, count = _join_sql(_LINE_COLUMNS, _PART_COLUMNS), setting.keys("orders", "o_orderkey"), 10 * _THREADS
    with ExitStack() as stack:
        if hasattr(plait, "Engine"):
            engine = stack.enter_context(plait.Engine(sources=setting.urls))
            connections = [engine.connect() for _ in range(_THREADS)]
        else:
            # In a checkout from before `Engine`, threads share a connection.
            connections = [stack.enter_context(plait.connect(sources=setting.urls))] * _THREADS
        drivers = [_Drivers(setting, stack) for _ in range(_THREADS)]
        pool = stack.enter_context(ThreadPoolExecutor(_THREADS))

        def call(way: str, thread: int, key: int) -> Callable[[], list[Any]]:
            if way == "drivers":
                return partial(drivers[thread].join, _LINE_COLUMNS, _PART_COLUMNS, key)
            return _call(connections[thread], way, sql, [key])

        def trial(way: str, width: int) -> Trial:
            shares = [list(itertools.islice(keys, count // width)) for _ in range(width)]
            calls = [[call(way, thread, key) for key in share] for thread, share in enumerate(shares)]
            checks = [_check(setting, sql, [key]) for share in shares for key in share]
            return Trial(
                lambda: list(itertools.chain(*pool.map(lambda own: [each() for each in own], calls))),
                lambda answers: all(check(rows) for check, rows in zip(checks, answers, strict=True)),
            )

        for way in (*_STYLES, "drivers"):
            ways = {"many": partial(trial, way, _THREADS), "one": partial(trial, way, 1)}
            rates = [count / each for each in medians(ways, setting.samples(3), 1).values()]
            yield Line(
                f"The join, {_THREADS} threads against one, {way}", *rates, "rate", 1.3 if way in _STYLES else None
            )


def rows(setting: Setting) -> list[Line]:
    """Iterates over nearly all of `orders`."""
    select, least = "SELECT * FROM orders WHERE o_orderkey >", itertools.count()
    with _opened(setting) as (connection, drivers), ExitStack() as stack:
        engines = {
            "Plait in SQLAlchemy": sa.create_engine("plait://", connect_args={"sources": setting.urls}),
            "psycopg in SQLAlchemy": sa.create_engine(setting.urls["pg"].replace(":", "+psycopg:", 1)),
        }
        results = {
            "psycopg": lambda key: drivers.postgresql.execute(f"{select} %s", [key]),
            "Plait": lambda key: connection.execute(f"{select} ?", [key]),
        }
        for name, engine in engines.items():
            stack.callback(engine.dispose)
            execute = stack.enter_context(engine.connect()).execute
            results[name] = lambda key, execute=execute: execute(sa.text(f"{select} :key"), {"key": key})
        for result in results.values():
            result(2**31 - 1).fetchall()

        def trial(way: str) -> Trial:
            key = next(least)

            def run() -> list[Any]:
                with closing(results[way](key)) as result:
                    return [row for row in result]  # noqa: C416

            return Trial(run, _check(setting, f"{select} ?", [key]))

        seconds = medians({way: partial(trial, way) for way in results}, setting.samples(3))
    pairs = [("Plait", "psycopg"), ("Plait in SQLAlchemy", "psycopg"), ("Plait in SQLAlchemy", "psycopg in SQLAlchemy")]
    return [Line(f"Rows: {ours} against {peer}", seconds[ours], seconds[peer], "ratio", 1.5) for ours, peer in pairs]
