"""What the dialects' casts share. Databases agree on the plain spelling of a value, and all other texts are odd."""

from plait.algebra import types
from plait.algebra.functions.casts import always_fits, safe_bounds
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import Family
from plait.sources.dialect import Inexact, require

TRUE_TEXTS = ("true", "t", "1", "True", "TRUE")
BOOLEAN_TEXTS = (*TRUE_TEXTS, "false", "f", "0", "False", "FALSE")

# 29 February is left out, as only some years have it.
_DAY = "[1-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_TIME = "[ T]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,6})?"
_UTC = "(Z|[+]00(:00)?)"
_PLAIN = {
    # A negative zero is left out, as some databases lose its sign.
    types.DOUBLE: "(-[1-9]|[0-9])[0-9]{0,16}([.][0-9]{1,20})?|-0[.]0{0,9}[1-9][0-9]{0,19}",
    types.UUID: types.UUID_TEXT.pattern.replace("a-f", "a-fA-F"),
    **dict.fromkeys((types.DATE, types.TIMESTAMP), f"{_DAY}({_TIME}{_UTC}?)?"),
    types.TIMESTAMPTZ: f"{_DAY}{_TIME}{_UTC}",
}


def plain_text(type_: str) -> str:
    """A regular expression for ASCII texts that surely are values of a type. Every database's syntax accepts it."""
    if types.family(type_) is not Family.EXACT:
        require(type_ in _PLAIN)
        return f"^({_PLAIN[type_]})$"
    precision, scale = types.digits(type_)
    whole = precision - scale - types.is_integer(type_)
    sign, fraction = "" if type_.startswith("U") else "-?", f"([.][0-9]{{1,{scale}}})?" if scale else ""
    return f"^{sign}{f'[0-9]{{1,{whole}}}' if whole else '0'}{fraction}$"


def is_beyond_bounds(call: Call) -> Expr | None:
    """The odd rows of a cast between numbers, or None if it has none. Raises `Inexact` for any other cast."""
    (value,), target = call.args, call.type
    match types.family(value.type), types.family(target):
        case Family.EXACT, Family.EXACT if always_fits(value.type, target):
            return None
        case Family.FLOAT, Family.DOUBLE:
            return None
        case Family.EXACT, Family.EXACT | Family.DOUBLE:
            low, high = (Literal(str(bound), types.BIGINT) for bound in safe_bounds(value.type, target))
        case Family.DOUBLE, Family.EXACT if types.is_integer(target):
            low, high = (Literal(f"{bound}.0", types.DOUBLE) for bound in safe_bounds(value.type, target))
        case _:
            raise Inexact
    return Call("or", (Call("<", (value, low)), Call(">", (value, high))))


def places_in_text(type_: str) -> int:
    """The digits after the point in the text of an exact number. DuckDB writes no 0 before a bare fraction."""
    precision, scale = types.digits(type_)
    require(precision > scale)
    return scale
