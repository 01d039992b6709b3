import gzip

import pyarrow as pa
import pytest

import plait
from plait.tools.inspection import list_tables


def tables(connection):
    names, failures = connection._use(list_tables)
    assert not failures
    return sorted(names)


def test_a_folder_has_a_table_for_each_file_and_subfolder(source):
    connection = source(
        {
            "a.CSV": "n\n1\n",
            "b.tsv.gz": gzip.compress(b"n\tm\n2\t0\n"),
            "c.jsonl.ZST": pa.compress(b'{"n": 3}', "zstd", asbytes=True),
            "d.parquet/part-0.snappy.parquet": {"n": [4]},
            "d.parquet/_SUCCESS": "",
            "d.parquet/_temporary/part-1.parquet": "half",
            "e.csv": "n\n5\n",
            "e.json": '[{"n": 6}]',
            "._a.csv": "fork",
            "~$a.csv": "lock",
            "notes/README.md": "text",
        }
    )
    names = ["f.a", "f.b", "f.c", "f.d", "f.e_csv", "f.e_json"]
    assert tables(connection) == names
    assert [connection.execute(f"SELECT n FROM {name}").fetchall() for name in names] == [[(n,)] for n in range(1, 7)]


def test_a_glob_is_one_table_named_after_its_source(source):
    connection = source({"x[1]/a1.csv": "n\n1\n", "x[1]/a2.csv": "n\n2\n", "x[1]/b.csv": "n\n4\n"}, "x[1]/a*.csv")
    assert connection.execute("SELECT sum(n) FROM f").fetchall() == [(3,)]


@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", "it's", "a b.c"])
def test_a_file_name_is_literal(source, name):
    connection = source({f"{name}.csv": "n\n1\n", "a1.csv": "n\n2\n"}, f"{name}.csv")
    assert connection.execute(f'FROM f."{name}"').fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("extension", "first", "second"),
    [
        ("csv", "a,b\n1,x\n", "c;A\ny;2\n"),
        ("json", '{"a": 1, "b": "x"}', '[{"c": "y", "a": 2}]'),
        ("parquet", {"a": [1], "b": ["x"]}, {"c": ["y"], "A": [2]}),
    ],
)
def test_columns_match_by_name_also_in_files_added_later(source, put, extension, first, second):
    before = source({f"t/1.{extension}": first})
    assert before.execute("FROM t").fetchall() == [(1, "x")]
    put({f"t/2.{extension}": second})
    assert before.execute("SELECT a, b FROM t ORDER BY a").fetchall() == [(1, "x"), (2, None)]
    assert source({}).execute("FROM t ORDER BY a").fetchall() == [(1, "x", None), (2, None, "y")]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [("t.csv", "a,b\n1,2\n", "c,a\n3,4\n"), ("t.parquet", {"a": [1], "b": [2]}, {"a": [4]})],
)
def test_a_column_that_is_gone_is_not_read_as_null(source, put, name, before, after):
    connection = source({name: before})
    connection.execute("FROM t").fetchall()
    put({name: after})
    assert connection.execute("SELECT a FROM t").fetchall() == [(4,)]
    with pytest.raises(plait.ProgrammingError, match='"b"'):
        connection.execute("SELECT b FROM t").fetchall()


@pytest.mark.parametrize(
    ("name", "content"), [("0.csv", "n\n1\n"), ("0.json", '{"n": 1}'), ("0.parquet", {"n": [1], "file_index": [9]})]
)
def test_folders_below_the_table_give_columns(source, name, content):
    folders = ["year=2023/code=007", "year=2024/code=a%2Fb", "year=__HIVE_DEFAULT_PARTITION__/code=1"]
    connection = source({f"above=1/t/{folder}/{name}": content for folder in folders}, "above=1/t")
    rows = connection.execute("SELECT COLUMNS('^(n|year|code|above)$') FROM f.t ORDER BY year").fetchall()
    assert rows == [(1, 2023, "007"), (1, 2024, "a/b"), (1, None, "1")]


def test_a_condition_on_folders_leaves_the_other_files_unread(source, put):
    connection = source({"t/y=1/0.parquet": {"n": [1]}, "t/y=2/0.parquet": {"n": [2]}})
    assert connection.execute("SELECT a.n, b.n FROM t a JOIN t b ON a.y = 1 AND b.y = 2").fetchall() == [(1, 2)]
    assert connection.execute("FROM t WHERE y = 3").fetchall() == []
    put({"t/y=1/0.parquet": "broken"})
    assert connection.execute("FROM t WHERE y > 1").fetchall() == [(2, 2)]


