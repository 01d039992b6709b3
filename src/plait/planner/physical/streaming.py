"""Finds the fetches that the last step can read while they are still arriving."""

from plait.algebra.queries import Call
from plait.planner.blocks import Block, Input, Query, SetOperation, nested
from plait.planner.optimize.schedule import Schedule, ScheduledPart
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement

_FEW_ROWS = 10
_MANY_ROWS = 20_000
_MOST_STREAMS = 8
"""The number of streams is bounded, because each buffers some batches."""


def streamed_parts(root: Query, schedule: Schedule) -> list[Part]:
    """The parts that can be streamed. If one feeds a join, this also reorders the members of that join.

    DuckDB can read a stream only once and estimates it at one row, so it would build a hash table on it. A stream may
    therefore feed a query without joins, or a join whose order Plait fixes with the stream first. Fixing the order is
    worthwhile only where a LIMIT may end the fetch early.
    """
    placement = schedule.placement
    if not placement.parts or not all(_is_simple(query, placement) for query in placement.within):
        return []
    entries = sorted(schedule.entries.values(), key=lambda each: -each.estimate.rows)
    if all(_members(block, placement) <= 1 for block in placement.divisions):
        return [entry.part for entry in entries if _is_long(entry)][:_MOST_STREAMS]
    return [entries[0].part] if _is_long(entries[0]) and _leads_join(root, schedule, entries[0]) else []


def _is_long(entry: ScheduledPart) -> bool:
    return entry.part.query.limit is None and entry.estimate.rows > _FEW_ROWS


def _leads_join(root: Query, schedule: Schedule, entry: ScheduledPart) -> bool:
    placement, part, node = schedule.placement, entry.part, entry.part.block.node
    stops_early = node.limit and not (node.order_by or node.distinct or part.block.is_aggregated())
    if part.block is not root or part.group is not root.group or entry.estimate.rows < _MANY_ROWS or not stops_early:
        return False
    if any(part in reduction.transfer.waits for each in schedule.entries.values() for reduction in each.reductions):
        return False
    # Fixing the join order affects every join of the query, and only this block's order is chosen here.
    if any(_members(block, placement) > 1 for block in placement.divisions if block is not root):
        return False
    return _put_first(part, placement)


def _is_simple(query: Query, placement: Placement) -> bool:
    """Whether a query reads each of its inputs once, and nothing else."""
    if isinstance(query, SetOperation):
        return query.is_plain and not query.node.ctes
    if query.fixed or query.node.ctes or query.has_windows():
        return False
    return not nested(query.results()) and not any(each.subqueries for each in placement.divisions[query].predicates)


def _members(block: Block, placement: Placement) -> int:
    parts = placement.divisions[block].parts
    return len(block.group.inputs()) - sum(len(part.inputs()) - 1 for part in parts)


def _put_first(part: Part, placement: Placement) -> bool:
    """Order the join with this part first. False unless each later input has an equality with an earlier one."""
    group = part.group
    local = (each for each in placement.divisions[part.block].predicates if each.condition in group.conditions)
    ties = [each.inputs for each in local if isinstance(each.expr, Call) and each.expr.op == "="]
    order: list[Input] = part.inputs()
    while rest := [each for each in group.own_inputs() if each not in order]:
        tied = (each for each in rest for tie in ties if len(tie) > 1 and tie - set(order) == {each})
        if (following := next(tied, None)) is None:
            return False
        order += placement.part_of[following].inputs() if following in placement.part_of else [following]
    group.members = [*sorted(group.own_inputs(), key=order.index), *group.subgroups()]
    return True
