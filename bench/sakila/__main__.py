"""`python -m bench.sakila CHECKOUT`: drafts the annotations, asks each question, and compares with PostgreSQL."""

import argparse
import contextlib
import io
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import plait
from bench.sakila.loading import WHOLE, load
from plait.cli import main as plait_command
from testbed import servers
from testbed.login import Login

_MOST_ROWS = 2
"""The target: a conceptual query fetches at most this many times the rows of its SQL."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sakila", description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone of jOOQ's sakila repository")
    checkout = parser.parse_args().checkout
    with (
        servers.start("postgresql", tls=False) as postgresql,
        servers.start("mariadb", tls=False) as mariadb,
        tempfile.TemporaryDirectory() as scratch,
    ):
        verdicts = list(ask(load(checkout, postgresql, mariadb), postgresql, Path(scratch)))
    print(", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common()))
    return int("WRONG" in verdicts)


def ask(urls: Mapping[str, str], postgresql: Login, folder: Path) -> Iterator[str]:
    """Prints a line for each question, and yields its verdict."""
    questions = tomllib.loads(Path(__file__).with_name("questions.toml").read_text())
    file = folder / "federation.toml"
    sources = "".join(f'[sources.{name}]\nurl = "{url}"\n\n' for name, url in urls.items())
    file.write_text(f"{sources}[paths]\n{questions.pop('paths')}")
    with contextlib.redirect_stdout(io.StringIO()):
        plait_command(["annotate", "-f", str(file)])
    print(f"{'question':<36}{'verdict':<10}{'rows fetched':>13}{'by hand':>9}{'ms':>7}{'by hand':>9}")
    with plait.connect(file) as con:
        for name, question in questions.items():
            try:
                rows, fetched, seconds = _run(con, question["ask"])
            except plait.ProgrammingError as error:
                print(f"{name:<36}question\n{error}")
                yield "asked back"
                continue
            verdict = "right" if _bag(rows) == _bag(postgresql.execute(WHOLE, question["sql"])) else "WRONG"
            _, by_hand, theirs = _run(con, question["sql"])
            figures = f"{fetched:>13,}{by_hand:>9,}{seconds * 1e3:>7.0f}{theirs * 1e3:>9.0f}"
            print(f"{name:<36}{verdict:<10}{figures}{'  MISSED' * (fetched > _MOST_ROWS * by_hand)}", flush=True)
            yield verdict


def _bag(rows: list[tuple[Any, ...]]) -> Counter[tuple[Any, ...]]:
    """DuckDB's quotient of decimals is a float, and PostgreSQL's a decimal."""
    return Counter(tuple(float(each) if isinstance(each, Decimal) else each for each in row) for row in rows)


def _run(con: plait.Connection, query: str) -> tuple[list[tuple[Any, ...]], int, float]:
    """The answer, the rows that the sources sent, and the seconds of a second run."""
    con.execute(query).fetchall()
    began = time.perf_counter()
    rows = (cursor := con.execute(query)).fetchall()
    return rows, sum(step.rows for step in cursor.report.steps if step.source), time.perf_counter() - began


if __name__ == "__main__":
    sys.exit(main())
