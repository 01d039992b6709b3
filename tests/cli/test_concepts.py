import csv
import tomllib
from pathlib import Path

import pytest

CRM = """scope = "Firm"
[tables.client.columns]
no = "Customer.Id"
tel = "Customer.Phone"
full_name = "Customer.Name"
"""
SHOP = """scope = "Firm"
tables.customers.columns = { id = "Customer.Id", phone = "Customer.Phone" }
tables.orders.columns = { o_orderkey = "Order.Id", o_total = "Order.Total" }
"""


@pytest.fixture(autouse=True)
def federation(empty_folder, make_source):
    crm = make_source(
        "sqlite",
        "CREATE TABLE client (no INTEGER PRIMARY KEY, tel TEXT, full_name TEXT)",
        "INSERT INTO client VALUES (1, '11', 'Ann'), (2, '22', 'Ann'), (3, NULL, 'Cy'), (4, '44', 'Di')",
    )
    shop = make_source(
        "sqlite",
        (
            "CREATE TABLE customers (id INTEGER PRIMARY KEY, phone TEXT, customer_name TEXT,"
            " sponsor_id INT REFERENCES customers)"
        ),
        "CREATE TABLE orders (o_orderkey INTEGER PRIMARY KEY, o_buyer INT REFERENCES customers, o_total INT)",
        "CREATE TABLE likes (a INT REFERENCES customers, b INT REFERENCES orders)",
        'CREATE TABLE "gift cards" (customer_id INT, "Face Value" INT)',
        "INSERT INTO customers VALUES (1, '11', 'A', NULL), (2, '20', 'B', 1), (3, '33', 'C', 1), (4, '40', 'D', 2)",
        "INSERT INTO orders VALUES (1, 2, 50)",
    )
    Path("crm.toml").write_text(CRM)
    Path("shop.toml").write_text(SHOP)
    sources = (
        f"[sources.{name}]\nurl = '{url}'\nannotations = '{name}.toml'\n"
        for name, url in (("shop", shop), ("crm", crm))
    )
    Path("federation.toml").write_text("".join(sources) + "[resolve]\n")


def test_concepts_lists_where_each_attribute_lives(run):
    assert run("concepts") == (
        0,
        "Customer.Id     crm.client.no, shop.customers.id\n"
        "Customer.Phone  crm.client.tel, shop.customers.phone\n"
        "Customer.Name   crm.client.full_name\n"
        "Order.Id        shop.orders.o_orderkey\n"
        "Order.Total     shop.orders.o_total\n",
        "",
    )


def test_the_line_that_conflicts_offers_chooses_the_other_value(run):
    def conflicts():
        return list(csv.reader(run("conflicts", "customer", "--format", "csv")[1].splitlines()))

    header, *rows = conflicts()
    assert header[:5] == ["key", "attribute", "crm", "shop", "winner"]
    assert [row[:5] for row in rows] == [
        ["2", "Customer.Phone", "22", "20", "22"],
        ["4", "Customer.Phone", "44", "40", "44"],
    ]
    base = Path("federation.toml").read_text()
    for row, winners in ((0, ["20", "44"]), (1, ["20", "40"]), (0, ["22", "40"])):
        Path("federation.toml").write_text(base + conflicts()[1 + row][5])
        assert [each[4] for each in conflicts()[1:]] == winners
    assert run("conflicts", "Order") == (0, "", "The sources do not disagree about any Order.\n")
    assert 'Did you mean "Order"?' in run("conflicts", "Ordr")[2]


def test_a_draft_reuses_the_federations_terms_and_works_as_it_is(run):
    Path("shop.toml").write_text("")
    status, draft, _ = run("annotate", "shop")
    assert (status, '# scope = "Firm"' in draft) == (0, True)
    assert {name: table["columns"] for name, table in tomllib.loads(draft)["tables"].items()} == {
        "customers": {
            "id": "Customer.Id",
            "phone": "Customer.Phone",
            "customer_name": "Customer.Name",
            "sponsor_id": {"name": "Customer.Sponsor.Id", "refers": "Customer"},
        },
        "gift cards": {"customer_id": "GiftCard.Customer.Id", "Face Value": "GiftCard.FaceValue"},
        "orders": {"o_orderkey": "Order.Id", "o_buyer": "Order.Customer.Id", "o_total": "Order.Total"},
    }
    Path("shop.toml").write_text(draft)
    assert run("query", "--format", "csv", "SELECT Order.Total, Customer.Sponsor.Name")[1].splitlines()[1:] == ["50,A"]


