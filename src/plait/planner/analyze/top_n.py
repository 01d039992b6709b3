"""Reads a block's ORDER BY and LIMIT."""

from plait.algebra import types
from plait.algebra.queries import Literal, SortKey
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Block

_MAX_LIMIT = 2**62


def row_limit(block: Block, lowering: Lowering) -> int | None:
    """How many leading rows the block looks at, those that OFFSET skips included; None if that is not known."""
    modifier = block.node.limit
    if modifier is None or modifier.count is None or modifier.is_percent:
        return None
    total = 0
    for tree in filter(None, (modifier.count, modifier.offset)):
        count = lowering.value(tree)
        if not isinstance(count, Literal) or not types.is_integer(count.type) or not (count.text or "").isdigit():
            return None
        total += int(count.text or 0)
    return total if total < _MAX_LIMIT else None


def sort_keys(block: Block, lowering: Lowering) -> tuple[SortKey, ...] | None:
    keys = []
    for order in block.node.order_by:
        if (value := lowering.value(block.meaning(order.expression))) is None:
            return None
        if not isinstance(value, Literal):
            keys.append(SortKey(value, order.direction == "DESC", order.nulls == "NULLS FIRST"))
    return tuple(keys)
