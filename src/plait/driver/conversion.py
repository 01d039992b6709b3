"""Gives a result's batches the forms that DuckDB's own client gives: Python rows, and plain Arrow."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from plait import embedded
from plait.algebra import types
from plait.sql.binder import Columns

_FEW_VALUES = 1000
"""Up to here Arrow converts sooner than DuckDB has begun."""
_ALIKE = frozenset(types.Family) - {types.Family.TIMESTAMPTZ, types.Family.OTHER}
"""Both give the same Python values for these, but for HUGEINT."""
_ARROW_LACKS = re.compile(r"TUPLE\(|^ENUM\(")
"""Arrow has no struct without names, and DuckDB reads its dictionaries as text."""


def to_rows(batch: pa.RecordBatch, columns: Columns, timezone: str) -> list[tuple[Any, ...]]:
    are_alike = all(types.family(type_) in _ALIKE and type_ != types.HUGEINT for _, type_ in columns)
    if are_alike and batch.num_rows * batch.num_columns <= _FEW_VALUES:
        # Arrow refuses a date that Python cannot hold, where DuckDB has a way.
        with contextlib.suppress(OverflowError, ValueError):
            return list(zip(*(values.to_pylist() for values in batch.columns), strict=True))
    with relation_of(batch, columns, timezone) as relation:
        return relation.fetchall()


@contextlib.contextmanager
def relation_of(rows: pa.RecordBatch | pa.Table, columns: Columns, timezone: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The rows in DuckDB, with their exact types, and with numbered columns."""
    is_zoned = any(word in type_ for _, type_ in columns for word in ("TIME ZONE", "TIMESTAMPTZ", "VARIANT"))
    with embedded.translating(), embedded.scratch(timezone=timezone if is_zoned else None) as cursor:
        relation = cursor.from_arrow(numbered(rows))
        if any(_ARROW_LACKS.search(type_) for _, type_ in columns):
            casts = (
                f"CAST(c{place} AS {type_})" if _ARROW_LACKS.search(type_) else f"c{place}"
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
