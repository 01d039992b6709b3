"""Sessions that share one engine: cancelling, leaving, stalling, and the limits."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from plait.server.limits import Limits
from tests.server.raw import Client, message, query, startup

_TABLES = (
    "CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(300)",
    "CREATE VIEW large AS SELECT i, repeat('x', 2000) AS pad FROM generate_series(1, 60000) AS i",
    "CREATE TABLE one AS SELECT 1 AS n",
)
_SLEEPING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"


@pytest.fixture(scope="module")
def source(make_source):
    return make_source("postgresql", *_TABLES)


@pytest.fixture(scope="module")
def served(serve, source):
    return serve(sources={"db": {"url": source, "max_connections": 1}})


def _await_sleepers(source, count):
    deadline = time.monotonic() + 30
    with psycopg.connect(source, autocommit=True) as connection:
        while connection.execute(_SLEEPING).fetchone() != (count,):
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_a_cancel_stops_the_statement_at_the_source_and_spares_a_cursor(served, source):
    with psycopg.connect(served.url, autocommit=True) as con, ThreadPoolExecutor() as threads:
        con.execute("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM range(10000000)")
        running = threads.submit(con.execute, "SELECT * FROM slow")
        _await_sleepers(source, 1)
        with contextlib.closing(Client.of(served)) as stranger:
            wrong_key = (80877102).to_bytes(4) + con.info.backend_pid.to_bytes(4) + b"nope"
            assert stranger.ask(message("", wrong_key)) == []
        assert not running.done()
        con.cancel_safe()
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        _await_sleepers(source, 0)
        con.cancel_safe()
        assert con.execute("MOVE ALL c").statusmessage == "MOVE 10000000"


def test_statement_timeout_cannot_lift_the_engines(serve, source):
    with psycopg.connect(serve(sources={"db": source}, timeout=0.4).url, autocommit=True) as con:
        for asked, told in (("100ms", "0.1 seconds"), ("1h", "0.4 seconds")):
            con.execute(f"SET statement_timeout = '{asked}'")
            with pytest.raises(psycopg.errors.QueryCanceled, match=told):
                con.execute("SELECT * FROM slow")
    _await_sleepers(source, 0)


def test_a_client_that_leaves_stops_its_statement(served, source):
    with Client.logged_in(served.url) as client:
        client.socket.sendall(query("SELECT * FROM slow"))
        _await_sleepers(source, 1)
    _await_sleepers(source, 0)


@pytest.mark.parametrize("stalling", ["SELECT * FROM large", "BEGIN; DECLARE c CURSOR FOR SELECT * FROM large"])
def test_a_client_that_stops_reading_leaves_the_only_connection_to_others(served, stalling):
    with Client.logged_in(served.url) as client, psycopg.connect(served.url) as other:
        is_cursor = "DECLARE" in stalling
        client.ask(query(stalling), until="Z" if is_cursor else "D")
        other.execute("SET statement_timeout = '60s'")
        assert other.execute("SELECT * FROM one").fetchall() == [(1,)]
        assert client.ask(query("MOVE ALL c") * is_cursor)[-2][1].endswith(b" 60000\0")


def test_slow_statements_hold_up_no_quick_one(serve, source):
    served = serve(sources={"db": {"url": source, "max_connections": 6}})
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(Client.logged_in(served.url)).socket.sendall(query("SELECT * FROM slow"))
        _await_sleepers(source, 5)
        assert stack.enter_context(psycopg.connect(served.url)).execute("SELECT * FROM one").fetchall() == [(1,)]
    _await_sleepers(source, 0)


def test_an_endless_result_begins_at_once(served):
    with Client.logged_in(served.url) as client:
        assert client.ask(query("SELECT * FROM range(1000000000000)"), until="D")[-1] == ("D", b"\0\1\0\0\0\0010")


def test_closing_stops_statements_and_tells_the_clients(serve, source):
    served = serve(sources={"db": source})
    with Client.logged_in(served.url) as idle, Client.logged_in(served.url) as busy:
        busy.socket.sendall(query("SELECT * FROM slow"))
        _await_sleepers(source, 1)
        served.close()
        assert idle.ask(until="E") == [("E", "57P01")]
        assert busy.ask(until="")[-1] == ("E", "57P01")
    _await_sleepers(source, 0)


def test_the_limits_on_sessions_and_messages(serve):
    served = serve(limits=Limits(sessions=1, message_bytes=1000))
    with Client.logged_in(served.url) as client:
        with pytest.raises(psycopg.OperationalError, match="already has its 1 sessions"):
            psycopg.connect(served.url)
        assert client.ask(b"Q" + (1001).to_bytes(4)) == [("E", "08P01")]
    psycopg.connect(served.url).close()


def test_an_idle_session_ends(serve, served):
    with Client.logged_in(serve(limits=Limits(idle_seconds=0.1)).url) as client:
        assert client.ask() == [("E", "57P05")]
    with Client.logged_in(served.url) as client:
        client.ask(query("SET idle_in_transaction_session_timeout = 50; BEGIN"))
        assert client.ask() == [("E", "25P03")]


def test_silent_connections_keep_nobody_out(serve):
    served = serve(limits=Limits(pending_logins=2, login_seconds=300))
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(contextlib.closing(Client.of(served))) for _ in range(3)]
        psycopg.connect(served.url).close()
        assert silent[0].ask() == []


def test_a_login_has_a_deadline(serve):
    with contextlib.closing(Client.of(serve(limits=Limits(login_seconds=0.1)))) as client:
        assert client.ask(startup(user="plait")[:-1]) == []
