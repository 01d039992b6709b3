"""What sources say about their tables besides the columns: comments, the text of views, and parents."""

from dataclasses import replace

import pytest

import plait
from plait.algebra.tables import Table
from plait.cancellation import Cancellation

PLAIN = "CREATE TABLE item (id INTEGER, price INTEGER)", "CREATE VIEW dear AS SELECT id FROM item WHERE price > 777"
COMMENTS = {
    "standard": "COMMENT ON TABLE item IS 'What we sell'; COMMENT ON COLUMN item.price IS 'In øre, \"net\"'",
    "mysql": "ALTER TABLE item COMMENT 'What we sell', MODIFY price INTEGER COMMENT 'In øre, \"net\"'",
}


def described(url: str) -> dict[str, Table]:
    with plait.connect(sources={"s": url}) as connection:
        source, cancellation = connection._use(lambda it: it.runner.catalog.source("s")), Cancellation()
        tables = source.tables(source.contents(cancellation).all_tables(), cancellation)
        return {name.name: table for name, table in tables.items()}


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "mysql", "duckdb", "sqlite"])
def test_tables_carry_their_comments_and_views_their_text(make_source, kind):
    comments = [COMMENTS["mysql" if kind[0] == "m" else "standard"]] * (kind != "sqlite")
    tables = described(make_source(kind, *PLAIN, *comments))
    item, view = tables["item"], tables["dear"]
    expected = ["What we sell", "", 'In øre, "net"'] if comments else ["", "", ""]
    assert [each.comment for each in (item, *item.columns)] == expected
    assert (item.definition, view.comment) == ("", "")
    assert "> 777" in view.definition
    assert {replace(each, comment="other") for each in item.columns} == {*item.columns}


def test_partitions_and_heirs_name_their_parent(make_source):
    url = make_source(
        "postgresql",
        "CREATE TABLE whole (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)",
        "CREATE TABLE old (n int); CREATE TABLE heir () INHERITS (old)",
    )
    parents = {name: table.parent and table.parent.name for name, table in described(url).items()}
    assert parents == {"whole": None, "part": "whole", "old": None, "heir": "old"}
