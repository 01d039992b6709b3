"""Awkward values, and how each kind of source stores them. A value is a text that DuckDB casts to its column's type."""

from dataclasses import dataclass
from decimal import Decimal

from hunt import texts
from plait.algebra import types
from plait.sources.learning import FIRST_DECIMAL
from testbed.generic import SERVERS

KINDS = ("postgresql", "mariadb", "mysql", "sqlite", "mongodb", "duckdb", "parquet", "csv")
GENERIC_KINDS = tuple(SERVERS)
"""The sources of the generic tier. The hunt uses them only when it is asked to."""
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
LABELS = words("z|a|B|ab")
# MariaDB sorts these by their last groups, and a signed comparison would put those from 8 on first.
_UUIDS = words(
    "00000001-0000-1000-8000-00000000000f|00000002-0000-1000-8000-000000000001|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|"
    "7fffffff-ffff-4fff-bfff-ffffffffffff|00000000-0000-0000-0000-000000000000|80000000-0000-4000-8000-000000000000|"
    "ffffffff-ffff-ffff-ffff-ffffffffffff"
)
_DOCUMENTS = (*(f'{{"k": {each}}}' for each in words('"a"|"a"|"A"|1|2|1.5|true|null|{"k": "a"}')), "{}")
# The text of these changes when `jsonb` or MySQL's JSON stores them.
_RESPELLED = (
    '{"k": "b", "k": "a"}',
    '{"k": {}, "k": {"k": 1}}',
    '{"\\u006b": "a"}',
    '{"k":1}',
    '{"k": 1e2}',
    '{"k": -0}',
)
_LONG_NUMBERS = ('{"k": 1.50}', '{"k": 0.0000001}', '{"k": 0.1234567890123456789}', '{"k": 99999999999999999999}')
_ODD_DOCUMENTS = (
    *(f'{{"k": {each}}}' for each in words('""|"a "|"é"|"1"|"01"|"1.50"|"null"|0|1.0|2.5|[1]|["a", 2]|"a\\""')),
    *('["a"]', '"a"', "1", "null", '{"0": "a"}', '{"K": "a"}', *_RESPELLED, *_LONG_NUMBERS),
)
DOMAINS = {
    "int": Domain(
        ("BIGINT", "BIGINT", "INTEGER", "INTEGER", "SMALLINT", "TINYINT", "UINTEGER", "UBIGINT"),
        words("0|1|1|2|2|3|4|5|-1|9"),
        tuple(map(str, (*_EDGES, 2**63, 2**64 - 1, -7, 20, 1000))),
    ),
    "decimal": Domain(
        (
            "DECIMAL(10,2)",
            "DECIMAL(10,2)",
            "DECIMAL(4,1)",
            "DECIMAL(15,4)",
            "DECIMAL(24,2)",
            "DECIMAL(30,10)",
            FIRST_DECIMAL,
        ),
        words("0|1|1.5|2|-2.25|3|0.1|2.5"),
        words("99999999.99|-99999999.99|0.01|1.0001|1.45|999.9|-0.5|-0.05|9007199254740993|0.0000000001|1.4999999999"),
    ),
    # Sums of these are exact in any order.
    "double": Domain(("DOUBLE",), words("0|0.5|1|2|-1.25|3|1.5")),
    "real": Domain(
        ("DOUBLE", "DOUBLE", "DOUBLE", "FLOAT"),
        words("0|0.1|1|2|-2.25|1.5|0.3"),
        words(
            "-0.0|nan|inf|-inf|1e308|-1e308|1e-300|9007199254740992|0.30000000000000004|2.5|-0.5|-0.2|0.49999999999999994|2147483647"
        ),
    ),
    "text": Domain(
        ("VARCHAR",),
        words("a|a|A|a |b|ab|é|e||B"),
        words("É|e\u0301|ß|ss|😀|😁|\uffee|a%|a_|a!|a\\|it's| a| |a\t|a\nb|1|01|Z|[a]|a*|a.|$k|NULL|aB|aé")
        + texts.AWKWARD,
    ),
    "date": Domain(
        ("DATE",),
        words("2020-01-01|2020-01-02|2020-01-03|2020-02-29|2021-06-15|1999-12-31"),
        words("0001-01-01|9999-12-31|1582-10-10|1969-12-31|2020-12-31|2017-10-15|infinity|-infinity|0044-03-15 (BC)"),
    ),
    "timestamp": Domain(
        ("TIMESTAMP",),
        words("2020-01-01 00:00:00|2020-01-01 23:30:00|2020-01-02 00:00:00|2020-02-29 12:00:00.5|2021-06-15 00:00:00"),
        words(
            "2020-01-01 23:59:59.999999|2020-01-01 00:00:00.000001|2020-03-29 02:30:00|1969-12-31 23:59:59.999|"
            "2020-10-25 02:30:00|2017-10-15 00:30:00|2020-01-31 23:30:00|0044-03-15 (BC) 12:00:00|"
            "0001-01-01 00:00:00|9999-12-31 23:59:59.999999|infinity|-infinity"
        ),
    ),
    "instant": Domain(
        (types.TIMESTAMPTZ,),
        words("2020-01-01 00:00:00+00|2020-01-01 23:30:00+00|2019-12-31 23:00:00+00|2020-01-02 00:00:00+00"),
        # The hours around the clock changes of the hunt's zones, and the years that no source is told those of.
        words(
            "2020-10-25 00:30:00+00|2020-10-25 01:30:00+00|2020-10-25 01:00:00+00|2020-10-24 00:30:00+00|"
            "2020-03-29 01:00:00.000001+00|2020-03-28 01:30:00+00|2017-10-15 03:00:00+00|2017-10-15 02:59:59+00|"
            "2018-02-18 02:30:00+00|2020-04-04 14:45:00+00|1985-06-30 22:30:00+00|2050-06-30 22:30:00+00|"
            "infinity|-infinity|0044-03-15 (BC) 12:00:00+00"
        ),
    ),
    "uuid": Domain((types.UUID,), _UUIDS[:4], _UUIDS[4:]),
    "time": Domain(("TIME",), words("00:00:00|09:30:00|09:30:00.5|23:00:00"), words("24:00:00|23:59:59.999999")),
    "span": Domain(
        ("INTERVAL",),
        words("1 month|30 days|1 day|24 hours|2 days|00:00:00"),
        words("1 year|360 days|365 days|1 month -1 day|29 days|-1 day 23 hours|-01:00:00|00:00:00.000001"),
    ),
    "blob": Domain(("BLOB",), words(r"a|A|a\x00||\xFF"), words(r"a\x20|\x00|\x7F|\x80|\x5C|\x27|\xC3\xA9")),
    # Texts that an enum holds, and texts that are mostly values of another type.
    "label": Domain(("VARCHAR",), LABELS, words("A|b|a |1||x")),
    "numeral": Domain(
        ("VARCHAR",),
        words("0|1|2|3|-1|01|2.5"),
        words(" 1|2 |+3|1e0|0x1|1_0|-0|1.|.5|1.45|3\n|2147483648|99999999999999999999|\u0661|x|true|nan"),
    ),
    "uuidtext": Domain(
        ("VARCHAR",),
        (*_UUIDS[:4], _UUIDS[2].upper()),
        (*_UUIDS[4:], f"{{{_UUIDS[3]}}}", _UUIDS[3].replace("-", ""), f"{_UUIDS[0]} ", "x"),
    ),
    "datetext": Domain(
        ("VARCHAR",),
        words("2020-01-01|2020-01-02|2020-02-29|2020-01-01 23:30:00|2020-01-02T00:00:00Z"),
        words("2020-1-2|2021-02-29|2020-01-01 24:00:00|2020-01-01 23:30:00.0000004|2020-01-01 23:30:00-02|infinity|x"),
    ),
    "bool": Domain(("BOOLEAN",), ("true", "false")),
    "json": Domain(("JSON",), _DOCUMENTS, _ODD_DOCUMENTS),
    "jsontext": Domain(("VARCHAR",), _DOCUMENTS, _ODD_DOCUMENTS),
    "list": Domain((LIST,), words("[]|[1]|[1, 2]|[3, null, 3]|[null]|[0, 5, 2]")),
    "struct": Domain(
        (STRUCT,), words('{"k": 1, "s": "a"}|{"k": null, "s": "A"}|{"k": 2, "s": null}|{"k": 3, "s": "b"}')
    ),
}

