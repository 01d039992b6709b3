"""The catalog as tables."""

import sqlite3
from contextlib import closing

import pytest

import plait
from tests.federations import fragment, write

SHOP = (
    "CREATE SCHEMA sales",
    "CREATE TABLE customer (id int PRIMARY KEY, email varchar(40) NOT NULL, credit decimal(8, 2))",
    "CREATE TABLE sales.line (a int, b int, buyer int REFERENCES customer, PRIMARY KEY (a, b))",
    "CREATE TABLE note (x int, y int, FOREIGN KEY (x, y) REFERENCES sales.line (b, a))",
    "CREATE VIEW rich AS SELECT id FROM customer WHERE credit > 100",
    "COMMENT ON TABLE customer IS 'Who buys'",
    "COMMENT ON COLUMN customer.email IS 'In lower case'",
)
ANNOTATION = """
[tables.contact]
description = "Whom to call"
columns = { id = "Contact.Id", email = { name = "Contact.Email", description = "At work" } }
"""
CRM = "CREATE TABLE contact (id int PRIMARY KEY, email text)"


@pytest.fixture(scope="module")
def file(make_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    (folder / "crm.toml").write_text(ANNOTATION)
    (folder / "files").mkdir()
    (folder / "files" / "leads.csv").write_text("name,email\na,b\n")
    sources = {
        "shop": make_source("postgresql", *SHOP),
        "crm": {"url": make_source("sqlite", CRM, "INSERT INTO contact VALUES (1, 'note')"), "annotations": "crm.toml"},
        "files": "files",
    }
    views = {"mails": "SELECT email FROM crm.contact", "all_columns": "FROM information_schema.columns"}
    return write(folder, sources, views=views, tables={"everyone": {"fragments": [fragment("crm.contact")]}})


@pytest.fixture(scope="module")
def con(file):
    with plait.connect(file) as opened:
        yield opened


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT schema_name FROM {}.schemata", ["crm", "files", "public", "shop", "shop.sales"]),
        (
            "SELECT table_schema, table_name FROM {}.columns WHERE column_name = 'email'",
            ["crm contact", "files leads", "public everyone", "public mails", "shop customer"],
        ),
        (
            "SELECT table_name, table_type, table_comment FROM {}.tables WHERE table_schema IN ('shop', 'crm')",
            [
                "contact BASE TABLE Whom to call",
                "customer BASE TABLE Who buys",
                "note BASE TABLE None",
                "rich VIEW None",
            ],
        ),
        (
            "SELECT ordinal_position, is_nullable, data_type, numeric_precision, numeric_scale, column_comment "
            "FROM plait.{}.columns WHERE table_name = 'customer'",
            ["1 NO INTEGER 32 0 None", "2 NO VARCHAR None None In lower case", "3 YES DECIMAL(8,2) 8 2 None"],
        ),
        ("SELECT column_comment FROM {}.columns WHERE table_name = 'contact'", ["At work", "None"]),
        (
            "SELECT table_name, view_definition LIKE '%credit%' OR view_definition LIKE '%crm.contact' FROM {}.views",
            ["all_columns False", "mails True", "rich True"],
        ),
        (
            "SELECT constraint_name, constraint_type FROM {}.table_constraints WHERE table_schema = 'shop.sales'",
            ["line_buyer_fkey FOREIGN KEY", "line_pkey PRIMARY KEY"],
        ),
        (
            "SELECT f.column_name, p.table_schema, p.table_name, p.column_name FROM {0}.key_column_usage f "
            "JOIN {0}.referential_constraints r USING (constraint_schema, constraint_name) "
            "JOIN {0}.key_column_usage p ON p.constraint_schema = r.unique_constraint_schema "
            "AND p.constraint_name = r.unique_constraint_name AND p.ordinal_position = f.position_in_unique_constraint",
            ["buyer shop customer id", "x shop.sales line b", "y shop.sales line a"],
        ),
        (
            "SELECT constraint_name FROM {}.constraint_column_usage "
            "WHERE table_schema = 'shop' AND table_name = 'customer'",
            ["customer_pkey", "line_buyer_fkey"],
        ),
        ("SELECT table_schema FROM crm.contact JOIN {}.tables ON email = table_name", ["shop"]),
        ("SELECT count(*) FROM all_columns WHERE table_name = 'note'", ["2"]),
        ("SELECT {0}.tables.table_name FROM {0}.tables WHERE table_schema = 'files'", ["leads"]),
        (
            "SELECT s.schema_name, t.table_name FROM {0}.schemata s LEFT JOIN {0}.tables t "
            "ON t.table_schema = s.schema_name AND s.schema_name = 'crm' WHERE s.schema_name < 'g'",
            ["crm contact", "files None"],
        ),
        ("SELECT count(*) FROM {}.tables WHERE table_schema = 'crm' OR table_name = 'leads'", ["2"]),
        (
            'SELECT count(*), count("shop.sales".line.a), count(c.id) FROM "shop.sales".line, plait.shop.customer c',
            ["0 0 0"],
        ),
        ("SELECT public.mails.email FROM public.mails", ["note"]),
    ],
    ids=range(16),
)
def test_the_catalog_is_queried_like_tables(con, sql, rows):
    assert sorted(" ".join(map(str, row)) for row in con.execute(sql.format("information_schema"))) == rows


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("FROM {}.columns WHERE table_schema = 'crm'", None),
        ("FROM {}.tables t WHERE t.table_schema IN (?, 'nothing') AND table_type <> 'VIEW'", ["crm"]),
        (
            "FROM {0}.tables t JOIN {0}.columns c ON c.table_schema = t.table_schema WHERE t.table_schema LIKE 'crm'",
            None,
        ),
        ("FROM {0}.tables t JOIN {0}.columns c USING (table_schema) WHERE t.table_schema = 'crm'", None),
        ("FROM {}.schemata WHERE schema_name = 'crm'", None),
    ],
)
def test_a_condition_on_the_schema_contacts_only_that_source(file, sql, parameters):
    with plait.connect(file) as con:
        assert con.execute(sql.format("information_schema"), parameters).fetchall()
        assert [source.name for source in con._runner.catalog.sources if source.is_listed] == ["crm"]


