"""Time functions on SQLite. They take and give a moment as DuckDB's text for it, which is in UTC for a TIMESTAMPTZ.

SQLite's own functions round to milliseconds, so they get the text without its fraction of a second. Some versions
print a wrong day for the first centuries, so those rows are odd where SQLite prints one.
"""

from datetime import datetime, timedelta

from plait.algebra import moments
from plait.algebra.moments import DAY, HOUR, LENGTHS, MINUTE, SECOND
from plait.algebra.queries import Call, Expr
from plait.sources import time
from plait.sources.dialect import Dialect, Template, Templates, require, unless

_FIRST_YEAR = 1000
_WHOLE = "substr({0}, 1, 19)"
_SECONDS = f"(strftime('%s', {_WHOLE}) + {moments.EPOCH // SECOND})"
"""Since the start of the year 1."""
_FRACTION = "CAST(substr(substr({0}, 21) || '000000', 1, 6) AS INTEGER)"
_THURSDAY = "substr({0}, 1, 10), '-3 days', 'weekday 4'"
_WEEK = f"((strftime('%j', {_THURSDAY}) + 6) / 7)"
_ISO_YEAR = f"CAST(strftime('%Y', {_THURSDAY}) AS INTEGER)"
_EARLY = f"{{0}} < '{_FIRST_YEAR}-'"
_KEPT = {SECOND: 19, MINUTE: 16, HOUR: 13, DAY: 10}
"""How many characters of a timestamp stay when it is truncated to a unit."""


def _digits(start: int, length: int = 2) -> str:
    return f"CAST(substr({{0}}, {start}, {length}) AS INTEGER)"


def shifted(text: str | None, kind: str, zone: str) -> str | None:
    """The function `plait_shift`. What it gives for an odd row does not matter."""
    if text is None or not "1001" < text < "9999":
        return text
    count = (datetime.fromisoformat(text[:19]) - datetime.min) // timedelta(microseconds=1)
    return f"{datetime.min + timedelta(microseconds=time.steps(kind, zone).shifted(count))}{text[19:]}"


def _shift(dialect: Dialect, call: Call) -> str:
    if time.steps_of(call).shifts == (0,):
        return dialect.value(call.args[0])
    return dialect.fill("plait_shift({0}, {1}, {2})", call)


def _number_of(dialect: Dialect, moment: Expr, unit: str) -> str:
    month = f"({_digits(1, 4)} * 12 + {_digits(6)} - 1)"
    if unit not in LENGTHS:
        number = f"{month} / {moments.MONTHS[unit]}"
    elif LENGTHS[unit] < SECOND:
        number = f"({_SECONDS} * {SECOND} + {_FRACTION}) / {LENGTHS[unit]}"
    else:
        number = f"{_SECONDS} / {LENGTHS[unit] // SECOND}"
    return number.format(dialect.value(moment))


def _bucket(dialect: Dialect, call: Call) -> str:
    if (width := time.number(call)) in _KEPT:
        return dialect.fill(f"(substr({{0}}, 1, {_KEPT[width]}) || '{'0001-01-01 00:00:00'[_KEPT[width] :]}')", call)
    require(not width % SECOND)
    time.odd_outside(dialect, call.args[0], moments.year_start(_FIRST_YEAR) + width, None)
    first, seconds = moments.BUCKET_ORIGIN % width // SECOND, width // SECOND
    start = f"({_SECONDS} - {first}) / {seconds} * {seconds} - {moments.EPOCH // SECOND - first}"
    return dialect.fill(f"datetime({start}, 'unixepoch')", call)


def _month_bucket(dialect: Dialect, call: Call) -> str:
    require(not 12 % (months := time.number(call)))
    month = f"substr(({_digits(6)} - 1) / {months} * {months} + 101, 2)"
    kept = "substr({0}, 1, 7)" if months == 1 else f"substr({{0}}, 1, 5) || {month}"
    return dialect.fill(f"({kept} || '-01 00:00:00')", call)


def _add_time(dialect: Dialect, call: Call) -> str:
    require(not time.number(call) % SECOND)
    return dialect.fill(f"(datetime({_WHOLE}, '{time.number(call) // SECOND} seconds') || substr({{0}}, 20))", call)


def _add_months(dialect: Dialect, call: Call) -> str:
    """SQLite carries the days that the new month lacks into the next one."""
    day, months = "substr({0}, 1, 10)", time.number(call)
    last = f"date({day}, 'start of month', '{months + 1} months', '-1 day')"
    return dialect.fill(f"(min(date({day}, '{months} months'), {last}) || substr({{0}}, 11))", call)


def _from_epoch(dialect: Dialect, call: Call) -> str:
    require(time.number(call) == SECOND)
    return dialect.fill("datetime({0}, 'unixepoch')", call)


def _adding(template: Template) -> Template:
    return time.adding(template, _FIRST_YEAR, 9999)


TEMPLATES: Templates = {
    **time.SHARED,
    "shift": _shift,
    "is_finite": "(length({0}) > 0)",
    "as_date": "substr({0}, 1, 10)",
    "as_timestamp": "({0} || ' 00:00:00')",
    **dict.fromkeys(("year", "year_of_era"), _digits(1, 4)),
    **{part: _digits(start) for part, start in {"month": 6, "day": 9, "hour": 12, "minute": 15, "second": 18}.items()},
    "quarter": f"(({_digits(6)} + 2) / 3)",
    "dayofyear": f"CAST(strftime('%j', {_WHOLE}) AS INTEGER)",
    "dayofweek": f"CAST(strftime('%w', {_WHOLE}) AS INTEGER)",
    "isodow": f"((strftime('%w', {_WHOLE}) + 6) % 7 + 1)",
    "week": unless(_EARLY, _WEEK),
    "isoyear": unless(_EARLY, _ISO_YEAR),
    "yearweek": unless(_EARLY, f"({_ISO_YEAR} * 100 + {_WEEK})"),
    "millisecond": f"({_digits(18)} * 1000 + {_FRACTION} / 1000)",
    "microsecond": f"({_digits(18)} * {SECOND} + {_FRACTION})",
    "bucket": _bucket,
    "month_bucket": _month_bucket,
    "add_time": _adding(_add_time),
    "add_months": _adding(_add_months),
    "add_days": _adding("date({0}, ({1} * {2}) || ' days')"),
    "from_epoch": time.from_epoch(_from_epoch),
    **dict.fromkeys(("date_diff", "days_between"), time.by_numbers(_number_of)),
}
