"""What the fragments of a table are asked, on servers of every kind."""

from decimal import Decimal

import pytest

import plait
from testbed.relay import Relay
from tests.federations import asked, checked, fragment, write

BOUNDS = {"pg": "id < 100", "my": "id >= 100 AND id < 200", "lite": "id >= 200 OR id IS NULL"}
KINDS = {"pg": "postgresql", "my": "mariadb", "lite": "sqlite"}


def statements(first):
    orders = ", ".join(f"({n}, {n % 7}, 'c{n % 3}', {n % 5}.25)" for n in range(first, first + 100))
    items = ", ".join(f"({n // 3}, {n % 4})" for n in range(first * 3, first * 3 + 300))
    return (
        "CREATE TABLE orders (id int, customer int, city varchar(9), total decimal(8, 2))",
        f"INSERT INTO orders VALUES {orders}, (NULL, 0, 'none', 1)",
        "CREATE TABLE item (amount int, orders int)",
        f"INSERT INTO item (orders, amount) VALUES {items}",
    )


@pytest.fixture(scope="module")
def urls(make_source):
    found = {name: make_source(kind, *statements(place * 100)) for place, (name, kind) in enumerate(KINDS.items())}
    wanted = "CREATE TABLE wanted AS SELECT * FROM (VALUES (3, 'my'), (5, 'my'), (150, 'my')) AS v(id, site)"
    return {**found, "other": make_source("duckdb", wanted)}


def tables(**keys):
    return {
        name: {
            "fragments": [
                fragment(f"{site}.{name}", where.replace("id", key), constants={"site": site}, **keys)
                for site, where in BOUNDS.items()
            ]
        }
        for name, key in (("orders", "id"), ("item", "orders"))
    }


@pytest.fixture
def file(urls, tmp_path):
    return write(tmp_path, urls, tables=tables())


def test_a_table_is_the_union_of_the_rows_that_meet_each_condition(file):
    rows, _ = checked(file, "SELECT site, count(*), count(id), sum(total) FROM orders GROUP BY site ORDER BY site")
    assert rows == [("lite", 101, 100, Decimal(226)), ("my", 100, 100, Decimal(225)), ("pg", 100, 100, Decimal(225))]


def test_a_fragment_is_skipped_full_or_partial(urls, tmp_path):
    file = write(tmp_path, urls, tables=tables(trusted=True))
    with plait.connect(file) as con:
        sql = "SELECT city FROM orders WHERE id <= 99 OR (id = ? AND city = 'c0') OR id IN (7, 120)"
        statements, plan = asked(con.execute(sql, [150])), con.explain(sql, [150])
    assert statements.keys() == {"pg", "my"}
    assert "WHERE" not in statements["pg"][0]
    assert [number in statements["my"][0].partition("WHERE")[2] for number in ("150", "120", "99", "7")] == [
        True,
        True,
        False,
        False,
    ]
    assert (plan.cost.subqueries, plan.cost.sources, plan.cost.fragments, plan.cost.files) == (2, 2, 2, 0)
    assert all(line in str(plan) for line in ("2 of 3 fragments of orders", "pg.orders: full", "my.orders: partial"))


@pytest.mark.parametrize(
    ("where", "sites"),
    [
        ("id IS NULL", {"lite"}),
        ("id IS NOT NULL", {"pg", "my", "lite"}),
        ("NOT (id >= 100)", {"pg"}),
        ("id = NULL", set()),
        ("id > 99.5 AND id <= 199", {"my"}),
        ("site IN ('pg', 'PG')", {"pg"}),
        ("site <> 'pg' AND id < 200", {"my"}),
        ("id + 0 < 100", {"pg", "my", "lite"}),
        ("id < 100 OR city = 'c1'", {"pg", "my", "lite"}),
    ],
)
def test_only_fragments_that_can_meet_a_condition_are_asked(file, where, sites):
    assert checked(file, f"SELECT * FROM orders WHERE {where}")[1].keys() == sites


