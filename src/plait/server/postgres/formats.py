"""`to_char`, `to_date` and `to_timestamp`, whose formats become those of `strftime` where they can."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import groupby

from plait.algebra import types
from plait.embedded import quote_text
from plait.server.postgres.context import Context, Rules, call, fill, unsupported
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node

_NUMBERS = {
    "YYYY": "%Y",
    "YY": "%y",
    "IYYY": "%G",
    "MM": "%m",
    "DDD": "%j",
    "DD": "%d",
    "IW": "%V",
    "ID": "%u",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%I",
    "MI": "%M",
    "SS": "%S",
    "MS": "%g",
    "US": "%f",
    "FF3": "%g",
    "FF6": "%f",
}
_WORDS = {"MONTH": "%B", "MON": "%b", "DAY": "%A", "DY": "%a", "AM": "%p", "PM": "%p"}
_COMPUTED = {
    "Q": ("quarter(a)", 1),
    "D": ("dayofweek(a) + 1", 1),
    "W": ("(day(a) + 6) // 7", 1),
    "WW": ("(dayofyear(a) + 6) // 7", 2),
    "CC": ("century(a)", 2),
    "J": ("CAST(a AS DATE) - DATE '2000-01-01' + 2451545", 7),
    "SSSS": ("hour(a) * 3600 + minute(a) * 60 + second(a)", 0),
}
"""The numbers that `strftime` lacks, each with its width."""
_REFUSED = "Y,YYY YYY Y IYY IY I IDDD A.M. P.M. B.C. A.D. BC AD RM TZH TZM TZ FX TM FF1 FF2 FF4 FF5 SSSSS"
_FIELDS = sorted([*_NUMBERS, *_WORDS, *_COMPUTED, "OF", *_REFUSED.split()], key=len, reverse=True)
_SPELLINGS = [
    it
    for each in _FIELDS
    for it in (each, each.lower(), *([each.title()] if each in _WORDS and each[1] != "M" else []))
]
_PIECE = re.compile(
    rf'(FM|fm)?({"|".join(map(re.escape, _SPELLINGS))})(TH|th)?|"((?:[^"\\]|\\.)*)"?|\\?(")|(.)', re.DOTALL
)
_NUMBER_FORMAT = re.compile(r"(?i)(FM)?([$ ]*)([09,G]*)(?:([.D])([09]*))?([% ]*)")
_SHORT_FRACTION = r"""
    regexp_replace(a || CASE WHEN regexp_matches(a, '\.\d+$') THEN '000000' ELSE '.000000' END, '(\.\d{6})0*$', '\1')
