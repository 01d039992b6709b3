"""Gives a result's batches the forms that DuckDB's own client gives: Python rows, and plain Arrow."""

import contextlib
import re
import sys
import uuid
import zoneinfo
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from plait import embedded
from plait.algebra import types
from plait.sql.binder import Columns

_FEW_ROWS = 20
_INTEGERS = [sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")]
_PLAIN = frozenset([*_INTEGERS, types.BOOLEAN, "FLOAT", types.DOUBLE, types.VARCHAR, "BLOB"])
_FROM_BYTES: dict[str, Callable[[bytes], object]] = {
    types.HUGEINT: lambda it: int.from_bytes(it, sys.byteorder, signed=True),
    "UUID": lambda it: uuid.UUID(bytes=it),
}
_ARROW_LACKS = re.compile(r"TUPLE\(|^ENUM\(")
"""These types need a cast after Arrow, which has no unnamed struct, and whose dictionaries DuckDB reads as text."""


def to_rows(batch: pa.RecordBatch, columns: Columns, timezone: str) -> Iterator[tuple[Any, ...]]:
    """DuckDB converts only the unusual columns, as it takes a millisecond to start and is slower for each value."""
    lists = [_values(array, type_, timezone) for array, (_, type_) in zip(batch.columns, columns, strict=True)]
    if unusual := [place for place, values in enumerate(lists) if values is None]:
        with relation_of(batch.select(unusual), tuple(columns[place] for place in unusual), timezone) as relation:
            for place, values in zip(unusual, zip(*relation.fetchall(), strict=True), strict=True):
                lists[place] = values
    return zip(*lists, strict=True)


def _values(array: pa.Array, type_: str, timezone: str) -> Sequence[Any] | None:
    """The Python values that DuckDB's client would give. None for a type or a value that needs DuckDB itself."""
    values: list[Any]
    if type_ in _PLAIN:
        return array.to_pylist()  # type: ignore[no-any-return]
    if type_ in _FROM_BYTES:
        return [it and _FROM_BYTES[type_](it) for it in array.storage.to_pylist()]
    if types.is_decimal(type_):
        if len(array) < _FEW_ROWS:
            return array.to_pylist()  # type: ignore[no-any-return]
        # A Decimal takes ten times as long to make as to share, and most columns repeat their values.
        encoded = array.dictionary_encode(null_encoding="encode")
        values = encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()].tolist()
        return values
    if type_ not in (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ):
        return None
    values = array.to_numpy(zero_copy_only=False).tolist()
    # NumPy gives an integer for a moment that Python cannot hold.
    if int in set(map(type, values)):
        return None
    if type_ != types.TIMESTAMPTZ:
        return values
    with contextlib.suppress(OverflowError, zoneinfo.ZoneInfoNotFoundError):
        zone = zoneinfo.ZoneInfo(timezone)
        return [it and zone.fromutc(it.replace(tzinfo=zone)) for it in values]
    return None


@contextlib.contextmanager
def relation_of(rows: pa.RecordBatch | pa.Table, columns: Columns, timezone: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The rows in DuckDB, with their exact types, and with numbered columns."""
    is_zoned = any(word in type_ for _, type_ in columns for word in ("TIME ZONE", "TIMESTAMPTZ", "VARIANT"))
    with embedded.translating(), embedded.scratch(timezone=timezone if is_zoned else None) as cursor:
        relation = cursor.from_arrow(numbered(rows))
        if any(_ARROW_LACKS.search(type_) for _, type_ in columns):
            casts = (
                f"CAST(c{place} AS {type_}) AS c{place}" if _ARROW_LACKS.search(type_) else f"c{place}"
                for place, (_, type_) in enumerate(columns)
            )
            relation = relation.project(", ".join(casts))
        yield relation


def to_arrow(batch: pa.RecordBatch, columns: Columns, timezone: str) -> pa.RecordBatch:
    """Between steps, some types travel as extensions that only DuckDB reads."""
    arrays = batch.columns
    if special := [place for place, field in enumerate(batch.schema) if _is_extended(field)]:
        with embedded.translating(), embedded.scratch(timezone=timezone, lossless=False) as cursor:
            table = cursor.from_arrow(numbered(batch.select(special))).to_arrow_table(max(batch.num_rows, 1))
        for place, values in zip(special, table.columns, strict=True):
            arrays[place] = values.combine_chunks()
    return pa.record_batch(arrays, names=[name for name, _ in columns])


def empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


def numbered(batch: pa.RecordBatch | pa.Table) -> pa.Table:
    fields = [field.with_name(f"c{place}") for place, field in enumerate(batch.schema)]
    return pa.Table.from_arrays(batch.columns, schema=pa.schema(fields))


def _is_extended(field: pa.Field) -> bool:
    if isinstance(field.type, pa.BaseExtensionType) or b"ARROW:extension:name" in (field.metadata or {}):
        return True
    return any(_is_extended(field.type.field(place)) for place in range(field.type.num_fields))
