"""MySQL's column types: what each becomes in Plait, and how the server is asked for its value."""

import re
from dataclasses import dataclass, field
from typing import ClassVar

from plait.algebra import types
from plait.algebra.tables import Storage


@dataclass(frozen=True)
class MySQLType(Storage):
    """`type` is a key of `KINDS`."""

    length: int = 0
    """The most characters that a text takes, or the bytes of a BINARY."""
    searchable: bool = False
    """An index may serve a condition on the bare column."""
    declaration: tuple[str, ...] = ()
    """The column's row in information_schema."""
    in_view: bool = False
    is_computed: bool = False
    """The server may compute it as it is read: it is a view's column, or a virtual one."""
    table_size: tuple[int, int] = field(default=(0, 0), compare=False)
    """The table's rows and their average bytes, by the server's statistics."""
    has_far_moments: ClassVar[bool] = False

    @property
    def character_set(self) -> str:
        return self.collation.partition("_")[0]

    @property
    def declared_type(self) -> str:
        return self.declaration[1]

    @property
    def is_required(self) -> bool:
        """Whether it is declared NOT NULL."""
        return self.declaration[2] == "NO"


@dataclass(frozen=True)
class Kind:
    type: str
    """Plait's type, or empty where that depends on the declared size."""
    sent: str = "{}"
    """The template of the expression that is selected for a column."""
    computable: bool = True


KINDS = {
    "number": Kind(""),
    "wide decimal": Kind("", computable=False),
    "bit": Kind("", "CAST({} AS UNSIGNED)"),
    # Beside a YEAR, the server reads 70 as 1970.
    "year": Kind("SMALLINT", "CAST({} AS SIGNED)"),
    # The server rounds a FLOAT to six digits when it prints it, and a DOUBLE(M, D) also when it compares it.
    "float": Kind("FLOAT", "({} * 1e0)"),
    "rounded double": Kind(types.DOUBLE, "({} * 1e0)"),
    "double": Kind(types.DOUBLE),
    "char": Kind(types.VARCHAR),
    "text": Kind(types.VARCHAR),
    "enum": Kind(types.VARCHAR),
    "binary": Kind("BLOB"),
    "blob": Kind("BLOB"),
    "vector": Kind("BLOB", computable=False),
    "date": Kind(types.DATE),
    "datetime": Kind(types.TIMESTAMP),
    "timestamp": Kind(types.TIMESTAMPTZ),
    "time": Kind("TIME"),
    "json": Kind("JSON", computable=False),
    "uuid": Kind("UUID"),
    "geometry": Kind(types.VARCHAR, "ST_AsText({})", computable=False),
    "other": Kind(types.VARCHAR, computable=False),
}
CALENDAR_KINDS = ("date", "datetime", "timestamp")
TEXT_KINDS = ("char", "text", "enum")

_INTEGERS = {"tinyint": "TINYINT", "smallint": "SMALLINT", "mediumint": "INTEGER", "int": "INTEGER", "bigint": "BIGINT"}
_SYNONYMS = {
    "varchar|.*text": "text",
    "set": "enum",
    "varbinary|.*blob": "blob",
    "geom.*|.*point|.*linestring|.*polygon": "geometry",
}
_DECLARED = re.compile(r"(\w*)(?:\((\d+)(?:,(\d+))?\))?")
_WIDE_SCALE = 19
"""The first guess for a decimal that is declared wider than DuckDB's. Its values may move the point."""


def declared_size(declared: str) -> tuple[int, int]:
    """The numbers in a declaration such as `decimal(9,2)`; 0 for each that is left out."""
    match = _DECLARED.match(declared)
    assert match is not None
    return int(match[2] or 0), int(match[3] or 0)


def mapped(declared: str) -> tuple[str, str]:
    """Plait's type and the kind, from a declaration such as `int(10) unsigned zerofill`."""
    name, (size, scale) = re.split(r"\W", declared)[0], declared_size(declared)
    if name in _INTEGERS:
        return ("U" if "unsigned" in declared else "") + _INTEGERS[name], "number"
    if name == "bit":
        return "UBIGINT" if size == 64 else types.BIGINT, "bit"
    if name == "decimal":
        if size <= types.MAX_PRECISION:
            return types.decimal(size, scale), "number"
        return types.decimal(types.MAX_PRECISION, min(scale, _WIDE_SCALE)), "wide decimal"
    if name == "double" and size:
        name = "rounded double"
    kind = next((kind for names, kind in _SYNONYMS.items() if re.fullmatch(names, name)), name)
    kind = kind if kind in KINDS else "other"
    return KINDS[kind].type, kind
