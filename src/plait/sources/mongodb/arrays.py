"""Turns BSON values into Arrow arrays of their shape, and refuses a value that would change on the way."""

import datetime
import decimal
import json
from dataclasses import dataclass, replace
from typing import Any

import bson
import numpy as np
import numpy.typing as npt
import pyarrow as pa
from bson import json_util

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Ref
from plait.algebra.tables import Column, Storage
from plait.sources import decoding
from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.mongodb.raw import Fields, Tag, Values
from plait.sources.mongodb.shapes import TEXT, Place, Shape

DAY_MILLISECONDS = 86_400_000
_MOST_MILLISECONDS = (2**63 - 2) // 1000
EXPONENT_BIAS = 6176
_QUICK_DIGITS = 18
_UUID_SUBTYPE = 4
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), "<u2")
_JSON = json_util.RELAXED_JSON_OPTIONS


@dataclass(frozen=True)
class Reader:
    """Reads the values of one field, or with no `place` those of an expression."""

    source: str
    shape: Shape
    place: Place | None
    depth: int = 0
    """How many arrays lie between the field and these values."""

    def read(self, values: Values) -> pa.Array:
        shape, present = self.shape, values.present()
        if shape.item is not None:
            return self._lists(values, shape.item)
        # As text, an array would hide its items from every condition.
        if Tag.array in present and shape == TEXT:
            raise self._unfit(values, values.tags == Tag.array)
        if present and shape.is_unknown:
            raise self._unfit(values, values.tags != Tag.null)
        if shape.tags and not present <= shape.tags:
            raise self._unfit(values, ~np.isin(values.tags, [*shape.tags, Tag.null]))
        if shape.is_required and (values.tags == Tag.null).any():
            raise self.unfit(None)
        if shape.members:
            return self._structs(values)
        if not present:
            return pa.nulls(len(values), decoding.arrow_type(shape.type))
        is_native = shape.tags or (shape.type == types.VARCHAR and present == {Tag.string})
        quick = self._quickly(values, present) if is_native else None
        return self._through_text(values) if quick is None else quick

    def unfit(self, value: object, instead: str = types.VARCHAR) -> errors.DataError:
        return decoding.unfit(self._ref(), value, self.source, instead=instead + "[]" * self.depth)

    def roomier(self, tag: int) -> str:
        """The type to advise for a value of this BSON type that does not fit."""
        if tag == Tag.array and not self.shape.members:
            return f"{self.shape.type}[]"
        is_fraction = tag == Tag.double and types.family(self.shape.type) is types.Family.EXACT
        return types.DOUBLE if is_fraction else types.VARCHAR

    def _ref(self) -> Ref:
        name = ".".join(self.place.names) if self.place else ""
        storage = Storage(self.place.table, name, "") if self.place else None
        return Ref("", Column(name, self.shape.type + "[]" * self.depth, storage=storage))

    def _unfit(self, values: Values, is_bad: npt.NDArray[np.bool_]) -> errors.DataError:
        row = int(is_bad.argmax())
        return self.unfit(self._decoded(values, row), self.roomier(values.tags[row]))

    def _structs(self, values: Values) -> pa.Array:
        assert self.place is not None
        fields = values.fields()
        if not self.shape.is_declared:
            check_keys(fields, replace(self.place, shape=self.shape))
        children = [
            Reader(self.source, each.shape, self.place.member(each)).read(fields[each.key.encode()])
            for each in self.shape.members
        ]
        target = decoding.arrow_type(self.shape.type)
        children = [_as_type(child, field.type) for child, field in zip(children, target, strict=True)]
        return pa.StructArray.from_arrays(children, fields=list(target), mask=pa.array(values.tags == Tag.null))

    def _lists(self, values: Values, item: Shape) -> pa.Array:
        offsets, items = values.items()
        target = decoding.arrow_type(self.shape.type)
        children = _as_type(replace(self, shape=item, depth=self.depth + 1).read(items), target.value_type)
        is_null = pa.array(values.are_absent())
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), children, target, mask=is_null)

    def _quickly(self, values: Values, present: set[int]) -> pa.Array | None:
        """Convert the values with NumPy, or return None if one of them is unusual."""
        type_, is_null = self.shape.type, values.tags == Tag.null
        if present == {Tag.string}:
            try:
                return values.slices(4, values.numbers("<i4") - 1).cast(pa.string())
            except pa.ArrowInvalid:
                return None
        if present == {Tag.objectId}:
            digits = _HEX[values.numbers("V12").view(np.uint8)]
            return _from_memory(pa.binary(24), digits, is_null).cast(pa.binary()).view(pa.string())
        if type_ == "BLOB":
            return values.slices(5, values.numbers("<i4"))
        if type_ == "UUID":
            if (is_bad := ~is_null & ~are_uuids(values)).any():
                raise self.unfit(self._decoded(values, int(is_bad.argmax())), "BLOB")
            return _from_memory(decoding.arrow_type(type_), values.numbers("V16", 5), is_null)
        if type_ == types.BOOLEAN:
            return pa.array(values.numbers("u1") != 0, mask=is_null)
        if present == {Tag.date}:
            return self._moments(values, is_null)
        if type_ == types.DOUBLE:
            whole = integers(values)
            if (is_bad := (whole > EXACT_IN_DOUBLE) | (whole < -EXACT_IN_DOUBLE)).any():
                raise self._unfit(values, is_bad)
            return pa.array(np.where(values.tags == Tag.double, values.numbers("<f8"), whole), mask=is_null)
        if Tag.double in present:
            doubles = np.where(values.tags == Tag.double, values.numbers("<f8"), 0)
            if (is_bad := ~np.isfinite(doubles) | (doubles != np.trunc(doubles))).any():
                raise self._unfit(values, is_bad)
            return None
        return _exact(values, present, type_, is_null)

    def _moments(self, values: Values, is_null: npt.NDArray[np.bool_]) -> pa.Array:
        ticks, target = np.where(is_null, 0, values.numbers("<i8")), decoding.arrow_type(self.shape.type)
        if (is_bad := (ticks > _MOST_MILLISECONDS) | (ticks < -_MOST_MILLISECONDS)).any():
            raise self._unfit(values, is_bad)
        if self.shape.type != types.DATE:
            return _from_memory(target, ticks * 1000, is_null)
        days = ticks // DAY_MILLISECONDS
        if (is_bad := days * DAY_MILLISECONDS != ticks).any():
            raise self.unfit(self._decoded(values, int(is_bad.argmax())), types.TIMESTAMP)
        return _from_memory(target, days.astype(np.int32), is_null)

    def _through_text(self, values: Values) -> pa.Array:
        type_ = self.shape.type
        decoded = [self._decoded(values, row) for row in range(len(values))]
        if type_ == types.DOUBLE and not self.shape.is_declared:
            for value in decoded:
                if value is not None and not is_double(value):
                    raise self.unfit(value)
        if types.family(type_) is types.Family.EXACT:
            # The shortest text of a large double is not its value.
            decoded = [int(each) if isinstance(each, float) and each.is_integer() else each for each in decoded]
        is_json = type_ == "JSON" or pa.types.is_nested(decoding.arrow_type(type_))
        spell = _json if is_json else lambda value: text_of(value, "+00" * (type_ == types.TIMESTAMPTZ))
        texts = pa.array([None if value is None else spell(value) for value in decoded], pa.string())
        if type_ == types.VARCHAR:
            return texts
        of = replace(ref := self._ref(), column=replace(ref.column, type=type_))
        return decoding.cast(texts, of, self.source, through="CAST(v AS JSON)" if is_json else None)

    def _decoded(self, values: Values, row: int) -> Any:
        try:
            return values.decoded(row)
        except bson.InvalidBSON as error:
            name = f"{self.place.table.name}.{'.'.join(self.place.names)}" if self.place else "a result"
            raise errors.DataError(f"{self.source}.{name} holds a damaged value: {error}.", self.source) from None


