"""A first query on 100 MB of CSV or JSON Lines, beside DuckDB's own reader with its default settings."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

import plait
from bench.latency.timing import Line, Trial, medians

_TARGET = 1.5
ORDERS = """
    SELECT i AS id, 'customer ' || hash(i) % 50000 AS name, ['Oslo', 'Malmö', 'Leeds, UK'][1 + i % 3] AS city,
        hash(i + 1) % 100 AS qty, hash(i + 2) % 1000000 / 100 AS price,
        DATE '2020-01-01' + (hash(i + 3) % 1500)::INTEGER AS day,
        TIMESTAMP '2020-01-01' + INTERVAL (hash(i + 4) % 100000000) SECOND AS seen, i % 3 = 0 AS paid,
        md5(i::VARCHAR)[:10] || '{gap}High St, 2' AS note
    FROM range({rows}) AS numbers(i)"""
_QUERIES = {
    "four columns, grouped": "SELECT city, sum(qty), max(price), max(day) FROM {} GROUP BY city ORDER BY city",
    "all nine columns": "SELECT max(COLUMNS(*)) FROM {}",
    "LIMIT 5": "FROM {} LIMIT 5",
}


def csv(folder: Path, scale: float, samples: int) -> Iterator[Line]:
    return _lines("CSV", folder / "orders.csv", ORDERS.format(gap=" ", rows=int(scale * 1_000_000)), samples)


def multiline(folder: Path, scale: float, samples: int) -> Iterator[Line]:
    rows = ORDERS.format(gap="\n", rows=int(scale * 1_000_000))
    return _lines("CSV with multi-line fields", folder / "orders.csv", rows, samples)


def jsonl(folder: Path, scale: float, samples: int) -> Iterator[Line]:
    return _lines("JSON Lines", folder / "orders.jsonl", ORDERS.format(gap=" ", rows=int(scale * 590_000)), samples)


def _lines(kind: str, path: Path, rows: str, samples: int) -> Iterator[Line]:
    with duckdb.connect() as writer:
        writer.execute(f"CREATE TABLE orders AS {rows}").execute("COPY orders TO ?", [str(path)])
        answers = {name: writer.execute(query.format("orders")).fetchall() for name, query in _QUERIES.items()}
    for name, query in _QUERIES.items():
        runs = {
            "Plait": partial(_answer, partial(plait.connect, sources={"files": path}), query.format("orders")),
            "DuckDB": partial(_answer, duckdb.connect, query.format(f"'{path}'")),
        }
        seconds = medians({way: partial(Trial, run, answers[name].__eq__) for way, run in runs.items()}, samples, 1)
        yield Line(f"{kind}: {name}", seconds["Plait"], seconds["DuckDB"], "ratio", _TARGET)


def _answer(connect: Callable[[], Any], query: str) -> Any:
    with connect() as connection:
        return connection.execute(query).fetchall()
