"""Reads JSON records with Arrow, which is several times as fast as `json_shapes.converted`, and gives the same values.

It gives None unless it can vouch for every record. That conversion then decides, and says what is wrong.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from plait.algebra import types
from plait.sources import decoding
from plait.sources.files import json_numbers, json_records, json_shapes, quick_casts
from plait.sources.files.json_shapes import Array, Object, Shape


def arrow_type(shape: Shape) -> pa.DataType | None:
    """None if Arrow cannot read values of this shape."""
    if isinstance(shape, Object):
        members = {key: arrow_type(member) for key, member in shape.members}
        return None if None in members.values() else pa.struct(members)
    if isinstance(shape, Array):
        return None if (element := arrow_type(shape.element)) is None else pa.list_(element)
    is_plain = (type_ := json_shapes.type_of(shape)) in (types.VARCHAR, types.BOOLEAN, types.BIGINT, types.DOUBLE)
    return {types.VARCHAR: pa.string()}.get(type_) or decoding.arrow_type(type_) if is_plain else None


def parsed(records: pa.Array, schema: pa.Schema, *, is_closed: bool) -> dict[str, pa.Array] | None:
    """The members in `schema`. If `is_closed`, the records must have no other key, at any depth."""
    data, offsets = json_records.joined(records)
    if not len(records) or (data[offsets[:-1]] != ord("{")).any() or (data[offsets[1:] - 1] != ord("}")).any():
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error" if is_closed else "ignore"),
        )
    except pa.ArrowException:
        return None
    columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
    doubles = [each for column in columns for each in _doubles(column)]
    # A large double may have been written as an integer, and rounded.
    is_large = any(pc.greater_equal(pc.abs(each), 10.0**quick_casts.SURE_DIGITS).true_count for each in doubles)
    if len(table) != len(records) or is_large or (doubles and len(json_numbers.long_fractions(data))):
        return None
    return dict(zip(table.column_names, columns, strict=True))


def _doubles(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_floating(values.type):
        yield values
    elif pa.types.is_nested(values.type):
        for part in values.flatten() if pa.types.is_struct(values.type) else [values.values]:
            yield from _doubles(part)
