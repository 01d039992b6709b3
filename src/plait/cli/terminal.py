"""Writes for a person, and keeps what comes from a database from steering the terminal."""

import contextlib
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator

from plait import errors

# Controls, line and paragraph separators, blanks without width, and the marks that turn the direction of text.
_HIDDEN = "\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff"
_IN_LINE, _IN_LINES = re.compile(f"[\n{_HIDDEN}]"), re.compile(f"[{_HIDDEN}]")


def visible(text: str) -> str:
    """One line, with each control character as its escape."""
    return _IN_LINE.sub(_escaped, text)


def visible_lines(text: str) -> str:
    return _IN_LINES.sub(_escaped, text)


def _escaped(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def width(text: str) -> int:
    """In the terminal's cells."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tell(message: str) -> None:
    print(visible_lines(message), file=sys.stderr)


@contextlib.contextmanager
def reporting_warnings() -> Iterator[set[type[Warning]]]:
    """Gives the categories of those that are shown."""
    categories = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        categories.add(category)
        tell(f"Warning: {message}")

    with warnings.catch_warnings():
        # In the shell, the tenth partial result deserves its warning as much as the first.
        warnings.simplefilter("always", errors.Warning)
        warnings.showwarning = show
        yield categories
