"""A function or an operator on the search path never stands in for a built-in one, and views keep their meaning."""

import pytest

OVERLOADS = (
    "CREATE EXTENSION citext",
    "CREATE TABLE t (id int, s varchar(9))",
    "INSERT INTO t VALUES (1, 'a'), (2, 'bb')",
    "CREATE TABLE blind AS SELECT id, s, s::citext AS c FROM t",
    "CREATE FUNCTION rows_of_t() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM t); END'",
    "CREATE VIEW v AS SELECT id, s, rows_of_t() AS n FROM t",
    "CREATE FUNCTION length(varchar) RETURNS int LANGUAGE sql AS 'SELECT 99'",
    "CREATE FUNCTION never(varchar, varchar) RETURNS bool LANGUAGE sql AS 'SELECT false'",
    "CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, PROCEDURE = never)",
)


@pytest.fixture(scope="module")
def url(make_source):
    return make_source("postgresql_12", *OVERLOADS)


@pytest.mark.parametrize("table", ["t", "v", "blind", "native('s', 'SELECT * FROM t')"])
def test_an_overload_changes_no_answer(connect, url, table):
    connection = connect(url, native=True)
    for condition in ("length(s) = 2", "s = 'bb'", "s IN ('bb', 'x')", "id IN (SELECT length(s) FROM t WHERE id > 1)"):
        assert connection.execute(f"SELECT id FROM {table} WHERE {condition}").fetchall() == [(2,)], condition
    joined = f"SELECT a.id FROM {table} AS a JOIN t AS b ON a.id >= b.id WHERE length(b.s) = 2"
    assert connection.execute(joined).fetchall() == [(2,)]


def test_only_what_is_overloaded_stays_here(connect, url):
    def fetched(query):
        cursor = connect(url).execute(query)
        return cursor.fetchall(), [step.rows for step in cursor.report.steps if step.source]

    assert fetched("SELECT id FROM t WHERE length(s) = 2") == ([(2,)], [1])
    assert fetched("SELECT n FROM v WHERE id > 1") == ([(2,)], [1])


def test_views_and_native_queries_keep_the_path_after_a_table_was_read(connect, url):
    query = (
        "SELECT t.id, v.n, q.n FROM t, v, native('s', 'SELECT length(s) AS n FROM t LIMIT 1') AS q WHERE t.id = v.id"
    )
    assert sorted(connect(url, native=True, max_connections=1).execute(query).fetchall()) == [(1, 2, 99), (2, 2, 99)]
