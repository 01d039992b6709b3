from collections.abc import Iterator
from contextlib import nullcontext

import duckdb
import pyarrow as pa
import pytest

from testbed import tpch
from testbed.tpch.schema import TABLES

Reference = duckdb.DuckDBPyConnection


@pytest.fixture(scope="module")
def answers() -> Iterator[Reference]:
    with tpch.reference(tpch.generate(0.01)) as connection:
        yield connection


def changed(answers: Reference, name: str, change: str) -> pa.Table:
    return answers.sql(change.format(f"({tpch.QUERIES[name].sql})")).to_arrow_table()


@pytest.mark.parametrize("layout", tpch.LAYOUTS)
def test_a_layout_holds_each_table_once(layout: str) -> None:
    assert sorted(table for source in tpch.LAYOUTS[layout] for table in source.tables) == sorted(TABLES)


@pytest.mark.parametrize("query", tpch.QUERIES.values(), ids=tpch.QUERIES)
def test_the_reference_agrees_with_itself(answers: Reference, query: tpch.Query) -> None:
    tpch.check(query, answers.sql(query.sql).to_arrow_table(), answers)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("q01", "SELECT * REPLACE (avg_qty * (1 + 1e-13) AS avg_qty) FROM {}"),
        ("small", "FROM {} ORDER BY p_name DESC"),
        ("large", "FROM {} ORDER BY p_name DESC"),
    ],
)
def test_accepts(answers: Reference, name: str, change: str) -> None:
    tpch.check(tpch.QUERIES[name], changed(answers, name, change), answers)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("q06", "SELECT revenue AS income FROM {}"),
        ("q06", "SELECT revenue::DOUBLE AS revenue FROM {}"),
        ("q06", "SELECT revenue + 0.0001 AS revenue FROM {}"),
        ("q01", "SELECT * REPLACE (avg_qty * (1 + 1e-6) AS avg_qty) FROM {}"),
        ("q01", "FROM {} ORDER BY l_returnflag DESC"),
        ("q03", "SELECT * REPLACE (l_orderkey + 1 AS l_orderkey) FROM {}"),
        ("small", "FROM {} OFFSET 1"),
        ("large", "FROM {} OFFSET 1"),
        ("large", "SELECT * REPLACE (lag(c_name, 1, c_name) OVER (ORDER BY p_name) AS c_name) FROM {}"),
    ],
)
def test_rejects(answers: Reference, name: str, change: str) -> None:
    with pytest.raises(tpch.WrongAnswer):
        tpch.check(tpch.QUERIES[name], changed(answers, name, change), answers)


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
def test_a_limit_may_choose_among_ties(answers: Reference, direction: str) -> None:
    select = "SELECT n_regionkey, n_name FROM nation\nORDER BY n_regionkey"
    chosen = answers.sql(f"{select}, n_name {direction} LIMIT 7").to_arrow_table()
    tpch.check(tpch.Query("ties", f"{select}\nLIMIT 7"), chosen, answers)


def test_a_peer_may_round_a_double_to_a_decimal_but_not_miss_it(answers: Reference) -> None:
    query, change = tpch.QUERIES["q14"], "SELECT CAST(COLUMNS(*) + {} AS DECIMAL(9, 2)) FROM {{}}"
    tpch.check(query, changed(answers, "q14", change.format(0)), answers, same_types=False)
    with pytest.raises(tpch.WrongAnswer):
        tpch.check(query, changed(answers, "q14", change.format(0.01)), answers, same_types=False)


@pytest.mark.parametrize(
    ("ending", "given", "is_right"),
    [
        ("ORDER BY n_regionkey", "ORDER BY n_regionkey, n_name DESC", True),
        ("ORDER BY n_regionkey", "ORDER BY n_regionkey DESC", False),
        ("order by (n_regionkey) limit 4 offset 3", "ORDER BY n_regionkey, n_comment LIMIT 4 OFFSET 3", True),
        ("order by (n_regionkey) limit 4 offset 3", "ORDER BY n_regionkey, n_comment LIMIT 4 OFFSET 2", False),
        ("ORDER BY ALL LIMIT 3", "ORDER BY ALL LIMIT 3 OFFSET 1", False),
        ("WHERE n_name <> ' ORDER BY ' LIMIT 3", "ORDER BY n_name DESC LIMIT 3", True),
        ("WHERE n_regionkey IN (SELECT 1 ORDER BY 1 LIMIT 1)", "WHERE n_regionkey = 1 ORDER BY 1 DESC", True),
        ("WHERE n_regionkey IN (SELECT 1 ORDER BY 1 LIMIT 1)", "WHERE n_regionkey = 2", False),
    ],
)
def test_an_order_is_checked_without_its_keys_in_the_result(
    answers: Reference, ending: str, given: str, is_right: bool
) -> None:
    select = "SELECT n_name FROM nation"
    with nullcontext() if is_right else pytest.raises(tpch.WrongAnswer):
        tpch.check(tpch.Query("ties", f"{select} {ending}"), answers.sql(f"{select} {given}").to_arrow_table(), answers)
