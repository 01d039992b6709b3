"""Writes a result as an .xlsx workbook. It has no formulas, and a value that a cell would round is written as text."""

import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.tables import distinct_names
from plait.cli import formats
from plait.embedded import quote_text
from plait.sources.files.workbooks.cells import DAY_MICROSECONDS, EXACT_DAYS, UNIX_EPOCH, column_letters
from plait.sources.files.workbooks.xlsx import APPLICATION
from plait.wording import width

MOST_ROWS = 1_048_575
"""Below the header."""
_MOST_COLUMNS = 16_384
_LONGEST_TEXT = 32_767
_LONGEST_SHEET_NAME = 31
_EXACT_DIGITS = 15

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _RELATIONS = f"{_SCHEMAS}/spreadsheetml/2006/main", f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTROL = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_UNWRITABLE = re.compile(f"{_CONTROL}|_(?=x[0-9A-Fa-f]{{4}}(?:_|{_CONTROL}))")
"""What XML cannot hold, and the underscore of a text that would be taken for the escape of such a character."""

_FORMATS = ["General", "0", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss"]
_FORMATS += [f"0.{'0' * scale}" for scale in range(1, _EXACT_DIGITS + 1)]
_GENERAL, _WHOLE, _DATE, _TIMESTAMP, _TIME, _DURATION = range(6)
_HEADER, _QUOTED = len(_FORMATS), len(_FORMATS) + 1
"""The styles after those of the formats. A quoted text stays a text when someone edits its cell."""


def write(result: formats.Result, name: str, file: BinaryIO) -> None:
    if len(result.columns) > _MOST_COLUMNS:
        raise errors.DataError(f"A sheet holds {_MOST_COLUMNS:,} columns, and the result has more. Save it as Parquet.")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive:
        for path, xml in _parts(result, name).items():
            archive.writestr(path, _XML + xml)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            size = 0
            for xml in _sheet(result):
                data = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", xml).replace("\r", "&#13;").encode()
                if (size := size + len(data)) > zipfile.ZIP64_LIMIT:
                    raise errors.DataError("The result is too large for a workbook. Save it as Parquet or CSV.")
                sheet.write(data)


def _sheet(result: formats.Result) -> Iterator[str]:
    names = distinct_names(name for name, _ in result.columns)
    letters = list(map(column_letters, range(len(names))))
    # A date or a number that is wider than its column is shown as ####.
    widths = (
        min(max(width(name) + 2, _width(type_)), 60) for name, (_, type_) in zip(names, result.columns, strict=True)
    )
    sizes = "".join(f'<col min="{at}" max="{at}" width="{each}" customWidth="1"/>' for at, each in enumerate(widths, 1))
    header = "".join(
        f'<c r="{letter}1" s="{_HEADER}" t="inlineStr"><is><t xml:space="preserve">{escape(name)}</t></is></c>'
        for letter, name in zip(letters, names, strict=True)
    )
    frozen = '<sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    yield f'{_XML}<worksheet xmlns="{_MAIN}"><sheetViews>{frozen}</sheetView></sheetViews><cols>{sizes}</cols>'
    yield f'<sheetData><row r="1">{header}</row>'

    number, written = f"#{len(names) + 1}", 0
    cells = (
        f"""'<c r="{letter}' || {number} || '"' || ({_cell(value, type_, name)}) || '</c>'"""
        for letter, value, (name, type_) in zip(letters, result.values(), result.columns, strict=True)
    )
    parts = ["""'<row r="'""", number, """'">'""", *cells, "'</row>'"]
    for batch in result.batches:
        if written + len(batch) > MOST_ROWS:
            raise errors.DataError(
                f"A sheet holds {MOST_ROWS:,} rows below its header, and the result has more. "
                "Save it as Parquet or CSV, or ask for fewer rows."
            )
        numbers = pa.array(np.arange(len(batch)) + written + 2)
        yield formats.concatenated(batch.append_column("row", numbers), parts, result.timezone)
        written += len(batch)
    yield "</sheetData></worksheet>"


def _width(type_: str) -> int:
    return 20 if type_.startswith(("TIMESTAMP", "DECIMAL")) or type_ == types.VARCHAR else 16


def _cell(value: str, type_: str, name: str) -> str:
    """An expression for the rest of a cell's start tag, and its content. It is NULL for NULL."""
    if type_ == types.BOOLEAN:
        return f"""' t="b"><v>' || {value}::INTEGER || '</v>'"""
    text = f"{value}::VARCHAR"
    escaped = f"replace(replace(replace({text}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')"
    style = f"""CASE WHEN regexp_matches({text}, '^\\s*[-+=@]') THEN ' s="{_QUOTED}"' ELSE '' END"""
    # Excel counts a character beyond U+FFFF twice.
    units = f"length(regexp_replace({text}, '[^\\x00-\\x{{FFFF}}]', '..', 'g'))"
    refusal = f'"{name}" holds a text of over {_LONGEST_TEXT:,} characters, which no cell can. Shorten it with left().'
    as_text = (
        f"WHEN strlen({text}) > {_LONGEST_TEXT} AND {units} > {_LONGEST_TEXT} THEN error({quote_text(refusal)}) "
        f"""ELSE {style} || ' t="inlineStr"><is><t xml:space="preserve">' || {escaped} || '</t></is>'"""
    )
    if (found := _number(value, type_)) is None:
        return f"CASE {as_text} END"
    is_exact, number, shown_as = found
    return f"""CASE WHEN {is_exact} THEN ' s="{shown_as}"><v>' || {number} || '</v>' {as_text} END"""


def _number(value: str, type_: str) -> tuple[str, str, int] | None:
    """The condition under which a number holds the value exactly, that number, and its style."""

    def days(microseconds: str) -> str:
        return f"({microseconds})::DOUBLE / {DAY_MICROSECONDS}"

    if types.family(type_) is types.Family.EXACT:
        scale = types.digits(type_)[1]
        digits = f"ltrim(regexp_replace({value}::VARCHAR, '(\\.\\d*?)0*$', '\\1'), '-0.')"
        style = _WHOLE if not scale else _DURATION + scale if scale <= _EXACT_DIGITS else _GENERAL
        return f"strlen(replace({digits}, '.', '')) <= {_EXACT_DIGITS}", value, style
    if type_ in (types.DOUBLE, "FLOAT"):
        return f"isfinite({value})", value, _GENERAL
    if type_ == "TIME":
        return f"{value} < TIME '24:00:00'", days(f"epoch_us({value})"), _TIME
    if type_ == "INTERVAL":
        is_short = f"datepart('year', {value}) = 0 AND datepart('month', {value}) = 0"
        is_short += f" AND epoch({value}) BETWEEN 0 AND {(EXACT_DAYS - 1) * 86_400}"
        return is_short, days(f"epoch_us({value})"), _DURATION
    if type_ == types.DATE or re.fullmatch("TIMESTAMP[A-Z_ ]*", type_):
        # The days of January and February 1900 are counted differently by different programs.
        local = f"TRY_CAST({value} AS TIMESTAMP)"
        is_held = (
            f"{local} >= '1900-03-01' AND {local} < '9999-12-31 23:59:59.5' AND TRY_CAST({local} AS {type_}) = {value}"
        )
        is_held += f" AND ({local} < '2079-01-01' OR epoch_us({local}) % 1000 = 0)"
        return is_held, days(f"epoch_us({local}) + {UNIX_EPOCH}"), _DATE if type_ == types.DATE else _TIMESTAMP
    return None


def _parts(result: formats.Result, name: str) -> dict[str, str]:
    """Every part but the sheet."""

    def related(**targets: str) -> str:
        each = (f'<Relationship Id="{key}" Type="{_RELATIONS}/{key}" Target="{to}"/>' for key, to in targets.items())
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'

    kinds = {"workbook": "sheet.main", "worksheets/sheet1": "worksheet", "styles": "styles"}
    office = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    overrides = (
        f'<Override PartName="/xl/{part}.xml" ContentType="{office}.{kind}+xml"/>' for part, kind in kinds.items()
    )
    sheet = re.sub(r"[\[\]:*?/\\\x00-\x1f\U00010000-\U0010ffff\ud800-\udfff]", "_", name)[:_LONGEST_SHEET_NAME].strip(
        "'"
    )
    # Plait reads the columns back in these types. The text of a union does not tell which member it holds.
    noted = (types.VARCHAR if re.search(f"UNION\\(|{_CONTROL}", type_) else type_ for _, type_ in result.columns)
    note = "".join(f"<column>{escape(type_)}</column>" for type_ in noted)
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{"".join(overrides)}</Types>',
        "_rels/.rels": related(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": related(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}"><fileVersion appName="{APPLICATION}"/>'
        "<bookViews><workbookView/></bookViews>"
        f'<sheets><sheet name={quoteattr(sheet or "Sheet1")} sheetId="1" r:id="worksheet"/></sheets>'
        f'<extLst><ext uri="urn:plait"><result xmlns="urn:plait" timezone={quoteattr(result.timezone)}>{note}</result>'
        "</ext></extLst></workbook>",
        "xl/styles.xml": _styles(),
    }


def _styles() -> str:
    def listed(tag: str, items: list[str]) -> str:
        return f'<{tag} count="{len(items)}">{"".join(items)}</{tag}>'

    def style(number_format: int, font: int = 0, more: str = "") -> str:
        return f'<xf numFmtId="{number_format}" fontId="{font}" fillId="0" borderId="0" {more}/>'

    # The numbers below 164 are those of the built-in formats.
    codes = dict(enumerate(_FORMATS[_DATE:], 164))
    styles = [style(each, 0, 'xfId="0" applyNumberFormat="1"') for each in (_GENERAL, _WHOLE, *codes)]
    styles += [style(0, 1, 'xfId="0" applyFont="1" quotePrefix="1"'), style(0, 0, 'xfId="0" quotePrefix="1"')]
    parts = (
        listed("numFmts", [f'<numFmt numFmtId="{key}" formatCode="{code}"/>' for key, code in codes.items()]),
        listed("fonts", [f'<font>{bold}<sz val="11"/><name val="Calibri"/></font>' for bold in ("", "<b/>")]),
        listed("fills", [f'<fill><patternFill patternType="{each}"/></fill>' for each in ("none", "gray125")]),
        listed("borders", ["<border><left/><right/><top/><bottom/><diagonal/></border>"]),
        listed("cellStyleXfs", [style(0)]),
        listed("cellXfs", styles),
        listed("cellStyles", ['<cellStyle name="Normal" xfId="0" builtinId="0"/>']),
    )
    return f'<styleSheet xmlns="{_MAIN}">{"".join(parts)}</styleSheet>'
