"""Writes the query that tells whether the rows within a speculative limit suffice."""

from dataclasses import replace

from plait.fragments.tables import FRAGMENTED
from plait.planner.physical.local_query import Delivery
from plait.planner.pushdown.speculation import Speculation
from plait.sql import syntax
from plait.sql.nodes import (
    BaseTable,
    DerivedTable,
    Limit,
    Modifier,
    Node,
    OrderKey,
    SelectNode,
    Star,
    SubqueryExpression,
    WindowCall,
)


def check_of(speculation: Speculation, limit: int, delivery: Delivery, block: Node) -> Node:
    """A query for one value, which is true if the block's result is right. `block` is that block as Plait runs it.

    It is right if the source had no more rows, or if the rows that are sure to come first fill it.
    """
    assert isinstance(block, SelectNode)
    part = speculation.part
    alias = part.inputs()[0].name
    has_doubtful_rows = speculation.needs_ties or (part.source == FRAGMENTED and bool(part.query.order))

    def trusted(node: Node) -> Node | None:
        is_part = isinstance(node, BaseTable) and (node.name, node.alias) == (delivery.step, alias)
        return (
            DerivedTable(_first_rows(speculation, limit, delivery), alias=alias)
            if is_part and has_doubtful_rows
            else None
        )

    modifiers: list[Modifier] = [*filter(None, [block.distinct]), Limit(wanted := syntax.integer(speculation.wanted))]
    result = DerivedTable(replace(syntax.rebuild(block, trusted), modifiers=modifiers), alias="result")
    suffice = syntax.expression("n = wanted", n=_count(result), wanted=wanted)
    if not speculation.omits_nulls:
        fetched = _count(syntax.table(delivery.step))
        suffice = syntax.expression("n < most OR b", n=fetched, most=syntax.integer(limit), b=suffice)
    return SelectNode([syntax.aliased(suffice, "has_enough_rows")])


def _first_rows(speculation: Speculation, limit: int, delivery: Delivery) -> Node:
    """The fetched rows before which no other row of the source sorts. With `needs_ties`, none ties with them either.

    Each fragment sends its own first rows, so there may be more than the limit.
    """
    window = syntax.expression(
        "count(*) OVER (ORDER BY k)" if speculation.needs_ties else "row_number() OVER (ORDER BY k)"
    )
    assert isinstance(window, WindowCall)
    sent = speculation.part.query
    names = {output.value: delivery.names[output.name] for output in sent.outputs}
    window.window_order = [
        OrderKey(
            syntax.column(names[key.value]), "DESC" if key.descending else "", "NULLS FIRST" if key.nulls_first else ""
        )
        for key in sent.order
    ]
    is_first = syntax.expression("place < most", place=window, most=syntax.integer(limit))
    return SelectNode([Star()], syntax.table(delivery.step), qualify=is_first)


def _count(rows: Node) -> Node:
    return SubqueryExpression("SCALAR", SelectNode([syntax.expression("count(*)")], rows))
