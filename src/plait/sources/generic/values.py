"""Turns what a driver gives into Arrow columns of Plait's types. Whatever is unexpected goes through its text."""

import contextlib
import datetime
import decimal
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.sources import decoding, learning
from plait.sources.generic.driver import HEXADECIMAL, Kind

_CLASSES = {
    types.BOOLEAN: bool,
    types.BIGINT: int,
    types.DOUBLE: float,
    types.VARCHAR: str,
    types.BLOB: bytes,
    types.DATE: datetime.date,
    types.TIMESTAMP: datetime.datetime,
}
_FARTHEST = {pa.date32(): (pa.int32(), 10**8), pa.timestamp("us"): (pa.int64(), 9 * 10**18)}
"""Beyond these counts of days and microseconds lies what a driver makes of an infinite moment."""


def decoded(values: pa.Array | Sequence[Any], of: Expr, query: Select, source: str) -> pa.Array:
    storage = of.column.storage if isinstance(of, Ref) else None
    is_overridden, target = bool(storage and storage.overridden), decoding.arrow_type(of.type)
    if not isinstance(values, pa.Array):
        is_opaque = storage is not None and storage.type in (Kind.OPAQUE, Kind.UUID)
        values = _array(values, "" if is_overridden else of.type, has_binary=of.type == types.BLOB or not is_opaque)
    if isinstance(values, pa.ExtensionArray) and values.type.extension_name != "arrow.uuid":
        values = values.storage
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    if _is_text(values.type):
        values = values.cast(pa.binary())
        if getattr(storage, "conversion", "") == HEXADECIMAL and of.type == types.BLOB:
            return decoding.decode(values, of, source, through="unhex(v)")
        if getattr(storage, "is_padded", False):
            values = pc.utf8_rtrim(decoding.decode(values, _as_text(of), source), " ")
    else:
        _check_moments(values, of, source)
        if values.type == target:
            return values
        if not is_overridden and _are_alike(values.type, target):
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return values.cast(target)
        if pa.types.is_decimal(values.type):
            values = _array(values.to_pylist(), "", has_binary=False)
        elif pa.types.is_nested(values.type) and not is_overridden:
            return decoding.converted(values, of.type).cast(target)
        else:
            values = decoding.converted(values, types.VARCHAR)
    learning.check_digits(values, of, query)
    return decoding.decode(values, of, source)


def _as_text(of: Expr) -> Expr:
    assert isinstance(of, Ref)
    return Ref(of.alias, replace(of.column, type=types.VARCHAR))


def _is_text(type_: pa.DataType) -> bool:
    texts = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
    return type_ in texts or bool(pa.types.is_fixed_size_binary(type_))


def _are_alike(given: pa.DataType, target: pa.DataType) -> bool:
    """Whether Arrow's cast between the types either keeps a value or fails."""
    if pa.types.is_timestamp(given) and pa.types.is_timestamp(target):
        return (given.tz is None) == (target.tz is None)
    if pa.types.is_integer(given):
        return bool(pa.types.is_integer(target) or pa.types.is_boolean(target))
    tests = (pa.types.is_floating, pa.types.is_date, pa.types.is_time)
    is_decimal = pa.types.is_decimal(given) and pa.types.is_decimal(target) and given.scale == target.scale
    return (is_decimal and given.precision <= target.precision) or any(it(given) and it(target) for it in tests)


def _check_moments(values: pa.Array, of: Expr, source: str) -> None:
    type_ = pa.timestamp(values.type.unit) if pa.types.is_timestamp(values.type) else values.type
    if type_ in _FARTHEST:
        counts, farthest = _FARTHEST[type_]
        if any(abs(each or 0) > farthest for each in pc.min_max(values.view(counts)).as_py().values()):
            raise decoding.unfit(of, "infinity", source)


def _array(values: Sequence[Any], type_: str, *, has_binary: bool) -> pa.Array:
    """Values of the class that `type_` calls for are taken as they are."""
    classes = set(map(type, values)) - {type(None)}
    if type_ and classes <= {decimal.Decimal if types.is_decimal(type_) else _CLASSES.get(type_)}:
        with contextlib.suppress(pa.ArrowInvalid, OverflowError, TypeError):
            return pa.array(values, decoding.arrow_type(type_))
    if has_binary and classes and classes <= {bytes, bytearray, memoryview}:
        return pa.array([None if each is None else bytes(each) for each in values], pa.binary())
    return pa.array([None if each is None else _text(each) for each in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return bytes(value).hex()
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    if isinstance(value, set):
        return ",".join(sorted(value))
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
