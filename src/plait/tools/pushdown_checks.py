"""`plait check --data` on a source that Plait has no wrapper for: a few queries, pushed down and on whole tables."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.tables import Table
from plait.algebra.types import Family
from plait.catalog.source import Contents, Source
from plait.embedded import quote_name, quote_text
from plait.tools.context import ToolContext

_MOST_TABLES, _MOST_CANDIDATES, _MOST_ROWS = 5, 50, 100_000
_FAMILIES = (Family.BOOLEAN, Family.EXACT, Family.TEXT, Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


def compare_pushdown(context: ToolContext, source: Source, contents: Contents) -> tuple[int, list[str]]:
    """How many queries were compared, and a fault for each that gave two answers. Large tables are left out."""
    compared, faults, tables = 0, [], 0
    for table in source.tables(contents.all_tables()[:_MOST_CANDIDATES], context.cancellation).values():
        name = ".".join(quote_name(part) for part in (source.name, table.name.schema, table.name.name) if part)
        if tables == _MOST_TABLES or table.is_view or (table.rows or 0) > _MOST_ROWS:
            continue
        [(rows,)] = _rows(context, f"SELECT count(*) FROM (SELECT 1 FROM {name} LIMIT {_MOST_ROWS + 1})", "largest")
        if not 0 < rows <= _MOST_ROWS:
            continue
        tables += 1
        for query in _queries(context, table, name):
            compared += 1
            # A table that is being written differs between any two reads.
            if _differs(context, query) and _differs(context, query):
                faults.append(f'This query gives another answer than with pushdown = "copy": {query}')
    return compared, faults


def _differs(context: ToolContext, query: str) -> bool:
    try:
        whole = _rows(context, query, "copy")
    except errors.DataError as error:
        context.warn(str(error))
        return False
    return Counter(_rows(context, query, "largest")) != Counter(whole)


def _queries(context: ToolContext, table: Table, name: str) -> Iterator[str]:
    """They use the first column of each type, and the least value that it holds."""
    firsts = {each.type.partition("(")[0]: each for each in reversed(table.columns)}
    for column in (each for each in firsts.values() if types.family(each.type) in _FAMILIES):
        value, total = quote_name(column.name), "sum" if types.family(column.type) is Family.EXACT else "count"
        yield f"SELECT count(*), min({value}), max({value}), {total}({value}) FROM {name}"
        yield f"SELECT {value}, count(*) FROM {name} GROUP BY {value}"
        yield f"SELECT {value} FROM {name} ORDER BY {value} DESC LIMIT 3"
        for (least,) in _rows(context, f"SELECT min({value})::VARCHAR FROM {name}", "largest"):
            if least is not None and "\0" not in least:
                yield f"SELECT count(*) FROM {name} WHERE {value} = {quote_text(least)}"
        if table.primary_key == (column.name,):
            yield f"SELECT count(*) FROM {name} AS a JOIN {name} AS b USING ({value})"


def _rows(context: ToolContext, query: str, pushdown: str) -> list[tuple[Any, ...]]:
    connection = context.runner.catalog.connection
    runner = context.runner.for_connection(
        replace(connection, settings=replace(connection.settings, pushdown=pushdown))
    )
    with closing(runner.rows(query, None, context.cancellation, context.warn)) as items:
        batches = [each for each in items if isinstance(each, pa.RecordBatch)]
    return [row for batch in batches for row in zip(*(it.to_pylist() for it in batch.columns), strict=True)]
