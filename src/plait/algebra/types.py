"""Types. A type is the text that DuckDB prints for it, such as `DECIMAL(15,2)`."""

import enum
import functools
import re

BOOLEAN = "BOOLEAN"
INTEGER = "INTEGER"
BIGINT = "BIGINT"
HUGEINT = "HUGEINT"
DOUBLE = "DOUBLE"
VARCHAR = "VARCHAR"
DATE = "DATE"
TIMESTAMP = "TIMESTAMP"
TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
UUID = "UUID"
FLOAT = "FLOAT"
TIME = "TIME"
INTERVAL = "INTERVAL"
BLOB = "BLOB"

MAX_PRECISION = 38

_INTEGER_DIGITS = {
    "TINYINT": 3,
    "UTINYINT": 3,
    "SMALLINT": 5,
    "USMALLINT": 5,
    INTEGER: 10,
    "UINTEGER": 10,
    BIGINT: 19,
    "UBIGINT": 20,
    HUGEINT: 38,
}
_BITS = {"TINYINT": 8, "SMALLINT": 16, INTEGER: 32, BIGINT: 64, HUGEINT: 128}
UUID_TEXT = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""The text that DuckDB prints for a UUID."""
_DECIMAL = re.compile(r"DECIMAL\((\d+),(\d+)\)")


class Family(enum.IntEnum):
    """Types whose values compare with each other without loss. Nothing is pushed on OTHER except `IS NULL`."""

    BOOLEAN = enum.auto()
    EXACT = enum.auto()
    DOUBLE = enum.auto()
    TEXT = enum.auto()
    DATE = enum.auto()
    TIMESTAMP = enum.auto()
    TIMESTAMPTZ = enum.auto()
    UUID = enum.auto()
    FLOAT = enum.auto()
    TIME = enum.auto()
    INTERVAL = enum.auto()
    BLOB = enum.auto()
    OTHER = enum.auto()


_FAMILIES = {
    BOOLEAN: Family.BOOLEAN,
    DOUBLE: Family.DOUBLE,
    VARCHAR: Family.TEXT,
    DATE: Family.DATE,
    TIMESTAMP: Family.TIMESTAMP,
    TIMESTAMPTZ: Family.TIMESTAMPTZ,
    UUID: Family.UUID,
    FLOAT: Family.FLOAT,
    TIME: Family.TIME,
    INTERVAL: Family.INTERVAL,
    BLOB: Family.BLOB,
    **dict.fromkeys(_INTEGER_DIGITS, Family.EXACT),
}


@functools.lru_cache(maxsize=1024)
def family(type_: str) -> Family:
    return _FAMILIES.get(type_) or (Family.EXACT if is_decimal(type_) else Family.OTHER)


def is_integer(type_: str) -> bool:
    return type_ in _INTEGER_DIGITS


@functools.lru_cache(maxsize=1024)
def is_decimal(type_: str) -> bool:
    return _DECIMAL.fullmatch(type_) is not None


def decimal(precision: int, scale: int) -> str:
    return f"DECIMAL({precision},{scale})"


@functools.lru_cache(maxsize=1024)
def digits(type_: str) -> tuple[int, int]:
    """The precision and scale of an exact number type."""
    if match := _DECIMAL.fullmatch(type_):
        return int(match[1]), int(match[2])
    return _INTEGER_DIGITS[type_], 0


def are_comparable(*types: str) -> bool:
    """Whether DuckDB compares values of these types as they are. Beyond 38 digits it may round or fail."""
    families = set(map(family, types))
    if families != {Family.EXACT}:
        return len(families) == 1 and Family.OTHER not in families
    sizes = list(map(digits, types))
    return max(precision - scale for precision, scale in sizes) + max(scale for _, scale in sizes) <= MAX_PRECISION


def is_key(type_: str) -> bool:
    """Whether equal values of this type are identical, so that one can stand for another.

    0.0 equals -0.0, and an interval of a month equals one of 30 days.
    """
    return family(type_) not in (Family.OTHER, Family.DOUBLE, Family.FLOAT, Family.INTERVAL)


def blob_bytes(text: str) -> bytes:
    """From DuckDB's text of a BLOB, in which `\\x` and two digits stand for a byte."""
    return text.encode().decode("unicode_escape").encode("latin-1")


@functools.cache
def limits(type_: str) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    count: int = 2 ** _BITS[type_.removeprefix("U")]
    return (0, count - 1) if type_.startswith("U") else (-count // 2, count // 2 - 1)
