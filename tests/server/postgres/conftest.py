"""One federation of PostgreSQL, SQLite and a file, as several clients see it."""

import os

import pytest

from testbed import clients
from testbed.programs import Unavailable

SHOP = (
    "CREATE TABLE customer (id int PRIMARY KEY, name text NOT NULL, tags text[])",
    """CREATE TABLE orders (
        id int PRIMARY KEY, customer_id int REFERENCES customer, total numeric(9, 2), placed timestamptz
    )""",
    "CREATE TABLE lineitem (order_id int REFERENCES orders, part_id int, qty int, PRIMARY KEY (part_id, order_id))",
    "CREATE SCHEMA archive",
    "CREATE TABLE archive.orders (id bigint)",
    "COMMENT ON TABLE orders IS 'What customers bought'",
    "COMMENT ON COLUMN orders.total IS 'With tax'",
    "INSERT INTO customer VALUES (24, 'Customer_24', '{}'), (25, 'Customer_25', '{new}')",
    "INSERT INTO orders VALUES (1, 25, 10.50, '2024-01-05 12:00+00'), (2, 24, 4.25, '2024-02-05 12:00+00')",
    "INSERT INTO lineitem VALUES (1, 1, 3), (1, 2, 5), (2, 1, 7)",
)
STOCK = "CREATE TABLE Part (Id INTEGER PRIMARY KEY, Name TEXT)", "INSERT INTO Part VALUES (1, 'bolt'), (2, 'nut')"
FILES = {
    "federation.toml": """
        [sources.shop]
        url = "{shop}"
        annotations = "shop.toml"
        [sources.stock]
        url = "{stock}"
        annotations = "stock.toml"
        [sources.files]
        url = "files"
        [views]
        sales = "SELECT p.Name AS part, l.qty / 2 AS pairs FROM shop.lineitem l JOIN stock.Part p ON p.Id = l.part_id"
        [users.owner]
        password = "one"
        [users.guest]
        password = "two"
        tables = ["shop.orders"]
    """,
    "shop.toml": """
        scope = "Company"
        [tables.customer.columns]
        id = "Customer.Id"
        name = "Customer.Name"
        [tables.orders.columns]
        id = "Order.Id"
        customer_id = "Order.Customer.Id"
        [tables.lineitem.columns]
        order_id = "LineItem.Order.Id"
        part_id = "LineItem.Part.Id"
        qty = "LineItem.Quantity"
    """,
    "stock.toml": """
        scope = "Company"
        [tables.Part.columns]
        Id = "Part.Id"
        Name = "Part.Name"
    """,
    "files/targets.csv": "Month,Amount\n1,100\n",
}


@pytest.fixture(scope="module")
def company(serve, make_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("company")
    (folder / "files").mkdir()
    urls = {"shop": make_source("postgresql", *SHOP), "stock": make_source("sqlite", *STOCK)}
    for name, text in FILES.items():
        (folder / name).write_text(text.format(**urls))
    return serve(folder / "federation.toml")


@pytest.fixture(scope="module")
def client():
    def find(name):
        try:
            return clients.find(name)
        except Unavailable as error:
            return pytest.fail(str(error), pytrace=False) if os.environ.get("CI") else pytest.skip(str(error))

    return find
