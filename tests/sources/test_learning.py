"""Types that are learned from data, with PostgreSQL's plain `numeric` as the example."""

import re
from decimal import Decimal

import pytest

import plait
from plait.engine import retries as attempts

FINE = Decimal("0.000000000012")
ROWS = 400_000


def table_of(make_source, *values, declared="numeric"):
    rows = ", ".join(f"({place}, '{value}')" for place, value in enumerate(values))
    return make_source(
        "postgresql", f"CREATE TABLE t (id int PRIMARY KEY, v {declared})", f"INSERT INTO t VALUES {rows}"
    )


@pytest.fixture
def late(make_source, postgresql):
    """A view whose last row has a fine value, and a function that lets the server send that row."""
    url = make_source(
        "postgresql",
        f"CREATE VIEW t AS SELECT repeat('x', 60) AS s, CASE WHEN n < {ROWS} THEN 1 "
        f"WHEN pg_advisory_xact_lock_shared(1)::text = '' THEN {FINE} END AS v FROM generate_series(1, {ROWS}) AS n",
    )
    with postgresql.connect(url.rpartition("/")[2]) as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        yield url, holder.close


@pytest.mark.parametrize("pushdown", ["copy", "cost", "largest"])
@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT count(DISTINCT v) FROM t WHERE v > 0", [(3,)]),
        ("SELECT id FROM t WHERE v = 0", []),
        ("SELECT id FROM t WHERE v = 0.000000000012", [(0,)]),
        ("SELECT id FROM t WHERE v = '0.000000000012'", [(0,)]),
        ("SELECT id FROM t WHERE v IN ('0.000000000034', '7')", [(1,)]),
        ("SELECT v FROM t WHERE id = 0", [(FINE,)]),
        ("SELECT count(*) FROM t WHERE v::DECIMAL(38, 10) = 0", [(2,)]),
        ("SELECT count(*) FROM t WHERE v::DECIMAL(20, 11) = 0.00000000001", [(1,)]),
        ("SELECT sum(v) FROM t", [(Decimal("1.123456789058345678"),)]),
    ],
)
def test_a_finer_value_widens_the_scale(make_source, connect, pushdown, query, rows):
    url = table_of(make_source, FINE, "0.000000000034", "1.123456789012345678")
    assert connect(url, pushdown).execute(query).fetchall() == rows


@pytest.mark.parametrize("values", [("1", "2.50", "2.5"), ("1", FINE, "1e-15"), ("1", "2", "-1e30")], ids=str)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(v), avg(v) FROM t",
        "SELECT sum(v), v FROM t GROUP BY v ORDER BY v",
        "SELECT min(v), max(v), count(DISTINCT v) FROM t",
        "SELECT v FROM t ORDER BY v DESC LIMIT 1",
        "SELECT sum(x.v) FROM t x JOIN t y USING (v)",
    ],
)
def test_values_that_the_source_computes_with_widen_the_type_too(make_source, connect, values, query):
    url = table_of(make_source, *values)
    pushed, copied = connect(url).execute(query), connect(url, "copy").execute(query)
    assert (pushed.fetchall(), pushed.description) == (copied.fetchall(), copied.description)
    assert re.search(r"sum\(|min\(|LIMIT", pushed.report.steps[0].query)


@pytest.mark.parametrize("pushdown", ["copy", "largest"])
@pytest.mark.parametrize(("value", "advice"), [("NaN", "VARCHAR"), ("1e40", "VARCHAR"), ("1e-40", "DOUBLE")])
def test_a_value_that_no_decimal_holds_is_an_error_under_every_plan(make_source, connect, pushdown, value, advice):
    with pytest.raises(plait.DataError, match=rf's\.t\.v is declared DECIMAL\(38,10\) but holds .*"{advice}"'):
        connect(table_of(make_source, 1, value), pushdown).execute("SELECT count(*) FROM t WHERE v > 0").fetchall()


@pytest.mark.parametrize(
    ("declared", "values", "learned"),
    [
        ("numeric", ["1.50000000000000000000", "-2"], "DECIMAL(38,10)"),
        ("numeric", ["-1e30", "0.25"], "DECIMAL(38,7)"),
        ("numeric", ["1e-38"], "DECIMAL(38,38)"),
        ("numeric", ["9" * 38], "DECIMAL(38,0)"),
        ("numeric(60, 30)", ["1e-25", "7"], "DECIMAL(38,25)"),
    ],
)
def test_the_type_holds_every_digit(make_source, connect, declared, values, learned):
    cursor = connect(table_of(make_source, *values, declared=declared)).execute("SELECT v FROM t ORDER BY id")
    assert (cursor.fetchall(), cursor.description[0][1]) == ([(Decimal(each),) for each in values], learned)


@pytest.mark.parametrize(("constant", "fetched"), [("'2'", 1), ("2.0", 1), ("'2.00000000001'", 3)])
def test_a_constant_is_sent_unless_it_was_rounded(make_source, connect, constant, fetched):
    cursor = connect(table_of(make_source, 1, 2, 3)).execute(f"SELECT id FROM t WHERE v = {constant}")
    assert (cursor.fetchall(), cursor.report.steps[0].rows) == ([(1,)], fetched)


