"""TPC-H and the star schema on real servers, against one DuckDB database."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import duckdb
import pytest

import plait
from testbed import star, tpch
from testbed.servers import Server

WORKLOADS = {layout: workload for workload in (tpch, star) for layout in workload.LAYOUTS}
SCALES = {tpch: 0.01, star: 0.002}
COPIED = ("paper", "star_my")
"""Whole tables are fetched alike from wherever they are, so one layout of each schema will do."""

Federation = tuple[list[plait.Connection], duckdb.DuckDBPyConnection]


@pytest.fixture(scope="module")
def federation(postgresql: Server, mariadb: Server) -> Iterator[Callable[[str], Federation]]:
    """For a layout, a connection under each setting, and the reference."""

    @functools.cache
    def load(layout: str) -> Federation:
        workload = WORKLOADS[layout]
        data = workload.generate(SCALES[workload])
        sources = workload.load(layout, data, postgresql, mariadb)
        settings = ["cost", "largest", "smallest", *(["copy"] if layout in COPIED else [])]
        connections = [stack.enter_context(plait.connect(sources=sources, pushdown=each)) for each in settings]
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
    for connection in connections:
        tpch.check(query, connection.execute(query.sql).fetch_arrow_table(), reference)
