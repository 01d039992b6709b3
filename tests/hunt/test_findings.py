"""Cases that the hunt has found and shrunk."""

from hunt.federations import Column, Federation, Fragment, Table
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
