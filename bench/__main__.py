"""`python -m bench`."""

import json
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from bench import databases, figures, options, report, wire
from bench.cases import CASES
from bench.databases import Databases
from bench.engines import ENGINES
from bench.figures import Figure
from bench.measure import Bench
from testbed import tpch
from testbed.cache import CACHE
from testbed.servers import Unavailable


def main() -> int:
    chosen = options.parse()
    # Ending by exception gives the servers a clean shutdown.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = CACHE / "bench" / f"sf{chosen.scale:g}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        data = tpch.generate(chosen.scale)
        with databases.running(data, folder, lend=chosen.serve) as servers:
            return _serve(servers, folder) if chosen.serve else _benchmark(chosen, servers, data, folder)
    except (Unavailable, databases.Busy, PermissionError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _serve(servers: Databases, folder: Path) -> int:
    for layout in tpch.LAYOUTS:
        print(databases.write_federation(servers, layout, folder), flush=True)
    if servers.borrowed:
        print("Another process is serving these already.", file=sys.stderr)
        return 0
    print("Serving until interrupted.", file=sys.stderr)
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()
    return 0


def _benchmark(chosen: Namespace, servers: Databases, data: tpch.Dataset, folder: Path) -> int:
    began = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    settings = dict(chosen.set)
    method = report.method(chosen.scale, servers.versions(), chosen.link, settings)
    print(method, flush=True)
    shown: list[Figure] = []
    with tpch.reference(data) as reference:
        for layout in chosen.layout:
            servers.warm(layout)
            with wire.connect(servers, layout, chosen.link) as way:
                bench = Bench(layout, chosen.link, way, reference, settings, chosen.timeout, began)
                shown += _measure_layout(bench, chosen.engines, chosen.queries, folder / "peers.json")
    print("", *report.notes(shown, began), sep="\n")
    if chosen.json:
        record = {"began": began, "scale": chosen.scale, "settings": settings, "method": method}
        chosen.json.write_text(json.dumps(record | {"figures": [asdict(figure) for figure in shown]}, indent=1))
    fresh = [figure for figure in shown if figure.measured_at == began]
    return int(any(figure.wrong or (figure.error and not ENGINES[figure.engine].is_peer) for figure in fresh))


def _measure_layout(bench: Bench, engines: list[str], cases: list[str], peers_file: Path) -> list[Figure]:
    saved = [
        figure
        for figure in figures.load(peers_file)
        if (figure.layout, figure.link) == (bench.layout, bench.link) and figure.case in cases
    ]
    table = report.Table([name for name in ENGINES if name in engines or any(old.engine == name for old in saved)])
    print(table.heading(bench.layout), flush=True)
    rows: dict[str, report.Row] = {}
    served = {}
    for name in engines:
        if serve := ENGINES[name].serve:
            with serve(bench.wire.urls) as service:
                for case in cases:
                    print(name, case, file=sys.stderr, flush=True)
                    served[name, case] = bench.measure(ENGINES[name], CASES[case], service)
    for case in cases:
        row = rows[case] = {figure.engine: figure for figure in saved if figure.case == case}
        for name in engines:
            row[name] = served.get((name, case)) or bench.measure(ENGINES[name], CASES[case])
            if ENGINES[name].is_peer:
                figures.save(peers_file, row[name])
        print(table.line(case, [row]), flush=True)
    for line in table.summary(rows):
        print(line)
    return [figure for row in rows.values() for figure in row.values()]


if __name__ == "__main__":
    sys.exit(main())
