import datetime
import decimal
import enum
import uuid
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import plait
from tests.federations import asked, write


class Base(orm.DeclarativeBase):
    pass


class Tier(enum.Enum):
    gold = 1
    tin = 2


class Customer(Base):
    __tablename__, __table_args__ = "customer", {"schema": "crm"}
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str]
    active: orm.Mapped[bool]
    token: orm.Mapped[uuid.UUID]
    tier: orm.Mapped[Tier]
    orders: orm.Mapped[list["Order"]] = orm.relationship(order_by="Order.id")


class Order(Base):
    __tablename__, __table_args__ = "orders", {"schema": "shop.sales"}
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    customer_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey(Customer.id))
    total: orm.Mapped[decimal.Decimal]


TOKEN = uuid.UUID(int=10)


@pytest.fixture(scope="module")
def file(make_source, tmp_path_factory):
    shop = make_source(
        "postgresql",
        "CREATE SCHEMA sales",
        "CREATE TABLE sales.orders (id int PRIMARY KEY, customer_id int, total numeric(9, 2))",
        "INSERT INTO sales.orders SELECT n, n / 2, n FROM generate_series(1, 3000) AS n",
        "ANALYZE",
    )
    crm = make_source(
        "sqlite",
        "CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, active INTEGER, token TEXT, tier TEXT)",
        f"INSERT INTO customer VALUES (7, 'first', 1, '{TOKEN.hex}', 'gold'), (8, 'second', 0, '{'f' * 32}', 'tin')",
    )
    views = {"names": "SELECT name FROM crm.customer"}
    return write(tmp_path_factory.mktemp("dialect"), {"shop": shop, "crm": crm}, views=views)


@pytest.fixture(scope="module")
def engine(file):
    yield (engine := sa.create_engine(f"plait:///{file}"))
    engine.dispose()


@pytest.fixture
def connection(engine):
    with engine.connect() as connection:
        yield connection


def test_a_url_has_a_path_and_settings(file, monkeypatch, tmp_path):
    monkeypatch.chdir(file.parent)
    (tmp_path / "n.csv").write_text("n\n1\n")
    engine = sa.create_engine(
        "plait:///federation.toml?timezone=Asia/Tokyo&timeout=30&max_total_connections=5",
        connect_args={"sources": {"more": tmp_path / "n.csv"}},
    )
    monkeypatch.chdir(tmp_path)
    with engine.connect() as connection:
        query = "SELECT count(*), hour(TIMESTAMPTZ '2020-01-01 00:00:00Z') FROM crm.customer, more.n"
        assert connection.exec_driver_sql(query).all() == [(2, 9)]
    engine.dispose()


@pytest.mark.parametrize(
    ("url", "error", "message"),
    [
        ("plait://federation.toml", sa.exc.ArgumentError, "plait:///relative"),
        ("plait://user:secret@server/x", sa.exc.ArgumentError, "no server"),
        ("plait://?timezon=UTC", sa.exc.ProgrammingError, 'Did you mean "timezone"'),
        ("plait:///nowhere.toml", sa.exc.ProgrammingError, "nowhere.toml"),
    ],
)
def test_a_wrong_url_says_why(url, error, message):
    with pytest.raises(error, match=message) as raised:
        sa.create_engine(url).connect()
    assert "secret" not in str(raised.value)


def test_the_pool_shares_one_connection_until_it_is_disposed():
    engine = sa.create_engine("plait://", pool_size=1, isolation_level="AUTOCOMMIT")
    with engine.connect() as first:
        shared = first.connection.driver_connection
        shared.register("wanted", pandas.DataFrame({"n": [1]}))
        first.invalidate()  # As Ctrl-C does.
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: len(pandas.read_sql("FROM wanted", engine)), range(6))) == [1] * 6
    engine.dispose()
    with pytest.raises(plait.InterfaceError):
        shared.cursor()
    with engine.connect() as again:
        again.connection.driver_connection.close()
        with pytest.raises(sa.exc.InterfaceError):
            again.scalar(sa.select(1))
    with engine.connect() as again:
        assert again.scalar(sa.select(1)) == 1
    engine.dispose()


def test_an_engine_can_be_made_over_an_open_connection():
    with plait.connect() as con:
        con.register("wanted", pandas.DataFrame({"n": [1]}))
        engine = sa.create_engine("plait://", creator=lambda: con)
        assert pandas.read_sql("wanted", engine).n.tolist() == [1]
        engine.dispose()
        assert con.execute("FROM wanted").fetchall() == [(1,)]


@pytest.mark.parametrize("loading", [orm.lazyload, orm.joinedload, orm.selectinload, orm.subqueryload])
def test_the_orm_follows_a_relationship_into_another_source(engine, loading):
    with orm.Session(engine) as session, session.begin_nested():
        query = sa.select(Customer).where(Customer.active, Customer.token == TOKEN, Customer.tier == Tier.gold)
        found = session.scalars(query.options(loading(Customer.orders)).limit(5)).unique().one()
        assert (found.active is True, found.token, found.tier) == (True, TOKEN, Tier.gold)
        assert [(each.id, str(each.total)) for each in found.orders] == [(14, "14.00"), (15, "15.00")]
        assert session.get(Customer, 8).name == "second"


def test_a_core_join_sends_its_keys(connection):
    result = connection.execute(sa.select(Customer.name, Order.id).join(Order).order_by(Order.id).offset(3))
    cursor = result.cursor
    assert result.all() == [("second", 17)]
    assert "7" in asked(cursor)["shop"][0] and max(step.rows for step in cursor.report.steps) == 4


