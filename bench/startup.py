"""How long a new process takes to print the help, and to answer a first small query: `python -m bench.startup`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from testbed import servers

_PLAIT = str(Path(sys.executable).with_name("plait"))
_JOIN = "SELECT sum(quantity) FROM {} AS shops JOIN {} AS sales ON shop = shops.id WHERE city = 'city 1'"
_SALES = "SELECT i % 50 AS shop, i % 7 AS quantity FROM generate_series(1, 5000) AS t(i)"
_SHOPS = "SELECT i AS id, 'city ' || i % 5 AS city FROM generate_series(0, 49) AS t(i)"
_ANSWER = str(sum(i % 7 for i in range(1, 5001) if i % 50 % 5 == 1))


@dataclass(frozen=True)
class Case:
    name: str
    command: list[str]
    last_word: str
    """Of a right answer."""
    target: float | None = None


def _python(name: str, code: str, last_word: str) -> Case:
    return Case(name, [sys.executable, "-c", code], last_word)


def _cases(url: str) -> list[Case]:
    ours, theirs = _JOIN.format("a.shops", "b.sales"), _JOIN.format("'shops.csv'", "'sales.parquet'")
    query, sources = [_PLAIT, "query", ours, "-s", "a=shops.csv", "-s"], {"a": "shops.csv", "b": "sales.parquet"}
    return [
        _python("python -c pass", "pass", ""),
        Case("plait --help", [_PLAIT, "--help"], "exit", 0.15),
        _python("Importing DuckDB and Arrow, no query", "import duckdb, pyarrow.compute", ""),
        _python("CSV and Parquet: DuckDB", f"import duckdb; print(*duckdb.sql({theirs!r}).fetchall()[0])", _ANSWER),
        Case("CSV and Parquet: plait query", [*query, "b=sales.parquet"], _ANSWER, 0.6),
        _python(
            "CSV and Parquet: plait.connect",
            f"import plait; print(*plait.connect(sources={sources!r}).execute({ours!r}).fetchall()[0])",
            _ANSWER,
        ),
        Case("CSV and PostgreSQL: plait query", [*query, f"b={url}"], _ANSWER, 0.6),
    ]


def _seconds(case: Case, folder: str) -> float:
    """Each run starts with nothing learned, but with compiled modules, as after an installation."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        done = subprocess.run(
            case.command, cwd=folder, env={**variables, "XDG_CACHE_HOME": cache}, capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
    if done.returncode or ["", *done.stdout.split()][-1] != case.last_word:
        sys.exit(f"{case.name}: FAILED: {done.stdout}{done.stderr}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__.partition(":")[0])
    parser.add_argument("--rounds", type=int, default=9, help="after one that is not timed (default: 9)")
    if (rounds := parser.parse_args().rounds) < 1:
        parser.error("--rounds must be 1 or more")
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder, servers.start("postgresql") as server:
        duckdb.sql(_SHOPS).write_csv(f"{folder}/shops.csv")
        duckdb.sql(_SALES).write_parquet(f"{folder}/sales.parquet")
        server.execute(database := server.create_database(), f"CREATE TABLE sales AS {_SALES}", "ANALYZE")
        cases = _cases(server.url(database))
        # The cases take turns, so that a change in the machine's speed meets them all.
        _, *timed = ([_seconds(case, folder) for case in cases] for _ in range(rounds + 1))
    print(f"{f'Seconds from start to exit, {rounds} runs':<40}{'median':>8}{'least':>8}{'wanted':>12}")
    for case, seconds in zip(cases, zip(*timed, strict=True), strict=True):
        median = statistics.median(seconds)
        verdict = f"{f'under {case.target}':>12}  {'met' if median < case.target else 'NOT MET'}" if case.target else ""
        print(f"{case.name:<40}{median:>8.3f}{min(seconds):>8.3f}{verdict}")


if __name__ == "__main__":
    main()