@pytest.mark.parametrize(("kind", "rows"), [("postgresql", 1), ("postgresql", 200), ("mariadb", 1)])
def test_many_columns_widen_in_one_restart(make_source, connect, monkeypatch, kind, rows):
    """PostgreSQL sends few rows one by one, and more of them packed."""
    values = [Decimal(10) ** -places for places in (20, 0, 22, 25)]
    columns = ", ".join(f"v{place} decimal(60, 30)" for place in range(len(values)))
    row = f"({', '.join(f'{value:f}' for value in values)})"
    url = make_source(kind, f"CREATE TABLE t ({columns})", f"INSERT INTO t VALUES {', '.join([row] * rows)}")
    monkeypatch.setattr(attempts, "_MOST_WIDENINGS", 1)
    assert connect(url).execute("FROM t").fetchall() == [tuple(values)] * rows


def test_the_items_of_an_array_widen_too(make_source, connect):
    url = table_of(make_source, f"{{1,NULL,{FINE}}}", declared="numeric[]")
    assert connect(url).execute("SELECT v FROM t").fetchall() == [([1, None, FINE],)]


def test_only_values_that_no_type_holds_need_an_override(make_source, connect):
    connection = connect(url := table_of(make_source, "1e-20", "1e20"))
    assert connection.execute("SELECT v FROM t WHERE id = 0").fetchall() == [(Decimal("1e-20"),)]
    with pytest.raises(plait.DataError, match=r'"t\.v" = "DOUBLE"'):
        connection.execute("SELECT v FROM t WHERE id = 1").fetchall()
    assert connect(url, types={"t.v": "DOUBLE"}).execute("SELECT max(v) FROM t").fetchall() == [(1e20,)]


def test_an_override_is_never_widened(make_source, connect):
    with pytest.raises(plait.DataError, match=r"declared DECIMAL\(38,10\) but holds"):
        connect(table_of(make_source, FINE), types={"t.v": "DECIMAL(38, 10)"}).execute("FROM t").fetchall()


def test_a_query_starts_again_until_rows_have_reached_the_caller(late, connect):
    url, release = late
    cursor = connect(url).execute("FROM t")
    assert cursor.description[1][1] == "DECIMAL(38,10)"
    release()
    values = cursor.fetch_arrow_table()["v"]
    assert (len(values), values[-1].as_py(), cursor.description[1][1]) == (ROWS, FINE, "DECIMAL(38,12)")


@pytest.mark.parametrize("is_stream", [False, True])
def test_after_that_it_fails_and_the_next_one_succeeds(late, connect, is_stream):
    url, release = late
    cursor = (connection := connect(url)).execute("FROM t")
    rest = cursor.fetch_record_batch().read_all if is_stream else cursor.fetchone() and cursor.fetchall
    release()
    with pytest.raises(plait.DataError, match=r"s\.t\.v holds 0\.000000000012.*again.*DECIMAL\(38,12\)"):
        rest()
    assert len(connection.execute("FROM t").fetch_record_batch().read_all()) == ROWS


def test_a_temporary_table_gets_the_wider_type(late, connect):
    url, release = late
    release()
    connection = connect(url)
    assert connection.execute("CREATE TEMP TABLE kept AS FROM s.t").fetchall() == [(ROWS,)]
    assert connection.execute("SELECT min(v) FROM kept").fetchall() == [(FINE,)]


def test_a_mistake_does_not_lose_what_was_learned_but_refresh_does(make_source, connect):
    connection = connect(table_of(make_source, FINE))
    connection.execute("FROM t").fetchall()
    with pytest.raises(plait.ProgrammingError):
        connection.execute("SELECT missing FROM t")
    assert connection.execute("SELECT v FROM t WHERE id < 0").description[0][1] == "DECIMAL(38,12)"
    connection.refresh()
    assert connection.execute("SELECT v FROM t WHERE id < 0").description[0][1] == "DECIMAL(38,10)"


def test_a_fragmented_table_follows_each_of_its_fragments(make_source, tmp_path):
    values = [Decimal(1), FINE, Decimal("1e-15")]
    sources = "".join(f'sources.s{place}.url = "{table_of(make_source, each)}"\n' for place, each in enumerate(values))
    fragments = ", ".join(f'{{ from = "s{place}.t" }}' for place in range(len(values)))
    (tmp_path / "f.toml").write_text(f"{sources}tables.whole.fragments = [{fragments}]")
    with plait.connect(tmp_path / "f.toml") as connection:
        assert connection.execute("SELECT v FROM whole ORDER BY v DESC").fetchall() == [(each,) for each in values]


@pytest.mark.parametrize("scheme", ["sqlalchemy+postgresql+psycopg", "adbc+postgresql", "generic+postgresql"])
@pytest.mark.parametrize("value", ["v", "sum(v)", "max(v)"])
def test_the_generic_tier_widens_too(make_source, connect, scheme, value):
    url = table_of(make_source, FINE).replace("postgresql", scheme, 1)
    assert connect(url).execute(f"SELECT {value} FROM t").fetchall() == [(FINE,)]
