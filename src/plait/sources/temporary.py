"""The temporary tables of a connection, as a source. Each is an Arrow file that lasts as long as anything reads it."""

import contextlib
import os
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Select
from plait.algebra.tables import Column, Listing, Storage, Table, TableName, distinct_names
from plait.embedded import quote_name
from plait.sources.duckdb.session import DuckDBSession, plain_type
from plait.sources.session import Warn, Workspace

TEMPORARY = ""
"""The source has no name, so its fetches count as local work."""
_mapped: dict[Path, pa.Buffer] = {}
"""A forked child inherits these mappings, and so can read a table whose file the parent has since removed."""


class _File:
    def __init__(self, folder: str) -> None:
        self.name = uuid.uuid4().hex
        self.path = Path(folder, f"{self.name}.table")
        self._process = os.getpid()
        self.remove = weakref.finalize(self, _remove, self.path, self._process)

    def keep_for_children(self) -> None:
        with pa.memory_map(str(self.path)) as file:
            _mapped[self.path] = file.read_buffer()

    def rows(self) -> pa.Table:
        # Pages stay resident for as long as their mapping lasts, so each read has its own where it can.
        is_own = os.getpid() == self._process
        return pa.ipc.open_stream(pa.memory_map(str(self.path)) if is_own else _mapped[self.path]).read_all()


def _remove(path: Path, process: int) -> None:
    _mapped.pop(path, None)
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
            file.keep_for_children()
        except OSError as error:
            raise errors.OperationalError(
                f'Cannot keep the table "{name}" in {room.spill_directory}: {error}.'
            ) from None
        on_failure.pop_all()
    with embedded.scratch() as cursor:
        kinds = [_kinds(it, cursor) for _, it in columns]
    typed = (Column(it, kind, storage=Storage(table, it, own)) for it, (kind, own) in zip(names, kinds, strict=True))
    return Table(table, tuple(typed), rows=count, layout=file)


def _kinds(type_: str, cursor: embedded.Instance) -> tuple[str, str]:
    """The type in which a column is fetched, and that in which queries see it.

    Enums travel as text. One whose members are in byte order sorts alike, and stays text so that it can give keys.
    """
    if type_ == '"NULL"':
        return type_, type_
    # DuckDB reads a categorical without categories, but not the name that it gives to its type.
    parsed = cursor.sqltype(types.VARCHAR if type_ == "ENUM()" else type_)
    if not _has_own_order(parsed):
        return plain_type(parsed), plain_type(parsed)
    if "\0" in type_:
        raise errors.DataError("Ordered categories cannot hold the character NUL. Make their column text.")
    return plain_type(parsed), type_


def _has_own_order(type_: DuckDBPyType) -> bool:
    if type_.id == "enum":
        return (members := cast(list[str], type_.children[0][1])) != sorted(members)
    children = type_.children if type_.id in ("struct", "tuple", "list", "array", "map", "union") else ()
    return any(_has_own_order(each) for _, each in children if isinstance(each, DuckDBPyType))


class TemporarySession(DuckDBSession):
    """It lists no tables, because the catalog already holds them and each query brings those that it reads."""

    def list_tables(self) -> Listing:
        return Listing((), ())

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        return []

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with contextlib.ExitStack() as self._registered:
            yield

    def relation(self, table: Table, columns: Sequence[Column], query: Select, warn: Warn) -> str:
        file = table.layout
        assert isinstance(file, _File)
        self._instance.register(file.name, file.rows())
        self._registered.callback(self._unregister, file.name)
        items = ", ".join(f"CAST({quote_name(it.name)} AS {it.type}) AS {quote_name(it.name)}" for it in columns)
        return f"SELECT {items or '1'} FROM {quote_name(file.name)}"

    def _unregister(self, name: str) -> None:
        if self.is_usable():
            self._instance.unregister(name)
