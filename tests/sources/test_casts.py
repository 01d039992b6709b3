"""Casts at the sources: on every row that a source does not call odd, it gives DuckDB's value."""

import datetime
import uuid

import duckdb
import pytest

from plait.algebra import types
from plait.algebra.queries import Call, Output, Scan, Select
from plait.planner.analyze.coercion import Unlowerable, cast
from testbed.tables import tables_of
from tests.sources.reading import as_texts, describe, read, ref
from tests.sources.stored_types import ALL, DATABASES, UUID, quoted

NUMBERS = ["SMALLINT", "UINTEGER", "BIGINT", "DECIMAL(4,1)", "DECIMAL(18,3)", "DOUBLE"]
PLAIN = {
    "SMALLINT": ["0", "7", "-12"],
    "UINTEGER": ["0", "123456789"],
    "BIGINT": ["123456789012345678", "-12345678901234567"],
    "DECIMAL(4,1)": ["7", "-999.9"],
    "DECIMAL(2,2)": ["0", "0.25"],
    "DOUBLE": ["0.1", "-0.05", "-12", "9007199254740993", "0.30000000000000004"],
    "BOOLEAN": ["true", "false", "t", "0", "TRUE"],
    "UUID": [UUID, UUID.upper()],
    "DATE": ["2024-01-31", "1582-10-10", "2024-01-02T23:04:05Z"],
    "TIMESTAMP": ["2024-01-31", "2024-01-02 03:04:00", "2024-01-02T03:04:05.120", "9999-12-31 23:59:59.999999+00"],
    types.TIMESTAMPTZ: ["2024-01-02T23:04:05Z", "2024-03-10 02:30:00.000+00:00"],
}
ODD = [
    *[
        "",
        " 7",
        "7 ",
        "7\n",
        "7\r",
        "+7",
        "-0",
        "-0.0",
        "007",
        "1e2",
        "0x10",
        "1_0",
        "7.",
        ".5",
        "2.5",
        "999.95",
        "\u0667",
    ],
    *["32768", "4294967296", "9223372036854775808", "1e400", "nan", "inf", "yes", "on", "tRUE", "true ", "k"],
    *[f"{{{UUID}}}", UUID.replace("-", ""), f"{UUID}\n", UUID[:-1], UUID.replace("f", "g")],
    *["2024-02-29", "2023-02-29", "2024-04-31", "2024-1-2", "0000-01-01", "2024-01-02 24:00:00", "2024-01-02 10:00:60"],
    *["2024-01-02 10:00:00.1234567", "2024-01-02 23:00:00-02", "infinity", "today"],
]
TEXTS = list(dict.fromkeys([*(text for each in PLAIN.values() for text in each), *ODD]))
HALVES = "(0, 0.5, 0.5), (1, 1.5, 1.5), (2, 2.5, 2.5), (3, -2.5, -2.5), (4, -0.05, -0.05), (5, 999.95, 999.95)"


def checked(session, table, oracle, twin, target, column="a"):
    """The ids of the rows on which the source computes the cast, or None. Asserts that its values are DuckDB's."""
    try:
        call = cast(ref(table, column), target, is_try=True)
    except Unlowerable:
        return None
    plain = Call("unless_odd", (call,), target)
    if session.dialect.is_exact(call):
        plain, where = call, ()
    elif session.dialect.is_exact(plain):
        where = (Call("not", (Call("is_odd", (call,)),)),)
    else:
        return None
    outputs = Output("id", ref(table, "id")), Output("value", plain)
    found = read(session, Select(outputs, (Scan(table, "t"),), where))
    ids = found["id"].to_pylist()
    wanted = f"SELECT id, CAST({column} AS {target}) FROM (FROM {twin} WHERE list_contains({ids}::INTEGER[], id))"
    assert as_texts(oracle.from_arrow(found)) == as_texts(oracle.sql(wanted)), target
    return ids


@pytest.fixture(scope="module")
def script():
    rows = ", ".join(f"({place}, {quoted(text)})" for place, text in enumerate([*TEXTS, None]))
    return (
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, a VARCHAR(60)); INSERT INTO t VALUES {rows};"
        f"CREATE TABLE h (id INTEGER PRIMARY KEY, a DECIMAL(9,2), b DOUBLE PRECISION); INSERT INTO h VALUES {HALVES}"
    )


@pytest.fixture
def oracle(script):
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection.execute(f"SET TimeZone = 'UTC'; PRAGMA disable_optimizer; {script}")


@pytest.mark.parametrize("kind", [*DATABASES[:-1], "mongodb"])
def test_from_text(shared, open_session, script, oracle, kind):
    session = open_session(shared(kind, script))
    table = describe(session, "t")
    for target, plain in PLAIN.items():
        if (kind, target) != ("mongodb", types.UUID):
            # BSON has no microseconds.
            held = [text for text in plain if kind != "mongodb" or ".999999" not in text]
            assert set(checked(session, table, oracle, "t", target)) >= {len(TEXTS), *map(TEXTS.index, held)}, target


