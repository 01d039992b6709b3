import random
from datetime import UTC, date, datetime, timedelta

import pytest

import plait
from tests.sources.sqlite.work import series

PUSHDOWNS = ("copy", "largest")
EPOCH = datetime(1970, 1, 1)
DRAW = random.Random(0)
MOMENTS = [
    *(
        datetime(2020, 2, 27) + timedelta(seconds=DRAW.randrange(10**6), milliseconds=DRAW.randrange(1000))
        for _ in range(40)
    ),
    datetime(2020, 2, 29),
    datetime(2020, 2, 29, 23, 59, 59, 999000),
    datetime(2020, 3, 1, 0, 0, 10, 500000),
    datetime(1969, 12, 31, 23, 59, 59, 250000),
    datetime(1971, 5, 5),
]


def count_of(unit):
    return lambda moment: (moment - EPOCH) // timedelta(microseconds=1) * unit // 10**6


def shifted(zone, minutes, separator="T"):
    return lambda moment: repr((moment + timedelta(minutes=minutes)).isoformat(separator) + zone)


SPELLINGS = {
    "python": shifted("", 0, " "),
    "iso": shifted("", 0),
    "javascript": lambda moment: repr(moment.isoformat(timespec="milliseconds") + "Z"),
    "offset": shifted("-03:30", -210),
    "spaced offset": shifted(" +02:00", 120, " "),
    "hours": shifted("+01", 60, " "),
    "no colon": shifted("+0545", 345),
    "seconds": lambda moment: (moment - EPOCH).total_seconds(),
    "milliseconds": count_of(10**3),
    "microseconds": count_of(10**6),
    "nanoseconds": count_of(10**9),
    "julian": lambda moment: (moment - EPOCH) / timedelta(1) + 2440587.5,
}


def source(make_source, declared, values, *more):
    rows = ", ".join(f"({place}, {value}, {value})" for place, value in enumerate(values))
    table = f"CREATE TABLE t (id INTEGER PRIMARY KEY, a {declared}, indexed {declared})"
    return make_source("sqlite", table, f"INSERT INTO t VALUES {rows}", "CREATE INDEX i ON t (indexed)", *more)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("declared", ["DATETIME", "TIMESTAMPTZ", "DATE"])
def test_each_spelling_is_read_alike_by_sqlite_and_by_plait(make_source, connect, work, declared, spelling):
    moments = [datetime(*each.timetuple()[:3]) for each in MOMENTS] if declared == "DATE" else MOMENTS
    url = source(make_source, declared, [*map(SPELLINGS[spelling], moments), "NULL"])
    as_read = {"DATE": datetime.date, "TIMESTAMPTZ": lambda each: each.replace(tzinfo=UTC)}.get(
        declared, lambda each: each
    )
    wanted, connection = list(map(as_read, moments)), connect(url)
    assert connection.execute("SELECT a FROM t ORDER BY id").fetchall() == [(each,) for each in [*wanted, None]]
    grouped = connection.execute("SELECT a, min(indexed) FROM t WHERE a IS NOT NULL GROUP BY a ORDER BY a").fetchall()
    assert grouped == [(each, each) for each in sorted(set(wanted))]
    low, high = wanted[-5], wanted[-3]
    for column in ("a", "indexed"):
        found = connection.execute(f"SELECT count(*) FROM t WHERE {column} >= ? AND {column} < ?", [low, high])
        assert found.fetchall() == [(sum(low <= each < high for each in wanted),)]
    assert "count(*)" in work.statements[-1]
    assert work.conversions == 0


@pytest.mark.parametrize("pushdown", PUSHDOWNS)
def test_milliseconds_meet_the_keys_of_another_source(make_source, pushdown):
    keys = make_source("duckdb", "CREATE TABLE k AS SELECT TIMESTAMP '2020-09-13 12:26:40' AS a")
    sources = {"s": source(make_source, "DATETIME", [1600000000000, 1600000000001]), "o": keys}
    with plait.connect(sources=sources, pushdown=pushdown) as connection:
        assert connection.execute("SELECT id FROM t JOIN k ON k.a = t.indexed").fetchall() == [(0,)]


