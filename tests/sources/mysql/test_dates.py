"""Only a date that is all zeros is NULL. Any other that the calendar lacks is an error, whichever plan runs."""

import datetime

import pytest

import plait

QUERIES = [
    "FROM {t}",
    "SELECT count(born) FROM {t}",
    "SELECT min(born), max(born) FROM {t}",
    "SELECT born, count(*) FROM {t} GROUP BY born",
    "SELECT year(born), count(*) FROM {t} GROUP BY 1",
    "SELECT count(*) FROM {t} WHERE born IS NULL",
    "SELECT avg(date_diff('day', born, DATE '2000-01-01')), count(*) FILTER (born IS NULL) FROM {t}",
    "SELECT date_trunc('month', born), dayofweek(born), count(*) FROM {t} GROUP BY ALL",
    "SELECT id FROM {t} WHERE born < DATE '1990-01-01'",
    "SELECT id FROM {t} WHERE month(born) = 5",
    "SELECT id FROM {t} ORDER BY born DESC LIMIT 1",
    "SELECT count(*) FROM {t} a JOIN {t} b USING (born)",
    "SELECT a.born FROM {t} a JOIN {t} b USING (id) ORDER BY a.id + b.id LIMIT 4",
    "SELECT a.id + b.id, count(DISTINCT a.born) FROM {t} a JOIN {t} b USING (id) GROUP BY 1",
]


def people(make_source, kind, type_, value, index=""):
    return make_source(
        kind,
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        f"CREATE TABLE t (id INT, other DATE, born {type_}{index})",
        f"INSERT INTO t VALUES (1, 0, '1980-05-17'), (2, 0, '{value}'), (3, 0, 0), (4, 0, NULL)",
        "CREATE VIEW v AS SELECT * FROM t",
    )


@pytest.mark.parametrize(
    ("type_", "value", "name"),
    [
        ("DATE", "1980-05-00", "t"),
        ("DATE", "1980-00-00", "v"),
        ("DATE", "0000-05-17", "t"),
        ("DATE", "1981-02-29", "v"),
        ("DATETIME", "1980-05-00 10:00:00", "v"),
        ("DATETIME", "1980-02-31 10:00:00", "t"),
        ("DATETIME(1)", "0000-00-00 00:00:00.5", "t"),
    ],
)
def test_a_day_that_does_not_exist_names_its_override(make_source, connect, kind, type_, value, name):
    url = people(make_source, kind, type_, value)
    for con, queries in ((connect(url), QUERIES), (connect(url, "copy"), QUERIES[:1])):
        for query in queries:
            with pytest.raises(plait.DataError, match=rf"'{value}'.* types = {{ \"{name}.born\" = \"VARCHAR\" }}"):
                con.execute(query.format(t=name)).fetchall()
    assert connect(url).execute(f"SELECT count(other), sum(id) FROM {name}").fetchall() == [(0, 10)]
    as_text = connect(url, types={f"{name}.born": "VARCHAR"})
    assert as_text.execute(f"SELECT id FROM {name} WHERE born = ?", [value]).fetchall() == [(2,)]


@pytest.mark.parametrize("type_", ["DATE", "DATETIME"])
@pytest.mark.parametrize(
    ("value", "index", "bound"),
    [
        ("1980-05-00", ", KEY (born)", "1980-05-10"),
        ("1980-00-00", ", KEY (born)", "1980-05-10"),
        ("1980-05-00", "", "2000-01-01"),
    ],
)
def test_a_bound_does_not_skip_a_partly_known_date(make_source, connect, kind, type_, value, index, bound):
    con = connect(people(make_source, kind, type_, value, index))
    with pytest.raises(plait.DataError, match=value):
        con.execute(f"SELECT count(*) FROM t WHERE born >= DATE '{bound}'").fetchall()


def test_zeros_are_null_and_leap_days_exist(make_source, under_each_plan, kind):
    for con in under_each_plan(people(make_source, kind, "DATE", "1980-02-29", ", KEY (born)")):
        for name in "tv":
            summary = con.execute(f"SELECT count(born), min(born), count(*) FILTER (born IS NULL) FROM {name}")
            assert summary.fetchall() == [(2, datetime.date(1980, 2, 29), 2)]
            days = con.execute(f"SELECT avg(born - DATE '1980-02-29'), max(date_trunc('year', born)) FROM {name}")
            assert days.fetchall() == [(39, datetime.datetime(1980, 1, 1))]
            assert con.execute(f"SELECT id FROM {name} WHERE born > DATE '1980-03-01'").fetchall() == [(1,)]


def test_an_overflow_in_a_view_is_not_blamed_on_a_date(make_source, connect, kind):
    url = make_source(
        kind,
        "CREATE TABLE t AS SELECT 1 AS n, DATE '2020-01-01' AS d",
        "CREATE VIEW v AS SELECT d FROM t WHERE exp(999 * n) > 1",
    )
    with pytest.raises(plait.DataError, match="out of range"):
        connect(url).execute("SELECT max(d) FROM v").fetchall()
