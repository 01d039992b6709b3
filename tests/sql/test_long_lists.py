"""An IN list of hundreds of items is one node, and must mean what the same items mean in DuckDB."""

import contextlib
import sqlite3

import duckdb
import pytest

import plait
from plait.sql import syntax
from plait.sql.parameters import abridged, identifiers

COUNT = 600
NUMBERS = ", ".join(map(str, range(0, 3 * COUNT, 3)))
TEXTS = ", ".join(f"'it''s {n}'" for n in range(COUNT))
MARKS = ", ".join("?" * COUNT)
TABLE = "CREATE TABLE t (id BIGINT, name TEXT)"
ROWS = "INSERT INTO t VALUES (1, 'it''s 1'), (3, 'other'), (1500, 'it''s 300'), (1797, NULL), (NULL, 'it''s 599')"


@pytest.fixture
def connection(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "s.db")) as stored:
        stored.executescript(f"{TABLE}; {ROWS}")
    with plait.connect(sources={"s": f"sqlite:///{tmp_path / 's.db'}"}) as opened:
        yield opened


def _assert_as_in_duckdb(connection, sql, values=None):
    with duckdb.connect() as oracle:
        expected = oracle.execute(f"{TABLE}; {ROWS}").execute(sql, values)
        found = connection.execute(sql, values)
        assert [each[0] for each in found.description] == [each[0] for each in expected.description]
        assert sorted(found.fetchall(), key=repr) == sorted(expected.fetchall(), key=repr)


@pytest.mark.parametrize(
    "sql",
    [
        "FROM t WHERE id IN ({numbers})",
        "FROM t WHERE id NOT IN ({numbers})",
        "FROM t WHERE id NOT IN ({numbers}, NULL)",
        "FROM t WHERE id IN ({numbers}, 1.0, 99999999999999999999)",
        "FROM t WHERE id IN ({numbers}, id)",
        "FROM t WHERE name IN ({texts})",
        "FROM t WHERE reverse(reverse(name)) IN ({texts})",
        "FROM t WHERE 1500 IN ({numbers})",
        "SELECT id IN ({numbers}), count(*) FROM t GROUP BY id IN ({numbers})",
        "FROM t AS a JOIN t AS b USING (id) WHERE a.id IN ({numbers})",
    ],
)
def test_a_list_of_literals(connection, sql):
    _assert_as_in_duckdb(connection, sql.format(numbers=NUMBERS, texts=TEXTS))


@pytest.mark.parametrize("value", ["id", "id // 1"])
def test_a_list_of_parameters_gets_new_values_each_time(connection, value):
    for values in (range(COUNT), range(1400, 1400 + COUNT), [None, *range(1, COUNT)], [1.5, *range(1, COUNT)]):
        _assert_as_in_duckdb(connection, f"FROM t WHERE {value} IN ({MARKS}) OR name = ?", [*values, "other"])


def test_a_list_of_other_literals_does_not_reuse_the_plan(connection):
    for first in (0, 1000):
        _assert_as_in_duckdb(connection, f"FROM t WHERE id IN ({', '.join(map(str, range(first, first + COUNT)))})")


@pytest.mark.parametrize(
    ("sql", "values", "error", "words"),
    [
        (f"FROM t WHERE id IN ({MARKS})", [1], plait.ProgrammingError, f"takes {COUNT} parameters"),
        (f"FROM t WHERE id IN ({MARKS})", [*range(2, COUNT), object(), 1], plait.ProgrammingError, "object"),
        (f"FROM t WHERE id IN ({TEXTS})", None, plait.DataError, "it's"),
    ],
    ids=["too few values", "one value of no SQL type", "texts that are no numbers"],
)
def test_a_mistake_in_a_list_is_reported(connection, sql, values, error, words):
    with pytest.raises(error, match=words):
        connection.execute(sql, values).fetchall()


def test_walking_and_binding_do_not_grow_with_a_list():
    tree = syntax.parse(f"FROM t WHERE id IN ({NUMBERS}) OR id IN ({MARKS})")
    parameters = {name: int(name) for name in identifiers(tree)}
    assert len(parameters) == COUNT
    assert len(list(syntax.walk(tree))) < 20
    assert syntax.show(abridged(tree, parameters)).count(",") < 20
