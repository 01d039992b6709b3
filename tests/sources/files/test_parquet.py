import math
from decimal import Decimal

import pyarrow as pa
import pytest

import plait


def test_statistics_do_not_hide_nan(source):
    [(value,)] = source({"t.parquet": {"x": [1.0, math.nan]}}).execute("FROM t WHERE x > 5").fetchall()
    assert math.isnan(value)


def test_a_later_file_of_another_type_is_read_only_without_loss(source, put):
    connection = source({"t/1.parquet": {"n": [1]}})
    connection.execute("FROM t").fetchall()
    put({"t/2.parquet": {"n": [2.0]}})
    assert connection.execute("FROM t ORDER BY n").fetchall() == [(1,), (2,)]
    put({"t/3.parquet": {"n": [2.5]}})
    assert connection.execute("SELECT sum(n) FROM t").fetchall() == [(5.5,)]


def test_an_override_converts_without_rounding(source):
    files = {"t.parquet": {"price": [1.25], "name": [b"tea"]}}
    connection = source(files, types={"t.price": "DECIMAL(4, 2)", "t.name": "VARCHAR"})
    assert connection.execute("FROM t").fetchall() == [(Decimal("1.25"), "tea")]
    with pytest.raises(plait.DataError, match=r"1\.25"):
        source(files, types={"t.price": "DECIMAL(4, 1)"}).execute("FROM t").fetchall()


def test_files_of_different_types_are_not_rounded_to_a_common_one(source):
    files = {"t/1.parquet": {"n": [2**53 + 1]}, "t/2.parquet": {"n": [2.0]}}
    assert source(files, types={"t.n": "BIGINT"}).execute("FROM t").fetchall() == [(2**53 + 1,), (2,)]
    with pytest.raises(plait.DataError, match="declared DOUBLE but holds '9007199254740993'"):
        source(files).execute("FROM t").fetchall()
    wide, exact = pa.array([Decimal(1)], pa.decimal128(38, 0)), [Decimal("1.55")]
    with pytest.raises(plait.DataError, match=r"holds '1\.55'"):
        source({"u/1.parquet": {"n": wide}, "u/2.parquet": {"n": exact}}).execute("FROM u").fetchall()


def test_a_value_does_not_depend_on_the_partitions_that_are_skipped(source):
    connection = source({f"t/p={p}/a.parquet": {"x": [x]} for p, x in enumerate([1, 1.5, "a", 2])})
    assert connection.execute("FROM t ORDER BY p").fetchall() == [("1", 0), ("1.5", 1), ("a", 2), ("2", 3)]
    assert connection.execute("FROM t WHERE x = '1' AND p < 2").fetchall() == [("1", 0)]


def test_columns_and_members_that_some_files_lack_are_null(source):
    files = [{"s": [{"a": 1}], "n": [None]}, {"S": [{"b": "k"}]}, {"n": [3], "file_index": ["x"]}]
    connection = source({f"t/p={p}/a.parquet": each for p, each in enumerate(files)})
    assert connection.execute("SELECT s.a, s.b, n, file_index, p FROM t ORDER BY p").fetchall() == [
        (1, None, None, None, 0),
        (None, "k", None, None, 1),
        (None, None, 3, "x", 2),
    ]
    assert connection.execute("SELECT count(*) FROM t").fetchall() == [(3,)]


def test_a_stored_file_index_does_not_hide_the_partition(source):
    files = [{"file_index": ["x"]}, {"n": [1]}, {"n": [2]}, {"file_index": ["y"], "n": [3]}]
    connection = source({f"t/p={p}/a.parquet": each for p, each in enumerate(files)})
    assert connection.execute("FROM t ORDER BY p").fetchall() == [
        ("x", None, 0),
        (None, 1, 1),
        (None, 2, 2),
        ("y", 3, 3),
    ]


def test_a_nested_value_is_converted_once_and_not_rounded(source):
    lists = [pa.array([[2**24 + 1]], pa.list_(pa.int32())), pa.array([[0.5]], pa.list_(pa.float32())), [[1.5]]]
    files = {f"t/{n}.parquet": {"a": a, "b": [b]} for n, (a, b) in enumerate(zip(lists, [1, 2, 3.0], strict=True))}
    connection = source(files | {"u/1.parquet": {"a": [[2**53 + 1]]}, "u/2.parquet": {"a": [[0.5]]}})
    assert connection.execute("FROM t ORDER BY b").fetchall() == [([2**24 + 1], 1), ([0.5], 2), ([1.5], 3)]
    with pytest.raises(plait.DataError, match="9007199254740993"):
        connection.execute("FROM u").fetchall()


