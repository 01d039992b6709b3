"""Conditions that fail the pipeline on a value that does not fit its shape, and are otherwise true.

Any document may hold anything, and the reader never sees a value that is only compared, added or sorted by.
A guard's `number` tells its failure from the others. Without one, the guard is false for a misfit and does not fail.
"""

import re
from collections.abc import Container, Sequence

import bson

from plait import errors
from plait.algebra import types
from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.mongodb import arrays
from plait.sources.mongodb.expressions import Json, as_array, choice, stored
from plait.sources.mongodb.raw import Tag
from plait.sources.mongodb.shapes import Place, Shape, list_of

_REFUSED = re.compile(r"plait unfit (\d+) (\w+) (.*) plait", re.DOTALL)
_SHOWN_CHARACTERS = 50
TYPE_CODES = (-1, *range(1, 20), 127)
_SURE = {types.BIGINT: {Tag.int, Tag.long}, types.INTEGER: {Tag.int}, types.DOUBLE: {Tag.int, Tag.double}}
"""The BSON types of which every value fits."""


class Refusal(errors.DataError):
    """A guard has failed."""


def of_types(place: Place, number: int | None) -> Json:
    """The guard for a field's BSON types. It is an `$or`, which the server tests before any comparison."""
    if place.path is None:
        return _strictly(place, number)
    shape, path = place.shape, place.path
    sure = {*_SURE.get((shape.item or shape).type, (shape.item or shape).tags), *[Tag.null] * (not shape.is_required)}
    # `$type` also looks into arrays, so one test for all other types is quicker than tests for these and for no array.
    others = [code for code in TYPE_CODES if code not in sure and (code != Tag.array or shape.item is None)]
    usual: Json = {path: {"$not": {"$type": others}}}
    if shape.item is not None:
        usual = {"$and": [usual, {path: {"$not": {"$elemMatch": {"$type": "array"}}}}]}
    return {"$or": [usual, _strictly(place, number)]}


def of_values(place: Place, number: int | None) -> Json | None:
    """The guard for a shape that only some values of a BSON type fit. The server tests this `$expr` last."""
    type_ = (place.shape.item or place.shape).type
    is_narrow = type_ in (types.DATE, types.UUID) or (types.family(type_) is types.Family.EXACT and type_ not in _SURE)
    return _strictly(place, number) if is_narrow and place.path is not None else None


def of_keys(keys: Sequence[str], number: int | None) -> Json:
    """The guard against fields other than these. It compares bytes, so no collation affects it."""
    known = {"$literal": "\0".join(["", *keys, ""])}
    is_known = {"$gte": [{"$indexOfBytes": [known, {"$concat": ["\0", "$$this.k", "\0"]}]}, 0]}
    fits = {"$allElementsTrue": [{"$map": {"input": {"$objectToArray": "$$ROOT"}, "in": is_known}}]}
    return _guard(fits, "$_id", number)


def deferred(condition: Json, indexed: Container[str]) -> Json:
    """The same filter, which the server tests after `of_types`. An `$or` would come first, but a negation does not.

    One that indexes can serve is left to them.
    """
    if "$and" in condition:
        return {"$and": [deferred(each, indexed) for each in condition["$and"]]}
    is_early = "$or" in condition and not _is_served(condition, indexed)
    return {"$nor": [{"$nor": condition["$or"]}]} if is_early else condition


def _is_served(condition: Json, indexed: Container[str]) -> bool:
    ((key, parts),) = condition.items()
    if key in ("$and", "$or"):
        return (any if key == "$and" else all)(_is_served(each, indexed) for each in parts)
    return key in indexed


def refusal(message: str, places: Sequence[Place], source: str) -> Refusal | None:
    """The error that a guard meant by a server's message."""
    if (found := _REFUSED.search(message)) is None:
        return None
    if int(found[1]) >= len(places):
        return Refusal(f"A document of {source} has a field that cannot be read.", source)
    place, kind, text = places[int(found[1])], found[2], found[3]
    shape = place.shape
    reader = arrays.Reader(source, shape.item or shape, place, depth=int(shape.item is not None))
    if kind == "array" and (shape.item or place.arrays):
        return Refusal(str(reader.unfit(_Shown("another kind of value in an array"))), source)
    shown = text if kind == "string" else _Shown(text or f"a value of type {kind}")
    return Refusal(str(reader.unfit(shown, reader.roomier(Tag.__members__.get(kind, Tag.string)))), source)


class _Shown(str):
    def __repr__(self) -> str:
        return str(self)


def _strictly(place: Place, number: int | None) -> Json:
    value, shape = stored(place), place.shape
    for _ in range(place.arrays):
        shape = list_of(shape)
    return _guard(_fits(value, shape), value, number)


def _guard(fits: Json, value: Json, number: int | None) -> Json:
    """A pipeline has no way to raise an error but to cause one, and a failed conversion quotes its input."""
    if number is None:
        return {"$expr": fits}
    # `onError` does not cover the refusal to convert binary data.
    printable = choice({"$eq": [{"$type": value}, "binData"]}, None, value)
    text = {"$convert": {"input": printable, "to": "string", "onError": "", "onNull": ""}}
    shown = {"$substrCP": [text, 0, _SHOWN_CHARACTERS]}
    failure = {"$toInt": {"$concat": [f"plait unfit {number} ", {"$type": value}, " ", shown, " plait"]}}
    return {"$expr": choice(fits, True, failure)}


def _fits(value: Json, shape: Shape) -> Json:
    if shape.item is not None:
        items = as_array({"$ifNull": [value, []]})
        return {"$allElementsTrue": [{"$map": {"input": items, "in": _fits("$$this", shape.item)}}]}
    kind = {"$type": value}
    is_null = False if shape.is_required else {"$in": [kind, ["missing", "null"]]}
    return choice({"$in": [kind, [tag.name for tag in sorted(shape.tags)]]}, _is_in_range(value, shape), is_null)


def _is_in_range(value: Json, shape: Shape) -> Json:
    type_ = shape.type
    if type_ == types.DATE:
        return {"$eq": [{"$mod": [{"$toLong": value}, arrays.DAY_MILLISECONDS]}, 0]}
    if type_ == types.UUID:
        # Binary data sorts by its length and its subtype first.
        return _between(value, *(bson.Binary(bytes([byte] * 16), bson.UUID_SUBTYPE) for byte in (0, 255)))
    if type_ == types.DOUBLE:
        is_exact = _between(value, -EXACT_IN_DOUBLE, EXACT_IN_DOUBLE)
        return {"$or": [{"$ne": [{"$type": value}, "long"]}, is_exact]}
    if types.is_integer(type_):
        return choice(_between(value, *types.limits(type_)), {"$eq": [{"$mod": [value, 1]}, 0]}, False)
    if types.is_decimal(type_):
        precision, scale = types.digits(type_)
        low, high, unit = map(bson.Decimal128, (f"-1E{precision - scale}", f"1E{precision - scale}", f"1E-{scale}"))
        is_within = {"$and": [{"$gt": [value, low]}, {"$lt": [value, high]}]}
        return choice(is_within, {"$eq": [{"$mod": [value, unit]}, 0]}, False)
    return True


def _between(value: Json, low: object, high: object) -> Json:
    return {"$and": [{"$gte": [value, low]}, {"$lte": [value, high]}]}
