"""Finds the dialect and the header in the first lines of a CSV file, or says which option would settle them."""

import collections
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from plait.algebra.tables import distinct_names
from plait.sources.config import CsvOptions
from plait.sources.files import csv_extras
from plait.sources.files.csv_records import LINE, BadCsv, Dialect, Quoting, Record, records
from plait.sources.files.spellings import CURRENCY, MISSING

HEAD_LINES = 200
_DELIMITERS = (",", ";", "|", "\t")
_VALUE = re.compile(
    rf"(?P<number>[-+\u2212]?{CURRENCY}?\.?\d[\d,]*(?:\.\d+(?:,\d+|[eE][-+]?\d+)?)?(?:\s?{CURRENCY})?)"
    r"|(?P<share>[-+]?\d[\d.,]*\s?%)|(?P<time>\d+:\d\d[\d:.]*(?: ?[AaPp][Mm])?)|(?P<truth>(?i:true|false))"
    r"|(?P<date>(?:\d+[-./]\d\d?[-./]\d+|(?:\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?, )\d+)(?:[ T]\d.*)?)"
)
_RULE = re.compile(r"[-+, ]*---[-+, ]*")
"""The line that a database's shell draws below the header."""
_YEAR = re.compile(r"(?:1[5-9]|2[01])\d\d")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    unnamed: frozenset[str]
    """The columns at either side that the file gives no name. They are part of the table only if they hold a value."""
    dialect: Dialect
    cells: tuple[str, ...]
    """As written, if a later row with these cells can only be the header again."""
    start: int
    """The number of bytes above the data."""
    line: int
    """The number of the first line of data."""
    has_comments: bool
    units: tuple[tuple[str, str], ...]
    """What `csv_extras.suspects` finds in the first row of data."""
    has_names: bool


def read_header(text: str, options: CsvOptions, *, is_all: bool, tabs: bool) -> Header | None:
    """`text` has the first lines, and `tabs` says that the extension is .tsv. Returns None for an empty file."""
    declared = re.match(r'"?sep=([^\r\n])"?[ ,;\t]*[\r\n]', text, re.IGNORECASE)
    skipped = max(options.skip_rows or 0, bool(declared))
    start = max((each.end() for each in itertools.islice(LINE.finditer(text), skipped)), default=0)
    body = text[start:]
    delimiter = options.delimiter or (declared[1] if declared else _delimiter(body, options, tabs, is_all))
    dialect = _dialect(body, delimiter, options, is_all)
    width = _usual_width(list(records(body, dialect, is_all=is_all)))
    every = list(records(body, dialect, skipped + 1, width, is_all=is_all))
    if not (rows := [row for row in every if not row.is_blank]):
        if not is_all and body.strip() and not every:
            raise BadCsv(f"a quote in line {skipped + 1} is not closed.", 'quote = ""')
        return None
    apart = {row.line for above, row in itertools.pairwise(every) if above.is_blank}
    has_names = not _is_plain_data(rows[0], rows[1:], width) if options.header is None else options.header
    at = _header_position(rows, width, apart, options if has_names else replace(options, header=False))
    if width > 1 and has_names and rows[at + 1 :] and _RULE.fullmatch(",".join(rows[at + 1].cells)):
        rows[at] = rows[at]._replace(end=rows.pop(at + 1).end)
    header, below = rows[at], [row.cells for row in rows[at + 1 :]]
    if header.fault:
        raise BadCsv(f"a quote in line {header.line} {header.fault}.", 'quote = ""')
    written = [cell.strip() for cell in header.cells]
    named = [place for place, name in enumerate(written) if name]
    # A delimiter may end the header's line alone, or each line but the header's.
    is_short = any(_filled(row)[-1] >= len(written) for row in rows[at:] if len(row.cells) == width)
    written = written if is_short else (written + [""] * width)[: max(width, named[-1] + 1)]
    names = distinct_names(name if name and has_names else f"column{place}" for place, name in enumerate(written))
    "".join(names).encode()  # Raises if they were not UTF-8.
    end = header.end if has_names else max((row.end for row in every if row.line < header.line), default=0)
    return Header(
        tuple(names),
        frozenset(names[: named[0]] + names[named[-1] + 1 :]),
        dialect,
        tuple(header.cells) if has_names and (len(named) > 2 or _heads_values(header, rows[at + 1 :][:9])) else (),
        len(text[: start + end].encode(errors="surrogateescape")),
        len(LINE.findall(text, 0, start + end)),
        any(row.cells[0].startswith("#") for row in rows[:at]),
        tuple(csv_extras.suspects(below, [], options.null).items())
        if has_names and options.ignore_rows is None
        else (),
        has_names,
    )


