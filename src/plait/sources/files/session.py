"""A session on a file, a glob or a folder."""

import collections
import contextlib
import itertools
import os
import re
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Ref, Scan, Select
from plait.algebra.tables import Column, Listing, Storage, Table, TableName, distinct_names, fold
from plait.embedded import quote_name
from plait.sources import learning
from plait.sources.config import CsvOptions, SourceConfig
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sources.duckdb.session import gone
from plait.sources.file_sets import FileSet
from plait.sources.files import csv_files, discovery, excel, partitions
from plait.sources.files.access import FileAccess, os_errors
from plait.sources.files.csv_types import Form
from plait.sources.files.discovery import Discovered, File, Location
from plait.sources.files.format import EARLY_ROWS, Field, Format, Misfit
from plait.sources.files.json_files import Json
from plait.sources.files.parquet import Parquet
from plait.sources.paths import readable, require_plain
from plait.sources.session import Warn, Workspace

_FORMATS: dict[str, type[Format]] = {"CSV": csv_files.Csv, "JSON": Json, "Parquet": Parquet, "Excel": excel.Excel}
_SEARCHED_BYTES = 1 << 30
_HELD_SHARE = 8


@dataclass(frozen=True)
class Layout:
    place: Location
    format: str
    stored: tuple[tuple[str, Field], ...]
    """Each column that the files hold, with its name."""
    partition: tuple[tuple[str, Field], ...]
    values: tuple[tuple[str, int], ...] = ()
    """The number of distinct values of each partition column."""


class _Dialect(DuckDBDialect):
    detour = DuckDBDialect.costs.scan / DuckDBDialect.costs.lookup
    """The only indexes are partition columns, and a row is reached through them as quickly as it is scanned."""


