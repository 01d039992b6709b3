"""The small reads by which drafting tests its guesses. Each has a LIMIT, and so has their number."""

import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from plait import errors
from plait.embedded import quote_name
from plait.tools.annotating.outlines import Outline
from plait.tools.context import ToolContext

FIRST_ROWS = 5_000
"""A sample is drawn from this many rows, the first that the source gives."""
SAMPLE_SIZE = 100
MOST_READS = 2_000

Row = tuple[Any, ...]


class Untested(Exception):
    """Says why a read gave no answer."""


class Sampler:
    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._answers: dict[tuple[str, Row], list[Row]] = {}
        self._reads_left = MOST_READS

    def count_keys(self, outline: Outline, column: str) -> tuple[int, int]:
        """The number of the first rows, and of the distinct values in them."""
        [(rows, values)] = self._read(f"SELECT count(*), count(DISTINCT c0) FROM {_first_rows(outline, [column])}")
        return rows, values

    def sample(self, outline: Outline, key: Sequence[str], others: Sequence[str] = ()) -> list[Row]:
        """Distinct rows of these columns, in which the key has no NULL."""
        present = " AND ".join(f"c{place} IS NOT NULL" for place in range(len(key)))
        rows = f"SELECT DISTINCT * FROM {_first_rows(outline, [*key, *others])} WHERE {present}"
        return self._read(f"FROM ({rows}) ORDER BY hash(c0), c0 LIMIT {SAMPLE_SIZE}")

    def look_up(self, outline: Outline, keys: Sequence[Row], others: Sequence[str] = ()) -> list[Row]:
        """The key and the other columns of the rows that have one of these keys."""
        if not keys:
            return []
        names, marks = [*map(quote_name, outline.key)], ", ".join("?" * len(keys))
        conditions = [f"{name} IN ({marks})" for name in names]
        values = [value for column in zip(*keys, strict=True) for value in column]
        if len(names) > 1:
            conditions.append(f"({' OR '.join([' AND '.join(f'{name} = ?' for name in names)] * len(keys))})")
            values += [value for key in keys for value in key]
        columns = ", ".join([*names, *map(quote_name, others)])
        query = f"SELECT {columns} FROM {_table(outline)} WHERE {' AND '.join(conditions)} LIMIT {len(keys)}"
        return self._read(query, tuple(values))

    def _read(self, sql: str, values: Row = ()) -> list[Row]:
        if (sql, values) in self._answers:
            return self._answers[sql, values]
        if not self._reads_left:
            raise Untested(f"drafting stops after {MOST_READS:,} reads")
        self._reads_left -= 1
        runner, cancellation, _ = self._context
        try:
            with closing(runner.rows(sql, values or None, cancellation, lambda _: None, lambda: False)) as items:
                rows: list[Row] = []
                for item in items:
                    if isinstance(item, pa.RecordBatch):
                        rows += zip(*(column.to_pylist() for column in item.columns), strict=True)
                    else:
                        rows.clear()  # A header begins each attempt.
        except (errors.Error, OverflowError, ValueError):
            cancellation.check()
            # The error may quote a value, and no value belongs in a draft.
            raise Untested("they could not be read") from None
        return self._answers.setdefault((sql, values), rows)


def are_distinctive(keys: Sequence[Row]) -> bool:
    """Whether an unrelated table is unlikely to have these keys. Numbers are not, even with a prefix, as in `C017`."""
    return len({re.sub(r"[\d.-]", "", "".join(map(str, key))) for key in keys}) >= max(5, len(keys) / 2)


def _table(outline: Outline) -> str:
    return ".".join(map(quote_name, (outline.source, *outline.path)))


def _first_rows(outline: Outline, columns: Sequence[str]) -> str:
    named = ", ".join(f"{quote_name(name)} AS c{place}" for place, name in enumerate(columns))
    return f"(SELECT {named} FROM {_table(outline)} LIMIT {FIRST_ROWS})"
