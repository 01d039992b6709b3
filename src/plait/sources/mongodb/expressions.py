"""The algebra as aggregation expressions, with SQL's NULL and DuckDB's order of NaN.

An expression may assume that the fields which it reads fit their shapes: the checks in `guards` ensure that.
"""

import datetime
import decimal
import math
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import bson

from plait.algebra import types
from plait.algebra.functions import AGGREGATES
from plait.algebra.functions.json import JSON, steps_of
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal, calls
from plait.algebra.types import Family
from plait.sources.casts import is_beyond_bounds
from plait.sources.dialect import ORDINARY_MOMENT, Inexact, payload, require
from plait.sources.letter_case import CASES, case_test
from plait.sources.mongodb import casts, numbers, patterns, time
from plait.sources.mongodb import text as texts
from plait.sources.mongodb.shapes import Place, is_many, place_of

Json = Any
OPERATORS = {"=": "$eq", "<>": "$ne", "<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte", "not_distinct": "$eq"}
_FINER_THAN_MILLISECONDS = re.compile(r"(?<=\.\d{3})\d*[1-9]\d*")
_FAMILIES = frozenset(Family) - {Family.FLOAT, Family.TIME, Family.INTERVAL, Family.BLOB, Family.OTHER}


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
    return bool(shape.tags) and types.family(shape.type) in _FAMILIES and not (is_collated or is_too_wide)


def constant(literal: Literal) -> object:
    """The value that the driver sends for a literal."""
    text, family = literal.text, types.family(literal.type)
    require(family in _FAMILIES)
    if text is None or family is Family.TEXT:
        return text
    if family is Family.BOOLEAN:
        return text == "true"
    if family is Family.UUID:
        return bson.Binary.from_uuid(uuid.UUID(text))
    if family is Family.DOUBLE:
        return float(text)
    if family is Family.EXACT:
        number = decimal.Decimal(text)
        if number == int(number) and -(2**63) <= int(number) < 2**63:
            return int(number)
        require(len("".join(map(str, number.as_tuple().digits)).rstrip("0")) <= casts.DECIMAL_DIGITS)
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
    """Whether a value is not NULL. Null and an absent field sort before every other value."""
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
        self._odd: list[Json] | None = None

    def value(self, expr: Expr) -> Json:
        if isinstance(expr, Literal):
            return {"$literal": constant(expr)}
        require(types.family(expr.type) in _FAMILIES)
        if (place := place_of(expr)) is not None:
            require(is_computable(place) and not is_many(expr))
            held = self._known.get(expr) or stored(place)
            return {"$toString": held} if place.shape.is_object_id else held
        if expr in self._known:
            return self._known[expr]
        if not isinstance(expr, Call):
            raise Inexact
        if (test := case_test(expr)) and (test.is_match or expr.op == "<>"):
            if expr.op == "<>":
                return self.value(Call("not", (Call("=", expr.args),)))
            return _strict([self.value(test.text)], lambda text: texts.matches(text, patterns.in_case(test)))
        aligned = casts.with_uuids_as_text(in_milliseconds(expr))
        require(expr.op in TEMPLATES)
        return TEMPLATES[expr.op](self, expr) if aligned is expr else self.value(aligned)

    def note_odd(self, condition: Json) -> None:
        if self._odd is None:
            raise Inexact
        self._odd.append(condition)

    def apart_from_odd(self, call: Call) -> Json:
        """As `Dialect.apart_from_odd`."""
        printer = Expressions(self._known)
        printer._odd = odd = list[Json]()
        value = printer.value(*call.args)
        require(odd and not calls(call.args, *AGGREGATES))
        branches = [{"case": each, "then": None if call.op == "unless_odd" else True} for each in odd]
        return {"$switch": {"branches": branches, "default": False if call.op == "is_odd" else value}}

    def held(self, expr: Expr) -> Json:
        """A field as it is stored, for Plait to decode, or the value of any other expression."""
        place = place_of(expr)
        return self.value(expr) if place is None else self._known.get(expr) or stored(place)

    def ordered(self, expr: Expr) -> Json:
        """A value that sorts as in DuckDB. The server puts NaN before all numbers, so it becomes a text, after them."""
        value = self.value(expr)
        if expr.type != types.DOUBLE or (isinstance(expr, Literal) and not math.isnan(float(expr.text or 0))):
            return value
        return _with([value], lambda number: choice({"$eq": [number, math.nan]}, "NaN", number))


Template = Callable[[Expressions, Call], Json]


def _native(operator: str) -> Template:
    """For an operator of the server that treats NULL as the function does."""

    def printed(printer: Expressions, call: Call) -> Json:
        values = [*map(printer.value, call.args)]
        return {operator: values if values[1:] else values[0]}

    return printed


def _on_first(body: Callable[[Json, Call], Json]) -> Template:
    """For a function that is NULL if its first argument is. Any other arguments are literals."""
    return lambda printer, call: _strict([printer.value(call.args[0])], lambda first: body(first, call))


def _comparison(printer: Expressions, call: Call) -> Json:
    return _strict([*map(printer.ordered, call.args)], lambda left, right: {OPERATORS[call.op]: [left, right]})


def _junction(printer: Expressions, call: Call) -> Json:
    decides = call.op == "or"
    return _with(
        [{"$concatArrays": [[*map(printer.value, call.args)]]}],
        lambda each: choice({"$in": [decides, each]}, decides, choice({"$in": [None, each]}, None, not decides)),
    )


