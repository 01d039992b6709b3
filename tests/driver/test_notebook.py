from xml.etree import ElementTree

import pytest

import plait
from tests.federations import write


def shown(cursor):
    """The headings, the rows and the line below them."""
    page = ElementTree.fromstring(cursor._repr_html_().replace("<br>", " "))
    assert {each.tag for each in page.iter()} <= {"div", "table", "thead", "tbody", "tr", "th", "td", "small", *"pib"}
    head, *rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    return head, rows, "".join(page.find("p").itertext())


def test_the_rows_that_are_shown_stay_unread(con):
    cursor = con.execute("SELECT range AS n FROM range(30)")
    assert shown(cursor) == (["n BIGINT"], [[str(n)] for n in range(20)], "The first 20 of 30 rows.")
    assert cursor.fetchmany(29) == [(n,) for n in range(29)]
    assert shown(cursor)[1:] == ([["29"]], "1 unread row.")
    assert cursor.fetchall() == [(29,)]
    assert shown(cursor) == (["n BIGINT"], [], "0 unread rows.")


def test_a_long_result_is_not_read_to_its_end(con):
    with con.execute("FROM range(1_000_000_000)") as cursor:
        first = cursor.fetch_record_batch().read_next_batch().num_rows
        _, rows, summary = shown(cursor)
        assert rows[0] == [str(first)] and summary.startswith("The first 20 of at least ")
        assert cursor.fetchone() == (first,)


def test_text_stays_text(con):
    markup = "<script>alert('$a$ &amp; \"b\"')</script>"
    query = """SELECT ? AS "<b>", {'<i>': 1} AS s, 'NULL' AS t, NULL::INT AS n, ? AS c, repeat('é', 5000) AS long"""
    cursor = con.execute(query, [markup, "a\x1b\u202eb"])
    head, rows, _ = shown(cursor)
    assert head[:2] == ["<b> VARCHAR", 's STRUCT("<i>" INTEGER)']
    assert rows == [[markup, "{'<i>': 1}", "NULL", "NULL", r"a\x1b\u202eb", "é" * 200 + "…"]]
    assert cursor._repr_html_().count("<i>NULL</i>") == 1 and "mathjax_ignore" in cursor._repr_html_()


def test_values_are_written_as_duckdb_writes_them(con):
    cursor = con.execute("SELECT 'infinity'::DATE, TIMESTAMPTZ '2020-01-01 00:00:00Z', INTERVAL 1 MONTH, '101'::BIT")
    assert shown(cursor)[1] == [["infinity", "2020-01-01 01:00:00+01", "1 month", "101"]]


def test_a_partial_result_says_so(make_source, tmp_path):
    sources = {"here": make_source("sqlite", "CREATE TABLE t AS SELECT 1 AS n"), "gone": "sqlite:///gone.db"}
    file = write(tmp_path, sources, tables={"t": {"fragments": [{"from": "here.t"}, {"from": "gone.t"}]}})
    with plait.connect(file, on_unavailable="partial") as con, pytest.warns(plait.PartialResultWarning):
        assert shown(con.execute("FROM t"))[2] == "1 row. Partial result, without gone."


def test_without_a_result_there_is_no_table(con):
    with con.execute("SELECT 1") as cursor:
        pass
    assert cursor._repr_html_() is None and con.cursor()._repr_html_() is None


def test_a_plan_is_shown_whole(con):
    cursor = con.execute(f"EXPLAIN SELECT '<b>{'x' * 300}'")
    shown = cursor._repr_html_()
    assert f"&lt;b&gt;{'x' * 300}" in shown and "Cost: " in shown and len(cursor.fetchall()) == 1
