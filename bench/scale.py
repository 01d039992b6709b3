"""`python -m bench.scale`: TPC-H at scale 1 and at ten times that, under one memory limit."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import psutil

from bench import databases, wire
from bench.argument_types import some_of
from bench.cases import TPCH_CASES, WORKLOADS, is_in_mean
from bench.comparison import FIRST
from bench.engines import ENGINES
from bench.measure import Bench
from testbed.cache import CACHE
from testbed.workloads.answers import reference

_LAYOUT, _MEMORY_LIMIT, _MOST_BYTES = "paper", "2GB", 3e9
_SCALES = (1, 10)
_TIMEOUT_SECONDS = 1800
_SERVERS = ("postgres", "mariadbd")


@dataclass(frozen=True)
class _Measured:
    seconds: float
    server_seconds: float
    peak_rss: int


def main() -> int:
    names = list(filter(is_in_mean, TPCH_CASES))
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=f"It needs 35 GB in {CACHE}.")
    parser.add_argument("--queries", type=some_of(names), default=names, help="such as 1,q09 (default: all)")
    chosen = parser.parse_args().queries
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(
        f'TPC-H in the {_LAYOUT} layout with memory_limit = "{_MEMORY_LIMIT}", on {os.cpu_count()} cores. Each query '
        "is the first of a fresh process, and its answer is checked.\nThe servers' seconds are their processor time.\n"
        f"{'':<10}{'Plait, s':>10}{'servers, s':>12}{'peak, MB':>10}",
        flush=True,
    )
    small, large = (_total(f"scale {scale}", list(_measured(scale, chosen))) for scale in _SCALES)
    ours, theirs = large.seconds / small.seconds, large.server_seconds / small.server_seconds
    print(f"Time grew {ours:.1f} times, and the servers' {theirs:.1f} times: {_verdict(ours <= theirs)}")
    print(f"The process stays below {_MOST_BYTES / 1e6:,.0f} MB: {_verdict(large.peak_rss < _MOST_BYTES)}")
    return 0


def _measured(scale: int, names: Sequence[str]) -> Iterator[_Measured]:
    folder, data = CACHE / "bench" / f"sf{scale}", WORKLOADS["tpch"].generate(scale)
    folder.mkdir(parents=True, exist_ok=True)
    with reference(data) as answers, databases.running(data, [_LAYOUT], folder) as servers:
        if servers.borrowed:
            sys.exit("The servers belong to another benchmark. End that first.")
        servers.warm(_LAYOUT)
        direct = wire.Wire(servers.urls(_LAYOUT), wire.loopback_bytes)
        bench = Bench(_LAYOUT, "loopback", direct, answers, {"memory_limit": _MEMORY_LIMIT}, _TIMEOUT_SECONDS, "")
        for name in names:
            before = _server_seconds()
            figure = bench.measure(replace(ENGINES["plait"], is_repeated=False), TPCH_CASES[name])
            if figure.verdict:
                sys.exit(f"{name} at scale {scale} {figure.verdict}: {figure.wrong or figure.error}")
            run = figure.runs[FIRST]
            yield _total(name, [_Measured(run.seconds, _server_seconds() - before, run.peak_rss)])


def _server_seconds() -> float:
    """With that of PostgreSQL's sessions that have ended."""
    processes = psutil.process_iter(["name", "cpu_times"])
    own = set(psutil.Process().children(recursive=True))
    return sum(sum(each.info["cpu_times"][:4]) for each in processes if each in own and each.info["name"] in _SERVERS)


def _total(label: str, parts: Sequence[_Measured]) -> _Measured:
    seconds, servers = sum(each.seconds for each in parts), sum(each.server_seconds for each in parts)
    total = _Measured(seconds, servers, max(each.peak_rss for each in parts))
    print(f"{label:<10}{seconds:>10.2f}{servers:>12.2f}{total.peak_rss / 1e6:>10,.0f}", flush=True)
    return total


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "NOT MET"


if __name__ == "__main__":
    sys.exit(main())
