"""What Plait makes of a third party's reader, also of one that misbehaves."""

import datetime
import functools
import threading
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import plait
from plait.extension import Description, Filter, Reader
from plait.sources import kinds
from plait.sources.readers.session import ReaderSession
from tests.federations import fragment, write

ROWS = pa.table(
    {
        "n": pa.array([1, 2, 3], pa.int8()),
        "price": pa.array([Decimal("1.50"), None, Decimal("2")], pa.decimal128(4, 2)),
        "day": [datetime.date(2024, 2, 29)] * 3,
        "x": [0.5, float("nan"), 2.0],
        "label": pa.array(["a", "b", "a"]).dictionary_encode(),
        "N": pa.array([["k"], [], None], pa.large_list(pa.large_string())),
    }
)


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect() as oracle:
        oracle.from_arrow(ROWS.select(range(5))).create("t")
        yield oracle


@pytest.fixture
def serve(connect, monkeypatch):
    """`serve(scan)` connects to a source whose one table `t` has the schema of `ROWS`."""

    def serve(scan, cancel=lambda: None, **keys):
        class Made(Reader):
            def tables(self):
                return ["t"]

            def describe(self, table):
                return Description(ROWS.schema, filterable=set(ROWS.column_names) - {"day"})

            def scan(self, table, columns, filters):
                return scan(filters)

            def cancel(self):
                cancel()

        monkeypatch.setattr(kinds, "_other", lambda *_: functools.partial(ReaderSession, Made))
        return connect("made://reader:hunter2@host/db", **keys)

    return serve


@pytest.mark.parametrize(
    ("condition", "filters"),
    [
        ("n = 2 AND label > 'a'", [("n", "in", [2]), ("label", ">", "a")]),
        ("n IN (3, 1.5, 1, 1000)", [("n", "in", [1, 3])]),
        ("n > 1.5 AND n < 1000", [("n", ">=", 2)]),
        ("price < 1.509", [("price", "<=", Decimal("1.50"))]),
        ("n = 1 OR (n = 3 AND price > 1)", [("n", "in", [1, 3])]),
        ("n = 1 OR n BETWEEN 3 AND 9", [("n", ">=", 1), ("n", "<=", 9)]),
        ("n < 2 OR n > 2", []),
        ("n = 1 OR price = 2", []),
        ("NOT n = 1 AND n <> 3", []),
        ("x > 1", []),
        ("day > '2000-01-01'", []),
    ],
)
def test_filters_are_of_the_columns_type_and_only_where_they_are_safe(serve, oracle, condition, filters):
    seen = []
    connection = serve(lambda given: seen.extend(given) or ROWS.to_batches())
    found = connection.execute(f"SELECT n FROM s.t WHERE {condition}").fetchall()
    assert found == oracle.execute(f"SELECT n FROM t WHERE {condition}").fetchall() != []
    assert repr(seen) == repr([Filter(*each) for each in filters])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n FROM {}",
        "SELECT n FROM {} WHERE label = 'a'",
        "SELECT label, count(*), sum(n) FROM {} GROUP BY label ORDER BY label",
        "SELECT n FROM {} ORDER BY n DESC LIMIT 1",
        "SELECT n + 1 FROM {}",
    ],
)
@pytest.mark.parametrize("where", [None, "n > 1"])
def test_a_fragment_gets_the_work_that_the_reader_does_not_do(serve, oracle, tmp_path, query, where):
    serve(lambda _: ROWS.to_batches())
    file = write(tmp_path, {"s": "made://host/db"}, tables={"whole": {"fragments": [fragment("s.t", where)]}})
    wanted = oracle.execute(query.format(f"(FROM t WHERE {where or 'true'})")).fetchall()
    with plait.connect(file, pushdown="largest") as connection:
        assert connection.execute(query.format("whole")).fetchall() == wanted


def test_any_arrow_type_is_read(serve):
    cursor = serve(lambda _: ROWS.to_batches()).execute("SELECT label, N_1, price FROM t WHERE n = 1")
    assert cursor.fetchall() == [("a", ["k"], Decimal("1.50"))]


def test_text_is_converted_and_never_rounded(serve):
    connection = serve(lambda _: [pa.record_batch({"n": ["7"], "price": [1.505]})])
    assert connection.execute("SELECT n FROM t").fetchall() == [(7,)]
    with pytest.raises(plait.DataError, match=r"s\.t\.price .*1\.505.*types = "):
        connection.execute("SELECT price FROM t").fetchall()
    with pytest.raises(plait.OperationalError, match='no longer has the column "x"'):
        connection.execute("SELECT x FROM t").fetchall()


def test_a_limit_ends_the_scan(serve):
    closed = []

    def endless(_):
        try:
            while True:
                yield from ROWS.to_batches()
        finally:
            closed.append(True)

    assert len(serve(endless).execute("SELECT n FROM t LIMIT 7").fetchall()) == 7
    assert closed == [True]


def test_a_failure_names_the_source_and_hides_its_password(serve):
    def failing(_):
        yield from ROWS.to_batches()
        raise ValueError("no access with hunter2")

    with pytest.raises(plait.OperationalError, match=r'^Source "s" failed: ValueError: no access with \*\*\*\.$'):
        serve(failing).execute("SELECT count(*) FROM t").fetchall()


def test_a_scan_that_is_stopped_is_no_shorter_result(serve):
    woken = threading.Event()

    def waiting(_):
        yield from ROWS.to_batches()
        woken.wait(30)

    with pytest.raises(plait.OperationalError, match="timed out"):
        serve(waiting, woken.set, statement_timeout=0.05).execute("SELECT count(*) FROM t").fetchall()
    assert woken.is_set()


def test_a_lost_connection_is_tried_again(serve):
    faults = [ConnectionResetError("reset")]

    def flaky(_):
        if faults:
            raise faults.pop()
        return ROWS.to_batches()

    assert serve(flaky).execute("SELECT count(*) FROM t").fetchall() == [(3,)]
    assert not faults
