"""What Plait exports, it reads back as the same rows. Other programs read the same too."""

import bz2
import datetime
import gzip
import json
import re
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import pytest

import plait
from plait.cli import xlsx_export

TYPED = ["out.parquet", "out.duckdb", "out.xlsx"]
TEXTUAL = ["out.csv", "out.csv.gz", "out.csv.zst", "out.csv.bz2", "out.json", "out.jsonl", "out.jsonl.gz"]
TEXTS = ["Åse 😀", 'a, "b"; c', "x\ny\r\nz\r", " padded ", "\t", "NA", "NULL", "=1+1", "<b>&amp;", "_x0041_\x01", "\\"]
COLUMNS = {
    "BIGINT": ["0", "-9223372036854775808", "9007199254740993", "123456789012345"],
    "HUGEINT": ["1", f"{10**30 + 1}"],
    "DOUBLE": ["0.30000000000000004", "1e300", "-5e-324", "2", "inf"],
    "DECIMAL(38, 10)": ["0.5", "12345678901234567.25", "-0.0000000001"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["2024-02-29", "1900-02-28", "1850-01-01", "9999-12-31"],
    "TIMESTAMP": ["2024-02-29 23:59:59.999999", "2024-01-01", "2999-01-01 01:02:03.004", "2999-01-01 01:02:03.000004"],
    "TIMESTAMPTZ": ["2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00", "2024-01-01 12:00:00.000001+00"],
    "TIME": ["00:00:00", "23:59:59.999999"],
    "VARCHAR": TEXTS,
}
# Text formats state no types, so there a text reads back as text only if it can be nothing else.
LOOKALIKES = [["1.10", "2"], ["2024-02-29"], ["true"], ["9", "NA"], ["", "a"], ["#N/A"]]


def values(type_, texts):
    listed = ", ".join("NULL" if text is None else "'" + text.replace("'", "''") + "'" for text in texts)
    return f"unnest([{listed}]::VARCHAR[])::{type_}"


@pytest.fixture
def round_trip(run):
    """Gives the names and rows of the query, and those that are read back."""

    def round_trip(name, query):
        assert run("query", "--timezone", "Europe/Oslo", "-o", name, query) == (0, "", "")
        with plait.connect(local_files=True, timezone="Europe/Oslo") as connection:
            cursors = (connection.execute(each) for each in (query, f"FROM '{name}'"))
            return [([column[0] for column in cursor.description], cursor.fetchall()) for cursor in cursors]

    return round_trip


@pytest.mark.parametrize("name", [*TYPED, *TEXTUAL])
def test_values_read_back(round_trip, name):
    columns = (f'{values(type_, [*texts, None])} AS "a {type_}"' for type_, texts in COLUMNS.items())
    if ".json" in name:
        columns = (each for each in columns if not re.search("HUGEINT|DOUBLE|DECIMAL", each))
    written, read = round_trip(name, f"SELECT {', '.join(columns)}, unnest(range(12)) AS n")
    assert read == written


@pytest.mark.parametrize("name", [*TYPED, "out.json", "out.csv"])
@pytest.mark.parametrize("query", ["SELECT 'a' AS only", 'SELECT 1 AS "a,""b""", 2 AS "=c", 3 AS "<é>"'])
def test_names_read_back(round_trip, name, query):
    written, read = round_trip(name, query)
    assert read == written


@pytest.mark.parametrize("name", [*TYPED, "out.json"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT unnest([1, NULL, 2, NULL]) AS gaps",
        "SELECT unnest([NULL, 1, NULL]) AS a, unnest([NULL, 'x', NULL]) AS b",
        "SELECT unnest(['', 'a', NULL, ' ']) AS text, 1 AS n",
        "SELECT unnest(['North', 'South', 'Total']) AS area, unnest([1, 2, 3]) AS n",
        'SELECT \'a\' AS land, 5 AS "2021", 6 AS "1.5"',
    ],
)
def test_rows_that_look_like_gaps_totals_or_headers_read_back(round_trip, name, query):
    written, read = round_trip(name, query)
    assert read == written


@pytest.mark.parametrize("mark", ";|\t")
@pytest.mark.parametrize("name", ['"a"', '"a{}b"'])
def test_a_single_csv_column_reads_back_whatever_delimiters_it_holds(round_trip, name, mark):
    written, read = round_trip("out.csv", f"SELECT unnest(['x{mark}y', 'z{mark}w']) AS {name.format(mark)}")
    assert read == written


@pytest.mark.parametrize("name", [*TYPED, "out.csv"])
def test_a_result_without_rows_reads_back(round_trip, name):
    assert round_trip(name, "SELECT 1 AS a, 'x' AS b LIMIT 0") == [(["a", "b"], [])] * 2


@pytest.mark.parametrize("name", TYPED)
def test_texts_that_look_like_other_values_read_back(round_trip, name):
    written, read = round_trip(name, f"SELECT {', '.join(values('VARCHAR', each) for each in LOOKALIKES)}")
    assert read[1] == written[1]


@pytest.mark.parametrize("name", ["out.duckdb", "out.xlsx"])
def test_every_type_reads_back(run, name):
    query = 'SELECT * EXCLUDE ("union") FROM test_all_types()'
    assert run("query", "-o", name, query) == (0, "", "")
    shown = (run("query", "--local-files", "--format", "records", each) for each in (f"FROM '{name}'", query))
    assert next(shown) == next(shown)


def test_other_programs_read_the_exports(run):
    query, rows = "SELECT range AS n FROM range(5000)", [{"n": n} for n in range(5000)]
    for name in ("out.json", "out.csv.gz", "out.csv.bz2", "my rows.duckdb"):
        run("query", "-o", name, query)
    assert json.loads(Path("out.json").read_text()) == rows
    text = run("query", "--format", "csv", query)[1].encode()
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == bz2.decompress(Path("out.csv.bz2").read_bytes()) == text
    with duckdb.connect("my rows.duckdb", read_only=True) as database:
        assert database.sql('FROM "my rows"').to_arrow_table().to_pylist() == rows
    assert [json.loads(run("query", "--format", "json", f"{query} LIMIT {n}")[1]) for n in (0, 1)] == [[], rows[:1]]


def test_a_workbook_has_real_numbers_and_dates_and_no_formulas(run):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "#N/A", "007", "http://example.com"]
    query = (
        f"""SELECT {values("VARCHAR", texts)} AS "=A2", 1.50, DATE '2024-02-29', 30 * INTERVAL 1 HOUR, {10**16 + 1}"""
    )
    run("query", "-o", "a:b.xlsx", query)
    sheet = openpyxl.load_workbook("a:b.xlsx")["a_b"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ("=A2", *texts)]
    assert all(cell.quotePrefix for cell in sheet["A"][:5])
    others = [1.5, datetime.datetime(2024, 2, 29), datetime.timedelta(hours=30), str(10**16 + 1)]
    assert [cell.value for cell in sheet[2][1:]] == others