def check_keys(fields: Fields, place: Place) -> None:
    """Refuse documents that have more fields than the shape of `place`, which holds them."""
    known = {each.key.encode() for each in place.shape.members}
    if (key := next((name for name in fields.names() if name not in known), None)) is not None:
        name = ".".join((place.table.source, place.table.name, *place.names, key.decode()))
        raise errors.DataError(f"{name} is not among the known fields.", place.table.source)


def are_uuids(values: Values) -> npt.NDArray[np.bool_]:
    found: npt.NDArray[np.bool_] = (values.numbers("u1", 4) == _UUID_SUBTYPE) & (values.numbers("<i4") == 16)
    return found


def is_double(value: object) -> bool:
    """Whether a DOUBLE prints as this number."""
    if isinstance(value, bson.Decimal128):
        number = value.to_decimal()
        return not number.is_finite() or decimal.Decimal(repr(float(number))) == number
    return isinstance(value, float) or (type(value) in (int, bson.Int64) and abs(value) <= EXACT_IN_DOUBLE)  # type: ignore[arg-type]


def text_of(value: object, zone: str = "") -> str:
    match value:
        case bool():
            return str(value).lower()
        case int():
            return str(int(value))
        case bson.Code():
            return _json(value)
        case str() | float() | bson.ObjectId() | bson.Decimal128():
            return str(value)
        case datetime.datetime():
            return value.isoformat(" ", "milliseconds").removesuffix(".000") + zone
        case bson.Binary() if value.subtype == _UUID_SUBTYPE and len(value) == 16:
            return str(value.as_uuid())
    return _json(value)


