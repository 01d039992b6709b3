"""Reads the parameters that a client sends, into the Python values that the engine takes."""

import contextlib
import datetime
import decimal
import re
import struct
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from plait.server.messages import Fields, decoded, for_each
from plait.server.sqlstate import Refusal
from plait.server.types import PgType
from plait.server.values import scalars

_TRUTH = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True)
_TRUTH |= dict.fromkeys(("f", "false", "n", "no", "off", "0"), False)
_ARRAY_PIECE = re.compile(r'\s*(?:([{},])|"((?:[^"\\]|\\.)*+)"|((?:[^{},"\\]|\\.)++))', re.DOTALL)
_MOST_DIMENSIONS, _MOST_DIGITS = 6, 38


def read_all(sent: Sequence[bytes | None], types: Sequence[PgType], formats: Sequence[bool]) -> list[object]:
    each = zip(sent, types, for_each(formats, len(sent), "parameters"), strict=True)
    return [_read(data, type_, is_binary, number) for number, (data, type_, is_binary) in enumerate(each, 1)]


def _read(data: bytes | None, type_: PgType, is_binary: bool, number: int) -> object:
    try:
        value = None if data is None else _binary(data, type_) if is_binary else _text(decoded(data), type_)
        return _exact(value) if type_.name == "_numeric" and isinstance(value, list) else value
    except (ValueError, LookupError, ArithmeticError, struct.error) as error:
        code = "22P03" if is_binary else "22003" if isinstance(error, OverflowError) else "22P02"
        raise Refusal(code, f"The parameter ${number} is not a valid {type_.sql_name}.") from None


def cast_for(value: object, type_: PgType) -> str | None:
    """The type to which a parameter must be cast, if its Python value does not tell it."""
    if type_.element is None:
        is_told = value is not None and isinstance(value, str) == (type_.plait == "VARCHAR")
        return None if is_told and type_.name != "int8" else type_.plait
    if type_.element.name == "numeric" and value:
        return None
    brackets = ""
    while isinstance(value, list) and value and isinstance(value := value[0], list):
        brackets += "[]"
    return type_.plait + brackets


def _integer(text: str, type_: PgType) -> int:
    value, bits = int(text), 8 * type_.size - (type_.name != "oid")
    if not -(2**bits) <= value < 2**bits:
        raise OverflowError
    return value


def _numeric(text: str) -> object:
    if not (value := decimal.Decimal(text)).is_finite():
        return float(value)
    if value.adjusted() == _MOST_DIGITS and value == value.to_integral_value() and -(2**127) <= value < 2**128:
        return int(value)
    return decimal.Decimal(f"{_exact([value])[0]:f}")


def _exact(values: list[Any]) -> list[Any]:
    """Refuses numbers that no one DECIMAL holds, since DuckDB would round them."""
    numbers = [decimal.Decimal(each) for each in _flat(values) if isinstance(each, int | decimal.Decimal)]
    whole = max((max(each.adjusted(), 0) + 1 for each in numbers), default=0)
    if whole + max((max(-int(each.as_tuple().exponent), 0) for each in numbers), default=0) > _MOST_DIGITS:
        raise Refusal("22003", f"A numeric parameter has at most {_MOST_DIGITS} digits.")
    return values


def _flat(values: list[Any]) -> list[Any]:
    return [item for each in values for item in (_flat(each) if isinstance(each, list) else [each])]


def _blob(text: str) -> bytes:
    if text.startswith("\\x"):
        return bytes.fromhex(text[2:])
    return re.sub(rb"\\(\\|[0-7]{3}|)", lambda it: it[1] if it[1] == b"\\" else bytes([int(it[1], 8)]), text.encode())


def _moment(text: str, type_: PgType) -> object:
    """A type without a zone ignores the one that is written, as in PostgreSQL. DuckDB reads what Python cannot."""
    with contextlib.suppress(ValueError):
        if type_.name == "time":
            return datetime.time.fromisoformat(text).replace(tzinfo=None)
        moment = datetime.datetime.fromisoformat(re.sub(r"(?<=^.{10}) [-+][\d:]+$", "", text))
        if type_.name != "timestamptz":
            return moment.date() if type_.name == "date" else moment.replace(tzinfo=None)
        if moment.tzinfo and datetime.MINYEAR < moment.year < datetime.MAXYEAR:
            return moment.astimezone(datetime.UTC)
    return re.sub(r"^(\S+)(.*) BC$", r"\1 (BC)\2", text)


