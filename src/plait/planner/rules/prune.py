"""Drops the columns of subqueries that nothing reads."""

from collections import Counter, defaultdict

from plait.planner.blocks import Block, Position, Query, Use, deep, union_branches, uses
from plait.sql import functions, syntax
from plait.sql.nodes import Node, SubqueryExpression


def prune(query: Query) -> None:
    """Replace them by NULL, so that the other columns keep their places.

    Sound unless the column decides which rows there are: under DISTINCT, in a set operation other than UNION ALL, or
    as what GROUP BY, ORDER BY or DISTINCT ON refers to. QUALIFY needs a window, which may be an unread one.
    """
    readers: dict[Query, Counter[int]] = defaultdict(Counter)
    for node in deep(query):
        if isinstance(node, Block):
            for input_ in node.group.inputs():
                if (inner := input_.query or input_.cte) and input_.columns is not None:
                    readers[inner].update(input_.kept)
        elif isinstance(node, Use) and (inner := node.input.query or node.input.cte):
            readers[inner][node.index] += 1
        elif isinstance(node, SubqueryExpression) and node.kind == "EXISTS" and isinstance(node.query, Query):
            readers.setdefault(node.query, Counter())
    pending = dict.fromkeys(reversed(readers))
    while pending:
        current, _ = pending.popitem()
        for use in uses(_drop_unread(current, set(+readers[current]))):
            if inner := use.input.query or use.input.cte:
                readers[inner][use.index] -= 1
                pending[inner] = None


def _drop_unread(query: Query, read: set[int]) -> list[Node]:
    """Replaces the unread items by NULL, and returns the expressions that they had."""
    branches = [query] if isinstance(query, Block) else union_branches(query) or []
    if any(each.fixed or each.is_distinct for each in branches):
        return []
    needed = read | {node.index for each in branches for node in syntax.walk(each.results()) if type(node) is Position}
    dropped = []
    for branch in branches:
        is_one_row = not branch.node.grouping_sets and branch.is_aggregated()
        for place, item in enumerate(branch.items):
            if place in needed or item.is_dead or (branch.node.qualify and functions.has_windows(item.tree)):
                continue
            # Without any aggregate, the block would give a row for each row of its input.
            others = [other.tree for other in branch.items if other is not item] if is_one_row else []
            if is_one_row and not functions.calls(others, functions.AGGREGATES):
                continue
            dropped.append(item.tree)
            item.tree, item.is_dead = syntax.null(), True
    return dropped
