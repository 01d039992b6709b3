"""Writes the query that reads some files of a snapshot, without the rows that have been deleted from them."""

import collections
import functools
import zlib
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

from plait import errors
from plait.sources.duckdb.session import text_list
from plait.sources.files.access import FileAccess
from plait.sources.files.format import path_list
from plait.sources.files.lakes import projection
from plait.sources.files.lakes.projection import Stored
from plait.sources.files.lakes.snapshots import DataFile, DeleteFile, Field, Snapshot, Unreadable, text_of
from plait.sources.files.lakes.store import Store

Schemas = dict[tuple[str, Hashable], tuple[Stored, ...]]
"""The columns of the files whose footers have been read, by path and stamp."""

_POSITIONS = (
    Field("file_path", "VARCHAR", id=2147483546, stored_names=("file_path",)),
    Field("pos", "BIGINT", id=2147483545, stored_names=("pos",)),
)
_ROW_BITS = 40
"""A row is identified by one integer, which has the number of its file above so many bits of position."""
_ROW_IDS = pa.schema([("id", pa.int64())])
_VECTOR_MAGIC = (1681511377).to_bytes(4, "little")
_VECTORS_AT_ONCE, _BATCH_ROWS = 64, 1 << 20


class RowReader:
    def __init__(self, session: FileAccess, store: Store, snapshot: Snapshot, schemas: Schemas) -> None:
        self._session, self._store, self._snapshot, self._schemas = session, store, snapshot, schemas

    def select(self, files: Sequence[DataFile], fields: Sequence[Field]) -> str:
        """The rows that the files still hold, with the columns `v0`, `v1` and so on for the fields."""
        outputs = ", ".join([*(f"v{at}" for at in range(len(fields))), "1"])
        if not files:
            nulls = (f"{projection.constant(None, field.type)} AS v{at}" for at, field in enumerate(fields))
            return f"SELECT {', '.join([*nulls, '1'])} WHERE false"
        changed, deletes = _affected(files, self._snapshot.deletes)
        selects = []
        if whole := [file for file in files if file not in changed]:
            selects.append(f"SELECT {outputs} FROM ({self._scan(whole, fields)})")
        if changed:
            selects.append(f"SELECT {outputs} FROM {self._remaining(list(changed), deletes, fields)}")
        return " UNION ALL ".join(selects)

    def _remaining(self, files: Sequence[DataFile], deletes: Sequence[DeleteFile], fields: Sequence[Field]) -> str:
        by_keys: dict[tuple[tuple[tuple[Field, ...], ...], bool], list[DataFile]] = collections.defaultdict(list)
        for each in deletes:
            by_keys[each.keys, bool(each.keys and each.file.scope)].append(each.file)
        by_position = by_keys.pop(((), False), [])
        read = list(fields) + list(dict.fromkeys(key[0] for keys, _ in by_keys for key in keys if key[0] not in fields))
        joins = []
        if ids := [*self._in_vectors(files), *self._in_position_files(files, by_position)]:
            row_id = f"(data.file << {_ROW_BITS}) + data.position"
            joins.append(f"ANTI JOIN ({' UNION ALL '.join(ids)}) AS deleted ON {row_id} = deleted.id")
        for number, ((keys, is_scoped), listing) in enumerate(by_keys.items()):
            name, columns = f"deleted{number}", [key[0] for key in keys]
            conditions = [
                f"{_within(f'data.v{read.index(key[0])}', key)} IS NOT DISTINCT FROM {_within(f'{name}.v{at}', key)}"
                for at, key in enumerate(keys)
            ]
            conditions += [f"data.sequence < {name}.sequence", *[f"data.scope = {name}.scope"] * is_scoped]
            joins.append(
                f"ANTI JOIN ({self._scan(listing, columns, is_strict=True)}) AS {name} ON {' AND '.join(conditions)}"
            )
        return f"({self._scan(files, read)}) AS data {' '.join(joins)}"

    def _in_vectors(self, files: Sequence[DataFile]) -> Iterator[str]:
        numbered = [(number, file) for number, file in enumerate(files) if file.vector]

        def batches() -> Iterator[pa.RecordBatch]:
            for start in range(0, len(numbered), _VECTORS_AT_ONCE):
                some = numbered[start : start + _VECTORS_AT_ONCE]
                for (number, _), bitmap in zip(
                    some, self._store.each(self._bitmap, [it for _, it in some]), strict=True
                ):
                    for at in range(0, len(bitmap), _BATCH_ROWS):
                        positions = np.frombuffer(bitmap[at : at + _BATCH_ROWS].to_array(), np.int64)
                        yield pa.record_batch([positions + (number << _ROW_BITS)], _ROW_IDS)

        if numbered:
            yield f"FROM {self._session.streamed(_ROW_IDS, batches)}"

    def _bitmap(self, file: DataFile) -> BitMap64:
        """Delta and Iceberg store a deletion vector alike: its length, a magic number, a bitmap and a checksum."""
        assert file.vector is not None
        place, offset, size, rows = file.vector
        if isinstance(place, bytes):
            content, is_intact = place[:size], True
        else:
            framed = self._store.read(place, offset, size + 8)
            is_intact = zlib.crc32(content := framed[4:-4]) == int.from_bytes(framed[-4:])
        if is_intact and content.startswith(_VECTOR_MAGIC) and len(bitmap := BitMap64.deserialize(content[4:])) == rows:
            return bitmap
        raise self._session.config.error(errors.DataError, f"The deletion vector of {file.path} is damaged.")

    def _in_position_files(self, files: Sequence[DataFile], deletes: Sequence[DataFile]) -> Iterator[str]:
        if deletes:
            paths, sequences = text_list([file.recorded_path for file in files]), [file.sequence for file in files]
            data = (
                f"SELECT unnest({paths}) AS path, unnest({sequences}) AS sequence, unnest(range({len(files)})) AS file"
            )
            yield (
                f"SELECT (data.file << {_ROW_BITS}) + v1 AS id "
                f"FROM ({self._scan(deletes, _POSITIONS, is_strict=True)}) AS deleted "
                f"JOIN ({data}) AS data ON v0 = data.path AND data.sequence <= deleted.sequence"
            )

    def _scan(self, files: Sequence[DataFile], fields: Sequence[Field], *, is_strict: bool = False) -> str:
        """All rows of the files: the fields, their file's number in `files`, `position`, `sequence` and `scope`.

        `is_strict` is for delete files, which must store each of the fields.
        """
        self._read_footers([file for file in files if (file.path, file.stamp) not in self._schemas])
        groups: dict[object, list[int]] = collections.defaultdict(list)
        for number, file in enumerate(files):
            constants = () if is_strict else tuple(file.constants)
            groups[id(self._schemas[file.path, file.stamp]), constants].append(number)
        selects = []
        for numbers in groups.values():
            group = [files[number] for number in numbers]
            first, held = group[0], self._schemas[group[0].path, group[0].stamp]
            if is_strict and (lost := [field.name for field in fields if not projection.holds(field, held)]):
                raise Unreadable(f'its delete file {first.path} lacks the column "{lost[0]}"')
            is_named = any(field.stored_names for field in self._snapshot.fields)
            if not is_strict and not is_named and all(column.id is None for column in held):
                raise Unreadable(f"its file {first.path} has no field IDs, and the table has no name mapping")
            values = [
                _by_file([text_of(file.constants[field.name], field.type) for file in group], field.type)
                if not is_strict and field.name in first.constants and field in self._snapshot.fields
                else projection.column(field, held)
                for field in fields
            ]
            facts = {"file": numbers, "sequence": [it.sequence for it in group], "scope": [it.scope for it in group]}
            outputs = [
                *(f"{value} AS v{at}" for at, value in enumerate(values)),
                *(f"{_by_file(list(map(str, each)), 'BIGINT')} AS {name}" for name, each in facts.items()),
                "file_row_number AS position",
            ]
            # Under other names, no stored column hides DuckDB's `file_index` or `file_row_number`.
            names = ", ".join(f"c{at}" for at in range(len(held)))
            selects.append(f"SELECT {', '.join(outputs)} FROM {_read_parquet(group)} AS stored({names})")
        return " UNION ALL ".join(selects)

    def _read_footers(self, files: Sequence[DataFile]) -> None:
        if not files:
            return
        by_path = {file.path: file for file in files}
        element = (
            "(name, type, repetition_type, num_children, converted_type, scale, precision, logical_type, field_id)"
        )
        elements = (
            f"SELECT file_name, list({element} ORDER BY column_id) AS elements "
            f"FROM parquet_schema({path_list(by_path)}) GROUP BY file_name"
        )
        known = {schema: schema for schema in {id(each): each for each in self._schemas.values()}.values()}
        for (paths,) in self._session.fetch(f"SELECT list(file_name) FROM ({elements}) GROUP BY elements"):
            types = self._session.types_of(_read_parquet([by_path[paths[0]]])).values()
            with self._store.open(paths[0]) as content:
                schema = tuple(map(projection.stored, pq.read_schema(content), types))
            schema = known.setdefault(schema, schema)
            self._schemas.update({(path, by_path[path].stamp): schema for path in paths})


