"""The types that travel from PostgreSQL in binary.

For some, that is only quicker. The text of the others depends on settings such as `TimeZone`, `DateStyle` and
`extra_float_digits`. Plait leaves those alone, because a view's rows may depend on them too.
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
    """In hexadecimal, the bytes that stand for NULL: a value out of range, or a NaN that no operation gives.

    Integers and UUIDs have no bytes to spare, so a reader must know that no value has these.
    """
    convert: Callable[[np.ndarray, np.ndarray | None], pa.Array]
    """Takes the values' bytes, and which of them are NULL."""
    layout: str = ""
    """The format of `struct` for a type that Arrow takes as one Python value."""
    shift: int = 0
    """What Arrow's count of days or microseconds has more than PostgreSQL's."""

    @property
    def word(self) -> np.dtype:
        size = len(self.null) // 2
        return np.dtype(f"u{size}" if size <= 8 else f"V{size}")

    def sent(self, value: str) -> str:
        return f"{self.function}({value}::{self.type})"

    def sent_or_null(self, value: str) -> str:
        return rf"coalesce({self.sent(value)}, E'\\x{self.null}')"

    def text(self, value: str) -> str:
        return f"encode({self.sent_or_null(value)}, 'hex')"

    def parse(self, data: memoryview) -> object:
        """One value. Raises ValueError for a moment near infinity."""
        if self.shift and data[0] in (0x7F, 0x80):
            raise ValueError(data)
        (value,) = struct.unpack(self.layout, data)
        return value + self.shift if self.shift else value

    def from_bytes(self, data: pa.Buffer, *, has_nulls: bool = True) -> pa.Array:
        values = np.frombuffer(data, self.word)
        if not has_nulls:
            return self.convert(values, None)
        missing = values == np.frombuffer(bytes.fromhex(self.null), self.word)[0]
        return self.convert(values, missing if missing.any() else None)

    def from_texts(self, texts: pa.Array) -> pa.Array:
        """None of the texts is NULL and all have one length, so their buffer is decoded as a whole."""
        whole = texts.cast(pa.binary()).cast(pa.binary(len(self.null)))
        data = whole.buffers()[1].slice(whole.offset * len(self.null), len(whole) * len(self.null))
        return self.from_bytes(pa.py_buffer(binascii.a2b_hex(data)))


def _integers(values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    return pa.array(values.byteswap().view(f"i{values.itemsize}"), mask=missing)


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
    return _wrapped(pa.month_day_nano_interval(), parts, missing)


def _uuids(values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    return _wrapped(pa.binary(16), values, missing)


def _wrapped(type_: pa.DataType, values: np.ndarray, missing: np.ndarray | None) -> pa.Array:
    validity = None if missing is None else pa.array(~missing).buffers()[1]
    return pa.Array.from_buffers(type_, len(values), [validity, pa.py_buffer(values.tobytes())])


ALWAYS_BINARY = {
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
UUID = Binary("uuid", "uuid_send", "7ff1a2b3c4d5e6f7000000017ffffffe", _uuids, "16s")
QUICKER_IN_BINARY = {
    "int2": Binary("int2", "int2send", "8000", _integers, ">h"),
    "int4": Binary("int4", "int4send", "80000000", _integers, ">i"),
    "int8": Binary("int8", "int8send", "8000000000000000", _integers, ">q"),
    "uuid": UUID,
}
