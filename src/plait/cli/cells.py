"""Escapes, measures and shortens a whole column of text at a time. The Arrow arrays here hold no NULL."""

import itertools

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from plait.wording import visible, width

Integers = npt.NDArray[np.integer]


def joined(cells: pa.StringArray) -> str:
    return str(_buffers(cells)[0].data, "utf-8")


def escaped(cells: pa.StringArray) -> pa.StringArray:
    """Applies `visible` to each cell."""
    data, _ = _buffers(cells)
    is_printable_ascii = not data.size or (data.min() >= ord(" ") and data.max() <= ord("~"))
    if is_printable_ascii or visible(text := joined(cells)) == text:
        return cells
    return pa.array(map(visible, cells.to_pylist()), pa.string())


def widths(cells: pa.StringArray) -> Integers:
    """The `width` of each cell."""
    data, offsets = _buffers(cells)
    if data.max(initial=0) < 0x80:
        return np.diff(offsets)
    codes = np.frombuffer(joined(cells).encode("utf-32-le"), np.uint32)
    by_code = np.bincount(codes)
    present = np.flatnonzero(by_code)
    by_code[present] = [width(chr(code)) for code in present]
    # A character's width is counted at its first byte. The other bytes of UTF-8 begin with the bits 10.
    by_byte = np.zeros(data.size + 1, np.int32)
    by_byte[1:][data >> 6 != 0b10] = by_code[codes]
    return np.diff(by_byte.cumsum()[offsets])


def shortened(cells: pa.StringArray, room: int) -> pa.StringArray:
    """A cell that is wider than `room` ends with an ellipsis."""

    def cut(cell: str) -> str:
        ends = itertools.accumulate(map(width, cell))
        return cell[: sum(1 for _ in itertools.takewhile(lambda end: end < room, ends))] + "…"

    if not (is_long := widths(cells) > room).any():
        return cells
    return pa.array([cut(cell) if long else cell for cell, long in zip(cells.to_pylist(), is_long, strict=True)])


def integers(values: Integers) -> pa.Int64Array:
    """`pa.array` would import `numpy.ma`, which takes longer than printing a small table."""
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values.astype(np.int64))])


def _buffers(cells: pa.StringArray) -> tuple[npt.NDArray[np.uint8], Integers]:
    """The bytes of all the cells, and the offsets of their boundaries in those bytes."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    return np.frombuffer(data, np.uint8)[ends[0] : ends[-1]], ends - ends[0]
