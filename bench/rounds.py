"""Measure the chosen cases in one layout over one link, and print each row as it is known."""

import sys
from pathlib import Path

from bench import figures, report, variants
from bench.cases import Case
from bench.comparison import Row
from bench.engines import ENGINES, Engine
from bench.figures import Figure
from bench.measure import Bench


def of_engines(bench: Bench, engines: list[str], cases: dict[str, Case], peers_file: Path) -> dict[str, Row]:
    saved = [
        figure
        for figure in figures.load(peers_file)
        if (figure.layout, figure.link) == (bench.layout, bench.link)
        and figure.case in cases
        and not ENGINES[figure.engine].is_optional
    ]
    served = {name: _on_own_server(bench, ENGINES[name], cases) for name in engines if ENGINES[name].serve}
    table = report.Table([name for name in ENGINES if name in engines or any(old.engine == name for old in saved)])
    print(table.heading(bench.layout, bench.link), flush=True)
    rows: dict[str, Row] = {}
    for case in cases:
        row = rows[case] = {figure.engine: figure for figure in saved if figure.case == case}
        for name in engines:
            row[name] = served[name][case] if name in served else bench.measure(ENGINES[name], cases[case])
            if ENGINES[name].is_peer:
                figures.save(peers_file, row[name])
        print(table.line(case, [row]), flush=True)
    for line in table.summary(rows):
        print(line)
    if (small := rows.get("small", {}).get("plait")) and small.runs:
        print(report.fetched(small))
    return rows


def add_variants(bench: Bench, names: list[str], cases: dict[str, Case], rows: dict[str, Row]) -> None:
    """The large query is left out: it wants every row, so no technique bears on it."""
    print(variants.heading(names), flush=True)
    for case, row in rows.items():
        if not cases[case].is_large:
            row.update({name: bench.measure(variants.VARIANTS[name], cases[case]) for name in names})
            print(variants.line(case, row, names), flush=True)
    for line in variants.summary(rows, names):
        print(line)


def _on_own_server(bench: Bench, engine: Engine, cases: dict[str, Case]) -> dict[str, Figure]:
    """All the cases at once, so that the server is gone before another engine is timed or its bytes are counted."""
    assert engine.serve
    print(f"Running {len(cases)} queries on {engine.name}", file=sys.stderr, flush=True)
    with engine.serve(bench.wire.urls) as service:
        return {case: bench.measure(engine, cases[case], service) for case in cases}
