import datetime
import decimal
import uuid

import pandas
import polars
import pyarrow as pa
import pytest

import plait
from plait import embedded
from tests.federations import FAR, asked


@pytest.fixture(scope="module")
def con():
    with plait.connect() as connection:
        yield connection


class Once:
    """Gives its stream one time, as a result from another database does."""

    def __init__(self, table):
        self._streams = [table]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._streams.pop().__arrow_c_stream__()


MOMENT = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
VALUES = {
    "n": [2**62 + 1, None],
    "f": [float("nan"), 1.5],
    "s": ["é'\0", None],
    "yes": [True, None],
    "price": [decimal.Decimal("1.50"), None],
    "day": [MOMENT.date(), None],
    "time": [MOMENT.time(), None],
    "moment": [MOMENT, None],
    "zoned": [MOMENT.replace(tzinfo=datetime.UTC), None],
    "gap": [datetime.timedelta(days=40, microseconds=1), None],
    "bytes": [b"\xff", None],
    "list": [[1, None], None],
    "struct": [{"k": "v"}, None],
    "nothing": [None, None],
    "nothings": [[None], []],
}
DATA = {
    "pandas": lambda: pandas.DataFrame({**VALUES, 0: [uuid.UUID(int=1), None], "N": pandas.array([1, None], "UInt8")}),
    "pandas on Arrow": lambda: pa.table(VALUES).to_pandas(types_mapper=pandas.ArrowDtype),
    "pandas without rows": lambda: pandas.DataFrame(VALUES).head(0),
    "pandas series": lambda: pandas.Series([1, 2], name="n"),
    "Polars": lambda: polars.DataFrame(VALUES).with_columns(kind=polars.col("s").cast(polars.Categorical)),
    "lazy Polars": lambda: polars.LazyFrame(VALUES).filter(polars.col("yes")),
    "table": lambda: pa.table([*VALUES.values(), pa.array([1, None], pa.timestamp("ns"))], names=[*VALUES, "n"]),
    "batch": lambda: pa.record_batch(VALUES),
    "reader": lambda: pa.table(VALUES).to_reader(1),
}


@pytest.mark.parametrize("kind", DATA)
def test_names_types_and_values_are_those_of_duckdb(con, kind):
    con.register('a "frame"', DATA[kind]())
    query = 'SELECT *, typeof(COLUMNS(*)) FROM "A ""frame"""'
    with embedded.open_instance() as plain:
        ours, theirs = con.execute(query), plain.register('a "frame"', DATA[kind]()).execute(query)
        assert [it[:2] for it in ours.description] == [(it[0], str(it[1])) for it in theirs.description]
        assert repr(ours.fetchall()) == repr(theirs.fetchall())


def test_a_stream_is_asked_for_once_and_may_be_a_cursor(con):
    con.register("once", Once(pa.table({"n": [1, 2]})))
    con.register("twice", con.execute("FROM once UNION ALL FROM once"))
    assert con.execute("SELECT sum(once.n), count(*) FROM once, twice").fetchall() == [(12, 8)]


def test_every_python_object_has_a_say_in_its_type(con):
    con.register("t", pandas.DataFrame({"n": pandas.Series([1] * 4998 + [0.5, 1], dtype=object)}))
    assert con.execute("SELECT min(n) FROM t").fetchall() == [(0.5,)]


SIZES = pandas.Categorical(["it's large", "small", None, "medium"], ["small", "medium", "it's large", "unused"])


@pytest.mark.parametrize("pushdown", ["cost", "copy"])
def test_categories_keep_their_order_as_in_duckdb(pushdown):
    frame = pandas.DataFrame({"n": range(4), 'a "size"': SIZES, "size": SIZES})
    with plait.connect(pushdown=pushdown) as con, embedded.open_instance() as plain:
        for each in (con, plain):
            each.register("t", frame)
            each.execute("CREATE TEMP TABLE kept AS SELECT size, [{'s': size}] AS inside FROM t")
        for query in (
            "FROM t ORDER BY size LIMIT 2",
            "SELECT min(size), max(t.size) FROM t WHERE n < 9",
            "SELECT n FROM t WHERE size > 'medium' OR size = 'none' ORDER BY n",
            "SELECT a.n, b.n FROM t AS a JOIN t AS b ON a.size < b.size ORDER BY ALL",
            "WITH t AS (SELECT 1 AS n) FROM t",
            "FROM temp.kept ORDER BY inside",
            "SELECT column_name, column_type FROM (DESCRIBE kept)",
            "PIVOT t ON size USING sum(n) GROUP BY n ORDER BY n",
        ):
            ours, theirs = con.execute(query), plain.execute(query)
            assert [it[:2] for it in ours.description] == [(it[0], str(it[1])) for it in theirs.description], query
            assert ours.fetchall() == theirs.fetchall(), query
        assert list(con.execute("FROM t").fetch_df()["size"].cat.categories) == list(SIZES.categories)


def test_categories_in_the_order_of_their_bytes_are_text(con):
    con.register("t", pandas.DataFrame({"size": pandas.Categorical(["small", "large"])}))
    assert con.execute("SELECT size, typeof(size) FROM t ORDER BY size").fetchone() == ("large", "VARCHAR")
    con.register("t", pandas.DataFrame({"size": pandas.Categorical([None], pandas.Index([], dtype="string"))}))
    assert con.execute("FROM t").fetchall() == [(None,)]
    with pytest.raises(plait.DataError, match="NUL"):
        con.register("t", pandas.DataFrame({"size": pandas.Categorical([], ["b\0", "a"])}))


