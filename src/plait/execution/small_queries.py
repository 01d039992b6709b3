"""Runs small local queries in the process's shared DuckDB instance, on cursors that keep their views.

Opening an instance takes some 30 ms, and registering a table takes a third as long as a whole small join.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from plait import embedded, forking
from plait.planner.steps import Traits

_SMALL_BYTES = 8 << 20


@dataclass
class _View:
    """DuckDB asks it for a stream at each scan, so its rows can be replaced without registering it again."""

    rows: pa.Table | None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)  # type: ignore[union-attr]

    def __arrow_c_schema__(self) -> object:
        return self.rows.schema.__arrow_c_schema__()  # type: ignore[union-attr]


def is_small(traits: Traits, tables: Mapping[str, pa.Table], longest_constant: int) -> bool:
    """Whether even the cross product of a query's tables is small. It then needs no memory limit and no join order."""
    if traits.growth is None or traits.scans is None or traits.has_semi_join or not tables.keys() >= {*traits.scans}:
        return False
    scanned = [tables[name] for name in traits.scans]
    width = longest_constant + 8 + sum(each.get_total_buffer_size() // max(len(each), 1) for each in scanned)
    return math.prod(len(each) + 1 for each in scanned) * width * traits.growth <= _SMALL_BYTES


@contextlib.contextmanager
def cursor_over(tables: Mapping[str, pa.Table], timezone: str) -> Iterator[embedded.Instance]:
    """A cursor is used again only if the block ends without an error."""
    idle = _idle_cursors()(timezone, *((name, rows.schema.serialize().to_pybytes()) for name, rows in tables.items()))
    try:
        cursor, views = idle.pop()
    except IndexError:
        cursor, views = embedded.scratch(timezone=timezone), [_View(rows) for rows in tables.values()]
        for name, view in zip(tables, views, strict=True):
            cursor.register(name, view)
    for view, rows in zip(views, tables.values(), strict=True):
        view.rows = rows
    try:
        yield cursor
    finally:
        for view in views:
            view.rows = None
    idle.append((cursor, views))


@forking.cache
def kept_relations() -> Callable[[embedded.Instance, str], duckdb.DuckDBPyRelation]:
    """Like a cursor's `sql`, but it parses and binds a text only once. A relation reads its views anew at each run."""
    return functools.lru_cache(maxsize=128)(embedded.Instance.sql)


@forking.cache
def _idle_cursors() -> Callable[..., list[tuple[embedded.Instance, list[_View]]]]:
    """By their time zone, and the names and schemas of their views."""
    return functools.lru_cache(maxsize=128)(lambda *_: [])
