"""Files in a bucket are read as those in a folder are."""

import gzip
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import plait
from plait.sources.files.bucket import _MARKS, Bucket, Version
from plait.sources.files.s3 import _login
from testbed.relay import Relay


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
    [
        ("x/packed.csv.gz", "packed", 1),
        ("x/sales", "sales", 3),
        ("x/*/year=*3", "s", 2),
        ("**/*.parquet", "s", 3),
        ("x/**.json", "s", 1),
    ],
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


def test_an_object_that_is_replaced_while_it_is_read_gives_no_mixture(s3, bucket, connect):
    def write(path, value):
        table = pa.table({"n": [value] * 400_000})
        pq.write_table(table, path, row_group_size=20_000, compression="none", use_dictionary=False)

    write(stored := s3.folder / (name := bucket({})) / "t.parquet", 1)
    os.utime(stored, (1e9, 1e9))
    write(newer := stored.with_suffix(".new"), 2)
    with Relay(s3.port) as relay:
        connection = connect(s3.url(name, relay.port))
        assert connection.execute("SELECT DISTINCT n FROM t").fetchall() == [(1,)]
        relay.after(1_500_000, lambda: newer.replace(stored))
        with pytest.raises(plait.OperationalError, match=r"t\.parquet changed while it was read"):
            connection.execute("SELECT DISTINCT n FROM t").fetchall()
        assert connection.execute("SELECT DISTINCT n FROM t").fetchall() == [(2,)]


@pytest.mark.parametrize(
    ("table", "key", "words"), [("t", "t//a.csv", "has an empty part"), ("u", "u.csv/a.csv", "and a prefix")]
)
def test_a_key_that_no_path_could_have_fails_its_table(s3, bucket, connect, monkeypatch, table, key, words):
    """The server keeps its objects in a folder, so the key is added to its listing."""
    name, objects = bucket({"t/a.csv": "n\n1\n", "u.csv": "n\n2\n", "v.csv": "n\n3\n"}), Bucket.objects

    def extra(root):
        return {f"{name}/{key}": Version(1, 0)} if f"{name}/{key}".startswith(f"{root}/") else {}

    monkeypatch.setattr(Bucket, "objects", lambda self, root: objects(self, root) | extra(root))
    connection = connect(s3.url(name))
    with pytest.raises(plait.OperationalError, match=words):
        connection.execute(f"FROM s.{table}")
    assert connection.execute("FROM s.v").fetchall() == [(3,)]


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


@pytest.mark.parametrize("table", ["parts", "j", "p"])
def test_a_link_that_is_cut_within_any_reply_changes_no_answer(s3, bucket, connect, table):
    files = {"parts/1.csv": "n\n60\n", "parts/2.csv": "n\n10\n", "j.json": '{"n": 70}', "p.parquet": {"n": [70]}}
    with Relay(s3.port) as relay:
        connection = connect(s3.url(bucket(files), relay.port))
        for _ in range(2):
            before = relay.bytes_down
            assert connection.execute(f"SELECT sum(n) FROM {table}").fetchall() == [(70,)]
        # The headers of each reply are longer than a step.
        for size in range(0, relay.bytes_down - before, 400):
            relay.cut_after(size)
            assert connection.execute(f"SELECT sum(n) FROM {table}").fetchall() == [(70,)], size


@pytest.fixture
def file_system(connect):
    def file_system(url):
        config = connect(url)._runner.catalog.source("s").config
        return Bucket(config, _login(config))

    return file_system


def test_a_listing_that_is_cut_within_its_last_page_is_whole(s3, bucket, file_system):
    name = bucket({f"t/{number}.csv": "n\n" for number in range(1001)})
    with Relay(s3.port) as relay:
        storage, before = file_system(s3.url(name, relay.port)), relay.bytes_down
        storage._arrow(name).get_file_info(fs.FileSelector(name, recursive=True))
        listing = relay.bytes_down - before
        for short in range(600, 1600, 300):
            relay.cut_after(listing - short)
            assert len(storage.objects(Path(name))) == 1001


def test_each_thread_reads_where_it_has_sought(s3, bucket, file_system):
    name = bucket({"t.csv": "0123456789"})
    with file_system(s3.url(name)).open(f"{name}/t.csv") as file, ThreadPoolExecutor(1) as other:
        file.seek(2)
        assert other.submit(lambda: (file.seek(5), file.read(2))).result() == (5, b"56")
        assert file.read(2) == b"23"
        assert other.submit(file.read, 99).result() == b"456789"
        assert file.read(1) == b""


def test_bytes_that_look_unwritten_are_read(s3, bucket, file_system):
    name = bucket({"t.csv": b"".join(_MARKS)})
    with file_system(s3.url(name)).open(f"{name}/t.csv") as file:
        assert [file.read(1), file.read(7), file.read(8)] == [_MARKS[0][:1], _MARKS[0][1:], _MARKS[1]]


def test_a_file_that_is_read_in_many_ranges_at_once_gives_its_rows(s3, wide, bucket, connect):
    pads = pq.read_table(s3.folder / wide / "t.parquet")["pad"].to_pylist()
    lines = "".join(f'{{"pad": "{number}{pad}"}}\n' for number in range(4) for pad in pads)
    assert connect(s3.url(bucket({"j.json": lines}))).execute("SELECT count(DISTINCT pad) FROM j").fetchall() == [
        (160_000,)
    ]
    connection = connect(s3.url(wide))
    for _ in range(10):
        assert connection.execute("SELECT count(DISTINCT pad) FROM t").fetchall() == [(40_000,)]


def test_the_secret_may_stand_apart_and_is_never_shown(s3, wide, connect):
    url = s3.url(wide).replace(f":{s3.secret}", "")
    assert connect(url, password=s3.secret).execute("SELECT count(*) FROM t").fetchall() == [(40_000,)]
    with pytest.raises(plait.OperationalError, match=r"SIGNATURE|ACCESS") as caught:
        connect(url, password="hunter2").execute("FROM s.t")
    assert "hunter2" not in str(caught.value)


def test_what_cannot_be_read_is_named(s3, bucket, connect):
    name = bucket({"hudi/.hoodie/x": "{}", "hudi/a.parquet": {"n": [1]}, "cut.parquet": "PAR1"})
    for url, table, words in [
        (s3.url(f"{name}/none"), "t", f"finds no CSV, Parquet or JSON file at s3://{name}/none"),
        (s3.url(name), "hudi", "is a Hudi table"),
        (s3.url(f"{name}/hudi"), "hudi", "is a Hudi table"),
        (s3.url(name), "cut", f"s3://{name}/cut.parquet: it is cut off"),
        (s3.url(name).replace("region=us-east-1&", ""), "t", r"\?region=NAME"),
        (s3.url(name) + "&regio=x", "t", 'Did you mean "region"'),
    ]:
        with pytest.raises(plait.DatabaseError, match=words):
            connect(url).execute(f"FROM s.{table}")