@pytest.mark.parametrize(
    "sql", ["FROM orders WHERE id = 150", "FROM orders JOIN other.wanted w USING (id) WHERE w.id % 2 = 0"]
)
def test_a_skipped_fragment_is_never_contacted(urls, postgresql, tmp_path, sql):
    declared = tables()
    declared["orders"]["columns"] = {"id": "BIGINT", "total": "DECIMAL(18, 3)", "site": "VARCHAR"}
    with Relay(postgresql.port) as relay:
        with plait.connect(write(tmp_path, {**urls, "pg": relay.url(urls["pg"])}, tables=declared)) as con:
            cursor = con.execute(sql)
            assert cursor.fetchone()[:3] == (150, Decimal("0.250"), "my")
            assert [column[1] for column in cursor.description[:2]] == ["BIGINT", "DECIMAL(18,3)"]
        assert relay.connections == 0


def test_each_fragment_gets_only_its_own_keys(file):
    _, statements = checked(file, "SELECT total FROM orders JOIN other.wanted USING (id)")
    assert statements.keys() == {"other", "pg", "my"}
    assert ["3,5" in statements["pg"][0], "150" in statements["pg"][0], "150" in statements["my"][0]] == [1, 0, 1]


def test_keys_for_a_constant_column_choose_the_fragments(file):
    rows, statements = checked(file, "SELECT o.id, total FROM orders o JOIN other.wanted USING (site, id)")
    assert (len(rows), statements.keys()) == (1, {"other", "my"})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT customer, sum(amount) FROM orders JOIN item ON orders = id GROUP BY ALL",
        "SELECT id, amount FROM orders LEFT JOIN item ON orders = id AND amount = 3 WHERE customer = 1",
        "SELECT id FROM orders o WHERE NOT EXISTS (FROM item i WHERE i.orders = o.id AND amount = 3)",
        "SELECT count(*) FROM orders o JOIN item i ON i.site = o.site AND amount = customer",
    ],
)
def test_tables_that_are_fragmented_alike_are_joined_at_each_source(file, sql):
    _, statements = checked(file, sql, pushdown="largest")
    assert all(len(statements[site]) == 1 and ".item" in statements[site][0] for site in ("pg", "my"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM orders JOIN item ON amount = id",
        "SELECT count(*) FROM orders JOIN item ON orders < id",
        "SELECT id FROM orders WHERE id NOT IN (SELECT orders FROM item WHERE amount = 3)",
        "SELECT id, i.site FROM orders LEFT JOIN item i ON orders = id AND amount = 9",
    ],
)
def test_a_join_whose_rows_cross_fragments_or_lose_a_constant_runs_here(file, sql):
    _, statements = checked(file, sql, pushdown="largest")
    assert len(statements["pg"]) == 2


def test_halves_in_different_sources_are_joined_here_and_the_others_at_theirs(urls, tmp_path):
    declared = tables()
    declared["item"]["fragments"][1]["from"] = "twin.item"
    file = write(tmp_path, {**urls, "twin": urls["my"]}, tables=declared)
    _, statements = checked(file, "SELECT city, sum(amount) FROM orders JOIN item ON orders = id GROUP BY ALL")
    assert {site: [each.count(" AS ") > 1 for each in found] for site, found in statements.items()}["pg"] == [True]
    assert ".item" not in statements["my"][0] and ".orders AS" not in statements["twin"][0]


def test_groups_and_first_rows_are_computed_per_fragment(file):
    _, statements = checked(file, "SELECT customer, avg(id), max(id) FROM orders GROUP BY ALL HAVING count(*) > 42")
    assert all("GROUP BY" in each and "HAVING" not in each for (each,) in statements.values())
    rows, statements = checked(file, "SELECT id, site FROM orders ORDER BY id DESC LIMIT 2 OFFSET 99")
    assert rows == [(200, "lite"), (199, "my")]
    assert all(each.endswith("LIMIT 101") for (each,) in statements.values())


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(DISTINCT customer) FROM orders",
        "SELECT customer, sum(id) AS s FROM orders GROUP BY ALL ORDER BY s LIMIT 1",
        "SELECT site, count(*) FROM orders WHERE city = 'none' GROUP BY site",
        "SELECT count(*), sum(total), min(site) FROM orders WHERE id = NULL",
        "SELECT upper(site) || city, length(site) + id FROM orders WHERE site LIKE '%y' OR city = site",
    ],
)
def test_groups_that_span_fragments_are_merged(file, sql):
    assert checked(file, sql)[0]


