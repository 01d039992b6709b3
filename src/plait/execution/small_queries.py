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
    idle = _idle_cursors().setdefault(timezone, [])
    try:
        cursor, views = idle.pop()
    except IndexError:
        cursor, views = embedded.scratch(timezone=timezone), {}
    try:
        for name, rows in tables.items():
            if name not in views:
                cursor.register(name, views.setdefault(name, _View(rows)))
            views[name].rows = rows
        yield cursor
    finally:
        for view in views.values():
            view.rows = None
    idle.append((cursor, views))


def kept_relation(cursor: embedded.Instance, sql: str, tables: Mapping[str, pa.Table]) -> duckdb.DuckDBPyRelation:
    """Like `cursor.sql`, but it parses and binds a text only once for tables of the same types."""
    return _relations()(cursor, sql, *(rows.schema.serialize().to_pybytes() for rows in tables.values()))


@forking.cache
def _relations() -> Callable[..., duckdb.DuckDBPyRelation]:
    """A relation reads its views anew at each run."""
    return functools.lru_cache(maxsize=512)(lambda cursor, sql, *_: cursor.sql(sql))


@forking.cache
def _idle_cursors() -> dict[str, list[tuple[embedded.Instance, dict[str, _View]]]]:
    """The cursors for each time zone, with their views."""
    return {}
