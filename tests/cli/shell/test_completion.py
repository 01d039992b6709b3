import contextlib
import random
from pathlib import Path

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import plait
from plait.cli.shell.completion import Completions
from plait.cli.shell.names import Names
from testbed.relay import Relay
from tests.execution.watching import eventually

ANNOTATION = """
tables.customer.columns = { id = "Customer.Id", name = "Customer.Name" }
[tables.orders.columns]
okey = "Order.Id"
total = { name = "Order.Total", description = "With tax" }
buyer = { name = "Order.Payer.Id", refers = "Customer" }
[metrics]
Takings = { value = "sum(Order.Total)", description = "All that was paid" }
"""
ORDERS = ["okey", "total", "buyer"]
CASES = [
    ("FROM s|", ["shop"]),
    ("SELECT 1 FROM ord|", ["orders", '"order items"']),
    ("FROM shop.|", ["customer", '"order items"', "orders", "old"]),
    ("FROM SHOP.old.|", ["bills"]),
    ('FROM shop."order i|', ['"order items"']),
    ("FROM orders JOIN cu|", ["customer"]),
    ("FROM orders o JOIN customer c ON true, bi|", ["big"]),
    ("DESCRIBE shop.c|", ["customer"]),
    ("SELECT o.| FROM shop.orders AS o", ORDERS),
    ("SELECT o.t|al, 1 FROM customer c, shop_orders o", ["total"]),
    ("SELECT orders.| FROM orders", ORDERS),
    ("SELECT o.| FROM o: shop.orders", ORDERS),
    ("SELECT shop.orders.t| FROM shop.orders", ["total"]),
    ("SELECT | FROM orders", [*ORDERS, "orders"]),
    ("FROM shop.old.bills b WHERE b.|", ["amount"]),
    ('SELECT i.| FROM "order items" i', ['"select"', '"unit price"']),
    ('SELECT i."u|" FROM "order items" i', ['"unit price"']),
    ("FROM orders JOIN customer c ON c.id = buy|", ["buyer"]),
    ("FROM (orders JOIN customer c ON true) WHERE c.n|", ["name"]),
    ("SELECT extract(year FROM tot|) FROM orders", ["total"]),
    ("FROM orders WHERE 1 IS DISTINCT FROM tot|", ["total"]),
    ("SELECT total AS worth FROM orders ORDER BY wor|", ["worth"]),
    ("FROM customer x WHERE EXISTS (FROM orders x WHERE x.|)", ORDERS),
    ("FROM orders o WHERE EXISTS (FROM customer WHERE id = o.|", ORDERS),
    ("SELECT x.id FROM customer x UNION SELECT x.| FROM orders x", ORDERS),
    ("FROM customer x; SELECT x.| FROM orders x; FROM customer x", ORDERS),
    ("SELECT q.| FROM (SELECT o.okey, sum(total) AS s, 1 + 1 FROM orders o) q", ["okey", "s"]),
    ("WITH w AS (SELECT *, 1 one FROM orders) SELECT w.| FROM w", ["one", *ORDERS]),
    ("WITH orders AS (FROM orders) SELECT orders.| FROM orders", ORDERS),
    ("WITH a AS (FROM orders), w(x, y) AS (SELECT 1, 2) FROM w WHERE w.|", ["x", "y"]),
    ("WITH recent AS (FROM orders) FROM rec|", ["recent"]),
    ("SELECT b.| FROM big b", ["okey", "doubled"]),
    ("SELECT k.| FROM kept k", ["answer"]),
    ("SELECT Cus|", ["Customer"]),
    ("SELECT Taki|", ["Takings"]),
    ("SELECT Order.|", ["Id", "Total", "Payer"]),
    ("SELECT 1 WHERE order.payer.|", ["Id", "Name"]),
    ("SELECT Customer.Order.T|", ["Total"]),
    ("SELECT 1 FROM shop:ord|", ["`order items`", "orders"]),
    ("SELECT g.| FROM g IN shop:orders", ORDERS),
    ("SELECT shop:customer.| FROM shop:customer", ["id", "name"]),
    ("sele|", ["select"]),
    ("FROM orders WHER|", ["WHERE"]),
    ("SELECT date_tru|", ["date_trunc"]),
    ("FROM orders WHERE 'tot|", []),
    ("FROM orders WHERE -- tot|", []),
    ("FROM orders WHERE /* tot| */", []),
    ("FROM nowhere.|", []),
    (".des|", ["describe"]),
    ("\\d shop.c|", ["customer"]),
    (".describe Cus|", ["customer", "Customer"]),
    (".format j|", ["jsonl", "json"]),
    (".detach |", ["shop"]),
    (".explain --analyze SELECT tot| FROM orders", ["total"]),
]


