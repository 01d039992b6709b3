from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow.compute as pc
import pytest

import plait
from plait.execution import run
from testbed.relay import Relay
from tests.execution.watching import eventually

PAIRS = "SELECT count(*) FROM s.t JOIN s.n USING (id) WHERE t.id > ?"


@pytest.mark.parametrize("most", [1, 2])
def test_threads_share_the_allowed_connections(database, most):
    with Relay(database.server.port) as relay, ThreadPoolExecutor(6) as threads:
        # On a busy machine, MariaDB can seem far away at first. Its compressed connection would then be replaced.
        option = "?compress=false" if database.url.startswith(("mysql", "mariadb")) else ""
        source = {"url": relay.url(database.url) + option, "max_connections": most}
        with plait.connect(sources={"s": source}, pushdown="smallest", timeout=60) as con:

            def count(least):
                if least % 4 == 0:
                    con.refresh()
                return con.execute(PAIRS, [least % 10]).fetchone()[0]

            assert list(threads.map(count, range(30))) == [10 - least % 10 for least in range(30)]
            assert 1 <= len(database.sessions()) == relay.connections <= most


def test_queries_that_name_two_sources_in_either_order_do_not_deadlock(database):
    source = {"url": database.url, "max_connections": 1}
    queries = ["SELECT count(*) FROM a.t JOIN b.n USING (id)", "SELECT count(*) FROM b.t JOIN a.n USING (id)"] * 8
    with plait.connect(sources={"a": source, "b": source}, timeout=60) as con, ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda query: con.execute(query).fetchone(), queries)) == {(10,)}


def test_an_open_cursor_gives_up_the_only_connection(database, tmp_path):
    source = {"url": database.url, "max_connections": 1}
    with plait.connect(sources={"s": source}, spill_directory=tmp_path, timeout=60) as con:
        paused = con.execute("SELECT id, pad, pad AS again FROM s.wide")
        assert con.execute(PAIRS, [0]).fetchall() == [(10,)]
        assert len(database.sessions()) == 1
        ids = [batch.column("id") for batch in paused.fetch_record_batch()]
        assert sum(pc.sum(each).as_py() for each in ids) == sum(range(100_001))
        assert not list(tmp_path.glob("*/*.arrow"))


def test_a_paused_reader_holds_the_fetch_back(database):
    with Relay(database.server.port) as relay, plait.connect(sources={"s": relay.url(database.url)}) as con:
        cursor, seen = con.execute("FROM s.endless"), []
        eventually(lambda: seen.append(relay.bytes_down) or seen[-20:] == [relay.bytes_down] * 20)
        assert relay.bytes_down < 250_000_000
        stream = cursor.fetch_record_batch()
        eventually(lambda: stream.read_next_batch() and relay.bytes_down > seen[-1])


def test_a_limit_that_is_met_stops_the_fetch(database):
    with plait.connect(sources={"s": database.url}, pushdown="largest") as con:
        cursor = con.execute("SELECT pad FROM s.endless WHERE hash(id) % 2 = 0 LIMIT 3")
        assert len(cursor.fetchall()) == 3
        assert "LIMIT" not in cursor.report.steps[0].query
        eventually(database.is_idle)
        assert con.execute(PAIRS, [0]).fetchall() == [(10,)]


def test_many_fetches_from_one_source_need_only_a_thread_for_each_connection(database):
    union = " UNION ALL ".join(f"SELECT id FROM s.t WHERE id = {key}" for key in range(40))
    with (
        plait.connect(sources={"s": {"url": database.url, "max_connections": 2}}, pushdown="smallest") as con,
        mock.patch.object(run, "in_thread", wraps=run.in_thread) as started,
    ):
        cursor = con.execute(union)
        assert sorted(cursor.fetchall()) == [(key,) for key in range(1, 11)]
    assert len(cursor.report.steps) == 41
    assert started.call_count < 10