_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "bool": lambda text: _TRUTH[text.strip().lower()],
    "float4": lambda text: struct.unpack("f", struct.pack("f", float(text)))[0],
    "float8": float,
    "numeric": _numeric,
    "bytea": _blob,
    "uuid": uuid.UUID,
    "interval": lambda text: text.replace("+", ""),
}


def _text(text: str, type_: PgType) -> object:
    if type_.element:
        return _array(text, type_.element)
    if type_.name in _FROM_TEXT:
        return _FROM_TEXT[type_.name](text)
    if type_.category == "N":
        return _integer(text, type_)
    return _moment(text, type_) if type_.category == "D" and type_.name != "timetz" else text


def _array(text: str, element: PgType) -> object:
    text, at = text.rstrip(), 0
    open_lists: list[list[Any]] = [[]]
    while at < len(text):
        if not (piece := _ARRAY_PIECE.match(text, at)) or len(open_lists) > _MOST_DIMENSIONS + 1:
            raise ValueError
        (mark, quoted, bare), at = piece.groups(), piece.end()
        if mark == "{":
            open_lists.append([])
        elif mark == "}":
            open_lists[-2].append(open_lists.pop())
        elif not mark:
            item = re.sub(r"(?s)\\(.)", r"\1", bare.rstrip() if bare else quoted)
            open_lists[-1].append(None if bare and item.upper() == "NULL" else _text(item, element))
    ((items,),) = open_lists
    if not isinstance(items, list):
        raise ValueError
    return items


def _numeric_text(data: bytes) -> str:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    if sign not in (0, 0x4000):
        return {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}[sign]
    digits = "".join(f"{digit:04}" for digit in struct.unpack(f"!{count}H", data[8:]))
    return "-" * bool(sign) + format(decimal.Decimal(f"0{digits}e{4 * (weight + 1 - count)}"), f".{scale}f")


def _since_1970(data: bytes, layout: str, epoch: int) -> int:
    (value,) = struct.unpack(layout, data)
    return int(value if abs(value) >= 2 ** (8 * len(data) - 1) - 1 else value + epoch)


def _timestamp_text(data: bytes, zone: str | None) -> str:
    return scalars.timestamp_text(_since_1970(data, "!q", scalars.EPOCH_DAYS * scalars.DAY), zone)


def _zoned_time_text(data: bytes) -> str:
    micros, west = struct.unpack("!qi", data)
    return scalars.time_text(micros) + scalars.offset_text(-west)


_LAYOUTS = {"bool": "!?", "int2": "!h", "int4": "!i", "int8": "!q", "oid": "!I", "float4": "!f", "float8": "!d"}
_AS_TEXT: dict[str, Callable[[bytes], str]] = {
    "numeric": _numeric_text,
    "uuid": bytes.hex,
    "jsonb": lambda data: decoded(data[1:]),
    "date": lambda data: scalars.date_text(_since_1970(data, "!i", scalars.EPOCH_DAYS)),
    "time": lambda data: scalars.time_text(*struct.unpack("!q", data)),
    "timetz": _zoned_time_text,
    "timestamp": lambda data: _timestamp_text(data, None),
    "timestamptz": lambda data: _timestamp_text(data, "UTC"),
    "interval": lambda data: scalars.interval_text(*reversed(struct.unpack("!qii", data))),
    **dict.fromkeys(
        ("bit", "varbit"), lambda data: "".join(map("{:08b}".format, data[4:]))[: int.from_bytes(data[:4])]
    ),
}


def _binary(data: bytes, type_: PgType) -> object:
    if type_.element:
        return _binary_array(Fields(data), type_.element)
    if type_.name in _LAYOUTS:
        return struct.unpack(_LAYOUTS[type_.name], data)[0]
    return data if type_.name == "bytea" else _text(_AS_TEXT.get(type_.name, decoded)(data), type_)


def _binary_array(fields: Fields, element: PgType) -> object:
    def items(sizes: list[int]) -> object:
        if sizes:
            return [items(sizes[1:]) for _ in range(sizes[0])]
        return None if (data := fields.value()) is None else _binary(data, element)

    dimensions, _ = fields.integer(), fields.take(8)
    if not 0 <= dimensions <= _MOST_DIMENSIONS:
        raise ValueError
    sizes = [fields.integer() for _ in range(2 * dimensions)][::2]
    found = items(sizes) if min(sizes, default=0) > 0 else []
    fields.end()
    return found
