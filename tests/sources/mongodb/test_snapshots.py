"""Replica sets whose members lag or are down."""

import socket
import threading

import pytest
from pymongo import WriteConcern

import plait
from plait.sources.mongodb import snapshots
from testbed import replica_set
from tests.sources.reading import describe, read, rows_of, select, wait_until

PREFERENCES = ["secondary", "secondaryPreferred", "nearest", "primaryPreferred"]


@pytest.fixture(scope="module")
def members(mongodb):
    """A primary and two secondaries. Like the other tests, these are skipped if `mongodb` cannot be had."""
    with replica_set.start(secondaries=2) as members:
        yield members


def database_on(member, name, w=1):
    return member.client.get_database(name, write_concern=WriteConcern(w=w))


def url_of(members, database, options=""):
    return f"mongodb://{','.join(each.address for each in members)}/{database}?{options}"


def transactions(member):
    return member.client.admin.command("serverStatus")["transactions"]["currentOpen"]


def check_one_current_snapshot(open_session, members, name):
    """Writes that only the primary has acknowledged are seen if they come before the query, and not after."""
    database, session = database_on(members[0], name), open_session(url_of(members, name))
    database.before.insert_many({"_id": n} for n in range(10))
    database.after.insert_one({"_id": -1})
    before, after = (select(describe(session, each), "_id") for each in ("before", "after"))
    database.before.insert_many({"_id": n} for n in range(10, 5000))
    session.begin()
    assert rows_of(session, before).num_rows == 5000
    database.after.insert_one(database.before.find_one_and_delete({}))
    assert (rows_of(session, before).num_rows, rows_of(session, after).num_rows) == (5000, 1)
    session.end()
    assert (read(session, before).num_rows, read(session, after).num_rows) == (4999, 2)
    assert transactions(members[0]) == 0


def test_a_healthy_set(members, open_session, connect):
    check_one_current_snapshot(open_session, members, "healthy")
    collection, connection = database_on(members[0], "healthy").t, connect(url_of(members, "healthy"))
    for count in range(1, 10):
        collection.insert_one({})
        assert connection.execute("SELECT count(*) FROM t").fetchall() == [(count,)]


def test_lagging_secondaries(members, open_session):
    with members[1].lagging(), members[2].lagging():
        check_one_current_snapshot(open_session, members, "lagging")


def test_a_secondary_gives_what_it_has(members, connect):
    database_on(members[0], "own", w=3).t.insert_one({})
    with members[1].lagging():
        database_on(members[0], "own", w=2).t.insert_one({})
        for number in (1, 2):
            url = url_of(members, "own", f"readPreference=secondary&readPreferenceTags=member:{number}")
            assert connect(url).execute("SELECT count(*) FROM t").fetchall() == [(number,)]
        connection = connect(url_of(members, "own", "readPreference=secondary"), max_connections=1)
        assert len({connection.execute("SELECT count(*) FROM t").fetchone() for _ in range(10)}) == 1


def test_what_a_transaction_cannot_read_is_read_without_it(members, open_session, connect, monkeypatch):
    database = database_on(members[0], "refused")
    with members[1].lagging(), members[2].lagging():
        database.t.insert_many([{"n": 1}, {"n": 2}])
        database.command("create", "twice", viewOn="t", pipeline=[{"$unionWith": "t"}], writeConcern={"w": 1})
        connection = connect(url_of(members, "refused"))
        assert connection.execute("SELECT count(*) FROM twice").fetchall() == [(4,)]

        session = open_session(url_of(members, "refused"))
        query = select(describe(session, "t"), "n")
        session.begin()
        assert rows_of(session, query).num_rows == 2
        database.t.insert_one({"n": 3})
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "_MOST_DOCUMENTS_IN_TRANSACTION", 1)
            assert rows_of(session, query).num_rows == 3
        assert transactions(members[0]) == 1
        session.close()
        wait_until(lambda: transactions(members[0]) == 0)


