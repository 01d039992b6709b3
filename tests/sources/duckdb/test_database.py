import subprocess
import sys

import duckdb
import pytest

import plait
from plait.algebra.queries import Output, Ref, Scan, Select
from plait.algebra.tables import ForeignKey, TableName


def can_write(url):
    program = "import duckdb, sys; duckdb.connect(sys.argv[1])"
    command = [sys.executable, "-c", program, url.removeprefix("duckdb:///")]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_schemas_views_keys_and_counts(make_source, open_session):
    session = open_session(
        make_source(
            "duckdb",
            "CREATE SCHEMA s; CREATE TABLE s.shop (id INT PRIMARY KEY, size ENUM('s', 'it''s')[])",
            "CREATE TABLE s.sale (shop INT REFERENCES s.shop (id)); INSERT INTO s.shop VALUES (1, NULL), (2, NULL)",
            "CREATE VIEW v AS FROM data.s.shop",
        )
    )
    view, sale, shop = session.describe([*session.list_tables().tables, TableName("s", "main", "gone")])
    assert (str(view.name), view.is_view, shop.is_view) == ("s.main.v", True, False)
    assert (shop.primary_key, shop.rows) == (("id",), 2)
    assert [(column.type, column.nullable) for column in shop.columns] == [("INTEGER", False), ("VARCHAR[]", True)]
    assert sale.foreign_keys == (ForeignKey(("shop",), shop.name, ("id",)),)


def test_collations_and_enums_compare_as_bytes(make_source):
    url = make_source(
        "duckdb",
        "CREATE TABLE t (s VARCHAR COLLATE NOCASE, e ENUM('z', 'a')); INSERT INTO t VALUES ('k', 'z'), ('K', 'a')",
        "CREATE VIEW v AS FROM t",
    )
    with plait.connect(sources={"d": url}) as connection:
        assert connection.execute("FROM v WHERE s = 'k'").fetchall() == [("k", "z")]
        assert connection.execute("SELECT count(DISTINCT s), min(e) FROM t").fetchall() == [(2, "a")]
        assert connection.execute("SELECT count(*) FROM t a JOIN t b USING (s)").fetchall() == [(2,)]
        assert connection.execute("SELECT e FROM t ORDER BY e LIMIT 1").fetchall() == [("a",)]


def test_a_widening_cast_is_not_lost(make_source):
    url = make_source("duckdb", "CREATE TABLE t AS SELECT 2000000000 AS n, 999999999999999.99 AS d")
    query = "SELECT sum(n::BIGINT * n), sum(d::DECIMAL(30, 2) * n)::VARCHAR FROM t"
    with plait.connect(sources={"d": url}) as connection:
        assert connection.execute(query).fetchall() == [(4 * 10**18, "1999999999999999980000000.00")]


def test_the_file_is_locked_only_during_a_query(make_source, open_session):
    session = open_session(url := make_source("duckdb", "CREATE TABLE t AS FROM range(1000000)"))
    [table] = session.describe(session.list_tables().tables)
    batches = session.read(Select((Output("n", Ref("t", table.columns[0])),), (Scan(table, "t"),)), print)
    next(batches)
    assert not can_write(url)
    batches.close()
    assert can_write(url)
    assert session.is_usable()


def test_a_writer_is_named_and_its_changes_are_seen(make_source):
    url = make_source("duckdb", "CREATE TABLE t AS SELECT 1 AS a, 2 AS b")
    with plait.connect(sources={"d": url}) as connection:
        assert connection.execute("FROM d.t").fetchall() == [(1, 2)]
        with duckdb.connect(url.removeprefix("duckdb:///")) as writer:
            writer.execute("CREATE OR REPLACE TABLE t AS SELECT 4 AS b, 3 AS a")
            with pytest.raises(plait.OperationalError, match="open for writing"):
                connection.execute("FROM d.t").fetchall()
        assert connection.execute("FROM d.t").fetchall() == [(3, 4)]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("duckdb:///shpo.duckdb", 'Did you mean "shop.duckdb"'),
        ("duckdb:///shop.duckdb", "not a DuckDB database"),
        ("duckdb://shop.duckdb", "duckdb:///relative"),
    ],
)
def test_a_wrong_path_is_explained_and_creates_nothing(open_session, tmp_path, url, message):
    (tmp_path / "shop.duckdb").write_text("text")
    with pytest.raises(plait.DatabaseError, match=message):
        open_session(url).list_tables()
    assert [path.name for path in tmp_path.iterdir()] == ["shop.duckdb"]


def test_a_column_may_lose_its_not_null(make_source, connect):
    url = make_source("duckdb", "CREATE TABLE t (n INTEGER NOT NULL)", "INSERT INTO t VALUES (1)")
    connection = connect(url)
    assert connection.execute("SELECT count(n) FROM t").fetchall() == [(1,)]
    with duckdb.connect(url.removeprefix("duckdb:///")) as writer:
        writer.execute("CREATE OR REPLACE TABLE t AS FROM t UNION ALL SELECT NULL")
    assert connection.execute("SELECT count(n) FROM t").fetchall() == [(1,)]
