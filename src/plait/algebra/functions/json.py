"""Functions of JSON.

Those that follow a path take a document, which is JSON or a text, and then one literal for each step. A text is the
key of an object, and an integer the index of an array.
"""

import math
import re
from dataclasses import replace

from plait.algebra import types
from plait.algebra.functions.row import Function, Kind, text_of
from plait.algebra.queries import Call, Literal
from plait.algebra.types import VARCHAR

JSON = "JSON"
WHOLE = "!"
"""Begins a `json_piece` that is the whole document, because the source could not be trusted to follow the path."""
Steps = list[str | int]

PATH_OPS = ("json", "json_text", "json_lacks", "json_piece")
"""The operators that the planner gives a path."""

_KEY = r"[\w .:@+-]+"
_STEP = re.compile(rf'\.([\w-]+)|\."({_KEY})"|\[(\d{{1,9}})\]')
_MAY_BE_RESPELLED = re.compile(r"[\[{].*|-?0|-?\d+[.eE][-+.eE\d]+", re.DOTALL)


def parsed_path(path: Literal) -> tuple[Literal, ...] | None:
    """The steps of a path. None for the rarer forms: wildcards, pointers, negative indexes and keys with escapes."""
    text = path.text or ""
    if types.is_integer(path.type):
        return (Literal(text, types.INTEGER),) if re.fullmatch(r"\d{1,9}", text) else None
    if not text.startswith("$"):
        return (Literal(text, VARCHAR),) if re.fullmatch(_KEY, text) else None
    if _STEP.sub("", text) != "$":
        return None
    found = _STEP.findall(text)
    return tuple(Literal(at, types.INTEGER) if at else Literal(bare or quoted, VARCHAR) for bare, quoted, at in found)


def steps_of(call: Call) -> Steps:
    return [text_of(step) if step.type == VARCHAR else int(text_of(step)) for step in call.args[1:]]


def path_of(steps: Steps) -> str:
    """The steps in the `$.key[0]` form, which DuckDB, MySQL and SQLite share."""
    keys = (
        step if isinstance(step, int) or re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII) else f'"{step}"'
        for step in steps
    )
    return "$" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)


def in_own_spelling(call: Call) -> Call:
    """The call with `json_spelled` in the place of `json_text`, if its result cannot depend on the difference.

    DuckDB respells only arrays, objects, -0, and numbers with a point or an exponent, and each stays one of its kind.
    """
    if not (call.args and type(first := call.args[0]) is Call and first.op == "json_text"):
        return call
    if not all(isinstance(each, Literal) for each in call.args[1:]):
        return call
    rest = call.args[1:]
    if call.op in ("=", "<>", "not_distinct", "in"):
        is_blind = not any(_MAY_BE_RESPELLED.fullmatch(text_of(each)) for each in rest)
    elif call.op == "like":
        is_blind = re.match(r"[^-\d\[{%_!]", text_of(rest[0])) is not None
    else:
        is_blind = call.op in ("is_null", "count") or (call.op in ("cast", "try_cast") and types.is_integer(call.type))
    return replace(call, args=(replace(first, op="json_spelled"), *rest)) if is_blind else call


def parses_text(call: Call) -> bool:
    """Whether it follows a path in a text, which fails if that is no JSON."""
    return call.op in PATH_OPS and call.op != "json_piece" and call.args[0].type == VARCHAR


def _few(call: Call, inputs: float) -> float:
    return math.sqrt(inputs) + 30


ROWS = (
    Function("json", "json_extract json_extract_path", result=JSON, extracts=True, distinct=_few),
    Function(
        "json_text", "->> json_extract_string json_extract_path_text", result=VARCHAR, extracts=True, distinct=_few
    ),
    # As `json_text`, but with numbers, arrays and objects as the source spells them. Only a dialect makes this call.
    Function("json_spelled", result=VARCHAR),
    # The value as JSON in any spelling, or else WHOLE and the document. Plait computes `json` or `json_text` from it.
    Function("json_piece", result=VARCHAR, extracts=True, distinct=_few),
    # `json` IS NULL.
    Function("json_lacks", kind=Kind.PREDICATE, is_strict=False, extracts=True),
    # The cast of a `json` to a number or a boolean.
    Function("json_cast", result=None, may_fail=True),
    # The cast of JSON to text.
    Function("json_document", result=VARCHAR),
)
