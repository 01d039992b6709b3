"""Time functions and conditions on them give DuckDB's answers at every source, in any zone and on awkward values."""

import functools
import itertools
import re
from collections import Counter

import duckdb
import pytest

import plait
from testbed.tables import Table

# Sao Paulo skipped and repeated midnights, and Lord Howe changes its clocks by half an hour.
ZONES = ("UTC", "Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe")
CHANGES = ("2020-03-29 01:00", "2020-10-25 01:00", "2017-10-15 03:00", "2018-02-18 02:00", "2020-04-04 15:00")
ORDINARY = [
    *("0001-01-03 00:00:00", "0300-03-01 12:00:00", "1582-10-10 01:02:03", "1893-03-31 23:30:00"),
    *("1969-12-31 23:59:59.999", "1970-01-01 00:00:00.001", "1989-12-31 23:30:00", "1990-01-01 00:10:00"),
    *("2019-12-30 00:00:00", "2019-12-31 23:30:00", "2020-01-31 22:30:00", "2020-02-29 00:00:00.5"),
    *("2021-01-03 23:59:59.999", "2039-12-31 23:59:00", "2060-07-01 22:30:00", "9990-12-31 23:59:59"),
]
FINE = ["1969-12-31 23:58:59.9995", "2020-02-29 23:59:59.999999", "2020-06-30 00:00:00.0005"]
FAR = ["2020-06-01 (BC) 12:00:00", "0001-12-31 (BC) 23:00:00", "20205-06-01 12:00:00", "infinity", "-infinity"]
FOREIGN_SETTINGS = [
    f"DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET {name} = %L', current_database(), '{value}'); END $$"
    for name, value in {"TimeZone": "Asia/Kathmandu", "DateStyle": "SQL, DMY", "IntervalStyle": "sql_standard"}.items()
]
"""No answer may depend on these."""

PARTS = "year isoyear quarter month week day doy dow isodow yearweek hour minute second millisecond microsecond epoch"
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
VALUES = [
    *(f"extract({part} FROM x)" for part in PARTS.split()),
    *(f"date_trunc('{unit}', x)" for unit in UNITS),
    *(f"date_diff('{unit}', x, y)" for unit in (*UNITS, "millisecond", "microsecond")),
    *(f"time_bucket(INTERVAL {width}, x)" for width in ("15 MINUTE", "5 DAY", "6 MONTH")),
    *(
        f"x {amount}"
        for amount in ("+ INTERVAL 1 DAY", "- INTERVAL 90 MINUTE", "+ INTERVAL 1 MONTH", "- INTERVAL 2 YEAR")
    ),
    *(f"x::{type_}" for type_ in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")),
    *(
        "x AT TIME ZONE 'America/New_York'",
        "x AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Oslo'",
        "epoch_ms(x)",
        "epoch_us(x)",
        "monthname(x)",
        "dayname(x)",
        "isfinite(x)",
    ),
    *("x::DATE - y::DATE", "x::DATE - 400", "x::DATE + n::INTEGER", "x < z", "to_timestamp(n)", "epoch_ms(n)"),
]
OF_FINITE = ["epoch(x - y::TIMESTAMP)", "x::TIMESTAMP - y > INTERVAL '1 day 30 minutes'"]
"""DuckDB refuses to subtract an infinite timestamp."""


def moments_for(kind):
    near = "SELECT (c::TIMESTAMP + to_minutes(m))::VARCHAR FROM unnest(?) a(c), unnest(?) b(m)"
    with duckdb.connect() as connection:
        found = connection.execute(near, [CHANGES, [-1470, -1410, -61, -30, -1, 0, 30, 60, 90, 1400]]).fetchall()
    far = {"postgresql": FAR, "duckdb": FAR}.get(kind, [])
    return [*(each for (each,) in found), *ORDINARY, *(FINE if kind != "mongodb" else []), *far, None]


def rows_for(kind):
    """Each type of moment stands in two columns, whose values differ."""
    texts = moments_for(kind)

    def spellings(text):
        if text is None or "infinity" in text:
            return text, text, text
        day, _, time = text.replace(" (BC)", "").partition(" ")
        if "BC" in text and kind == "postgresql":
            return f"{day} BC", f"{day} {time} BC", f"{day} {time}+00 BC"
        is_held = kind not in ("mariadb", "mysql") or "1971" < text < "2038"
        zoned = text + ("" if kind in ("mariadb", "mysql") else "+00")
        return text.rpartition(" ")[0], text, zoned if is_held else None

    pairs = [(text, texts[(place * step + 1) % len(texts)]) for step in (1, 7) for place, text in enumerate(texts)]
    return [(id_, (id_ - 40) * 37, *spellings(a), *spellings(b)) for id_, (a, b) in enumerate(pairs)]


def table_for(kind):
    is_mysql = kind in ("mariadb", "mysql")
    declared = ["DATE", "DATETIME(6)", "TIMESTAMP(6)"] if is_mysql else ["DATE", "TIMESTAMP", "TIMESTAMPTZ"]
    names = ["d", "t", "z", "d2", "t2", "z2"]
    columns = {"id": "INTEGER", "n": "INTEGER", **dict(zip(names, itertools.cycle(declared)))}
    indexes = () if kind == "duckdb" else ("d", "t", "z")
    return Table("m", columns, rows_for(kind), key="id", indexes=indexes, nullable=names)


@pytest.fixture(scope="module")
def source(make_source):
    @functools.cache
    def made(kind):
        prelude = ["SET time_zone = '+00:00'"] * (kind in ("mariadb", "mysql"))
        prelude += FOREIGN_SETTINGS * (kind == "postgresql")
        url = make_source(kind, *prelude, table_for(kind))
        return {"url": url, "types": {"m.d": "DATE", "m.d2": "DATE", "m.n": "INTEGER"} if kind == "mongodb" else {}}

    return made


class Pair:
    """Plait on a source, and DuckDB on a copy of its table."""

    def __init__(self, entry, zone):
        self.plait = plait.connect(sources={"s": entry}, pushdown="largest", timezone=zone)
        self.oracle = duckdb.connect(config={"threads": 1})
        self.oracle.execute(f"SET TimeZone = '{zone}'")
        self.oracle.register(
            "copied", self.plait.execute("SELECT id, n, d, t, z, d2, t2, z2 FROM s.m").fetch_arrow_table()
        )
        self.oracle.execute("CREATE SCHEMA s; CREATE TABLE s.m AS FROM copied")

    def check(self, query):
        """Asserts that the answers agree, and gives the report of the one fetch."""
        shown = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query})"
        self.cursor = cursor = self.plait.execute(query)
        self.oracle.register("found", cursor.fetch_arrow_table())
        (fetch,) = (step for step in cursor.report.steps if step.source)
        found = Counter(self.oracle.execute("SELECT CAST(COLUMNS(*) AS VARCHAR) FROM found").fetchall())
        wanted = Counter(self.oracle.execute(shown).fetchall())
        assert (found - wanted, wanted - found) == (Counter(), Counter()), f"{query}\n{fetch.query[:1500]}"
        return fetch


