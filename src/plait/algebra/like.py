"""The patterns of the algebra's `like`, in which `!` escapes `%`, `_` and itself."""

import re
from collections.abc import Callable


def escaped(text: str) -> str:
    """The pattern that matches just this text."""
    return re.sub("[%_!]", r"!\g<0>", text)


def prefix(pattern: str) -> str:
    """The text with which every match begins."""
    return pieces(pattern, "\0", str)[0].partition("\0")[0]


def pieces(pattern: str, any_character: str, plain: Callable[[str], str]) -> list[str]:
    """What stands between the `%`, with `any_character` for each `_` and every other character as `plain` gives it."""
    found = [""]
    for token in re.findall("!?.", pattern, re.DOTALL):
        if token == "%":
            found.append("")
        else:
            found[-1] += any_character if token == "_" else plain(token[-1])
    return found