def test_a_draft_covers_one_schema(run, make_source):
    url = make_source("duckdb", "CREATE SCHEMA old", "CREATE TABLE old.bills (b_total INT, b_orderkey INT)")
    assert run("annotate", "-s", f"d={url}", "d")[2] == 'Error: There are no tables in "d". Name a schema: d.old.\n'
    drafted = tomllib.loads(run("annotate", "-s", f"d={url}", "d.old")[1])["tables"]["old"]["bills"]
    assert drafted == {"columns": {"b_total": "Bill.Total", "b_orderkey": "Bill.Order.Id"}}


def test_check_passes_sound_annotations(run):
    assert run("check") == (0, "crm: ok, 1 table\nshop: ok, 4 tables\nannotations: ok, 5 attributes\n", "")


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "remark"),
    [
        (
            "crm.toml",
            "tel =",
            "tele =",
            1,
            'names a column "tele", which crm.client does not have. Did you mean "tel"?',
        ),
        ("crm.toml", "client", "clients", 1, 'names a table "clients", which source "crm" does not have. Did you mean'),
        ("crm.toml", '"Customer.Phone"', '{ name = "Customer.Phone", value = "tel::INT" }', 1, "types that clash"),
        ("crm.toml", '"Customer.Phone"', '{ name = "Customer.Phone", value = "trim(fon)" }', 1, 'no column "fon"'),
        ("crm.toml", 'scope = "Firm"', 'tables.client.key = ["full_name"]', 1, "a key that is not unique: Ann repeats"),
        ("crm.toml", "Customer.Phone", "Customer.PhoneNumber", 0, '"Customer.PhoneNumber" in crm are nearly the same'),
        ("crm.toml", "Customer.", "Customers.", 0, '"Customer" in shop and "Customers" in crm are nearly the same'),
        ("crm.toml", '"Firm"', '"firm"', 0, "differ, so their keys do not join"),
        ("crm.toml", "Customer.", "Person.", 0, "Nothing connects Person with Customer, Order."),
        ("crm.toml", "Customer.Phone", "Customer.Order.Id", 1, "Customer.Order.Id has types that clash"),
        ("crm.toml", '"Customer.Name"', '{ name = "Customer.Last.Id", refers = "Ordr" }', 0, 'no source holds "Ordr"'),
        ("federation.toml", "[resolve]", '[metrics]\nSales = "sum(Order.Totl)"', 1, "Order.Totl"),
        ("federation.toml", "[resolve]", '[paths]\n"Order.Customer" = "Payer"', 1, "Payer"),
        ("federation.toml", "[resolve]", '[resolve]\n"Customer.Phone".prefer = ["shpo"]', 0, 'Did you mean "shop"?'),
    ],
)
def test_check_reports(run, file, old, new, status, remark):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    found = run("check")
    assert found[0] == status
    assert remark in found[2]


def test_check_holds_the_terms_against_a_vocabulary(run):
    Path("terms.txt").write_text("# agreed\nCustomer.Id\ncustomer.name\nCustomer.Telephone\nOrder.*\n")
    status, _, complaint = run("check", "--vocabulary", "terms.txt")
    assert (status, complaint.count("Error")) == (1, 1)
    assert complaint.endswith('shop.toml is not in the vocabulary. Did you mean "Customer.Telephone"?\n')


def test_check_puts_first_what_will_fail_a_query(run):
    Path("crm.toml").write_text(CRM.replace("Customer.", "Person.").replace("Firm", "firm"))
    status, summary, remarks = run("check")
    assert (status, summary.splitlines()[0]) == (0, "annotations: some queries will fail")
    assert [each.split()[1] for each in remarks.splitlines()] == ["Nothing", "The"]
    Path("shop.toml").write_text(SHOP.replace("o_total", "gone"))
    status, summary, remarks = run("check")
    assert (status, summary.splitlines()[0], remarks[:6]) == (1, "annotations: failed", "Error:")


def test_concepts_shows_descriptions_and_metrics(run):
    described = '{ name = "Customer.Phone", description = "With its\\ncode" }'
    about = 'tables.client.description = "Who buys"\n'
    Path("crm.toml").write_text(about + CRM.replace('"Customer.Phone"', described))
    with Path("federation.toml").open("a") as file:
        file.write('[metrics]\nSales = { value = "sum(Order.Total)", description = "Before tax" }\n')
    lines = run("concepts")[1].splitlines()
    assert [each for each in lines if "--" in each] == [
        "Customer        -- Who buys",
        "Customer.Phone  crm.client.tel, shop.customers.phone  -- With its code",
        "Sales           = sum(Order.Total)  -- Before tax",
    ]
