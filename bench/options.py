"""The command line."""

import argparse
import json
from pathlib import Path
from typing import Any

from bench import cluster, mongodb
from bench.argument_types import positive, some_of
from bench.cases import WORKLOADS
from bench.engines import ENGINES
from bench.process import CHECKOUT
from bench.variants import VARIANTS
from bench.wire import LINKS
from testbed.cache import CACHE

_ROUTES = {"adbc": "adbc+postgresql", "sqlalchemy": "sqlalchemy+postgresql+psycopg"}


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Run queries across PostgreSQL and MariaDB on Plait and its peers, and check every answer.",
        epilog=f"Data and servers are kept in {CACHE} (set PLAIT_TESTBED_CACHE to move it), and need about 5 GB "
        "for each workload at scale 1. The exit status is 1 if Plait fails, or if Plait or DuckDB answers wrongly.",
    )
    add = parser.add_argument
    layouts = "; ".join(f"{','.join(workload.layouts)} for {name}" for name, workload in WORKLOADS.items())
    add("--workload", choices=WORKLOADS, default="tpch", help="which schema and queries (default: tpch)")
    add("--scale", type=positive, default=1.0, help="scale factor (default: 1)")
    add("--layout", default="all", help=f"{layouts} (default: all)")
    add("--queries", default="all", help="such as 1,q09,small,large,large-500MB (default: all)")
    add(
        "--engines",
        type=some_of(ENGINES),
        default=[name for name, engine in ENGINES.items() if not engine.is_optional],
        help=f"{','.join(ENGINES)} (default: plait,duckdb); if duckdb is left out, its saved figures are shown",
    )
    add(
        "--variants",
        type=some_of(VARIANTS),
        default=[],
        help=f"also run Plait with a technique turned off: all, or some of {','.join(VARIANTS)}",
    )
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="one of Plait's settings")
    add(
        "--generic",
        choices=_ROUTES,
        help="let Plait reach PostgreSQL only through its generic tier, by this route",
    )
    add(
        "--checkout",
        type=_checkout,
        default=CHECKOUT,
        metavar="FOLDER",
        help="measure the Plait of another checkout, such as one from before a change",
    )
    add(
        "--link",
        type=some_of(LINKS),
        default=["loopback"],
        help="loopback (default), slow (100 Mbit/s with a 10 ms round trip), or all, which every target needs",
    )
    add("--timeout", type=positive, default=600.0, metavar="SECONDS", help="for one run of one query (default: 600)")
    add("--no-warm-peers", action="store_true", help="skip the peers' warm runs, which take minutes on the slow link")
    add("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    only = parser.add_mutually_exclusive_group().add_argument
    only(
        "--concepts",
        type=_counts,
        nargs="?",
        const=[10, 100, 1000],
        metavar="SCHEMAS",
        help="only measure conceptual queries, and the integration of so many schemas (default: 10,100,1000)",
    )
    only(
        "--mongodb",
        action="store_true",
        help="only run TPC-H with orders in MongoDB, beside a whole copy; --queries takes 1 to 22 and scan",
    )
    only(
        "--cluster",
        type=some_of(cluster.PARTS),
        nargs="?",
        const=cluster.PARTS,
        metavar="PARTS",
        help=f"only run TPC-H on a Dask cluster: all (default), or some of {','.join(cluster.PARTS)}",
    )
    only("--serve", action="store_true", help="only run the loaded servers, for other invocations or by-hand queries")
    options = parser.parse_args(arguments)
    if options.generic:
        options.set.append(("generic", _ROUTES[options.generic]))
    if options.concepts:
        options.workload, options.layout = "tpch", "paper"
    workload = WORKLOADS[options.workload]
    layouts_and_cases = workload.layouts, workload.names
    numbered = [f"q{number:02}" for number in range(1, 23)]
    if options.mongodb:
        options.workload, layouts_and_cases = "tpch", ([mongodb.LAYOUT], (*numbered, mongodb.SCAN))
    if options.cluster:
        options.workload, layouts_and_cases = "tpch", ([cluster.LAYOUT], numbered)
    for name, choices in zip(("layout", "queries"), layouts_and_cases, strict=True):
        try:
            setattr(options, name, some_of(choices)(getattr(options, name)))
        except argparse.ArgumentTypeError as error:
            parser.error(f"argument --{name}: {error}")
    if options.scale != 1 and not WORKLOADS[options.workload].has_scale:
        parser.error(f"argument --scale: the {options.workload} workload has only one size")
    if options.variants and "plait" not in options.engines:
        parser.error("--variants needs plait among --engines")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"the folder {options.json.parent} does not exist")
    return options


def _checkout(text: str) -> Path:
    if not Path(text, "src", "plait").is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} has no folder src/plait")
    return Path(text).resolve()


def _counts(text: str) -> list[int]:
    if not all(each.strip().isdecimal() and int(each) for each in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of positive whole numbers")
    return [int(each) for each in text.split(",")]


def _setting(text: str) -> tuple[str, Any]:
    """The value is JSON where it can be, so numbers, booleans and lists keep their types."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
