import re

import pytest

import plait


@pytest.fixture(scope="module")
def con(make_source):
    rows = "INSERT INTO t VALUES (1, 1), (2, 1), (3, NULL)"
    sources = {name: make_source("sqlite", "CREATE TABLE t (k INT, v INT)", rows) for name in "abc"}
    with plait.connect(sources=sources) as connection:
        yield connection


@pytest.mark.parametrize(
    ("tables", "written", "rows"),
    [
        ("a.t a, b.t b WHERE a.k = b.v", "a INNER JOIN b ON a.k = b.v", 2),
        ("a.t a, b.t b WHERE a.k < b.k", "a INNER JOIN b ON a.k < b.k", 3),
        ("a.t a, b.t b", "a CROSS JOIN b", 9),
        (
            "a.t a, b.t b, c.t c WHERE a.k = c.k AND b.k = c.v",
            "a INNER JOIN c ON a.k = c.k INNER JOIN b ON b.k = c.v",
            2,
        ),
        ("a.t a, b.t b, c.t c WHERE a.k + b.k = c.k", "a CROSS JOIN b INNER JOIN c ON a.k + b.k = c.k", 3),
        (
            "a.t a LEFT JOIN (b.t b JOIN c.t c ON b.k = c.v) ON a.k = b.k",
            "a LEFT JOIN b INNER JOIN c ON b.k = c.v ON a.k = b.k",
            4,
        ),
        (
            "a.t a LEFT JOIN b.t b ON a.k = b.v WHERE a.k = coalesce(b.k, 3)",
            "a LEFT JOIN b ON a.k = b.v WHERE a.k = COALESCEb.k, 3",
            2,
        ),
        ("a.t a, b.t b WHERE a.k + b.k + random() > 6", "a CROSS JOIN b WHERE a.k + b.k + random > 6", 1),
    ],
)
def test_a_condition_between_inner_joined_tables_stands_in_on(con, tables, written, rows):
    cursor = con.execute(f"SELECT a.k FROM {tables}")
    assert len(cursor.fetchall()) == rows
    last = con.explain(f"SELECT a.k FROM {tables}").to_dict()["steps"][-1]["query"]
    assert re.sub(r"[()]|step_\d+ AS ", "", last.partition(" FROM ")[2]) == written


def test_an_unread_column_is_dropped_through_a_chain_of_subqueries(con):
    chain = ", ".join(f"c{n + 1} AS (SELECT k, v FROM c{n} ORDER BY k LIMIT {9 - n})" for n in range(5))
    sql = f"WITH c0 AS (FROM a.t), {chain} SELECT c5.k FROM c5, b.t b WHERE c5.k = b.k ORDER BY 1"
    assert con.execute(sql).fetchall() == [(1,), (2,), (3,)]
    fetches = [step["query"] for step in con.explain(sql).to_dict()["steps"] if step["source"] == "a"]
    assert fetches and not any('"v"' in each for each in fetches)
