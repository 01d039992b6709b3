"""Whatever the plan, a query gives the rows, names and types of one DuckDB database that holds all the tables.

For a longer search, set PLAIT_RANDOM_QUERIES to the number of queries over namesakes.
"""

import datetime
import decimal
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import pytest

from testbed.tables import into_duckdb
from tests.planner.equivalence import data
from tests.planner.equivalence.comparison import SETTINGS, Comparison
from tests.planner.equivalence.namesakes import query_of_namesakes

MakeSource = Callable[..., str]
Layout = dict[str, list[str]]

TOGETHER = {"duckdb": ["a", "b", "c", "e", "p", "n", "odd"]}
SCATTERED = {"postgresql": ["a", "p"], "mariadb": ["b"], "sqlite": ["c", "e"], "duckdb": ["n", "odd"]}
SEEDS = range(int(os.environ.get("PLAIT_RANDOM_QUERIES", "20")))
QUERIES = {
    f"{path.stem}:{number}": line
    for path in sorted((Path(__file__).parent / "equivalence" / "queries").glob("*.sql"))
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
    if not line.startswith("--")
}


def fill(make_source: MakeSource, kind: str, tables: list[str], reference: duckdb.DuckDBPyConnection) -> str:
    contents = [each for table in tables for each in data.contents(table, kind)]
    into_duckdb(reference, *contents)
    return make_source(kind, *contents)


def compare(make_source: MakeSource, layout: Layout, **options: Any) -> closing[Comparison]:
    reference = duckdb.connect(config={"threads": 1})
    sources = {kind: fill(make_source, kind, tables, reference) for kind, tables in layout.items()}
    return closing(Comparison(sources, reference, **options))


@pytest.fixture(scope="module")
def together(make_source: MakeSource) -> Iterator[Comparison]:
    with compare(make_source, TOGETHER, timezone="Europe/Oslo") as comparison:
        yield comparison


@pytest.fixture(scope="module")
def scattered(make_source: MakeSource) -> Iterator[Comparison]:
    with compare(make_source, SCATTERED) as comparison:
        yield comparison


@pytest.mark.parametrize("sql", QUERIES.values(), ids=QUERIES)
def test_an_awkward_query(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=(), draws=1)


@pytest.mark.parametrize("name", [name for name in QUERIES if name.startswith(("rewrites", "types"))])
def test_an_awkward_query_in_one_source(together: Comparison, name: str) -> None:
    together.check(QUERIES[name], settings=("largest",), draws=0)


@pytest.mark.parametrize("sql", list(QUERIES.values())[::30], ids=list(QUERIES)[::30])
def test_an_awkward_query_under_each_setting(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=SETTINGS, draws=0)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a.id, c.id FROM a LEFT JOIN b ON a.k = b.k AND b.id > 7 JOIN c ON c.id = coalesce(b.id + 100, 2)",
        "SELECT a.id, c.id FROM a FULL JOIN b ON a.k = b.k JOIN c ON c.id = coalesce(b.id + 100, 2)",
        "SELECT a.id, c.id FROM a LEFT JOIN b ON a.k = b.k LEFT JOIN c ON c.id = CASE WHEN b.id IS NULL THEN 1 END",
        "SELECT id, (SELECT count(*) FROM c WHERE c.id = coalesce(a.id + 100, 2)) FROM a GROUP BY ROLLUP (id)",
    ],
)
def test_a_missing_row_can_have_a_key(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=(), draws=6)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a.id, c.id FROM a JOIN c ON a.k = c.k WHERE #1 > 6",
        "SELECT c.id FROM p JOIN c ON pid = c.id WHERE digits.length() = 1",
        "SELECT a.id FROM a JOIN c ON c.id = a.k + a.j.abs()",
        "SELECT id FROM a WHERE id IN (SELECT pid + k.abs() FROM p)",
    ],
)
def test_a_column_that_only_its_block_can_find_stays_out_of_the_keys(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=(), draws=6)


