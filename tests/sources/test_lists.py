"""The functions of lists, at the sources that have lists."""

import datetime
import uuid

import pytest

import plait
from tests.sources.comparing import twins

ROWS = [
    (0, [], [], 1),
    (1, [1, 2], ["a", "b "], 2),
    (2, [2, None], ["A", None], 1),
    (3, [None], [None], None),
    (4, None, None, 1),
    (5, [1], ["a"], None),
    (6, [], ["a"], None),
]
KEY = uuid.UUID(int=7)


def array(items):
    return "NULL" if items is None else "'{" + ",".join("NULL" if it is None else f'"{it}"' for it in items) + "}'"


@pytest.fixture(scope="module", params=["postgresql", "mongodb", "duckdb"])
def source(request, make_source):
    if request.param == "mongodb":
        url = request.getfixturevalue("make_mongodb")(
            t=[dict(zip(["id", "ns", "ts", "n"], row, strict=True)) for row in ROWS]
        )
    else:
        spelled = array if request.param == "postgresql" else lambda items: repr(items).replace("None", "NULL")
        rows = ", ".join(f"({at}, {spelled(ns)}, {spelled(ts)}, {n or 'NULL'})" for at, ns, ts, n in ROWS)
        url = make_source(
            request.param, "CREATE TABLE t (id INT, ns INT[], ts TEXT[], n INT)", f"INSERT INTO t VALUES {rows}"
        )
    with twins(url) as compared:
        yield compared


@pytest.mark.parametrize(
    "test",
    [
        "list_contains(ns, 1)",
        "list_contains(ts, 'a')",
        "'b' IN ts",
        "list_contains(ns, n)",
        "1 = ANY(ns)",
        "n = ANY(ns)",
        "'a' = ANY(ts) OR id = 0",
        "2 <> ALL(ns)",
        "id = ANY([1, 4])",
        "n = ANY(ARRAY[2, 3.5])",
        "len(ns) = 1",
        "array_length(ts) > list_count(ts)",
    ],
)
@pytest.mark.parametrize("negation", ["", "NOT"])
def test_a_condition_is_exact(source, test, negation):
    assert source.rows_fetched(f"SELECT id FROM s.t WHERE {negation} ({test})") == len(
        source.copying.execute(f"SELECT id FROM s.t WHERE {negation} ({test})").fetchall()
    )


def test_an_empty_list_does_not_contain_null(source):
    sql = "SELECT a.id FROM s.t a LEFT JOIN s.t b ON b.id = a.id + 10 WHERE NOT list_contains(a.ns, b.n) ORDER BY 1"
    assert source.pushing.execute(sql).fetchall() == [(0,), (6,)]


def test_any_keeps_its_nulls_where_they_can_be_seen(source):
    source.sent("SELECT id, 1 = ANY(ns), (n = ANY(ns)) IS NULL FROM s.t WHERE (2 = ANY(ns)) IS NOT NULL")
    source.sent("SELECT id FROM s.t WHERE NOT id = ANY([1, NULL]) OR 1 < ANY(ns) OR list_contains(ns, 4294967297)")
    source.sent("SELECT id FROM s.t WHERE NOT list_contains(ns, 1.4) AND 1 = ANY(SELECT unnest(ns) LIMIT 1)")
    assert source.rows_fetched("SELECT count(*) FILTER (2 = ANY(ns)), max(len(ts)) FROM s.t") == 1
    assert source.rows_fetched("SELECT id FROM s.t WHERE id = ANY(?)", [[1, 2, 9]]) == 2


def test_postgresqls_kinds_of_array(make_source):
    url = make_source(
        "postgresql",
        "CREATE TYPE mood AS ENUM ('a', 'b')",
        "CREATE TABLE t (v varchar(2)[], c char(3)[], e mood[], u uuid[], d date[], s smallint[])",
        "CREATE TABLE u AS SELECT ARRAY[[1], [2]] AS cube",
        f"INSERT INTO t VALUES ('{{a}}', '{{a}}', '{{a}}', '{{{KEY}}}', '{{2020-01-01}}', '{{1}}')",
        "INSERT INTO t VALUES ('{b}', '{b}', '{b}', '{}', '{infinity}', '{2}')",
    )
    with twins(url) as source:
        for column, value in zip("vceuds", ["a", "a", "a", KEY, datetime.date(2020, 1, 1), 1], strict=True):
            assert source.rows_fetched(f"SELECT s FROM s.t WHERE list_contains({column}, ?)", [value]) == 1
        for column in "vce":
            assert source.rows_fetched(f"SELECT s FROM s.t WHERE 'a  ' IN {column}") == 0
        with pytest.raises(plait.DataError, match=r"s\.u\.cube is declared INTEGER\[\] but holds"):
            source.pushing.execute("SELECT count(*) FROM s.u WHERE len(cube) = 2").fetchall()
