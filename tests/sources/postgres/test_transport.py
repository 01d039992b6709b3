from dataclasses import replace
from decimal import Decimal

import pytest

import plait
from plait.sources.postgres import transport
from tests.sources.reading import as_texts, describe, read, select
from tests.sources.stored_types import ALL


@pytest.fixture
def forms(monkeypatch):
    """The forms in which answers have been decoded."""
    seen = set()
    for form in ("from_rows", "from_packed"):
        decode = getattr(transport.Transport, form)
        monkeypatch.setattr(transport.Transport, form, lambda *given, f=form, d=decode: seen.add(f) or d(*given))
    return seen


@pytest.mark.parametrize("stored", [each for each in ALL if each.kind == "postgresql"], ids=str)
@pytest.mark.parametrize(("expected_rows", "form"), [(1e12, "from_rows"), (1000, "from_packed")])
def test_both_forms_carry_every_value(specimen, forms, stored, expected_rows, form):
    made = specimen(stored)
    for names in (["a"], ["id", "b", "a"]):
        found = read(made.session, select(made.table, *names, expected_rows=expected_rows))
        wanted = made.oracle.sql(f"SELECT {', '.join(names)} FROM {made.name}")
        assert as_texts(made.oracle.from_arrow(found)) == as_texts(wanted)
    assert forms == {form}


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("numeric(5,1)", "NaN"),
        ("numeric", "-Infinity"),
        ("numeric", "1e30"),
        ("numeric(50,0)", "1e40"),
        ("numeric(5,1)[]", "{NaN}"),
        ("int[]", "{{1},{2}}"),
        ("int[][]", "{1}"),
        ("timestamp", "294276-01-01"),
    ],
)
def test_both_forms_refuse_what_does_not_fit(make_source, open_session, connect, declared, value):
    url = make_source("postgresql", f"CREATE TABLE t (v {declared})", f"INSERT INTO t VALUES ('{value}')")
    for expected_rows in (1e12, 1000):
        session = open_session(url)
        with pytest.raises(plait.DataError, match=r's\.t\.v .*"t.v" = "VARCHAR"'):
            read(session, select(describe(session, "t"), "v", expected_rows=expected_rows))
    assert connect(url, types={"t.v": "VARCHAR"}).execute("SELECT count(reverse(v)) FROM t").fetchall() == [(1,)]


def test_too_many_rows_to_pack_are_read_again_as_rows(make_source, open_session, forms, monkeypatch):
    monkeypatch.setattr("plait.sources.postgres.session.PACKED_BYTES", 20_000)
    session = open_session(make_source("postgresql", "CREATE TABLE t AS SELECT generate_series(1, 50000) AS n"))
    query = replace(select(describe(session, "t"), "n"), expected_rows=200)
    assert sorted(read(session, query)["n"].to_pylist()) == list(range(1, 50_001))
    assert forms == {"from_rows"}


def test_a_loose_numeric_is_rounded_with_a_warning(make_source, connect):
    url = make_source("postgresql", "CREATE TABLE t (v numeric)", "INSERT INTO t VALUES (0.99999999999), (2), (0.5)")
    with pytest.warns(plait.Warning, match=r'rounded to 10 decimal places.*"t.v" = "DECIMAL\(38, 20\)"'):
        cursor = connect(url).execute("FROM t WHERE v = 1")
    assert cursor.fetchall() == [(1,)]
    assert [step.rows for step in cursor.report.steps if step.source] == [1]
    exact = connect(url, types={"t.v": "DECIMAL(38, 20)"}).execute("FROM t WHERE v BETWEEN 0.9 AND 1")
    assert exact.fetchall() == [(Decimal("0.99999999999"),)]


def test_the_settings_of_a_database_do_not_change_values(make_source, postgresql, connect):
    url = make_source(
        "postgresql",
        r"CREATE TABLE t AS SELECT date '2024-02-03' d, interval '-1 day 2 hours' i, 0.1::float8 + 0.2 f, 'a\b' s",
    )
    settings = ["DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -3"]
    for setting in [*settings, "standard_conforming_strings = off", "client_encoding = LATIN1"]:
        postgresql.execute(None, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")
    rows = connect(url).execute(r"SELECT COLUMNS(*)::VARCHAR FROM t WHERE s = 'a\b'").fetchall()
    assert rows == [("2024-02-03", "-1 day 02:00:00", "0.30000000000000004", r"a\b")]


def test_text_in_another_encoding_is_compared_here(postgresql, connect):
    database = postgresql.create_database() + "_win"
    postgresql.execute(None, f"CREATE DATABASE {database} ENCODING WIN1252 LOCALE_PROVIDER libc TEMPLATE template0")
    postgresql.execute(database, "CREATE TABLE t AS SELECT unnest(ARRAY['€', 'é']) AS s FROM generate_series(1, 2000)")
    connection = connect(postgresql.url(database))
    assert connection.execute("SELECT min(s), max(s) FROM t WHERE s <> '😀'").fetchall() == [("é", "€")]