def _usual_width(rows: Sequence[Record]) -> int:
    """The most frequent number of fields, and the greatest in a tie. Lines above the first delimiter do not count."""
    blocks = [list(block) for is_blank, block in itertools.groupby(rows, lambda row: row.is_blank) if not is_blank]
    # A short table may stand below a long list of facts about it.
    if len(blocks) > 1 and _heads_values(blocks[-1][0], blocks[-1][1:]):
        return max(_usual_width(blocks[-1]), _usual_width([row for block in blocks for row in block]))
    widths = [len(row.cells) for row in rows if not (row.is_blank or row.fault or csv_extras.is_comment(row.cells))]
    counts = collections.Counter(itertools.dropwhile(lambda width: width == 1, widths))
    if widths[:1] == [1] and counts[1] > counts.total() - counts[1] - 1:
        return 1
    return max((width for width in counts if width > 1), key=lambda width: (counts[width], width), default=1)


def _delimiter(text: str, options: CsvOptions, tabs: bool, is_all: bool) -> str:
    """The one that leaves the fewest rows outside its longest run of rows with the same number of fields."""
    scores = {}
    for delimiter in (each for each in _DELIMITERS if each in text):
        rows = list(records(text, _dialect(text, delimiter, options, is_all), is_all=is_all))
        width, rows = _usual_width(rows), [row for row in rows if not row.is_blank]
        fits = [len(row.cells) == width and not row.fault for row in rows]
        run = max((len(list(same)) for is_fit, same in itertools.groupby(fits) if is_fit), default=0)
        if width > 1 and (run > 1 or len(rows[0].cells) > 1):
            scores[delimiter] = (run - len(rows), fits[0], len(rows[0].cells) > 1)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if "\t" in best or (tabs and not best):
        return "\t"
    if len(best) > 1 and scores[best[0]][1]:
        reason = f'its fields may be separated by "{best[0]}" (delimiter = "{best[0]}") or by "{best[1]}".'
        raise BadCsv(reason, f'delimiter = "{best[1]}"')
    return best[-1] if best else ","


def _dialect(text: str, delimiter: str, options: CsvOptions, is_all: bool) -> Dialect:
    lines = [cells for line in LINE.findall(text) if len(cells := line.split(delimiter)) > 1 and line[0] != "#"]
    # A title may have a space after a comma too.
    is_padded = bool(lines) and all(cell[:1] == " " for cell in lines[0][1:])
    is_padded = is_padded and 2 * sum(cells[1][:1] == " " for cells in lines) > len(lines)
    is_single = bool(lines) and all(re.fullmatch(" *'[^']*'", cell) for cell in lines[0])
    quotings: tuple[Quoting, ...] = ("bare",) if options.quote == "" else ("doubled", "backslash")
    quotings += ("bare",) if delimiter == "\t" and options.quote is None else ()
    dialect = Dialect(delimiter, options.quote or "\"'"[is_single], quotings, is_padded, options.quote is not None)
    if dialect.quote not in text or not ("bare" in quotings or f"\\{dialect.quote}" in text):
        return dialect

    def misfits(quoting: Quoting) -> int:
        rows = list(records(text, replace(dialect, quotings=(quoting,)), is_all=is_all))
        width = _usual_width(rows)
        return sum(bool(row.fault) or len(row.cells) != width for row in rows if not row.is_blank)

    return replace(dialect, quotings=tuple(sorted(quotings, key=misfits)))


