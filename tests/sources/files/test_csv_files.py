import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

import plait

CLEAN = [("007", 1234.5, date(2024, 1, 31)), ("Malmö", 2.0, date(2024, 2, 1))]
HEADER, FIRST, SECOND = "code,price,day", "007,1234.5,2024-01-31", "Malmö,2,2024-02-01"
PLAIN = f"{HEADER}\n{FIRST}\n{SECOND}\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PLAIN.replace(",", ";"), {}),
        (PLAIN.replace(",", "\t"), {}),
        (PLAIN.replace(",", "|"), {}),
        (PLAIN.replace(",", "::"), {"delimiter": "::"}),
        (PLAIN.replace(",", ", "), {}),
        (PLAIN.replace("\n", ",\n"), {}),
        (PLAIN.replace("\n", "\r\n"), {}),
        (PLAIN.replace("\n", "\r"), {}),
        (PLAIN.replace("\n", "\r\n", 2), {}),
        (PLAIN.encode("utf-8-sig"), {}),
        (PLAIN.encode("utf-16"), {"encoding": "utf-16"}),
        (PLAIN.encode("cp1252"), {"encoding": "cp1252"}),
        (f"\n{HEADER}\n\n{FIRST}\n,,\n{SECOND}\n\n", {}),
        (f"{HEADER}\n{FIRST}\n  \n{SECOND}", {}),
        (f"sep=,\n{PLAIN}", {}),
        (f"Prices\n\n{PLAIN}", {"skip_rows": 2}),
        (f'"Prices, net",2024\n{PLAIN}', {"skip_rows": 1}),
        (f'"Prices\nof May"\n{PLAIN}', {"skip_rows": 2}),
        (f'Disks of 3.5","new\n{PLAIN}', {"skip_rows": 1}),
        (f"{HEADER}\n,EUR,\n{FIRST}\n{SECOND}\nTotal,3,\n\nMade by us\n", {"ignore_rows": ["EUR", "Total", "Made *"]}),
        (f"{FIRST}\n{SECOND}\n", {"header": False}),
        (f'"the\ncode",price,day\r\n{FIRST}\r\n{SECOND}\r\n', {}),
        ("code;price;day\n007;1.234,5;31.01.2024\nMalmö;2;01.02.2024\n", {}),
        ('code,price,day\n007,"1,234.5",1/31/2024\nMalmö,2,2/1/2024\n', {}),
        ('code,price,day\n007,"1234,5",31 Jan 2024\nMalmö,2,1 Feb 2024\n', {"decimal": ","}),
        ("code,price,day\n007,1234.5,20240131\nMalmö,2,20240201\n", {"date_format": "%Y%m%d"}),
        ("code,price,day\n007,1234.5,31/01/24\nMalmö,2,01/02/24\n", {"date_format": "%d/%m/%y"}),
    ],
)
def test_files_as_people_save_them(source, content, options):
    assert source({"t.csv": content}, csv=options).execute("FROM t").fetchall() == CLEAN


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (f"Prices\n\n{PLAIN}", "tables.t.csv = { skip_rows = 2 } under [sources.f]"),
        (f"Prices,,\n{PLAIN}", "skip_rows = 1"),
        (f"{PLAIN}Total,1236.5,\n", 'ignore_rows = ["Total"]'),
        pytest.param("a,b\n" + "x,1\n" * 2000 + "Sum,2000\n", 'ignore_rows = ["Sum"]', id="totals of a long file"),
        (f"{HEADER}\n,EUR,\n{FIRST}\n{SECOND}\nTotal,3,\n,,\nAll net,,\n", 'ignore_rows = ["EUR", "All net", "Total"]'),
        (f"{FIRST}\n{SECOND}\n", "header = false"),
        (PLAIN.encode("cp1252"), "encoding = "),
        (PLAIN.encode("utf-16-le"), "encoding = "),
        ("a,b;c\nd,e;f\n", "delimiter = "),
        ("day\n01/02/2024\n03/04/2024\n", 'date_format = "%d/%m/%Y"'),
        ("day\n31.01.24\n", 'date_format = "%d.%m.%y"'),
        ("a;b\n1.234;x\n", 'decimal = ","'),
        ("a;b\n1,234;x\n", 'decimal = ","'),
        ('a,b\n"1,5",x\n', 'decimal = ","'),
        (f"{PLAIN}1,2\n", "line 4 has fewer fields"),
        (f"{PLAIN}1,2,3,4\n", "line 4 has more fields"),
        (f'{PLAIN}1,2,"3\n4,5,6\n', "quote in line 4"),
        (f"{PLAIN} \n1,2\n".replace("\n", "\r\n", 1), "line 5 has fewer fields"),
    ],
)
def test_what_would_be_a_guess_is_an_error(source, content, advice):
    with pytest.raises(plait.DataError, match=re.escape(advice)):
        source({"t.csv": content}).execute("FROM t").fetchall()


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("-12", -12),
        ("TRUE", True),
        ("1e3", 1000.0),
        *((each, -1234.5) for each in ("\u22121234.5", "(1,234.50)", "1.234,5-", "-$1,234.5", "$ (1,234.5)")),
        *((each, 1234.0) for each in ("1\u00a0234", "1\u2019234", "£1234", "1.234,00 €", "1234000,0e-3")),
        ("2024-01-31T10:00", datetime(2024, 1, 31, 10)),
        ("31.01.2024 10:00", datetime(2024, 1, 31, 10)),
        ("2024-01-31 10:00:00+01", datetime(2024, 1, 31, 9, tzinfo=UTC)),
        ("10:30:00", time(10, 30)),
        *((code, code) for code in ("00123", "+4712345678", "12345678901234567890", "192.168.100.200", "123 456 789")),
        *((text, text) for text in ("2024-02-30", "0x1F", "1_000", "1.2.10", " padded ", "(1)", "12-", "$")),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(source, written, value):
    [(read, _)] = source({"t.csv": f"v;other\n{written};x\n"}).execute("FROM t").fetchall()
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("written", "type_", "options", "value"),
    [
        ("1.10", "VARCHAR", {}, "1.10"),
        ("007", "INTEGER", {}, 7),
        ("[[1.0, NULL], []]", "INTEGER[][]", {}, [[1, None], []]),
        ("($1,234.56)", "DECIMAL(8, 2)", {}, Decimal("-1234.56")),
        ("12345678901234567.89", "DECIMAL(20, 2)", {}, Decimal("12345678901234567.89")),
        ("1.234,56", "DECIMAL(8, 2)", {}, Decimal("1234.56")),
        ("1,234", "DECIMAL(8, 3)", {"decimal": ","}, Decimal("1.234")),
        ("01/02/2024", "VARCHAR", {}, "01/02/2024"),
        ("01/02/2024", "TIMESTAMP", {"date_format": "%m/%d/%Y"}, datetime(2024, 1, 2)),
        ("01/02/2024", "DATE", {"date_format": "%m/%d/%Y"}, date(2024, 1, 2)),
        ("n/a", "INTEGER", {"null": "n/a"}, None),
    ],
)
def test_an_override_converts_the_text_as_written(source, written, type_, options, value):
    connection = source({"t.csv": f"v;other\n{written};x\n"}, types={"t.v": type_}, csv=options)
    assert connection.execute("SELECT v FROM t").fetchall() == [(value,)]


