"""Temporary tables that were made from partial results."""

import io
import shutil
import warnings

import pyarrow as pa
import pytest

import plait
from plait.cli import main
from tests.federations import fragment, write

MAKERS = {
    "statement": lambda con, sql: con.execute(f"CREATE OR REPLACE TEMP TABLE kept AS {sql}"),
    "cursor": lambda con, sql: con.register("kept", con.execute(sql)),
    "stream": lambda con, sql: con.register("kept", con.execute(sql).fetch_record_batch()),
}


@pytest.fixture(scope="module")
def up(make_source):
    return make_source("sqlite", "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1), (2)")


@pytest.fixture
def file(up, tmp_path):
    tables = {"t": {"fragments": [fragment("up.t"), fragment("gone.t")]}}
    views = {"over_kept": "FROM kept"}
    return write(tmp_path, {"up": up, "gone": "sqlite:///gone.db"}, tables=tables, views=views)


@pytest.fixture
def con(file):
    with plait.connect(file, on_unavailable="partial") as con:
        yield con


def keep(con, sql="FROM t", how="statement"):
    with pytest.warns(plait.PartialResultWarning):
        MAKERS[how](con, sql)


def read(con, sql):
    """The rows, the missing sources and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        cursor = con.execute(sql)
        rows = cursor.fetchall()
    assert all(each.category is plait.PartialResultWarning for each in caught)
    return rows, cursor.report.missing, [str(each.message) for each in caught]


LACKS = "The result is partial: it lacks the rows of gone."
AGGREGATES = "Its aggregates cover only part of the rows."
MADE = 'The temporary table "kept" was made from a partial result.'


@pytest.mark.parametrize("how", MAKERS)
def test_every_read_is_partial(con, how):
    keep(con, how=how)
    for sql in ("FROM kept", "FROM temp.KEPT AS k", "FROM over_kept", "FROM up.t WHERE id IN (FROM kept)"):
        assert read(con, f"{sql} ORDER BY 1") == ([(1,), (2,)], ["gone"], [f"{LACKS} {MADE}"])
    assert read(con, "SELECT count(*) FROM kept") == ([(2,)], ["gone"], [f"{LACKS} {AGGREGATES} {MADE}"])


@pytest.mark.parametrize("how", MAKERS)
def test_a_table_made_from_such_a_table_is_partial_with_its_aggregates(con, how):
    keep(con)
    keep(con, "SELECT count(*) AS n FROM kept", how)
    keep(con, "FROM kept", how)
    assert read(con, "FROM kept") == ([(2,)], ["gone"], [f"{LACKS} {AGGREGATES} {MADE}"])
    with pytest.raises(plait.OperationalError, match="false rows"):
        con.execute("FROM up.t WHERE id IN (FROM kept)")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 7 WHERE 7 NOT IN (FROM kept)",
        "SELECT 7 WHERE NOT EXISTS (FROM over_kept WHERE id = 7)",
        "SELECT 7 EXCEPT FROM kept",
        "FROM up.t LEFT JOIN kept USING (id)",
        "SELECT (SELECT max(id) FROM kept)",
        "WITH c AS (FROM kept) FROM c ANTI JOIN c AS d ON c.id + 1 = d.id",
        "CREATE TEMP TABLE other AS SELECT 7 EXCEPT FROM kept",
    ],
)
def test_where_it_could_give_false_rows_it_is_an_error(con, sql):
    keep(con)
    with pytest.raises(plait.OperationalError, match=r'"kept" was made from a partial result.*gone.*false rows'):
        con.execute(sql)


def test_a_summary_is_an_aggregate(con):
    keep(con)
    assert read(con, "SELECT count FROM (SUMMARIZE kept)") == ([(2,)], ["gone"], [f"{LACKS} {AGGREGATES} {MADE}"])
    assert read(con, "SELECT count FROM (SUMMARIZE t)")[:2] == ([(2,)], ["gone"])
    assert read(con, "SUMMARIZE kept")[1] == ["gone"]


def test_a_table_with_enums_is_partial_too(con):
    keep(con, "SELECT 'b'::ENUM('b', 'a') AS e FROM t")
    assert read(con, "SELECT DISTINCT e FROM kept") == ([("b",)], ["gone"], [f"{LACKS} {MADE}"])


def test_what_reads_none_of_its_rows_is_whole(con):
    keep(con)
    for sql in ("DESCRIBE kept", "SHOW TABLES FROM up", "EXPLAIN FROM kept", "WITH c AS (FROM kept) SELECT 1"):
        assert read(con, sql)[1:] == ([], [])


def test_it_stays_partial_when_the_source_is_back_until_it_is_made_again(con, up, tmp_path):
    keep(con)
    shutil.copy(up.removeprefix("sqlite:///"), tmp_path / "gone.db")
    assert read(con, "SELECT count(*) FROM kept, gone.t")[:2] == ([(4,)], ["gone"])
    con.execute("CREATE OR REPLACE TEMP TABLE kept AS FROM t")
    assert read(con, "SELECT count(*) FROM kept") == ([(4,)], [], [])


def test_it_meets_another_outage(con):
    keep(con)
    con.attach("lost", "sqlite:///lost.db")
    rows, missing, (warning,) = read(con, "FROM kept UNION ALL FROM lost.t ORDER BY 1")
    assert (rows, missing) == ([(1,), (2,)], ["gone", "lost"]) and MADE in warning and 'Source "lost"' in warning
    with pytest.raises(plait.OperationalError, match=r'"lost".*fails without it'):
        con.execute("SELECT other FROM (FROM kept UNION ALL BY NAME FROM lost.t)")


def test_a_connection_that_wants_whole_answers_refuses_a_partial_cursor(con):
    with plait.connect() as strict:
        strict.register("kept", pa.table({"id": [7]}))
        with pytest.warns(plait.PartialResultWarning):
            cursor = con.execute("FROM t")
        with pytest.raises(plait.OperationalError, match="partial result, without the rows of gone"):
            strict.register("kept", cursor)
        assert read(strict, "FROM kept") == ([(7,)], [], [])


def test_the_shell_warns_at_each_read_and_exits_with_3(file, monkeypatch, capsys):
    script = b"CREATE TEMP TABLE kept AS FROM t;\nFROM kept;\nFROM kept;\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script)))
    assert main(["shell", "-f", str(file), "--on-unavailable", "partial"]) == 3
    assert capsys.readouterr().err.count(MADE) == 2
