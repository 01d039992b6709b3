"""A LIMIT over a join ends the largest fetch early, where that cannot change the answer."""

import pytest

import plait

ROWS = 3_000_000


@pytest.fixture(scope="module")
def sources(make_source):
    big = make_source(
        "duckdb",
        f"CREATE TABLE fact AS SELECT range AS id, range % 100 AS kind, repeat('x', 40) AS pad FROM range({ROWS})",
        "CREATE TABLE area AS SELECT range AS id, 'area ' || range AS name FROM range(10)",
    )
    small = make_source("duckdb", "CREATE TABLE kind AS SELECT range AS id, range % 10 AS area FROM range(100)")
    return {"big": {"url": big, "max_connections": 1}, "small": small}


def run(sources, sql):
    with plait.connect(sources=sources) as con:
        cursor = con.execute(sql)
        return cursor.fetchall(), max(step.rows for step in cursor.report.steps if step.source)


@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN"])
def test_a_met_limit_stops_the_fetch_that_feeds_a_join(sources, join):
    rows, fetched = run(
        sources,
        f"SELECT f.id, pad, name FROM fact f {join} kind k ON k.id = kind {join} area a ON a.id = k.area "
        "WHERE reverse(f.id::VARCHAR) LIKE '7%' LIMIT 5",
    )
    assert [name for _, _, name in rows] == ["area 7"] * 5
    assert fetched < ROWS / 2


def test_the_stream_leads_wherever_it_was_written(sources):
    rows, fetched = run(
        sources, "SELECT f.id, pad, name FROM area a, kind k, fact f WHERE a.id = area AND k.id = kind LIMIT 5"
    )
    assert [name == f"area {id_ % 10}" for id_, _, name in rows] == [True] * 5
    assert fetched < ROWS / 2


def test_a_sort_needs_every_row(sources):
    rows, fetched = run(sources, "SELECT f.id FROM fact f JOIN kind k ON k.id = kind ORDER BY f.id + area DESC LIMIT 1")
    assert (rows, fetched) == ([(ROWS - 1,)], ROWS)


def test_an_input_that_is_read_twice_is_no_stream(sources):
    unjoined = {"big": {**sources["big"], "forbid": ["join", "key_filter"]}}
    rows, fetched = run(unjoined, f"SELECT a.id, b.id FROM fact a JOIN fact b ON a.id = b.id + {ROWS - 1} LIMIT 5")
    assert (rows, fetched) == ([(ROWS - 1, 0)], ROWS)
