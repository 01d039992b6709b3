"""Reads the log of a Delta table through deltalake.

deltalake sees only a checked copy of the log, on the disk. Its own S3 client would ask the machine's metadata service
for keys and cannot be cancelled, and a checkpoint could send it to any host.
"""

import collections
import contextlib
import decimal
import functools
import itertools
import json
import re
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from plait.algebra import moments, types
from plait.sources.files.lakes import delta_log
from plait.sources.files.lakes.snapshots import (
    DataFile,
    DeletionVector,
    Field,
    Kind,
    Snapshot,
    Statistics,
    Unreadable,
    Unsupported,
    nested_type,
)
from plait.sources.files.lakes.store import Store

_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *(name + stage for name in ("typeWidening", "variantType", "variantShredding") for stage in ("", "-preview")),
}
"""The reader features that Plait has. Any other may change what the files mean."""
_TYPES = {
    "boolean": types.BOOLEAN,
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": types.INTEGER,
    "long": types.BIGINT,
    "float": types.FLOAT,
    "double": types.DOUBLE,
    "string": types.VARCHAR,
    "binary": types.BLOB,
    "date": types.DATE,
    "timestamp": types.TIMESTAMPTZ,
    "timestamp_ntz": types.TIMESTAMP,
    "void": types.VARCHAR,
    "variant": "JSON",
}
_LOG_FILE = re.compile(r"(?P<version>\d{20})\.(?:json|(?P<checkpoint>checkpoint)(?:\.\d+\.(?P<parts>\d+)|\..+)?\.\w+)")
_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_COMPARED_BYTES = 1 << 16


class Delta:
    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root
        self._last: tuple[int, bytes, Snapshot] | None = None
        """A version, the start of its commit, and its snapshot."""

    def current(self) -> Snapshot:
        if self._last is not None:
            version, start, snapshot = self._last
            # A table that was dropped and made again may have the same version, and another commit under that name.
            is_latest = not self._store.exists(_commit(self._root, version + 1))
            if is_latest and start == self._start(self._root, version):
                return snapshot
        with self._copy_of_log() as folder:
            try:
                log = delta_log.read(folder)
            except Unreadable as error:
                raise Unreadable(str(error).replace(folder, self._root)) from None
            start, snapshot = self._start(folder, log.version), self._snapshot(log)
        self._last = (log.version, start, snapshot) if start else None
        return snapshot

    def _start(self, root: str, version: int) -> bytes:
        commit = _commit(root, version)
        return self._store.read(commit, size=_COMPARED_BYTES) if self._store.exists(commit) else b""

    @contextlib.contextmanager
    def _copy_of_log(self) -> Iterator[str]:
        log = f"{self._root}/_delta_log"
        with tempfile.TemporaryDirectory(dir=self._store.scratch_folder) as folder:
            (copy := Path(folder, "_delta_log")).joinpath("_sidecars").mkdir(parents=True)

            def fetch(name: str) -> None:
                (copy / name).write_bytes(self._store.read(f"{log}/{name}"))

            self._store.each(fetch, _since_checkpoint(self._store.names(log)))
            sidecars = sorted({path for each in copy.glob("*.checkpoint.*") for path in _sidecars(each)})
            if far := next((path for path in sidecars if not re.fullmatch(r"[\w.-]+", path)), None):
                raise Unsupported(f"its checkpoint names {far}, which is not the name of a file in {log}/_sidecars")
            self._store.each(fetch, [f"_sidecars/{name}" for name in sidecars])
            yield folder

    def _snapshot(self, log: delta_log.Log) -> Snapshot:
        if lacking := sorted(set(log.features) - _FEATURES):
            raise Unsupported(f'it uses the Delta feature "{lacking[0]}", which Plait does not support')
        has_mapping = log.reader_version == 2 or "columnMapping" in log.features
        mapping = log.configuration.get("delta.columnMapping.mode", "none").lower() if has_mapping else "none"
        schema, actions = log.schema, log.actions
        fields = tuple(_field(each["name"], each["type"], each["metadata"], mapping) for each in schema)
        if not actions.num_rows:
            return Snapshot(fields, (), lambda _: ())
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        partitions = {name: _member(actions, "partition", name) for name in log.partition_columns}
        if lost := [name for name, values in partitions.items() if values is None]:
            raise Unreadable(f'its log has no values for the partition column "{lost[0]}"')
        vectors = actions["deletion_vector"].to_pylist() if "deletion_vector" in actions.column_names else ()
        columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "modification_time", "num_records"))
        files = [
            DataFile(
                self._address(path),
                (size, modified),
                rows,
                {name: values[at] for name, values in partitions.items() if values},
                self._vector(vectors[at]) if vectors and vectors[at] else None,
            )
            for at, (path, size, modified, rows) in enumerate(zip(*columns, strict=True))
        ]
        stored = {
            each["name"]: _physical_name(each["name"], each["metadata"], mapping)
            for each in schema
            if each["name"] not in partitions
        }
        return Snapshot(fields, files, lambda field: _statistics(actions, stored.get(field.name, ""), field.type))

    def _address(self, uri: str) -> str:
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/|/", uri):
            return self._store.address(unquote(uri))
        return f"{self._root}/{unquote(uri)}"

    def _vector(self, descriptor: Mapping[str, Any]) -> DeletionVector:
        storage, text = descriptor["storageType"], descriptor["pathOrInlineDv"]
        place: str | bytes
        if storage == "i":
            place = _from_z85(text)
        elif storage == "u":
            name = f"deletion_vector_{uuid.UUID(bytes=_from_z85(text[-20:]))}.bin"
            place = "/".join(filter(None, (self._root, text[:-20], name)))
        else:
            place = self._address(text)
        return DeletionVector(place, descriptor["offset"] or 0, descriptor["sizeInBytes"], descriptor["cardinality"])


