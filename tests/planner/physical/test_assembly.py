import plait
from plait.planner.physical import assembly


def test_a_fetch_is_compared_only_with_those_that_read_the_same_rows(make_source, monkeypatch):
    compared, shared = [], assembly._shared
    monkeypatch.setattr(assembly, "_shared", lambda *given: compared.append(given) or shared(*given))
    url = make_source("sqlite", "CREATE TABLE t (a INT, b INT, k INT)", "INSERT INTO t VALUES (1, 2, 3), (4, 5, 99)")
    branches = [f"SELECT a FROM t WHERE k = {it} AND b > 0" for it in range(30)]
    query = " UNION ALL ".join([*branches, "SELECT b FROM t AS other WHERE b > 0 AND k = 3"])
    with plait.connect(sources={"s": url}, pushdown="smallest") as con:
        cursor = con.execute(query)
        assert sorted(cursor.fetchall()) == [(1,), (2,)]
    assert (sum(step.source == "s" for step in cursor.report.steps), len(compared)) == (30, 1)
