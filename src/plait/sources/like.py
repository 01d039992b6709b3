"""The patterns of the algebra's `like`, for the sources that must be asked in another notation."""

import re
from collections.abc import Callable


def pieces(pattern: str, any_character: str, plain: Callable[[str], str]) -> list[str]:
    """What stands between the `%`, with `any_character` for each `_` and every other character as `plain` gives it."""
    found = [""]
    for token in re.findall("!?.", pattern, re.DOTALL):
        if token == "%":
            found.append("")
        else:
            found[-1] += any_character if token == "_" else plain(token[-1])
    return found
