"""`python -m hunt --teeth` hunts for every broken condition. Here it does for one, and shrinks what it finds."""

from dataclasses import replace

import pytest

from hunt.changes import REFRESH, STORE, Change
from hunt.federations import Column, Federation, Fragment, Table
from hunt.shrinking import Case, as_test, failure_of, shrunk
from hunt.teeth import TEETH, bite
from hunt.trees import OPTIONAL, ORDER, Node, listed, node
from hunt.trials import Failed
from hunt.ways import Way

(OFFSET,) = (tooth for tooth in TEETH if "OFFSET" in tooth.condition)
ONE_ROW = Federation((Table("a", "duckdb", (Column("id", "BIGINT"),), (("2",),)),))
IN_A_RERUN = Failed(Way("largest", keeps_plan=True), "", "")


def printed_test(case):
    names = {each.__name__: each for each in (Change, Column, Federation, Fragment, Table, Way)}
    exec(as_test(case, "found"), names)
    return names["test_found"]


@pytest.mark.parametrize("tooth", TEETH, ids=lambda tooth: tooth.function.__name__)
def test_a_tooth_changes_the_planner_and_puts_it_back(tooth):
    sound = tooth.function.__code__
    with tooth.broken():
        assert tooth.function.__code__ != sound
    assert tooth.function.__code__ is sound


def test_the_hunt_catches_a_broken_condition():
    (tooth,) = (tooth for tooth in TEETH if "outer join becomes inner" in tooth.condition)
    assert bite(tooth, range(300), ["sqlite"], {}) is not None


def test_a_failure_shrinks_to_a_test_that_fails_until_the_fault_is_gone(load, answer):
    columns = (Column("id", "BIGINT"), Column("k", "BIGINT", is_indexed=True), Column("s", "VARCHAR"))
    rows = (("1", "1", "x"), ("2", "1", "y"), ("3", "2", None))
    federation = Federation((Table("a", "sqlite", columns, rows), Table("b", "sqlite", columns, ())), is_distant=True)
    where = node(OPTIONAL, " WHERE {}", listed(" AND ", ["k > 0", "id < 9"]))
    query = node("query", "SELECT id FROM a{}{}", where, node(ORDER, " ORDER BY 1 LIMIT 1 OFFSET 1"))
    with OFFSET.broken():
        case = shrunk(Case(federation, query, load(federation).judge(query, [Way(draw=1)])), {}, 60)
    assert str(case.query) == "SELECT id FROM a ORDER BY 1 LIMIT 1 OFFSET 1"
    assert case.federation == Federation((Table("a", "duckdb", columns[:1], (("2",), ("3",))),))
    printed_test(case)(answer)
    with OFFSET.broken(), pytest.raises(AssertionError, match="wrong rows"):
        printed_test(case)(answer)


def test_a_plan_that_is_wrong_for_other_values_shrinks_to_a_test(rerun_failure):
    (tooth,) = (tooth for tooth in TEETH if "must stay equal" in tooth.condition)
    low, high = Node("int", ("1",), variants=("1", "1", "1")), Node("int", ("1",), variants=("1", "0", "2"))
    query = node("query", "SELECT id FROM a WHERE id BETWEEN {} AND {}", low, high)
    case = Case(ONE_ROW, query, IN_A_RERUN)
    with tooth.broken():
        case = shrunk(replace(case, failure=failure_of(case, {})), {}, 60)
    test = printed_test(case)
    assert [str(case.query.variant(number))[-7:] for number in range(case.query.count_variants())] == [
        "1 AND 1",
        "1 AND 2",
    ]
    test(rerun_failure)
    with tooth.broken(), pytest.raises(AssertionError, match="wrong rows"):
        test(rerun_failure)


def test_a_plan_that_is_wrong_after_a_change_is_caught_and_becomes_a_test(rerun_failure):
    (tooth,) = (tooth for tooth in TEETH if "change to the catalog" in tooth.condition)
    changes = (Change(STORE, "a", "added", "BIGINT"), Change(REFRESH, "a"))
    case = Case(ONE_ROW, node("query", "FROM a"), IN_A_RERUN, changes)
    printed_test(case)(rerun_failure)
    with tooth.broken(), pytest.raises(AssertionError, match="wrong columns"):
        printed_test(case)(rerun_failure)
