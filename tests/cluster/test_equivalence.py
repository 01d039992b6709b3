"""On a cluster too, a query gives the rows, names and types of one DuckDB database that holds all the tables.

Setting PLAIT_RANDOM_QUERIES runs every awkward query, and not only some.
"""

import os
import re
from contextlib import closing, nullcontext

import duckdb
import pytest

from hunt.ways import Way
from tests.cluster.workers import assert_nothing_is_left, crowded
from tests.planner.equivalence.comparison import Comparison
from tests.planner.test_equivalence import LARGE, QUERIES, SCATTERED, fill

AWKWARD = list(QUERIES)[:: 1 if "PLAIT_RANDOM_QUERIES" in os.environ else 40]

# Each with the number of its steps that run on several workers.
PARTITIONED = {
    "SELECT a.id, b.id FROM a JOIN b USING (k)": 1,
    "SELECT a.id, b.id FROM a JOIN b ON a.k = b.j AND a.s = b.s ORDER BY a.f, 1, 2 LIMIT 3 OFFSET 1": 1,
    "SELECT a.id, b.id FROM a JOIN b ON a.k < b.k": 1,
    "SELECT a.id, b.id FROM a JOIN b ON a.k = b.m": 1,
    "SELECT a.id, b.id FROM a JOIN b ON a.f = b.f": 1,
    "SELECT a.id, b.id FROM a LEFT JOIN b ON a.k = b.k AND b.s > a.s": 1,
    "SELECT a.id FROM a ANTI JOIN b USING (k)": 1,
    "SELECT x.id, y.id, b.id FROM a x JOIN b ON x.k = b.k JOIN a y ON y.j = b.k": 1,
    "SELECT id FROM a WHERE k IN (SELECT k FROM b)": 1,
    "SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE id < 4)": 1,
    "SELECT id FROM a WHERE (k IN (SELECT k FROM b)) IS NULL": 1,
    "SELECT id FROM a WHERE j >= (SELECT count(*) FROM b WHERE b.k = a.k)": 1,
    "SELECT a.k, median(b.m), list(a.id + b.id ORDER BY 1 * a.id, b.id) FROM a JOIN b USING (k) GROUP BY 1": 1,
    "SELECT count(*), sum(a.m * b.m), avg(b.m), avg(a.k), min(b.s) FROM a JOIN b USING (k)": 1,
    "SELECT count(*), sum(a.m), avg(a.j) FROM a JOIN b USING (k) WHERE upper(a.s || b.s) = 'none'": 1,
    "SELECT b.s, avg(a.m), count(a.j) FILTER (a.d > b.d) FROM a JOIN b USING (k) GROUP BY 1 HAVING count(*) > 1": 2,
    "SELECT b.s, count(DISTINCT a.j) FROM a JOIN b USING (k) GROUP BY 1": 2,
    "SELECT a.k, b.s, count(*), grouping(b.s) FROM a JOIN b USING (k) GROUP BY ROLLUP (a.k, b.s)": 1,
    "SELECT hex(a.j + b.j) || '!', sum(a.j + b.j) FROM a JOIN b USING (k) GROUP BY hex(a.j + b.j), 1 + 1": 2,
    "SELECT hex(j) AS j, k, count(*), grouping(k) FROM a GROUP BY 1, 2 HAVING length(hex(a.j)) > 0": 1,
    "SELECT a.j / 2, count(*) FROM a JOIN b USING (k) GROUP BY 1": 1,
    "SELECT a.j, hex(a.j), count(*) FROM a JOIN b USING (k) GROUP BY CUBE (a.j, hex(a.j))": 1,
    "SELECT DISTINCT b.s FROM a JOIN b USING (k)": 2,
    "SELECT a.id, b.id, rank() OVER (ORDER BY b.s) FROM a JOIN b USING (k)": 1,
    "SELECT k, median(m) FROM a GROUP BY k ORDER BY 2, 1 LIMIT 3": 1,
    "SELECT n, count(*) FROM (SELECT a.id, count(b.id) n FROM a LEFT JOIN b USING (k) GROUP BY 1) GROUP BY n": 3,
    "SELECT id, rank() OVER (PARTITION BY k ORDER BY m), sum(j) OVER (PARTITION BY s, k) FROM a": 1,
    "SELECT DISTINCT count(*) OVER (PARTITION BY k) FROM a QUALIFY min(id) OVER (PARTITION BY k) > 1": 2,
    "SELECT k, j, sum(count(*)) OVER (PARTITION BY k) FROM a GROUP BY k, j": 1,
    "SELECT a.id, b.id, count(*) OVER (PARTITION BY b.s) FROM a JOIN b USING (k)": 2,
    "SELECT k, s FROM a UNION SELECT j, s FROM b": 1,
    "SELECT k, f FROM a INTERSECT ALL SELECT k, f FROM b": 1,
    "SELECT k FROM a EXCEPT ALL SELECT j FROM b ORDER BY 1 DESC LIMIT 4": 1,
    "SELECT a.id, b.id FROM a FULL JOIN b USING (k)": 1,
    "SELECT k, count(*) AS n, min(b.s) FROM a FULL JOIN b USING (k) WHERE a.id IS NULL OR k > 1 GROUP BY k": 2,
    "SELECT a.k, b.id, a.id FROM a FULL JOIN b USING (k) ORDER BY k, 2, 3 LIMIT 9": 1,
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.k = b.j AND a.s < b.s": 1,
    "SELECT id FROM a ORDER BY f, id": 1,
    "SELECT id, s FROM a WHERE hex(id) <> '2' ORDER BY 2 DESC NULLS FIRST, 1": 1,
    "SELECT a.id, b.id FROM a JOIN b USING (k) ORDER BY a.m + b.m DESC, 1, 2": 4,
    # A row of the result would depend on more than one share, or on its worker.
    "SELECT median(m) FROM a": 0,
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.k < b.k": 0,
    "SELECT id, count(*) OVER (PARTITION BY k), count(*) OVER (PARTITION BY j) FROM a": 0,
    "SELECT k FROM a UNION SELECT m FROM b": 0,
    "SELECT a.id, b.id FROM a JOIN b ON a.s COLLATE nocase = b.s": 0,
    "SELECT a.id, b.id FROM a JOIN b USING (k) WHERE random() < 2": 0,
    "SELECT k, list(id) FROM (SELECT k, id FROM a ORDER BY id DESC) GROUP BY k": 0,
}


