"""Casts. The call's type is the target. A cast that cannot fail is always a `try_cast`."""

from plait.algebra import types
from plait.algebra.functions.row import Function
from plait.algebra.types import Family

OPS = ("cast", "try_cast")
ROWS = (Function("cast", result=None, may_fail=True), Function("try_cast", result=None))


def is_lossless(source: str, target: str) -> bool:
    """Whether a cast between exact numbers changes no value. A decimal whose scale is learned may have more places."""
    return types.is_integer(source) and _are_exact(target) and always_fits(source, target)


def always_fits(source: str, target: str) -> bool:
    if target in (types.VARCHAR, types.DOUBLE):
        return source != types.VARCHAR
    if not _are_exact(source, target):
        return source == types.BOOLEAN and types.is_integer(target)
    (least, most), (low, high) = _whole_bounds(source), _whole_bounds(target)
    # A fraction may round to the next whole number.
    margin = types.digits(source)[1] > types.digits(target)[1] or (
        types.is_decimal(source) and types.is_integer(target)
    )
    return low <= least - margin and most + margin <= high


def safe_bounds(source: str, target: str) -> tuple[int, int]:
    """Between these bounds, a cast between numbers does not fail, and rounds at most once."""
    if target == types.DOUBLE:
        most: int = 2**53 // 10 ** types.digits(source)[1]
        return -most, most
    low, high = _whole_bounds(target)
    limit = 2**53 if source == types.DOUBLE else 2**63 - 1
    return max(low, -limit), min(high, limit)


def _whole_bounds(type_: str) -> tuple[int, int]:
    """The least and the greatest whole number of an exact type."""
    if types.is_integer(type_):
        return types.limits(type_)
    precision, scale = types.digits(type_)
    return 1 - 10 ** (precision - scale), 10 ** (precision - scale) - 1


def _are_exact(*types_: str) -> bool:
    return all(types.family(each) is Family.EXACT for each in types_)
