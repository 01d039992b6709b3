from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from testbed.relay import Relay
from testbed.servers import free_port
from tests.execution.watching import eventually

VIEWS = """[views]
everyone = "FROM shop.customer UNION ALL FROM crm.customer"
notes = "SELECT 'view of ' || v AS v FROM crm.notes"
nested = "FROM notes"
broken = "FROM shop.nothing"
circular = "FROM circular"
"""


def _tables(*names):
    return [f"CREATE TABLE {name} AS SELECT CAST('{name}' AS char(20)) AS v" for name in names]


@pytest.fixture(scope="module")
def sources(make_source):
    shop = _tables("orders", "customer", "sales.orders", "sales.leads", '"Twin"', '"TWIN"', '"Odd.name"')
    return {
        "shop": make_source("postgresql", "CREATE SCHEMA sales", *shop),
        "crm": make_source("mariadb", *_tables("customer", "notes", "Calls")),
    }


@pytest.fixture(scope="module")
def con(sources, tmp_path_factory):
    file = tmp_path_factory.mktemp("lookup") / "federation.toml"
    file.write_text(VIEWS)
    with plait.connect(file, sources=sources) as connection:
        yield connection


@pytest.mark.parametrize(
    ("name", "found"),
    [
        *((name, "orders") for name in ("orders", "shop.orders", "shop.public.orders", "shop_orders", "SHOP.Orders")),
        ("shop.sales.orders", "sales.orders"),
        ("calls", "Calls"),
        ("Crm_calls", "Calls"),
        ('shop."Twin"', '"Twin"'),
        ("TWIN", '"TWIN"'),
        ('"Odd.name"', '"Odd.name"'),
        ("notes", "view of notes"),
        ("Nested", "view of notes"),
        ("crm.notes", "notes"),
        ("(WITH orders AS (SELECT 'own') FROM orders)", "own"),
        ("(SELECT DISTINCT v FROM everyone)", "customer"),
    ],
)
def test_every_form_of_a_name(con, name, found):
    assert con.execute(f"FROM {name}").fetchall() == [(found,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM customer", '"customer" is in two sources. Write crm.customer or shop.customer.'),
        ("FROM twin", '"twin" is ambiguous. Write shop."TWIN" or shop."Twin".'),
        ("FROM leads", 'There is no table "leads". Write shop.sales.leads.'),
        ("FROM shop.leads", 'There is no table "shop.leads". Write shop.sales.leads.'),
        ("FROM ordres", 'There is no table "ordres". Did you mean "shop.orders"?'),
        ("FROM shop.ordres", 'There is no table "shop.ordres". Did you mean "shop.orders"?'),
        ("FROM everyon", 'There is no table "everyon". Did you mean "everyone"?'),
        ("FROM shpo.orders", 'There is no source "shpo". Did you mean "shop"?'),
        ("SELECT vv FROM orders", 'There is no column "vv". Did you mean "v"?'),
    ],
)
def test_a_mistake_is_one_sentence_with_the_way_out(con, query, message):
    with pytest.raises(plait.ProgrammingError) as failure:
        con.execute(query)
    assert str(failure.value) == message


@pytest.mark.parametrize(("view", "message"), [("broken", 'no table "shop.nothing"'), ("circular", "circular")])
def test_a_faulty_view_fails_only_when_it_is_used(con, view, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        con.execute(f"FROM {view}")


def test_a_down_source_stops_only_the_queries_that_need_it(sources):
    down = f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/db"
    with plait.connect(sources={**sources, "down": down, "unset": "mysql://${PLAIT_UNSET}@127.0.0.1/db"}) as con:
        assert con.execute("FROM shop.orders, crm_calls").fetchall() == [("orders", "Calls")]
        for query, message in (("FROM down.t", "Cannot connect"), ("FROM orders", "as in shop.orders")):
            with pytest.raises(plait.OperationalError, match=message) as failure:
                con.execute(query)
            assert (failure.value.source, "hunter2" in str(failure.value)) == ("down", False)


def test_sources_are_reached_only_when_needed_and_then_at_once(sources, postgresql, mariadb):
    with Relay(postgresql.port) as shop, Relay(mariadb.port) as crm, Relay(mariadb.port) as unused:
        urls = {"shop": shop.url(sources["shop"]), "crm": crm.url(sources["crm"]), "unused": unused.url(sources["crm"])}
        with plait.connect(sources=urls) as con, ThreadPoolExecutor() as threads:
            con.execute("SELECT 1")
            assert (shop.connections, crm.connections) == (0, 0)
            for relay in (shop, crm):
                relay.stall()
            running = threads.submit(con.execute, "FROM shop.orders, crm.calls")
            eventually(lambda: shop.connections and crm.connections, seconds=8)
            for relay in (shop, crm):
                relay.resume()
            assert (running.result().fetchall(), unused.connections) == ([("orders", "Calls")], 0)


def test_a_lost_idle_connection_is_replaced(sources, postgresql):
    with Relay(postgresql.port) as relay, plait.connect(sources={"shop": relay.url(sources["shop"])}) as con:
        before = con.execute("FROM orders").fetchall()
        relay.cut()
        assert con.execute("FROM orders").fetchall() == before
