"""TPC-H and the star schema on real servers, against one DuckDB database."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType

import duckdb
import pytest

import plait
from testbed import star, tpch
from testbed.servers import Server
from testbed.workloads import files

WORKLOADS = {layout: workload for workload in (tpch, star) for layout in workload.LAYOUTS}
SCALES = {tpch: 0.01, star: 0.002}
COPIED = {("paper", "q08"), ("paper", "q11"), ("star_my", "whole_star")}
"""Whole tables are fetched alike for any query, and these have all the tables."""

Federation = tuple[dict[str, plait.Connection], duckdb.DuckDBPyConnection]


@pytest.fixture(scope="module")
def federation(postgresql: Server, mariadb: Server) -> Iterator[Callable[[str], Federation]]:
    """For a layout, a connection under each setting, and the reference."""

    @functools.cache
    def load(layout: str) -> Federation:
        workload = WORKLOADS[layout]
        data = workload.generate(SCALES[workload])
        sources = workload.load(layout, data, postgresql, mariadb)
        settings = ["cost", "largest", "smallest", "copy"]
        connections = {each: stack.enter_context(plait.connect(sources=sources, pushdown=each)) for each in settings}
        return connections, stack.enter_context(workload.reference(data))

    with ExitStack() as stack:
        yield load


@pytest.mark.parametrize(
    ("layout", "name"), [(layout, name) for layout, workload in WORKLOADS.items() for name in workload.QUERIES]
)
def test_the_answer_is_right_under_every_setting(
    federation: Callable[[str], Federation], layout: str, name: str
) -> None:
    connections, reference = federation(layout)
    query = WORKLOADS[layout].QUERIES[name]
    checked = []
    for setting, connection in connections.items():
        if setting != "copy" or (layout, name) in COPIED:
            answer = connection.execute(query.sql).fetch_arrow_table()
            if not any(map(answer.equals, checked)):
                tpch.check(query, answer, reference)
                checked.append(answer)


@pytest.mark.parametrize("name", tpch.QUERIES)
def test_slots_do_not_change_the_plan(federation: Callable[[str], Federation], name: str) -> None:
    """EXPLAIN plans with the literals themselves."""
    connection, sql = federation("paper")[0]["largest"], tpch.QUERIES[name].sql
    explained = {step["name"]: step["query"] for step in connection.explain(sql).to_dict()["steps"]}
    for _ in range(2):
        (cursor := connection.execute(sql)).fetch_arrow_table()
        assert {step.name: step.query for step in cursor.report.steps} == explained
    assert cursor.report.reused_plan


@pytest.mark.parametrize("workload", SCALES, ids=["tpch", "star"])
def test_every_query_can_be_written_over_whole_tables(workload: ModuleType) -> None:
    data = workload.generate(SCALES[workload])
    sources = {"files": files.written("parquet", tuple(data.tables), data).url}
    with plait.connect(sources=sources, pushdown="copy") as connection, workload.reference(data) as reference:
        for query in workload.QUERIES.values():
            tpch.check(query, connection.execute(query.sql).fetch_arrow_table(), reference)
