"""Rewrites lists of keys so that SQLite's work grows with their length, and not with its square."""

import math
from collections import defaultdict
from dataclasses import replace

from plait.algebra.costs import ASSUMED_ROWS
from plait.algebra.queries import Call, Expr, Literal, Ref, Scan, Select, Subquery, conjuncts
from plait.sources.dialect import payload
from plait.sources.sqlite.types import is_bare, scale_of

UNINDEXED = "unindexed"
"""An operator that keeps SQLite from using an index for a condition."""
_FEW_LOOK_UPS, _LOOK_UPS_PER_KEY = 10_000, 4


def without_products(query: Select) -> Select:
    """Hides lists from the indexes, because SQLite looks up every combination of the lists on an index's columns.

    A list is hidden if it makes too many combinations with those on earlier columns, or if a list of rows implies it.
    """
    conditions = [part for each in query.where for part in conjuncts(each)]
    if len(conditions) < 2:
        return query
    lists: dict[tuple[str, str], dict[Expr, int]] = defaultdict(dict)
    in_rows: list[Ref] = []
    for condition in conditions:
        match condition:
            case Call("in", (Ref(alias, column), *items)):
                lists[alias, column.name][condition] = len(items)
            case Call("in_integers", (Ref(alias, column), _)):
                lists[alias, column.name][condition] = payload(condition).count(",") + 1
            case Subquery("in", _, Ref(alias, column)):
                lists[alias, column.name][condition] = ASSUMED_ROWS
            case Call("in_tuples", (*columns, _)):
                in_rows += [each for each in columns if isinstance(each, Ref) and is_bare(each.column)]
    hidden = [it for ref in in_rows for it in lists[ref.alias, ref.column.name]]
    for scan in (each for each in query.relations if isinstance(each, Scan)):
        for index in scan.table.indexes:
            lengths: list[int] = []
            for listed in filter(None, (lists[scan.alias, name] for name in index)):
                lengths.append(max(listed.values()))
                if math.prod(lengths) > max(_FEW_LOOK_UPS, _LOOK_UPS_PER_KEY * max(lengths)):
                    hidden += listed
    return replace(query, where=tuple(Call(UNINDEXED, (each,)) if each in hidden else each for each in conditions))


def rows_of(disjunction: Call) -> list[dict[Ref, Literal]]:
    """The rows of `(a = 1 AND b = 2) OR (a = 3 AND b = 4)`; none for any other form.

    As a list of rows, it takes one pass or one look-up for each row, where SQLite might otherwise scan once for each.
    """
    rows: list[dict[Ref, Literal]] = []
    for parts in map(conjuncts, disjunction.args):
        row = {}
        for part in parts:
            match part:
                case Call("=", (Ref() as ref, Literal() as value)) if scale_of(value.type) <= scale_of(ref.type):
                    row[ref] = value
        if not len(row) == len(parts) > 1 or (rows and list(row) != list(rows[0])):
            return []
        rows.append(row)
    return rows
