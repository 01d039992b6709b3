"""Reads the binary workbooks, .xls and .xlsb, through calamine."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator
from typing import IO
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from plait.sources.files.workbooks import cells
from plait.sources.files.workbooks.cells import BadWorkbook, Cells, Kind, Range, Sheet, Value

_EXTENT = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)
"""The record near the start of an .xlsb sheet that has its first and last row, and its first and last column."""


class Binary:
    def __init__(self, stored: IO[bytes], archive: ZipFile | None) -> None:
        """`archive` has the parts of an .xlsb workbook."""
        if archive:
            _check_extents(archive)
        stored.seek(0)
        with _panics():
            self._book = CalamineWorkbook.from_filelike(stored)

    def names(self) -> list[str]:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [each.name for each in self._book.sheets_metadata if (each.typ, each.visible) == shown]
        return [name for name in names if self._loaded(name).start is not None]

    def sheet(self, name: str, check: Callable[[], None]) -> Sheet:
        if name not in self._book.sheet_names:
            return Sheet(cells.NO_CELLS)
        sheet = self._loaded(name)
        top, left = sheet.start or (0, 0)
        found = []
        for row, values in enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), top):
            check()
            found += [(row, at, *_value(each)) for at, each in enumerate(values, left) if each is not None]
        return Sheet(Cells.of(found), [Range(*first, *last) for first, last in sheet.merged_cell_ranges])

    def _loaded(self, name: str) -> CalamineSheet:
        with _panics():
            return self._book.get_sheet_by_name(name, load_merged_cells=True)


def _value(value: object) -> Value:
    return (Kind.ERROR, 0, value.value) if isinstance(value, CellError) else cells.value_of(value)


def _check_extents(archive: ZipFile) -> None:
    """calamine sets memory aside for every empty cell between the filled ones, and ends the process if it cannot."""
    for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.bin", name)):
        with archive.open(name) as part:
            extent = _EXTENT.search(part.read(1024))
        top, bottom, left, right = struct.unpack("<4I", extent[1]) if extent else (0, 0, 0, 0)
        if (bottom - top + 1) * (right - left + 1) > cells.MOST_CELLS:
            raise BadWorkbook(f"a sheet spans the cells {Range(top, left, bottom, right)}. Save it as .xlsx.")


@contextlib.contextmanager
def _panics() -> Iterator[None]:
    """A panic in Rust arrives as a `BaseException` of a class that cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(str(error)) from None