def _header_position(rows: Sequence[Record], width: int, apart: set[int], options: CsvOptions) -> int:
    """Which row is the header, or the first of the data if there is none. The lines in `apart` follow an empty row."""
    usual = [row for row in rows if len(row.cells) == width]
    reach = max((_filled(row)[-1] + 1 for row in usual), default=1)
    late = [row for row in usual[len(usual) // 2 :] if len(_filled(row)) > 1]
    counts = collections.Counter(place for row in late for place in _filled(row))
    # The first column may go without a name, as the index of a data frame does.
    used = {place for place, count in counts.items() if place and 2 * count > len(late)}
    wide = [at for at, row in enumerate(rows) if len(row.cells) >= reach and not _is_comment(row, rows[at + 1 :])]
    # A title with a comma, or a line such as "Account:,12", may be as wide as the table.
    captions = len(list(itertools.takewhile(_is_caption, rows)))
    if captions in wide and rows[captions].line in apart and _heads_values(rows[captions], rows[captions + 1 :]):
        wide = wide[wide.index(captions) :]
    full = [at for at in wide if used <= set(_filled(rows[at]))]
    if options.skip_rows is not None or not wide:
        at = 0
    elif width == 1 and len(wide) > 2 and rows[wide[1]].line in apart and _heads_values(rows[wide[1]], rows[wide[2] :]):
        at = wide[1]
    elif options.header is not None or not full:
        at = wide[0]
    elif _value_in(rows[at := full[0]], rows[at + 1 :]):
        # The header leaves a column without a name.
        start = max((place for place in range(at + 1) if rows[place].line in apart), default=0)
        at = next((it for it in wide if start <= it < at and len(_filled(rows[it])) > (width > 2)), at)
    header, above, below = rows[at], [row for row in rows[:at] if not row.cells[0].startswith("#")], rows[at + 1 :]
    skip = f"skip_rows = {header.line - 1}"
    value = _value_in(header, below)
    if (
        above
        and not _are_titles(above, header, below, header.line in apart)
        and not (value and len(above[0].cells) < 2)
    ):
        if value:
            return rows.index(above[0])
        accept = f" (skip_rows = {above[0].line - 1} takes it for the header)" * (len(above[0].cells) >= reach)
        if len(above[0].cells) == 1 < reach:
            accept = ' (delimiter = "\\u001f" reads each line as one field)'
        raise BadCsv(f"line {above[0].line} does not name every column{accept}, so it may be a title.", skip)
    if options.header is not None:
        return at
    for place in (place for place in range(at + 1, len(rows)) if rows[place].line in apart):
        row, rest = rows[place], rows[place + 1 :]
        is_named = len(_filled(row)) >= min(width, 2) and row.cells != header.cells
        is_title = len(_filled(row)) == 1 < width and [each.cells for each in rest[:1]] == [header.cells]
        if is_title or (is_named and (_heads_values(row, rest) or _ends_values(rows[at + 1 : place], rows[place:]))):
            reason = f"a second table seems to begin in line {row.line} (header = true reads on as one table)."
            raise BadCsv(reason, f"skip_rows = {row.line - 1 + is_title}")
    if value:
        if above and len(above[0].cells) == 1 and header.line not in apart and " " not in above[0].cells[0]:
            return rows.index(above[0])
        reason = f"line {header.line} holds {value!r}, so it may be data rather than names"
        raise BadCsv(
            f"{reason} (header = true reads it as names).", f"{skip}, header = false" if at else "header = false"
        )
    if _is_caption(header) and " " in header.cells[0] and len(below) > 1 and not _value_in(below[0], below[1:]):
        is_alone = below[0].line in apart and below[1].line not in apart
        if is_alone or (width > 1 and _heads_values(below[0], below[1:])):
            reason = f"line {header.line} may be a title (header = true takes it for the header)."
            raise BadCsv(reason, f"skip_rows = {below[0].line - 1}")
    return at


def _filled(row: Record) -> list[int]:
    return [place for place, cell in enumerate(row.cells) if cell.strip()]


def _is_comment(row: Record, below: Sequence[Record]) -> bool:
    """A header may begin with "#" too, as in "#id,name" or "# of items,price"."""
    if not row.cells[0].startswith("#") or not below or _value_in(below[0], below[1:]):
        return False
    is_prose = csv_extras.is_comment(row.cells) and all(cell[:1] in ("", " ") for cell in row.cells[1:])
    return is_prose or below[0].cells[0].startswith("# ") or _heads_values(below[0], below[1:])


def _is_caption(row: Record) -> bool:
    """Whether it is one field, a label with its value, or words with commas between them."""
    first, *rest = [row.cells[place] for place in _filled(row)]
    is_prose = " " in first.strip() and all(cell.startswith(" ") for cell in rest)
    return not rest or is_prose or (first.endswith(":") and not rest[0].endswith(":"))


def _are_titles(above: Sequence[Record], header: Record, below: Sequence[Record], is_apart: bool) -> bool:
    """Whether the rows above are plainly no part of the table, nor a table of their own."""
    sizes = [len(_filled(row)) for row in above]
    if is_apart:
        return sum(size > 2 for size in sizes) < 2 and not (len(above) > 2 and _heads_values(above[0], above[1:]))
    if sizes[-1] > 1 and set(_filled(above[-1])) - set(_filled(header)):
        return False  # The names are spread over two rows.
    if _heads_values(header, below):
        return max(sizes) <= max(len(header.cells) / 2, 1 + (len(above) > 1))
    is_prose = " " in above[0].cells[0] and len(above[0].cells) == 1 and header.cells[-1][:1] != " "
    return max(sizes) == 1 and (len(_filled(header)) > 2 or is_prose)


def _column(place: int, rows: Sequence[Record]) -> list[str]:
    return [text for row in rows[:20] if place < len(row.cells) and (text := row.cells[place].strip()) not in MISSING]


def _kind(text: str) -> str | None:
    return value.lastgroup if (value := _VALUE.fullmatch(text.strip())) else None


def _heads_values(row: Record, below: Sequence[Record]) -> bool:
    """Whether a word or a year of the row stands above a column of numbers, dates or times."""
    return any(not _kind(cell) or _YEAR.match(cell) for cell in _above_values(row, below)) and not _value_in(row, below)


def _above_values(row: Record, below: Sequence[Record]) -> list[str]:
    """The row's cells that stand above columns of numbers, dates or times."""
    filled = ((cell, _column(at, below)) for at, cell in enumerate(row.cells) if cell.strip() not in MISSING)
    return [cell for cell, texts in filled if texts and all(map(_kind, texts))]


def _ends_values(above: Sequence[Record], rows: Sequence[Record]) -> bool:
    """Whether a column of numbers, dates or times in the rows above has only words in these."""
    columns = ((_column(at, above), _column(at, rows)) for at in _filled(rows[0]))
    return any(
        min(len(old), len(new)) > 1 and all(map(_kind, old)) and not any(map(_kind, new)) for old, new in columns
    )


def _value_in(row: Record, below: Sequence[Record]) -> str | None:
    """A cell that makes the row look like data: a number, date or time, with others of its kind or nothing below it."""
    values = {at: cell.strip() for at, cell in enumerate(row.cells) if _kind(cell)}
    # Among many names, a few may look like values, as in "count,mean,std,min,25%,50%,75%,max".
    if values and len({it for it in _above_values(row, below) if it[0].isalpha() and not _kind(it)}) > len(values):
        return None
    columns = {at: _column(at, below) for at in values}
    texts, numbers = [text for column in columns.values() for text in column], list(values.values())
    if all(map(_YEAR.fullmatch, numbers)) and 2 * sum(bool(_YEAR.fullmatch(text)) for text in texts) <= len(texts):
        if len(set(numbers)) > 1 or not all(text.lstrip("-").isdigit() for text in texts):
            return None
    elif numbers in (list(map(str, range(first, first + len(numbers)))) for first in (0, 1)):
        # The columns may be numbered, as those of a data frame are.
        is_frame = not row.cells[0] and numbers[0] == "0" and len(numbers) == len(row.cells) - 1
        if is_frame or (len(numbers) > 2 and all(any("." in text for text in each) for each in columns.values())):
            return None
    alike = (text for at, text in values.items() if not columns[at] or _kind(text) in map(_kind, columns[at]))
    return next(alike, None)


def _is_plain_data(row: Record, below: Sequence[Record], width: int) -> bool:
    """Whether the first row can be no header. Numbers that name columns stand in order, and dates head no dates."""
    kinds = [(_kind(cell), {*map(_kind, _column(at, below))}) for at, cell in enumerate(row.cells)]
    if len(row.cells) != width or any(others != {kind} for kind, others in kinds) or not _value_in(row, below):
        return False
    numbers = [float(cell) for cell in row.cells if re.fullmatch(r" *-?\d+(\.\d+)?", cell)]
    is_ordered = sorted(set(numbers)) in (numbers, numbers[::-1])
    return not is_ordered or any(kind in ("date", "time") for kind, _ in kinds)
