"""Aggregates. `count(*)` is a `count` without arguments."""

from dataclasses import replace

from plait.algebra import types
from plait.algebra.functions.row import ANY, EXACT, REAL, Function, Kind, of
from plait.algebra.queries import Call
from plait.algebra.types import BIGINT, Family


def sum_type(type_: str) -> str:
    if types.is_decimal(type_):
        return types.decimal(types.MAX_PRECISION, types.digits(type_)[1])
    return types.HUGEINT if types.is_integer(type_) else types.DOUBLE


def _extreme(call: Call) -> Call:
    return replace(call, op="min" if call.op == "bool_and" else "max")


ROWS = (
    Function("count", "count count_star", [(ANY,)], BIGINT, Kind.AGGREGATE, is_strict=False),
    Function("count_distinct", result=BIGINT, kind=Kind.AGGREGATE, is_strict=False),
    Function("sum", "sum", [(EXACT,), (REAL,)], sum_type, Kind.AGGREGATE, is_strict=False),
    *(Function(op, op, [(ANY,)], lambda type_: type_, Kind.AGGREGATE, is_strict=False) for op in ("min", "max")),
    *(
        Function(name, name, [(of(Family.BOOLEAN),)], kind=Kind.AGGREGATE, rewrite=_extreme, is_strict=False)
        for name in ("bool_and", "bool_or")
    ),
    # It is lowered as a sum of ones and zeros.
    Function("count_if", "count_if countif", result=types.HUGEINT, kind=Kind.AGGREGATE, is_strict=False),
)
