"""Arithmetic and functions of numbers."""

from plait.algebra import types
from plait.algebra.functions.row import EXACT, REAL, Function, at_least, is_integer, literal, text_of
from plait.algebra.queries import Call, Expr
from plait.algebra.types import DOUBLE


def _unless_rounded(call: Call) -> Expr | None:
    scales = [types.digits(arg.type)[1] for arg in call.args]
    return call if EXACT(call) and types.digits(call.type)[1] == (sum if call.op == "*" else max)(scales) else None


def _division(call: Call) -> Expr | None:
    """An exact number divided by a constant of ordinary size can neither overflow nor underflow."""
    dividend, divisor = call.args
    is_safe = isinstance(dividend, Call) and dividend.op == "double" and 1e-100 < abs(float(text_of(divisor))) < 1e100
    return call if is_safe and call.type == DOUBLE else None


ROWS = (
    *(Function(op, op, [(EXACT, EXACT)], None, rewrite=_unless_rounded, may_fail=True) for op in "+-*"),
    Function("%", "%", [(is_integer, at_least(1))], None, rewrite=_unless_rounded),
    Function("/", "/", [(REAL, literal(REAL))], None, rewrite=_division),
    # The cast of an exact number that DuckDB converts to the nearest DOUBLE.
    Function("double", result=DOUBLE),
)
