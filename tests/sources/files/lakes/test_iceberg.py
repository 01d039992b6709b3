import datetime
import gzip
import json
import random
import shutil
import uuid

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform, VoidTransform
from pyiceberg.types import DateType, IntegerType, LongType, NestedField, StringType, StructType

import plait
from tests.sources.files.lakes.writing import IcebergFolder

K, V, P = NestedField(1, "k", LongType()), NestedField(2, "v", StringType()), NestedField(3, "p", IntegerType())


def rows(connection, query="FROM s.t ORDER BY ALL"):
    return connection.execute(query).fetchall()


@pytest.mark.parametrize("version", ["1", "2"])
def test_each_query_reads_the_current_snapshot(catalog, tmp_path, connect, version):
    data = pa.table({"n": [1, 2, 3], "p": ["a/b c%", None, "x"]})
    table = catalog.create_table("db.t", data.schema, properties={"format-version": version})
    assert rows(connection := connect(str(tmp_path / "db"))) == []
    table.append(data)
    first = table.metadata_location
    table.update_spec().add_identity("p").commit()
    table.append(data)
    table.delete("n = 2")
    assert rows(connection) == [(1, "a/b c%"), (1, "a/b c%"), (3, "x"), (3, "x")]
    assert rows(connect(str(tmp_path / "db/t")), "SELECT sum(n) FROM t WHERE p = 'x'") == [(6,)]
    assert rows(connect(first)) == [(1, "a/b c%"), (2, None), (3, "x")]
    table.manage_snapshots().rollback_to_snapshot(table.history()[0].snapshot_id).commit()
    assert len(rows(connection)) == 3


def test_columns_are_found_by_their_ids_at_any_depth(catalog, tmp_path, connect):
    inner = pa.struct({"x": pa.int32(), "y": pa.string()})
    types = {"a": pa.int32(), "b": pa.string(), "s": inner, "l": pa.list_(inner), "m": pa.map_(pa.string(), inner)}
    item = {"x": 1, "y": "old"}
    table = catalog.create_table("db.t", pa.schema(types))
    table.append(
        pa.table([[1, 2], ["old", "old"], [item, None], [[item, None], []], [[("k", item)], []]], pa.schema(types))
    )
    assert rows(connection := connect(str(tmp_path / "db")), "SELECT b FROM t WHERE a = 1") == [("old",)]
    with table.update_schema() as update:
        update.update_column("a", LongType()).delete_column("b")
        for parent in ("s", "l.element", "m.value"):
            update.delete_column(f"{parent}.y").rename_column(f"{parent}.x", "z")
    with table.update_schema() as update:
        update.rename_column("a", "b")
    with table.update_schema() as update:
        update.add_column("a", StringType())
        for parent in ("s", "l", "m"):
            update.add_column((parent, "y"), StringType())
    item = {"z": 1, "y": None}
    assert rows(connection) == [(1, item, [item, None], {"k": item}, None), (2, None, [], {}, None)]
    assert rows(connection, "SELECT b, typeof(b) FROM t WHERE b = 2 AND a IS NULL") == [(2, "BIGINT")]


def test_files_without_ids_need_a_name_mapping(tmp_path, connect):
    mapping = json.dumps([{"field-id": 1, "names": ["k", "was"]}, {"field-id": 3, "names": ["p"]}])
    day = NestedField(4, "day", DateType(), initial_default=datetime.date(2024, 2, 29))
    for name, properties in {"t": {"schema.name-mapping.default": mapping}, "u": {}}.items():
        table = IcebergFolder(tmp_path / name, Schema(K, V, P, day), **properties)
        table.partition_by((3, IdentityTransform()))
        table.commit(table.data(pa.table({"v": ["dropped"], "was": [1]}), 7))
    connection = connect(str(tmp_path))
    assert rows(connection) == [(1, None, 7, datetime.date(2024, 2, 29))]
    with pytest.raises(plait.DataError, match="no field IDs"):
        rows(connection, "FROM u")


