"""Functions of texts."""

import math
import re
from collections.abc import Callable

from plait.algebra import letters, like, types
from plait.algebra.functions import regexes
from plait.algebra.functions.row import (
    TEXT,
    WORD,
    Function,
    Kind,
    at_least,
    is_integer,
    literal,
    text_of,
)
from plait.algebra.queries import Call, Expr, Literal, combine
from plait.algebra.types import BIGINT, VARCHAR

SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
"""What DuckDB trims unless it is given other characters."""
TRIMS = ("trim", "ltrim", "rtrim")
JOINING = ("||", "concat", "concat_ws")
"""Beside a text, these cast their other arguments to text."""
_MOST_JOINED = 16
_EMPTY = Literal("", VARCHAR)


def _is_like(text: Expr, pattern: str) -> Call:
    return Call("like", (text, Literal(pattern, VARCHAR)))


def _like(call: Call) -> Expr | None:
    """The dialects get a pattern in which `!` escapes `%`, `_` and itself. ILIKE is LIKE on the lower cases."""
    text, pattern, escape = call.args[0], text_of(call.args[1]), "".join(map(text_of, call.args[2:]))
    if "ilike" in call.op:
        # What DuckDB makes of these characters in a pattern depends on whether the column holds only ASCII.
        if escape.isalpha() or not {"\0", *letters.INTO_ASCII["lower"]}.isdisjoint(pattern):
            return None
        text, pattern = Call("lower", (text,), VARCHAR), letters.changed("lower", pattern)
    tokens = re.findall(f"{re.escape(escape)}?." if escape else ".", pattern, re.DOTALL)
    if len(escape.encode()) > 1 or escape in ("%", "_", *tokens):
        return None
    is_like = _is_like(text, "".join(token if token in ("%", "_") else like.escaped(token[-1]) for token in tokens))
    return Call("not", (is_like,)) if call.op.startswith("not") else is_like


def _search(pattern: str) -> Callable[[Call], Expr]:
    return lambda call: _is_like(call.args[0], pattern.format(like.escaped(text_of(call.args[1]))))


def _regex(call: Call) -> Expr:
    """Adds LIKE conditions that follow from the match, for the sources that cannot test the expression itself."""
    text, regex, options = call.args[0], text_of(call.args[1]), "".join(map(text_of, call.args[2:]))
    if (cover := regexes.cover(regex, options, is_whole=call.op == "regexp_full_match")) is None:
        return call
    tested = Call("lower", (text,), VARCHAR) if cover.of_lower_case else text
    is_like = combine("or", [_is_like(tested, pattern) for pattern in cover.patterns])
    return is_like if cover.is_exact else Call("and", (is_like, call))


def _left(call: Call) -> Expr:
    return Call("substring", (call.args[0], Literal("1", types.INTEGER), call.args[1]), VARCHAR)


def _trim(call: Call) -> Expr | None:
    """The dialects always get the characters to remove."""
    characters = text_of(call.args[1]) if call.args[1:] else SPACES
    return Call(call.op, (call.args[0], Literal(characters, VARCHAR)), VARCHAR) if characters else None


def _joined(*texts: Expr) -> Expr:
    """The dialects get a chain of `||` as one call."""
    parts = [part for it in texts for part in (it.args if isinstance(it, Call) and it.op == "||" else (it,))]
    return Call("||", tuple(parts), VARCHAR) if parts[1:] else parts[0]


def _or_empty(text: Expr) -> Expr:
    return text if WORD(text) else Call("coalesce", (text, _EMPTY), VARCHAR)


def _concat_ws(call: Call) -> Expr:
    """Puts the separator before each text that is not NULL, and cuts the first one off."""
    separator, *texts = call.args
    whole = _joined(*(_or_empty(_joined(separator, text)) for text in texts))
    return Call("substring_from", (whole, Literal(str(len(text_of(separator)) + 1), types.INTEGER)), VARCHAR)


