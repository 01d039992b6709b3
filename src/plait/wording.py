"""Text for a person to read, on a terminal, in a notebook or in a picture."""

import re
import unicodedata

# Controls, separators of lines, blanks without width, the marks that turn the direction of text, and what XML forbids.
_HIDDEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def visible(text: str, keeping: str = "") -> str:
    """With an escape for each character that would steer the display or not be seen, unless it is among `keeping`."""
    return _HIDDEN.sub(lambda it: it[0] if it[0] in keeping else it[0].encode("unicode_escape").decode(), text)


def width(text: str) -> int:
    """In the cells of a fixed-width font."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def size(bytes: float) -> str:
    units = ((3, "GB"), (2, "MB"), (1, "kB"))
    return next(
        (f"{bytes / 1000**power:.1f} {unit}" for power, unit in units if bytes >= 1000**power), f"{bytes:.0f} B"
    )


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
