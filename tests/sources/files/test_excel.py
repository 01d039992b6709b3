import datetime
import io
import os
import zipfile
from decimal import Decimal

import openpyxl
import pytest

import plait

DAY, HOUR = datetime.date(2024, 2, 29), datetime.timedelta(hours=1)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    book.save(stored := io.BytesIO())
    return stored.getvalue()


def rows_of(source, rows, **keys):
    return source({"book.xlsx": workbook(t=rows)}, "book.xlsx", **keys).execute("FROM t").fetchall()


def test_cells_keep_their_values(source):
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 10, 30)
    midnight = datetime.datetime(2024, 3, 1)
    rows = [
        (7, 1.234, True, day, moment, datetime.time(9, 5), "007", 'a, "b"\nc'),
        (None, 2.0, False, None, midnight, None, "12", None),
    ]
    assert rows_of(source, [list("abcdefgh"), *rows]) == rows


def test_sheets_are_tables(source):
    files = {
        "shop.xlsx": workbook(Orders=[["n"], [1]], Returns=[["n"], [2]], hidden=[["n"]]),
        "stock.xlsx": workbook(Sheet1=[["n"], [3]]),
        "broken.xlsx": b"PK",
        "~$shop.xlsx": b"lock",
    }
    assert source(files, "shop.xlsx").execute("FROM orders, returns").fetchall() == [(1, 2)]
    folder = source(files)
    assert folder.execute("FROM shop_orders, shop_returns, stock").fetchall() == [(1, 2, 3)]
    with pytest.raises(plait.ProgrammingError, match="no table"):
        folder.execute("FROM shop_hidden")
    for connection in (folder, source(files, "broken.xlsx")):
        with pytest.raises(plait.DataError, match=r"broken\.xlsx: it is damaged"):
            connection.execute("FROM f.broken")


def test_a_table_may_begin_anywhere_and_have_gaps(source):
    assert rows_of(source, [[], [None, "a", None, "b"], [None, 1, None, 2], [], [None, 3]]) == [(1, 2), (3, None)]


def test_merged_cells_and_codes_are_read_as_they_are_shown(source):
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(t=[["area", "zip"], ["North", 150], [None, 4021], [None, 10115]]))
    )
    book["t"].merge_cells("A2:A3")
    for cell in book["t"]["B"]:
        cell.number_format = "00000"
    book.save(stored := io.BytesIO())
    rows = source({"t.xlsx": stored.getvalue()}).execute("FROM t").fetchall()
    assert rows == [("North", "00150"), ("North", "04021"), (None, "10115")]


def test_totals_are_not_taken_for_data(source):
    rows = [["item", "n"], ["k", 1], ["z", 2], ["Total", 3]]
    with pytest.raises(plait.DataError, match=r'ignore_rows = \["Total"\]'):
        rows_of(source, rows)
    assert rows_of(source, rows, csv={"ignore_rows": ["Total"]}) == [("k", 1), ("z", 2)]


def test_a_title_is_not_taken_for_the_header(source):
    rows = [["Sales\nof May"], [], ["item", "n"], ["k", 1], ["z", 2]]
    assert rows_of(source, rows) == [("k", 1), ("z", 2)]
    assert rows_of(source, rows, csv={"skip_rows": 2}) == [("k", 1), ("z", 2)]


def test_options_and_overrides_are_those_of_csv(source):
    rows = [["price", "day"], [0.1, DAY], ["2,50", "n/a"]]
    keys = {"csv": {"decimal": ",", "null": "n/a", "delimiter": ";"}, "types": {"t.price": "DECIMAL(4, 2)"}}
    assert rows_of(source, rows, **keys) == [(Decimal("0.10"), DAY), (Decimal("2.50"), None)]


def test_each_query_sees_the_saved_workbook(source, put):
    connection = source({"book.xlsx": workbook(t=[["n"], [1]])}, "book.xlsx")
    assert connection.execute("FROM t").fetchall() == [(1,)]
    put({"book.xlsx": workbook(t=[["n"], [2], [3]])})
    assert connection.execute("FROM t").fetchall() == [(2,), (3,)]


@pytest.mark.parametrize("keys", [{}, {"csv": {"decimal": ","}}, {"types": {"t.price": "DECIMAL(8, 3)"}}])
def test_a_number_keeps_its_value_among_texts_with_a_decimal_comma(source, keys):
    rows = [[None, "weight", "price"], [None, 1.125, "1.234,50 €"], [], [None, 2, "2.125"], [None, 3, -2.125]]
    assert rows_of(source, rows, **keys) == [(1.125, 1234.5), (2, 2125), (3, -2.125)]


