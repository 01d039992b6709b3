"""What every kind of source must do, whatever it is asked through."""

import collections
import contextlib
import itertools
import secrets
import sqlite3
import threading
from dataclasses import replace
from decimal import Decimal

import pytest

import plait
from plait.algebra.queries import Call, Literal, Scan
from plait.algebra.tables import ForeignKey
from testbed.programs import is_older
from testbed.relay import Relay
from testbed.servers import KINDS as SERVERS
from tests.sources.reading import as_texts, describe, own_tables, read, ref, rows_of, select, wait_until
from tests.sources.stored_types import ALL, DATABASES, FILES

OTHER = f"Other {secrets.token_hex(4)}"
EVERY_KIND = (*DATABASES, *FILES, "mongodb")
DIGITS = "CREATE TABLE digit (d INTEGER); INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)"
MANY = """CREATE TABLE many (n INTEGER, s VARCHAR(60));
INSERT INTO many SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d,
'a text that makes the rows too wide to wait in a socket' FROM digit a, digit b, digit c, digit e, digit f"""
ENDLESS = """CREATE VIEW flood AS SELECT x.s FROM many x, many y;
CREATE VIEW endless AS SELECT count(*) AS n FROM many x, many y, many z WHERE (x.n + y.n + z.n) % 7 = 3"""


@pytest.fixture(scope="module")
def large(shared):
    """`large(kind)` gives the URL of a source with a long table and endless views."""
    return lambda kind: shared(kind, ";".join([DIGITS, MANY] + [ENDLESS] * (kind in DATABASES)))


@pytest.fixture(scope="module")
def idle_connections():
    """By their `pushdown`. Opening one takes longer than most of these tests do."""
    idle = collections.defaultdict(list)
    yield idle
    for connection in itertools.chain(*idle.values()):
        connection.close()


@pytest.fixture
def connect(idle_connections):
    """`connect(url, **keys)` gives a connection with the one source `s`."""
    with contextlib.ExitStack() as stack:

        def connect(url, pushdown="largest", **keys):
            idle = idle_connections[pushdown]
            connection = idle.pop() if idle else plait.connect(sources={}, pushdown=pushdown)
            stack.callback(idle.append, connection)
            connection.attach("s", url, **keys)
            stack.callback(connection.detach, "s")
            return connection

        yield connect


@pytest.fixture
def owner(request):
    """`owner(kind, url)` gives a function that runs statements as the database's owner, in one session."""
    with contextlib.ExitStack() as stack:

        def owner(kind, url):
            if kind in SERVERS:
                connection = request.getfixturevalue(kind).connect(url.rpartition("/")[2])
            else:
                connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
            cursor = stack.enter_context(contextlib.closing(connection)).cursor()

            def run(script):
                for statement in script.split(";"):
                    cursor.execute(statement)
                return list(cursor.fetchall()) if cursor.description else []

            return run

        yield owner


# Tables


@pytest.mark.parametrize("stored", ALL, ids=str)
def test_each_type_keeps_its_values(specimen, stored, monkeypatch):
    monkeypatch.setattr("plait.sources.few_rows.MOST_VALUES", 0)
    made = specimen(stored)
    assert made.table.columns[1].type == stored.type
    found = made.oracle.from_arrow(read(made.session, select(made.table, "id", "a")))
    wanted = made.oracle.sql(f"SELECT id, a FROM {made.name}")
    assert (found.types[1], as_texts(found)) == (wanted.types[1], as_texts(wanted))


@pytest.mark.parametrize("kind", [*DATABASES, "mongodb"])
def test_every_type_reaches_the_user(specimen, connect, kind):
    own = [specimen(stored) for stored in ALL if stored.kind == kind]
    rows = (f"SELECT '{made.name}', typeof(a), a::VARCHAR FROM {made.name} WHERE b IS NULL" for made in own)
    query = " UNION ALL ".join(rows) + " ORDER BY ALL"
    assert connect(own[0].url, types=own[0].types).execute(query).fetchall() == own[0].oracle.execute(query).fetchall()


