"""The casts that MongoDB computes as DuckDB does. A pipeline gets each as a function of a value that is not NULL."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import bson

from plait.algebra import types
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal
from plait.algebra.types import Family
from plait.sources.casts import BOOLEAN_TEXTS, TRUE_TEXTS, plain_text
from plait.sources.dialect import require

Body = Callable[[Any], Any]

UUID_TEXT = "uuid_text"
"""The operator for a text that is cast to a UUID, and back."""
DECIMAL_DIGITS = 34
_MOMENT = "%Y-%m-%d %H:%M:%S.%L"
_LAST_MOMENT = datetime.datetime(9999, 12, 31, 23, 59, 59, 999000)


def with_uuids_as_text(expr: Expr) -> Expr:
    """Old servers cannot make a UUID from a text. Its text in lower case compares in the same way."""
    match expr:
        case Call(op, (Call("cast" | "try_cast", (text,), types.UUID), *rest)) if op in COMPARISONS or op == "in":
            literals = [Literal(each.text, types.VARCHAR) for each in rest if isinstance(each, Literal)]
            if len(literals) == len(rest):
                return Call(op, (Call(UUID_TEXT, (text,), types.VARCHAR), *literals))
    return expr


def is_odd_text(target: str) -> Body:
    if target == types.BOOLEAN:
        return lambda text: {"$not": [{"$in": [text, [*BOOLEAN_TEXTS]]}]}
    # BSON has no microseconds, and `$` would also match before a line break at the end.
    pattern = plain_text(target).removesuffix("$") + r"\z"
    pattern = pattern if types.is_decimal(target) else pattern.replace("[.][0-9]{1,6}", "[.][0-9]{1,3}")
    return lambda text: {"$not": [{"$regexMatch": {"input": text, "regex": pattern}}]}


def from_text(target: str) -> Body:
    match types.family(target):
        case Family.BOOLEAN:
            return lambda text: {"$in": [text, [*TRUE_TEXTS]]}
        case Family.UUID:
            return lambda text: {"$toLower": text}
        case Family.DATE:
            return lambda text: {"$toDate": {"$substrBytes": [text, 0, 10]}}
        case Family.TIMESTAMP | Family.TIMESTAMPTZ:
            return lambda text: {"$toDate": text}
    return _as_number(target)


def is_odd_moment(moment: Any) -> Any:
    return {"$or": [{"$lt": [moment, datetime.datetime.min]}, {"$gt": [moment, _LAST_MOMENT]}]}


def as_text(source: str) -> Body:
    if source == types.DATE:
        return lambda day: {"$dateToString": {"date": day, "format": "%Y-%m-%d"}}
    if source == types.TIMESTAMP:
        return lambda moment: _trimmed(_trimmed({"$dateToString": {"date": moment, "format": _MOMENT}}, "0"), ".")
    require(source == types.BOOLEAN or types.is_integer(source))
    return lambda value: {"$toString": value if source == types.BOOLEAN else {"$toLong": value}}


def between_numbers(source: str, target: str) -> Body:
    """`$round` takes a half to the even number, as DuckDB does only for a double."""
    convert = _as_number(target)
    if source == types.DOUBLE:
        return lambda number: convert({"$round": [number, 0]})
    if source == types.BOOLEAN or target == types.DOUBLE:
        return convert
    if types.is_integer(source):
        return lambda number: convert({"$toLong": number})
    (precision, places), scale = types.digits(source), types.digits(target)[1]
    require(precision + max(scale - places, 0) < DECIMAL_DIGITS and scale < 20)
    up, down = (bson.Decimal128(Decimal(sign * 5).scaleb(-scale - 1)) for sign in (1, -1))
    return lambda number: convert({"$trunc": [{"$add": [number, {"$cond": [{"$lt": [number, 0]}, down, up]}]}, scale]})


def _as_number(target: str) -> Body:
    if target == types.DOUBLE:
        return lambda value: {"$toDouble": value}
    require(types.digits(target)[0] <= (DECIMAL_DIGITS if types.is_decimal(target) else 19))
    return lambda value: {"$toDecimal" if types.is_decimal(target) else "$toLong": value}


def _trimmed(text: Any, character: str) -> Any:
    return {"$rtrim": {"input": text, "chars": character}}
