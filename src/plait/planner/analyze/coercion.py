"""Spells out the casts that DuckDB adds between operands, where the algebra can say the same without them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from plait.algebra import moments, types
from plait.algebra.functions import time
from plait.algebra.functions.casts import always_fits
from plait.algebra.queries import MIRRORED, Call, Expr, Literal
from plait.algebra.types import Family
from plait.planner.analyze.constants import NULL, STRING, Constants

_Result = TypeVar("_Result")
_DIGITS_IN_DOUBLE = 15
_NUMBERS = (Family.EXACT, Family.DOUBLE)
_HAVE_TEXTS = {*_NUMBERS, Family.BOOLEAN, Family.UUID, *map(types.family, moments.TYPES)}


class Unlowerable(Exception):
    """The algebra cannot say this exactly."""


def require(holds: object) -> None:
    if not holds:
        raise Unlowerable


def derived(constants: Constants, function: Callable[..., _Result | None], *arguments: object) -> _Result:
    """As `Constants.derived`, for a function that may raise `Unlowerable` or give None."""
    result: _Result | None = constants.derived(_unless_unlowerable, function, *arguments)
    if result is None:
        raise Unlowerable
    return result


def _unless_unlowerable(function: Callable[..., _Result], *arguments: object) -> _Result | None:
    try:
        return function(*arguments)
    except Unlowerable:
        return None


def comparison(op: str, left: Expr, right: Expr, constants: Constants) -> Expr:
    if isinstance(left, Literal) and not isinstance(right, Literal):
        op, left, right = MIRRORED[op], right, left
    if time.is_difference(left) and isinstance(right, Literal) and not right.is_null and op != "not_distinct":
        intervals = [right] if right.type == "INTERVAL" else constants.converted([right], "INTERVAL")
        require(intervals)
        return derived(constants, time.compared_difference, op, left, *intervals or ())
    operands = [left, right] if op[0] in "<>" and op != "<>" else with_texts_cast([left, right])
    return Call(op, alike(operands, constants))


def with_texts_cast(operands: Sequence[Expr]) -> Sequence[Expr]:
    """To test a text for equality with values of another type, DuckDB casts the text: '01' equals 1."""
    others = {each.type for each in operands} - {types.VARCHAR, NULL}
    if len(others) != 1 or types.family(target := others.pop()) not in _HAVE_TEXTS:
        return operands
    return [cast(it, target) if it.type == types.VARCHAR and not isinstance(it, Literal) else it for it in operands]


def alike(operands: Sequence[Expr], constants: Constants) -> tuple[Expr, ...]:
    """Operands that are compared with each other, brought into one family."""
    given = list(dict.fromkeys(each.type for each in operands if each.type not in (STRING, NULL))) or [types.VARCHAR]
    families = set(map(types.family, given))
    # A quoted text takes the common type of the others, which is only worked out here if it is one of theirs.
    require(len(given) == 1 or all(each.type != STRING for each in operands))
    target = given[0]
    if len(families) > 1 and families <= {*_NUMBERS, Family.FLOAT}:
        target = types.DOUBLE if Family.DOUBLE in families else types.FLOAT
    elif set(given) <= set(moments.TYPES):
        target = max(given, key=moments.TYPES.index)
    else:
        require(len(families) == 1)
    converted = as_type(operands, target, constants)
    require(types.are_comparable(*{each.type for each in converted}))
    return converted


def as_type(operands: Sequence[Expr], target: str, constants: Constants) -> tuple[Expr, ...]:
    """Operands in the family of `target`, with the values that a cast to it gives them."""
    family = types.family(target)
    require(family is not Family.OTHER)
    converted = list(operands)
    literals: dict[str, dict[int, Literal]] = defaultdict(dict)
    for place, each in enumerate(operands):
        if types.family(each.type) is family:
            continue
        if each.type in moments.TYPES and target in moments.TYPES:
            converted[place] = moment_as(each, target, constants)
        elif not isinstance(each, Literal):
            require(target == types.DOUBLE and types.family(each.type) in (Family.EXACT, Family.FLOAT))
            converted[place] = cast(each, target)
        elif each.is_null:
            converted[place] = Literal(None, target)
        else:
            literals[each.type][place] = each
    for by_place in literals.values():
        values = constants.converted(list(by_place.values()), target)
        require(values)
        for place, value in zip(by_place, values or (), strict=True):
            converted[place] = value
    return tuple(converted)


def cast(value: Expr, target: str, *, is_try: bool = False) -> Expr:
    """A cast to or from text, or between numbers. A decimal is rounded even to its own scale, which may be learned."""
    families = types.family(value.type), types.family(target)
    if target == value.type and not types.is_decimal(target):
        return value
    if families == (Family.EXACT, Family.BOOLEAN):
        return Call("<>", (value, Literal("0", types.INTEGER)))
    if families == (Family.EXACT, Family.DOUBLE) and _rounds_to_nearest(value.type):
        return Call("double", (value,), target)
    if Family.TEXT in families:
        require(_HAVE_TEXTS.intersection(families) and value.type != types.TIMESTAMPTZ)
    elif families != (Family.FLOAT, Family.DOUBLE):
        require(families[0] in (Family.BOOLEAN, *_NUMBERS) and families[1] in _NUMBERS)
    return Call("try_cast" if is_try or always_fits(value.type, target) else "cast", (value,), target)


def _rounds_to_nearest(exact: str) -> bool:
    """DuckDB converts a number to a DOUBLE as other databases do only if it has few digits."""
    return exact != types.HUGEINT and (types.is_integer(exact) or types.digits(exact)[0] <= _DIGITS_IN_DOUBLE)


def moment_as(moment: Expr, target: str, constants: Constants) -> Expr:
    return derived(constants, time.cast, moment, target, Literal(constants.timezone, types.VARCHAR))
