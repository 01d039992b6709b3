"""Gives a fetch's batches to the caller without DuckDB, in the Arrow types that DuckDB would have given."""

import functools
from collections.abc import Generator, Iterable

import pyarrow as pa

from plait.algebra import types
from plait.planner.steps import Projection
from plait.sources.decoding import arrow_type
from plait.sql.binder import Columns

Results = Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]
"""First the columns, then the rows."""


def pass_through(projection: Projection, batches: Iterable[pa.RecordBatch], timezone: str) -> Results:
    schema = _schema(projection.columns, timezone)
    yield projection.columns, schema
    for batch in batches:
        if batch.num_rows:
            yield pa.RecordBatch.from_arrays(batch.select(projection.input_columns).columns, schema=schema)


@functools.lru_cache(maxsize=256)
def _schema(columns: Columns, timezone: str) -> pa.Schema:
    def exported(type_: str) -> pa.DataType:
        if types.is_decimal(type_):
            return pa.decimal128(*types.digits(type_))
        return pa.timestamp("us", timezone) if type_ == types.TIMESTAMPTZ else arrow_type(type_)

    return pa.schema([(name, exported(type_)) for name, type_ in columns])
