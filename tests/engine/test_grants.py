"""A user sees and reads only their tables, by every route. All that is hidden has "secret" in its name or its value."""

import contextlib
import re
import socket

import pytest

import plait
from plait import errors
from plait.catalog.users import User
from plait.driver.user_connection import UserConnection, users_of
from plait.engine.information_schema import NAMES
from tests.federations import fragment, write

SHOP = (
    "CREATE SCHEMA secret_schema",
    "CREATE TABLE secret_schema.orders (id int)",
    "CREATE TABLE secret_buyer (id int PRIMARY KEY, secret_name text)",
    "CREATE TABLE orders (id int PRIMARY KEY, buyer int REFERENCES secret_buyer, item int, total int)",
    'CREATE TABLE "Orders" (secret_case int)',
    "CREATE VIEW buyers AS SELECT id FROM secret_buyer",
    "INSERT INTO secret_buyer VALUES (1, 'secret value')",
    "INSERT INTO orders VALUES (1, 1, 1, 10), (2, 1, 1, 20)",
)
STOCK = ("CREATE TABLE item (id int PRIMARY KEY, name text)", "INSERT INTO item VALUES (1, 'nail')")
HR = (
    "CREATE TABLE secret_staff (id int PRIMARY KEY, pay int)",
    "INSERT INTO secret_staff VALUES (1, 5), (2, 'secret pay')",
)
ANNOTATIONS = {
    "shop": """
[tables.orders.columns]
id = "Sale.Id"
total = "Sale.Total"
item = "Sale.Item.Id"
buyer = { name = "Sale.Payer.Id", refers = "SecretBuyer" }
[tables.secret_buyer]
description = "A secret description"
columns = { id = "SecretBuyer.Id", secret_name = "SecretBuyer.SecretName" }
[metrics]
SecretCount = "count(SecretBuyer.Id)"
""",
    "stock": '[tables.item]\ncolumns = { id = "Item.Id", name = "Item.Name" }',
    "secret_hr": '[tables.secret_staff]\ncolumns = { id = "SecretStaff.Id", pay = "SecretStaff.Pay" }',
}
GRANTED = ("shop.orders", "shop.buyers", "stock.*", "headcount", "pays", "items", "people", "broken", "buyer_ids")


@pytest.fixture(scope="module")
def file(make_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grants")
    urls = {"shop": make_source("postgresql", *SHOP), "stock": make_source("sqlite", *STOCK)}
    urls["secret_hr"] = make_source("sqlite", *HR)
    for name, text in ANNOTATIONS.items():
        (folder / f"{name}.toml").write_text(text)
    (folder / "local.csv").write_text("n\nsecret file\n")
    return write(
        folder,
        {name: {"url": url, "annotations": f"{name}.toml"} for name, url in urls.items()},
        settings={"local_files": True},
        views={
            "headcount": "SELECT count(*) AS n FROM secret_hr.secret_staff",
            "pays": "SELECT id, pay FROM secret_staff WHERE id > 0",
            "items": "SELECT name FROM item",
            "broken": "SELECT secret_column FROM secret_hr.secret_staff",
            "buyer_ids": "SELECT id FROM shop.secret_buyer",
            "secret_view": "FROM stock.item",
        },
        tables={
            "people": {"fragments": [fragment("secret_hr.secret_staff")]},
            "secret_fragments": {"fragments": [fragment("stock.item")]},
        },
        links={
            "shop.orders.product": {"on": "item", "to": "stock.item.id"},
            "shop.orders.secret_link": {"on": "buyer", "to": "secret_hr.secret_staff.id"},
        },
        metrics={
            "Takings": "sum(Sale.Total)",
            "SecretPay": "sum(SecretStaff.Pay)",
            "SecretShare": "Takings / SecretPay",
        },
        paths={"Sale.SecretStaff": "SecretBuyer.SecretStaff"},
        users={"ana": {"tables": list(GRANTED)}},
    )


@pytest.fixture(scope="module")
def engine(file):
    with plait.Engine(file) as opened:
        yield opened


@pytest.fixture
def told():
    return []


@pytest.fixture
def ana(engine, told):
    with UserConnection(engine, users_of(engine)["ana"], on_warning=told.append) as opened:
        yield opened


def said(con, sql):
    """All that a statement shows: its rows and names, or its error."""
    try:
        cursor = con.execute(sql)
        return f"{cursor.fetchall()} {cursor.description}"
    except plait.Error as error:
        return f"{type(error).__name__}: {error} ({error.source})"


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT sum(total), min(name) FROM orders JOIN stock.item i ON i.id = item", [(30, "nail")]),
        ("SELECT count(*) FROM shop.public.orders", [(2,)]),
        ("FROM headcount, items, shop.buyers", [(2, "nail", 1)]),
        ("SELECT count(id) FROM people", [(2,)]),
        ("SELECT min FROM (SUMMARIZE headcount)", [("2",)]),
        ("SELECT Item.Name, sum(Sale.Total)", [("nail", 30)]),
        ("SELECT DISTINCT Sale.Payer.Id", [(1,)]),
        ("SELECT Takings WHERE Sale.Id > 0", [(30,)]),
        ("SELECT o.product.name FROM o IN shop:orders WHERE o.id = 1", [("nail",)]),
        (
            "SELECT view_definition FROM information_schema.views WHERE view_definition NOT NULL",
            [("SELECT name FROM item",)],
        ),
    ],
)
def test_granted_tables_are_read_by_every_route(ana, sql, rows):
    assert ana.execute(sql).fetchall() == rows


