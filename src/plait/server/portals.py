"""Prepared statements, portals, and the unread rows of a result."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from plait.server import types
from plait.server.commands import Command, Fetch
from plait.server.messages import Column, for_each
from plait.server.sqlstate import Refusal
from plait.server.values.codecs import ChangedType, Codec, codec
from plait.sql.binder import Columns

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 16_384, 2 << 20
"""The client reads one piece of a batch while the next is written."""


def described(columns: Columns) -> list[Column]:
    return list(itertools.starmap(_column, columns))


@functools.lru_cache(maxsize=4096)
def _column(name: str, type_: str) -> Column:
    return Column(name, types.pg_type(type_), types.modifier(type_))


class Rows:
    def __init__(
        self,
        columns: Sequence[Column],
        held_as: Sequence[str],
        batches: Iterable[pa.RecordBatch],
        close: Callable[[], None] = lambda: None,
    ) -> None:
        """`held_as` has Plait's type of each column."""
        self.columns, self._held_as, self._batches, self.close = columns, held_as, iter(batches), close
        self.position = 0
        """How many rows have been taken."""
        self._batch: pa.RecordBatch | None = None
        self._taken = 0
        """Of `_batch`, which is None before the first row and after the last."""

    @classmethod
    def of_texts(cls, columns: Mapping[str, Sequence[str]]) -> "Rows":
        batch = pa.record_batch({name: pa.array(texts, pa.string()) for name, texts in columns.items()})
        return cls([Column(name, types.TEXT) for name in columns], ["VARCHAR"] * len(columns), [batch])

    def promise(self, columns: Sequence[Column]) -> None:
        """Keeps to the columns that the client has been told of."""
        # A cast around a parameter gives a name to a column that had none.
        pairs = zip(columns, self.columns, strict=True)
        if len(columns) != len(self.columns) or any(told.name not in (now.name, "?column?") for told, now in pairs):
            raise ChangedType
        self.columns = columns

    def codecs(self, formats: Sequence[bool], zone: str) -> list[Codec]:
        each = zip(self._held_as, self.columns, for_each(formats, len(self.columns), "columns"), strict=True)
        return [codec(source, column.type, is_binary, zone) for source, column, is_binary in each]

    def take(self, count: int | None) -> Iterator[pa.RecordBatch]:
        end = None if count is None else self.position + count
        while self.position != end:
            while self._batch is None or self._taken == self._batch.num_rows:
                self._batch, self._taken = next(self._batches, None), 0
                if self._batch is None:
                    return
            batch, start = self._batch, self._taken
            fitting = 1 + (
                batch.num_rows > 1 and _BYTES_AT_ONCE * batch.num_rows // (batch.get_total_buffer_size() + 1)
            )
            size = min(batch.num_rows - start, _ROWS_AT_ONCE, fitting, end - self.position if end else fitting)
            self._taken, self.position = start + size, self.position + size
            yield batch if size == batch.num_rows else batch.slice(start, size)

    def fetched(self, fetch: Fetch) -> "Rows":
        """The rows that a FETCH takes of a cursor's."""
        ahead = fetch.count
        if ahead is not None and fetch.direction == "absolute":
            ahead -= self.position
        if ahead is not None and ahead < 0:
            raise Refusal("55000", "A cursor can only scan forward, because Plait keeps no rows that it has sent.")
        is_forward = fetch.direction == "forward" and ahead != 0
        return Rows(self.columns, self._held_as, self.take(ahead) if is_forward else self._row(ahead))

    def _row(self, ahead: int | None) -> Iterator[pa.RecordBatch]:
        for _ in self.take(ahead):
            pass
        if self._batch is not None:
            yield self._batch.slice(self._taken - 1, 1)


@dataclass
class Statement:
    command: Command
    oids: Sequence[int] = ()
    """One for each parameter. It is 0 if the client has left the type to the server."""
    size: int = 0
    parameters: Sequence[types.PgType] | None = None
    """The types of the parameters, once they are known."""
    columns: Sequence[Column] | None = None
    """What the client has been told."""


@dataclass(eq=False)
class Portal:
    """A statement with its parameters' values. A cursor is a portal that DECLARE has made."""

    statement: Statement
    values: Sequence[object] = ()
    formats: Sequence[bool] = ()
    is_held: bool = False
    """Whether it outlasts its transaction."""
    is_simple: bool = False
    """Whether it comes from the simple protocol, which has no parameters and asks for no formats."""
    has_started: bool = False
    rows: Rows | None = None
    tag: str = ""

    def close(self) -> None:
        if self.rows is not None:
            self.rows.close()
