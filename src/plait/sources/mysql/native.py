"""Declares the columns of a native query, from what the server says about a result."""

from collections.abc import Sequence
from typing import Any

from asyncmy.constants import FIELD_TYPE, FLAG

from plait.sources.mysql.connection import MySQLConnection

_BINARY = 63
_CHARACTER_BYTES = 4
_FLOATING = 31
"""In the place of the digits after the point, for a number that has no fixed ones."""
_NAMES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}
_CLOCKS = {FIELD_TYPE.DATETIME: "datetime", FIELD_TYPE.TIMESTAMP: "timestamp", FIELD_TYPE.TIME: "time"}


def fields(connection: MySQLConnection, statements: Sequence[str]) -> list[tuple[str, ...]]:
    """The columns of the last statement, as information_schema would list them.

    A result's texts have the connection's character set, which hides their own. So they get a collation that no rule
    of the dialect knows, and are converted before every comparison.
    """
    return [
        (
            it.name,
            declared,
            "YES",
            "unknown_bin" if "char" in declared else "",
            str(it.length // _CHARACTER_BYTES),
            "0",
            "",
        )
        for it in connection.fields(statements)
        if (declared := _declared(it))
    ]


def _declared(field: Any) -> str:
    is_unsigned, code = bool(field.flags & FLAG.UNSIGNED), field.type_code
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        # The length counts the sign and the point.
        return f"decimal({max(field.length - (not is_unsigned) - bool(field.scale), field.scale, 1)},{field.scale})"
    if code == FIELD_TYPE.DOUBLE:
        return "double" if field.scale >= _FLOATING else f"double({field.length},{field.scale})"
    if code == FIELD_TYPE.BIT:
        return f"bit({field.length})"
    if code in _CLOCKS:
        return f"{_CLOCKS[code]}({min(field.scale, 6)})"
    if code in _NAMES:
        return _NAMES[code] + " unsigned" * is_unsigned
    return "blob" if field.charsetnr == _BINARY and code != FIELD_TYPE.NULL else "varchar"