@pytest.mark.parametrize("kind", DATABASES)
def test_keys_and_views_are_described(shared, open_session, kind):
    session = open_session(
        shared(
            kind,
            """CREATE TABLE shelf (place INTEGER NOT NULL, aisle INTEGER NOT NULL, PRIMARY KEY (aisle, place));
            CREATE TABLE item (id INTEGER NOT NULL PRIMARY KEY, p INTEGER, a INTEGER, code VARCHAR(9) UNIQUE,
                               FOREIGN KEY (a, p) REFERENCES shelf (aisle, place));
            CREATE VIEW codes AS SELECT code FROM item""",
        )
    )
    names = sorted(own_tables(session))
    gone = type(names[0])("s", names[0].schema, "gone")
    codes, item, shelf = sorted(session.describe([*names, gone]), key=lambda table: table.name)
    assert [table.is_view for table in (codes, item, shelf)] == [True, False, False]
    assert (item.primary_key, shelf.primary_key) == (("id",), ("aisle", "place"))
    assert item.foreign_keys == (ForeignKey(("a", "p"), shelf.name, ("aisle", "place")),)
    assert {("id",), ("code",)} <= set(item.indexes)
    assert [(column.name, column.nullable) for column in item.columns] == [
        ("id", False),
        ("p", True),
        ("a", True),
        ("code", True),
    ]


@pytest.mark.parametrize("kind", DATABASES)
def test_a_view_is_read_like_a_table(shared, connect, kind):
    connection = connect(
        shared(
            kind,
            """CREATE TABLE t (n INTEGER, s VARCHAR(9)); INSERT INTO t VALUES (1, 'k'), (2, 'K'), (3, 'k ');
            CREATE VIEW v AS SELECT n, s FROM t WHERE n < 9""",
        )
    )
    cursor = connection.execute("SELECT n FROM s.v WHERE s = 'k'")
    assert cursor.fetchall() == [(1,)]
    assert [step.rows for step in cursor.report.steps if step.source] == [1]


