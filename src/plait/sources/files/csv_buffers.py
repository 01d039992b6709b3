"""Checks whether DuckDB reads a CSV file correctly at the boundaries, where one buffer ends and the next begins.

A thread guesses where the first row after a boundary begins. Beside a field that spans lines, an empty line or a ragged
row, it may change a value, report a false error, or drop the rest of the file. A single thread need not guess, but it
too misreads an empty line at a boundary, and drops a broken last row.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from plait.sources.files.csv_header import LONG_ROW, BadCsv, Header, data_records, end_alike, records

BUFFER_BYTES = 4 << 20
_REACH = 32 << 10
_LONGEST_ROW = BUFFER_BYTES - _REACH
_ROWS_BETWEEN_STOPS = 4096


def has_safe_boundaries(stream: BinaryIO, header: Header, raise_if_stopped: Callable[[], None]) -> bool:
    """Whether each line near a boundary is a whole row. If so, a stream that cannot seek has been read to its end."""
    position = 0
    for boundary in itertools.count(BUFFER_BYTES, BUFFER_BYTES):
        raise_if_stopped()
        if stream.seekable():
            stream.seek(boundary - _REACH)
        else:
            stream.read(boundary - _REACH - position)
        before, after, position = stream.read(_REACH), stream.read(_REACH), boundary + _REACH
        if not after:
            break
        if not _is_plain(before, after, header):
            return False
    return True


def are_rows_whole(text: Iterable[str], header: Header, raise_if_stopped: Callable[[], None]) -> bool:
    """Whether a single thread reads the file rightly, and in little memory."""
    line, ends, size = "", set(), 0

    def lines() -> Iterator[str]:
        nonlocal line
        for line in text:  # noqa: UP028
            yield line

    for count, row in enumerate(data_records(lines(), header)):
        if count % _ROWS_BETWEEN_STOPS == 0:
            raise_if_stopped()
            size = 0
        size += sum(map(len, row.cells))
        if size > _ROWS_BETWEEN_STOPS * LONG_ROW:
            return False
        if len(row.cells) != len(header.names) or is_too_long(row.cells):
            return False
        ends.add(line[-2:])
    return end_alike(ends)


def is_too_long(cells: Iterable[str]) -> bool:
    """Whether a row might not fit one buffer. Only a long one is encoded to tell."""
    row = "".join(cells)
    return len(row) * 4 > _LONGEST_ROW and len(row.encode()) > _LONGEST_ROW


def _is_plain(before: bytes, after: bytes, header: Header) -> bool:
    is_last = len(after) < _REACH
    if len(before.splitlines()) < 2 or (not is_last and len(after.splitlines()) < 3):
        return False
    # From within a line end, the guess may take the next row's opening quote for a closing one.
    if before.endswith(b"\r") and after.startswith(b'\n"'):
        return False
    # The first and last lines are incomplete, because only `_REACH` bytes were read on each side.
    lines = [each.decode(errors="replace") for each in (before + after).splitlines(True)[1 : None if is_last else -1]]
    if not end_alike(lines) or any(line.count('"') % 2 for line in lines):
        return False
    try:
        rows = [row.cells for row in records(lines, header.delimiter, 0, strict=True)]
    except BadCsv:
        return False
    # A quote with a delimiter on its inner side may be taken for the other end of its field.
    edges = (cell.strip('"') for cells in rows for cell in cells)
    if any(each.startswith(header.delimiter) or each.endswith(header.delimiter) for each in edges):
        return False
    return list(map(len, rows)) == [len(header.names)] * len(lines)
