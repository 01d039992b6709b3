"""Functions of texts."""

import math
import re
from collections.abc import Callable

from plait.algebra import types
from plait.algebra.functions.row import (
    TEXT,
    WORD,
    Function,
    Kind,
    at_least,
    text_of,
)
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import BIGINT, VARCHAR


def _like(call: Call) -> Expr | None:
    """The dialects get a pattern in which `!` escapes `%`, `_` and itself."""
    pattern, escape = text_of(call.args[1]), "".join(map(text_of, call.args[2:]))
    tokens = re.findall(f"{re.escape(escape)}?." if escape else ".", pattern, re.DOTALL)
    if len(escape.encode()) > 1 or escape in ("%", "_", *tokens):
        return None
    pattern = "".join(token if token in ("%", "_") else _escaped(token[-1]) for token in tokens)
    like = Call("like", (call.args[0], Literal(pattern, VARCHAR)))
    return Call("not", (like,)) if call.op.startswith("not") else like


def _search(pattern: str) -> Callable[[Call], Expr]:
    return lambda call: Call("like", (call.args[0], Literal(pattern.format(_escaped(text_of(call.args[1]))), VARCHAR)))


def _escaped(text: str) -> str:
    return re.sub("[%_!]", r"!\g<0>", text)


def _left(call: Call) -> Expr:
    return Call("substring", (call.args[0], Literal("1", types.INTEGER), call.args[1]), VARCHAR)


ROWS = (
    Function("length", "length len char_length character_length", [(TEXT,)], BIGINT, extracts=True),
    Function(
        "substring",
        "substring substr",
        [(TEXT, at_least(1), at_least(0))],
        VARCHAR,
        extracts=True,
        distinct=lambda _, inputs: math.sqrt(inputs) + 30,
    ),
    Function("left", "left", [(TEXT, at_least(0))], VARCHAR, rewrite=_left),
    Function("like", "~~", [(TEXT, WORD)], kind=Kind.PREDICATE, rewrite=_like, selectivity=0.1, extracts=True),
    Function("not_like", "!~~", [(TEXT, WORD)], rewrite=_like),
    Function("like_escape", "like_escape", [(TEXT, WORD, WORD)], rewrite=_like),
    Function("not_like_escape", "not_like_escape", [(TEXT, WORD, WORD)], rewrite=_like),
    Function("starts_with", "starts_with prefix ^@", [(TEXT, WORD)], rewrite=_search("{}%")),
    Function("ends_with", "ends_with suffix", [(TEXT, WORD)], rewrite=_search("%{}")),
    Function("contains", "contains", [(TEXT, WORD)], rewrite=_search("%{}%")),
    Function("ilike", "~~*"),
    Function("not_ilike", "!~~*"),
    Function("lower", "lower", result=VARCHAR),
    Function("upper", "upper", result=VARCHAR),
)
