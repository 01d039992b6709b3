"""A view may hide rows. No expression of its user may be evaluated on them, here or at a source."""

import datetime
from collections import Counter

import duckdb
import pytest

import plait
from plait.catalog.users import User
from plait.driver.user_connection import UserConnection
from tests.federations import asked, write

# Each value of the hidden row 2 makes one of the probes fail.
ROWS = (
    "CREATE TABLE note (id int PRIMARY KEY, owner varchar(9), body varchar(9), n bigint, day date)",
    "INSERT INTO note VALUES (1, 'ana', '5', 1, '2020-01-01'), (2, 'bo', 'secret', 9000000000000000000, '2020-01-02'), "
    "(3, 'ana', '7', 2, '2020-01-03')",
    "CREATE TABLE member (name varchar(9))",
    "INSERT INTO member VALUES ('ana')",
)
VIEWS = {
    "filtered": "SELECT id, body, n, day FROM s.note WHERE reverse(owner) || '' = 'ana'",
    "joined": "SELECT id, body, n, day FROM s.note JOIN other.member ON name = owner",
    "nested": "SELECT * EXCLUDE (owner) FROM s.note WHERE owner IN (SELECT name FROM members) ORDER BY id;",
    "grouped": "SELECT id, body, n, day FROM s.note GROUP BY ALL HAVING min(owner) = 'ana'",
    "computed": "SELECT id, CAST(body AS INT) AS number FROM s.note JOIN other.member ON name = owner",
    "narrow": "SELECT id, day FROM s.note",
    "pivoted": "PIVOT (FROM s.note WHERE owner = 'ana') ON owner USING count(*)",
    "members": "FROM member",
}
PROBES = [
    "SELECT id FROM {} WHERE CAST(body AS INT) > 0",
    "SELECT id FROM {} WHERE body = 5",
    "SELECT id FROM {} WHERE body IN (5, 7) AND id >= 1",
    "SELECT id FROM {} WHERE id = 2 AND CASE WHEN body LIKE 's%' THEN error(body) ELSE true END",
    "SELECT id FROM {} WHERE n * 2 > 0",
    "SELECT id FROM {} WHERE n = 1.000000000000000000000000000000",
    "SELECT id FROM {} WHERE n::INT = 1",
    "SELECT sum(CAST(body AS INT)), max(n + n) FROM {}",
    "SELECT CAST(body AS INT), count(*) FROM {} GROUP BY 1",
    "SELECT id FROM {} ORDER BY CAST(body AS INT) LIMIT 1",
    "SELECT v.id FROM {} v JOIN range(9) r(i) ON i = CAST(v.body AS INT)",
    "WITH c AS (SELECT CAST(body AS INT) AS b FROM {}) SELECT * FROM c WHERE b IN (FROM c)",
    "PIVOT (SELECT id, CAST(body AS INT) AS b FROM {} WHERE b > 0) ON id IN (1, 2, 3) USING sum(b)",
    "SELECT i FROM range(9) r(i) WHERE EXISTS (FROM {} v WHERE v.id = 2 AND v.body::INT = i)",
    "SELECT count(*) FROM {} v, range(2000) a(i), range(9) b WHERE v.body::INT > i",
    "SELECT a.i, v.id FROM range(4) a(i) LEFT JOIN {} v ON v.id = a.i AND v.id > 1",
    "SELECT v.id, a.i FROM {} v LEFT JOIN range(4) a(i) ON v.id = a.i AND v.id > 1",
    "SELECT v.id FROM {} v ANTI JOIN (SELECT 1 AS id) a ON v.id = a.id AND v.id = 1 WHERE day >= '2020-01-01'",
]


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "sqlite", "duckdb"])
def file(request, make_source, tmp_path_factory):
    sources = {"s": make_source(request.param, *ROWS[:2]), "other": make_source("sqlite", *ROWS[2:])}
    return write(tmp_path_factory.mktemp("barriers"), sources, views=VIEWS)


@pytest.fixture(scope="module")
def engine(file):
    with plait.Engine(file, pushdown="largest") as opened:
        yield opened


