"""Joins and subqueries that a server would answer by reading the same rows of an index again and again."""

import pytest

import plait

DIGITS = "(SELECT 0 AS d UNION ALL " + " UNION ALL ".join(f"SELECT {d}" for d in range(1, 10)) + ")"
NUMBERS = f"SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n FROM {DIGITS} a, {DIGITS} b, {DIGITS} c, {DIGITS} e"
# On a link this slow, whatever a server can do in linear time is sent to it.
LINK = {"startup_ms": 1, "megabytes_per_second": 0.2}


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "mysql"])
def con(request, make_source):
    """A third of the rows have one value of `skewed`, which is not its least. `even` has two rows for each value."""
    url = make_source(
        request.param,
        "CREATE TABLE t (id INTEGER PRIMARY KEY, skewed INTEGER, even INTEGER, few INTEGER, v INTEGER)",
        "INSERT INTO t SELECT n, CASE WHEN n % 3 = 0 THEN 5000 ELSE n END, n * 7 % 5000, n % 5, n * 3 % 10000 "
        f"FROM ({NUMBERS}) AS numbers ORDER BY 1",
        *(f"CREATE INDEX by_{column} ON t ({column})" for column in ("skewed", "even", "few")),
        "ANALYZE" if request.param == "postgresql" else "ANALYZE TABLE t",
    )
    with plait.connect(sources={request.param: {"url": url, "cost": LINK}}) as connection:
        yield connection


def is_sent(con, sql):
    return any(len(step.query.scans()) > 1 for step in con.explain(sql)._steps if hasattr(step, "source"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM t AS p JOIN t AS q ON q.{0} = p.{0} AND q.v = p.v",
        "SELECT count(*) FROM t AS p WHERE EXISTS (FROM t AS q WHERE q.{0} = p.{0} AND q.v > p.v)",
        "SELECT count(*) FROM t AS p WHERE v = (SELECT max(v) FROM t AS q WHERE q.{0} = p.{0})",
    ],
)
def test_look_ups_are_not_sent_where_one_value_holds_many_rows(con, sql):
    assert (is_sent(con, sql.format("even")), is_sent(con, sql.format("skewed"))) == (True, False)


def test_an_index_on_some_of_the_columns_narrows_a_look_up_by_those_only(con):
    sql = "SELECT count(*) FROM t AS p WHERE id = (SELECT max(id) FROM t AS q WHERE q.few = p.few AND q.v = p.v)"
    assert not is_sent(con, sql)


def test_a_join_on_a_poor_index_is_sent_only_to_a_server_that_would_hash_it(con):
    sql = "SELECT count(*) FROM t AS p JOIN t AS q ON q.few = p.few AND q.v = p.v"
    assert is_sent(con, sql) == (con._runner.catalog.sources[0].name == "postgresql")


def test_a_scan_for_each_row_is_not_sent_on_the_strength_of_an_estimate(con):
    """Both conditions keep the same rows, which lie beyond the sample. So fewer rows are expected than there are."""
    few = "p.id % 10000 IN (9990, 9991, 9992) AND p.v % 10000 IN (9970, 9973, 9976)"
    assert not is_sent(con, f"SELECT id FROM t AS p WHERE {few} AND id = (SELECT max(id) FROM t AS q WHERE q.v = p.v)")


@pytest.mark.parametrize(
    ("kind", "other"),
    [
        ("mariadb", "VARCHAR(9) CHARACTER SET latin1"),
        ("postgresql", 'TEXT COLLATE "de-x-icu"'),
        ("postgresql", 'TEXT COLLATE "C"'),
    ],
)
def test_look_ups_are_not_sent_where_a_collation_hides_the_index(make_source, kind, other):
    url = make_source(
        kind,
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, code VARCHAR(9), same VARCHAR(9), other {other})",
        f"INSERT INTO t SELECT n, n, n, n FROM ({NUMBERS}) AS numbers",
        "CREATE INDEX by_code ON t (code)",
    )
    sql = "SELECT count(*) FROM t AS p WHERE id = (SELECT max(id) FROM t AS q WHERE q.code = p.{})"
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        assert (is_sent(con, sql.format("same")), is_sent(con, sql.format("other"))) == (True, False)


@pytest.mark.parametrize(("third", "tables"), [("id", 3), ("w", 2)])
def test_postgresql_gets_no_join_that_it_would_loop_over_by_mistake(make_source, third, tables):
    """The server expects the join on two columns to give one row, and so would scan the third table for each."""
    url = make_source(
        "postgresql",
        "CREATE TABLE t (id int PRIMARY KEY, u int, v int, w int)",
        "INSERT INTO t SELECT n, n, n, n FROM generate_series(1, 10000) AS n",
        "ANALYZE",
    )
    sql = f"SELECT count(*) FROM t AS p JOIN t AS q USING (u, v) JOIN t AS r ON r.{third} = p.w"
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        steps = con.explain(sql)._steps
    assert max(len(step.query.scans()) for step in steps if hasattr(step, "source")) == tables


def test_a_primary_key_that_begins_with_a_skewed_column_counts_beside_a_better_index(make_source):
    url = make_source(
        "mariadb",
        "CREATE TABLE t (tenant INT, id INT, k INT, PRIMARY KEY (tenant, id), INDEX (k))",
        "INSERT INTO t SELECT IF(seq % 3, seq % 100, 0), seq, seq FROM seq_1_to_10000",
        "ANALYZE TABLE t",
    )
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        sent = [is_sent(con, f"SELECT count(*) FROM t AS p JOIN t AS q USING ({each})") for each in ("k", "tenant, k")]
    assert sent == [True, False]


def test_postgresql_walks_no_index_for_the_maximum_of_each_outer_row(make_source, postgresql):
    url = make_source(
        "postgresql",
        "CREATE TABLE t (id int PRIMARY KEY, k int) WITH (autovacuum_enabled = false)",
        "INSERT INTO t SELECT n, n / 2 FROM generate_series(1, 10000) AS n",
        "CREATE INDEX ON t (k)",
    )
    sql = "SELECT count(*) FROM t AS p WHERE id = (SELECT max(id) FROM t AS q WHERE q.k = p.k)"
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        assert con.execute(sql).fetchall() == [(5001,)]
        (fetch, _) = con.explain(sql)._steps
    assert "Index Cond: (k = p.k)" in str(postgresql.execute(url.rpartition("/")[2], f"EXPLAIN {fetch.text}"))


@pytest.mark.parametrize(("index", "is_joined"), [("tenant", False), ("tenant, k", True)])
def test_mariadb_joins_pairs_of_keys_only_through_an_index_on_both(make_source, mariadb, index, is_joined):
    url = make_source(
        "mariadb",
        f"CREATE TABLE t (tenant INT, k INT, INDEX ({index}))",
        "INSERT INTO t SELECT IF(seq % 3, seq % 100, 0), seq FROM seq_1_to_10000",
        "ANALYZE TABLE t",
    )
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        con.execute("CREATE TEMP TABLE few AS FROM t WHERE k % 16 = 0")
        cursor = con.execute("SELECT t.k FROM few JOIN t USING (tenant, k)")
        assert sorted(cursor.fetchall()) == [(k,) for k in range(16, 10001, 16)]
    (sent,) = (step.query for step in cursor.report.steps if step.source)
    assert "(0,48)" in sent
    access = {table: kind for _, _, table, kind, *_ in mariadb.execute(None, f"EXPLAIN {sent}")}
    # Either each key is looked up in the table, or each row in a hash table of the keys.
    assert (access["t"] == "ref", "eq_ref" in access.values()) == (is_joined, not is_joined)
