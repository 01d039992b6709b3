"""The temporary tables of a connection, as a source. Each is an Arrow file that lasts as long as anything reads it."""

import contextlib
import os
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.queries import Select
from plait.algebra.tables import Column, Listing, Storage, Table, TableName, distinct_names
from plait.embedded import quote_name
from plait.sources.duckdb_session import DuckDBSession, Refusals, plain_type
from plait.sources.session import Warn, Workspace

TEMPORARY = ""
"""The source has no name, so its fetches count as local work."""


class _File:
    def __init__(self, folder: str) -> None:
        self.name = uuid.uuid4().hex
        self.path = Path(folder, f"{self.name}.table")
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, process: int) -> None:
    if os.getpid() == process:
        path.unlink(missing_ok=True)


def stored(
    name: str, columns: Sequence[tuple[str, str]], schema: pa.Schema, rows: Iterable[pa.RecordBatch], room: Workspace
) -> Table:
    file, count, table = _File(room.spill_directory), 0, TableName(TEMPORARY, "", name)
    names = distinct_names(column for column, _ in columns)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(file.remove)
        named = pa.schema(field.with_name(column) for field, column in zip(schema, names, strict=True))
        try:
            with pa.OSFile(str(file.path), "wb") as sink, pa.ipc.new_stream(sink, named) as writer:
                for batch in rows:
                    writer.write_batch(pa.record_batch(batch.columns, schema=named))
                    count += batch.num_rows
                    if room.spill_bytes is not None and sink.tell() > room.spill_bytes:
                        raise errors.OperationalError(f'The table "{name}" needs more disk than the spill_limit.')
        except OSError as error:
            raise errors.OperationalError(
                f'Cannot keep the table "{name}" in {room.spill_directory}: {error}.'
            ) from None
        on_failure.pop_all()
    with embedded.scratch() as cursor:
        kinds = [it if it == '"NULL"' else plain_type(cursor.sqltype(it)) for _, it in columns]
    typed = (Column(each, kind, storage=Storage(table, each, kind)) for each, kind in zip(names, kinds, strict=True))
    return Table(table, tuple(typed), rows=count, layout=file)


class TemporarySession(DuckDBSession):
    """The catalog knows the tables, and hands each to its queries."""

    def list_tables(self) -> Listing:
        return Listing((), ())

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        return []

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with contextlib.ExitStack() as self._registered:
            yield

    def relation(self, table: Table, columns: Sequence[Column], query: Select, refusals: Refusals, warn: Warn) -> str:
        file = table.layout
        assert isinstance(file, _File)
        self._instance.register(file.name, pa.ipc.open_stream(pa.memory_map(str(file.path))).read_all())
        self._registered.callback(self._unregister, file.name)
        items = ", ".join(f"CAST({quote_name(it.name)} AS {it.type}) AS {quote_name(it.name)}" for it in columns)
        return f"SELECT {items or '1'} FROM {quote_name(file.name)}"

    def _unregister(self, name: str) -> None:
        if self.is_usable():
            self._instance.unregister(name)