def test_an_export_that_another_program_has_saved_is_read_as_any_workbook(run):
    run("query", "-o", "out.xlsx", "SELECT 1::TINYINT AS n, 'a' AS b")
    with zipfile.ZipFile("out.xlsx") as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'appName="Plait"', b'appName="xl"').replace(b"<v>1<", b"<v>1.5<")
            )
    assert run("query", "--local-files", "--format", "csv", "FROM 'saved.xlsx'") == (0, "n,b\n1.5,a\n", "")


@pytest.mark.parametrize(
    ("fitting", "excessive", "complaint"),
    [
        ("FROM range(3000)", "FROM range(3001)", "A sheet holds 3,000 rows"),
        ("SELECT repeat('é', 32767) AS v", "SELECT repeat('😀', 16384) AS v", '"v" holds a text of over 32,767'),
    ],
)
def test_what_a_sheet_cannot_hold_is_an_error(run, monkeypatch, fitting, excessive, complaint):
    assert xlsx_export.MOST_ROWS + 1 == 2**20
    monkeypatch.setattr(xlsx_export, "MOST_ROWS", 3000)
    assert run("query", "-o", "out.xlsx", fitting) == (0, "", "")
    earlier = Path("out.xlsx").read_bytes()
    status, _, message = run("query", "-o", "out.xlsx", excessive)
    assert (status, complaint in message) == (1, True)
    assert [path.read_bytes() for path in Path().iterdir()] == [earlier]


def test_a_database_is_replaced_only_if_it_holds_nothing_else(run):
    assert [run("query", "-o", "out.duckdb", f"SELECT {n} AS n")[0] for n in (1, 2)] == [0, 0]
    with duckdb.connect("out.duckdb") as database:
        assert database.sql("FROM out").fetchall() == [(2,)]
        database.execute("CREATE TABLE precious AS SELECT 1")
    earlier = Path("out.duckdb").read_bytes()
    status, _, message = run("query", "-o", "out.duckdb", "SELECT 3 AS n")
    assert (status, 'holds "precious", which would be lost' in message) == (1, True)
    assert [path.read_bytes() for path in Path().iterdir()] == [earlier]
