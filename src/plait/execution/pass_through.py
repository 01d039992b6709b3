"""Gives a fetch's batches to the caller without DuckDB, if the last step only selects columns of that fetch."""

from collections.abc import Generator, Iterable
from typing import TypeVar

import pyarrow as pa

from plait.algebra import types
from plait.planner.steps import Compute, Fetch
from plait.sources.decoding import schema_of
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.nodes import BaseTable, SelectNode

_Rows = TypeVar("_Rows", pa.Table, pa.RecordBatch)


def selected_columns(step: Compute, fetch: Fetch) -> list[tuple[str, str]] | None:
    """Each result column's name and its name in the fetch. None if the step does anything else."""
    if step.inputs != (fetch.name,) or not step.is_resolved:
        return None
    if not isinstance(tree := step.tree, SelectNode) or not isinstance(table := tree.from_table, BaseTable):
        return None
    items = tree.select_list
    # DuckDB may export any other type in another Arrow form than the one that it was given.
    usable = {each.name for each in fetch.query.outputs if types.family(each.value.type) is not types.Family.OTHER}
    paths = [*map(syntax.column_names, items)]
    if any(len(path) != 2 or path[1] not in usable for path in paths) or tree != SelectNode(
        items, syntax.table(fetch.name, table.alias)
    ):
        return None
    return [(item.alias or path[1], path[1]) for item, path in zip(items, paths, strict=True)]


def pass_through(
    selected: list[tuple[str, str]], fetch: Fetch, batches: Iterable[pa.RecordBatch], timezone: str
) -> Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]:
    """First the columns, then the rows."""
    type_of = {output.name: output.value.type for output in fetch.query.outputs}

    def result(rows: _Rows) -> _Rows:
        chosen = rows.select([fetched for _, fetched in selected]).rename_columns([name for name, _ in selected])
        return as_in_results(chosen, timezone)

    fetched = pa.Table.from_batches([], schema_of(fetch.query))
    yield tuple((name, type_of[column]) for name, column in selected), result(fetched).schema
    yield from (result(batch) for batch in batches if batch.num_rows)


def as_in_results(rows: _Rows, timezone: str) -> _Rows:
    """Fetched rows in the Arrow types that DuckDB would have given."""

    def converted(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if pa.types.is_decimal64(values.type):
            return values.cast(pa.decimal128(values.type.precision, values.type.scale))
        if pa.types.is_timestamp(values.type) and values.type.tz:
            return values.cast(pa.timestamp("us", timezone))
        return values

    return type(rows).from_arrays([converted(values) for values in rows.columns], names=rows.column_names)
