"""`pg_catalog` describes the federation, in the ways in which tools ask for it."""

import psycopg
import pytest

from plait.server.postgres.layout import TABLES
from testbed.servers import free_port

OWN_TABLES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname <> 'pg_catalog'"


@pytest.fixture
def session(company):
    with psycopg.connect(company.url_for("owner", "one"), autocommit=True) as connection:
        yield connection


def column(connection, sql):
    return [row[0] for row in connection.execute(sql)]


def test_each_table_has_the_columns_that_it_has_in_postgresql(session, postgresql):
    for name in TABLES:
        columns = [each.name for each in session.execute(f"SELECT * FROM pg_catalog.{name}").description]
        if postgresql.release[0] == 15:
            query = (
                f"SELECT attname FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attnum > 0 ORDER BY attnum"
            )
            assert columns == [row[0] for row in postgresql.execute(None, query)]


def test_types_have_the_numbers_and_functions_that_they_have_in_postgresql(session, postgresql):
    query = """
        SELECT t.oid::int, typname, typlen, typtype::text, typcategory::text, format_type(t.oid, NULL), p.proname,
            typinput::text
        FROM pg_type t JOIN pg_proc p ON p.oid = t.typreceive
    """
    rows = session.execute(query).fetchall()
    assert len(rows) > 50 and not {*rows} - {*postgresql.execute(None, query)}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 'orders'::regclass, 'shop.ORDERS'::regclass::oid = to_regclass('orders')", ("orders", True)),
        ("""SELECT '"shop.archive".orders'::regclass, to_regclass('stock.orders')""", ('"shop.archive".orders', None)),
        (
            "SELECT t FROM (SELECT conrelid::regclass AS t FROM pg_constraint WHERE conname = 'Part_pkey') x",
            ('"Part"',),
        ),
        (
            "SELECT confrelid::regclass, count(*) FROM pg_constraint WHERE confrelid::regclass = 'orders' GROUP BY 1",
            ("orders", 1),
        ),
        (
            "SELECT indkey, indkey[0], array_lower(indkey, 1) FROM pg_index WHERE indrelid = 'lineitem'::regclass",
            ("2 1", 2, 0),
        ),
        (
            "SELECT obj_description('orders'::regclass), col_description('orders'::regclass, 3)",
            ("What customers bought", "With tax"),
        ),
        (
            "SELECT count(*) FROM pg_stat_user_tables NATURAL JOIN pg_tables WHERE relname = tablename",
            (6,),
        ),
        (
            """SELECT bool_and(has_any_column_privilege(current_user, name, 'SELECT')),
                bool_or(has_table_privilege(name, 'INSERT')), bool_and(has_schema_privilege(schemaname, 'USAGE'))
            FROM (SELECT schemaname, format('"%s"."%s"', schemaname, tablename) AS name FROM pg_tables) AS t""",
            (True, False, True),
        ),
        (
            """SELECT col_description(format('%I.%I', table_schema, table_name)::regclass::oid, ordinal_position)
            FROM information_schema.columns WHERE column_name = 'total'""",
            ("With tax",),
        ),
        (
            """SELECT array_agg(data_type || ' ' || udt_name ORDER BY ordinal_position) FROM information_schema.columns
            WHERE table_catalog = current_database() AND quote_ident(table_name) = (parse_ident('shop.customer'))[2]""",
            (["integer int4", "text text", "ARRAY _text"],),
        ),
        (
            """SELECT table_name FROM information_schema.tables WHERE table_schema IN (
                SELECT CASE WHEN trim(path[i]) = '"$user"' THEN user ELSE trim(path[i]) END
                FROM string_to_array(current_setting('search_path'), ',') AS path,
                    generate_series(array_lower(path, 1), array_upper(path, 1)) AS i)""",
            ("sales",),
        ),
        ("SELECT DISTINCT c.udt_schema, is_identity FROM information_schema.columns AS c", ("pg_catalog", "NO")),
        ("SELECT character_set_name FROM information_schema.character_sets", ("UTF8",)),
        (
            "SELECT current_user, current_schema, current_setting('server_version_num')::int / 100",
            ("owner", "public", 1500),
        ),
        ("SELECT count(*) FROM pg_class c JOIN shop.orders o ON o.id = c.relnatts WHERE relname = 'Part'", (1,)),
        ("WITH pg_class AS (SELECT 1) SELECT count(*) FROM pg_class", (1,)),
    ],
)
def test_questions_that_tools_ask(session, sql, expected):
    assert session.execute(sql).fetchall() == [expected]


def test_a_user_sees_only_their_tables_and_under_the_same_oids(company, session):
    with psycopg.connect(company.url_for("guest", "two"), autocommit=True) as guest:
        assert column(guest, f"SELECT relname FROM {OWN_TABLES} ORDER BY 1") == ["orders", "orders_pkey"]
        assert column(guest, "SELECT conname FROM pg_constraint") == ["orders_pkey"]
        assert column(guest, "SELECT rolname FROM pg_roles") == ["guest"]
        assert "stock" not in column(guest, "SELECT nspname FROM pg_namespace")
        assert column(guest, "SELECT to_regclass('shop.customer')") == [None]
        oid = "SELECT '{}'::regclass::oid".format
        assert column(guest, oid("shop.orders")) == column(session, oid("shop.orders"))
        (hidden,) = column(session, oid("sales"))
        asked = guest.execute(f"SELECT {hidden}::regclass, pg_get_viewdef({hidden}), pg_table_is_visible({hidden})")
        assert asked.fetchall() == [(str(hidden), None, None)]


def test_the_catalog_follows_the_session(session):
    visible = f"SELECT nspname FROM {OWN_TABLES} AND relname = 'orders' AND pg_table_is_visible(c.oid)"
    assert column(session, visible) == ["shop"]
    session.execute('SET search_path = "shop.archive"')
    assert column(session, visible) == column(session, "SELECT current_schema()") == ["shop.archive"]
    session.execute("CREATE TEMP TABLE orders AS SELECT 1")
    assert column(session, f"SELECT relpersistence FROM {OWN_TABLES} AND c.oid = 'orders'::regclass") == ["t"]
    session.execute("SELECT 1, set_config('application_name', 'report', false)")
    assert column(session, "SELECT setting FROM pg_settings WHERE name = 'application_name'") == ["report"]


def test_a_source_that_is_down_does_not_break_a_listing(serve, make_source):
    sources = {"up": make_source("sqlite", "CREATE TABLE t (a)"), "down": f"postgresql://u@127.0.0.1:{free_port()}/db"}
    with psycopg.connect(serve(sources=sources).url, autocommit=True) as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert column(connection, f"SELECT relname FROM {OWN_TABLES}") == ["t"]
        assert notices and all("down" in each and "not listed" in each for each in notices)
