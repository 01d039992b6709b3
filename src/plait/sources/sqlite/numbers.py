"""SQLite's templates for functions of numbers. A decimal is an integer there, which counts units of its last place."""

import contextlib
import functools
import sqlite3
from decimal import Context, Decimal

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import Family
from plait.sources.dialect import Dialect, Templates, only_if, require
from plait.sources.numbers import Doubles, absolute
from plait.sources.sqlite.types import scale_of

INTEGER_DIGITS = 18
_WIDE = Context(prec=100)
_LONGEST = 20_000


def scaled(dialect: Dialect, expr: Expr, scale: int) -> str:
    """A value as a count of units of `scale` decimal places. Anything but an exact number has scale 0."""
    if isinstance(expr, Literal) and expr.text is not None and types.family(expr.type) is Family.EXACT:
        places = int(Decimal(expr.text).scaleb(scale, _WIDE)) if "." in expr.text else int(expr.text) * 10**scale
        require(abs(places) < 2**63 and scale >= scale_of(expr.type))
        return f"({places})" if places < 0 else str(places)
    shift = scale - scale_of(expr.type)
    if not shift or isinstance(expr, Literal):
        return dialect.value(expr)
    require(shift > 0 and types.digits(expr.type)[0] + shift <= INTEGER_DIGITS)
    return f"({dialect.value(expr)} * {10**shift})"


def _arithmetic(dialect: Dialect, call: Call) -> str:
    """An integer that overflows silently becomes a double, which is larger than the largest type's limit."""
    scales = [scale_of(arg.type if call.op == "*" else call.type) for arg in call.args]
    left, right = (scaled(dialect, *each) for each in zip(call.args, scales, strict=True))
    sizes = [
        types.digits(arg.type)[0] + scale - scale_of(arg.type) for arg, scale in zip(call.args, scales, strict=True)
    ]
    result, digits = f"({left} {call.op} {right})", sum(sizes) if call.op == "*" else max(sizes) + 1
    if types.is_integer(call.type) or digits > min(types.digits(call.type)[0], INTEGER_DIGITS):
        low, high = (
            types.limits(call.type) if types.is_integer(call.type) else (0, 10 ** types.digits(call.type)[0] - 1)
        )
        high = min(high, 2**63 - 1)
        low = -high if low or types.is_decimal(call.type) else 0
        dialect.note_odd(f"{result} NOT BETWEEN {low} AND {high}")
    return result


def _rounding(dialect: Dialect, call: Call) -> str:
    """Integer division and `%` round toward zero, so the remainder says whether to step away from it."""
    value, digits = dialect.value(call.args[0]), scale_of(call.args[0].type) - scale_of(call.type)
    require(digits <= INTEGER_DIGITS and len(value) < _LONGEST)
    rest = f"{value} % {10**digits}"
    step = {"floor": f"- ({rest} < 0)", "ceil": f"+ ({rest} > 0)", "round": f"+ {rest} * 2 / {10**digits}"}
    return f"({value} / {10**digits} {step[call.op]})"


@functools.cache
def _has_math() -> bool:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        return ("ENABLE_MATH_FUNCTIONS",) in connection.execute("PRAGMA compile_options")


_OF_EXACT: Templates = {"abs": absolute, **dict.fromkeys(("round", "floor", "ceil"), _rounding)}
_FUNCTIONS = Doubles(overflow="infinity", operand="CAST({} AS REAL)").templates(_OF_EXACT)
TEMPLATES: Templates = {
    **_FUNCTIONS,
    **{
        op: only_if(lambda call: call.type != types.DOUBLE or _has_math(), _FUNCTIONS[op])
        for op in ("round", "floor", "ceil")
    },
    **dict.fromkeys("+-*", _arithmetic),
    "//": "({0} / {1})",
}