@pytest.mark.parametrize("pushdown", PUSHDOWNS)
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([1600000000, 1600000000000, 1600000000000000, 1600000000000000000], ["2020-09-13 12:26:40"] * 4),
        (
            [1600000000000, 86400000, 2000000, -1],
            ["2020-09-13 12:26:40", "1970-01-02", "1970-01-01 00:33:20", "1969-12-31 23:59:59.999"],
        ),
        ([253402300799, 86400], ["9999-12-31 23:59:59", "1970-01-02"]),
        (
            ["'2020-01-02'", "'2020-01-02T03:04'", "'0001-01-01 00:00:00.5'"],
            ["2020-01-02", "2020-01-02 03:04", "0001-01-01 00:00:00.5"],
        ),
    ],
    ids=["mixed units", "the 1970s in milliseconds", "the last second", "short texts"],
)
def test_a_unit_is_that_of_the_column(make_source, connect, values, wanted, pushdown):
    connection = connect(source(make_source, "DATETIME", values), pushdown=pushdown)
    found = connection.execute("SELECT min(a) FROM t GROUP BY id % 9 ORDER BY id % 9").fetchall()
    assert found == [(datetime.fromisoformat(each),) for each in wanted]


def test_an_override_reads_milliseconds(make_source, connect):
    connection = connect(source(make_source, "INT", [1599955200000, 86400000]), types={"t.a": "DATE"})
    assert connection.execute("SELECT a FROM t").fetchall() == [(date(2020, 9, 13),), (date(1970, 1, 2),)]


@pytest.mark.parametrize("declared", ["DATETIME", "TIMESTAMPTZ"])
@pytest.mark.parametrize("late", [1600000000123456789, "'2020-09-13T14:26:40.123456789+02:00'"])
def test_nanoseconds_are_kept(make_source, connect, declared, late):
    early = [1500000000000000000] * 400
    for pushdown in PUSHDOWNS:
        connection = connect(source(make_source, declared, [*early, late, *early]), pushdown=pushdown)
        assert connection.execute("SELECT epoch_ns(max(a)) FROM t").fetchall() == [(1600000000123456789,)]
        assert connection.execute("SELECT a FROM t").description[0][1] == plait.DATETIME


@pytest.mark.parametrize(
    "bad",
    [
        "2023-02-30 10:00:00.5",
        "2023-02-28 24:00:00.5",
        "2023-02-28 10:61:00.5",
        "2023-02-28 10:00:00.5x1",
        "2023-13-01 10:00:00.5",
    ],
)
@pytest.mark.parametrize("zone", ["", "Z", "+01:00"])
def test_a_text_that_is_no_moment_is_an_error_in_a_condition(make_source, connect, bad, zone):
    url = source(make_source, "DATETIME", [f"'2023-02-28 10:00:00.5{zone}'", f"'{bad}{zone}'"])
    with pytest.raises(plait.DataError, match=r"s\.t\.a is declared TIMESTAMP"):
        connect(url).execute("SELECT count(*) FROM t WHERE a > '2020-01-01'")


def test_a_much_used_column_is_converted_once(make_source, connect, work):
    url = source(make_source, "DATETIME", map(SPELLINGS["offset"], MOMENTS))
    sql = "SELECT month(a), min(a), max(a), sum(id) FROM t WHERE a > '2000-01-01' AND id > 3 GROUP BY 1 ORDER BY 1"
    assert connect(url, pushdown="copy").execute(sql).fetchall() == connect(url).execute(sql).fetchall()
    assert work.statements[-1].count('plait_read("t"."a"') == 1


def test_the_first_rows_by_key_are_not_read_through_a_subquery(make_source, connect, work):
    url = source(make_source, "DATETIME", map(SPELLINGS["python"], MOMENTS * 20))
    sql = "SELECT id FROM t WHERE a > '2000-01-01' AND a < '2030-01-01' ORDER BY id LIMIT 1"
    assert connect(url).execute(sql).fetchall() == [(0,)]
    assert work.steps < 500


@pytest.mark.parametrize("pushdown", PUSHDOWNS)
@pytest.mark.parametrize("number", [20240131, 20240131103000, 638422938000000000])
def test_packed_digits_and_ticks_are_not_taken_for_unix_time(make_source, connect, pushdown, number):
    url = make_source("sqlite", "CREATE TABLE t (v DATETIME)", f"INSERT INTO t VALUES ({number}), (NULL)")
    with pytest.raises(plait.DataError, match=f"holds {number}.*types"):
        connect(url, pushdown=pushdown).execute("SELECT max(v) FROM t")


def test_distant_days_are_each_looked_up_in_the_index(make_source, connect, work):
    rows = series(20_000, "i, datetime('2000-01-01', '+' || (i * 6) || ' hours')")
    late = "INSERT INTO t VALUES (0, '2010-01-04T23:00:00-01:00')"
    filling = ["CREATE TABLE t (id INTEGER, v DATETIME)", f"INSERT INTO t {rows}", late, "CREATE INDEX i ON t (v)"]
    cursor = connect(make_source("sqlite", *filling)).execute(
        "SELECT id FROM t WHERE v IN ('2000-01-02', '2010-01-05')"
    )
    assert sorted(cursor.fetchall()) == [(0,), (4,), (14628,)]
    assert work.steps < 10_000
