"""Cuts a long read of one table into pieces that several connections can read at once."""

from collections.abc import Callable
from dataclasses import replace

from plait.algebra.queries import Call, Literal, Output, Ref, Scan, Select, free_refs, is_grouped_in_key_order, walk
from plait.sources.dialect import payload
from plait.sources.postgres.schema import Heap

RANGE_PAGES = 4096
"""The pages of one range of a scan. A table of fewer than two ranges is read in one statement."""
_LEAST_SHARE = 0.05
"""A scan that keeps fewer of its rows is mostly filtering, which the server does in parallel by itself."""
_BYTES_PER_ROW = 10
_KEYS_PER_PIECE = 5000
_MOST_KEY_PIECES = 4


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
    starts = range(0, heap.longest, max(1, RANGE_PAGES * heap.longest // heap.pages))
    # The last range is open, for the pages that the table has gained since it was described.
    parts = zip(starts, [*starts[1:], None], strict=True)
    return [replace(query, relations=(replace(scan, part=part),)) for part in parts]


def by_keys(query: Select, scan: Scan, connections: int) -> list[Select]:
    """Parts of a long list of keys that an index serves; none if there is no such list."""
    for place, condition in enumerate(query.where):
        match condition:
            case Call("in_integers" | "in_uuids", (Ref() as ref, Literal() as listed)) if any(
                index[0] == ref.column.name for index in scan.table.indexes
            ) and (query.group is None or ref in query.group):
                keys = payload(condition).split(",")
                if (count := min(len(keys) // _KEYS_PER_PIECE, connections, _MOST_KEY_PIECES)) < 2:
                    continue
                runs = (keys[len(keys) * piece // count : len(keys) * (piece + 1) // count] for piece in range(count))
                lists = (replace(condition, args=(ref, replace(listed, text=",".join(run)))) for run in runs)
                expected = query.expected_rows and query.expected_rows / count
                before, after = query.where[:place], query.where[place + 1 :]
                return [replace(query, where=(*before, each, *after), expected_rows=expected) for each in lists]
    return []


def by_groups(
    query: Select, scan: Scan, connections: int, bounds: Callable[[Select], tuple[int, int] | None]
) -> list[Select]:
    """Ranges of the key by which a large table is grouped, so that each group lies in one; none for any other query.

    `bounds` runs a query for the least and the greatest key.
    """
    count = min(connections, _MOST_KEY_PIECES)
    if not query.group or not is_grouped_in_key_order(query) or count < 2:
        return []
    (key,) = query.group
    is_large = isinstance(heap := scan.table.layout, Heap) and heap.pages >= 2 * RANGE_PAGES
    if not is_large or any(key in free_refs(condition) for condition in query.where):
        return []
    extremes = tuple(Output(op, Call(op, (key,), key.type)) for op in ("min", "max"))
    if (found := bounds(Select(extremes, (scan,), group=()))) is None:
        return []
    low, high = found
    cuts = [Literal(str(low + (high - low) * piece // count), key.type) for piece in range(1, count)]
    starts = [(), *((Call(">=", (key, cut)),) for cut in cuts)]
    ends = [*((Call("<", (key, cut)),) for cut in cuts), ()]
    return [replace(query, where=(*query.where, *start, *end)) for start, end in zip(starts, ends, strict=True)]


def only_scan(query: Select) -> Scan | None:
    """The scan of a query that may be split, which must read one table and have no limit."""
    scans = query.scans()
    if query.relations != tuple(scans) or len(scans) != 1 or query.limit is not None:
        return None
    # Nothing would show that a table came to inherit from this one between two pieces.
    return None if isinstance(heap := scans[0].table.layout, Heap) and heap.children == "heirs" else scans[0]
