"""Sessions of psycopg and asyncpg."""

import asyncio
import datetime
import io
import uuid
from decimal import Decimal

import asyncpg
import psycopg
import pytest

from plait.server.limits import Limits

_ORDERS = (
    "CREATE TABLE orders (id integer PRIMARY KEY, day date, total numeric(9,2), note text)",
    "INSERT INTO orders SELECT i, DATE '2024-01-01' + i % 90, i / 4.0, 'n' || i FROM generate_series(1, 1000) AS i",
)


@pytest.fixture(scope="module")
def shop(make_source):
    return make_source("postgresql", *_ORDERS)


@pytest.fixture(scope="module")
def served(serve, shop):
    return serve(sources={"shop": shop}, limits=Limits(statements=20, portals=3, savepoints=3))


@pytest.fixture
def con(served):
    with psycopg.connect(served.url, autocommit=True) as connection:
        yield connection


def _code(connection, sql):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(sql)
    return raised.value.sqlstate


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_sends_and_gets_pythons_values(con, binary):
    values = (True, 7, 2**40, 2**100, 0.1, Decimal("-1.50"), "é", b"\0\xff", uuid.uuid4(), [1, None], None)
    values += (datetime.date(2024, 2, 29), datetime.datetime(2024, 1, 2, 3, 4, 5, 6), datetime.time(1, 2, 3))
    values += (datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC), datetime.timedelta(-3, 5, 7))
    sql = "SELECT " + ", ".join(["%b" if binary else "%t"] * len(values))
    assert con.execute(sql, values, binary=binary).fetchone() == values


def test_a_parameter_reaches_the_source(con):
    for value in (7, "7", Decimal(7)):
        assert con.execute("SELECT note FROM orders WHERE id = %s", [value], prepare=True).fetchall() == [("n7",)]
        plan = con.execute("EXPLAIN SELECT note FROM orders WHERE id = %s", [value]).fetchall()
        assert "= 7" in str(plan).partition("shop")[2]


def test_asyncpg_is_told_the_types_before_it_sends_values(served):
    async def run():
        con = await asyncpg.connect(served.url)
        try:
            statement = await con.prepare(
                "SELECT id, total FROM orders WHERE day = $1 AND id < $2 ORDER BY id LIMIT $3"
            )
            assert [each.name for each in statement.get_parameters()] == ["date", "int4", "int8"]
            rows = await statement.fetch(datetime.date(2024, 1, 2), 500, 2)
            assert list(map(tuple, rows)) == [(1, Decimal("0.25")), (91, Decimal("22.75"))]
            assert await con.fetchval("SELECT $1::bigint", 1) == 1
            async with con.transaction():
                assert len([row async for row in con.cursor("SELECT * FROM orders", prefetch=300)]) == 1000
            await con.copy_from_query("SELECT id FROM orders WHERE id < 3", output=(out := io.BytesIO()), format="csv")
            assert out.getvalue() == b"1\n2\n"
            with pytest.raises(asyncpg.UndefinedTableError):
                await con.fetch("SELECT * FROM nothing")
            with pytest.raises(TimeoutError):
                await con.fetch("SELECT max(hash(i)) FROM range(1000000000000) AS t(i)", timeout=0.1)
            assert await con.fetchval("SELECT count(*) FROM orders") == 1000
        finally:
            await con.close()

    asyncio.run(run())


def test_asyncpg_prepares_again_when_a_column_no_longer_fits(served):
    async def run():
        con = await asyncpg.connect(served.url)
        try:
            for value, expected in (("1", 1), ("1.5::float8", 1.5), ("'007'::text", "007")):
                await con.execute(f"CREATE OR REPLACE TEMP TABLE t AS SELECT {value} AS x")
                assert await con.fetchval("SELECT x FROM t") == expected
        finally:
            await con.close()

    asyncio.run(run())


