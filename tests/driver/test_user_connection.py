"""What the server stands on: a session's time zone, descriptions, warnings, and a door's rewriting."""

import datetime

import pyarrow as pa
import pytest

import plait
from plait import errors
from plait.catalog.users import User
from plait.driver.user_connection import UserConnection
from plait.sql import syntax
from plait.sql.nodes import BaseTable, Constant, FunctionCall, TableFunction
from tests.federations import asked, write

EVENTS = (
    "CREATE TABLE event (id int PRIMARY KEY, name varchar(9), price decimal(6, 2), day date, seen timestamptz)",
    "INSERT INTO event VALUES (1, 'a', 1.25, '2020-01-01', '2020-01-01 23:30:00+00'), "
    "(7, 'b', 2.5, '2020-01-02', '2020-01-02 10:00:00+00')",
)
ANNOTATION = """
[tables.event]
columns = { id = "Event.Id", name = "Event.Name" }
"""


@pytest.fixture(scope="module")
def engine(make_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    (folder / "pg.toml").write_text(ANNOTATION)
    sources = {
        "pg": {"url": make_source("postgresql", *EVENTS), "annotations": "pg.toml"},
        "duck": make_source("duckdb", *EVENTS),
        "gone": "sqlite:///gone.db",
    }
    with plait.Engine(write(folder, sources, views={"halves": "SELECT id / 2 AS half FROM pg.event"})) as opened:
        yield opened


@pytest.fixture
def con(engine):
    with UserConnection(engine, User("ana")) as opened:
        yield opened


ZONED = [
    "SELECT id, seen::DATE, hour(seen), seen::VARCHAR FROM {}.event ORDER BY id",
    "SELECT id FROM {}.event WHERE seen::DATE = DATE '2020-01-02' ORDER BY id",
    "SELECT id FROM {}.event WHERE seen >= '2020-01-02 00:00:00' AND seen >= day ORDER BY id",
    "SELECT date_trunc('day', seen), count(*) FROM {}.event GROUP BY 1 ORDER BY 1",
    "SELECT id FROM {}.event WHERE seen::VARCHAR LIKE '2020-01-02%' AND strftime(seen, '%H') < '09' ORDER BY id",
    "SELECT id FROM {}.event WHERE CAST(day::VARCHAR AS TIMESTAMPTZ) < TIMESTAMPTZ '2019-12-31 20:00:00+00'",
    "SELECT date_diff('day', seen, TIMESTAMPTZ '2020-01-05 00:00:00+00'), count(*) FROM {}.event GROUP BY 1 ORDER BY 1",
    "SELECT seen FROM {}.event WHERE id = 1",
    "SELECT max(seen + INTERVAL 1 HOUR)::VARCHAR FROM {}.event, range(3000) a, range(3) b",
]


@pytest.mark.parametrize("source", ["pg", "duck"])
def test_each_session_has_its_own_time_zone(engine, con, source):
    url = engine._state.runner.catalog.source("pg").config.url
    for zone in ("UTC", "Asia/Tokyo", "Europe/Oslo"):
        con.timezone = zone.lower()
        with plait.connect(sources={"s": url}, timezone=zone, pushdown="copy") as reference:
            for sql in ZONED:
                found, wanted = con.execute(sql.format(source)), reference.execute(sql.format("s"))
                assert repr(found.fetchall()) == repr(wanted.fetchall()), (zone, sql)


def test_the_zone_is_pushed_and_checked(con):
    con.timezone = "Asia/Tokyo"
    assert "2020-01-01 15:00:00" in asked(con.execute(ZONED[1].format("pg")))["pg"][0]
    with pytest.raises(plait.ProgrammingError, match='Did you mean "Europe/Oslo"'):
        con.timezone = "Europe/Olso"
    con.discard()
    assert con.timezone == "UTC"


@pytest.mark.parametrize(
    ("sql", "declared", "parameters", "types"),
    [
        ("SELECT name FROM pg.event WHERE id = $1", [], ["INTEGER"], ["VARCHAR"]),
        ("SELECT id FROM pg.event WHERE id = $1", ["BIGINT"], ["BIGINT"], ["INTEGER"]),
        (
            "SELECT id FROM pg.event WHERE day > $2 AND price < $1 AND name LIKE $3 LIMIT $4",
            [],
            ["DECIMAL(6,2)", "DATE", "VARCHAR", "BIGINT"],
            ["INTEGER"],
        ),
        (
            "SELECT $1, $2::DATE, id + $3 FROM pg.event",
            [],
            ["VARCHAR", "DATE", "INTEGER"],
            ["VARCHAR", "DATE", "INTEGER"],
        ),
        ("SELECT price * $1, abs($2) FROM pg.event", ["INTEGER", "BIGINT"], None, ["DECIMAL(16,2)", "BIGINT"]),
        ("SELECT strftime(day, $1) FROM pg.event", ["VARCHAR"], None, ["VARCHAR"]),
        ("SELECT $2", [], ["VARCHAR", "VARCHAR"], ["VARCHAR"]),
        ("SELECT Event.Name WHERE Event.Id = $1", [], ["INTEGER"], ["VARCHAR"]),
        ("SELECT table_name FROM information_schema.tables WHERE table_schema = $1", [], ["VARCHAR"], ["VARCHAR"]),
        (
            f"SELECT 1 FROM pg.event WHERE id IN ({', '.join(f'${n}' for n in range(1, 601))})",
            [],
            ["INTEGER"] * 600,
            ["INTEGER"],
        ),
        ("EXPLAIN FROM pg.event WHERE id = $1", [], ["INTEGER"], ["VARCHAR", "VARCHAR"]),
        ("SHOW TABLES FROM pg", [], [], ["VARCHAR"]),
        ("SELECT error('not run') IS NULL FROM halves", [], [], ["BOOLEAN"]),
        ("CREATE TEMP TABLE t AS FROM pg.event WHERE id = $1", [], ["INTEGER"], None),
        ("USE pg", [], [], None),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "",
)
def test_a_statement_is_described_without_running(con, sql, declared, parameters, types):
    described = con.describe(sql, declared)
    assert list(described.parameters) == (declared if parameters is None else parameters)
    assert (described.columns and [type_ for _, type_ in described.columns]) == types
    assert con.search_path == ()


def test_descriptions_have_the_names_and_the_mistakes_of_a_run(con):
    sql = "SELECT id + $1, name AS n FROM pg.event"
    assert [name for name, _ in con.describe(sql).columns] == [it[0] for it in con.execute(sql, [1]).description]
    with pytest.raises(errors.UnknownColumn, match='Did you mean "name"'):
        con.describe("SELECT nme FROM pg.event WHERE id = $1")
    with pytest.raises(errors.UnknownTable):
        con.describe("FROM pg.nothing")
    with pytest.raises(plait.NotSupportedError, match="PIVOT"):
        con.describe("PIVOT pg.event ON name USING count(*)")
    with pytest.raises(plait.ProgrammingError, match="up to"):
        con.describe("SELECT $99999999")


def test_warnings_go_to_the_session(engine):
    told = []
    with UserConnection(engine, User("ana"), on_warning=told.append) as con:
        con.execute("SHOW TABLES").fetchall()
    assert [str(each)[:28] for each in told] == ['Source "gone" is unavailable']


class Halving:
    """A door whose `/` divides integers, whose `lucky(n)` depends on its literal, and which has a table of its own."""

    key = "halving"

    def __init__(self):
        self.calls, self.rows = 0, pa.table({"n": [1, 2]})

    def rewrite(self, statement, context):
        self.calls += 1
        for node in list(syntax.walk(statement.tree)):
            if isinstance(node, FunctionCall) and node.name == "/":
                node.path = ["//"]
            elif isinstance(node, FunctionCall) and node.name == "lucky":
                is_lucky = isinstance(node.arguments[0], Constant) and node.arguments[0].text == "13"
                syntax.overwrite(node, syntax.expression("7" if is_lucky else "1"))
            elif isinstance(node, BaseTable) and node.path == ["mine", "numbers"]:
                node.path = context.provide("numbers", self.rows)
            elif isinstance(node, TableFunction) and node.call.name == "numbers":
                syntax.overwrite(node, BaseTable(context.provide("numbers", self.rows)))
            elif isinstance(node, FunctionCall) and node.name == "type_of_price":
                syntax.overwrite(node, syntax.text(context.columns(syntax.parse("SELECT price FROM pg.event"))[0][1]))
        return statement.tree

    def type_names(self, type_):
        return f"my {type_}", "udt"


@pytest.fixture
def door():
    return Halving()


@pytest.fixture
def through(engine, door):
    with UserConnection(engine, User("ana"), door) as opened:
        yield opened


def test_a_door_rewrites_once_and_shares_no_plan_with_other_doors(con, through, door):
    sql = "SELECT id / 2 FROM pg.event WHERE id = {}"
    assert [through.execute(sql.format(n)).fetchall() for n in (7, 1)] == [[(3,)], [(0,)]]
    assert door.calls == 1
    assert con.execute(sql.format(7)).fetchall() == [(3.5,)]


def test_a_repeated_conceptual_query_is_translated_once(engine, through, door):
    sql = "SELECT Event.Name WHERE Event.Id = ?"
    assert [through.execute(sql, [n]).fetchall() for n in (1, 7)] == [[("a",)], [("b",)]]
    assert door.calls == 1
    engine.connect().refresh()
    assert (through.execute(sql, [1]).fetchall(), door.calls) == ([("a",)], 2)


def test_a_literal_that_the_door_has_used_is_no_slot(through):
    sql = "SELECT name FROM pg.event WHERE id = lucky({})"
    assert [through.execute(sql.format(n)).fetchall() for n in (13, 12, 13)] == [[("b",)], [("a",)], [("b",)]]
    assert through.execute("SELECT lucky($1), $2", [0, "x"]).fetchall() == [(1, "x")]
    assert through.describe("SELECT $1::DATE, lucky($2)").parameters == ("DATE", "VARCHAR")


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT max(half), 7 / 2 FROM halves", [(3.5, 3)]),
        ("SELECT Event.Id / 2 WHERE Event.Name = 'b'", [(3,)]),
        ("SELECT sum(n), count(id) FROM mine.numbers LEFT JOIN pg.event ON id = n", [(3, 1)]),
        ("SELECT max(n) FROM numbers()", [(2,)]),
        ("SELECT type_of_price()", [("DECIMAL(6,2)",)]),
        (
            "SELECT data_type FROM information_schema.columns WHERE table_schema = 'pg' AND column_name = 'day'",
            [("my DATE",)],
        ),
    ],
)
def test_what_a_door_sees(through, sql, rows):
    assert through.execute(sql).fetchall() == rows


def test_a_doors_tables_are_fresh_and_its_views_keep_its_meaning(through, door):
    assert through.execute("SELECT count(*) FROM mine.numbers").fetchall() == [(2,)]
    door.rows = pa.table({"n": [datetime.date(2020, 1, 1)]})
    assert through.execute("SELECT count(*) FROM mine.numbers").fetchall() == [(1,)]
    assert through._start("CREATE TEMP VIEW v AS SELECT 7 / 2", None, None).header.command == "CREATE VIEW"
    assert through.execute("FROM v").fetchall() == [(3,)]
    with pytest.raises(plait.NotSupportedError, match="read_text"):
        through.execute("FROM read_text('x')")
    with pytest.raises(errors.UnknownColumn):
        through.execute("SELECT nothing / 2 FROM pg.event")
