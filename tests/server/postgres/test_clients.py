"""Real clients browse and query a federation."""

import asyncio
import contextlib
import decimal
import re
import subprocess
from pathlib import Path

import asyncpg
import pytest
import sqlalchemy as sa

TABLES = [
    *[("files", "targets"), ("public", "sales"), ("shop", "customer"), ("shop", "lineitem"), ("shop", "orders")],
    *[("shop.archive", "orders"), ("stock", "Part")],
]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def psql(company, client):
    def lines(*commands):
        printed = run(client("psql"), "-X", company.url_for("owner", "one"), *(f"--command={it}" for it in commands))
        return [re.sub(r" *\| *", "|", line.strip()) for line in printed.splitlines()]

    return lines


def test_psql_lists(psql):
    assert any(line.startswith("plait|owner|UTF8|") for line in psql(r"\l+"))
    assert psql(r"\dn")[3:9] == [*(f"{it}|owner" for it in sorted({it for it, _ in TABLES})), "(5 rows)"]
    assert psql(r"\dv")[3:5] == ["public|sales|view|owner", "(1 row)"]
    # Without a pattern, psql lists the tables that a plain name finds.
    assert [tuple(line.split("|")[:2]) for line in psql(r"\d")[3:-2]] == [it for it in TABLES if "." not in it[0]]
    assert psql(r'\dt "shop.archive".*')[3:5] == ["shop.archive|orders|table|owner", "(1 row)"]
    assert any(re.fullmatch(r"shop\|orders\|table\|.*\|What customers bought", line) for line in psql(r"\dt+"))
    assert "shop|orders_pkey|index|owner|orders" in psql(r"\di", r"\df", r"\du", r"\dT", r"\dx", r"\dp")


def test_psql_describes(psql):
    assert {
        "id|integer||not null||plain|||",
        "total|numeric(9,2)||||extended|||With tax",
        '"orders_pkey" PRIMARY KEY, btree (id)',
        '"orders_customer_id_fkey" FOREIGN KEY (customer_id) REFERENCES customer(id)',
        'TABLE "lineitem" CONSTRAINT "lineitem_order_id_fkey" FOREIGN KEY (order_id) REFERENCES orders(id)',
    } <= {*psql(r"\d+ shop.orders")}
    assert {"tags|text[]|||", "Name|text|||", "Amount|bigint|||"} <= {
        *psql(r"\d customer", r'\d "Part"', r"\d targets")
    }
    assert any(line.startswith("SELECT p.Name AS part") for line in psql(r"\d+ sales"))


def test_sqlalchemy_reflects(company):
    engine = sa.create_engine(company.url_for("owner", "one").replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
    with engine.connect() as connection:
        inspector, metadata = sa.inspect(connection), sa.MetaData()
        assert inspector.get_schema_names() == sorted({"information_schema", *(it for it, _ in TABLES)})
        assert inspector.get_view_names() == ["sales"]
        assert inspector.get_view_definition("sales").startswith("SELECT p.Name")
        assert inspector.has_table("Part", "stock") and not inspector.has_table("Part", "shop")
        metadata.reflect(connection, schema="shop")
        orders, customer = metadata.tables["shop.orders"], metadata.tables["shop.customer"]
        assert [(it.name, str(it.type), it.nullable, it.comment) for it in orders.c[:3]] == [
            ("id", "INTEGER", False, None),
            ("customer_id", "INTEGER", True, None),
            ("total", "NUMERIC(9, 2)", True, "With tax"),
        ]
        assert orders.comment == "What customers bought"
        assert metadata.tables["shop.lineitem"].primary_key.columns.keys() == ["part_id", "order_id"]
        assert inspector.get_foreign_keys("orders", "shop")[0]["referred_table"] == "customer"
        joined = customer.join(orders, orders.c.customer_id == customer.c.id)
        query = (
            sa.select(customer.c.tags, orders.c.total / 2).select_from(joined).where(customer.c.name.endswith("_25"))
        )
        assert connection.execute(query).all() == [(["new"], decimal.Decimal("5.25"))]
        archived = sa.Table("orders", metadata, schema="shop.archive", autoload_with=connection)
        assert connection.execute(archived.select()).all() == []


def test_asyncpg_looks_up_the_types_of_arrays(company):
    async def ask():
        connection = await asyncpg.connect(company.url_for("owner", "one"))
        try:
            return await connection.fetch("SELECT array_agg(id / $2) FROM orders WHERE id = ANY($1)", [2, 3], 2)
        finally:
            await connection.close()

    assert [dict(row) for row in asyncio.run(ask())] == [{"array_agg": [1]}]


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=1"])
def test_psqlodbc(company, client, options):
    driver = client("psqlodbc")
    import pyodbc

    address = f"Driver={driver};Server=127.0.0.1;Port={company.port};Database=plait;Uid=owner;Pwd=one;{options}"
    with contextlib.closing(pyodbc.connect(address)) as connection:
        cursor = connection.cursor()
        assert sorted((it.table_schem, it.table_name) for it in cursor.tables()) == TABLES
        assert [(it.column_name, it.type_name, it.column_size) for it in cursor.columns("orders", None, "shop")][
            :3
        ] == [
            ("id", "int4", 10),
            ("customer_id", "int4", 10),
            ("total", "numeric", 9),
        ]
        assert [it[3] for it in cursor.primaryKeys("lineitem", None, "shop")] == ["part_id", "order_id"]
        keys = cursor.foreignKeys(foreignTable="orders", foreignSchema="shop")
        assert [(it[2], it[3], it[7]) for it in keys] == [("customer", "id", "customer_id")]
        assert [it.column_name for it in cursor.statistics("lineitem", None, "shop")] == ["part_id", "order_id"]
        cursor.execute("SELECT {fn UCASE(part)}, pairs FROM sales WHERE pairs > ? ORDER BY 2", 2)
        assert [tuple(row) for row in cursor] == [("NUT", 2.5), ("BOLT", 3.5)]


def test_pgjdbc(company, client):
    program, url = Path(__file__).with_name("Browse.java"), f"jdbc:postgresql://127.0.0.1:{company.port}/plait"
    printed = run(client("jdk"), "-XX:TieredStopAtLevel=1", "-cp", client("pgjdbc"), program, url, "owner", "one")

    def rows(label):
        return [line.partition("|")[2] for line in printed.splitlines() if line.startswith(f"{label}|")]

    assert sorted(rows("concepts")) == ["bolt|3|Customer_25", "nut|5|Customer_25"]
    assert rows("product") + rows("names") + rows("catalogs") == ["PostgreSQL|15", "63|false", "plait"]
    assert "shop.archive" in rows("schemas")
    assert sorted(rows("tables")) == sorted(f"{s}|{t}|{'VIEW' if t == 'sales' else 'TABLE'}" for s, t in TABLES)
    assert rows("columns") == [
        "id|int4|10|0|NO",
        "customer_id|int4|10|0|YES",
        "total|numeric|9|2|YES",
        "placed|timestamptz|35|6|YES",
    ]
    assert rows("key") + rows("identifier") + rows("indexes") == ["id|1", "id", "orders_pkey|id"]
    assert rows("imported") + rows("exported") == ["customer_id|customer|id", "orders|customer_id"]
    assert rows("privileges") == ["SELECT"] and "SELECT" in rows("column privileges")
    assert {"int4", "_text", "numeric"} <= {*rows("types")}
    assert rows("prepared") == ["2|14.75"] * 6