@pytest.mark.parametrize(
    "sql",
    [
        "FROM shop.secret_buyer",
        "FROM secret_buyer",
        "FROM shop_secret_buyer",
        "FROM plait.shop.secret_buyer",
        "FROM shop.secret_schema.orders",
        'FROM "shop.secret_schema".orders',
        "FROM secret_hr.secret_staff",
        "FROM secret_view",
        "FROM public.secret_fragments",
        "SELECT (SELECT 1 FROM shop.secret_buyer) FROM headcount",
        "PIVOT shop.secret_buyer ON id",
        "SUMMARIZE shop.secret_buyer",
        "DESCRIBE shop.secret_buyer",
        "EXPLAIN FROM shop.secret_buyer",
        "SHOW TABLES FROM secret_hr",
        "SHOW TABLES FROM shop.secret_schema",
        "USE secret_hr",
        "USE shop.secret_schema",
        "CREATE TEMP TABLE t AS FROM secret_hr.secret_staff",
        "CREATE TEMP VIEW v AS FROM secret_hr.secret_staff",
        "SELECT SecretBuyer.Id",
        "SELECT Sale.Id, SecretStaff.Pay",
        "SELECT SecretPay",
        "FROM orders WHERE id IN (SELECT SecretStaff.Id)",
        "SELECT SecretShare",
        "SELECT SecretCount",
        "SELECT b.id FROM b IN shop:secret_buyer",
        "SELECT s.id FROM s IN secret_hr:secret_staff",
        "SELECT o.secret_link.pay FROM o IN shop:orders",
        "SELECT o.buyer.secret_name FROM o IN shop:orders",
    ],
)
def test_a_hidden_name_is_answered_like_one_that_does_not_exist(engine, ana, sql):
    with engine.connect() as owner, contextlib.suppress(plait.Error, plait.Warning):
        owner.execute(sql)  # What the owner has looked up and planned must not serve the user.
    answer, absent = said(ana, sql), said(ana, sql.replace("ecret", "ecrez"))
    assert re.match("ProgrammingError|UnknownTable|UnknownColumn|InvalidSyntax", answer)
    assert answer.replace("ecret", "ecrez") == absent


@pytest.mark.parametrize(
    "sql",
    [
        *(f"FROM information_schema.{name}" for name in NAMES),
        *(f"SHOW {what}" for what in ("TABLES", "ALL TABLES", "SCHEMAS", "DATABASES", "TABLES FROM shop")),
        *(f"{verb} {it}" for verb in ("DESCRIBE", "EXPLAIN FROM") for it in ("headcount", "pays", "people", "broken")),
        'FROM shop."Orders"',
        "FROM shop.sekret_buyer",
        "FROM sekret_staff",
        "FROM sekret_view",
        "FROM nowhere.orders",
        "SELECT SekretBuyer.Id",
        "SELECT SekretPay",
        "SELECT Sale.Payer.Name",
        "EXPLAIN SELECT Sale.Payer.Id, Item.Name",
        "SELECT o.sekret_link FROM o IN shop:orders",
        "SELECT sekret_name FROM headcount",
        "SELECT sekret_name AS sekret_name FROM buyer_ids",
        "SELECT b.sekret_name FROM buyer_ids b",
        "EXPLAIN ANALYZE FROM headcount",
        "FROM broken",
        "FROM pays",
        "FROM people",
    ],
)
def test_no_listing_plan_or_error_shows_what_is_hidden(ana, told, sql):
    # The second run may reuse a plan.
    assert "secret" not in f"{said(ana, sql)} {said(ana, sql)} {told}".lower()


