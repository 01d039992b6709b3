"""A fetch that is the whole answer skips DuckDB, and must give what DuckDB would have."""

import datetime
from unittest import mock

import pytest

import plait
from plait.execution.workbench import Workbench

TABLE = (
    'CREATE TABLE t (id int PRIMARY KEY, "Name" varchar(9), price decimal(6, 2), day date, ok boolean, "a=1" int)',
    "INSERT INTO t VALUES (1, 'one', 1.50, '2020-02-29', true, 7), (2, NULL, NULL, NULL, NULL, 8), "
    "(-3, 'x', 0, NULL, false, 9)",
    "CREATE TABLE pair (code varchar(5), day date, n int, PRIMARY KEY (code, day))",
    "INSERT INTO pair VALUES ('a=1', '2020-01-01', 1), ('a=2', '2020-01-01', 2)",
)


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite", "duckdb"])
def connections(request, make_source):
    quoted = [each.replace('"', "`") for each in TABLE] if request.param == "mariadb" else TABLE
    sources = {"s": make_source(request.param, *quoted)}
    with plait.connect(sources=sources) as short, plait.connect(sources=sources, pushdown="copy") as long:
        yield short, long


def outcome(con, sql, parameters=None):
    cursor = con.execute(sql, parameters)
    table = con.execute(sql, parameters).fetch_arrow_table()
    return repr(cursor.fetchall()), cursor.description, table.schema


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT * FROM s.t WHERE id = 1", None),
        ("SELECT * FROM s.t WHERE id = 2", None),
        ("SELECT * FROM s.t WHERE id = -3", None),
        ("SELECT * FROM s.t WHERE id = 99999999999", None),
        ("SELECT * FROM s.t WHERE id = '1.4'", None),
        ("SELECT NAME, x.id AS name, id FROM t AS x WHERE x.ID = ?", [1]),
        ("SELECT NAME, x.id AS name, id FROM t AS x WHERE x.ID = ?", ["2"]),
        ("SELECT NAME, x.id AS name, id FROM t AS x WHERE x.ID = ?", [None]),
        ('SELECT id FROM t WHERE id = 1 AND "a=1" = 7', None),
        ('SELECT id FROM t WHERE id = 2 AND "a=1" = 7', None),
        ("SELECT n FROM pair WHERE code = 'a=1' AND day = ?", [datetime.date(2020, 1, 1)]),
        ("SELECT n FROM pair WHERE code = 'a=2' AND day = ?", [datetime.date(2020, 1, 1)]),
        ("SELECT n FROM pair WHERE code = 'A=2' AND day = '2020-01-01'", None),
        ("SELECT n FROM pair WHERE code = 'a=2'", None),
        ("SELECT id + 1 FROM t WHERE id = 1", None),
        ("SELECT * EXCLUDE (ok) FROM t WHERE id = 1", None),
        ("SELECT t FROM t WHERE id = 1", None),
        ("SELECT id AS k FROM t WHERE k = 1", None),
        ("SELECT id FROM t WHERE id = 1 LIMIT 0", None),
    ],
)
def test_both_ways_agree(connections, sql, parameters):
    short, long = connections
    assert outcome(short, sql, parameters) == outcome(long, sql, parameters)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT prize FROM t WHERE id = 1", 'Did you mean "price"'),
        ("SELECT u.id FROM t WHERE id = 1", '"u"'),
        ("SELECT id FROM t WHERE id = ?", "takes 1 parameter"),
    ],
)
def test_a_mistake_is_told_as_ever(connections, sql, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        connections[0].execute(sql)


def test_values_that_python_cannot_hold_and_zones_come_as_from_duckdb(make_source):
    url = make_source(
        "postgresql",
        "CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp, zoned timestamptz, "
        "u uuid, j json, b bytea, f real, c time)",
        "INSERT INTO t VALUES (1, 'infinity', '-infinity', '2020-06-01 10:00+00', "
        "gen_random_uuid(), '[1]', 'x', 0.1, '10:00'), "
        "(2, '0044-03-15 BC', '12000-01-01', NULL, NULL, NULL, NULL, NULL, NULL)",
    )
    for sql in (f"SELECT {columns} FROM t WHERE id = {key}" for columns in ("*", "day, t.at") for key in (1, 2)):
        with (
            plait.connect(sources={"s": url}, timezone="Europe/Oslo") as short,
            plait.connect(sources={"s": url}, timezone="Europe/Oslo", pushdown="copy") as long,
        ):
            assert outcome(short, sql) == outcome(long, sql)


@pytest.mark.parametrize(
    ("sql", "skips"),
    [
        ("SELECT id, price FROM t WHERE id = 1", True),
        ("SELECT count(*), sum(id), sum(price), min(day), count(day) FROM t WHERE id > 0", True),
        ("SELECT count(*), sum(id), max(id) FROM t WHERE id > 9", True),
        ("SELECT count(*) + 1 FROM t", False),
        ("SELECT count(*) FROM t HAVING count(*) > 3", False),
        ("SELECT count(*) FROM t LIMIT 0", False),
        ("SELECT id FROM t WHERE id = 1 AND random() < 2", False),
    ],
)
def test_a_fetch_that_is_the_whole_answer_needs_no_duckdb(connections, sql, skips):
    short, long = connections
    with mock.patch.object(Workbench, "_computed", autospec=True, side_effect=Workbench._computed) as computed:
        found = outcome(short, sql)
    assert found == outcome(long, sql)
    if short._runner.catalog.sources[0].config.url.startswith(("postgresql", "duckdb")):
        assert computed.called != skips