def test_a_condition_may_choose_only_empty_files(source, put):
    connection = source({"t/file=1/0.csv": "", "t/file=2/0.csv": "n\n1\n"})
    assert [connection.execute("FROM t WHERE file = ?", [n]).fetchall() for n in (1, 2, 3)] == [[], [(1, 2)], []]
    put({"t/file=2/0.csv": ""})
    with pytest.raises(plait.DataError, match="it is empty"):
        connection.execute("SELECT count(*) FROM t").fetchall()


@pytest.mark.parametrize("url", ["**/*.parquet", "t/*.parquet", "t/y=*"])
def test_a_glob_does_not_reach_into_a_delta_table(source, url):
    files = {"t/1.parquet": {"n": [1]}, "t/y=1/2.parquet": {"n": [2]}, "t/_delta_log/0.json": "{}"}
    with pytest.raises(plait.OperationalError, match="Delta table"):
        source(files, url).execute("FROM f.f")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bad.parquet": "not this"}, "not a Parquet file"),
        ({"bad.csv": ""}, "it is empty"),
        ({"bad.csv.gz": "plain"}, "not gzip"),
        ({"bad.json": "{'n': 1}"}, "not valid JSON"),
        ({"bad/1.csv": "n\n1\n", "bad/2.json": "{}"}, "2.json is JSON"),
        ({"bad/1.parquet": {"n": [1]}, "bad/_delta_log/0.json": "{}"}, "Delta table"),
    ],
)
def test_a_broken_file_fails_only_its_table(source, files, message):
    connection = source({"good.csv": "n\n1\n", **files})
    with pytest.raises(plait.DatabaseError, match=message) as raised:
        connection.execute("FROM bad").fetchall()
    assert raised.value.source == "f"
    assert connection.execute("FROM good").fetchall() == [(1,)]


@pytest.mark.parametrize(("extension", "codec"), [("gz", "gzip"), ("zst", "zstd")])
@pytest.mark.parametrize(("kind", "head", "line"), [("csv", "n\n", "{}\n"), ("jsonl", "", '{{"n": {}}}\n')])
def test_a_compressed_file_that_breaks_off_is_no_shorter_table(source, extension, codec, kind, head, line):
    packed = pa.compress((head + "".join(map(line.format, range(200_000)))).encode(), codec, asbytes=True)
    connection = source({f"t.{kind}.{extension}": packed[: len(packed) * 3 // 4]})
    with pytest.raises(plait.DatabaseError, match=extension):
        connection.execute("SELECT count(*) FROM t").fetchall()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("exports/oders.csv", 'Did you mean "orders.csv"'),
        ("exprots/orders.csv", 'Did you mean "exports"'),
        ("exports/*.json", "matches no data file"),
        ("shop.db", "sqlite:///"),
    ],
)
def test_a_wrong_path_is_explained(source, url, message):
    connection = source({"exports/orders.csv": "n\n1\n", "shop.db": ""}, url)
    with pytest.raises(plait.DatabaseError, match=message):
        connection.execute("FROM f.orders")


@pytest.mark.parametrize("url", ["t", "t/**"])
def test_a_hidden_name_is_ignored_unless_it_is_a_partition(source, url):
    names = ["_d=1/a.csv", "._d=1.tmp/a.csv", "_d=1/_old=1.csv"]
    connection = source({f"t/{name}": "n\n7\n" for name in names}, url)
    assert connection.execute(f"FROM {tables(connection)[0]}").fetchall() == [(7, 1)]


@pytest.mark.parametrize(("name", "line"), [("t.csv.gz", b"n\n"), ("t.jsonl.gz", b'{"n": 1}\n')])
def test_a_gzip_file_with_a_wrong_checksum_is_refused(source, put, name, line):
    last = b"123456\n" if line == b"n\n" else b'{"n": 123456}\n'
    packed = gzip.compress(line + last * 400_000, compresslevel=0)
    connection = source({name: packed})
    assert connection.execute("SELECT max(n) FROM t").fetchall() == [(123456,)]
    put({name: b"923456".join(packed.rsplit(b"123456", 1))})
    with pytest.raises(plait.DataError, match="it is damaged"):
        connection.execute("SELECT max(n) FROM t").fetchall()
