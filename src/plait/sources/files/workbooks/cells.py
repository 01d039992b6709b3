"""The filled cells of a sheet, as every format of workbook gives them. Empty rows and columns take no room."""

import datetime
import enum
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plait.sources.decoding import EXACT_IN_DOUBLE

Array = NDArray[Any]
Value = tuple["Kind", float, str | None]
"""One cell's kind, number and text."""

EPOCH = datetime.datetime(1899, 12, 30)
DAY = datetime.timedelta(days=1)
MOST_CELLS = 200_000_000
DAY_MICROSECONDS = 86_400_000_000
UNIX_EPOCH = (datetime.datetime(1970, 1, 1) - EPOCH).days * DAY_MICROSECONDS
EXACT_DAYS = 2**16
"""Below this number of days, a double tells microseconds apart."""
_RANGE = re.compile(r"([A-Z]{1,3})(\d*)(?::([A-Z]{1,3})(\d*))?")


class BadWorkbook(Exception):
    """A workbook that cannot be read without guessing. `option` is what might settle it."""

    def __init__(self, reason: str, option: str | None = None) -> None:
        super().__init__(reason)
        self.option = option


class Kind(enum.IntEnum):
    TEXT = 0
    ERROR = 1
    """Such as `#N/A`. Like a text, it has no number."""
    NUMBER = 2
    BOOLEAN = 3
    DATE = 4
    """Its number is the days since `EPOCH`, with the time of day as a fraction."""
    TIME = 5
    DURATION = 6
    UNCOMPUTED = 7
    """A formula that was saved without its result."""


class Range(NamedTuple):
    """The first and last row and column, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, text: str) -> "Range":
        """Reads `A1:C9`, `A1`, `A:C` or `A5:C`."""
        if (parts := _RANGE.fullmatch(text.replace("$", "").upper())) is None:
            raise ValueError(f"{text!r} is no range of cells")
        left, top, right, bottom = parts.groups() if parts[3] else parts.groups()[:2] * 2
        return cls(int(top or 1) - 1, column_number(left), int(bottom or 2**31) - 1, column_number(right))

    def __str__(self) -> str:
        return f"{address(self.top, self.left)}:{address(self.bottom, self.right)}"


def column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def column_letters(number: int) -> str:
    return (column_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def address(row: int, column: int) -> str:
    return f"{column_letters(column)}{row + 1}"


@dataclass(frozen=True)
class Cells:
    """Arrays with one entry for each cell."""

    row: Array
    column: Array
    kind: Array
    number: Array
    text: pa.Array

    @classmethod
    def of(cls, cells: Iterable[tuple[int, int, Kind, float, str | None]]) -> "Cells":
        row, column, kind, number, text = list(zip(*cells, strict=True)) or [()] * 5
        places = np.array(row, np.int32), np.array(column, np.int32)
        return cls(*places, np.array(kind, np.uint8), np.array(number, float), pa.array(text, pa.large_string()))

    @classmethod
    def chained(cls, parts: Sequence["Cells"]) -> "Cells":
        arrays = zip(*((each.row, each.column, each.kind, each.number) for each in parts), strict=True)
        row, column, kind, number = map(np.concatenate, arrays)
        return cls(row, column, kind, number, pa.concat_arrays([each.text for each in parts]))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """The cells of all parts, row by row."""
        places = (cells := cls.chained(parts)).places
        return cells if (places[1:] > places[:-1]).all() else cells[np.unique(places, return_index=True)[1]]

    @property
    def places(self) -> Array:
        """A number for each cell, which grows from cell to cell and from row to row."""
        return self.row.astype(np.int64) << 32 | self.column  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Array | slice) -> "Cells":
        """The cells that a mask, a list of positions or a slice chooses."""
        if isinstance(chosen, slice):
            text = self.text[chosen]
        elif chosen.dtype != bool:
            text = self.text.take(chosen)
        elif chosen.all():
            return self
        else:
            text = self.text.filter(chosen)
        return Cells(self.row[chosen], self.column[chosen], self.kind[chosen], self.number[chosen], text)

    def matches(self, pattern: str) -> Array:
        """Which cells have a text that matches as a whole."""
        return flags(pc.match_substring_regex(self.text, f"^(?:{pattern})$"))

    def microseconds(self, *, is_exact: bool = False) -> Array:
        """The numbers as spans of time.

        Spreadsheet programs keep no more than milliseconds. An exact number has microseconds until the year 2079.
        """
        days = np.floor(self.number)
        tick = np.where(is_exact & (np.abs(days) < EXACT_DAYS), 1, 1000)
        ticks = np.rint((self.number - days) * (DAY_MICROSECONDS // tick)).astype(np.int64)
        return days.astype(np.int64) * DAY_MICROSECONDS + ticks * tick  # type: ignore[no-any-return]

    def shown(self) -> list[str]:
        """Each cell as a text."""
        values = zip(self.kind.tolist(), self.number.tolist(), self.text.to_pylist(), strict=True)
        return [_shown(kind, number) if text is None else text for kind, number, text in values]


NO_CELLS = Cells.of(())


class Export(NamedTuple):
    """What Plait notes in a workbook that it writes. It holds until another program saves the workbook."""

    rows: int
    types: tuple[str, ...]
    timezone: str


@dataclass(frozen=True)
class Sheet:
    cells: Cells
    merged: Sequence[Range] = ()
    tables: Sequence[tuple[Range, int]] = ()
    """The ranges that are formatted as tables, each with its number of rows of totals."""
    export: Export | None = None


def flags(conditions: pa.Array) -> Array:
    """The conditions as a NumPy array, in which NULL is false."""
    return conditions.fill_null(False).to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def value_of(value: object) -> Value:
    match value:
        case bool():
            return Kind.BOOLEAN, value, None
        case int() | float():
            return Kind.NUMBER, value, None
        case datetime.datetime():
            return Kind.DATE, (value.replace(tzinfo=None) - EPOCH) / DAY, None
        case datetime.date():
            return Kind.DATE, (value - EPOCH.date()).days, None
        case datetime.time():
            return Kind.TIME, (datetime.datetime.combine(EPOCH, value, None) - EPOCH) / DAY, None
        case datetime.timedelta():
            return Kind.DURATION, value / DAY, None
    return Kind.TEXT, 0, str(value)


def duration(text: str) -> datetime.timedelta:
    """Reads a duration of ISO 8601, such as `PT30H15M0S`."""
    if (parts := re.fullmatch(r"(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?", text)) is None:
        raise ValueError(f"{text!r} is no duration")
    days, hours, minutes, seconds = (float(each or 0) for each in parts.groups()[1:])
    return datetime.timedelta(days, seconds, minutes=minutes, hours=hours) * (-1 if parts[1] else 1)


def _shown(kind: int, number: float) -> str:
    if kind == Kind.BOOLEAN:
        return str(bool(number)).lower()
    if kind in (Kind.NUMBER, Kind.UNCOMPUTED):
        return str(int(number)) if number.is_integer() and abs(number) <= EXACT_IN_DOUBLE else repr(number)
    microseconds = round(number * (DAY_MICROSECONDS // 1000)) * 1000
    if kind == Kind.DATE:
        return str(EPOCH + datetime.timedelta(microseconds=microseconds)).removesuffix(" 00:00:00")
    seconds, fraction = divmod(abs(microseconds), 1_000_000)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0") if fraction else clock
