"""Whole queries on the less common types: what the source is asked, and the values that it may not pass over."""

import re
import uuid

import bson
import pytest

import plait
from testbed.programs import is_older
from tests.sources.stored_types import UUIDS

ENUM = [
    "CREATE TYPE plan AS ENUM ('free', 'pro', 'gold')",
    "CREATE TABLE t AS SELECT n AS id, CASE n WHEN 7 THEN 'gold' ELSE 'free' END::plan FROM generate_series(1, 999) n",
    "CREATE INDEX ON t (plan)",
    "ANALYZE",
]


def fetched(connect, url, query, **keys):
    """The rows, which must be those of a copy, and the report of the one fetch."""
    cursor, copied = connect(url, **keys).execute(query), connect(url, "copy", **keys).execute(query)
    rows = cursor.fetchall()
    assert (rows, cursor.description) == (copied.fetchall(), copied.description)
    (step,) = (each for each in cursor.report.steps if each.source)
    return rows, step


def server_plan(server, url, step):
    with server.connect(url.rpartition("/")[2]) as connection:
        (cursor := connection.cursor()).execute(f"EXPLAIN {step.query}")
        return str(cursor.fetchall())


def test_an_enum_keeps_its_index_for_its_own_labels(make_source, postgresql, connect):
    url = make_source("postgresql", *ENUM)
    rows, step = fetched(connect, url, "SELECT id FROM t WHERE plan IN ('gold', 'pro')")
    assert rows == [(7,)] and "t_plan_idx" in server_plan(postgresql, url, step)
    assert fetched(connect, url, "SELECT id FROM t WHERE plan IN ('gold', 'GOLD')")[0] == [(7,)]


def test_an_enum_may_change_its_labels(make_source, postgresql, connect):
    connection = connect(url := make_source("postgresql", *ENUM))
    query = "SELECT id FROM t WHERE plan = ?"
    assert connection.execute(query, ["gold"]).fetchall() == [(7,)]
    postgresql.execute(url.rpartition("/")[2], "UPDATE pg_enum SET enumlabel = 'best' WHERE enumlabel = 'gold'")
    assert [connection.execute(query, [label]).fetchall() for label in ("best", "gold")] == [[(7,)], []]


def test_citext_keeps_its_index_but_not_its_blindness(make_source, postgresql_12, connect):
    rows = (
        "SELECT n AS id, (CASE n % 2 WHEN 0 THEN 'k' ELSE 'K' END || n / 2)::citext AS s FROM generate_series(1, 999) n"
    )
    url = make_source("postgresql_12", "CREATE EXTENSION citext", f"CREATE TABLE t AS {rows}", "CREATE INDEX ON t (s)")
    rows, step = fetched(connect, url, "SELECT id FROM t WHERE s = 'K3'")
    assert (rows, step.rows) == ([(7,)], 1) and "t_s_idx" in server_plan(postgresql_12, url, step)


def test_equal_intervals_join_and_group_together(make_source, connect):
    spans = "(1, interval '1 month'), (2, '30 days'), (3, '720 hours'), (4, '1 month -1 day'), (5, '29 days')"
    url = make_source("postgresql", f"CREATE TABLE t AS SELECT * FROM (VALUES {spans}) AS v(id, span)")
    for query, expected in {
        "SELECT sum(id) FROM t GROUP BY span ORDER BY 1": [(6,), (9,)],
        "SELECT count(*) FROM t x JOIN t y USING (span)": [(13,)],
        "SELECT id FROM t WHERE span = '696 hours' ORDER BY 1": [(4,), (5,)],
    }.items():
        rows, step = fetched(connect, url, query)
        assert (rows, step.rows) == (expected, len(expected))


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
@pytest.mark.parametrize(
    ("condition", "ids"),
    [("r = 0.1", [1]), ("r = 1e-1", []), ("r > 1e-1", [1, 2]), ("r = 16777217", [2]), ("r IN (0.1, 1e0)", [])],
)
def test_a_real_is_compared_in_the_type_that_duckdb_chooses(shared, connect, kind, condition, ids):
    url = shared(kind, "CREATE TABLE t (id int, r float(24)); INSERT INTO t VALUES (1, 0.1), (2, 16777216), (3, 0)")
    rows, step = fetched(connect, url, f"SELECT id FROM t WHERE {condition} ORDER BY id")
    assert (rows, step.rows) == ([(each,) for each in ids], len(ids))
    assert fetched(connect, url, "SELECT id FROM t WHERE r / 3 = 0.1::FLOAT / 3")[0] == [(1,)]
    assert fetched(connect, url, "SELECT sum(r), avg(r) FROM t")[1].rows == 1


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
@pytest.mark.parametrize("duration", ["24:00:00.5", "-00:00:00.5", "100:00:00.0"])
def test_a_duration_fails_where_the_source_computes_with_it(make_source, connect, kind, duration):
    url = make_source(kind, "CREATE TABLE t (v time(1))", f"INSERT INTO t VALUES ('10:00'), (NULL), ('{duration}')")
    with pytest.raises(plait.DataError, match=f"holds '{duration}'.*INTERVAL"):
        connect(url).execute("SELECT count(*) FROM t WHERE v > '09:00'").fetchall()


@pytest.mark.parametrize(
    ("kind", "declared"), [("mariadb", "uuid"), ("mariadb", "binary(16)"), ("mysql", "binary(16)")]
)
def test_a_uuid_is_looked_up_in_its_index(request, make_source, connect, kind, declared):
    if declared == "uuid" and is_older(kind, "10.7"):
        pytest.skip("The server has no such type.")
    rows = ", ".join(f"(X'{each.replace('-', '')}', {place})" for place, each in enumerate(UUIDS))
    url = make_source(kind, f"CREATE TABLE t (u {declared}, n int, KEY served (u))", f"INSERT INTO t VALUES {rows}")
    keys = {} if declared == "uuid" else {"types": {"t.u": "UUID"}}
    rows, step = fetched(connect, url, f"SELECT n FROM t WHERE u = '{{{UUIDS[5].upper()}}}'", **keys)
    assert (rows, step.rows) == ([(5,)], 1)
    assert re.search("'ref'|Index lookup", server_plan(request.getfixturevalue(kind), url, step))
    rows, step = fetched(connect, url, "SELECT u, count(*) FROM t GROUP BY u ORDER BY u DESC LIMIT 2", **keys)
    assert (rows, step.rows) == ([(uuid.UUID(each), 1) for each in UUIDS[:-3:-1]], 2)


def test_other_binary_data_is_not_taken_for_a_uuid(make_mongodb, connect):
    known = uuid.UUID(UUIDS[5])
    url = make_mongodb(t=[{"u": bson.Binary.from_uuid(known)}, {"u": bson.Binary(known.bytes, 3)}])
    with pytest.raises(plait.DataError, match=r"t\.u"):
        connect(url, types={"t.u": "UUID"}).execute("SELECT max(u) FROM t").fetchall()
