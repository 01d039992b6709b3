"""Time functions on MySQL and MariaDB. A TIMESTAMPTZ reaches them as the DATETIME that it is in UTC."""

import functools
from decimal import Decimal

from plait.algebra import moments
from plait.algebra.moments import DAY, LENGTHS, MINUTE, SECOND
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.zones import Steps
from plait.sources import time
from plait.sources.dialect import Dialect, Template, Templates, require
from plait.sources.mysql.base import MySQLBase

_START = "TIMESTAMP '0001-01-01 00:00:00'"
_START_SECONDS = 366 * DAY // SECOND
"""What TO_SECONDS gives for it."""
_MICROSECONDS = f"TIMESTAMPDIFF(MICROSECOND, {_START}, {{0}})"


def _seconds(microseconds: int) -> str:
    return f"{Decimal(microseconds) / SECOND:f}"


@functools.lru_cache(maxsize=64)
def _shifted(steps: Steps) -> str:
    """The function INTERVAL is a binary search."""
    if not steps.starts:
        return f"({{0}} + INTERVAL {_seconds(steps.shifts[0])} SECOND)" if steps.shifts[0] else "{0}"
    starts = ",".join(str(_START_SECONDS + each // SECOND) for each in steps.starts)
    shift = f"ELT(1 + INTERVAL(TO_SECONDS({{0}}), {starts}), {','.join(map(_seconds, steps.shifts))})"
    return f"({{0}} + INTERVAL CAST({shift} AS SIGNED) SECOND)"


def is_bounded(double: Expr) -> bool:
    """Whether it is a count of seconds or of longer units, whose sum cannot overflow."""
    match double:
        case Call("/", (dividend, Literal(str(divisor)))):
            return abs(float(divisor)) >= 1 and is_bounded(dividend)
    return isinstance(double, Call) and double.op in ("epoch", "seconds_between")


def _number_of(dialect: MySQLBase, moment: Expr, unit: str) -> str:
    value = dialect.counted_moment(moment)
    if unit == "day":
        return f"TO_DAYS({value})"
    if unit in ("second", "minute", "hour"):
        return f"TO_SECONDS({value}) DIV {LENGTHS[unit] // SECOND}"
    if unit == "millisecond":
        return f"{_MICROSECONDS.format(value)} DIV 1000"
    return f"TIMESTAMPDIFF({unit.upper()}, {_START}, {value})"


def _bucket(dialect: Dialect, call: Call) -> str:
    moment, width = call.args[0], time.number(call)
    if width == DAY:
        return f"CAST(DATE({dialect.value(moment)}) AS DATETIME)"
    require(not width % SECOND)
    if first := moments.BUCKET_ORIGIN % width:
        time.odd_outside(dialect, moment, first, None)
    since = f"(TO_SECONDS({dialect.value(moment)}) - {_START_SECONDS + first // SECOND})"
    return f"({_START} + INTERVAL {since} DIV {width // SECOND} * {width // SECOND} + {first // SECOND} SECOND)"


def _month_bucket(dialect: MySQLBase, call: Call) -> str:
    require(not 12 % (months := time.number(call)))
    return f"({_START} + INTERVAL {_number_of(dialect, call.args[0], 'month')} DIV {months} * {months} MONTH)"


def _from_epoch(dialect: Dialect, call: Call) -> str:
    seconds = f"{dialect.value(call.args[0])} * {_seconds(time.number(call))}"
    return f"(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {seconds} SECOND)"


def _plus(interval: Template) -> Template:
    return time.adding(
        lambda dialect, call: f"({dialect.value(call.args[0])} + INTERVAL {dialect.fill(interval, call)})", 1, 10000
    )


TEMPLATES: Templates = {
    **time.SHARED,
    "shift": lambda dialect, call: _shifted(time.steps_of(call)).format(dialect.value(call.args[0])),
    "is_finite": "(TO_DAYS({0}) > 0)",
    "as_date": "DATE({0})",
    "as_timestamp": "CAST({0} AS DATETIME)",
    **{part: f"EXTRACT({part.upper()} FROM {{0}})" for part in ("year", "quarter", "month", "day")},
    **{part: f"{part.upper()}({{0}})" for part in ("dayofyear", "hour", "minute", "second")},
    "year_of_era": "EXTRACT(YEAR FROM {0})",
    "dayofweek": "(DAYOFWEEK({0}) - 1)",
    "isodow": "(WEEKDAY({0}) + 1)",
    "week": "WEEK({0}, 3)",
    "yearweek": "YEARWEEK({0}, 3)",
    "isoyear": "(YEARWEEK({0}, 3) DIV 100)",
    "millisecond": f"({_MICROSECONDS} % {MINUTE} DIV 1000)",
    "microsecond": f"({_MICROSECONDS} % {MINUTE})",
    "bucket": _bucket,
    "month_bucket": _month_bucket,
    "add_time": _plus(lambda _, call: f"{_seconds(time.number(call))} SECOND"),
    "add_months": _plus("{1} MONTH"),
    "add_days": _plus("CAST({1} AS SIGNED) * {2} DAY"),
    "from_epoch": time.from_epoch(_from_epoch),
    **dict.fromkeys(("date_diff", "days_between"), time.by_numbers(_number_of, "DIV")),
}
