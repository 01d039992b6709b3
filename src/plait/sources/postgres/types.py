"""PostgreSQL's column types: what each becomes in Plait, how it is sent, and how that text is read."""

import functools
from dataclasses import dataclass

from plait.algebra import types
from plait.sources.learning import FIRST_DECIMAL

_MAX_BITS = 63
_NAMES = {
    "BOOLEAN": "bool",
    "TINYINT": "int2",
    "SMALLINT": "int2",
    "INTEGER": "int4",
    "BIGINT": "int8",
    "DOUBLE": "float8",
    "VARCHAR": "text",
    "DATE": "date",
    "TIMESTAMP": "timestamp",
    types.TIMESTAMPTZ: "timestamptz",
    types.UUID: "uuid",
    types.FLOAT: "float4",
    types.TIME: "time",
    types.INTERVAL: "interval",
    types.BLOB: "bytea",
}


@dataclass(frozen=True)
class Kind:
    type: str
    """Plait's type, or empty where that depends on the declared precision."""
    width: int | None = None
    """The most characters that a value takes; None without a bound."""
    sent: str = "{}"
    """Makes a value whose text form, by COPY or by a cast, is the one to decode."""
    through: str | None = None
    """See `decoding.decode`."""
    native: bool = False
    """The column compares in PostgreSQL as its value does in DuckDB."""


KINDS = {
    "bool": Kind("BOOLEAN", 5, native=True),
    "int2": Kind("SMALLINT", 6, native=True),
    "int4": Kind("INTEGER", 11, native=True),
    "int8": Kind("BIGINT", 20, native=True),
    "oid": Kind("UINTEGER", 10),
    "float4": Kind("FLOAT", 16, native=True),
    "float8": Kind("DOUBLE", 25, native=True),
    "numeric": Kind("", 41, native=True),
    "wide numeric": Kind("", native=True),
    "loose numeric": Kind(FIRST_DECIMAL, native=True),
    "money": Kind("DECIMAL(19,2)", 21, "{}::numeric"),
    "bit": Kind("BIGINT", 20, "{}::int8"),
    "text": Kind("VARCHAR"),
    "varchar": Kind("VARCHAR"),
    "bpchar": Kind("VARCHAR", sent="{}::text"),
    "enum": Kind("VARCHAR", 63, "{}::text"),
    "citext": Kind("VARCHAR", sent="{}::text"),
    "inet": Kind("VARCHAR", 43, "abbrev({})"),
    "other": Kind("VARCHAR", sent="{}::text"),
    "bytea": Kind("BLOB", through="unhex({}[3:])", native=True),
    "date": Kind("DATE", 16, native=True),
    "timestamp": Kind("TIMESTAMP", 32, native=True),
    "timestamptz": Kind(types.TIMESTAMPTZ, 35, native=True),
    "time": Kind("TIME", 15, native=True),
    "timetz": Kind("TIME WITH TIME ZONE", 24),
    "interval": Kind("INTERVAL", 70, native=True),
    "uuid": Kind(types.UUID, 36, native=True),
    "json": Kind("JSON", sent="{}::text"),
    "jsonb": Kind("JSON", sent="{}::text"),
}


@dataclass(frozen=True)
class PostgresType:
    """A column's type in PostgreSQL. It is kept in `Storage.type` as `kind:length:dimensions`."""

    kind: str
    length: int = 0
    """The declared number of characters, or 0."""
    dimensions: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.length}:{self.dimensions}"

    @staticmethod
    @functools.cache
    def parse(text: str) -> "PostgresType":
        kind, length, dimensions = text.split(":")
        return PostgresType(kind, int(length), int(dimensions))

    @property
    def width(self) -> int | None:
        return None if self.dimensions else self.length or KINDS[self.kind].width

    @property
    def learns_scale(self) -> bool:
        return self.kind in ("loose numeric", "wide numeric")


def name_of(type_: str) -> str:
    """PostgreSQL's type for a value that it computes."""
    return _NAMES.get(type_, "numeric")


def mapped(name: str, modifier: int, dimensions: int) -> tuple[str, PostgresType]:
    """Plait's type and the stored type, from a base type's name and modifier as the catalog has them."""
    kind, length = name if name in KINDS else "other", 0
    if (kind == "bit" and not 0 < modifier <= _MAX_BITS) or (kind in ("bit", "money", "citext") and dimensions):
        kind = "other"
    type_ = KINDS[kind].type
    if kind in ("varchar", "bpchar"):
        length = max(modifier - 4, 0)
    elif kind == "numeric":
        kind, type_ = _numeric(modifier)
    return type_ + "[]" * dimensions, PostgresType(kind, length, dimensions)


def _numeric(modifier: int) -> tuple[str, str]:
    if modifier < 0:
        return "loose numeric", FIRST_DECIMAL
    # The scale is a signed 11-bit number: it may be negative, or greater than the precision.
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 1024) - 1024
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    if precision <= types.MAX_PRECISION:
        return "numeric", types.decimal(precision, scale)
    return "wide numeric", types.decimal(types.MAX_PRECISION, min(scale, types.MAX_PRECISION // 2))