@pytest.mark.parametrize("kind", DATABASES)
def test_a_computed_uuid_may_be_null_in_every_row(shared, connect, script, kind):
    sql = f"SELECT max('{UUID}'::UUID) FILTER (id < 0), count(*) FROM t"
    assert connect(shared(kind, script)).execute(sql).fetchall() == [(None, len(TEXTS) + 1)]


@pytest.mark.parametrize("kind", [*DATABASES, "mongodb"])
def test_a_uuid_is_found_in_every_spelling(shared, connect, script, kind):
    cursor = connect(shared(kind, script)).execute(f"SELECT a FROM t WHERE TRY_CAST(a AS UUID) = '{UUID}'")
    assert {text for (text,) in cursor.fetchall()} == {UUID, UUID.upper(), f"{{{UUID}}}", UUID.replace("-", "")}
    assert UUID in cursor.report.steps[0].query


@pytest.mark.parametrize("kind", DATABASES[:-1])
def test_halves_are_rounded_alike(shared, open_session, script, oracle, kind):
    session = open_session(shared(kind, script))
    table = describe(session, "h")
    assert len(checked(session, table, oracle, "h", "INTEGER")) == 6
    assert len(checked(session, table, oracle, "h", "DECIMAL(4,1)")) == 5
    assert len(checked(session, table, oracle, "h", "INTEGER", "b") or ()) == (0 if kind == "sqlite" else 6)


SOURCES = (types.BOOLEAN, types.DATE, types.TIMESTAMP, types.UUID, types.DOUBLE)
CASTABLE = [
    stored
    for stored in ALL
    if "all" not in stored.local and stored.kind != "duckdb"
    if stored.type in SOURCES or types.family(stored.type) is types.Family.EXACT
]


@pytest.mark.parametrize("stored", CASTABLE, ids=str)
def test_from_other_types(specimen, stored):
    made = specimen(stored)
    sent = {
        target: checked(made.session, made.table, made.oracle, made.name, target)
        for target in ["VARCHAR", *NUMBERS]
        if target != stored.type
    }
    if stored.type != types.DOUBLE and not (stored.kind == "mongodb" and stored.type.startswith(("DECIMAL", "UUID"))):
        assert sent["VARCHAR"]
    if types.is_integer(stored.type):
        assert all(sent.values())


@pytest.fixture(scope="module")
def accounts(make_source):
    rows = (
        "SELECT n AS id, md5(n::text)::uuid AS key, DATE '2024-01-01' + n::int AS day, n::text AS number, "
        "CASE WHEN n = 3 THEN '{' || upper(md5(n::text)) || '}' ELSE md5(n::text)::uuid::text END AS spelled "
        "FROM generate_series(1, 50) AS s(n)"
    )
    return make_source("postgresql", *tables_of(f"CREATE TABLE t AS {rows}"))


THIRD = "eccbc87e-4b5c-e2fe-2830-8fd9f2a7baf3"


@pytest.mark.parametrize(
    ("condition", "ids", "is_bare"),
    [
        ("id::VARCHAR = '42'", [42], True),
        ("id::TEXT IN ('042', '7', ' 8', '99999999999999999999')", [7], True),
        ("id::VARCHAR = '042'", [], True),
        ("id::VARCHAR <> '042' AND id < 3", [1, 2], True),
        ("id::HUGEINT = 3", [3], True),
        (f"key::VARCHAR = '{THIRD}'", [3], True),
        (f"key::VARCHAR = '{THIRD.upper()}'", [], True),
        ("key::VARCHAR LIKE 'eccbc87e-4%'", [3], True),
        ("day::VARCHAR = '2024-01-03'", [2], True),
        ("day::VARCHAR = '2024-1-3'", [], False),
        ("id::VARCHAR < '11'", [1, 10], False),
        ("id::VARCHAR LIKE '5%'", [5, 50], False),
        ("number = 7", [7], False),
        ("number IN (7, 8)", [7, 8], False),
        (f"spelled::UUID = '{THIRD}'", [3], False),
        ("spelled <> key OR id = 3", [3], False),
    ],
)
def test_a_cast_is_undone_where_one_text_stands_for_each_value(accounts, connect, condition, ids, is_bare):
    cursor = connect(accounts).execute(query := f"SELECT id FROM t WHERE {condition} ORDER BY id")
    assert cursor.fetchall() == connect(accounts, "copy").execute(query).fetchall() == [(each,) for each in ids]
    step = cursor.report.steps[0]
    assert (step.rows, not any(word in step.query for word in ("::text", "to_char", "!~"))) == (len(ids), is_bare)


def test_a_kept_plan_undoes_the_cast_for_each_value(accounts, connect):
    connection = connect(accounts)
    for text, rows in [("3", 1), ("03", 0), ("4", 1), ("x", 0)]:
        assert len(connection.execute("SELECT id FROM t WHERE id::VARCHAR = ?", [text]).fetchall()) == rows
    found = connection.execute("SELECT day FROM t WHERE spelled = ?", [uuid.UUID(THIRD)]).fetchall()
    assert found == [(datetime.date(2024, 1, 4),)]
