"""The ways to divide a SELECT into a lower stage, which each worker runs on its share, and an upper one over all their
rows. The lower stage's columns are c0, c1 and so on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from plait.algebra import types
from plait.planner.analyze import aggregation
from plait.planner.blocks import fingerprint
from plait.planner.distribute import trees
from plait.planner.distribute.cutting import GROUPED_SHARE, alias_of, over
from plait.sql import functions, syntax
from plait.sql.binder import Columns
from plait.sql.syntax import Node

_MERGES = {"min": "min", "max": "max", "bool_and": "bool_and", "bool_or": "bool_or", "sum": "sum"}
_COUNTS, _AVERAGES = ("count", "count_star"), ("avg", "mean")
_FEW_ROWS = 1e-6
"""As a share of the input."""


@dataclass(frozen=True)
class Stages:
    lower: Node
    upper: Callable[[Columns], Node | None]
    """Takes the lower stage's columns. None if those do not allow it."""
    share: float
    """How much of its input the lower stage is taken to leave."""
    is_final: bool = False
    """The upper stage only collects, sorts and cuts."""


def finished(select: Node, names: Columns, step: str, *, keeps_groups: bool) -> Stages | None:
    """Each worker gives rows of the result. Sound where a row, or a whole group, lies in one share."""
    distinct, order, limit = (syntax.modifier(select, each) for each in ("DISTINCT", "ORDER", "LIMIT"))
    is_aggregated, items = trees.is_aggregated(select), list(select["select_list"])
    if trees.has_windows(select) or (is_aggregated and not keeps_groups) or len(items) != len(names):
        return None
    orders = []
    for each in order["orders"] if order else ():
        if (place := trees.position(each["expression"])) is None:
            items.append(each["expression"])
        orders.append({**each, "expression": syntax.integer(place or len(items))})
    if distinct and (distinct["distinct_on_targets"] or len(items) > len(names)):
        return None
    is_final = not distinct or (keeps_groups and not is_aggregated)
    lower = {**select, "select_list": _numbered(items), "modifiers": [distinct] if distinct else []}
    upper = {**over(step, names), "modifiers": [] if is_final else [distinct]}
    if orders:
        keys = [{**it, "expression": _column(step, (trees.position(it["expression"]) or 0) - 1)} for it in orders]
        upper["modifiers"].append({**order, "orders": keys})  # type: ignore[dict-item]
    upper["modifiers"] += [limit] if limit else []
    if limit and (count := _most_rows(limit)) is not None:
        lower["modifiers"] += [{**order, "orders": orders}] if order and orders else []
        lower["modifiers"] += [{**limit, "limit": syntax.integer(count), "offset": None}]
        return Stages(lower, lambda _: upper, _FEW_ROWS, is_final=True)
    return Stages(lower, lambda _: upper, GROUPED_SHARE if is_aggregated or distinct else 1, is_final)


def computed_keys(select: Node) -> list[Node]:
    """The expressions over columns that a plain GROUP BY has. With grouping sets, only DuckDB knows which are NULL."""
    keys = [trees.meaning(select, each) for each in select["group_expressions"]]
    if len(select["group_sets"]) != 1 or functions.calls(keys, functions.SET_RETURNING):
        return []
    return [key for key in keys if not trees.name_of(key) and any(map(trees.name_of, syntax.walk(key)))]


