import os
from pathlib import Path

import pytest

import plait


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sqlite:///shpo.db", 'does not exist. Did you mean "shop.db"'),
        ("sqlite:///none/shop.db", "does not exist"),
        ("sqlite:///.", "is a folder"),
        ("sqlite:///shop.db", "not a SQLite database"),
        ("sqlite://shop.db", "sqlite:///relative"),
    ],
)
def test_a_wrong_path_is_explained_and_creates_nothing(open_session, tmp_path, url, message):
    (tmp_path / "shop.db").write_text("This is not a database, whatever its name says.")
    with pytest.raises(plait.DatabaseError, match=message):
        open_session(url)
    assert os.listdir(tmp_path) == ["shop.db"]


def path_of(url):
    return Path(url.removeprefix("sqlite:///"))


def test_a_file_of_any_name_is_read_and_left_as_it_was(make_source, connect, tmp_path):
    path = path_of(make_source("sqlite", "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)"))
    path = path.rename(tmp_path / "50%25 of #1?.db")
    before = path.read_bytes()
    assert connect(f"sqlite:///{path}").execute("FROM t").fetchall() == [(1,)]
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, [path.name])


def test_a_replaced_file_is_opened_anew(make_source, connect):
    old, new = (make_source("sqlite", "CREATE TABLE t (n INT)", f"INSERT INTO t VALUES ({n})") for n in (1, 2))
    connection = connect(old)
    assert connection.execute("FROM t").fetchall() == [(1,)]
    path_of(new).replace(path_of(old))
    assert connection.execute("FROM t").fetchall() == [(2,)]


def test_a_damaged_file_is_no_shorter_table(make_source, connect):
    fill = (
        "WITH RECURSIVE r(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM r WHERE i < 9000) INSERT INTO t SELECT i FROM r"
    )
    url = make_source("sqlite", "CREATE TABLE t (n INT)", fill)
    path_of(url).write_bytes(path_of(url).read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(plait.OperationalError, match="malformed"):
        connect(url).execute("FROM t").fetchall()


def test_text_that_is_not_utf8_names_its_override(make_source, connect):
    url = make_source("sqlite", "CREATE TABLE t (s TEXT)", "INSERT INTO t VALUES (CAST(x'6be9' AS TEXT))")
    with pytest.raises(plait.DataError, match=r'"t\.s" = "BLOB"'):
        connect(url).execute("FROM t").fetchall()
    assert connect(url, types={"t.s": "BLOB"}).execute("FROM t").fetchall() == [(b"k\xe9",)]


def test_text_in_utf16_is_compared_here(make_source, connect):
    url = make_source(
        "sqlite", "PRAGMA encoding = 'UTF-16le'", "CREATE TABLE t (s TEXT)", "INSERT INTO t VALUES ('z'), ('Ā')"
    )
    assert connect(url).execute("SELECT min(s) FROM t WHERE s > 'a'").fetchall() == [("z",)]


def test_a_computed_column_of_a_view_is_text(make_source, connect):
    url = make_source("sqlite", "CREATE VIEW v AS SELECT 1 + 1 AS n")
    assert connect(url).execute("FROM v").fetchall() == [("2",)]
    assert connect(url, types={"v.n": "INTEGER"}).execute("FROM v").fetchall() == [(2,)]
