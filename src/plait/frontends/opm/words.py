"""Splits a statement into words. It knows SQL's quotes and comments too, since SQL may surround an OPM query."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_WORD = re.compile(
    r"""
      (?P<blank>     \s+ | --[^\n\r]* )
    | (?P<comment>   /\* )
    | (?P<text>      "(?:[^"]|"")*+" | '(?:[^']|'')*+' )
    | (?P<quoted>    `(?:[^`]|``)++` )
    | (?P<sql>       [eE]'(?:[^'\\]|\\.|'')*+'? | (?P<tag>\$(?:[^\W\d]\w*+)?\$) .*? (?:(?P=tag)|\Z) )
    | (?P<parameter> \?[0-9]*+ | \$\w+ )
    | (?P<number>    (?:[0-9]++(?:\.[0-9]*+)? | (?<![\w`"\]])\.[0-9]++) (?:[eE][-+]?[0-9]++)? (?!\w) )
    | (?P<name>      \w[\w$]*+ )
    | (?P<open>      ["'].* )
    | (?P<sign>      <= | >= | <> | != | == | :: | := | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Word(NamedTuple):
    kind: str
    text: str
    start: int
    key: str
    """A sign, what may be a keyword in upper case, or the `$1` that a `?` stands for. Empty for anything else."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")

    @property
    def value(self) -> str:
        """The word without its quotes."""
        quote = self.text[:1]
        return self.text[1:-1].replace(quote * 2, quote) if self.kind in ("text", "quoted") else self.text


def words_of(text: str) -> list[Word]:
    """Splits a text into words, and adds one of the kind "end". A word beside a dot or a colon is no keyword."""
    words = [*_split(text), Word("end", "", len(text), "")]
    for place, word in enumerate(words[:-1]):
        before, after = words[place - 1], words[place + 1]
        is_joined = (before.text in (".", ":", "!") and before.end == word.start) or (
            after.text in (".", ":") and after.start == word.end
        )
        if word.kind == "sign" or (word.kind == "name" and not is_joined and word.text.isascii()):
            words[place] = word._replace(key=word.text.upper())
    return words


def _split(text: str) -> Iterator[Word]:
    position = 0
    while match := _WORD.match(text, position):
        position = match.end()
        if match.lastgroup == "comment":
            depth = 1
            while depth and (mark := _COMMENT_MARK.search(text, position)):
                depth, position = depth + (1 if mark[0] == "/*" else -1), mark.end()
            if depth:
                yield Word("open", text[match.start() :], match.start(), "")
                return
        elif match.lastgroup != "blank":
            yield Word(str(match.lastgroup), match[0], match.start(), "")
