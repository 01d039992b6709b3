"""The casts that SQLite computes as DuckDB does, between the normal forms that the module `values` defines."""

import re
from collections.abc import Callable
from decimal import Context, Decimal

from plait.algebra import types
from plait.algebra.functions.casts import OPS
from plait.algebra.queries import Call
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.casts import BOOLEAN_TEXTS, TRUE_TEXTS, is_beyond_bounds, places_in_text, plain_text
from plait.sources.dialect import Dialect, Templates, require
from plait.sources.sqlite.numbers import INTEGER_DIGITS
from plait.sources.sqlite.types import scale_of
from plait.sources.sqlite.values import Value

_EXACTLY = Context(prec=40)


def _cast(dialect: Dialect, call: Call) -> str:
    source, value = call.args[0].type, dialect.value(call.args[0])
    require(not types.is_decimal(call.type) or types.digits(call.type)[0] <= INTEGER_DIGITS)
    if call.type == types.VARCHAR:
        return _as_text(value, source)
    if source == types.VARCHAR:
        return _from_text(dialect, value, call.type)
    if source == types.BOOLEAN:
        require(types.is_integer(call.type))
        return value
    require(source != types.DOUBLE)
    if odd := is_beyond_bounds(call):
        dialect.note_odd(dialect.predicate(odd))
    if call.type == types.DOUBLE:
        return dialect.call(Call("double", call.args, types.DOUBLE))
    if (shift := scale_of(call.type) - scale_of(source)) >= 0:
        return f"({value} * {10**shift})"
    unit = 10**-shift
    return f"(({value} + CASE WHEN {value} < 0 THEN -{unit // 2} ELSE {unit // 2} END) / {unit})"


def _from_text(dialect: Dialect, text: str, target: str) -> str:
    """A text is plain if its value prints as that text again, which is quicker to test than a pattern in Python."""
    if target == types.BOOLEAN:
        dialect.note_odd(f"{text} NOT IN ({', '.join(map(quote_text, BOOLEAN_TEXTS))})")
        return f"({text} IN ({', '.join(map(quote_text, TRUE_TEXTS))}))"
    if types.is_integer(target):
        number, (least, most) = f"CAST({text} AS INTEGER)", types.limits(target)
        dialect.note_odd(f"(CAST({number} AS TEXT) <> {text} OR {number} NOT BETWEEN {least} AND {most})")
        return number
    dialect.note_odd(f"NOT plait_is_plain({text}, '{plain_text(target)}')")
    match types.family(target):
        case Family.UUID:
            return f"lower({text})"
        case Family.DATE:
            return f"substr({text}, 1, 10)"
        case Family.DOUBLE:
            return f"CASE WHEN {text} IS NOT NULL THEN plait_double({text}) END"
        case Family.EXACT:
            return f"plait_places({text}, {scale_of(target)})"
    return f"(datetime(substr({text}, 1, 19)) || rtrim(rtrim(substr(rtrim({text}, 'Z'), 20), '0:+'), '.'))"


def _as_text(value: str, source: str) -> str:
    if source == types.BOOLEAN:
        return f"CASE {value} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END"
    if source in (types.DATE, types.TIMESTAMP, types.UUID):
        return f"({value} COLLATE BINARY)"
    require(types.family(source) is Family.EXACT)
    if not (scale := places_in_text(source)):
        return f"(CAST({value} AS INTEGER) || '')"
    sign, fraction = f"CASE WHEN {value} < 0 THEN '-' ELSE '' END", f"printf('.%0{scale}d', abs({value}) % {10**scale})"
    return f"({sign} || (abs({value}) / {10**scale}) || {fraction})"


TEMPLATES: Templates = dict.fromkeys(OPS, _cast)
IN_PYTHON: dict[str, Callable[..., Value]] = {
    "plait_is_plain": lambda text, pattern: text is None or re.fullmatch(pattern, text) is not None,
    "plait_places": lambda text, scale: text and int(Decimal(text).scaleb(scale, _EXACTLY)),
}
