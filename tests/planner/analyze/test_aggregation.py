"""Early aggregates agree with DuckDB to the last digit, and fail where it does."""

import pytest

import plait

FACTS = (
    "CREATE TABLE f AS SELECT range % 40 AS k, CAST(hash(range) % 100000000000000 * 0.01 AS DECIMAL(15, 2)) AS p, "
    "CAST(9e17::BIGINT + range AS DECIMAL(38, 18)) AS wide, 2000000000 AS i FROM range(3000)",
    "CREATE VIEW v AS FROM f",
)


@pytest.fixture(scope="module")
def sources(make_source):
    return {
        "a": {"url": make_source("duckdb", *FACTS), "cost": {"megabytes_per_second": 0.01}},
        "b": make_source("duckdb", "CREATE TABLE d AS SELECT range AS k, 0 AS w FROM range(40)"),
    }


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT avg(p) FROM f",
        "SELECT avg(p) FROM f JOIN d USING (k)",
        "SELECT avg(p) FILTER (k > 1) FROM f",
        "SELECT k, avg(p) FROM f GROUP BY k ORDER BY k",
        "SELECT k, avg(p), sum(p) FROM f GROUP BY k ORDER BY k",
        "SELECT k, avg(p), count(p) FROM f GROUP BY k ORDER BY k",
        "SELECT k, (SELECT avg(p) FROM f WHERE f.k = d.k) FROM d ORDER BY k",
    ],
)
def test_an_average_has_the_same_last_digit(sources, sql):
    with plait.connect(sources=sources) as con, plait.connect(sources=sources, pushdown="copy") as copied:
        cursor = con.execute(sql)
        assert cursor.fetchall() == copied.execute(sql).fetchall()
    assert max(step.rows for step in cursor.report.steps) <= 40


def test_a_factor_whose_sum_might_overflow_is_not_summed_early(sources):
    with plait.connect(sources=sources) as con:
        assert con.execute("SELECT sum(wide * w) FROM f JOIN d USING (k)").fetchall() == [(0,)]


def test_integers_overflow_inside_a_decimal_product_too(sources):
    with plait.connect(sources=sources) as con, pytest.raises(plait.DataError, match="Overflow"):
        con.execute("SELECT sum(i * (w + 2) * 1.0) FROM f JOIN d USING (k)")


@pytest.mark.parametrize("pushdown", ["cost", "copy"])
def test_max_scan_rows_holds_for_a_view_of_unknown_size(sources, pushdown):
    limited = {"a": {**sources["a"], "max_scan_rows": 1000}}
    with plait.connect(sources=limited, pushdown=pushdown) as con, pytest.raises(plait.OperationalError, match="1,000"):
        con.execute("SELECT sum(k) FROM v")
