"""Reads the metadata and the manifests of an Iceberg table through pyiceberg, which gets their bytes from Plait."""

import functools
import io
import posixpath
import re
import struct
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from pyiceberg import conversions, manifest, transforms
from pyiceberg import types as iceberg_types
from pyiceberg.avro.file import AvroFile
from pyiceberg.io import InputFile
from pyiceberg.partitioning import PartitionField
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.name_mapping import MappedField

from plait.algebra import moments, types
from plait.sources.files.lakes.iceberg_folders import current_metadata, metadata_text, origin_of
from plait.sources.files.lakes.snapshots import (
    DataFile,
    DeleteFile,
    DeletionVector,
    Field,
    Kind,
    Snapshot,
    Statistics,
    Unreadable,
    Unsupported,
    epoch,
    nested_type,
)
from plait.sources.files.lakes.store import Store

_TYPES = {
    "boolean": types.BOOLEAN,
    "int": types.INTEGER,
    "long": types.BIGINT,
    "float": types.FLOAT,
    "double": types.DOUBLE,
    "string": types.VARCHAR,
    "uuid": types.UUID,
    "date": types.DATE,
    "time": types.TIME,
    "timestamp": types.TIMESTAMP,
    "timestamptz": types.TIMESTAMPTZ,
    "timestamp_ns": "TIMESTAMP_NS",
    "timestamptz_ns": "TIMESTAMPTZ_NS",
    "unknown": types.VARCHAR,
    "binary": types.BLOB,
}
_DELETED_PATH_ID = 2147483546
_ENTRY = manifest.MANIFEST_ENTRY_SCHEMAS[3]
"""pyiceberg itself reads manifests as of version 2, which drops the places of deletion vectors."""
_VECTOR_FIELDS = [
    [field.name for field in manifest.DATA_FILE_TYPE[3].fields].index(name)
    for name in ("referenced_data_file", "content_offset", "content_size_in_bytes")
]
_SYNC_BYTES = 16


class Located(NamedTuple):
    metadata: TableMetadata
    root: str | None = None
    """The folder that the table was found in. A table that was copied still records the folder of the original."""


class Bytes(InputFile):
    """A file that has been read, in the form that pyiceberg takes."""

    def __init__(self, location: str, content: bytes) -> None:
        super().__init__(location)
        self._content = content

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._content)


class InFolder:
    """Finds the metadata of a table that is named by its folder or by one metadata file."""

    def __init__(self, store: Store, address: str, *, is_file: bool) -> None:
        self._store = store
        self._folder, self._name = posixpath.split(address) if is_file else (f"{address}/metadata", "")
        origin = functools.cache(functools.partial(origin_of, store))
        self._choose = functools.lru_cache(1)(functools.partial(current_metadata, store, self._folder, origin))
        self._parse = functools.lru_cache(1)(TableMetadataUtil.parse_raw)

    def __call__(self) -> Located:
        name = self._name or self._choose(frozenset(self._store.names(self._folder)))
        metadata = self._parse(metadata_text(self._store, f"{self._folder}/{name}").decode())
        root, folder = posixpath.split(self._folder)
        is_usual = folder == "metadata" and "write.metadata.path" not in metadata.properties
        return Located(metadata, root if is_usual else None)


