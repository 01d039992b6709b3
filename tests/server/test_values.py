"""Every type, in text and in binary, each way, beside what PostgreSQL itself sends."""

import json
import random

import psycopg
import pyarrow as pa
import pytest

import plait
from plait.server import types
from plait.server.values.codecs import codec

_ZONE = "Europe/Oslo"
_MOMENTS = ["2024-02-29 23:59:59.5", "1969-12-31 23:59:59.999999", "0001-01-01 00:00:00", "0044-03-15 12:00:00 BC"]
_MOMENTS += ["1900-01-01 00:00:10", "2024-03-31 03:00:00", "12345-06-07 08:09:10.012", "infinity", "-infinity"]
_FLOATS = ["0", "-0.0", "1", "0.1", "-1234.5", "1e-5", "0.0001", "999999", "1e6", "1e10", "1e15", "NaN", "-Infinity"]
_TEXTS = ["", "a", "NULL", "null ", 'q"\\', "{a,b}", "é😀", "two\nlines\t", "\\.", "\\N", "it's"]
SAMPLES = {
    "BOOLEAN": ["true", "false"],
    "TINYINT": ["-128", "127"],
    "UTINYINT": ["255"],
    "SMALLINT": ["-32768"],
    "USMALLINT": ["65535"],
    "INTEGER": ["-2147483648", "0"],
    "UINTEGER": ["4294967295"],
    "BIGINT": ["-9223372036854775808", "9223372036854775807"],
    "UBIGINT": ["18446744073709551615", "0", "10000"],
    "HUGEINT": [str(2**127 - 1), str(-(2**127)), "0", "-100000000", str(-(2**63))],
    "UHUGEINT": [str(2**128 - 1), "0"],
    "BIGNUM": ["9" * 60, "-1"],
    "DECIMAL(4,1)": ["0.0", "-0.5", "999.9"],
    "DECIMAL(18,4)": ["0.0001", "-10000.0000", "12345678901234.5678"],
    "DECIMAL(38,10)": ["0.0000000000", "0.0000000001", "-1.5000000000", "1234567890123456789012345678.0123456789"],
    "DECIMAL(38,38)": ["0." + "0" * 37 + "1", "-0." + "9" * 38],
    "FLOAT": [*_FLOATS, "3.4e38", "1e-45"],
    "DOUBLE": [*_FLOATS, "123456789012345.6", "1.7976931348623157e308", "5e-324"],
    "VARCHAR": _TEXTS,
    "BLOB": ["", "a", "\\x00"],
    "UUID": ["00000000-0000-0000-0000-000000000001", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"],
    "JSON": ['{"a": [1, null]}', '"é"'],
    "DATE": ["2024-02-29", "1969-12-31", "0001-01-01", "0001-12-31 BC", "4713-01-01 BC", "10000-01-01", "infinity"],
    "TIME": ["00:00:00", "24:00:00", "10:20:30.0405", "00:00:10.000001"],
    "TIME WITH TIME ZONE": ["10:20:30+02", "00:00:00.5-09:30", "23:59:59+15:59:59"],
    "TIMESTAMP": _MOMENTS,
    "TIMESTAMP_S": ["2024-02-29 23:59:59", "infinity", "-infinity"],
    "TIMESTAMP_MS": ["1969-12-31 23:59:59.999", "infinity"],
    "TIMESTAMP WITH TIME ZONE": [
        *["2024-03-31 00:59:59+00", "2024-03-31 01:00:00+00", "2024-07-01 00:00:00.25+00", "2100-07-01 00:00:00+00"],
        *["1969-12-31 23:59:59.999999+00", "12345-06-07 08:09:10+00", "infinity", "-infinity"],
    ],
    "INTERVAL": ["0 days", "1 year 1 month 1 day", "-14 months 3 days -04:05:06.7", "-1 day 100:00:00", "2 years"],
    "BIT": ["1", "000000001", "10101010"],
}


def _quoted(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def _for_plait(text):
    return _quoted(text if not text or not text.endswith(" BC") else f"{text[:10]} (BC){text[10:-3]}")


def _sent(connection, sql, is_binary):
    """The type of the one column, and the bytes of its values."""
    result = connection.pgconn.exec_params(sql.encode(), None, result_format=is_binary)
    assert not result.error_message
    return result.ftype(0), [result.get_value(row, 0) for row in range(result.ntuples)]


@pytest.fixture(scope="module")
def ours(serve):
    with psycopg.connect(serve(timezone=_ZONE).url, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def theirs(make_source):
    with psycopg.connect(make_source("postgresql"), autocommit=True, options=f"-c TimeZone={_ZONE}") as connection:
        yield connection


@pytest.fixture(scope="module")
def engine():
    with plait.connect(timezone=_ZONE) as connection:
        yield connection


def _column(engine, sql):
    result = engine._start(sql, None, None)
    return result.header.columns[0][1], result.table(lossless=True).column(0).combine_chunks()


@pytest.mark.parametrize("type_", SAMPLES)
def test_values_and_lists_are_written_as_postgresql_writes_them(engine, theirs, type_):
    texts, name = [*SAMPLES[type_], None], types.pg_type(type_).sql_name
    here = f"[{', '.join(f'{_for_plait(text)}::{type_}' for text in texts)}]"
    there = f"ARRAY[{', '.join(f'{_quoted(text)}::{name}' for text in texts)}]"
    for sql, reference in (
        (f"SELECT unnest({here})", f"SELECT unnest({there})"),
        (
            f"SELECT unnest([{here}, [], NULL, {here}[:1]])",
            f"VALUES ({there}), ('{{}}'), (NULL), (ARRAY[({there})[1]])",
        ),
    ):
        held_as, values = _column(engine, sql)
        for is_binary in (False, True):
            oid, expected = _sent(theirs, reference, is_binary)
            assert types.pg_type(held_as).oid == oid
            writer = codec(held_as, types.pg_type(held_as), is_binary, _ZONE)
            assert writer.each(values) == writer.column(values).to_pylist() == expected
            assert writer.each(values[:1]) + writer.column(values[1:]).to_pylist() == expected


@pytest.mark.parametrize("type_", [each for each in SAMPLES if each not in ("BIGNUM", "UHUGEINT", "DECIMAL(38,38)")])
def test_a_parameter_comes_back_as_it_was_sent(ours, theirs, type_):
    carrier = types.pg_type(type_)
    listed = f"ARRAY[{', '.join(f'{_quoted(text)}::{carrier.sql_name}' for text in [*SAMPLES[type_], None])}]"
    # A list has one scale, and the largest HUGEINT has too many digits for any.
    cases = [(f"unnest({listed})", carrier.oid), *[(listed, carrier.array_oid)] * (type_ != "HUGEINT")]
    for value, oid in cases:
        for is_binary in (False, True):
            sent = _sent(theirs, f"SELECT {value}", is_binary)[1]
            sql = f"SELECT {', '.join(f'${place + 1}' for place in range(len(sent)))}".encode()
            assert not ours.pgconn.prepare(b"", sql, [oid] * len(sent)).error_message
            # psycopg's describe_prepared keeps the interpreter's lock while it waits for the server's thread.
            ours.pgconn.send_describe_prepared(b"")
            assert ours.wait(psycopg.generators.execute(ours.pgconn))[0].ftype(0) == oid
            result = ours.pgconn.exec_prepared(b"", sent, [is_binary] * len(sent), is_binary)
            assert not result.error_message
            assert [result.get_value(0, place) for place in range(len(sent))] == sent


@pytest.mark.parametrize(
    "value",
    [
        "CAST(x * exp(i % 60 - 30) AS DOUBLE)",
        "CAST(x * exp(i % 30 - 15) AS FLOAT)",
        "CAST(x * 10 ** (i % 20 - 8) AS DECIMAL(30,7))",
        "CAST(x * 10 ** (i % 25) AS HUGEINT)",
        "DATE '1970-01-01' + CAST(x * 4e6 AS INTEGER)",
        "make_timestamp(CAST(x * 10 ** (i % 19) AS BIGINT))",
        "to_timestamp(CAST(x * 10 ** (i % 5 + 8) AS BIGINT))",
        "[CAST(i AS VARCHAR), ' ', NULL][: i % 4]",
    ],
)
def test_the_kernels_write_random_values_as_the_loop_does(engine, value):
    chance = random.Random(value)
    engine.register("numbers", pa.table({"i": range(3000), "x": [chance.uniform(-1, 1) for _ in range(3000)]}))
    held_as, values = _column(engine, f"SELECT CASE WHEN i % 7 > 0 THEN {value} END FROM numbers")
    for is_binary in (False, True):
        writer = codec(held_as, types.pg_type(held_as), is_binary, "America/St_Johns")
        assert writer.column(values).to_pylist() == [writer.each(values[at : at + 1])[0] for at in range(len(values))]


@pytest.mark.parametrize(
    ("value", "name", "text"),
    [
        ("TIMESTAMP_NS '2020-01-02 03:04:05.123456789'", "text", "2020-01-02 03:04:05.123456789"),
        ("'03:04:05.123456789'::TIME_NS", "text", "03:04:05.123456789"),
        ("'2020-01-02 03:04:05.123456789+00'::TIMESTAMPTZ_NS", "text", "2020-01-02 04:04:05.123456789+01"),
        ("'b'::ENUM('a', 'b')", "text", "b"),
        ("'a' || chr(0) || 'b'", "text", "a\0b"),
        ("'POINT (1 2)'::GEOMETRY", "text", "POINT (1 2)"),
        ("NULL", "text", None),
        ("[[1], [], [2, NULL]]", "json", "[[1],[],[2,null]]"),
        ("[{'a': 1}]", "json", '[{"a":1}]'),
        ("{'a': 'NaN', 'b': 'nan'::DOUBLE, 'c': ['-inf'::DOUBLE]}", "json", '{"a":"NaN","b":"NaN","c":["-Infinity"]}'),
        (f"{{'a': {2**127 - 1}, 'b': 0.{'1' * 37}}}", "json", f'{{"a":{2**127 - 1},"b":0.{"1" * 37}}}'),
        ("{'a': 12345678901234.5678}", "json", '{"a":12345678901234.5678}'),
        ("(1, 'a')", "json", '[1,"a"]'),
        ("MAP {1: true}", "json", '{"1":true}'),
        ("union_value(n := 1)", "json", '{"n":1}'),
        ("{'a': 1}::VARIANT", "json", '{"a":1}'),
        ("[1::VARIANT]", "json", "[1]"),
        ("[1, 2]::INTEGER[2]", "_int4", "{1,2}"),
        ("['a'::ENUM('a')]", "_text", "{a}"),
    ],
)
def test_a_type_that_postgresql_lacks_loses_nothing(engine, value, name, text):
    held_as, values = _column(engine, f"SELECT {value}")
    assert types.pg_type(held_as).name == name
    assert codec(held_as, types.pg_type(held_as), False, _ZONE).each(values) == [text and text.encode()]
    if name == "json":
        json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("name", "data", "is_binary", "code"),
    [
        ("int2", b"40000", False, "22003"),
        ("int4", b"x", False, "22P02"),
        ("int4", b"\0", True, "22P03"),
        ("numeric", b"0." + b"1" * 39, False, "22003"),
        ("numeric", b"1e999999999", False, "22003"),
        ("_numeric", b"{1e30,1e-20}", False, "22003"),
        ("text", b"\xff", True, "22021"),
        ("date", b"2024-02-30", False, "22008"),
        ("_int4", b"{1,2", False, "22P02"),
        ("_int4", b"{" * 50, False, "22P02"),
        ("_int4", bytes.fromhex("00000001 00000000 00000017 7fffffff 00000001"), True, "08P01"),
    ],
)
def test_a_malformed_parameter_is_refused(ours, name, data, is_binary, code):
    result = ours.pgconn.exec_params(b"SELECT $1", [data], [types.BY_NAME[name].oid], [is_binary])
    assert result.error_field(psycopg.pq.DiagnosticField.SQLSTATE).decode() == code
