"""Runs a plan whose one fetch, of at most a few rows, is the whole answer."""

import time
from collections.abc import Callable

import pyarrow as pa

from plait.cancellation import Cancellation
from plait.catalog.source import Source
from plait.planner.steps import Fetch, Measurement
from plait.sources.decoding import schema_of
from plait.sources.session import Warn


def look_up(
    fetch: Fetch,
    source: Source,
    timezone: str,
    cancellation: Cancellation,
    warn: Warn,
    measured: Callable[[Measurement], None],
) -> pa.Table:
    began = time.perf_counter()
    with source.pool.session(cancellation) as session:
        session.begin()
        table = pa.Table.from_batches(list(session.read(fetch.query, warn)), schema_of(fetch.query))
        session.end()
    measured(Measurement(fetch.name, fetch.source, fetch.text, len(table), table.nbytes, time.perf_counter() - began))
    columns = [_as_in_results(values, timezone) for values in table.columns]
    return pa.Table.from_arrays(columns, names=table.column_names)


def _as_in_results(values: pa.ChunkedArray, timezone: str) -> pa.ChunkedArray:
    """In the Arrow type that DuckDB would have given."""
    if pa.types.is_decimal64(values.type):
        return values.cast(pa.decimal128(values.type.precision, values.type.scale))
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return values.cast(pa.timestamp("us", timezone))
    return values
