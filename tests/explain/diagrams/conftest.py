import pytest

import plait
from tests.federations import write


@pytest.fixture(scope="package")
def federation(make_source, tmp_path_factory):
    shop = make_source(
        "duckdb",
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, total DECIMAL(9, 2))",
        "INSERT INTO orders SELECT range, range % 1000, range % 7 FROM range(5000)",
        'CREATE TABLE "<b>&" ("</text>\x01 {} 語" INTEGER)',
    )
    crm = make_source(
        "sqlite",
        "CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, city TEXT)",
        "INSERT INTO customer VALUES (1, 'a', 'Oslo'), (20, 'b', 'Oslo'), (300, 'c', 'Bergen')",
    )
    views = {"large": "SELECT id, total FROM shop.orders WHERE total > 5"}
    return write(tmp_path_factory.mktemp("stages"), {"shop": shop, "crm": crm}, views=views)


@pytest.fixture(scope="package")
def con(federation):
    with plait.connect(federation) as connection:
        yield connection
