"""Finds the delimiter and the header in the first lines of a CSV file, or says which option would settle them."""

import collections
import csv
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from plait.algebra.tables import distinct_names
from plait.sources.config import CsvOptions
from plait.sources.files import csv_extras

_DELIMITERS = (",", ";", "\t", "|")
LONG_ROW = 4096
"""A single thread of DuckDB holds 2,048 rows at once, which takes too much memory if they are longer on average."""
_HEAD_LINES = 200
_HEAD_CHARACTERS = 4 << 20
_DATA = re.compile(r"[-+]?\d[\d.,]*|\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{2,4}")
_LONGEST_FIELD = 1 << 24
# Python's reader takes a delimiter of one character only.
_STAND_IN = "\uffff"


class BadCsv(Exception):
    """A file that cannot be read without guessing. `option` is what might settle it."""

    def __init__(self, reason: str, option: str | None = None) -> None:
        super().__init__(reason)
        self.option = option


@dataclass(frozen=True)
class Header:
    names: tuple[str | None, ...]
    """None for a last column that has neither a name nor values."""
    delimiter: str
    skipped: int
    """The lines above the data, the header's included."""
    is_padded: bool
    """Whether a space follows each delimiter."""
    is_regular: bool
    """Whether DuckDB can read the file as it is."""
    is_parallel: bool = False
    """Whether it is known that several of DuckDB's threads can read the file at once."""


@dataclass(slots=True)
class Record:
    """A row of a file. It is not frozen, since that would slow the reading of each one."""

    cells: list[str]
    first_line: int
    last_line: int
    """Both count from 1."""

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


def records(
    lines: Iterable[str], delimiter: str, skipped: int, *, is_padded: bool = False, strict: bool = False
) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    rest: Iterable[str] = itertools.islice(lines, skipped, None)
    if is_long := len(delimiter) > 1:
        rest = (line.replace(delimiter, _STAND_IN) for line in rest)
    reader = csv.reader(rest, delimiter=_STAND_IN if is_long else delimiter, skipinitialspace=is_padded, strict=strict)
    line = skipped
    try:
        for cells in reader:
            restored = [cell.replace(_STAND_IN, delimiter) for cell in cells] if is_long else cells
            yield Record(restored, line + 1, line := skipped + reader.line_num)
    except csv.Error:
        raise BadCsv(f"a quote in line {line + 1} is not closed where its field ends.") from None


def data_records(lines: Iterable[str], header: Header) -> Iterator[Record]:
    """The rows below the header, as DuckDB splits them: it allows a space before a field's quotes, and any after."""
    mark = re.escape(header.delimiter)
    before = " *" if header.is_padded else " ?"
    quoted = re.compile(rf'(?:^|(?<={mark})){before}("(?:[^"]|"")*+(?:"|\Z)) *?(?={mark}|[\r\n]|\Z)')
    opening = ""  # A quote, while a field goes on from the line before.

    def trimmed() -> Iterator[str]:
        nonlocal opening
        yield from itertools.islice(rest := iter(lines), header.skipped)
        for line in rest:
            if (' "' in line or '" ' in line) and " " not in header.delimiter:
                line = quoted.sub(r"\1", opening + line)[len(opening) :]
            opening = '"'
            yield line

    for record in records(trimmed(), header.delimiter, header.skipped, is_padded=header.is_padded, strict=True):
        opening = ""
        yield record


def read_header(text: Iterable[str], options: CsvOptions, end: Callable[[], list[str]], *, tabs: bool) -> Header | None:
    """Returns None for an empty file. `end` gives its last lines, and `tabs` says that its extension is .tsv."""
    skipped = options.skip_rows or 0
    lines, is_cut = _head(text, skipped)
    if lines and "\0" in lines[0]:
        raise BadCsv("it is not UTF-8 text.", 'encoding = "utf-16"')
    delimiter = options.delimiter
    if lines and (declared := re.fullmatch(r"sep=(.)\s*", lines[0])):
        delimiter, skipped = delimiter or declared[1], max(skipped, 1)
    delimiter = delimiter or _delimiter(lines, skipped, tabs)
    rows = _filled(records(lines, delimiter, skipped))
    if not rows:
        return None
    is_padded = len(rows[0].cells) > 1 and all(cell.startswith(" ") for cell in rows[0].cells[1:])
    every = list(records(lines, delimiter, skipped, is_padded=is_padded))
    rows = _filled(every)
    first = rows[0]
    if options.header is False:
        names: list[str | None] = [f"column{index}" for index in range(len(first.cells))]
        skipped = first.first_line - 1
    else:
        # The last record may be cut off where the head ends.
        _require_header(rows[:-1] if is_cut and rows[1:] else rows, options)
        names, skipped = _names(rows), first.last_line
    if options.ignore_rows is None and (data := [row.cells for row in rows if row.first_line > skipped]):
        last = [row.cells for row in every if row.first_line > skipped]
        if is_cut:
            # A line with an odd number of quotes is part of a longer field, which cannot be parsed from here.
            whole = (line if line.count('"') % 2 == 0 else "?" for line in end())
            last = [row.cells for row in records(whole, delimiter, 0, is_padded=is_padded)]
        _require_data(csv_extras.suspects(data, last, options.null))
    # DuckDB takes the first line end for the file's, also if it stands in quotes.
    ends = {lines[0], *(lines[record.last_line - 1] for record in every)}
    is_regular = (
        end_alike(ends)
        and sum(map(len, lines)) <= len(lines) * LONG_ROW
        and not is_padded
        and not options.ignore_rows
        and first.first_line == first.last_line
        and all(_is_one_record(line, delimiter) for line in lines[: first.first_line - 1])
        and not any(each.is_blank and any(each.cells) for each in every)
        and all(len(each.cells) in (0, len(names)) for each in every if each.is_blank and each.first_line > skipped)
    )
    return Header(tuple(names), delimiter, skipped, is_padded, is_regular)


