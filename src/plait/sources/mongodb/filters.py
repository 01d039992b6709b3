"""Conditions in the language of `$match`, which indexes can serve. Any other condition becomes an `$expr`."""

import math
import re

import bson

from plait.algebra import types
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal
from plait.sources.dialect import payload
from plait.sources.letter_case import CaseTest, case_test
from plait.sources.mongodb import expressions, patterns
from plait.sources.mongodb.expressions import OPERATORS, Expressions, Json
from plait.sources.mongodb.shapes import Shape, is_many, place_of

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_OBJECT_ID = re.compile("[0-9a-f]{24}")


def matching(condition: Expr, truth: bool = True) -> Json:
    """A filter for the documents where the condition is `truth`. Those where it is NULL match in neither case."""
    if isinstance(condition, Call):
        condition = expressions.in_milliseconds(condition)
    match condition:
        case Call("not", (inner,)):
            return matching(inner, not truth)
        case Call("and" | "or" as op, args):
            return {"$and" if (op == "and") == truth else "$or": [matching(each, truth) for each in args]}
        case _ if place_of(condition):
            return matching(Call("=", (condition, Literal("true", types.BOOLEAN))), truth)
        case _ if (test := case_test(condition)) and (found := _in_case(test, truth)):
            return found
        case Call(_, (field, *rest)) if all(isinstance(each, Literal) for each in rest):
            place = place_of(field)
            if place and place.path and expressions.is_computable(place):
                # A filter on a path holds if any element meets it.
                shape = place.shape.item if place.shape.item and is_many(field) else place.shape
                if found := _on_field(place.path, shape, condition, truth):
                    return found
    return _as_expression(condition, truth)


def _as_expression(condition: Expr, truth: bool) -> Json:
    return {"$expr": {"$eq": [Expressions().value(condition), truth]}}


def _in_case(test: CaseTest, truth: bool) -> Json | None:
    """The server tests a regular expression on the keys of an index, and reads only the documents that match."""
    place = place_of(test.text)
    if (
        not (truth and test.is_match and place and place.path and expressions.is_computable(place))
        or place.shape.is_object_id
    ):
        return None
    if is_many(test.text) or any(patterns.steps(pattern)[1:] for pattern in test.patterns):
        return None
    return {place.path: {"$regex": patterns.in_case(test), "$options": "s"}}


def _on_field(path: str, shape: Shape, call: Call, truth: bool) -> Json | None:
    op = call.op
    if shape.item is not None:
        if op == "list_contains" and truth:
            return {path: {"$in": _as_stored(expressions.listed(call), shape.item)}}
        return None
    if op == "is_null":
        return {path: {"$eq" if truth else "$ne": None}}
    if op == "like" and not shape.is_object_id:
        first, *more = patterns.steps(payload(call))
        regex, whole = {"$regex": first, "$options": "s"}, _as_expression(call, truth)
        found: Json = {path: regex if truth else {"$not": regex, "$ne": None}}
        # PCRE gives up on a gap of millions of characters. A filter takes that for a mismatch; an expression fails.
        return {"$and" if truth else "$or": [found, whole]} if more else found
    if op not in COMPARISONS and op not in ("in", "in_integers"):
        return None
    values = expressions.listed(call)
    if op != "in_integers" and None in values:
        return None
    values = _as_stored(values, shape)
    if op not in _OPPOSITES:
        if truth == (op == "<>"):
            return {path: {"$nin": [*values, None]}}
        return {path: {"$eq": values[0]} if len(values) == 1 else {"$in": values}}
    if (shape.is_object_id and isinstance(values[0], str)) or (isinstance(values[0], float) and math.isnan(values[0])):
        return None
    op = op if truth else _OPPOSITES[op]
    found = {path: {OPERATORS[op]: values[0]}}
    return {"$or": [found, {path: math.nan}]} if shape.type == types.DOUBLE and ">" in op else found


def _as_stored(values: list[object], shape: Shape) -> list[object]:
    """A text that is no ObjectId is still sought, so that a guard sees any document which holds it."""
    if not shape.is_object_id:
        return values
    return [bson.ObjectId(text) if _OBJECT_ID.fullmatch(text) else text for text in map(str, values)]
