"""The templates of the JSON functions, made from a dialect's way to follow a path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from plait.algebra import types
from plait.algebra.functions.json import WHOLE, Steps, steps_of
from plait.algebra.queries import Call, Expr
from plait.sources.dialect import Dialect, Templates, require

PLAIN_NUMBER = "^(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]{0,8})[.]([0-9]{0,5}[1-9]|0))$"
"""Numbers that DuckDB prints as they are written. A fraction passes through a DOUBLE, which keeps 15 digits."""


@dataclass(frozen=True)
class Extraction:
    """The SQL for what a path leads to in a document."""

    document: str
    """The whole document as a text."""
    piece: str
    """The value as a text of JSON, or NULL if there is none."""
    text: str
    """As `piece`, but a string is unquoted and JSON's null is NULL."""
    is_respelled: str
    """Whether DuckDB might print the value otherwise than `text` does."""
    is_misread: str | None = None
    """Whether the source might find another value than DuckDB, or fail. Only a document that is kept as text can
    repeat a key, spell one with escapes, or be malformed."""


def json_templates(
    extraction: Callable[[Any, Expr, Steps], Extraction],
    finished: Callable[[Any, str], str] = lambda _, text: text,
    concatenation: str = "{} || {}",
) -> Templates:
    """`extraction` raises `Inexact` for a document that it cannot read. `finished` makes a text compare bytewise."""

    def followed(dialect: Dialect, call: Call) -> Extraction:
        found = extraction(dialect, call.args[0], steps_of(call))
        if found.is_misread:
            dialect.note_odd(found.is_misread)
        return found

    def text(dialect: Dialect, call: Call) -> str:
        found = followed(dialect, call)
        dialect.note_odd(found.is_respelled)
        return finished(dialect, found.text)

    def piece(dialect: Dialect, call: Call) -> str:
        found = extraction(dialect, call.args[0], steps_of(call))
        if found.is_misread is None:
            return finished(dialect, found.piece)
        whole = concatenation.format(f"'{WHOLE}'", found.document)
        return finished(dialect, f"CASE WHEN {found.is_misread} THEN {whole} ELSE {found.piece} END")

    def cast(dialect: Dialect, call: Call) -> str:
        """Where a source casts a number's or a boolean's text, DuckDB's cast of that value agrees with it."""
        (value,) = call.args
        require(isinstance(value, Call) and value.op == "json" and not types.is_decimal(call.type))
        assert isinstance(value, Call)
        dialect.note_odd(f"""{followed(dialect, value).piece} LIKE '"%'""")
        return dialect.call(Call("cast", (replace(value, op="json_text", type=types.VARCHAR),), call.type))

    return {
        "json_text": text,
        "json_spelled": lambda dialect, call: finished(dialect, followed(dialect, call).text),
        "json_piece": piece,
        "json_lacks": lambda dialect, call: f"({followed(dialect, call).piece} IS NULL)",
        "json_cast": cast,
        "json_document": lambda dialect, call: finished(dialect, extraction(dialect, call.args[0], []).document),
    }


def repeats_key(document: str, steps: Steps) -> list[str]:
    """Conditions, one of which holds if an object on the path has its key twice. The keys need no escapes."""
    return [f"""{document} LIKE '%"{key}"%"{key}"%'""" for key in dict.fromkeys(steps) if isinstance(key, str)]
