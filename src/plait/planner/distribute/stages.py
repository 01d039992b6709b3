"""The ways to divide a SELECT into two stages. Each worker runs the lower one on its partition, and the upper one
reads the rows of them all. The lower stage's columns are c0, c1 and so on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.planner.analyze import aggregation
from plait.planner.distribute import trees
from plait.planner.distribute.extraction import GROUPED_SELECTIVITY, alias_of, over
from plait.sql import functions, syntax
from plait.sql.binder import Columns
from plait.sql.nodes import FunctionCall, Limit, Node, NoTable, OrderBy, QueryNode, SelectNode

_MERGES = {"min": "min", "max": "max", "bool_and": "bool_and", "bool_or": "bool_or", "sum": "sum"}
_COUNTS, _AVERAGES = ("count", "count_star"), ("avg", "mean")
_FEW_ROWS = 1e-6
"""The guessed selectivity of a stage that leaves only a handful of rows."""


@dataclass(frozen=True)
class Stages:
    lower: Node
    upper: Callable[[Columns], Node | None]
    """Builds the upper stage from the lower stage's columns, or gives None if their types do not allow it."""
    selectivity: float
    """The guessed fraction of its input that the lower stage leaves."""
    is_final: bool = False
    """The upper stage only collects, sorts and cuts."""


def finished(select: SelectNode, names: Columns, step: str, *, keeps_groups: bool) -> Stages | None:
    """Stages in which each worker gives final rows. Sound if every group and window lies in one partition."""
    distinct, limit = select.distinct, select.limit
    has_windows = functions.has_windows(select.results())
    is_aggregated, items = functions.is_aggregated(select), list(select.select_list)
    if ((is_aggregated or has_windows) and not keeps_groups) or len(items) != len(names):
        return None
    lower_keys, upper_keys = [], []
    for key in select.order_by:
        if (place := syntax.integer_value(key.expression)) is None:
            items.append(key.expression)
            place = len(items)
        lower_keys.append(replace(key, expression=syntax.integer(place)))
        upper_keys.append(replace(key, expression=_column(step, place - 1)))
    if distinct and (distinct.on or len(items) > len(names)):
        return None
    is_final = not distinct or (keeps_groups and not is_aggregated and not has_windows)
    lower = replace(select, select_list=_numbered(items), modifiers=[distinct] if distinct else [])
    upper = over(step, names)
    upper.modifiers = [
        *filter(None, [None if is_final else distinct, OrderBy(upper_keys) if upper_keys else None, limit])
    ]
    if limit and (count := _most_rows(limit)) is not None:
        lower.modifiers += [OrderBy(lower_keys)] if lower_keys else []
        lower.modifiers.append(Limit(syntax.integer(count)))
        return Stages(lower, lambda _: upper, _FEW_ROWS, is_final=True)
    return Stages(lower, lambda _: upper, GROUPED_SELECTIVITY if is_aggregated or distinct else 1, is_final)


def computed_keys(select: SelectNode) -> list[Node]:
    """The keys of a plain GROUP BY that are computed from columns. There are none if it has grouping sets."""
    keys = [trees.meaning(select, each) for each in select.group_by]
    if len(select.grouping_sets) != 1 or functions.calls(keys, functions.SET_RETURNING):
        return []
    return [key for key in keys if not trees.name_of(key) and any(map(trees.name_of, syntax.walk(key)))]


