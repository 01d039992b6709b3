"""Comparisons, `ANY` and subscripts."""

from plait.server.types import element_of

from plait.algebra import types
from plait.server.postgres import identifiers
from plait.server.postgres.casts import as_array, is_array_literal
from plait.server.postgres.context import UNKNOWN, Context, fill
from plait.server.postgres.layout import VECTOR
from plait.sql import nodes, syntax
from plait.sql.nodes import Cast, Constant, FunctionCall, Node, SelectNode, SubqueryExpression


def compared(operands: list[Node], context: Context, *, is_filter: bool) -> list[Node]:
    """The operands of a comparison, BETWEEN or IN. A quoted literal takes the type of the others."""
    if kind := next((mark for mark in map(context.mark_of, operands) if mark in identifiers.KINDS), None):
        operands = [identifiers.cast(it, kind, context) if isinstance(it, Constant) else it for it in operands]
    if any(map(is_array_literal, operands)):
        type_ = next((context.type_of(each) for each in operands if not is_array_literal(each)), UNKNOWN)
        operands = [as_array(each, type_) if element_of(type_) else each for each in operands]
    context.may_vary(*operands)
    # Sources can use an index only for the bare value. After GROUP BY, an expression must stay as it is in the keys.
    return [
        it.operand if is_filter and isinstance(it, Cast) and context.mark_of(it) == "widened" else it for it in operands
    ]


def any_of_array(node: SubqueryExpression, context: Context, *, is_condition: bool) -> Node:
    """DuckDB parses `ANY(array)` as a subquery, which is false for a NULL array. Only a condition allows that."""
    match node.operand, node.query:
        case Node() as value, SelectNode([FunctionCall(["unnest"], [items], length=0) as unnest]):
            if context.is_open(items) or is_array_literal(items):
                type_ = context.type_of(value).replace(UNKNOWN, types.VARCHAR)
                # A literal must not be rounded to the places of the value.
                type_ = "DECIMAL(38,16)" if types.is_decimal(type_) else type_
                context.expect(items, f"{type_}[]")
                unnest.arguments = [as_array(items, f"{type_}[]")]
            elif context.is_open(value):
                context.expect(value, element_of(context.type_of(items)) or UNKNOWN)
            is_listed = isinstance(items, nodes.Operator) and items.operator == "ARRAY"
            if not (is_condition or is_listed or context.constant(items, "{}")):
                return fill("CASE WHEN a IS NOT NULL THEN b END", items, node)
    return node


def subscript(node: nodes.Operator, context: Context) -> Node:
    """An index below the first gives NULL, where DuckDB would count from the end."""
    value, index = node.operands
    context.expect(index, types.INTEGER)
    if context.mark_of(value) == VECTOR:
        index = fill("a + 1", index)
    elif (syntax.integer_value(index) or 0) > 0 or context.class_of(value) != "array":
        return node
    return fill("a[greatest(b, 0)]", value, index)
