import datetime

import pytest

import plait

pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")

LONG = 2**62 + 1
MIXED = f"""FROM (VALUES ({LONG}, 'a', INTERVAL '1 month 1.5 seconds', [{LONG}, NULL], 1::UTINYINT),
                         (NULL, NULL, NULL, NULL, NULL)) AS t(n, s, gap, list, small)"""
GAP = datetime.timedelta(days=30, seconds=1.5)


def test_pandas_keeps_long_integers_beside_nulls(con):
    frame = con.execute(MIXED).fetch_df()
    assert [frame.n[0], frame.s[0], frame.gap[0], list(frame.list[0])] == [LONG, "a", GAP, [LONG, None]]
    assert (str(frame.n.dtype), str(frame.small.dtype), frame.iloc[1].isna().all()) == ("Int64", "UInt8", True)


def test_polars_takes_intervals_as_durations(con):
    assert con.execute(MIXED).fetch_polars().rows() == [(LONG, "a", GAP, [LONG, None], 1), (None,) * 5]


def test_repeated_names_and_empty_results_keep_their_columns(con):
    query = "SELECT 1 AS a, 'x' AS a, INTERVAL 1 DAY AS b LIMIT ?"
    for rows in (0, 1):
        frame = con.execute(query, [rows]).fetch_df()
        assert (list(frame.columns), len(frame)) == (["a", "a", "b"], rows)
        frame = con.execute(query, [rows]).fetch_polars()
        assert (frame.columns, len(frame)) == (["a", "a_1", "b"], rows)


@pytest.mark.parametrize("method", ["fetch_df", "fetch_polars"])
def test_a_column_that_a_frame_cannot_hold_is_named(con, method):
    with pytest.raises(plait.DataError, match='cannot hold the column "either"'):
        getattr(con.execute("SELECT 1, union_value(a := 1) AS either"), method)()
