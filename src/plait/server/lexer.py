"""Finds the statements, words and parameters in a text, by PostgreSQL's rules for quotes and comments."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from plait.algebra.tables import fold
from plait.server.sqlstate import Refusal

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_QUOTED = rf"""
    (?P<comment>--[^\n\r]*+|/\*)
    |(?P<string>'(?:[^']++|'')*+'|(?<![{_LETTER}0-9$])(?:[eE]'(?:[^'\\]++|''|\\.)*+'
        |(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?P=tag)))
    |(?P<name>"(?:[^"]++|"")*+")
    |(?P<unclosed>(?:['"]|(?<![{_LETTER}0-9$])(?:[eE]'|\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)).*)
    |(?P<parameter>(?<![{_LETTER}0-9$])\$[0-9]++)
"""
_COARSE = re.compile(rf"""(?=[-/'"eE$;])(?:{_QUOTED}|(?P<symbol>;))""", re.VERBOSE | re.DOTALL)
_FINE = re.compile(
    rf"{_QUOTED}|(?P<word>[{_LETTER}][{_LETTER}0-9$]*+)|(?P<number>[-+]?[0-9]++(?:\.[0-9]*+)?)|(?P<symbol>\S)",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|(.))", re.DOTALL)
CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_MOST_PARAMETERS = 65_535


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def value(self) -> str:
        """A word in lower case, and a name or a string without its quotes."""
        text = self.text
        if self.kind not in ("string", "name"):
            return fold(text)
        if text[0] == "$":
            return text[(size := text.index("$", 1) + 1) : -size]
        return _ESCAPE.sub(_unescaped, text[2:-1]) if text[0] in "eE" else text[1:-1].replace(text[0] * 2, text[0])


def tokens(text: str, pattern: re.Pattern[str] = _FINE) -> Iterator[Token]:
    """All but the comments."""
    at = 0
    while found := pattern.search(text, at):
        at = found.end()
        if found.lastgroup != "comment":
            yield Token(str(found.lastgroup), found[0], found.start())
        elif found[0] == "/*":
            at = _comment_end(text, at)


def statements(text: str) -> list[str]:
    """Without their semicolons, and without those that are empty."""
    ends = [each.start for each in tokens(text, _COARSE) if each.kind == "symbol"] if ";" in text else []
    pieces = (text[start + 1 : end] for start, end in zip([-1, *ends], [*ends, len(text)], strict=True))
    return [piece.strip(" \t\r\n") for piece in pieces if next(tokens(piece), None)]


def parameter_count(text: str) -> int:
    return max((number for number, _ in _parameters(text)), default=0)


def with_parameters(text: str, rewrite: Callable[[int], str]) -> str:
    """`rewrite` gives the text that replaces the parameter of that number."""
    pieces, at = [], 0
    for number, token in _parameters(text):
        pieces += [text[at : token.start], rewrite(number)]
        at = token.start + len(token.text)
    return "".join([*pieces, text[at:]])


def _parameters(text: str) -> Iterator[tuple[int, Token]]:
    for each in tokens(text, _COARSE) if "$" in text else ():
        if each.kind == "parameter":
            if len(each.text) > 9 or not 0 < int(each.text[1:]) <= _MOST_PARAMETERS:
                raise Refusal("42P02", f"Parameters are numbered from $1 to ${_MOST_PARAMETERS}.")
            yield int(each.text[1:]), each


def _comment_end(text: str, at: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, at):
        if not (depth := depth + (1 if edge[0] == "/*" else -1)):
            return edge.end()
    raise Refusal("42601", "A comment is not closed.")


def _unescaped(escape: re.Match[str]) -> str:
    octal, short, long, other = escape.groups()
    if octal or short or long:
        return chr(int(octal, 8) if octal else int(short or long, 16))
    return CONTROLS.get(other, other) if other else "'"