def test_an_expired_transaction_ends_no_read_early(members, open_session):
    database, admin = database_on(members[0], "expired"), members[0].client.admin
    with members[1].lagging(), members[2].lagging():
        database.t.insert_many({"_id": n} for n in range(70_000))
        session = open_session(url_of(members, "expired"))
        query = select(describe(session, "t"), "_id")
        admin.command("setParameter", transactionLifetimeLimitSeconds=1)
        try:
            session.begin()
            batches = session.read(query, print)
            with pytest.raises(plait.OperationalError, match=r"no longer keeps the snapshot.*readConcernLevel=local"):
                for _ in batches:
                    wait_until(lambda: transactions(members[0]) == 0)
            assert rows_of(session, query).num_rows == 70_000
        finally:
            admin.command("setParameter", transactionLifetimeLimitSeconds=60)


def test_a_local_address_leads_to_no_other_machine_without_tls(members, connect, monkeypatch):
    """The members' address passes for remote here, and only `localhost` for local."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **keys: resolve("127.0.0.1", *rest, **keys))
    monkeypatch.setattr("plait.sources.tls.is_local", lambda host: host == "localhost")
    database_on(members[0], "near").t.insert_one({"_id": 1})
    url = f"mongodb://localhost:{members[0].port}/near"
    with pytest.raises(plait.OperationalError, match=r"names the member 127\.0\.0\.1.*tls=false"):
        connect(url).execute("FROM t")
    assert connect(f"{url}?tls=false").execute("FROM t").fetchall() == [(1,)]
    with pytest.raises(plait.OperationalError, match=r"SSL.*tls=false for no TLS"):
        connect(url_of(members, "near")).execute("FROM t")


def test_an_arbiter_and_a_stopped_secondary(mongodb, open_session):
    with replica_set.start(secondaries=1, arbiters=1) as members:
        members[1].stop()
        check_one_current_snapshot(open_session, members, "frozen")


@pytest.fixture(scope="module")
def without_primary(mongodb):
    """Two secondaries whose primary has stopped. The view `endless` is quick to describe, but not to read."""
    with replica_set.start(secondaries=2) as members:
        database = database_on(members[0], "orphaned", w=3)
        database.t.insert_many({"_id": n, "n": n % 2} for n in range(5000))
        database.t.create_index("n")
        stages = [{"$set": {"k": {"$range": [0, 500_000]}}}, {"$unwind": "$k"}]
        database.command("create", "endless", viewOn="t", pipeline=stages, writeConcern={"w": 3})
        members[0].stop()
        yield members


@pytest.mark.parametrize("preference", PREFERENCES)
def test_no_primary_is_needed(without_primary, connect, open_session, preference):
    url = url_of(without_primary, "", f"readPreference={preference}")
    connection = connect(url, "cost")
    assert len(connection.execute("FROM s.orphaned.t").fetchall()) == 5000
    assert connection.execute("FROM s.orphaned.t WHERE n = 2").fetchall() == []
    assert connection.explain("FROM s.orphaned.t WHERE n = 1").cost.rows == 2500
    open_session(url).ping()


def test_cancelling_reaches_the_member_that_works(without_primary, connect):
    def running():
        stages = [
            {"$currentOp": {}},
            {"$match": {"appName": "plait", "command.pipeline.$group": {"$exists": True}}},
        ]
        return [each for member in without_primary[1:] for each in member.client.admin.aggregate(stages)]

    connection = connect(url_of(without_primary, "orphaned", "readPreference=secondary"))
    for _ in range(3):
        canceller = threading.Thread(target=lambda: wait_until(running) or connection.cancel())
        canceller.start()
        with pytest.raises(plait.OperationalError, match="cancelled"):
            connection.execute("SELECT max(k) FROM endless").fetchall()
        canceller.join()
        wait_until(lambda: not running())


def test_the_lack_of_a_primary_is_named(without_primary, connect):
    with pytest.raises(plait.OperationalError, match=r"no member .* suits readPreference=primary"):
        connect(url_of(without_primary, "orphaned"), connect_timeout=1).execute("FROM t")
