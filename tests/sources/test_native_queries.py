"""`native()`: a source's own language, as a table."""

import datetime
from decimal import Decimal

import pytest

import plait
from plait.catalog.users import User
from plait.driver.user_connection import UserConnection
from testbed.generic import through
from testbed.tables import Table
from testbed.toml_files import write_toml

ROWS = [(1, "a", "1.50", "2024-01-01"), (2, "A", "2.00", None), (3, "it's $2 \\'; --", "3.00", None)]
TABLE = Table("t", {"id": "INTEGER", "s": "VARCHAR(20)", "m": "DECIMAL(9,2)", "d": "DATE"}, ROWS, nullable=["d"])
WRAPPERS = ["postgresql", "mariadb", "sqlite"]
ROUTES = {"pg_alchemy": "postgresql", "pg_adbc": "postgresql", "pg_wire": "postgresql", "my_wire": "mariadb"}


@pytest.fixture(scope="module")
def url_of(make_source):
    made = {}

    def url(kind):
        server = ROUTES.get(kind, kind)
        made[server] = made.get(server) or make_source(server, TABLE)
        return through(kind, made[server]) if kind in ROUTES else made[server]

    return url


def fetched(cursor):
    return cursor.fetchall(), [step.rows for step in cursor.report.steps if step.source == "s"]


@pytest.mark.parametrize("kind", [*WRAPPERS, *ROUTES])
def test_rows_types_parameters_and_conditions(connect, url_of, kind):
    connection = connect(url_of(kind), native=True)
    query = "FROM native('s', $$SELECT * FROM t WHERE id <> $1 AND s <> '$2' -- no $3\n;$$, ?) WHERE id < 3"
    assert fetched(connection.execute(query, [2])) == ([(1, "a", Decimal("1.5"), datetime.date(2024, 1, 1))], [1])
    assert connection.execute(query, [1]).fetchall() == [(2, "A", 2, None)]
    # The condition around it is Plait's, which respects case under every collation.
    joined = "SELECT n.x FROM native('s', 'SELECT id AS x, s FROM t') AS n JOIN t ON t.id = n.x WHERE n.s = 'a'"
    assert connection.execute(joined).fetchall() == [(1,)]


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_parameter_stays_a_value(connect, url_of, kind):
    query = "FROM native('s', 'SELECT id FROM t WHERE s = $1 OR d = $2 OR m = $3 OR s = $4', ?, ?, ?, ?)"
    found = connect(url_of(kind), native=True).execute(query, [ROWS[2][1], datetime.date(2024, 1, 1), -1.5, None])
    assert sorted(found.fetchall()) == [(1,), (3,)]


def test_keys_are_applied_around_it(connect, url_of):
    connection = connect(url_of("postgresql"), "cost", native=True, cost={"megabytes_per_second": 0.01})
    connection.execute("CREATE TEMP TABLE wanted AS SELECT 77 AS n")
    query = "SELECT n FROM native('s', 'SELECT n FROM generate_series(1, 1000) AS n') JOIN wanted USING (n)"
    assert fetched(connection.execute(query)) == ([(77,)], [1])


def test_full_text_search_and_typing_without_running(connect, url_of):
    connection = connect(url_of("postgresql"), native=True)
    assert connection.execute(
        "FROM native('s', $$SELECT to_tsvector('english', 'cats') @@ 'cat' AS hit$$)"
    ).fetchall() == [(True,)]
    described = connection.execute("DESCRIBE FROM native('s', 'SELECT 1 / (id - id) AS n, ARRAY[m] AS ms FROM t')")
    assert [row[:2] for row in described.fetchall()] == [("n", "INTEGER"), ("ms", "DECIMAL(9,2)[]")]


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_a_changed_type_is_noticed(request, connect, kind):
    server = request.getfixturevalue(kind)
    server.execute(database := server.create_database(), "CREATE TABLE t AS SELECT 1 AS v")
    connection = connect(server.url(database), native=True)
    assert connection.execute("FROM native('s', 'SELECT v FROM t')").fetchall() == [(1,)]
    server.execute(database, "DROP TABLE t", "CREATE TABLE t AS SELECT 'x' AS v")
    assert connection.execute("FROM native('s', 'SELECT v FROM t')").fetchall() == [("x",)]


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "my_alchemy", *ROUTES])
def test_a_function_that_writes_is_stopped(request, connect, kind):
    server = request.getfixturevalue("postgresql" if kind.startswith("p") else "mariadb")
    body = "INSERT INTO t VALUES (1); RETURN 1;"
    function = f"LANGUAGE plpgsql AS 'BEGIN {body} END'" if kind.startswith("p") else f"DETERMINISTIC BEGIN {body} END"
    database = server.create_database()
    server.execute(database, "CREATE TABLE t (n int)", f"CREATE FUNCTION adds() RETURNS int {function}")
    url = server.url(database) if kind in WRAPPERS else through(kind, server.url(database))
    with pytest.raises(plait.Error, match=r"(?i)read.only"):
        connect(url, native=True).execute("FROM native('s', 'SELECT adds() AS n')").fetchall()
    assert server.execute(database, "SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'s', 'DELETE FROM t'", 'only reads, so it must be a SELECT, not "DELETE"'),
        ("'s', 'SELECT 1; DELETE FROM t'", "one statement"),
        ("'s', 'SELECT 1) AS a, (SELECT 2'", "one statement"),
        ("'s', $$SELECT 'a\\'; --'$$", "read in different ways"),
        ("'s', $$SELECT 1 # '\n; DELETE FROM t -- '$$", "has a semicolon"),
        ("'s', 'SELECT $2', 1", r"uses \$2, but was given 1"),
        ("'s', 'SELECT 1 AS a, 2 AS a'", 'several columns the name "a"'),
        ("'s', 'SELECT absent FROM t'", "refused the native query.*absent"),
        ("'s', 'WITH d AS (DELETE FROM t RETURNING id) SELECT * FROM d'", "refused the native query"),
        ("'s', 'SELECT $1', (SELECT 1)", "constant values"),
        ("'s'", r"Write native\("),
        ("'other', 'SELECT 1'", 'no source "other"'),
    ],
)
def test_mistakes_are_named(connect, url_of, arguments, words):
    with pytest.raises(plait.Error, match=words):
        connect(url_of("postgresql"), native=True).execute(f"FROM native({arguments})")


