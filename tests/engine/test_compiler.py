"""A kept plan must give what a new one would. `pushdown="copy"` keeps no plans, and is the reference."""

import datetime
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest

import plait
from plait.catalog.plan_cache import PlanCache
from tests.federations import asked, fragment, write

ROWS = (
    "CREATE TABLE t (id int PRIMARY KEY, name varchar(9), day date, seen timestamp, x double precision, "
    "price decimal(6, 2), other int)",
    "INSERT INTO t VALUES (1, 'a', '2020-01-01', '2020-01-01 10:00:00', 1.5, 1.25, 2), "
    "(2, 'A', '2021-01-01', '2021-01-01 00:00:00', 2.5, 2.25, 1), (3, 'it''s', NULL, NULL, NULL, 3, 3), "
    "(-4, 'a%', '2021-01-02', '2021-01-02 23:59:59', -1, NULL, NULL)",
)


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite"])
def sources(request, make_source):
    statements = [each.replace("timestamp", "datetime") for each in ROWS] if request.param == "mariadb" else ROWS
    return {"s": make_source(request.param, *statements), "u": make_source("duckdb", *ROWS)}


@pytest.fixture(scope="module")
def connections(sources):
    with plait.connect(sources=sources) as kept, plait.connect(sources=sources, pushdown="copy") as reference:
        yield kept, reference


def outcome(con, sql, parameters=None):
    try:
        cursor = con.execute(sql, parameters)
        return (sorted(map(repr, cursor.fetchall())), cursor.description), cursor.report.reused_plan
    except (plait.DataError, plait.ProgrammingError):
        return "error", False


def reuses(connections, queries):
    """Checks each answer, and gives `+` for each query that reused a plan and `-` for each other."""
    kept, reference = connections
    marks = ""
    for query in queries:
        found, is_reused = outcome(kept, *query)
        assert (found, False) == outcome(reference, *query), query
        marks += "+" if is_reused else "-"
    return marks


