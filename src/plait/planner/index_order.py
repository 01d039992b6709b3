"""Recognises an ORDER BY that an index serves, so that a LIMIT ends the reading early."""

import itertools

from plait.algebra.queries import Ref, Scan, Select, conjuncts
from plait.sources.dialect import Dialect, is_compared


def walked_column(query: Select, dialect: Dialect) -> Ref | None:
    """The column whose index gives the query's rows in their order, if the source would read them that way."""
    if query.group is not None or not query.order or not isinstance(first := query.order[0].value, Ref):
        return None
    scan = next((each for each in query.relations if isinstance(each, Scan) and each.alias == first.alias), None)
    inner = [each for each in query.relations if isinstance(each, Scan)]
    if scan is None or (len(inner) > 1 and not dialect.joins_in_sort_order):
        return None
    names = []
    for key in query.order[:1] if dialect.completes_sorts else query.order:
        if not isinstance(ref := key.value, Ref) or (ref.alias, key.descending) != (
            scan.alias,
            query.order[0].descending,
        ):
            return None
        if not dialect.is_index_order(ref, key, query):
            return None
        names.append(ref.column.name)
    conditions = [part for each in query.where for part in conjuncts(each)]
    columns = {column.name: Ref(scan.alias, column) for column in scan.table.columns}
    for index in scan.table.indexes:
        # Leading columns that have one value leave the order to the next ones. Equal entries follow the primary key.
        free = itertools.dropwhile(
            lambda name: name in columns and is_compared(columns[name], ["="], conditions), index
        )
        if (rest := [*free]) and [*rest, *scan.table.primary_key][: len(names)] == names:
            return first
    return None
