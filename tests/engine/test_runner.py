import contextlib
import json
import sqlite3
from decimal import Decimal

import pytest

import plait


@pytest.fixture(params=["postgresql", "mariadb", "sqlite"])
def changing(request, make_source):
    """A connection that has already read `t`, and a function that runs statements behind its back."""
    url = make_source(request.param, "CREATE TABLE t (a INTEGER, b INTEGER)", "INSERT INTO t VALUES (1, 2)")

    def change(*statements):
        if request.param == "sqlite":
            with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as writer:
                writer.executescript(";".join(statements))
        else:
            request.getfixturevalue(request.param).execute(url.rpartition("/")[2], *statements)

    with plait.connect(sources={"s": url}) as con:
        assert con.execute("FROM t").fetchall() == [(1, 2)]
        yield con, change


def test_a_dropped_column_is_noticed(changing):
    con, change = changing
    change("ALTER TABLE t DROP COLUMN b")
    with pytest.raises(plait.ProgrammingError, match='no column "b"'):
        con.execute("SELECT b FROM t")
    assert con.execute("FROM t").fetchall() == [(1,)]


def test_a_new_column_or_table_is_found_when_it_is_named(changing):
    con, change = changing
    change("ALTER TABLE t ADD COLUMN c INTEGER DEFAULT 3", "CREATE TABLE u (d INTEGER)")
    assert con.execute("SELECT c FROM t").fetchall() == [(3,)]
    assert con.execute("FROM u").fetchall() == []


def test_a_dropped_table_is_noticed(changing):
    con, change = changing
    change("ALTER TABLE t RENAME TO t2")
    with pytest.raises(plait.ProgrammingError, match='no table "t"'):
        con.execute("FROM t")


@pytest.mark.parametrize(
    ("type_", "written", "value"), [("DECIMAL(9, 2)", "1.25", Decimal("1.25")), ("VARCHAR(9)", "'007'", "007")]
)
def test_a_retyped_column_is_read_as_its_new_type(changing, type_, written, value):
    con, change = changing
    change("DROP TABLE t", f"CREATE TABLE t (a {type_}, b INTEGER)", f"INSERT INTO t VALUES ({written}, 2)")
    assert con.execute("FROM t").fetchall() == [(value, 2)]


def test_refresh_forgets_the_columns(changing):
    con, change = changing
    change("ALTER TABLE t ADD COLUMN c INTEGER")
    con.refresh()
    assert [row[0] for row in con.execute("DESCRIBE t")] == ["a", "b", "c"]


@pytest.fixture(scope="module")
def con(make_source):
    shop = make_source(
        "postgresql",
        "CREATE TABLE t AS SELECT generate_series(1, 100) AS id",
        "ANALYZE t",
        "CREATE VIEW failing AS SELECT 1 / (id - id) AS id FROM t",
    )
    codes = make_source("sqlite", "CREATE TABLE codes (id INTEGER)", "INSERT INTO codes VALUES (7)")
    with plait.connect(sources={"shop": shop, "local": codes}) as connection:
        yield connection


def test_explain_reads_rows_only_to_analyze(con):
    query = "FROM failing JOIN codes USING (id)"
    assert (con.explain(query).cost.subqueries, con.explain(query).cost.sources) == (2, 2)
    assert con.execute(f"EXPLAIN {query}").fetchall() == [("plan", str(con.explain(query)))]
    for analyze in (lambda: con.explain(query, analyze=True), lambda: con.execute(f"EXPLAIN ANALYZE {query}")):
        with pytest.raises(plait.DataError, match="division by zero"):
            analyze()


def test_a_plan_sets_true_figures_beside_its_estimates(con):
    query = "FROM t WHERE id <= ?"
    planned, analyzed = (con.explain(query, [10], analyze=analyze) for analyze in (False, True))
    assert isinstance(planned, plait.Plan) and 5 <= planned.cost.rows <= 20
    assert ("measured: 10 rows" in str(planned), "measured: 10 rows" in str(analyzed)) == (False, True)
    fetch = json.loads(json.dumps(analyzed.to_dict()))["steps"][0]
    assert (fetch["source"], fetch["measured"]["rows"], fetch["estimated"]["rows"]) == ("shop", 10, planned.cost.rows)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO shop.t VALUES (1)",
        "WITH gone AS (DELETE FROM shop.t RETURNING id) FROM gone",
        "EXPLAIN ANALYZE UPDATE shop.t SET id = 0",
        "SELECT 1; DROP TABLE shop.t",
        "CREATE TABLE u AS FROM shop.t",
        "COPY shop.t TO '{folder}/out.csv'",
        "EXPORT DATABASE '{folder}/out'",
        "ATTACH '{folder}/out.duckdb'",
        "SET enable_external_access = true",
        "LOAD json",
        "FROM '{folder}/private.csv'",
        "FROM read_csv('{folder}/private.csv')",
        "SELECT (FROM glob('{folder}/*'))",
        "DESCRIBE FROM read_text('{folder}/private.csv')",
        "FROM query('FROM ''{folder}/private.csv''')",
    ],
)
def test_nothing_is_written_and_no_other_file_is_read(con, tmp_path, statement):
    (tmp_path / "private.csv").write_text("v\n1\n")
    with pytest.raises(plait.ProgrammingError):
        con.execute(statement.format(folder=tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["private.csv"]
    assert con.execute("SELECT sum(id) FROM shop.t").fetchall() == [(5050,)]