def test_a_source_that_is_down_and_a_bad_file_give_warnings(make_source, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "good.csv").write_text("n\n1\n")
    (tmp_path / "files" / "bad.parquet").write_text("no Parquet")
    sources = {"crm": make_source("sqlite", CRM), "gone": "sqlite:///gone.db", "files": "files"}
    with plait.connect(write(tmp_path, sources, views={"lost": "FROM gone.t"})) as con:
        with pytest.warns(plait.Warning) as told:
            found = con.execute("SELECT DISTINCT table_name FROM information_schema.columns ORDER BY 1").fetchall()
        assert found == [("contact",), ("good",)]
        assert [any(word in str(it.message) for it in told) for word in ("gone", "bad", "lost")] == [True] * 3


def test_a_listing_is_current_and_leaves_plans_alone(make_source):
    url = make_source("sqlite", CRM)
    listing, query = "SELECT table_name, column_name FROM information_schema.columns", "FROM crm.contact WHERE id = 1"
    with plait.connect(sources={"crm": url}) as con:
        con.execute(query)
        assert len(con.execute(listing).fetchall()) == 2
        assert con.execute(query).report.reused_plan
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as direct:
            direct.executescript("ALTER TABLE contact ADD phone text; CREATE TABLE new (n int)")
        assert con.execute(listing).fetchall()[2:] == [("contact", "phone"), ("new", "n")]


def test_temporary_tables_and_views_are_listed(file):
    with plait.connect(file) as con:
        con.execute("CREATE TEMP TABLE t AS SELECT 1 AS n")
        con.execute("CREATE TEMP VIEW v AS FROM t")
        sql = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'temp'"
        assert con.execute(sql).fetchall() == [("t", "LOCAL TEMPORARY"), ("v", "VIEW")]


def test_an_unknown_table_of_the_catalog(con):
    with pytest.raises(plait.ProgrammingError, match='Did you mean "columns"'):
        con.execute("FROM information_schema.colums")
