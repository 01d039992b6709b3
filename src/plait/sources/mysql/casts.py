"""The casts that MySQL and MariaDB compute as DuckDB does. The server's value of a UUID is its text, in lower case."""

from plait.algebra import types
from plait.algebra.functions.casts import OPS, is_lossless
from plait.algebra.queries import Call
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.casts import BOOLEAN_TEXTS, TRUE_TEXTS, is_beyond_bounds, places_in_text, plain_text
from plait.sources.dialect import Templates, require
from plait.sources.mysql.base import MySQLBase


def _cast(dialect: MySQLBase, call: Call) -> str:
    source, value = call.args[0].type, dialect.value(call.args[0])
    if call.type == types.VARCHAR:
        return value if source == types.UUID else dialect.bytewise(f"CONVERT({_as_text(value, source)} USING utf8mb4)")
    if source == types.VARCHAR:
        return _from_text(dialect, value, call.type)
    if source == types.BOOLEAN:
        require(types.is_integer(call.type))
    elif odd := is_beyond_bounds(call):
        dialect.note_odd(dialect.predicate(odd))
    elif is_lossless(source, call.type) and types.is_integer(call.type):
        return value
    if call.type == types.DOUBLE:
        return dialect.call(Call("double", call.args, types.DOUBLE))
    # Like DuckDB, the server rounds half of a double to even, and half of a decimal away from zero.
    return f"CAST({value} AS SIGNED)" if source == types.DOUBLE else _as_number(value, call.type)


def _from_text(dialect: MySQLBase, value: str, target: str) -> str:
    if target == types.BOOLEAN:
        dialect.note_odd(f"{value} NOT IN ({', '.join(map(quote_text, BOOLEAN_TEXTS))})")
        return f"({value} IN ({', '.join(map(quote_text, TRUE_TEXTS))}))"
    text = dialect.characters(value)
    # `$` also matches before a line break at the end.
    is_broken = f"CHAR_LENGTH({text}) <> 36" if target == types.UUID else f"{text} REGEXP '[^ -~]'"
    dialect.note_odd(f"({is_broken} OR {text} NOT REGEXP '{plain_text(target)}')")
    match types.family(target):
        case Family.UUID:
            return dialect.bytewise(f"LOWER({text})")
        case Family.EXACT:
            return _as_number(text, target)
        case Family.DOUBLE:
            return f"({text} + 0e0)"
        case Family.DATE:
            return f"CAST(LEFT({text}, 10) AS DATE)"
    return f"CAST(SUBSTRING_INDEX(REPLACE({text}, 'Z', ''), '+', 1) AS DATETIME(6))"


def _as_number(value: str, target: str) -> str:
    if types.is_integer(target) and target not in ("UBIGINT", types.HUGEINT):
        return f"CAST({value} AS SIGNED)"
    return f"CAST({value} AS DECIMAL(65, {types.digits(target)[1]}))"


def _as_text(value: str, source: str) -> str:
    match types.family(source):
        case Family.BOOLEAN:
            return f"ELT({value} + 1, 'false', 'true')"
        case Family.EXACT:
            # The cast drops the padding of a ZEROFILL column.
            return f"CAST({value} AS DECIMAL(65, {places_in_text(source)}))"
        case Family.DATE:
            return f"CAST({value} AS DATE)"
    require(source == types.TIMESTAMP)
    return f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT({value}, '%Y-%m-%d %H:%i:%s.%f')))"


TEMPLATES: Templates = dict.fromkeys(OPS, _cast)
