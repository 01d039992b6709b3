"""Writes Delta and Iceberg tables file by file, for the features that their Python libraries cannot write."""

import itertools
import json
import struct
import uuid
import zlib
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io.pyarrow import PyArrowFileIO, schema_to_pyarrow
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyroaring import BitMap64

CLOCK = itertools.count(1)
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def z85(content):
    content += bytes(-len(content) % 4)
    return "".join(
        Z85[word // 85**power % 85] for (word,) in struct.iter_unpack(">I", content) for power in range(4, -1, -1)
    )


def bitmap(positions):
    return struct.pack("<I", 1681511377) + BitMap64(positions).serialize()


def framed(positions):
    content = bitmap(positions)
    return struct.pack(">I", len(content)) + content + struct.pack(">I", zlib.crc32(content))


def column(name, type_, physical=None, id_=None):
    mapping = {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": id_}
    return {"name": name, "type": type_, "nullable": True, "metadata": mapping if physical else {}}


def struct_of(*columns):
    return {"type": "struct", "fields": list(columns)}


class DeltaLog:
    def __init__(self, folder, *columns, partition_by=(), features=(), mapping=None):
        self.folder, self.version, self._partition_by, self._mapping = folder, -1, list(partition_by), mapping
        (folder / "_delta_log").mkdir(parents=True)
        features = [*features, *["columnMapping"] * bool(mapping)]
        protocol = {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": features,
        }
        self.commit({"protocol": protocol}, self.schema(*columns))

    def commit(self, *actions):
        self.version += 1
        (self.folder / f"_delta_log/{self.version:020}.json").write_text("\n".join(map(json.dumps, actions)))

    def schema(self, *columns):
        mapping = {"delta.columnMapping.mode": self._mapping, "delta.columnMapping.maxColumnId": "99"}
        return {
            "metaData": {
                "id": str(uuid.uuid4()),
                "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps(struct_of(*columns)),
                "partitionColumns": self._partition_by,
                "configuration": mapping if self._mapping else {},
            }
        }

    def add(self, rows, *, partition=None, stats=None, deleted=None, is_inline=False, name=None, **options):
        path = self.folder / (name or f"{uuid.uuid4()}.parquet")
        pq.write_table(rows := pa.table(rows), path, **options)
        action = {"path": quote(path.name), "partitionValues": partition or {}, "size": path.stat().st_size}
        action |= {"modificationTime": self.version, "dataChange": True}
        action["stats"] = json.dumps({"numRecords": len(rows), **(stats or {})})
        if deleted is not None:
            vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap(deleted))}
            if not is_inline:
                (self.folder / "ab").mkdir(exist_ok=True)
                id_, before = uuid.uuid4(), b"\x01" + framed([0])
                (self.folder / f"ab/deletion_vector_{id_}.bin").write_bytes(before + framed(deleted))
                vector = {"storageType": "u", "pathOrInlineDv": f"ab{z85(id_.bytes)}", "offset": len(before)}
            action["deletionVector"] = vector | {"sizeInBytes": len(bitmap(deleted)), "cardinality": len(deleted)}
        return {"add": action}


