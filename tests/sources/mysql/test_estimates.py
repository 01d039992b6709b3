import pytest

from plait.algebra.queries import Call, Literal
from tests.sources.reading import describe, ref, select


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_indexed_columns_are_estimated(make_source, open_session, kind):
    rows = ", ".join(f"({n}, {n % 50}, 'w{n % 100}', '{2000 + n % 20}-01-01', {n})" for n in range(2000))
    session = open_session(
        make_source(
            kind,
            "CREATE TABLE t (id INT PRIMARY KEY, k INT, s VARCHAR(9), d DATE, plain INT, KEY (k), KEY (s), KEY (d))",
            f"INSERT INTO t VALUES {rows}",
            "ANALYZE TABLE t",
        )
    )
    table = describe(session, "t")

    def where(name, op, text):
        column = ref(table, name)
        return select(table, "plain", where=(Call(op, (column, Literal(text, column.type))),))

    expected = {
        where("id", "=", "7"): 1,
        where("id", "<", "300"): 300,
        where("k", "=", "7"): 40,
        where("s", "=", "w7"): 20,
        where("d", "<", "2001-01-01"): 100,
        select(table, "k", group=(ref(table, "k"),)): 50,
    }
    assert table.rows == pytest.approx(2000, rel=0.3)
    assert session.estimate(list(expected)) == pytest.approx(list(expected.values()), rel=0.3)
    assert session.estimate([where("plain", "<", "5")]) == [None]
    assert session.estimate([where("id", "=", "-1")]) in ([None], [0], [1])
