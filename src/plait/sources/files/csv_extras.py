"""Rows that people put among a table's data: units below the header, and totals or a note at the end."""

import itertools
import json
import re
from collections.abc import Sequence

from plait.sources.config import CsvOptions
from plait.sources.files.csv_records import BadCsv

Cells = Sequence[str]

_TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:total[set]?|totaal|sum|summ[ae]|somme|gesamt|итого|合计|合計)\b:?")
SUBTOTAL = r"(?is)(?:.*\s)?(?:sub-?)?total:?\s*|\s*(?:sub-?)?total\s.*"
_STATISTIC = re.compile(r"(?i)(?:average|avg|mean|median|count|m(?:in|ax)(?:imum)?):?")
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*")
_NOTE = re.compile(r"(?i)(?:notes?|sources?|quelle|kilde|källa|fuente) ?:|©|\*+ ?[a-z]+ |\(\d+ rows?( affected)?\)")


def label(cells: Cells) -> str:
    """A row's first field that is not empty."""
    return next((text for cell in cells if (text := cell.strip())), "")


def is_ignored(cells: Cells, options: CsvOptions) -> bool:
    return any(
        label(cells).startswith(each[:-1]) if each.endswith("*") else label(cells) == each
        for each in options.ignore_rows or ()
    )


def is_comment(cells: Cells) -> bool:
    return re.match("#+ |##[^#]", cells[0]) is not None or cells == ["#"]


def without_notes(rows: Sequence[Cells]) -> int:
    """How many of a table's last rows stand above its notes, which have one field and a label, or stand apart."""
    end = len(rows)
    for at in reversed(range(len(rows))):
        if sum(_filled(rows[at])) > 1:
            break
        is_apart = len(rows[at]) == 1 and at > 0 and not label(rows[at - 1]) and " " in label(rows[at])
        end = at if is_apart or _NOTE.match(label(rows[at])) else end
    # If rows of data fill just the same one field, a label such as "Note:" may be a value too.
    is_attached = 0 < end < len(rows) and label(rows[end - 1])
    return len(rows) if is_attached and _filled(rows[end]) in map(_filled, rows[:end]) else end


def _filled(cells: Cells) -> list[bool]:
    return [bool(cell.strip()) for cell in cells]


def require_data(suspects: dict[str, str]) -> None:
    if suspects:
        found = " and ".join(f"{kind} in the row that begins with {label[:40]!r}" for label, kind in suspects.items())
        labels = json.dumps([each if len(each) <= 40 else f"{each[:40]}*" for each in suspects], ensure_ascii=False)
        raise BadCsv(f"it seems to have {found} (ignore_rows = [] reads every row).", f"ignore_rows = {labels}")


def suspects(first: Sequence[Cells], last: Sequence[Cells], null: str | None) -> dict[str, str]:
    """What the rows that may not be data look like, by their labels. `last` includes empty rows."""
    found = {}
    if len(first) > 2 and _has_units(first[0], first[1:]) and label(first[0]) != null:
        found[label(first[0])] = "units"
    filled = [at for at, cells in enumerate(last) if label(cells)]
    if filled and _is_note(last[filled[-1]], last[: filled[-1]], first):
        found[label(last[filled.pop()])] = "a note"
    labels = [label(last[at]) for at in filled]
    end = len(labels) - len(list(itertools.takewhile(_STATISTIC.fullmatch, reversed(labels))))
    if end and _has_totals(last[filled[end - 1]]):
        # Ignoring only the last of them would leave the others to be counted as data.
        subtotals = (each for each in labels if re.fullmatch(SUBTOTAL, each))
        found |= dict.fromkeys([*labels[end - 1 :], *subtotals], "totals")
    return found


def _has_units(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row looks like units: it has words, and only in columns that hold numbers below."""
    for at, cell in enumerate(cells):
        values = [text for row in below if at < len(row) and (text := row[at].strip())]
        if cell.strip() and (re.search(r"^\W*\d", cell) or len(values) < 2 or not all(map(_NUMBER.fullmatch, values))):
            return False
    return len(cells) > 1


def _is_note(cells: Cells, above: Sequence[Cells], first: Sequence[Cells]) -> bool:
    """Whether the row looks like a note: words in one of several fields, with a label or after an empty row."""
    if sum(_filled(cells)) != 1 or len(first[0]) == 1:
        return False
    return bool(_NOTE.match(label(cells)) or (" " in label(cells) and above and not label(above[-1])))


def _has_totals(cells: Cells) -> bool:
    """Whether the row looks like totals. A label such as "Total Energies" counts only if some cells are empty."""
    if not any(_NUMBER.fullmatch(cell.strip()) for cell in cells):
        return False
    has_gaps = not all(cell.strip() for cell in cells)
    return (_TOTAL.match if has_gaps else _TOTAL.fullmatch)(label(cells)) is not None
