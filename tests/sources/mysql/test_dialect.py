"""The server's own plans for what the dialect prints."""

import pytest

from plait.algebra.queries import Call, Literal, Output, Scan, Select, SortKey
from tests.sources.reading import describe, ref, select


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_indexes_are_used_where_they_help(request, make_source, open_session, kind):
    rows = ", ".join(f"({n}, {n % 50}, 'w{n}', '{1000 + n}-01-01', {n})" for n in range(2000))
    session = open_session(
        make_source(
            kind,
            "CREATE TABLE t (id INT PRIMARY KEY, k INT, s VARCHAR(9), d DATE, plain INT, KEY (k), KEY (s), KEY (d))",
            f"INSERT INTO t VALUES {rows}",
            "ANALYZE TABLE t",
        )
    )
    table, server = describe(session, "t"), request.getfixturevalue(kind)

    def index_for(query):
        explain = "EXPLAIN" if kind == "mariadb" else "EXPLAIN FORMAT=TRADITIONAL"
        [plan] = server.execute(None, f"{explain} {session.dialect.statement(query)}")
        return plan[5 if kind == "mariadb" else 6]

    for name, op, text in [("s", "=", "w7"), ("s", "like", "w77%"), ("d", "<", "1003-01-01"), ("k", "=", "7")]:
        column = ref(table, name)
        assert index_for(select(table, "plain", where=(Call(op, (column, Literal(text, column.type))),))) == name
    assert index_for(select(table, "plain", order=(SortKey(ref(table, "id")),), limit=3)) == "PRIMARY"
    assert index_for(select(table, "k", group=(ref(table, "k"),))) == "k"
    total = Output("total", Call("sum", (ref(table, "plain"),), "HUGEINT"))
    assert index_for(Select((total,), (Scan(table, "t"),), group=(ref(table, "k"),))) is None
