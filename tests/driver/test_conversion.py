import datetime
import decimal
import uuid

import duckdb
import numpy as np
import pytest

from plait.embedded import quote_text

UNUSUAL = [
    "NULL",
    "[]",
    "[(1, 'a')]",
    "{'a': (1, 2)}",
    "{'a': 1}::VARIANT",
    "['{}'::JSON]",
    "MAP {}",
    "[TIMESTAMPTZ '2024-07-01 12:00Z']",
    "'a' COLLATE nocase",
    "['a'::ENUM('a', 'b')]",
    "sum(1)",
]
PARAMETERS = [
    *(None, True, 1, -(2**63), 2**70, 1.5, float("inf"), decimal.Decimal("1.50"), "", "it's \\ ? é", "a\0b"),
    *(b"\xff", bytearray(b"a"), uuid.UUID(int=7), [1, None], (1, 2), {"a": 1}, datetime.timedelta(1, 2, 3)),
    *(datetime.date(2020, 1, 2), datetime.time(1, 2), datetime.datetime(2020, 1, 2, 3)),
    datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.timezone(datetime.timedelta(hours=-5))),
]


@pytest.fixture(scope="module")
def reference():
    with duckdb.connect() as instance:
        instance.execute("SET TimeZone = 'Europe/Oslo'")
        yield instance


def _seen(cursor):
    return [(name, str(type_)) for name, type_, *_ in cursor.description], repr(cursor.fetchall())


def test_every_type_gives_what_duckdb_gives(con, reference):
    extremes = reference.sql("SELECT * EXCLUDE (large_enum, medium_enum, timestamp_tz) FROM test_all_types()")
    rows = extremes.project("CAST(COLUMNS(*) AS VARCHAR)").fetchall()
    values = [
        f"CAST({'NULL' if text is None else quote_text(text.replace(chr(0), ''))} AS {type_})"
        for row in rows
        for text, type_ in zip(row, extremes.types, strict=True)
    ]
    assert len(values) > 100
    query = f"SELECT {', '.join(f'{value} AS c{place}' for place, value in enumerate([*values, *UNUSUAL]))}"
    assert _seen(con.execute(query)) == _seen(reference.execute(query))
    assert repr(con.execute(query).fetch_arrow_table()) == repr(reference.sql(query).to_arrow_table())


@pytest.mark.parametrize("value", PARAMETERS, ids=repr)
def test_a_parameter_means_what_it_means_to_duckdb(con, reference, value):
    for query, given in (("SELECT ? AS v", [value]), ("SELECT $v AS a, $v IS NULL AS b", {"V": value})):
        assert _seen(con.execute(query, given)) == _seen(reference.execute(query, given))


def test_numpy_numbers_are_parameters_too(con):
    given = [np.int64(2**62 + 1), np.float32(0.5), np.bool_(True), [np.uint8(3)]]
    assert con.execute("SELECT ?, ?, ?, ?", given).fetchall() == [(2**62 + 1, 0.5, True, [3])]


@pytest.mark.parametrize("rows", [3, 500])
def test_columns_with_nulls_and_repeats_give_what_duckdb_gives(con, reference, rows):
    values = [
        "(i % 7 - 3)::DECIMAL(4, 0)",
        "(i % 7 * 0.0000000001)::DECIMAL(38, 10)",
        "(i - 2) * (1::HUGEINT << 100)",
        "md5(i::VARCHAR)::UUID",
        "DATE '0001-01-01' + (i * 7000)::INT",
        "DATE '9999-12-30' + i::INT",
        "TIMESTAMP '1969-12-31 23:59:59.999998' + to_microseconds(i)",
        "TIMESTAMPTZ '2024-10-26 23:30Z' + to_hours(i)",
        "(i / 10)::FLOAT",
        "to_days(i::INT)",
    ]
    items = ", ".join(f"CASE WHEN i <> 1 THEN {value} END AS c{place}" for place, value in enumerate(values))
    query = f"SELECT {items} FROM range({rows}) AS t(i)"
    assert _seen(con.execute(query)) == _seen(reference.execute(query))
