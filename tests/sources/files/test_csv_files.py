import gzip
import re
import tomllib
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
        (PLAIN.encode("utf-8-sig"), {"encoding": "cp1252"}),
        *((f"\ufeff{PLAIN}".encode(f"utf-{each}"), {}) for each in ("16-le", "16-be", "32-le", "32-be")),
        (PLAIN.replace("\n", "\r\r\n"), {}),
        (PLAIN.replace(",", "','").replace("\n", "'\n'").join(("'", "'")).removesuffix("''"), {}),
        (PLAIN.replace("\n", ",\n", 1), {}),
        (f"{HEADER}\n{FIRST},\n{SECOND},\n", {}),
        (f",,,\n,Prices,,\n,{HEADER}\n,{FIRST}\n,{SECOND}\n", {}),
        (f"Prices\n\n{PLAIN}", {}),
        (f"Prices\n{PLAIN}", {}),
        (f"Prices,,\n{PLAIN}", {}),
        (f"Our prices, net, in euros\n\n{PLAIN}", {}),
        (f"{HEADER}\n----,-----,---\n{FIRST}\n{SECOND}\n", {}),
        (f"{PLAIN}\x1a", {}),
        (f'"Prices\nof May"\n{PLAIN}', {}),
        (f'Disks of 3.5", new\n\n{PLAIN}', {}),
        (f"Made by,Ann,\nMade on,2024-02-02,\n,,\n{PLAIN}", {}),
        (f"Account:,12\nFrom:,2024-01-01\nTo:,2024-02-02\nBy:,Ann\n\n{PLAIN}", {}),
        ("Prices, net\n\ncode;price;day\n007;1234,5;2024-01-31\nMalmö;2;2024-02-01\n", {}),
        (f'# Made by A, B, C\n# a 5" disk\n#\n{HEADER}\n{FIRST}\n# one, two, three\n{SECOND}\n# end\n', {}),
        (f"#a\n#b,c,d\n{PLAIN}", {}),
        (f"# {PLAIN}", {}),
        (f"{HEADER}\n{FIRST}\n\ufeff{HEADER}\n{SECOND}\n", {}),
        (f"{PLAIN}\nAll prices are net\n", {}),
        (f'{PLAIN}"Source: A, B",,\nand others,,\n', {}),
        (f"{PLAIN}(2 rows)\n", {}),
        (f"sep=;\nPrices\n{PLAIN.replace(',', ';')}", {}),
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
    ("content", "names", "first"),
    [
        ("country,2021,2022\nNorway,5.4,5.5\n", "country 2021 2022", ("Norway", 5.4, 5.5)),
        ("People\ncountry,2022,2021\nNorway,54,55\n", "country 2022 2021", ("Norway", 54, 55)),
        ("country,2021\nNorway,5.4\n", "country 2021", ("Norway", 5.4)),
        ("place,1/22/20,2020-01-23\nOslo,1,2\n", "place 1/22/20 2020-01-23", ("Oslo", 1, 2)),
        (",0,1\n0,5,6\n", "column0 0 1", (0, 5, 6)),
        ("Report\n\nn\n1\n2\n", "n", (1,)),
        ("Account:,12\nPeriod:,May\n\nitem,n\nx,5\n", "item n", ("x", 5)),
        ("first name, town\r\r\nAnn,Oslo\r\r\nBo,Lund\r\r\n", "first name town", ("Ann", "Oslo")),
        ("Ann,5 Jan 2024\nBo,6 Jan 2024\n", "column0 column1", ("Ann", date(2024, 1, 5))),
        ("Ann,9:30 PM\nBo,9:45 AM\n", "column0 column1", ("Ann", time(21, 30))),
        ("team,1,2,3\nA,0.5,0.25,0.5\n", "team 1 2 3", ("A", 0.5, 0.25, 0.5)),
        ("0.5,0.25,0.75\n0.1,0.2,0.3\n", "column0 column1 column2", (0.5, 0.25, 0.75)),
        ("Ann,2024-01-31\nBo,2024-02-01\n", "column0 column1", ("Ann", date(2024, 1, 31))),
        ('"a\t\nb\t\nc",d\n1,2\n', "a\t\nb\t\nc d", (1, 2)),
        ("a,,c\n1,2,3\n", "a column1 c", (1, 2, 3)),
        ("name,\nAnn,5\n", "name column1", ("Ann", 5)),
        ("#id,name\n1,Ann\n", "#id name", (1, "Ann")),
        ("#,name\nA,Ann\nB,Bo\n", "# name", ("A", "Ann")),
        ("##format=4\n#CHROM\tPOS\nX\t5\n", "#CHROM POS", ("X", 5)),
        ("Our offices\nname,city\nAnn,Oslo\n", "name city", ("Ann", "Oslo")),
        ("name,city,,\nAnn,Oslo,,ask her\nBo,Bergen,,\n", "name city column3", ("Ann", "Oslo", "ask her")),
        ("tags\na;b\nc\n", "tags", ("a;b",)),
        ("name,tags\nx,a;b\ny,c;d\n", "name tags", ("x", "a;b")),
        ('id,note\n1,"a \\\\ b"\n2,"a 5\\""\n', "id note", (1, "a \\ b")),
        ('id,path\n1,"C:\\a\\"\n2,"say ""hi"""\n', "id path", (1, "C:\\a\\")),
        ('id,name\n1,"Weird Al" Yankovic\n', "id name", (1, '"Weird Al" Yankovic')),
        ('id\ttitle\n1\t"Heroes"\n2\t"Tis true\n3\t12" mix\n', "id title", (1, '"Heroes"')),
        ('id\ttown\n1\t"\n2\t"\n', "id town", (1, '"')),
        ('id\tnote\n1\t"a\nb, ""c"""\n', "id note", (1, 'a\nb, "c"')),
    ],
)
def test_the_header_and_the_quotes_are_found(source, content, names, first):
    cursor = source({"t.csv": content}).execute("FROM t")
    assert (" ".join(column[0] for column in cursor.description), cursor.fetchone()) == (names, first)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (f"{PLAIN}Total,1236.5,\n", CLEAN),
        (f"{HEADER}\n,EUR,\n{FIRST}\n{SECOND}\nTotal,3,\n,,\nAll net,,\n", CLEAN),
        ("a,b\n,kg\n" + "x,1\n" * 2000 + "Sum,2000\n" + ",\n" * 5000, [("x", 1)] * 2000),
        ("Ann,34\nBo,27\n", [("Ann", 34), ("Bo", 27)]),
        ("Ann,true\nBo,false\n", [("Ann", True), ("Bo", False)]),
        ("Ann,.5\nBo,.25\n", [("Ann", 0.5), ("Bo", 0.25)]),
        ("Ann,5 €\nBo,6 €\n", [("Ann", 5), ("Bo", 6)]),
        (f"Our prices, net, in euros\n{PLAIN}", CLEAN),
        ("Our staff, May\n\nname,town\nAnn,Oslo\n", [("Ann", "Oslo")]),
        ("Our staff\n\nname\nAnn\n", [("Ann",)]),
        ("Account,12\nPeriod,May\n\nitem,n\nx,5\n", [("x", 5)]),
        ("id,n\na,1\nb,2\n\nname,town\nAnn,Oslo\n", [("Ann", "Oslo")]),
        (f"{PLAIN}Total,1236.5,\nAverage,618.25,\n", CLEAN),
        (f"{HEADER}\n{FIRST}\nNorth total,1234.5,\n{SECOND}\nSubtotal,2,\nGrand total,1236.5,\n", CLEAN),
        ("id,Pets,,Age\n,Cat,Dog,Years\n1,x,x,30\n2,x,x,40\n", [(1, "x", "x", 30), (2, "x", "x", 40)]),
        (f"id,n\na,1\nb,2\nc,3\n\n{PLAIN}", CLEAN),
        (f"April\n{HEADER}\n{FIRST}\n\nMay\n{PLAIN}", CLEAN),
        (f"Our prices\n\n{FIRST}\n{SECOND}\n", CLEAN),
        ("Ann,2019,2021\nBo,2018,2022\n", [("Ann", 2019, 2021), ("Bo", 2018, 2022)]),
        (f"Seller,Payout,Channel\nshop,P-1,bank\n\n{PLAIN}", CLEAN),
        (f"Made by,Ann,\n{PLAIN}", CLEAN),
        *((PLAIN.encode(each), CLEAN) for each in ("cp1252", "utf-16-le", "utf-16-be")),
        ("a,b;c\nd,e;f\n", [("d,e", "f")]),
        ('a,b\n"1,5",x\n', [(1.5, "x")]),
        (f"{PLAIN}x,2\n", [*CLEAN, ("x", 2, None)]),
        ('id,town\n1,Oslo\n2,"\n3,"\n', [(1, "Oslo"), (2, '"'), (3, '"')]),
        ('id,town\n1,"Oslo\n2,Bergen\n', [(1, '"Oslo'), (2, "Bergen")]),
        ('id\tsong\n1\t"Tis\n2\tmix 12"\n', [(1, '"Tis'), (2, 'mix 12"')]),
    ],
    ids=lambda each: ascii(each)[:40],
)
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_following_the_advice_of_a_refusal_gives_the_table(source, name, content, rows):
    stored = content.encode() if isinstance(content, str) else content
    with pytest.raises(plait.DataError) as raised:
        source({name: gzip.compress(stored) if name.endswith("gz") else stored}).execute("FROM t").fetchall()
    advice = re.search(r"(tables\.t\.csv = .*?) under \[sources\.f\]", str(raised.value))[1]
    assert source({}, **tomllib.loads(advice)).execute("FROM t").fetchall() == rows


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{PLAIN}1,2,3,4\n", "line 4 has more fields"),
        (f'{PLAIN}1,2,"3\n4,5,6\n', "quote in line 4"),
        (f"{PLAIN} \n1,2\n".replace("\n", "\r\n", 1), "line 5 has fewer fields"),
        (f"{PLAIN}Berg", "line 4 has fewer fields"),
        ("price\n1,5\n2,5\n", "line 2 has more fields"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 2 has more fields"),
        ("name\nSmith, John\nDoe, Jane\n", "line 1 does not name every column"),
        (PLAIN.encode("utf-16")[:-1], "not UTF-16"),
        ("\n", "empty"),
    ],
)
def test_a_broken_file_is_an_error(source, content, words):
    with pytest.raises(plait.DataError, match=words):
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


def test_the_refusal_of_one_column_with_commas_names_the_option_that_reads_it(source):
    with pytest.raises(plait.DataError) as raised:
        source({"t.csv": "name\nSmith, John\nDoe, Jane\n"}).execute("FROM t")
    options = tomllib.loads(re.search('delimiter = ".*?"', str(raised.value))[0])
    assert source({}, csv=options).execute("FROM t").fetchall() == [("Smith, John",), ("Doe, Jane",)]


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


def test_a_file_without_a_header_does_not_join_files_with_one(source):
    files = {"t/1.csv": "name,day\nAnn,2024-01-30\n", "t/2.csv": "Bo,2024-01-31\nCy,2024-02-01\n"}
    with pytest.raises(plait.DataError, match=r"2\.csv: it has no header"):
        source(files).execute("FROM t").fetchall()