def _commit(root: str, version: int) -> str:
    return f"{root}/_delta_log/{version:020}.json"


def _since_checkpoint(names: Collection[str]) -> list[str]:
    """The files of a log's last whole checkpoint, and of the commits from that version on."""
    files = [match for name in names if (match := _LOG_FILE.fullmatch(name))]
    parts = collections.Counter((each["version"], int(each["parts"] or 1)) for each in files if each["checkpoint"])
    whole = {checkpoint for checkpoint, count in parts.items() if count >= checkpoint[1]}
    last = max(whole, default=("", 0))
    return [
        each[0]
        for each in files
        if ((each["version"], int(each["parts"] or 1)) == last if each["checkpoint"] else each["version"] >= last[0])
    ]


def _sidecars(checkpoint: Path) -> list[str]:
    if checkpoint.suffix == ".json":
        actions = [json.loads(line) for line in checkpoint.read_bytes().splitlines() if line]
        return [action["sidecar"]["path"] for action in actions if action.get("sidecar")]
    with pq.ParquetFile(checkpoint) as file:
        columns = file.read(["sidecar"]).columns
    return [sidecar["path"] for column in columns for sidecar in column.drop_null().to_pylist()]


def _physical_name(name: str, metadata: Mapping[str, Any], mapping: str) -> str:
    return name if mapping == "none" else str(metadata.get("delta.columnMapping.physicalName", name))


def _field(name: str, type_: str | Mapping[str, Any], metadata: Mapping[str, Any], mapping: str) -> Field:
    id_ = metadata.get("delta.columnMapping.id") if mapping == "id" else None
    names = () if id_ is not None else (_physical_name(name, metadata, mapping),)
    if isinstance(type_, str):
        plain = type_.upper().replace(" ", "") if type_.startswith("decimal(") else _TYPES.get(type_)
        if plain is None:
            raise Unsupported(f'its column "{name}" has the type {type_}, which Plait does not support')
        return Field(name, plain, "variant" if type_ == "variant" else "plain", (), id_, names)
    kind: Kind = "list" if type_["type"] == "array" else type_["type"]
    if kind == "struct":
        members = tuple(_field(each["name"], each["type"], each["metadata"], mapping) for each in type_["fields"])
    else:
        keys = ("elementType",) if kind == "list" else ("keyType", "valueType")
        members = tuple(_field(name, type_[key], {}, mapping) for key in keys)
    return Field(name, nested_type(kind, members), kind, members, id_, names)


def _member(actions: pa.Table, column: str, name: str) -> list[Any] | None:
    """The values of one member of a column of structs, if there is such a member."""
    if column not in actions.column_names or not pa.types.is_struct(struct := actions[column].type):
        return None
    if (at := struct.get_field_index(name)) < 0:
        return None
    values = actions[column].flatten()[at]
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us", values.type.tz)).cast(pa.int64())
    listed: list[Any] = (values.cast(pa.int32()) if pa.types.is_date(values.type) else values).to_pylist()
    return listed


def _statistics(actions: pa.Table, name: str, type_: str) -> Iterable[Statistics]:
    columns = (
        _member(actions, column, name) or itertools.repeat(None, actions.num_rows)
        for column in ("min", "max", "null_count")
    )
    for low, high, nulls in zip(*columns, strict=True):
        yield Statistics(_loosened(low, type_, -1), _loosened(high, type_, 1), nulls)


def _loosened(bound: Any, type_: str, outwards: int) -> Any:
    """Writers cut the fractions of seconds off a bound, and pass decimals through doubles."""
    if bound is not None and type_ in (types.TIMESTAMP, types.TIMESTAMPTZ):
        return bound + outwards * moments.SECOND
    if isinstance(bound, decimal.Decimal):
        with decimal.localcontext(decimal.Context(prec=2 * types.MAX_PRECISION)):
            return bound + outwards * (abs(bound).scaleb(-12) + decimal.Decimal(1).scaleb(-types.digits(type_)[1]))
    return bound


def _from_z85(text: str) -> bytes:
    groups = (text[at : at + 5] for at in range(0, len(text), 5))
    return b"".join(functools.reduce(lambda n, c: n * 85 + _Z85.index(c), group, 0).to_bytes(4) for group in groups)
