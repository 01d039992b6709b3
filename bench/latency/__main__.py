"""`python -m bench.latency`."""

import argparse
import importlib
import os
import signal
import sys
from pathlib import Path

from bench import databases
from bench.argument_types import positive, some_of
from bench.latency.setting import LAYOUT, Setting
from bench.latency.timing import HEADING
from testbed import tpch
from testbed.cache import CACHE, private_cache
from testbed.servers import Unavailable

_MEASUREMENTS = {
    "queries": ("lookup", "aggregate", "join", "new_join", "threads", "rows", "union", "in_list"),
    "commands": ("printing", "first_query"),
    "server": ("served_lookup", "served_rows", "served_clients"),
}
_MODULES = {name: module for module, names in _MEASUREMENTS.items() for name in names}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.latency",
        description="Time small, repeated and first queries on TPC-H in PostgreSQL and MariaDB, beside the plain "
        "drivers and DuckDB. Each query has a new value, and every answer is checked.",
        epilog="The long statements (union, in_list) have no target of their own: compare them with another checkout. "
        "The served ones go through `plait serve`, and served_clients takes seven minutes times the effort. "
        "The exit status is 1 if an answer is wrong. To share the servers between runs, keep "
        f"`python -m bench --serve --layout {LAYOUT} --scale 0.1` running.",
    )
    add = parser.add_argument
    add("names", nargs="?", type=some_of(_MODULES), default="all", help=f"some of {','.join(_MODULES)} (default: all)")
    add("--scale", type=positive, default=0.1, help="scale factor (default: 0.1, which the targets are for)")
    add("--effort", type=positive, default=1.0, help="multiplies the number of samples (default: 1)")
    add("--checkout", type=Path, default=Path(__file__).parents[2], help="the Plait to measure (default: this one)")
    chosen = parser.parse_args()
    if not (chosen.checkout / "src" / "plait").is_dir():
        parser.error(f"{chosen.checkout} is not a checkout of Plait")
    return chosen


def main() -> int:
    chosen = _parse()
    source = str(chosen.checkout.resolve() / "src")
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = source
    # Ending by exception gives the servers a clean shutdown.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = CACHE / "bench" / f"sf{chosen.scale:g}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        data = tpch.generate(chosen.scale)
        with databases.running(data, [LAYOUT], folder) as servers, tpch.reference(data) as reference, private_cache():
            servers.warm(LAYOUT)
            print(f"Plait from {importlib.import_module('plait').__path__[0]}")
            print(f"TPC-H at scale {chosen.scale:g} in {servers.versions()}, on {os.cpu_count()} cores\n\n{HEADING}")
            for name in chosen.names:
                # The modules import Plait, so they are imported only now that the checkout is on the path.
                measure = getattr(importlib.import_module(f"bench.latency.{_MODULES[name]}"), name)
                for line in measure(Setting(servers, reference, chosen.effort)):
                    print(line, flush=True)
    except (Unavailable, databases.Busy, PermissionError, tpch.WrongAnswer) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print("\nEvery answer is right.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
