"""The functions of a text and of constants, as aggregation expressions. Each gets a text that is not NULL."""

from collections.abc import Callable, Mapping
from typing import Any

from plait.algebra.functions.row import text_of
from plait.algebra.functions.text import TRIMS
from plait.algebra.queries import Call
from plait.sources.dialect import has_small_bounds, payload, require
from plait.sources.mongodb import patterns

Json = Any
_MOST_TRIMMED_BYTES = 4096
"""The server refuses a longer list of characters to trim."""


def matches(text: Json, regex: str) -> Json:
    return {"$regexMatch": {"input": text, "regex": {"$literal": regex}, "options": "s"}}


def _constants(call: Call) -> list[Json]:
    return [{"$literal": text_of(each)} for each in call.args[1:]]


def _piece(text: Json, call: Call) -> Json:
    require(has_small_bounds(call))
    first, *length = (int(text_of(each)) for each in call.args[1:])
    if call.op == "right":
        return {"$substrCP": [text, {"$max": [{"$subtract": [{"$strLenCP": text}, first]}, 0]}, first]}
    return {"$substrCP": [text, first - 1, length[0] if length else {"$strLenCP": text}]}


def _split_part(text: Json, call: Call) -> Json:
    place = int(payload(call))
    return {"$ifNull": [{"$arrayElemAt": [{"$split": [text, _constants(call)[0]]}, place - (place > 0)]}, ""]}


def _trim(text: Json, call: Call) -> Json:
    require(len(payload(call).encode()) <= _MOST_TRIMMED_BYTES)
    return {f"${call.op}": {"input": text, "chars": _constants(call)[0]}}


def _replace(text: Json, call: Call) -> Json:
    old, new = _constants(call)
    return {"$replaceAll": {"input": text, "find": old, "replacement": new}}


FUNCTIONS: Mapping[str, Callable[[Json, Call], Json]] = {
    "length": lambda text, _: {"$strLenCP": text},
    **dict.fromkeys(("substring", "substring_from", "right"), _piece),
    "split_part": _split_part,
    **dict.fromkeys(TRIMS, _trim),
    "replace": _replace,
    "like": lambda text, call: matches(text, patterns.regex(payload(call))),
}
