"""Workbooks as other programs than openpyxl write them."""

import datetime
import gzip
import io
import re
import struct
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest

import plait
from plait.sources.files.workbooks import number_formats, tags
from plait.sources.files.workbooks.cells import Kind
from tests.sources.files.test_excel import DAY, HOUR, workbook

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
HEADER = '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="inlineStr"><is><t>b</t></is></c></row>'


def packed(parts):
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stored.getvalue()


@pytest.fixture
def read(source):
    """Reads the XML of rows below the header `a`, `b`. The style 1 is that of dates, and the string 1 is `string`."""

    def read(rows, string="<t>x</t>", change=lambda name, xml: xml):
        with zipfile.ZipFile(io.BytesIO(workbook(t=[[DAY]]))) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        parts[SHEET] = f'<worksheet xmlns="{MAIN}"><sheetData>{HEADER}{rows}</sheetData></worksheet>'
        parts[STRINGS] = f'<sst xmlns="{MAIN}"><si><t>a</t></si><si>{string}</si><si/></sst>'
        book = packed({name: change(name, xml) for name, xml in parts.items()})
        return source({"t.xlsx": book}).execute("SELECT a, b FROM t").fetchall()

    return read


@pytest.mark.parametrize(
    "row",
    [
        '<row r="2"><c r="A2"><v>7</v></c><c r="B2" t="s"><v>1</v></c></row>',
        '<row><c><v>7</v></c><c t="s"><v>1</v></c></row>',
        '<row r="2"/><row><c r="A3"><v> 7 </v></c><c t="str"><f>"x"</f><v>x</v></c><c s="1"/></row>',
        '<row r="2">\n <c t="n"\n s="0" r="A2" >\n  <v>7.0E0</v>\n </c>\n <c t="s" cm="1" r="B2"><v>1</v></c>\n</row>',
        "<row r='2'><c r='A2'><v>7</v></c><c r = 'B2' t = 's'><v>1</v></c></row>",
        '<row r="2"><!-- <c><v>1</v></c> --><c><v>7</v></c><c t="inlineStr"><is><t><![CDATA[x]]></t></is></c></row>',
        '<row r="2"><c r="A2" s="" t=""><v>7</v></c><c r="B2" s="" t="s"><v>1</v></c></row>',
        '<row r="2"><c r="B2" t="s"><v>1</v></c><c r="A2" s="99"><f t="shared" si="0"/><v>7</v></c></row>',
        '<row><c><v>7</v></c><c t="s"><v>1</v></c></row><row><c t="s"><v>2</v></c><c t="str"><f>""</f><v/></c></row>',
    ],
)
def test_any_way_to_write_a_row(read, row):
    assert read(row) == [(7, "x")]


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: xml.replace("</", "</x:").replace("<", "<x:").replace("<x:/", "</").replace("xmlns", "xmlns:x"),
        lambda xml: f'<?xml version="1.0" encoding="UTF-16"?>{xml}'.encode("utf-16"),
        lambda xml: f'<?xml version="1.0" encoding="ISO-8859-1"?>{xml}'.encode("latin-1"),
        lambda xml: f'\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n{xml}\n',
    ],
)
def test_any_prefix_and_encoding(read, change):
    row = '<row><c><v>7</v></c><c t="s"><v>1</v></c></row>'
    assert read(row, "<t>Åse</t>", lambda name, xml: change(xml) if name in (SHEET, STRINGS) else xml) == [(7, "Åse")]


