"""The generic tier through SQLAlchemy, on a real database that has no wrapper of its own."""

import datetime
from decimal import Decimal

import pytest

import plait
from plait.algebra.tables import ForeignKey
from tests.sources.reading import describe

SLOW = {"megabytes_per_second": 0.01}


@pytest.fixture(scope="module")
def shop(make_firebird):
    return make_firebird(
        """CREATE TABLE item (id SMALLINT NOT NULL PRIMARY KEY, code CHAR(5), price NUMERIC(9, 2), weight FLOAT,
           seen TIMESTAMP, opens TIME, notes BLOB SUB_TYPE TEXT, photo BLOB, "Odd ""Name" INTEGER)""",
        "CREATE TABLE sale (id INTEGER NOT NULL PRIMARY KEY, item SMALLINT REFERENCES item (id), sold DATE)",
        "CREATE VIEW cheap AS SELECT id FROM item WHERE price < 2",
        "INSERT INTO item VALUES (1, 'k', 1.5, 0.5, '2024-02-29 10:00:00.0001', '09:30', 'é', x'00ff', 7)",
        """INSERT INTO item (id, code, price, notes)
           VALUES (2, 'K', 20, rpad(CAST('x' AS BLOB SUB_TYPE TEXT), 99999, 'x'))""",
        """EXECUTE BLOCK AS DECLARE n INTEGER = 0; BEGIN WHILE (n < 2000) DO BEGIN
           INSERT INTO sale VALUES (:n, 1 + mod(:n, 2), DATE '2024-01-01' + :n); n = n + 1; END END""",
    )


def fetched(cursor):
    return cursor.fetchall(), [step.rows for step in cursor.report.steps if step.source == "s"]


def test_each_type_keeps_its_values(connect, shop):
    moment = datetime.datetime(2024, 2, 29, 10, 0, 0, 100)
    connection = connect(shop)
    assert connection.execute("FROM item WHERE id = 1").fetchall() == [
        (1, "k", Decimal("1.50"), 0.5, moment, datetime.time(9, 30), "é", b"\0\xff", 7)
    ]
    assert connection.execute("SELECT length(notes) FROM item WHERE id = 2").fetchall() == [(99_999,)]
    assert connection.execute("FROM cheap").fetchall() == [(1,)]


def test_keys_are_described(open_session, shop):
    item, sale = (describe(open_session(shop), name) for name in ("item", "sale"))
    assert (item.primary_key, sale.foreign_keys) == (("id",), (ForeignKey(("item",), item.name, ("id",)),))


def test_numbers_dates_and_texts_are_filtered_there(connect, shop):
    def ask(query):
        return fetched(connect(shop).execute(query))

    assert ask("SELECT id FROM sale WHERE sold < '2024-01-04' AND id > 0.5") == ([(1,), (2,)], [2])
    assert ask("SELECT id FROM item WHERE price = 1.5 AND id < 100000") == ([(1,)], [1])
    assert ask("SELECT id FROM item WHERE seen < '2024-02-29 10:00:00.00015'") == ([(1,)], [1])
    assert ask("SELECT id FROM item WHERE code = 'k'") == ([(1,)], [1])


@pytest.mark.parametrize(("keys", "rows"), [([7, 1500, 2**40], 2), ([n for n in range(2000) if n % 9 > 1], 1554)])
def test_keys_are_sent_in_lists_of_the_length_that_it_takes(connect, shop, keys, rows):
    query = "SELECT id, sold FROM sale WHERE id = ANY (?) ORDER BY id"
    found, sent = fetched(connect(shop, "cost", cost=SLOW).execute(query, [keys]))
    assert ([row[0] for row in found], sent) == ([key for key in keys if key < 2000], [rows])


def test_overrides_convert_and_never_round(connect, shop):
    assert connect(shop, types={"item.price": "VARCHAR"}).execute("SELECT min(price) FROM item").fetchall() == [
        ("1.50",)
    ]
    with pytest.raises(plait.DataError, match=r"s\.item\.price .*1\.50.*types = "):
        connect(shop, types={"item.price": "INTEGER"}).execute("SELECT price FROM item").fetchall()


def test_a_database_that_cannot_be_opened_is_named(connect, shop):
    with pytest.raises(plait.OperationalError, match=r'Cannot connect to source "s".*absent') as caught:
        connect(shop.replace("SYSDBA", "SYSDBA:hunter2").replace("?", ".absent?")).execute("FROM s.item")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("oracle+cx_oracle://", "needs a driver that is missing: .*cx_Oracle"),
        ("teradata://", "its dialect for SQLAlchemy"),
    ],
)
def test_a_missing_driver_or_dialect_is_named(connect, url, words):
    with pytest.raises(plait.ProgrammingError, match=words):
        connect(f"{url}reader@127.0.0.1:1/shop").execute("FROM s.t")
