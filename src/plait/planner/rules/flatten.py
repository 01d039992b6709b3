"""Dissolves a subquery in FROM into the block around it."""

from plait.planner.blocks import (
    MAX_COPIED_NODES,
    Block,
    Input,
    JoinGroup,
    Query,
    Use,
    blocks,
    copied_nodes,
    is_row_value,
    nested,
    rewrite,
    uses,
)
from plait.sql import functions, syntax
from plait.sql.nodes import Node, NoTable


def flatten(query: Query) -> None:
    """Replace each use of a plain subquery's column by its expression, and join its tables in its place.

    Sound because such a subquery gives one row for each row of its own join, and the expressions depend on that row
    alone. On the optional side of an outer join only bare columns may move: `coalesce(x, 0)` would not become NULL.
    """
    found = list(blocks(query))
    may_be_volatile = any(functions.calls(block.trees(), functions.VOLATILE) for block in found)
    for block in reversed(found):
        for group in () if block.fixed else list(block.group.groups()):
            for input_ in group.own_inputs():
                if not isinstance(inner := input_.query, Block) or (may_be_volatile and inner.is_volatile()):
                    continue
                if _can_dissolve(input_, inner, group):
                    _dissolve(input_, inner, group)


def _can_dissolve(input_: Input, inner: Block, group: JoinGroup) -> bool:
    block = input_.block
    if not inner.is_plain() or not inner.group.members or inner.node.ctes:
        return False
    is_root = group is block.group
    if not is_root and nested([each.tree for each in inner.conditions()]):
        return False
    computed = {
        place for place, item in enumerate(inner.items) if not item.is_dead and not _is_column(item.tree, inner)
    }
    if not block.keeps_keys_apart(lambda tree: syntax.rebuild(tree, lambda node: _meaning(node, input_, inner))):
        return False
    if not computed:
        return True
    # A copied constant could get another type, or be read as a position. An aggregate that reads only an outer
    # query's columns would belong to that query.
    trees = [inner.items[place].tree for place in computed]
    if not is_root or not all(is_row_value(tree) and _has_column(tree, inner) for tree in trees):
        return False
    if any(map(block.could_lose_key, trees)):
        return False
    # Inside a subquery, DuckDB would not recognise a grouped expression, and an aggregate could change its query.
    if any(use.input is input_ and use.index in computed for use in uses(nested(block.trees()))):
        return False
    return copied_nodes((use for use in uses(block) if use.input is input_), inner) <= MAX_COPIED_NODES


def _is_column(tree: Node, block: Block) -> bool:
    return isinstance(tree, Use) and tree.input.block is block


def _has_column(tree: Node, block: Block) -> bool:
    return any(use.input.block is block for use in uses(tree))


def _meaning(node: Node, input_: Input, inner: Block) -> Node | None:
    return inner.items[node.index].tree if isinstance(node, Use) and node.input is input_ else None


def _dissolve(input_: Input, inner: Block, group: JoinGroup) -> None:
    for each in inner.group.inputs():
        each.block = input_.block
    # The subquery cannot read its own columns, so it is left out of the rewrite.
    input_.node = NoTable()
    rewrite(input_.block, lambda node: _meaning(node, input_, inner))
    group.dissolve(input_, inner.group)
