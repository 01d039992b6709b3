"""`plait mcp`, through the SDK's own client over standard input and output."""

import json
import sys

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import plait
from plait import agents
from tests.federations import write

SHOP = (
    "CREATE TABLE customer (id int PRIMARY KEY, name text)",
    'CREATE TABLE "order" (id int PRIMARY KEY, customer int NOT NULL REFERENCES customer, total decimal(6, 2))',
    "CREATE TABLE secret (id int)",
    "CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(600)",
    "COMMENT ON COLUMN customer.name IS 'As on the invoice'",
    "INSERT INTO customer VALUES (1, 'Å')",
    'INSERT INTO "order" SELECT i, 1, 1.5 FROM generate_series(1, 5) i',
)
ANNOTATION = """
[tables.customer]
description = "Who buys"
columns = { id = "Customer.Id", name = "Customer.Name" }
[tables.order]
columns = { id = "Sale.Id", total = { name = "Sale.Total", description = "In euros" } }
[tables.secret]
columns = { id = "Secret.Id" }
[metrics]
Revenue = { value = "sum(Sale.Total)", description = "Before tax" }
Secrets = "count(Secret.Id)"
"""


@pytest.fixture(scope="module")
def file(make_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    (folder / "shop.toml").write_text(ANNOTATION)
    sources = {
        "shop": {"url": make_source("postgresql", *SHOP), "annotations": "shop.toml"},
        "gone": "sqlite:///gone.db",
    }
    users = {"ana": {"tables": ["shop.customer", "shop.order", "shop.slow", "gone.*", "names"]}}
    return write(folder, sources, views={"names": "SELECT name FROM shop.customer"}, users=users)


@pytest.fixture(scope="module")
def session(file):
    arguments = ["-m", "plait", "mcp", "-f", str(file), "--user", "ana", "--max-rows", "3"]
    client = Client(StdioServerParameters(command=sys.executable, args=arguments))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield portal, client


@pytest.fixture(scope="module")
def call(session):
    def called(tool, **arguments):
        """The answer, or the message of an error."""
        result = session[0].call(session[1].call_tool, tool, arguments)
        if result.is_error:
            return result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    return called


def test_the_tools_are_declared_read_only(session):
    tools = session[0].call(session[1].list_tools).tools
    assert {it.name: it.input_schema.get("required", []) for it in tools} == {
        "tables": [],
        "describe": ["table"],
        "concepts": [],
        "explain": ["sql"],
        "query": ["sql"],
    }
    assert all(it.annotations.read_only_hint and it.description for it in tools)


def test_each_listed_name_can_be_described_and_queried(call):
    listed = call("tables")
    names = [it["name"] for it in listed["tables"]]
    assert names == ["names", "shop.customer", 'shop."order"', "shop.slow"]
    assert listed["tables"][1]["description"] == "Who buys"
    assert listed["warnings"][0].startswith('Source "gone" is unavailable')
    for name in names[:3]:
        columns = call("query", sql=f"FROM {name}")["columns"]
        assert [it["name"] for it in call("describe", table=name)["columns"]] == [it["name"] for it in columns]
    assert call("tables", source="shop", containing="CUST") == {"tables": listed["tables"][1:2]}


def test_describe_gives_keys_and_descriptions(call):
    order = call("describe", table="shop.order")
    assert order["columns"][2] == {"name": "total", "type": "DECIMAL(6,2)", "nullable": True, "description": "In euros"}
    assert order["primary_key"] == ["id"]
    assert order["foreign_keys"] == [{"columns": ["customer"], "table": "shop.customer", "references": ["id"]}]
    assert call("describe", table="shop.customer")["columns"][1]["description"] == "As on the invoice"
    assert 'Did you mean "shop.customer"' in call("describe", table="shop.custmer")


def test_concepts_and_metrics_can_be_queried(call):
    found = call("concepts")
    assert [it["name"] for it in found["concepts"]] == ["Customer", "Sale"]
    assert {"name": "Sale.Total", "description": "In euros"} in found["concepts"][1]["attributes"]
    assert found["metrics"] == [{"name": "Revenue", "value": "sum(Sale.Total)", "description": "Before tax"}]
    assert call("query", sql="SELECT Customer.Name, Revenue")["rows"] == [["Å", "7.50"]]


def test_a_result_says_when_it_is_cut(call):
    whole, cut = (call("query", sql=f'SELECT id FROM shop."order" ORDER BY id LIMIT {n}') for n in (3, 4))
    assert (whole["rows"], whole["truncated"], "note" in whole) == (cut["rows"], False, False)
    assert cut["truncated"]
    assert "first 3 rows" in cut["note"]
    assert call("query", sql="FROM range(10000000000000)")["rows"] == [[0], [1], [2]]
    long = call("query", sql="SELECT repeat('x', 99999), range(9999)")
    assert [len(value) for value in long["rows"][0]] == [2005, 2005]
    assert "are cut" in long["note"]


def test_values_lose_nothing_in_json(call):
    sql = "SELECT 2::BIGINT << 60, 'nan'::DOUBLE, 0.5::DOUBLE, DATE '2020-01-02', '\\xFF'::BLOB, {'a': [1.10, NULL]}"
    assert call("query", sql=sql)["rows"] == [[str(2**61), "nan", 0.5, "2020-01-02", "\\xff", {"a": ["1.10", None]}]]
    times = ["1 month -1 day", "infinity", "2020-01-02 03:04:05.123456789", "2020-01-02 00:00:00+00"]
    sql = "SELECT INTERVAL '{}', DATE '{}', TIMESTAMP_NS '{}', TIMESTAMPTZ '{}'".format(*times)
    nested = "{'DATE': [INTERVAL 1 YEAR]}, (1, INTERVAL 1 YEAR), 0.00000001"
    assert call("query", sql=f"{sql}, {nested}")["rows"] == [
        [*times, {"DATE": ["1 year"]}, [1, "1 year"], "0.00000001"]
    ]
    assert call("query", sql="SELECT now() WHERE false")["rows"] == []


def test_explain_runs_nothing(call):
    assert "slow" in call("explain", sql="FROM shop.slow")["plan"]


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("query", {"sql": "FROM shop.secret"}, "There is no table"),
        ("describe", {"table": "shop.secret"}, "There is no table"),
        ("explain", {"sql": "FROM shop.secret"}, "There is no table"),
        ("query", {"sql": "DELETE FROM shop.customer"}, "only reads"),
        ("query", {"sql": "USE shop"}, "would not outlast this call"),
        ("query", {"sql": "SELEC 1"}, "Syntax error"),
        ("describe", {"table": ""}, "Name a table"),
        ("tables", {"source": "shp"}, 'Did you mean "shop"'),
    ],
)
def test_a_mistake_is_told_to_the_agent(call, tool, arguments, message):
    assert message in call(tool, **arguments)


def test_a_call_times_out(file):
    from plait.agents.server import mcp_server
    from plait.catalog.users import User

    with plait.Engine(file, timeout=0.2) as engine, start_blocking_portal() as portal:
        client = Client(mcp_server(engine, User("plait"), 3))
        with portal.wrap_async_context_manager(client):
            result = portal.call(client.call_tool, "query", {"sql": "FROM shop.slow"})
    assert result.is_error
    assert "timed out after 0.2 s" in result.content[0].text


def test_an_unknown_user_is_refused(file):
    with plait.Engine(file) as engine, pytest.raises(plait.ProgrammingError, match='Did you mean "ana"'):
        agents.serve(engine, "anna", 3)