@pytest.mark.parametrize(
    ("written", "type_"),
    [
        ("1.5", "INTEGER"),
        ("1.255", "DECIMAL(4, 2)"),
        ("1.2_5", "DECIMAL(4, 1)"),
        ("[[1.5]]", "INTEGER[][]"),
        ("01/02/03", "DATE"),
    ],
)
def test_an_override_neither_rounds_nor_guesses(source, written, type_):
    with pytest.raises(plait.DataError, match=re.escape(written)):
        source({"t.csv": f"v\n{written}\n"}, types={"t.v": type_}).execute("FROM t").fetchall()


def test_one_stray_value_makes_text_with_a_warning(source):
    files = {"t.csv": "v\n1\n2\nlost\n"}
    with pytest.warns(plait.Warning, match='null = "lost"'):
        assert source(files).execute("FROM t").fetchall() == [("1",), ("2",), ("lost",)]
    assert source(files, csv={"null": "lost"}).execute("FROM t").fetchall() == [(1,), (2,), (None,)]


def test_a_few_stray_values_are_warned_of_too(source):
    with pytest.warns(plait.Warning, match="f.t.v is read as text"):
        source({"t.csv": "v\n1\n2\n3\nlost\n?\n"}).execute("FROM t").fetchall()


@pytest.mark.parametrize(("name", "options"), [("Total Energies", {}), ("Total", {"ignore_rows": []})])
def test_a_last_row_may_only_look_like_totals(source, name, options):
    connection = source({"t.csv": f"firm,n\nShell,1\n{name},2\n"}, csv=options)
    assert connection.execute("FROM t").fetchall() == [("Shell", 1), (name, 2)]


def test_amounts_in_several_currencies_stay_text(source):
    assert source({"t.csv": "v\n$1.5\n€2\n"}).execute("FROM t").fetchall() == [("$1.5",), ("€2",)]


def test_a_table_has_its_own_options_over_those_of_the_source(source):
    files = {"sales.csv": "Title\nv\n1\n-\n", "returns.csv": "v\n2\n-\n"}
    connection = source(files, csv={"skip_rows": 1, "null": "-"}, tables={"returns": {"csv": {"skip_rows": 0}}})
    assert connection.execute("FROM sales UNION FROM returns ORDER BY v").fetchall() == [(1,), (2,), (None,)]
    with pytest.raises(plait.ProgrammingError, match='Did you mean "returns"'):
        source({}, tables={"retruns": {"csv": {"skip_rows": 0}}}).execute("FROM f.returns")


def test_repeated_and_missing_names_are_numbered(source):
    cursor = source({"t.csv": ",id,ID, f0 ,file\n1,2,3,4,5\n"}).execute("FROM t")
    assert [column[0] for column in cursor.description] == ["column0", "id", "ID_1", "f0", "file"]
    assert cursor.fetchall() == [(1, 2, 3, 4, 5)]


@pytest.mark.parametrize("rows", [2, 300])
def test_a_row_of_blanks_is_left_out_wherever_it_stands(source, rows):
    connection = source({"t.csv": "a,b\n" + ",x\n" * rows + " \t,\xa0\n,x\n"})
    assert connection.execute("SELECT count(*) FROM t").fetchall() == [(rows + 1,)]
