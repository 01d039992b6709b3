import pytest

import plait
from plait.catalog.users import User
from plait.driver.user_connection import UserConnection, users_of
from tests.federations import write

TABLES = ("CREATE SCHEMA sales", *(f"CREATE TABLE {it} (n int)" for it in ("a", "ab", '"x.y"', "sales.a")))


@pytest.fixture(scope="module")
def engine(make_source):
    with plait.Engine(sources={"shop": make_source("duckdb", *TABLES)}) as opened:
        yield opened


@pytest.mark.parametrize(
    ("pattern", "shown"),
    [
        ("shop.*", "shop.a shop.ab shop.sales.a shop.x.y"),
        ("SHOP.A", "shop.a"),
        ("shop.main.a", "shop.a"),
        ("shop.sales.*", "shop.sales.a"),
        ("sh*.a*", "shop.a shop.ab"),
        ("shop.*.a", "shop.a shop.sales.a"),
        ('shop."x.y"', "shop.x.y"),
        ("shop.a_", ""),
        ("a", ""),
    ],
)
def test_patterns(engine, pattern, shown):
    with UserConnection(engine, User("ana", tables=(pattern,))) as con:
        assert sorted(name for (name,) in con.execute("SHOW TABLES")) == shown.split()


def users(tmp_path, keys):
    with plait.Engine(write(tmp_path, {"shop": "shop.csv"}, views={"totals": "SELECT 1"}, users={"ana": keys})) as it:
        return users_of(it)


def test_users_are_read(tmp_path, monkeypatch):
    ana = users(tmp_path, {"password": "${ANA_PASSWORD}", "tables": ["shop.*", "totals"]})["ana"]
    with pytest.raises(plait.OperationalError, match='User "ana" needs the environment variable ANA_PASSWORD'):
        ana.secret()
    monkeypatch.setenv("ANA_PASSWORD", "")
    with pytest.raises(plait.OperationalError, match="is empty"):
        ana.secret()
    monkeypatch.setenv("ANA_PASSWORD", "hunter2")
    assert (ana.secret(), ana.tables) == ("hunter2", ("shop.*", "totals"))
    assert [users(tmp_path, keys)["ana"].tables for keys in ({}, {"tables": "*"}, {"tables": []})] == [None, None, ()]
    assert "hunter2" not in repr(User("ana", "hunter2"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("hunter2", "must be a table"),
        ({"password": 123456}, "must be a text"),
        ({"table": ["shop.*"]}, 'Did you mean "tables"'),
        ({"tables": ["shop..a"]}, "a name such as"),
        ({"tables": ["a.b.c.d"]}, "a name such as"),
        ({"tables": ["shpo.*"]}, 'no such source. Did you mean "shop"'),
        ({"tables": ["total"]}, 'Did you mean "totals"'),
        ({"tables": ["orders"]}, '"source.table"'),
    ],
)
def test_mistakes(tmp_path, keys, message):
    with pytest.raises(plait.ProgrammingError, match=message) as caught:
        users(tmp_path, keys)
    assert "hunter2" not in str(caught.value)
    assert "123456" not in str(caught.value)
