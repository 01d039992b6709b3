"""Comparisons, `ANY` and subscripts."""

import re

from plait.algebra import types
from plait.server.postgres import identifiers
from plait.server.postgres.casts import as_array, exact_number, is_array_literal
from plait.server.postgres.context import UNKNOWN, Context, fill
from plait.server.postgres.layout import VECTOR
from plait.server.types import element_of
from plait.sql import nodes, syntax
from plait.sql.nodes import Cast, Constant, FunctionCall, Node, SelectNode, SubqueryExpression

_NUMBER = re.compile(r"\s*[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?\s*")


def compared(operands: list[Node], context: Context, *, is_filter: bool, is_pairwise: bool = True) -> list[Node]:
    """The operands of a comparison, BETWEEN or IN. A quoted literal takes the type of the others."""
    if kind := next((mark for mark in map(context.mark_of, operands) if mark in identifiers.KINDS), None):
        operands = [identifiers.cast(it, kind, context) if isinstance(it, Constant) else it for it in operands]
    if any(map(is_array_literal, operands)):
        type_ = next((context.type_of(each) for each in operands if not is_array_literal(each)), UNKNOWN)
        operands = [as_array(each, type_) if element_of(type_) else each for each in operands]
    operands = with_all_digits(operands, context, is_pairwise=is_pairwise)
    context.may_vary(*operands)
    # Sources can use an index only for the bare value. After GROUP BY, an expression must stay as it is in the keys.
    return [
        it.operand if is_filter and isinstance(it, Cast) and context.mark_of(it) == "widened" else it for it in operands
    ]


def with_all_digits(operands: list[Node], context: Context, *, is_pairwise: bool = False) -> list[Node]:
    """DuckDB would round a quoted literal to the places of a decimal, and any to the type of a `real`.

    PostgreSQL does the latter too in a list of values, but not between the two sides of an operator.
    """

    def is_numeric(node: Node) -> bool:
        """A column is not asked for its type, which would slow down every comparison."""
        if isinstance(node, nodes.Parameter | Cast):
            return context.class_of(node) == "numeric"
        return isinstance(node, Constant) and node.kind == "NUMERIC"

    if is_pairwise and any(map(is_numeric, operands)):
        others = [it for it in operands if not (is_numeric(it) or isinstance(it, Constant | nodes.LongList))]
        if types.FLOAT in map(context.type_of, others):
            context.may_vary(*operands)
            return [syntax.cast(it, types.DOUBLE) if is_numeric(it) else it for it in operands]
    if not any(isinstance(it, Constant) and it.kind == "STRING" and _NUMBER.fullmatch(it.text) for it in operands):
        return operands
    others = [each for each in operands if not isinstance(each, Constant | nodes.LongList)]
    others += [each for each in operands if isinstance(each, Constant) and each.kind == "NUMERIC"]
    type_ = context.type_of(others[0]) if others else UNKNOWN

    def exact(node: Node) -> Node:
        is_quoted = isinstance(node, Constant) and node.kind == "STRING" and types.is_decimal(type_)
        return exact_number(node.text) if isinstance(node, Constant) and is_quoted else node

    return [*map(exact, operands)]


def share_type(node: nodes.Invocation, context: Context) -> None:
    """For a call that gives one of its arguments. DuckDB's `nullif`, `lag` and `lead` keep the type of the first."""
    node.arguments = with_all_digits(node.arguments, context)
    match node.name, node.arguments:
        case ("nullif", [value, other]) | ("lag" | "lead", [value, _, other]):
            if context.class_of(other) in ("numeric", "float") and context.class_of(value) in ("integer", "numeric"):
                node.arguments[0] = syntax.cast(value, context.type_of(fill("coalesce(a, b)", value, other)))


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


def clamp_slice(node: nodes.Operator, context: Context) -> None:
    """The parser puts an empty list in the place of a bound that is left out."""
    if context.class_of(node.operands[0]) == "array":
        for place, least in ((1, 1), (2, 0)):
            if context.class_of(bound := node.operands[place]) == "integer":
                node.operands[place] = fill(f"CASE WHEN a < {least} THEN {least} ELSE a END", bound)