def _head(text: Iterable[str], skipped: int) -> tuple[list[str], bool]:
    """The first lines, of which there are fewer if they are long, and whether more may follow."""
    lines, size = [], 0
    for line in text:
        lines.append(line)
        size += len(line)
        if len(lines) - skipped >= (_HEAD_LINES if size < _HEAD_CHARACTERS else 4):
            return lines, True
    return lines, False


def end_alike(lines: Iterable[str]) -> bool:
    """Whether all the lines that have a line ending have the same one."""
    return len({line[len(line.rstrip("\r\n")) :] for line in lines} - {""}) <= 1


def _is_one_record(line: str, delimiter: str) -> bool:
    """Whether its quotes all enclose whole fields. DuckDB skips records, where `skip_rows` counts lines."""
    mark = re.escape(delimiter)
    return '"' not in re.sub(rf'(?:^|(?<={mark}))"[^"]*"(?={mark}|[\r\n]|$)', "", line)


def _filled(rows: Iterable[Record]) -> list[Record]:
    return [row for row in rows if not row.is_blank]


def _usual_width(rows: Sequence[Record]) -> tuple[int, int]:
    """The most frequent number of fields, the greatest in a tie, and how many rows have it."""
    counts = collections.Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _delimiter(lines: Sequence[str], skipped: int, tabs: bool) -> str:
    scores = {}
    for delimiter in _DELIMITERS:
        if any(delimiter in line for line in lines):
            rows = _filled(records(lines, delimiter, skipped, is_padded=True))
            width, count = _usual_width(rows)
            if rows and max(width, len(rows[0].cells)) > 1:
                scores[delimiter] = (len(rows[0].cells) == width, width > 1, count / len(rows))
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if tabs and (not best or "\t" in best):
        return "\t"
    if len(best) > 1 and scores[best[0]] == (True, True, 1):
        first, second = (delimiter.replace("\t", r"\t") for delimiter in best[:2])
        raise BadCsv(f'its fields may be separated by "{first}" or by "{second}".', f'delimiter = "{second}"')
    return best[-1] if best else ","


def _require_header(rows: Sequence[Record], options: CsvOptions) -> None:
    first, (width, _) = rows[0], _usual_width(rows)
    usual = [row for row in rows if len(row.cells) == width]
    used = [index for index in range(width) if any(row.cells[index].strip() for row in usual)]
    # The first column may go without a name, as the index of a data frame does.
    named = next((row for row in usual if all(row.cells[index].strip() for index in used if index)), first)
    skip = f"skip_rows = {named.first_line - 1}" if named is not first else None
    if len(first.cells) < width and any(cell.strip() for row in usual for cell in row.cells[len(first.cells) :]):
        reason = f"line {first.first_line} has {len(first.cells)} of the {width} fields of line {usual[0].first_line}"
        raise BadCsv(f"{reason}, as a title above the header has.", skip)
    if options.header is not None:
        return
    if skip and len(first.cells) == width and options.skip_rows is None:
        reason = f"line {first.first_line} does not name every column (header = true accepts that)"
        raise BadCsv(f"{reason}, so it may be a title above the header.", skip)
    if value := next((cell for cell in first.cells if _DATA.fullmatch(cell.strip())), None):
        reason = f"line {first.first_line} holds {value!r}, so it may be data rather than names"
        raise BadCsv(f"{reason} (header = true reads it as names).", "header = false")


def _require_data(suspects: dict[str, str]) -> None:
    if suspects:
        found = " and ".join(f"{kind} in the row that begins with {label[:40]!r}" for label, kind in suspects.items())
        labels = json.dumps([each if len(each) <= 40 else f"{each[:40]}*" for each in suspects], ensure_ascii=False)
        raise BadCsv(f"it seems to have {found} (ignore_rows = [] reads every row).", f"ignore_rows = {labels}")


def _names(rows: Sequence[Record]) -> list[str | None]:
    written = [cell.strip() for cell in rows[0].cells]
    width = max(
        index for row in rows for index, cell in enumerate(row.cells[: len(written)]) if cell.strip() or not index
    )
    names = distinct_names(name or f"column{index}" for index, name in enumerate(written[: width + 1]))
    return [*names, *[None] * (len(written) - len(names))]
