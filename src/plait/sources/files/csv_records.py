"""Splits CSV text into records.

Arrow's reader is fast, but accepts any quote without complaint. So it only gets pieces of a file whose quotes plainly
enclose whole fields. `records` reads the other pieces, and defines what a file means.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

Quoting = Literal["doubled", "backslash", "bare"]
"""How a quote within a field is written: twice, after a backslash, or as it is, because no field is quoted."""
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class BadCsv(Exception):
    """A file that cannot be read without guessing. `option` is what might settle it."""

    def __init__(self, reason: str, option: str | None = None) -> None:
        super().__init__(reason)
        self.option = option


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    quotings: tuple[Quoting, ...]
    """Each record is read in the first of these ways that suits it."""
    is_padded: bool = False
    """Whether spaces follow each delimiter."""
    is_declared: bool = False
    """Whether an option names the quote."""


class Record(NamedTuple):
    cells: list[str]
    line: int
    """The number of its first line."""
    end: int
    """The position in the text after its line ending."""
    fault: str | None = None
    """Why its quotes cannot be read. It is then one line, split at each delimiter."""

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def records(text: str, dialect: Dialect, line: int = 1, width: int = 0, *, is_all: bool = True) -> Iterator[Record]:
    """The records of whole lines. `width` is the expected number of fields. Unless `is_all`, more lines may follow."""
    start = 0
    while start < len(text):
        first = LINE.match(text, start)
        assert first is not None
        cells = first[1].split(dialect.delimiter)
        record = Record([cell.lstrip(" ") for cell in cells] if dialect.is_padded else cells, line, first.end())
        if dialect.quote in first[1]:
            if not is_all and _fields(dialect, dialect.quotings[0])[1].match(text, start):
                return
            record = _unquoted(text, start, record, dialect, width)
        yield record
        line += 1 if record.end == first.end() else len(LINE.findall(text, start, record.end)) - 1
        start = record.end


def _unquoted(text: str, start: int, bare: Record, dialect: Dialect, width: int) -> Record:
    """The record at `start`, whose first line is `bare` if its quotes are taken as they stand."""
    readings = []
    for quoting in dialect.quotings:
        if record := bare if quoting == "bare" else _quoted(text, start, bare.line, dialect, quoting):
            readings.append(record)
            if len(record.cells) == width:
                break
    else:
        return readings[0] if readings else bare._replace(fault="is not closed where its field ends")
    if record.end == bare.end or dialect.is_declared or not len(bare.cells) == width > 1:
        return record
    # A ditto mark or an inch sign may pair up with another on a later line, and swallow the rows between them.
    lines = [each.split(dialect.delimiter) for each in LINE.findall(text, start, record.end) if each]
    is_ditto, is_tabbed = dialect.quote in lines[0] and dialect.quote in lines[-1], dialect.delimiter == "\t"
    if any(len(cells) != width for cells in lines) or not (is_ditto or is_tabbed):
        return record
    fault = f"may open a field of several lines (quote = '{dialect.quote}' reads it so)"
    return bare if is_ditto and is_tabbed else bare._replace(fault=fault)


def _quoted(text: str, start: int, line: int, dialect: Dialect, quoting: Quoting) -> Record | None:
    cells, quote, field = [], dialect.quote, _fields(dialect, quoting)[0]
    while found := field.match(text, start):
        inner, plain, delimiter = found.groups()
        if inner is not None and quoting == "backslash":
            plain = re.sub(rf"\\([\\{quote}])|({quote}){quote}", r"\1\2", inner)
        cells.append(inner.replace(quote * 2, quote) if plain is None else plain)
        start = found.end()
        if delimiter is None:
            return Record(cells, line, start)
    return None


@functools.cache
def _fields(dialect: Dialect, quoting: Quoting) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The pattern of a field with what ends it, and that of a record whose quote is open at the end of the text."""
    quote, mark = dialect.quote, re.escape(dialect.delimiter)
    letter = rf"[^\r\n{mark}]" if len(dialect.delimiter) == 1 else rf"(?:(?!{mark})[^\r\n])"
    inner = rf"(?:[^{quote}\\]++|\\.|{quote}{quote})*+" if quoting == "backslash" else f"(?:[^{quote}]++|{quote * 2})*+"
    padding, before, after = " *+" * dialect.is_padded, *(("", "") if " " in dialect.delimiter else (" ?", " *"))
    # Words in quotes may begin a field that is not quoted, as in: "Weird Al" Yankovic.
    words = "" if "bare" in dialect.quotings else rf"|{before}{quote}[\w ]+{quote} \w(?:(?!{quote}){letter})*+"
    field = f"{padding}(?:{before}{quote}({inner}){quote}{after}|((?!{before}{quote}){letter}*+{words}))"
    unclosed = "(?!)" if quoting == "bare" else rf"(?:{field}{mark})*+{padding}{before}{quote}{inner}\Z"
    return re.compile(rf"{field}(?:({mark})|\r\n?|\n|\Z)", re.DOTALL), re.compile(unclosed, re.DOTALL)


def line_start(data: bytes, before: int) -> int:
    """The last start of a line that is not after `before`."""
    feed = data.rfind(b"\n", 0, max(before, 0)) + 1
    return feed or data.rfind(b"\r", 0, max(before - 1, 0)) + 1


def plain_end(data: bytes, end: int, dialect: Dialect) -> int:
    """The end of the last whole record before the line start `end`, if Arrow reads all up to there rightly. Else 0."""
    mark, quote = dialect.delimiter.encode(), ord(dialect.quote)
    if len(mark) > 1:
        return 0
    if dialect.quotings[0] == "bare" or data.find(quote, 0, end) < 0:
        return end
    if dialect.is_padded or (dialect.quotings[0] == "backslash" and b"\\" in data):
        return 0
    octets = np.frombuffer(data, np.uint8, end)
    quotes = np.flatnonzero(octets == quote)
    while (count := int(quotes.searchsorted(end))) % 2:
        end = line_start(data, int(quotes[count - 1]))
    opening, closing = quotes[:count:2], quotes[1:count:2]
    is_edge = np.zeros(256, bool)
    is_edge[[*mark, *b"\r\n"]] = True
    # A quote that stands alone may be a ditto mark, and quotes around a tab may be two inch signs.
    is_alone = is_edge[octets[opening + 1]] & is_edge[octets[opening - 1]]
    tabs = np.flatnonzero(octets == mark[0]) if mark == b"\t" else opening[:0]
    is_doubtful = is_alone.any() or (len(tabs) and (tabs.searchsorted(opening) != tabs.searchsorted(closing)).any())
    is_edge[quote] = True
    # The position before the first byte is that of the last, which is a line ending.
    are_whole = is_edge[octets[opening - 1]].all() and is_edge[octets[closing + 1]].all()
    return end if are_whole and (dialect.is_declared or not is_doubtful) else 0


def plain_columns(data: memoryview, dialect: Dialect, width: int, places: Sequence[int]) -> list[pa.Array] | None:
    """The fields at these places, as Arrow reads them. None if a record has another width, or is not UTF-8."""
    names, wanted = list(map(str, range(width))), sorted(set(places))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quotings[0] != "bare" and dialect.quote,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in wanted],
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = (table[names[place]] for place in places)
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in columns]
