import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest

import plait
from plait.algebra.queries import Call, Literal
from testbed import deployments
from testbed.login import Login
from testbed.programs import is_older
from tests.sources.reading import describe, ref, rows_of, select, wait_until

ROWS = 20_000
FILL = f"INSERT INTO t SELECT n, n % 10 FROM generate_series(1, {ROWS}) AS n"
PLAIN = ["CREATE TABLE t (n int PRIMARY KEY, k int)", FILL, "ANALYZE t"]
PARTITIONED = [
    "CREATE TABLE t (n int, k int) PARTITION BY RANGE (n)",
    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3000)",
    "CREATE TABLE high PARTITION OF t DEFAULT",
    FILL,
]


def since(version):
    """Scans are split by pages from version 14 on, and partitions came in steps from version 10 on."""
    if is_older("postgresql", str(version)):
        pytest.skip(f"needs PostgreSQL {version}")


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch):
    monkeypatch.setattr("plait.sources.postgres.splitting.RANGE_PAGES", 16)


@pytest.mark.parametrize("statements", [PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def test_ranges_share_one_snapshot_while_a_writer_moves_rows(make_source, postgresql, open_session, statements):
    since(14)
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
    since(14)
    session = open_session(make_source("postgresql", *PLAIN, "CREATE VIEW v AS SELECT n FROM t"))
    table, view = describe(session, "t"), describe(session, "v")
    by_key, by_other = (Call("=", (ref(table, name), Literal("7", "INTEGER"))) for name in "nk")
    whole = [select(table, "n", limit=5), select(table, "k", group=(ref(table, "k"),)), select(view, "n")]
    session.begin()
    assert [len(session.split(query)) for query in [select(table, "n", where=(by_key,)), *whole]] == [1] * 4
    assert len(session.split(select(table, "n", where=(by_other,)))) > 3


def test_a_look_up_is_not_explained_and_not_packed(make_source, open_session, monkeypatch):
    since(14)
    many = f"INSERT INTO t SELECT n, -n FROM generate_series({ROWS + 1}, {ROWS + 9}) AS n"
    session = open_session(make_source("postgresql", *PLAIN, many, "CREATE INDEX ON t (k)"))
    table, sent = describe(session, "t"), []
    send = session._connection._exchange
    monkeypatch.setattr(session._connection, "_exchange", lambda *given: sent.append(given[0]) or send(*given))

    def round_trips(name, value):
        query = select(table, "n", where=(Call("=", (ref(table, name), Literal(str(value), "INTEGER"))),))
        sent.clear()
        session.begin()
        session.split(query)
        list(session.read_last(query, print))
        session.end()
        return len(sent)

    assert round_trips("n", 7) == 1
    # Of another column, each search tells what to expect of the next.
    assert [round_trips("k", value) for value in (-ROWS - 1, -ROWS - 2, 3, 3)] == [3, 1, 1, 3]


def test_a_long_list_of_keys_is_shared_out(make_source, open_session):
    session = open_session(make_source("postgresql", *PLAIN))
    table, keys = describe(session, "t"), range(-2, 15_001)
    among = Call("in_integers", (ref(table, "n"), Literal(",".join(map(str, keys)), "VARCHAR")))
    session.begin()
    pieces = session.split(select(table, "n", where=(among,)))
    assert len(pieces) == 3
    assert sorted(n for piece in pieces for n in rows_of(session, piece)["n"].to_pylist()) == list(range(1, 15_001))
    grouped = select(table, "k", where=(among,), group=(ref(table, "k"),))
    has_several = Call(">", (Call("count", (), "BIGINT"), Literal("1", "INTEGER")))
    assert [len(session.split(each)) for each in (grouped, replace(grouped, having=(has_several,)))] == [3, 1]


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


def test_groups_are_not_shared_out_if_each_range_would_read_the_whole_table(make_source, open_session):
    fill = f"INSERT INTO t SELECT n * 7919 % 1000, n, n % 10 FROM generate_series(0, {ROWS}) AS n"
    session = open_session(
        make_source("postgresql", "CREATE TABLE t (k int, n int, c int, PRIMARY KEY (k, n))", fill, "ANALYZE t")
    )
    table = describe(session, "t")
    query = select(table, "k", group=(ref(table, "k"),))
    narrowed = replace(query, where=(Call("=", (ref(table, "c"), Literal("7", "INTEGER"))),))
    session.begin()
    assert [len(session.split(each)) for each in (query, narrowed)] == [4, 1]


@pytest.mark.parametrize("step", [15, 40, 150])
def test_the_server_can_estimate_how_many_rows_a_sparse_bitmap_keeps(make_source, open_session, step):
    session = open_session(make_source("postgresql", *PLAIN))
    table, bits = describe(session, "t"), sum(1 << n for n in range(0, ROWS, step))
    bitmap = Literal(base64.b64encode(bits.to_bytes(ROWS // 8, "little")).decode(), "VARCHAR")
    among = Call("in_bitmap", (ref(table, "n"), Literal("1", "INTEGER"), Literal(str(ROWS), "INTEGER"), bitmap))
    query = select(table, "n", where=(among,))
    assert len(rows_of(session, query)) == bits.bit_count() == pytest.approx(*session.estimate([query]), rel=0.5)


def test_checks_are_prepared_only_where_no_pooler_shares_the_process(make_source, postgresql, pgbouncer, connect):
    url = make_source("postgresql", *PLAIN, "CREATE VIEW prepared AS SELECT count(*) > 0 FROM pg_prepared_statements")
    with deployments.pooled(postgresql, 1) as pooler:
        for each, is_prepared in [(url, True), (pooler.url(url.rpartition("/")[2]), False)]:
            connection = connect(each, max_connections=1)
            assert [connection.execute("SELECT k FROM t WHERE n = 7").fetchall() for _ in range(3)] == [[(7,)]] * 3
            assert connection.execute("FROM prepared").fetchall() == [(is_prepared,)]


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
    child = ["CREATE TABLE child () INHERITS (t)", "INSERT INTO child VALUES (1)"]
    if postgresql.release < (18,):
        child += ["ALTER TABLE child ALTER n DROP NOT NULL", "INSERT INTO child VALUES (NULL)"]
    postgresql.execute(url.rpartition("/")[2], *child)
    assert connection.execute("SELECT count(n) FROM t").fetchall() == [(2,)]
    assert describe(open_session(url), "t").primary_key == ()


@pytest.mark.parametrize("was_valid", [False, True])
def test_not_null_that_was_never_validated_is_not_trusted(make_source, postgresql_18, connect, was_valid):
    url = make_source("postgresql_18", "CREATE TABLE t (n int, k int CONSTRAINT filled NOT NULL)", FILL, "ANALYZE")
    connection = connect(url)
    if was_valid:
        assert connection.execute("SELECT count(k) FROM t").fetchall() == [(ROWS,)]
    postgresql_18.execute(
        url.rpartition("/")[2],
        "ALTER TABLE t DROP CONSTRAINT filled",
        "UPDATE t SET k = NULL WHERE k = 3",
        "ALTER TABLE t ADD NOT NULL k NOT VALID",
    )
    assert connection.execute("SELECT count(k) FROM t").fetchall() == [(ROWS * 0.9,)]
    assert dict(connection.execute("FROM t").fetchall()) == {
        n: None if n % 10 == 3 else n % 10 for n in range(1, ROWS + 1)
    }


def test_a_foreign_partition_need_not_keep_not_null(make_source, postgresql, open_session):
    since(10)
    url = make_source(
        "postgresql",
        "CREATE TABLE t (n int NOT NULL, k int) PARTITION BY LIST (k)",
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing",
    )
    assert not describe(open_session(url), "t").columns[0].nullable
    postgresql.execute(
        url.rpartition("/")[2], "CREATE FOREIGN TABLE far PARTITION OF t FOR VALUES IN (1) SERVER nowhere"
    )
    assert describe(open_session(url), "t").columns[0].nullable


def test_an_override_does_not_round_the_items_of_an_array(make_source, connect):
    url = make_source("postgresql", "CREATE TABLE t AS SELECT ARRAY[1.0, NULL] AS whole, ARRAY[1.5] AS half")
    connection = connect(url, types={"t.whole": "INTEGER[]", "t.half": "INTEGER[]"})
    assert connection.execute("SELECT whole FROM t").fetchall() == [([1, None],)]
    with pytest.raises(plait.DataError, match=r"s\.t\.half .*1\.5"):
        connection.execute("SELECT half FROM t").fetchall()


LATE = ["CREATE TABLE late (n int NOT NULL, k int)", f"INSERT INTO late SELECT n + {ROWS}, k FROM t", "ANALYZE"]
ATTACHABLE = [
    "CREATE TABLE t (n int PRIMARY KEY, k int) PARTITION BY RANGE (n)",
    f"CREATE TABLE early PARTITION OF t FOR VALUES FROM (1) TO ({ROWS + 1})",
    FILL,
    *LATE,
]
ATTACH = f"ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM ({ROWS + 1}) TO (MAXVALUE)"


def reads_of(session, cut):
    """Several reads of `t` on a snapshot that this begins."""
    since(14 if cut == "pages" else 0)
    table = describe(session, "t")
    among = Call("in_integers", (ref(table, "n"), Literal(",".join(map(str, range(2 * ROWS + 1))), "VARCHAR")))
    clauses = {"keys": {"where": (among,)}, "groups": {"group": (ref(table, "n"),)}}.get(cut, {})
    query = select(table, "n", **clauses)
    session.begin()
    reads = [query, query] if cut == "fetches" else session.split(query)
    assert len(reads) > 1
    return reads


def numbers(session, reads):
    return sorted(n for each in reads for n in rows_of(session, each)["n"].to_pylist())


@pytest.mark.parametrize("cut", ["pages", "keys", "groups", "fetches"])
def test_a_partition_attached_between_reads_is_a_change(make_source, postgresql, open_session, cut):
    since(12)
    session = open_session(url := make_source("postgresql", *ATTACHABLE))
    first, *others = reads_of(session, cut)
    rows_of(session, first)
    postgresql.execute(url.rpartition("/")[2], ATTACH)
    with pytest.raises(plait.OperationalError, match=r"partition .*refresh\(\)"):
        numbers(session, others)
    session.end()
    assert set(numbers(session, reads_of(session, cut))) == set(range(1, 2 * ROWS + 1))


@pytest.mark.parametrize("cut", ["pages", "keys", "groups", "fetches"])
def test_a_first_child_gained_between_reads_is_not_read(make_source, postgresql, open_session, cut):
    session = open_session(url := make_source("postgresql", *PLAIN, *LATE))
    first, *others = reads_of(session, cut)
    found = numbers(session, [first])
    postgresql.execute(url.rpartition("/")[2], "ALTER TABLE late INHERIT t")
    assert set(found + numbers(session, others)) == set(range(1, ROWS + 1))


def test_a_table_that_others_inherit_from_is_read_in_one_statement(make_source, open_session):
    session = open_session(make_source("postgresql", *PLAIN, *LATE, "ALTER TABLE late INHERIT t"))
    table = describe(session, "t")
    among = Call("in_integers", (ref(table, "n"), Literal(",".join(map(str, range(ROWS))), "VARCHAR")))
    session.begin()
    assert [len(session.split(select(table, "n", where=where))) for where in [(), (among,)]] == [1, 1]
    assert numbers(session, [select(table, "n")]) == list(range(1, 2 * ROWS + 1))


def test_a_partition_is_read_whole_or_not_at_all_while_it_is_detached(make_source, postgresql, open_session):
    since(14)
    url = make_source("postgresql", *ATTACHABLE, ATTACH)
    before, during = open_session(url), open_session(url)
    first, *others = reads_of(before, "pages")
    found = numbers(before, [first])
    with postgresql.connect(url.rpartition("/")[2]) as writer:
        # It waits for the reader, and so stays half done.
        writer.execute("SET lock_timeout = '200ms'")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            writer.execute("ALTER TABLE t DETACH PARTITION late CONCURRENTLY")
    assert sorted(found + numbers(before, others)) == list(range(1, 2 * ROWS + 1))
    assert numbers(during, reads_of(during, "pages")) == list(range(1, ROWS + 1))


def test_a_partition_detached_since_the_snapshot_is_a_change(make_source, postgresql, open_session):
    since(14)
    session = open_session(url := make_source("postgresql", *ATTACHABLE, ATTACH))
    reads = reads_of(session, "pages")
    session.share()
    postgresql.execute(url.rpartition("/")[2], "ALTER TABLE t DETACH PARTITION late")
    with pytest.raises(plait.OperationalError, match="partition"):
        numbers(session, reads)


def test_a_partition_attached_as_a_read_starts_is_a_change(make_source, postgresql, open_session):
    since(12)
    session = open_session(url := make_source("postgresql", *ATTACHABLE))
    first, *_ = reads_of(session, "fetches")
    session.share()
    with ThreadPoolExecutor() as pool, postgresql.connect(url.rpartition("/")[2]) as writer:
        with writer.transaction():
            # The read passes its checks, and then waits for this index.
            writer.execute("REINDEX INDEX early_pkey")
            reading = pool.submit(rows_of, session, first)
            waiting = "SELECT FROM pg_locks WHERE relation = 'early_pkey'::regclass AND NOT granted"
            wait_until(lambda: writer.execute(waiting).rowcount)
            writer.execute(ATTACH)
        with pytest.raises(plait.OperationalError, match="partition"):
            reading.result()


REFILL = "INSERT INTO {} SELECT n, 0 FROM generate_series(1, 7) AS n"
RENAME = "ALTER TABLE t RENAME TO old"
UNDER_VIEW = ["CREATE TABLE under (n int, k int)", "CREATE VIEW t AS SELECT * FROM under", FILL]


@pytest.mark.parametrize(
    ("before", "change", "rows"),
    [
        (PLAIN, ["TRUNCATE t", REFILL.format("t")], 7),
        (PLAIN, ["ALTER TABLE t ALTER k TYPE int USING k + 1"], ROWS),
        (PLAIN, [RENAME, "CREATE TABLE t (LIKE old)", REFILL.format("t")], 7),
        (PLAIN, [RENAME, "CREATE TABLE t (LIKE old)", "ALTER TABLE old INHERIT t"], ROWS),
        (
            PLAIN,
            [RENAME, "CREATE TABLE t (LIKE old) PARTITION BY RANGE (n)", "ALTER TABLE t ATTACH PARTITION old DEFAULT"],
            ROWS,
        ),
        ([*PLAIN, "CREATE TABLE next (LIKE t)"], [REFILL.format("next"), RENAME, "ALTER TABLE next RENAME TO t"], 7),
        (
            [*ATTACHABLE, "CREATE TABLE next (LIKE t)"],
            [
                REFILL.format("next"),
                "ALTER TABLE t DETACH PARTITION early",
                "ALTER TABLE t ATTACH PARTITION next DEFAULT",
            ],
            7,
        ),
        (
            [*ATTACHABLE, "CREATE TABLE rest PARTITION OF t DEFAULT"],
            ["ALTER TABLE t DETACH PARTITION early", "INSERT INTO t SELECT * FROM early"],
            ROWS,
        ),
        (
            [*UNDER_VIEW, "CREATE TABLE next (LIKE t)"],
            [REFILL.format("next"), "CREATE OR REPLACE VIEW t AS TABLE next"],
            7,
        ),
        (
            [*PLAIN, "CREATE SCHEMA next", "CREATE TABLE next.t (LIKE t)"],
            [
                "LOCK t",
                REFILL.format("next.t"),
                "ALTER SCHEMA public RENAME TO old",
                "ALTER SCHEMA next RENAME TO public",
            ],
            7,
        ),
        (PLAIN, ["LOCK t", "UPDATE t SET k = 1"], ROWS),
        (ATTACHABLE, ["TRUNCATE early", REFILL.format("early")], 7),
        (UNDER_VIEW, ["TRUNCATE under", REFILL.format("under")], 7),
    ],
)
def test_a_query_that_waits_for_a_table_to_be_replaced_reads_the_new_one(
    make_source, postgresql, connect, before, change, rows
):
    since(12 if "PARTITION" in str([before, change]) else 0)
    connection = connect(url := make_source("postgresql", *before))
    # By the third time, the checks are prepared.
    assert [connection.execute("SELECT count(k) FROM t").fetchall() for _ in range(3)] == [[(ROWS,)]] * 3
    with ThreadPoolExecutor() as pool, postgresql.connect(url.rpartition("/")[2]) as writer:
        with writer.transaction():
            for statement in change:
                writer.execute(statement)
            counting = pool.submit(lambda: connection.execute("SELECT count(k) FROM t").fetchall())
            waiting = "SELECT FROM pg_locks WHERE NOT granted"
            wait_until(lambda: writer.execute(waiting).rowcount)
        assert counting.result() == [(rows,)]


def test_an_index_that_is_newer_than_the_snapshot_is_no_change(make_source, postgresql, open_session):
    since(11)
    session = open_session(url := make_source("postgresql", *ATTACHABLE, ATTACH, "CREATE TABLE other (n int)"))
    table, other = describe(session, "t"), describe(session, "other")
    session.begin()
    rows_of(session, select(other, "n"))
    postgresql.execute(url.rpartition("/")[2], "CREATE INDEX ON early (k)")
    assert numbers(session, [select(table, "n")]) == list(range(1, 2 * ROWS + 1))


@pytest.mark.parametrize(
    ("before", "undone"),
    [(UNDER_VIEW, "CREATE OR REPLACE VIEW t AS TABLE under"), (ATTACHABLE, "ALTER TABLE t DETACH PARTITION early")],
)
def test_a_change_that_was_rolled_back_is_none(make_source, postgresql, open_session, before, undone):
    since(11 if before is ATTACHABLE else 0)
    session = open_session(url := make_source("postgresql", *before))
    postgresql.execute(url.rpartition("/")[2], f"BEGIN; {undone}; ROLLBACK")
    query = select(describe(session, "t"), "n")
    session.begin()
    assert numbers(session, [query]) == list(range(1, ROWS + 1))


def test_a_reload_of_what_a_policy_reads_is_a_change(make_source, postgresql, open_session):
    url = make_source(
        "postgresql",
        *PLAIN,
        "CREATE TABLE allowed AS SELECT 1 AS n",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON t USING (n IN (TABLE allowed))",
    )
    database = url.rpartition("/")[2]
    reader = f"reader_{database}"
    postgresql.execute(
        database, f"CREATE ROLE {reader} LOGIN PASSWORD 'secret'; GRANT SELECT ON t, allowed TO {reader}"
    )
    session = open_session(Login("postgresql", postgresql.port, reader, "secret").url(database))
    query = select(describe(session, "t"), "n")
    session.begin()
    session.share()
    postgresql.execute(database, "TRUNCATE allowed; INSERT INTO allowed VALUES (2)")
    with pytest.raises(plait.OperationalError, match="truncated"):
        numbers(session, [query])
