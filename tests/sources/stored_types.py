"""The column types of each kind of source, with awkward values and what Plait must make of them."""

import json
from dataclasses import dataclass

from testbed.programs import is_older

DATABASES = ("postgresql", "mariadb", "mysql", "sqlite", "duckdb")
FILES = ("csv", "json", "parquet")
TZ = "TIMESTAMP WITH TIME ZONE"

Value = str | tuple[str, str | None]
"""A text that the source and DuckDB read alike; or the source's SQL for a value, and DuckDB's text for it."""


@dataclass(frozen=True)
class StoredType:
    kind: str
    declared: str
    type: str
    values: tuple[Value, ...]
    local: frozenset[str]
    """The work that must not be sent to the source: names from `test_dialect.py`, or `all`."""
    prelude: str

    def __str__(self):
        return f"{self.kind}-{self.declared}"

    @property
    def written(self):
        return [each[0] if isinstance(each, tuple) else quoted(each) for each in self.values] + ["NULL"]

    @property
    def texts(self):
        return [each[1] if isinstance(each, tuple) else each for each in self.values] + [None]


def quoted(text):
    return "NULL" if text is None else "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def signed(bits):
    most = 2 ** (bits - 1) - 1
    return [str(each) for each in (-most - 1, -7, -1, 0, 1, 70, most - 1, most)]


def unsigned(bits):
    return [str(each) for each in (0, 1, 70, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1)]


def decimals(precision, scale):
    most, unit = "9" * (precision - scale) + "." + "9" * scale, "0." + "0" * (scale - 1) + "1"
    return [f"-{most}", "-1.5", f"-{unit}", "0", unit, "0.1", "7", most[:-1] + "8", most]


def bare(texts):
    """Written without quotes."""
    return [(text, text) for text in texts]


def blobs(spelling):
    digits = ["", "00", "4b", "6b", "6b00", "6b20", "7f", "80ff5c27"]
    return [(spelling.format(each), "".join(f"\\x{byte:02X}" for byte in bytes.fromhex(each))) for each in digits]


def zeros(*texts):
    return [(quoted(text), None) for text in texts]


