"""Files are skipped where their metadata allows it, and never where that would change an answer."""

import datetime
import decimal
import math
import os
import random

import duckdb
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform, DayTransform, MonthTransform
from pyiceberg.types import DateType, LongType, NestedField, StringType, TimestamptzType

import plait
from tests.sources.files.lakes.writing import DeltaLog, IcebergFolder, column

MOMENTS = [
    datetime.datetime.fromisoformat(text)
    for text in ("1969-12-31 23:59:59.999999", "2024-03-30 23:30", "2024-03-31 01:00:00.000999", "9999-01-01")
]
FLOATS = [-math.inf, -0.0, 0.0, 0.1, 1e-45, 16777217.0, math.inf, math.nan]
TEXTS = ["a", "A", "a" * 70, "a" * 70 + "b", "a" * 15 + "\U0010ffff" * 60, "é", "\uffff", "\U0001f600", "z\x7f"]
DECIMALS = ["-0.29", "0.29", "12345678901234567890123.01", "12345678901234567890123.02", "-9007199254740993"]
VALUES = {
    "i": pa.array([-(2**63), -1, 0, 5, 2**53 + 1, 2**63 - 1]),
    "f": pa.array(FLOATS, pa.float32()),
    "d": pa.array(FLOATS),
    "s": pa.array(["", *TEXTS]),
    "n": pa.array(map(decimal.Decimal, DECIMALS), pa.decimal128(30, 2)),
    "b": pa.array([True, False]),
    "day": pa.array([each.date() for each in MOMENTS]),
    "ts": pa.array(MOMENTS, pa.timestamp("us")),
    "tz": pa.array(MOMENTS, pa.timestamp("us", "UTC")),
    "p": pa.array(["1", "x", "X y"]),
    "q": pa.array([each.date() for each in MOMENTS[:2]]),
}
OTHERS = [
    "s LIKE 'aa%'",
    "upper(p) LIKE 'X%'",
    "CASE WHEN p = '1' THEN p::INT END = 1",
    "tz::DATE = DATE '2024-03-31'",
    "tz < ts",
    "tz >= DATE '2024-03-31'",
    "year(day) = 1969",
    "day < TIMESTAMP '2024-03-30 12:00'",
    "dayofweek(q) = 3",
    "coalesce(p, 'x') = 'x'",
    "f = 0.1::DOUBLE",
    "f > 0.1::DOUBLE",
    "i % 2 = 1",
    "i > 4.5",
    "isnan(d)",
    "b",
]


