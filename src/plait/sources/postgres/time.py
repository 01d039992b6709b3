"""Time functions on PostgreSQL. None depends on the session's time zone, and each minds infinity and the years BC."""

import functools

from plait.algebra import moments, types
from plait.algebra.functions.row import text_of
from plait.algebra.moments import DAY, HOUR, LENGTHS, MINUTE, MONTHS, SECOND
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.zones import Steps
from plait.embedded import quote_text
from plait.sources import time
from plait.sources.dialect import Dialect, Template, Templates, require, unless

_FIRST_YEAR = -4712
_UNITS = {length: unit for unit, length in LENGTHS.items()}
_MONTH_UNITS = {months: unit for unit, months in MONTHS.items()}
_FIELDS = {"dayofyear": "doy", "dayofweek": "dow", "millisecond": "milliseconds", "microsecond": "microseconds"}
_YEAR = "(date_part('year', {0})::int8 + ({0} < '0001-01-01')::int4)"
"""DuckDB counts 1 BC as the year 0."""
_BEFORE_CHRIST = "{0} < '0002-01-01'"


def literal(moment: Literal) -> str:
    text = moment.text or ""
    count = moments.count(text, moment.type)
    require(count is None or count * moments.tick(moment.type) >= moments.year_start(_FIRST_YEAR))
    return f"{moment.type} {quote_text(text.replace(' (BC)', '') + ' BC' if 'BC' in text else text)}"


def _duration(microseconds: int) -> str:
    """Unlike days, hours are the same in every zone."""
    hours, rest = divmod(abs(microseconds), HOUR)
    seconds = f":{rest % MINUTE / SECOND:09.6f}".rstrip("0").removesuffix(".") if rest % MINUTE else ""
    return f"{'-' if microseconds < 0 else ''}{hours}:{rest // MINUTE:02}{seconds}"


@functools.lru_cache(maxsize=64)
def _looked_up(steps: Steps, sign: int, type_: str) -> str:
    """The template of the interval by which the steps move a moment. `width_bucket` is a binary search."""
    if not steps.starts:
        return f"INTERVAL '{_duration(sign * steps.shifts[0])}'"
    starts = ",".join((moments.literal(each, type_).text or "").replace(":00:00", ":00") for each in steps.starts)
    shifts = ",".join(_duration(sign * each) for each in steps.shifts)
    name = "timestamptz" if type_ == types.TIMESTAMPTZ else "timestamp"
    return f"('{{{{{shifts}}}}}'::interval[])[width_bucket({{0}}, '{{{{{starts}}}}}'::{name}[]) + 1]"


def _shift(dialect: Dialect, call: Call) -> str:
    moment, sign = call.args[0], -1 if (call.args[0].type, call.type) == (types.TIMESTAMP, types.TIMESTAMPTZ) else 1
    amount = _looked_up(time.steps_of(call), sign, moment.type)
    return (f"({{0}} + {amount})" if moment.type == call.type else f"timezone({amount}, {{0}})").format(
        dialect.value(moment)
    )


def _part(dialect: Dialect, call: Call) -> str:
    """A part that repeats is NULL for infinity, as in DuckDB, except before version 9.6."""
    part = f"date_part('{_FIELDS.get(call.op, call.op)}', {{0}})"
    whole = f"floor({part})::int8" if call.op in ("second", "millisecond") else f"{part}::int8"
    return dialect.fill(whole if dialect.version >= 90600 else _if_finite(whole), call)


def _if_finite(template: str) -> str:
    return f"CASE WHEN isfinite({{0}}) THEN {template} END"


def _bucket(dialect: Dialect, call: Call) -> str:
    """`date_bin` is the quicker. Some early releases of versions 14 to 16 get it wrong before its origin."""
    moment, width = dialect.value(call.args[0]), time.number(call)
    origin = literal(moments.literal(moments.BUCKET_ORIGIN, types.TIMESTAMP))
    if dialect.version >= 170000 or (dialect.version >= 140000 and dialect.version % 100 >= 12):
        return f"date_bin('{_duration(width)}', {moment}, {origin})"
    require(not width % SECOND)
    if width in _UNITS:
        return f"date_trunc('{_UNITS[width]}', {moment})"
    # This computes with doubles, which hold the microseconds of a few centuries.
    require(width < 365 * DAY)
    time.odd_outside(dialect, call.args[0], moments.year_start(1800), moments.year_start(2200))
    count = f"floor(date_part('epoch', date_trunc('second', {moment}) - {origin}) / {width // SECOND})"
    return f"({origin} + {count} * INTERVAL '{_duration(width)}')"


