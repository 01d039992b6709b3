"""Dates and timestamps, which SQLite holds as text or as numbers: what each value means, in Python and in SQL.

Python reads every form. A statement has SQL for the forms that a sample of the column showed, and calls Python for
any other, so the sample decides only the speed. The two must agree wherever the SQL applies.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from plait.algebra import types

NANOSECOND_TYPES = {types.TIMESTAMP: "TIMESTAMP_NS", types.TIMESTAMPTZ: "TIMESTAMPTZ_NS"}
CALENDAR_TYPES = (types.DATE, *NANOSECOND_TYPES, *NANOSECOND_TYPES.values())

_MILLION, _BILLION = 10**6, 10**9
_UNITS = (1, 1000, _MILLION, _BILLION)
"""The units of Unix time, each as the number of its ticks in a second."""
_ARROW_UNITS = dict(zip(_UNITS, ("s", "ms", "us", "ns"), strict=True))
_JULIAN = 0
"""Stands for the unit of Julian days."""
_NO_UNIT = -1
"""Stands for the unit of a column whose numbers are not Unix time, and are refused."""
_OTHER_CODES = ((19_000_101, 21_000_101), (19_000_101 * _MILLION, 21_000_101 * _MILLION), (599 * 10**15, 663 * 10**15))
"""The years 1900 to 2099 as YYYYMMDD, as YYYYMMDDhhmmss and in .NET's ticks."""
_SECONDS, _JULIAN_DAYS = (-62_135_596_800, 253_402_300_800), (1721425.5, 5373484.5)
"""The years 1 to 9999."""
_RECENT_SECONDS = (631_152_000, 2_208_988_800)
"""The years 1990 to 2039."""
_EPOCH, _JULIAN_EPOCH = datetime(1970, 1, 1), 2440587.5
_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d((?P<separator>[ T])\d\d(:\d\d(?P<second>:\d\d(\.(?P<fraction>\d{1,9})0*)?)?)?"
    r"(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?)?",
    re.ASCII,
)
_MOST_FORMS, _MOST_RANGES = 6, 50


@dataclass(frozen=True, order=True)
class TextForm:
    separator: str
    """What stands between the day and the time. Empty for a text that ends with its day or its minute."""
    zone: str = ""
    """The zone at the end of the text, with each digit as 0 and each sign as +."""


@dataclass(frozen=True, order=True)
class NumberForm:
    unit: int
    is_whole: bool


@dataclass(frozen=True)
class Spelling:
    """How one column writes its values."""

    unit: int = 1
    """A number is Unix time in this unit, or in the next finer one in which it lies within the years 1 to 9999.
    Where the unit is seconds, a number that is a Julian day of those years is read as one."""
    texts: tuple[TextForm, ...] = ()
    numbers: tuple[NumberForm, ...] = ()


def normal(value: int | float | str, type_: str, unit: int) -> str:
    """The text that DuckDB prints, in UTC. Raises ValueError if the type cannot hold the value."""
    try:
        moment, nanoseconds = _from_text(value) if isinstance(value, str) else _from_number(value, unit)
    except OverflowError:
        raise ValueError(value) from None
    if (nanoseconds and type_ not in NANOSECOND_TYPES.values()) or (type_ == types.DATE and moment.time() != time()):
        raise ValueError(value)
    if type_ == types.DATE:
        return moment.date().isoformat()
    return f"{moment.isoformat(' ', 'microseconds')}{nanoseconds:03}".rstrip("0").removesuffix(".")


def _unit_of(number: float, least: int) -> int:
    if least == 1 and _JULIAN_DAYS[0] <= number < _JULIAN_DAYS[1]:
        return _JULIAN
    fitting = (unit for unit in _UNITS if unit >= least and _SECONDS[0] * unit <= number < _SECONDS[1] * unit)
    return next(fitting, _BILLION)


def shared_unit(low: int, high: int, least: int) -> str | None:
    """Arrow's name for the unit of all numbers between two bounds; None if they may differ in it."""
    if least == _NO_UNIT:
        return None
    unit = _unit_of(low, least)
    # The numbers of each unit surround those of the coarser ones, and seconds surround the Julian days.
    has_no_gap = (unit == least != 1) or low > _JULIAN_DAYS[1]
    return _ARROW_UNITS.get(unit) if has_no_gap and unit == _unit_of(high, least) else None


