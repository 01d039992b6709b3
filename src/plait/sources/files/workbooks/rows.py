"""The filled rows of a sheet, as far as it matters for finding its table: where they have words, and where values."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.sources.files import spellings
from plait.sources.files.workbooks.cells import Array, Cells, Kind, Range, flags

_VALUE = r"\s*[-+(\p{Sc}]*\d[-\d.,:/ ]*[%)\p{Sc}]?\s*"
"""A text that looks like a number, a date or a time."""


@dataclass(frozen=True)
class Row:
    number: int
    texts: dict[int, str]
    words: set[int]
    values: set[int]
    """Columns with a number, a date or the like. Those with a missing value are neither here nor in `words`."""
    is_after_gap: bool

    @property
    def label(self) -> str:
        return next(iter(self.texts.values()))

    @property
    def is_caption(self) -> bool:
        """Whether it is like "Printed: | 1 May", or is a single cell."""
        texts = list(self.texts.values())
        return len(texts) == 1 or (texts[0].endswith(":") and not texts[1].endswith(":"))


class Rows:
    """A row is known by its place among the filled rows."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.starts: Array = np.flatnonzero(np.diff(cells.row, prepend=-1, append=-1))
        """The position of each row's first cell, and then the number of cells."""
        self.numbers: Array = cells.row[self.starts[:-1]]
        self.widths: Array = np.diff(self.starts)
        self.gaps: Array = np.diff(self.numbers, prepend=self.numbers[:1] - 1) - 1
        """The number of empty rows above each."""
        self.is_after_gap: Array = self.gaps > 0

    def __len__(self) -> int:
        return len(self.numbers)

    def between(self, start: int, stop: int) -> Cells:
        return self.cells[self.starts[min(start, len(self))] : self.starts[min(stop, len(self))]]

    def where(self, chosen: Array) -> "Rows":
        return self if chosen.all() else Rows(self.cells[chosen.repeat(self.widths)])

    def count(self, chosen: Array) -> Array:
        """How many of each row's cells are chosen."""
        return np.diff(np.append(0, np.cumsum(chosen))[self.starts])

    def extent(self, start: int, stop: int) -> Range:
        cells = self.between(start, stop)
        return Range(*map(int, (cells.row[0], cells.column.min(), cells.row[-1], cells.column.max())))

    @functools.cached_property
    def labels(self) -> Cells:
        """The first cell of each row."""
        return self.cells[self.starts[:-1]]

    def some(self, start: int, stop: int) -> list[Row]:
        cells = self.between(start, stop)
        shown = map(str.strip, cells.shown())
        entries = zip(cells.row.tolist(), cells.column.tolist(), shown, *classify(cells), strict=True)
        rows = []
        for place, (number, group) in enumerate(itertools.groupby(entries, lambda each: each[0]), start):
            row = Row(number, {}, set(), set(), bool(self.is_after_gap[place]))
            for _, column, text, is_word, is_value in group:
                row.texts[column] = text
                (row.words if is_word else row.values if is_value else set()).add(column)
            rows.append(row)
        return rows


def classify(cells: Cells) -> tuple[Array, Array]:
    """Which cells are words, and which are values."""
    is_missing = flags(pc.is_in(pc.ascii_trim(cells.text, " "), pa.array(spellings.MISSING)))
    is_value = (cells.kind > Kind.ERROR) | ((cells.kind == Kind.TEXT) & cells.matches(_VALUE))
    return (cells.kind == Kind.TEXT) & ~is_value & ~is_missing, is_value