def test_what_a_source_forbids_is_done_here(urls, tmp_path):
    sources = {**urls, "pg": {"url": urls["pg"], "forbid": ["join", "aggregate", "key_filter"]}}
    file = write(tmp_path, sources, tables=tables())
    sql = "SELECT city, sum(amount) FROM orders JOIN other.wanted USING (id) JOIN item ON orders = id GROUP BY 1"
    _, statements = checked(file, sql)
    assert len(statements["pg"]) == 2 and not any("GROUP" in each or "3,5" in each for each in statements["pg"])


def test_max_scan_rows_holds_for_each_source(urls, tmp_path):
    file = write(tmp_path, {**urls, "my": {"url": urls["my"], "max_scan_rows": 50}}, tables=tables())
    with plait.connect(file) as con:
        assert len(con.execute("FROM orders WHERE id < 100").fetchall()) == 100
        with pytest.raises(plait.OperationalError, match='source "my", whose max_scan_rows is 50'):
            con.execute("FROM orders")


@pytest.mark.parametrize(
    ("type_", "value"), [("TINYINT", "'[12]\\d\\d'"), ("DECIMAL(8, 1)", '25.*"columns" of table "t"')]
)
def test_a_value_that_the_tables_type_cannot_hold_is_an_error(urls, tmp_path, type_, value):
    column = "id" if type_ == "TINYINT" else "total"
    declared = {"t": {"columns": {column: type_}, "fragments": [fragment("my.orders")]}}
    with plait.connect(write(tmp_path, urls, tables=declared)) as con, pytest.raises(plait.DataError, match=value):
        con.execute("FROM t")


def test_columns_match_by_name_and_a_missing_one_is_null(urls, tmp_path):
    (tmp_path / "old.csv").write_text("TOTAL,extra,Id\n1.5,x,-1\n")
    declared = {"t": {"fragments": [fragment("pg.orders", "id = 0"), fragment("old.old", "abs(id) = 1")]}}
    rows, _ = checked(write(tmp_path, {**urls, "old": "old.csv"}, tables=declared), "FROM t ORDER BY id")
    assert rows == [(-1, None, None, Decimal("1.50")), (0, 0, "c0", Decimal("0.25"))]


def test_a_fragment_whose_table_has_changed_is_described_again(make_source, postgresql, tmp_path):
    url = make_source("postgresql", "CREATE TABLE t (n int)", "INSERT INTO t VALUES (1)")
    declared = {"t": {"columns": {"n": "BIGINT"}, "fragments": [fragment("pg.t")]}}
    with plait.connect(write(tmp_path, {"pg": url}, tables=declared)) as con:
        assert con.execute("FROM t").fetchall() == [(1,)]
        postgresql.execute(url.rpartition("/")[2], "ALTER TABLE t ALTER n TYPE bigint USING n + 5000000000")
        assert con.execute("FROM t").fetchall() == [(5_000_000_001,)]


def test_halves_that_a_limit_left_unread_are_not_joined(make_source, tmp_path):
    def rows(name, first, count):
        return f"CREATE TABLE {name} AS SELECT range + {first} AS id FROM range({count})"

    near = make_source("duckdb", rows("a", 0, 50))
    far = make_source("duckdb", rows("a", 50, 3_000_000), rows("b", 0, 3_000_050))
    tables = {
        name: {"fragments": [fragment(f"{first}.{name}", "id < 50"), fragment(f"far.{name}", "id >= 50")]}
        for name, first in (("a", "near"), ("b", "far"))
    }
    file = write(tmp_path, {"near": near, "far": {"url": far, "max_connections": 1}}, tables=tables)
    with plait.connect(file, pushdown="largest") as con:
        found = con.execute("SELECT a.id, b.id FROM a LEFT JOIN b ON a.id = b.id LIMIT 5").fetchall()
    assert [left == right for left, right in found] == [True] * 5