def _month_bucket(dialect: Dialect, call: Call) -> str:
    require(time.number(call) in _MONTH_UNITS)
    return f"date_trunc('{_MONTH_UNITS[time.number(call)]}', {dialect.value(call.args[0])})"


def _number_of(dialect: Dialect, moment: Expr, unit: str) -> str:
    if unit in MONTHS:
        month = f"({_YEAR} * 12 + date_part('month', {{0}})::int8 - 1)"
        number = {"year": _YEAR, "month": month, "quarter": f"{month} / 3"}[unit]
    else:
        number = "({0}::date - DATE '1970-01-01')::int8"
        if unit != "day":
            of_day = f"(date_part('epoch', {{0}}::time) * {SECOND})::int8"
            number = f"{number} * {DAY // LENGTHS[unit]} + {of_day} / {LENGTHS[unit]}"
    return _if_finite(number).format(dialect.value(moment))


def _day_number(dialect: Dialect, day: Expr, _: str) -> str:
    """DuckDB subtracts an infinite date as the largest integer."""
    infinite = f"WHEN {{0}} = 'infinity' THEN {2**31 - 1} WHEN {{0}} = '-infinity' THEN {1 - 2**31}"
    return f"CASE WHEN isfinite({{0}}) THEN {{0}} - DATE '1970-01-01' {infinite} END::int8".format(dialect.value(day))


def _seconds_between(dialect: Dialect, call: Call) -> str:
    start, end = map(dialect.value, time.local_ends(dialect, call))
    return f"date_part('epoch', {end} - {start})"


def _of_finite(template: Template) -> Template:
    """DuckDB refuses to subtract an infinite timestamp."""
    return unless("NOT (isfinite({0}) AND isfinite({1}))", template)


def _plus(interval: Template) -> Template:
    return time.adding(
        lambda dialect, call: f"({dialect.value(call.args[0])} + {dialect.fill(interval, call)})", 1, None
    )


TEMPLATES: Templates = {
    **time.SHARED,
    "shift": _shift,
    # Written as a range, it does not make the server's planner expect fewer rows.
    "is_finite": "({0} > '-infinity' AND {0} < 'infinity')",
    "as_date": "({0})::date",
    "as_timestamp": "({0})::timestamp",
    "year": _if_finite(_YEAR),
    # The year of infinity is infinite, or 0 before version 9.6.
    "year_of_era": "nullif(nullif(abs(date_part('year', {0})), 'infinity'), 0)::int8",
    "isoyear": unless(_BEFORE_CHRIST, _if_finite("date_part('isoyear', {0})::int8")),
    "yearweek": unless(_BEFORE_CHRIST, _if_finite("(date_part('isoyear', {0}) * 100 + date_part('week', {0}))::int8")),
    **dict.fromkeys(("quarter", "month", "week", "day", "isodow", "hour", "minute", "second", *_FIELDS), _part),
    "bucket": _bucket,
    "month_bucket": _month_bucket,
    "add_time": _plus(lambda _, call: f"INTERVAL '{_duration(time.number(call))}'"),
    "add_months": _plus(lambda _, call: f"INTERVAL '{text_of(call.args[1])} months'"),
    "add_days": _plus("({1} * {2})::int4"),
    "from_epoch": time.from_epoch(
        lambda dialect, call: dialect.fill(
            f"(TIMESTAMP '1970-01-01' + {{0}} / {SECOND // time.number(call)} * INTERVAL '1 second'"
            f" + {{0}} % {SECOND // time.number(call)} * INTERVAL '1 millisecond')",
            call,
        )
    ),
    "date_diff": time.by_numbers(_number_of),
    "days_between": time.by_numbers(_day_number),
    "elapsed": _of_finite(time.SHARED["elapsed"]),
    "seconds_between": _of_finite(_seconds_between),
}
