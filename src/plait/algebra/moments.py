"""Calendar arithmetic on moments, in any year of the Gregorian calendar.

A *moment* is a DATE, a TIMESTAMP or a TIMESTAMPTZ. Here it is a count since 0001-01-01: of days for a DATE, and else of
microseconds. 1 BC is the year 0.
"""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from plait.algebra import types
from plait.algebra.queries import Literal

TYPES = (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ)
"""DuckDB casts each to a later one where two meet."""

SECOND = 10**6
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
LENGTHS = {"microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": MINUTE, "hour": HOUR, "day": DAY}
LENGTHS |= {"week": 7 * DAY}
"""The units of a fixed length, in microseconds."""
MONTHS = {"month": 1, "quarter": 3, "year": 12}
"""The other units, in months."""

_CYCLE_YEARS, _CYCLE_DAYS = 400, 146097
"""The calendar repeats after so long, which lets Python's dates stand for those of any year."""
_MOMENT = re.compile(r"(\d{4,})(-\d\d-\d\d)( \(BC\))?( \d\d:\d\d:\d\d(?:\.\d{1,6})?)?(?:\+00)?", re.ASCII)
_INTERVAL = re.compile(
    r"(?:(-?\d+) years? ?)?(?:(-?\d+) months? ?)?(?:(-?\d+) days? ?)?(?:(-?)(\d+):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?"
)


class Interval(NamedTuple):
    months: int
    days: int
    microseconds: int


def interval(text: str) -> Interval:
    """The parts of an interval, from DuckDB's text for it."""
    match = _INTERVAL.fullmatch(text)
    assert match is not None
    years, months, days, hours, minutes, seconds = (int(match[at] or 0) for at in (1, 2, 3, 5, 6, 7))
    time = hours * HOUR + minutes * MINUTE + seconds * SECOND + int((match[8] or "").ljust(6, "0"))
    return Interval(12 * years + months, days, -time if match[4] else time)


def tick(type_: str) -> int:
    """The microseconds between two neighbouring values of a type."""
    return DAY if type_ == types.DATE else 1


def count(text: str, type_: str) -> int | None:
    """The count for DuckDB's text of a moment. None for an infinite one."""
    if (match := _MOMENT.fullmatch(text)) is None:
        return None
    cycles, year = divmod(-int(match[1]) if match[3] else int(match[1]) - 1, _CYCLE_YEARS)
    within = datetime.fromisoformat(f"{year + 1:04}{match[2]}{match[4] or ''}") - datetime.min
    return (cycles * _CYCLE_DAYS * DAY + within // timedelta(microseconds=1)) // tick(type_)


def literal(moment: int, type_: str) -> Literal:
    cycles, rest = divmod(moment * tick(type_), _CYCLE_DAYS * DAY)
    within = datetime.min + timedelta(microseconds=rest)
    year = within.year + cycles * _CYCLE_YEARS
    text = f"{max(year, 1 - year):04}-{within.month:02}-{within.day:02}{'' if year > 0 else ' (BC)'}"
    if type_ != types.DATE:
        text += f" {within.time().isoformat('microseconds').rstrip('0').removesuffix('.')}"
    return Literal(f"{text}+00" if type_ == types.TIMESTAMPTZ else text, type_)


def month_of(moment: int) -> int:
    """The number of a timestamp's month. January of the year 0 has the number 0."""
    cycles, days = divmod(moment // DAY, _CYCLE_DAYS)
    day = date.fromordinal(days + 1)
    return (day.year + cycles * _CYCLE_YEARS) * 12 + day.month - 1


def month_start(month: int) -> int:
    cycles, year = divmod(month // 12 - 1, _CYCLE_YEARS)
    return (cycles * _CYCLE_DAYS + date(year + 1, month % 12 + 1, 1).toordinal() - 1) * DAY


def year_start(year: int) -> int:
    return month_start(12 * year)


def number_of(unit: str, moment: int) -> int:
    """The number of the hour, week, year or other unit in which a timestamp lies. A week begins on a Monday."""
    return moment // LENGTHS[unit] if unit in LENGTHS else month_of(moment) // MONTHS[unit]


def start_of(unit: str, number: int) -> int:
    return number * LENGTHS[unit] if unit in LENGTHS else month_start(number * MONTHS[unit])


EPOCH = year_start(1970)
ORDINARY = range(year_start(1), year_start(10000))
"""The timestamps that every source can hold."""
COMPUTABLE = range(year_start(-4712), year_start(290_001))
"""The timestamps that Plait computes with. DuckDB's end soon after, and PostgreSQL's begin just before."""
BUCKET_ORIGIN, BUCKET_MONTH = year_start(2000) + 2 * DAY, 12 * 2000
"""The Monday and the month from which `time_bucket` counts."""
