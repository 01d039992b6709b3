"""Restates a condition on a cast as one on its operand, which an index can serve."""

import re
from collections.abc import Sequence

from plait.algebra import types
from plait.algebra.functions.casts import is_lossless
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal
from plait.planner.analyze.constants import Constants, is_date
from plait.sql import syntax
from plait.sql.binder import result_type
from plait.sql.nodes import Cast

_SYNONYMS = {
    **{name: name for name in (types.BOOLEAN, types.INTEGER, types.BIGINT, types.DOUBLE, types.DATE, types.UUID)},
    **dict.fromkeys(("VARCHAR", "TEXT"), types.VARCHAR),
    **dict.fromkeys(("TIMESTAMP", "DATETIME"), types.TIMESTAMP),
    "TIMESTAMPTZ": types.TIMESTAMPTZ,
    "INT": types.INTEGER,
}
"""The commonest names of types. DuckDB is asked about the others."""
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,38}")
_LEAST_UUID = "00000000-0000-0000-0000-000000000000"


def target_of(cast: Cast) -> str | None:
    if cast.simple_type in _SYNONYMS and len(cast.type.path) == 1:
        return _SYNONYMS[cast.simple_type]
    (text,) = syntax.show_expressions([Cast(syntax.expression("NULL"), cast.type)])
    return result_type(text.replace("{", "{{").replace("}", "}}"), ())


def without_casts(condition: Expr, constants: Constants) -> Expr:
    """A cast that keeps different values apart can be undone on the other side of a comparison."""
    match condition:
        case Call("and" | "not" as op, args):
            return Call(op, tuple(without_casts(each, constants) for each in args))
        case Call("=" | "<>" | "in" | "like" as op, (Call("try_cast", (value,), types.VARCHAR), *texts)) if (
            types.is_integer(value.type) or value.type in (types.UUID, types.DATE)
        ) and all(isinstance(each, Literal) for each in texts):
            return constants.derived(_inverted, op, value, tuple(texts)) or condition
        case Call("=" | "<>" as op, (Call("try_cast", (left,), types.VARCHAR), Call("try_cast", (right,), _))) if (
            left.type == right.type == types.UUID or (types.is_integer(left.type) and left.type == right.type)
        ):
            return Call(op, (left, right))
        case Call(op, args) if op in COMPARISONS or op in ("in", "not_distinct"):
            bare = tuple(map(_unwidened, args))
            return Call(op, bare) if bare != args and types.are_comparable(*{it.type for it in bare}) else condition
    return condition


def _unwidened(expr: Expr) -> Expr:
    match expr:
        case Call("try_cast", (value,), type_) if is_lossless(value.type, type_):
            return value
    return expr


def _inverted(op: str, value: Expr, literals: Sequence[Literal]) -> Expr | None:
    """Each value has one text, so any other spelling equals no value."""
    texts = [each.text for each in literals if each.text is not None]
    if len(texts) < len(literals) or (value.type == types.DATE and not all(map(is_date, texts))):
        return None
    if op == "like":
        return _with_prefix(value, texts[0]) if value.type == types.UUID else None
    if values := [Literal(text, value.type) for text in texts if _is_text_of(text, value.type)]:
        return Call(op, (value, *values))
    some = Literal(_LEAST_UUID if value.type == types.UUID else "0", value.type)
    never = Call("and", (Call("<", (value, some)), Call(">", (value, some))))
    return Call("not", (never,)) if op == "<>" else never


def _with_prefix(uuid: Expr, pattern: str) -> Expr | None:
    """UUIDs sort as their texts do."""
    prefix = pattern.removesuffix("%")
    low, high = (prefix + _LEAST_UUID.replace("0", digit)[len(prefix) :] for digit in "0f")
    if prefix == pattern or not _is_text_of(low, types.UUID):
        return None
    return Call("and", (Call(">=", (uuid, Literal(low, types.UUID))), Call("<=", (uuid, Literal(high, types.UUID)))))


def _is_text_of(text: str, type_: str) -> bool:
    if type_ == types.UUID:
        return types.UUID_TEXT.fullmatch(text) is not None
    if type_ == types.DATE:
        return is_date(text)
    least, most = types.limits(type_)
    return _INTEGER.fullmatch(text) is not None and least <= int(text) <= most
