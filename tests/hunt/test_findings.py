"""Cases that the hunt has found and shrunk."""

import contextlib
import sqlite3

import pytest

import plait
from hunt.federations import Column, Federation, Fragment, Table
from hunt.parameters import marker
from hunt.trees import node
from hunt.trials import Failed
from hunt.ways import Way


def test_an_outer_join_of_fragments_on_a_condition_that_no_piece_can_say(answer):
    halves = (Fragment("duckdb", "id < 2"), Fragment("duckdb", "id >= 2"))
    columns, rows = (Column("id", "BIGINT"), Column("l", "BIGINT[]")), (("1", "[1]"), ("2", "[2]"))
    federation = Federation((Table("a", halves, columns, rows), Table("b", halves, columns, rows)))
    sql = "SELECT a.id, b.id FROM a LEFT JOIN b ON a.id = b.id AND list_contains(a.l, 1)"
    assert answer(federation, sql, Way("largest")) == ["(1, 1)", "(2, None)"]


def test_a_joined_subquery_with_a_column_that_is_a_subquery(answer):
    columns = (Column("j", "BIGINT"),)
    federation = Federation((Table("a", "duckdb", columns, (("1",), ("2",))), Table("b", "duckdb", columns, (("1",),))))
    sql = "SELECT t.n FROM (SELECT j, (SELECT count(*) FROM a) AS n FROM b) t LEFT JOIN a ON t.j = a.j"
    assert answer(federation, sql, Way("largest")) == ["(2,)"]


@pytest.mark.parametrize("value", [sign * 2**bits + step for sign in (1, -1) for bits in (31, 63) for step in (-1, 0)])
def test_a_number_at_the_limit_of_its_type_has_the_type_that_duckdb_gives_it(answer, value):
    federation = Federation((Table("a", "duckdb", (Column("j", "INTEGER"),), (("1",),)),))
    sql = f"SELECT j, min({marker('int', str(value))}), max({value}) FROM a GROUP BY j"
    assert answer(federation, sql, Way("largest")) == [f"(1, {value}, {value})"]


@pytest.mark.filterwarnings("ignore:Whole tables are fetched, because DuckDB failed")
def test_a_rewritten_query_that_the_optimizer_of_duckdb_2_0_fails_on_is_answered(load):
    columns = (Column("id", "INTEGER"), Column("k", "INTEGER"), Column("f", "DOUBLE"))
    rows = (("1", "0", "1"), ("2", "0", "2"))
    trials = load(Federation(tuple(Table(name, "duckdb", columns, rows) for name in "abc")))
    sql = "SELECT a.id, t.id FROM a, LATERAL (SELECT c.id FROM b JOIN c ON b.f >= c.f WHERE b.id = a.id) t"
    assert sorted(trials.connection.execute(sql).fetchall()) == [(1, 1), (2, 1), (2, 2)]


@pytest.mark.filterwarnings("ignore:Whole tables are fetched, because DuckDB failed")
def test_a_sent_condition_that_the_optimizer_of_duckdb_2_0_fails_on_is_answered_and_passes(load):
    trials = load(Federation((Table("a", "duckdb", (Column("j", "UBIGINT"),), (("1",), (str(2**63),))),)))
    sql = f"SELECT k FROM (SELECT j + 1 AS k FROM a) WHERE k > {2**63}"
    assert not isinstance(trials.judge(node("query", sql), [Way("largest")]), Failed)
    assert trials.connection.execute(sql).fetchall() == [(2**63 + 1,)]


@pytest.mark.parametrize("pushdown", ["copy", "smallest", "largest"])
@pytest.mark.parametrize(
    "test",
    [
        "b.j IN (FROM a)",
        "EXISTS (FROM a u WHERE u.j = b.j)",
        "b.j IN (WITH w AS (FROM a) FROM w)",
        "b.j IN (VALUES (1), (5))",
    ],
)
def test_a_semi_join_on_a_subquery_reads_all_of_its_right_side(load, pushdown, test):
    columns = (Column("j", "BIGINT"),)
    tables = Table("a", "duckdb", columns, (("1",),)), Table("b", "sqlite", columns, (("2",), ("1",)))
    sql = f"SELECT a.j FROM a semi join b ON {test} OR b.j = 3"
    assert load(Federation(tables)).run(sql, Way(pushdown)).rows == [(1,)]


