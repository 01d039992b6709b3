"""LIKE as a regular expression for the server's PCRE, in which a dot matches any character."""

from plait.sources import like
from plait.sources.dialect import require

_MOST_BYTES = 8000
"""The server refuses a long expression, and one that is large when compiled."""


def regex(pattern: str) -> str:
    """The first match of a piece between two `%` leaves most room for the rest, so COMMIT can forbid backtracking."""
    text = "(*COMMIT).*?".join(steps(pattern))
    require(len(text.encode()) <= _MOST_BYTES)
    return text


def steps(pattern: str) -> list[str]:
    """What must be found in the text, one after the other."""
    pieces = like.pieces(pattern, ".", _plain)
    if len(pieces) == 1:
        return [rf"^{pieces[0]}\z"]
    first, *middle, last = pieces
    return [f"^{first}"] * bool(first) + [each for each in middle if each] + [rf"{last}\z"] * bool(last) or [""]


def _plain(character: str) -> str:
    if character.isalnum() or not character.isascii():
        return character
    return r"\x00" if character == "\0" else f"\\{character}"
