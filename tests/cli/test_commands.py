import io
import shlex
from pathlib import Path

import pytest


@pytest.fixture
def shop():
    Path("shops.csv").write_text("code,city\n007,Oslo\n7,Bergen\n")
    Path("federation.toml").write_text('[sources.chain]\nurl = "shops.csv"\n')


def test_the_federation_file_here_is_joined_with_named_sources(run, shop):
    Path("sales.jsonl").write_text('{"shop": "007", "total": 5}')
    query = "SELECT city, total FROM chain.shops JOIN till.sales ON shop = code"
    assert run("query", "-s", "till=sales.jsonl", "--format", "csv", query) == (0, "city,total\nOslo,5\n", "")


def test_the_query_may_come_from_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\ufeff-- note\nSELECT 'ö' AS s;\n".encode())))
    assert run("query", "--format", "csv") == (0, "s\nö\n", "")


@pytest.mark.parametrize(
    ("written", "value"),
    [("42", "42"), ("-1.50", "-1.50"), ("007", '"007"'), ("'42'", '"42"'), ("1e3", '"1e3"'), ("", '""')],
)
def test_a_parameter_is_a_number_only_if_written_as_one(run, written, value):
    assert run("query", "--format", "jsonl", "--param", written, "SELECT ? AS v") == (0, f'{{"v":{value}}}\n', "")


def test_a_text_parameter_takes_the_type_of_its_place(run):
    query = "SELECT DATE '2024-02-01' > ? AS later"
    assert run("query", "--format", "csv", "--param", "2024-01-31", query) == (0, "later\ntrue\n", "")


def test_a_flag_overrides_the_setting_in_the_file(run):
    Path("other.toml").write_text('[settings]\ntimezone = "Asia/Tokyo"')
    command = ("query", "-f", "other.toml", "--format", "csv", "SELECT TIMESTAMPTZ '2024-01-01 00:00Z' AS t")
    assert run(*command)[1] == "t\n2024-01-01 09:00:00+09\n"
    assert run(*command, "--timezone", "Europe/Oslo")[1] == "t\n2024-01-01 01:00:00+01\n"


def test_explain_reads_rows_only_to_analyze(run, shop):
    failing = "SELECT city::INTEGER FROM shops"
    status, plan, _ = run("explain", failing)
    assert (status, "chain" in plan) == (0, True)
    assert run("explain", "--analyze", failing)[0] == 1


def test_tables_and_check_go_on_past_a_broken_source(run, shop):
    assert run("tables") == (0, "chain.shops\n", "")
    assert run("check")[::2] == (0, "")
    for command in ("tables", "check"):
        status, output, complaint = run(command, "-s", "gone=gone.csv")
        assert (status, "chain" in output, complaint.count("\n")) == (1, True, 1)
        assert complaint.startswith('Error: Source "gone"')


def test_a_warning_goes_to_standard_error(run):
    Path("t.csv").write_text("v\n1\n2\nlost\n")
    status, output, complaint = run("query", "-s", "f=t.csv", "--format", "csv", "FROM t")
    assert (status, output) == (0, "v\n1\n2\nlost\n")
    assert complaint.startswith("Warning: f.t.v is read as text")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "Name a command"),
        ("qeury", 2, "invalid choice"),
        ("query ''", 2, "Give the query"),
        ("query --timeout soon 'SELECT 1'", 2, "number of seconds"),
        ("query -o out.xls 'SELECT 1'", 2, "must end in"),
        ("query -o out.csv --format jsonl 'SELECT 1'", 2, "does not go with"),
        ("explain -o plan.png 'SELECT 1'", 2, "must end in .svg"),
        ("explain --stage parsed 'SELECT 1'", 2, "name its file"),
        ("explain --stage initial --analyze -o plan.svg 'SELECT 1'", 2, "does not go with"),
        ("concepts -s a=a.csv -o schema.svg", 1, 'No source has "annotations"'),
        ("tables -s a=a.csv -s a=b.csv", 2, "twice"),
        ("tables -s mysql://me:hunter2@db/shop?ssl=true", 2, "a name and a URL"),
        ("tables mysql://me:hunter2@db/shop", 2, "Unrecognized"),
        ("tables -f mysql://me:hunter2@db/shop", 1, "A URL was given"),
        ("tables -f other.toml", 1, "other.toml does not exist"),
        ("check", 1, "no federation.toml"),
        ("query 'FROM orders'", 1, "no federation.toml"),
        ("query 'SELEC 1'", 1, "SELEC"),
        ("query -o nowhere/out.csv 'SELECT 1'", 1, "Cannot write nowhere/out.csv"),
    ],
)
def test_a_failure_is_one_line(run, command, status, message):
    ended, output, complaint = run(*shlex.split(command))
    assert (ended, output, complaint.count("\n")) == (status, "", 1)
    assert complaint.startswith("Error: ")
    assert message in complaint
    assert "hunter2" not in complaint


def test_the_demo_leaves_files_that_its_suggestions_query(run):
    status, output, complaint = run("demo", "my demo")
    assert (status, complaint, "Bergen" in output) == (0, "", True)
    assert '"Product.Price" = { prefer = ["stock"], overrides = [{ key = ["003"], source = "chain" }] }' in output
    for line in output.splitlines()[-4:-1]:
        words = shlex.split(line)
        assert run(*words[words.index("-f") - 1 :])[::2] == (0, "")


def test_the_demo_overwrites_nothing(run):
    run("demo")
    products = Path("plait-demo/products.csv")
    products.write_text(products.read_text().replace("coffee", "cocoa"))
    assert "cocoa" in run("demo")[1]
    Path("products.csv").write_text("mine")
    assert run("demo", ".")[0] == 1
    assert sorted(map(str, Path().iterdir())) == ["plait-demo", "products.csv"]
    assert Path("products.csv").read_text() == "mine"