class FileSession(FileAccess):
    dialect = _Dialect()

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config, workspace)
        self._path = discovery.path_of(config)
        self._had_path = os.path.exists(self._path)
        self._in_use: list[tuple[Format, Sequence[File]]] = []

    def is_usable(self) -> bool:
        """A session is unusable once its folder has disappeared, as after an unmount, so the source counts as down."""
        return super().is_usable() and self._had_path == os.path.exists(self._path)

    def list_tables(self) -> Listing:
        places, left_out = self._places()
        names = tuple(TableName(self.config.name, "", name) for name in sorted(places))
        return Listing(names, ("",), left_out=tuple(left_out.items()))

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        places = self._places().tables
        return [self._table(name, places[name.name]) for name in names if name.name in places]

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        """Counts a partition column's values from the folders. A probe of the first rows would find only one."""

        def values(query: Select) -> int | None:
            match query:
                case Select(relations=(Scan(Table(layout=Layout() as layout)),), group=(Ref(_, column),)):
                    return dict(layout.values).get(column.stored_name)
            return None

        return list(map(values, queries))

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        try:
            with contextlib.closing(super().read(query, warn)) as batches:
                # A query can start again unseen only until its first rows are out. So those wait for late values.
                layouts = (scan.table.layout for scan in query.scans())
                may_widen = any(isinstance(each, Layout) and each.format != "Parquet" for each in layouts)
                held = _held(batches, self.workspace.memory_bytes // _HELD_SHARE if may_widen else 0)
                while held:
                    yield held.popleft()
                yield from batches
        except Misfit as misfit:
            table = next(scan.table for scan in query.scans() if scan.table.name == misfit.table)
            partition = dict(_layout(table).partition)
            # Learning from all the files that the query needs lets it start again only once.
            wider = self._widened(table, lambda _, files: partitions.needed(self, files, table, partition, query))
            if wider.columns == table.columns:
                raise self.config.changed(str(misfit)) from None
            raise learning.widened(table, wider, str(misfit)) from None

    def find_fields(self, table: Table, missing: Collection[str], mentioned: Collection[str]) -> None:
        """Reads beyond the sample, after a query has named an unknown key or has not suited a learned type."""

        def first(reader: Format, files: Sequence[File]) -> list[File]:
            sizes = itertools.accumulate(reader.plain_bytes([file]) for file in files)
            return [file for file, size in zip(files, sizes, strict=True) if size <= _SEARCHED_BYTES]

        layout = _layout(table)
        unsettled = {fold(name) for name, field in layout.stored if _may_widen(field)} - self._overridden(table.name)
        if (missing and layout.format == "JSON") or unsettled & set(map(fold, mentioned)):
            wider = self._widened(table, first)
            if [(it.name, it.type) for it in wider.columns] != [(it.name, it.type) for it in table.columns]:
                raise learning.widened(table, wider, f"{table.name} holds more than its first rows show")

    def relation(self, table: Table, columns: Sequence[Column], query: Select, warn: Warn) -> str:
        layout = _layout(table)
        reader, files = self._open(table.name, layout.place, layout.format)
        stored, partition = dict(layout.stored), dict(layout.partition)
        reader.fields = {stored[each.stored_name]: each for each in table.columns if each.stored_name in stored}
        every = files
        if isinstance(part := query.scans()[0].part, FileSet):
            files = [file for file in part.files if isinstance(file, File)]
        else:
            # With no file there would be nothing to bind the query to, and its conditions are applied anyway.
            files = partitions.needed(self, files, table, partition, query) or files[:1]
        held = [column for column in columns if column.stored_name in stored]
        fields = [stored[column.stored_name] for column in held]
        rows = reader.rows(files, fields, [] if table.is_starred is False else list(stored.values()))
        if rows.are_files_empty and len(files) == len(every):
            raise reader.unreadable(files[0], "it is empty.")
        values: dict[Column, str] = {}
        for index, (column, field) in enumerate(zip(held, fields, strict=True)):
            if not rows.present[index] and len(files) == len(every):
                raise gone(table, column)
            value = reader.value(f"f{index}", field, column)
            given = partitions.given(files, rows.lacking[index], field)
            values[column] = partitions.filled(self, value, f"f{index}", given, column)
            if remark := reader.remark(field, column):
                warn(remark)
        for column in columns:
            if column not in values:
                values[column] = partitions.value(self, files, partition[column.stored_name], column)
        # The names are given outside, so that a column called `f1` or `file` hides nothing.
        names = ", ".join(quote_name(column.stored_name) for column in values) or "_"
        outputs, select = list(values.values()) or ["1"], rows.select
        if reader.learns_types:
            # DuckDB moves no condition below a value that can fail. So with all in one value, a late value widens its
            # column even if its row is filtered out, just as it would if the whole table were copied.
            members = ", ".join(f"v{index}: {value}" for index, value in enumerate(outputs))
            select = f"SELECT {{{members}}} AS whole FROM ({select})"
            outputs = [f"whole.v{index}" for index in range(len(outputs))]
        return f"FROM (SELECT {', '.join(outputs)} FROM ({select})) AS converted({names})"

    def files(self, query: Select, scan: Scan) -> FileSet:
        layout = _layout(scan.table)
        with self.reading():
            _, files = self._open(scan.table.name, layout.place, layout.format)
            return FileSet(tuple(partitions.needed(self, files, scan.table, dict(layout.partition), query)))

    def reworded(self, message: str) -> errors.Error | None:
        if error := super().reworded(message):
            return error
        for reader, files in self._in_use:
            originals = {**{file.path: file for file in files}, **reader.copies}
            if file := _named_in(message, originals):
                is_gone = message.startswith(("IO Error: No files", "IO Error: Cannot open"))
                return None if is_gone else reader.unreadable(file, _reason(message))
        return None

    # Where the files are

    def tables(self) -> Discovered:
        """Each sheet of a workbook is a table. In a folder it is `book_sheet`, or `book` if there is one sheet."""
        places, left_out = discovery.tables_of(self.config)
        for name, place in list(places.items()):
            is_workbook = place.pattern is None and discovery.is_workbook(place.path) and place.path.is_file()
            if is_workbook and (sheets := self._sheets(place.path)):
                del places[name]
                for sheet in sheets:
                    wanted = sheet if place.path == self._path else name if len(sheets) == 1 else f"{name}_{sheet}"
                    places[distinct_names([*places, wanted])[-1]] = replace(place, sheet=sheet)
        return Discovered(places, left_out)

    def files_at(self, place: Location) -> list[File]:
        files = discovery.files_at(discovery.DISK, place)
        for path in (file.path for file in files if isinstance(file.path, Path) and file.sheet is None):
            require_plain(self.config, path, is_normalised=discovery.WILDCARD.search(str(path)) is not None)
        if files:
            self.size(files[0])  # Raises if the one file of a table is gone.
        return files

    def _sheets(self, path: Path) -> list[str]:
        """In a folder, a workbook that cannot be opened is listed whole, and reading it says what is wrong."""
        try:
            return excel.sheet_names(path)
        except (excel.BadWorkbook, ModuleNotFoundError, OSError) as error:
            if path != self._path:
                return []
            if isinstance(error, ModuleNotFoundError):
                raise self.config.lacks("excel") from None
            raise self.config.error(
                errors.DataError, f'Source "{self.config.name}" cannot read {path}: {error}'
            ) from None

    def _places(self) -> Discovered:
        with os_errors(self.config.name):
            found = self.tables()
        places = {readable(name): place for name, place in found.tables.items()}
        for name in self.config.table_csv:
            if fold(name) not in map(fold, places) and (hint := errors.suggestion(name, places)):
                message = f'Source "{self.config.name}" has options for the table "{name}", which it lacks.{hint}'
                raise errors.ProgrammingError(message, self.config.name)
        return Discovered(places, found.left_out)

    def _table(self, name: TableName, place: Location) -> Table:
        with self.reading():
            reader, files = self._open(name, place)
            table = self._described(reader, place, files)
            # An override may name a key that lies beyond the first records.
            if isinstance(reader, Json) and self._overridden(name) - {fold(each.name) for each in table.columns}:
                return self._described(reader, place, files, whole=files)
            return table

    def _overridden(self, name: TableName) -> set[str]:
        prefix = f"{fold(name.name)}."
        return {key.removeprefix(prefix) for key in map(fold, self.config.types) if key.startswith(prefix)}

    def _widened(self, table: Table, choose: Callable[[Format, Sequence[File]], Sequence[File]]) -> Table:
        """The table with columns and types that hold all of the files that are chosen. An override stays."""
        layout = _layout(table)
        with self._time_limit(), self.reading():
            reader, files = self._open(table.name, layout.place, layout.format)
            known = [field for _, field in layout.stored]
            wider = self._described(reader, layout.place, files, known, choose(reader, files))
        fixed = {column.stored_name: column for column in table.columns if column.is_overridden}
        return replace(wider, columns=tuple(fixed.get(column.name, column) for column in wider.columns))

    def _described(
        self,
        reader: Format,
        place: Location,
        files: Sequence[File],
        known: Sequence[Field] = (),
        whole: Sequence[File] = (),
    ) -> Table:
        name = reader.table
        stored, rows = reader.describe(files, known, whole)
        # Some writers repeat a folder's value in its files, which also state its type.
        keys = {fold(field.key) for field in stored}
        partition = [field for field in partitions.describe(files) if fold(field.key) not in keys]
        fields = [*stored, *partition]
        names = distinct_names(field.key or f"column{index}" for index, field in enumerate(fields))
        named = tuple(zip(names, fields, strict=True))
        values = tuple((column, partitions.count(files, field)) for column, field in named[len(stored) :])
        return Table(
            name,
            tuple(
                Column(column, field.type, storage=Storage(name, column, _stored_type(field)))
                for column, field in named
            ),
            rows=rows,
            indexes=tuple((column,) for column, _ in values),
            files=len(files),
            layout=Layout(place, files[0].format, named[: len(stored)], named[len(stored) :], values),
            is_open=True,
        )

    def _open(self, name: TableName, place: Location, described: str | None = None) -> tuple[Format, list[File]]:
        files = self.files_at(place)
        if not files:
            raise errors.OperationalError(f"{name} has no files left in {place}.", name.source)
        expected = described or files[0].format
        if other := next((file for file in files if file.format != expected), None):
            message = f"{name} is a table of {expected} files, but {other.path} is {other.format}."
            advice = "Convert it, move it, or name the other files with a glob in the url."
            raise errors.DataError(f"{message} {advice}", name.source)
        reader = _FORMATS[expected](self, name, self._options(name.name))
        self._in_use.append((reader, files))
        self.cleanup.callback(self._in_use.clear)
        return reader, files

    def _options(self, table: str) -> CsvOptions:
        by_folded = {fold(name): options for name, options in self.config.table_csv.items()}
        own = self.config.table_csv.get(table) or by_folded.get(fold(table), CsvOptions())
        return replace(self.config.csv, **{key: value for key, value in asdict(own).items() if value is not None})


def _layout(table: Table) -> Layout:
    assert isinstance(table.layout, Layout)
    return table.layout


def _held(batches: Iterator[pa.RecordBatch], size: int) -> collections.deque[pa.RecordBatch]:
    """The first batches, up to `EARLY_ROWS` or `size` bytes."""
    held, rows = collections.deque[pa.RecordBatch](), EARLY_ROWS
    while min(rows, size) > 0 and (batch := next(batches, None)) is not None:
        held.append(batch)
        rows, size = rows - len(batch), size - batch.nbytes
    return held


def _may_widen(field: Field) -> bool:
    """Whether the type is learned, and is that of an empty column, or of numbers, dates or booleans."""
    is_narrow = types.family(field.type) not in (types.Family.TEXT, types.Family.OTHER)
    return field.form is not None and (is_narrow or (isinstance(field.form, Form) and field.form.is_empty))


def _stored_type(field: Field) -> str:
    """The type with a checksum of its text form, so that a column whose spelling has widened counts as changed."""
    return field.type if field.form is None else f"{field.type} {zlib.crc32(repr(field.form).encode()):08x}"


def _named_in(message: str, files: Mapping[Path | str, File]) -> File | None:
    named = [path for path in files if str(path) in message]
    return files[max(named, key=lambda path: len(str(path)))] if named else None


def _reason(message: str) -> str:
    if re.search("No magic bytes|too small to be a Parquet", message):
        return "it is cut off, or not a Parquet file."
    return embedded.message_of(Exception(message)).rstrip(".") + "."