def _json(value: object) -> str:
    """MongoDB's Extended JSON, in its relaxed form."""
    return json.dumps(json.loads(json_util.dumps(value, json_options=_JSON)), ensure_ascii=False)


def integers(values: Values) -> npt.NDArray[np.int64]:
    """The values as integers, with 0 for each value of another type."""
    whole = values.numbers("<i8")
    return np.where(values.tags == Tag.int, whole.astype(np.int32), np.where(values.tags == Tag.long, whole, 0))


def _exact(values: Values, present: set[int], type_: str, is_null: npt.NDArray[np.bool_]) -> pa.Array | None:
    """The values as integers or decimals, or None unless every one fits both its type and 64 bits."""
    (precision, scale), target = types.digits(type_), decoding.arrow_type(type_)
    units = integers(values)
    if scale or Tag.decimal in present:
        shifts = np.full(len(values), scale)
        if Tag.decimal in present:
            is_decimal, low, high = values.tags == Tag.decimal, values.numbers("<i8"), values.numbers("<i8", 8)
            # The high half holds the sign, 14 bits of exponent and the top of the digits. NaN has a huge exponent.
            if (is_decimal & ((high & (2**49 - 1) != 0) | (low < 0))).any():
                return None
            units = np.where(is_decimal, np.where(high < 0, -low, low), units)
            shifts += np.where(is_decimal, (high >> 49 & 0x3FFF) - EXPONENT_BIAS, 0)
        least, most = int(shifts.min()), int(shifts.max())
        if least < 0 or most > _QUICK_DIGITS or max(-int(units.min()), int(units.max())) * 10**most >= 2**63:
            return None
        units = units * 10**shifts if most else units
    lowest, highest = types.limits(type_) if types.is_integer(type_) else (1 - 10**precision, 10**precision - 1)
    if int(units.min()) < lowest or int(units.max()) > highest:
        return None
    if pa.types.is_integer(target):
        return pa.array(units, mask=is_null).cast(target)
    return _from_memory(target, units if target.byte_width == 8 else np.stack([units, units >> 63], axis=1), is_null)


def _from_memory(type_: pa.DataType, memory: npt.NDArray[Any], is_null: npt.NDArray[np.bool_]) -> pa.Array:
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if is_null.any() else None
    stored = getattr(type_, "storage_type", type_)
    return _as_type(pa.Array.from_buffers(stored, len(is_null), [validity, pa.py_buffer(memory.view(np.uint8))]), type_)


def _as_type(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Within a STRUCT or a list, DuckDB has other Arrow types for some values."""
    if values.type != type_ and isinstance(type_, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type_, values.cast(type_.storage_type))
    return values if values.type == type_ else values.cast(type_)