def spelling_of(sample: Sequence[object]) -> Spelling:
    numbers = [each for each in sample if isinstance(each, int | float)]
    unit = _column_unit(numbers)
    matches = filter(None, (_TEXT.fullmatch(each) for each in sample if isinstance(each, str)))
    texts = Counter(
        TextForm(each["separator"], re.sub(r"\d", "0", each["zone"] or "").replace("-", "+"))
        if each["second"]
        else TextForm("")
        for each in matches
    )
    forms = {NumberForm(_unit_of(each, unit), isinstance(each, int)) for each in numbers if unit != _NO_UNIT}
    # The SQL for any number also serves the whole ones.
    forms -= {NumberForm(each.unit, True) for each in forms if not each.is_whole}
    return Spelling(unit, tuple(form for form, _ in texts.most_common(_MOST_FORMS)), tuple(sorted(forms)))


def branches(column: str, type_: str, spelling: Spelling) -> Iterator[tuple[str, str]]:
    """The conditions under which SQL can read the column, each with the expression that gives the normal form."""
    is_date, texts = type_ == types.DATE, list(spelling.texts)
    if is_date:
        texts = [form for form in texts if form.separator]
    elif (texts or not spelling.numbers) and TextForm(" ") not in texts:
        texts.append(TextForm(" "))
    # The modifier makes SQLite turn 31 February into a day in March.
    again = f"{'date' if is_date else 'datetime'}({column}, '+0 days')"
    plain = f"{column} > '0001-' COLLATE BINARY AND {column} = {again} COLLATE BINARY"
    yield f"{column} IS NULL OR {'' if is_date else f'length({column}) = 19 AND '}{plain}", column
    forms = [_text_branch(column, form) for form in texts]
    forms += [_number_branch(column, form, spelling.unit) for form in spelling.numbers]
    for when, then in forms:
        yield (f"{when} AND substr({then}, 11) = ' 00:00:00'", f"substr({then}, 1, 10)") if is_date else (when, then)


def ranges_around(days: Sequence[date]) -> list[tuple[date, date]]:
    """A few half-open ranges that hold the sorted days, and the day before and after each."""
    gaps = sorted(range(1, len(days)), key=lambda place: days[place - 1] - days[place])[: _MOST_RANGES - 1]
    starts = sorted(place for place in gaps if (days[place] - days[place - 1]).days > 3)
    runs = zip([0, *starts], [*starts, len(days)], strict=True)
    return [(days[start] - timedelta(1), days[end - 1] + timedelta(2)) for start, end in runs]


def _column_unit(numbers: Sequence[float]) -> int:
    """The coarsest unit in which a tenth of the numbers are recent, or else the unit that the largest needs.

    A single number does not show its unit, since a day of the 1970s in milliseconds is a far later day in seconds.
    """
    filled = [each for each in numbers if each]
    if filled and any(low <= min(filled) and max(filled) < high for low, high in _OTHER_CODES):
        return _NO_UNIT
    for unit in _UNITS:
        if 10 * sum(_RECENT_SECONDS[0] <= each / unit < _RECENT_SECONDS[1] for each in numbers) >= len(numbers):
            return unit
    return max(_unit_of(each, 1) or 1 for each in numbers)


def _from_text(text: str) -> tuple[datetime, int]:
    """The moment, and its nanoseconds beyond the microsecond."""
    if (match := _TEXT.fullmatch(text)) is None:
        raise ValueError(text)
    moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", ""))
    nanoseconds = int((match["fraction"] or "")[6:].ljust(3, "0"))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment, nanoseconds


