"""Queries that take long to plan."""

import contextlib
import threading

import duckdb
import pytest

import plait
from plait.engine import compiler, outlining, preparing
from plait.planner import planning
from tests.execution.watching import eventually

TABLE = ["CREATE TABLE t (n BIGINT, k BIGINT)", "INSERT INTO t VALUES (1, 1), (2, 1), (30, 2), (-5, 3)"]
FIRST = "SELECT n, k FROM t WHERE n > 0"
LINKS = {
    "computed": "SELECT n + 1 AS n, k FROM {}",
    "grouped": "SELECT max(n) AS n, k FROM {} GROUP BY k",
    "limited": "SELECT n, k FROM {} ORDER BY n LIMIT 5",
    "union": "SELECT n, k FROM {} UNION SELECT 7, 7",
}


@pytest.fixture(scope="module")
def sources(make_source):
    return {"s": make_source("sqlite", *TABLE)}


def duckdbs_answer(query):
    with duckdb.connect() as oracle:
        return sorted(oracle.execute(";".join([*TABLE, "PRAGMA disable_optimizer", query])).fetchall())


def chain(link, length):
    return {"c0": FIRST} | {f"c{place + 1}": link.format(f"c{place}") for place in range(length)}


def with_ctes(queries):
    return f"WITH {', '.join(f'{name} AS ({text})' for name, text in queries.items())} FROM c{len(queries) - 1}"


@pytest.mark.filterwarnings("error")
def test_a_condition_does_not_grow_without_bound_in_a_chain_of_shared_ctes(sources):
    queries = chain("SELECT n, k FROM {0} UNION SELECT n, k FROM {0}", 30)
    with plait.connect(sources=sources) as con:
        assert "Whole tables" not in str(con.explain(f"{with_ctes(queries)} WHERE k = 1"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("link", "length"), [*((name, 100) for name in LINKS), ("computed", 300)])
@pytest.mark.parametrize("as_views", [False, True])
def test_a_long_chain_is_answered_and_its_first_condition_is_sent(sources, tmp_path, link, length, as_views):
    queries = chain(LINKS[link], length)
    federation = tmp_path / "federation.toml"
    federation.write_text("[views]\n" + "".join(f'{name} = "{text}"\n' for name, text in queries.items()) * as_views)
    with plait.connect(federation, sources=sources) as con:
        cursor = con.execute(f"FROM c{length}" if as_views else with_ctes(queries))
        assert sorted(cursor.fetchall()) == duckdbs_answer(with_ctes(queries))
        assert [step.rows <= 3 for step in cursor.report.steps if step.source] == [True]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("link", LINKS)
def test_deeply_nested_subqueries_give_no_warning(sources, link):
    query = FIRST
    for _ in range(110):
        query = LINKS[link].format(f"({query})")
    with plait.connect(sources=sources) as con:
        assert sorted(con.execute(query).fetchall()) == duckdbs_answer(query)


@pytest.mark.parametrize(
    ("module", "stage"),
    [
        (compiler, "bind"),
        (preparing, "resolve"),
        (planning, "simplify"),
        (planning, "Analysis"),
        (planning, "cheapest"),
        (planning, "assemble"),
        (preparing, "_check_columns"),
        (outlining, "outlined"),
    ],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_a_cancelled_query_stops_in_the_middle_of_a_stage_of_planning(sources, monkeypatch, module, stage):
    work, threads, finished = getattr(module, stage), [], []

    def cancelling(*arguments):
        threads.append(threading.current_thread())
        # The thread may get here before the connection has noted its job.
        eventually(lambda: any(not job.has_ended for job in con._jobs.running))
        con.cancel()
        finished.append(result := work(*arguments))
        return result

    with contextlib.closing(plait.connect(sources={**sources, "other": sources["s"]})) as con:
        with monkeypatch.context() as patch, pytest.raises(plait.OperationalError, match="cancelled"):
            patch.setattr(module, stage, cancelling)
            con.explain("SELECT a.n FROM s.t a JOIN other.t b USING (k) WHERE b.n > 1")
        threads[0].join()
        assert not finished
        assert con.execute("SELECT count(*) FROM s.t").fetchall() == [(4,)]
