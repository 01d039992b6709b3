"""Reads rows in batches of a bounded size in bytes, from interfaces that only take a number of rows."""

from collections.abc import Callable, Sequence
from operator import length_hint
from typing import Any, Self, TypeVar

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait.sources.session import BATCH_BYTES

MOST_ROWS = 122_880
_VALUE_BYTES = 8
"""The assumed size of a value of a fixed width, and of the offset of any other."""
_LEAST_SLOT_BYTES = 256
_SMALL_BYTES = 4096
_SAMPLED_EVERY = 31
"""A prime, so that the sample does not fall into step with a pattern in the data."""
_LENGTH_FUNCTIONS = {"varchar": "strlen", "blob": "octet_length", "bit": "octet_length"}

_Row = TypeVar("_Row", bound=Sequence[Any])


def byte_size(rows: pa.RecordBatch | pa.Table) -> int:
    """Arrow's exact count takes 10 microseconds for each column, so small buffers are counted whole."""
    size: int = rows.get_total_buffer_size()
    return size if size < _SMALL_BYTES else rows.nbytes


def fetch_rows(fetchmany: Callable[[int], Sequence[_Row]], count: int) -> list[_Row]:
    """Up to `count` rows from a driver. It stops sooner if a sample of the rows shows that they fill a batch."""
    rows: list[_Row] = []
    size = 0
    while len(rows) < count and size < BATCH_BYTES and (more := fetchmany(min(count - len(rows), _SAMPLED_EVERY))):
        rows += more
        size += len(more) * sum(map(length_hint, more[-1]))
    return rows


class BoundedReader:
    """The rows of a DuckDB relation, in their order, as Arrow batches of at most about `size` bytes, or of one row.

    DuckDB fixes the rows of a batch before the query starts, and converts 2,048 rows at a time. A join may repeat one
    long value in all of them at no cost to DuckDB, while Arrow holds a copy for each. So the query is made to follow
    each long row with padding rows, one for each slot of bytes that it takes. A number of rows then bounds the bytes.
    The padding rows hold no long values, and are dropped here.
    """

    def __init__(self, relation: duckdb.DuckDBPyRelation, size: int = BATCH_BYTES, longest: int | None = None) -> None:
        """Padding takes time, so there is none if the caller knows the bytes of the `longest` value."""
        names, types = relation.columns, relation.types
        lengths = [_length(f"#{place}", type_) for place, type_ in enumerate(types, 1)]
        fixed = _VALUE_BYTES * len(types)
        self._is_padded = longest is None and any(lengths)
        if self._is_padded:
            varying = max(fixed, _LEAST_SLOT_BYTES)
            relation = _padded(relation, lengths, varying)
        else:
            varying = (longest or 0) * sum(map(bool, lengths))
        rows = size // (fixed + varying)
        self._reader: pa.RecordBatchReader = relation.to_arrow_reader(max(min(rows, MOST_ROWS), 1))
        self.schema = pa.schema(field.with_name(name) for field, name in zip(self._reader.schema, names, strict=False))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> pa.RecordBatch:
        while True:
            batch = self._reader.read_next_batch()
            if self._is_padded and (is_real := batch.column(len(self.schema))).null_count:
                batch = batch.filter(is_real.is_valid())
            if batch.num_rows:
                return pa.record_batch(batch.columns[: len(self.schema)], schema=self.schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()


def _padded(relation: duckdb.DuckDBPyRelation, lengths: Sequence[str | None], slot: int) -> duckdb.DuckDBPyRelation:
    """Adds a last column that is true in the relation's own rows, and NULL in the padding."""
    total, names = _sum(lengths), ", ".join(f"#{place + 1} AS c{place}" for place in range(len(lengths)))
    marks = f"CASE WHEN {total} > {slot} THEN list_resize([true], 1 + {total} // {slot}) ELSE [true] END"
    values = [f"CASE WHEN is_real THEN c{at} END" if length else f"c{at}" for at, length in enumerate(lengths)]
    return relation.project(f"{names}, unnest({marks}) AS is_real").project(f"{', '.join(values)}, is_real")


def _length(value: str, type_: DuckDBPyType, depth: int = 0) -> str | None:
    """An expression for about how many bytes a value takes. None for a type of a small, fixed width."""
    if type_.id in _LENGTH_FUNCTIONS:
        return f"{_LENGTH_FUNCTIONS[type_.id]}({value})"
    if type_.id in ("struct", "tuple"):
        fields = (
            _length(f"struct_extract_at({value}, {place})", member, depth)
            for place, member in enumerate(_members(type_), 1)
        )
        return _sum(list(fields)) or None
    if type_.id == "map":
        keys, values = _members(type_)
        return _sum([_items(f"map_keys({value})", keys, depth), _items(f"map_values({value})", values, depth)])
    if type_.id in ("list", "array"):
        return _items(value, _members(type_)[0], depth)
    return f"strlen(CAST({value} AS VARCHAR))" if type_.id in ("union", "variant", "geometry", "bignum") else None


def _items(values: str, type_: DuckDBPyType, depth: int) -> str:
    length = _length(item := f"item{depth}", type_, depth + 1)
    inside = length and f"CAST(list_sum(list_transform({values}, lambda {item}: {length})) AS BIGINT)"
    return _sum([f"len({values}) * {_VALUE_BYTES}", inside])


def _members(type_: DuckDBPyType) -> list[DuckDBPyType]:
    return [member for _, member in type_.children if isinstance(member, DuckDBPyType)]


def _sum(lengths: Sequence[str | None]) -> str:
    """NULL counts as 0. The sum is a balanced tree, because DuckDB limits the depth of an expression."""
    terms = [f"coalesce({each}, 0)" for each in lengths if each]
    while len(terms) > 1:
        terms = [f"({' + '.join(terms[start : start + 2])})" for start in range(0, len(terms), 2)]
    return "".join(terms)