def _from_number(number: float, least: int) -> tuple[datetime, int]:
    if least == _NO_UNIT:
        raise ValueError(number)
    unit, whole, nanoseconds = _unit_of(number, least), int(number), 0
    if unit == _JULIAN:
        # SQLite keeps a Julian day to the millisecond.
        microseconds = _rounded((number - _JULIAN_EPOCH) * 86_400_000) * 1000
    elif unit == _BILLION:
        microseconds, nanoseconds = divmod(whole, 1000)
    else:
        microseconds = whole * (_MILLION // unit) + _rounded((number - whole) * (_MILLION // unit))
    return _EPOCH + timedelta(microseconds=microseconds), nanoseconds


def _rounded(number: float) -> int:
    """As SQLite rounds: a half goes away from zero."""
    return int(number + math.copysign(0.5, number))


def _text_branch(column: str, form: TextForm) -> tuple[str, str]:
    # An offset could move the first or the last day out of the years 1 to 9999.
    has_offset = "+" in form.zone
    first, last = ("0001-01-02", "9999-12-31") if has_offset else ("0001-", "9999-13")
    in_range = f"{column} COLLATE BINARY BETWEEN '{first}' AND '{last}'"
    if not form.separator:
        is_valid = f"instr(datetime({column}, '+0 days'), replace({column}, 'T', ' ')) = 1"
        return f"length({column}) IN (10, 16) AND {in_range} AND {is_valid}", f"datetime({column})"
    width, start = len(form.zone), f"????-??-??{form.separator}??:??:??"
    zone = form.zone.replace("0", "[0-9]").replace("+", "[+-]")
    local = f"substr({column}, 1, length({column}) - {width})" if width else column
    # SQLite's own parser accepts the hour 24 and 31 February.
    when = (
        f"({column} GLOB '{start}.*[0-9]{zone}' OR {column} GLOB '{start}{zone}') AND length({column}) <= {26 + width}"
        f" AND {in_range} AND substr({column}, 12, 2) < '24'"
        f" AND (substr({column}, 9, 2) < '29' OR date(substr({column}, 1, 10), '+0 days') = substr({column}, 1, 10))"
    )
    whole = f"substr({column}, 1, 19)"
    if has_offset:
        offset = _offset(column, form.zone.strip())
        when += f" AND julianday({local} || {offset})"
        whole = f"datetime({whole} || {offset})"
    else:
        when += f" AND julianday({local})"
        whole = whole if form.separator == " " else f"replace({whole}, 'T', ' ')"
    fraction = f"substr({column}, 20, length({column}) - {19 + width})" if width else f"substr({column}, 20)"
    return when, f"{whole} || rtrim({fraction}, '0.')"


def _offset(column: str, zone: str) -> str:
    """The offset that ends a text, as +HH:MM, which is the only form that SQLite reads."""
    if ":" in zone:
        return f"substr({column}, -6)"
    return (
        f"substr({column}, -3) || ':00'" if zone == "+00" else f"substr({column}, -5, 3) || ':' || substr({column}, -2)"
    )


def _number_branch(column: str, form: NumberForm, least: int) -> tuple[str, str]:
    # The plus sign keeps SQLite from converting either side, so no text or blob lies between two numbers.
    number, unit = f"+{column}", form.unit
    if unit == _JULIAN:
        when = f"{number} BETWEEN {_JULIAN_DAYS[0]} AND {_JULIAN_DAYS[1] - 0.5}"
        microseconds = f"CAST(round(({column} - {_JULIAN_EPOCH}) * 86400000) AS INTEGER) * 1000"
    else:
        low = _SECONDS[0] * unit if unit == least else _SECONDS[1] * unit // 1000
        when = f"{number} BETWEEN {max(low, -(2**63) + 1)} AND {min((_SECONDS[1] - 1) * unit, 2**63 - 1)}"
        when += f" AND {number} NOT BETWEEN {_JULIAN_DAYS[0]} AND {_JULIAN_DAYS[1]}" if unit == 1 else ""
        whole, factor = f"CAST({column} AS INTEGER)", _MILLION // unit
        if unit == _BILLION:
            when, microseconds = f"{when} AND {whole} % 1000 = 0", f"{whole} / 1000"
        elif form.is_whole:
            when, microseconds = f"{when} AND typeof({column}) = 'integer'", f"{column} * {factor}"
        else:
            microseconds = f"{whole} * {factor} + CAST(round(({column} - {whole}) * {factor}) AS INTEGER)"
    # Counted from the year 1 it is never negative, so SQLite's division rounds down.
    count = f"({microseconds} + {-_SECONDS[0] * _MILLION})"
    second = f"datetime({count} / {_MILLION} - {-_SECONDS[0]}, 'unixepoch')"
    return when, f"{second} || rtrim(printf('.%06d', {count} % {_MILLION}), '0.')"