@pytest.mark.parametrize("within", [lambda n: n, lambda n: [n], lambda n: {"m": n, "note": "a, 'b'"}])
def test_a_decimal_beside_doubles_is_kept_if_a_double_has_its_digits(source, within):
    def files(text):
        return {"t/1.parquet": {"n": [within(Decimal(text.ljust(21, "0")))]}, "t/2.parquet": {"n": [within(0.5)]}}

    assert source(files("69.79")).execute("FROM t ORDER BY n").fetchall() == [(within(0.5),), (within(69.79),)]
    with pytest.raises(plait.DataError, match=r"69\.790000000000000001"):
        source(files("69.790000000000000001")).execute("FROM t").fetchall()


@pytest.mark.parametrize(("types", "values"), [({}, [b"b", "é".encode()]), ({"t.v": "VARCHAR"}, ["b", "é"])])
def test_texts_beside_blobs_are_their_bytes(source, types, values):
    connection = source({"t/1.parquet": {"v": ["é"]}, "t/2.parquet": {"v": [b"b"]}}, types=types)
    assert connection.execute("SELECT list(v ORDER BY v) FROM t").fetchall() == [(values,)]


def wide(*values):
    return pa.array([None if each is None else Decimal(each) for each in values], pa.decimal256(76, 38))


def test_wide_decimals_lose_no_digit(anywhere):
    first, second = ["12345678901234567.25", None, "-0.000000000001"], ["0"]
    files = {
        "t/p=1/a.parquet": {"id": [1, 2, 3], "v": wide(*first), "x": [0.5, 1.5, 2.5]},
        "t/p=2/a.parquet": {"id": [4], "v": wide(*second), "x": [3.5]},
        "t/p=3/a.parquet": {"id": [5], "v": [Decimal("1.5")]},
    }
    connection, _ = anywhere(files)
    exact = [each and Decimal(each) for each in [*first, *second, "1.5"]]
    assert connection.execute("SELECT v FROM f.t ORDER BY id").fetchall() == [(each,) for each in exact]
    assert connection.execute("SELECT id, x, p FROM f.t WHERE v <= 0 ORDER BY 1").fetchall() == [
        (3, 2.5, 1),
        (4, 3.5, 2),
    ]


def test_wide_decimals_stay_with_their_rows(source):
    count = 300_000
    values = pa.array(range(count)).cast(pa.decimal256(76, 38))
    connection = source({f"t/{name}.parquet": {"n": list(range(count)), "v": values} for name in "ab"})
    assert connection.execute("SELECT count(*) FROM t WHERE n = v AND n % 2 = 1").fetchall() == [(count,)]


def test_a_decimal_that_no_type_holds_is_refused_and_the_advice_works(source):
    digits = f"{'9' * 30}.{'1' * 20}"
    files = {"t.parquet": {"v": wide(digits, "2"), "l": pa.ListArray.from_arrays([0, 1, 2], wide(1, 2)), "n": [1, 2]}}
    with pytest.raises(plait.DataError, match="more digits than DECIMAL"):
        source(files).execute("SELECT v FROM t").fetchall()
    with pytest.raises(plait.NotSupportedError, match="38 digits in lists"):
        source(files).execute("SELECT l FROM t").fetchall()
    assert source(files).execute("SELECT sum(n) FROM t").fetchall() == [(3,)]
    for type_, values in {"VARCHAR": [digits, "2"], "DOUBLE": [float(digits), 2.0]}.items():
        rows = source(files, types={"t.v": type_}).execute("SELECT v FROM t ORDER BY n").fetchall()
        assert rows == [(each,) for each in values]


def test_wide_decimals_beside_a_column_called_file_index_keep_their_partitions(source):
    files = {f"t/p={p}/a.parquet": {"v": wide(p), "file_index": [0]} for p in (1, 2)}
    assert source(files).execute("SELECT v, p FROM t ORDER BY v").fetchall() == [(1, 1), (2, 2)]
