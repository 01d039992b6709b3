"""Set operations send keys from one side to the other, and stream their inputs."""

import pytest

import plait
from tests.federations import asked, checked, write

ROWS = 2_000_000


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite"])
def file(request, make_source, tmp_path_factory):
    rows = ", ".join(f"({n // 2}, {n % 5 or 'NULL'})" for n in range(2000))
    many = make_source(request.param, "CREATE TABLE t (id int, kind int)", f"INSERT INTO t VALUES {rows}, (NULL, 1)")
    few = "CREATE TABLE t (id int, kind int)", "INSERT INTO t VALUES (7, 4), (7, 4), (500, NULL), (NULL, 1), (-1, 1)"
    return write(tmp_path_factory.mktemp("sets"), {"many": many, "few": make_source(request.param, *few)})


def fetched(file, sql):
    checked(file, sql)
    with plait.connect(file) as con:
        return sum(step.rows for step in con.execute(sql).report.steps if step.source == "many")


@pytest.mark.parametrize(
    "sql",
    [
        "FROM few.t INTERSECT FROM many.t",
        "FROM many.t INTERSECT ALL FROM few.t",
        "FROM few.t EXCEPT FROM many.t",
        "FROM few.t EXCEPT ALL FROM many.t",
        "SELECT id FROM few.t WHERE id IS NULL INTERSECT SELECT id FROM many.t",
        "SELECT b.id FROM few.t a LEFT JOIN few.t b ON a.id = b.id AND b.id = 7 EXCEPT SELECT id FROM many.t",
    ],
)
def test_the_keys_of_one_side_cut_the_other_and_spare_its_nulls(file, sql):
    assert 0 < fetched(file, sql) < 10


@pytest.mark.parametrize(
    "sql",
    [
        "FROM many.t EXCEPT ALL FROM few.t",
        "FROM few.t UNION ALL FROM many.t",
        "FROM few.t INTERSECT (FROM many.t QUALIFY count(*) OVER (ORDER BY id, kind) < 99)",
    ],
)
def test_rows_that_decide_the_answer_are_all_fetched(file, sql):
    assert fetched(file, sql) == 2001


@pytest.fixture(scope="module")
def large(make_source):
    url = make_source("duckdb", f"CREATE TABLE t AS SELECT range AS id, repeat('x', 40) AS pad FROM range({ROWS})")
    return {"a": url, "b": url}


@pytest.mark.parametrize("other", ["a", "b"])
def test_a_union_streams_all_its_branches_and_stores_none(large, other):
    sql = f"FROM a.t WHERE id % 2 = 0 UNION ALL FROM {other}.t WHERE id % 2 = 1 UNION ALL FROM b.t WHERE id > 10"
    with plait.connect(sources=large, timeout=60) as con:
        assert len(con.explain(sql)._steps[-1].streamed) == 3
        assert sum(map(len, con.execute(sql).fetch_record_batch())) == 2 * ROWS - 11


def test_a_met_limit_stops_every_branch(large):
    with plait.connect(sources=large, pushdown="largest") as con:
        cursor = con.execute("FROM (FROM a.t UNION ALL FROM b.t) WHERE TRY(id % 2 = 0) LIMIT 3")
        assert len(cursor.fetchall()) == 3 and "LIMIT" not in str(asked(cursor))
        assert all(step.rows < ROWS for step in cursor.report.steps)