@pytest.mark.parametrize("binary", [False, True])
def test_many_rows_arrive_whole_by_every_route(con, binary):
    sql = "SELECT i, CASE WHEN i % 3 > 0 THEN 'n' || i END AS note FROM range(130000) AS t(i)"
    expected = [(i, f"n{i}" if i % 3 else None) for i in range(130_000)]
    assert con.execute(sql, binary=binary).fetchall() == expected
    with con.cursor("named", binary=binary, withhold=True) as cursor:
        cursor.execute(sql).scroll(120_000)
        assert cursor.fetchmany(5000) + cursor.fetchall() == expected[120_000:]
    with con.cursor().copy(f"COPY ({sql} LIMIT 20000) TO STDOUT {'BINARY' * binary}") as copy:
        copy.set_types(["int8", "text"])
        assert list(copy.rows()) == expected[:20_000]


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        *[(sql, "25006") for sql in ("INSERT INTO orders VALUES (0)", "DELETE FROM orders", "CREATE TABLE t (a int)")],
        *[(sql, "25006") for sql in ("COPY orders FROM STDIN", "COPY (DELETE FROM orders) TO STDOUT", "DO $$ $$")],
        ("COPY orders TO 'orders.csv'", "42501"),
        ("BEGIN ISOLATION LEVEL REPEATABLE READ", "0A000"),
        ("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE", "0A000"),
        ("SET default_transaction_isolation = 'serializable'", "0A000"),
        *[(f"SET {each}", "0A000") for each in ("DateStyle = German", "NAMES 'LATIN1'", "extra_float_digits = 0")],
        *[(f"SET {each}", "0A000") for each in ("standard_conforming_strings = off", "ROLE postgres")],
        (";".join(f"PREPARE p{number} AS SELECT 1" for number in range(21)), "54000"),
        (";".join(f"DECLARE c{number} CURSOR WITH HOLD FOR SELECT 1" for number in range(4)), "54000"),
        ("BEGIN" + "; SAVEPOINT s" * 4, "54000"),
    ],
)
def test_what_plait_cannot_do_is_refused(con, sql, code):
    assert _code(con, sql) == code
    con.execute("ROLLBACK")
    assert con.execute("SELECT count(*) FROM orders").fetchone() == (1000,)


def test_a_cursor_that_has_failed_does_not_pass_for_finished(con):
    # The failure lies beyond what DuckDB computes ahead of its reader.
    failing = "SELECT CASE WHEN i < 30000000 THEN i ELSE error('late') END FROM range(31000000) AS t(i)"
    con.execute(f"DECLARE c CURSOR WITH HOLD FOR {failing}")
    assert [_code(con, "MOVE ALL c"), _code(con, "FETCH c")] == ["22000", "34000"]


def test_settings_belong_to_the_session(served, con):
    with psycopg.connect(served.url, autocommit=True, options=r"-c timezone=-3 --application_name=a\ b") as other:
        moment = "SELECT CAST(TIMESTAMPTZ '2024-01-01 01:00:00+00' AS date)::text"
        assert [it.execute(moment).fetchone()[0] for it in (con, other)] == ["2024-01-01", "2023-12-31"]
        other.execute("SET TIME ZONE 'UTC'; CREATE TEMP TABLE t AS SELECT 1 AS x")
        assert _code(con, "SELECT * FROM t") == "42P01"
        other.execute("DISCARD ALL")
        assert _code(other, "SELECT * FROM t") == "42P01"
        assert [other.info.parameter_status(it) for it in ("TimeZone", "application_name")] == ["Etc/GMT+3", "a b"]


def test_use_sets_the_search_path(con):
    assert con.execute("USE shop").statusmessage == "USE"
    assert con.execute("SHOW search_path").fetchone() == ('"shop"',)


def test_a_warning_is_a_notice(serve, tmp_path):
    (tmp_path / "t.csv").write_text("n\n" + "1\n2\nlost\n")
    with psycopg.connect(serve(sources={"files": tmp_path}).url) as con:
        notices = []
        con.add_notice_handler(lambda notice: notices.append((notice.severity, notice.message_primary)))
        con.execute("SELECT max(n) FROM t")
    assert [(severity, "lost" in text) for severity, text in notices] == [("WARNING", True)]
