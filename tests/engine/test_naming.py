"""USE and temporary views."""

import pytest

import plait
from tests.federations import asked, write


@pytest.fixture(scope="module")
def engine(make_source, tmp_path_factory):
    def rows(table, value):
        return f"CREATE TABLE {table} (n int)", f"INSERT INTO {table} VALUES ({value})"

    sources = {
        "a": make_source("sqlite", *rows("t", 1), *rows("only_a", 10)),
        "b": make_source("duckdb", *rows("t", 2), *rows("v", 20), "CREATE SCHEMA sub", *rows("sub.t", 3)),
    }
    views = {"v": "FROM only_a", "w": "FROM v"}
    with plait.Engine(write(tmp_path_factory.mktemp("naming"), sources, views=views)) as opened:
        yield opened


@pytest.fixture
def con(engine):
    with engine.connect() as opened:
        yield opened


def values(con, *names):
    return [con.execute(f"FROM {name}").fetchone()[0] for name in names]


def test_use_says_where_a_plain_name_is_looked_for_first(engine, con):
    for schema, wanted in [("a", [1, 10, 10, 10]), ("B", [2, 10, 20, 10]), ("b.sub;", [3, 10, 10, 10])]:
        con.execute(f"USE {schema}")
        assert values(con, "t", "only_a", "v", "w") == wanted
    con.execute('use "b.sub"')
    assert values(con, "t") == [3]
    con.execute("USE public")
    assert [con.execute(f"SHOW TABLES FROM {it}").fetchall() for it in ("public", '"b.sub"')] == [
        [("v",), ("w",)],
        [("t",)],
    ]
    for each in (con, engine.connect()):
        with pytest.raises(plait.ProgrammingError, match="two sources"):
            each.execute("FROM t")


def test_a_temporary_view_is_planned_with_its_query(engine, con):
    con.execute("CREATE TEMP VIEW mine (m) AS SELECT n, 5 AS k FROM a.t; -- done")
    cursor = con.execute("SELECT m, temp.mine.k FROM temp.mine WHERE m = 1")
    assert cursor.fetchall() == [(1, 5)]
    assert "WHERE" in asked(cursor)["a"][0]
    assert ("mine",) in con.execute("SHOW TABLES").fetchall()
    with pytest.raises(plait.ProgrammingError, match='no table "mine"'):
        engine.connect().execute("FROM mine")


def test_a_replaced_or_dropped_view_leaves_no_plan_behind(con):
    con.execute("CREATE TEMP VIEW v AS SELECT n + 1 FROM public.v")
    assert values(con, "v", "w") == [11, 10]
    con.execute("CREATE TEMP VIEW IF NOT EXISTS v AS FROM a.t")
    assert values(con, "v") == [11]
    con.execute("CREATE OR REPLACE TEMPORARY VIEW v AS FROM w, a.t")
    assert con.execute("FROM v").fetchall() == [(10, 1)]
    con.execute("DROP VIEW v")
    con.execute("DROP VIEW IF EXISTS v")
    assert con.execute("FROM v").fetchall() == [(10,)]


def test_a_view_keeps_the_schema_that_it_was_made_in(con):
    for statement in ("USE a", "CREATE TEMP VIEW mine AS FROM t", "USE b"):
        con.execute(statement)
    assert values(con, "mine", "t") == [1, 2]


def test_a_table_may_name_its_columns(con):
    con.execute('CREATE TEMP TABLE pair ("A b") AS SELECT 1, 2 AS c')
    assert [each[0] for each in con.execute("FROM pg_temp.pair").description] == ["A b", "c"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("USE c", 'no source "c"'),
        ("USE b.sup", 'Did you mean "sub"'),
        ("USE", "USE takes a source"),
        ("CREATE TEMP VIEW x AS SELECT nothing FROM a.t", 'no column "nothing"'),
        ("CREATE TEMP VIEW x AS SELECT $1", "without parameters"),
        ("CREATE TEMP VIEW x AS DELETE FROM a.t", "only reads"),
        ("CREATE TEMP VIEW x", "made from a query"),
        ("CREATE VIEW x AS SELECT 1", "only reads"),
        ("CREATE TEMP VIEW mine AS SELECT 1", "already a temporary view"),
        ("CREATE OR REPLACE TEMP VIEW mine AS FROM mine", "defined by itself"),
        ("CREATE OR REPLACE TEMP TABLE mine AS SELECT 1", "already a temporary view"),
        ("DROP TABLE mine", 'no temporary table "mine"'),
        ("DROP VIEW v", 'no temporary view "v"'),
    ],
)
def test_a_mistake_changes_nothing(con, sql, message):
    con.execute("CREATE TEMP VIEW mine AS FROM a.t")
    with pytest.raises(plait.ProgrammingError, match=message):
        con.execute(sql)
    assert (con._runner.catalog.temporary_names, values(con, "mine")) == (["mine"], [1])
