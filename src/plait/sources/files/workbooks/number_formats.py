"""What the format of an .xlsx cell says about its number. A date is stored as a number with the format of a date."""

import re
from typing import NamedTuple

from plait.sources.files.workbooks.cells import Kind

_BUILT_IN = {
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 77, 81), "d"),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), "h"),
    **dict.fromkeys((46, 79), "[h]"),
}
"""For the formats of dates and times that a workbook need not declare, a format of the same kind."""
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?!h+\]|m+\]|s+\])[^\]]*\]|general|standard|(?<=[s\]])[.,]0+')
_CODE = re.compile(r'(?:\[\$-\w+\])?(0(?:0|\\?[- ]|"[- ]")*0)(?:;@)?')


class NumberFormat(NamedTuple):
    kind: Kind = Kind.NUMBER
    digits: int = 0
    """The digits to which a code is padded with zeros, as `00000` pads a postcode."""


def parse(number: int, code: str | None) -> NumberFormat:
    code = code or _BUILT_IN.get(number, "")
    if padded := _CODE.fullmatch(code):
        return NumberFormat(digits=padded[1].count("0"))
    parts = _LITERALS.sub("", code.lower()).partition(";")[0]
    if re.search("[0#?]", parts) or not re.search("[ymdhs]", parts):
        return NumberFormat()
    if "[" in parts:
        return NumberFormat(Kind.DURATION)
    return NumberFormat(Kind.TIME if re.search("[hs]", parts) and not re.search("[yd]", parts) else Kind.DATE)
