"""Each form of a key filter, chosen by the true keys and run on real sources."""

import itertools
import random
import re

import duckdb
import pytest

import plait
from plait.execution import keys
from testbed.tables import Table

KINDS = ["postgresql", "mariadb", "mysql", "sqlite", "duckdb"]
ROWS = 20_000
LINK = {"megabytes_per_second": 0.5}


@pytest.fixture(scope="module", params=KINDS)
def facts(request, make_source):
    """`k` has an index and `n` has none. Both run from -10,000 up."""
    digits = "(SELECT 0 AS d UNION ALL " + " UNION ALL ".join(f"SELECT {d}" for d in range(1, 10)) + ")"
    number = "(a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d - 10000)"
    tables = ", ".join(f"{digits} AS {name}" for name in "abcef")
    text = f"CONCAT('k', {number})" if request.param != "sqlite" else f"'k' || {number}"
    is_innodb = request.param in ("mariadb", "mysql")
    # By default InnoDB samples so few pages that its count may be off by a factor of four.
    options = " STATS_SAMPLE_PAGES = 10000, STATS_AUTO_RECALC = 0" if is_innodb else ""
    return request.param, make_source(
        request.param,
        f"CREATE TABLE t (k INTEGER PRIMARY KEY, n INTEGER, m INTEGER, s VARCHAR(9), pad VARCHAR(40)){options}",
        f"INSERT INTO t SELECT {number}, {number}, a.d, {text}, '{'x' * 40}' FROM {tables} WHERE f.d < 2",
        "ANALYZE TABLE t" if is_innodb else "ANALYZE",
    )


def joined(url, wanted, column):
    """The keys of the joined rows, and the fetch. The planner cannot know how many `wanted` there are."""
    with plait.connect(sources={"s": {"url": url, "cost": LINK}}) as con:
        cursor = con.execute(f"SELECT k, pad FROM s.t WHERE {column} = ANY (?)", [wanted])
        found = sorted(row[0] for row in cursor.fetchall())
    return found, next((step for step in cursor.report.steps if step.source), None)


def scattered(count):
    return sorted(random.Random(count).sample(range(-10_000, 10_000), count))


def test_a_few_keys_are_a_list(facts):
    found, fetch = joined(facts[1], [7, -3, None, 7, 2**40], "n")
    assert (found, fetch.rows) == ([-3, 7], 2)
    assert "-3,7" in fetch.query


def test_runs_of_keys_are_ranges(facts):
    wanted = [*range(-900, -100), *range(5000, 5500)]
    found, fetch = joined(facts[1], wanted, "n")
    assert (found, fetch.rows) == (wanted, len(wanted))
    assert len(fetch.query) < 500


@pytest.mark.parametrize("column", ["k", "n"])
def test_many_keys_are_a_bitmap_where_the_source_reads_one(facts, column):
    wanted = [-10_000, *scattered(5000), 9999]
    found, fetch = joined(facts[1], wanted, column)
    assert (found, fetch.rows) == (sorted(set(wanted)), len(set(wanted)))
    assert (len(fetch.query) < 6000) == (facts[0] not in ("sqlite", "duckdb"))


def test_keys_that_select_nearly_everything_are_not_sent(facts):
    found, fetch = joined(facts[1], wanted := scattered(19_000), "k")
    assert (found, fetch.rows) == (wanted, ROWS)
    assert "WHERE" not in fetch.query


def test_keys_that_the_column_cannot_hold_cancel_the_fetch(facts):
    found, fetch = joined(facts[1], [2**40, None], "n")
    assert found == []
    assert (fetch is None) == (facts[0] != "sqlite")


def test_an_aggregate_still_gives_its_row_without_keys(facts):
    with plait.connect(sources={"s": {"url": facts[1], "cost": LINK}}) as con:
        sql = "SELECT count(*), max(pad) FROM s.t WHERE n IN (SELECT unnest([]::INTEGER[]))"
        assert con.execute(sql).fetchall() == [(0, None)]


def test_text_keys_stay_text_and_match_by_their_bytes(facts):
    found, fetch = joined(facts[1], ["k5", "K6", "k7 ", "') OR ('1' = '1", "\\", "k-8", "🦆"], "s")
    assert (found, fetch.rows) == ([-8, 5], 2)


def test_a_key_that_the_source_cannot_spell_loses_no_row(facts):
    assert joined(facts[1], ["k5", "k\0"], "s")[0] == [5]


def test_composite_keys_pass_only_their_own_combinations(facts, make_source):
    pairs = make_source("duckdb", "CREATE TABLE p AS FROM (VALUES (1, 1), (2, 3), (3, 2), (14, 4)) AS v(n, m)")
    with plait.connect(sources={"s": {"url": facts[1], "cost": LINK}, "w": pairs}) as con:
        cursor = con.execute("SELECT k, pad FROM s.t JOIN w.p USING (n, m) ORDER BY k")
        assert [row[0] for row in cursor.fetchall()] == [1, 14]
    assert [step.rows for step in cursor.report.steps if step.source == "s"] == [2]