class Iceberg:
    def __init__(self, store: Store, locate: Callable[[], Located]) -> None:
        self._store, self._locate = store, locate
        self._last: tuple[Located, Snapshot] | None = None
        self._manifests: dict[tuple[str, int | None], list[manifest.ManifestEntry]] = {}
        """The live entries of each manifest of the last snapshot. The next one will have most of them too."""

    def current(self) -> Snapshot:
        located = self._locate()
        if self._last is None or self._last[0] != located:
            self._last = located, self._snapshot(located)
        return self._last[1]

    def _snapshot(self, located: Located) -> Snapshot:
        metadata = located.metadata
        schema, mapping = metadata.schema(), metadata.name_mapping() or ()
        fields = tuple(_field(each, mapping) for each in schema.fields)
        address = functools.partial(self._address, located)
        specs = {number: spec.fields for number, spec in metadata.specs().items()}
        names = {field.id: field.name for field in fields}
        scopes: dict[object, int] = {}

        def as_file(entry: manifest.ManifestEntry) -> DataFile:
            stored = entry.data_file
            if stored.file_format != manifest.FileFormat.PARQUET or stored.key_metadata:
                form = "encrypted" if stored.key_metadata else stored.file_format.value
                raise Unsupported(f"its file {stored.file_path} is {form}, and Plait reads only plain Parquet")
            if entry.sequence_number is None:
                raise Unreadable(f"its file {stored.file_path} has no sequence number")
            partition = list(_partition(specs[stored.spec_id], stored))
            # Unlike a NaN, its text equals itself.
            scope = stored.spec_id, *(repr(value) for _, value in partition)
            return DataFile(
                address(stored.file_path),
                (stored.file_size_in_bytes, entry.snapshot_id),
                stored.record_count,
                {
                    names[field.source_id]: value
                    for field, value in partition
                    if isinstance(field.transform, transforms.IdentityTransform) and field.source_id in names
                },
                vectors.get(stored.file_path),
                stored.file_path,
                entry.sequence_number,
                scopes.setdefault(scope, len(scopes) + 1) if partition else 0,
            )

        data, deleting, vectors = [], [], dict[str, DeletionVector]()
        for entry in self._entries(metadata, address):
            if (stored := entry.data_file).content == manifest.DataFileContent.DATA:
                data.append(entry)
            elif stored.file_format == manifest.FileFormat.PUFFIN:
                target, offset, size = (stored[at] for at in _VECTOR_FIELDS)
                if target in vectors:
                    raise Unreadable(f"its file {target} has two deletion vectors")
                vectors[target] = DeletionVector(address(stored.file_path), offset, size - 8, stored.record_count)
            else:
                deleting.append(entry)
        data.sort(key=lambda entry: entry.sequence_number or 0)
        keys = functools.cache(
            lambda ids: tuple(_key(each, [schema, *metadata.schemas[::-1]], mapping) for each in ids)
        )
        deletes = [_delete_file(as_file(entry), entry.data_file, keys) for entry in deleting]

        def statistics(field: Field) -> Iterator[Statistics]:
            type_ = schema.find_type(field.id or 0)
            for entry in data:
                yield _statistics(entry.data_file, field, type_, specs[entry.data_file.spec_id])

        return Snapshot(fields, list(map(as_file, data)), statistics, deletes)

    def _address(self, located: Located, recorded: str) -> str:
        path, folder = (_plain(each) for each in (recorded, f"{located.metadata.location.rstrip('/')}/"))
        if located.root is not None and path.startswith(folder):
            return f"{located.root}/{path.removeprefix(folder)}"
        return self._store.address(recorded)

    def _entries(self, metadata: TableMetadata, address: Callable[[str], str]) -> list[manifest.ManifestEntry]:
        if (snapshot := metadata.current_snapshot()) is None:
            if metadata.current_snapshot_id is not None:
                raise Unreadable("its metadata lacks the snapshot that it calls current")
            return []
        manifests = list(manifest.read_manifest_list(self._avro(address(snapshot.manifest_list))))

        def live_entries(listed: manifest.ManifestFile) -> list[manifest.ManifestEntry]:
            if (known := self._manifests.get((listed.manifest_path, listed.added_snapshot_id))) is not None:
                return known
            with AvroFile[manifest.ManifestEntry](
                self._avro(address(listed.manifest_path)),
                _ENTRY,
                read_types={-1: manifest.ManifestEntry, 2: manifest.DataFile},
                read_enums={0: manifest.ManifestEntryStatus, 101: manifest.FileFormat, 134: manifest.DataFileContent},
            ) as reader:
                entries = [entry for entry in reader if entry.status != manifest.ManifestEntryStatus.DELETED]
            for entry in entries:
                entry.data_file.spec_id = listed.partition_spec_id
                is_added = entry.status == manifest.ManifestEntryStatus.ADDED
                if entry.sequence_number is None and (is_added or not listed.sequence_number):
                    entry.sequence_number = listed.sequence_number
            return entries

        found = self._store.each(live_entries, manifests)
        self._manifests = {
            (it.manifest_path, it.added_snapshot_id): own for it, own in zip(manifests, found, strict=True)
        }
        return [entry for entries in found for entry in entries]

    def _avro(self, address: str) -> Bytes:
        """pyiceberg would take a file that is cut off for a shorter one. A whole one ends as its header does."""
        file = Bytes(address, content := self._store.read(address))
        with AvroFile[Any](file) as reader:
            if content[-_SYNC_BYTES:] != reader.header.sync:
                raise Unreadable(f"{address} is cut off")
        return file


def _plain(path: str) -> str:
    """Two writers of one table may spell the same place in different ways."""
    return re.sub(r"^(?:file:(?://)?|\./)|(?<=^s3)[an](?=:)", "", path)