LATIN = ["", "k", "K", "e", "é", "ss", "ß", "k\t", "5%", "a_!", "it's", "a\\b", "[k]*"]
WORDS = [*LATIN, "e\u0301", "\uff21", "😀", "k😁"]
BLANKS = ["k ", " "]
PADDED = [("'k '", "k"), ("' '", "")]
DOUBLES = ["-1.7976931348623157e308", "-1.5", "0", "5e-324", "0.1", "0.30000000000000004", "0.3", "1e15", "1e308"]
SPECIAL = ["-0.0", "NaN", "Infinity", "-Infinity"]
DAYS = ["0001-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "2024-03-01", "9999-12-31"]
MOMENTS = [
    "0001-01-01 00:00:00",
    "1969-12-31 23:59:59.999999",
    "2024-02-29 00:00:00",
    "2024-02-29 00:00:00.000001",
    "2024-02-29 00:00:00.5",
    "2024-03-10 02:30:00",
    "9999-12-31 23:59:59.999999",
]
TIMES = ["00:00:00", "09:30:00", "09:30:00.5", "23:59:59.999999", "24:00:00"]
ENDLESS = ["infinity", "-infinity"]
TRUTHS = [("true", "true"), ("false", "false")]
UUID = "f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f"
UUIDS = [
    "00000000-0000-0000-0000-000000000000",
    "00000000-0000-1000-8000-ffffffffffff",
    "00000001-0000-1000-8000-000000000000",
    "7fffffff-ffff-ffff-ffff-ffffffffffff",
    "80000000-0000-0000-0000-000000000000",
    UUID,
    "ffffffff-ffff-ffff-ffff-ffffffffffff",
]
JSON = '{"a": [1, null]}'

ALL: list[StoredType] = []


def add(kinds, declared, type_, values, local="", prelude="", since=None):
    """`since` is the first version of the server that has the type. It is left out when an older one is tested."""
    ALL.extend(
        StoredType(kind, declared, type_, tuple(values), frozenset(local.split()), prelude)
        for kind in kinds.split()
        if since is None or not is_older(kind, since)
    )


PG = "postgresql"
add(PG, "boolean", "BOOLEAN", TRUTHS)
add(PG, "smallint", "SMALLINT", signed(16))
add(PG, "integer", "INTEGER", signed(32))
add(PG, "bigint", "BIGINT", signed(64))
add(PG, "oid", "UINTEGER", unsigned(32), "all")
add(PG, "positive", "INTEGER", ["1", "70"], prelude="CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
add(PG, "numeric(9,2)", "DECIMAL(9,2)", decimals(9, 2))
add(PG, "numeric(38,18)", "DECIMAL(38,18)", decimals(38, 18))
add(PG, "numeric(3,-2)", "DECIMAL(5,0)", ["-99900", "0", "100"], since="15")
add(PG, "numeric(60,2)", "DECIMAL(38,2)", decimals(38, 2))
add(PG, "numeric", "DECIMAL(38,10)", [*decimals(38, 10), "7.000", "1.500000000000000"])
add(PG, "money", "DECIMAL(19,2)", ["-92233720368547758.08", "0", "1234.5"], "all")
add(PG, "bit(5)", "BIGINT", [("B'10001'", "17"), ("B'00000'", "0")], "all")
add(PG, "real", "FLOAT", ["0.1", "16777216", "3.4028235e38", "1e-45", *SPECIAL])
add(PG, "double precision", "DOUBLE", DOUBLES + SPECIAL)
add(PG, "text", "VARCHAR", [*WORDS, *BLANKS, "\ufeffk", '"a,\r\n', "\\.", "\\N"])
# conda-forge builds PostgreSQL 12 and earlier without ICU.
ICU = "13"
add(PG, 'varchar(9) COLLATE "sv-x-icu"', "VARCHAR", WORDS + BLANKS, since=ICU)
BLIND = "CREATE COLLATION IF NOT EXISTS blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
add(PG, "text COLLATE blind", "VARCHAR", WORDS + BLANKS, prelude=BLIND, since=ICU)
add(PG, "char(6)", "VARCHAR", WORDS + PADDED)
add(PG, "char(6) COLLATE blind", "VARCHAR", LATIN + PADDED, prelude=BLIND, since=ICU)
add(PG, "size", "VARCHAR", ["z", "k", "K", "k "], prelude="CREATE TYPE size AS ENUM ('z', 'k', 'K', 'k ')")
add(PG, "fit", "VARCHAR", ["z", "k"], prelude="CREATE DOMAIN fit AS size")
# conda-forge builds the oldest versions without extensions.
add(PG, "citext", "VARCHAR", ["k", "K", "z", "é", "É"], prelude="CREATE EXTENSION citext", since="12")
add(PG, "name", "VARCHAR", ["k", "K"], "all")
add(PG, "inet", "VARCHAR", ["10.0.0.1", "9.0.0.0/8", "::1"], "all")
add(PG, "pair", "VARCHAR", ["(1,a)", "(,)"], "all", prelude="CREATE TYPE pair AS (n int, s text)")
add(PG, "int4range", "VARCHAR", ["[1,5)", "empty"], "all")
BC_DAYS = [("'0001-12-31 BC'", "0001-12-31 (BC)"), ("'4713-01-01 BC'", "4713-01-01 (BC)")]
add(PG, "date", "DATE", [*DAYS, *ENDLESS, *BC_DAYS, "12345-01-01"])
BC_MOMENT = ("'0044-03-15 12:00:00 BC'", "0044-03-15 (BC) 12:00:00")
add(PG, "timestamp", "TIMESTAMP", [*MOMENTS, *ENDLESS, BC_MOMENT, "12345-01-01 00:00:00"])
BC_INSTANT = ("'0044-03-15 12:00:00+00 BC'", "0044-03-15 (BC) 12:00:00+00")
add(PG, "timestamptz", TZ, [*(f"{each}+00" for each in MOMENTS), *ENDLESS, BC_INSTANT, "2024-02-29 05:30:00+05:30"])
add(PG, "time", "TIME", TIMES)
add(PG, "timetz", "TIME WITH TIME ZONE", ["10:00:00+05:30", "00:00:00.5-08"], "all")
SPANS = ["0 seconds", "1 year 2 months -3 days 04:05:06.000007", "-1 month 3 days", "-00:00:00.5", "2000000 hours"]
add(PG, "interval", "INTERVAL", SPANS)
add(PG, "uuid", "UUID", UUIDS)
add(PG, "bytea", "BLOB", blobs(r"'\x{}'"))
add(PG, "json", "JSON", [JSON, "null"], "all")
add(PG, "jsonb", "JSON", [JSON, "null"], "all")
add(PG, "int[]", "INTEGER[]", [("'{1,NULL}'", "[1, NULL]"), ("'{}'", "[]"), ("'[0:0]={4}'", "[4]")], "all")
add(PG, "int[][]", "INTEGER[][]", [("'{{1,2},{3,NULL}}'", "[[1, 2], [3, NULL]]"), ("'{}'", "[]")], "all")
add(PG, "text[]", "VARCHAR[]", [("ARRAY['a,b', 'NULL', NULL, '', '[']", "['a,b', 'NULL', NULL, '', '[']")], "all")
add(PG, "char(3)[]", "VARCHAR[]", [("'{a}'", "[a]")], "all")
add(PG, "bool[]", "BOOLEAN[]", [("'{t,f}'", "[true, false]")], "all")
add(PG, "date[]", "DATE[]", [("'{infinity,0044-03-15 BC}'", "[infinity, '0044-03-15 (BC)']")], "all")
add(PG, "numeric(4,1)[]", "DECIMAL(4,1)[]", [("'{-1.5}'", "[-1.5]")], "all")
add(PG, "bytea[]", "BLOB[]", [(r"ARRAY['\x41'::bytea, NULL]", "[A, NULL]")], "all")
add(PG, "jsonb[]", "JSON[]", [("ARRAY['[1]'::jsonb]", "[[1]]")], "all")

MY = "mariadb mysql"
add(MY, "tinyint(1)", "TINYINT", signed(8))
add(MY, "tinyint unsigned", "UTINYINT", unsigned(8))
add(MY, "smallint", "SMALLINT", signed(16))
add(MY, "mediumint", "INTEGER", signed(24))
add(MY, "int", "INTEGER", signed(32))
add(MY, "int(12) unsigned zerofill", "UINTEGER", unsigned(32))
add(MY, "bigint", "BIGINT", signed(64))
add(MY, "bigint unsigned", "UBIGINT", unsigned(64))
add(MY, "bit(1)", "BIGINT", bare(["0", "1"]))
add(MY, "bit(64)", "UBIGINT", bare(unsigned(64)))
add(MY, "year", "SMALLINT", bare(["0", "1901", "1970", "2155"]))
add(MY, "decimal(9,2)", "DECIMAL(9,2)", decimals(9, 2))
add(MY, "decimal(38,18)", "DECIMAL(38,18)", decimals(38, 18))
add(MY, "decimal(65,2)", "DECIMAL(38,2)", decimals(38, 2), "all")
add(MY, "float", "FLOAT", ["0.1", "16777216", "1.2345678", "3.4e38", "-1.5"])
add(MY, "float(7,2)", "FLOAT", ["0.1", "-1.5", "12345.67"])
add("mariadb", "double", "DOUBLE", DOUBLES)
add("mysql", "double", "DOUBLE", [*DOUBLES, ("-0e0", "-0.0")])
add(MY, "double(8,2)", "DOUBLE", ["-1.5", "0.25", "7"])
NUL = [("CONCAT('k', CHAR(0))", "k\0")]
add(MY, "varchar(9)", "VARCHAR", WORDS + BLANKS + NUL)
add(MY, "varchar(9) COLLATE utf8mb4_bin", "VARCHAR", WORDS + BLANKS)
add("mariadb", "varchar(9) COLLATE utf8mb4_nopad_bin", "VARCHAR", WORDS + BLANKS)
add("mysql", "varchar(9) COLLATE utf8mb4_0900_bin", "VARCHAR", WORDS + BLANKS, since="8")
add(MY, "varchar(9) COLLATE utf8mb4_unicode_ci", "VARCHAR", WORDS + BLANKS)
add(MY, "varchar(9) COLLATE utf8mb3_unicode_ci", "VARCHAR", LATIN + BLANKS)
add(MY, "varchar(9) COLLATE latin1_german2_ci", "VARCHAR", [*LATIN, *BLANKS, "€"], local="extremes")
add(MY, "varchar(9) CHARACTER SET utf16", "VARCHAR", WORDS + BLANKS, local="extremes")
add(MY, "char(6)", "VARCHAR", WORDS + PADDED)
add("mariadb", "char(6) COLLATE utf8mb4_nopad_bin", "VARCHAR", LATIN + PADDED)
add("mysql", "char(6) COLLATE utf8mb4_0900_bin", "VARCHAR", LATIN + PADDED, since="8")
LONG = ["k" * 9000 + "a", "k" * 9000 + "b"]
add(MY, "text", "VARCHAR", ["k", "K", *BLANKS, *LONG], "group top distinct extremes subquery")
add(MY, "enum('z','k','1','B')", "VARCHAR", ["z", "k", "1", "B", ("'none'", "")])
add(MY, "enum('z','k','Ab')", "VARCHAR", ["z", "k", "Ab"])
add(MY, "set('z','k')", "VARCHAR", ["z", "k", "z,k", ""])
add(MY, "date", "DATE", DAYS + zeros("0000-00-00"))
add(MY, "datetime(6)", "TIMESTAMP", MOMENTS + zeros("0000-00-00 00:00:00"))
add(MY, "datetime", "TIMESTAMP", ["2024-02-29 00:00:00", "2024-02-29 00:00:01", *zeros("0000-00-00 00:00:00")])
INSTANTS = ["1970-01-01 00:00:01", "2024-02-29 00:00:00", "2024-02-29 00:00:00.5", "2038-01-19 03:14:07"]
add(MY, "timestamp(6) NULL", TZ, INSTANTS + zeros("0000-00-00 00:00:00"))
add(MY, "time(6)", "TIME", TIMES)
add(MY, "time", "TIME", ["00:00:00", "09:30:00", "09:30:01"])
add(MY, "varbinary(4)", "BLOB", blobs("x'{}'"))
add(MY, "binary(2)", "BLOB", [("'k'", r"k\x00"), "k ", "KK"])
add(MY, "blob", "BLOB", ["k", *LONG], "group top distinct extremes subquery")
add("mysql", "json", "JSON", [JSON, "null"], "all")
add("mariadb", "json", "VARCHAR", [JSON, "null"], "group top distinct extremes subquery")
add("mariadb", "uuid", "UUID", UUIDS, since="10.7")
add("mariadb", "inet6", "VARCHAR", ["::1"], "all")
add(MY, "point", "VARCHAR", [("POINT(1, 2)", "POINT(1 2)")], "all")

LITE = "sqlite"
add(LITE, "BOOLEAN", "BOOLEAN", [*TRUTHS, "t", "FALSE"])
add(LITE, "INTEGER", "BIGINT", signed(64))
add(LITE, "TINYINT", "BIGINT", ["-1", "70", "100000"])
add(LITE, "DECIMAL(9,2)", "DECIMAL(9,2)", [*decimals(9, 2), ("0.1 + 0.2", "0.3")])
add(LITE, "DECIMAL(30,2)", "DECIMAL(30,2)", decimals(9, 2), "all")
add(LITE, "REAL", "DOUBLE", [*bare(DOUBLES), ("9e999", "Infinity"), ("-9e999", "-Infinity")])
add(LITE, "NUMERIC", "DOUBLE", bare(["-1.5", "0", "0.1", "7"]))
NUL = [("'k' || char(0) || 'z'", "k\0z")]
add(LITE, "TEXT", "VARCHAR", [*WORDS, *BLANKS, *NUL, "7", "07"])
add(LITE, "TEXT COLLATE NOCASE", "VARCHAR", LATIN + BLANKS)
add(LITE, "VARCHAR(9) COLLATE RTRIM", "VARCHAR", LATIN + BLANKS)
add(LITE, "", "VARCHAR", ["k", "K", "7", *bare(["7", "10", "0.30000000000000004"])])
add(LITE, "STRING", "VARCHAR", ["k", "K", "7", "10", "1.5"])
SPELLED = [("'2024-02-29T00:00:00Z'", "2024-02-29"), ("2460369.5", "2024-02-29"), ("1709251200", "2024-03-01")]
add(LITE, "DATE", "DATE", DAYS + SPELLED)
SHIFTED = [("'2024-02-28 23:00-01:00'", "2024-02-29"), ("'2024-02-29 00:00:00.500'", "2024-02-29 00:00:00.5")]
add(LITE, "DATETIME", "TIMESTAMP", MOMENTS + SPELLED + SHIFTED)
add(LITE, "TIMESTAMPTZ", TZ, INSTANTS + SHIFTED)
add(LITE, "TIME", "TIME", ["00:00:00", "23:59:59.999999"], "all")
add(LITE, "BLOB", "BLOB", ["k", "z", *blobs("x'{}'")])

MONGO = "mongodb"


def extended(key, texts):
    """In MongoDB's Extended JSON."""
    return [(f'{{"${key}": "{text}"}}', text) for text in texts]


def instants(texts, zone=""):
    return [(f'{{"$date": "{text.replace(" ", "T")}Z"}}', text + zone) for text in texts]


# Here `prelude` is the type that the federation declares, and `declared` only names the case.
TICKS = ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999", "2024-02-29 00:00:00", "2024-02-29 00:00:00.001"]
IDS = ["0" * 24, "65e0a1b2c3d4e5f607182930", "65e0a1b2c3d4e5f6071829ff", "f" * 24]
TEXTS = [(json.dumps(each), each) for each in [*WORDS, *BLANKS, "k\0z", "k\nz", "k\n", "$a", "$$ROOT"]]
add(MONGO, "bool", "BOOLEAN", TRUTHS)
add(MONGO, "int and long", "BIGINT", bare(signed(64)), "arithmetic")
add(MONGO, "whole numbers", "INTEGER", [*bare(signed(32)), ("5.0", "5")], "arithmetic", "INTEGER")
add(MONGO, "small numbers", "SMALLINT", bare(signed(16)), "arithmetic", "SMALLINT")
add(MONGO, "double and int", "DOUBLE", extended("numberDouble", DOUBLES + SPECIAL) + bare(["7", str(2**53)]))
add(MONGO, "decimal and int", "DECIMAL(24,2)", extended("numberDecimal", decimals(9, 2)) + bare(["3"]), "arithmetic")
add(MONGO, "money", "DECIMAL(9,2)", extended("numberDecimal", [*decimals(9, 2), "1.500"]), "arithmetic", "DECIMAL(9,2)")
add(MONGO, "wide decimal", "DECIMAL(38,18)", extended("numberDecimal", decimals(34, 18)), "arithmetic sum")
add(MONGO, "double and decimal", "DOUBLE", extended("numberDecimal", ["0.1", "NaN"]) + bare(["2.5"]), "all")
add(MONGO, "string", "VARCHAR", TEXTS)
add(MONGO, "collated string", "VARCHAR", TEXTS[: len(LATIN)])
add(MONGO, "objectId", "VARCHAR", extended("oid", IDS))
add(MONGO, "date", "TIMESTAMP", instants([*TICKS, "9999-12-31 23:59:59.999"]))
add(MONGO, "instant", TZ, instants(TICKS, "+00"), prelude="TIMESTAMPTZ")
add(MONGO, "day", "DATE", [(f'{{"$date": "{day}T00:00:00Z"}}', day) for day in DAYS], prelude="DATE")
add(MONGO, "day as text", "DATE", [(f'"{day}"', day) for day in DAYS], "all", "DATE")
MIXED = [('"k"', "k"), *bare(["7", "1.5", "true", '{"a": [1, "é"]}', '{"n": null}']), *extended("oid", IDS[1:2])]
ODD = bare(['{"$minKey": 1}', '{"$regularExpression": {"pattern": "a", "options": "i"}}', '{"$code": "f()"}'])
add(MONGO, "mixture", "VARCHAR", MIXED + ODD + instants(TICKS[1:3]), "all")
add(MONGO, "binData", "BLOB", [('{"$binary": {"base64": "AP8=", "subType": "00"}}', r"\x00\xFF")], "all")
add(MONGO, "uuid", "UUID", extended("uuid", UUIDS))
add(MONGO, "array", "BIGINT[]", [("[1, null]", "[1, NULL]"), ("[]", "[]"), ("[null]", "[NULL]")], "all")
add(MONGO, "array or not", "BIGINT[]", [("[1, 2]", "[1, 2]"), ("7", "[7]")], "all")
add(MONGO, "arrays", "BOOLEAN[][]", [("[[true], null, []]", "[[true], NULL, []]")], "all")
NESTED = [('{"n": 1, "s": [{"k": "x"}]}', "{'n': 1, 's': [{'k': x}]}"), ("{}", "{'n': NULL, 's': NULL}")]
add(MONGO, "object", "STRUCT(n BIGINT, s STRUCT(k VARCHAR)[])", NESTED, "all")
add(MONGO, "empty object", "JSON", bare(["{}"]), "all")
add(MONGO, "map", "MAP(VARCHAR, INTEGER)", [('{"k": 1}', "{k=1}")], "all", "MAP(VARCHAR, INTEGER)")

DUCK = "duckdb"
add(DUCK, "BOOLEAN", "BOOLEAN", TRUTHS)
add(DUCK, "TINYINT", "TINYINT", signed(8))
add(DUCK, "BIGINT", "BIGINT", signed(64))
add(DUCK, "UBIGINT", "UBIGINT", unsigned(64))
add(DUCK, "HUGEINT", "HUGEINT", signed(128))
add(DUCK, "DECIMAL(9,2)", "DECIMAL(9,2)", decimals(9, 2))
add(DUCK, "DOUBLE", "DOUBLE", DOUBLES + SPECIAL)
add(DUCK, "VARCHAR COLLATE NOCASE.NOACCENT", "VARCHAR", WORDS + BLANKS)
add(DUCK, "ENUM('z','k','K')", "VARCHAR", ["z", "k", "K"])
add(DUCK, "DATE", "DATE", [*DAYS, *ENDLESS, "0001-12-31 (BC)"])
add(DUCK, "TIMESTAMP", "TIMESTAMP", MOMENTS + ENDLESS)
add(DUCK, "TIMESTAMPTZ", TZ, INSTANTS + ENDLESS)
add(DUCK, "UUID", "UUID", UUIDS)
add(DUCK, "FLOAT", "FLOAT", ["0.1", *SPECIAL])
add(DUCK, "TIME", "TIME", TIMES)
add(DUCK, "INTERVAL", "INTERVAL", SPANS)
add(DUCK, "BLOB", "BLOB", [text for _, text in blobs("")])
for type_, texts in {
    "UHUGEINT": [str(2**128 - 1)],
    "JSON": [JSON],
    "BIT": ["0101"],
    "TIMESTAMP_NS": ["2024-02-29 00:00:00.123456789"],
    "TIME WITH TIME ZONE": ["10:00:00+05:30"],
    "INTEGER[2]": ["[1, NULL]"],
    "STRUCT(n INTEGER, s VARCHAR[])": ["{'n': 1, 's': [k]}"],
    "MAP(VARCHAR, INTEGER)": ["{k=1}"],
}.items():
    add(DUCK, type_, type_, texts, "all")
