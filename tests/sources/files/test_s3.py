"""Files in a bucket are read as those in a folder are."""

import gzip
import random
import secrets

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import plait
from testbed.relay import Relay


@pytest.fixture
def bucket(s3, put):
    """`bucket(files)` stores them in a new bucket, and gives its name."""

    def bucket(files):
        (folder := s3.folder / f"b{secrets.token_hex(4)}").mkdir()
        put({folder / name: content for name, content in files.items()})
        return folder.name

    return bucket


@pytest.fixture(scope="module")
def wide(s3):
    """A bucket with `t.parquet` and `u.csv`, each of a few megabytes."""
    chance = random.Random(0)
    table = pa.table({"n": range(40_000), "pad": [chance.randbytes(50).hex() for _ in range(40_000)]})
    (folder := s3.folder / "wide").mkdir()
    pq.write_table(table, folder / "t.parquet", row_group_size=4000)
    (folder / "u.csv").write_text("n,pad\n" + "".join(f"{row['n']},{row['pad']}\n" for row in table.to_pylist()))
    return folder.name


FILES = {
    "x/odd [1]#?.csv": "a;b\r\n1;2,5\r\n",
    "x/packed.csv.gz": gzip.compress(b"n\n7\n"),
    "x/events.json": '[{"n": 1}]',
    "x/sales/year=2023/a.parquet": {"n": [1.0, float("nan")]},
    "x/sales/year=2024/a.parquet": {"n": [3.0], "note": ["k"]},
    "x/sales/_temporary/b.parquet": "broken",
    "x/readme.md": "text",
}


def test_a_prefix_is_a_folder(s3, bucket, connect):
    connection = connect(s3.url(f"{bucket(FILES)}/x/"))
    assert connection.execute('FROM "odd [1]#?", packed, events').fetchall() == [(1, 2.5, 7, 1)]
    query = "SELECT year, count(*), max(note) FROM sales WHERE n > 2 GROUP BY year ORDER BY year"
    assert connection.execute(query).fetchall() == [(2023, 1, None), (2024, 1, "k")]
    assert connection.explain("FROM sales WHERE year = 2024").cost.files == 1


@pytest.mark.parametrize(
    ("path", "table", "rows"),
    [("x/packed.csv.gz", "packed", 1), ("x/sales", "sales", 3), ("x/*/year=*3", "s", 2), ("**/*.parquet", "s", 3)],
)
def test_a_url_may_name_one_table(s3, bucket, connect, path, table, rows):
    connection = connect(s3.url(f"{bucket(FILES)}/{path}"))
    assert connection.execute(f"SELECT count(*) FROM s.{table}").fetchall() == [(rows,)]


def test_each_query_sees_new_objects(s3, bucket, put, connect):
    name = bucket({"t/a.csv": "n\n1\n"})
    connection = connect(s3.url(name))
    assert connection.execute("SELECT sum(n) FROM t").fetchall() == [(1,)]
    put({s3.folder / name / "t/a.csv": "n\n10\n20\n", s3.folder / name / "t/b.csv": "n\n5\n"})
    assert connection.execute("SELECT sum(n) FROM t").fetchall() == [(35,)]


def test_only_the_needed_parts_of_parquet_travel(s3, wide, connect):
    with Relay(s3.port) as relay:
        connection = connect(s3.url(wide, relay.port))
        assert connection.execute("SELECT length(pad) FROM t WHERE n = 7").fetchall() == [(100,)]
        assert relay.bytes_down < (s3.folder / wide / "t.parquet").stat().st_size / 3


@pytest.mark.parametrize("table", ["t", "u"])
def test_a_broken_read_is_no_shorter_result(s3, wide, connect, table):
    query = f"SELECT count(*), min(length(pad)) FROM s.{table}"
    with Relay(s3.port) as relay:
        connection = connect(s3.url(wide, relay.port))
        assert connection.execute(query).fetchall() == [(40_000, 100)]
        relay.cut_after(1_000_000)
        assert connection.execute(query).fetchall() == [(40_000, 100)]
    with pytest.raises(plait.OperationalError, match="NETWORK_CONNECTION") as caught:
        connection.execute(query).fetchall()
    assert caught.value.source == "s"


def test_the_secret_may_stand_apart_and_is_never_shown(s3, wide, connect):
    url = s3.url(wide).replace(f":{s3.secret}", "")
    assert connect(url, password=s3.secret).execute("SELECT count(*) FROM t").fetchall() == [(40_000,)]
    with pytest.raises(plait.OperationalError, match=r"SIGNATURE|ACCESS") as caught:
        connect(url, password="hunter2").execute("FROM s.t")
    assert "hunter2" not in str(caught.value)


def test_what_cannot_be_read_is_named(s3, bucket, connect):
    name = bucket({"delta/_delta_log/0.json": "{}", "delta/a.parquet": {"n": [1]}, "cut.parquet": "PAR1"})
    for url, table, words in [
        (s3.url(f"{name}/none"), "t", f"finds no CSV, Parquet or JSON file at s3://{name}/none"),
        (s3.url(name), "delta", "is a Delta table"),
        (s3.url(f"{name}/delta"), "delta", "is a Delta table"),
        (s3.url(name), "cut", f"s3://{name}/cut.parquet: it is cut off"),
        (s3.url(name).replace("region=us-east-1&", ""), "t", r"\?region=NAME"),
        (s3.url(name) + "&regio=x", "t", 'Did you mean "region"'),
    ]:
        with pytest.raises(plait.DatabaseError, match=words):
            connect(url).execute(f"FROM s.{table}")