@pytest.mark.parametrize("pushdown", ["copy", "smallest", "largest"])
@pytest.mark.parametrize(
    "right",
    ["b ON sign(b.j - 2) != 1", "b ON b.j IN (1, 7)", "(FROM b WHERE sign(j - 2) != 1) ON true"],
)
def test_a_semi_join_below_an_outer_join_reads_all_of_its_right_side(load, pushdown, right):
    columns = (Column("j", "BIGINT"),)
    tables = Table("a", "duckdb", columns, (("2",),)), Table("b", "sqlite", columns, (("3",), ("1",)))
    sql = f"SELECT a.j FROM a t LEFT JOIN (a SEMI JOIN {right}) ON t.j = a.j WHERE a.j IS DISTINCT FROM 5 OR t.j < 0"
    assert load(Federation(tables)).run(sql, Way(pushdown)).rows == [(2,)]


def test_a_semi_join_with_a_grouped_subquery_loses_no_row_on_mariadb(answer):
    def table(name, id_, k, rows, **keys):
        return Table(name, "mariadb", (Column("id", "UINTEGER", is_required=True, **id_), k), rows, **keys)

    optional = Column("k", "UINTEGER", variant=5, is_indexed=True)
    required = Column("k", "UINTEGER", variant=9, is_required=True, is_indexed=True)
    left = table("b", {"variant": 1}, optional, (("10", "3"), ("4", "0"), ("8", None), ("6", None)), key=("id",))
    right = table("g", {"variant": 6, "is_indexed": True}, required, (("1", "3"), ("0", "0")))
    sql = "SELECT l.id FROM (SELECT DISTINCT k, id FROM b) l SEMI JOIN (SELECT DISTINCT k FROM g) r ON l.k = r.k"
    assert answer(Federation((left, right)), sql, Way("largest")) == ["(10,)", "(4,)"]


def test_sqlite_tests_for_null_in_bytes_that_it_has_converted_once(answer):
    columns = (Column("tz", "TIMESTAMP WITH TIME ZONE"), Column("bl", "BLOB"))
    rows = (("2020-01-01 00:00:00+00", "a"),)
    sql = "SELECT greatest(bl, bl), min(year(tz)), max(month(tz)) FROM c GROUP BY 1"
    assert answer(Federation((Table("c", "sqlite", columns, rows),)), sql, Way("largest")) == ["(b'a', 2020, 1)"]


@pytest.mark.parametrize("condition", ["lower(s) NOT IN ('y', 'z')", "flag"])
def test_a_collation_in_a_condition_does_not_reach_the_comparison_around_it_on_sqlite(tmp_path, condition):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript(
            "CREATE TABLE t (s TEXT COLLATE NOCASE, flag BOOLEAN); CREATE INDEX i ON t (s); "
            "INSERT INTO t VALUES ('a', 1), ('A', 'true')"
        )
    with plait.connect(sources={"s": f"sqlite:///{tmp_path}/a.db"}, pushdown="largest") as connection:
        for test in ("= 'a'", "IN ('a', 'b')", "> 'B'"):
            sql = f"SELECT count(*) FROM t WHERE CASE WHEN {condition} THEN s END {test}"
            assert connection.execute(sql).fetchall() == [(1,)]


def test_a_group_by_a_case_with_a_constant_branch(answer):
    federation = Federation((Table("a", "duckdb", (Column("s", "VARCHAR"),), (("x",),)),))
    constant = f"CAST(UUID '{'7' * 32}' AS VARCHAR) = 'x'"
    sql = f"SELECT CASE WHEN {constant} THEN 1 ELSE 9 END, min(s) FROM a GROUP BY 1"
    assert answer(federation, sql, Way("smallest")) == ["(9, 'x')"]


@pytest.mark.parametrize("kind", ["mongodb", "postgresql"])
def test_a_constant_that_cannot_be_cast_does_not_fail_on_an_empty_table(answer, kind):
    federation = Federation((Table("a", kind, (Column("j", "BIGINT"),), ()),))
    assert answer(federation, "FROM a WHERE j IS DISTINCT FROM 3.5e38::DOUBLE::BIGINT", Way("smallest")) == []


def test_a_try_over_an_aggregate_stays_outside_its_subquery(answer):
    federation = Federation((Table("a", "duckdb", (Column("j", "BIGINT"),), (("1",), ("2",))),))
    sql = "FROM (SELECT sum(j) AS total FROM a GROUP BY j) WHERE TRY(total % 2 = 0)"
    assert answer(federation, sql, Way("smallest")) == ["(2,)"]


def test_the_hour_of_a_date_lies_between_bounds_that_include_the_date(answer):
    federation = Federation((Table("a", "duckdb", (Column("d", "DATE"),), (("2021-06-15",),)),))
    sql = "SELECT count(*) FROM a WHERE date_trunc('hour', d) BETWEEN DATE '2020-01-01' AND DATE '2021-06-15'"
    assert answer(federation, sql, Way("smallest")) == ["(1,)"]
