import datetime
import decimal
import json
import shutil
import subprocess
import sys
import uuid
from http.server import BaseHTTPRequestHandler

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import plait
from plait.sources.files.lakes.session import LakeSession
from tests.sources.files.lakes.writing import DeltaLog, column, struct_of


def rows(connection, query="FROM s.t ORDER BY ALL"):
    return connection.execute(query).fetchall()


def test_each_query_reads_the_current_version(lake):
    folder, connect = lake
    write_deltalake(folder / "t", pa.table({"n": [1, 2, 3], "p": ["a/b c%", None, "x"]}), partition_by=["p"])
    (folder / "plain.csv").write_text("n\n1\n")
    connection, table = connect(), DeltaTable(folder / "t")
    assert rows(connection) == [(1, "a/b c%"), (2, None), (3, "x")]
    table.delete("n = 2")
    table.update({"n": "30"}, predicate="n = 3")
    assert rows(connection) == rows(connect("t")) == [(1, "a/b c%"), (30, "x")]
    table.create_checkpoint()
    write_deltalake(table, pa.table({"n": [4], "p": ["x"], "new": [True]}), mode="append", schema_mode="merge")
    assert rows(connection) == [(1, "a/b c%", None), (4, "x", True), (30, "x", None)]
    assert rows(connection, "SELECT p FROM t JOIN plain USING (n)") == [("a/b c%",)]
    table.delete()
    assert rows(connection, "SELECT count(*), max(n) FROM t") == [(0, None)]


def test_a_table_that_is_made_again_is_not_taken_for_the_old_one(lake):
    folder, connect = lake
    pq.write_table(pa.table({"n": [0]}), (folder / "t").mkdir() or folder / "t/a.parquet")
    assert rows(connection := connect()) == [(0,)]
    for number in (1, 2):
        shutil.rmtree(folder / "t")
        write_deltalake(folder / "t", pa.table({"n": [number]}))
        assert rows(connection) == [(number,)]


def test_a_query_keeps_one_snapshot(tmp_path, monkeypatch):
    for number in range(3):
        write_deltalake(tmp_path / "t", pa.table({"n": [number]}), mode="append")
    read, reads = LakeSession.read, []

    def read_and_overwrite(self, query, warn):
        yield from read(self, query, warn)
        if query.limit is None and query.relations == tuple(query.scans()):
            reads.append(query)
            write_deltalake(tmp_path / "t", pa.table({"n": [100]}), mode="overwrite")

    monkeypatch.setattr(LakeSession, "read", read_and_overwrite)
    with plait.connect(sources={"s": tmp_path}, max_files_per_subquery=1) as connection:
        assert rows(connection, "SELECT (SELECT sum(n) FROM t), (SELECT max(n) FROM t WHERE n > 0)") == [(3, 2)]
        assert len(reads) > 2
        assert rows(connection) == [(100,)]


def test_deletion_vectors_hide_their_rows(lake):
    folder, connect = lake
    log = DeltaLog(folder / "t", column("file_row_number", "string"), features=["deletionVectors"])
    many = {"file_row_number": ["broken" if n % 1000 else str(n) for n in range(5000)]}
    log.commit(
        log.add(many, deleted=[n for n in range(5000) if n % 1000], row_group_size=700),
        log.add({"file_row_number": ["1", "x", "2"]}, deleted=[1], is_inline=True),
        log.add({"file_row_number": ["x"]}, deleted=[0]),
        log.add({"file_row_number": ["3"]}),
    )
    connection = connect()
    assert rows(connection, "SELECT count(*), sum(file_row_number::INT) FROM t") == [(8, 10_006)]
    # A deleted row may not make a condition fail.
    for condition in ("file_row_number::INT > 2000", "(file_row_number::JSON ->> '$') IN ('3000', '4000')"):
        assert rows(connection, f"FROM t WHERE {condition} ORDER BY 1") == [("3000",), ("4000",)]
    for vector in folder.glob("t/ab/*"):
        vector.write_bytes(vector.read_bytes()[:-5] + bytes([255] * 5))
    with pytest.raises(plait.DataError, match=r"deletion vector of .* is damaged"):
        rows(connection)