def test_an_expression_with_a_parameter_can_be_grouped_by(connection):
    thousand = (Order.id // 1000).label("thousand")
    query = sa.select(thousand, sa.func.count()).group_by(thousand.element).order_by(thousand).limit(2)
    assert connection.execute(query).all() == [(0, 999), (1, 1000)]


def test_a_schema_can_be_translated(connection):
    orders = sa.Table("orders", sa.MetaData(), sa.Column("id", sa.Integer), schema="any.where")
    options = {"schema_translate_map": {"any.where": "shop.sales"}}
    assert connection.scalar(sa.select(sa.func.max(orders.c.id)), execution_options=options) == 3000


def test_a_sample_is_a_percentage(connection):
    sample = sa.tablesample(Order.__table__, sa.func.bernoulli(50), seed=sa.literal(1))
    assert 1200 < connection.scalar(sa.select(sa.func.count(sample.c.id))) < 1800


def test_what_has_no_meaning_here_is_refused(connection):
    with pytest.raises(sa.exc.CompileError, match="locks no rows"):
        connection.execute(sa.select(Order).with_for_update())
    with pytest.raises(sa.exc.CompileError, match="no full-text search"):
        connection.execute(sa.select(Customer).where(Customer.name.match("first")))


DOCUMENT = sa.cast({"$ref": 1, "*": 2, "": 3, "a/~b": 4, 'q"\\': [5, 6]}, sa.JSON)
MOMENT = datetime.datetime(2020, 1, 2, 3, 4, 5, 6, datetime.timezone(datetime.timedelta(hours=2)))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (sa.literal(2**60 + 1) // 1, 2**60 + 1),
        (sa.literal(decimal.Decimal("1.00"), sa.Numeric(9, 2)) / 8, decimal.Decimal("0.125")),
        (sa.cast("0.1234567", sa.Numeric), decimal.Decimal("0.1234567")),
        (sa.cast("0.1", sa.Float), 0.1),
        (sa.try_cast("x", sa.Integer), None),
        (sa.literal("Abc").regexp_match("^a", flags="i"), True),
        (~sa.literal("abc").regexp_match("b"), False),
        (sa.literal("Abc").icontains("aB"), True),
        (sa.literal([1, 2, 3], sa.ARRAY(sa.Integer))[2:3], [2, 3]),
        (sa.literal(1).label("pivot"), 1),
        *((DOCUMENT[key].as_integer(), place) for place, key in enumerate(["$ref", "*", "", "a/~b"], 1)),
        (DOCUMENT['q"\\', -1], 6),
        (DOCUMENT['q"\\'][-2], 5),
    ],
)
def test_an_expression_means_what_sqlalchemy_says(connection, expression, value):
    found = connection.scalar(sa.select(expression))
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("inline", [False, True])
def test_a_value_comes_back_as_it_was_sent(connection, inline):
    values = [
        "it's \\ 100% $1 ?",
        b"\x00\xff'\\",
        decimal.Decimal("-1.50"),
        float("-inf"),
        0.25,
        True,
        TOKEN,
        MOMENT,
        MOMENT.date(),
        MOMENT.time(),
        MOMENT.timetz(),
        MOMENT.replace(tzinfo=None),
        -datetime.timedelta(days=400, microseconds=1),
    ]
    assert (
        list(connection.execute(sa.select(*(sa.literal(it, literal_execute=inline) for it in values))).one()) == values
    )


@pytest.mark.parametrize(
    ("verb", "write"),
    [
        ("INSERT", lambda on: on.execute(sa.insert(Order).values([{"id": 1}, {"id": 2}]))),
        ("UPDATE", lambda on: on.execute(sa.update(Order).values(total=0))),
        ("DELETE", lambda on: on.execute(sa.delete(Order))),
        ("DROP", lambda on: Order.__table__.drop(on)),
        ("CREATE", lambda on: Order.__table__.create(on)),
        ("CREATE", lambda on: pandas.DataFrame({"n": [1]}).to_sql("new", on, schema="crm")),
        ("INSERT", lambda on: (session := orm.Session(on), session.add(Order(total=1)), session.flush())),
    ],
)
def test_a_write_is_refused_by_its_name(connection, verb, write):
    with pytest.raises(sa.exc.NotSupportedError, match=f"Plait only reads.*not {verb}"):
        write(connection)


def test_pandas_reads_queries_tables_and_chunks(engine):
    assert pandas.read_sql("SELECT name FROM crm.customer WHERE id = ?", engine, params=(8,)).name.tolist() == [
        "second"
    ]
    assert pandas.read_sql(sa.text("FROM customer WHERE id = :id"), engine, params={"id": 7}).id.tolist() == [7]
    assert pandas.read_sql("customer", engine, index_col="id").name.to_dict() == {7: "first", 8: "second"}
    assert len(pandas.read_sql("names", engine)) == 2
    chunks = pandas.read_sql_table("orders", engine, schema="shop.sales", chunksize=1200)
    assert [len(chunk) for chunk in chunks] == [1200, 1200, 600]
    assert [len(chunk) for chunk in pandas.read_sql(sa.select(Order), engine, chunksize=2000)] == [2000, 1000]


def test_pandas_keeps_integers_that_its_own_would_wrap_around():
    with plait.connect() as con:
        con.execute(f"CREATE TEMP TABLE wide AS SELECT {2**64 - 1}::UBIGINT AS a, {2**100}::HUGEINT AS b")
        frame = pandas.read_sql("wide", sa.create_engine("plait://", creator=lambda: con))
        assert (int(frame.a[0]), frame.b[0]) == (2**64 - 1, 2**100)


def test_the_query_of_pandas_contacts_only_its_sources(file):
    with plait.connect(file) as con:
        pandas.read_sql("-- all\n(SELECT * FROM crm.customer)", sa.create_engine("plait://", creator=lambda: con))
        assert [source.name for source in con._runner.catalog.sources if source.is_listed] == ["crm"]
