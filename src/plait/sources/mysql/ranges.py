"""Bounds the values of integer expressions, to show that one cannot overflow its type."""

import itertools
import operator

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal

Range = tuple[int, int]

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_MOST_ROWS = 2**48


def range_of(expr: Expr, *, unchecked: bool = False) -> Range:
    """The least and the greatest value. `unchecked` includes the results on which the outermost operator fails."""
    match expr:
        case _ if not types.is_integer(expr.type):
            return -(10**types.MAX_PRECISION), 10**types.MAX_PRECISION
        case Literal(text):
            return int(text or 0), int(text or 0)
        case Call(op, (left, right)) if op in _OPERATORS:
            results = list(itertools.starmap(_OPERATORS[op], itertools.product(range_of(left), range_of(right))))
            low, high = types.limits(expr.type)
            return (min(results), max(results)) if unchecked else (max(min(results), low), min(max(results), high))
        case Call("sum", (summed,)):
            low, high = range_of(summed)
            return min(low, 0) * _MOST_ROWS, max(high, 0) * _MOST_ROWS
        case Call("%", (_, divisor)):
            return -range_of(divisor)[1], range_of(divisor)[1]
    return types.limits(expr.type)


def fits(values: Range, type_: str) -> bool:
    low, high = types.limits(type_)
    return low <= values[0] and values[1] <= high
