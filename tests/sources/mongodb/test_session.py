"""Snapshots, logins, timeouts and outages."""

import contextlib
import secrets
import socket
import sys
import threading
from urllib.parse import quote

import pytest

import plait
from plait.algebra.queries import Call, Literal
from plait.errors import Outage, TooLarge
from plait.sources.mongodb.connection import MongoConnection
from plait.sources.session import BATCH_BYTES
from testbed import certificates
from testbed.relay import Relay
from tests.sources.reading import describe, read, ref, rows_of, select, wait_until


@pytest.fixture(scope="module")
def url(make_mongodb):
    return make_mongodb(t=[{"_id": n, "s": "k" * 200} for n in range(100_000)], one=[{"_id": 1}])


def database_of(client, url):
    return client[url.rpartition("/")[2].partition("?")[0]]


def through(relay, url):
    """Otherwise the driver would learn the member's own address."""
    return f"{relay.url(url)}&directConnection=true"


def refusal(connect, url, error=plait.OperationalError, **keys):
    with pytest.raises(error) as caught:
        connect(url, **keys).execute("FROM s.one")
    assert (caught.value.source, str(caught.value).count("\n")) == ("s", 0)
    return str(caught.value)


def operations(client, **match):
    """Those of Plait's sessions, and its open cursors."""
    stages = [{"$currentOp": {"idleCursors": True}}, {"$match": match or {"appName": "plait", "op": "getmore"}}]
    return list(client.admin.aggregate(stages))


@pytest.fixture
def endless(make_mongodb, client, open_session):
    """A URL, and a query there that does not end. Its view was described while it was quick."""
    url = make_mongodb(seed=[{"n": 1}])
    database = database_of(client, url)
    inner = {"$size": {"$range": [0, "$n"]}}
    busy = {"$reduce": {"input": {"$range": [0, "$n"]}, "initialValue": 0, "in": {"$add": ["$$value", inner]}}}
    database.command("create", "endless", viewOn="seed", pipeline=[{"$project": {"n": busy}}])
    query = select(describe(open_session(url), "endless"), "n")
    database.seed.insert_many({"n": 300} for _ in range(20_000))
    return url, query


@pytest.mark.parametrize(("option", "seen"), [("", (1, 1)), ("&readConcernLevel=local", (0, 2))])
def test_reads_share_one_snapshot_unless_the_url_says_otherwise(make_mongodb, client, open_session, option, seen):
    url = make_mongodb(before=[{"_id": 1}], after=[{"_id": 2}])
    session, database = open_session(url + option), database_of(client, url)
    before, after = (select(describe(session, name), "_id") for name in ("before", "after"))
    session.begin()
    assert rows_of(session, before).num_rows == 1
    database.after.insert_one(database.before.find_one_and_delete({}))
    describe(session, "after")
    assert (rows_of(session, before).num_rows, rows_of(session, after).num_rows) == seen
    session.end()
    assert (read(session, before).num_rows, read(session, after).num_rows) == (0, 2)


@pytest.mark.parametrize("option", ["", "&readPreference=nearest"])
def test_a_long_collection_arrives_whole_from_any_member(open_session, url, option):
    session = open_session(url + option)
    assert sorted(read(session, select(describe(session, "t"), "_id"))["_id"].to_pylist()) == list(range(100_000))


def test_capped_and_time_series_collections(make_mongodb, client, connect):
    url = make_mongodb()
    database = database_of(client, url)
    database.create_collection("log", capped=True, size=4096).insert_one({"n": 1})
    series = database.create_collection("series", timeseries={"timeField": "moment"})
    series.insert_many({"moment": client.admin.command("hello")["localTime"], "n": n} for n in (1, 2))
    assert connect(url).execute("SELECT series.n FROM log JOIN series USING (n)").fetchall() == [(1,)]


def test_a_connection_follows_changed_collections(make_mongodb, client, connect):
    url = make_mongodb(t=[{"v": 7}])
    connection, collection = connect(url), database_of(client, url).t
    assert connection.execute("SELECT v FROM t").fetchall() == [(7,)]
    collection.update_one({}, {"$set": {"v": "007", "w": 1}})
    assert connection.execute("SELECT v, w FROM t").fetchall() == [("007", 1)]
    collection.drop()
    with pytest.raises(plait.ProgrammingError, match='no table "t"'):
        connection.execute("SELECT v FROM t").fetchall()


def test_without_a_database_each_is_a_schema(mongodb, client, connect, url):
    query = f"FROM s.{database_of(client, url).name}.one"
    assert connect(mongodb.url("")).execute(query).fetchall() == [(1,)]


