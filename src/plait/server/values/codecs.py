"""Chooses how a column of one of Plait's types is written as one of PostgreSQL's."""

import functools
import re
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.driver.conversion import relation_of
from plait.server.sqlstate import Refusal
from plait.server.types import TEXT, PgType, element_of, pg_type
from plait.server.values import kernels, scalars
from plait.server.values.arrays import flags

_Plain = Callable[[pa.Array], pa.Array]
_INTEGERS = {"int2": pa.int16(), "int4": pa.int32(), "int8": pa.int64(), "oid": pa.uint32()}
_INTEGER = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_WITHOUT_JSON = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')


class ChangedType(Refusal):
    """Drivers know this error by its code and its routine, and prepare the statement again."""

    def __init__(self, code: str = "0A000", message: str = "cached plan must not change result type") -> None:
        super().__init__(code, message)


@dataclass(frozen=True)
class Codec:
    one: Callable[[Any], bytes]
    many: Callable[[pa.Array], kernels.Written] | None = None
    plain: _Plain = lambda values: getattr(values, "storage", values)
    """Gives a column of the result the Arrow type that the other two take."""

    def each(self, values: pa.Array) -> list[bytes | None]:
        """For a few values, where the fixed cost of the kernels would dominate."""
        return self._each(self.plain(values))

    def column(self, values: pa.Array) -> pa.Array:
        values = self.plain(values)
        if self.many is None or values.null_count == len(values):
            return pa.array(self._each(values), pa.binary())
        written, odd = self.many(values)
        if odd is not None and (odd := odd & flags(values.is_valid())).any():
            written = pc.replace_with_mask(written, odd, pa.array(self._each(values.filter(odd)), pa.binary()))
        return pc.if_else(values.is_valid(), written, None) if values.null_count > written.null_count else written

    def _each(self, values: pa.Array) -> list[bytes | None]:
        one = self.one
        return [None if value is None else one(value) for value in values.to_pylist()]


def _text(write: Callable[[Any], str]) -> Callable[[Any], bytes]:
    return lambda value: write(value).encode()


def _viewed(type_: pa.DataType) -> _Plain:
    return lambda values: getattr(values, "storage", values).view(type_)


def _zoned_time_text(bits: int) -> str:
    micros, offset = scalars.zoned_time(bits)
    return scalars.time_text(micros) + scalars.offset_text(offset)


def _zoned_time_binary(bits: int) -> bytes:
    micros, offset = scalars.zoned_time(bits)
    return struct.pack("!qi", micros, -offset)


