"""No file that may hold a table's rows is left out without a word."""

import bz2
import lzma
import os
import re
import tempfile
from pathlib import Path

import pytest

import plait
from tests.sources.files.test_excel import workbook

FIRST, SECOND = "n\n1\n", "n\n2\n"


def total(connection, table="t"):
    return connection.execute(f"SELECT sum(n) FROM f.{table}").fetchone()[0]


@pytest.mark.parametrize(("kind", "first", "second"), [("csv", FIRST, SECOND), ("json", '{"n": 1}', '[{"n": 2}]')])
def test_bzip2_is_read(anywhere, put, kind, first, second):
    # Parallel compressors write one stream after another.
    packed = bz2.compress(second[:3].encode()) + bz2.compress(second[3:].encode())
    connection, folder = anywhere({f"t/a.{kind}": first, f"t/b.{kind}.bz2": packed})
    assert total(connection) == 3
    put({folder / f"t/b.{kind}.bz2": packed[:-8]})
    with pytest.raises(plait.DataError, match="damaged"):
        total(connection)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("b.dat", "end it in .csv,"),
        ("000000_0", "end it in .csv,"),
        ("part-1.gz", "end it in .csv.gz,"),
        ("b.csv.1", "end it in .csv,"),
        ("b.csv.xz", "Unpack it"),
        ("b.zip", "Unpack it"),
        ("b.numbers", "Save it as"),
        ("y=1/b.orc", "Convert it"),
    ],
)
def test_a_file_that_cannot_be_read_fails_its_table_also_if_it_comes_later(anywhere, put, name, advice):
    connection, folder = anywhere({"t/a.csv": FIRST, "u.csv": SECOND})
    assert total(connection) == 1
    put({folder / "t" / name: SECOND})
    with pytest.raises(plait.OperationalError, match=f"{re.escape(name)}: .*{re.escape(advice)}"):
        total(connection)
    assert total(connection, "u") == 2


def test_the_advice_works(source, tmp_path):
    connection, stray = source({"t/a.csv": FIRST, "t/b.dat": SECOND}), tmp_path / "t/b.dat"
    with pytest.raises(plait.OperationalError, match=r'begin its name with "_", or name the other files with a glob'):
        total(connection)
    assert total(source({}, "t/*.csv"), "f") == 1
    stray = stray.rename(stray.with_name("_b.dat"))
    assert total(connection) == 1
    stray.rename(stray.with_name("b.csv"))
    assert total(connection) == 3


def test_files_without_rows_do_no_harm(anywhere):
    names = ["README", "Readme.txt", "LICENSE", "notes.md", "a.csv.crc", "_SUCCESS", "plots/a.PNG", "make.py"]
    files = {"t/a.csv": FIRST, "t/done": "", **{f"t/{name}": "text" for name in names}}
    assert total(anywhere(files)[0]) == 1
    assert total(anywhere(files, "t/*")[0], "f") == 1


def test_a_glob_leaves_out_nothing_that_it_matches(anywhere):
    files = {"t/a.csv": FIRST, "t/b.csv.xz": lzma.compress(SECOND.encode()), "t/c.txt": SECOND}
    for url in ("t/*", "t/*.csv*", "t/**", "*", "t/*.xz"):
        with pytest.raises(plait.OperationalError, match=r"b\.csv\.xz: .*Unpack it"):
            total(anywhere(files, url)[0], "f")
    assert total(anywhere(files, "t/*.txt")[0], "f") == 2


def test_a_glob_does_not_pass_over_a_folder_that_it_may_not_read(put):
    with tempfile.TemporaryDirectory() as name:
        put({Path(name, "open/a.csv"): FIRST, Path(name, "shut/a.csv"): SECOND})
        Path(name).chmod(0o755)
        Path(name, "shut").chmod(0)
        user = os.geteuid()
        with plait.connect(sources={"f": f"{name}/*/a.csv", "g": f"{name}/open"}) as connection:
            # This query imports what the next needs. The superuser may read anything, so it acts as somebody else.
            connection.execute("FROM g.a")
            os.seteuid(user or 54321)
            try:
                with pytest.raises(plait.OperationalError, match="shut: Permission denied"):
                    total(connection, "f")
            finally:
                os.seteuid(user)


def test_a_loop_of_links_repeats_no_file(source, put, tmp_path):
    put({"t/a.csv": FIRST})
    (tmp_path / "t/again").symlink_to(tmp_path / "t")
    assert [total(source({})), total(source({}, "**/*.csv"), "f")] == [1, 1]


def test_a_pipe_is_not_passed_over(source, tmp_path):
    connection = source({"t/a.csv": FIRST})
    os.mkfifo(tmp_path / "t/b.csv")
    with pytest.raises(plait.OperationalError, match=r"b\.csv: it is no ordinary file"):
        total(connection)


def test_workbooks_of_one_sheet_are_read_together(source, put):
    files = {f"t/y={n}/a.xlsx": workbook(**{f"Sheet{n}": [["n"], [n * 10]], "hidden": []}) for n in (1, 2)}
    connection = source(files)
    assert connection.execute("FROM t ORDER BY y").fetchall() == [(10, 1), (20, 2)]
    assert total(source({}, "t/*/*.xlsx"), "f") == 30
    put({"t/y=2/b.xlsx": workbook(one=[["n"], [1]], two=[["n"], [2]])})
    with pytest.raises(plait.DataError, match=r"b\.xlsx: it has 2 sheets"):
        total(connection)


def test_a_workbook_among_other_files_is_named(anywhere):
    with pytest.raises(plait.DatabaseError, match=r"b\.xlsx( is Excel|: workbooks are read only from a disk)"):
        total(anywhere({"t/a.csv": FIRST, "t/b.xlsx": workbook(s=[["n"], [2]])})[0])


def test_a_folder_without_a_readable_file_says_why(anywhere):
    with pytest.raises(plait.OperationalError, match=r"finds no CSV.*old\.numbers: .*Save it as"):
        total(anywhere({"old.numbers": "x"})[0])


def test_an_unreadable_file_that_a_query_names_says_why_it_is_no_table(anywhere):
    connection, _ = anywhere(
        {"t.csv": FIRST, "t.numbers": "x", "old.numbers": "x", "notes.txt": "x", "logs/a.csv.xz": "x"}
    )
    for name, why in [("f.old", r"old\.numbers: .*Save it as"), ("notes", "end it in .csv"), ("f.logs", "Unpack it")]:
        with pytest.raises(plait.ProgrammingError, match=f"There is no table .*{why}"):
            connection.execute(f"FROM {name}")
    assert total(connection) == 1


@pytest.mark.parametrize("name", ["changes.txt", "authors.txt", "success.txt"])
def test_a_text_file_with_an_everyday_name_may_hold_rows(source, name):
    assert total(source({"t/a.csv": FIRST, f"t/{name}": SECOND})) == 3
    with pytest.raises(plait.OperationalError, match=name):
        source({"u/a.csv": FIRST, f"u/{name}": "Counted by hand\n2\n"}).execute("FROM u")
