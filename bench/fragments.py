"""`python -m bench.fragments`: planning over 1,000 fragments, and aggregates over 16 shards on the slow link."""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa

import plait
from bench import process
from bench.engines import ENGINES
from bench.job import Job
from bench.wire import slow_link
from testbed import servers, sky
from testbed.relay import Relay

_SEARCHES = {
    "a box of 16 tiles": "SELECT id FROM star WHERE ra BETWEEN 10 AND 40 AND dec BETWEEN 1 AND 20",
    "every tile": "SELECT count(*) FROM star WHERE magnitude < 6",
}
_SHARDS, _ROWS = 16, 6_000_000
_LOAD = f"""
    CREATE TABLE sale_{{shard}} AS
    SELECT id, 'region ' || hashint4(id) % 5 AS region, abs(hashint4(id + 1)) % 1000 AS product,
        id % 47 + 1 AS quantity, (abs(hashint4(id + 2)) % 100000 / 100.0)::numeric(9, 2) AS price
    FROM generate_series({{shard}}, {_ROWS - 1}, {_SHARDS}) AS id
"""
_AGGREGATES = {
    "by 9 regions": "SELECT region, count(*), sum(quantity), sum(price) FROM {} GROUP BY region ORDER BY region",
    "by 1,000 products": "SELECT product, sum(quantity * price), avg(price) FROM {} GROUP BY product ORDER BY product",
}


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder:
        for line in (each for lines in (_planning, _sharded) for each in lines(Path(folder))):
            print(line, flush=True)
            if line.startswith("WRONG"):
                return 1
    return 0


def _planning(folder: Path) -> Iterator[str]:
    file = sky.write(folder, stars_per_tile=1000)
    yield "Milliseconds over 1,000 Parquet fragments. First: on a new connection. Warm: the median of 20 more."
    yield f"{'search':<20}{'files':>7}{'connect':>9}{'first plan':>12}{'warm plan':>11}{'warm query':>12}"
    for name, sql in _SEARCHES.items():
        moments = [time.perf_counter()]
        with plait.connect(file) as con:
            for _ in range(22):
                moments.append(time.perf_counter())
                files = con.explain(sql).cost.files
            began = time.perf_counter()
            con.execute(sql).fetchall()
            ran = 1000 * (time.perf_counter() - began)
        opened, first, *warm = (1000 * (end - start) for start, end in pairwise(moments))
        yield f"{name:<20}{files:>7,}{opened:>9,.0f}{first:>12,.0f}{median(warm):>11,.0f}{ran:>12,.0f}"


def _sharded(folder: Path) -> Iterator[str]:
    file = folder / "shards.toml"
    fragments = (
        f'{{ from = "s{it}.sale_{it}", where = "id % {_SHARDS} = {it}", trusted = true }}' for it in range(_SHARDS)
    )
    file.write_text(f"tables.sale.fragments = [{', '.join(fragments)}]")
    tables = {f"sale_{shard}": f"s{shard}" for shard in range(_SHARDS)}
    with servers.start("postgresql", tuned=True, tls=False) as server, Relay(server.port, slow_link()) as relay:
        for shard in range(_SHARDS):
            server.execute(server.create_database(f"s{shard}"), _LOAD.format(shard=shard), "VACUUM ANALYZE")
        server.execute(None, "CHECKPOINT")
        urls = {name: relay.url(server.url(name)) for name in tables.values()}
        relations = {"plait": "sale", "duckdb": f"({' UNION ALL '.join(f'FROM {table}' for table in tables)})"}
        yield f"\n{_ROWS:,} rows in {_SHARDS} PostgreSQL databases, over the slow link. First runs, in fresh processes."
        yield f"{'aggregate':<20}{'plait s':>9}{'MB':>8}{'duckdb s':>10}{'MB':>8}{'speed':>8}{'shards s':>10}"
        for name, sql in _AGGREGATES.items():
            (ours, our_bytes, answer), (theirs, their_bytes, expected) = (
                _measure(engine, Job(sql.format(it), urls, tables, {"federation": str(file)}, (), None), relay, folder)
                for engine, it in relations.items()
            )
            if len(answer) != len(expected) or not all(map(_is_same, answer, expected)):
                yield f"WRONG: the engines disagree on the aggregate {name}."
            figures = f"{ours:>9.2f}{our_bytes / 1e6:>8.2f}{theirs:>10.2f}{their_bytes / 1e6:>8.1f}"
            yield f"{name:<20}{figures}{theirs / ours:>7.1f}x{_at_shards(server, sql):>10.2f}"
        yield "Shards: the servers' own time, for the query as written sent to all of them at once without the link."


def _at_shards(server: servers.Server, sql: str) -> float:
    began = time.perf_counter()
    with ThreadPoolExecutor(_SHARDS) as threads:
        list(threads.map(lambda shard: server.execute(f"s{shard}", sql.format(f"sale_{shard}")), range(_SHARDS)))
    return time.perf_counter() - began


def _measure(name: str, job: Job, relay: Relay, folder: Path) -> tuple[float, int, list[Any]]:
    """The seconds, the bytes, and all the values of the answer."""
    engine, answer, before = ENGINES[name], folder / "answer.arrows", relay.bytes_both_ways
    with process.engine(engine.python(), engine.module, job, timeout=600) as (worker, _):
        seconds = worker.ask({"timed": True, "keep": str(answer)})["seconds"]
    values = [value for column in pa.ipc.open_stream(answer.read_bytes()).read_all() for value in column.to_pylist()]
    return seconds, relay.bytes_both_ways - before, values


def _is_same(ours: Any, theirs: Any) -> bool:
    return math.isclose(ours, theirs) if isinstance(ours, float) else bool(ours == theirs)


if __name__ == "__main__":
    sys.exit(main())
