import contextlib
import sqlite3

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.automap import automap_base

import plait
from tests.federations import write


@pytest.fixture(scope="module")
def engine(make_source, tmp_path_factory):
    shop = make_source(
        "postgresql",
        "CREATE SCHEMA old",
        "CREATE TABLE customer (id int PRIMARY KEY, name text NOT NULL, note text)",
        "CREATE TABLE old.batch (a int, b int, PRIMARY KEY (b, a), buyer int REFERENCES customer)",
        "CREATE TABLE orders (id int PRIMARY KEY, buyer int REFERENCES customer, a int, b int, "
        "FOREIGN KEY (b, a) REFERENCES old.batch)",
        "CREATE VIEW recent AS SELECT id FROM orders",
        "INSERT INTO customer VALUES (1, 'first'); INSERT INTO orders VALUES (5, 1)",
    )
    crm = make_source(
        "sqlite",
        "CREATE TABLE customer (id INTEGER PRIMARY KEY)",
        "CREATE TABLE gone (id INTEGER)",
        "CREATE VIEW broken AS SELECT * FROM gone",
        "DROP TABLE gone",
    )
    folder = tmp_path_factory.mktemp("reflection")
    (folder / "rates.csv").write_text("day,rate\n2020-01-01,1.5\n")
    file = write(
        folder,
        {"shop": shop, "crm": crm, "my files": "rates.csv"},
        views={"ids": "SELECT id FROM shop.orders"},
        tables={"everyone": {"fragments": [{"from": "crm.customer", "constants": {"origin": "crm"}}]}},
    )
    yield (engine := sa.create_engine(f"plait:///{file}"))
    engine.dispose()


@pytest.fixture(scope="module")
def inspector(engine):
    return sa.inspect(engine)


def test_sources_are_schemas(inspector):
    assert inspector.get_schema_names() == ["crm", "my files", "shop", "shop.old"]
    assert [inspector.has_schema(it) for it in ("SHOP", "shop.public", "shop.new", "old")] == [True, True, False, False]


@pytest.mark.parametrize(
    ("schema", "tables", "views"),
    [
        ("shop", ["customer", "orders"], ["recent"]),
        ("shop.public", ["customer", "orders"], ["recent"]),
        ("shop.old", ["batch"], []),
        ("crm", ["customer"], []),
        ("my files", ["rates"], []),
        ("nothing", [], []),
        (None, ["crm_customer", "everyone", "orders", "rates", "shop_customer"], ["ids", "recent"]),
    ],
)
def test_whatever_is_listed_can_be_reflected_and_read(engine, inspector, schema, tables, views):
    assert (inspector.get_table_names(schema), inspector.get_view_names(schema)) == (tables, views)
    (metadata := sa.MetaData()).reflect(engine, schema=schema, views=True)
    assert {table.name for table in metadata.tables.values() if table.schema == schema} == {*tables, *views}
    with engine.connect() as connection:
        for table in metadata.tables.values():
            assert list(connection.execute(table.select()).keys()) == table.c.keys()


def test_columns_have_types_and_nullability(inspector):
    def columns(*name):
        return [(it["name"], str(it["type"]), it["nullable"]) for it in inspector.get_columns(*name)]

    assert columns("customer", "shop") == [
        ("id", "INTEGER", False),
        ("name", "VARCHAR", False),
        ("note", "VARCHAR", True),
    ]
    assert columns("everyone") == [("id", "BIGINT", True), ("origin", "VARCHAR", True)]
    assert columns("ids") == [("id", "INTEGER", True)]
    assert inspector.get_view_definition("ids") == "SELECT id FROM shop.orders"


@pytest.mark.parametrize(
    ("schema", "buyer"),
    [("shop", ("shop", "customer")), ("shop.public", ("shop.public", "customer")), (None, (None, "shop_customer"))],
)
def test_a_key_refers_to_its_table_as_its_owner_was_named(inspector, schema, buyer):
    keys = inspector.get_foreign_keys("orders", schema)
    assert sorted(
        (it["constrained_columns"], (it["referred_schema"], it["referred_table"]), it["referred_columns"])
        for it in keys
    ) == [(["b", "a"], ("shop.old", "batch"), ["b", "a"]), (["buyer"], buyer, ["id"])]
    assert inspector.get_pk_constraint("batch", "shop.old")["constrained_columns"] == ["b", "a"]


def test_automap_finds_the_relationships(engine):
    (base := automap_base()).prepare(engine, schema="shop")
    with orm.Session(engine) as session:
        assert session.get(base.classes.orders, 5).customer.name == "first"


def test_a_missing_table_is_told_from_an_ambiguous_one(inspector):
    assert not any(inspector.has_table(*it) for it in [("batch",), ("batch", "shop"), ("ids", "shop"), ("x", "y")])
    with pytest.raises(sa.exc.NoSuchTableError):
        inspector.get_columns("order", "shop")
    with pytest.raises(sa.exc.ProgrammingError, match=r"Write crm\.customer or shop\.customer"):
        inspector.has_table("customer")


def test_it_sees_changes_and_outages(make_source):
    url = make_source("sqlite", "CREATE TABLE t (a INTEGER)", "CREATE TABLE u (a INTEGER)")
    engine = sa.create_engine("plait://", connect_args={"sources": {"db": url, "down": "sqlite:///nowhere.db"}})
    assert len(sa.inspect(engine).get_columns("t", "db")) == len(sa.inspect(engine).get_columns("u", "db")) == 1
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as writer:
        writer.execute("DROP TABLE u")
        assert not sa.inspect(engine).has_table("u", "db")
        assert sa.inspect(engine).has_table("t", "db")
        writer.execute("ALTER TABLE t ADD b TEXT")
        assert len(sa.inspect(engine).get_columns("t", "db")) == 2
    with pytest.warns(plait.Warning, match='"down"'):
        assert sa.inspect(engine).get_schema_names() == ["db", "down"]
    with pytest.raises(sa.exc.OperationalError, match='"down"'):
        sa.inspect(engine).has_table("t", "down")
    engine.dispose()


def test_every_type_is_reflected_and_can_be_cast_to():
    with plait.connect() as con, sa.create_engine("plait://", creator=lambda: con).connect() as connection:
        con.execute("CREATE TEMP TABLE every AS FROM test_all_types() WHERE bool IS NULL")
        assert sa.inspect(connection).get_temp_table_names() == ["every"]
        table = sa.Table("every", sa.MetaData(), autoload_with=connection)
        casts = connection.execute(sa.select(*(sa.cast(column, column.type) for column in table.c))).one()
        assert set(casts) == {None}
        names = ["dec_9_4", "timestamp_tz", "nested_int_array", "struct", "uint", "interval", "double"]
        assert [table.c[name].type.compile(connection.dialect) for name in names] == [
            "DECIMAL(9,4)",
            "TIMESTAMP WITH TIME ZONE",
            "INTEGER[][]",
            "STRUCT(a INTEGER, b VARCHAR)",
            "BIGINT",
            "INTERVAL",
            "DOUBLE",
        ]
