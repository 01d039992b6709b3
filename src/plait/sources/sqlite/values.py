"""Says what each stored value means under each type. The reader and the source's own conditions both ask here.

A value's normal form compares in SQLite as the value does in DuckDB: a boolean is 0 or 1, a decimal is an integer
count of its last place, and a date or timestamp is the text that DuckDB prints, in UTC.
"""

import re
from datetime import UTC, datetime, time, timedelta
from decimal import Context, Decimal

from plait.algebra import types
from plait.sources.decoding import EXACT_IN_DOUBLE

Value = int | float | str | bytes | None

DIGITS_IN_DOUBLE = 15
JULIAN_DAYS = (1721425.5, 5373484.5)
"""The years 1 to 9999. Any other number in a column of dates counts seconds since 1970."""

_EPOCH, _JULIAN_EPOCH = datetime(1970, 1, 1), 2440587.5
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d{1,6}0*)?)?)?( ?(Z|[+-]\d\d(:?\d\d)?))?)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)
_TRUTHS = {"1": 1, "t": 1, "true": 1, "0": 0, "f": 0, "false": 0}
_WIDE = Context(prec=400)


def normal(value: Value, type_: str) -> Value:
    """The normal form. Raises ValueError if the type cannot hold the value."""
    match value, type_:
        case (None, _) | (str(), types.VARCHAR | "TIME") | (int(), types.BIGINT) | (float(), types.DOUBLE):
            return value
        case (bytes(), "BLOB"):
            return value
        case (str() as text, "BLOB"):
            return text.encode()
        case (float() as number, types.BIGINT) if number.is_integer() and abs(number) < EXACT_IN_DOUBLE:
            return int(number)
        case (int() as number, types.DOUBLE) if abs(number) <= EXACT_IN_DOUBLE:
            return float(number)
        case (int() | float(), types.BOOLEAN) if value in (0, 1):
            return int(value == 1)
        case (str() as text, types.BOOLEAN) if text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        case ((int() | float() | str()) as moment, types.DATE | types.TIMESTAMP | types.TIMESTAMPTZ):
            return _calendar_text(_moment(moment), type_)
        case ((int() | float() | str()) as amount, _) if types.is_decimal(type_):
            return _places(amount, *types.digits(type_))
    raise ValueError(value)


def as_text(value: Value) -> str | None:
    """Any value as text. SQLite's own cast would keep only 15 digits of a double."""
    return value.decode() if isinstance(value, bytes) else None if value is None else str(value)


def _moment(value: int | float | str) -> datetime:
    try:
        if isinstance(value, str):
            if not _MOMENT.fullmatch(value):
                raise ValueError(value)
            moment = datetime.fromisoformat(value[:11] + value[11:].replace(" ", ""))
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        if JULIAN_DAYS[0] <= value < JULIAN_DAYS[1]:
            # SQLite keeps a Julian day to the millisecond.
            return _EPOCH + timedelta(milliseconds=round((value - _JULIAN_EPOCH) * 86_400_000))
        return _EPOCH + timedelta(seconds=value)
    except OverflowError:
        raise ValueError(value) from None


def _calendar_text(moment: datetime, type_: str) -> str:
    if type_ != types.DATE:
        return moment.isoformat(" ").rstrip("0") if moment.microsecond else moment.isoformat(" ")
    if moment.time() != time():
        raise ValueError(moment)
    return moment.date().isoformat()


def _places(value: int | float | str, precision: int, scale: int) -> int:
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        raise ValueError(value)
    # SQLite adds decimals as doubles, and shows 0.1 + 0.2 as 0.3: what lies beyond 15 digits is noise.
    readings = (repr(value), f"{value:.{DIGITS_IN_DOUBLE}g}") if isinstance(value, float) else (value,)
    for reading in readings:
        places = Decimal(reading).scaleb(scale, _WIDE)
        if places.copy_abs() < 10**precision and places == int(places):
            return int(places)
    raise ValueError(value)
