"""The algebra as aggregation expressions, with SQL's NULL and DuckDB's order of NaN.

An expression may assume that the fields which it reads fit their shapes: `guards` sees to that.
"""

import datetime
import decimal
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import bson

from plait.algebra import types
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal
from plait.algebra.types import Family
from plait.sources.dialect import ORDINARY_MOMENT, Dialect, Inexact, payload
from plait.sources.mongodb import patterns
from plait.sources.mongodb.shapes import Place, is_many, place_of

Json = Any
OPERATORS = {"=": "$eq", "<>": "$ne", "<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte", "not_distinct": "$eq"}
_UNARY = {"year": "$year", "month": "$month", "day": "$dayOfMonth", "double": "$toDouble"}
_FINER_THAN_MILLISECONDS = re.compile(r"(?<=\.\d{3})\d*[1-9]\d*")
_DECIMAL_DIGITS = 34
require = Dialect.require


def stored(place: Place) -> Json:
    """The field as it is, whatever its name."""
    if place.path is not None:
        return f"${place.path}"
    parent = "$$ROOT" if place.parent is None else stored(place.parent)
    return {"$getField": {"field": {"$literal": place.keys[-1]}, "input": parent}}


def is_computable(place: Place) -> bool:
    shape = place.shape.item or place.shape
    is_collated = place.is_collated and shape.type == types.VARCHAR
    is_too_wide = shape.type in ("UBIGINT", types.HUGEINT)
    return bool(shape.tags) and types.family(shape.type) is not Family.OTHER and not (is_collated or is_too_wide)


def constant(literal: Literal) -> object:
    """The value that the driver sends for a literal."""
    text, family = literal.text, types.family(literal.type)
    require(family is not Family.OTHER)
    if text is None or family is Family.TEXT:
        return text
    if family is Family.BOOLEAN:
        return text == "true"
    if family is Family.DOUBLE:
        return float(text)
    if family is Family.EXACT:
        number = decimal.Decimal(text)
        if number == int(number) and -(2**63) <= int(number) < 2**63:
            return int(number)
        require(len("".join(map(str, number.as_tuple().digits)).rstrip("0")) <= _DECIMAL_DIGITS)
        return bson.Decimal128(number)
    require(ORDINARY_MOMENT.fullmatch(text) is not None and not _is_too_fine(literal))
    return datetime.datetime.fromisoformat(text.removesuffix("+00"))


def listed(call: Call) -> list[object]:
    """The constants of `in` or `in_integers`."""
    if call.op == "in_integers":
        return list(map(int, payload(call).split(",")))
    return [constant(each) for each in call.args[1:] if isinstance(each, Literal)]


def in_milliseconds(call: Call) -> Expr:
    """The same condition without moments between two milliseconds, which BSON does not have."""
    if not (call.op in OPERATORS or call.op == "in") or not (fine := list(filter(_is_too_fine, call.args[1:]))):
        return call
    value, moment = call.args[0], fine[0]
    assert isinstance(moment, Literal)
    if call.op == "in" and len(fine) < len(call.args) - 1:
        return Call("in", (value, *(each for each in call.args[1:] if not _is_too_fine(each))))
    floor = Literal(_FINER_THAN_MILLISECONDS.sub("", moment.text or ""), moment.type)
    before, after = Call("<=", (value, floor)), Call(">", (value, floor))
    if call.op == "not_distinct":
        return Literal("false", types.BOOLEAN)
    if call.op in ("=", "in", "<>"):
        return Call("or" if call.op == "<>" else "and", (before, after))
    return before if "<" in call.op else after


def _is_too_fine(expr: Expr) -> bool:
    is_moment = isinstance(expr, Literal) and expr.type in (types.TIMESTAMP, types.TIMESTAMPTZ)
    return is_moment and _FINER_THAN_MILLISECONDS.search(expr.text or "") is not None  # type: ignore[union-attr]


def is_given(value: Json) -> Json:
    """Null and an absent field sort before every value."""
    return {"$gt": [value, None]}


def choice(condition: Json, then: Json, otherwise: Json) -> Json:
    return {"$cond": [condition, then, otherwise]}


def as_array(value: Json) -> Json:
    return choice({"$isArray": [value]}, value, [value])


def _with(values: Sequence[Json], body: Callable[..., Json]) -> Json:
    """Lets `body` mention each value several times, while it is written once."""
    bound = {f"v{at}": each for at, each in enumerate(values) if isinstance(each, dict) and "$literal" not in each}
    inner = body(*(f"$$v{at}" if f"v{at}" in bound else each for at, each in enumerate(values)))
    return {"$let": {"vars": bound, "in": inner}} if bound else inner


