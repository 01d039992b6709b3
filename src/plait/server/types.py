"""PostgreSQL's types, and the one that carries each of Plait's without loss."""

import functools
import re
from dataclasses import dataclass

from plait.algebra import types


@dataclass(frozen=True)
class PgType:
    oid: int
    name: str
    """As in `pg_type`."""
    sql_name: str
    """As `format_type` gives it."""
    size: int
    """In bytes, or -1 if it varies."""
    category: str
    plait: str
    """The type in which Plait holds its values."""
    array_oid: int = 0
    element: "PgType | None" = None
    """Of an array."""

    def __hash__(self) -> int:
        return self.oid


_SCALARS = (
    PgType(16, "bool", "boolean", 1, "B", "BOOLEAN", 1000),
    PgType(17, "bytea", "bytea", -1, "U", "BLOB", 1001),
    PgType(18, "char", '"char"', 1, "Z", "VARCHAR", 1002),
    PgType(19, "name", "name", 64, "S", "VARCHAR", 1003),
    PgType(20, "int8", "bigint", 8, "N", "BIGINT", 1016),
    PgType(21, "int2", "smallint", 2, "N", "SMALLINT", 1005),
    PgType(23, "int4", "integer", 4, "N", "INTEGER", 1007),
    PgType(25, "text", "text", -1, "S", "VARCHAR", 1009),
    PgType(26, "oid", "oid", 4, "N", "UINTEGER", 1028),
    PgType(114, "json", "json", -1, "U", "JSON", 199),
    PgType(700, "float4", "real", 4, "N", "FLOAT", 1021),
    PgType(701, "float8", "double precision", 8, "N", "DOUBLE", 1022),
    PgType(1042, "bpchar", "character", -1, "S", "VARCHAR", 1014),
    PgType(1043, "varchar", "character varying", -1, "S", "VARCHAR", 1015),
    PgType(1082, "date", "date", 4, "D", "DATE", 1182),
    PgType(1083, "time", "time without time zone", 8, "D", "TIME", 1183),
    PgType(1114, "timestamp", "timestamp without time zone", 8, "D", "TIMESTAMP", 1115),
    PgType(1184, "timestamptz", "timestamp with time zone", 8, "D", "TIMESTAMP WITH TIME ZONE", 1185),
    PgType(1186, "interval", "interval", 16, "T", "INTERVAL", 1187),
    PgType(1266, "timetz", "time with time zone", 12, "D", "TIME WITH TIME ZONE", 1270),
    PgType(1560, "bit", "bit", -1, "V", "BIT", 1561),
    PgType(1562, "varbit", "bit varying", -1, "V", "BIT", 1563),
    PgType(1700, "numeric", "numeric", -1, "N", "DECIMAL(38,10)", 1231),
    PgType(2950, "uuid", "uuid", 16, "U", "UUID", 2951),
    PgType(3802, "jsonb", "jsonb", -1, "U", "JSON", 3807),
)
_ARRAYS = [PgType(it.array_oid, f"_{it.name}", f"{it.sql_name}[]", -1, "A", f"{it.plait}[]", 0, it) for it in _SCALARS]
BY_OID = {each.oid: each for each in (*_SCALARS, *_ARRAYS)}
BY_NAME = {each.name: each for each in BY_OID.values()}
TEXT, JSON = BY_NAME["text"], BY_NAME["json"]

_CARRIED = {
    "bool": ["BOOLEAN"],
    "bytea": ["BLOB"],
    "int2": ["TINYINT", "UTINYINT", "SMALLINT"],
    "int4": ["USMALLINT", "INTEGER"],
    "int8": ["UINTEGER", "BIGINT"],
    "numeric": ["UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM", "DECIMAL"],
    "float4": ["FLOAT"],
    "float8": ["DOUBLE"],
    "date": ["DATE"],
    "time": ["TIME"],
    "timetz": ["TIME WITH TIME ZONE"],
    "timestamp": ["TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"],
    "timestamptz": ["TIMESTAMP WITH TIME ZONE"],
    "interval": ["INTERVAL"],
    "varbit": ["BIT"],
    "uuid": ["UUID"],
    "json": ["JSON", "STRUCT", "TUPLE", "MAP", "UNION", "VARIANT"],
}
_CARRIERS = {plait: BY_NAME[name] for name, carried in _CARRIED.items() for plait in carried}
_LIST = re.compile(r"(.*)\[\d*\]", re.DOTALL)


@functools.lru_cache(maxsize=1024)
def pg_type(plait: str) -> PgType:
    """A type that PostgreSQL lacks, such as a timestamp in nanoseconds, is text.

    A list of lists is JSON, because the rows of a PostgreSQL array must be equally long.
    """
    if (element := element_of(plait)) is None:
        return _CARRIERS.get(plait.partition("(")[0], TEXT)
    inner = pg_type(element)
    return JSON if inner.element or (inner is JSON and element != "JSON") else BY_OID[inner.array_oid]


def element_of(plait: str) -> str | None:
    """The type of a list's items. None for any other type."""
    return listed[1] if (listed := _LIST.fullmatch(plait)) else None


def modifier(plait: str) -> int:
    """PostgreSQL's `atttypmod`, which holds the digits of a decimal."""
    scalar = element_of(plait) or plait
    if not types.is_decimal(scalar):
        return -1
    precision, scale = types.digits(scalar)
    return (precision << 16 | scale) + 4
