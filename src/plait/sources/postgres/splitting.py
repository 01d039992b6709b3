"""Cuts a long read of one table into pieces that several connections can read at once."""

import math
from dataclasses import replace
from typing import Any

from plait.algebra.queries import Call, Literal, Ref, Scan, Select, free_refs, is_grouped_in_key_order, walk
from plait.sources import splitting
from plait.sources.dialect import payload
from plait.sources.postgres.schema import Heap
from plait.sources.session import Session
from plait.sources.splitting import MOST_PIECES, bounds_on, by_ranges, is_divisible, piece_count

Plan = dict[str, Any]
"""A node of the server's plan, as EXPLAIN gives it."""

RANGE_PAGES = 4096
"""The pages of one range of a scan. A table of fewer than two ranges is read in one statement."""
_LEAST_SHARE = 0.05
"""A scan that keeps fewer of its rows is mostly filtering, which the server does in parallel by itself."""
_BYTES_PER_ROW = 10
_KEYS_PER_PIECE = 5000


def by_pages(query: Select, scan: Scan) -> list[Select]:
    """Ranges of `ctid`; none if the table is small or the query returns little of it."""
    if query.group is not None or not isinstance(heap := scan.table.layout, Heap) or heap.pages < 2 * RANGE_PAGES:
        return []
    rows = scan.table.rows or 0
    expected = rows if query.expected_rows is None else query.expected_rows
    # Each piece repeats the conditions, which may hold many keys.
    repeated = sum(len(node.text or "") for each in query.where for node in walk(each) if isinstance(node, Literal))
    is_worth = expected >= rows * _LEAST_SHARE and repeated * heap.pages / RANGE_PAGES <= expected * _BYTES_PER_ROW
    if not heap.splittable or not is_worth:
        return []
    return _pages(query, scan, RANGE_PAGES * heap.longest // heap.pages, heap)


def by_keys(query: Select, scan: Scan, connections: int) -> list[Select]:
    """Parts of a long list of keys that an index serves; none if there is no such list."""
    for place, condition in enumerate(query.where):
        match condition:
            case Call("in_integers" | "in_uuids", (Ref() as ref, Literal() as listed)) if any(
                index[0] == ref.column.name for index in scan.table.indexes
            ) and (query.group is None or ref in query.group or is_divisible(query)):
                keys = payload(condition).split(",")
                if (count := min(len(keys) // _KEYS_PER_PIECE, connections, MOST_PIECES)) < 2:
                    continue
                runs = (keys[len(keys) * piece // count : len(keys) * (piece + 1) // count] for piece in range(count))
                lists = (replace(condition, args=(ref, replace(listed, text=",".join(run)))) for run in runs)
                is_apart = query.group is None or ref in query.group
                expected = query.expected_rows and query.expected_rows / (count if is_apart else 1)
                before, after = query.where[:place], query.where[place + 1 :]
                return [replace(query, where=(*before, each, *after), expected_rows=expected) for each in lists]
    return []


def by_groups(session: Session, query: Select, scan: Scan, connections: int) -> list[Select]:
    """Ranges of the key by which a large table is grouped, so that each group lies in one; none for any other query."""
    if not query.group or not is_grouped_in_key_order(query) or not _is_large(scan):
        return []
    (key,) = query.group
    assert isinstance(key, Ref)
    is_narrowed = any(key in free_refs(condition) for condition in query.where)
    return [] if is_narrowed else by_ranges(session, query, key, min(connections, MOST_PIECES))


def of_aggregate(session: Session, query: Select, scan: Scan, plan: Plan, connections: int) -> list[Select]:
    """Parts of the rows that the plan aggregates, if there are many and the server would use one process for them.

    It does so where it expects many groups, as it does of any expression over a column with many values.
    """
    nodes = _nodes(plan)
    # A scan that several processes share shows the rows of one.
    rows = sum(
        node["Plan Rows"] * (2 if node.get("Parallel Aware") else 1) for node in nodes if "Relation Name" in node
    )
    count = piece_count(query, rows, connections)
    if rows < splitting.MANY_ROWS or count < 2 or any(node.get("Partial Mode") == "Partial" for node in nodes):
        return []
    if scans_sequentially(plan):
        heap = scan.table.layout
        if not isinstance(heap, Heap) or not heap.splittable:
            return []
        return _pages(query, scan, math.ceil(heap.longest / count), heap)
    searched = " ".join(node.get("Index Cond", "") for node in nodes)
    leading = {index[0] for index in scan.table.indexes}
    keys = (Ref(scan.alias, it) for it in scan.table.columns if it.name in leading and it.stored_name in searched)
    key = next((each for each in keys if bounds_on(each, query)), None)
    return by_ranges(session, query, key, count) if key else []


def is_long_aggregate(query: Select, scan: Scan, reads: float) -> bool:
    """Whether it is worth asking for the plan that `of_aggregate` needs."""
    return reads >= splitting.MANY_ROWS and _is_large(scan) and is_divisible(query)


def _is_large(scan: Scan) -> bool:
    return isinstance(heap := scan.table.layout, Heap) and heap.pages >= 2 * RANGE_PAGES


def scans_sequentially(plan: Plan) -> bool:
    return not any("Index" in node["Node Type"] for node in _nodes(plan))


def walks_index(plan: Plan) -> bool:
    return any(node["Node Type"] in ("Index Scan", "Index Only Scan") for node in _nodes(plan))


def _nodes(plan: Plan) -> list[Plan]:
    return [plan, *(node for child in plan.get("Plans", ()) for node in _nodes(child))]


def _pages(query: Select, scan: Scan, size: int, heap: Heap) -> list[Select]:
    starts = range(0, heap.longest, max(1, size))
    # The last range is open, for the pages that the table has gained since it was described.
    parts = zip(starts, [*starts[1:], None], strict=True)
    return [replace(query, relations=(replace(scan, part=part),)) for part in parts]


def only_scan(query: Select) -> Scan | None:
    """The scan of a query that may be split, which must read one table and have no limit or ranking."""
    scans = query.scans()
    if query.relations != tuple(scans) or len(scans) != 1 or query.limit is not None or query.ranking:
        return None
    # Nothing would show that a table came to inherit from this one between two pieces.
    return None if isinstance(heap := scans[0].table.layout, Heap) and heap.children == "heirs" else scans[0]