def test_a_reader_logs_in_with_any_password(mongodb, client, connect, url):
    user, password, database = f"u{secrets.token_hex(4)}", "p@:/?#% é€", database_of(client, url)
    database.command("createUser", user, pwd=password, roles=["read"])
    address = f"127.0.0.1:{mongodb.port}/{database.name}"
    assert connect(f"mongodb://{user}@{address}", password=password).execute("FROM one").fetchall() == [(1,)]
    assert connect(f"mongodb://{user}:{quote(password, '')}@{address}").execute("FROM one").fetchall() == [(1,)]
    message = refusal(connect, f"mongodb://{user}:hunter2@{address}")
    assert "Authentication failed" in message
    assert "hunter2" not in message
    assert "requires authentication" in refusal(connect, f"mongodb://{address}")


def test_wrong_options_are_named(connect, url):
    assert 'Did you mean "replicaset"' in refusal(connect, f"{url}&replicaSe=x", plait.ProgrammingError)
    assert "tls" in refusal(connect, f"{url}&tls=perhaps", plait.ProgrammingError)


def test_tls(mongodb, connect, url, tmp_path):
    assert connect(f"{url}&tls=true&tlsCAFile={mongodb.ca_file}").execute("FROM one").fetchall() == [(1,)]
    assert "certificate" in refusal(connect, f"{url}&tls=true&tlsCAFile={certificates.issue(tmp_path).authority}")