@pytest.mark.parametrize("seed", range(3))
def test_deletes_of_all_kinds_remove_just_their_rows(lake, seed):
    """A list of the live rows is kept by the rules of the specification, through changes of the partitioning."""
    (folder, connect), chance = lake, random.Random(seed)
    table, live, vectors = IcebergFolder(folder / "t", Schema(K, V, P), "s3a://elsewhere/t"), [], set()
    for step in range(12):
        if step % 4 == 2:
            table.partition_by(
                *[[(3, IdentityTransform())], [(3, VoidTransform())], [(3, IdentityTransform())]][step // 4]
            )
        part = chance.choice([1, None])
        partition = [(), (part,), (part,), (None,), (None,), (part,)][step // 2]
        scope = (len(table.specs), part) if step // 2 in (1, 2, 5) else None
        new = [{"k": chance.choice([*range(8), None]), "v": f"{step}.{at}", "p": part} for at in range(8)]
        files = [table.data({key: [row[key] for row in new] for key in "kvp"}, *partition)]
        kind = chance.choice(["equal", "equal", "position", "vector"])
        if kind == "equal":
            key = chance.choice([*range(8), None])
            files.append(table.equality_deletes({"k": [key], "v": ["not compared"]}, [1], *partition))
            live = [it for it in live if it[0]["k"] != key or scope not in (None, it[3])]
        live += [(row, files[0], at, scope) for at, row in enumerate(new)]
        near = [it for it in live if (it[1]["spec"], it[1]["partition"]) == (files[0]["spec"], partition)]
        gone = chance.sample(near, 3) if kind != "equal" else []
        if kind == "position":
            files.append(table.position_deletes([it[1:3] for it in gone], *partition))
        elif gone := [it for it in gone[:1] if it[1]["file_path"] not in vectors]:
            vectors.add(gone[0][1]["file_path"])
            files.append(table.vector(gone[0][1], [gone[0][2]]))
        live = [it for it in live if it not in gone]
        table.commit(*files)
    connection = connect()
    assert set(rows(connection)) == {tuple(it[0].values()) for it in live}
    assert rows(connection, "SELECT count(*) FROM t") == [(len(live),)]
    assert set(rows(connection, "SELECT v FROM t WHERE p = 1")) == {(it[0]["v"],) for it in live if it[0]["p"]}


def test_rows_stay_deleted_by_a_nested_or_a_dropped_column(tmp_path, connect):
    nested = NestedField(4, "s", StructType(NestedField(5, "x", LongType()), NestedField(6, "y", LongType())))
    table = IcebergFolder(tmp_path / "t", Schema(K, V, nested))
    table.commit(table.data({"k": [1, 1, 3, 4], "v": list("abcd"), "s": [{"x": 0, "y": n} for n in range(4)]}))
    table.commit(table.equality_deletes({"k": [1], "v": ["a"]}, [1, 2]), table.equality_deletes({"s": [{"y": 2}]}, [6]))
    table.evolve(V)
    table.commit()
    assert rows(connect(str(tmp_path))) == [("b",), ("d",)]


def test_a_copy_of_a_table_does_not_read_the_original(catalog, lake, tmp_path):
    folder, connect = lake
    table = catalog.create_table("db.t", pa.schema({"n": pa.int64()}))
    table.append(pa.table({"n": [1]}))
    shutil.move(tmp_path / "db/t", folder / "copy")
    file = folder / "copy/metadata" / table.metadata_location.rpartition("/")[2]
    file.with_name("v9.gz.metadata.json").write_bytes(gzip.compress(file.read_bytes()))
    for path in ("", "copy", f"copy/metadata/{file.name}", "copy/metadata/v9.gz.metadata.json"):
        assert rows(connect(path), "FROM copy") == [(1,)]


def test_the_current_metadata_is_not_guessed(tmp_path, connect):
    def make(name, commits):
        table = IcebergFolder(tmp_path / name, Schema(K))
        paths = [table.commit(table.data({"k": [number]})) for number in range(commits)]
        return [tmp_path / name / "metadata" / path.rpartition("/")[2] for path in paths]

    first, last = make("tied", 2)
    shutil.copy(first, last.with_name(f"00002-{uuid.uuid4()}.metadata.json"))
    remade = make("remade", 3)[0].parent
    shutil.copy(make("other", 1)[0], remade)
    first, _ = make("stale", 2)
    first.with_name("version-hint.text").write_text(first.name)
    # A commit that failed long ago casts no doubt, and a hint may lag behind files that are named by their version.
    first, _ = make("failed", 2)
    shutil.copy(first, first.with_name(f"00001-{uuid.uuid4()}.metadata.json"))
    for number, path in enumerate(make("hadoop", 2), 9):
        path.rename(path.with_name(f"v{number}.metadata.json"))
    path.with_name("version-hint.text").write_text("9\n")
    connection = connect(str(tmp_path))
    assert rows(connection, "SELECT count(*) FROM failed, hadoop") == [(4,)]
    for name in ("tied", "remade", "stale"):
        with pytest.raises(plait.DataError, match="Name the current metadata file"):
            rows(connection, f"FROM {name}")
    assert rows(connect(str(last)), "FROM tied") == [(0,), (1,)]


def test_what_cannot_be_read_is_refused(lake):
    folder, connect = lake
    elsewhere = "s3://other/a.parquet" if "buckets" not in folder.parts else f"file://{folder}/a.parquet"
    entries = {
        "orc": {"file_format": "ORC"},
        "secret": {"key_metadata": b"k"},
        "far": {"file_path": elsewhere},
        "cut": {},
    }
    for name, entry in entries.items():
        table = IcebergFolder(folder / name, Schema(K))
        table.commit(table.data({"k": [1]}, **entry))
    for file in folder.glob("cut/metadata/*.avro"):
        file.write_bytes(file.read_bytes()[:-20])
    table = IcebergFolder(folder / "keyless", Schema(K, V))
    table.commit(table.data({"k": [None], "v": ["a"]}))
    table.commit(table.equality_deletes({"v": ["b"]}, [1]))
    connection = connect()
    for name, words in [
        ("orc", "is ORC"),
        ("secret", "is encrypted"),
        ("far", f"names the file {elsewhere}"),
        ("cut", "is cut off"),
        ("keyless", 'lacks the column "k"'),
    ]:
        with pytest.raises(plait.DatabaseError, match=words):
            rows(connection, f"FROM {name}")