"""


def _pieces(format_: str) -> Iterator[tuple[str, bool, str]]:
    """Each field as it is spelled, with whether it drops its padding; or else a literal text."""
    for match in _PIECE.finditer(format_):
        if match[3] or (match[2] or "").upper() in _REFUSED.split():
            raise unsupported(f'"{match[0]}" in the format of a date', "Put plain text in double quotes.")
        yield match[2] or "", bool(match[1]), re.sub(r"\\(.)", r"\1", match[4] or "") + (match[5] or match[6] or "")


def _to_char(node: FunctionCall, context: Context) -> Node:
    value, format_ = node.arguments[0], context.required(node.arguments[1], "", "The format of to_char")
    context.expect(value, types.TIMESTAMPTZ)
    class_ = context.class_of(value)
    if class_ in ("integer", "numeric", "float"):
        return _number_text(value, format_ or "9", is_float=class_ == "float")
    if class_ not in ("date", "timestamp", "timestamptz", "time"):
        raise unsupported(f"to_char of a value of the type {class_}")
    value = fill("DATE '2000-01-01' + a", value) if class_ == "time" else value
    parts: list[Node] = []
    for is_plain, run in groupby((_printed(*each) for each in _pieces(format_)), lambda each: each[1]):
        texts = [text for text, _ in run]
        parts += (
            [call("strftime", value, syntax.text("".join(texts)))] if is_plain else [fill(it, value) for it in texts]
        )
    return (
        reduce(lambda left, right: fill("a || b", left, right), parts)
        if parts
        else syntax.cast(syntax.null(), "VARCHAR")
    )


def _printed(field: str, is_bare: bool, literal: str) -> tuple[str, bool]:
    """A piece of a format for `strftime` and true, or else SQL and false."""
    name = field.upper()
    if not name:
        return literal.replace("%", "%%"), True
    if name == "OF":
        return "strftime(CAST(a AS TIMESTAMPTZ), '%z')", False
    if name in _COMPUTED:
        return f"printf('%0{1 if is_bare else _COMPUTED[name][1] or 1}d', {_COMPUTED[name][0]})", False
    if name in _NUMBERS:
        code = _NUMBERS[name]
        return (
            (f"CAST(CAST(strftime(a, '{code}') AS INTEGER) AS VARCHAR)", False)
            if is_bare and code not in "%g%f"
            else (code, True)
        )
    plain = text = f"strftime(a, '{_WORDS[name]}')"
    if field.islower() or (field.isupper() and name not in ("AM", "PM")):
        text = f"{'lower' if field.islower() else 'upper'}({text})"
    if name in ("MONTH", "DAY") and not is_bare:
        text = f"rpad({text}, 9, ' ')"
    return (_WORDS[name], True) if text == plain else (text, False)


def _number_text(value: Node, format_: str, *, is_float: bool) -> Node:
    match = _NUMBER_FORMAT.fullmatch(format_)
    groups = re.split("[,Gg]", match[3]) if match else []
    if not match or not groups[0] or any(len(each) != 3 for each in groups[1:]) or (groups[1:] and len(groups[0]) > 3):
        raise unsupported(
            f"the format '{format_}' of a number", "It knows FM, 9, 0, a point, and commas for thousands."
        )
    is_bare, before, whole, point, fraction, after = match.groups("")
    digits = "".join(groups)
    # A float's halves go to the even neighbour, and it keeps its sign when it is rounded to zero.
    number = f"printf('%.{len(fraction)}f', a)" if is_float else "a"
    rounded = fill(f"CAST({number} AS DECIMAL(38,{len(fraction)}))", value)
    text = "ltrim(split_part(CAST(abs(a) AS VARCHAR), '.', 1), '0')"
    if zeros := len(digits.lstrip("9")) or int(not fraction):
        text = f"lpad({text}, CAST(greatest({zeros}, length({text})) AS INTEGER), '0')"
    if groups[1:]:
        text = rf"ltrim(reverse(regexp_replace(reverse({text}), '(\d{{3}})', '\1,', 'g')), ',')"
    if fraction:
        places = "split_part(CAST(a AS VARCHAR), '.', 2)"
        if is_bare:
            places = rf"regexp_replace({places}, '^(\d{{{len(fraction.rstrip('9'))}}}\d*?)0*$', '\1')"
        text += f" || '.' || {places}"
    if is_bare and not zeros and "0" not in fraction:
        text = f"CASE WHEN a = 0 THEN '0.' ELSE {text} END"
    overflow = quote_text(
        re.sub("[Gg]", ",", re.sub("[09]", "#", whole)) + (f".{'#' * len(fraction)}" if fraction else "")
    )
    text = f"CASE WHEN abs(a) >= {10 ** len(digits)} THEN {overflow} ELSE {text} END"
    text = f"CASE WHEN {'b' if is_float else 'a'} < 0 THEN '-' ELSE '' END || {text}"
    if not is_bare:
        text = f"lpad({text}, {1 + len(whole) + len(fraction) + bool(fraction)}, ' ')"
    if point and not fraction:
        raise unsupported(f"the format '{format_}', which has no digit after its point,")
    return fill(f"'{before}' || {text} || '{after}'", rounded, value)


def _parsed(node: FunctionCall, context: Context) -> Node:
    """PostgreSQL also reads a text that differs from the format, which is an error here."""
    text, format_ = node.arguments[0], context.required(node.arguments[1], "YYYY", f"The format of {node.name}")
    codes = []
    for field, _, literal in _pieces(format_):
        code = (_NUMBERS | _WORDS).get(field.upper()) if field else literal.replace("%", "%%")
        if code is None or code == "%y":
            raise unsupported(f'"{field}" in the format of {node.name}')
        codes.append(code)
    if not {"%Y", "%G"} & set(codes):
        raise unsupported(f"a format of {node.name} without YYYY")
    if codes[-2:] in ([".", "%g"], [".", "%f"]):
        text, codes[-1] = fill(_SHORT_FRACTION, text), "%f"
    type_ = types.DATE if node.name == "to_date" else types.TIMESTAMPTZ
    return syntax.cast(call("strptime", text, syntax.text("".join(codes))), type_)


RULES: Rules = {"to_char/2": _to_char, "to_date/2": _parsed, "to_timestamp/2": _parsed}
