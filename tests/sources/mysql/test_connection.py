"""Stopping a statement, statements that wait for a lock, and statements that pass a server's limits."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import plait
from plait import errors
from plait.algebra.queries import Call, Literal
from plait.sources.mysql.session import MySQLSession
from testbed import servers
from testbed.relay import Relay
from tests.sources.reading import describe, read, ref, select, wait_until

SLOW = "CREATE VIEW slow AS SELECT sleep(300) AS n"


class Balancer(Relay):
    """Sends each new connection to the next of the ports."""

    def __init__(self, ports):
        self._ports = itertools.cycle(ports)
        super().__init__(0)

    def _serve(self, client, server):
        self._server_port = next(self._ports)
        super()._serve(client, server)


def running(server, word):
    """The numbers of the sessions whose statement holds the word."""
    # An earlier call's own statement can stay in the list for a moment after its answer.
    holds = f"info LIKE '%{word}%' AND info NOT LIKE '%processlist%'"
    query = f"SELECT id FROM information_schema.processlist WHERE {holds}"
    return [number for (number,) in server.execute(None, query)]


def session_numbered(server, number):
    while (connection := server.connect("d")).thread_id() < number:
        connection.close()
    assert connection.thread_id() == number
    return connection


def test_a_cancel_behind_a_balancer_stops_only_its_own_statement(server, kind, open_session):
    with servers.start(kind, tls=False) as own, servers.start(kind, tls=False) as other:
        for each in (own, other):
            each.execute(each.create_database("d"), SLOW, "CREATE TABLE log (n INT)")
            each.execute(None, "CREATE USER u IDENTIFIED BY 'p'", "GRANT ALL ON *.* TO u")
        session_numbered(own, 40).close()
        with ThreadPoolExecutor() as threads, Balancer([own.port, other.port]) as balancer:
            # A slow greeting would make Plait try compression, and then connect again, to the other server.
            options = "?get-server-public-key=true&compress=false"
            session = open_session(f"mysql://u:p@127.0.0.1:{balancer.port}/d{options}")
            reading = threads.submit(read, session, select(describe(session, "slow"), "n"))
            wait_until(lambda: running(own, "slow"))
            [number] = running(own, "slow")
            with session_numbered(other, number) as writer, other.connect() as holder:
                holder.cursor().execute("DO GET_LOCK('gate', 0)")
                writing = threads.submit(writer.cursor().execute, "INSERT INTO log SELECT GET_LOCK('gate', 60)")
                wait_until(lambda: running(other, "INSERT") == [number])
                session.cancel()
                holder.cursor().execute("DO RELEASE_LOCK('gate')")
                writing.result()
            assert other.execute("d", "SELECT n FROM log") == [(1,)]
            assert balancer.connections == 3
            with pytest.raises(plait.OperationalError, match="cancelled"):
                reading.result()
            wait_until(lambda: not running(own, "slow"))


@pytest.mark.usefixtures("mariadb")
def test_a_cancel_after_a_restart_spares_the_session_that_has_its_number(open_session):
    with servers.start("mariadb", tls=False) as own, ThreadPoolExecutor() as threads:
        own.execute(own.create_database("d"), "CREATE VIEW flood AS SELECT seq AS n FROM seq_1_to_9999999999")
        session_numbered(own, 40).close()
        session = open_session(own.url("d"))
        # A reader that has paused does not learn of the crash.
        with contextlib.closing(session.read(select(describe(session, "flood"), "n"), print)) as batches:
            next(batches)
            [number] = running(own, "flood")
            own.kill()
            own.restart()
            with session_numbered(own, number) as other, own.connect() as holder:
                holder.cursor().execute("DO GET_LOCK('gate', 0)")
                waiting = threads.submit((cursor := other.cursor()).execute, "SELECT GET_LOCK('gate', 60)")
                wait_until(lambda: running(own, "gate") == [number])
                session.cancel()
                holder.cursor().execute("DO RELEASE_LOCK('gate')")
                waiting.result()
                assert cursor.fetchall() == ((1,),)


def test_a_statement_over_the_packet_limit_leaves_the_session_usable(make_source, set_defaults, open_session, kind):
    url = make_source(kind, "CREATE TABLE t AS SELECT 1 AS n")
    set_defaults(max_allowed_packet=16384)
    session = open_session(url)
    table = describe(session, "t")
    keys = Call("in_integers", (ref(table, "n"), Literal(",".join(map(str, range(9000))), "VARCHAR")))
    with pytest.raises(errors.TooLarge, match="max_allowed_packet"):
        read(session, select(table, "n", where=(keys,)))
    assert read(session, select(table, "n")).num_rows == 1


def _nested(depth):
    return "SELECT id FROM t" + " WHERE id IN (SELECT max(id) FROM (SELECT DISTINCT id FROM t" * depth + ") x)" * depth


LIMITS = {
    "rows": (
        "SELECT min(a.id) FROM t a JOIN t b ON a.id = b.id JOIN t c ON b.id <> c.id",
        {"max_join_size": 100_000},
    ),
    "bytes": (
        f"SELECT id FROM t WHERE id IN (1, {', '.join(str(10**8 + 2 * n) for n in range(1700))})",
        {"max_allowed_packet": 16384},
    ),
    "depth": (f"SELECT count(*) FROM ({_nested(33)})", {}),
}


# MySQL's hash joins read each row once, and so stay within the limit on rows.
@pytest.mark.parametrize(
    ("kind", "passed"), [*(("mariadb", each) for each in LIMITS), ("mysql", "bytes"), ("mysql", "depth")]
)
def test_a_query_that_passes_a_limit_is_answered_by_smaller_statements(
    make_source, set_defaults, connect, monkeypatch, kind, passed
):
    query, limits = LIMITS[passed]
    url = make_source(
        kind,
        "CREATE TABLE t (id INT)",
        f"INSERT INTO t VALUES ({'), ('.join(map(str, range(1, 500)))})",
        "ANALYZE TABLE t",
    )
    con, refused, translate = connect(url), [], MySQLSession._translated

    def translated(session, refusal):
        refused.append(translate(session, refusal))
        return refused[-1]

    monkeypatch.setattr(MySQLSession, "_translated", translated)
    set_defaults(**limits)
    assert con.execute(query).fetchall() == [(1,)]
    assert {type(each) for each in refused} == {errors.TooLarge}


@pytest.mark.parametrize(
    "query", ["SELECT v FROM t WHERE id = 1", "SELECT v FROM t WHERE id = 1 UNION ALL SELECT v FROM t WHERE id = 2"]
)
@pytest.mark.parametrize("change", ["alter", "swap"])
def test_a_query_that_waits_for_a_change_of_its_table_reads_the_new_type(server, kind, make_source, change, query):
    url = make_source(
        kind,
        *("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)", "INSERT INTO t VALUES (1, 7)"),
        *("CREATE TABLE n (id INTEGER PRIMARY KEY, v VARCHAR(9))", "INSERT INTO n VALUES (1, '009')"),
    )
    database = urlsplit(url).path[1:]
    waiting = f"SELECT id FROM information_schema.processlist WHERE db = '{database}' AND state LIKE '%metadata lock%'"
    with (
        plait.connect(sources={"s": url}) as connection,
        ThreadPoolExecutor() as threads,
        server.connect(database) as holder,
    ):
        assert [connection.execute(query).fetchall() for _ in range(2)] == [[(7,)]] * 2
        if change == "alter":
            holder.query("LOCK TABLES t WRITE")
            rest = ["ALTER TABLE t MODIFY v VARCHAR(9)", "UPDATE t SET v = '009'", "UNLOCK TABLES"]
        else:
            holder.begin()
            holder.query("SELECT * FROM t")
            threads.submit(server.execute, database, "RENAME TABLE t TO o, n TO t")
            wait_until(lambda: server.execute(None, waiting))
            rest = ["COMMIT"]
        answer = threads.submit(lambda: connection.execute(query).fetchall())
        wait_until(lambda: len(server.execute(None, waiting)) == 1 + (change == "swap"))
        for statement in rest:
            holder.query(statement)
        assert answer.result() == [("009",)]
