"""The functions of texts in MySQL and MariaDB. Their arguments are in UTF-8, and compare byte by byte."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from plait.algebra import like, types
from plait.algebra.functions.row import text_of
from plait.algebra.functions.text import TRIMS
from plait.algebra.queries import Call, Expr, Literal, Ref
from plait.sources.dialect import Template, Templates, has_small_bounds, only_if, payload, require, unless
from plait.sources.letter_case import CASES, CaseTest, changes_within
from plait.sources.mysql.settings import SORTED_CHARACTERS
from plait.sources.mysql.types import MySQLType

if TYPE_CHECKING:
    from plait.sources.mysql.dialect import MySQLDialect

_CHARACTER_BYTES = 4
_MOST_REPLACED = 24
_LATIN = "\0-\xb4\xb6-\xde\xe0-\xfe"
_ALPHABETS = f"{_LATIN}\xb5\xff-\u0130\u0132-\u017e\u0386-\u03ce\u0400-\u045f"
CHANGED_ALIKE = re.compile(f"[{_ALPHABETS}\u0131\u017f\u2126\u212a\u212b]")
"""Under utf8mb4_bin, the server changes the case of these as DuckDB does. It does so with others too, or keeps them."""
LUNATE_SIGMA = "\u03f2"
"""The exception: the server makes an ordinary capital sigma of it."""
BLIND_COLLATIONS = {
    r"utf8(mb[34])?_general(_nopad)?_ci": f"[{_ALPHABETS}\u0131\u017f]",
    r"utf8(mb[34])?_(unicode(_520)?(_nopad)?|(0900|uca1400(_nopad)?)_ai)_ci": f"[{_ALPHABETS}\u017f\u212a]",
    r"utf8(mb[34])?_(0900|uca1400(_nopad)?)_as_ci": f"[{_LATIN}\u212a]",
    # The last four cannot occur in these character sets.
    r"(latin1_swedish|latin1_general|ascii_general)_ci": f"[{_LATIN}\u0130\u0131\u017f\u212a]",
}
"""Collations, and letters that each takes for equal to their other case. That of a language may tell cH from ch."""
_LEAST_SCREENED = 3


def most_characters(expr: Expr) -> int:
    """The most characters that a value may have; 0 if it is no text."""
    match expr:
        case _ if expr.type != types.VARCHAR:
            return 0
        case Literal(text):
            return len(text or "")
        case Call("substring" | "right", (text_, *_, Literal(str(length)))):
            return min(int(length), most_characters(text_))
        case Call("||", args):
            return sum(map(most_characters, args))
        case Call("replace", (text_, old, new)):
            return math.ceil(most_characters(text_) * max(most_characters(new) / most_characters(old), 1))
        case Call(op, (text_, *_)) if op in (*TRIMS, "split_part", "case_within"):
            return most_characters(text_)
        case Call(_, args):
            return max(map(most_characters, args), default=0)
        case Ref(_, column) if isinstance(column.storage, MySQLType):
            return column.storage.length
    # A subquery is sent only if its outputs are this short.
    return SORTED_CHARACTERS


# Comparisons without regard to case


def compared(dialect: MySQLDialect, test: CaseTest) -> str:
    """The server searches bytes faster than characters, and only `_` in a pattern can tell the two apart."""
    narrowed = test.narrowed()
    if test.call.op == "like" and "_" not in test.constants[0]:
        changed = _changed_within(dialect, narrowed.args[0])
        exact = f"(CAST({changed} AS BINARY) LIKE {dialect.text(test.constants[0])} ESCAPE '!')"
    else:
        exact = dialect.predicate(narrowed)
    weaker = _hint(dialect, test) or _screen(dialect, test)
    return f"({weaker} AND {exact})" if weaker else exact


def blind_letters(text: Expr) -> re.Pattern[str] | None:
    """For a column with a collation that ignores case, the letters for which that is known to hold."""
    storage = text.column.storage if isinstance(text, Ref) else None
    collation = storage.collation if isinstance(storage, MySQLType) else ""
    return next((re.compile(each) for names, each in BLIND_COLLATIONS.items() if re.fullmatch(names, collation)), None)


def _hint(dialect: MySQLDialect, test: CaseTest) -> str | None:
    """A weaker condition on the bare column, which an ordinary index serves if its collation ignores case."""
    if (blind := blind_letters(test.text)) is None or not dialect.is_indexed(test.call.args[0]):
        return None
    sought = test.sought(lambda letter: bool(blind.match(letter))) or []
    if test.call.op == "like":
        patterns = (Literal(f"{like.escaped(prefix)}%", types.VARCHAR) for prefix in sought)
        searches = [Call("like", (test.text, pattern)) for pattern in patterns]
    else:
        searches = [Call("in", (test.text, *(Literal(each, types.VARCHAR) for each in sought)))] if sought else []
    hints = [hint for each in searches if (hint := dialect.index_hint(each))]
    return f"({' OR '.join(hints)})" if hints and len(hints) == len(searches) else None


def _screen(dialect: MySQLDialect, test: CaseTest) -> str | None:
    """A search of a column's bytes for the plain letters of a pattern, in half the time of the exact condition."""
    storage = test.text.column.storage if isinstance(test.text, Ref) else None
    if test.call.op != "like" or not (isinstance(storage, MySQLType) and storage.collation.startswith("utf8")):
        return None
    has_twin = "ik" if test.case == "lower" else "is"
    word = max(re.split(f"[^a-z0-9 @.-]|[{has_twin}]", test.constants[0], flags=re.ASCII | re.IGNORECASE), key=len)
    if len(word) < _LEAST_SCREENED or storage.type != "text":
        return None
    assert isinstance(test.text, Ref)
    in_bytes = f"CONVERT(CAST({dialect.stored(test.text)} AS BINARY) USING latin1)"
    return f"{in_bytes} LIKE _latin1 '%{word}%' COLLATE latin1_swedish_ci"


