"""UUIDs as keys, which travel from one source to another."""

import pytest

import plait

ROWS = 30_000
KEY = "md5(n::text)::uuid"


@pytest.fixture(scope="module")
def sources(make_source):
    filling = f"CREATE TABLE t AS SELECT n, {KEY} AS id FROM generate_series(1, {ROWS}) AS s(n)"
    return {
        "pg": make_source("postgresql", filling, "CREATE INDEX ON t (id)", "ANALYZE"),
        "duck": make_source("duckdb", filling),
    }


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize("target", ["pg", "duck"])
def test_only_the_rows_with_the_keys_are_fetched(sources, target, count):
    with plait.connect(sources=sources) as connection:
        connection.execute(f"CREATE TEMP TABLE k AS SELECT {KEY} AS id FROM range(1, {count + 1}) AS s(n)")
        cursor = connection.execute(f"SELECT t.n FROM k JOIN {target}.t USING (id) ORDER BY 1")
        assert cursor.fetchall() == [(n,) for n in range(1, count + 1)]
        assert [step.rows for step in cursor.report.steps if step.source == target] == [count]
