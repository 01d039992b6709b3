"""Moves a condition on a subquery's result into that subquery."""

from dataclasses import replace

from plait.algebra import types
from plait.planner.analyze.constants import Constants, is_constant
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import (
    MAX_COPIED_NODES,
    Block,
    Condition,
    Input,
    Query,
    Use,
    blocks,
    copied_nodes,
    is_row_value,
    selects,
    union_branches,
    uses,
)
from plait.sql import functions, syntax
from plait.sql.nodes import ColumnRef, Node, Operator


def move_conditions(query: Query, constants: Constants) -> None:
    """Apply it in WHERE of every branch instead.

    Sound for columns that pass through grouping, DISTINCT and set operations with their values unchanged: the rows
    that fail are then kept or dropped together, and never meet the others.
    """
    lowering = Lowering(constants)
    for block in blocks(query):
        for group in () if block.fixed else block.group.groups():
            derived = [each for each in group.own_inputs() if each.query is not None]
            for condition in list(group.conditions) if derived else ():
                inputs = {use.input for use in uses(condition.tree)}
                if len(inputs) != 1 or (input_ := inputs.pop()) not in derived:
                    continue
                if _move(condition, input_, lowering) or _move_to_having(condition, input_, lowering):
                    group.conditions.remove(condition)


def _move(condition: Condition, input_: Input, lowering: Lowering) -> bool:
    assert input_.query is not None
    branches = selects(input_.query)
    used = uses(condition.tree)
    if not branches or not is_row_value(condition.tree):
        return False
    merges_rows = union_branches(input_.query) is None or not all(branch.is_plain() for branch in branches)
    for place in {use.index for use in used}:
        type_ = lowering.type_of(input_.query, place)
        # 0 and -0 are one group, as are "1 day" and "24 hours", and a condition might tell them apart.
        if type_ is None or (merges_rows and not types.is_key(type_)):
            return False
        if not all(branch.can_filter_on(place) for branch in branches):
            return False
    if any(copied_nodes(used, branch) > MAX_COPIED_NODES for branch in branches):
        return False
    for branch in branches:
        branch.group.conditions.append(Condition(inside(branch, condition.tree, lowering)))
    return True


def _move_to_having(condition: Condition, input_: Input, lowering: Lowering) -> bool:
    """Sound because HAVING sees the same groups as the subquery's reader, if nothing follows the grouping."""
    inner, used = input_.query, uses(condition.tree)
    if not isinstance(inner, Block) or inner.fixed or not inner.keys or not inner.has_one_grouping:
        return False
    if inner.node.modifiers or inner.has_windows() or not is_row_value(condition.tree):
        return False
    items = [inner.items[use.index].tree for use in used]
    if not all(functions.is_aggregate(item) and lowering.value(item) for item in items):
        return False
    if syntax.find(condition.tree, ColumnRef) or copied_nodes(used, inner) > MAX_COPIED_NODES:
        return False
    # DuckDB allows no aggregate inside TRY.
    if any(isinstance(node, Operator) and node.operator == "TRY" for node in syntax.walk(condition.tree)):
        return False
    having = [*syntax.conjuncts(inner.node.having), inside(inner, condition.tree, lowering)]
    inner.node = replace(inner.node, having=syntax.conjunction(having))
    return True


def inside(branch: Block, tree: Node, lowering: Lowering) -> Node:
    """Rewrites an expression over a subquery's columns as one over the inputs of one of its branches."""

    def meaning(node: Node) -> Node | None:
        if not isinstance(node, Use):
            return None
        item = branch.items[node.index].tree
        if not is_constant(item):
            return item
        # Without the cast, a constant would be typed by its new use.
        return syntax.cast(item, lowering.type_of(branch, node.index) or "")

    return syntax.rebuild(tree, meaning)