@pytest.mark.parametrize("kind", [*SERVERS, "duckdb"])
def test_other_schemas_need_their_name(shared, connect, kind):
    script = f"""CREATE TABLE t AS SELECT 1 AS n; CREATE SCHEMA "{OTHER}"; CREATE TABLE "{OTHER}".t AS SELECT 2 AS n"""
    connection = connect(shared(kind, script))
    assert connection.execute(f'SELECT a.n, b.n FROM s.t a, s."{OTHER}".t b').fetchall() == [(1, 2)]
    assert connection.execute("FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_odd_names(shared, connect, kind):
    names = ["select", "Two Words", "it's", "100%", "a.b", "{0}", "back\\slash", "größe", "?", "$1"]
    listed, table = ", ".join(f'"{name}"' for name in names), '"Order\'s {x} 5%"'
    columns = ", ".join(f'"{name}" INTEGER' for name in names)
    rows = ", ".join(str(tuple(range(start, start + len(names)))) for start in (0, 10))
    connection = connect(shared(kind, f"CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES {rows}"))
    condition = f"least({listed}) = 0 AND {' + '.join(listed.split(', '))} > 0"
    cursor = connection.execute(f"SELECT COLUMNS(lambda name: name <> '_id') FROM s.{table} WHERE {condition}")
    assert [column[0] for column in cursor.description] == names
    assert cursor.fetchall() == [tuple(range(len(names)))]
    query = f"SELECT {listed} FROM s.{table} WHERE " + " AND ".join(f'"{name}" > 9' for name in names) + " GROUP BY ALL"
    assert connection.execute(query).fetchall() == [tuple(range(10, 10 + len(names)))]


@pytest.mark.parametrize("kind", [*DATABASES, "csv", "parquet"])
@pytest.mark.parametrize("pushdown", ["largest", "copy"])
def test_an_empty_table(shared, connect, kind, pushdown):
    connection = connect(shared(kind, "CREATE TABLE t (s VARCHAR(9), u VARCHAR(9))"), pushdown)
    table = connection.execute("FROM t").fetch_arrow_table()
    assert (table.column_names, table.num_rows) == (["s", "u"], 0)
    assert connection.execute("SELECT count(*), min(s) FROM t").fetchall() == [(0, None)]


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_long_table_arrives_whole(large, open_session, kind):
    session = open_session(large(kind))
    table = describe(session, "many")
    assert sorted(read(session, select(table, "n", "s"))["n"].to_pylist()) == list(range(100_000))
    assert read(session, select(table)).num_rows == 100_000


# Overrides


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_overrides_convert_and_never_round(shared, connect, kind):
    url = shared(
        kind,
        """CREATE TABLE t (code VARCHAR(9), n INTEGER, price DECIMAL(6,3), cents DECIMAL(6,3), whole DECIMAL(6,3),
                           day VARCHAR(10));
        INSERT INTO t VALUES ('010', 10, 1.25, 1.25, 1.25, '2024-02-29'), ('09', 9, 2.125, 2.125, 2.125, 'never')""",
    )
    fitting = {"t.code": "INTEGER", "t.n": "VARCHAR", "t.price": "DECIMAL(9, 4)"}
    connection = connect(url, types=fitting | {"t.cents": "DECIMAL(9, 2)", "t.whole": "INTEGER", "t.day": "DATE"})
    assert connection.execute("SELECT code, n, price FROM t WHERE code > 9").fetchall() == [(10, "10", Decimal("1.25"))]
    assert connection.execute("SELECT min(code), min(n) FROM t").fetchall() == [(9, "10")]
    for column, value in {"cents": "2.125", "whole": "1.25", "day": "never"}.items():
        with pytest.raises(plait.DataError, match=rf"s\.t\.{column} .*{value}.*types = ") as caught:
            connection.execute(f"SELECT max({column}) FROM t").fetchall()
        assert caught.value.source == "s"


@pytest.mark.parametrize(
    "stored", [each for each in ALL if each.kind in (*SERVERS, "sqlite") and each.type != "BLOB"], ids=str
)
def test_an_override_with_the_same_type_changes_nothing(specimen, stored):
    made = specimen(stored)
    column = made.table.columns[1]
    overridden = replace(column, storage=replace(column.storage, overridden=True))
    table = replace(made.table, columns=(made.table.columns[0], overridden, made.table.columns[2]))
    found = made.oracle.from_arrow(read(made.session, select(table, "id", "a")))
    assert as_texts(found) == as_texts(made.oracle.sql(f"SELECT id, a FROM {made.name}"))
    assert not made.session.dialect.is_exact(Call("=", (ref(table, "a"), ref(table, "b"))))


# Sessions


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_estimates_and_pings_leave_the_session_usable(large, open_session, kind):
    session = open_session(large(kind))
    table = describe(session, "many")
    few = Call("<", (ref(table, "n"), Literal("10", "INTEGER")))
    queries = [select(table), select(table, "n", where=(few,)), select(table, "n", group=(ref(table, "n"),))]
    session.ping()
    assert [each is None or 0 < each < 1e6 for each in session.estimate(queries)] == [True] * 3
    assert read(session, queries[1]).num_rows == 10
    assert session.is_usable()


@pytest.mark.parametrize("kind", [*SERVERS, "sqlite"])
def test_reads_share_one_snapshot(make_tables, open_session, owner, kind):
    url = make_tables(kind, f"{DIGITS}; CREATE TABLE later (n INTEGER)")
    run, session = owner(kind, url), open_session(url)
    if kind == "sqlite":
        run("PRAGMA journal_mode = WAL")
    digit, later = select(describe(session, "digit"), "d"), select(describe(session, "later"), "n")
    session.begin()
    assert rows_of(session, digit).num_rows == 10
    run("INSERT INTO later SELECT d FROM digit; DELETE FROM digit")
    assert (rows_of(session, digit).num_rows, rows_of(session, later).num_rows) == (10, 0)
    session.end()
    assert (read(session, digit).num_rows, read(session, later).num_rows) == (0, 10)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_view_cannot_write(make_source, connect, owner, kind):
    body = "BEGIN INSERT INTO log VALUES (1); RETURN 1; END"
    function = f"LANGUAGE plpgsql AS '{body}'" if kind == "postgresql" else body
    url = make_source(
        kind,
        "CREATE TABLE log (n INTEGER)",
        f"CREATE FUNCTION logged() RETURNS INTEGER {function}",
        "CREATE VIEW v AS SELECT logged() AS n",
    )
    # In a read-only session, MariaDB and MySQL 5.7 will not even describe the view.
    is_hidden = kind == "mariadb" or (kind == "mysql" and is_older(kind, "8"))
    with pytest.raises(plait.DatabaseError, match="cannot be read" if is_hidden else r"(?i)read.only"):
        connect(url).execute("FROM v").fetchall()
    assert owner(kind, url)("SELECT count(*) FROM log") == [(0,)]


@pytest.mark.parametrize("kind", [*SERVERS, "sqlite"])
def test_a_changed_table_is_never_read_by_its_old_types(make_tables, open_session, owner, kind):
    url = make_tables(kind, "CREATE TABLE t (v INTEGER); CREATE VIEW w AS SELECT v FROM t")
    run = owner(kind, url)
    queries = [select(describe(open_session(url), name), "v") for name in ("t", "w")]
    run("DROP VIEW w; DROP TABLE t; CREATE TABLE t (v VARCHAR(9)); INSERT INTO t VALUES ('007')")
    run("CREATE VIEW w AS SELECT v FROM t")
    for query in queries:
        with pytest.raises(plait.OperationalError, match=r"has changed.*refresh\(\)") as caught:
            read(open_session(url), query)
        assert isinstance(caught.value, plait.errors.SchemaChanged)


@pytest.mark.parametrize("kind", [*SERVERS, "sqlite"])
def test_a_connection_follows_changed_tables(make_tables, connect, owner, kind):
    url = make_tables(kind, "CREATE TABLE t (v INTEGER NOT NULL); INSERT INTO t VALUES (7)")
    run, connection = owner(kind, url), connect(url)
    assert connection.execute("FROM s.t").fetchall() == [(7,)]
    run("ALTER TABLE t ADD COLUMN w INTEGER")
    assert connection.execute("FROM s.t").fetchall() == [(7, None)]
    run("DROP TABLE t; CREATE TABLE t (v VARCHAR(9), w INTEGER); INSERT INTO t VALUES ('007', 1)")
    assert connection.execute("FROM s.t").fetchall() == [("007", 1)]


CHANGES = {
    "postgresql": [
        "ADD w INTEGER",
        "ALTER n DROP NOT NULL",
        'ALTER s TYPE VARCHAR(9) COLLATE "C"',
        "ALTER n TYPE text",
    ],
    "mariadb": ["ADD w INTEGER", "MODIFY n INTEGER", "CONVERT TO CHARACTER SET ascii", "MODIFY n TEXT NOT NULL"],
}


@pytest.mark.parametrize("kind", SERVERS)
def test_a_change_is_noticed_by_a_session_that_has_read_the_table_often(make_tables, open_session, owner, kind):
    url = make_tables(kind, "CREATE TABLE t (n INTEGER NOT NULL, s VARCHAR(9)); INSERT INTO t VALUES (7, 'k')")
    run = owner(kind, url)
    for number, change in enumerate(CHANGES.get(kind, CHANGES["mariadb"])):
        session = open_session(url)
        query = select(describe(session, "t"), "n", expected_rows=1)
        assert [read(session, query).num_rows for _ in range(3)] == [1] * 3
        run(f"CREATE INDEX harmless{number} ON t (s)")
        assert read(session, query).num_rows == 1
        run(f"ALTER TABLE t {change}")
        with pytest.raises(plait.errors.SchemaChanged):
            read(session, query)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_lone_read_takes_one_round_trip_and_leaves_no_lock(request, make_tables, open_session, owner, kind):
    url = make_tables(kind, DIGITS)
    with Relay(request.getfixturevalue(kind).port) as relay:
        session = open_session(relay.url(url))
        query = select(describe(session, "digit"), "d", expected_rows=10)
        assert [read(session, query).num_rows for _ in range(3)] == [10] * 3
        session.begin()
        sent = relay.bytes_up
        assert (session.is_usable(), session.split(query), relay.bytes_up) == (True, [query], sent)
        batches = session.read_last(query, print)
        assert next(batches).num_rows == 10
        # Nothing more that the session sends reaches the server.
        relay.stall()
        assert list(batches) == []
        session.end()
        assert session.is_usable()
        owner(kind, url)("DROP TABLE digit")
        relay.resume()


@pytest.mark.parametrize("kind", DATABASES)
def test_an_answer_that_was_expected_to_be_small_still_streams(large, open_session, kind):
    session = open_session(large(kind))
    table = describe(session, "many")
    endless = replace(select(table, "s", expected_rows=1), relations=(Scan(table, "t"), Scan(table, "u")))
    session.begin()
    with contextlib.closing(session.read_last(endless, print)) as batches:
        assert 0 < next(batches).nbytes < 50_000_000


@pytest.mark.parametrize("kind", SERVERS)
def test_a_text_that_spells_the_name_of_its_table_stays_as_it_is(make_tables, open_session, owner, kind):
    session = open_session(url := make_tables(kind, "CREATE TABLE t (s VARCHAR(60))"))
    name = session.dialect.table(table := describe(session, "t"))
    owner(kind, url)(f"INSERT INTO t VALUES ('{name}')")
    query = select(table, "s", where=(Call("=", (ref(table, "s"), Literal(name, "VARCHAR"))),))
    session.begin()
    (batch,) = session.read_last(query, print, session.dialect.statement(query))
    assert batch.to_pylist() == [{"s": name}]


# Failures


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("size", [30, 100_000, 5_000_000])
def test_a_broken_read_is_no_shorter_result(request, large, open_session, kind, size):
    with Relay(request.getfixturevalue(kind).port) as relay:
        session = open_session(relay.url(large(kind)))
        query = select(describe(session, "many"), "n", "s")
        relay.cut_after(size)
        with pytest.raises(plait.OperationalError, match='source "s" was lost') as caught:
            read(session, query)
        assert (caught.value.source, session.is_usable()) == ("s", False)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_lost_idle_session_is_replaced(request, large, connect, kind):
    with Relay(request.getfixturevalue(kind).port) as relay:
        connection = connect(relay.url(large(kind)))
        assert connection.execute("SELECT max(d) FROM digit").fetchall() == [(9,)]
        relay.cut()
        assert connection.execute("SELECT min(d) FROM digit").fetchall() == [(0,)]


def running(kind, url, run):
    """How many other statements are running in the database."""
    database = url.rpartition("/")[2]
    if kind == "postgresql":
        return run(f"SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = '{database}' AND state = 'active'")[0][0]
    return run(
        f"SELECT count(*) - 1 FROM information_schema.processlist WHERE db = '{database}' AND command = 'Query'"
    )[0][0]


@pytest.mark.parametrize("kind", DATABASES)
def test_cancel_stops_the_statement_at_the_source(large, connect, owner, kind):
    connection, url = connect(large(kind), "copy"), large(kind)
    connection.explain("FROM endless")
    caught = []

    def query():
        with pytest.raises(plait.OperationalError, match="cancelled") as error:
            connection.execute("FROM endless").fetchall()
        caught.append(error.value)

    thread = threading.Thread(target=query)
    thread.start()
    run = owner(kind, url) if kind in SERVERS else None
    wait_until(lambda: running(kind, url, run) if run else thread.join(0.2) is None)
    wait_until(lambda: connection.cancel() or not thread.is_alive())
    assert len(caught) == 1
    wait_until(lambda: run is None or not running(kind, url, run))
    assert connection.execute("SELECT count(*) FROM digit").fetchall() == [(10,)]


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_cancelled_read_raises(large, open_session, kind):
    session = open_session(large(kind))
    query = select(describe(session, "many"), "n")
    session.begin()
    session.cancel()
    with pytest.raises(plait.OperationalError, match="cancelled"):
        rows_of(session, query)
    assert not session.is_usable()


@pytest.mark.parametrize("kind", SERVERS)
def test_an_abandoned_read_stops_at_the_source(large, open_session, owner, kind):
    url = large(kind)
    session, run = open_session(url), owner(kind, url)
    query = select(describe(session, "flood"), "s")
    wait_until(lambda: not running(kind, url, run))
    session.begin()
    with contextlib.closing(session.read(query, print)) as batches:
        assert next(batches).num_rows > 0
        assert running(kind, url, run) == 1
    wait_until(lambda: not running(kind, url, run))


@pytest.mark.parametrize("kind", DATABASES)
def test_the_statement_timeout(large, open_session, kind):
    query = select(describe(open_session(large(kind)), "endless"), "n")
    with pytest.raises(plait.OperationalError, match="timed out") as caught:
        read(open_session(large(kind), statement_timeout=0.1), query)
    assert caught.value.source == "s"


@pytest.mark.parametrize("kind", [*SERVERS, "sqlite"])
def test_the_lock_timeout(make_tables, connect, owner, kind):
    url = make_tables(kind, DIGITS)
    connection = connect(url, lock_timeout=0.1)
    assert connection.execute("SELECT count(*) FROM digit").fetchall() == [(10,)]
    locks = {"postgresql": "BEGIN; LOCK TABLE digit", "sqlite": "BEGIN EXCLUSIVE"}
    run = owner(kind, url)
    run(locks.get(kind, "LOCK TABLES digit WRITE"))
    with pytest.raises(plait.OperationalError, match='Source "s" timed out'):
        connection.execute("FROM digit").fetchall()
    run("COMMIT" if kind in locks else "UNLOCK TABLES")
    assert connection.execute("SELECT count(*) FROM digit").fetchall() == [(10,)]


@pytest.mark.parametrize("kind", SERVERS)
def test_a_table_that_is_reloaded_after_the_snapshot_is_a_change(make_tables, open_session, owner, kind):
    if kind == "mysql" and is_older(kind, "8"):
        pytest.skip("MySQL 5.7 gives no sign that a table was truncated.")
    url = make_tables(kind, f"{DIGITS}; CREATE TABLE later (n INTEGER); INSERT INTO later VALUES (1)")
    run, session = owner(kind, url), open_session(url)
    digit, later = select(describe(session, "digit"), "d"), select(describe(session, "later"), "n")
    session.begin()
    assert rows_of(session, digit).num_rows == 10
    run("TRUNCATE later; INSERT INTO later VALUES (2)")
    with pytest.raises(plait.OperationalError, match="has changed"):
        rows_of(session, later)
