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


def test_a_folder_gives_the_value_that_its_file_lacks(source):
    connection = source({"t/y=1/a.parquet": {"x": [1], "y": [1]}, "t/y=2/a.parquet": {"x": [2]}})
    assert connection.execute("FROM t WHERE y = 2").fetchall() == [(2, 2)]