@pytest.fixture(scope="module")
def connection(make_source, tmp_path_factory):
    url = make_source(
        "duckdb",
        "CREATE TABLE customer (id INT PRIMARY KEY, name TEXT)",
        "CREATE TABLE orders (okey INT PRIMARY KEY, total INT, buyer INT)",
        'CREATE TABLE "order items" ("select" INT, "unit price" INT, "bell\a" INT)',
        "CREATE SCHEMA old; CREATE TABLE old.bills (amount INT)",
    )
    folder = tmp_path_factory.mktemp("completion")
    (folder / "shop.toml").write_text(ANNOTATION)
    (folder / "f.toml").write_text(
        f"sources.shop = {{ url = '{url}', annotations = 'shop.toml' }}\n"
        "views.big = 'SELECT okey, total * 2 AS doubled FROM orders'"
    )
    with plait.connect(folder / "f.toml") as connection:
        connection.execute("CREATE TEMP TABLE kept AS SELECT 42 AS answer")
        yield connection


@contextlib.contextmanager
def completing(connection):
    with contextlib.closing(Names(connection._runner, lambda: None)) as names:

        def offered(text):
            document = Document(text.replace("|", "", 1), text.index("|"))
            found = Completions(names).get_completions(document, CompleteEvent(completion_requested=True))
            return [each.text for each in found]

        yield offered


@pytest.fixture(scope="module")
def offered(connection):
    with completing(connection) as offered:
        # The functions take longest, and no case may pass only because they are missing.
        eventually(lambda: offered("SELECT date_tru|"))
        yield offered


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_what_is_offered(offered, text, expected):
    with contextlib.suppress(AssertionError):
        eventually(lambda: sorted(offered(text)) == sorted(expected), 5)
    assert sorted(offered(text)) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "shown"), [("SELECT Taki", "metric: All that was paid"), ("SELECT Order.To", "attribute: With tax")]
)
def test_a_description_stands_beside_its_name(connection, text, shown):
    with contextlib.closing(Names(connection._runner, lambda: None)) as names:
        (offer,) = Completions(names).get_completions(Document(text), CompleteEvent())
    assert offer.display_meta_text == shown


def test_files_are_offered_to_commands(offered):
    Path("report.sql").touch()
    assert offered(".read rep|") == ["ort.sql"]


def test_any_text_gets_plain_offers(offered):
    chance, texts = random.Random(1), [text.replace("|", "") for text, _ in CASES]
    for _ in range(300):
        text = chance.choice(texts)[: chance.randrange(60)] + chance.choice(texts)[chance.randrange(20) :]
        cursor = chance.randint(0, len(text))
        assert all(each.isprintable() for each in offered(f"{text[:cursor]}|{text[cursor:]}"))


def test_a_source_that_refuses_is_asked_once_until_a_refresh(make_source, postgresql):
    with Relay(postgresql.port) as relay:
        url = relay.url(make_source("postgresql")) + "_missing"
        with plait.connect(sources={"far": url}) as connection, completing(connection) as offered:
            offered("FROM far.|")
            eventually(lambda: relay.connections and not connection._runner.catalog.sources[0].pool.in_use)
            asked = relay.connections
            with pytest.raises(AssertionError):
                eventually(lambda: offered("FROM far.|") or relay.connections > asked, 0.3)
            connection.refresh()
            eventually(lambda: offered("FROM far.|") or relay.connections > asked)