@pytest.fixture
def pair(source, kind, zone):
    made = Pair(source(kind), zone)
    yield made
    made.plait.close()
    made.oracle.close()


def on(column, text):
    return re.sub(r"\b[xy]\b", lambda name: column + "2" * (name[0] == "y"), text)


def stays_local(kind, zone, column, text):
    """Whether a source is not asked for a value."""
    is_zoned = column == "z" and zone != "UTC"
    return bool(
        (column == "d" and re.search(r"(extract|trunc)\('?(hour|minute|\w*second)", text))
        or (column == "z" and "diff('week'" in text and kind != "duckdb")
        or (kind == "postgresql" and "6 MONTH" in text)
        or (kind == "sqlite" and text in ("epoch_ms(n)", "x::DATE + n::INTEGER"))
        or (kind == "mongodb" and re.search(r"yearweek|\bn\b|x < z", text))
        # This zone has changed its clocks at the start of a month.
        or (is_zoned and zone == "America/Sao_Paulo" and re.search(r"diff\('(year|quarter|month)", text))
        or (is_zoned and kind != "duckdb" and zone == "Australia/Lord_Howe" and "diff('hour'" in text)
    )


CASES = [
    *(("postgresql", zone) for zone in ZONES),
    *((kind, zone) for kind in ("mariadb", "sqlite") for zone in ZONES[:2]),
    *(("mysql", "UTC"), ("mongodb", "UTC"), ("duckdb", ZONES[1])),
]


@pytest.mark.parametrize(("kind", "zone"), CASES)
def test_values(pair, kind, zone):
    """Each row is a group of its own, so the source computes each value inside an aggregate."""
    for column in "dt" if kind == "mongodb" else "dtz" if zone == "UTC" else "z":
        texts = [*VALUES, *["x::TIMESTAMP::TIMESTAMPTZ", "t::TIMESTAMPTZ", "d < x"] * (zone != "UTC")]
        finite = on(column, "WHERE isfinite(x) AND isfinite(y)")
        for chosen, where in ((texts[::2], ""), (texts[1::2], ""), (OF_FINITE, finite)):
            sent = [f"max({on(column, text)})" for text in chosen if not stays_local(kind, zone, column, text)]
            fetch = pair.check(f"SELECT id % 1000, {', '.join(sent)} FROM s.m {where} GROUP BY 1")
            assert len(re.findall(r'\bmax\(|bool_or\(|"\$a\d+"', fetch.query)) >= len(sent), fetch.query[:500]


