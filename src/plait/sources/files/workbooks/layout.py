"""Finds the table on a sheet, among titles, notes and stray cells."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from plait.algebra.tables import distinct_names
from plait.sources.config import CsvOptions
from plait.sources.files import csv_extras
from plait.sources.files.workbooks import header
from plait.sources.files.workbooks.cells import Array, BadWorkbook, Cells, Export, Kind, Range, Sheet, address, flags
from plait.sources.files.workbooks.header import Below
from plait.sources.files.workbooks.merges import unmerged
from plait.sources.files.workbooks.rows import Row, Rows, classify

_STRAY_GAP = 1000
"""A lone cell below this many empty rows is no part of the table."""
_MOST_NOTE_ROWS = 40
_MOST_HEADERS = 1000
_NOTE = re.compile(
    r"(?i)(?:(?:data )?sources?|(?:foot)?notes?|quellen?|kilde|källa|fuente)\b[^:]{0,9}(?::|$)|[*†©] ?.+ "
)


@dataclass(frozen=True)
class Table:
    names: tuple[str, ...]
    rows: int
    cells: Cells
    """Column by column. Their rows and columns are counted within the table."""
    export: Export | None = None

    def column(self, place: int) -> Cells:
        start, stop = np.searchsorted(self.cells.column, np.array([place, place + 1], np.int32))
        return self.cells[start:stop]


def table_of(sheet: Sheet, options: CsvOptions) -> Table:
    """The table has no names if the sheet is empty."""
    is_placed = options.range is not None or options.skip_rows is not None
    if sheet.export and not is_placed and options.header is not False and not options.ignore_rows:
        names = dict(enumerate(sheet.cells[sheet.cells.row == 0].shown()))
        return _table(sheet.cells, np.arange(1, sheet.export.rows + 1), names, options, sheet.export)
    is_blank = flags(pc.utf8_is_space(sheet.cells.text))
    filled = sheet.cells[~is_blank & ~flags(pc.equal(sheet.cells.text, ""))]
    area = Range.parse(options.range) if options.range else None if is_placed else _formatted_table(sheet, filled)
    rows = Rows(_within(unmerged(filled, sheet.merged), area, options.skip_rows or 0))
    if options.ignore_rows:
        labels = rows.labels.shown()
        rows = rows.where(np.array([not csv_extras.is_ignored([label], options) for label in labels], bool))
    if not len(rows):
        return Table((), 0, rows.cells)

    place, names = -1, {}
    if options.header is not False:
        place = 0 if is_placed or area or options.header else header.find(rows, sheet.merged)
        names = header.names(rows, place, sheet.merged)
        rows = _without_repeated_header(rows, place)
    has_title = place > 0 or bool(options.skip_rows)
    rows, place = Rows(rows.between(max(place, 0), len(rows))), min(place, 0)
    if not options.range:
        rows = _without_side_notes(rows, names)
        names = {column: name for column, name in names.items() if column in rows.between(0, 1).column}
        _require_one_table(rows, place)
    if options.header is None and not header.is_header(Below.at(rows, 0), has_title=has_title):
        place, names = -1, {}
    if not options.range:
        if options.ignore_rows != () and not area:
            rows = Rows(rows.between(0, _end_of_data(rows, place, sheet.merged)))
        if options.ignore_rows is None:
            _require_data(rows, place, options)

    body = rows.between(place + 1, len(rows))
    if len(lacking := body[body.kind == Kind.UNCOMPUTED]):
        formula = address(lacking.row[0], lacking.column[0])
        raise BadWorkbook(f"the formula in {formula} has no result. Open the workbook and save it.")
    if is_blank.any():
        # In a column of text, spaces stay as they are. Anywhere else they are a missing value, as an error is.
        blanks = sheet.cells[is_blank & np.isin(sheet.cells.column, body.column)]
        body = Cells.joined([body, replace(blanks, kind=np.full_like(blanks.kind, Kind.ERROR))])
    return _table(body, rows.numbers[place + 1 :], names, options)


def _table(
    cells: Cells, rows: Array, names: dict[int, str], options: CsvOptions, export: Export | None = None
) -> Table:
    cells = cells[np.isin(cells.row, rows)]
    columns = np.array(sorted({*names, *np.flatnonzero(np.bincount(cells.column)).tolist()}), np.int32)
    if null := (options.null or "").strip():
        is_null = flags(pc.equal(pc.ascii_trim(cells.text, " "), null))
        if re.fullmatch(r"-?\d+(\.\d+)?", null):
            is_null |= (cells.kind == Kind.NUMBER) & (cells.number == float(null))
        cells = cells[~is_null]
    row, column = rows.searchsorted(cells.row).astype(np.int32), columns.searchsorted(cells.column).astype(np.int32)
    by_column = replace(cells, row=row, column=column)[np.argsort(column.astype(np.uint16), kind="stable")]
    given = distinct_names(names.get(each) or f"column{at}" for at, each in enumerate(columns.tolist()))
    return Table(tuple(given), len(rows), by_column, export)


def _within(cells: Cells, area: Range | None, skipped: int) -> Cells:
    if area:
        cells = cells[(area.top <= cells.row) & (cells.row <= area.bottom)]
        cells = cells[(area.left <= cells.column) & (cells.column <= area.right)]
    return cells[cells.row >= skipped]


def _formatted_table(sheet: Sheet, cells: Cells) -> Range | None:
    """The rows of the one range that is formatted as a table, without its totals, unless there are data below it."""
    if len(sheet.tables) != 1:
        return None
    [(area, totals)] = sheet.tables
    below = Rows(cells[cells.row > area.bottom])
    is_adjoining = len(below) and below.numbers[0] == area.bottom + 1 and 2 * below.widths[0] > area.right - area.left
    has_values = ((below.widths > 1) & (below.count(classify(below.cells)[1]) > 0)).any()
    return None if is_adjoining or has_values else Range(area.top, 0, area.bottom - totals, 2**31 - 1)


def _without_repeated_header(rows: Rows, place: int) -> Rows:
    """A report repeats its header on each page."""
    [first] = rows.some(place, place + 1)
    is_kept = np.ones(len(rows), bool)
    is_alike = flags(pc.equal(rows.labels.text, rows.labels.text[place])) & (rows.widths == rows.widths[place])
    is_alike[: place + 1] = False
    for at in np.flatnonzero(is_alike).tolist() if len(first.texts) > 1 else ():
        is_kept[at] = rows.between(at, at + 1).shown() != rows.between(place, place + 1).shown()
    return rows.where(is_kept)


def _without_side_notes(rows: Rows, names: dict[int, str]) -> Rows:
    """Drops the columns that stand apart from the table and have no name and few cells, or a name and no other cell."""
    cells = rows.cells
    counts = np.bincount(cells.column)
    used = np.flatnonzero(counts)
    groups = np.split(used, np.flatnonzero(np.diff(used) > 1) + 1)
    main = max(groups, key=lambda group: (any(each in names for each in group.tolist()), counts[group].sum()))
    in_main = rows.count(np.isin(cells.column, main)) > 0
    is_kept = np.ones(len(cells), bool)
    for group in (group for group in groups if group is not main):
        is_inside = np.isin(cells.column, group)
        in_group = rows.count(is_inside) > 0
        is_named = any(each in names for each in group.tolist())
        if (is_named and not in_group[1:].any() and len(rows) > 1) or (
            not is_named and 2 * in_group.sum() <= max(in_main.sum(), 2)
        ):
            is_kept &= ~is_inside
        elif is_named and min(len(group), len(main)) > 1 and in_group.sum() != in_main.sum():
            one, other = (Rows(cells[np.isin(cells.column, each)]) for each in (main, group))
            first, second = (f'range = "{each.extent(0, len(each))}"' for each in (one, other))
            whole = f'range = "{rows.extent(0, len(rows))}" reads them as one'
            raise BadWorkbook(f"it seems to have two tables side by side ({second} reads the other, {whole}).", first)
    return rows if is_kept.all() else Rows(cells[is_kept])


def _require_one_table(rows: Rows, place: int) -> None:
    """Looks for a further header: after an empty row, or after a title that follows one."""
    is_titled = np.roll((rows.widths == 1) & rows.is_after_gap, 1)
    may_begin = (rows.is_after_gap | is_titled) & (rows.widths > 1)
    may_begin[: place + 2] = may_begin[-1:] = False
    starts = rows.where(may_begin)
    is_number = starts.cells.kind == Kind.NUMBER
    is_year = is_number & (starts.cells.number >= 1600) & (starts.cells.number < 2200)
    is_plain = starts.count((starts.cells.kind > Kind.ERROR) & ~is_year) == 0
    found: list[int] = []
    for at in np.flatnonzero(may_begin)[is_plain][:_MOST_HEADERS].tolist():
        if not (other := Below.at(rows, at)).is_names or other.row.is_caption:
            continue
        above = rows.some(max(at - 5, (found or [place])[-1] + 1), at)
        is_wider = bool(other.row.texts.keys() & other.rows[0].texts.keys() - {*rows.between(0, at).column.tolist()})
        if other.contrasts or is_wider or any(_has_values(above, column) for column in other.row.words):
            found.append(at)
    if found:
        raise header.two_tables(rows, 0, found[0], found[-1])


def _has_values(rows: Sequence[Row], column: int) -> bool:
    return any(column in row.values for row in rows) and not any(column in row.words for row in rows[:-1] or rows)


def _end_of_data(rows: Rows, place: int, merged: Sequence[Range]) -> int:
    """The place at which only notes and stray cells are left."""
    start = max(len(rows) - _MOST_NOTE_ROWS, place + 2)
    last = rows.some(start, len(rows))
    has_columns = rows.widths[0] > 1
    is_labelled = all(row.is_caption for row in rows.some(place + 1, place + 4)) and has_columns
    spanning = {(each.top, each.left) for each in merged if each.right > each.left}
    end = len(rows)
    for at, row in reversed(list(enumerate(last, start))):
        is_stray = rows.gaps[at] >= _STRAY_GAP and at >= end - 3
        if not row.is_caption or (len(row.texts) > 1 and is_labelled) or not (row.words or is_stray):
            break
        column, words = min(row.texts), len(row.label.split())
        above = [each for each in rows.some(max(start - 5, place + 1), at) if not has_columns or not each.is_caption]
        is_misplaced = words > (1 if has_columns else 3) and _has_values(above, column)
        is_long = words > 3 + max((len(each.texts.get(column, "").split()) for each in above), default=words)
        is_marked = bool(_NOTE.match(row.label)) or (row.number, column) in spanning
        if row.is_after_gap:
            is_note = is_stray or is_marked or is_misplaced or (has_columns and is_long) or row.label.endswith(":")
        else:
            is_note = has_columns and (is_marked or (is_misplaced and words > 2))
        if is_note and not re.fullmatch(csv_extras.SUBTOTAL, row.label):
            end = at
    return end


def _require_data(rows: Rows, place: int, options: CsvOptions) -> None:
    """Refuses rows that look like units, totals or notes, and may be data all the same."""
    first, last = rows.some(place + 1, place + 30), rows.some(max(len(rows) - 5, place + 1), len(rows))
    if not first:
        return
    second = Below.at(rows, place + 1)
    if place == 0 and second.contrasts > 1 and len(second.row.words) == len(set(second.row.texts.values())):
        ignored = f"ignore_rows = {json.dumps([second.row.label], ensure_ascii=False)} drops it"
        reason = (
            f"row {second.row.number + 1} seems to be a second header ({ignored}, ignore_rows = [] reads it as data)."
        )
        raise BadWorkbook(reason, f"skip_rows = {second.row.number}")
    columns = sorted({column for row in (*rows.some(0, 1), *first, *last) for column in row.texts})

    def texts(row: Row) -> list[str]:
        return [row.texts[column] if column in row.words | row.values else "" for column in columns]

    spaced = [each for row in last for each in ([[], texts(row)] if row.is_after_gap else [texts(row)])]
    suspects = csv_extras.suspects([texts(row) for row in first], spaced, options.null)
    suspects.pop("", None)  # A row of missing values.
    if suspects:
        if "totals" in suspects.values():
            subtotals = rows.labels[place + 1 :]
            suspects |= dict.fromkeys(
                map(str.strip, subtotals[subtotals.matches(csv_extras.SUBTOTAL)].shown()), "totals"
            )
        label, kind = next(iter(suspects.items()))
        labels = json.dumps([each if len(each) <= 40 else f"{each[:40]}*" for each in suspects], ensure_ascii=False)
        reason = f"it seems to have {kind} in the row that begins with {label[:40]!r}"
        raise BadWorkbook(f"{reason} (ignore_rows = [] reads every row).", f"ignore_rows = {labels}")
    if end := _before_remarks(rows, place, first) or _before_sums(rows, place):
        reason = f"row {rows.numbers[end] + 1} seems to hold totals or remarks (ignore_rows = [] reads every row)."
        raise BadWorkbook(reason, f'range = "{rows.extent(0, end)}"')


def _before_remarks(rows: Rows, place: int, first: Sequence[Row]) -> int | None:
    """Where the table ends, if the last rows have only a few words, scattered also over columns of values."""
    start = end = max(len(rows) - _MOST_NOTE_ROWS, place + 2)
    last = rows.some(start, len(rows))
    for at, row in enumerate(last, start + 1):
        if row.values or 2 * len(row.texts) > rows.widths[0]:
            end = at
    remarks, data = last[end - start :], first[: end - place - 1]
    is_misplaced = any(_has_values(data, column) for row in remarks for column in row.words)
    return end if is_misplaced and len({min(row.texts) for row in remarks}) > 1 else None


def _before_sums(rows: Rows, place: int) -> int | None:
    """The place of the last row, if it has fewer cells than the others, and only the sums of their numbers."""
    end = len(rows) - 1
    last, above = rows.between(end, end + 1), rows.between(place + 1, end)
    if end - place < 3 or len(last) >= rows.widths[place + 1 : end].min() or (last.kind != Kind.NUMBER).any():
        return None
    sums = np.bincount(above.column, above.number * (above.kind == Kind.NUMBER), last.column.max() + 1)
    return end if last.number.any() and np.allclose(sums[last.column], last.number, 1e-9, 0) else None
