"""The benchmark's output, as text."""

import os
import platform
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

import psutil

from bench import comparison
from bench.cases import WORKLOADS
from bench.comparison import FIRST, WARM, Row
from bench.engines import ENGINES
from bench.figures import Figure
from bench.wire import LINKS
from testbed.recipes import MYSQL_TUNING, POSTGRESQL_TUNING

_MB = 1e6
_ENGINE_COLUMNS = f"{'first s':>9}{'warm s':>8}{'wire MB':>10}{'RSS MB':>8}"
_RATIO_COLUMNS = f"{'first':>9}{'warm':>8}"
_CONNECTING = (
    "For every engine, the first run includes connecting to the sources and reading their schemas (DuckDB: ATTACH "
    "and a view, for only the tables that the query names)."
)
_KNOWING = (
    "Before the first run, Plait and DuckDB connect and ask every table for no rows, so they know the schemas. DuckDB "
    "reads the attached tables directly, with no views."
)


def method(chosen: Namespace, servers: str) -> str:
    memory = psutil.virtual_memory().total / 2**30
    workload = WORKLOADS[chosen.workload]
    scale = f" at scale factor {chosen.scale:g}" if workload.has_scale else ""
    lines = [
        f"Data: {workload.title}{scale}, with primary keys and indexes.",
        f"Machine: {os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, shared by the engine and servers.",
        f"Servers: {servers}, the same for every engine, with warmed buffers and no TLS. "
        f"PostgreSQL has {_pairs(POSTGRESQL_TUNING)}; MariaDB has {_pairs(MYSQL_TUNING)}.",
        *(f"Link: {LINKS[link]}" for link in chosen.link),
        "Runs: each query of each engine has a fresh process and an empty cache folder. Imports and opening the "
        f"engine are not timed. {_KNOWING if workload.knows_schemas else _CONNECTING} The warm run repeats the "
        "query in that process. Results stream as Arrow batches. Bytes are the first run's; RSS is the peak of both.",
        "Answers: both runs are checked against one DuckDB database. For TPC-H's large query their rows are counted, "
        "and a third, untimed run is checked by count and checksum.",
        f"Plait: from {chosen.checkout}, with {_pairs(dict(chosen.set)) or 'the default settings'}.",
    ]
    if "trino" in chosen.engines:
        lines.append(
            "Trino: only its client is fresh. One server runs all the queries of a table and is not timed while it "
            "starts. RSS includes the server's after the query, and loopback bytes include its own HTTP traffic. "
            "Where it gives a decimal for DuckDB's double, the answer must agree to that decimal's last place."
        )
    return "\n".join(textwrap.fill(line, 116, subsequent_indent="  ") for line in lines)


def _pairs(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


class Table:
    """One layout's table. Its rows can be printed as they are measured."""

    def __init__(self, engines: Sequence[str]) -> None:
        self._engines = engines
        self._peers = [name for name in engines if ENGINES[name].is_peer] if "plait" in engines else []

    def heading(self, layout: str, link: str) -> str:
        names = "".join(f"{name:>{len(_ENGINE_COLUMNS)}}" for name in self._engines)
        ratios = "".join(f"{'speed / ' + peer:>{len(_RATIO_COLUMNS)}}" for peer in self._peers)
        columns = _ENGINE_COLUMNS * len(self._engines) + _RATIO_COLUMNS * len(self._peers)
        return f"\n{layout:<20}{names}{ratios}\n{link:<20}{columns}"

    def line(self, label: str, rows: Sequence[Row]) -> str:
        """The sums over `rows`, and the greatest of their peaks."""
        cells = [_cells([row.get(engine) for row in rows]) for engine in self._engines]
        for peer in self._peers:
            first, warm = (comparison.speed(rows, peer, run) for run in (FIRST, WARM))
            cells.append((f"{first:>8.2f}x" if first else " " * 9) + (f"{warm:>7.2f}x" if warm else " " * 8))
        return f"{label:<20}{''.join(cells)}".rstrip()

    def summary(self, rows: dict[str, Row]) -> Iterator[str]:
        rows = comparison.in_mean(rows)
        if not rows:
            return
        yield self.line(f"total ({len(rows)})", list(rows.values()))
        for peer in self._peers:
            for run, label in ((FIRST, "first"), (WARM, "warm")):
                if speeds := comparison.speeds(rows, peer, run):
                    worst = min(speeds, key=speeds.__getitem__)
                    yield (
                        f"Speed against {peer}, {label} run, over {len(speeds)} queries: "
                        f"geometric mean {geometric_mean(speeds.values()):.2f}x, worst {speeds[worst]:.2f}x ({worst})"
                    )
            if traffic := comparison.traffic(rows, peer):
                yield f"Bytes: {peer} moved {traffic:.1f} times as many over those queries"


def fetched(figure: Figure) -> str:
    run = figure.runs[FIRST]
    return f"Rows fetched for the {run.rows} of the {figure.case} query, by the tables named: {_pairs(run.fetched)}"


def _cells(figures: Sequence[Figure | None]) -> str:
    if not all(map(comparison.is_good, figures)):
        faults = (figure.verdict for figure in figures if figure and figure.verdict)
        return f"{next(faults, 'not measured'):>{len(_ENGINE_COLUMNS)}}"
    firsts, lasts = ([figure.runs[run] for figure in figures if figure] for run in (FIRST, -1))
    has_warm = all(len(figure.runs) > WARM for figure in figures if figure)
    warm = f"{sum(run.seconds for run in lasts):.3f}" if has_warm else "-"
    return (
        f"{sum(run.seconds for run in firsts):>9.3f}{warm:>8}"
        f"{sum(run.bytes for run in firsts) / _MB:>10.2f}{max(run.peak_rss for run in lasts) / _MB:>8.0f}"
    )


def notes(figures: Sequence[Figure], began: str) -> Iterator[str]:
    for engine in ENGINES:
        own = [figure for figure in figures if figure.engine == engine]
        if versions := sorted({figure.version for figure in own} - {""}):
            yield f"{engine}: {', '.join(versions)}"
        if earlier := sorted({figure.measured_at for figure in own} - {began}):
            yield f"NOT FROM ONE RUN: the figures for {engine} were saved on {', '.join(earlier)}."
        if imported := sorted({name for figure in own for run in figure.runs for name in run.imported}):
            yield f"{engine} imported these while the clock ran: {', '.join(imported)}"
    shown = set()
    for figure in figures:
        if fault := figure.fault:
            detail = "as above" if fault in shown else fault
            yield f"{figure.verdict} {figure.engine}, {figure.layout}, {figure.link}, {figure.case}: {detail}"
            shown.add(fault)
    if figures and not shown:
        yield "Every answer is right."