_MYSQL = {
    **{name: (name,) for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "DATE")},
    "TIME": ("TIME(6)",),
    "BLOB": ("VARBINARY(8)",),
    "UINTEGER": ("INTEGER UNSIGNED",),
    "UBIGINT": ("BIGINT UNSIGNED",),
    "VARCHAR": words("VARCHAR(40)|VARCHAR(40) COLLATE utf8mb4_bin|CHAR(40)|TEXT|VARCHAR(40) CHARACTER SET latin1"),
    "TIMESTAMP": ("DATETIME(6)",),
    types.TIMESTAMPTZ: ("TIMESTAMP(6)",),
}
_AS_ON_SERVER = {
    "postgresql": ("BOOLEAN", "VARCHAR", "TIMESTAMP", types.TIMESTAMPTZ, "BLOB"),
    "mariadb": ("UBIGINT", "VARCHAR", "TIMESTAMP", "BLOB"),
}
_DECLARATIONS = {
    "postgresql": {
        **{name: (name,) for name in ("SMALLINT", "INTEGER", "BIGINT", "DATE", "TIMESTAMP", "BOOLEAN", LIST)},
        "DOUBLE": ("DOUBLE PRECISION",),
        "FLOAT": ("REAL",),
        **{name: (name,) for name in (types.UUID, "TIME", "INTERVAL")},
        "BLOB": ("BYTEA",),
        "JSON": ("JSONB", "JSONB", "JSON"),
        "VARCHAR": ("TEXT", "VARCHAR(40)", "CHAR(40)", 'TEXT COLLATE "C"', "TEXT COLLATE blind"),
        types.TIMESTAMPTZ: ("TIMESTAMPTZ",),
    },
    "mariadb": {**_MYSQL, types.UUID: (types.UUID,)},
    "mysql": {**_MYSQL, "JSON": ("JSON",)},
    "sqlite": {
        **{name: (name,) for name in ("DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN", "BLOB")},
        "BIGINT": ("INTEGER", "BIGINT"),
        "VARCHAR": ("TEXT", "TEXT COLLATE NOCASE", "VARCHAR(20) COLLATE RTRIM"),
        types.TIMESTAMPTZ: ("TIMESTAMPTZ",),
    },
    "mongodb": {
        name: (name,) for name in ("BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP", "BOOLEAN", "UUID", LIST, STRUCT)
    },
    "csv": {name: (name,) for name in ("INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP", "BOOLEAN")},
}
_GENERIC = {"BIGINT": ("BIGINT", "INTEGER", "SMALLINT"), "DOUBLE": ("DOUBLE PRECISION",), "DATE": ("DATE",)}
_DECLARATIONS |= {
    **{
        kind: _GENERIC | {name: _DECLARATIONS[server][name] for name in _AS_ON_SERVER[server]}
        for kind, server in SERVERS.items()
        if server
    },
    "firebird": {
        **_GENERIC,
        **{name: (name,) for name in ("BOOLEAN", "TIMESTAMP")},
        "VARCHAR": ("VARCHAR(40)", "CHAR(40)", "VARCHAR(40) COLLATE UNICODE_CI_AI"),
    },
    "clickhouse": {
        **_GENERIC,
        "UBIGINT": ("UInt64",),
        "BOOLEAN": ("Bool",),
        "DATE": ("Date32",),
        "VARCHAR": ("String",),
        types.TIMESTAMPTZ: ("DateTime64(6, 'UTC')",),
    },
}
_MOST_DIGITS = {"sqlite": 15, "firebird": 18}
_ENUM = f"ENUM{LABELS}"
LABEL_TYPE = f"CREATE TYPE label AS {_ENUM}"
LABEL_DECLARATIONS = {"postgresql": ("label", "label", "CITEXT"), "mariadb": (_ENUM,), "mysql": (_ENUM,)}


