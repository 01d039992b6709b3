"""Computes each measure in a SELECT of its own, and brings their results together by the groups.

The results are stacked with UNION ALL and grouped again. Unlike a join, that matches NULL keys and keeps every group.
"""

from collections.abc import Sequence
from dataclasses import replace

from plait import errors
from plait.frontends.concepts.measures import Measure
from plait.frontends.concepts.mentions import Mention
from plait.frontends.concepts.nulls import is_count, is_null_if_empty
from plait.sql import functions, syntax
from plait.sql.nodes import Limit, Modifier, Node, Operator, OrderBy, OrderKey, Parameter, SelectNode

MEASURES = "measures"


def combined(select: SelectNode, measures: Sequence[Measure]) -> tuple[SelectNode, list[SelectNode], list[str]]:
    """The SELECT that reads the union, the union's branch for each measure, and the names of the union's columns."""
    keys, sets = select.group_by, select.grouping_sets
    flags: list[Node] = [Operator("GROUPING", [key]) for key in keys] if len(sets) > 1 else []
    aggregates = [each for measure in measures for each in measure.aggregates]
    names = [
        f"{kind} {n}" for kind, it in (("key", keys), ("total", flags), ("value", aggregates)) for n in _numbers(it)
    ]
    columns = [syntax.column(MEASURES, name) for name in names]
    grouped = columns[: len(keys) + len(flags)]

    def outer(node: Node) -> Node | None:
        if functions.is_aggregate(node):
            template = "coalesce(any_value(it), 0)" if is_count(node) else "any_value(it)"
            return syntax.expression(template, it=columns[len(grouped) + aggregates.index(node)])
        if isinstance(node, Operator) and node.operator == "GROUPING":
            return _mask(
                [columns[len(keys) + _place(it, keys)] if flags else syntax.integer(0) for it in node.operands]
            )
        return columns[keys.index(node)] if node in keys and syntax.find(node, Mention) else None

    order = _top_order(select, measures)
    if order is not None:
        select = replace(select, modifiers=[OrderBy(order), select.modifiers[1]])
    items = [columns[keys.index(it)] if it in keys else syntax.rebuild(it, outer) for it in select.select_list]
    rest = syntax.rebuild(replace(select, select_list=[], where=None, group_by=[]), outer)
    whole = replace(rest, select_list=items, group_by=grouped, grouping_sets=[[*range(len(grouped))]] * bool(grouped))
    branches = [
        SelectNode(
            [*keys, *flags, *(each if each in measure.aggregates else syntax.null() for each in aggregates)],
            where=select.where,
            group_by=keys,
            grouping_sets=sets,
            modifiers=[] if order is None else _top(select, order, measure),
        )
        for measure in measures
    ]
    return whole, branches, names


def _numbers(items: Sequence[Node]) -> range:
    return range(1, len(items) + 1)


def _place(operand: Node, keys: Sequence[Node]) -> int:
    if operand not in keys:
        raise errors.ProgrammingError("GROUPING() takes only what the query groups by.")
    return keys.index(operand)


def _mask(flags: Sequence[Node]) -> Node:
    """GROUPING of several keys, from that of each."""
    mask = syntax.cast(flags[0], "BIGINT")
    for flag in flags[1:]:
        mask = syntax.expression("mask * 2 + flag", mask=mask, flag=flag)
    return mask


def _top_order(select: SelectNode, measures: Sequence[Measure]) -> list[OrderKey] | None:
    """The ORDER BY of a top-N that the branches can apply too, with the groups' keys added so that it has no ties.

    It sorts by keys alone, or first by a value of one measure that puts groups with no objects last. A group that this
    measure has cut off then looks empty, and so stays behind the N that it has kept.
    """
    match select.modifiers:
        case [OrderBy(stated), Limit(count, offset, False)] if _rows_wanted(count, offset) is not None:
            pass
        case _:
            return None
    results, keys = select.results(), select.group_by
    is_plain = not (select.having or select.qualify or select.sample or functions.has_windows(results))
    if not is_plain or len(select.grouping_sets) != 1 or functions.calls(results, functions.SET_RETURNING):
        return None
    first, *others = order = [replace(each, expression=_item(each.expression, select)) for each in stated]
    read = functions.aggregates_in(first.expression)
    is_last = is_null_if_empty(first.expression) and first.nulls != "NULLS FIRST"
    is_last |= is_count(first.expression) and first.direction == "DESC"
    is_measured = is_last and any(all(each in measure.aggregates for each in read) for measure in measures)
    if not all(each.expression in keys for each in (others if is_measured else order)):
        return None
    if not all(syntax.find(key, Mention) for key in keys):
        return None
    return [*order, *(OrderKey(key) for key in keys if not any(each.expression == key for each in order))]


def _top(select: SelectNode, order: list[OrderKey], measure: Measure) -> list[Modifier]:
    limit, read = select.modifiers[1], functions.aggregates_in(order[0].expression)
    assert isinstance(limit, Limit)
    if read and not measure.aggregates:
        order = order[1:]
    elif read and read[0] not in measure.aggregates:
        return []
    return [OrderBy(order), Limit(_rows_wanted(limit.count, limit.offset))]


def _rows_wanted(count: Node | None, offset: Node | None) -> Node | None:
    if offset is None and isinstance(count, Parameter):
        return count
    rows, skipped = syntax.integer_value(count), 0 if offset is None else syntax.integer_value(offset)
    return None if rows is None or skipped is None or min(rows, skipped) < 0 else syntax.integer(rows + skipped)


def _item(key: Node, select: SelectNode) -> Node:
    place = syntax.integer_value(key)
    return select.select_list[place - 1] if place is not None and 1 <= place <= len(select.select_list) else key
