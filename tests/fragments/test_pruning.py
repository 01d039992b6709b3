"""Seeded random fragments and queries, against one DuckDB database that holds the same rows whole."""

import os
import random
from collections import Counter

import duckdb
import pytest

import plait
from tests.federations import asked, fragment, write

COLUMNS = {"k": "INTEGER", "x": "DOUBLE", "s": "VARCHAR", "day": "DATE", "price": "DECIMAL(6,2)", "flag": "BOOLEAN"}
VALUES = {
    "k": ["-7", "-1", "0", "1", "2", "3", "4", "9", "10", "11"],
    "x": ["-1.5", "0.0", "0.1", "2.5", "'NaN'::DOUBLE", "'inf'::DOUBLE"],
    "s": ["''", "'A'", "'a'", "'a '", "'ab'", "'b'", "'é'"],
    "day": ["DATE '2019-12-31'", "DATE '2020-01-01'", "DATE '2020-12-31'", "DATE '2021-06-01'", "DATE 'infinity'"],
    "price": ["-0.01", "0", "1.5", "1.50", "10"],
    "flag": ["true", "false"],
}
SHAPES = [
    "SELECT * FROM a WHERE {a}",
    "SELECT site, count(*), sum(price), min(s), avg(k) FROM a WHERE {a} GROUP BY site",
    "SELECT count(*), count(DISTINCT k), max(day) FROM a WHERE {a}",
    "SELECT DISTINCT site, k % 2 FROM a WHERE {a}",
    "SELECT k, s FROM a WHERE {a} ORDER BY k DESC, s LIMIT 4",
    "SELECT a.k, b.site, count(*) FROM a JOIN b ON a.{key} = b.{key} WHERE {a} GROUP BY ALL",
    "SELECT a.s, b.price FROM a JOIN b ON a.site = b.site AND a.k = b.k WHERE {a} AND {b}",
    "SELECT a.k, b.site, b.s FROM a LEFT JOIN b ON a.{key} = b.{key} AND {b} WHERE {a}",
    "SELECT a.k, b.site FROM a LEFT JOIN b ON a.site = b.site AND a.s = b.s AND {b}",
    "SELECT k, s FROM a WHERE NOT EXISTS (FROM b WHERE a.{key} = b.{key} AND {b})",
    "SELECT k FROM a WHERE price >= (SELECT max(price) FROM b WHERE a.site = b.site AND {b})",
    "SELECT k, s FROM a WHERE {key} IN (SELECT {key} FROM plain.whole AS b WHERE {b} AND k = 3)",
    "SELECT {key} FROM a WHERE {a} AND k = 1 {operation} SELECT {key} FROM b",
]
OPERATIONS = ["UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]


def condition(rng, prefix="", depth=2, columns=tuple(VALUES)):
    if depth and rng.random() < 0.55:
        left, right = (condition(rng, prefix, depth - 1, columns) for _ in range(2))
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"({left} OR {right})", f"NOT {left}"])
    name = rng.choice(columns)
    column, (one, other) = prefix + name, rng.choices(VALUES.get(name, ["0", "1", "2"]), k=2)
    forms = [f"{column} {op} {one}" for op in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
    forms += [f"{column} IS NULL", f"{column} BETWEEN {one} AND {other}", f"{column} IN ({one}, {other})"]
    forms += [f"{column} NOT IN ({one}, {rng.choice([other, 'NULL'])})"]
    forms += {
        "k": [f"{column} % 3 = {rng.randint(-1, 2)}", f"{column} > 2.5", f"abs({column}) < 3"] * 2,
        "s": [f"{column} LIKE 'a%'", f"lower({column}) = 'a'"],
        "day": [f"year({column}) {op} 2020" for op in ("=", ">=", "<", "<>")],
        "flag": [column] * 3,
    }.get(name, [])
    return f"({rng.choice(forms)})"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_RANDOM_FRAGMENTS", 4))))
def test_any_fragmentation_gives_the_answer_of_the_whole_table(seed, tmp_path):
    rng, whole = random.Random(seed), duckdb.connect()
    key = ["k", "s", "day", "price"][seed % 4]
    rows = ", ".join(f"({', '.join(rng.choice([*each, 'NULL']) for each in VALUES.values())})" for _ in range(120))
    whole.execute(f"CREATE TABLE whole ({', '.join(map(' '.join, COLUMNS.items()))}); INSERT INTO whole VALUES {rows}")
    low, high = VALUES[key][1], VALUES[key][3]
    bounds = [f"{key} < {low} OR {key} IS NULL", f"{key} >= {low} AND {key} < {high}", f"{key} >= {high}"]
    tables = {}
    for site in ("s0", "s1", "s2", "plain"):
        whole.execute(f"ATTACH '{tmp_path / site}.duckdb' AS {site}; CREATE TABLE {site}.whole AS FROM whole")
    for name in "ab":
        wheres = bounds if seed % 3 or (seed and name == "a") else [condition(rng) for _ in bounds]
        for site, where in enumerate(wheres):
            whole.execute(f"CREATE TABLE s{site}.{name} AS FROM whole WHERE {where}")
        branches = (f"SELECT *, {site}::BIGINT AS site FROM whole WHERE {where}" for site, where in enumerate(wheres))
        whole.execute(f"CREATE TABLE {name} AS {' UNION ALL '.join(branches)}")
        stored = rng.choices([name, "whole"], k=3)
        tables[name] = {
            "fragments": [
                fragment(f"s{site}.{stored[site]}", where, constants={"site": site}, trusted=stored[site] == name)
                for site, where in enumerate(wheres)
            ]
        }
    whole.execute(
        "DETACH s0; DETACH s1; DETACH s2; DETACH plain; CREATE SCHEMA plain; CREATE VIEW plain.whole AS FROM main.whole"
    )
    sources = {site: {"url": f"duckdb:///{site}.duckdb"} for site in ("s0", "s1", "s2", "plain")}
    sources["s2"]["forbid"] = ["join", "aggregate"]
    file, skipped = write(tmp_path, sources, tables=tables), 0
    with plait.connect(file) as by_cost, plait.connect(file, pushdown="largest") as largest:
        for shape in SHAPES * 2:
            columns = [*VALUES, key, key, key]
            a, b = condition(rng, "a.", columns=[*columns, "site"]), condition(rng, "b.", 1, columns)
            sql = shape.format(a=a, b=b, key=key, operation=rng.choice(OPERATIONS))
            expected = whole.execute(sql).fetchall()
            for con in (by_cost, largest):
                cursor = con.execute(sql)
                assert Counter(map(repr, cursor.fetchall())) == Counter(map(repr, expected)), sql
                skipped += len(asked(cursor).keys() - {"plain"}) < 3
    assert skipped