def _split_part(call: Call) -> Expr | None:
    """A longer separator may overlap itself, and then a search from the end finds other parts."""
    separator, place = text_of(call.args[1]), int(text_of(call.args[2]))
    return call if separator and 0 < abs(place) < 2**30 and (place > 0 or len(separator) == 1) else None


def _fewer(call: Call, inputs: float) -> float:
    """A piece of a text has fewer distinct values than the whole."""
    return math.sqrt(inputs) + 30


_REGEX = [(TEXT, WORD), (TEXT, WORD, lambda options: WORD(options) and not text_of(options).strip("ics"))]
ROWS = (
    Function("length", "length len char_length character_length", [(TEXT,)], BIGINT, extracts=True),
    Function("strpos", "strpos instr position", [(TEXT, TEXT)], BIGINT, extracts=True, distinct=lambda *_: 30),
    Function("lower", "lower lcase", [(TEXT,)], VARCHAR, copies=4),
    Function("upper", "upper ucase", [(TEXT,)], VARCHAR, copies=4),
    # A call of `lower` or `upper`, then a literal. Only a dialect makes this call, to compare the result with texts
    # that consist of the literal's characters. Its other characters may have any case.
    Function("case_within", result=VARCHAR),
    # Pieces.
    Function(
        "substring", "substring substr", [(TEXT, at_least(1), at_least(0))], VARCHAR, extracts=True, distinct=_fewer
    ),
    Function("substring_from", "substring substr", [(TEXT, at_least(1))], VARCHAR),
    Function("left", "left", [(TEXT, at_least(0))], VARCHAR, rewrite=_left),
    Function("right", "right", [(TEXT, at_least(0))], VARCHAR, extracts=True, distinct=_fewer, copies=4),
    Function(
        "split_part",
        "split_part",
        [(TEXT, WORD, literal(is_integer))],
        VARCHAR,
        rewrite=_split_part,
        copies=2,
        extracts=True,
        distinct=_fewer,
    ),
    *(Function(op, op, [(TEXT,), (TEXT, WORD)], VARCHAR, rewrite=_trim) for op in TRIMS),
    # Longer texts.
    Function("||", "||", [(TEXT, TEXT)], VARCHAR, rewrite=lambda call: _joined(*call.args)),
    Function(
        "concat",
        "concat",
        [(TEXT,) * count for count in range(1, _MOST_JOINED)],
        VARCHAR,
        rewrite=lambda call: _joined(*map(_or_empty, call.args)),
        is_strict=False,
    ),
    Function(
        "concat_ws",
        "concat_ws",
        [(WORD, *(TEXT,) * count) for count in range(1, _MOST_JOINED)],
        VARCHAR,
        rewrite=_concat_ws,
        is_strict=False,
    ),
    Function(
        "replace",
        "replace",
        [(TEXT, WORD, WORD)],
        VARCHAR,
        rewrite=lambda call: call if text_of(call.args[1]) else None,
    ),
    # Patterns.
    Function("like", "~~", [(TEXT, WORD)], kind=Kind.PREDICATE, rewrite=_like, selectivity=0.1, extracts=True),
    Function("not_like", "!~~", [(TEXT, WORD)], rewrite=_like),
    Function("ilike", "~~*", [(TEXT, WORD)], rewrite=_like),
    Function("not_ilike", "!~~*", [(TEXT, WORD)], rewrite=_like),
    *(
        Function(op, op, [(TEXT, WORD, WORD)], rewrite=_like)
        for op in ("like_escape", "not_like_escape", "ilike_escape", "not_ilike_escape")
    ),
    Function("starts_with", "starts_with prefix ^@", [(TEXT, WORD)], rewrite=_search("{}%")),
    Function("ends_with", "ends_with suffix", [(TEXT, WORD)], rewrite=_search("%{}")),
    Function("contains", "contains", [(TEXT, WORD)], rewrite=_search("%{}%")),
    *(Function(op, op, _REGEX, kind=Kind.PREDICATE, rewrite=_regex) for op in ("regexp_matches", "regexp_full_match")),
)
