"""Reads OpenDocument spreadsheets, as LibreOffice saves them."""

import datetime
import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from plait.sources.files.workbooks import cells
from plait.sources.files.workbooks.cells import BadWorkbook, Cells, Kind, Range, Sheet, Value

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_LONGEST_GAP = 32_767


class Ods:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise BadWorkbook("it has a password. Save it without one.")

    def names(self) -> list[str]:
        filled: dict[str, None] = {}
        for name, row in self._rows():
            if name not in filled and any(map(_value, row)):
                filled[name] = None
        return list(filled)

    def sheet(self, name: str, check: Callable[[], None]) -> Sheet:
        found: list[tuple[int, int, Kind, float, str | None]] = []
        merged, top = [], 0
        for row in (row for sheet, row in self._rows() if sheet == name):
            check()
            rows, left = range(top, top := top + _count(row, "rows-repeated")), 0
            for cell in row:
                columns = range(left, left := left + _count(cell, "columns-repeated"))
                if (value := _value(cell)) is None:
                    continue
                if len(found) + len(rows) * len(columns) > cells.MOST_CELLS:
                    raise BadWorkbook(f"its sheet has more than {cells.MOST_CELLS:,} cells.")
                found += [(at, column, *value) for at in rows for column in columns]
                if any(span := (_count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1)):
                    merged += [Range(at, each, at + span[0], each + span[1]) for at in rows for each in columns]
        return Sheet(Cells.joined([Cells.of(found)]), merged)

    def _rows(self) -> Iterator[tuple[str, Element]]:
        """The rows of the visible sheets, each with the name of its sheet."""
        hidden, name = set[str | None](), None
        with self._archive.open("content.xml") as xml:
            for event, node in iterparse(xml, ("start", "end")):
                if node.tag == f"{_TABLE}table" and event == "start":
                    name = None if node.get(f"{_TABLE}style-name", "") in hidden else node.get(f"{_TABLE}name")
                elif node.tag == f"{_TABLE}table-row" and event == "end":
                    if name is not None:
                        yield name, node
                    node.clear()
                elif node.tag == f"{_STYLE}style" and node.find(f"*[@{_TABLE}display='false']") is not None:
                    hidden.add(node.get(f"{_STYLE}name"))


def _count(node: Element, what: str) -> int:
    return int(node.get(f"{_TABLE}number-{what}", 1))


def _value(cell: Element) -> Value | None:
    if cell.tag != f"{_TABLE}table-cell":
        return None
    paragraphs = cell.findall(f"{_TEXT}p")
    shown = "\n".join(map(_text, paragraphs))
    if cell.get(f"{_CALC}value-type") == "error":
        return Kind.ERROR, 0, shown
    match cell.get(f"{_OFFICE}value-type"):
        case "float" | "percentage" | "currency":
            number = float(cell.attrib[f"{_OFFICE}value"])
            # A code that is shown with leading zeros keeps them.
            is_code = re.fullmatch(r"0\d+", digits := re.sub("[- ]", "", shown)) and int(digits) == number
            return cells.value_of(digits if is_code else number)
        case "boolean":
            return cells.value_of(cell.get(f"{_OFFICE}boolean-value", "").lower() in ("true", "1"))
        case "date":
            return cells.value_of(datetime.datetime.fromisoformat(cell.attrib[f"{_OFFICE}date-value"]))
        case "time":
            days = cells.duration(cell.attrib[f"{_OFFICE}time-value"]) / cells.DAY
            return Kind.TIME if 0 <= days < 1 else Kind.DATE if days > 366 else Kind.DURATION, days, None
    if cell.get(f"{_TABLE}formula") and not paragraphs and cell.get(f"{_OFFICE}string-value") is None:
        return Kind.UNCOMPUTED, 0, None
    return cells.value_of(text) if (text := cell.get(f"{_OFFICE}string-value") or shown) else None


def _text(node: Element) -> str:
    if node.tag == f"{_TEXT}s":
        return " " * min(int(node.get(f"{_TEXT}c", 1)), _LONGEST_GAP)
    own = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(node.tag, node.text or "")
    return own + "".join(_text(child) + (child.tail or "") for child in node)
