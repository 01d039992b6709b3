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
import psutil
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
PARTS = ("small", "tpch", "scale", "slow")
_APART = ["pg", "my", "pg2"]
_WANTED_SPEED, _WANTED_ADDED_MS, _ROUNDS = 1.5, 150, 30
_WANTED_SCALING, _MEMORY_LIMIT_MB, _WANTED_EXCESS_MB = 3, 250, 500
_LOOK_UP = Query("look-up", "SELECT c_name FROM customer WHERE c_custkey = 7")
# No source can do any of it, and no key narrows it.
_LARGE_JOIN = Query(
    "large join",
    "SELECT p_brand, count(*) AS n FROM lineitem JOIN part ON l_partkey = p_partkey\n"
    "WHERE l_comment < p_name GROUP BY p_brand",
)


@dataclass(frozen=True)
class _Cluster:
    scheduler: SchedulerProcess
    client: Client

    def usage(self) -> list[tuple[int, int, int]]:
        """Each worker's peak memory, the tasks that it has run, and the bytes that it has sent."""

        def own(dask_worker: Any) -> tuple[int, int, int, int]:
            sent = dask_worker.transfer_outgoing_bytes_total
            return int(dask_worker.name), os.getpid(), dask_worker.state.executed_count, sent

        return [(peak_rss(pid), *work) for _, pid, *work in sorted(self.client.run(own).values())]

    def scheduler_seconds(self) -> float:
        return float(sum(psutil.Process(self.scheduler.process.pid).cpu_times()[:2]))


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
        if {"small", "tpch", "slow"} & {*parts}:
            with _started([(file, near) for near in _APART]) as cluster:
                if "small" in parts:
                    _small_queries(file, cluster, answers)
                if "tpch" in parts:
                    print(f"\n{len(cases)} queries, with one worker near each source.")
                    _usage(cluster, [TPCH_CASES[each].query for each in cases], answers)
                if "slow" in parts:
                    is_right = _slow_link(databases, cluster, answers, cases, timeout)
        if "scale" in parts:
            _scaling(databases, folder, answers)
    return int(not is_right)


@contextmanager
def _started(workers: Sequence[tuple[Path, str]]) -> Iterator[_Cluster]:
    """`workers` has the federation file of each, and the sources that it is near."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plait-bench-")))
        scheduler = stack.enter_context(SchedulerProcess(free_port(), folder))
        flags = (["-f", file, f"--memory-limit={_MEMORY_LIMIT_MB}MB", "--near", *it.split()] for file, it in workers)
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


def _scaling(databases: Databases, folder: Path, answers: duckdb.DuckDBPyConnection) -> None:
    print("\nA join that no key can narrow. Each worker has a slow link of its own to the sources.")
    seconds = []
    for count in (1, 4):
        with ExitStack() as stack:
            files = [Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)), "f.toml") for _ in range(count)]
            for file in files:
                urls = stack.enter_context(wire.connect(databases, LAYOUT, "slow")).urls
                file.write_text("".join(f'sources.{name}.url = "{urls[name]}"\n' for name in ("pg", "pg2")))
            cluster = stack.enter_context(_started([(file, "pg pg2") for file in files]))
            seconds.append(_usage(cluster, [_LARGE_JOIN], answers))
    print(
        f"Four workers are {seconds[0] / seconds[1]:.2f} times as fast as one (wanted at scale 1: {_WANTED_SCALING})."
    )


def _usage(cluster: _Cluster, queries: Sequence[Query], answers: duckdb.DuckDBPyConnection) -> float:
    """Prints what each worker and the scheduler have done for the queries, and returns the seconds that they took."""
    with plait.connect(cluster=cluster.scheduler.address) as con:
        con.explain(queries[0].sql)
        before, busy = cluster.usage(), -cluster.scheduler_seconds()
        seconds = sum(_timed(con, query, answers) for query in queries)
        busy += cluster.scheduler_seconds()
    tasks = 0
    for number, ((peak, ran, sent), (_, ran_before, sent_before)) in enumerate(
        zip(cluster.usage(), before, strict=True), 1
    ):
        tasks += ran - ran_before
        work = f"{ran - ran_before} tasks, {(sent - sent_before) / 1e6:.1f} MB sent"
        print(f"  worker {number}: {work}, peak {peak / 1e6:.0f} MB (wanted: {_MEMORY_LIMIT_MB + _WANTED_EXCESS_MB})")
    print(
        f"  {seconds:.1f} s. The scheduler took {busy:.2f} s of CPU, {1000 * busy / tasks:.1f} ms a task.", flush=True
    )
    return seconds
