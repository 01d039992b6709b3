import datetime

import pytest

import plait


@pytest.mark.parametrize("hours", [2_499_999, 2_562_048, 3_000_001, -3_000_001, 2_000_000_000])
def test_a_long_interval_keeps_its_length(hours):
    with plait.connect() as con:
        rows = con.execute("SELECT to_hours(?) + INTERVAL '2 days 5 seconds' AS v, NULL::INTERVAL AS v", [hours])
        assert rows.fetchall() == [(datetime.timedelta(days=2, hours=hours, seconds=5), None)]


@pytest.mark.parametrize("nested", ["[{}]", "{{'a': {}}}", "array_value({})", "MAP {{1: {}}}"])
def test_a_nested_one_is_refused_only_if_it_would_wrap(nested):
    with plait.connect() as con:
        assert "days=1)" in repr(con.execute(f"SELECT {nested.format('to_hours(24)')}").fetchall())
        with pytest.raises(plait.DataError, match="Cast it to VARCHAR"):
            con.execute(f"SELECT {nested.format('to_hours(-3000000)')}")


def test_the_order_of_the_rows_is_kept():
    with plait.connect() as con:
        rows = con.execute("SELECT to_days(range::INT) FROM range(150000) ORDER BY range DESC").fetchall()
    assert [each.days for (each,) in rows] == list(reversed(range(150_000)))
