"""The types that travel from PostgreSQL in binary.

Their text depends on settings such as `TimeZone`, `DateStyle` and `extra_float_digits`. Plait leaves those alone,
because a view's rows may depend on them too.
"""

import binascii
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_DAYS_TO_2000 = 10957
_MICROSECONDS_TO_2000 = _DAYS_TO_2000 * 86_400_000_000
_LONGEST_MICROSECONDS = (2**63 - 1) // 1000


class OutOfRange(Exception):
    """DuckDB's type cannot hold a value. The argument says what kind of value that is."""


@dataclass(frozen=True)
class Binary:
    type: str
    """PostgreSQL's name of the type."""
    function: str
    null: str
    """In hexadecimal, the bytes that stand for NULL: a value out of range, or a NaN that no operation gives."""
    convert: Callable[[np.ndarray, np.ndarray | None], pa.Array]
    """Takes the values' bytes, and which of them are NULL."""
    layout: str = ""
    """The format of `struct` for a type that is one number."""
    shift: int = 0
    """What Arrow's count of days or microseconds has more than PostgreSQL's."""

    def bytes(self, value: str) -> str:
        return rf"coalesce({self.function}({value}::{self.type}), E'\\x{self.null}')"

    def text(self, value: str) -> str:
        return f"encode({self.bytes(value)}, 'hex')"

    def parse(self, text: str) -> float | None:
        """One value from its hexadecimal text. Raises ValueError for a moment near infinity."""
        if text == self.null:
            return None
        number: float = struct.unpack(self.layout, binascii.a2b_hex(text))[0]
        if self.shift and text[:2] in ("7f", "80"):
            raise ValueError(text)
        return number + self.shift if self.shift else number

    def from_bytes(self, data: pa.Buffer) -> pa.Array:
        null = bytes.fromhex(self.null)
        word = np.dtype(f"u{len(null)}" if len(null) <= 8 else f"V{len(null)}")
        values = np.frombuffer(data, word)
        missing = values == np.frombuffer(null, word)[0]
        return self.convert(values, missing if missing.any() else None)

    def from_texts(self, texts: pa.Array) -> pa.Array:
        """None of the texts is NULL and all have one length, so their buffer is decoded as a whole."""
        whole = texts.cast(pa.binary()).cast(pa.binary(len(self.null)))
        data = whole.buffers()[1].slice(whole.offset * len(self.null), len(whole) * len(self.null))
        return self.from_bytes(pa.py_buffer(binascii.a2b_hex(data)))


def _floats(values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    return pa.array(values.byteswap().view(f"f{values.itemsize}"), mask=missing)


def _since_1970(values: np.ndarray, missing: np.ndarray | None, shift: int, type_: pa.DataType) -> pa.Array:
    """PostgreSQL counts from 2000, and its negative infinity is one less than DuckDB's."""
    counts = values.byteswap().view(f"i{values.itemsize}")
    infinity = np.iinfo(counts.dtype).max
    late, early = counts == infinity, counts == -infinity - 1
    if ((counts >= infinity - shift) & ~(late if missing is None else late | missing)).any():
        raise OutOfRange("a time after the year 294246")
    counts += shift
    counts[late], counts[early] = infinity, -infinity
    return pa.array(counts, mask=missing).view(type_)


def _dates(values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    return _since_1970(values, missing, _DAYS_TO_2000, pa.date32())


def _timestamps(zone: str | None) -> Callable[[np.ndarray, np.ndarray | None], pa.Array]:
    return lambda values, missing: _since_1970(values, missing, _MICROSECONDS_TO_2000, pa.timestamp("us", zone))


def _intervals(values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    sent = values.view([("time", ">i8"), ("days", ">i4"), ("months", ">i4")])
    time = sent["time"] if missing is None else np.where(missing, 0, sent["time"])
    if ((time > _LONGEST_MICROSECONDS) | (time < -_LONGEST_MICROSECONDS)).any():
        raise OutOfRange("an interval that is infinite, or of over 2.5 million hours")
    parts = np.empty(len(sent), [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts["months"], parts["days"], parts["nanoseconds"] = sent["months"], sent["days"], time * 1000
    validity = None if missing is None else pa.array(~missing).buffers()[1]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(parts), [validity, pa.py_buffer(parts.tobytes())])


BINARY = {
    each.type: each
    for each in (
        Binary("float4", "float4send", "7fa1b2c3", _floats, ">f"),
        Binary("float8", "float8send", "7ff1a2b3c4d5e6f7", _floats, ">d"),
        Binary("date", "date_send", "7ffffffe", _dates, ">i", _DAYS_TO_2000),
        Binary("timestamp", "timestamp_send", "7ffffffffffffffe", _timestamps(None), ">q", _MICROSECONDS_TO_2000),
        Binary("timestamptz", "timestamptz_send", "7ffffffffffffffe", _timestamps("UTC"), ">q", _MICROSECONDS_TO_2000),
        Binary("interval", "interval_send", "7ffffffffffffffe800000017ffffffe", _intervals),
    )
}
