"""`FROM 'x.csv'`."""

import gzip
import os
from pathlib import Path

import duckdb
import pytest

import plait
from plait.cli import main
from tests.sources.files.test_excel import workbook


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data/y=2").mkdir(parents=True)
    Path("x.csv").write_text("a\n1\n")
    Path("it's 100% x.json").write_text('{"a": 1}')
    Path("data/y=2/x.csv.gz").write_bytes(gzip.compress(b"a\n2\n"))
    Path("book.xlsx").write_bytes(workbook(z=[["a"], [1]], b=[["a"], [9]]))
    with duckdb.connect("one.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS a; COPY t TO 'x.parquet'")


@pytest.fixture
def con():
    with plait.connect(local_files=True) as connection:
        yield connection


@pytest.mark.parametrize(
    "query",
    [
        "FROM 'x.parquet'",
        "SELECT x.a FROM './x.csv'",
        "SELECT x.a FROM x.csv",
        'SELECT x.* FROM "x.parquet"',
        "FROM '~/x.csv'",
        "FROM 'it''s 100% x.json'",
        "FROM 'one.duckdb'",
        "SELECT a, y FROM 'data/**/*.csv.gz'",
        "SELECT x.a, z.a FROM 'x.csv' JOIN 'x.parquet' AS z USING (a)",
        "SELECT (SELECT max(a) FROM 'x.csv') FROM 'x.parquet' UNION ALL FROM 'x.csv'",
        "WITH \"x.csv\" AS (SELECT 5) FROM 'x.csv'",
        "PIVOT 'x.csv' ON a USING count(*)",
        "SELECT column_name, min FROM (SUMMARIZE 'x.csv')",
        "SELECT column_name, column_type FROM (DESCRIBE 'x.parquet')",
    ],
)
def test_a_path_is_a_table_as_in_duckdb(con, query):
    with duckdb.connect() as oracle:
        assert con.execute(query).fetchall() == oracle.execute(query).fetchall()


def test_a_workbook_gives_its_first_sheet_and_a_folder_its_one_table(con):
    assert con.execute("FROM 'book.xlsx', 'data/'").fetchall() == [(1, 2, 2)]
    with pytest.raises(plait.ProgrammingError, match=r"'\./' holds \d+ tables"):
        con.execute("FROM './'")


def test_a_file_joins_a_source_and_is_in_no_listing(con):
    con.attach("x", "duckdb:///one.duckdb")
    con.execute("CREATE TEMP TABLE kept AS FROM 'x.csv' JOIN x.t AS t USING (a)")
    assert con.execute("FROM kept").fetchall() == [(1,)]
    assert con.execute("SHOW TABLES").fetchall() == [("x.t",), ("kept",)]
    with pytest.raises(plait.ProgrammingError, match=r'no table "x\.csv"'):
        con.execute("FROM x.csv")


def test_each_query_sees_the_file_as_it_is_now(con):
    for text, rows in [("a\n1\n", [(1,)]), ("a,b\nx,2\n", [("x", 2)]), ("a\n3\n", [(3,)])]:
        Path("x.csv").write_text(text)
        assert con.execute("FROM 'x.csv'").fetchall() == rows
    os.chdir("data")
    with pytest.raises(plait.ProgrammingError, match=r"There is no table or local file 'x\.csv'"):
        con.execute("FROM 'x.csv'")
    Path("x.csv").write_text("c\n4\n")
    assert con.execute("FROM 'x.csv'").fetchall() == [(4,)]


def test_a_late_value_widens_its_column(con):
    Path("x.csv").write_text("a\n" + "1\n" * 21_000 + "1.5\n")
    assert con.execute("SELECT sum(a) FROM 'x.csv'").fetchall() == [(21_001.5,)]


def test_advice_says_to_declare_a_source(con):
    Path("x.csv").write_text("day\n01/02/2024\n")
    with pytest.raises(plait.DataError, match=r'^x\.csv\.day holds .* in a source with url = "x\.csv"'):
        con.execute("FROM 'x.csv'")


@pytest.mark.parametrize("name", ["'x.csv'", "x.csv", "'absent.csv'", "'data/'"])
def test_no_file_is_read_by_default(name):
    with plait.connect() as connection, pytest.raises(plait.ProgrammingError, match="set local_files = true"):
        connection.execute(f"FROM {name}")


def test_a_url_is_no_local_file(con):
    with pytest.raises(plait.ProgrammingError, match="no table or local file"):
        con.execute("FROM 'http://127.0.0.1:9/x.csv'")


def test_the_setting_is_a_flag_and_a_key(capsys):
    flags = [[], ["--local-files"], ["--local-files", "true"], ["--local-files", "false"]]
    assert [main(["query", *each, "FROM 'x.csv'"]) for each in flags] == [1, 0, 0, 1]
    Path("federation.toml").write_text("[settings]\nlocal_files = true")
    assert [main(["query", *each, "FROM 'x.csv'"]) for each in flags] == [0, 0, 0, 1]
