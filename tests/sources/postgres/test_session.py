import pytest

import plait
from plait.algebra.queries import Call, Literal
from tests.sources.reading import describe, ref, rows_of, select

ROWS = 20_000
FILL = f"INSERT INTO t SELECT n, n % 10 FROM generate_series(1, {ROWS}) AS n"
PLAIN = ["CREATE TABLE t (n int PRIMARY KEY, k int)", FILL, "ANALYZE t"]
PARTITIONED = [
    "CREATE TABLE t (n int, k int) PARTITION BY RANGE (n)",
    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3000)",
    "CREATE TABLE high PARTITION OF t DEFAULT",
    FILL,
]


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch):
    monkeypatch.setattr("plait.sources.postgres.splitting.RANGE_PAGES", 16)


@pytest.mark.parametrize("statements", [PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def test_ranges_share_one_snapshot_while_a_writer_moves_rows(make_source, postgresql, open_session, statements):
    url = make_source("postgresql", *statements)
    database, first = url.rpartition("/")[2], open_session(url)
    query = select(describe(first, "t"), "n")
    postgresql.execute(database, f"INSERT INTO t SELECT n + {ROWS}, k FROM t")
    first.begin()
    pieces, snapshot, found = first.split(query), first.share(), []
    assert len(pieces) > 3
    for place, piece in enumerate(pieces):
        postgresql.execute(database, f"UPDATE t SET n = -n WHERE k = {place}", f"DELETE FROM t WHERE n % 7 = {place}")
        helper = open_session(url)
        helper.begin(snapshot)
        found += rows_of(helper, piece)["n"].to_pylist()
    assert sorted(found) == list(range(1, 2 * ROWS + 1))


def test_a_split_scan_gives_every_row_once(make_source, connect):
    connection = connect(make_source("postgresql", *PLAIN), "copy", max_connections=3)
    assert connection.execute("SELECT n FROM t ORDER BY n").fetchall() == [(n,) for n in range(1, ROWS + 1)]


def test_only_a_whole_scan_is_split(make_source, open_session):
    session = open_session(make_source("postgresql", *PLAIN, "CREATE VIEW v AS SELECT n FROM t"))
    table, view = describe(session, "t"), describe(session, "v")
    by_key, by_other = (Call("=", (ref(table, name), Literal("7", "INTEGER"))) for name in "nk")
    whole = [select(table, "n", limit=5), select(table, "k", group=(ref(table, "k"),)), select(view, "n")]
    session.begin()
    assert [len(session.split(query)) for query in [select(table, "n", where=(by_key,)), *whole]] == [1] * 4
    assert len(session.split(select(table, "n", where=(by_other,)))) > 3


def test_a_long_list_of_keys_is_shared_out(make_source, open_session):
    session = open_session(make_source("postgresql", *PLAIN))
    table, keys = describe(session, "t"), range(-2, 15_001)
    among = Call("in_integers", (ref(table, "n"), Literal(",".join(map(str, keys)), "VARCHAR")))
    session.begin()
    pieces = session.split(select(table, "n", where=(among,)))
    assert len(pieces) == 3
    assert sorted(n for piece in pieces for n in rows_of(session, piece)["n"].to_pylist()) == list(range(1, 15_001))
    assert len(session.split(select(table, "k", where=(among,), group=(ref(table, "k"),)))) == 1


def test_groups_in_key_order_are_shared_out_whole(make_source, open_session, connect):
    url = make_source(
        "postgresql",
        "CREATE TABLE t (k bigint, n int, PRIMARY KEY (k, n))",
        f"INSERT INTO t SELECT (n / 3 - 3000) * 1e15, n FROM generate_series(0, {ROWS}) AS n",
        "ANALYZE t",
    )
    session = open_session(url)
    table = describe(session, "t")
    session.begin()
    assert [len(session.split(select(table, name, group=(ref(table, name),)))) for name in "kn"] == [4, 1]
    sql = "SELECT k, sum(n), count(DISTINCT n) FROM t GROUP BY k HAVING count(*) = 3 ORDER BY k"
    assert connect(url, "largest").execute(sql).fetchall() == connect(url, "copy").execute(sql).fetchall()


def test_estimates_come_from_the_statistics(make_source, open_session):
    session = open_session(make_source("postgresql", *PLAIN))
    table = describe(session, "t")
    few = Call("<", (ref(table, "k"), Literal("3", "INTEGER")))
    queries = [select(table), select(table, where=(few,)), select(table, "k", group=(ref(table, "k"),))]
    assert [table.rows, *session.estimate(queries)] == pytest.approx([ROWS, ROWS, 0.3 * ROWS, 10], rel=0.1)


def test_columns_that_differ_only_by_case_are_both_there(make_source, connect):
    url = make_source("postgresql", 'CREATE TABLE t AS SELECT 1 AS id, 2 AS "ID"')
    assert connect(url).execute("SELECT id, id_1 FROM t WHERE id_1 = 2").fetchall() == [(1, 2)]


def test_a_parents_constraints_say_nothing_of_its_children(make_source, postgresql, connect, open_session):
    url = make_source("postgresql", "CREATE TABLE t (n int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    connection = connect(url)
    assert connection.execute("SELECT count(n) FROM t").fetchall() == [(1,)]
    child = "CREATE TABLE child () INHERITS (t)", "ALTER TABLE child ALTER n DROP NOT NULL"
    postgresql.execute(url.rpartition("/")[2], *child, "INSERT INTO child VALUES (1), (NULL)")
    assert connection.execute("SELECT count(n) FROM t").fetchall() == [(2,)]
    assert describe(open_session(url), "t").primary_key == ()


def test_an_override_does_not_round_the_items_of_an_array(make_source, connect):
    url = make_source("postgresql", "CREATE TABLE t AS SELECT ARRAY[1.0, NULL] AS whole, ARRAY[1.5] AS half")
    connection = connect(url, types={"t.whole": "INTEGER[]", "t.half": "INTEGER[]"})
    assert connection.execute("SELECT whole FROM t").fetchall() == [([1, None],)]
    with pytest.raises(plait.DataError, match=r"s\.t\.half .*1\.5"):
        connection.execute("SELECT half FROM t").fetchall()
