import pytest

import plait


@pytest.fixture(scope="module")
def con(make_source):
    """SQLite keeps no statistics unless it is asked to."""
    rows = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 10000) SELECT n, n % 10 FROM s"
    url = make_source("sqlite", "CREATE TABLE t (id INTEGER, kind INTEGER)", f"INSERT INTO t {rows}")
    with plait.connect(sources={"s": url}) as connection:
        yield connection


@pytest.mark.parametrize(
    ("condition", "least", "most"),
    [("true", 10_000, 10_000), ("kind = 3", 900, 1100), ("kind = 77", 0, 10), ("id > 5000", 1000, 10_000)],
)
def test_a_sample_stands_in_for_statistics(con, condition, least, most):
    assert least <= con.explain(f"FROM t WHERE {condition}").cost.rows <= most
