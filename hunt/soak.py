"""Many threads, each with a connection, run many queries: `python -m hunt.soak`. Memory and descriptors stay flat."""

import argparse
import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

import plait
from testbed import servers
from testbed.servers import Server

_THREADS, _ROWS, _STAGES = 16, 2000, 10
_SETTLED_STAGES = 3
"""Caches of estimates, and the allocators' arenas, fill during these."""
_MOST_GROWTH = 1.1


def _filled(server: Server) -> str:
    numbers = f"generate_series(1, {_ROWS}) AS n(seq)" if server.kind == "postgresql" else f"seq_1_to_{_ROWS}"
    database = server.create_database()
    server.execute(
        database, "CREATE TABLE t (n int PRIMARY KEY, v int)", f"INSERT INTO t SELECT seq, seq * 2 FROM {numbers}"
    )
    return server.url(database)


def _ask(con: plait.Connection, chance: random.Random) -> None:
    """Constants differ, so that nothing which is kept by query can hide. Some queries fail, or are left unread."""
    n, kind = chance.randint(1, _ROWS), chance.random()
    if kind < 0.4:
        found, wanted = con.execute(f"SELECT v FROM {chance.choice(['pg', 'my'])}.t WHERE n = ?", [n]), [(2 * n,)]
    elif kind < 0.7:
        found, wanted = (
            con.execute(f"SELECT sum(b.v) FROM pg.t a JOIN my.t b USING (n) WHERE a.n <= {n}"),
            [(n * n + n,)],
        )
    elif kind < 0.9:
        found, wanted = con.execute(f"SELECT count(*) FROM my.t WHERE v > {2 * n}"), [(_ROWS - n,)]
    elif kind < 0.95:
        con.execute(f"SELECT a.v FROM pg.t a, range({n + 200})").fetchone()
        return
    else:
        try:
            con.execute(f"SELECT CAST('x' || v AS INTEGER) FROM pg.t WHERE n >= {n}")
        except plait.DataError:
            return
        raise AssertionError("A cast that cannot succeed did.")
    if (rows := found.fetchall()) != wanted:
        raise AssertionError(f"{rows} in place of {wanted}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hunt.soak", description=__doc__)
    parser.add_argument("--queries", type=int, default=20_000, help="of all threads together (default: 20000)")
    each = -(-parser.parse_args().queries // (_STAGES * _THREADS))
    process, seeds, stages = psutil.Process(), itertools.count(), []
    with ExitStack() as stack:
        kinds: dict[str, servers.Kind] = {"pg": "postgresql", "my": "mariadb"}
        urls = {name: _filled(stack.enter_context(servers.start(kind, tls=False))) for name, kind in kinds.items()}
        connections = [stack.enter_context(plait.connect(sources=urls)) for _ in range(_THREADS)]
        threads = stack.enter_context(ThreadPoolExecutor(_THREADS))

        def work(con: plait.Connection) -> None:
            chance = random.Random(next(seeds))
            for _ in range(each):
                _ask(con, chance)

        print(f"{'queries':>8}{'MB':>8}{'descriptors':>13}{'threads':>9}")
        for stage in range(1, _STAGES + 1):
            list(threads.map(work, connections))
            stages.append((process.memory_info().rss / 1e6, process.num_fds()))
            counts = f"{stages[-1][0]:>8.0f}{stages[-1][1]:>13}{threading.active_count():>9}"
            print(f"{stage * each * _THREADS:>8}{counts}", flush=True)
    growth = [
        last / max(column[:_SETTLED_STAGES]) for column, last in zip(zip(*stages, strict=True), stages[-1], strict=True)
    ]
    print(
        f"Every answer was right. Against the first three lines: memory {growth[0]:.2f}, descriptors {growth[1]:.2f}."
    )
    return int(max(growth) > _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