def _interval_text(value: Any) -> str:
    return scalars.interval_text(value.months, value.days, value.nanoseconds // 1000)


def _interval_binary(value: Any) -> bytes:
    return struct.pack("!qii", value.nanoseconds // 1000, value.days, value.months)


def _pair(plain: _Plain, text: Codec, binary: Codec) -> tuple[Codec, Codec]:
    return replace(text, plain=plain), replace(binary, plain=plain)


def _integers(name: str) -> tuple[Codec, Codec]:
    type_ = _INTEGERS[name]
    return _pair(
        lambda values: values if values.type == type_ else values.cast(type_),
        Codec(b"%d".__mod__, kernels.printed),
        Codec(partial(int.to_bytes, length=type_.byte_width, signed=name != "oid"), kernels.big_endian),
    )


def _decimals(values: pa.Array) -> pa.Array:
    if isinstance(values, pa.ExtensionArray):
        return values.storage.view(pa.decimal128(38, 0))
    return values if pa.types.is_decimal128(values.type) else values.cast(pa.decimal128(38, 0))


def _micros(values: pa.Array) -> pa.Array:
    counts = values.view(pa.int64())
    if values.type.unit == "us":
        return counts
    is_endless = pc.equal(pc.abs(counts), scalars.ENDLESS_TIMESTAMP)
    return pc.multiply_checked(counts, pc.if_else(is_endless, 1, 1000 if values.type.unit == "ms" else scalars.SECOND))


def _timestamps(zone: str | None) -> tuple[Codec, Codec]:
    text = Codec(_text(partial(scalars.timestamp_text, zone=zone)), partial(kernels.timestamp_text, zone=zone))
    return _pair(_micros, text, Codec(partial(scalars.moment_binary, size=8), kernels.moment_binary))


_STRINGS = Codec(str.encode, kernels.as_is)
_PAIRS: dict[str, tuple[Codec, Codec]] = {
    **{name: _integers(name) for name in _INTEGERS},
    "bool": _pair(
        lambda values: values.storage if isinstance(values, pa.ExtensionArray) else values.cast(pa.int8()),
        Codec(lambda value: b"t" if value else b"f", partial(kernels.boolean, false=b"f", true=b"t")),
        Codec(lambda value: b"\1" if value else b"\0", partial(kernels.boolean, false=b"\0", true=b"\1")),
    ),
    "float4": (
        Codec(_text(partial(scalars.float_text, is_single=True)), kernels.float_text),
        Codec(struct.Struct("!f").pack, kernels.big_endian),
    ),
    "float8": (
        Codec(_text(scalars.float_text), kernels.float_text),
        Codec(struct.Struct("!d").pack, kernels.big_endian),
    ),
    "numeric": _pair(
        _decimals,
        Codec(_text("{:f}".format), kernels.numeric_text),
        Codec(lambda value: scalars.numeric_binary(f"{value:f}"), kernels.numeric_binary),
    ),
    "bytea": (Codec(lambda value: b"\\x" + value.hex().encode(), kernels.blob_text), Codec(bytes, kernels.as_is)),
    "uuid": (Codec(_text(lambda value: str(uuid.UUID(bytes=value))), kernels.uuid_text), Codec(bytes, kernels.as_is)),
    "date": _pair(
        _viewed(pa.int32()),
        Codec(_text(scalars.date_text), kernels.date_text),
        Codec(partial(scalars.moment_binary, size=4), kernels.moment_binary),
    ),
    "time": _pair(
        _viewed(pa.int64()),
        Codec(_text(scalars.time_text), kernels.time_text),
        Codec(struct.Struct("!q").pack, kernels.big_endian),
    ),
    "timetz": _pair(_viewed(pa.uint64()), Codec(_text(_zoned_time_text)), Codec(_zoned_time_binary)),
    "timestamp": _timestamps(None),
    "interval": (Codec(_text(_interval_text)), Codec(_interval_binary, kernels.interval_binary)),
}
_FROM_TEXT: dict[str, Callable[[str], bytes]] = {
    "numeric": scalars.numeric_binary,
    "varbit": scalars.bits_binary,
    "bit": scalars.bits_binary,
    "jsonb": lambda text: b"\1" + text.encode(),
}
"""The binary forms that are made from DuckDB's text, and are not that text."""


@functools.lru_cache(maxsize=4096)
def codec(source: str, target: PgType, is_binary: bool, zone: str) -> Codec:
    """`target` is what the client has been told, which a parameter's value or a changed table may have outdated."""
    carrier = pg_type(source)
    if source == '"NULL"':
        return Codec(bytes)
    if target.element and (element := element_of(source)):
        return _lists(codec(element, target.element, is_binary, zone), target.element.oid, is_binary)
    is_widened = _INTEGER.fullmatch(source) and (target.name in _INTEGERS or target.name == "numeric")
    if not is_widened and target.category != "S" and carrier.plait != target.plait:
        if target.name == "numeric" or pg_type(target.plait).plait != target.plait:
            raise ChangedType
        inner = codec(target.plait, target, is_binary, zone)
        return replace(inner, plain=lambda values: inner.plain(_converted(values, source, target.plait, zone)))
    if target.name == "timestamptz":
        return _timestamps(zone)[is_binary]
    if target.name in _PAIRS and source not in ("UHUGEINT", "BIGNUM"):
        return _PAIRS[target.name][is_binary]
    written = Codec(_FROM_TEXT[target.name]) if is_binary and target.name in _FROM_TEXT else _STRINGS
    if source in ("VARCHAR", "JSON"):
        return written
    if source.startswith("ENUM(") and carrier is TEXT:
        return replace(written, plain=lambda values: values.cast(pa.string()))
    if target.plait == "JSON":
        return replace(written, plain=partial(_json, source=source, zone=zone))
    return replace(written, plain=partial(_computed, source=source, sql="CAST(c0 AS VARCHAR)", zone=zone))


def _lists(item: Codec, oid: int, is_binary: bool) -> Codec:
    """A list of one row is written with the kernels too, unless it is short."""
    join = partial(scalars.array_binary, oid=oid) if is_binary else scalars.array_text

    def plain(lists: pa.Array) -> pa.Array:
        items = lists.flatten()
        if len(lists) == 1 and len(items) < 50:
            return pa.array([None if lists.null_count else join(item.each(items))], pa.binary())
        items = item.column(items)
        written, _ = kernels.array_binary(lists, items, oid) if is_binary else kernels.array_text(lists, items)
        return pc.if_else(lists.is_valid(), written, None)

    return Codec(bytes, kernels.as_is, plain)


def _computed(values: pa.Array, source: str, sql: str, zone: str) -> pa.Array:
    """DuckDB knows some types only by the metadata of their field, which an array lacks."""
    name = {"VARIANT": "arrow.parquet.variant", "GEOMETRY": "geoarrow.wkb"}.get(source.partition("(")[0])
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": "{}"} if name else None
    batch = pa.record_batch([values], pa.schema([pa.field("c0", values.type, metadata=metadata)]))
    with relation_of(batch, (("c0", source),), zone) as relation:
        return relation.project("#1 AS c0").project(sql).to_arrow_table().column(0).combine_chunks()


def _converted(values: pa.Array, source: str, target: str, zone: str) -> pa.Array:
    cast = f"CAST(c0 AS {target})"
    try:
        return _computed(values, source, f"[{cast}][if(CAST({cast} AS {source}) <> c0, error('lossy'), 1)]", zone)
    except errors.Error:
        raise ChangedType from None


def _json(values: pa.Array, source: str, zone: str) -> pa.Array:
    """JSON has no NaN or infinity, so they become strings, as in PostgreSQL."""
    texts = _computed(values, source, "CAST(CAST(c0 AS JSON) AS VARCHAR)", zone)
    if not pc.match_substring_regex(texts, "NaN|Infinity").true_count:
        return texts
    mended = partial(_WITHOUT_JSON.sub, lambda found: f'"{found[1]}"' if found[1] else found[0])
    return pa.array([text and mended(text) for text in texts.to_pylist()], pa.string())
