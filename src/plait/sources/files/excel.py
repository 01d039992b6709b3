"""Sheets of Excel workbooks. Each is written out as CSV, so that headers, types and options work as they do there."""

import contextlib
import csv
import datetime
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from plait import errors
from plait.algebra.tables import fold
from plait.sources.config import CsvOptions
from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.files.csv_files import Csv
from plait.sources.files.csv_types import Form
from plait.sources.files.discovery import File
from plait.sources.files.format import CHUNK_BYTES, Field, Rows

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
"""UTF-16 code units, for what XML cannot hold. `_x005F_` is the underscore of a text that looks like one."""
_CODE_FORMAT = re.compile(r"0(?:0|\\?[- ])*0")
"""Shows a number with leading zeros, as `00000` shows a postcode."""


class BadWorkbook(Exception):
    pass


@dataclass
class _Version:
    """What a sheet's copy was made from."""

    stored: object
    options: CsvOptions
    fractions: dict[int, set[int]] = field(default_factory=dict, compare=False)
    """By column of the copy, the rows whose cell is a number with a fraction, which a text may be spelled like."""


def sheet_names(path: Path) -> list[str]:
    """The names of the visible worksheets."""
    with _workbook(path, data_only=True) as workbook:
        return _visible(workbook)


def _visible(workbook: Any) -> list[str]:
    return [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


class Excel(Csv):
    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        """Learns the types from every row, since one more pass over the CSV copies costs little beside making them."""
        copies = [self._as_csv(file) for file in files]
        return super().describe(copies, known, copies)

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        return super().rows([self._with_commas(file, fields) for file in files], fields, every)

    def unreadable(self, file: File, reason: str) -> errors.DataError:
        """Speaks of the workbook's rows and cells. Each line of the CSV copy is the row with the same number."""
        original = self.copies.get(Path(file.path), file)
        return super().unreadable(original, reason.replace("line ", "row ").replace("fields", "cells"))

    def _as_csv(self, file: File) -> File:
        # The copy's spelling is Plait's own, whatever the source's CSV files are like.
        self.options = replace(self.options, delimiter=",", encoding=None)
        version = _Version(self.session.version(file), self.options)
        if (kept := self.session.kept.get(file)) is None or kept[0] != version:
            try:
                copy = self.copy(file, _csv_chunks(self._texts(file, version.fractions)))
            except ModuleNotFoundError:
                raise self.session.config.lacks("excel") from None
            except BadWorkbook as error:
                raise self.unreadable(file, str(error)) from None
            self.session.keep(file, version, copy)
        return self._kept(file, file)

    def _kept(self, made_from: File, original: File) -> File:
        path = self.session.kept[made_from][1]
        self.copies[path] = original
        return File(path, "csv", None)

    def _with_commas(self, file: File, fields: Sequence[Field]) -> File:
        """The copy, with its numbers respelled in each column whose texts have a decimal comma. There 2.125 is 2125."""
        copy = self._as_csv(file)
        version, _ = self.session.kept[file]
        assert isinstance(version, _Version)
        keys = {fold(each.key) for each in fields if isinstance(each.form, Form) and _has_comma(each.form)}
        names = header.names if keys and not self.options.decimal and (header := self._header(copy)) else ()
        columns = [at for at, name in enumerate(names) if name and fold(name) in keys and at in version.fractions]
        null = (self.options.null or "").strip()

        def respelled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
            for number, row in enumerate(rows):
                for at in (at for at in columns if number in version.fractions[at]):
                    row[at] = row[at] if row[at] == null else row[at].replace(".", ",")
                yield row

        if not columns:
            return copy
        if (kept := self.session.kept.get(copy)) is None or kept[0] != (version, columns):
            with open(copy.path, encoding="utf-8", newline="") as text:
                self.session.keep(copy, (version, columns), self.copy(file, _csv_chunks(respelled(csv.reader(text)))))
        return self._kept(copy, file)

    def _texts(self, file: File, fractions: dict[int, set[int]]) -> Iterator[list[str]]:
        """The rows of the copy. Fills in `fractions`."""
        values = list(self._values(file))
        self._fill_merged(file, values)
        rows = [[self._spelled(value) for value in row] for row in values]
        # skip_rows counts lines, so a title or a name must not break its line.
        first = next((at for at, row in enumerate(rows) if at >= (self.options.skip_rows or 0) and any(row)), 0)
        start = first + (self.options.header is not False)
        for row in rows[:start]:
            row[:] = (" ".join(text.splitlines()) for text in row)
        # A sheet's rows end at their last cell, and its table may begin in any column.
        used = sorted({at for row in rows[self.options.skip_rows or 0 :] for at, text in enumerate(row) if text})
        for number, row in enumerate(rows):
            texts = [row[at] if at < len(row) else "" for at in used]
            for column, at in enumerate(used if number >= start else ()):
                if "." in texts[column] and isinstance(values[number][at], float):
                    fractions.setdefault(column, set()).add(number)
            yield texts

    def _values(self, file: File) -> Iterator[list[Any]]:
        blanks = set()
        for row in self._cells(file, data_only=True):
            stored = (cell for cell in row if hasattr(cell, "coordinate"))
            blanks |= {cell.coordinate for cell in stored if cell.value is None and cell.data_type == "n"}
            yield [_as_shown(cell) for cell in row]
        # A program that writes formulas may leave their results out, which must not pass for empty cells.
        for row in self._cells(file, data_only=False) if blanks else ():
            if cell := next((cell for cell in row if cell.data_type == "f" and cell.coordinate in blanks), None):
                raise BadWorkbook(f"the formula in {cell.coordinate} has no result. Open the workbook and save it.")

    def _fill_merged(self, file: File, rows: list[list[Any]]) -> None:
        """A cell that is merged downwards holds for each of its rows."""
        with self._sheet(file, data_only=True) as sheet:
            ranges = _merged_ranges(sheet)
        for column, first, _, last in ranges:
            top = rows[first - 1][column - 1 : column] if first <= len(rows) else []
            for row in rows[first:last] if top else ():
                if any(value is not None for value in row):
                    row += [None] * (column - len(row))
                    row[column - 1] = top[0]

    @contextlib.contextmanager
    def _sheet(self, file: File, *, data_only: bool) -> Iterator[Any]:
        with _workbook(Path(file.path), data_only=data_only) as workbook:
            names = _visible(workbook) if file.sheet is None else [file.sheet]
            if len(names) != 1:
                raise BadWorkbook(
                    f"it has {len(names)} sheets, and a workbook among a table's files must have one. "
                    "Hide the others, or give the workbook a source of its own."
                )
            if names[0] not in workbook.sheetnames:
                raise self.session.config.changed(f'{file.path} has no sheet "{file.sheet}"')
            yield workbook[names[0]]

    def _cells(self, file: File, *, data_only: bool) -> Iterator[Sequence[Any]]:
        with self._sheet(file, data_only=data_only) as sheet:
            # Some programs state a smaller size than the sheet has.
            sheet.reset_dimensions()
            for row in sheet.iter_rows():
                self.session.raise_if_stopped()
                yield row

    def _spelled(self, value: object) -> str:
        match value:
            case None:
                return ""
            case str():
                return _ESCAPES.sub(_unescaped, value)
            case bool():
                return str(value).lower()
            case float() if value.is_integer() and abs(value) <= EXACT_IN_DOUBLE:
                return str(int(value))
            case float():
                return repr(value).replace(".", self.options.decimal or ".")
            case datetime.datetime() if value.time() == datetime.time():
                return str(value.date())
            case datetime.timedelta():
                minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
                return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        return str(value)


def _unescaped(escapes: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be", "replace")


def _has_comma(form: Form) -> bool:
    return form.spelling is not None and form.spelling.convention == ","


def _csv_chunks(rows: Iterable[list[str]]) -> Iterator[bytes]:
    writer, size = csv.writer(written := io.StringIO()), 0
    for row in rows:
        if (size := size + writer.writerow(row)) >= CHUNK_BYTES:
            yield written.getvalue().encode()
            writer, size = csv.writer(written := io.StringIO()), 0
    yield written.getvalue().encode()


def _as_shown(cell: Any) -> Any:
    """The cell's value. An integer whose format shows leading zeros becomes text that keeps them."""
    if type(cell.value) is not int or cell.value < 0 or not _CODE_FORMAT.fullmatch(cell.number_format):
        return cell.value
    return str(cell.value).zfill(cell.number_format.count("0"))


def _merged_ranges(sheet: Any) -> set[tuple[int, int, int, int]]:
    """The first column and row of each, and the last. A sheet that openpyxl streams does not list them."""
    from openpyxl.utils import range_boundaries

    found, last = set[bytes](), b""
    with sheet._get_source() as xml:
        while chunk := xml.read(CHUNK_BYTES):
            found.update(_MERGED.findall(last + chunk) if b"mergeCell" in last + chunk else ())
            last = chunk[-100:]
    return {range_boundaries(each.decode()) for each in found}


def _shared_strings(reader: Any) -> Iterator[str]:
    """The strings as stored. openpyxl would drop each `x005F_`, after which text cannot be told from an escape."""
    from openpyxl.cell.text import Text
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    if (part := reader.package.find(SHARED_STRINGS)) is not None:
        with reader.archive.open(part.PartName[1:]) as xml:
            for _, node in iterparse(xml):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    yield Text.from_tree(node).content
                    node.clear()


@contextlib.contextmanager
def _workbook(path: Path, *, data_only: bool) -> Iterator[Any]:
    import openpyxl

    with path.open("rb") as stored:
        try:
            reader = openpyxl.reader.excel.ExcelReader(stored, read_only=True, data_only=data_only)
            reader.read_strings = lambda: reader.shared_strings.extend(_shared_strings(reader))
            reader.read()
            with contextlib.closing(reader.wb) as workbook:
                yield workbook
        except (errors.Error, BadWorkbook):
            raise
        except Exception as error:
            raise BadWorkbook(f"it is damaged, has a password or is no .xlsx workbook ({error}).") from None