def test_it_is_off_by_default_and_not_for_files(connect, url_of, make_source):
    with pytest.raises(plait.ProgrammingError, match="set native = true"):
        connect(url_of("sqlite")).execute("FROM native('s', 'SELECT 1')")
    with pytest.raises(plait.NotSupportedError, match="takes no native queries"):
        connect(make_source("parquet", TABLE), native=True).execute("FROM native('s', 'SELECT 1')")


@pytest.mark.parametrize("tables", [None, ("shown", "s.*")])
def test_users_reach_it_only_through_granted_views(url_of, tmp_path, tables):
    call = "native('s', 'SELECT id FROM t WHERE id > 2')"
    sections = {
        "sources": {"s": {"url": url_of("sqlite"), "native": True}},
        "views": dict.fromkeys(("shown", "other"), f"FROM {call}"),
    }
    with (
        plait.Engine(write_toml(tmp_path / "f.toml", sections)) as engine,
        UserConnection(engine, User("u", None, tables)) as user,
    ):
        assert user.execute("FROM shown").fetchall() == [(3,)]
        spelled = 's."plait native [[""SELECT 1"", ""VARCHAR""]]".native'
        for query in (
            f"FROM {call}",
            f"CREATE TEMP VIEW mine AS FROM {call}",
            f"DESCRIBE FROM {call}",
            f"FROM {spelled}",
        ):
            with pytest.raises(plait.ProgrammingError, match="cannot call native"):
                user.execute(query)
        if tables:
            with pytest.raises(plait.ProgrammingError, match='no table "other"'):
                user.execute("FROM other")


def test_a_pipeline_on_mongodb(connect, url_of):
    connection = connect(url_of("mongodb"), native=True)
    stages = '[{"$match": {"id": {"$lte": "$1"}}}, {"$project": {"_id": 0, "n": {"$add": ["$id", 10]}, "tag": "$2"}}]'
    cursor = connection.execute(f"SELECT n, tag FROM native('s', 't', $${stages}$$, 2, '$id') WHERE n > 11")
    assert fetched(cursor) == ([(12, "$id")], [1])
    for writing in ('{"$out": "u"}', '{"$unionWith": {"coll": "t", "pipeline": [{"$merge": "u"}]}}'):
        with pytest.raises(plait.NotSupportedError, match="only reads"):
            connection.execute(f"FROM native('s', 't', '[{writing}]')")
    with pytest.raises(plait.ProgrammingError, match="not JSON"):
        connection.execute("FROM native('s', 't', '[{$match}]')")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("FROM postgres_query('s', 'SELECT 1')", r"own SQL, write FROM native\("),
        ("SELECT price_of(id) FROM t", r"own function, call it in native\("),
        ("FROM prices_of(1)", r"own function, call it in native\("),
        ("FROM t WHERE s @@ 'a'", r"Full-text search.*native\("),
        ("FROM t WHERE MATCH (s) AGAINST ('a')", r"Full-text search.*native\("),
        ("SELECT to_char(d, 'YYYY') FROM t", "strftime"),
        ("SELECT date_format(d, '%Y') FROM t", "strftime"),
    ],
)
def test_another_databases_sql_is_shown_the_way(connect, url_of, query, words):
    with pytest.raises(plait.Error, match=words):
        connect(url_of("sqlite")).execute(query)
