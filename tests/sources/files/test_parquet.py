import math
from decimal import Decimal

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
