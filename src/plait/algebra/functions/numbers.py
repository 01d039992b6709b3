"""Arithmetic and functions of numbers."""

import math
from dataclasses import replace

from plait.algebra import types
from plait.algebra.functions.row import EXACT, REAL, Function, at_least, is_integer, text_of
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import DOUBLE

OF_DOUBLES = {"plus": "+", "minus": "-", "times": "*", "/": "/"}
"""The operators of arithmetic on doubles, with their symbols."""
_MOST_PLACES = 15


def _unless_rounded(call: Call) -> Expr | None:
    scales = [types.digits(arg.type)[1] for arg in call.args]
    return call if EXACT(call) and types.digits(call.type)[1] == (sum if call.op == "*" else max)(scales) else None


def _is_signed(arg: Expr) -> bool:
    return REAL(arg) or (EXACT(arg) and not arg.type.startswith("U"))


def _is_decimal(arg: Expr) -> bool:
    return types.is_decimal(arg.type)


def _negation(call: Call) -> Expr:
    if call.type == DOUBLE:
        return Call("times", (*call.args, Literal("-1.0", DOUBLE)), DOUBLE)
    return Call("-", (Literal("0", types.INTEGER), *call.args), call.type)


def _rounding(call: Call) -> Expr | None:
    """The dialects always get the number of places, and only a call that can change its argument."""
    number, places = call.args[0], int(text_of(call.args[1])) if call.args[1:] else 0
    if EXACT(number) and places >= types.digits(number.type)[1]:
        return number if number.type == call.type else None
    is_ordinary = EXACT(number) or places <= _MOST_PLACES
    return replace(call, args=(number, Literal(str(places), types.INTEGER))) if is_ordinary else None


def _fewer(call: Call, inputs: float) -> float:
    return math.sqrt(inputs) + 30


_NUMBERS = [(_is_decimal,), (REAL,)]
ROWS = (
    *(Function(op, op, [(EXACT, EXACT)], None, rewrite=_unless_rounded, may_fail=True) for op in "+-*"),
    Function("%", "%", [(is_integer, at_least(1))], None, rewrite=_unless_rounded),
    Function("//", "//", [(is_integer, at_least(2))], None, rewrite=_unless_rounded, distinct=_fewer),
    *(Function(op, symbol, [(REAL, REAL)], DOUBLE) for op, symbol in OF_DOUBLES.items()),
    Function("negate", "-", [(_is_signed,)], lambda type_: type_, rewrite=_negation),
    Function("abs", "abs @", [(_is_signed,)], lambda type_: type_, may_fail=True),
    Function(
        "round",
        "round",
        [(EXACT,), (REAL,), (EXACT, at_least(0)), (REAL, at_least(0))],
        None,
        rewrite=_rounding,
        distinct=_fewer,
    ),
    Function("floor", "floor", _NUMBERS, None, distinct=_fewer),
    Function("ceil", "ceil ceiling", _NUMBERS, None, distinct=_fewer),
    # The cast of an exact number that DuckDB converts to the nearest DOUBLE.
    Function("double", result=DOUBLE),
)