def test_the_plan_of_a_view_is_shown_only_if_its_tables_are_granted(ana):
    assert "stock" in said(ana, "EXPLAIN FROM items")
    with pytest.raises(errors.NotAllowed, match='"headcount" reads tables that you may not read'):
        ana.explain("FROM items, headcount")


def test_the_name_of_a_summarized_view_does_not_mean_a_table_of_duckdb(ana):
    assert ana.execute("SUMMARIZE headcount").fetchone()[0] == "n"
    ana.execute("CREATE TEMP VIEW duckdb_columns AS SELECT 1 AS mine")
    with pytest.raises(errors.UnknownColumn):
        ana.execute("SUMMARIZE SELECT table_name FROM duckdb_columns")


def test_metrics_and_paths_over_hidden_concepts_are_hidden(ana):
    schema = ana._runner.catalog.concepts.schema
    assert (sorted(schema.concepts), list(schema.metrics), schema.paths) == (["item", "sale"], ["takings"], [])


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '{file}'",
        'FROM "{file}".local',
        "FROM read_csv('{file}')",
        "FROM query('FROM secret_view')",
        "FROM glob('{file}')",
        "SELECT getenv('HOME')",
        "SELECT current_setting('temp_directory')",
        "SELECT 'temp_directory'.current_setting()",
        "SELECT list_transform(['threads'], lambda x: main.CURRENT_SETTING(x))",
        "SELECT json_serialize_plan('FROM duckdb_settings()')",
        "SELECT current_query() FROM headcount",
        "SELECT stats(id) FROM pays",
        "FROM duckdb_settings()",
        "FROM duckdb_functions()",
        "FROM duckdb_tables",
        'SELECT "(SELECT max(setting) FROM pg_settings) || max"(1) OVER ()',
        """SELECT "current_setting('threads') || max"(1) OVER ()""",
        "FROM pragma_platform()",
        "CREATE TEMP VIEW v AS SELECT current_setting('threads')",
        "PIVOT (SELECT current_setting('threads') AS x) ON x",
    ],
)
def test_even_a_user_with_all_tables_reads_nothing_of_the_machine(engine, file, sql):
    local = file.parent / "local.csv"
    with engine.connect() as owner, UserConnection(engine, User("all")) as con:
        assert owner.execute(f"FROM '{local}'").fetchall() == [("secret file",)]
        with pytest.raises(plait.ProgrammingError):
            con.execute(sql.format(file=local))


def test_sessions_of_one_user_share_plans_and_no_temporary_table(engine, ana, told):
    with UserConnection(engine, users_of(engine)["ana"], on_warning=told.append) as other:
        ana.execute("SELECT total FROM shop.orders WHERE id = 1")
        cursor = other.execute("SELECT total FROM shop.orders WHERE id = 2")
        assert (cursor.fetchall(), cursor.report.reused_plan) == ([(20,)], True)
        ana.execute("CREATE TEMP TABLE secret_table AS SELECT 1")
        ana.execute("FROM secret_table")
        assert "no table" in said(other, "FROM secret_table")
        assert "secret" not in said(other, "FROM information_schema.tables") + said(other, "FROM sekret_table")


