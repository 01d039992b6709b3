"""Conceptual queries while one of a concept's sources is down, whether or not it was seen before."""

from pathlib import Path

import pytest

import plait

CUSTOMER = 'scope = "firm"\n[tables.customer]\nkey = ["id"]\ncolumns = { id = "Customer.Id", name = "Customer.Name"'
SOURCES = {
    "crm": (
        CUSTOMER + ', phone = "Customer.Phone", city = "Customer.City.Id" }',
        "CREATE TABLE customer (id int, name text, phone text, city int)",
        "INSERT INTO customer VALUES (1, 'ours', '1', 1), (3, 'third', '3', 1)",
    ),
    "shop": (
        CUSTOMER + ' }\n[tables.city]\nkey = ["id"]\ncolumns = { id = "City.Id", name = "City.Name" }',
        "CREATE TABLE customer (id int, name text)",
        "INSERT INTO customer VALUES (1, 'theirs'), (2, 'second')",
        "CREATE TABLE city (id int, name text)",
        "INSERT INTO city VALUES (1, 'Oslo')",
    ),
}


@pytest.fixture(params=["never seen", "seen before"])
def con(request, make_source, tmp_path):
    sources = {}
    for name, (annotation, *statements) in SOURCES.items():
        (tmp_path / name).write_text(annotation)
        sources[name] = {"url": make_source("sqlite", *statements), "annotations": tmp_path / name}
    with plait.connect(sources=sources, on_unavailable="partial") as con:
        if request.param == "seen before":
            assert len(con.execute("SELECT Customer.Name").fetchall()) == 3
        Path(sources["crm"]["url"].removeprefix("sqlite:///")).unlink()
        yield con


@pytest.mark.parametrize(
    ("sql", "rows"),
    [("SELECT Customer.Name ORDER BY 1", [("second",), ("theirs",)]), ("SELECT count(Customer.Id)", [(2,)])],
)
def test_the_sources_that_answered_give_the_objects(con, sql, rows):
    with pytest.warns(plait.PartialResultWarning) as warned:
        cursor = con.execute(sql)
    assert (cursor.fetchall(), cursor.report.missing) == (rows, ["crm"])
    assert ["aggregates" in str(each.message) for each in warned] == ["count" in sql]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT Customer.Name WHERE Customer.Phone IS NULL",
        "SELECT Customer.Name, City.Name",
        "SELECT City.Name WHERE City.Id + 2 NOT IN (SELECT Customer.Id)",
    ],
)
def test_what_only_the_missing_source_can_tell_is_an_error(con, sql):
    with pytest.raises(plait.OperationalError, match='"crm"'):
        con.execute(sql)


@pytest.mark.filterwarnings("ignore:.* otherwise than by")
def test_a_path_whose_reference_is_missing_takes_no_other_way(make_source, tmp_path):
    terms = 'scope = "firm"\ntables.t = {{ key = ["id"], columns = {{ id = "{}.Id", x = {} }} }}'
    sources = {}
    for name, concept, meaning, rows in [
        ("billing", "Order", '{ name = "Order.Payer.Id", refers = "Customer" }', "(1, 8)"),
        ("crm", "Customer", '"Customer.Age"', "(7, 70), (8, 80)"),
        ("shop", "Order", '"Order.Customer.Id"', "(1, 7)"),
    ]:
        (tmp_path / name).write_text(terms.format(concept, meaning))
        url = make_source("sqlite", "CREATE TABLE t (id int, x int)", f"INSERT INTO t VALUES {rows}")
        sources[name] = {"url": url, "annotations": tmp_path / name}
    with plait.connect(sources=sources, on_unavailable="partial") as con:
        assert con.execute("SELECT Order.Customer.Age").fetchall() == [(70,)]
        Path(sources["shop"]["url"].removeprefix("sqlite:///")).unlink()
        with pytest.raises(plait.OperationalError, match='"shop"'):
            con.execute("SELECT Order.Customer.Age")
        with pytest.warns(plait.PartialResultWarning):
            assert con.execute("SELECT Order.Payer.Age").fetchall() == [(80,)]
