"""What the server's statistics tell about rows. Without histograms it knows only about indexed columns."""

import re

from plait.algebra.queries import Ref, Select, free_refs

_ROWS = re.compile(rb'"(?:rows|rows_examined_per_scan|estimated_rows)": ([0-9.e+]+)')
_USES_INDEX = re.compile(rb'"access_type": "(?:range|ref|eq_ref|const)"|"index_access_type": "index_(?:range|lookup)')


def is_index_search(query: Select) -> bool:
    """Whether all the conditions are on one column that begins an index."""
    columns = {ref.column.name for condition in query.where for ref in free_refs(condition)}
    return len(columns) == 1 and any(index[0] in columns for index in query.scans()[0].table.indexes)


def explained_rows(plan: bytes) -> float | None:
    """The rows that a plan expects. None if it reads the whole table, since the server then reports every row."""
    if b"Rows fetched before execution" in plan:
        return 1
    counts = _ROWS.findall(plan)
    return min(map(float, counts)) if counts and _USES_INDEX.search(plan) else None


def counted_values(query: Select, *, is_doubled: bool) -> float | None:
    table = query.scans()[0].table
    cardinalities = table.layout
    if not query.group or not isinstance(key := query.group[0], Ref) or not isinstance(cardinalities, tuple):
        return None
    counted: float | None = max((count for column, count in cardinalities if column == key.column.name), default=None)
    # Before version 11, MariaDB reports twice InnoDB's count, but never more than the rows.
    return counted / 2 if is_doubled and counted and counted < 0.9 * (table.rows or 0) else counted
