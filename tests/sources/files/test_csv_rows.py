"""A large CSV file gives the same rows, or an error, wherever it is cut into pieces and whichever reader gets them."""

import csv
import io
import random

import pytest

import plait
from plait.sources.files import csv_records, csv_rows
from plait.sources.files import format as file_format

ADDRESS = "Ann\n12 High St, Flat 2\nLeeds, UK"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(file_format, "CHUNK_BYTES", 300)
    monkeypatch.setattr(csv_rows, "_END_BYTES", 20)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"short\n", "line 1002 has fewer fields"),
        (b"k,v,w\n", "line 1002 has more fields"),
        (b'"open,v\n', "quote in line 1002 is not closed"),
        (b'"a"b,v\n', "quote in line 1002 is not closed"),
        (b'k,"\nk,"\n', "quote in line 1002 may open"),
        (b"k,\xe5\n", "not UTF-8"),
    ],
)
@pytest.mark.parametrize("after", [0, 1000])
def test_a_broken_row_is_named_wherever_it_stands(source, small_pieces, text, words, after):
    content = b"a,b\n" + b'k,"two\nlines"\n' * 500 + text + b"k,v\n" * after
    with pytest.raises(plait.DataError, match=words):
        source({"t.csv": content}).execute("SELECT max(b) FROM t").fetchall()


@pytest.mark.parametrize(("row", "words"), [("k,", "longer than 4 MB"), ('k,"' + "v\n" * 10, "not closed")])
def test_a_row_of_many_megabytes_is_refused(source, row, words):
    with pytest.raises(plait.DataError, match=f"line 1002 is {words}"):
        source({"t.csv": "a,b\n" + "k,v\n" * 1000 + row + "v" * (6 << 20) + "\nk,v\n"}).execute("FROM t").fetchall()


def test_random_files_give_their_rows(source, small_pieces):
    chance, files, tables = random.Random(0), {}, {}
    for number in range(30):
        awkward = chance.choice([[], [], ["x\ny,z\n", "l\r\nm"], [",", "x,", '",', "\\", "x\ty"]])
        cells = ["x", "é€", "x,y", 'q"r', '"', '"x","y"', 'x,"y', "vvvvvvvv", None] * 3 + awkward
        tables[number] = [(*chance.choices(cells, k=2), row) for row in range(chance.randint(100, 400))]
        lines = [("a", "b", "n"), *tables[number]]
        for _ in range(chance.choice([0, 0, 10])):
            lines.insert(chance.randrange(1, len(lines)), chance.choice([(), ("", " ", ""), (" ",), lines[0]]))
        form = {"delimiter": chance.choice(",;\t"), "quoting": chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
        # Python leaves a line feed without quotes unless it is part of the line ending.
        ending = chance.choice(["\n", "\r\n", "\r"][: 2 if awkward else 3])
        csv.writer(text := io.StringIO(), lineterminator=ending, **form).writerows(lines)
        files[f"t{number}.csv"] = text.getvalue().encode(chance.choice(["utf-8", "utf-8", "utf-16"]))
    connection = source(files)
    for number, rows in tables.items():
        assert connection.execute(f"FROM t{number}").fetchall() == rows, number


@pytest.mark.parametrize("quotings", [("doubled", "backslash"), ("backslash", "doubled"), ("bare", "doubled")])
@pytest.mark.parametrize("delimiter", ",\t")
def test_arrow_gets_only_what_it_reads_as_python_does(delimiter, quotings):
    chance, dialect, count = random.Random(0), csv_records.Dialect(delimiter, '"', quotings), 0
    parts = ["a", "a", " ", '"', '"', '""', "\\", "\n", "\r\n", delimiter]
    for _ in range(3000):
        cells = ["".join(chance.choices(parts, k=chance.randint(0, 2))) for _ in range(4)]
        cells = [f'"{cell}"' if chance.random() < 0.5 else cell for cell in cells]
        data = f"{delimiter.join(cells[:2])}\n{delimiter.join(cells[2:])}\n".encode()
        data = data[: csv_records.plain_end(data, len(data), dialect)]
        if data and (columns := csv_records.plain_columns(memoryview(data), dialect, 2, [0, 1])):
            rows = [row for row in csv_records.records(data.decode(), dialect, 1, 2) if row.cells != [""]]
            read = [list(row) for row in zip(*(each.fill_null("").to_pylist() for each in columns), strict=True)]
            assert [row.fault or row.cells for row in rows] == read, data
            count += 1
    assert count > 100


def test_fields_may_span_lines_throughout(source, monkeypatch):
    read_in_python, records = [], csv_rows.RowReader._records
    monkeypatch.setattr(csv_rows.RowReader, "_records", lambda *it: read_in_python.append(len(it[1])) or records(*it))
    connection = source({"t.csv": "a,b\n" + f'k,"{ADDRESS}"\n' * 100_000})
    assert connection.execute("SELECT b, count(*) FROM t GROUP BY b").fetchall() == [(ADDRESS, 100_000)]
    assert 0 < sum(read_in_python) < 10_000


@pytest.mark.parametrize(
    ("delimiter", "text", "rows"),
    [
        (",", '"a b"  , "c,d"\n5" i," j "\n', [("a b", "c,d"), ('5" i', " j ")]),
        (",", 'x,"say \\"hi\\", then go"\n', [("x", 'say "hi", then go')]),
        (",", "# a comment\n \n", []),
        ("\t", 'x\t"\ny\t"\n"Tis\tz\n', [("x", '"'), ("y", '"'), ('"Tis', "z")]),
    ],
)
def test_quotes_and_comments_may_first_appear_late(source, small_pieces, delimiter, text, rows):
    filler = f"k{delimiter}v\n" * 500
    connection = source({"t.csv": f"a{delimiter}b\n{filler}{text}{filler}"})
    assert connection.execute("FROM t WHERE a <> 'k'").fetchall() == rows


def test_rows_are_ignored_throughout(source, small_pieces):
    connection = source({"t.csv": "a,b\n" + ("k,1\n" * 200 + ",Subtotal\n") * 3}, csv={"ignore_rows": ["Sub*"]})
    assert connection.execute("SELECT count(*), sum(b) FROM t").fetchall() == [(600, 600)]


def test_a_few_names_may_look_like_values(source):
    cursor = source({"t.csv": "mean,std,min,25%,50%,max\n3,1,0,2,3,9\n"}).execute('SELECT "25%", max FROM t')
    assert cursor.fetchall() == [(2, 9)]
    with pytest.raises(plait.DataError, match="may be data"):
        source({"u.csv": "unknown,unknown,<5,7\n1,2,3,4\n"}).execute("FROM u")


def test_a_last_row_with_a_label_is_not_dropped_if_the_data_look_like_it(source):
    files = {"t.csv": "remark,n\nhello,\nbye,2\nNote: call back,\n"}
    with pytest.raises(plait.DataError, match=r"a note in the row that begins with 'Note: call back'"):
        source(files).execute("FROM t").fetchall()
    assert source(files, csv={"ignore_rows": []}).execute("SELECT count(*) FROM t").fetchall() == [(3,)]
    assert source(files, csv={"ignore_rows": ["Note: call back"]}).execute("SELECT count(*) FROM t").fetchall() == [
        (2,)
    ]
