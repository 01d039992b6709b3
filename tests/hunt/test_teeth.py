"""`python -m hunt --teeth` hunts for every broken condition. Here it does for one, and shrinks what it finds."""

import pytest

from hunt.federations import Column, Federation, Fragment, Table
from hunt.shrinking import Case, as_test, shrunk
from hunt.teeth import TEETH, bite
from hunt.trees import OPTIONAL, ORDER, listed, node
from hunt.ways import Way

(OFFSET,) = (tooth for tooth in TEETH if "OFFSET" in tooth.condition)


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
    names = {each.__name__: each for each in (Column, Federation, Fragment, Table, Way)}
    exec(as_test(case, "found"), names)
    names["test_found"](answer)
    with OFFSET.broken(), pytest.raises(AssertionError, match="wrong rows"):
        names["test_found"](answer)
