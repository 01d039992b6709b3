"""Finds LIKE patterns that cover a regular expression in DuckDB's syntax, which is RE2's."""

import re
from typing import NamedTuple

from plait.algebra import like

_COUNT = "(?:0|[1-9][0-9]{0,3})"
_TOKEN = re.compile(
    rf"""
      (?P<open> \( (?: \?: | \?P?<\w+> | (?!\?) ) )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<optional> (?: [*?] | \{{0 (?:,{_COUNT}?)? \}} ) \?? )
    | (?P<repeated> (?: \+ | \{{{_COUNT} (?:,{_COUNT}?)? \}} ) \?? )
    | (?P<start> \^ | \\A )
    | (?P<end> \$ | \\z )
    | (?P<boundary> \\[bB] )
    | (?P<one> \. | \\[dDsSwW] | \[ \^?+ \]?+ (?: \[:\^?\w+:\] | \\. | (?!-\[) [^\]\\] )*+ \] )
    | (?P<plain> \\[ -/:-@\[-`{{-~] | [^\\\[({{] )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_START, _END = "start", "end"
_MOST_PATTERNS, _MOST_CHARACTERS = 16, 1000

_Choices = list[tuple[str, ...]]
"""Alternatives. Each is made of anchors, and of pieces of a LIKE pattern."""


class Cover(NamedTuple):
    patterns: list[str]
    """A text that the expression matches is like one of these."""
    of_lower_case: bool
    """Whether they describe the text's lower case."""
    is_exact: bool
    """Whether they match no other text."""


def cover(regex: str, options: str, *, is_whole: bool) -> Cover | None:
    """None if the expression has syntax that is not known here, or tells nothing.

    `options` are among `i`, `c` and `s`. `is_whole` anchors the expression at both ends.
    """
    ignores_case, regex = "i" in options or regex.startswith("(?i)"), regex.removeprefix("(?i)")
    tokens = [(match.lastgroup or "", match[0]) for match in _TOKEN.finditer(regex[: _MOST_CHARACTERS + 1])]
    if len(regex) > _MOST_CHARACTERS or (choices := _parsed(tokens, ignores_case)) is None:
        return None
    is_exact = not ignores_case and all(kind in ("open", "close", "bar", "start", "end", "plain") for kind, _ in tokens)
    patterns = []
    for pieces in choices:
        starts, ends = pieces[:1] == (_START,), pieces[-1:] == (_END,)
        inner = pieces[starts : len(pieces) - ends]
        is_exact &= not {_START, _END, "%"} & set(inner)
        padded = ["%"] * (not (starts or is_whole)) + [*inner] + ["%"] * (not (ends or is_whole))
        kept = [piece for piece in padded if piece not in (_START, _END)]
        patterns.append("".join(piece for at, piece in enumerate(kept) if kept[at : at + 2] != ["%", "%"]))
    tells_something = all(pattern.strip("%_") for pattern in patterns)
    return Cover([*dict.fromkeys(patterns)], ignores_case, is_exact) if is_exact or tells_something else None


def _parsed(tokens: list[tuple[str, str]], ignores_case: bool) -> _Choices | None:
    groups: list[list[list[_Choices]]] = [[[]]]
    """For each group that is open, its branches so far. A branch is a list of atoms."""
    for kind, text in tokens:
        branch = groups[-1][-1]
        match kind:
            case "open":
                groups.append([[]])
            case "close" if groups[1:]:
                closed = _expanded(groups.pop())
                groups[-1][-1].append(closed)
            case "bar":
                groups[-1].append([])
            case "optional" if branch:
                branch[-1] = [("%",)]
            case "repeated" if branch:
                branch[-1] = [(*pieces, "%") for pieces in branch[-1]]
            case "start" | "end":
                branch.append([(_START if kind == "start" else _END,)])
            case "boundary":
                branch.append([()])
            case "one":
                branch.append([("_",)])
            case "plain":
                branch.append([(_lower_case(text[-1]) if ignores_case else like.escaped(text[-1]),)])
            case _:
                return None
    return None if groups[1:] else _expanded(groups[0])


def _expanded(branches: list[list[_Choices]]) -> _Choices:
    """Where there would be too many alternatives, any text stands in for some of them."""
    found: _Choices = []
    for atoms in branches:
        choices: _Choices = [()]
        for atom in atoms:
            endings = atom if len(choices) * len(atom) <= _MOST_PATTERNS else [("%",)]
            choices = [(*pieces, *ending) for pieces in choices for ending in endings]
        found += choices
    return found if len(found) <= _MOST_PATTERNS else [("%",)]


def _lower_case(character: str) -> str:
    """RE2 also takes letters for equal that have different lower cases, such as s and the long s."""
    return like.escaped(character.lower()) if character.isascii() and character not in "sS" else "_"