GROUPS = [
    *(f"date_trunc('{unit}', x)" for unit in ("year", "month", "week", "day", "century")),
    *("date_trunc('month', x)::DATE", "strftime(x, '%Y-%m')", "strftime(x, '%a %-d')", "last_day(x)", "decade(x)"),
    "strftime(x, '%Y') || '-Q' || quarter(x)",
]


@pytest.mark.parametrize(("kind", "zone"), CASES)
def test_groups(pair, kind, zone):
    """The rows of a few days around each clock change make far fewer groups."""
    column = "t" if kind == "mongodb" else "z"
    for text in GROUPS if kind == "postgresql" else GROUPS[1::3]:
        assert pair.check(on(column, f"SELECT {text}, count(*), sum(n) FROM s.m GROUP BY 1")).rows <= 45, text
    pair.check(on(column, "SELECT date_trunc('hour', x), strftime(y, '%H:%M'), count(*) FROM s.m GROUP BY ALL"))


RANGES = [
    "x::DATE = DATE '2020-10-25'",
    "x::DATE IN ('2020-03-29', '2017-10-15', '2018-02-17')",
    "year(x) = 2020",
    "NOT year(x) < 2020",
    "date_trunc('month', x) BETWEEN '2020-02-01' AND '2020-03-15'",
    "strftime(x, '%Y-%m') = '2020-03'",
    "x + INTERVAL 1 MONTH >= TIMESTAMPTZ '2020-02-29 12:00:00+00'",
    "date_diff('day', x, TIMESTAMPTZ '2020-10-30 12:00:00+00') < 5",
    "x::TIMESTAMP >= TIMESTAMP '2020-10-25 02:15:00'",
    "x > TIMESTAMPTZ '2020-03-29 01:15:00+00'",
]


@pytest.mark.parametrize(("kind", "zone"), [case for case in CASES if case[1] != ZONES[-1]])
def test_a_condition_on_a_monotone_function_is_decided_on_the_bare_column(pair, kind, zone):
    for text, column in zip(RANGES, itertools.cycle("td" if kind == "mongodb" else "zzt")):
        query = on(column, f"SELECT id FROM s.m WHERE {text}")
        fetch = pair.check(query)
        assert [(fetch.rows,)] == pair.oracle.execute(f"SELECT count(*) FROM ({query})").fetchall(), query
        assert not re.search(r"timezone|date_part|EXTRACT|INTERVAL|TO_SECONDS|plait_shift|\$year", fetch.query), query


@pytest.mark.parametrize(("kind", "zone"), [("postgresql", "Europe/Oslo"), ("sqlite", "Europe/Oslo")])
@pytest.mark.parametrize(
    "condition",
    [
        "date_trunc('hour', z) = TIMESTAMPTZ '2020-10-25 01:00:00+00'",
        "z + INTERVAL 1 DAY > TIMESTAMPTZ '2020-10-25 00:45:00+00'",
        "strftime(z, '%Y-%m') >= '2020-10'",
        "hour(z) = 2",
        "dayname(z) NOT IN ('Saturday', 'Sunday')",
        "z::DATE = z2::DATE",
    ],
)
def test_other_conditions_narrow_the_fetch(pair, kind, zone, condition):
    assert pair.check(f"SELECT id FROM s.m WHERE {condition}").rows < len(rows_for(kind)) * 0.7


@pytest.mark.parametrize(("kind", "zone"), [("postgresql", "Europe/Oslo")])
def test_a_plan_with_a_range_serves_other_values(pair, kind, zone):
    query = "SELECT id FROM s.m WHERE z::DATE = '{}' AND year(t) < {}"
    for place, values in enumerate([("2020-10-24", 2021), ("2020-03-29", 2022), ("2020-10-25", 2023)]):
        pair.check(query.format(*values))
        assert pair.cursor.report.reused_plan == bool(place)


@pytest.mark.parametrize(("kind", "zone"), [("postgresql", "Europe/Oslo")])
def test_nested_functions_that_would_make_a_huge_statement_stay_local(pair, kind, zone):
    assert len(pair.check(f"SELECT count(*) FROM s.m WHERE z{' + INTERVAL 1 DAY' * 30} > z2").query) < 500


@pytest.mark.parametrize(("kind", "zone"), [("postgresql", "Europe/Oslo"), ("mariadb", "Europe/Oslo")])
@pytest.mark.parametrize("bound", ["DATE '294000-01-01'", "TIMESTAMP '290000-01-01 (BC)'", "DATE '9999-12-31'"])
def test_a_bound_in_a_far_year(pair, kind, zone, bound):
    pair.check(f"SELECT count(*) FILTER (z < {bound}), count(*) FILTER (z::DATE <= {bound}) FROM s.m")
    pair.check(f"SELECT id FROM s.m WHERE date_trunc('month', z) < {bound} OR date_diff('day', z, {bound}) < 0")
