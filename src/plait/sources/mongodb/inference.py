"""Finds the shapes of a collection's fields from a sample, and from the federation's `types`."""

from collections.abc import Mapping
from dataclasses import replace

import duckdb
import numpy as np

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.tables import distinct_names, fold
from plait.sources.mongodb import arrays, shapes
from plait.sources.mongodb.raw import Tag, Values
from plait.sources.mongodb.shapes import JSON, TEXT, UNKNOWN, Member, Shape

MOST_COLUMNS = 1000
MOST_MEMBERS = 200
"""Nested documents with more keys than this use them as data, and are read as JSON."""
MOST_DEPTH = 16
_SPARE_DIGITS = 6
_INTEGERS = {Tag.int, Tag.long}
_PLAIN: dict[int, str] = {Tag.bool: types.BOOLEAN, Tag.string: types.VARCHAR, Tag.date: types.TIMESTAMP}

Declared = Mapping[str, str]
"""Types by the dotted names of fields, from some level downwards."""


def members(documents: Values, declared: Declared, depth: int = 0) -> tuple[Member, ...] | None:
    """The fields of the documents, or None if there are too many. Declared fields count even if none has them."""
    fields = documents.fields()
    if len(fields.names()) > (MOST_MEMBERS if depth else MOST_COLUMNS) and not (declared and not depth):
        return None
    keys = [name.decode() for name in fields.names()]
    if len(keys) > MOST_COLUMNS:
        keys = [key for key in keys if any(_is_within(name, key) for name in declared)]
    names = distinct_names(key or "_" for key in keys)
    for dotted in declared:
        if not any(_is_within(dotted, name) for name in names):
            keys.append(dotted.partition(".")[0])
            names.append(keys[-1])
    found = []
    for name, key in zip(names, keys, strict=True):
        below = {dotted[len(name) :]: type_ for dotted, type_ in declared.items() if _is_within(dotted, name)}
        found.append(Member(name, key, shape_of(fields[key.encode()], below, depth + 1)))
    return tuple(found)


def _is_within(dotted: str, name: str) -> bool:
    return f"{fold(dotted)}.".startswith(f"{fold(name)}.")


def shape_of(values: Values, declared: Declared, depth: int) -> Shape:
    """The keys of `declared` are empty for these values themselves, and else begin with a dot."""
    if "" in declared:
        with embedded.scratch() as cursor:
            return _declared(values, cursor.sqltype(declared[""]))
    present = values.present()
    if (present == {Tag.object} or Tag.array in present) and depth > MOST_DEPTH:
        return JSON
    if Tag.array in present:
        return shapes.list_of(shape_of(values.items()[1], declared, depth + 1))
    if present == {Tag.object} or (declared and not present):
        found = members(values, {dotted[1:]: type_ for dotted, type_ in declared.items()}, depth)
        return shapes.struct(found) if found else JSON
    shape = scalar(values, present)
    return shape if holds(shape, values) else TEXT


def scalar(values: Values, present: set[int], narrower: str | None = None) -> Shape:
    """The shape of single values, which is text if no other fits. A decimal also holds the type `narrower`."""
    if not present:
        return UNKNOWN
    if len(present) == 1 and (type_ := _PLAIN.get(min(present))):
        return shapes.scalar(type_)
    if present == {Tag.objectId}:
        return Shape(types.VARCHAR, frozenset({Tag.objectId}))
    if present == {Tag.binData}:
        return shapes.scalar("UUID" if arrays.are_uuids(values)[values.tags == Tag.binData].all() else "BLOB")
    if present <= _INTEGERS:
        return shapes.scalar(types.BIGINT)
    if present <= _INTEGERS | {Tag.double}:
        return shapes.scalar(types.DOUBLE)
    if present <= _INTEGERS | {Tag.decimal}:
        return _decimal(values, narrower)
    return Shape(types.DOUBLE if present <= _INTEGERS | {Tag.double, Tag.decimal} else types.VARCHAR)


def _decimal(values: Values, narrower: str | None) -> Shape:
    is_decimal, whole, scale = values.tags == Tag.decimal, 1, 0
    if is_decimal.any():
        low, high = values.numbers("<u8")[is_decimal], values.numbers("<u8", 8)[is_decimal]
        exponents = (high >> 49 & 0x3FFF).astype(np.int64) - arrays.EXPONENT_BIAS
        digits = np.log10((high & (2**49 - 1)) * 2.0**64 + low + 1)
        whole, scale = max(int((digits + exponents).max()) + 1, 1), max(-int(exponents.min()), 0)
    whole = max(whole, len(str(int(np.abs(arrays.integers(values) * 1.0).max()))))
    least_precision, least_scale = types.digits(narrower) if narrower else (0, 0)
    scale = max(scale, least_scale)
    if scale > types.MAX_PRECISION:
        return TEXT
    is_small = max(whole + scale + _SPARE_DIGITS, least_precision) <= shapes.SUMMABLE_DIGITS
    return shapes.scalar(types.decimal(shapes.SUMMABLE_DIGITS if is_small else types.MAX_PRECISION, scale))


def _declared(values: Values, type_: duckdb.sqltypes.DuckDBPyType) -> Shape:
    if type_.id == "list":
        shape = shapes.list_of(_declared(values.items()[1], type_.children[0][1]))  # type: ignore[arg-type]
    elif type_.id == "struct":
        fields = values.fields()
        keys = {fold(key := name.decode()): key for name in reversed(fields.names())}
        found = []
        for name, child in type_.children:
            key = name if name.encode() in fields.names() else keys.get(fold(name), name)
            found.append(Member(name, key, _declared(fields[key.encode()], child)))  # type: ignore[arg-type]
        shape = shapes.struct(tuple(found))
    else:
        # Text is what every error offers as the way out, so it must take any value.
        shape = shapes.scalar(str(type_))
        if str(type_) == types.VARCHAR or not holds(shape, values):
            shape = Shape(str(type_))
    return replace(shape, is_declared=True)


def holds(shape: Shape, values: Values) -> bool:
    if shape in (TEXT, UNKNOWN):
        return True
    try:
        arrays.Reader("", shape, None).read(values)
    except errors.DataError:
        return False
    return True
