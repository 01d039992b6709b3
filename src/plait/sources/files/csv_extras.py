"""Rows that people put among a table's data: units below the header, and totals or a note at the end."""

import re
from collections.abc import Sequence

from plait.sources.config import CsvOptions

Cells = Sequence[str]

_TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:total[set]?|totaal|sum|summ[ae]|somme|gesamt|итого|合计|合計)\b:?")
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*")


def label(cells: Cells) -> str:
    """A row's first field that is not empty."""
    return next((text for cell in cells if (text := cell.strip())), "")


def is_ignored(cells: Cells, options: CsvOptions) -> bool:
    return any(
        label(cells).startswith(each[:-1]) if each.endswith("*") else label(cells) == each
        for each in options.ignore_rows or ()
    )


def suspects(first: Sequence[Cells], last: Sequence[Cells], null: str | None) -> dict[str, str]:
    """What the rows that may not be data look like, by their labels. `last` includes empty rows."""
    found = {}
    if len(first) > 2 and _has_units(first[0], first[1:]) and label(first[0]) != null:
        found[label(first[0])] = "units"
    filled = [at for at, cells in enumerate(last) if label(cells)]
    if filled and _is_note(last[filled[-1]], last[: filled[-1]], first):
        found[label(last[filled.pop()])] = "a note"
    if filled and _has_totals(last[filled[-1]]):
        found[label(last[filled[-1]])] = "totals"
    return found


def _has_units(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row looks like units: it has words, and only in columns that hold numbers below."""
    for at, cell in enumerate(cells):
        values = [text for row in below if at < len(row) and (text := row[at].strip())]
        if cell.strip() and (re.search(r"^\W*\d", cell) or len(values) < 2 or not all(map(_NUMBER.fullmatch, values))):
            return False
    return len(cells) > 1


def _is_note(cells: Cells, above: Sequence[Cells], first: Sequence[Cells]) -> bool:
    """Whether the row looks like a note: words in one field, after an empty row, in a table of several columns."""
    is_alone = sum(bool(cell.strip()) for cell in cells) == 1 and " " in label(cells)
    return is_alone and bool(above) and not label(above[-1]) and len(first[0]) > 1


def _has_totals(cells: Cells) -> bool:
    """Whether the row looks like totals. A label such as "Total Energies" counts only if some cells are empty."""
    if not any(_NUMBER.fullmatch(cell.strip()) for cell in cells):
        return False
    has_gaps = not all(cell.strip() for cell in cells)
    return (_TOTAL.match if has_gaps else _TOTAL.fullmatch)(label(cells)) is not None