@pytest.mark.parametrize(
    ("sql", "values", "expected"),
    [
        ("SELECT * FROM s.t WHERE id = {}", [1, 2, 9, -4, -5, 2**40, 2.0, 2.5, 3], "-++-+--++"),
        ("SELECT id FROM s.t WHERE id = '{}'", [1, 2, 1.4, "x", 3], "-+--+"),
        ("SELECT id FROM s.t WHERE name = '{}'", ["a", "A", "it''s", "a ", "", "a\\"], "-+++++"),
        ("SELECT id FROM s.t WHERE name LIKE '{}'", ["a%", "A%", "i%"], "-++"),
        ("SELECT id FROM s.t WHERE starts_with(name, '{}')", ["a", "A", "i"], "-++"),
        ("SELECT id FROM s.t WHERE lower(name) IN ('{}', 'z')", ["a", "it''s"], "-+"),
        ("SELECT id FROM s.t WHERE day >= DATE '{}'", ["2021-01-01", "2020-01-01", "2021-02-30"], "-+-"),
        ("SELECT id FROM s.t WHERE day < TIMESTAMP '2021-01-01 {}'", ["00:00", "10:00", "11:00", "00:00"], "-+++"),
        ("SELECT id FROM s.t WHERE seen::DATE = '{}'", ["2020-01-01", "2021-01-02"], "-+"),
        ("SELECT id FROM s.t WHERE seen > TIMESTAMP '2021-01-03' - INTERVAL {} DAY", [1, 2, 900], "-++"),
        ("SELECT count(*), sum(price) FROM s.t WHERE x BETWEEN {} AND 9", [1.7, 0.5], "-+"),
        ("SELECT other FROM s.t GROUP BY other HAVING sum(id) > {}", [1, 2], "-+"),
        ("SELECT a.name, b.name FROM s.t a JOIN u.t b ON a.other = b.id AND b.id <> 7 WHERE a.id = {}", [1, 2], "-+"),
        ("SELECT (SELECT name FROM s.t WHERE id = {}) AS name", [1, 2], "-+"),
        ("WITH w AS (FROM s.t WHERE id > {}) SELECT id FROM w UNION ALL SELECT 7", [1, 2], "-+"),
        # The two literals share a slot only while they are equal.
        ("SELECT id FROM s.t WHERE id = {} OR other = 1", [1, 3, -4, 1], "---+"),
        # These values decide names, types or the shape of the plan.
        ("SELECT {} FROM s.t", [1, 2, 1], "--+"),
        ("SELECT (SELECT name FROM s.t WHERE id = {})", [1, 2], "--"),
        ("SELECT round(price, {}) AS r FROM s.t", [1, 0], "--"),
        ("SELECT id FROM s.t WHERE price = 2.25::DECIMAL(4, {})", [2, 0], "--"),
        ("SELECT id, other FROM s.t ORDER BY {} LIMIT 1", [1, 2], "--"),
        ("SELECT id > 1 AS big FROM s.t GROUP BY id > 1 HAVING id > {}", [1, 2], "--"),
        ("SELECT id FROM (SELECT id, id::TINYINT AS today FROM s.t) WHERE today + {} > 0", [1, 127], "--"),
        ("/* 'tis */ SELECT id FROM s.t WHERE name = '{}' /* ' */", ["a", "a\u00a0", "\ud800"], "---"),
        ("SELECT id FROM s.t WHERE name <> '{}'", ["a", "a\u00a0", "\ud800", "\0"], "----"),
        # These only look like literals.
        ('SELECT id AS "x = {}" FROM s.t WHERE id = 1', [1, 2], "--"),
        ("SELECT id FROM s.t WHERE name = $$'{}'$$ OR name = E'\\x6{}'", [1, 2], "--"),
        ("SELECT id FROM s.t -- 'tis\nWHERE id = {} -- cats'", [1, 2], "--"),
        ("SELECT id FROM s.t WHERE id = 3 -{}", [1, 2], "--"),
    ],
)
def test_queries_that_differ_in_literals(connections, sql, values, expected):
    assert reuses(connections, [(sql.format(value, value),) for value in values]) == expected


@pytest.mark.parametrize(
    ("sql", "values", "expected"),
    [
        ("SELECT name FROM s.t WHERE id = ?", [1, 2, None, None, "3", "x", 2**63, 2.0, 1.0, True, 3], "-+-+----+-+"),
        ("SELECT id FROM s.t WHERE price > ?", [Decimal("1.25"), Decimal("2.25"), Decimal("2.249")], "-+-"),
        ("SELECT id FROM s.t WHERE day = ?", [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], "-+"),
        ("SELECT id FROM s.t WHERE name <> ?", ["a", "a\u00a0", "\ud800"], "-+-"),
        ("SELECT id FROM s.t WHERE $1 IS NULL OR other = $1", [1, 2, None], "-+-"),
        ("SELECT $1, id FROM s.t WHERE id = $1", [1, 2, 1], "--+"),
        ("SELECT ? FROM s.t", [Decimal("1.0"), Decimal("1.00"), 0.0, -0.0], "----"),
        ("SELECT id FROM s.t ORDER BY id LIMIT ?", [1, 2], "--"),
        ("SELECT id FROM s.t WHERE id IN ?", [[1], [2], [1]], "---"),
    ],
)
def test_queries_that_differ_in_parameters(connections, sql, values, expected):
    assert reuses(connections, [(sql, [value]) for value in values]) == expected


