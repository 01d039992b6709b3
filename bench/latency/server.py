"""`plait serve` in a process of its own, beside PostgreSQL itself with the same client."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median
from typing import Any

import psutil
import psycopg

from bench.latency.setting import Setting
from bench.latency.timing import Line, Trial, medians, same_rows
from testbed.servers import Unavailable
from testbed.workloads.answers import WrongAnswer

_ROWS, _CLIENTS, _SECONDS = 1_000_000, 64, 300
_SALES = f"""
    CREATE TABLE sales AS
    SELECT i AS id, i % 20000 AS part, (i % 50)::numeric(15,2) AS quantity, (i * 0.37)::numeric(15,2) AS price,
        DATE '2020-01-01' + i % 2500 AS day, left(md5(i::text), 10 + i % 23) AS note
    FROM generate_series(1, {_ROWS}) AS i
"""
_JOINS = {
    "PostgreSQL": "SELECT c_name, o_orderdate, o_totalprice FROM customer JOIN orders ON o_custkey = c_custkey "
    "WHERE c_custkey = :key",
    "two sources": "SELECT l_quantity, p_name FROM lineitem JOIN part ON p_partkey = l_partkey WHERE l_orderkey = :key",
}


@contextmanager
def _serving(sources: Mapping[str, str]) -> Iterator[tuple[dict[str, str], psutil.Process]]:
    """The URLs of Plait and of the source "pg", and Plait's process."""
    command = [sys.executable, "-m", "plait", "serve", "--port", "0", *(f"-s{it}={url}" for it, url in sources.items())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            if not (url := process.stdout.readline().strip() if process.stdout else ""):
                raise Unavailable("plait serve has not started.")
            yield {"plait": url, "postgresql": sources["pg"]}, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def _connected(sources: Mapping[str, str]) -> Iterator[dict[str, psycopg.Connection[Any]]]:
    connect = partial(psycopg.connect, autocommit=True)
    with _serving(sources) as (urls, _), connect(urls["plait"]) as ours, connect(urls["postgresql"]) as theirs:
        yield {"plait": ours, "postgresql": theirs}


def served_lookup(setting: Setting) -> list[Line]:
    sql, keys = "SELECT * FROM customer WHERE c_custkey = %s", setting.keys("customer", "c_custkey")

    def trial(connection: psycopg.Connection[Any]) -> Trial:
        key = next(keys)
        return Trial(
            lambda: connection.execute(sql, [key], prepare=True).fetchall(),
            lambda rows: same_rows(rows, setting.reference.execute(sql % key).fetchall()),
        )

    with _connected(setting.urls) as ways:
        seconds = medians({name: partial(trial, each) for name, each in ways.items()}, setting.samples(1000), 50)
    return [Line("Served: a prepared look-up", seconds["plait"], seconds["postgresql"], "added", 1)]


def served_rows(setting: Setting) -> Iterator[Line]:
    """The table is in a database of its own, since no table of TPC-H has a million rows at this scale."""

    def fetch(connection: psycopg.Connection[Any], binary: bool, converts: bool) -> Iterable[Any]:
        cursor = connection.execute("SELECT * FROM sales", binary=binary, prepare=False)
        return cursor.fetchall() if converts else cursor

    server = setting.servers.postgresql
    with ExitStack() as stack:
        database = server.create_database()
        stack.callback(server.execute, None, f"DROP DATABASE {database} WITH (FORCE)")
        server.execute(database, _SALES, "VACUUM ANALYZE sales")
        ways = stack.enter_context(_connected({"pg": server.url(database)}))
        expected = sum(map(hash, fetch(ways["postgresql"], True, True)))

        def trial(*how: Any) -> Trial:
            return Trial(partial(fetch, *how), lambda rows: sum(map(hash, rows)) == expected)

        # Making Python's rows takes the client as long for both, so the lines without it show the servers alone.
        for name, *how in (("as text", False, False), ("in binary", True, False), ("as Python's rows", False, True)):
            seconds = medians({way: partial(trial, it, *how) for way, it in ways.items()}, setting.samples(3), 1)
            rates = _ROWS / seconds["plait"], _ROWS / seconds["postgresql"]
            yield Line(f"Served: a million rows {name}", *rates, "rate", 0.5)


def served_clients(setting: Setting) -> Iterator[Line | str]:
    """A join within PostgreSQL runs for `_SECONDS` times the effort, and one with MariaDB for a fifth of that."""
    [(most,)] = setting.reference.execute("SELECT count(*) FROM customer").fetchall()
    seconds, brief = setting.samples(_SECONDS), setting.samples(_SECONDS // 15) + 1
    with _serving(setting.urls) as (urls, process):
        for (name, join), length in zip(_JOINS.items(), (seconds, seconds // 5 + 1), strict=True):
            run = partial(_pgbench, f"\\set key random(1, {most})\n{join};", process)
            run(urls["plait"], 1, 2)
            alone, _ = run(urls["plait"], 1, brief)
            together, memory = run(urls["plait"], _CLIENTS, length)
            yield Line(f"Served: {_CLIENTS} clients against one, a join in {name}", together, alone, "rate", 1)
            if name == "PostgreSQL":
                direct, _ = run(urls["postgresql"], _CLIENTS, brief)
                yield Line(f"Served: {_CLIENTS} clients against PostgreSQL's own", together, direct, "rate")
            fifth = max(len(memory) // 5, 1)
            early, late = median(memory[fifth : 2 * fifth] or memory) / 1e6, median(memory[-fifth:]) / 1e6
            verdict = "met" if late <= 1.05 * early else "NOT MET"
            yield (
                f"  No error in {length} s. Memory in the second and the last fifth: {early:,.0f} and {late:,.0f} MB "
                f"(wanted: within 5%, {verdict})"
            )


def _pgbench(script: str, server: psutil.Process, url: str, clients: int, seconds: int) -> tuple[float, list[int]]:
    """The queries a second, and the server's memory meanwhile."""
    if not (program := shutil.which("pgbench")):
        raise Unavailable("pgbench is not on the PATH.")
    with tempfile.NamedTemporaryFile("w", suffix=".sql") as file, tempfile.TemporaryFile("w+") as output:
        print(script, file=file, flush=True)
        command = [program, "-n", "-M", "prepared", "-f", file.name, "-c", str(clients), "-T", str(seconds), url]
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            memory = []
            while process.poll() is None:
                memory.append(server.memory_info().rss)
                try:
                    process.wait(0.5)
                except subprocess.TimeoutExpired:
                    continue
        output.seek(0)
        printed = output.read()
    rate = re.search(r"^tps = ([\d.]+)", printed, re.MULTILINE)
    if process.returncode or not rate or re.search("error|failed transactions: [1-9]", printed):
        raise WrongAnswer(f"pgbench has failed: {printed[:500]}")
    return float(rate[1]), memory
