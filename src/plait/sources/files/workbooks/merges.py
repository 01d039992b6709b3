"""Merged cells. A label holds for each of its rows, and a number counts once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plait.sources.files.workbooks.cells import Array, Cells, Kind, Range
from plait.sources.files.workbooks.rows import classify


def unmerged(cells: Cells, merged: Sequence[Range]) -> Cells:
    """Drops the values that a merged cell hides, and copies its label to each of its rows that has other cells."""
    if not merged:
        return cells
    top, left, bottom, right = np.array(merged, np.int64).T
    # Each range is cut into the filled rows that it crosses.
    filled = np.unique(cells.row).astype(np.int64)
    owner, places = _spread(np.searchsorted(filled, top), np.searchsorted(filled, bottom, "right"))
    row, keys = filled[places], cells.places
    first = row << 32 | left[owner] + (row == top[owner])
    _, hidden = _spread(np.searchsorted(keys, first), np.searchsorted(keys, row << 32 | right[owner], "right"))
    cells = cells[~np.isin(np.arange(len(cells)), hidden)]

    keys, corners = cells.places, top[owner] << 32 | left[owner]
    is_copy = (row > top[owner]) & np.isin(corners, keys) & np.isin(row, cells.row)
    copies = replace(cells[np.searchsorted(keys, corners[is_copy])], row=row[is_copy].astype(np.int32))
    # A number that is stored as text counts as a number if its column has real ones, or if it has a unit.
    has_numbers = np.isin(copies.column, cells.column[cells.kind == Kind.NUMBER])
    is_amount = np.isin(copies.kind, (Kind.NUMBER, Kind.DURATION))
    is_amount |= (copies.kind == Kind.TEXT) & classify(copies)[1] & (has_numbers | copies.matches(r".*[%\p{Sc}].*"))
    is_amount |= (copies.kind == Kind.TIME) & np.isin(copies.column, cells.column[cells.kind == Kind.DURATION])
    return Cells.joined([cells, copies[~is_amount]])


def _spread(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every number from each start to before its stop, each with the position of its start."""
    counts = np.maximum(stops - starts, 0)
    owner = np.arange(len(counts)).repeat(counts)
    return owner, starts[owner] + np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
