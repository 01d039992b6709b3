"""Reads .xlsx and .xlsm workbooks, in transitional or strict Open XML."""

import datetime
import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.files.workbooks import cells, number_formats, tags
from plait.sources.files.workbooks.cells import Array, Cells, Export, Kind, Range, Sheet, flags
from plait.sources.files.workbooks.number_formats import NumberFormat
from plait.sources.files.workbooks.tags import Tags

APPLICATION = "Plait"
"""The name by which a workbook says that Plait was the last to save it."""
_MERGED = re.compile(rb"""<(?:[\w.-]+:)?mergeCell\s[^>]*?ref\s*=\s*["']([^"']+)""")
_TYPES = {"s": Kind.TEXT, "str": Kind.TEXT, "inlineStr": Kind.TEXT, "e": Kind.ERROR, "b": Kind.BOOLEAN, "d": Kind.DATE}
_FIRST_DAY, _LAST_DAY = ((day - cells.EPOCH).days for day in (datetime.datetime.min, datetime.datetime.max))
_DAYS_TO_1904 = 1462
_TRUE = ("1", "true")


class Xlsx:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {name.replace("\\", "/").lstrip("/").lower(): name for name in archive.namelist()}
        main = next(iter(self._related("", "officeDocument").values()), "xl/workbook.xml")
        self._main, self._book = main, self._tree(main)
        parts = self._related(main, "worksheet")
        self._sheets = {
            each.attrib["name"]: parts[key]
            for each in self._book.iterfind("{*}sheets/{*}sheet")
            for attribute, key in each.items()
            if attribute.endswith("}id") and key in parts and each.get("state", "visible") == "visible"
        }

    def names(self) -> list[str]:
        def has_cells(pieces: Iterator[Tags]) -> bool:
            return any(len(piece.named(name)) for piece in pieces for name in "vtf")

        return [name for name, part in self._sheets.items() if tags.scan(self._opener(part), "row", has_cells)]

    def sheet(self, name: str, check: Callable[[], None]) -> Sheet:
        if name not in self._sheets:
            return Sheet(cells.NO_CELLS)
        strings = self._shared_strings(check)

        def read(pieces: Iterator[Tags]) -> Sheet:
            parts, merged, results, last = [], list[bytes](), set[str](), -1
            for piece in pieces:
                check()
                row_tags, cell_tags = piece.named("row"), piece.named("c")
                rows = _counted(pc.cast(piece.attributes(row_tags, "r")[0], pa.int32()), last + 2) - 1
                last = int(rows[-1]) if len(rows) else last
                part, is_formula = self._cells(
                    piece, cell_tags, rows[np.searchsorted(row_tags, cell_tags) - 1], strings
                )
                parts.append((part, is_formula))
                results |= set(part[is_formula][:100].shown())
                merged += _MERGED.findall(piece.xml) if len(piece.named("mergeCell")) else ()
                if sum(len(part) for part, _ in parts) > cells.MOST_CELLS:
                    raise cells.BadWorkbook(f"its sheet has more than {cells.MOST_CELLS:,} cells.")
            # XlsxWriter gives each formula the result 0, and asks the program that opens the workbook to compute them.
            if self._setting("calcPr", "fullCalcOnLoad") in _TRUE and results == {"0"}:
                for part, is_formula in parts:
                    part.kind[is_formula] = Kind.UNCOMPUTED
            found = Cells.joined([part for part, _ in parts])
            return Sheet(found, [Range.parse(each.decode()) for each in merged], (), self._export(last))

        part = self._sheets[name]
        tables = [
            (Range.parse(table.attrib["ref"]), int(table.get("totalsRowCount", 0)))
            for table in map(self._tree, self._related(part, "table").values())
            if table.get("headerRowCount") != "0"
        ]
        return replace(tags.scan(self._opener(part), "row", read), tables=tables)

    def _cells(self, piece: Tags, cell_tags: Array, rows: Array, strings: pa.Array) -> tuple[Cells, Array]:
        """The cells that are filled, and which of them have formulas."""
        places, styles, types = piece.attributes(cell_tags, "rst")
        row, column = _positions(places, rows)
        stored = piece.contents(cell_tags, piece.named("v"))
        kind = _mapped(types, lambda type_: _TYPES.get(type_, Kind.NUMBER), np.uint8)
        is_shared, is_stored = flags(pc.equal(types, "s")), flags(pc.not_equal(stored, ""))
        is_numeric = is_stored & (is_shared | (kind == Kind.NUMBER))
        number = np.zeros(len(kind))
        number[is_numeric] = pc.cast(pc.ascii_trim_whitespace(stored.filter(is_numeric)), pa.float64()).to_numpy()

        own = pc.coalesce(piece.texts(cell_tags), _only(stored, ~is_shared))
        shared = strings.take(pa.array(np.where(is_shared, number, 0).astype(np.int64), mask=~(is_shared & is_stored)))
        text = pc.coalesce(shared, tags.unescaped(_only(own, kind <= Kind.ERROR)))
        is_filled = np.where(kind <= Kind.ERROR, flags(text.is_valid()), is_stored)

        is_formula = np.zeros(len(kind), bool)
        is_formula[np.searchsorted(cell_tags, piece.named("f")) - 1] = True
        is_true = kind == Kind.BOOLEAN
        number[is_true] = flags(pc.is_in(stored.filter(is_true), pa.array(_TRUE)))
        written = np.flatnonzero(is_stored & (kind == Kind.DATE))
        for at, each in zip(written.tolist(), stored.take(written).to_pylist(), strict=True):
            kind[at], number[at], _ = cells.value_of(_iso(each))
        kind[is_formula & ~is_filled & (kind != Kind.TEXT)] = Kind.UNCOMPUTED

        is_number = is_stored & (kind == Kind.NUMBER)
        as_text = self._apply_formats(kind, number, is_number, styles)
        # Some programs write whole numbers with more digits than a double holds.
        long = np.flatnonzero(is_number & (np.abs(number) >= EXACT_IN_DOUBLE))
        for at, digits in zip(long.tolist(), stored.take(long).to_pylist(), strict=True):
            if re.fullmatch(r"-?\d+", digits) and int(digits) != float(digits):
                kind[at], as_text[at] = Kind.TEXT, digits
        if as_text:
            texts = pa.array([as_text[at] for at in sorted(as_text)], text.type)
            text = pc.replace_with_mask(text, np.isin(np.arange(len(kind)), list(as_text)), texts)
        is_kept = is_filled | (kind == Kind.UNCOMPUTED)
        return Cells(row, column, kind, number, text)[is_kept], is_formula[is_kept]

    def _apply_formats(self, kind: Array, number: Array, is_number: Array, styles: pa.Array) -> dict[int, str]:
        """Turns numbers into dates, times and codes, in place. Returns the texts of those that get one."""
        style = _mapped(styles, lambda style: int(style or 0), np.intp).clip(0, len(self._formats) - 1)
        shown_as, digits = self._formats[style].T
        days = number + _DAYS_TO_1904 * self._is_1904
        is_time = is_number & (shown_as != Kind.NUMBER) & (days >= _FIRST_DAY) & (days < _LAST_DAY + 1 - 1e-8)
        kind[is_time] = shown_as[is_time]
        # A format may show only the time of day of a value that has days too, and the other way round.
        is_clock = is_time & (kind == Kind.TIME)
        kind[is_clock & ((number < 0) | (number >= 1))] = Kind.DURATION
        kind[is_clock & (number > 366)] = Kind.DATE
        is_date = is_time & (kind == Kind.DATE)
        as_text: dict[int, str] = {}
        if self._is_1904:
            number[is_date] += _DAYS_TO_1904
        else:
            # Excel counts from a 0th of January 1900, and takes that year for a leap year.
            kind[is_date & (number > 0) & (number < 1)] = Kind.TIME
            as_text |= dict.fromkeys(np.flatnonzero(is_date & (number == 0)).tolist(), "1900-01-00")
            as_text |= dict.fromkeys(np.flatnonzero(is_date & (number // 1 == 60)).tolist(), "1900-02-29")
            kind[list(as_text)] = Kind.ERROR
            number[is_date & (number >= 1) & (number < 60)] += 1
        codes = np.flatnonzero(is_number & (digits > 0) & (number >= 0) & (number == np.floor(number)))
        kind[codes] = Kind.TEXT
        return as_text | {at: f"{number[at]:0{int(digits[at])}.0f}" for at in codes.tolist()}

    @functools.cached_property
    def _is_1904(self) -> bool:
        return self._setting("workbookPr", "date1904") in _TRUE

    @functools.cached_property
    def _formats(self) -> Array:
        """A `NumberFormat` for each style, and a last one for the styles that the workbook lacks."""
        formats = []
        for styles in map(self._tree, self._shared_part("styles")):
            codes = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
            keys = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
            formats += [number_formats.parse(int(key or 0), codes.get(key)) for key in keys]
        return np.array([*formats, NumberFormat()], np.uint8)

    def _export(self, rows: int) -> Export | None:
        note = self._book.find("{*}extLst/{*}ext/{urn:plait}result")
        if note is None or self._setting("fileVersion", "appName") != APPLICATION:
            return None
        return Export(rows, tuple(column.text or "" for column in note), note.attrib["timezone"])

    def _shared_strings(self, check: Callable[[], None]) -> pa.Array:
        def read(pieces: Iterator[Tags]) -> pa.Array:
            parts = []
            for piece in pieces:
                check()
                parts.append(tags.unescaped(piece.texts(piece.named("si"))))
            return pa.concat_arrays(parts)

        for part in self._shared_part("sharedStrings"):
            return tags.scan(self._opener(part), "si", read)
        return pa.array([], pa.large_string())

    def _setting(self, element: str, attribute: str) -> str | None:
        return next((each.get(attribute) for each in self._book.iterfind(f"{{*}}{element}")), None)

    def _shared_part(self, name: str) -> list[str]:
        """The part, if there is one. Some programs rely on its usual name, and state no relation."""
        usual = posixpath.join(posixpath.dirname(self._main), f"{name}.xml")
        return [each for each in (*self._related(self._main, name).values(), usual) if each.lower() in self._parts][:1]

    def _related(self, part: str, relation: str) -> dict[str, str]:
        """The parts to which `part` has this relation, by their keys."""
        folder, name = posixpath.split(part)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")).lower() not in self._parts:
            return {}
        return {
            each.attrib["Id"]: posixpath.normpath(posixpath.join("/", folder, unquote(each.attrib["Target"])))[1:]
            for each in self._tree(listing)
            if each.get("Type", "").endswith(f"/{relation}")
        }

    def _opener(self, part: str) -> Callable[[], IO[bytes]]:
        return lambda: self._archive.open(self._parts.get(part.lower(), part))

    def _tree(self, part: str) -> ElementTree.Element:
        with self._opener(part)() as xml:
            return ElementTree.parse(xml).getroot()


def _only(texts: pa.Array, chosen: Array) -> pa.Array:
    return pc.if_else(chosen, texts, None)


def _mapped(texts: pa.Array, convert: Callable[[str], int], dtype: Any) -> Array:
    """Converts texts of which few are distinct. NULL counts as empty."""
    encoded = texts.dictionary_encode("encode")
    converted = np.array([convert(each or "") for each in encoded.dictionary.to_pylist()], dtype)
    return converted[np.asarray(encoded.indices, np.intp)]


def _counted(numbers: pa.Array, first: int) -> Array:
    """Fills in each missing number as one more than the number before it."""
    known = np.append(first - 1, numbers.fill_null(-1).to_numpy())
    places = np.arange(len(known))
    last = np.maximum.accumulate(np.where(known >= 0, places, 0))
    return (known[last] + places - last)[1:].astype(np.int32)  # type: ignore[no-any-return]


def _positions(places: pa.Array, rows: Array) -> tuple[Array, Array]:
    """The row and column of each cell. A cell without a place such as `B7` follows the one before it in its row."""
    letters = pc.ascii_rtrim(places, "0123456789")
    column = _mapped(letters, lambda each: cells.column_number(each.upper()), np.int32)
    if places.null_count:
        column[(column < 0) & (np.diff(rows, prepend=-1) != 0)] = 0
        column = _counted(pa.array(column), 0)
    digits = pc.cast(pc.ascii_ltrim(pc.ascii_upper(places), "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), pa.int32())
    return pc.coalesce(pc.subtract(digits, pa.scalar(1, pa.int32())), pa.array(rows)).to_numpy(), column


def _iso(text: str) -> object:
    """The value of a cell that stores its date, time or duration as text."""
    if re.match(r"-?P", text):
        return cells.duration(text)
    return datetime.time.fromisoformat(text) if re.match(r"T?\d\d:", text) else datetime.datetime.fromisoformat(text)
