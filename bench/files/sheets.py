"""A first query on a sheet of 100,000 rows, beside reading those rows with openpyxl's fastest mode."""

import datetime
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import openpyxl

import plait
from bench.files.texts import ORDERS
from bench.latency.timing import Line, Trial, medians

_TARGET = 0.33


def xlsx(folder: Path, scale: float, samples: int) -> Iterator[Line]:
    orders = duckdb.sql(ORDERS.format(gap=" ", rows=int(scale * 100_000)))
    path, rows = folder / "orders.xlsx", orders.fetchall()
    # The write-only mode would leave out the sheet's extent, and openpyxl would then parse the sheet twice.
    book = openpyxl.Workbook()
    sheet = book.create_sheet("orders")
    for row in (orders.columns, *rows):
        sheet.append(row)
    book.save(path)

    def by_plait() -> Any:
        with plait.connect(sources={"files": path}) as connection:
            return connection.execute("FROM orders").fetchall()

    def by_openpyxl() -> Any:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        found = list(book["orders"].iter_rows(min_row=2, values_only=True))
        book.close()
        return found

    # openpyxl gives a date as its midnight.
    timed = [(*row[:5], datetime.datetime.combine(row[5], datetime.time()), *row[6:]) for row in rows]
    ways = {"Plait": partial(Trial, by_plait, rows.__eq__), "openpyxl": partial(Trial, by_openpyxl, timed.__eq__)}
    seconds = medians(ways, samples)
    yield Line("Workbook: all rows, beside openpyxl", seconds["Plait"], seconds["openpyxl"], "ratio", _TARGET)