@pytest.mark.parametrize("on_unavailable", ["fail", "partial"])
@pytest.mark.parametrize(
    "tables", [None, ("down.*", "lost.*", "files.*", "up.*", "both", "spread"), ("both", "spread")]
)
def test_no_error_or_warning_gives_an_address(make_source, tmp_path, caplog, on_unavailable, tables):
    (folder := tmp_path / "secret folder").mkdir()
    (folder / "bad.parquet").write_text("no Parquet")
    (folder / "good.csv").write_text("n\n1\n")
    (tmp_path / "down.toml").write_text(ANNOTATIONS["stock"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        sources = {
            "down": {
                "url": f"postgresql://secret_login:secret_password@127.0.0.1:{port}/secret_db",
                "annotations": "down.toml",
            },
            "lost": f"sqlite:///{folder}/secret.db",
            "files": str(folder),
            "up": make_source("sqlite", *STOCK),
        }
        views = {"both": "SELECT id FROM up.item UNION ALL SELECT id FROM down.item"}
        spread = {"spread": {"fragments": [fragment("up.item"), fragment("down.item")]}}
        told = []
        with plait.Engine(
            write(tmp_path, sources, views=views, tables=spread), on_unavailable=on_unavailable
        ) as engine:
            con = UserConnection(engine, User("ana", tables=tables), on_warning=told.append)
            queries = "FROM down.t; FROM lost.t; FROM t; FROM files.bad; EXPLAIN FROM files.good; SELECT Item.Name; "
            queries += "SHOW TABLES; FROM information_schema.columns; EXPLAIN FROM spread; FROM spread; FROM both_"
            answers = [said(con, sql.replace("both_", '"both"')) for sql in queries.split("; ")]
    assert not re.search(f"secret|127.0.0.1|{port}", f"{answers} {told}")
    assert answers[-1].startswith("[(1,)]" if on_unavailable == "partial" else "Unreachable")
    if on_unavailable == "fail":
        assert str(port) in caplog.text


def test_a_partial_result_gives_no_rights(make_source, tmp_path):
    sources = {"down": "sqlite:///gone.db", "up": make_source("sqlite", *STOCK)}
    file = write(tmp_path, sources, views={"v": "SELECT id FROM up.item UNION ALL SELECT id FROM down.item"})
    with plait.Engine(file, on_unavailable="partial") as engine:
        con = UserConnection(engine, User("ana", tables=("v", "down.*")), on_warning=lambda _: None)
        for sql in ("FROM v, up.item", "SELECT id FROM up.item UNION ALL SELECT id FROM down.item"):
            assert 'no source "up"' in said(con, sql) or "unavailable" in said(con, sql)


def test_rules_for_an_object_in_several_sources_follow_the_grants(make_source, tmp_path):
    def source(name, row, more=""):
        columns = f'id = "Person.Id", name = "Person.Name"{more}'
        (tmp_path / f"{name}.toml").write_text(f"[tables.person]\ncolumns = {{ {columns} }}")
        tables = (
            "CREATE TABLE person (id int PRIMARY KEY, name text, seen int)",
            "CREATE TABLE secret_pair (a int, b int)",
        )
        rows = f"INSERT INTO person VALUES {row}", "INSERT INTO secret_pair VALUES (1, 2)"
        return {"url": make_source("sqlite", *tables, *rows), "annotations": f"{name}.toml"}

    sources = {"a": source("a", "(1, 'Al', 1)"), "b": source("b", "(2, 'Alan', 1)")}
    sources["secret_c"] = source("secret_c", "(3, 'secret', 1)", ', seen = "Person.SecretSeen"')
    identity = {"concept": "Person", "through": "a.secret_pair", "keys": {"a": ["a"], "b": ["b"]}}
    rule = {"latest": "Person.SecretSeen", "prefer": ["secret_c", "b"]}
    with plait.Engine(write(tmp_path, sources, identity=[identity], resolve={"Person.Name": rule})) as engine:
        alone, both, unpaired = (
            said(UserConnection(engine, User("ana", tables=tables)), "SELECT Person.Name")
            for tables in [("a.person",), ("a.*", "b.person"), ("a.person", "b.person")]
        )
    assert (alone[:9], both[:11]) == ("[('Al',)]", "[('Alan',)]")
    assert "not granted" in unpaired
    assert "secret" not in unpaired


def test_a_type_that_a_user_widens_keeps_the_tables_keys_for_others(make_source):
    tables = "CREATE TABLE secret (id int PRIMARY KEY)", "CREATE TABLE t (id int REFERENCES secret, x numeric)"
    rows = "INSERT INTO t SELECT NULL, 1 FROM generate_series(1, 30000)", "INSERT INTO t VALUES (NULL, 1e-25)"
    with plait.Engine(sources={"s": make_source("postgresql", *tables, *rows)}) as engine:
        UserConnection(engine, User("ana", tables=("s.t",))).execute("SELECT x FROM s.t").fetchall()
        owner = engine.connect()
        assert owner._runner.catalog.source("s").widenings
        assert len(owner.execute("FROM information_schema.referential_constraints").fetchall()) == 1
