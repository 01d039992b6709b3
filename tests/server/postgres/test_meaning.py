"""PostgreSQL's SQL means through the server what it means on PostgreSQL, and sources still do the work."""

import datetime
import decimal
import random
from pathlib import Path

import psycopg
import pytest

from plait.server.postgres.rewriting import _RULES

SAMPLE = r"""
    CREATE TABLE sample (
        id int PRIMARY KEY, n int, big bigint, price numeric(9, 2), x float8, s text, b bool, d date, t timestamp,
        z timestamptz, span interval, tags text[], doc jsonb
    );
    INSERT INTO sample VALUES
        (1, 7, 1234567890, 10.50, 2.5, 'a_b%', true, '2024-02-29', '2024-02-29 13:04:05.678901',
         '2024-03-31 22:30:00.5+00', '1 month 2 days 03:00:00', '{a,"b c",NULL}',
         '{"a": 1, "o": {"k": "v"}, "l": [1, 2], "$x": "y"}'),
        (2, -7, -20000, -0.25, -3.5, E'one\ntwo \\', false, '2000-01-02', '2000-12-31 00:00:00',
         '1999-12-31 23:30:00+00', '-1 day 02:00:00', '{}', '{"a": "text", "l": []}'),
        (3, 2, 5, 100, 1, 'Éva', true, '2021-01-03', '1969-07-20 20:17:40.25', '2021-10-31 00:30:00+00', '14 months',
         '{x}', '{}'),
        (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
"""
LINES = [it for it in Path(__file__).with_name("expressions.sql").read_text().splitlines() if it and it[:2] != "--"]
OPTIONS = {"autocommit": True, "options": "-c TimeZone=Europe/Oslo", "prepare_threshold": None}


@pytest.fixture(scope="module")
def source(make_source):
    return make_source("postgresql", SAMPLE)


@pytest.fixture(scope="module")
def postgres(source):
    with psycopg.connect(source, **OPTIONS) as connection:
        yield connection


@pytest.fixture(scope="module")
def session(serve, source, make_source):
    people = "CREATE TABLE People (PersonId INTEGER, FullName TEXT)", "INSERT INTO People VALUES (7, 'Ann')"
    served = serve(sources={"db": source, "Office": make_source("sqlite", *people)})
    with psycopg.connect(served.url, **OPTIONS) as connection:
        yield connection


def comparable(value):
    """A quotient has 16 places here, and at least 16 digits in PostgreSQL. An integer never passes for a fraction."""
    if isinstance(value, float | decimal.Decimal):
        return f"{float(value) + 0:.13g}"
    return [*map(comparable, value)] if isinstance(value, list | tuple) else value


def answer(connection, sql, parameters=None):
    cursor = connection.execute(sql, parameters)
    names, rows = [each.name for each in cursor.description], cursor.fetchall()
    return [(name, [comparable(row[place]) for row in rows]) for place, name in enumerate(names)]


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_answers_equal_those_of_postgresql(session, postgres, line):
    sql = line if line.startswith(("SELECT", "WITH", "VALUES")) else f"SELECT {line} FROM sample ORDER BY sample.id"
    assert answer(session, sql) == answer(postgres, sql)


@pytest.mark.parametrize(
    ("sql", "runs"),
    [
        ("SELECT id FROM sample WHERE id = ANY(%s) ORDER BY 1", [[[1, 3]], [[2]], [[]]]),
        ("SELECT id FROM sample WHERE id = ANY(%s) ORDER BY 1", [["{1,3}"]]),
        ("SELECT id FROM sample WHERE s LIKE %s ORDER BY 1", [["a%"], [r"%\%"], [r"%\\"]]),
        ("SELECT id FROM sample WHERE s ~ %s ORDER BY 1", [["^a"], [r"^\w+$"]]),
        ("SELECT n / %s FROM sample ORDER BY id", [[2], [2.0], [decimal.Decimal(3)], ["2"]]),
        ("SELECT to_char(t, %s), date_trunc(%s, t) FROM sample ORDER BY id", [["YYYY", "year"], ["MM", "day"]]),
        ("SELECT doc ->> %s FROM sample ORDER BY id", [["a"], ["$x"], ["$"]]),
        ("SELECT round(price, %s) FROM sample WHERE (id, n) > (%s, %s) ORDER BY id", [["1", "1", "1"], [0, 4, 1]]),
        ("SELECT id FROM sample WHERE (x / 25)::real = %s", [[decimal.Decimal("0.1")], ["0.1"], [0.1]]),
        ("SELECT d - %s FROM sample ORDER BY id", [[1], [datetime.date(2020, 1, 1)]]),
        ("SELECT t + %s, left(s, %s) FROM sample ORDER BY id LIMIT %s", [["1 day", "2", "3"]]),
    ],
)
def test_parameters(session, postgres, sql, runs):
    for values in runs:
        assert answer(session, sql, values) == answer(postgres, sql, values)


