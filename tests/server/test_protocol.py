"""Sends the same messages to Plait and to PostgreSQL, which must answer alike."""

import pytest

from tests.server.raw import SYNC, Client, bind, describe, execute, message, parse, query

_FIVE = "SELECT n FROM (VALUES (1), (2), (3), (4), (5)) AS t(n)"
_ODD = (
    "SELECT * FROM (VALUES ('a,b', 1, DATE '2020-01-02'), ('', NULL, NULL), (NULL, 2, NULL), ('q\"\\', 3, NULL),"
    " ('x' || chr(10) || chr(9) || '|', 4, NULL), ('\\.', 5, NULL), ('é', 6, NULL)) AS t(\"a b\", n, day)"
)


def _simple(*statements):
    return [[query(each)] for each in statements]


_CONVERSATIONS = {
    "several statements": _simple(
        "SELECT 1 AS a; ; SELECT ';' AS b, $x$;$x$ AS c /* ; /* ; */ */ -- ;", "", " ; -- x", "SELECT E'\\';' AS e"
    ),
    "an error ends the message": _simple("SELECT 1 AS a; SELECT nothing; SELECT 2 AS b", "SELECT 3 AS c"),
    "codes": _simple(
        *("SELEC 1", "SELECT * FROM nothing", "SELECT nothing(1)", "SELECT 'x'::integer", "SELECT 2147483647 + 1"),
        *("SELECT $1", "SELECT 'open", "SELECT 1 /* open", "SHOW nothing", "SET nothing = 1", "BEGIN nothing"),
        *("SET server_version = '1'", "SET statement_timeout = 'x'", "SET TIME ZONE 'Nowhere'", "CLOSE nothing"),
        *("SELECT 1::nothing", "SELECT DATE '2020-02-30'"),
    ),
    "transactions": _simple(
        *("COMMIT", "BEGIN", "BEGIN", "SELECT nothing", "SELECT 1", "", "COMMIT", "START TRANSACTION READ ONLY"),
        *("COMMIT AND CHAIN", "DISCARD ALL", "ABORT", "SAVEPOINT a", "BEGIN ISOLATION LEVEL READ COMMITTED; END"),
    ),
    "savepoints": _simple(
        *("BEGIN; SET application_name = a; SAVEPOINT s; SET application_name = b", "SELECT nothing", "RELEASE s"),
        *("ROLLBACK TO s", "SHOW application_name", "RELEASE SAVEPOINT s", "ROLLBACK TO SAVEPOINT s", "ROLLBACK"),
    ),
    "settings": _simple(
        *("SET TIME ZONE 'asia/tokyo'", "SHOW timezone", "SELECT TIMESTAMPTZ '2020-01-01 00:00:00' AS t"),
        *("BEGIN; SET LOCAL TimeZone TO 'Europe/Oslo'", "SELECT TIMESTAMPTZ '2020-01-01 00:00:00+00' AS t", "COMMIT"),
        *("SET application_name = 'x'; SELECT nothing", "SHOW application_name", "SET statement_timeout = 90000"),
        *("SHOW statement_timeout", "RESET statement_timeout", "SET my.own = 'v'", "SHOW my.own"),
        *("SET search_path = a, 'B c'", "SHOW search_path", "SHOW TRANSACTION ISOLATION LEVEL"),
        "SELECT pg_catalog.set_config('application_name', 'y', false)",
    ),
    "prepare in SQL": _simple(
        *("PREPARE p (int, text) AS SELECT $1 + 1 AS n, $2 AS t", "EXECUTE p(1 + 1, 'a,b')", "EXECUTE p(NULL, NULL)"),
        *("EXECUTE p(1)", "PREPARE p AS SELECT 1", "DEALLOCATE p", "EXECUTE p(1, 'a')", "DEALLOCATE ALL"),
        *("PREPARE q AS SELECT nothing", "DEALLOCATE q"),
    ),
    "cursors": _simple(
        *(f"DECLARE c CURSOR FOR {_FIVE}", f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {_FIVE}", "FETCH c"),
        *("FETCH RELATIVE 2 FROM c", "MOVE 1 IN c", "FETCH FORWARD 5 FROM c", "FETCH ALL c", "CLOSE c"),
        *(f"DECLARE b BINARY CURSOR FOR {_FIVE}", "FETCH ABSOLUTE 2 b", "FETCH 0 b", "MOVE ALL b", "CLOSE ALL"),
        *(f"DECLARE c NO SCROLL CURSOR FOR {_FIVE}", "FETCH 2 c", "FETCH PRIOR c", "ROLLBACK"),
    ),
    "held cursors": _simple(
        *(f"DECLARE h CURSOR WITH HOLD FOR {_FIVE}", "FETCH h", f"BEGIN; DECLARE c CURSOR FOR {_FIVE}; COMMIT"),
        *("FETCH c", f"BEGIN; DECLARE g CURSOR WITH HOLD FOR {_FIVE}; ROLLBACK", "FETCH g", "FETCH h"),
        *(f"DECLARE h CURSOR WITH HOLD FOR {_FIVE}", "DISCARD ALL", "FETCH h"),
    ),
    "copy": _simple(
        *(f"COPY ({_ODD}) TO STDOUT {options}" for options in ("", "(FORMAT binary)", "WITH CSV HEADER", "BINARY")),
        f"COPY ({_ODD}) TO STDOUT (DELIMITER '|', NULL 'nil', HEADER)",
        f"COPY ({_ODD}) TO STDOUT (FORMAT csv, QUOTE '''', ESCAPE '\\', NULL '6', FORCE_QUOTE (day))",
        f"COPY ({_ODD}) TO STDOUT WITH DELIMITER AS E'\\t' CSV FORCE QUOTE *",
        *("COPY (SELECT '\\.' AS a) TO STDOUT CSV", "COPY (SELECT 1 AS a WHERE false) TO STDOUT (FORMAT 'binary')"),
        *("COPY (SELECT 1) TO STDOUT (FORMAT xml)", "COPY (SELECT 1) TO STDOUT (nothing 1)"),
    ),
    "temporary tables": _simple("CREATE TEMP TABLE t AS " + _FIVE, "COPY t (n) TO STDOUT", "DROP TABLE t"),
    "describing": [
        [parse("SELECT $1::bigint + 1 AS n, $2 AS t, 1.5::numeric(4,2) AS d", "s", 0, 25), describe("S", "s"), SYNC],
        [bind(b"1", None, statement="s", formats=(1, 0, 1)), describe("P"), execute(), SYNC],
        [parse(f"{_FIVE} WHERE n = $1"), describe("S"), bind(b"4"), execute(), SYNC],
        [parse("BEGIN"), describe("S"), bind(), describe("P"), execute(), parse(""), bind(), execute(), SYNC],
        [parse("SELECT $1 * 10000 AS n", "", 20), bind(b"1000000"), describe("P"), execute(), SYNC],
        [parse("SHOW DateStyle"), describe("S"), bind(), execute(), SYNC],
    ],
    "row limits": [
        [query("BEGIN")],
        [parse(_FIVE), bind(portal="p"), execute("p", 2), bind(portal="q"), execute("q", 5), SYNC],
        [execute("p", 2), execute("p", 2), execute("p", 2), execute("q"), message("C", b"P", "p"), SYNC],
        [execute("p"), SYNC],
    ],
    "a portal ends with its transaction": [[parse(_FIVE), bind(), execute("", 1), SYNC], [execute(), SYNC]],
    "a cursor is a portal": [
        [query("BEGIN")],
        [parse(f"DECLARE c CURSOR FOR {_FIVE} WHERE n > $1", "", 23), bind(b"2"), describe("P"), execute(), SYNC],
        [describe("P", "c"), execute("c", 1), parse("FETCH 1 c"), describe("S"), bind(formats=[1]), execute(), SYNC],
    ],
    "an error skips to Sync": [
        [bind(statement="nothing"), execute(), query("SELECT 1"), parse(_FIVE, "s"), SYNC],
        [parse(_FIVE, "s"), parse(_FIVE, "s"), SYNC],
        [parse("SELECT 1; SELECT 2"), SYNC],
        [bind(b"1", statement="s"), SYNC],
        [describe("X"), SYNC],
        [message("P", "", "SELECT 1"), SYNC],
        [message("C", b"S", "s"), message("C", b"S", "s"), describe("S", "s"), SYNC],
        [message("Q", b"SELECT '\xff'\0")],
        [message("d", b"stray"), message("c"), query("SELECT 1 AS a")],
    ],
    "an unknown message": [[message("?")]],
}


@pytest.fixture(scope="module")
def urls(serve, make_source):
    return serve().url, make_source("postgresql")


@pytest.mark.parametrize("name", _CONVERSATIONS)
def test_plait_answers_as_postgresql_does(urls, name):
    with Client.logged_in(urls[0]) as ours, Client.logged_in(urls[1]) as theirs:
        for messages in _CONVERSATIONS[name]:
            assert ours.ask(*messages) == theirs.ask(*messages), messages
