"""Drops the columns of subqueries that nothing reads."""

from collections import defaultdict

from plait.planner.blocks import Block, Position, Query, Use, deep, union_branches
from plait.sql import functions, syntax
from plait.sql.nodes import SubqueryExpression


def prune(query: Query) -> None:
    """Replace them by NULL, so that the other columns keep their places.

    Sound unless the column decides which rows there are: under DISTINCT, in a set operation other than UNION ALL, or
    as what GROUP BY or ORDER BY refers to. QUALIFY needs a window, which may be an unread one.
    """
    while _prune_once(query):
        pass


def _prune_once(query: Query) -> bool:
    read: dict[Query, set[int]] = defaultdict(set)
    for node in deep(query):
        if isinstance(node, Block):
            for input_ in node.group.inputs():
                if (inner := input_.query or input_.cte) and input_.columns is not None:
                    read[inner] |= input_.kept
        elif isinstance(node, Use) and (inner := node.input.query or node.input.cte):
            read[inner].add(node.index)
        elif isinstance(node, SubqueryExpression) and node.kind == "EXISTS" and isinstance(node.query, Query):
            read[node.query] |= set()
    changes = [_drop_unread(inner, places) for inner, places in read.items()]
    return any(changes)


def _drop_unread(query: Query, read: set[int]) -> bool:
    branches = [query] if isinstance(query, Block) else union_branches(query) or []
    if any(each.fixed or each.node.distinct or each.node.qualify is not None for each in branches):
        return False
    needed = read | {node.index for each in branches for node in syntax.walk(each.results()) if type(node) is Position}
    changed = False
    for branch in branches:
        is_one_row = not branch.node.grouping_sets and branch.is_aggregated()
        for place, item in enumerate(branch.items):
            if place in needed or item.is_dead:
                continue
            # Without any aggregate, the block would give a row for each row of its input.
            others = [other.tree for other in branch.items if other is not item] if is_one_row else []
            if is_one_row and not functions.calls(others, functions.AGGREGATES):
                continue
            item.tree, item.is_dead, changed = syntax.null(), True, True
    return changed