@pytest.mark.parametrize(
    ("condition", "literals"),
    [
        ("s LIKE {}", ["'a%'", r"'%\%'"]),
        ("s ~ {}", ["'^a'", r"'\yone\y'"]),
        ("price > 100 / {}", ["4.0", "9.9", "2.0"]),
        ("d < {}::date", ["'2020-01-01'", "'today'"]),
        ("t > to_date({}, 'YYYY')", ["'1990'", "'2010'"]),
        ("'a_' = substring('a_b', {}, 3)", ["1", "0"]),
        ("price = {}", ["'10.5'", "'10.504'"]),
        ("price + {} = 11", ["'0.5'", "'0.504'"]),
        ("d + INTERVAL {} < '2024-03-29'", ["'1 month'", "'1 month - 1 day'", "'1 month + 1 day'"]),
        ("id = ANY({})", ["'{1}'", "'{2,3}'"]),
    ],
)
def test_a_kept_plan_does_not_keep_the_meaning_of_an_earlier_literal(session, postgres, condition, literals):
    for literal in literals:
        sql = f"SELECT id FROM sample WHERE {condition.format(literal)} ORDER BY 1"
        assert answer(session, sql) == answer(postgres, sql)


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("id FROM sample WHERE n / 2 = 3", "WHERE"),
        ("id FROM sample WHERE price / 100 > 1", "WHERE"),
        ("id FROM sample WHERE x / 2 > 1", "WHERE"),
        ("id FROM sample WHERE s ~ '^a'", "LIKE 'a%'"),
        ("id FROM sample WHERE s ~* '^a'", "WHERE"),
        (r"id FROM sample WHERE s LIKE 'a\_%'", "LIKE"),
        ("id FROM sample WHERE upper(s) = 'A'", "WHERE"),
        ("id FROM sample WHERE t + INTERVAL '1 day' > '2024-01-01'", "WHERE"),
        ("id FROM sample WHERE s ILIKE 'a%'", "WHERE"),
        ("id FROM sample WHERE id = ANY('{1,2}')", "WHERE"),
        ("id FROM sample WHERE doc -> 'o' ->> 'k' = 'v'", "WHERE"),
        ("id FROM sample WHERE extract(year FROM t) = 2024", "2025-01-01"),
        ("id FROM sample WHERE date_trunc('month', d) = '2024-02-01'", "WHERE"),
        ("id FROM sample WHERE to_char(t, 'YYYY-MM') = '2024-02'", "WHERE"),
        ("id FROM sample WHERE d >= to_date('2024-02-01', 'YYYY-MM-DD')", "2024-02-01"),
        ("id FROM sample WHERE t >= to_timestamp('2024-02-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')", "2024-0"),
        ("id FROM sample WHERE (id, n) > (1, 2)", ">= 1"),
        ("id FROM sample ORDER BY n DESC LIMIT 1", "LIMIT 1"),
        ("avg(price), sum(n) / count(*) FROM sample", "sum("),
        ("date_trunc('month', z), sum(n) FROM sample GROUP BY 1", "GROUP BY"),
        ("date_trunc('month', d), sum(n) FROM sample GROUP BY 1", "GROUP BY"),
        ("extract(year FROM t), count(*) FROM sample GROUP BY 1", "GROUP BY"),
        ("to_char(t, 'Mon YYYY'), count(*) FROM sample GROUP BY 1", "GROUP BY"),
        ("id, sum(n) FROM sample GROUP BY 1 HAVING sum(n) > 1 ORDER BY 2 DESC LIMIT 1", "LIMIT 1"),
    ],
)
def test_sources_still_do_the_work(session, query, sent):
    plan = "\n".join(row[-1] for row in session.execute(f"EXPLAIN SELECT {query}"))
    assert sent in plan, plan


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("n / 0", "by zero"),
        ("price / 0", "by zero"),
        ("x / 0", "by zero"),
        ("sqrt(x)", "negative number"),
        ("s::char(5)", "pads its values"),
        ('s COLLATE "en_US"', "byte by byte"),
        ("to_char(d, 'DDth')", "DDth"),
        ("to_char(d, s)", "must be a literal"),
        ("to_char(price, '9.9EEEE')", "9.9EEEE"),
        ("to_date(s, 'MM-DD')", "without YYYY"),
        ("substring(s FROM 'a|a_')", "longer one first"),
        ("regexp_count(s, 'a', 2)", "start other than 1"),
        ("json_object_agg(s, n)", "cannot be NULL"),
        ("doc @> '{}'", "on JSON"),
        ("'{{1},{2}}'::int[]", "one dimension"),
        ("'nothing'::regclass", 'no table "nothing"'),
        ("prise", 'no column "prise". Did you mean "price"'),
        ("z AT TIME ZONE 'IST'", "Use a name"),
        ("doc #>> '{l,-1}'", "negative index"),
        ("(id, n) = (1, 2, 3)", "row of 2 values"),
        ("prise / 2", 'no column "prise"'),
        ('(SELECT "a" FROM (SELECT 1 AS "A", 2 AS "a") AS t)', "only in their case"),
        ("set_config('jit', 'on', false)", "Use SET"),
    ],
)
def test_what_cannot_have_the_same_meaning_is_an_error(session, expression, message):
    with pytest.raises(psycopg.Error, match=message):
        session.execute(f"SELECT {expression} FROM sample")


