"""The limits on connections, seen from the sessions that are opened and closed on a real server."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait.sources.postgres.session import PostgresSession
from tests.federations import asked, fragment, write

SHARDS = 4
QUERIES = {
    "SELECT count(*), sum(id) FROM t": [(400, 79_800)],
    "SELECT count(*) FROM t a JOIN t b ON a.id = b.next WHERE a.id < 3": [(2,)],
    "SELECT count(*) FROM s0.t a JOIN s1.t b ON a.next = b.id JOIN s0.t c ON c.id = b.id - 1 WHERE a.id = 4": [(1,)],
    "SELECT count(*) FROM (SELECT id FROM t INTERSECT SELECT next FROM s1.t UNION ALL SELECT id FROM s2.t)": [(200,)],
    "SELECT count(*) FROM spare": [(200,)],
}


@pytest.fixture(scope="module")
def url(postgresql):
    for shard in range(SHARDS):
        rows = f"SELECT id, id + 1 AS next FROM generate_series({shard}, 399, {SHARDS}) AS id"
        postgresql.execute(postgresql.create_database(f"shard_{shard}"), f"CREATE TABLE t AS {rows}", "ANALYZE")
    return postgresql.url("shard_{n}")


@pytest.fixture
def most_open(monkeypatch):
    """The most sessions that were open at once, for each source and in all."""
    now, most, lock = Counter(), Counter(), threading.Lock()

    def counting(method, change):
        def count(session, *config):
            if change > 0:
                method(session, *config)
            with lock:
                for name in (session._config.name, "all"):
                    now[name] += change
                    most[name] = max(most[name], now[name])
            if change < 0:
                method(session)

        return count

    monkeypatch.setattr(PostgresSession, "__init__", counting(PostgresSession.__init__, 1))
    monkeypatch.setattr(PostgresSession, "close", counting(PostgresSession.close, -1))
    yield most
    assert now["all"] == 0


def federation(url, folder, each):
    sources = {"s{n}": {"url": url, "each": {"n": list(range(SHARDS))}, "max_connections": each}, "gone": "none.csv"}
    tables = {
        "t": {"fragments": [fragment("s{n}.t", f"id % {SHARDS} = {{n}}")]},
        "spare": {"fragments": [fragment(["gone.t", "s0.t"]), fragment(["s1.t", "s0.t"])]},
    }
    return write(folder, sources, tables=tables)


@pytest.mark.parametrize(("total", "each"), [(1, 4), (2, 1), (3, 2), (64, 1)])
def test_both_limits_hold_and_nothing_deadlocks(url, tmp_path, most_open, total, each):
    with (
        plait.connect(federation(url, tmp_path, each), max_total_connections=total, timeout=60) as con,
        ThreadPoolExecutor(3) as threads,
    ):
        answers = list(threads.map(lambda sql: con.execute(sql).fetchall(), [*QUERIES] * 2))
    assert answers == [*QUERIES.values()] * 2
    assert 1 <= most_open.pop("all") <= total and max(most_open.values()) <= each


def test_a_paused_result_gives_up_the_only_connection(url, tmp_path, most_open):
    with plait.connect(federation(url, tmp_path, 1), max_total_connections=1, timeout=60) as con:
        paused = con.execute("SELECT id, repeat('x', 100) FROM t, range(2000)")
        assert con.execute("SELECT count(*) FROM t").fetchall() == [(400,)]
        assert (len(paused.fetch_arrow_table()), most_open["all"]) == (800_000, 1)


def test_a_pattern_gives_sources_fragments_and_a_column(url, tmp_path):
    with plait.connect(federation(url, tmp_path, 1)) as con:
        cursor = con.execute("SELECT id, n FROM t WHERE id IN (5, 9, -3, 2) ORDER BY id")
        assert cursor.fetchall() == [(2, 2), (5, 1), (9, 1)]
        assert asked(cursor).keys() == {"s1", "s2"} and "2" not in asked(cursor)["s1"][0].partition("IN")[2]
        con.detach("s1")
        assert con.execute("SELECT count(*) FROM t WHERE n = 2").fetchall() == [(100,)]
        with pytest.raises(plait.ProgrammingError, match='no source "s1"'):
            con.execute("FROM t")


@pytest.fixture(scope="module")
def long(make_source):
    """More rows than a paused result holds."""
    return make_source("duckdb", "CREATE TABLE t AS SELECT range AS id, repeat('x', 40) AS pad FROM range(5000000)")


def test_a_paused_result_gives_up_a_replica_that_it_keeps_in_reserve(long, tmp_path):
    sources = {name: {"url": long, "max_connections": 1} for name in "abc"}
    file = write(tmp_path, sources, tables={"t": {"fragments": [fragment(["b.t", "c.t"], "id = 0")]}})
    with plait.connect(file, timeout=20) as con:
        paused = con.execute("SELECT pad FROM a.t UNION ALL (SELECT pad FROM t LIMIT 1)")
        assert con.execute("SELECT count(*) FROM c.t").fetchall() == [(5_000_000,)]
        assert len(paused.fetch_arrow_table()) == 5_000_001


def test_a_balanced_replica_that_is_busy_is_passed_over(long, tmp_path):
    file = write(
        tmp_path, {"a": long, "b": long}, tables={"t": {"fragments": [fragment(["a.t", "b.t"], balance=True)]}}
    )
    with plait.connect(file) as con, con.execute("FROM t"):
        assert [list(asked(con.execute("SELECT max(id) FROM t"))) for _ in range(3)] == [["b"]] * 3
