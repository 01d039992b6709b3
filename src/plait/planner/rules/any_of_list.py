"""Turns `x = ANY(list)`, which DuckDB parses as a subquery over `unnest(list)`, into `list_contains`."""

from dataclasses import replace

from plait.algebra.queries import Call
from plait.planner.analyze.constants import Constants, is_constant
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Block, Query, blocks, is_row_value
from plait.sql import syntax
from plait.sql.nodes import Conjunction, FunctionCall, Node, Operator, SelectNode, SubqueryExpression

_MOST_LITERALS = 100
"""A longer constant list stays a subquery where that gives keys, which can travel as ranges or as a bitmap."""
_EXACTLY = """
    CASE WHEN list_contains(l, x) THEN true
    WHEN len(l) > 0 AND (x IS NULL OR list_count(l) < len(l)) THEN NULL ELSE false END
"""


def search_lists(query: Query, constants: Constants) -> None:
    """Sound because both are true for the same rows, if the items and the value compare without a cast.

    They differ in when they are false and when NULL. That matters only under NOT, where a CASE spells it out.
    """
    lowering = Lowering(constants)

    def rewritten(tree: Node, *, is_negated: bool = False, gives_keys: bool = False) -> Node:
        match tree:
            case Conjunction(operands=operands):
                return replace(tree, operands=[rewritten(each, is_negated=is_negated) for each in operands])
            case Operator("NOT", [operand]):
                return replace(tree, operands=[rewritten(operand, is_negated=not is_negated)])
            case SubqueryExpression("ANY", Block() as block, value, "=") if value and (items := _unnested(block)):
                search = syntax.expression("list_contains(l, x)", l=items, x=value)
                if is_row_value(search) and (lowered := lowering.condition(search)) is not None:
                    is_short = isinstance(lowered, Call) and lowered.op == "in" and len(lowered.args) <= _MOST_LITERALS
                    if gives_keys and is_constant(items) and not is_short:
                        return tree
                    is_same = not is_negated or constants.elements(items)
                    return search if is_same else syntax.expression(_EXACTLY, l=items, x=value)
        return tree

    for block in [each for each in blocks(query) if not each.fixed]:
        for condition in (each for group in block.group.groups() for each in group.conditions):
            condition.tree = rewritten(condition.tree, gives_keys=True)
        for aggregate in block.aggregates():
            aggregate.filter = aggregate.filter and rewritten(aggregate.filter)


def _unnested(block: Block) -> Node | None:
    """The list in `SELECT unnest(list)`."""
    is_bare = block.node == SelectNode([]) and not (block.group.members or block.group.conditions)
    match [item.tree for item in block.items]:
        case [FunctionCall(["unnest"], [items], argument_names=[])] if is_bare:
            return items
    return None