def with_id(name, type_, id_):
    return pa.field(name, type_, metadata={"PARQUET:field_id": str(id_)})


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_mapped_columns_follow_their_renaming(tmp_path, connect, mapping):
    def schema(first, second, *members):
        items = {"type": "array", "elementType": struct_of(*members), "containsNull": True}
        return column(first, "long", "c1", 1), column(second, "long", "c2", 2), column("l", items, "c3", 3)

    old = schema("a", "b", column("x", "long", "c4", 4), column("y", "long", "c5", 5))
    log = DeltaLog(tmp_path / "t", *old, column("p", "date", "c9", 9), partition_by=["p"], mapping=mapping)
    a, b, c, x, y = (f"c{n}" if mapping == "name" else f"other{n}" for n in range(1, 6))
    items = pa.list_(pa.struct([with_id(x, pa.int64(), 4), with_id(y, pa.int64(), 5)]))
    fields = [with_id(a, pa.int64(), 1), with_id(b, pa.int64(), 2), with_id(c, items, 3)]
    stats = {"minValues": {"c1": 1, "c2": 2}, "maxValues": {"c1": 1, "c2": 2}}
    data = pa.table([[1], [2], [[{x: 4, y: 5}, None]]], pa.schema(fields))
    log.commit(log.add(data, partition={"c9": "2024-02-29"}, stats=stats))
    # The columns swap their names. The member y is dropped, and another of that name is added.
    new = schema("b", "a", column("y", "long", "c6", 6), column("z", "long", "c4", 4))
    log._partition_by = ["day"]
    log.commit(log.schema(*new, column("day", "date", "c9", 9)))
    query = "SELECT a, b, l, day FROM t WHERE a = 2 AND b = 1 AND day > DATE '2024-01-01'"
    assert rows(connect(str(tmp_path)), query) == [(2, 1, [{"y": None, "z": 4}, None], datetime.date(2024, 2, 29))]


def test_widened_types_and_old_timestamps_keep_their_values(tmp_path):
    types = {"i": "decimal(20,2)", "f": "double", "d": "timestamp_ntz", "at": "timestamp"}
    columns = [column(name, type_) for name, type_ in types.items()]
    log = DeltaLog(tmp_path / "t", *columns, features=["typeWidening", "timestampNtz"])
    noon = datetime.datetime(2024, 1, 1, 12)
    data = {"I": pa.array([7], pa.int32()), "f": pa.array([0.1], pa.float32()), "d": [noon.date()], "at": [noon]}
    stats = {"minValues": {"f": 0.1}, "maxValues": {"f": 0.1}}
    log.commit(log.add(data, stats=stats, use_deprecated_int96_timestamps=True))
    with plait.connect(sources={"s": tmp_path}, timezone="Asia/Tokyo") as connection:
        [(number, day, at)] = rows(connection, 'SELECT i, d, "at" FROM t WHERE f = 0.1::FLOAT::DOUBLE')
    assert (number, day, at) == (decimal.Decimal(7), noon.replace(hour=0), noon.replace(tzinfo=datetime.UTC))


def test_a_variant_is_json(tmp_path, connect):
    log = DeltaLog(tmp_path / "t", column("v", "variant"), features=["variantType"])
    log.commit(log.add({"v": [{"value": b"\x0c\x07", "metadata": b"\x01\x00\x00"}, None]}))
    assert rows(connect(str(tmp_path)), "SELECT v, typeof(v) FROM t") == [("7", "JSON"), (None, "JSON")]


def test_an_override_applies(tmp_path, connect):
    write_deltalake(tmp_path / "t", pa.table({"n": ["9", "10"], "p": ["07", "8"]}), partition_by=["p"])
    connection = connect(str(tmp_path), types={"t.n": "INTEGER", "t.p": "INTEGER"})
    assert rows(connection, "FROM t WHERE n > 5 AND p = 7") == [(9, 7)]


