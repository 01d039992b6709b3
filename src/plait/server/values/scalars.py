"""Writes one value as PostgreSQL does. Dates and times are Arrow's integers, since Python's classes hold too few."""

import datetime
import functools
import math
import re
import struct
import zoneinfo
from collections.abc import Sequence

import numpy as np

from plait.server.messages import INT32, NULL
from plait.server.sqlstate import Refusal

SECOND, DAY = 10**6, 86_400 * 10**6
EPOCH_DAYS = 10_957
"""From 1970, where Arrow starts to count, to 2000, where PostgreSQL does."""
ENDLESS_DATE, ENDLESS_TIMESTAMP = 2**31 - 1, 2**63 - 1
"""Infinity. DuckDB's negative infinity is the negation, and PostgreSQL's is one less."""
YEAR_1, YEAR_10000 = -719_162, 2_932_897
NEEDS_QUOTES = r'(?i)^$|^null$|[{},"\\ \t\n\r\v\f]'
"""Of an item of an array."""
_CYCLE = 146_097
"""The calendar repeats after so many days, which are 400 years."""
_NEEDS_QUOTES = re.compile(NEEDS_QUOTES.encode())
_LARGEST_OFFSET = 57_599


def float_text(value: float, *, is_single: bool = False) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if not is_single and 1e-4 <= abs(value) < 1e15:
        return repr(value).removesuffix(".0")
    number = np.float32(value) if is_single else np.float64(value)
    if value == 0 or (is_single and np.float32(1e-4) <= abs(value) < 1e6):
        return np.format_float_positional(number, trim="-")
    return np.format_float_scientific(number, trim="-")


def numeric_binary(text: str) -> bytes:
    """Digits in base 10,000, after their count, the weight of the first, the sign and the scale."""
    whole, _, fraction = text.lstrip("-").partition(".")
    padded = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    digits = [int(padded[at : at + 4]) for at in range(0, len(padded), 4)]
    if not (places := [place for place, digit in enumerate(digits) if digit]):
        return struct.pack("!4h", 0, 0, 0, len(fraction))
    digits, weight = digits[places[0] : places[-1] + 1], (len(whole) - 1) // 4 - places[0]
    return struct.pack(f"!4h{len(digits)}h", len(digits), weight, 0x4000 * (text[0] == "-"), len(fraction), *digits)


def date_text(days: int, clock: str = "") -> str:
    if abs(days) >= ENDLESS_DATE:
        return "infinity" if days > 0 else "-infinity"
    cycles, day = divmod(days - YEAR_1, _CYCLE)
    date = datetime.date.fromordinal(day + 1)
    year = date.year + 400 * cycles
    return f"{year if year > 0 else 1 - year:04}-{date.month:02}-{date.day:02}{clock}{' BC' * (year < 1)}"


def time_text(micros: int) -> str:
    seconds, fraction = divmod(micros, SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0") if fraction else clock


def timestamp_text(micros: int, zone: str | None = None) -> str:
    if abs(micros) >= ENDLESS_TIMESTAMP:
        return date_text(micros)
    offset = 0 if zone is None else offset_at(zone, micros // SECOND)
    days, time = divmod(micros + offset * SECOND, DAY)
    return date_text(days, f" {time_text(time)}{'' if zone is None else offset_text(offset)}")


@functools.lru_cache(maxsize=1 << 15)
def offset_at(zone: str, second: int) -> int:
    """In seconds to the east. No zone changes before the year 1000, and each repeats with the calendar after 2400."""
    late, cycle = (YEAR_10000 - 2 * _CYCLE) * 86_400, _CYCLE * 86_400
    second = late + (second - late) % cycle if second > late else max(second, (YEAR_1 + _CYCLE) * 86_400)
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(seconds=second)
    try:
        return int((moment.astimezone(zoneinfo.ZoneInfo(zone)).utcoffset() or datetime.timedelta()).total_seconds())
    except zoneinfo.ZoneInfoNotFoundError:
        # The engine's setting may be a name that only DuckDB knows. In UTC, the text still names the right instant.
        return 0


def offset_text(seconds: int) -> str:
    return ("-" if seconds < 0 else "+") + time_text(abs(seconds) * SECOND).removesuffix(":00").removesuffix(":00")


def moment_binary(value: int, size: int) -> bytes:
    """Of a date, which has 4 bytes, or a timestamp."""
    endless, epoch = (ENDLESS_DATE, EPOCH_DAYS) if size == 4 else (ENDLESS_TIMESTAMP, EPOCH_DAYS * DAY)
    if -endless < value < epoch - endless:
        raise Refusal("22008", "A date lies too far in the past for the binary format. Ask for it as text.")
    return (value - epoch if abs(value) < endless else value - (value < 0)).to_bytes(size, signed=True)


def zoned_time(bits: int) -> tuple[int, int]:
    """The microseconds and the offset of DuckDB's TIME WITH TIME ZONE."""
    return bits >> 24, _LARGEST_OFFSET - (bits & 0xFFFFFF)


def interval_text(months: int, days: int, micros: int) -> str:
    """A positive part that follows a negative one has a plus."""
    years, parts, plus = int(months / 12), [], ""
    for count, unit in ((years, "year"), (months - 12 * years, "mon"), (days, "day")):
        if count:
            parts.append(f"{plus * (count > 0)}{count} {unit}{'s' * (count != 1)}")
            plus = "+" * (count < 0)
    if micros or not parts:
        parts.append(("-" if micros < 0 else plus) + time_text(abs(micros)))
    return " ".join(parts)


def bits_binary(text: str) -> bytes:
    return INT32.pack(len(text)) + int(text + "0" * (-len(text) % 8), 2).to_bytes((len(text) + 7) // 8)


def array_text(items: Sequence[bytes | None]) -> bytes:
    def written(item: bytes) -> bytes:
        return b'"%b"' % item.replace(b"\\", b"\\\\").replace(b'"', b'\\"') if _NEEDS_QUOTES.search(item) else item

    return b"{%b}" % b",".join([b"NULL" if item is None else written(item) for item in items])


def array_binary(items: Sequence[bytes | None], oid: int) -> bytes:
    head = struct.pack("!5i", 1, None in items, oid, len(items), 1) if items else struct.pack("!3i", 0, 0, oid)
    return head + sized(items)


def sized(values: Sequence[bytes | None]) -> bytes:
    return b"".join([NULL if value is None else INT32.pack(len(value)) + value for value in values])