@pytest.mark.parametrize(
    ("column", "values"), [("x", [2.0, float("nan"), float("inf"), 0.0]), ("name", ["b", "a\0", "\U0001f600", "B"])]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_value_that_the_source_cannot_compare_gets_a_plan_of_its_own(connections, column, values, order):
    connections[0].refresh()
    queries = [(f"SELECT id FROM s.t WHERE {column} < ?", [value]) for value in values[1:-1][::order] + values]
    assert reuses(connections, queries)[-1] == "+"
    assert "WHERE" in connections[0].execute(*queries[-1]).report.steps[0].query


def test_named_parameters_in_any_order(connections):
    sql = "SELECT id FROM s.t WHERE id > $low AND id < $high"
    given = [{"low": 0, "high": 3}, {"low": 1, "high": 9}, {"high": 3, "low": 1}, {"low": 1}]
    assert reuses(connections, [(sql, each) for each in given]) == "-+--"


def test_each_run_reads_the_clock(connections):
    for is_reused in (False, True):
        before = datetime.datetime.now(datetime.UTC)
        cursor = connections[0].execute("SELECT now() FROM s.t WHERE seen < now() AND id = 1")
        assert before <= cursor.fetchone()[0] <= datetime.datetime.now(datetime.UTC)
        assert cursor.report.reused_plan == is_reused


def change(path, *statements):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(";".join(statements))


@pytest.fixture
def shop(tmp_path):
    change(path := tmp_path / "shop.db", "CREATE TABLE t (id integer, a text)", "INSERT INTO t VALUES (1, 'one')")
    with plait.Engine(sources={"shop": f"sqlite:///{path}"}) as engine:
        yield engine, path


def test_rows_are_not_kept_and_a_changed_table_is_noticed(shop):
    engine, path = shop
    con, sql = engine.connect(), "FROM t WHERE id = 1"
    assert con.execute(sql).fetchall() == [(1, "one")]
    change(path, "UPDATE t SET a = 'uno'")
    assert (cursor := con.execute(sql)).fetchall() == [(1, "uno")] and cursor.report.reused_plan
    change(path, "ALTER TABLE t DROP COLUMN a")
    assert con.execute(sql).fetchall() == [(1,)]
    change(path, "ALTER TABLE t ADD COLUMN b integer DEFAULT 5")
    con.refresh()
    assert con.execute(sql).fetchall() == [(1, 5)]
    con.attach("twin", f"sqlite:///{path}")
    with pytest.raises(plait.ProgrammingError, match="two sources"):
        con.execute(sql)


def test_listings_are_never_kept(shop):
    engine, path = shop
    con = engine.connect()
    assert con.execute("SHOW TABLES").fetchall() == [("shop.t",)]
    change(path, "CREATE TABLE u (id integer)")
    assert con.execute("SHOW TABLES").fetchall() == [("shop.t",), ("shop.u",)]


def test_connections_share_plans_unless_they_have_temporary_tables(shop):
    plain, twin, first, second = (shop[0].connect() for _ in range(4))

    def answers():
        cursors = [con.execute("SELECT a FROM t WHERE id = 1") for con in (plain, twin, first, second)]
        return [(cursor.fetchone()[0], cursor.report.reused_plan) for cursor in cursors]

    first.register("t", pa.table({"id": [1], "a": ["first"]}))
    second.execute("CREATE TEMP TABLE t AS SELECT 1 AS id, 2.5::DOUBLE AS a")
    assert answers() == [("one", False), ("one", True), ("first", False), (2.5, False)]
    shop[0].connect().close()
    assert answers() == [("one", True), ("one", True), ("first", True), (2.5, True)]
    first.execute("DROP TABLE t")
    second.execute("CREATE OR REPLACE TEMP TABLE t AS SELECT 1 AS id, 'again' AS a")
    assert answers() == [("one", True), ("one", True), ("one", True), ("again", False)]


def test_threads_share_a_plan(connections):
    def name(key):
        sql = f"SELECT b.id FROM s.t a JOIN u.t b ON a.other = b.id WHERE a.id = {key} + 0"
        return connections[0].execute(sql).fetchall()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(name, [1, 2, 3, 4] * 20)) == [[(2,)], [(1,)], [(3,)], []] * 20


