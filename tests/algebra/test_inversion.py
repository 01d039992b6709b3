"""A comparison of a monotone function keeps the same rows as the ranges that replace it."""

import random
import re
from contextlib import closing

import duckdb
import pytest

from plait.algebra import moments, types, zones
from plait.algebra.queries import Call, Ref, conjuncts, walk
from plait.algebra.tables import Column, Table, TableName
from plait.planner.analyze.constants import Constants
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Block, Input, Use
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sql import syntax
from plait.sql.binder import Binder, as_text
from plait.sql.nodes import ColumnRef, SelectNode

COLUMNS = {"d": types.DATE, "t": types.TIMESTAMP, "z": types.TIMESTAMPTZ, "n": types.BIGINT}
# Midnights that are skipped or repeated, a change by half an hour, one at 02:45, and a skipped day.
ZONES = ["UTC", "Europe/Oslo", "America/Havana", "Australia/Lord_Howe", "Pacific/Chatham", "Pacific/Apia"]
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
FUNCTIONS = [
    *(f"x::{type_}" for type_ in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")),
    *(f"date_trunc('{unit}', x)" for unit in UNITS),
    *(f"date_diff('{unit}', {ends})" for unit in UNITS for ends in ("x, c", "c, x") if unit != "week"),
    *(f"x {sign} INTERVAL {amount}" for sign in "+-" for amount in ("1 DAY", "1 MONTH", "1 YEAR", "90 MINUTE")),
    *(f"time_bucket(INTERVAL {width}, x)" for width in ("15 MINUTE", "5 DAY", "5 MONTH")),
    *(f"strftime(x, '{format_}')" for format_ in ("%Y", "%Y-%m", "%Y-%m-%d", "%Y/%m/%d %H:%M")),
    *("year(x)", "epoch(x)", "epoch_ms(x)", "epoch_us(x)", "x AT TIME ZONE 'America/St_Johns'", "x::DATE - 3"),
    *("x::DATE - c::DATE", "date_diff('week', x::DATE, c::DATE)", "year(x + INTERVAL 1 MONTH)"),
    *("x::TIMESTAMP + INTERVAL '1 month -3 days 2 hours'", "to_timestamp(n)::DATE", "epoch_ms(n)"),
]
OF_A_PART = ["monthname(x)", "dayname(x)", "strftime(x, '%a')", "strftime(x, '%m')", "strftime(x::TIMESTAMP, '%H')"]
OF_FINITE = ["x::TIMESTAMP - c", "c::TIMESTAMP - x"]
TESTS = ["{} = {}", "{} <> {}", "{} < {}", "{} <= {}", "{} > {}", "{} >= {}", "NOT {} >= {}"]
TESTS += ["{} BETWEEN {} AND {}", "{} NOT IN ({}, {})", "{} IS NOT DISTINCT FROM {}"]
MINUTES = [
    0,
    1,
    15,
    30,
    45,
    60,
    90,
    120,
    180,
    1380,
    1410,
    1440,
    1470,
    1500,
    *(1440 * days for days in (28, 30, 31, 365)),
]
FAR = ["infinity", "-infinity", "2011-06-01 (BC)", "0001-06-01 (BC)", "20115-06-01", "201150-06-01", None]


def lowering_of(binder):
    """Lowers a text over `COLUMNS`, by a method of `Lowering`."""
    table = Table(TableName("", "", "m"), tuple(Column(*each) for each in COLUMNS.items()))
    input_ = Input(syntax.table("m"), "m", list(COLUMNS), Block(SelectNode([])), table=table, name="m")

    def lower(text, method=Lowering.condition, **options):
        tree = syntax.parse(f"SELECT {text}").select_list[0]
        tree = syntax.replace_all(tree, ColumnRef, lambda node: Use(input_, [*COLUMNS].index(node.names[0])))
        return method(Lowering(Constants(binder, {})), tree, **options)

    return lower


def fill(oracle, zone, chance, year):
    """Rows around the zone's clock changes in a year, and around the end of a month."""
    days = range(moments.year_start(year), moments.year_start(year + 1) + 100 * moments.DAY, zones.REACH)
    changes = sorted({each.at for day in days for each in zones.around(zone, day).changes})
    centres = [*chance.sample(changes, min(len(changes), 3)), moments.month_start(12 * year + 2)]
    counts = {
        at + sign * each * moments.MINUTE - tick
        for at in centres
        for each in MINUTES
        for sign in (1, -1)
        for tick in (0, 1)
    }
    texts = [moments.literal(each, types.TIMESTAMPTZ).text for each in sorted(counts)]
    oracle.execute(f"SET TimeZone = '{zone}'")
    oracle.execute(
        "CREATE OR REPLACE TABLE m AS SELECT v::DATE AS d, v::TIMESTAMPTZ AS z, epoch_us(z) // 1000000 AS n, "
        "CASE WHEN hash(v) % 2 THEN v::TIMESTAMP ELSE z::TIMESTAMP END AS t, v IN $1 AS is_near "
        "FROM unnest($1 || $2) AS u(v)",
        [texts, FAR],
    )


def check(oracle, lower, chance, function, column, draws):
    """Compares the function with some values. Gives the lowered conditions, and whether each is exact."""

    def values(sql):
        type_ = str(oracle.sql(f"SELECT {sql} FROM m").types[0])
        found = oracle.execute(f"SELECT {as_text(sql, type_)} FROM m WHERE is_near ORDER BY z").fetchall()
        return type_, [f"CAST('{text}' AS {type_})" for (text,) in found]

    names = {"x": column, "c": chance.choice(values(column)[1])}
    type_, own = values(sql := re.sub(r"\b[xc]\b", lambda name: names[name[0]], function))
    choices = [own, own, values(chance.choice("dtz"))[1]] if type_ in moments.TYPES else [own]
    tests = TESTS[:-2] if function in OF_FINITE else TESTS
    texts = [chance.choice(tests).format(f"({sql})", *chance.sample(chance.choice(choices), 2)) for _ in range(draws)]
    found = {text: (expr or lower(text, may_weaken=True), bool(expr)) for text in texts for expr in [lower(text)]}
    wrong = [
        f"count(*) FILTER ((({text}) IS TRUE) {'<>' if is_exact else '>'} ({DuckDBDialect().predicate(expr)} IS TRUE))"
        for text, (expr, is_exact) in found.items()
    ]
    rows = "(FROM m WHERE isfinite(z)) AS m" if function in OF_FINITE else "m"
    counts = oracle.execute(f"SELECT {', '.join(wrong)} FROM {rows}").fetchall()[0]
    assert not [text for text, count in zip(found, counts, strict=True) if count]
    return [*found.values()]


@pytest.fixture
def lower(zone):
    with closing(Binder(zone)) as binder:
        yield lowering_of(binder)


@pytest.mark.parametrize("zone", ZONES)
def test_the_ranges_keep_the_rows_that_duckdb_keeps(lower, zone):
    chance, found = random.Random(zone), []
    with duckdb.connect(config={"threads": 1}) as oracle:
        fill(oracle, zone, chance, 2011)
        for function in [*FUNCTIONS, *OF_A_PART, *OF_FINITE]:
            has_time = re.search(r"trunc\('(hour|minute|second)", function)
            column = chance.choice("tz" if has_time else "dtz") if zone == "UTC" else "t" if "TZ" in function else "z"
            found += (own := check(oracle, lower, chance, function, column, draws=4))
            left = {
                node.op for expr, _ in own for node in walk(expr) if isinstance(node, Call) and node.type != "BOOLEAN"
            }
            assert not left or function in OF_A_PART, function
    # Most of these bounds lie beside a clock change.
    assert sum(is_exact for _, is_exact in found) >= len(found) * (1 if zone == "UTC" else 0.7)


@pytest.mark.parametrize("zone", ["UTC"])
@pytest.mark.parametrize(
    "text",
    ["month(t) = 3", "t::DATE = d", "t::DATE = 'infinity'", "year(t) IN (2020, NULL)", "strftime(t, '%d.%m.%Y') > '1'"],
)
def test_other_conditions_keep_their_function(lower, text):
    assert isinstance(lower(text).args[0], Call)


@pytest.mark.parametrize("zone", ["UTC"])
def test_a_value_keeps_a_function_that_is_null_for_infinity(lower):
    assert lower("year(t) > 2020", Lowering.value).args[0].op == "year"
    assert isinstance(lower("t::DATE > '2020-01-01'", Lowering.value).args[0], Ref)


@pytest.mark.parametrize("zone", ["UTC"])
def test_a_long_list_stays_beside_one_range(lower):
    days = ", ".join(f"DATE '2020-01-01' + {2 * each}" for each in range(100))
    low, high, listed = conjuncts(lower(f"t::DATE IN ({days})"))
    assert (low.args[1].text, high.args[1].text, listed.op) == ("2020-01-01 00:00:00", "2020-07-18 00:00:00", "in")
