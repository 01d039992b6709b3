import gc

import duckdb
import pytest

import plait
from tests.federations import FAR, asked


@pytest.fixture(scope="module")
def shop(make_source):
    return make_source("postgresql", "CREATE TABLE orders AS SELECT generate_series(1, 5000) AS id", "ANALYZE")


def test_a_kept_result_is_a_bag_whose_keys_travel(shop):
    with plait.connect(sources={"shop": {"url": shop, "cost": FAR}}) as con:
        made = con.execute("CREATE TEMP TABLE few AS SELECT id // 2 * 7 AS id FROM orders WHERE id < ?;", [4])
        assert made.fetchall() == [(3,)]
        cursor = con.execute("SELECT id FROM orders JOIN few USING (id)")
        assert cursor.fetchall() == [(7,), (7,)]
        assert "0,7" in asked(cursor).pop("shop")[0] and con.explain("FROM few").cost.sources == 0
        with plait.connect(sources={"shop": shop}) as other, pytest.raises(plait.ProgrammingError, match="no table"):
            other.execute("FROM few")


def test_names_and_types_are_those_of_duckdb():
    query = (
        "SELECT 1::HUGEINT, 1.50 AS a, uuid '00000000-0000-0000-0000-000000000001' AS a, {'k': [true]}, NULL AS n, "
        "INTERVAL 14 MONTH, 'nan'::DOUBLE > 1 AS \"b\"\"c\", '{}'::JSON, TIME '01:02:03', 'x'::BLOB"
    )
    with plait.connect() as con, duckdb.connect() as plain:
        for each in (con, plain):
            each.execute(f'/* kept */ create temporary table "A ""t" AS {query}')
        ours, theirs = con.execute('FROM temp."a ""T"'), plain.execute('FROM temp."a ""T"')
        assert [column[:2] for column in ours.description] == [(it[0], str(it[1])) for it in theirs.description]
        assert ours.fetchall() == theirs.fetchall()


def test_it_hides_a_table_until_it_is_dropped_and_leaves_no_file(shop, tmp_path):
    with plait.connect(sources={"shop": shop}, spill_directory=tmp_path) as con:
        con.execute("CREATE TEMP TABLE orders AS FROM orders WHERE id < 3")
        con.execute("CREATE TEMP TABLE IF NOT EXISTS orders AS SELECT 1")
        con.execute("CREATE OR REPLACE TEMP TABLE orders AS FROM orders UNION ALL FROM orders")
        with pytest.raises(plait.ProgrammingError, match='already a temporary table "orders"'):
            con.execute("CREATE TEMP TABLE orders AS SELECT 1")
        with pytest.raises(plait.DataError):
            con.execute("CREATE OR REPLACE TEMP TABLE orders AS SELECT 'x' || id AS s FROM orders WHERE s::INT > 0")
        assert con.execute("SELECT count(*) FROM orders").fetchall() == [(4,)]
        assert ("orders",) in con.execute("SHOW TABLES").fetchall()
        con.execute("DROP TABLE ORDERS")
        con.execute("DROP TABLE IF EXISTS orders;")
        assert con.execute("SELECT count(*) FROM orders").fetchall() == [(5000,)]
    assert not list(tmp_path.iterdir())


def test_a_query_keeps_the_table_that_it_is_reading():
    with plait.connect() as con:
        con.execute("CREATE TEMP TABLE t AS SELECT range AS n, repeat('x', 50) AS pad FROM range(1000000)")
        reading = con.execute("FROM t")
        con.execute("DROP TABLE t")
        assert len(reading.fetch_arrow_table()) == 1_000_000


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE orders",
        "DROP TABLE IF EXISTS shop.orders",
        "CREATE TABLE t AS SELECT 1",
        "CREATE TEMP TABLE t (id int)",
        "CREATE TEMP TABLE t AS",
        "CREATE TEMP TABLE 5 AS SELECT 1",
        "CREATE TEMP TABLE shop.t AS SELECT 1",
        "CREATE TEMP TABLE t AS FROM read_csv('x.csv')",
        "CREATE TEMP TABLE t AS DROP TABLE orders",
        "CREATE TEMP TABLE t AS SELECT 1; DROP TABLE orders",
    ],
)
def test_nothing_else_is_made_or_dropped(shop, sql):
    with plait.connect(sources={"shop": shop}) as con, pytest.raises(plait.NotSupportedError):
        con.execute(sql)


def test_it_keeps_to_the_spill_limit():
    with plait.connect(spill_limit="1MB") as con, pytest.raises(plait.OperationalError, match="spill_limit"):
        con.execute("CREATE TEMP TABLE t AS FROM range(1000000)")


@pytest.mark.parametrize(("sql", "left"), [("DROP TABLE t", 0), ("CREATE OR REPLACE TEMP TABLE t AS SELECT 1", 1)])
def test_a_table_that_is_gone_frees_its_disk(shop, tmp_path, sql, left):
    with plait.connect(sources={"shop": shop}, spill_directory=tmp_path) as con:
        con.execute("CREATE TEMP TABLE t AS SELECT 7 AS id")
        assert con.execute("FROM t JOIN orders USING (id) WHERE t.id > 1").fetchall() == [(7,)]
        con.execute(sql)
        gc.collect()
        assert len(list(tmp_path.rglob("*.table"))) == left


def test_a_name_is_an_identifier():
    with plait.connect() as con:
        assert con.execute("CREATE TEMP TABLE a$b AS SELECT 1").fetchall() == [(1,)]
        con.execute("DROP TABLE a$b CASCADE")
        assert con.execute("SHOW TABLES").fetchall() == []
        with pytest.raises(plait.ProgrammingError, match="cannot be empty"):
            con.execute('CREATE TEMP TABLE "" AS SELECT 1')
