"""`plait serve` in a process of its own, beside PostgreSQL itself with the same client."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import psycopg

from bench.databases import write_federation
from bench.latency.setting import LAYOUT, Setting
from bench.latency.timing import Line, Trial, medians, same_rows
from testbed.servers import Unavailable
from testbed.workloads.answers import WrongAnswer

_ROWS, _CLIENTS, _SECONDS = 1_000_000, 64, 300
_JOINS = {
    "PostgreSQL": "SELECT c_name, o_orderdate, o_totalprice FROM customer JOIN orders ON o_custkey = c_custkey "
    "WHERE c_custkey = :key",
    "two sources": "SELECT l_quantity, p_name FROM lineitem JOIN part ON p_partkey = l_partkey WHERE l_orderkey = :key",
}


@contextmanager
def _serving(setting: Setting) -> Iterator[tuple[dict[str, str], psutil.Process]]:
    """The URLs of Plait and of PostgreSQL, and Plait's process."""
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder:
        file = write_federation(setting.servers, LAYOUT, Path(folder))
        command = [sys.executable, "-m", "plait", "serve", "-f", str(file), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            try:
                if not (url := process.stdout.readline().strip() if process.stdout else ""):
                    raise Unavailable("plait serve has not started.")
                yield {"plait": url, "postgresql": setting.urls["pg"]}, psutil.Process(process.pid)
            finally:
                process.terminate()


@contextmanager
def _connected(setting: Setting) -> Iterator[dict[str, psycopg.Connection[Any]]]:
    connect = partial(psycopg.connect, autocommit=True)
    with _serving(setting) as (urls, _), connect(urls["plait"]) as ours, connect(urls["postgresql"]) as theirs:
        yield {"plait": ours, "postgresql": theirs}


def served_lookup(setting: Setting) -> list[Line]:
    sql, keys = "SELECT * FROM customer WHERE c_custkey = %s", setting.keys("customer", "c_custkey")

    def trial(connection: psycopg.Connection[Any]) -> Trial:
        key = next(keys)
        return Trial(
            lambda: connection.execute(sql, [key], prepare=True).fetchall(),
            lambda rows: same_rows(rows, setting.reference.execute(sql % key).fetchall()),
        )

    with _connected(setting) as ways:
        seconds = medians({name: partial(trial, each) for name, each in ways.items()}, setting.samples(1000), 50)
    return [Line("Served: a prepared look-up", seconds["plait"], seconds["postgresql"], "added", 1)]


def served_rows(setting: Setting) -> Iterator[Line]:
    """`lineitem` is repeated as often as a million rows need."""
    columns = "l_orderkey, l_partkey, l_quantity, l_extendedprice, l_shipdate, l_comment"
    [(count, last)] = setting.reference.execute("SELECT count(*), max(l_orderkey) FROM lineitem").fetchall()
    ordered = f"SELECT l_orderkey FROM lineitem ORDER BY 1 LIMIT 1 OFFSET {_ROWS % count}"
    ends = [last] * (_ROWS // count) + [setting.reference.execute(ordered).fetchall()[0][0]]
    sql = " UNION ALL ".join(f"SELECT {columns} FROM lineitem WHERE l_orderkey <= {end}" for end in ends)

    def checksum(rows: list[Any]) -> int:
        return sum(map(hash, rows))

    def fetch(connection: psycopg.Connection[Any], binary: bool, converts: bool) -> Any:
        cursor = connection.execute(sql, binary=binary, prepare=False)
        return cursor.fetchall() if converts else cursor

    expected = checksum(setting.reference.execute(sql).fetchall())
    with _connected(setting) as ways:
        # Making Python's rows takes the client as long for both, so the lines without it show the servers alone.
        for name, binary, converts, target in (
            ("as Python rows", False, True, 0.5),
            ("as text, unconverted", False, False, 0.5),
            ("in binary, unconverted", True, False, 0.5),
        ):
            check = lambda found: checksum(found if isinstance(found, list) else found.fetchall()) == expected  # noqa: E731
            trials = {way: partial(Trial, partial(fetch, it, binary, converts), check) for way, it in ways.items()}
            seconds = medians(trials, setting.samples(3), 1)
            rates = _ROWS / seconds["plait"], _ROWS / seconds["postgresql"]
            yield Line(f"Served: a million rows {name}", *rates, "rate", target)


def served_clients(setting: Setting) -> Iterator[Line | str]:
    """A join within PostgreSQL runs for `_SECONDS` times the effort, and one with MariaDB for a fifth of that."""
    [(most,)] = setting.reference.execute("SELECT count(*) FROM customer").fetchall()
    seconds, brief = setting.samples(_SECONDS), setting.samples(_SECONDS // 15) + 1
    with _serving(setting) as (urls, process):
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
