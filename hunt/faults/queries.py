"""The tables that every victim holds, the queries on them, and the right answers."""

import functools
from collections import Counter
from typing import Any

import duckdb

from testbed.tables import Table

ROWS = [(n, f"row {n}") for n in range(1, 2001)]
TABLES = [Table(name, {"n": "INT", "s": "VARCHAR(12)"}, ROWS, key="n", nullable=["s"]) for name in "tu"]
"""Faults change `t` alone."""
PADDING = 6000
"""The view `wide` shows `u` with this many more characters in each `s`."""

SHORT = (
    "SELECT a.n, b.s FROM {victim}.t AS a JOIN {other}.t AS b USING (n) WHERE a.s LIKE '%3' AND a.n < 900",
    "SELECT a.n, b.s FROM {other}.t AS a JOIN {victim}.t AS b USING (n) WHERE a.s LIKE '%3' AND a.n < 900",
    "SELECT n, s FROM {victim}.t UNION ALL SELECT n, s FROM {other}.t",
    "SELECT n, s FROM (SELECT n, s FROM {victim}.t INTERSECT SELECT n, s FROM {other}.t) "
    "JOIN (SELECT n, s FROM {other}.u EXCEPT SELECT n, s FROM {victim}.u WHERE n > 9) USING (n, s)",
    "SELECT sum(n), count(s) FROM {victim}.t WHERE n > 2",
)
"""In order: keys from the victim, keys to it, two streams, two fetches from each source, and a single statement."""
LONG = (
    "SELECT n, s FROM {victim}.wide UNION ALL SELECT n, s FROM {other}.t",
    "SELECT a.s, b.s FROM {victim}.wide AS a FULL JOIN {other}.t AS b USING (n)",
)
"""One result is streamed and one is stored. Both exceed the sockets' buffers, so a fault finds the server sending."""
SPILLING = ("SELECT count(DISTINCT repeat(s, 250) || range) FROM {victim}.t, range(40)",)
"""This query builds a hash table of 150 MB, which must spill to disk."""


@functools.cache
def answer(query: str, change: str) -> Counter[tuple[Any, ...]] | None:
    """DuckDB's answer after the statements of `change`. None if DuckDB then refuses the query."""
    with duckdb.connect(config={"threads": 1}) as database:
        for schema in ("other", "victim"):
            database.execute(
                f"CREATE SCHEMA {schema}; USE {schema}; "
                f"CREATE TABLE t AS SELECT n, 'row ' || n AS s FROM generate_series(1, {len(ROWS)}) AS numbers(n); "
                f"CREATE TABLE u AS FROM t; CREATE VIEW wide AS SELECT n, s || repeat('x', {PADDING}) AS s FROM u"
            )
        database.execute(change)
        try:
            return Counter(database.execute(query.format(victim="victim", other="other")).fetchall())
        except duckdb.BinderException:
            return None
