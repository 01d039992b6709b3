"""TPC-H with `orders` in MongoDB and the rest in PostgreSQL, and a scan of that collection beside pymongoarrow."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from bench import process, wire
from bench.cases import LAYOUTS, TPCH_CASES, Case
from bench.comparison import FIRST
from bench.databases import Databases
from bench.engines import ENGINES, environments
from bench.job import Job
from bench.measure import Bench
from bench.variants import VARIANTS
from testbed import servers
from testbed.servers import Server
from testbed.workloads.answers import reference
from testbed.workloads.queries import Query

LAYOUT, SCAN = "mongodb", "scan"
_DATABASE = "tpch"
_WANTED_SPEED, _WANTED_SCAN = 5, 1.3
_SCANS = 2


def run(databases: Databases, folder: Path, cases: Sequence[str], timeout: float) -> int:
    """The exit status."""
    postgresql, mongodb = LAYOUTS[LAYOUT]
    with servers.start("mongodb", folder / "mongodb", tuned=True, tls=False) as server:
        _load_once(server, databases, folder / "mongodb" / "orders.loaded")
        databases.warm(LAYOUT)
        _warm(server)
        urls = {postgresql.name: databases.url(LAYOUT, postgresql), mongodb.name: server.url(_DATABASE)}
        print(
            f"TPC-H at scale factor {databases.data.scale:g} on {os.cpu_count()} cores. MongoDB {server.version} holds "
            "orders, and PostgreSQL the rest.\nEach figure has a fresh process. A first run includes connecting and "
            "sampling the collection. Every answer is checked.",
            flush=True,
        )
        with reference(databases.data) as answers:
            bench = Bench(LAYOUT, "loopback", wire.Wire(urls, wire.loopback_bytes), answers, {}, timeout, "")
            # BSON has no date and no precision, so the columns' types are declared.
            columns = databases.data.tables["orders"].columns
            types = {mongodb.name: {f"orders.{name}": type_ for name, type_ in columns.items() if "CHAR" not in type_}}
            is_right = _queries(bench, [TPCH_CASES[each] for each in cases if each != SCAN], types)
            if SCAN in cases:
                is_right &= _scan(bench, ", ".join(columns), types)
    return int(not is_right)


def _load_once(server: Server, databases: Databases, loaded: Path) -> None:
    if not loaded.exists():
        print("Loading orders into mongodb", file=sys.stderr)
        databases.data.load("orders", server, _DATABASE)
        loaded.touch()


def _warm(server: Server) -> None:
    with server.connect() as client:
        orders = client[_DATABASE].orders
        for hint in [{"$natural": 1}, *(index["name"] for index in orders.list_indexes())]:
            orders.count_documents({}, hint=hint)


def _queries(bench: Bench, cases: list[Case], types: dict[str, dict[str, str]]) -> bool:
    engines = [replace(each, types=types, is_repeated=False) for each in (ENGINES["plait"], VARIANTS["copy"])]
    speeds = []
    if cases:
        print(f"\n{'':<6}{'first s':>9}{'wire MB':>9}{'copy s':>9}{'wire MB':>9}{'speed':>9}")
    for case in cases:
        ours, copy = (bench.measure(engine, case) for engine in engines)
        if fault := ours.fault or copy.fault:
            print(f"{case.name:<6}{ours.verdict or copy.verdict}: {fault}", flush=True)
            continue
        first, whole = ours.runs[FIRST], copy.runs[FIRST]
        speeds.append(whole.seconds / first.seconds)
        cells = first.seconds, first.bytes / 1e6, whole.seconds, whole.bytes / 1e6, speeds[-1]
        print(f"{case.name:<6}{''.join(f'{each:>9.2f}' for each in cells)}", flush=True)
    if speeds:
        print(
            f"{len(speeds)} of {len(cases)} answers are right. First runs are {geometric_mean(speeds):.1f} times as "
            f"fast as the copy, by geometric mean (wanted at scale 1: {_WANTED_SPEED})."
        )
    return len(speeds) == len(cases)


def _scan(bench: Bench, columns: str, types: dict[str, dict[str, str]]) -> bool:
    # A query of this name is checked by count and checksum, in a run of its own.
    case = Case(SCAN, Query("large", f"SELECT {columns} FROM orders"))
    job = Job(case.query.sql, bench.wire.urls, {"orders": next(iter(types))}, {}, (), None)
    ours, theirs = [], []
    for _ in range(_SCANS):
        figure = bench.measure(replace(ENGINES["plait"], types=types, is_repeated=False), case)
        if figure.verdict:
            print(f"{SCAN} {figure.verdict}: {figure.fault}")
            return False
        python = environments.pymongoarrow()
        with process.engine(python, "bench.engines.mongo_arrow", job, bench.timeout) as (worker, version):
            reply = worker.ask({"timed": True, "keep": None})
        if reply["rows"] != figure.runs[FIRST].rows:
            print(f"{SCAN} WRONG: {version} read {reply['rows']} rows")
            return False
        ours.append(figure.runs[FIRST].seconds)
        theirs.append(reply["seconds"])
    print(
        f"\nAll {reply['rows']:,} orders, best of {_SCANS} first runs: Plait {min(ours):.2f} s, {version} "
        f"{min(theirs):.2f} s. That is {min(ours) / min(theirs):.2f} times as long (wanted at most: {_WANTED_SCAN})."
    )
    return True
