"""A session on files, among which may be Delta and Iceberg tables. It imports their libraries when it meets one."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Ref, Scan, Select
from plait.algebra.tables import Column, Storage, Table, TableName, distinct_names
from plait.embedded import quote_name
from plait.sources.config import SourceConfig
from plait.sources.file_sets import FileSet
from plait.sources.files import discovery, table_formats
from plait.sources.files.access import os_errors
from plait.sources.files.discovery import WILDCARD, File, Location
from plait.sources.files.lakes import skipping
from plait.sources.files.lakes.snapshots import DataFile, Field, Lake, Snapshot, Unreadable, Unsupported, text_of
from plait.sources.files.lakes.store import Store, is_on_disk
from plait.sources.files.session import FileSession
from plait.sources.paths import require_plain
from plait.sources.session import Session, Warn, Workspace

if TYPE_CHECKING:
    from plait.sources.files.lakes.rows import Schemas

_EXTRAS = {"deltalake": "delta", "pyroaring": "delta", "pyiceberg": "iceberg"}


@dataclass(frozen=True)
class LakeLayout:
    place: Location | None
    """None for a table of a catalog."""
    fields: tuple[Field, ...]
    values: tuple[tuple[str, int], ...]
    """The number of distinct values of each partition column."""

    @functools.cached_property
    def by_column(self) -> dict[str, Field]:
        return dict(zip(distinct_names(each.name for each in self.fields), self.fields, strict=True))


@dataclass
class _Opened:
    lake: Lake
    snapshot: Snapshot | None = None
    is_pinned: bool = False
    schemas: "Schemas" = field(default_factory=dict)


def connect(config: SourceConfig, workspace: Workspace) -> Session:
    with os_errors(config.name):
        discovery.tables_of(config)
    return LakeSession(config, workspace)


class LakeSession(FileSession):
    """Between `begin` and `end`, each table keeps the snapshot that was current when it was first used."""

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config, workspace)
        self._store = Store(self.raise_if_stopped, workspace.spill_directory)
        self._lakes: dict[tuple[TableName, Location | None], _Opened] = {}
        self._has_begun = False

    def begin(self, snapshot: str | None = None) -> None:
        self._has_begun = True

    def end(self) -> None:
        self._has_begun = False
        for opened in self._lakes.values():
            opened.is_pinned = False

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with super().reading():
            try:
                yield
            except discovery.BecameLake as error:
                raise self.config.changed(str(error)) from None

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        def values(query: Select, otherwise: float | None) -> float | None:
            match query:
                case Select(relations=(Scan(Table(layout=LakeLayout() as layout)),), group=(Ref(_, column),)):
                    return dict(layout.values).get(column.stored_name)
            return otherwise

        return list(map(values, queries, super().estimate(queries)))

    def files(self, query: Select, scan: Scan) -> FileSet:
        if not isinstance(layout := scan.table.layout, LakeLayout):
            return super().files(query, scan)
        with self.reading(), self._translating(scan.table.name):
            needed = skipping.needed(self, self._snapshot(scan.table), layout.by_column, scan.table, query)
        return FileSet(tuple(File(file.path, "parquet", None, _partition(file, layout.fields)) for file in needed))

    def relation(self, table: Table, columns: Sequence[Column], query: Select, warn: Warn) -> str:
        if not isinstance(layout := table.layout, LakeLayout):
            return super().relation(table, columns, query, warn)
        with self._translating(table.name):
            from plait.sources.files.lakes.rows import RowReader

            snapshot = self._snapshot(table)
            if isinstance(part := query.scans()[0].part, FileSet):
                paths = {file.path for file in part.files if isinstance(file, File)}
                files = [file for file in snapshot.files if file.path in paths]
            else:
                files = skipping.needed(self, snapshot, layout.by_column, table, query)
            fields = [layout.by_column[column.stored_name] for column in columns]
            schemas = self._lakes[table.name, layout.place].schemas
            select = RowReader(self, self._store, snapshot, schemas).select(files, fields)
        values = [
            f"CAST(v{at} AS VARCHAR)" if column.is_overridden and field.type != types.BLOB else f"v{at}"
            for at, (column, field) in enumerate(zip(columns, fields, strict=True))
        ]
        names = ", ".join(quote_name(column.stored_name) for column in columns) or "_"
        return f"FROM (SELECT {', '.join(values) or 1} FROM ({select})) AS converted({names})"

    def reworded(self, message: str) -> errors.Error | None:
        lost = re.match(r'IO Error: No files found that match the pattern "(.*)"', message)
        if (error := super().reworded(message)) or not lost or not self._lakes:
            return error
        reason = "it does not exist. The table may have been cleaned up during the query, or only partly copied"
        return self.config.error(
            errors.OperationalError, f'Source "{self.config.name}" cannot read {lost[1]}: {reason}.'
        )

    def address(self, path: Path) -> str:
        return str(path)

    def open_lake(self, name: TableName, place: Location | None) -> Lake:
        assert place is not None
        if place.lake == table_formats.DELTA:
            from plait.sources.files.lakes.delta import Delta

            return Delta(self._store, self.address(place.path))
        from plait.sources.files.lakes.iceberg import Iceberg, InFolder

        is_file = table_formats.is_iceberg_metadata(place.path.name)
        return Iceberg(self._store, InFolder(self._store, self.address(place.path), is_file=is_file))

    def lake_table(self, name: TableName, place: Location | None) -> Table:
        with self.reading(), self._translating(name):
            snapshot = self._current(name, place)
            nulls = ", ".join(f"NULL::{each.type} AS c{at}" for at, each in enumerate(snapshot.fields))
            printed = list(map(str, self.types_of(f"(SELECT {nulls})").values()))
        files, names = snapshot.files, distinct_names(each.name for each in snapshot.fields)
        values = tuple(
            (column, len({file.constants[each.name] for file in files}))
            for column, each in zip(names, snapshot.fields, strict=True)
            if files and all(each.name in file.constants for file in files)
        )
        counts = [file.rows - (file.vector.rows if file.vector else 0) for file in files if file.rows is not None]
        return Table(
            name,
            tuple(
                Column(it, type_, storage=Storage(name, it, type_)) for it, type_ in zip(names, printed, strict=True)
            ),
            rows=sum(counts) * len(files) / max(len(counts), 1) if counts or not files else None,
            indexes=tuple((column,) for column, _ in values),
            files=len(files),
            layout=LakeLayout(place, snapshot.fields, values),
        )

    def _table(self, name: TableName, place: Location) -> Table:
        return self.lake_table(name, place) if place.lake else super()._table(name, place)

    def _snapshot(self, table: Table) -> Snapshot:
        layout = table.layout
        assert isinstance(layout, LakeLayout)
        snapshot = self._current(table.name, layout.place)
        if snapshot.fields != layout.fields:
            raise self.config.changed(f"{table.name} has a new schema")
        return snapshot

    def _current(self, name: TableName, place: Location | None) -> Snapshot:
        if (opened := self._lakes.get((name, place))) is None:
            opened = self._lakes[name, place] = _Opened(self.open_lake(name, place))
        if opened.snapshot is not None and opened.is_pinned:
            return opened.snapshot
        if (snapshot := opened.lake.current()) is not opened.snapshot:
            files = [*snapshot.files, *(each.file for each in snapshot.deletes)]
            for path in (file.path for file in files if is_on_disk(file.path) and "\\" in file.path):
                require_plain(self.config, Path(path), is_normalised=WILDCARD.search(path) is not None)
            live = {(file.path, file.stamp) for file in files}
            opened.schemas = {key: schema for key, schema in opened.schemas.items() if key in live}
        opened.snapshot, opened.is_pinned = snapshot, self._has_begun
        return snapshot

    @contextlib.contextmanager
    def _translating(self, name: TableName) -> Iterator[None]:
        """The libraries answer damaged metadata with exceptions of any class."""
        try:
            yield
        except errors.Error:
            raise
        except ModuleNotFoundError as error:
            if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
                raise
            raise self.config.lacks(extra) from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            kind = errors.NotSupportedError if isinstance(error, Unsupported) else errors.DataError
            reason = str(error) if isinstance(error, Unreadable) else f"its metadata is not understood: {error}"
            raise self.config.error(kind, f"{name} cannot be read: {reason[:500].rstrip('.')}.") from None


def _partition(file: DataFile, fields: Sequence[Field]) -> tuple[tuple[str, str | None], ...]:
    return tuple((it.name, text_of(file.constants[it.name], it.type)) for it in fields if it.name in file.constants)
