"""The shell with a script on its standard input."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from plait.cli import demo


@pytest.fixture
def script(run, monkeypatch):
    def script(text, *flags):
        data = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return run("shell", *flags)

    return script


@pytest.fixture
def shop(make_source):
    url = make_source(
        "sqlite",
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL)",
        'CREATE TABLE "order items" (buyer INT REFERENCES customers)',
        "INSERT INTO customers VALUES (1, 'A;B')",
    )
    Path("shop.toml").write_text('tables.customers.columns = { id = "Customer.Id", name = "Customer.Name" }')
    Path("federation.toml").write_text(f"sources.shop = {{ url = '{url}', annotations = 'shop.toml' }}")


def test_a_script_runs_in_all_three_languages(script, shop):
    text = """\ufeff-- Saved on Windows; it's fine.\r
        CREATE TEMP TABLE t AS SELECT 'x;\r\n.quit' AS v; FROM t;\r
        /* A comment;
        .quit
        */
        .format jsonl\r
        DROP TABLE t; SELECT Customer.Name;
        SELECT id FROM shop:customers WHERE name = "A;B"
    """
    output = 'Count\n1\nv\n"x;\r\n.quit"\n{"Customer.Name":"A;B"}\n{"id":1}\n'
    assert script(text, "--format", "csv") == (0, output, "")


def test_the_route_of_each_concept_follows_the_result(script):
    file = demo.write(Path("demo"))
    said = script("SELECT Shop.City, sum(Sale.Quantity), count(Product.Code);", "-f", str(file))[2]
    assert said == "Shop is Sale.Shop and Product.Sale.Shop\n"


def test_each_statement_is_answered_before_the_next_is_read():
    command = [sys.executable, "-m", "plait", "shell", "--format", "jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        shell.stdin.write(b"SELECT 1 AS a;\n")
        assert shell.stdout.readline() == b'{"a":1}\n'
        shell.stdin.write(b".quit\nSELECT 2;\n")
        assert (shell.stdout.read(), shell.wait()) == (b"", 0)


def test_listing(script, shop):
    assert script(".sources\n.tables\n\\dt+ CUST\n.concepts *.n")[1].splitlines() == [
        "shop",
        "shop.customers",
        "shop.order items",
        "shop.customers",
        "Customer.Name  shop.customers.name",
    ]
    status, output, complaint = script(".tables cust\n.detach gone\n.refresh\n.tables cust", "-s", "gone=gone.csv")
    assert (status, output, complaint.count('Warning: Source "gone"')) == (0, "shop.customers\n" * 2, 1)


def test_describing(script, shop):
    columns = script(".describe customers")[1].splitlines()
    assert [line.split(None, 2) for line in columns[2:4]] == [
        ["id", "BIGINT", "primary key"],
        ["name", "VARCHAR", "not null"],
    ]
    assert "(buyer) refers to shop.main.customers (id)" in script('\\d shop."order items";')[1]
    assert script(".describe customer")[1].split()[::2] == ["Customer.Id", "Customer.Name"]
    assert script("CREATE TEMP TABLE t AS SELECT 1 AS one;\n.d t")[1].split()[-3:] == ["one", "INTEGER", "-"]


def test_explain_and_save_take_a_query_or_the_last(script, shop):
    assert "measured" not in (plan := script(".explain SELECT name\nFROM customers;")[1])
    assert script("EXPLAIN SELECT name\nFROM customers;")[1] == plan
    status, output, _ = script(".save 'a b.csv' SELECT name FROM customers;\n.explain --analyze\n.save b.jsonl")
    assert (status, "measured" in output) == (0, True)
    assert (Path("a b.csv").read_text(), Path("b.jsonl").read_text()) == ('name\n"A;B"\n', '{"name":"A;B"}\n')


def test_records_and_timing(script):
    _, output, complaint = script("\\x\nSELECT 1 AS a, NULL AS long;\n.timing on\n\\x\nSELECT 1 AS a;")
    assert output == "-- 1\na     1\nlong  NULL\na\n-\n1\n"
    assert (complaint.startswith("1 row in "), complaint.count("\n")) == (True, 1)


def test_help_names_what_the_manual_does(script):
    manual = (Path(__file__).parents[3] / "docs" / "shell.md").read_text()
    commands = [line.split()[0] for line in script("help")[1].splitlines() if line.startswith(".")]
    assert commands == [line[3:].split("`")[0].split()[0] for line in manual.splitlines() if line.startswith("| `.")]


def test_every_result_gets_its_warning(script):
    Path("t.csv").write_text("v\n1\n2\nlost\n")
    assert script("FROM t; FROM t;", "-s", "f=t.csv")[2].count("Warning: f.t.v is read as text") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n-- note\n  FROM\nnowhere;", 'Line 4 of standard input: There is no table "nowhere".'),
        (".timing off\n.tabels", 'Line 2 of standard input: There is no command ".tabels". Did you mean ".tables"?'),
        (b"\nSELECT\n'\xe6';", "Line 3 of standard input is not UTF-8 text."),
        ("SELECT 'open", "Line 1"),
        (".attach gone gone.csv", 'Source "gone"'),
        (".attach mysql://me:hunter2@db/shop", "Write: .attach NAME URL"),
        (".attach mysql://me:hunter2@db/shop shop", "not a URL"),
        (".detach mysql://me:hunter2@db/shop", "There is no source"),
        (".read mysql://me:hunter2@db/shop", "Cannot read"),
        (".describe mysql://me:hunter2@db/shop", "Name a table"),
        (".explain", "There is no earlier query."),
        (".explain --analyse SELECT 1;", "Unrecognized arguments: --analyse"),
        (".save out.xls SELECT 1;", "must end in .csv"),
        (".save nowhere/out.csv SELECT 1;", "Line 1 of standard input: Cannot write nowhere/out.csv"),
        (".format html", "takes table, records, csv, jsonl or json"),
        (".concepts", 'No source has "annotations"'),
        (".read self.sql", "more than 16 deep"),
    ],
)
def test_the_first_failure_ends_a_script(script, text, message):
    Path("self.sql").write_text(".read self.sql")
    status, output, complaint = script(text + (b"\nSELECT 1;" if isinstance(text, bytes) else "\nSELECT 1;"))
    assert (status, output, complaint.count("\n")) == (1, "", 1)
    assert message in complaint
    assert "hunter2" not in complaint