@pytest.fixture
def remote(url, monkeypatch):
    """The URL under a name that is not known to be local. The server's certificate is not for that name."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **keys: resolve("127.0.0.1", *rest, **keys))
    return f"{url.replace('127.0.0.1', 'db.test')}&directConnection=true"


def test_another_machine_gets_verified_tls_by_default(mongodb, connect, remote):
    message = refusal(connect, remote)
    assert "certificate verify failed" in message
    assert all(words in message for words in ("tlsCAFile=ca.pem", "tlsInsecure=true", "tls=false"))
    assert "db.test" in refusal(connect, f"{remote}&tlsCAFile={mongodb.ca_file}").partition("certificate")[2]
    assert "certificate verify failed" in refusal(connect, f"{remote}&tlsAllowInvalidHostnames=true")
    assert "tls=false" not in refusal(connect, f"{remote}&tls=true")
    assert "tls=false" not in refusal(connect, f"{remote}&tlsInsecure=true", password="wrong")


@pytest.mark.parametrize(
    ("options", "is_encrypted"),
    [
        ("tls=false", False),
        ("ssl=false", False),
        ("tlsInsecure=true", True),
        ("tlsAllowInvalidCertificates=true", True),
        ("tlsCAFile={ca}&tlsAllowInvalidHostnames=true", True),
    ],
)
def test_only_the_url_turns_tls_off(mongodb, client, connect, remote, options, is_encrypted):
    def handshakes():
        return sum(client.admin.command("serverStatus")["transportSecurity"].values())

    before = handshakes()
    assert connect(f"{remote}&{options.format(ca=mongodb.ca_file)}").execute("FROM one").fetchall() == [(1,)]
    assert (handshakes() > before) == is_encrypted


def test_a_command_beyond_the_servers_limits_is_too_large(open_session, url):
    session = open_session(url)
    table = describe(session, "t")
    long = Call("in", (ref(table, "s"), *(Literal(f"{n}" * 2_000_000, "VARCHAR") for n in range(9))))
    deep = Call("is_null", (ref(table, "s"),))
    for _ in range(60):
        deep = Call("coalesce", (Call("not", (deep,)), Literal("true", "BOOLEAN")))
    for condition in (long, deep):
        with pytest.raises(TooLarge, match='Source "s" refused'):
            read(session, select(table, "_id", where=(condition,)))


@pytest.mark.usefixtures("large_cache")
def test_a_result_beyond_the_size_of_a_document_is_computed_here(make_mongodb, connect):
    connection = connect(make_mongodb(t=[{"s": "k" * 9_000_000}, {"s": "z" * 9_000_000}]))
    ((least, most),) = connection.execute("SELECT min(s), max(s) FROM t").fetchall()
    assert (least, most) == ("k" * 9_000_000, "z" * 9_000_000)


@pytest.mark.usefixtures("large_cache")
def test_batches_are_bounded_by_bytes(make_mongodb, open_session):
    sparse = [{"in": {f"k{n}": n for n in range(190)}}, *[{}] * 20_000]
    session = open_session(make_mongodb(large=[{"in": "k" * 3_000_000}] * 8, sparse=sparse))
    for name, count in [("large", 8), ("sparse", 20_001)]:
        batches = list(session.read(select(describe(session, name), "in"), print))
        assert sum(map(len, batches)) == count
        assert max(each.nbytes for each in batches) < BATCH_BYTES + 3_000_000


def test_views_that_no_snapshot_can_serve(make_mongodb, client, connect):
    url = make_mongodb(t=[{"n": 1}])
    database = database_of(client, url)
    database.create_collection("log", capped=True, size=4096).insert_one({"n": 2})
    database.command("create", "recent", viewOn="log", pipeline=[])
    database.command("create", "indexes", viewOn="t", pipeline=[{"$indexStats": {}}, {"$project": {"name": 1}}])
    assert connect(url).execute("SELECT n, name FROM recent, indexes").fetchall() == [(2, "_id_")]


def test_a_view_keeps_its_own_collation_as_it_changes(make_mongodb, client, connect):
    url = make_mongodb(t=[{"s": "k"}, {"s": "K"}])
    connection, database = connect(url), database_of(client, url)
    for collation, rows in [({"locale": "simple"}, [("k",)]), ({"locale": "en", "strength": 1}, [("K",), ("k",)])]:
        database.v.drop()
        database.command("create", "v", viewOn="t", pipeline=[{"$match": {"s": "k"}}], collation=collation)
        assert connection.execute("SELECT DISTINCT s FROM v ORDER BY s").fetchall() == rows


def test_a_missing_driver_names_its_extra(connect, monkeypatch):
    for name in [each for each in sys.modules if each.startswith("plait.sources.mongodb")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pymongo", None)
    for name in [each for each in sys.modules if each.startswith("pymongo.")]:
        monkeypatch.delitem(sys.modules, name)
    assert "pip install '.[mongodb]'" in refusal(connect, "mongodb://127.0.0.1:1/shop", plait.ProgrammingError)


def test_a_dead_server_is_named_without_waiting_for_it(mongodb, connect, url):
    with Relay(mongodb.port) as relay:
        connection = connect(through(relay, url), connect_timeout=600)
        assert connection.execute("FROM s.one").fetchall() == [(1,)]
    with pytest.raises(plait.OperationalError, match=r'source "s".*Connection refused\.$'):
        connection.execute("FROM s.one")


def test_a_silent_server_times_out(mongodb, connect, url):
    with Relay(mongodb.port) as relay:
        relay.stall()
        assert "time" in refusal(connect, through(relay, url), connect_timeout=0.2)


def test_a_lost_idle_session_is_replaced(mongodb, connect, url):
    with Relay(mongodb.port) as relay:
        connection = connect(through(relay, url))
        assert connection.execute("FROM one").fetchall() == [(1,)]
        relay.cut()
        assert connection.execute("FROM one").fetchall() == [(1,)]


@pytest.mark.parametrize("size", [10, 100_000, 20_000_000])
def test_a_broken_read_is_no_shorter_result_and_leaves_no_cursor(mongodb, client, open_session, url, size):
    with Relay(mongodb.port) as relay:
        session = open_session(through(relay, url))
        query = select(describe(session, "t"), "_id", "s")
        relay.cut_after(size)
        with pytest.raises(Outage, match='source "s" was lost') as caught:
            read(session, query)
        assert (caught.value.source, session.is_usable()) == ("s", False)
        session.close()
        wait_until(lambda: not operations(client, ns=f"{database_of(client, url).name}.t"))


def test_cancel_stops_the_pipeline(client, open_session, endless):
    session = open_session(endless[0])
    canceller = threading.Thread(target=lambda: wait_until(lambda: operations(client)) or session.cancel())
    canceller.start()
    with pytest.raises(plait.OperationalError, match="cancelled"):
        read(session, endless[1])
    canceller.join()
    wait_until(lambda: not operations(client))


def test_the_statement_timeout(open_session, endless):
    with pytest.raises(plait.OperationalError, match='Source "s" timed out'):
        read(open_session(endless[0], statement_timeout=0.1), endless[1])


def test_an_abandoned_read_leaves_no_cursor(client, open_session, make_mongodb):
    url = make_mongodb(seed=[{"n": 1}])
    database = database_of(client, url)
    database.command(
        "create", "flood", viewOn="seed", pipeline=[{"$set": {"n": {"$range": [0, "$n"]}}}, {"$unwind": "$n"}]
    )
    session = open_session(url)
    query = select(describe(session, "flood"), "n")
    database.seed.insert_many({"n": 100_000} for _ in range(1000))
    ours = {"ns": {"$regex": f"^{database.name}"}}
    session.begin()
    with contextlib.closing(session.read(query, print)) as batches:
        assert next(batches).num_rows > 0
        assert operations(client, **ours)
    wait_until(lambda: not operations(client, **ours))


def test_a_repeated_look_up_takes_two_commands_and_still_finds_a_new_misfit(
    make_mongodb, collection, connect, monkeypatch
):
    url = make_mongodb(t=[{"_id": n} for n in range(10)])
    sent, connection, start = [], connect(url), MongoConnection.start
    monkeypatch.setattr(MongoConnection, "start", lambda *given: sent.append(1) or start(*given))

    def commands():
        sent.clear()
        assert connection.execute("FROM t WHERE _id = 77").fetchall() == []
        return len(sent)

    # The server also writes by itself now and then.
    assert min(commands() for _ in range(6)) == 2
    collection(url).insert_one({"_id": "77"})
    assert connection.execute("FROM t WHERE _id = 77").fetchall() == [("77",)]
