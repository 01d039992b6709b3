"""SQLite's functions of texts. A text that they would get wrong goes to a function in Python."""

import functools
import re
from collections.abc import Callable

from plait.algebra import letters, like
from plait.algebra.functions.text import TRIMS
from plait.algebra.queries import Call, Ref
from plait.sources.dialect import Dialect, Template, Templates, has_small_bounds, only_if, payload, require
from plait.sources.letter_case import CASES, CaseTest
from plait.sources.sqlite.types import is_bare, stored_of
from plait.sources.sqlite.values import Value

_MAX_PATTERN = 4000
_HAS_NUL = "instr({0}, char(0))"
"""Most of SQLite's functions take a NUL for the end of a text."""
_BEYOND_ASCII = "length({0}) < length(CAST({0} AS BLOB))"


def _or_python(native: str, odd: str = _HAS_NUL) -> Template:
    def printed(dialect: Dialect, call: Call) -> str:
        args = dialect.operands(call)
        return f"CASE WHEN {odd.format(*args)} THEN plait_{call.op}({', '.join(args)}) ELSE {native.format(*args)} END"

    return printed


def _like(dialect: Dialect, call: Call) -> str:
    """GLOB respects case, unlike SQLite's LIKE. It takes the characters U+FFFD to U+FFFF for one and the same."""
    require(len(pattern := payload(call)) <= _MAX_PATTERN and not re.search("[\ufffd-\uffff]", pattern))
    glob = "*".join(like.pieces(pattern, "?", lambda each: f"[{each}]" if each in "*?[" else each))
    return dialect.fill(_or_python("{0} GLOB " + dialect.text(glob).replace("{", "{{").replace("}", "}}")), call)


def hint(dialect: Dialect, test: CaseTest) -> str | None:
    """A weaker condition for an index that ignores case, or else for one on the function. Both know only ASCII."""
    if test.call.op == "like" or not (isinstance(ref := test.text, Ref) and ref.column.storage and is_bare(ref.column)):
        return None
    if not (sought := test.sought(str.isascii)):
        return None
    if stored_of(ref.column).collation == "NOCASE":
        return f"{dialect.stored(ref)} COLLATE NOCASE IN ({', '.join(map(dialect.text, sought))})"
    changed = ", ".join(f"{test.case}({dialect.text(each)})" for each in sought)
    return f"{test.case}({dialect.stored(ref)}) IN ({changed})"


TEMPLATES: Templates = {
    "length": _or_python("length({0})"),
    "strpos": "instr({0}, {1})",
    **{op: _or_python(f"{op}({{0}})", _BEYOND_ASCII) for op in CASES},
    "substring": only_if(has_small_bounds, _or_python("substr({0}, {1}, {2})")),
    "substring_from": only_if(has_small_bounds, _or_python("substr({0}, {1})")),
    "right": only_if(has_small_bounds, _or_python("substr({0}, -{1}, {1})")),
    "split_part": "plait_split_part(CAST({0} AS TEXT), {1}, {2})",
    **{op: f"{op}({{0}}, {{1}})" for op in TRIMS},
    "||": lambda dialect, call: f"({' || '.join(map(dialect.value, call.args))})",
    "replace": "replace({0}, {1}, {2})",
    "like": _like,
}


def _split_part(text: str | None, separator: str, place: int) -> str | None:
    if text is None:
        return None
    parts = text.split(separator)
    return "" if abs(place) > len(parts) else parts[place - (place > 0)]


@functools.lru_cache(maxsize=16)
def _pieces(pattern: str) -> list[re.Pattern[str]]:
    """What stands between the `%` of a LIKE pattern."""
    pieces = like.pieces(pattern, ".", re.escape)
    pieces[0] = r"\A" + pieces[0]
    pieces[-1] += r"\Z"
    return [re.compile(piece, re.DOTALL) for piece in pieces]


def _matches(text: str, pattern: str) -> bool:
    """Takes the first match of each piece in turn. A single regular expression could backtrack for very long."""
    position = 0
    for piece in _pieces(pattern):
        if (found := piece.search(text, position)) is None:
            return False
        position = found.end()
    return True


IN_PYTHON: dict[str, Callable[..., Value]] = {
    "plait_length": len,
    **{f"plait_{op}": functools.partial(letters.changed, op) for op in CASES},
    "plait_substring": lambda text, start, length: text[start - 1 : start - 1 + length],
    "plait_substring_from": lambda text, start: text[start - 1 :],
    "plait_right": lambda text, length: text[max(len(text) - length, 0) :],
    "plait_split_part": _split_part,
    "plait_like": _matches,
}
