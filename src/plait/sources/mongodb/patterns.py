"""LIKE as a regular expression for the server's PCRE, in which a dot matches any character."""

from plait.algebra import like
from plait.sources.dialect import require
from plait.sources.letter_case import CaseTest

_MOST_BYTES = 8000
"""The server refuses a long expression, and one that is large when compiled."""
_CLASS_BYTES = 8


def regex(pattern: str, test: CaseTest | None = None) -> str:
    """The first match of a piece between two `%` leaves most room for the rest, so COMMIT can forbid backtracking."""
    return _checked("(*COMMIT).*?".join(steps(pattern, test)))


def in_case(test: CaseTest) -> str:
    """What a text matches if its lower or upper case matches one of the test's constants."""
    require(test.is_match and sum(map(len, test.constants)) <= _MOST_BYTES)
    return _checked("|".join(regex(pattern, test) for pattern in test.patterns))


def _checked(text: str) -> str:
    require(len(text.encode()) + text.count("[") * _CLASS_BYTES <= _MOST_BYTES)
    return text


def steps(pattern: str, test: CaseTest | None = None) -> list[str]:
    """What must be found in the text, one after the other. With a test, the pattern is one of its constants."""
    pieces = like.pieces(pattern, ".", _plain if test is None else lambda each: test.in_regex(each, _plain))
    if len(pieces) == 1:
        return [rf"^{pieces[0]}\z"]
    first, *middle, last = pieces
    return [f"^{first}"] * bool(first) + [each for each in middle if each] + [rf"{last}\z"] * bool(last) or [""]


def _plain(character: str) -> str:
    if character.isalnum() or not character.isascii():
        return character
    return r"\x00" if character == "\0" else f"\\{character}"