class IcebergFolder:
    """A table of format version 3, which records `location` as its place."""

    def __init__(self, folder, schema, location=None, **properties):
        self.folder, self.location, self.properties = folder, location or f"file://{folder}", properties
        self.schemas, self.specs, self.sequence = [schema], [PartitionSpec(spec_id=0)], 0
        self._manifests, self._id = [], str(uuid.uuid4())
        for name in ("data", "metadata"):
            (folder / name).mkdir(parents=True)

    def evolve(self, *fields):
        self.schemas.append(Schema(*fields, schema_id=len(self.schemas)))

    def partition_by(self, *pairs):
        """Each pair is a field ID and a transform."""
        start = 1000 + 10 * len(self.specs)
        fields = (PartitionField(id_, start + at, it, f"p{start + at}") for at, (id_, it) in enumerate(pairs))
        self.specs.append(PartitionSpec(*fields, spec_id=len(self.specs)))

    def data(self, rows, *partition, **entry):
        """Columns that are given as a dict get the types and the field IDs of the schema."""
        if isinstance(rows, dict):
            rows = pa.table(rows, schema_to_pyarrow(self.schemas[-1].select(*rows)))
        pq.write_table(rows, self.folder / (name := f"data/{uuid.uuid4()}.parquet"))
        return self._entry(name, partition, **{"record_count": len(rows), **entry})

    def equality_deletes(self, rows, ids, *partition):
        return self.data(rows, *partition, content=2, equality_ids=ids)

    def position_deletes(self, positions, *partition):
        """Takes pairs of a data file and a position."""
        ids = {"file_path": (pa.string(), 2147483546), "pos": (pa.int64(), 2147483545)}
        schema = pa.schema(
            pa.field(name, it, metadata={"PARQUET:field_id": str(id_)}) for name, (it, id_) in ids.items()
        )
        rows = pa.table([[file["file_path"] for file, _ in positions], [at for _, at in positions]], schema)
        return self.data(rows, *partition, content=1)

    def vector(self, file, positions):
        (self.folder / (name := f"data/{uuid.uuid4()}.puffin")).write_bytes(b"PFA1" + framed(positions) + b"PFA1")
        place = {"referenced_data_file": file["file_path"], "content_offset": 4}
        place |= {"content_size_in_bytes": len(framed(positions)), "record_count": len(positions)}
        return self._entry(name, file["partition"], content=1, file_format="PUFFIN", **place)

    def commit(self, *files):
        """Gives the location of the new metadata file."""
        self.sequence += 1
        for file in files:
            spec = self.specs[file["spec"]]
            type_ = manifest.data_file_with_partition(spec.partition_type(self.schemas[-1]), 3)
            stored = manifest.DataFile.from_args(3, **{**file, "partition": Record(*file["partition"])})
            entry = manifest.ManifestEntry.from_args(3, status=1, data_file=stored)
            path = self._avro(manifest.manifest_entry_schema_with_data_file(3, type_), [entry])
            counts = {f"{a}_{b}_count": 0 for a in ("added", "existing", "deleted") for b in ("files", "rows")}
            numbers = dict.fromkeys(("sequence_number", "min_sequence_number", "added_snapshot_id"), self.sequence)
            listed = {"manifest_length": 0, "partition_spec_id": spec.spec_id, "content": min(file["content"], 1)}
            self._manifests.append(manifest.ManifestFile.from_args(manifest_path=path, **listed, **numbers, **counts))
        snapshot = dict.fromkeys(("snapshot-id", "sequence-number", "timestamp-ms"), self.sequence)
        snapshot["manifest-list"] = self._avro(manifest.MANIFEST_LIST_FILE_SCHEMAS[2], self._manifests)
        metadata = {
            "format-version": 3,
            "table-uuid": self._id,
            "location": self.location,
            "last-column-id": 99,
            **dict.fromkeys(("current-snapshot-id", "last-sequence-number"), self.sequence),
            "last-updated-ms": next(CLOCK),
            "current-schema-id": len(self.schemas) - 1,
            "default-spec-id": len(self.specs) - 1,
            "schemas": [json.loads(each.model_dump_json()) for each in self.schemas],
            "partition-specs": [json.loads(each.model_dump_json()) for each in self.specs],
            "snapshots": [snapshot],
            "properties": self.properties,
            "next-row-id": 0,
        }
        (self.folder / (name := f"metadata/{self.sequence:05}-{uuid.uuid4()}.metadata.json")).write_text(
            json.dumps(metadata)
        )
        return f"{self.location}/{name}"

    def _entry(self, name, partition, **entry):
        file = {"content": 0, "file_path": f"{self.location}/{name}", "file_format": "PARQUET", "partition": partition}
        return file | {"file_size_in_bytes": (self.folder / name).stat().st_size, "spec": len(self.specs) - 1} | entry

    def _avro(self, schema, records):
        name = f"metadata/{uuid.uuid4()}.avro"
        with AvroOutputFile(PyArrowFileIO().new_output(str(self.folder / name)), schema, "entry") as file:
            file.write_block(records)
        return f"{self.location}/{name}"
