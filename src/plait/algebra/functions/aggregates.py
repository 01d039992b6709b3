"""Aggregates. `count(*)` is a `count` without arguments."""

from plait.algebra import types
from plait.algebra.functions.row import ANY, EXACT, REAL, Function, Kind
from plait.algebra.types import BIGINT


def sum_type(type_: str) -> str:
    if types.is_decimal(type_):
        return types.decimal(types.MAX_PRECISION, types.digits(type_)[1])
    return types.HUGEINT if types.is_integer(type_) else type_


ROWS = (
    Function("count", "count count_star", [(ANY,)], BIGINT, Kind.AGGREGATE, is_strict=False),
    Function("count_distinct", result=BIGINT, kind=Kind.AGGREGATE, is_strict=False),
    Function("sum", "sum", [(EXACT,), (REAL,)], sum_type, Kind.AGGREGATE, is_strict=False),
    *(Function(op, op, [(ANY,)], lambda type_: type_, Kind.AGGREGATE, is_strict=False) for op in ("min", "max")),
)
