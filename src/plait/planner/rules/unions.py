"""Lets each branch of a UNION ALL aggregate or cut its own rows, before they meet the others."""

from dataclasses import replace

from plait.algebra import types
from plait.algebra.tables import distinct_names
from plait.planner.analyze import aggregation
from plait.planner.analyze.constants import Constants, is_constant
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.top_n import row_limit
from plait.planner.blocks import Block, Input, Item, Position, Query, Use, blocks, is_row_value, union_branches, uses
from plait.planner.rules.move_conditions import inside
from plait.sql import syntax
from plait.sql.nodes import Limit, Node, OrderBy
from plait.sql.syntax import Trees


def reduce_unions(query: Query, constants: Constants) -> None:
    for block in blocks(query):
        for input_ in () if block.fixed else block.group.own_inputs():
            branches = union_branches(input_.query)
            if branches and all(each.is_plain() for each in branches) and not block.is_volatile():
                lowering = Lowering(constants)
                if _aggregate_branches(input_, branches, lowering):
                    break
                _limit_branches(input_, branches, lowering)


def _is_typed(input_: Input, tree: Node, lowering: Lowering) -> bool:
    """Whether an expression reads the union alone, and means the same in each branch."""
    return all(use.input is input_ and lowering.ref(input_, use.index) for use in uses(tree))


def _aggregate_branches(input_: Input, branches: list[Block], lowering: Lowering) -> bool:
    """Group each branch by the columns that are still needed, and merge their aggregates outside.

    Sound for the reason given in `aggregation`. A branch without keys gives a row even when it is empty, which is
    harmless only if the block is one aggregate over the union alone.
    """
    block, width = input_.block, len(branches[0].items)
    assert input_.columns is not None
    if not aggregation.only_aggregates(block):
        return False
    early: list[Node] = []

    def column(partial: Node) -> Node:
        early.append(partial)
        return Use(input_, width + len(early) - 1)

    split = aggregation.split(block, lowering, lambda tree: _is_typed(input_, tree, lowering), column)
    if split is None:
        return False
    merged = split.merged
    remaining: Trees = [
        syntax.rebuild(block.results(), lambda node: merged.get(id(node))),
        *(c.tree for c in block.conditions()),
    ]
    keys = sorted({use.index for use in uses(remaining) if use.input is input_ and use.index < width})
    is_alone = block.group.members == [input_] and not block.node.grouping_sets and bool(early) and split.is_all_early
    if not all((ref := lowering.ref(input_, key)) and types.is_key(ref.type) for key in keys) or not (keys or is_alone):
        return False
    if not all(is_row_value(item.tree) for branch in branches for item in branch.items):
        return False
    # An aggregate of an outer query's columns would belong to that query.
    if any(use.input.block is not branch for branch in branches for use in uses(branch.results())):
        return False
    for branch in branches:
        partials = [Item("", inside(branch, partial, lowering)) for partial in early]
        kept = [
            item if place in keys else Item(item.name, syntax.null(), is_dead=True)
            for place, item in enumerate(branch.items)
        ]
        branch.items = kept + partials
        branch.node.group_by = [*map(Position, keys)]
        branch.node.grouping_sets = [[*range(len(keys))]] if keys else []
    names = (f"plait partial {place}" for place in range(width, width + len(early)))
    input_.columns = distinct_names([*input_.columns, *names])
    block.node = syntax.rebuild(block.node, lambda node: merged.get(id(node)))
    for item in block.items:
        item.tree = syntax.rebuild(item.tree, lambda node: merged.get(id(node)))
    return True


def _limit_branches(input_: Input, branches: list[Block], lowering: Lowering) -> None:
    """Sound because each of the first N rows of the union is among the first N of its branch."""
    block = input_.block
    if block.group.members != [input_] or block.group.conditions or (limit := row_limit(block, lowering)) is None:
        return
    targets = [block.meaning(order.expression) for order in block.node.order_by]
    if block.is_aggregated() or block.node.distinct or block.has_windows():
        return
    if not all(is_row_value(target) and _is_typed(input_, target, lowering) for target in targets):
        return
    if not all(is_row_value(item.tree) for branch in branches for item in branch.items):
        return
    for branch in branches:
        orders = [
            replace(order, expression=key)
            for order, target in zip(block.node.order_by, targets, strict=True)
            if not is_constant(key := inside(branch, target, lowering))
        ]
        cut = Limit(syntax.integer(limit))
        branch.node.modifiers = [OrderBy(orders), cut] if orders else [cut]