def conditions(chance, oracle):
    literals = {
        name: [f"'{text}'::{type_}" for text, type_ in oracle.sql("SELECT x::TEXT, typeof(x) FROM one").fetchall()]
        for name, values in VALUES.items()
        if oracle.register("one", pa.table({"x": values}))
    }

    def condition(depth):
        name = chance.choice(list(VALUES))
        one, other = (chance.choice([*literals[name] * 4, "NULL"]) for _ in range(2))
        if depth and chance.random() < 0.4:
            junction = chance.choice([" AND ", " OR "]).join(condition(depth - 1) for _ in range(2))
            return f"{chance.choice(['', 'NOT '])}({junction})"
        forms = [f"{name} {op} {one}" for op in ("=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
        forms += [f"{name} IS NULL", f"{name} IS NOT NULL", f"{name} IN ({one}, {other})", chance.choice(OTHERS)]
        return chance.choice([*forms, f"{name} NOT IN ({one}, {other})"])

    while True:
        yield condition(2)


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_RANDOM_LAKES", "1"))))
def test_no_condition_loses_a_row(kind, seed, catalog, tmp_path):
    chance, parts = random.Random(seed), []
    for number in range(6):
        pools = {name: chance.choices([*range(len(values)), None], k=2) for name, values in VALUES.items()}
        columns = {
            name: VALUES[name].take(pa.array(chance.choices(pool, k=3), pa.int32())) for name, pool in pools.items()
        }
        parts.append(part := pa.table({"id": range(3 * number, 3 * number + 3), **columns}))
        if kind == "delta":
            write_deltalake(tmp_path / "db/t", part, mode="append", partition_by=["p", "q"])
            continue
        table = catalog.create_table_if_not_exists("db.t", part.schema)
        if number in (2, 4):
            table.update_spec().add_identity("p" if number == 2 else "q").commit()
        table.append(part)
    with (
        duckdb.connect() as oracle,
        plait.connect(sources={"s": tmp_path / "db"}, timezone="Europe/Oslo") as connection,
        plait.connect(sources={"s": tmp_path / "db"}, timezone="Europe/Oslo", pushdown="copy") as copying,
    ):
        oracle.execute("SET TimeZone = 'Europe/Oslo'").from_arrow(pa.concat_tables(parts)).to_table("t")
        whole = "SELECT t::VARCHAR FROM t ORDER BY id"
        assert copying.execute(whole).fetchall() == oracle.execute(whole).fetchall()
        for _, condition in zip(range(80), conditions(chance, oracle), strict=False):
            query = f"SELECT id FROM t WHERE {condition} ORDER BY id"
            assert connection.execute(query).fetchall() == oracle.execute(query).fetchall(), condition


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_conditions_and_keys_skip_files(kind, catalog, tmp_path, make_source):
    for number, name in enumerate("abc"):
        part = pa.table(
            {"n": range(number * 9000, (number + 1) * 9000), "p": [name] * 9000, "x": [float(number)] * 9000}
        )
        if kind == "delta":
            write_deltalake(tmp_path / "db/t", part, mode="append", partition_by=["p"])
        else:
            table = catalog.create_table_if_not_exists("db.t", part.schema)
            if not number:
                table.update_spec().add_identity("p").commit()
            table.append(part)
    keys = make_source("sqlite", "CREATE TABLE k (n INTEGER)", "INSERT INTO k VALUES (3), (77), (20000)")
    with plait.connect(sources={"s": tmp_path / "db", "o": keys}) as connection:
        for condition, files in {
            "n = 9000": 1,
            "n < 5 OR p = 'c'": 2,
            "upper(p) = 'B'": 1,
            "n IS NULL": 0,
            "x < 0.5": 1,
            "x > 5": 3,  # A NaN would be greater.
            "n + x = 3": 3,
        }.items():
            assert connection.explain(f"FROM t WHERE {condition}").cost.files == files, condition
        joined = "SELECT n, p FROM o.k JOIN t USING (n) ORDER BY n"
        connection.explain(joined)
        next(tmp_path.glob("db/t/**/p=b/*.parquet")).unlink()
        assert connection.execute(joined).fetchall() == [(3, "a"), (77, "a"), (20000, "c")]


def test_each_scan_of_a_table_gets_its_files(tmp_path, connect):
    write_deltalake(tmp_path / "t", pa.table({"n": [1, 2, 3], "p": [1, 2, 3]}), partition_by=["p"])
    connection = connect(str(tmp_path))
    for query, expected in {
        "SELECT a.n, b.n FROM t a JOIN t b ON a.n + 1 = b.n WHERE a.p = 1 AND b.p = 2": [(1, 2)],
        "SELECT a.n, b.n FROM t a LEFT JOIN t b ON a.n = b.n AND a.p = 1 ORDER BY 1": [(1, 1), (2, None), (3, None)],
        "SELECT a.n FROM t a LEFT JOIN t b ON a.n + 1 = b.n WHERE b.p IS NULL": [(3,)],
        "SELECT n FROM t WHERE p = 1 AND n + 2 = (SELECT max(n) FROM t)": [(1,)],
    }.items():
        assert connection.execute(query).fetchall() == expected


def test_bounds_that_a_writer_has_cut_short_lose_no_row(tmp_path, connect):
    log = DeltaLog(tmp_path / "t", column("s", "string"), column("ts", "timestamp"), column("added", "long"))
    moment = datetime.datetime(2024, 1, 1, 0, 0, 0, 123999, datetime.UTC)
    for greatest in ("ab", "ab\ufffd", "ab\x7f"):
        bounds = {"s": greatest, "ts": "2024-01-01T01:00:00.123+01:00"}
        stats = {"minValues": bounds | {"s": "ab"}, "maxValues": bounds, "nullCount": {"s": 0, "ts": 0}}
        log.commit(log.add({"s": ["ab\U0001f600"], "ts": [moment]}, stats=stats))
    connection = connect(str(tmp_path))
    query = "SELECT count(*) FROM t WHERE s = ? AND ts = ? AND added IS NULL"
    assert connection.execute(query, ["ab\U0001f600", moment]).fetchall() == [(3,)]
    assert connection.explain("FROM t WHERE s >= 'ac'").cost.files == 0


@pytest.mark.parametrize(
    ("type_", "transform", "values"),
    [
        (LongType(), BucketTransform(64), [1, 2, 34]),
        (StringType(), BucketTransform(64), ["a", "é", "iceberg"]),
        (DateType(), BucketTransform(64), [each.date() for each in MOMENTS[:3]]),
        (
            DateType(),
            MonthTransform(),
            [datetime.date(1969, 6, 30), datetime.date(2024, 2, 29), datetime.date(2024, 3, 1)],
        ),
        (TimestamptzType(), DayTransform(), [each.replace(tzinfo=datetime.UTC) for each in MOMENTS[:3]]),
    ],
    ids=str,
)
def test_hidden_partitions_skip_files_without_statistics(tmp_path, type_, transform, values):
    table = IcebergFolder(tmp_path / "t", Schema(NestedField(1, "v", type_)))
    table.partition_by((1, transform))
    table.commit(*(table.data({"v": [value]}, transform.transform(type_)(value)) for value in values))
    with plait.connect(sources={"s": tmp_path}, timezone="Asia/Tokyo") as connection:
        for value in values:
            assert connection.execute("FROM t WHERE v = ?", [value]).fetchall() == [(value,)]
            assert connection.explain("FROM t WHERE v = ?", [value]).cost.files == 1
        assert len(connection.execute("FROM t WHERE v <> ?", values[:1]).fetchall()) == 2