def _changed_within(dialect: MySQLDialect, within: Expr) -> str:
    assert isinstance(within, Call)
    case, argument, changes = changes_within(within)
    changes = {letter: result for letter, result in changes.items() if not CHANGED_ALIKE.match(letter)}
    if case == "upper" and "\N{GREEK CAPITAL LETTER SIGMA}" in payload(within):
        changes[LUNATE_SIGMA] = "\N{GREEK CAPITAL LUNATE SIGMA SYMBOL}"
    require(len(changes) <= _MOST_REPLACED and (not changes or _fits_packet(dialect, argument)))
    text = dialect.value(argument)
    for letter, result in changes.items():
        text = f"REPLACE({text}, {dialect.text(letter)}, {dialect.text(result)})"
    return _changed(case, text)


def _is_beyond_ascii(dialect: MySQLDialect, call: Call) -> str:
    text = dialect.value(*call.args)
    return f"LENGTH({text}) > CHAR_LENGTH({dialect.characters(text)})"


def _changed(case: str, text: str) -> str:
    """The collation decides what the function does, and this one is the same in every version."""
    return f"{case.upper()}(CONVERT({text} USING utf8mb4) COLLATE utf8mb4_bin)"


# The other functions


def _on_characters(template: str) -> Template:
    """The template of a function that counts the characters of its text arguments, and not their bytes."""

    def printed(dialect: MySQLDialect, call: Call) -> str:
        args = (
            dialect.characters(dialect.value(it)) if it.type == types.VARCHAR else dialect.value(it) for it in call.args
        )
        return dialect.from_characters(template.format(*args)) if call.type == types.VARCHAR else template.format(*args)

    return printed


def _lengthening(template: Template) -> Template:
    def printed(dialect: MySQLDialect, call: Call) -> str:
        require(_fits_packet(dialect, call))
        return dialect.fill(template, call)

    return printed


def _fits_packet(dialect: MySQLDialect, text: Expr) -> bool:
    """The server gives NULL for a computed text that is longer than `max_allowed_packet`."""
    return most_characters(text) * _CHARACTER_BYTES <= dialect.max_statement_bytes


def _trim(dialect: MySQLDialect, call: Call) -> str:
    """The server removes only one character. A row is odd if another of the characters is then at an end."""
    first, *others = map(dialect.text, dict.fromkeys(payload(call)))
    where, ends = {"trim": ("BOTH", "LEFT RIGHT"), "ltrim": ("LEADING", "LEFT"), "rtrim": ("TRAILING", "RIGHT")}[
        call.op
    ]
    text = f"TRIM({where} {first} FROM {dialect.value(call.args[0])})"
    for end in ends.split() if others else ():
        character = dialect.from_characters(f"{end}({dialect.characters(text)}, 1)")
        dialect.note_odd(f"{character} IN ({', '.join(others)})")
    return text


def _split_part(dialect: MySQLDialect, call: Call) -> str:
    """SUBSTRING_INDEX gives the first parts together, or the last ones. Those nearer that end are then cut off."""
    place, gap = int(payload(call)), len(text_of(call.args[1]))
    if abs(place) == 1:
        template = "SUBSTRING_INDEX({0}, {1}, {2})"
    elif place > 0:
        start = f"CHAR_LENGTH(SUBSTRING_INDEX({{0}}, {{1}}, {place - 1})) + {gap + 1}"
        template = f"SUBSTRING(SUBSTRING_INDEX({{0}}, {{1}}, {place}), {start})"
    else:
        parts, nearer = (f"SUBSTRING_INDEX({{0}}, {{1}}, {count})" for count in (place, place + 1))
        template = f"IF(LENGTH({parts}) > LENGTH({nearer}), SUBSTRING_INDEX({parts}, {{1}}, 1), LEFT({{0}}, 0))"
    return dialect.fill(_on_characters(template), call)


TEMPLATES: Templates = {
    "length": _on_characters("char_length({0})"),
    "strpos": _on_characters("LOCATE({1}, {0})"),
    **dict.fromkeys(
        CASES,
        unless(
            _is_beyond_ascii,
            lambda dialect, call: dialect.bytewise(_changed(call.op, dialect.value(*call.args))),
        ),
    ),
    "case_within": lambda dialect, call: dialect.bytewise(_changed_within(dialect, call)),
    "substring": only_if(has_small_bounds, _on_characters("substring({0}, {1}, {2})")),
    "substring_from": only_if(has_small_bounds, _on_characters("substring({0}, {1})")),
    "right": only_if(has_small_bounds, _on_characters("RIGHT({0}, {1})")),
    "split_part": _split_part,
    **dict.fromkeys(TRIMS, _trim),
    "||": _lengthening("CONCAT({0}, {rest})"),
    "replace": _lengthening("REPLACE({0}, {1}, {2})"),
}
