"""A long aggregate is cut into ranges, which several connections compute on one snapshot."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest import mock

import pytest

import plait
from plait.algebra.queries import COUNT_ROWS, Output, Scan, Select
from plait.algebra.tables import TableName
from plait.sources.config import SourceConfig
from plait.sources.mysql.session import MySQLSession
from plait.sources.server import ServerSession
from plait.sources.session import Workspace
from tests.execution.watching import eventually

ROWS = 12_000
_SALE = "CREATE TABLE sale (id int PRIMARY KEY, shop int, cents int, sold {}, day date NOT NULL)"
TABLES = {
    "postgresql": (
        _SALE.format("timestamptz"),
        "INSERT INTO sale SELECT n, nullif(n % 7, 0), nullif(n % 101, 0), CASE WHEN n % 50 > 0 THEN "
        f"timestamptz '2020-01-01 00:00+00' + n * interval '1 hour' END, date '2020-01-01' + n / 10 "
        f"FROM generate_series(1, {ROWS}) n",
        "CREATE INDEX ON sale (sold)",
        "CREATE INDEX ON sale (day)",
        "ANALYZE",
    ),
    "mariadb": (
        _SALE.format("datetime"),
        "INSERT INTO sale SELECT seq, nullif(seq % 7, 0), nullif(seq % 101, 0), IF(seq % 50, "
        f"'2020-01-01' + INTERVAL seq HOUR, NULL), '2020-01-01' + INTERVAL seq DIV 10 DAY FROM seq_1_to_{ROWS}",
        "CREATE INDEX sold ON sale (sold)",
        "CREATE INDEX day ON sale (day)",
        "CREATE TABLE plain (id int PRIMARY KEY, cents int) ENGINE = MyISAM SELECT id, cents FROM sale",
        "ANALYZE TABLE sale, plain",
    ),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("plait.sources.splitting.MANY_ROWS", 300)
    monkeypatch.setattr("plait.sources.postgres.splitting.RANGE_PAGES", 16)


@pytest.fixture(scope="module")
def urls(make_source):
    return {kind: make_source(kind, *statements) for kind, statements in TABLES.items()}


def pieces_of(url, sql, **keys):
    """The number of statements that aggregated, after a check of the answer."""
    with plait.connect(sources={"s": url}, pushdown="copy") as con:
        expected = Counter(con.execute(sql).fetchall())
    with (
        mock.patch.object(ServerSession, "_read", autospec=True, side_effect=ServerSession._read) as read,
        plait.connect(sources={"s": {"url": url, "cost": {"megabytes_per_second": 0.01}, **keys}}) as con,
    ):
        assert Counter(con.execute(sql).fetchall()) == expected
    queries = [call.args[1] for call in read.call_args_list]
    return sum(query.group is not None and len(query.levels()) == 1 for query in queries)


def is_ever_split(url, sql):
    """Another connection to MariaDB may happen to be running a statement."""
    return any(pieces_of(url, sql) > 1 for _ in range(20))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT shop, count(*), avg(cents), min(day), max(cents) FROM sale GROUP BY shop",
        "SELECT count(cents), sum(cents), min(sold) FROM sale WHERE shop <> 3",
        "SELECT DISTINCT shop FROM sale",
        "SELECT shop, count(*) FROM sale GROUP BY shop HAVING count(*) > 1714",
        "SELECT shop, sum(cents) FROM sale GROUP BY shop ORDER BY 2 LIMIT 2",
        "SELECT shop, sum(cents) FROM sale WHERE sold >= '2021-04-15' GROUP BY shop",
        "SELECT sum(cents) FROM sale WHERE day > '2020-02-01' AND day <= '2020-03-20'",
    ],
)
def test_the_pieces_give_the_answer_of_the_whole(request, urls, kind, sql):
    if kind == "postgresql" and "day >" not in sql and "sold >" not in sql:
        [(version,)] = request.getfixturevalue(kind).execute(None, "SHOW server_version_num")
        if int(version) < 140000:
            pytest.skip("The server cannot read a range of pages.")
    assert is_ever_split(urls[kind], sql)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id % 9000, count(*) FROM sale GROUP BY 1 HAVING count(*) > 1",
        "SELECT id % 9000, sum(shop) FROM sale GROUP BY 1 ORDER BY 2, 1 LIMIT 2",
        "SELECT count(DISTINCT cents) FROM sale",
        "SELECT sum(cents) FROM sale WHERE day = '2020-02-01'",
    ],
)
def test_what_needs_whole_groups_or_reads_little_is_not_split(urls, kind, sql):
    assert pieces_of(urls[kind], sql) == 1


@pytest.mark.parametrize("kind", TABLES)
def test_one_connection_gets_one_statement(urls, kind):
    assert pieces_of(urls[kind], "SELECT sum(cents) FROM sale", max_connections=1) == 1


def test_mariadb_splits_an_aggregate_that_waits_for_keys(urls):
    sql = "SELECT sum(s.cents) FROM sale s JOIN plain p ON p.cents = s.shop WHERE p.id < 3"
    assert any(pieces_of(urls["mariadb"], sql, forbid=["join"]) > 2 for _ in range(20))


def test_a_table_without_snapshots_is_not_split(urls):
    assert pieces_of(urls["mariadb"], "SELECT sum(cents) FROM plain") == 1


@pytest.fixture
def sessions(mariadb, tmp_path):
    """A database on MariaDB, an aggregate of its table, and two sessions."""
    database = mariadb.create_database()
    mariadb.execute(database, *TABLES["mariadb"][:2], "ANALYZE TABLE sale")
    config, workspace = SourceConfig("s", mariadb.url(database)), Workspace(1 << 28, str(tmp_path), None, "UTC")
    with closing(MySQLSession(config, workspace)) as first, closing(MySQLSession(config, workspace)) as second:
        (table,) = first.describe([TableName("s", database, "sale")])
        yield (
            database,
            Select((Output("n", COUNT_ROWS),), (Scan(table, "t"),), group=(), expected_rows=1),
            first,
            second,
        )


def is_split(session, query):
    session.end()
    session.begin()
    return len(session.split(query, ROWS)) > 1


def test_mariadb_shares_a_snapshot_until_something_is_committed(mariadb, sessions):
    database, query, first, second = sessions

    def joins():
        with suppress(plait.OperationalError):
            second.begin(first.share())
            return True
        return False

    # The server's own statistics are committed too.
    eventually(lambda: is_split(first, query) and joins())
    second.end()
    mariadb.execute(database, "DELETE FROM sale WHERE id = 5")
    assert not joins()


def test_mariadb_shares_no_snapshot_that_a_running_statement_might_change(mariadb, sessions):
    database, query, first, _ = sessions
    eventually(lambda: is_split(first, query))
    with mariadb.connect(database) as holder, holder.cursor() as cursor, ThreadPoolExecutor(1) as pool:
        cursor.execute(f"SELECT get_lock('{database}', 0)")
        waiting = pool.submit(mariadb.execute, database, f"SELECT get_lock('{database}', 60)")
        eventually(
            lambda: mariadb.execute(None, "SELECT 1 FROM information_schema.PROCESSLIST WHERE state = 'User lock'")
        )
        assert not is_split(first, query) and first.share() is None
        cursor.execute(f"SELECT release_lock('{database}')")
        waiting.result()
