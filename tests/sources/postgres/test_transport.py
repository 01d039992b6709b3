import hashlib
from dataclasses import replace
from uuid import UUID

import pytest

import plait
from plait.algebra.queries import Call, Ref, Scan
from plait.sources import few_rows
from plait.sources.postgres import binary, transport
from testbed.programs import is_older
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
@pytest.mark.parametrize(("expected_rows", "form"), [(1e12, "from_rows"), (1e11, "from_rows"), (1000, "from_packed")])
def test_both_forms_carry_every_value(specimen, forms, monkeypatch, stored, expected_rows, form):
    if expected_rows == 1e12:
        # Many rows are decoded by columns.
        monkeypatch.setattr(few_rows, "MOST_VALUES", 0)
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
        ("numeric", "NaN" if is_older("postgresql", "14") else "-Infinity"),
        ("numeric", "1e38"),
        ("numeric(50,0)", "1e40"),
        ("numeric(5,1)[]", "{NaN}"),
        ("int[]", "{{1},{2}}"),
        ("int[][]", "{1}"),
        ("float8[]", "{{1},{2}}"),
        ("timestamp", "294276-01-01"),
        ("interval", "2600000 hours"),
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


@pytest.mark.parametrize("declared", ["text", "varchar(500000)", "bytea", "text[]"])
@pytest.mark.parametrize("is_split", [False, True])
def test_long_texts_that_take_little_room_on_disk_are_not_packed(
    make_source, open_session, forms, monkeypatch, declared, is_split
):
    monkeypatch.setattr("plait.sources.postgres.session.PACKED_BYTES", 4_000_000)
    text = "repeat('x', n / 2980 * 200000)"
    value = f"ARRAY[{text}]" if declared == "text[]" else f"{text}::{declared}"
    url = make_source("postgresql", f"CREATE TABLE t AS SELECT {value} AS v FROM generate_series(1, 3000) n", "ANALYZE")
    table = describe(session := open_session(url), "t")
    query = replace(select(table, "v"), relations=(Scan(table, "t", part=(0, 4096) if is_split else None),))
    assert (len(found := read(session, query)), found.nbytes // 200_000, forms) == (3000, 21, {"from_rows"})


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(("length", "form"), [(600, "from_packed"), (1100, "from_rows")])
def test_the_texts_of_a_row_are_measured_together(make_source, open_session, forms, count, length, form):
    names = [f"v{place}" for place in range(count)]
    texts = ", ".join(f"repeat('x', {length}) AS {name}" for name in names)
    table = describe(session := open_session(make_source("postgresql", f"CREATE TABLE t AS SELECT {texts}")), "t")
    found = read(session, replace(select(table, *names), relations=(Scan(table, "t", part=(0, 4096)),)))
    assert (found.to_pylist(), forms) == ([dict.fromkeys(names, "x" * length)], {form})


def test_a_long_text_that_a_join_repeats_is_not_packed(make_source, open_session, forms, monkeypatch):
    monkeypatch.setattr("plait.sources.postgres.session.PACKED_BYTES", 4_000_000)
    url = make_source(
        "postgresql",
        "CREATE TABLE one AS SELECT n, repeat('x', (n = 1)::int * 1900) AS v FROM generate_series(1, 1000) AS n",
        "CREATE TABLE many AS SELECT 1 AS n FROM generate_series(1, 5000)",
        "ANALYZE",
    )
    one, many = (describe(open_session(url), name) for name in ("one", "many"))
    joined = Call("=", (Ref("t", one.columns[0]), Ref("u", many.columns[0])))
    query = replace(select(one, "v"), relations=(Scan(one, "t"), Scan(many, "u")), where=(joined,), expected_rows=5000)
    assert (read(open_session(url), query)["v"].to_pylist(), forms) == (["x" * 1900] * 5000, {"from_rows"})


def test_a_null_in_a_required_column_moves_no_value(make_source, open_session):
    url = make_source("postgresql", "CREATE TABLE t AS SELECT nullif(n, 7) AS n FROM generate_series(1, 500) AS n")
    table = describe(session := open_session(url), "t")
    table = replace(table, columns=(replace(table.columns[0], nullable=False),))
    with pytest.raises(plait.OperationalError, match="NOT NULL holds NULL"):
        read(session, select(table, "n", expected_rows=500))


@pytest.mark.parametrize(
    ("declared", "value", "form"),
    [
        ("uuid", UUID(binary.UUID.null), "from_rows"),
        ("uuid", UUID(int=0), "from_packed"),
        ("int2", -(2**15), "from_packed"),
        ("int8 NOT NULL", -(2**63), "from_packed"),
    ],
)
def test_no_value_is_taken_for_null(make_source, open_session, forms, declared, value, form):
    url = make_source("postgresql", f"CREATE TABLE t (v {declared})", f"INSERT INTO t VALUES ('{value}')")
    session = open_session(url)
    found = read(session, select(describe(session, "t"), "v", expected_rows=1000))
    assert (found["v"].to_pylist(), forms) == ([value], {form})


def test_jsonb_needs_no_check_to_be_json_for_duckdb(make_source, connect):
    values = ["1e400", "-1e-400", r'"\ud83d\ude00\u0001"', "[" * 2000 + "]" * 2000]
    url = make_source("postgresql", "CREATE TABLE t (v jsonb)", *(f"INSERT INTO t VALUES ('{it}')" for it in values))
    found = connect(url).execute("SELECT json_valid(v), typeof(v) FROM t")
    assert found.fetchall() == [(True, "JSON")] * len(values)


def test_rows_keep_their_values_across_batches(make_source, open_session, forms, monkeypatch):
    monkeypatch.setattr("plait.sources.postgres.connection.BATCH_BYTES", 1)
    columns = "nullif(n % 3, 0) AS n, repeat('é', nullif(n % 4, 1)) AS s, md5(nullif(n % 2, 0)::text)::uuid AS u"
    url = make_source("postgresql", f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 20000) AS n")
    session = open_session(url)
    found = read(session, select(describe(session, "t"), "n", "s", "u", expected_rows=1e12))
    one = UUID(hashlib.md5(b"1").hexdigest())
    assert found.to_pylist() == [
        {"n": n % 3 or None, "s": None if n % 4 == 1 else "é" * (n % 4), "u": one if n % 2 else None}
        for n in range(1, 20001)
    ]
    assert found["n"].num_chunks > 1 and forms == {"from_rows"}


ODD_SETTINGS = [
    "TimeZone = 'America/New_York'",
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -3",
    "bytea_output = escape",
    "standard_conforming_strings = off",
    "client_encoding = LATIN1",
]
SENSITIVE = {
    "date": "2024-02-03",
    "timestamp": "2024-02-03 04:05:06.7",
    "timestamptz": "1850-02-03 02:00:00+00",
    "interval": "-1 day 02:00:00",
    "float8": "0.30000000000000004",
    "real": "1.2345678",
    "bytea": "Az",
}


@pytest.fixture
def oddly_set(make_source, postgresql):
    def make(*statements):
        url = make_source("postgresql", *statements)
        postgresql.execute(None, *(f"ALTER DATABASE {url.rpartition('/')[2]} SET {each}" for each in ODD_SETTINGS))
        return url

    return make


@pytest.mark.parametrize("rows", [1, 500], ids=["as rows", "packed"])
def test_the_settings_of_a_database_do_not_change_values(oddly_set, connect, rows):
    columns = (f"v{place} {type_}, a{place} {type_}[], m{place} {type_}[][]" for place, type_ in enumerate(SENSITIVE))
    values = (f"'{it}', '{{\"{it}\",NULL}}', '{{{{NULL,\"{it}\"}},{{NULL,NULL}}}}'" for it in SENSITIVE.values())
    url = oddly_set(
        f"CREATE TABLE t (s text, {', '.join(columns)})",
        rf"INSERT INTO t SELECT 'a\b', {', '.join(values)} FROM generate_series(1, {rows})",
        "ANALYZE",
    )
    connection = connect(url)
    for place, text in enumerate(SENSITIVE.values()):
        items = f"v{place}, a{place}[1], m{place}[1][2], a{place}[2], m{place}[2][2], len(m{place})"
        found = connection.execute(rf"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {items} FROM t WHERE s = 'a\b')")
        assert found.fetchall() == [(text, text, text, None, None, "2")] * rows


def test_a_view_gives_the_rows_that_its_own_client_sees(oddly_set, postgresql, connect):
    url = oddly_set(
        f"CREATE TABLE t ({', '.join(f'v{place} {type_}' for place, type_ in enumerate(SENSITIVE))})",
        f"INSERT INTO t VALUES {tuple(SENSITIVE.values())}",
        f"CREATE VIEW v AS SELECT {', '.join(f'v{place}::text' for place in range(len(SENSITIVE)))}, "
        "v2::date::text AS day, '01/02/2024'::text::date - date '2024-01-01' AS days FROM t",
    )
    seen = postgresql.execute(url.rpartition("/")[2], "TABLE v")
    assert seen[0][-2:] == ("02/02/1850", 31)
    assert connect(url).execute("FROM v").fetchall() == seen


def test_an_override_converts_the_value_and_not_the_servers_text(oddly_set, connect):
    url = oddly_set("CREATE TABLE t AS SELECT timestamptz '2024-02-03 00:00+00' z, 1.2345678::float8 f, 2::float8 n")
    connection = connect(url, types={"t.z": "DATE", "t.f": "DECIMAL(8, 7)", "t.n": "INTEGER"})
    assert connection.execute("SELECT COLUMNS(*)::VARCHAR FROM t").fetchall() == [("2024-02-03", "1.2345678", "2")]


def test_text_in_another_encoding_is_compared_here(postgresql, connect):
    database = postgresql.create_database() + "_win"
    locale = "LOCALE_PROVIDER libc" if postgresql.release >= (15,) else "LC_COLLATE 'C' LC_CTYPE 'C'"
    postgresql.execute(None, f"CREATE DATABASE {database} ENCODING WIN1252 {locale} TEMPLATE template0")
    postgresql.execute(database, "CREATE TABLE t AS SELECT unnest(ARRAY['€', 'é']) AS s FROM generate_series(1, 2000)")
    connection = connect(postgresql.url(database))
    assert connection.execute("SELECT min(s), max(s) FROM t WHERE s <> '😀'").fetchall() == [("é", "€")]
