"""`python -m bench`."""

import json
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from bench import cluster, concepts, databases, mongodb, options, report, rounds, targets, wire
from bench.cases import WORKLOADS
from bench.comparison import Row
from bench.databases import Databases
from bench.engines import ENGINES
from bench.figures import Figure
from bench.measure import Bench
from bench.variants import VARIANTS
from testbed.cache import CACHE
from testbed.servers import Unavailable
from testbed.workloads.answers import reference


def main() -> int:
    chosen = options.parse()
    # Ending by exception gives the servers a clean shutdown.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = CACHE / "bench" / f"sf{chosen.scale:g}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        data = WORKLOADS[chosen.workload].generate(chosen.scale)
        with databases.running(data, chosen.layout, folder, lend=chosen.serve) as servers:
            if chosen.concepts:
                return concepts.run(servers, chosen.concepts)
            if chosen.mongodb:
                return mongodb.run(servers, folder, chosen.queries, chosen.timeout)
            if chosen.cluster:
                return cluster.run(servers, folder, chosen.cluster, chosen.queries, chosen.timeout)
            return _serve(servers, chosen.layout, folder) if chosen.serve else _benchmark(chosen, servers, folder)
    except (Unavailable, databases.Busy, PermissionError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _serve(servers: Databases, layouts: list[str], folder: Path) -> int:
    for layout in layouts:
        print(databases.write_federation(servers, layout, folder), flush=True)
    if servers.borrowed:
        print("Another process is serving these already.", file=sys.stderr)
        return 0
    print("Serving until interrupted.", file=sys.stderr)
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()
    return 0


def _benchmark(chosen: Namespace, servers: Databases, folder: Path) -> int:
    began = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    method = report.method(chosen, servers.versions())
    print(method, flush=True)
    shown: list[Figure] = []
    verdicts: list[str] = []
    for layout in chosen.layout:
        by_link = _measure_layout(chosen, servers, layout, began, folder / "peers.json")
        shown += [figure for rows in by_link.values() for row in rows.values() for figure in row.values()]
        # The targets hold at one scale, with the default settings.
        if (chosen.scale, chosen.set) == (1, []) and "plait" in chosen.engines:
            verdicts += targets.lines(chosen.workload, layout, by_link)
    print(*verdicts, "", *report.notes(shown, began), sep="\n")
    if chosen.json:
        record = {"began": began, "scale": chosen.scale, "settings": dict(chosen.set), "method": method}
        chosen.json.write_text(json.dumps(record | {"figures": shown}, indent=1, default=asdict))
    fresh = [figure for figure in shown if figure.measured_at == began]
    return int(any(map(_fails_the_run, fresh)))


def _measure_layout(
    chosen: Namespace, servers: Databases, layout: str, began: str, peers_file: Path
) -> dict[str, dict[str, Row]]:
    """The rows, by link."""
    by_link = {}
    workload = WORKLOADS[chosen.workload]
    every_case = workload.cases(servers.data)
    cases = {name: every_case[name] for name in chosen.queries}
    servers.warm(layout)
    for link in chosen.link:
        with reference(servers.data) as answers, wire.connect(servers, layout, link) as way:
            bench = Bench(
                layout,
                link,
                way,
                answers,
                dict(chosen.set),
                chosen.timeout,
                began,
                repeats_peers=not chosen.no_warm_peers,
                knows_schemas=workload.knows_schemas,
                checkout=chosen.checkout,
            )
            by_link[link] = rounds.of_engines(bench, chosen.engines, cases, peers_file)
            if chosen.variants:
                rounds.add_variants(bench, chosen.variants, cases, by_link[link])
    return by_link


def _fails_the_run(figure: Figure) -> bool:
    engine = (ENGINES | VARIANTS)[figure.engine]
    return not engine.is_optional and bool(figure.wrong or (figure.error and not engine.is_peer))


if __name__ == "__main__":
    sys.exit(main())