@pytest.fixture(scope="module")
def shop(make_source):
    rows = "SELECT n AS id, 'c' || n AS code, DATE '2020-01-01' + n AS day FROM generate_series(1, 5000) AS n"
    return {"shop": {"url": make_source("postgresql", f"CREATE TABLE orders AS {rows}", "ANALYZE"), "cost": FAR}}


KEYS = {"id": [7, 7, 9, None], "code": ["c7", "c7", "c9", "'); --"], "day": [datetime.date(2020, 1, 8)] * 4}


@pytest.mark.parametrize(
    "data",
    [pandas.DataFrame(KEYS).astype({"id": "Int64", "code": "category"}), polars.LazyFrame(KEYS), pa.table(KEYS)],
    ids=["pandas", "Polars", "Arrow"],
)
def test_its_keys_travel(shop, data):
    with plait.connect(sources=shop) as con, plait.connect(sources=shop, pushdown="copy") as copying:
        con.register("wanted", data)
        copying.register("wanted", data)
        for key, sent, rows in [("id", "7", 2), ("code", "c9", 2), ("day", "2020-01-08", 1)]:
            cursor = con.execute(query := f"SELECT orders.id FROM orders JOIN wanted USING ({key}) ORDER BY ALL")
            assert cursor.fetchall() == copying.execute(query).fetchall() != []
            assert sent in asked(cursor)["shop"][0]
            assert [step.rows for step in cursor.report.steps if step.source] == [rows]
        # No key may narrow the side whose rows all stay.
        cursor = con.execute(query := "SELECT count(*), count(wanted.id) FROM orders LEFT JOIN wanted USING (id)")
        assert cursor.fetchall() == copying.execute(query).fetchall() == [(5001, 3)]


def test_a_frame_with_ordered_categories_gives_keys_and_is_named_in_the_plan(shop):
    with plait.connect(sources=shop) as con:
        con.register("wanted", pandas.DataFrame({"id": [1, 2, 3, 4], "size": SIZES}))
        cursor = con.execute(query := "SELECT id FROM orders JOIN wanted USING (id) ORDER BY size")
        assert cursor.fetchall() == [(2,), (4,), (1,), (3,)]
        assert [step.rows for step in cursor.report.steps if step.source] == [4]
        assert "it joins a temporary table and shop." in str(con.explain(query))
        con.register("wanted", pandas.DataFrame({"code": pandas.Categorical(["c7", "c9"], ["c9", "c7"])}))
        cursor = con.execute("SELECT id FROM orders JOIN wanted ON orders.code = wanted.code ORDER BY wanted.code")
        assert cursor.fetchall() == [(9,), (7,)]
        assert [step.rows for step in cursor.report.steps if step.source] == [2]


def test_a_column_of_a_type_that_duckdb_lacks_is_named(con):
    with pytest.raises(plait.DataError, match='column "month", of period'):
        con.register("t", pandas.DataFrame({"n": [1], "month": pandas.period_range("2020", periods=1, freq="M")}))


def test_it_is_a_copy_that_can_be_replaced_and_dropped(con):
    con.register("kept", frame := pandas.DataFrame({"n": [1]}))
    frame.loc[0, "n"] = 2
    assert con.execute("FROM kept WHERE n > 0").fetchall() == [(1,)]
    con.register("KEPT", frame.assign(m=3))
    assert con.execute("FROM kept WHERE n > 0").fetchall() == [(2, 3)]
    con.execute("DROP TABLE kept")
    with pytest.raises(plait.ProgrammingError, match='no table "kept"'):
        con.execute("FROM kept")


def reader(batches):
    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)


def broken():
    yield pa.record_batch({"n": range(100_000)})
    raise ValueError("the tape tore")


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (lambda: [1], plait.ProgrammingError, "not list"),
        (lambda: "data.csv", plait.ProgrammingError, "not str"),
        (pandas.DataFrame, plait.DataError, "at least one column"),
        (lambda: pandas.DataFrame({"p": pandas.period_range("2020", periods=1)}), plait.DataError, "period"),
        (lambda: polars.LazyFrame({"n": ["a"]}).cast(polars.Int8), plait.DataError, "column 'n'"),
        (lambda: reader(broken()), plait.DataError, r'data for "t" cannot be read: .*the tape tore\.$'),
    ],
)
def test_a_failure_leaves_the_table_as_it_was(con, data, error, message):
    con.register("t", pa.table({"n": [1]}))
    with pytest.raises(error, match=message):
        con.register("t", data())
    assert con.execute("FROM t").fetchall() == [(1,)]


def test_it_keeps_to_the_limits_of_a_query(tmp_path):
    def endless(then=lambda: None):
        while True:
            yield pa.record_batch({"n": pa.repeat(1, 50_000)})
            then()

    with plait.connect(spill_limit="1MB", spill_directory=tmp_path) as con:
        with pytest.raises(plait.OperationalError, match="spill_limit"):
            con.register("t", reader(endless()))
        assert not list(tmp_path.rglob("*.table"))
        for name in ("", None, "\ud800"):
            with pytest.raises(plait.ProgrammingError, match="name of a table"):
                con.register(name, pa.table({"n": [1]}))
    with plait.connect() as con:
        with pytest.raises(plait.OperationalError, match="cancelled"):
            con.register("t", reader(endless(con.cancel)))
        assert con.execute("SHOW TABLES").fetchall() == []