def test_a_number_keeps_its_value_where_texts_with_a_decimal_comma_were(source, put):
    connection = source({"book.xlsx": workbook(t=[["price"], [1], ["2,50 €"]])}, "book.xlsx")
    assert connection.execute("FROM t").fetchall() == [(1,), (2.5,)]
    put({"book.xlsx": workbook(t=[["price"], [2.125], [2.5]])})
    assert connection.execute("FROM t").fetchall() == [(2.125,), (2.5,)]


def with_shared_string(book, text):
    """Moves the text to where Excel keeps it. openpyxl writes it into its cell."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(stored := io.BytesIO(), "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode().replace(f'"inlineStr"><is><t>{text}</t></is>', '"s"><v>0</v>')
            assert text not in xml
            part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/>'
            new.writestr(name, xml.replace("</Types>", f"{part}</Types>"))
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{main}"><si><t>{text}</t></si></sst>')
    return stored.getvalue()


@pytest.mark.parametrize("is_shared", [False, True])
def test_escapes_are_their_characters(source, is_shared):
    text = "a_x000D_\nb_x000d_c _x005F_x000D_ x005F_ _xD83D__xDE00_"
    book = workbook(t=[["first_x000D_\nname"], [text]])
    connection = source({"t.xlsx": with_shared_string(book, text) if is_shared else book})
    assert connection.execute('SELECT "first name" FROM t').fetchall() == [("a\r\nb\rc _x000D_ x005F_ \U0001f600",)]


def test_a_number_that_means_null_does_so_among_texts_with_a_decimal_comma(source):
    rows = [["n", "price"], [1, "5,50 €"], [2, 2.125], [3, -999.999]]
    assert rows_of(source, rows, csv={"null": "-999.999"}) == [(1, 5.5), (2, 2.125), (3, None)]


def test_a_workbook_that_keeps_its_size_and_time_is_read_anew(source, put, tmp_path):
    def put_book(number):
        put({"t.xlsx": workbook(t=[["n"], [number]]).ljust(10_000, b"\0")})
        os.utime(tmp_path / "t.xlsx", (1e9, 1e9))

    put_book(1)
    connection = source({})
    assert connection.execute("FROM t").fetchall() == [(1,)]
    put_book(2)
    assert connection.execute("FROM t").fetchall() == [(2,)]


def test_empty_sheets_are_no_tables(source):
    book = workbook(Cover=[], Stock=[["n"], [1]], Spare=[[], [None]])
    connection = source({"one.xlsx": book, "many/a.xlsx": book})
    assert connection.execute("SHOW TABLES").fetchall() == [("f.many",), ("f.one",)]
    assert connection.execute("FROM one, many").fetchall() == [(1, 1)]


def test_a_sheet_that_is_gone_is_named(source, put):
    connection = source({"t.xlsx": workbook(a=[["n"], [1]], b=[["n"], [2]])}, "t.xlsx")
    assert connection.execute("FROM b").fetchall() == [(2,)]
    put({"t.xlsx": workbook(a=[["n"], [1]])})
    with pytest.raises(plait.ProgrammingError, match='"b"'):
        connection.execute("FROM b")


def column_of(source, cells, **keys):
    rows = [["n", "v"], *enumerate(cells)]
    cursor = source({"t.xlsx": workbook(t=rows)}, **keys).execute("SELECT v FROM t")
    return str(cursor.description[0][1]), [value for (value,) in cursor.fetchall()]


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        (["19", "10"], "VARCHAR", None),
        (["2.1", "2.10", "2.100"], "VARCHAR", None),
        (["2024-02-29", "true"], "VARCHAR", None),
        (["NO", "NA", "#N/A", " ", " a "], "VARCHAR", None),
        ([9, "NA", "#DIV/0!", "n/a", "-", "\u00a0", 10], "BIGINT", [9, None, None, None, None, None, 10]),
        ([DAY, "#N/A", "NULL"], "DATE", [DAY, None, None]),
        ([True, "#REF!", "false"], "BOOLEAN", [True, None, False]),
        ([9, "10", " 11 "], "BIGINT", [9, 10, 11]),
        ([9, "10.5"], "DOUBLE", [9, 10.5]),
        ([0.5, "25%"], "DOUBLE", [0.5, 0.25]),
        ([1, str(2**53 + 1)], "BIGINT", [1, 2**53 + 1]),
        ([10115, 4021, "0150"], "VARCHAR", ["10115", "4021", "0150"]),
        ([DAY, "2024-03-01 10:00"], "TIMESTAMP", [datetime.datetime(2024, 2, 29), datetime.datetime(2024, 3, 1, 10)]),
        ([datetime.date(1850, 3, 1), datetime.date(1900, 1, 1), datetime.date(9999, 12, 31)], "DATE", None),
        ([datetime.time(0), datetime.time(23, 59, 59, 999000)], "TIME", None),
        ([datetime.time(8), HOUR * 30, -HOUR], "INTERVAL", [HOUR * 8, HOUR * 30, -HOUR]),
        ([1e20, 1], "DOUBLE", None),
        (["a", "b", "c", 1, 2.5], "VARCHAR", ["a", "b", "c", "1", "2.5"]),
    ],
)
def test_a_column_has_the_type_of_its_cells(source, cells, type_, values):
    assert column_of(source, cells) == (type_, values or cells)


@pytest.mark.parametrize(
    ("cells", "stray", "keys", "advised"),
    [
        ([9, 10, "soon"], 'null = "soon"', {"csv": {"null": "soon"}}, [9, 10, None]),
        (["9", "10"], '"t.v" = "BIGINT"', {"types": {"t.v": "BIGINT"}}, [9, 10]),
        (["1,234.5"], '"t.v" = "DOUBLE"', {"types": {"t.v": "DOUBLE"}}, [1234.5]),
        (["2/29/2024"], '"t.v" = "DATE"', {"types": {"t.v": "DATE"}}, [DAY]),
        ([1.1, 1.9, "1.10"], '"t.v" = "DOUBLE"', {"types": {"t.v": "DOUBLE"}}, [1.1, 1.9, 1.1]),
    ],
)
def test_a_warning_says_why_numbers_or_dates_are_text(source, cells, stray, keys, advised):
    with pytest.warns(plait.Warning, match=stray):
        assert column_of(source, cells) == ("VARCHAR", list(map(str, cells)))
    assert column_of(source, cells, **keys)[1] == advised


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["9", "NA", "#N/A", "10"], {"types": {"t.v": "INTEGER"}}, [9, None, None, 10]),
        ([1, 2.5, "NA", "#N/A"], {"types": {"t.v": "VARCHAR"}}, ["1", "2.5", "NA", "#N/A"]),
        ([0.1 + 0.7], {"types": {"t.v": "DECIMAL(4, 2)"}}, [Decimal("0.8")]),
        (["2024-02-29"], {"types": {"t.v": "DATE"}}, [DAY]),
        (["29.02.24"], {"csv": {"date_format": "%d.%m.%y"}}, [DAY]),
        (["1,5"], {"csv": {"decimal": ","}}, [1.5]),
        (["7"], {"csv": {"decimal": ",", "date_format": "%d.%m.%y"}}, ["7"]),
    ],
)
def test_an_override_or_an_option_converts_text_cells(source, cells, keys, values):
    assert column_of(source, cells, **keys)[1] == values


def test_a_text_date_that_may_stand_in_two_orders_is_refused_among_dates(source):
    with pytest.raises(plait.DataError, match="date_format"):
        column_of(source, [DAY, "01/02/2024"])


def test_a_formula_without_a_result_is_not_null(source):
    with pytest.raises(plait.DataError, match="the formula in B2 has no result"):
        rows_of(source, [["n", "twice"], [1, "=A2*2"]])
    assert rows_of(source, [["=TODAY()"], [], ["n", "twice"], [1, 2]]) == [(1, 2)]


def test_a_changed_workbook_widens_its_types_and_adds_its_columns(source, put):
    connection = source({"t/a.xlsx": workbook(s=[["n", "later"], [1]])})
    assert connection.execute("FROM t").fetchall() == [(1, None)]
    put({"t/b.xlsx": workbook(s=[["N", "later"], [1.5, DAY], ["7"]])})
    assert connection.execute("FROM t").fetchall() == [(1, None), (1.5, DAY), (7, None)]
    put({"t/c.xlsx": workbook(s=[["n", "more"], [2, "x"]]), "t/d.xlsx": workbook(s=[])})
    assert connection.execute("FROM t WHERE n = 2").fetchall() == [(2, None, "x")]


def test_an_empty_workbook_says_so(source):
    with pytest.raises(plait.DataError, match=r"t\.xlsx: it is empty"):
        source({"t.xlsx": workbook(a=[], b=[])}).execute("FROM t")