def _in(value: Json, call: Call) -> Json:
    values = listed(call)
    return choice({"$in": [value, {"$literal": values}]}, True, None if None in values else False)


def _case(printer: Expressions, call: Call) -> Json:
    *arms, otherwise = map(printer.value, call.args)
    branches = [{"case": when, "then": then} for when, then in zip(arms[::2], arms[1::2], strict=True)]
    return {"$switch": {"branches": branches, "default": otherwise}}


def _of_doubles(printer: Expressions, call: Call) -> Json:
    """A field of doubles may also hold integers, with which the server would compute exactly."""
    require(call.type == types.DOUBLE)
    return _strict([{"$toDouble": printer.value(each)} for each in call.args], numbers.OF_DOUBLES[call.op])


def _remainder(printer: Expressions, call: Call) -> Json:
    dividend, divisor = map(printer.value, call.args)
    require(isinstance(divisor["$literal"], int))
    return {"$mod": [{"$toLong": dividend}, divisor]}


def _cast(printer: Expressions, call: Call) -> Json:
    source, values = call.args[0].type, [printer.value(*call.args)]
    target = types.UUID if call.op == casts.UUID_TEXT else call.type
    require(call.type != types.UUID)
    if source == types.VARCHAR:
        printer.note_odd(_strict(values, casts.is_odd_text(target)))
        return _strict(values, casts.from_text(target))
    if target == types.VARCHAR:
        if source in (types.DATE, types.TIMESTAMP):
            printer.note_odd(_strict(values, casts.is_odd_moment))
        return _strict(values, casts.as_text(source))
    if source != types.BOOLEAN and (odd := is_beyond_bounds(call)):
        printer.note_odd(printer.value(odd))
    return _strict(values, casts.between_numbers(source, target))


def _letter_case(printer: Expressions, call: Call) -> Json:
    """The server changes only ASCII letters."""
    values = [printer.value(*call.args)]
    printer.note_odd(_strict(values, lambda text: {"$gt": [{"$strLenBytes": text}, {"$strLenCP": text}]}))
    return _strict(values, lambda text: {f"$to{call.op.title()}": text})


def _strpos(printer: Expressions, call: Call) -> Json:
    """The server finds no empty text in an empty text."""
    return _strict(
        [*map(printer.value, call.args)],
        lambda text, sought: choice({"$eq": [sought, ""]}, 1, {"$add": [{"$indexOfCP": [text, sought]}, 1]}),
    )


def _json_text(printer: Expressions, call: Call) -> Json:
    """Only strings, integers and booleans are plain. A path through an array gives an array, and so an odd row."""
    place, keys = place_of(call.args[0]), [each for each in steps_of(call) if isinstance(each, str) and "." not in each]
    if place is None or place.shape.type != JSON or place.path is None or len(keys) < len(call.args) - 1:
        raise Inexact
    value = ".".join([f"${place.path}", *keys])
    printer.note_odd({"$not": [{"$in": [{"$type": value}, ["string", "int", "long", "bool", "null", "missing"]]}]})
    return {"$toString": value}


def _on_items(body: Callable[..., Json]) -> Template:
    """For a function of a list field. `body` gets the array, and any further arguments."""

    def printed(printer: Expressions, call: Call) -> Json:
        place = place_of(call.args[0])
        if place is None or place.shape.item is None or not is_computable(place):
            raise Inexact
        are_ids = place.shape.item.is_object_id

        def applied(held: Json, *others: Json) -> Json:
            texts = {"$map": {"input": as_array(held), "in": {"$toString": "$$this"}}}
            return choice(is_given(held), body(texts if are_ids else as_array(held), *others), None)

        return _with([printer.held(call.args[0]), *map(printer.value, call.args[1:])], applied)

    return printed


def _has_item(items: Json, sought: Json) -> Json:
    return choice(is_given(sought), {"$in": [sought, items]}, choice({"$size": [items]}, None, {"$literal": False}))


TEMPLATES: Mapping[str, Template] = {
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(("and", "or"), _junction),
    "not": _on_first(lambda truth, _: {"$not": [truth]}),
    "is_null": lambda printer, call: {"$in": [{"$type": [printer.held(*call.args)]}, ["missing", "null", "undefined"]]},
    "not_distinct": lambda printer, call: {"$eq": [{"$ifNull": [printer.value(each), None]} for each in call.args]},
    **dict.fromkeys(("in", "in_integers"), _on_first(_in)),
    "case": _case,
    "coalesce": _native("$ifNull"),
    "%": _remainder,
    **dict.fromkeys(numbers.OF_DOUBLES, _of_doubles),
    "double": _native("$toDouble"),
    **time.TEMPLATES,
    **{op: _on_first(body) for op, body in texts.FUNCTIONS.items()},
    "strpos": _strpos,
    **dict.fromkeys(CASES, _letter_case),
    **dict.fromkeys(("cast", "try_cast", casts.UUID_TEXT), _cast),
    **dict.fromkeys(("is_odd", "unless_odd", "holds_or_odd"), Expressions.apart_from_odd),
    "||": _native("$concat"),
    "json_text": _json_text,
    "list_contains": _on_items(_has_item),
    "list_length": _on_items(lambda items: {"$size": [items]}),
    "list_count": _on_items(lambda items: {"$size": {"$filter": {"input": items, "cond": is_given("$$this")}}}),
}
"""The functions that the server may compute. The aggregates are in `pipelines`."""