def partly_aggregated(select: Node, names: Columns, step: str, computed: Sequence[Node] = ()) -> Stages | None:
    """Each worker groups by what is read outside aggregates, for the reason given in `aggregation`.

    That is columns, and the `computed` keys, which make fewer groups than their columns would.
    """
    found = trees.aggregates(select)
    if not found or not all(map(_splits, found)) or trees.subqueries(trees.results(select)):
        return None
    whole = set(map(fingerprint, computed))

    def is_key(node: Any) -> bool:
        return bool(trees.name_of(node) or (whole and fingerprint(node) in whole))

    outside = syntax.walk(trees.results(select), lambda node: not (functions.is_aggregate(node) or is_key(node)))
    keys = {fingerprint(node): {**node, "alias": ""} for node in outside if is_key(node)}
    # Without keys a worker gives a row even for no input, as only a query without GROUP BY expects.
    if select["group_sets"] and not keys:
        return None
    items: list[Node] = list(keys.values())
    places: dict[Hashable, int] = {key: place for place, key in enumerate(keys)}
    for partial in (each for node in found for each in _partials(node)):
        if places.setdefault(fingerprint(partial), len(items)) == len(items):
            items.append(partial)
    lower = {**_rows_of(select, items), "group_expressions": items[: len(keys)]}
    lower["group_sets"] = [[*range(len(keys))]] if keys else []

    def upper(columns: Columns) -> Node | None:
        def merged(node: Any) -> Node | None:
            if not functions.is_aggregate(node):
                return _column(step, places[fingerprint(node)]) if is_key(node) else None
            first, *rest = (places[fingerprint(each)] for each in _partials(node))
            if (name := syntax.function_name(node)) in _COUNTS:
                return dict(aggregation.total_count(_column(step, first)))
            total = syntax.expression(f"{_MERGES.get(name, 'sum')}(v)", v=_column(step, first))
            if not rest:
                return dict(total)
            is_divided = aggregation.is_divided(node, found, has_groups=bool(select["group_expressions"]))
            count = aggregation.total_count(_column(step, rest[0]))
            return dict(aggregation.average(total, count, types.DOUBLE if is_divided else columns[first][1]))

        is_sound = all(types.is_key(type_) for _, type_ in columns[: len(keys)])
        return _over_rows(select, names, step, merged) if is_sound else None

    return Stages(lower, upper, GROUPED_SHARE if keys else _FEW_ROWS)


def joined(select: Node, names: Columns, step: str) -> Stages:
    """Each worker only joins and filters, which is sound whatever follows."""
    aliases = {entry["alias"] for entry in trees.entries(select["from_table"])}
    read = (trees.name_of(node) for node in syntax.walk(trees.results(select)))
    used = list(dict.fromkeys(name for name in read if name and name[0] in aliases))

    def moved(node: Any) -> Node | None:
        return _column(step, used.index(name)) if (name := trees.name_of(node)) in used else None

    lower = _rows_of(select, [syntax.column(*name) for name in used] or [syntax.null()])
    return Stages(lower, lambda _: _over_rows(select, names, step, moved), 1)


def _splits(aggregate: Node) -> bool:
    is_simple = len(aggregate["arguments"]) <= 1 and not aggregate["order_bys"]["orders"]
    is_known = syntax.function_name(aggregate) in (*_MERGES, *_COUNTS, *_AVERAGES)
    return is_simple and is_known and not (aggregate["distinct"] or aggregate["export_state"])


def _partials(aggregate: Node) -> list[Node]:
    if syntax.function_name(aggregate) not in _AVERAGES:
        return [aggregate]
    return [{**aggregate, "function_name": name, "qualified_name": {"path": [name]}} for name in ("sum", "count")]


def _most_rows(limit: Node) -> int | None:
    count, offset = trees.position(limit["limit"]), 0 if limit["offset"] is None else trees.position(limit["offset"])
    is_known = limit["limit_type"] == "ROW_COUNT" and count is not None and offset is not None
    return (count or 0) + (offset or 0) if is_known else None


def _numbered(items: list[Node]) -> list[Node]:
    return [{**item, "alias": f"c{at}"} for at, item in enumerate(items)]


def _column(step: str, place: int) -> Node:
    return syntax.column(alias_of(step), f"c{place}")


def _rows_of(select: Node, items: list[Node]) -> Node:
    return {**syntax.select(_numbered(items)), **{key: select[key] for key in ("from_table", "where_clause")}}


def _over_rows(select: Node, names: Columns, step: str, replacement: Callable[[Any], Node | None]) -> Node | None:
    upper = syntax.rebuild({**select, "from_table": None, "where_clause": None}, replacement)
    if len(upper["select_list"]) != len(names):
        return None
    items = [{**item, "alias": name} for item, (name, _) in zip(upper["select_list"], names, strict=True)]
    return {**upper, "select_list": items, "from_table": syntax.table(step, alias_of(step))}