@pytest.fixture
def ana(engine):
    with UserConnection(engine, User("ana", tables=tuple(VIEWS.keys() - {"members"}))) as opened:
        yield opened


@pytest.fixture(scope="module")
def answers():
    """What DuckDB gives on a table that has only the visible rows."""
    with duckdb.connect() as oracle:
        oracle.execute("; ".join([*ROWS[:2], "DELETE FROM note WHERE owner <> 'ana'"]))
        oracle.execute("CREATE TABLE copied AS SELECT id, body, n, day FROM note")
        return {probe: Counter(oracle.execute(probe.format("copied")).fetchall()) for probe in PROBES}


@pytest.mark.parametrize("view", ["filtered", "joined", "nested", "grouped"])
def test_a_view_answers_as_a_copy_of_its_rows_would(ana, answers, view):
    for probe in PROBES:
        assert Counter(ana.execute(probe.format(view))) == answers[probe], probe


def test_the_probes_would_fail_without_the_barrier(engine):
    with engine.connect() as owner, pytest.raises(plait.DataError, match="secret"):
        owner.execute(PROBES[0].format("joined")).fetchall()


def test_a_temporary_view_does_not_lift_the_barrier(ana):
    ana.execute("CREATE TEMP VIEW mine AS FROM joined WHERE CAST(body AS INT) > 5")
    assert ana.execute("SELECT id FROM mine").fetchall() == [(3,)]


def test_a_condition_on_a_computed_column_stays_outside(ana):
    assert ana.execute("SELECT id FROM computed WHERE id = 2 AND number = 5").fetchall() == []


@pytest.mark.parametrize(
    ("condition", "parameters", "sent"),
    [
        ("id = 3", None, "id = 3"),
        ("v.id IN (?, 4)", [3], "IN (3, 4)"),
        ("id = CAST(? AS BIGINT)", ["3"], "id = "),
        ("day > '2020-01-02'", None, "2020-01-0"),
        ("day = ?", [datetime.date(2020, 1, 3)], "2020-01-03"),
    ],
)
def test_a_condition_that_cannot_fail_reaches_the_source(ana, condition, parameters, sent):
    cursor = ana.execute(f"SELECT id FROM joined v WHERE {condition}", parameters)
    assert cursor.fetchall() == [(3,)]
    assert sent in asked(cursor)["s"][0]


def test_a_look_up_through_a_view_reuses_its_plan(ana):
    cursors = [ana.execute(f"SELECT body FROM filtered WHERE id = {n}") for n in (1, 2, 3)]
    assert [each.fetchall() for each in cursors] == [[("5",)], [], [("7",)]]
    assert cursors[2].report.reused_plan


def test_a_view_that_hides_only_columns_needs_no_barrier(ana):
    cursor = ana.execute("SELECT count(*) FROM narrow")
    assert cursor.fetchall() == [(3,)]
    assert "count(" in asked(cursor)["s"][0].lower()


@pytest.mark.parametrize(
    "sql",
    ["FROM pivoted", "FROM (PIVOT filtered ON id), (TABLE 'step_2')", "FROM (PIVOT filtered ON id), (SHOW ALL TABLES)"],
)
def test_no_text_runs_beside_the_copies_of_hidden_tables(ana, sql):
    ana.execute("CREATE TEMP TABLE step_2 AS SELECT 1")
    with pytest.raises(plait.ProgrammingError, match=r"PIVOT must list its values|has a mistake"):
        ana.execute(sql)


def test_a_temporary_table_cannot_stand_in_for_one_inside_a_view(ana):
    ana.execute("CREATE TEMP TABLE member AS SELECT 'bo' AS name")
    ana.execute("CREATE TEMP VIEW members AS SELECT 'bo' AS name")
    for sql in (
        "SELECT id FROM nested",
        "WITH member AS (SELECT 'bo' AS name), members AS (FROM member) SELECT id FROM nested",
    ):
        assert ana.execute(sql).fetchall() == [(1,), (3,)]
