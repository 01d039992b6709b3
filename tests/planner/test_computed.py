"""Values that a source computes, and the odd rows that it leaves to Plait."""

import pytest

from testbed.tables import Table
from tests.sources.comparing import twins

KELVIN = "\N{KELVIN SIGN}"
NAMES = ["kim", "KIM", "Kim", f"{KELVIN}im", f"{KELVIN}im", "Øl", "øl", "ØL", "bo", "BO", "", None]
COPIES = 20


@pytest.fixture(scope="module", params=["postgresql", "mariadb"])
def source(request, make_source):
    rows = [(i, i % 3, NAMES[i % len(NAMES)], f"{i % 7} and a long text") for i in range(len(NAMES) * COPIES)]
    columns = {"id": "int", "team": "int", "name": "varchar(20)", "body": "varchar(200)"}
    people = Table("people", columns, rows, "id", nullable=["name"])
    with twins(make_source(request.param, people)) as both:
        for each in (both.pushing, both.copying):
            each.execute("CREATE TEMP TABLE wanted AS SELECT unnest([0, 2, 2, 9]) AS team, unnest(['0', '1']) AS code")
        yield both


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT lower(name), count(*), sum(id) FROM people GROUP BY 1",
        "SELECT DISTINCT upper(name) FROM people",
        "SELECT lower(coalesce(name, 'Ø')), count(*) FROM people GROUP BY 1",
        "SELECT reverse(lower(name)), count(*) FROM people GROUP BY 1 HAVING reverse(lower(name)) <> 'ob'",
        "SELECT team, min(lower(name)), max(upper(name)), count(nullif(lower(name), 'øl')) FROM people GROUP BY 1",
        "SELECT sum(strpos(lower(name), 'i')), avg(strpos(upper(name), 'L')) FROM people",
        "SELECT count(*), max(lower(name)) FROM people WHERE id < 0",
        "SELECT count(*) FROM people WHERE lower(name) > 'c'",
        "SELECT lower(name), team, count(*) FROM people GROUP BY ROLLUP (1, 2)",
        "SELECT w.team, min(lower(p.name)), count(p.id) FROM wanted w LEFT JOIN people p USING (team) GROUP BY 1",
        "SELECT w.code, lower(p.name), count(*) FROM wanted w JOIN people p USING (team) GROUP BY ALL",
    ],
)
def test_a_source_groups_the_ordinary_rows_and_plait_the_odd_ones(source, sql):
    assert "GROUP BY" in source.sent(sql)
    assert sum(step.rows for step in source.fetched) <= 3 * len(NAMES)


def test_a_source_neither_sorts_nor_cuts_by_a_value_that_may_be_odd(source):
    assert "LIMIT" not in source.sent("SELECT lower(name) FROM people ORDER BY 1 DESC LIMIT 3")
    assert "HAVING" not in source.sent("SELECT lower(name) FROM people GROUP BY 1 HAVING count(*) > 70")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, left(body, 3) FROM people",
        "SELECT id, reverse(left(body, 3)) FROM people ORDER BY left(body, 3), id",
        "SELECT left(body, 1), median(id) FROM people GROUP BY 1",
        "SELECT w.team, left(p.body, 3) FROM wanted w LEFT JOIN people p ON p.id = w.team * 100",
        "SELECT w.team, p.id FROM wanted w JOIN people p ON left(p.body, 1) = w.code",
    ],
)
def test_only_the_piece_of_a_text_travels(source, sql):
    assert "substring(" in source.sent(sql).partition(" FROM ")[0]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT left(body, 3), reverse(body) FROM people",
        "SELECT left(body, 3), median(id) FROM people GROUP BY body",
        "SELECT w.team, left(coalesce(p.body, 'none'), 3) FROM wanted w LEFT JOIN people p ON p.id = w.team * 100",
    ],
)
def test_no_piece_is_computed_of_a_column_that_is_needed_whole(source, sql):
    assert "substring(" not in source.sent(sql)


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite", "mongodb"])
def visits(request, make_source):
    moment = "TIMESTAMP" if request.param == "mariadb" else "TIMESTAMPTZ"
    kinds = [("kim", "2024-03-01 12:00:00+00"), ("Øl", "2024-04-01 12:00:00+00"), (None, None)]
    columns = {"id": "INTEGER", "name": "VARCHAR(20)", "seen": moment}
    table = Table("visits", columns, [(i, *kinds[i % 3]) for i in range(3 * COPIES)], "id", nullable=["name", "seen"])
    with twins(make_source(request.param, table), timezone="Europe/Oslo") as both:
        yield both


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("date_diff('month', TIMESTAMPTZ '1970-01-01', seen) % 2 = 0", COPIES),
        ("date_diff('day', seen, TIMESTAMPTZ 'infinity') > 0", 0),
        ("upper(coalesce(name, 'ø')) < name", 2 * COPIES),
    ],
)
def test_a_row_with_null_that_is_sent_for_being_odd_does_not_meet_the_condition(visits, condition, count):
    assert visits.pushing.execute(f"SELECT count(*) FROM visits WHERE {condition}").fetchall() == [(count,)]
    visits.sent(f"SELECT id FROM visits WHERE {condition}")