@pytest.fixture(scope="module")
def skewed(make_source):
    """One user is in Oslo and one click is an error. All others are alike."""

    def source(table, column, rare, common):
        rows = f"SELECT n AS id, CASE n WHEN 7 THEN '{rare}' ELSE '{common}' END AS {column}"
        made = f"CREATE TABLE {table} AS {rows} FROM generate_series(1, 30000) AS n"
        url = make_source("postgresql", made, f"ALTER TABLE {table} ADD PRIMARY KEY (id)", "ANALYZE")
        return {"url": url, "cost": {"startup_ms": 1, "megabytes_per_second": 1}}

    return {"a": source("users", "city", "Oslo", "Rome"), "b": source("clicks", "kind", "error", "view")}


JOIN = "SELECT u.id FROM a.users u JOIN b.clicks c USING (id) WHERE city = ? AND kind = ?"


def test_a_value_that_is_far_commoner_gets_a_plan_of_its_own(skewed):
    with plait.connect(sources=skewed) as con:

        def run(*values):
            cursor = con.execute(JOIN, values)
            count = len(cursor.fetchall())
            return count, cursor.report.reused_plan, max(step.rows for step in cursor.report.steps)

        assert run("Oslo", "view") == (0, False, 1)
        assert run("Bergen", "view") == (0, True, 0)
        assert run("Rome", "error") == (0, False, 1)
        assert run("Rome", "view") == (29999, False, 29999)
        assert run("Oslo", "view") == (0, True, 1)
        assert run("Rome", "error") == (0, True, 1)


def test_a_join_at_a_source_is_priced_again_for_each_value(skewed):
    sql = "SELECT count(*) FROM a.users u JOIN a.users v ON v.id = u.id WHERE u.city = ?"
    with plait.connect(sources=skewed) as con:
        cursors = [con.execute(sql, [city]) for city in ("Oslo", "Bergen", "Rome")]
        assert [(it.fetchone()[0], it.report.reused_plan) for it in cursors] == [(1, False), (0, True), (29999, False)]
        assert "JOIN" in cursors[0].report.steps[0].query


def test_max_scan_rows_holds_for_each_value(make_source):
    made = "CREATE TABLE t AS SELECT n FROM generate_series(1, 30000) AS n"
    url = make_source("postgresql", made, "ALTER TABLE t ADD PRIMARY KEY (n)", "ANALYZE")
    with plait.connect(sources={"s": {"url": url, "max_scan_rows": 100}}) as con:
        assert con.execute("SELECT count(*) FROM t WHERE n < 50").fetchall() == [(49,)]
        with pytest.raises(plait.Error, match="max_scan_rows"):
            con.execute("SELECT count(*) FROM t WHERE n < 150")


def test_fragments_are_pruned_for_each_value(make_source, tmp_path):
    sources = {
        name: make_source("sqlite", "CREATE TABLE t (id integer PRIMARY KEY)", f"INSERT INTO t VALUES ({key})")
        for name, key in (("low", 1), ("high", 11))
    }
    whole = {"fragments": [fragment("low.t", "id < 10"), fragment("high.t", "id >= 10")]}
    with plait.connect(write(tmp_path, sources, tables={"whole": whole})) as con:
        for key, source, is_reused in ((1, "low", False), (11, "high", True), (1, "low", True)):
            cursor = con.execute("FROM whole WHERE id = ?", [key])
            assert (cursor.fetchall(), [*asked(cursor)]) == ([(key,)], [source])
            assert cursor.report.reused_plan == is_reused


def test_the_cache_is_bounded():
    cache = PlanCache()
    for key in "abc":
        cache.keep(key, key, 100_000)
        assert cache.find("a") == ["a"]
    assert (cache.find("b"), cache.find("c")) == ([], ["c"])
    for number in range(20):
        cache.keep("d", number, 1)
    assert cache.find("d") == list(range(19, 11, -1))