def _strict(values: Sequence[Json], body: Callable[..., Json]) -> Json:
    """NULL if any of the values is."""
    return _with(values, lambda *each: choice({"$and": [*map(is_given, each)]}, body(*each), None))


class Expressions:
    def __init__(self, known: Mapping[Expr, Json] | None = None) -> None:
        """`known` are the keys and aggregates of a `$group` stage that has gone before."""
        self._known = known or {}

    def value(self, expr: Expr) -> Json:
        if isinstance(expr, Literal):
            return {"$literal": constant(expr)}
        require(types.family(expr.type) is not Family.OTHER)
        if (place := place_of(expr)) is not None:
            require(is_computable(place) and not is_many(expr))
            held = self._known.get(expr) or stored(place)
            return {"$toString": held} if place.shape.is_object_id else held
        if expr in self._known:
            return self._known[expr]
        if not isinstance(expr, Call):
            raise Inexact
        aligned = in_milliseconds(expr)
        return self._call(expr) if aligned is expr else self.value(aligned)

    def held(self, expr: Expr) -> Json:
        """As the reader wants it: a field as it is stored, and anything else computed."""
        place = place_of(expr)
        return self.value(expr) if place is None else self._known.get(expr) or stored(place)

    def ordered(self, expr: Expr) -> Json:
        """The server puts NaN before all numbers, and DuckDB after them, where the server puts text."""
        value = self.value(expr)
        if expr.type != types.DOUBLE or (isinstance(expr, Literal) and not math.isnan(float(expr.text or 0))):
            return value
        return _with([value], lambda number: choice({"$eq": [number, math.nan]}, "NaN", number))

    def _call(self, call: Call) -> Json:
        op, args = call.op, call.args
        if op in COMPARISONS:
            return _strict([*map(self.ordered, args)], lambda left, right: {OPERATORS[op]: [left, right]})
        if op in _UNARY:
            return {_UNARY[op]: self.value(args[0])}
        match op:
            case "and" | "or":
                decides = op == "or"
                truths = {"$concatArrays": [[*map(self.value, args)]]}
                return _with(
                    [truths],
                    lambda each: choice(
                        {"$in": [decides, each]}, decides, choice({"$in": [None, each]}, None, not decides)
                    ),
                )
            case "not":
                return _strict([self.value(args[0])], lambda truth: {"$not": [truth]})
            case "is_null":
                return {"$in": [{"$type": [self.held(args[0])]}, ["missing", "null", "undefined"]]}
            case "not_distinct":
                return {"$eq": [{"$ifNull": [self.value(each), None]} for each in args]}
            case "in" | "in_integers":
                values = listed(call)
                otherwise = None if None in values else False
                among = {"$literal": values}
                return _strict([self.value(args[0])], lambda each: choice({"$in": [each, among]}, True, otherwise))
            case "like":
                regex = {"regex": {"$literal": patterns.regex(payload(call))}, "options": "s"}
                return _strict([self.value(args[0])], lambda text: {"$regexMatch": {"input": text, **regex}})
            case "list_contains":
                return self._contains(*args)
            case "case":
                arms = zip(args[:-1:2], args[1::2], strict=True)
                branches = [{"case": self.value(when), "then": self.value(then)} for when, then in arms]
                return {"$switch": {"branches": branches, "default": self.value(args[-1])}}
            case "coalesce":
                return {"$ifNull": [*map(self.value, args)]}
            case "length":
                return _strict([self.value(args[0])], lambda text: {"$strLenCP": text})
            case "substring":
                start, length = (int(each.text or 0) for each in args[1:] if isinstance(each, Literal))
                require(start + length < 2**31)
                return _strict([self.value(args[0])], lambda text: {"$substrCP": [text, start - 1, length]})
            case "%":
                require(isinstance(self.value(args[1])["$literal"], int))
                return {"$mod": [{"$toLong": self.value(args[0])}, self.value(args[1])]}
            case "/":
                return {"$divide": [*map(self.value, args)]}
        raise Inexact

    def _contains(self, items: Expr, sought: Expr) -> Json:
        place = place_of(items)
        if place is None or place.shape.item is None or not is_computable(place):
            raise Inexact
        are_ids = place.shape.item.is_object_id

        def contains(held: Json) -> Json:
            texts = {"$map": {"input": as_array(held), "in": {"$toString": "$$this"}}}
            return {"$in": [self.value(sought), texts if are_ids else as_array(held)]}

        return _strict([self.held(items)], contains)
