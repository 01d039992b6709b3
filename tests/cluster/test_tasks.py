"""What follows from running as Dask tasks: pieces, repeated tasks, ranges on one snapshot, and even partitions."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from dask.utils import key_split
from distributed import get_task_stream

import plait
from plait.cluster import homes, part
from plait.cluster.part import Part
from plait.execution.instances import Instances
from plait.execution.reading import Reading
from plait.sources.postgres import splitting
from tests.cluster.workers import crowded, places
from tests.execution.watching import Database

ROWS = 20_000


@pytest.fixture(scope="module")
def shop(postgresql):
    database = Database(postgresql)
    database.execute(f"CREATE TABLE big AS SELECT n AS id, md5(n::text) AS s FROM generate_series(1, {ROWS}) n")
    database.execute("ANALYZE big")
    return database


@pytest.fixture
def in_ranges(offer, shop):
    offer({"shop": {"url": shop.url, "forbid": ["aggregate"]}}, ["shop"] * 3)
    with mock.patch.object(homes, "_RANGE_BYTES", 1), mock.patch.object(splitting, "RANGE_PAGES", 20):
        yield


@pytest.fixture(scope="module")
def skewed(make_source):
    """Nine rows in ten of `x` have the key 0, and `y` has every even key twice."""
    tables = {
        "x": f"SELECT range AS id, if(range % 10 > 0, 0, range + 1 + range % 20 // 10) AS k FROM range({ROWS})",
        "y": f"SELECT range AS id, range // 2 * 2 AS k FROM range({ROWS // 2})",
    }
    urls = {name: make_source("duckdb", f"CREATE TABLE {name} AS {rows}") for name, rows in tables.items()}
    return {name: {"url": url, "forbid": ["key_filter", "aggregate"]} for name, url in urls.items()}


@pytest.mark.parametrize("limit", ["", "LIMIT 7"])
def test_pieces_are_submitted_only_as_they_are_wanted(offer, shop, join, dask, limit):
    offer({"a": shop.url, "b": shop.url}, ["a", "b"])
    sql = f"SELECT pad FROM a.endless UNION ALL SELECT pad FROM b.endless {limit}"
    with get_task_stream(dask) as stream, join().execute(sql) as cursor:
        assert len(cursor.fetchmany(7)) == 7
    assert 0 < Counter(key_split(task["key"]) for task in stream.data)["plait answer"] < 20


def test_a_piece_that_is_cut_again_restarts_the_query(offer, skewed, join):
    offer(skewed, ["x", "y"])
    call, repeated = Part.call, []

    def twice(own, key, method, *arguments):
        if key.startswith("plait send") and not repeated:
            repeated.append(call(own, key, method, *arguments))
        return call(own, key, method, *arguments)

    with mock.patch.object(Part, "call", twice), mock.patch.object(part, "PIECE_BYTES", 10_000):
        assert join().execute("SELECT count(*) FROM x.x JOIN y.y USING (id)").fetchall() == [(ROWS // 2,)]
    assert not repeated[0].is_last


def test_workers_read_ranges_of_one_snapshot(in_ranges, shop, join):
    join_snapshot = Part.join

    def late(own, *arguments):
        shop.execute("UPDATE big SET id = id + 1")
        return join_snapshot(own, *arguments)

    ((before,),) = shop.execute("SELECT sum(id) FROM big")
    with mock.patch.object(Part, "join", late):
        cursor = join().execute("SELECT count(*), sum(id) FROM shop.big")
        assert (cursor.fetchall(), places(cursor)) == ([(ROWS, before)], {"shop": ["0", "1", "2"]})
    assert shop.execute("SELECT sum(id) FROM big") == [(before + 2 * ROWS,)]


def test_ranges_are_streamed_and_those_of_a_worker_that_cannot_join_fall_to_the_first(in_ranges, join):
    adopt = Reading.adopt
    for change, readers in ((str, 3), (lambda _: "00000003-00000001-1", 1)):
        with mock.patch.object(Reading, "adopt", lambda own, name, change=change: adopt(own, change(name))):
            cursor = join().execute("SELECT s FROM shop.big")
            rows = cursor.fetchall()
        assert (len(rows), len(set(rows)), len(places(cursor)["shop"])) == (ROWS, ROWS, readers)


@pytest.mark.parametrize("joined", ["JOIN y.y USING (k)", "LEFT JOIN y.y USING (k)", "WHERE k IN (SELECT k FROM y.y)"])
def test_a_frequent_key_is_dealt_out(offer, skewed, join, joined):
    offer(skewed, ["x", "y"])
    sql = f"SELECT x.id, k FROM x.x {joined}"
    with crowded(), plait.connect(sources={name: it["url"] for name, it in skewed.items()}) as plain:
        cursor = join(pushdown="smallest").execute(sql)
        rows = cursor.fetchall()
        assert sorted(rows) == sorted(plain.execute(sql).fetchall())
    shares = [step.rows for step in cursor.report.steps if "UNION ALL" in step.query]
    assert (len(shares), max(shares) < 0.4 * len(rows)) == (3, True)


@pytest.mark.parametrize(("order", "sign"), [("id", 1), ("id DESC", -1)])
def test_a_final_sort_is_shared_evenly(offer, skewed, join, order, sign):
    offer(skewed, ["x", "y"])
    with crowded():
        cursor = join(pushdown="smallest").execute(f"SELECT id FROM x.x ORDER BY {order}")
        assert [each for (each,) in cursor.fetchall()] == [*range(ROWS)][::sign]
    shares = [step.rows for step in cursor.report.steps if "ORDER BY" in step.query]
    assert (len(shares), max(shares) < ROWS / 2) == (3, True)


def test_clients_with_other_settings_share_the_memory_of_a_worker(offer, skewed, join):
    offer(skewed, ["x y"], memory_limit="400MB")
    lease, leased = Instances.lease, []

    def spy(own, *arguments):
        instance = lease(own, *arguments)
        leased.append(own.budget)
        return instance

    clients = [join(timezone="UTC"), join(timezone="Europe/Oslo"), join(memory_limit="300MB")]
    sql = "SELECT count(*) FROM x.x JOIN y.y USING (id)"
    with mock.patch.object(Instances, "lease", spy), ThreadPoolExecutor(3) as threads:
        assert [*threads.map(lambda con: con.execute(sql).fetchall(), clients)] == [[(ROWS // 2,)]] * 3
    assert (len(leased), len({*map(id, leased)})) == (3, 1)