@pytest.fixture(scope="module")
def scattered(dask, offer, make_source):
    reference = duckdb.connect()
    sources = {kind: fill(make_source, kind, tables, reference) for kind, tables in SCATTERED.items()}
    offer(sources, ["postgresql", "mariadb duckdb", "sqlite"])
    with closing(Comparison({}, reference, cluster=dask)) as comparison:
        yield comparison
    assert_nothing_is_left(dask)


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_query(scattered, name):
    scattered.check(QUERIES[name], settings=(), draws=1)
    with crowded():
        scattered.check(QUERIES[name], settings=("smallest",), draws=0)


@pytest.mark.parametrize("sql", PARTITIONED)
def test_partitioning(scattered, sql):
    with crowded():
        scattered.check(sql, settings=("smallest",), draws=0)
        steps = scattered.connections["smallest"].explain(sql).to_dict()["steps"]
    # Those that only pick out the rows of frequent keys are not counted.
    counted = [step for step in steps if not re.fullmatch(r"SELECT \* FROM \w+ WHERE .*_frequent\W*", step["query"])]
    assert sum(len(step["workers"]) > 1 for step in counted) == PARTITIONED[sql]


@pytest.mark.parametrize("draw", range(4))
@pytest.mark.parametrize("is_crowded", [False, True])
def test_a_speculative_limit_is_checked_before_any_row_is_given(scattered, draw, is_crowded):
    sql = "SELECT a.id, b.id FROM a JOIN b ON a.k = b.k AND a.id > b.id + 3 ORDER BY a.id, b.id LIMIT 2"
    with crowded() if is_crowded else nullcontext(), Way(draw=draw).forced():
        rows = scattered.connections["cost"].execute(sql).fetchall()
    assert rows == scattered.reference.execute(sql).fetchall() != []


def test_workers_group_by_a_computed_key_and_not_by_its_columns(scattered):
    with crowded():
        cursor = scattered.connections["smallest"].execute("SELECT hex(id) = '1', count(*) FROM a GROUP BY 1")
    assert sorted(cursor.fetchall()) == [(False, 11), (True, 1)]
    assert max(step.rows for step in cursor.report.steps if not step.source) <= 2


def test_a_stream_without_rows_ends(scattered, join):
    con = join(pushdown="smallest", timeout=20)
    with crowded():
        assert con.execute("SELECT a.id FROM a JOIN b USING (k) WHERE a.id + b.id < 0").fetchall() == []


def test_a_cte_is_not_taken_for_duckdbs_view_of_its_name(scattered):
    inner = "SELECT count(*) + sum(b.id) FROM b, sqlite_master"
    sql = f"WITH sqlite_master AS MATERIALIZED (FROM a) SELECT ({inner}), (SELECT count(*) FROM sqlite_master)"
    scattered.check(sql, settings=("smallest",), draws=0)


@pytest.mark.parametrize("name", ["list", "union"])
def test_a_large_query(scattered, name):
    scattered.check(LARGE[name], settings=("cost",), draws=0)


def test_parameters_reach_every_stage(scattered):
    sql = "SELECT b.s, sum(a.j + $1) FROM a JOIN b USING (k) WHERE upper(b.s) <> $2 GROUP BY 1 HAVING count(*) > $1"
    with crowded():
        scattered.check(sql, [1, "B"], settings=("copy", "smallest"), draws=1)
