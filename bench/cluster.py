"""TPC-H on a Dask cluster: beside embedded Plait over the slow link, and on more and more workers."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
from distributed import Client

import plait
from bench import wire
from bench.cases import TPCH_CASES
from bench.comparison import FIRST
from bench.databases import Databases, write_federation
from bench.engines import ENGINES
from bench.measure import Bench
from bench.worker import peak_rss
from testbed.cluster import SchedulerProcess, WorkerProcess
from testbed.relay import Relay
from testbed.servers import free_port
from testbed.workloads.answers import check, reference
from testbed.workloads.queries import Query

LAYOUT = "scattered"
PARTS = ("small", "slow", "workers")
_NEAR = {1: ["pg my pg2"], 2: ["pg", "my pg2"], 3: ["pg", "my", "pg2"], 4: ["pg", "my", "pg2", ""]}
_WANTED_SPEED, _WANTED_ADDED_MS, _ROUNDS = 1.5, 100, 30
_MEMORY_LIMIT = "250MB"
_LOOK_UP = Query("look-up", "SELECT c_name FROM customer WHERE c_custkey = 7")
# No source can do any of it, and no key narrows it.
_LARGE_JOIN = Query(
    "large join",
    "SELECT o_orderpriority, count(*) AS n FROM lineitem JOIN orders ON l_orderkey = o_orderkey\n"
    "WHERE l_comment < o_comment GROUP BY o_orderpriority",
)


@dataclass(frozen=True)
class _Cluster:
    scheduler: SchedulerProcess
    client: Client

    def usage(self) -> list[tuple[int, int, int]]:
        """Each worker's peak memory, and the bytes of rows and keys that it has sent and received."""

        def own(dask_worker: Any) -> tuple[int, int, int, int]:
            site = dask_worker.plugins["plait"]._service.site
            return int(site.name), os.getpid(), site.sent, site.received

        return [(peak_rss(pid), *traffic) for _, pid, *traffic in sorted(self.client.run(own).values())]


def run(databases: Databases, folder: Path, parts: Sequence[str], cases: Sequence[str], timeout: float) -> int:
    """The exit status. A wrong answer outside the slow link's table raises."""
    databases.warm(LAYOUT)
    file, is_right = write_federation(databases, LAYOUT, folder), True
    print(
        f"TPC-H at scale factor {databases.data.scale:g}, in the {LAYOUT} layout on {databases.versions()}. Servers, "
        f"scheduler, workers and client share {os.cpu_count()} cores. Every answer is checked.",
        flush=True,
    )
    with reference(databases.data) as answers:
        if "small" in parts:
            with _started(file, 3) as cluster:
                _small_queries(file, cluster, answers)
        if "slow" in parts:
            with _started(file, 3) as cluster:
                is_right = _slow_link(databases, cluster, answers, cases, timeout)
        if "workers" in parts:
            print(f"\nWith {_MEMORY_LIMIT} for each worker. Peak memory, sent and received are in MB, by worker.")
            for count in (1, 2, 4):
                _usage(file, count, f"{len(cases)} queries", [TPCH_CASES[each].query for each in cases], answers)
                _usage(file, count, _LARGE_JOIN.name, [_LARGE_JOIN], answers)
    return int(not is_right)


@contextmanager
def _started(file: Path, workers: int, *arguments: str) -> Iterator[_Cluster]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plait-bench-")))
        scheduler = stack.enter_context(SchedulerProcess(free_port(), folder))
        flags = (["-f", file, *arguments, "--near", *near.split()] for near in _NEAR[workers])
        started = [
            stack.enter_context(WorkerProcess(scheduler.address, str(number), folder, each))
            for number, each in enumerate(flags, 1)
        ]
        client = stack.enter_context(scheduler.client())
        for worker in started:
            worker.await_joining(client)
        yield _Cluster(scheduler, client)


def _timed(con: plait.Connection, query: Query, answers: duckdb.DuckDBPyConnection | None) -> float:
    began = time.perf_counter()
    answer = con.execute(query.sql).fetch_arrow_table()
    seconds = time.perf_counter() - began
    if answers is not None:
        check(query, answer, answers)
    return seconds


def _small_queries(file: Path, cluster: _Cluster, answers: duckdb.DuckDBPyConnection) -> None:
    print(f"\nWarm, on loopback, the median of {_ROUNDS} turns (wanted: under {_WANTED_ADDED_MS} ms added).")
    with plait.connect(file) as embedded, plait.connect(cluster=cluster.scheduler.address) as remote:
        for query in (_LOOK_UP, TPCH_CASES["small"].query):
            for con in (embedded, remote):
                _timed(con, query, answers)
            turns = [[_timed(con, query, None) for con in (embedded, remote)] for _ in range(_ROUNDS)]
            here, there = (1000 * statistics.median(each) for each in zip(*turns, strict=True))
            print(f"{query.name:<8} embedded {here:.0f} ms, cluster {there:.0f} ms: {there - here:.0f} ms added")


def _slow_link(
    databases: Databases, cluster: _Cluster, answers: duckdb.DuckDBPyConnection, cases: Sequence[str], timeout: float
) -> bool:
    engine, totals = replace(ENGINES["plait"], is_repeated=False), []
    print("\nThe client behind the slow link, in a fresh process for each figure.")
    print(f"{'':<6}{'embedded s':>12}{'wire MB':>9}{'cluster s':>12}{'wire MB':>9}")
    with wire.connect(databases, LAYOUT, "slow") as direct, Relay(cluster.scheduler.port, wire.slow_link()) as relay:
        through = wire.Wire({}, lambda: relay.bytes_both_ways)
        ways = [(direct, {}), (through, {"cluster": f"tcp://127.0.0.1:{relay.port}"})]
        benches = [Bench(LAYOUT, "slow", way, answers, settings, timeout, "") for way, settings in ways]
        for case in cases:
            figures = [bench.measure(engine, TPCH_CASES[case]) for bench in benches]
            if fault := next((each.wrong or each.error for each in figures if each.verdict), None):
                print(f"{case:<6}{fault}", flush=True)
                continue
            runs = [figure.runs[FIRST] for figure in figures]
            totals.append([cell for each in runs for cell in (each.seconds, each.bytes / 1e6)])
            print(_row(case, totals[-1]), flush=True)
    if totals:
        print(_row("total", total := [sum(column) for column in zip(*totals, strict=True)]))
        print(f"{len(totals)} of {len(cases)} answers are right. ", end="")
        print(f"The cluster is {total[0] / total[2]:.2f} times as fast in total (wanted at scale 1: {_WANTED_SPEED}).")
    return len(totals) == len(cases)


def _row(name: str, cells: Sequence[float]) -> str:
    return f"{name:<6}" + "".join(f"{cell:>{width}.2f}" for cell, width in zip(cells, (12, 9, 12, 9), strict=True))


def _usage(file: Path, count: int, name: str, queries: Sequence[Query], answers: duckdb.DuckDBPyConnection) -> None:
    with _started(file, count, "--memory-limit", _MEMORY_LIMIT) as cluster:
        idle = max(peak for peak, _, _ in cluster.usage())
        with plait.connect(cluster=cluster.scheduler.address) as con:
            seconds = sum(_timed(con, query, answers) for query in queries)
        peak, sent, received = (
            " / ".join(f"{each / 1e6:.0f}" for each in column) for column in zip(*cluster.usage(), strict=True)
        )
    usage = f"peak {peak} (idle {idle / 1e6:.0f}); sent {sent}; received {received}"
    print(f"{count} {'worker' if count == 1 else 'workers'}, {name}: {seconds:.1f} s; {usage}", flush=True)