def test_names_with_capitals_are_found_with_and_without_quotes(session):
    assert answer(session, 'SELECT "FullName", FullName, personid / 2 AS Half, * FROM "Office".people') == [
        ("FullName", ["Ann"]),
        ("fullname", ["Ann"]),
        ("half", [3]),
        ("PersonId", [7]),
        ("FullName", ["Ann"]),
    ]


def test_an_unsigned_number_computes_as_the_type_that_clients_see(session):
    assert session.execute("SELECT u - 9, -u, u / -2 FROM (SELECT 7::UINTEGER AS u) AS t").fetchall() == [(-2, -7, -3)]


def test_a_struct_is_json(session):
    sql = "SELECT place ->> 'City' AS a, place::text AS b FROM (SELECT {'City': 'Oslo'} AS place) AS t"
    assert answer(session, sql) == [("a", ["Oslo"]), ("b", ['{"City":"Oslo"}'])]


def test_a_temporary_view_keeps_the_meaning(session):
    session.execute("CREATE TEMP VIEW halves AS SELECT n / 2 AS Half FROM sample WHERE id = 1")
    assert answer(session, "SELECT * FROM halves") == [("half", [3])]
    session.execute("DROP VIEW halves")


def test_a_conceptual_query_has_the_meaning_but_a_view_and_opm_keep_their_own(company):
    with psycopg.connect(company.url_for("owner", "one")) as connection:
        assert answer(connection, "SELECT Part.Name, sum(LineItem.Quantity) / 2 Half WHERE Part.Name ~ 'u'") == [
            ("Part.Name", ["nut"]),
            ("half", [2]),
        ]
        assert answer(connection, "SELECT pairs FROM sales WHERE part = 'nut'") == [("pairs", ["2.5"])]
        assert answer(connection, "SELECT P.Name FROM P IN stock:Part WHERE P.Id = 2") == [("P.Name", ["nut"])]


def test_a_call_with_the_wrong_arguments_is_no_fault(session):
    names = sorted({key.partition("/")[0] for key in _RULES if key[0].isalpha()})
    choices, chance = ["NULL", "1", "'a'", "1.5", "ARRAY[1]", "now()"], random.Random(1)
    for name in names:
        call = f'"{name}"({", ".join(chance.choices(choices, k=chance.randrange(4)))})'
        try:
            session.execute(f"SELECT {call}")
        except psycopg.Error as error:
            assert error.sqlstate != "XX000", call