def declarations(kind: str, type_: str) -> tuple[str, ...]:
    """The ways in which a source can declare a column that Plait gives this type."""
    if (SERVERS.get(kind) or kind, type_) == ("postgresql", FIRST_DECIMAL):
        return ("NUMERIC",)
    if (kind, type_) in (("parquet", "INTERVAL"), ("parquet", "JSON")):
        return ()
    if types.is_decimal(type_):
        return () if types.digits(type_)[0] > _MOST_DIGITS.get(kind, types.MAX_PRECISION) else (type_,)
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
    if declaration == "JSONB" or (kind, declaration) == ("mysql", "JSON"):
        return value not in (*_RESPELLED, *_LONG_NUMBERS * (kind == "mysql"))
    if declaration in ("label", _ENUM):
        return value in LABELS
    if declaration.startswith("CHAR"):
        return not value.endswith(" ")
    if "latin1" in declaration:
        return all(ord(each) < 256 for each in value)
    if kind == "postgresql":
        return True
    if kind in GENERIC_KINDS and declaration in ("INTEGER", "SMALLINT"):
        return fits(value, declaration)
    if (kind, declaration) == ("firebird", "DOUBLE PRECISION") and (len(value) > 15 or "e" in value):
        return False  # The tables are loaded from texts, which Firebird does not round to the nearest double.
    if (kind, declaration) == ("firebird", "TIMESTAMP") and len(value.partition(".")[2]) > 4:
        return False
    if "infinity" in value or "(BC)" in value or (declaration == "TIMESTAMP(6)" and value > "2038"):
        return False
    if kind == "mongodb":
        return declaration != "TIMESTAMP" or len(value.partition(".")[2]) <= 3
    if kind == "csv" and (value != value.strip() or not value):
        return False
    return value not in ("nan", "-0.0") and (kind == "sqlite" or value not in ("inf", "-inf"))