def partly_aggregated(select: SelectNode, names: Columns, step: str, computed: Sequence[Node] = ()) -> Stages | None:
    """Each worker groups by what is read outside aggregates, for the reason given in `aggregation`.

    That is columns, and the `computed` keys, which make fewer groups than their columns would.
    """
    found = functions.aggregates_in(select.results())
    if (
        not found
        or not all(map(_splits, found))
        or any(isinstance(each, QueryNode) for each in syntax.walk(select.results()))
    ):
        return None
    whole = set(map(syntax.fingerprint, computed))

    def is_key(node: Node) -> bool:
        return bool(trees.name_of(node) or (whole and syntax.fingerprint(node) in whole))

    outside = syntax.walk(select.results(), lambda node: not (functions.is_aggregate(node) or is_key(node)))
    keys = {syntax.fingerprint(node): syntax.aliased(node, "") for node in outside if is_key(node)}
    # Without keys, a worker gives a row even for an empty input, which is right only if there is no GROUP BY.
    if select.grouping_sets and not keys:
        return None
    items: list[Node] = list(keys.values())
    places: dict[Hashable, int] = {key: place for place, key in enumerate(keys)}
    for partial in (each for node in found for each in _partials(node)):
        if places.setdefault(syntax.fingerprint(partial), len(items)) == len(items):
            items.append(partial)
    lower = _rows_of(select, items)
    lower.group_by, lower.grouping_sets = items[: len(keys)], [[*range(len(keys))]] if keys else []

    def upper(columns: Columns) -> Node | None:
        def merged(node: Node) -> Node | None:
            if not functions.is_aggregate(node):
                return _column(step, places[syntax.fingerprint(node)]) if is_key(node) else None
            first, *rest = (places[syntax.fingerprint(each)] for each in _partials(node))
            if node.name in _COUNTS:
                return aggregation.total_count(_column(step, first))
            total = syntax.expression(f"{_MERGES.get(node.name, 'sum')}(v)", v=_column(step, first))
            if not rest:
                return total
            is_divided = aggregation.is_divided(node, found, has_groups=bool(select.group_by))
            count = aggregation.total_count(_column(step, rest[0]))
            return aggregation.average(total, count, types.DOUBLE if is_divided else columns[first][1])

        is_sound = all(types.is_key(type_) for _, type_ in columns[: len(keys)])
        return _over_rows(select, names, step, merged) if is_sound else None

    return Stages(lower, upper, GROUPED_SELECTIVITY if keys else _FEW_ROWS)


def joined(select: SelectNode, names: Columns, step: str) -> Stages:
    """Stages in which the workers only join and filter, which is sound whatever the upper stage does."""
    aliases = {entry.alias for entry in syntax.from_items(select.from_table)}
    read = (trees.name_of(node) for node in syntax.walk(select.results()))
    used = list(dict.fromkeys(name for name in read if name and name[0] in aliases))

    def moved(node: Node) -> Node | None:
        return _column(step, used.index(name)) if (name := trees.name_of(node)) in used else None

    lower = _rows_of(select, [syntax.column(*name) for name in used] or [syntax.null()])
    return Stages(lower, lambda _: _over_rows(select, names, step, moved), 1)


def _splits(aggregate: FunctionCall) -> bool:
    is_simple = len(aggregate.arguments) <= 1 and not aggregate.order_by
    is_known = aggregate.name in (*_MERGES, *_COUNTS, *_AVERAGES)
    return is_simple and is_known and not (aggregate.is_distinct or aggregate.exports_state)


def _partials(aggregate: FunctionCall) -> list[Node]:
    if aggregate.name not in _AVERAGES:
        return [aggregate]
    return [replace(aggregate, path=[name]) for name in ("sum", "count")]


def _most_rows(limit: Limit) -> int | None:
    count, offset = syntax.integer_value(limit.count), 0 if limit.offset is None else syntax.integer_value(limit.offset)
    is_known = not limit.is_percent and count is not None and offset is not None
    return (count or 0) + (offset or 0) if is_known else None


def _numbered(items: list[Node]) -> list[Node]:
    return [syntax.aliased(item, f"c{at}") for at, item in enumerate(items)]


def _column(step: str, place: int) -> Node:
    return syntax.column(alias_of(step), f"c{place}")


def _rows_of(select: SelectNode, items: list[Node]) -> SelectNode:
    return SelectNode(_numbered(items), select.from_table, select.where)


def _over_rows(
    select: SelectNode, names: Columns, step: str, replacement: Callable[[Node], Node | None]
) -> Node | None:
    upper = syntax.rebuild(replace(select, from_table=NoTable(), where=None), replacement)
    if len(upper.select_list) != len(names):
        return None
    items = [syntax.aliased(item, name) for item, (name, _) in zip(upper.select_list, names, strict=True)]
    return replace(upper, select_list=items, from_table=syntax.table(step, alias_of(step)))
