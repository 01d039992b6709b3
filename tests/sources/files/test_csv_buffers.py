"""A large CSV file gives its rows, or an error, whatever stands where DuckDB's buffers meet."""

import csv
import gzip
import io
import random

import pytest

import plait
from plait.sources.config import CsvOptions
from plait.sources.files import csv_buffers
from plait.sources.files.csv_buffers import BUFFER_BYTES, has_safe_boundaries
from plait.sources.files.csv_header import read_header

ADDRESS = "Ann\n12 High St, Flat 2\nLeeds, UK"


def filler(end, past):
    """Rows that end `past` bytes after the first seam."""
    rows = f"a,b{end}" + f"filler,{'v' * 990}{end}" * ((BUFFER_BYTES - 1500) // (997 + len(end)))
    return f"{rows}filler,".ljust(BUFFER_BYTES + past - len(end), "v") + end


@pytest.mark.parametrize(
    ("end", "past", "text", "row", "options"),
    [
        ("\r\n", 1, '"one\ntwo",k\r\n', ("one\ntwo", "k"), {}),
        ("\r\n", 4, '"one\ntwo",k\r\n', ("one\ntwo", "k"), {"encoding": "cp1252"}),
        ("\n", -5, f'k,"{ADDRESS}"\n', ("k", ADDRESS), {}),
        ("\r\n", 1, "\r\nk,v\r\n", ("k", "v"), {}),
        ("\r\n", 0, "\r\nk,v\r\n", ("k", "v"), {}),
        ("\r\n", 1, '"a,""b",v\r\n', ('a,"b', "v"), {}),
        ("\n", -2, 'k,","\n', ("k", ","), {}),
        ("\r\n", 1, 'k,","\r\n', ("k", ","), {}),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_the_rows_after_a_seam_are_read(source, name, end, past, text, row, options):
    content = (filler(end, past) + text * 100).encode()
    connection = source({name: gzip.compress(content, 1) if name.endswith("gz") else content}, csv=options)
    assert connection.execute("FROM t WHERE a <> 'filler'").fetchall() == [row] * 100


@pytest.mark.parametrize(
    ("past", "text", "words"),
    [
        (30, "short\n" + "k,v\n" * 1000, "fewer fields"),
        (30, "k,v\r\n" * 1000, "mixes line ends"),
        (-2, "short", "fewer fields"),
        (-2, '"open,v\n', "not closed"),
        (100_000, '"open,v\nk,v\n', "not closed"),
        (-400, "k," + "v" * (2 * BUFFER_BYTES + 1), "longer than"),
    ],
    ids=["short", "line ends", "cut", "open", "open later", "long"],
)
def test_a_broken_row_does_not_end_the_file_in_silence(source, past, text, words):
    rows = filler("\n", past) if past < 1000 else filler("\n", -500) + "k,v\n" * (past // 4)
    with pytest.raises(plait.DataError, match=words):
        source({"t.csv": rows + text}).execute("SELECT count(*) FROM t").fetchall()


def test_random_files_with_many_seams_give_their_rows(source, monkeypatch):
    monkeypatch.setattr(csv_buffers, "BUFFER_BYTES", 256)
    monkeypatch.setattr(csv_buffers, "_REACH", 70)
    chance, files, tables = random.Random(0), {}, {}
    for number in range(30):
        awkward = chance.choice([[], [], ["a\nb,c\n", "l\r\nm"], [",", "a,", '",']])
        cells = ["x", "é€", "a,b", 'q"r', '"', '"a","b"', 'a,"b', "vvvvvvvv"] * 3 + awkward
        tables[number] = [tuple(chance.choices(cells, k=2)) for _ in range(chance.randint(100, 400))]
        lines = [("a", "b"), *tables[number]]
        for _ in range(chance.choice([0, 0, 30])):
            lines.insert(chance.randrange(len(lines) * 2 // 3, len(lines)), ())
        csv.writer(text := io.StringIO()).writerows(lines)
        files[f"t{number}.csv"] = text.getvalue()
    connection = source(files, csv={"ignore_rows": []})
    for number, rows in tables.items():
        assert connection.execute(f"FROM t{number}").fetchall() == rows, number


def test_a_file_that_changes_is_checked_again(source, put):
    connection = source({"t.csv": filler("\n", 30) + "k,v\n" * 1000})
    assert connection.execute("SELECT count(*) FROM t WHERE a = 'k'").fetchall() == [(1000,)]
    put({"t.csv": filler("\n", 30) + "k_v\n" + "k,v\n" * 999})
    with pytest.raises(plait.DataError, match="fewer fields"):
        connection.execute("SELECT count(*) FROM t").fetchall()


def test_fields_may_span_lines_throughout(source):
    connection = source({"t.csv": "a,b\n" + f'k,"{ADDRESS}"\n' * 150_000})
    assert connection.execute("SELECT b, count(*) FROM t GROUP BY b").fetchall() == [(ADDRESS, 150_000)]


@pytest.mark.parametrize("row", ['é,"a, ""b"""\r\n', ",\r\n"])
def test_an_ordinary_file_is_read_by_several_threads(row):
    header = read_header(["a,b\r\n"], CsvOptions(), list, tabs=False)
    assert has_safe_boundaries(
        io.BytesIO(("a,b\r\n" + row * (2 * BUFFER_BYTES // len(row) + 9)).encode()), header, lambda: None
    )


@pytest.mark.parametrize("seam", ["k,v\n", '"one\ntwo",v\n', "\n"], ids=["plain", "one thread", "in Python"])
def test_spaces_around_quotes_mean_the_same_however_the_file_is_read(source, seam):
    spaced = '"a b"  , "c,d"\n "e "" ,f"" \n g" ,  "h"\n5" i," j "\n'
    rows = [("a b", "c,d"), ('e " ,f" \n g', '  "h"'), ('5" i', " j ")]
    connection = source({"t.csv": filler("\n", 0) + seam + "k,v\n" * 10_000 + spaced})
    assert connection.execute("FROM t WHERE a <> 'filler' AND b <> 'v'").fetchall() == rows


def test_a_long_field_that_looks_like_rows_is_refused(source):
    content = filler("\n", 0) + 'k,"' + "u,v\n" * 60_000 + 'u,v"\nk,v\n'
    content = content.replace(f"filler,{'v' * 990}\n", "", 80)
    with pytest.raises(plait.DataError, match="lines that look like rows"):
        source({"t.csv": content}).execute("SELECT count(*) FROM t").fetchall()
