"""Reads a block's ORDER BY and LIMIT."""

from collections.abc import Sequence

from plait.algebra import types
from plait.algebra.queries import Literal, SortKey
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Block
from plait.sql.nodes import OrderKey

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
    keys = lowered_keys(block, block.node.order_by, lowering)
    return None if None in keys else tuple(filter(None, keys))


def lowered_keys(block: Block, written: Sequence[OrderKey], lowering: Lowering) -> list[SortKey | None]:
    """Constant keys are left out, and None stands for a key that cannot be lowered."""
    values = ((key, lowering.value(block.meaning(key.expression))) for key in written)
    return [
        None if value is None else SortKey(value, key.direction == "DESC", key.nulls == "NULLS FIRST")
        for key, value in values
        if not isinstance(value, Literal)
    ]
