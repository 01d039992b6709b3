"""Integrates many annotated TPC-H schemas, and turns the Unity paper's small query into subqueries for them."""

import gc
import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import plait
from bench import process
from plait.cancellation import Cancellation
from plait.engine.translating import read_as_sql
from testbed.tpch.annotations import QUERIES, annotation
from testbed.tpch.schema import TABLES

_STAGES = ("integrate", "connect", "to SQL", "subqueries")
_PATIENCE = 120


def lines(counts: Sequence[int]) -> Iterator[str]:
    yield (
        "\nEach schema is an empty SQLite source with its own TOML annotation and its own scope. Seconds, in a fresh\n"
        "process. Integrate: open the federation, read the annotations and merge them. Connect: describe the tables\n"
        "and find their references. To SQL: translate the query. Subqueries: translate it again, bind and plan it.\n"
        "Wanted for 100: integrate 0.15 (the paper: 1.4) and subqueries 0.5 (the paper: 5.1).\n"
        f"{'schemas':>8}{''.join(f'{each:>12}' for each in _STAGES)}{'fetches':>9}"
    )
    for count in counts:
        try:
            with process.fresh([sys.executable, "-m", "bench.integration"], _PATIENCE) as worker:
                reply = worker.ask({"count": count})
        except process.Failed as failure:
            yield f"{count:>8}  FAILED: {failure}"
        else:
            yield f"{count:>8}{''.join(f'{reply[each]:>12.3f}' for each in _STAGES)}{reply['fetches']:>9}"


def _sources(count: int, folder: Path) -> dict[str, dict[str, object]]:
    with closing(sqlite3.connect(database := folder / "tpch.db")) as empty:
        for table in TABLES.values():
            empty.execute(table.create(f"PRIMARY KEY ({table.key})"))
    sources = {}
    for number in range(count):
        (file := folder / f"s{number}.toml").write_text(annotation(TABLES, f"Firm {number}"))
        sources[f"s{number}"] = {"url": f"sqlite:///{database}", "annotations": file}
    return sources


def _measure(count: int, folder: Path) -> dict[str, float]:
    figures: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        figures[name] = time.perf_counter() - began

    sources, query = _sources(count, folder), QUERIES["small"]
    # Imports are not timed, and nor is the full garbage collection that they have made due.
    plait.connect(sources={"s0": sources["s0"]["url"]}).close()
    gc.collect()
    with stage("integrate"):
        con = plait.connect(sources=sources)
        catalog = con._runner.catalog
        assert len(catalog.concepts.schema.annotations) == count
    with con:
        with stage("connect"):
            catalog.concepts.graph(None, Cancellation())
        with stage("to SQL"):
            read_as_sql(query, catalog, Cancellation(), print)
        with stage("subqueries"):
            figures["fetches"] = con.explain(query).cost.subqueries
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(_measure(json.loads(input())["count"], Path(scratch))))
