"""The casts that PostgreSQL computes as DuckDB does."""

from plait.algebra import types
from plait.algebra.functions.casts import OPS
from plait.algebra.queries import Call
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.casts import BOOLEAN_TEXTS, is_beyond_bounds, places_in_text, plain_text
from plait.sources.dialect import Dialect, Templates, require
from plait.sources.postgres.types import name_of


def _cast(dialect: Dialect, call: Call) -> str:
    source, value = call.args[0].type, f"({dialect.value(call.args[0])})"
    if call.type == types.VARCHAR:
        return _as_text(dialect, value, source)
    if source == types.VARCHAR and call.type == types.BOOLEAN:
        dialect.note_odd(f"{value} NOT IN ({', '.join(map(quote_text, BOOLEAN_TEXTS))})")
    elif source == types.VARCHAR:
        dialect.note_odd(_is_odd(f'{value} COLLATE "C"', call.type))
    elif source == types.BOOLEAN:
        require(types.is_integer(call.type))
        value += "::int4"
    else:
        if odd := is_beyond_bounds(call):
            dialect.note_odd(dialect.predicate(odd))
        # Like DuckDB, the server rounds half of a double to even, and half of a decimal away from zero.
        if source == types.DOUBLE:
            value += "::int8"
        elif call.type != types.DOUBLE and types.is_decimal(source):
            value = f"round({value}::numeric, {types.digits(call.type)[1]})"
    return f"{value}::{name_of(call.type)}"


def _is_odd(text: str, target: str) -> str:
    """The server matches a pattern three times as quickly if it counts no repetitions, so lengths are tested apart."""
    if target == types.UUID:
        shape = "-".join("_" * length for length in (8, 4, 4, 4, 12))
        return f"({text} !~ '^[0-9a-fA-F]+(-[0-9a-fA-F]+){{4}}$' OR {text} NOT LIKE '{shape}')"
    if target == types.DOUBLE:
        return f"({text} !~ '^-?[0-9]+([.][0-9]+)?$' OR octet_length({text}) > {types.MAX_PRECISION})"
    if types.is_integer(target):
        sign = "" if target.startswith("U") else "-?"
        return f"({text} !~ '^{sign}[0-9]+$' OR octet_length({text}) >= {types.digits(target)[0]})"
    return f"{text} !~ '{plain_text(target)}'"


def _as_text(dialect: Dialect, value: str, source: str) -> str:
    """A cast of a date would follow the session's `DateStyle`."""
    if source in (types.DATE, types.TIMESTAMP):
        dialect.note_odd(f"({value} < '0001-01-01' OR {value} >= '10000-01-01')")
        if source == types.DATE:
            return f"to_char({value}::timestamp, 'YYYY-MM-DD')"
        return f"rtrim(rtrim(to_char({value}, 'YYYY-MM-DD HH24:MI:SS.US'), '0'), '.')"
    if types.is_decimal(source):
        return f"round({value}::numeric, {places_in_text(source)})::text"
    require(types.family(source) in (Family.BOOLEAN, Family.EXACT, Family.UUID))
    return f"{value}::text"


TEMPLATES: Templates = dict.fromkeys(OPS, _cast)