def _unsupported(field: iceberg_types.NestedField) -> NoReturn:
    raise Unsupported(f'its column "{field.name}" has the type {field.field_type}, which Plait does not support')


def _field(field: iceberg_types.NestedField, mapping: Iterable[MappedField]) -> Field:
    mapped = next((each for each in mapping if each.field_id == field.field_id), MappedField(names=[]))
    kind: Kind
    match type_ := field.field_type:
        case iceberg_types.StructType():
            kind, parts = "struct", type_.fields
        case iceberg_types.ListType():
            kind, parts = "list", (type_.element_field,)
        case iceberg_types.MapType():
            kind, parts = "map", (type_.key_field, type_.value_field)
        case iceberg_types.DecimalType():
            kind, parts, text = "plain", (), types.decimal(type_.precision, type_.scale)
        case iceberg_types.FixedType():
            kind, parts, text = "plain", (), types.BLOB
        case _:
            kind, parts, text = "plain", (), _TYPES.get(str(type_)) or _unsupported(field)
    members = tuple(_field(part, mapped.fields) for part in parts)
    text = text if kind == "plain" else nested_type(kind, members)
    return Field(field.name, text, kind, members, field.field_id, tuple(mapped.names), field.initial_default)


def _key(id_: int, schemas: Sequence[Schema], mapping: Iterable[MappedField]) -> tuple[Field, ...]:
    """The fields that lead to the one with an ID. Rows stay deleted by a column even after the column is dropped."""

    def paths(field: Field) -> Iterator[tuple[Field, ...]]:
        if field.id == id_:
            yield (field,)
        elif field.kind == "struct":
            for path in (path for member in field.members for path in paths(member)):
                yield replace(field, members=path[:1], type=nested_type("struct", path[:1])), *path

    for schema in schemas:
        if found := next((path for each in schema.fields for path in paths(_field(each, mapping))), None):
            return found
    raise Unreadable(f"it deletes rows by the field {id_}, which none of its schemas has")


def _delete_file(
    file: DataFile, stored: manifest.DataFile, keys: Callable[[tuple[int, ...]], tuple[tuple[Field, ...], ...]]
) -> DeleteFile:
    if stored.content == manifest.DataFileContent.EQUALITY_DELETES:
        if not stored.equality_ids:
            raise Unreadable(f"its delete file {stored.file_path} does not say which columns it compares")
        return DeleteFile(file, keys(tuple(sorted(stored.equality_ids))))
    low, high = ((bounds or {}).get(_DELETED_PATH_ID) for bounds in (stored.lower_bounds, stored.upper_bounds))
    return DeleteFile(file, target=low.decode() if low and low == high else None)


def _partition(spec: Sequence[PartitionField], stored: manifest.DataFile) -> Iterator[tuple[PartitionField, Any]]:
    """A file's partition values. A void transform stands for a partition field that has been dropped."""
    return ((field, stored.partition[at]) for at, field in enumerate(spec) if str(field.transform) != "void")


def _statistics(stored: manifest.DataFile, field: Field, type_: Any, spec: Sequence[PartitionField]) -> Statistics:
    def bound(bounds: dict[int, bytes] | None) -> Any:
        try:
            return conversions.from_bytes(type_, (bounds or {})[id_])
        except (KeyError, UnicodeDecodeError, struct.error):
            return None

    id_ = field.id or 0
    nulls, nans = ((each or {}).get(id_) for each in (stored.null_value_counts, stored.nan_value_counts))
    found = Statistics(bound(stored.lower_bounds), bound(stored.upper_bounds), nulls, nans)
    for part, value in _partition(spec, stored):
        if part.source_id != id_ or not isinstance(value, int):
            continue
        if isinstance(part.transform, transforms.BucketTransform):
            found = found._replace(bucket=(_hash_function(part.transform.num_buckets, type_), value))
        elif isinstance(part.transform, transforms.TimeTransform) and found.low is None and field.type in moments.TYPES:
            # Old writers put a moment before 1970 in the period after its own.
            unit = str(part.transform)
            first, last = (moments.number_of(unit, moments.EPOCH) + value + step for step in (-(value <= 0), 1))
            low, high = (moments.start_of(unit, it) // moments.tick(field.type) for it in (first, last))
            found = found._replace(low=low - epoch(field.type), high=high - 1 - epoch(field.type))
    return found


@functools.cache
def _hash_function(buckets: int, type_: iceberg_types.IcebergType) -> Callable[[Any], int | None]:
    transform = transforms.BucketTransform[Any](buckets).transform(type_)
    return (lambda text: transform(uuid.UUID(text))) if str(type_) == "uuid" else transform
