"""Compares TPC-H's orders and lineitem between PostgreSQL and MariaDB, beside reladiff and beside fetching both.

python -m bench.diff --scale 1
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench import wire
from bench.engines import environments
from testbed import servers
from testbed.relay import Relay
from testbed.servers import Server
from testbed.tpch.dataset import generate
from testbed.workloads.dataset import Dataset

_TABLES, _STATES = ("orders", "lineitem"), ("none", "10", "1%")
_WANTED_SPEED, _WANTED_SHARE = 2, 200
_DATABASE = "tpch"
_TIMED = """
import json, sys, time
{imports}
left, right, table, key, columns = json.load(sys.stdin)
began = time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - began, found]))
"""
_CONNECT = "con = plait.connect(sources={'a': left, 'b': right})\n"
_IMPORTS = {
    "plait": "import plait.cli.loading; plait.cli.loading.load_engine()\n"
    "import plait.tools.diff.whole, plait.sources.postgres.session, plait.sources.mysql.session",
    "reladiff": "import logging, reladiff, psycopg2, mysql.connector; logging.disable()",
}
_WORK = {
    "diff": _CONNECT + "found = len(con.diff(f'a.{table}', f'b.{table}').fetch_arrow_table())",
    "except": _CONNECT
    + "a, b = f'FROM a.{table}', f'FROM b.{table}'\n"
    + "found = len(con.execute(f'({a} EXCEPT ALL {b}) UNION ALL ({b} EXCEPT ALL {a})').fetch_arrow_table()) // 2",
    "fetch": _CONNECT
    + "from concurrent.futures import ThreadPoolExecutor\n"
    + "list(ThreadPoolExecutor().map(lambda it: con.execute(f'FROM {it}.{table}').fetch_arrow_table(), 'ab'))\n"
    + "found = None",
    "reladiff": "sides = (reladiff.connect_to_table(url, table, tuple(key), extra_columns=tuple(columns)) "
    + "for url in (left, right))\nfound = len(list(reladiff.diff_tables(*sides))) // 2",
}


class Figure(NamedTuple):
    seconds: float
    bytes: int
    found: int | None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.diff", description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=0.25, help="default: 0.25")
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=_TABLES)
    parser.add_argument("--links", nargs="+", choices=wire.LINKS, default=list(wire.LINKS))
    given = parser.parse_args()
    data, peer, is_right = generate(given.scale), environments.reladiff(), True
    with (
        servers.start("postgresql", tuned=True, tls=False) as left,
        servers.start("mariadb", tuned=True, tls=False) as right,
    ):
        for server in (left, right):
            server.create_database(_DATABASE)
        print(f"TPC-H at scale factor {given.scale:g} on {os.cpu_count()} cores. Each figure has a fresh process, and")
        print("includes connecting but not importing. The tables' bytes are those of both as CSV.\n")
        for table in given.tables:
            for server in (left, right):
                data.load(table, server, _DATABASE)
                server.execute(_DATABASE, f"SELECT max({table[0]}_comment) FROM {table}")
            for state in _STATES:
                planted = _plant(right, table, state)
                for link in given.links:
                    with _linked(left, right, link) as way:
                        others = ("except", "fetch") if state == "1%" else ("reladiff",)
                        figures = {name: _run(name, peer, way, data, table) for name in ("diff", *others)}
                    print(
                        f"{table}, {planted:,} rows differ, {link}: {_verdict(figures, planted, data, table)}",
                        flush=True,
                    )
                    is_right &= figures["diff"].found == planted
    return int(not is_right)


def _plant(server: Server, table: str, state: str) -> int:
    """Changes rows that are scattered over the table, and returns how many differ now."""
    comment = f"{table[0]}_comment"
    scattered = f"crc32(concat({'o_orderkey' if table == 'orders' else 'l_orderkey, l_linenumber'}))"
    rows = {"none": "WHERE false", "10": f"ORDER BY {scattered} LIMIT 10", "1%": f"WHERE {scattered} % 100 = 0"}
    server.execute(_DATABASE, f"UPDATE {table} SET {comment} = 'Changed' {rows[state]}")
    [(count,)] = server.execute(_DATABASE, f"SELECT count(*) FROM {table} WHERE {comment} = BINARY 'Changed'")
    return int(count)


@contextmanager
def _linked(left: Server, right: Server, link: str) -> Iterator[wire.Wire]:
    urls = {"a": left.url(_DATABASE), "b": right.url(_DATABASE)}
    if link == "loopback":
        yield wire.Wire(urls, wire.loopback_bytes)
        return
    shared = wire.slow_link()
    with ExitStack() as stack:
        relays = [stack.enter_context(Relay(server.port, shared)) for server in (left, right)]
        relayed = {name: relay.url(url) for (name, url), relay in zip(urls.items(), relays, strict=True)}
        yield wire.Wire(relayed, lambda: sum(relay.bytes_both_ways for relay in relays))


def _run(name: str, peer: Path, way: wire.Wire, data: Dataset, table: str) -> Figure:
    key = data.tables[table].key.split(", ")
    arguments = [*way.urls.values(), table, key, [each for each in data.tables[table].columns if each not in key]]
    python, imports = (peer, _IMPORTS[name]) if name == "reladiff" else (sys.executable, _IMPORTS["plait"])
    script, before = _TIMED.format(imports=imports, work=_WORK[name]), way.bytes_so_far()
    done = subprocess.run(
        [python, "-c", script], input=json.dumps(arguments), stdout=subprocess.PIPE, text=True, check=True
    )
    seconds, found = json.loads(done.stdout)
    return Figure(seconds, way.bytes_so_far() - before, found)


def _verdict(figures: dict[str, Figure], planted: int, data: Dataset, table: str) -> str:
    ours = figures["diff"]
    lines = [f"{ours.seconds:.2f} s, {ours.bytes / 1e6:.3f} MB"]
    if "reladiff" in figures:
        lines[0] += (
            f", 1/{2 * data.csv(table).stat().st_size / ours.bytes:.0f} of the tables (wanted: under 1/{_WANTED_SHARE})"
        )
    for name, theirs in figures.items():
        if name != "diff":
            wanted = _WANTED_SPEED if name == "reladiff" else 1
            speed = f"diff is {theirs.seconds / ours.seconds:.2f} times as fast (wanted: {wanted})"
            lines.append(f"  {name}: {theirs.seconds:.2f} s, {theirs.bytes / 1e6:.3f} MB; {speed}")
        if theirs.found not in (None, planted):
            lines.append(f"  WRONG: {name} has found {theirs.found:,} rows")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
