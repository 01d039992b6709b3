"""Keys that pass through a cast find every spelling of a value, also in a plan that is kept for other values."""

import uuid

import pytest

import plait
from testbed.tables import Table

ID = uuid.UUID("0cc175b9-c0f1-b6a8-31c3-99e269772661")
SPELLINGS = [(str(ID), "42"), (str(ID).upper(), "042"), (f"{{{ID}}}", " 42"), (ID.hex, "41.6")]
OTHERS = [(str(uuid.UUID(int=n)), str(n)) for n in range(100, 2100)]
LINK = {"megabytes_per_second": 0.01}


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite", "duckdb"])
def con(request, make_source):
    rows = [(place, *texts) for place, texts in enumerate(SPELLINGS + OTHERS)]
    texts = Table("texts", {"id": "INTEGER", "u": "VARCHAR(40)", "n": "VARCHAR(9)"}, rows, key="id")
    typed = f"CREATE TABLE typed AS SELECT '{ID}'::UUID AS u, 42 AS n, '0' AS zero"
    sources = {"s": {"url": make_source(request.param, texts), "cost": LINK}, "d": make_source("duckdb", typed)}
    with plait.connect(sources=sources) as connection:
        yield connection


def found(con, sql, parameters=None):
    """The ids in the answer. Only a few rows of the texts may have been fetched."""
    cursor = con.execute(sql, parameters)
    ids = sorted(row[0] for row in cursor.fetchall())
    assert sum(step.rows for step in cursor.report.steps if step.source == "s") <= 25
    return ids


@pytest.mark.parametrize(
    ("on", "ids"),
    [
        ("x.u::UUID = t.u", [0, 1, 2, 3]),
        ("x.u = t.u", [0, 1, 2, 3]),
        ("x.u = t.u::VARCHAR", [0]),
        ("x.n::INTEGER = t.n", [0, 1, 2, 3]),
        ("x.n = t.n", [0, 1, 2, 3]),
        ("x.n = t.n::VARCHAR", [0]),
        ("lower(x.u) = t.u::VARCHAR", [0, 1]),
    ],
)
def test_a_text_is_found_in_each_spelling_that_duckdb_accepts(con, on, ids):
    assert found(con, f"SELECT x.id FROM s.texts x JOIN d.typed t ON {on}") == ids


def test_a_text_that_is_not_how_a_number_is_printed_finds_no_row(con):
    assert found(con, "SELECT x.id FROM s.texts x JOIN d.typed t ON x.id::VARCHAR = t.zero || t.n") == []


def test_a_kept_plan_fills_in_the_values_of_an_expression_that_gets_keys(con):
    sql = "SELECT x.id FROM s.texts x JOIN d.typed t ON CASE WHEN x.n = ? THEN '0' ELSE x.n END = t.zero"
    assert [found(con, sql, [text]) for text in ("100", "101", "042")] == [[4], [5], [1]]


def test_keys_are_not_sent_for_a_cast_that_a_local_condition_guards(make_source):
    texts = "CREATE TABLE t AS SELECT range AS id, if(range % 2 = 0, '', 'x') || range AS n FROM range(2000)"
    sources = {"s": {"url": make_source("duckdb", texts), "cost": LINK}}
    with plait.connect(sources=sources) as con:
        sql = "SELECT id FROM s.t JOIN (VALUES (4)) v(k) ON n::INTEGER = k WHERE TRY(n::INTEGER) IS NOT NULL"
        assert con.execute(sql).fetchall() == [(4,)]
