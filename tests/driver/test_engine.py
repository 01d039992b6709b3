import gc
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow as pa
import pytest

import plait
from tests.sources.reading import wait_until

ENDLESS = "SELECT count(*) FROM range(1_000_000_000_000) WHERE range % 7 = 8 * range"


@pytest.fixture
def engine(make_source, tmp_path):
    url = make_source("postgresql", "CREATE VIEW backend AS SELECT pg_backend_pid() AS pid")
    with plait.Engine(sources={"shop": url}, spill_directory=tmp_path) as engine:
        yield engine


def test_connections_share_sessions_and_sources(engine, tmp_path):
    (tmp_path / "codes.csv").write_text("code\n7\n")
    first, second = engine.connect(), engine.connect()
    backend = second.execute("FROM shop.backend").fetchall()
    assert first.execute("FROM shop.backend").fetchall() == backend
    first.attach("local", tmp_path / "codes.csv")
    first.close()
    assert second.execute("FROM shop.backend, local.codes").fetchall() == [(*backend[0], 7)]


def test_each_connection_has_its_own_temporary_tables(engine):
    def own_value(value):
        with engine.connect() as connection:
            connection.execute("CREATE TEMP TABLE backend AS SELECT ? AS pid", [value])
            return connection.execute("FROM backend").fetchone()[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(own_value, range(-16, 0))) == list(range(-16, 0))
    assert engine.connect().execute("SELECT pid > 0 FROM backend").fetchall() == [(True,)]


def test_a_connection_takes_its_temporary_tables_with_it(engine, tmp_path):
    with engine.connect() as connection:
        connection.register("t", pa.table({"n": [1]}))
        assert connection.execute("SELECT count(*) FROM t AS a JOIN t AS b USING (n)").fetchall() == [(1,)]
        assert list(tmp_path.glob("*/*.table"))
    wait_until(lambda: gc.collect() >= 0 and not list(tmp_path.glob("*/*.table")))


@pytest.mark.parametrize("stop", [plait.Connection.cancel, plait.Connection.close])
def test_a_connection_stops_only_its_own_queries(engine, stop):
    first, second = engine.connect(), engine.connect()
    cursors = [each.execute("FROM range(20_000_000)") for each in (first, second)]
    stop(first)
    with pytest.raises(plait.Error, match=r"cancelled|closed"):
        cursors[0].fetch_arrow_table()
    assert len(cursors[1].fetch_arrow_table()) == 20_000_000


def test_closing_the_engine_closes_its_connections(engine, tmp_path):
    connection = engine.connect()
    stream = connection.execute("FROM range(20_000_000)").fetch_record_batch()
    engine.close()
    for use in (stream.read_all, connection.cursor, engine.connect):
        with pytest.raises(plait.InterfaceError, match="closed"):
            use()
    assert not list(tmp_path.iterdir())


def test_a_timeout_holds_for_one_call():
    with plait.connect(timeout=600) as connection:
        with pytest.raises(plait.OperationalError, match=r"timed out after 0\.1 seconds"):
            connection.execute(ENDLESS, timeout=0.1)
        with pytest.raises(plait.ProgrammingError, match=r"timeout.*above 0"):
            connection.execute("SELECT 1", timeout=0)
    with plait.connect(timeout=1e-6) as connection:
        assert connection.execute("SELECT 1", timeout=600).fetchall() == [(1,)]


def test_queries_are_logged_without_their_values(engine, caplog):
    caplog.set_level(logging.INFO, "plait")
    connection = engine.connect()
    connection.execute("SELECT ? FROM range(2)", ["hunter2"]).fetchall()
    for sql, parameters in [("SELECT ?::VARCHAR::INT", ["hunter2"]), ("ATTACH 'postgres://me:hunter2@db'", [])]:
        with pytest.raises(plait.Error):
            connection.execute(sql, parameters)
    assert [(each.args[0], *each.args[2:]) for each in caplog.records] == [
        ("finished", 2, "SELECT ? FROM range(2)"),
        ("failed with DataError", 0, "SELECT ?::VARCHAR::INT"),
        ("failed with ReadOnly", 0, "(not a valid query)"),
    ]


def test_short_queries_reuse_their_threads(engine):
    connection = engine.connect()
    connection.execute("FROM shop.backend").fetchall()
    with mock.patch.object(threading, "Thread", wraps=threading.Thread) as started:
        for _ in range(30):
            connection.execute("FROM shop.backend").fetchall()
    # A thread that has just answered may not be idle yet when the next query begins.
    assert started.call_count < 10


def test_converted_rows_are_not_given_out_after_the_connection_has_closed(engine):
    cursor = engine.connect().execute("FROM range(3)")
    assert next(cursor) == (0,)
    cursor.connection.close()
    with pytest.raises(plait.InterfaceError, match="closed"):
        next(cursor)
