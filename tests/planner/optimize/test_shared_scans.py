"""Aggregates whose conditions exclude each other are grouped by the condition, if there are many of them."""

import pytest

import plait

_TABLE = "CREATE TABLE sale (id int PRIMARY KEY, size int, cents int)"
ROWS = {
    "postgresql": "SELECT n, nullif(n % 9, 8), nullif(n % 101, 0) FROM generate_series(1, 20000) n",
    "mariadb": "SELECT seq, nullif(seq % 9, 8), nullif(seq % 101, 0) FROM seq_1_to_20000",
}
AGGREGATES = "count(*), count(cents), avg(cents), min(cents), max(cents), min(id), max(id), sum(id)"
FAST = {"startup_ms": 1, "megabytes_per_second": 1000}


@pytest.fixture(scope="module", params=ROWS)
def url(request, make_source):
    analyze = "ANALYZE" if request.param == "postgresql" else "ANALYZE TABLE sale"
    return make_source(request.param, _TABLE, f"INSERT INTO sale {ROWS[request.param]}", analyze)


def statements(url, *runs, aggregates=AGGREGATES):
    """Runs a dashboard for each list of conditions, checks its answer, and gives the statements of the last."""
    with (
        plait.connect(sources={"s": {"url": url, "cost": FAST}}) as con,
        plait.connect(sources={"s": url}, pushdown="copy") as copying,
    ):
        for conditions in runs:
            sql = "SELECT * FROM " + ", ".join(f"(SELECT {aggregates} FROM sale WHERE {each})" for each in conditions)
            cursor = con.execute(sql)
            assert cursor.fetchall() == copying.execute(sql).fetchall()
    return [step.query for step in cursor.report.steps if step.source]


def has_buckets(sent):
    return any("GROUP BY CASE" in each for each in sent)


def test_one_statement_has_a_group_for_each_condition_that_has_rows(url):
    sent = statements(url, ["size < 2", "size BETWEEN 2 AND 5", "size > 50", "size IS NULL"])
    assert len(sent) == 1 and has_buckets(sent)


def test_a_kept_plan_does_not_serve_values_that_make_the_conditions_overlap(url):
    apart, overlapping = (
        ["size < 2", "size BETWEEN 3 AND 5", "size > 6"],
        ["size < 4", "size BETWEEN 3 AND 5", "size > 6"],
    )
    assert has_buckets(statements(url, apart))
    assert not has_buckets(statements(url, apart, overlapping))


def test_an_argument_is_not_computed_on_the_rows_of_another_condition(url):
    conditions = ["size < 2", "size BETWEEN 3 AND 5", "size > 6"]
    assert not has_buckets(statements(url, conditions, aggregates=f"{AGGREGATES}, sum(cents * size)"))
