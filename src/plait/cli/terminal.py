"""Keeps what comes from a database from steering the terminal."""

import re
import sys

# Controls, line and paragraph separators, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """One line, with each control character as its escape."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def tell(message: str) -> None:
    print(visible_lines(message), file=sys.stderr)