def test_keys_beyond_the_statement_limit_become_ranges(facts, monkeypatch):
    fill = keys._conditions
    monkeypatch.setattr(keys, "_conditions", lambda slot, given, dialect, room: fill(slot, given, dialect, 400))
    wanted = [*range(-9000, -8000, 3), *range(8000, 9000, 3)]
    found, fetch = joined(facts[1], wanted, "n")
    assert (found, fetch.rows) == (wanted, 2000)


def test_keys_stay_within_the_packet_limit_of_the_server(make_source, mariadb):
    url = make_source(
        "mariadb",
        "CREATE TABLE t (k INT, s TEXT, pad TEXT)",
        "INSERT INTO t SELECT seq, seq, REPEAT('x', 900) FROM seq_1_to_9000",
    )
    database, wanted = url.rpartition("/")[2], [str(n) for n in itertools.chain([5], range(10**8, 10**8 + 3000))]
    assert joined(url, wanted, "s")[1].rows == 1
    mariadb.execute(database, "SET GLOBAL max_allowed_packet = 16384")
    try:
        found, fetch = joined(url, wanted, "s")
    finally:
        mariadb.execute(database, "SET GLOBAL max_allowed_packet = DEFAULT")
    assert (found, fetch.rows) == ([5], 9000)


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        ("'it''s \"' || n || '\\é'", "VARCHAR"),
        ("n * 0.25", "DECIMAL(12, 2)"),
        ("TIMESTAMP '2020-01-01' + to_microseconds(n * 1000001)", "TIMESTAMP"),
        ("TIMESTAMPTZ '2020-01-01 00:00:00+00' + to_hours(n)", "TIMESTAMPTZ"),
        ("DATE '2020-01-01' + n::INTEGER", "DATE"),
    ],
)
@pytest.mark.parametrize("operator", ["INTERSECT", "EXCEPT"])
def test_keys_that_spare_nulls_reach_a_file_as_a_hash_join(tmp_path, value, type_, operator):
    rows = f"SELECT ({value})::{type_} AS k FROM (SELECT nullif(range, 7) AS n FROM range({{}}))"
    with duckdb.connect() as whole:
        for name, numbers in {"few": "0, 2100, 7", "many": "1000, 9000"}.items():
            whole.execute(f"CREATE TABLE {name} AS {rows.format(numbers)} UNION ALL SELECT NULL")
            whole.execute(f"COPY {name} TO '{tmp_path / name}.parquet'")
        sql = f"SELECT count(*), count(k) FROM (FROM few {operator} FROM many)"
        with plait.connect(sources={"s": {"url": tmp_path, "cost": {"value_ns": 5000}}}) as con:
            cursor = con.execute(sql)
            assert cursor.fetchall() == whole.execute(sql).fetchall()
        (fetch,) = (step for step in cursor.report.steps if step.source and '"many"' in step.query)
        assert fetch.rows == 158
        assert "MARK" in whole.execute(f"EXPLAIN {fetch.query}").fetchall()[0][1]


@pytest.mark.parametrize("facts", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("digits", "branches"), [(2, 2), (10, 0)])
def test_composite_keys_name_a_common_value_once(facts, make_source, digits, branches):
    rows = f"SELECT 'k' || range AS s, range % {digits} AS m FROM range(40)"
    pairs = make_source("duckdb", f"CREATE TABLE p AS {rows}")
    with plait.connect(sources={"s": {"url": facts[1], "cost": LINK}, "w": pairs}) as con:
        cursor = con.execute("SELECT k, pad FROM s.t JOIN w.p USING (s, m) ORDER BY k")
        assert [row[0] for row in cursor.fetchall()] == [n for n in range(40) if n % 10 < digits]
    (fetch,) = (step for step in cursor.report.steps if step.source == "s")
    assert len(re.findall(r'"m" = \d', fetch.query)) == branches


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_composite_keys_that_an_index_finds_come_without_lists_of_their_columns(make_source, kind):
    rows = [(a, b, "x" * 40) for a in range(200) for b in range(100)]
    table = Table("t", {"a": "INTEGER", "b": "INTEGER", "pad": "VARCHAR(40)"}, rows, key="a, b")
    url = make_source(kind, table, "ANALYZE TABLE t" if kind == "mariadb" else "ANALYZE")
    pairs = make_source("duckdb", "CREATE TABLE p AS SELECT range AS a, range % 100 AS b FROM range(110)")
    with plait.connect(sources={"s": {"url": url, "cost": LINK}, "w": pairs}) as con:
        cursor = con.execute("SELECT a, b, pad FROM s.t JOIN w.p USING (a, b) ORDER BY a")
        assert cursor.fetchall() == [(a, a % 100, "x" * 40) for a in range(110)]
    (fetch,) = (step for step in cursor.report.steps if step.source == "s")
    assert (fetch.rows, " AND " in fetch.query) == (110, False)
