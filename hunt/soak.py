"""Many threads, each with a connection, run many queries: `python -m hunt.soak`. Memory and descriptors stay flat."""

import argparse
import itertools
import random
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

import plait
from hunt.faults import leftovers
from hunt.faults.kinds import Failed
from hunt.faults.queries import ROWS, TABLES
from hunt.faults.victims import victim_on
from testbed import servers
from testbed.cache import private_cache
from testbed.programs import ALL_KINDS
from testbed.servers import Server
from testbed.tables import Database

_STAGES, _SETTLED_STAGES = 10, 3
"""Memory may grow in the first stages, while pools, caches and the allocators' arenas fill."""
_MOST_GROWTH = 1.1


class Usage(NamedTuple):
    queries: int
    megabytes: float
    descriptors: int
    threads: int


def stages(started: Sequence[Server], threads: int, queries: int) -> Iterator[Usage]:
    """Gives the usage after each tenth of the queries. Raises `Failed` if they have left anything behind."""
    each, process, seeds = -(-queries // (_STAGES * threads)), psutil.Process(), itertools.count()
    with tempfile.TemporaryDirectory(prefix="plait-soak-") as folder, ExitStack() as stack:
        victims, spilled = [stack.enter_context(victim_on(server)) for server in started], Path(folder, "spilled")
        urls = {victim.name: victim.url(is_relayed=False) for victim in victims} | _files(Path(folder))
        own = [stack.enter_context(plait.connect(sources=urls, spill_directory=spilled)) for _ in range(threads)]
        pool = stack.enter_context(ThreadPoolExecutor(threads))

        def work(con: plait.Connection, seed: int) -> None:
            chance = random.Random(seed)
            for _ in range(each):
                _ask(con, chance, *chance.sample([*urls], 2))

        for stage in range(1, _STAGES + 1):
            list(pool.map(work, own, seeds))
            leftovers.await_none(lambda: leftovers.of_queries(victims, spilled))
            megabytes = process.memory_info().rss / 1e6
            yield Usage(stage * each * threads, megabytes, process.num_fds(), threading.active_count())


def growth(usages: Sequence[Usage]) -> dict[str, float]:
    """For each resource, its last value divided by its highest in the first stages."""
    columns = dict(zip(Usage._fields, zip(*usages, strict=True), strict=True))
    return {name: values[-1] / max(values[:_SETTLED_STAGES]) for name, values in columns.items() if name != "queries"}


def _files(folder: Path) -> dict[str, str]:
    databases = [Database("sqlite", folder / "t.db"), Database("parquet", folder / "parquet")]
    for database in databases:
        database.fill(TABLES[0])
    return {database.kind: database.url for database in databases}


def _ask(con: plait.Connection, chance: random.Random, source: str, other: str) -> None:
    """Runs one query. Its constants vary, so a cache that grows with each would show. Some fail or are left unread."""
    (n, s), kind = chance.choice(ROWS), chance.random()
    if kind < 0.4:
        _expect(con, f"SELECT s FROM {source}.t WHERE n = ?", [n], s)
    elif kind < 0.7:
        join = f"{source}.t AS a JOIN {other}.t AS b USING (n)"
        _expect(con, f"SELECT sum(b.n) FROM {join} WHERE a.n <= {n} AND a.s = b.s", [], n * (n + 1) // 2)
    elif kind < 0.9:
        _expect(con, f"SELECT count(s) FROM {source}.t WHERE n > {n}", [], len(ROWS) - n)
    elif kind < 0.95:
        con.execute(f"SELECT n FROM {source}.t, range({n + 200})").fetchone()
    else:
        try:
            con.execute(sql := f"SELECT CAST(s AS INTEGER) FROM {source}.t WHERE n >= {n}")
        except plait.DataError:
            return
        raise Failed(f"No error from {sql}")


def _expect(con: plait.Connection, sql: str, parameters: Sequence[object], value: object) -> None:
    if (rows := con.execute(sql, parameters).fetchall()) != [(value,)]:
        raise Failed(f"{rows} in place of {value!r} from {sql} with {parameters}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hunt.soak", description=__doc__)
    parser.add_argument("--queries", type=int, default=20_000, help="of all threads together (default: 20000)")
    parser.add_argument("--threads", type=int, default=16, help="(default: 16)")
    chosen, usages = parser.parse_args(), []
    if min(chosen.queries, chosen.threads) < 1:
        parser.error("--queries and --threads must be 1 or more")
    try:
        with private_cache(), ExitStack() as stack:
            started = [stack.enter_context(servers.start(kind, tls=False)) for kind in ALL_KINDS]
            print("".join(f"{name:>13}" for name in Usage._fields))
            for usage in stages(started, chosen.threads, chosen.queries):
                usages.append(usage)
                print("".join(f"{each:>13,.0f}" for each in usage), flush=True)
    except (servers.Unavailable, Failed) as error:
        sys.exit(str(error))
    grown = growth(usages)
    print("Every answer was right, and no statement, transaction, thread or temporary file was left.")
    print(f"The last line against the first {_SETTLED_STAGES}:", ", ".join(f"{it} {grown[it]:.2f}" for it in grown))
    if too_much := [name for name in grown if grown[name] > _MOST_GROWTH]:
        sys.exit(f"Not flat: {', '.join(too_much)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