@pytest.mark.parametrize(
    "sql",
    [
        "WITH w AS MATERIALIZED (SELECT s FROM b JOIN p ON s = digits) SELECT count(*) FROM w WHERE s::INT > 0",
        "SELECT a.id FROM a JOIN b ON b.id = a.s::INT WHERE regexp_matches(a.s, '^[0-9]+$')",
    ],
)
def test_a_guarded_cast_does_not_fail(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=(), draws=4)


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT id, ? FROM a WHERE k = ? OR s = ?", [1.5, 1, "a"]),
        ("SELECT id FROM a WHERE k = ? OR m = ? OR d = ?", ["1", "1.499", "2020-1-2"]),
        ("SELECT id FROM a WHERE k > ? AND m <> ?", [0.5, decimal.Decimal("1.50")]),
        ("SELECT id FROM a WHERE d >= ? AND d < ?", [datetime.datetime(2020, 1, 1, 1), datetime.date(2021, 1, 1)]),
        ("SELECT pid FROM p WHERE ts > ?", [datetime.datetime(2020, 1, 1, 23, tzinfo=datetime.UTC)]),
        ("SELECT pid FROM p WHERE digits = ? OR flag = ?", [1, 2]),
        ("SELECT id FROM a WHERE k IN ? OR s IN ? OR j IN ?", [[1, 2], ["A"], []]),
        ("SELECT id FROM a WHERE k NOT IN ? AND m NOT IN ?", [[1, None], [1, 2]]),
        ("SELECT id FROM a WHERE ? IS NULL OR k = ?", [None, None]),
        ("SELECT id FROM a WHERE k < ? AND j > ?", [10**30, -(2**63)]),
        ("SELECT id FROM a ORDER BY id LIMIT ? OFFSET ?", [2, 3]),
        ("SELECT k + $1, count(*), sum(j * $1) FROM a JOIN b USING (k, j) GROUP BY k + $1", [2]),
        ("SELECT k FROM (SELECT k, $unread FROM a) WHERE k > $Low AND k <> $LOW + 1", {"unread": 1, "low": 1}),
        ("SELECT x, count(*) FROM (SELECT ? AS x FROM a UNION ALL SELECT ? FROM b) WHERE x > ? GROUP BY x", [1, 2, 1]),
        ("SELECT * FROM (SELECT ? AS x FROM a UNION ALL SELECT s FROM b) ORDER BY x LIMIT 4", ["A"]),
        ("SELECT a.id FROM a JOIN b ON a.k = b.k + ? WHERE a.j IN (SELECT max(j) - ? FROM c)", [1, 4]),
        ("WITH unused AS (SELECT ?) SELECT id FROM a WHERE s LIKE ?", [1, "a%"]),
    ],
)
def test_parameters(scattered: Comparison, sql: str, parameters: Any) -> None:
    scattered.check(sql, parameters, settings=("copy", "largest"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_query_of_namesakes(together: Comparison, seed: int) -> None:
    queries = (query_of_namesakes(seed * 1000 + attempt) for attempt in range(1000))
    sql = next(each for each in queries if len(each) < 1000 and together.has_rows(each))
    together.check(sql, settings=("largest",), draws=0)


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ("SELECT b.id FROM a JOIN b USING (k) WHERE a.id = 9", "= ANY ("),
        ("SELECT b.s, sum(a.m) FROM a JOIN b USING (k) GROUP BY 1", "GROUP BY"),
        ("SELECT a.id, b.k FROM a LEFT JOIN b USING (id) ORDER BY a.id LIMIT 2", "LIMIT 2"),
        ("SELECT a.id FROM a JOIN p ON k = pid", '"pid"'),
    ],
)
def test_the_drawn_plans_use_the_rewrites(scattered: Comparison, sql: str, sent: str) -> None:
    scattered.check(sql, settings=(), draws=6)
    assert any(sent in each for each in scattered.sent), scattered.sent


def _nest(levels: int, template: str, innermost: str = "SELECT k FROM a") -> str:
    for _ in range(levels):
        innermost = template.format(innermost)
    return innermost


LARGE = {
    "list": f"SELECT id FROM a JOIN b USING (id) WHERE a.k IN ({', '.join(map(str, range(2, 10_002)))})",
    "join": "SELECT count(*) FROM a t0 " + " ".join(f"JOIN {'abc'[n % 3]} t{n} USING (id)" for n in range(1, 60)),
    "union": " UNION ALL ".join(f"SELECT k FROM {'abc'[n % 3]} WHERE id > {n % 10}" for n in range(200)),
    "aggregates": f"SELECT {', '.join(f'sum(k + {n})' for n in range(300))} FROM a",
    "a sum of many terms": f"SELECT k * 2, id{' + k' * 150} FROM a",
    "derived": _nest(30, "SELECT greatest(k, k, 1) AS k FROM ({}) ORDER BY k"),
    "doubling": _nest(30, "SELECT k + k - k AS k FROM ({}) GROUP BY ALL"),
    "subqueries": _nest(15, "SELECT k FROM b WHERE k IN (SELECT k FROM a WHERE k IN ({}))"),
    "between": f"SELECT id FROM a WHERE {_nest(12, 'CASE WHEN {} BETWEEN 1 AND 2 THEN 1 ELSE j END', 'k')} > 1",
    "ctes": "WITH w0 AS (SELECT id FROM a)"
    + "".join(f", w{n + 1} AS (SELECT id FROM w{n} JOIN w{n} x USING (id))" for n in range(30))
    + " FROM w30",
    "too deep to analyse": _nest(200, "FROM ({})"),
}


@pytest.mark.parametrize("sql", LARGE.values(), ids=LARGE)
def test_a_large_query(scattered: Comparison, sql: str) -> None:
    scattered.check(sql, settings=("cost",), draws=0)
