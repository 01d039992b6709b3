"""A writer moves money between rows and tables while Plait reads them. The total never changes."""

import contextlib
import random
import threading
from unittest import mock

import pytest

import plait
from plait.sources.postgres import splitting
from testbed import deployments, servers
from tests.execution.watching import eventually

ROWS = 20_000
TOTAL = "SELECT sum(cents) FROM (SELECT cents FROM s.checking UNION ALL SELECT cents FROM s.savings)"


def accounts(server):
    database = server.create_database()
    numbers = f"generate_series(1, {ROWS}) AS n(seq)" if server.kind == "postgresql" else f"seq_1_to_{ROWS}"
    for table in ("checking", "savings"):
        create = f"CREATE TABLE {table} (id int PRIMARY KEY, cents int NOT NULL)"
        analyze = f"ANALYZE {table}" if server.kind == "postgresql" else f"ANALYZE TABLE {table}"
        server.execute(database, create, f"INSERT INTO {table} SELECT seq, 100 FROM {numbers}", analyze)
    return database


@contextlib.contextmanager
def moving_money(server, database):
    """Gives a list that grows with each transfer."""
    done, transfers, chance = threading.Event(), [], random.Random(0)

    def write():
        with server.connect(database) as connection, connection.cursor() as cursor:
            while not done.wait(0.001):
                cursor.execute("BEGIN")
                for amount in (-7, 7):
                    table, account = chance.choice(["checking", "savings"]), chance.randint(1, ROWS)
                    cursor.execute(f"UPDATE {table} SET cents = cents + {amount} WHERE id = {account}")
                cursor.execute("COMMIT")
                transfers.append(1)

    (writer := threading.Thread(target=write)).start()
    try:
        yield transfers
    finally:
        done.set()
        writer.join()


def assert_the_total_holds(url, writer, database):
    with (
        mock.patch.object(splitting, "RANGE_PAGES", 16),
        plait.connect(sources={"s": {"url": url, "forbid": ["aggregate"]}}, timeout=60) as con,
        moving_money(writer, database) as transfers,
    ):
        for _ in range(8):
            before = len(transfers)
            cursor = con.execute(TOTAL)
            assert cursor.fetchall() == [(2 * 100 * ROWS,)]
            assert [step.rows for step in cursor.report.steps if step.source] == [ROWS, ROWS]
            eventually(lambda before=before: len(transfers) > before)


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_on_a_server(request, kind):
    server = request.getfixturevalue(kind)
    assert_the_total_holds(server.url(database := accounts(server)), server, database)


@pytest.mark.parametrize("size", [8, 1])
def test_behind_pgbouncer_in_transaction_mode(postgresql, pgbouncer, size):
    """A pool of one has no second connection to give while the first holds the snapshot."""
    database = accounts(postgresql)
    with deployments.pooled(postgresql, size) as pooler:
        assert_the_total_holds(pooler.url(database), postgresql, database)
        assert pooler.execute(database, "SHOW jit") == postgresql.execute(database, "SHOW jit")


@pytest.mark.usefixtures("postgresql")
def test_on_a_standby():
    """Its primary is a server of its own, as all of that is copied."""
    with servers.start("postgresql", tls=False) as primary:
        database = accounts(primary)
        with deployments.standby(primary) as standby:
            assert standby.execute(None, "SELECT pg_is_in_recovery()") == [(True,)]
            assert_the_total_holds(standby.url(database), primary, database)
