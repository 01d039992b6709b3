"""Reads the rows below a CSV file's header, a piece at a time."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.sources.config import CsvOptions
from plait.sources.files import csv_extras, csv_records
from plait.sources.files.csv_header import Header
from plait.sources.files.csv_records import BadCsv, Record

LONGEST_ROW = 4 << 20
_END_BYTES = 4096
"""How much of a file's end is searched for totals and notes."""
_DOS_END = b"\x1a"
Piece = Callable[[], list[pa.Array]]
"""Gives the columns of some rows. Pieces do not depend on each other, so any thread may call them."""


class RowReader:
    """Reads the first column, and those at `places`."""

    def __init__(self, header: Header, options: CsvOptions, places: Sequence[int]) -> None:
        self._header, self._options, self._places = header, options, [0, *places]
        self._width = len(header.names)
        self._required = max(at + 1 for at, name in enumerate(header.names) if name not in header.unnamed)
        ignored = (each.removesuffix("*").partition(header.dialect.quote)[0] for each in options.ignore_rows or ())
        self._signs = [each.encode() for each in (*ignored, *["# "] * header.has_comments)]
        """Texts that a row may hold if it is no data."""

    def pieces(self, chunks: Iterable[bytes]) -> Iterator[Piece]:
        pieces = self._pieces(chunks)
        # The last piece refuses a row of units, so that one error names all the rows to ignore.
        return iter(collections.deque(pieces, 1)) if self._header.units else pieces

    def _pieces(self, chunks: Iterable[bytes]) -> Iterator[Piece]:
        dialect, line, rest, skipped = self._header.dialect, self._header.line, b"", self._header.start
        for chunk in chunks:
            rest, skipped = rest + chunk[skipped:], max(skipped - len(chunk), 0)
            filled = max(len(rest.rstrip(b" ,;|\t\r\n")), len(rest) - LONGEST_ROW // 2)
            if not (end := csv_records.line_start(rest, filled - _END_BYTES)):
                if len(rest) > LONGEST_ROW:
                    raise BadCsv(f"line {line} is longer than 4 MB.")
                continue
            if size := csv_records.plain_end(rest, end, dialect):
                yield functools.partial(self._plain, rest, size, line)
            else:
                text = rest[:end].decode()
                rows = list(csv_records.records(text, dialect, line, self._width, is_all=False))
                if not rows and len(rest) > LONGEST_ROW:
                    rows = [next(csv_records.records(text, dialect, line, self._width))]
                size = len(text[: rows[-1].end].encode()) if rows else 0
                yield functools.partial(self._columns, rows)
            octets = np.frombuffer(rest, np.uint8, size)
            line += int(np.count_nonzero(octets == ord("\n")) or np.count_nonzero(octets == ord("\r")))
            rest = rest[size:]
        yield functools.partial(self._last, rest, line)

    def _records(self, data: bytes, line: int) -> list[Record]:
        return list(csv_records.records(data.decode(), self._header.dialect, line, self._width))

    def _plain(self, data: bytes, size: int, line: int) -> list[pa.Array]:
        read = functools.partial(csv_records.plain_columns, memoryview(data)[:size], self._header.dialect, self._width)
        columns = None if any(sign in data for sign in self._signs) else read(self._places)
        if columns is None:
            return self._columns(self._records(data[:size], line))
        name = self._header.cells[0] if self._header.cells else ""
        # The first column tells whether a row may be blank, or the header again, perhaps after a byte-order mark.
        if _is_blank(columns[0]).true_count or (name and pc.ends_with(columns[0], name).true_count):
            every = read(range(self._width))
            if every is None or any(pc.equal(every[-1], last).true_count for last in self._header.cells[-1:]):
                return self._columns(self._records(data[:size], line))
            is_filled = pc.invert(functools.reduce(pc.and_, map(_is_blank, every)))
            columns = [column.filter(is_filled) for column in columns]
        if self._header.dialect.is_padded:
            trimmed = (pc.ascii_ltrim(column, " ") for column in columns)
            columns = [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]
        return columns

    def _last(self, data: bytes, line: int) -> list[pa.Array]:
        rows = [row for row in self._records(data.removesuffix(_DOS_END), line) if row.is_blank or self._is_data(row)]
        if self._width > 1 and self._options.ignore_rows != ():
            rows = rows[: csv_extras.without_notes([row.cells for row in rows])]
        if self._options.ignore_rows is None:
            last = [row.cells for row in rows]
            csv_extras.require_data(dict(self._header.units) | csv_extras.suspects([self._header.names], last, None))
        return self._columns(rows)

    def _is_data(self, row: Record) -> bool:
        cells, header = row.cells, self._header
        if cells[0].startswith("#"):
            signs = header.has_comments, csv_extras.is_comment(cells), len(cells) != self._width
            if sum(signs) > 1:
                return False
        is_header = (cells[0].removeprefix("\ufeff"), *cells[1:]) == header.cells
        return not (row.is_blank or is_header or (self._signs and csv_extras.is_ignored(cells, self._options)))

    def _columns(self, records: Iterable[Record]) -> list[pa.Array]:
        rows, width = [], self._width
        for cells, line, _, fault in filter(self._is_data, records):
            if fault:
                raise BadCsv(f"a quote in line {line} {fault}. It may also stand for itself.", 'quote = ""')
            if any(map(str.strip, cells[width:])):
                raise BadCsv(f"line {line} has more fields than the {width} of the header.")
            if len(cells) < self._required and not self._options.null_padding:
                reason = f"line {line} has fewer fields than the {width} of the header. It may lack only the last ones."
                raise BadCsv(reason, "null_padding = true")
            rows.append(cells if len(cells) >= width else [*cells, *itertools.repeat("", width)])
        return [pa.array([row[place] or None for row in rows], pa.string()) for place in self._places]


def _is_blank(texts: pa.Array) -> pa.Array:
    return pc.utf8_is_space(texts).fill_null(True)