def _affected(
    files: Sequence[DataFile], deletes: Sequence[DeleteFile]
) -> tuple[dict[DataFile, None], list[DeleteFile]]:
    """The files that may have lost rows, and the delete files that may be about them."""

    def subject(delete: DeleteFile) -> object:
        """A data file's path, the number of a partition, or 0 for the whole table."""
        return delete.target or delete.file.scope

    def last_sequence(delete: DeleteFile) -> int:
        """An equality delete spares the rows that its own commit added."""
        return delete.file.sequence - bool(delete.keys)

    latest: dict[object, int] = {}
    for delete in deletes:
        latest[subject(delete)] = max(latest.get(subject(delete), -1), last_sequence(delete))
    changed = dict.fromkeys(file for file in files if file.vector)
    earliest: dict[object, int] = {}
    for file in files if latest else ():
        for each in (file.recorded_path, file.scope, 0):
            if file.sequence <= latest.get(each, -1):
                changed[file] = None
                earliest[each] = min(earliest.get(each, file.sequence), file.sequence)
    return changed, [it for it in deletes if subject(it) in earliest and earliest[subject(it)] <= last_sequence(it)]


def _within(column: str, key: Sequence[Field]) -> str:
    """The value of a key, whose structs each have only the member that leads to it."""
    return functools.reduce(lambda value, _: f"struct_extract_at({value}, 1)", key[1:], column)


def _by_file(texts: Sequence[str | None], type_: str) -> str:
    """An expression that has a value for each file of a scan."""
    if len(set(texts)) == 1:
        return projection.constant(texts[0], type_)
    return f"CAST({text_list(texts)} AS {type_}[])[file_index::BIGINT + 1]"


def _read_parquet(files: Sequence[DataFile]) -> str:
    # Most writers leave NaN out of their statistics, and DuckDB would skip the row groups that hold one.
    return f"read_parquet({path_list(file.path for file in files)}, hive_partitioning = false, can_have_nan = true)"
