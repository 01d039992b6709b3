import pytest

import plait


@pytest.fixture(scope="module")
def con(make_source, tmp_path_factory):
    shop = make_source(
        "postgresql",
        "CREATE TABLE orders (id integer PRIMARY KEY, total numeric(9, 2))",
        "CREATE SCHEMA old",
        "CREATE TABLE old.orders (id integer)",
    )
    file = tmp_path_factory.mktemp("listings") / "federation.toml"
    file.write_text('[views]\nids = "SELECT id FROM shop.orders"')
    with plait.connect(file, sources={"shop": shop}) as connection:
        yield connection


ORDERS = [("id", "INTEGER", "NO", "PRI", None, None), ("total", "DECIMAL(9,2)", "YES", None, None, None)]


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("DESCRIBE shop.orders", ORDERS),
        ("SHOW orders", ORDERS),
        ("DESCRIBE SELECT total * 2 AS d FROM orders", [("d", "DECIMAL(18,2)", "YES", None, None, None)]),
        ("SELECT column_name FROM (DESCRIBE ids)", [("id",)]),
        ("WITH a AS (FROM ids), b AS (DESCRIBE a) SELECT column_name FROM b", [("id",)]),
        ("WITH ids AS (SELECT 1 AS k) SELECT column_name FROM (DESCRIBE FROM ids)", [("k",)]),
        ("SHOW TABLES", [("shop.old.orders",), ("shop.orders",), ("ids",)]),
        ("SHOW TABLES FROM shop", [("orders",)]),
        ("SHOW TABLES FROM shop.old", [("orders",)]),
        ("SHOW DATABASES", [("shop",)]),
        ("SHOW SCHEMAS", [("shop", "old"), ("shop", "public")]),
        ("SHOW ALL TABLES", [("shop", "old", "orders"), ("shop", "public", "orders"), (None, None, "ids")]),
    ],
)
def test_a_listing_comes_from_the_catalog(con, statement, rows):
    cursor = con.execute(statement)
    assert cursor.fetchall() == rows
    assert [step.source for step in cursor.report.steps] == [None]


def test_a_listing_goes_on_past_a_source_that_is_down(con, tmp_path):
    con.attach("gone", tmp_path / "gone.csv")
    try:
        with pytest.warns(plait.Warning, match='Source "gone".*Its tables are not listed'):
            assert len(con.execute("SHOW TABLES").fetchall()) == 3
    finally:
        con.detach("gone")


def test_a_mistyped_schema_is_no_empty_listing(con):
    with pytest.raises(plait.ProgrammingError, match='Did you mean "old"'):
        con.execute("SHOW TABLES FROM shop.olde")
