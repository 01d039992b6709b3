"""Awkward values, and how each kind of source stores them. A value is a text that DuckDB casts to its column's type."""

from dataclasses import dataclass
from decimal import Decimal

from plait.algebra import types

KINDS = ("postgresql", "mariadb", "mysql", "sqlite", "mongodb", "duckdb", "parquet", "csv")
LIST, STRUCT = "BIGINT[]", "STRUCT(k BIGINT, s VARCHAR)"


@dataclass(frozen=True)
class Domain:
    """Values that can be compared with each other. There are few usual ones, so that joins find matches."""

    types: tuple[str, ...]
    usual: tuple[str, ...]
    extreme: tuple[str, ...] = ()


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split("|"))


_EDGES = (-(2**63), -(2**31), -32768, -128, 127, 255, 32767, 2**31 - 1, 2**32 - 1, 2**53, 2**53 + 1, 2**63 - 1)
DOMAINS = {
    "int": Domain(
        ("BIGINT", "BIGINT", "INTEGER", "INTEGER", "SMALLINT", "TINYINT", "UINTEGER", "UBIGINT"),
        words("0|1|1|2|2|3|4|5|-1|9"),
        tuple(map(str, (*_EDGES, 2**63, 2**64 - 1, -7, 20, 1000))),
    ),
    "decimal": Domain(
        ("DECIMAL(10,2)", "DECIMAL(10,2)", "DECIMAL(4,1)", "DECIMAL(15,4)", "DECIMAL(24,2)", "DECIMAL(30,10)"),
        words("0|1|1.5|2|-2.25|3|0.1|2.5"),
        words("99999999.99|-99999999.99|0.01|1.0001|1.45|999.9|9007199254740993|0.0000000001|1.4999999999"),
    ),
    # Sums of these are exact in any order.
    "double": Domain(("DOUBLE",), words("0|0.5|1|2|-1.25|3|1.5")),
    "real": Domain(
        ("DOUBLE", "DOUBLE", "DOUBLE", "FLOAT"),
        words("0|0.1|1|2|-2.25|1.5|0.3"),
        words("-0.0|nan|inf|-inf|1e308|-1e308|1e-300|9007199254740992|0.30000000000000004|2147483647"),
    ),
    "text": Domain(
        ("VARCHAR",),
        words("a|a|A|a |b|ab|é|e||B"),
        words("É|e\u0301|ß|ss|😀|😁|\uffee|a%|a_|a!|a\\|it's| a| |a\t|a\nb|1|01|Z|[a]|a*|a.|$k|NULL|aB|aé"),
    ),
    "date": Domain(
        ("DATE",),
        words("2020-01-01|2020-01-02|2020-01-03|2020-02-29|2021-06-15|1999-12-31"),
        words("0001-01-01|9999-12-31|1582-10-10|1969-12-31|2020-12-31|infinity|-infinity|0044-03-15 (BC)"),
    ),
    "timestamp": Domain(
        ("TIMESTAMP",),
        words("2020-01-01 00:00:00|2020-01-01 23:30:00|2020-01-02 00:00:00|2020-02-29 12:00:00.5|2021-06-15 00:00:00"),
        words(
            "2020-01-01 23:59:59.999999|2020-01-01 00:00:00.000001|2020-03-29 02:30:00|1969-12-31 23:59:59.999|"
            "0001-01-01 00:00:00|9999-12-31 23:59:59.999999|infinity|-infinity"
        ),
    ),
    "instant": Domain(
        (types.TIMESTAMPTZ,),
        words("2020-01-01 00:00:00+00|2020-01-01 23:30:00+00|2019-12-31 23:00:00+00|2020-01-02 00:00:00+00"),
        words("2020-10-25 00:30:00+00|2020-10-25 01:30:00+00|2020-03-29 01:00:00.000001+00"),
    ),
    "bool": Domain(("BOOLEAN",), ("true", "false")),
    "list": Domain((LIST,), words("[]|[1]|[1, 2]|[3, null, 3]|[null]|[0, 5, 2]")),
    "struct": Domain(
        (STRUCT,), words('{"k": 1, "s": "a"}|{"k": null, "s": "A"}|{"k": 2, "s": null}|{"k": 3, "s": "b"}')
    ),
}

_MYSQL = {
    **{name: (name,) for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE", "DATE")},
    "UINTEGER": ("INTEGER UNSIGNED",),
    "UBIGINT": ("BIGINT UNSIGNED",),
    "VARCHAR": words("VARCHAR(20)|VARCHAR(20) COLLATE utf8mb4_bin|CHAR(8)|TEXT|VARCHAR(20) CHARACTER SET latin1"),
    "TIMESTAMP": ("DATETIME(6)",),
    types.TIMESTAMPTZ: ("TIMESTAMP(6)",),
}
_DECLARATIONS = {
    "postgresql": {
        **{name: (name,) for name in ("SMALLINT", "INTEGER", "BIGINT", "DATE", "TIMESTAMP", "BOOLEAN", LIST)},
        "DOUBLE": ("DOUBLE PRECISION",),
        "FLOAT": ("REAL",),
        "VARCHAR": ("TEXT", "VARCHAR(20)", "CHAR(8)", 'TEXT COLLATE "C"', "TEXT COLLATE blind"),
        types.TIMESTAMPTZ: ("TIMESTAMPTZ",),
    },
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "sqlite": {
        **{name: (name,) for name in ("DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN")},
        "BIGINT": ("INTEGER", "BIGINT"),
        "VARCHAR": ("TEXT", "TEXT COLLATE NOCASE", "VARCHAR(20) COLLATE RTRIM"),
        types.TIMESTAMPTZ: ("TIMESTAMPTZ",),
    },
    "mongodb": {
        name: (name,) for name in ("BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP", "BOOLEAN", LIST, STRUCT)
    },
    "csv": {name: (name,) for name in ("INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP", "BOOLEAN")},
}
_DIGITS_IN_SQLITE = 15


def declarations(kind: str, type_: str) -> tuple[str, ...]:
    """The ways in which a source can declare a column that Plait gives this type."""
    if types.is_decimal(type_):
        return () if kind == "sqlite" and types.digits(type_)[0] > _DIGITS_IN_SQLITE else (type_,)
    return _DECLARATIONS[kind].get(type_, ()) if kind in _DECLARATIONS else (type_,)


def fits(value: str, type_: str) -> bool:
    if types.is_integer(type_):
        least, most = types.limits(type_)
        return least <= int(value) <= most
    if types.is_decimal(type_):
        precision, scale = types.digits(type_)
        return len(value.partition(".")[2]) <= scale and abs(Decimal(value)) < 10 ** (precision - scale)
    return type_ != "FLOAT" or "e" not in value


def keeps(kind: str, declaration: str, value: str) -> bool:
    """Whether a source gives this value back as it was stored."""
    if kind in ("duckdb", "parquet"):
        return True
    if declaration.startswith("CHAR"):
        return not value.endswith(" ")
    if "latin1" in declaration:
        return all(ord(each) < 256 for each in value)
    if kind == "postgresql":
        return True
    if "infinity" in value or "(BC)" in value:
        return False
    if kind == "mongodb":
        return declaration != "TIMESTAMP" or len(value.partition(".")[2]) <= 3
    if kind == "csv" and (value != value.strip() or not value):
        return False
    return value not in ("nan", "-0.0") and (kind == "sqlite" or value not in ("inf", "-inf"))
