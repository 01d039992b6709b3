"""Weakens a condition to bounds and lists on single columns, whose values are of the columns' own types.

A reader can then hand them to its database without a cast that might round or overflow.
"""

import datetime
import decimal
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Ref, combine
from plait.algebra.tables import Storage
from plait.algebra.types import Family
from plait.sources.dialect import ORDINARY_MOMENT, payload
from plait.sources.readers.protocol import Filter

_EXACTLY = decimal.Context(prec=2 * types.MAX_PRECISION)
_LISTS = ("=", "in", "in_integers")
_BOUNDS = ("<", "<=", ">", ">=")
_FAMILIES = (Family.BOOLEAN, Family.EXACT, Family.TEXT, Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)
"""Databases order other values in their own ways. Few agree with DuckDB that NaN is greater than every number."""


@dataclass(frozen=True)
class ReaderType(Storage):
    is_filterable: bool = False


def is_filterable(ref: Ref) -> bool:
    stored = ref.column.storage
    is_offered = isinstance(stored, ReaderType) and stored.is_filterable and not stored.overridden
    return is_offered and types.family(ref.type) in _FAMILIES


def weakened(condition: Expr) -> Expr | None:
    """A conjunction of simple conditions that holds wherever this one does."""
    parts = _simple(condition)
    return combine("and", [*parts]) if parts else None


def filters_of(condition: Expr) -> Iterator[Filter]:
    for call in _simple(condition):
        ref = call.args[0]
        assert isinstance(ref, Ref)
        name, values = ref.column.stored_name, _values(call) or []
        is_exact = types.family(ref.type) is Family.EXACT
        if call.op in _LISTS:
            held = (_held(each, ref.type) for each in values) if is_exact else values
            yield Filter(name, "in", sorted({each for each in held if each is not None}))
        elif not is_exact:
            yield Filter(name, call.op, values[0])  # type: ignore[arg-type]
        elif (bound := _held(values[0], ref.type)) is not None:
            yield Filter(name, call.op, bound)  # type: ignore[arg-type]
        else:
            scale, is_upper = types.digits(ref.type)[1], "<" in call.op
            units = (math.floor if is_upper else math.ceil)(_EXACTLY.scaleb(values[0], scale))
            if (bound := _held(_EXACTLY.scaleb(units, -scale), ref.type)) is not None:
                yield Filter(name, "<=" if is_upper else ">=", bound)


def _simple(condition: Expr) -> list[Call]:
    match condition:
        case Call("and", args):
            return [part for each in args for part in _simple(each)]
        case Call("or", args):
            return list(_shared([_simple(each) for each in args]))
        case Call(op, (Ref() as ref, *_)) if op in (*_LISTS, *_BOUNDS) and is_filterable(ref):
            return [] if _values(condition) is None else [condition]
    return []


def _shared(branches: list[list[Call]]) -> Iterator[Call]:
    """For each column, the list or the outer bounds that cover what all branches of an OR allow."""
    for ref in dict.fromkeys(call.args[0] for call in branches[0]):
        own = [[call for call in branch if call.args[0] == ref] for branch in branches]
        lists = [next((call for call in calls if call.op in ("=", "in")), None) for calls in own]
        if None not in lists:
            yield Call("in", (ref, *dict.fromkeys(each for call in lists if call for each in call.args[1:])))
            continue
        for op, outermost in ((">=", min), ("<=", max)):
            limits = [
                next((call for call in calls if call.op[0] == op[0] or call.op in ("=", "in")), None) for calls in own
            ]
            if None not in limits:
                literals = [each for call in limits if call for each in call.args[1:] if isinstance(each, Literal)]
                yield Call(op, (ref, outermost(literals, key=_value)))


def _values(call: Call) -> list[Any] | None:
    """The values that a column is compared with, or None unless all are literals that Python can hold."""
    if call.op == "in_integers":
        return list(map(int, payload(call).split(",")))
    values = [_value(each) if isinstance(each, Literal) else None for each in call.args[1:]]
    return None if None in values else values


def _value(literal: Literal) -> Any:
    text, family = literal.text, types.family(literal.type)
    if text is None or family is Family.TEXT:
        return text
    if family is Family.EXACT:
        return decimal.Decimal(text)
    if family is Family.BOOLEAN:
        return text == "true"
    if not ORDINARY_MOMENT.fullmatch(text):
        return None
    return (datetime.date if family is Family.DATE else datetime.datetime).fromisoformat(text)


def _held(number: decimal.Decimal | int, type_: str) -> decimal.Decimal | int | None:
    """The number as a value of the type, if it is one."""
    if types.is_integer(type_):
        low, high = types.limits(type_)
        return int(number) if low <= number <= high and number == int(number) else None
    precision, scale = types.digits(type_)
    rounded = _EXACTLY.quantize(number, decimal.Decimal(1).scaleb(-scale))
    return rounded if rounded == number and rounded.copy_abs() < 10 ** (precision - scale) else None