def test_strict_open_xml(read):
    def strict(name, xml):
        return re.sub(r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006", r"purl.oclc.org/ooxml/\1", xml)

    assert read('<row><c s="1"><v>45351</v></c><c t="s"><v>1</v></c></row>', change=strict) == [(DAY, "x")]


def test_a_string_is_its_runs_without_the_phonetic_guide(read):
    string = '<r><rPr><b/></rPr><t xml:space="preserve">a &lt; </t></r><r><t/></r><r><t>&#233;&amp;lt;></t></r>'
    string += '<rPh sb="0" eb="1"><t>guide</t></rPh>'
    assert read(f'<row><c t="s"><v>1</v></c><c t="inlineStr"><is>{string}</is></c></row>', string) == [
        ("a < é&lt;>",) * 2
    ]


def test_rows_and_strings_span_many_pieces(read, monkeypatch):
    monkeypatch.setattr(tags, "_FIRST_BYTES", 100)
    monkeypatch.setattr(tags, "_CHUNK_BYTES", 150)
    rows = "".join(f'<row><c><v>{n}</v></c><c t="s"><v>1</v></c></row>' for n in range(50))
    assert read(rows, f"<t>{'x' * 1000}</t>") == [(n, "x" * 1000) for n in range(50)]


def test_dates_in_each_system_and_whole_numbers_beyond_a_double(read):
    def in_1904(name, xml):
        return re.sub(r"<workbookPr\b", '<workbookPr date1904="1"', xml)

    row = '<row><c s="1"><v>{}</v></c><c t="d"><v>2024-02-29T00:00:00Z</v></c></row>'
    assert read(row.format(45351)) == read(row.format(45351 - 1462), change=in_1904) == [(DAY, DAY)]
    rows = (
        f'<row><c s="1"><v>45351</v></c><c><v>{2**53 + 1}</v></c></row><row><c s="1"><v>0</v></c><c><v>1</v></c></row>'
    )
    assert read(rows) == [(DAY, 2**53 + 1), (None, 1)]


def test_the_zeros_that_stand_in_for_results_are_not_results(read):
    rows = "<row><c><v>7</v></c><c><f>A2*2</f><v>0</v></c></row>"
    with pytest.raises(plait.DataError, match="the formula in B2 has no result"):
        read(rows)
    assert read(rows, change=lambda name, xml: xml.replace('fullCalcOnLoad="1"', "")) == [(7, 0)]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        *((code, Kind.NUMBER) for code in ("General", '0 "days"', "[Red]0.00", "0.00E+00", "#,##0 USD", r"0\h", "@")),
        *(
            (code, Kind.DATE)
            for code in ("mmm-yy", "mmmm", "[$-F800]dddd", "d/m/yyyy h:mm;@", "YYYY-MM-DD HH:MM:SS.000")
        ),
        *((code, Kind.TIME) for code in ("h:mm AM/PM", "mm:ss.0", '[Blue]hh"d"mm')),
        *((code, Kind.DURATION) for code in ("[h]:mm", "[mm]:ss", "[ss].00")),
    ],
)
def test_a_format_tells_the_kind_of_a_number(code, kind):
    assert number_formats.parse(164, code).kind == kind


def test_the_last_cell_of_a_sheet_takes_no_room_for_the_empty_ones(read):
    rows = '<row><c><v>7</v></c><c t="s"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    assert read(rows) == [(7, "x")]
    tracemalloc.start()
    try:
        read(rows)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["freight.xlsx", "freight.ods", "freight.xls.gz"])
def test_a_workbook_that_libreoffice_saved(source, name):
    """It has a title, merged cells, formulas, a note far below, and a hidden and an empty sheet."""
    stored = (Path(__file__).parent / "workbooks" / name).read_bytes()
    # The content tells the format, whatever the extension.
    connection = source({"t.xls": gzip.decompress(stored) if name.endswith(".gz") else stored})
    assert connection.execute("FROM t").fetchall() == [
        ("North", "1.10", 100, 2.5, True, DAY, datetime.datetime(2024, 2, 29, 8, 30), datetime.time(9, 5), HOUR * 30),
        ("North", " a  b\nc", None, None, False, None, datetime.datetime(2024, 3, 1), None, HOUR * 2),
    ]


def test_an_xlsb_sheet_that_spans_too_many_cells_is_refused(source):
    extent = b"\x81\x01\x00\x94\x01\x10" + struct.pack("<4I", 0, 2**20 - 1, 0, 2**14 - 1)
    with pytest.raises(plait.DataError, match=r"spans the cells A1:XFD1048576\. Save it as \.xlsx"):
        source({"t.xlsb": packed({"xl/workbook.bin": "", "xl/worksheets/sheet1.bin": extent})}).execute("FROM t")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "it is empty"),
        (b"<html><table>", "it is no workbook"),
        (b"\xd0\xcf\x11\xe0", "it is damaged"),
        (packed({"word/document.xml": ""}), "it is damaged"),
        (workbook(t=[["n"], [1]])[:-30], "it is damaged"),
    ],
    ids=range(5),
)
def test_what_is_no_workbook_is_named(source, content, complaint):
    with pytest.raises(plait.DataError, match=rf"t\.xls: {complaint}"):
        source({"t.xls": content}).execute("FROM t")


def test_a_sheet_that_is_cut_off_is_refused(read):
    with pytest.raises(plait.DataError, match="cut off"):
        read("<row><c><v>7</v></c></row>", change=lambda name, xml: xml[:-20] if name == SHEET else xml)


def test_only_binary_workbooks_need_the_extra(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    monkeypatch.delitem(sys.modules, "plait.sources.files.workbooks.binary", raising=False)
    files = {"t.xls": b"\xd0\xcf", "u.xlsx": workbook(t=[["n"], [1]])}
    assert source(files).execute("FROM u").fetchall() == [(1,)]
    for url in ("", "t.xls"):
        with pytest.raises(plait.ProgrammingError, match='needs the extra "excel"'):
            source(files, url).execute("FROM f.t")