def test_only_the_log_since_the_last_checkpoint_is_fetched(s3, bucket, connect):
    folder = s3.folder / (name := bucket({}))
    for number in range(3):
        write_deltalake(folder / "t", pa.table({"n": [number]}), mode="append")
        if number == 1:
            DeltaTable(folder / "t").create_checkpoint()
    (folder / f"t/_delta_log/{0:020}.json").write_text("broken")
    (folder / f"t/_delta_log/{2:020}.checkpoint.{1:010}.{2:010}.parquet").write_text("The second part is missing.")
    assert rows(connect(s3.url(name))) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_sidecars_are_read_only_from_the_log(lake, serve, form):
    (folder, connect), requests = lake, []

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)

    for name, path in {"t": "a.parquet", "far": f"{serve(Handler)}/a.parquet?X-Amz-Signature=1"}.items():
        write_deltalake(folder / name, pa.table({"n": [1]}))
        DeltaTable(folder / name).create_checkpoint()
        (log := folder / name / "_delta_log").joinpath("_sidecars").mkdir()
        actions = pq.read_table(old := log / f"{0:020}.checkpoint.parquet")
        old.unlink()
        (log / "_last_checkpoint").unlink()
        pq.write_table(actions.select(["add", "remove"]).filter(actions["add"].is_valid()), log / "_sidecars/a.parquet")
        sidecar = {"path": path, "sizeInBytes": (log / "_sidecars/a.parquet").stat().st_size, "modificationTime": 0}
        checkpoint = log / f"{0:020}.checkpoint.{uuid.uuid4()}.{form}"
        if form == "json":
            commit = (log / f"{0:020}.json").read_text().splitlines()
            lines = [line for line in commit if json.loads(line).keys() & {"protocol", "metaData"}]
            checkpoint.write_text("\n".join([*lines, json.dumps({"sidecar": sidecar})]))
        else:
            parts = [actions.select(["protocol", "metaData"]), pa.table({"sidecar": [sidecar]})]
            pq.write_table(pa.concat_tables(parts, promote_options="default"), checkpoint)
    connection = connect()
    assert rows(connection) == [(1,)]
    with pytest.raises(plait.NotSupportedError, match="its checkpoint names http"):
        rows(connection, "FROM far")
    assert not requests


def test_what_cannot_be_read_is_refused(lake):
    folder, connect = lake
    DeltaLog(folder / "future", column("n", "long"), features=["timeTravelInReverse"])
    logs = {name: DeltaLog(folder / name, column("n", "long")) for name in ("gap", "lost", "misfit", "far")}
    for log in logs.values():
        log.commit(log.add({"n": [1]}, name="a.parquet"), log.add({"n": [2]}))
    logs["gap"].version += 1
    logs["gap"].commit(logs["gap"].add({"n": [1]}))
    (folder / "lost/a.parquet").unlink()
    logs["misfit"].commit(logs["misfit"].add({"n": [1.5]}))
    logs["far"].commit({"add": logs["far"].add({"n": [1]})["add"] | {"path": "gs://other/a.parquet"}})
    connection = connect()
    for table, words in [
        ("future", "timeTravelInReverse"),
        ("gap", "not contiguous"),
        ("lost", r"a\.parquet: it does not exist|does not exist .*a\.parquet"),
        ("misfit", '"n" is of the type BIGINT, but a file has it as DOUBLE'),
        ("far", "names the file gs://other/a.parquet"),
    ]:
        with pytest.raises(plait.DatabaseError, match=words):
            rows(connection, f"FROM {table}")


SCRIPT = """
import os, sys, plait
def ask(table):
    try:
        print(plait.connect(sources={"s": sys.argv[1]}).execute(f"FROM {table}").fetchall(), flush=True)
    except plait.Error as error:
        print(error, flush=True)
ask("plain")
print({"deltalake", "pyiceberg", "pyroaring"} & set(sys.modules))
sys.modules["pyiceberg"] = None
ask("ice")
ask("t")
if not os.fork():
    ask("t")
    os._exit(0)
os.wait()
"""


def test_the_libraries_are_needed_only_for_their_tables_and_survive_a_fork(tmp_path, put):
    put({"plain.csv": "n\n1\n", "ice/metadata/v1.metadata.json": "{}"})
    write_deltalake(tmp_path / "t", pa.table({"n": [2]}))
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True).splitlines()
    assert lines[:2] == ["[(1,)]", "set()"]
    assert 'needs the extra "iceberg"' in lines[2]
    assert lines[3:] == ["[(2,)]", "[(2,)]"]
