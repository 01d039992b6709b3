"""Finds the header among the first rows of a sheet, or says which option would settle it."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from plait.sources.files.workbooks.cells import BadWorkbook, Range
from plait.sources.files.workbooks.rows import Row, Rows

_HEAD_ROWS = 200
_MOST_TITLE_ROWS = 40
_YEAR = re.compile(r"(?:1[6-9]|2[01])\d\d")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?|\d\d:\d\d:00")


class Below(NamedTuple):
    """A row, with the rows that follow it."""

    row: Row
    rows: Sequence[Row]

    @classmethod
    def at(cls, rows: Rows, place: int) -> "Below":
        row, *below = rows.some(place, place + 6)
        return cls(row, below)

    @property
    def is_names(self) -> bool:
        """Whether it has only words, or also a series of years, dates or numbers that the rows below do not go on."""
        texts = [self.row.texts[column] for column in self.row.values]
        if not texts:
            return bool(self.row.words)
        under = [row.texts[column] for row in self.rows for column in self.row.values if column in row.values]
        if texts not in (sorted(set(texts)), sorted(set(texts), reverse=True)):
            return self._counts(texts)
        return self._counts(texts) or any(
            all(map(series.fullmatch, texts)) and 2 * len([*filter(series.fullmatch, under)]) < len(under)
            for series in ((_YEAR, _DATE) if len(texts) > 1 else (_YEAR,) if self.row.words else ())
        )

    @property
    def contrasts(self) -> int:
        """In how many columns it has a name above numbers or dates."""
        columns = (
            [each in row.values for row in self.rows if each in row.values | row.words] for each in self.row.texts
        )
        return sum(bool(each) and all(each) for each in columns) if self.is_names else 0

    def _counts(self, texts: Sequence[str]) -> bool:
        """Whether it numbers its columns, as with months or weeks."""
        is_counting = any(texts == [str(at + first) for at in range(len(texts))] for first in (0, 1))
        return is_counting and len(texts) > 2 and bool(self.row.words or texts[0] == "0") and not self._is_repeated

    @property
    def _is_repeated(self) -> bool:
        return any(all(row.texts.get(at) == self.row.texts[at] for at in self.row.values) for row in self.rows)


def find(rows: Rows, merged: Sequence[Range]) -> int:
    """The place of the header among the filled rows. Those above it are titles."""
    head = rows.some(0, _HEAD_ROWS)
    wide = [row for row in head if len(row.texts) > 1]
    counts = collections.Counter(column for row in wide for column in row.texts)
    usual = {column for column, count in counts.items() if 2 * count > len(wide)} or set(counts)
    place = _first_of_table(rows, head, usual, merged) if wide else None
    if place is None:
        place = _of_one_column(rows, head)
    for above, below in itertools.pairwise(head[:place]):
        is_table = min(len(above.texts), len(below.texts)) > 1 and not above.values and not above.is_caption
        if is_table and not below.is_after_gap and any(row.is_after_gap for row in head[head.index(below) : place + 1]):
            raise two_tables(rows, head.index(above), place, place)
    return place


def _first_of_table(rows: Rows, head: Sequence[Row], usual: set[int], merged: Sequence[Range]) -> int | None:
    """None if the table has only one column."""

    def fills(row: Row) -> int:
        return len(usual & row.texts.keys())

    def first_wide(start: int) -> int | None:
        wide = (at for at, row in enumerate(head) if len(row.texts) > 1 and 2 * fills(row) > len(usual))
        return next((at for at in wide if start <= at <= _MOST_TITLE_ROWS), None)

    if (place := first_wide(0)) is None:
        return None
    # Lines such as "Printed: | 1 May" may be as wide as the table. An empty row parts them from it.
    while (gap := next((at for at in range(place + 1, len(head)) if head[at].is_after_gap), None)) is not None:
        if (later := first_wide(gap)) is None or not (other := Below.at(rows, later)).is_names:
            break
        is_alone, is_caption = gap == place + 1, all(row.is_caption for row in head[place:gap])
        is_wider = fills(other.row) > fills(head[place])
        if not (is_caption or (is_alone and (other.contrasts or is_wider or not Below.at(rows, place).is_names))):
            break
        place = later
    # Remarks may be scattered over the rows above the header. Then the last row of words has the most names.
    words = list(itertools.takewhile(lambda row: not row.values, head[place:_MOST_TITLE_ROWS]))
    is_fullest = len(words) > 2 and fills(words[-1]) > max(map(fills, words[:-1]))
    if is_fullest and Below.at(rows, place + len(words) - 1).contrasts > 1:
        place += len(words) - 1
    while place + 1 < len(head) and (lower := Below.at(rows, place + 1)).is_names:
        row = head[place]
        is_joined = any(each.top <= row.number < lower.row.number <= each.bottom for each in merged)
        is_fuller = fills(lower.row) > fills(row)
        if (is_joined and len(lower.row.texts) > len(row.texts)) or (lower.contrasts and (is_fuller or row.is_caption)):
            place += 1
        # The first column may go without a name, as the index of a data frame does.
        elif len(usual & lower.row.texts.keys() - row.texts.keys() - {min(usual)}) and _adjoins(row, usual):
            reason = f"row {row.number + 1} does not name every column (skip_rows = {row.number} accepts that)"
            raise BadWorkbook(f"{reason}, so it may be a title above the header.", f"skip_rows = {lower.row.number}")
        else:
            break
    first = Below.at(rows, place)
    if place and not first.row.is_after_gap:
        is_narrow = 2 * sum(len(row.texts) > 1 for row in first.rows) <= len(first.rows)
        if is_narrow and not first.contrasts and all(len(row.texts) == 1 for row in head[:place]):
            return None
        if not first.is_names and Below.at(rows, place - 1).is_names:
            return place - 1
    return place


def _adjoins(row: Row, usual: set[int]) -> bool:
    """Whether a column without a name lies within the row or next to it. One that stands apart holds notes."""
    return any(min(row.texts) - 1 <= column <= max(row.texts) + 1 for column in usual - row.texts.keys())


def _of_one_column(rows: Rows, head: Sequence[Row]) -> int:
    gaps = [at for at, row in enumerate(head) if row.is_after_gap]
    for at in (at for at in gaps if at <= _MOST_TITLE_ROWS and not any(row.values for row in head[:at])):
        if Below.at(rows, at).contrasts:
            return at
    if gaps == [1] and len(head) > 2 and head[1].words:
        reason = f"row {head[0].number + 1} may be the header (header = true reads it so), or a title above it."
        raise BadWorkbook(reason, f"skip_rows = {head[1].number}")
    return 0


def is_header(first: Below, *, has_title: bool) -> bool:
    """Tells names from data. A label followed by numbers may be either, as may anything below a title."""
    row = first.row
    if first.is_names:
        return True
    left = min(column for each in (row, *first.rows) for column in each.texts)
    if left in row.values and not has_title:
        return False
    value, skip = row.texts[min(row.values or row.texts)], f"skip_rows = {row.number}, " if has_title else ""
    reason = f"row {row.number + 1} holds {value!r}, so it may be data rather than names"
    raise BadWorkbook(f"{reason} ({skip}header = true reads it as names).", f"{skip}header = false")


def names(rows: Rows, place: int, merged: Sequence[Range]) -> dict[int, str]:
    """The name of each column that has one. In a header of several rows, it begins with the name of its group."""
    *above, last = rows.some(max(place - 3, 0), place + 1)
    found = dict(last.texts)
    for row in reversed(above):
        spans = [each for each in merged if each.top <= row.number <= each.bottom]
        is_joined = any(each.bottom > row.number for each in spans)
        is_repeating = len(set(found.values())) < len(found) and len(row.texts) > 1
        if last.is_after_gap or not (is_joined or is_repeating):
            break
        for column in found:
            if spans:
                left = next((each.left for each in spans if each.left <= column <= each.right), column)
            else:
                left = max((each for each in row.texts if each <= column), default=column)
            if (group := row.texts.get(left)) and group != last.texts.get(column):
                found[column] = f"{group} {found[column]}"
        last = row
    return {column: " ".join(name.splitlines()) for column, name in found.items()}


def two_tables(rows: Rows, first: int, second: int, last: int) -> BadWorkbook:
    """The error for headers at these places."""
    end = max(at for at in range(first, second) if at == first or rows.widths[at] > 1 or not rows.is_after_gap[at])
    reason = f"it seems to have one table that begins in row {rows.numbers[first] + 1} "
    reason += f'(range = "{rows.extent(first, end + 1)}" reads it), and another in row {rows.numbers[last] + 1}.'
    return BadWorkbook(reason, f"skip_rows = {rows.numbers[last]}")
