"""The unread part of one query's answer."""

import contextlib
import copy
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import pyarrow as pa

from plait import errors
from plait.cancellation import cancelled
from plait.driver import conversion
from plait.engine.items import Header, Item, Items, Restart
from plait.engine.job import Job
from plait.execution.workbench import BATCH_BYTES, BATCH_ROWS
from plait.sql.binder import Columns

Row = tuple[Any, ...]
_ROWS_AT_ONCE = 16_384
log = logging.getLogger("plait")


def gathered(sql: str, items: Items) -> Generator[list[Item | None], None, None]:
    """Groups a query's items for its `Result`, ends them with None, and logs the query.

    The first group holds the whole of a short answer. So `execute` raises any error in it, and is woken only once.
    The log has neither the values of parameters, nor an error's message, which may quote them.
    """
    group: list[Item | None] = []
    began, rows, size, has_begun, outcome = time.perf_counter(), 0, 0, False, "finished"
    try:
        with contextlib.closing(items):
            for item in items:
                group.append(item)
                if isinstance(item, Restart):
                    group, rows, size = group if has_begun else [], 0, 0
                elif isinstance(item, pa.RecordBatch):
                    rows, size = rows + item.num_rows, size + item.get_total_buffer_size()
                if has_begun := has_begun or rows >= BATCH_ROWS or size >= BATCH_BYTES // 2:
                    yield group
                    group = []
    except BaseException as error:
        outcome = "closed" if isinstance(error, GeneratorExit) else f"failed with {type(error).__name__}"
        if isinstance(error, errors.ProgrammingError):
            # It may be any text, such as an ATTACH with a password.
            sql = "(not a valid query)"
        raise
    finally:
        log.info("Query %s after %.1f ms and %d rows: %s", outcome, (time.perf_counter() - began) * 1000, rows, sql)
    yield [*group, None]


class Result:
    """Rows and Arrow batches can be taken in turns. The query stops when nothing refers to its result any more."""

    def __init__(self, job: Job[list[Item | None]], given: threading.Event, timezone: str, owner: object) -> None:
        """`given` is set once rows have reached the user, so that the query can no longer start again.

        `owner` is kept alive, since a stream may outlast every other reference to its connection.
        """
        self._job, self._given, self.timezone, self._owner = job, given, timezone, owner
        self.is_open = True
        self._batches: deque[pa.RecordBatch] = deque()
        self.ready: deque[Row] = deque()
        """The next rows, already converted. A caller may take them directly, as earlier rows have been given out."""
        self._converted = 0
        """How many rows of the first batch have been given out or are `ready`."""
        self.rows_seen, self.is_complete = 0, False
        self._failure: errors.Error | None = None
        self._is_described = self._is_streamed = False
        self.header, rest = self._from_header()
        self._add(rest)
        self._stop = None if self.is_complete else weakref.finalize(self, job.close)

    @property
    def unread(self) -> int:
        """How many rows have arrived and not been given out."""
        return sum(batch.num_rows for batch in self._batches) - self._taken

    @property
    def _taken(self) -> int:
        return self._converted - len(self.ready)

    def describe(self) -> Columns:
        """The columns. Their names may not change afterwards, since the caller will match them to the rows."""
        self._is_described = True
        return self.header.columns

    def peek(self, count: int) -> pa.Table:
        """The next rows, which stay unread. They keep the extension types that only DuckDB reads."""
        with self._failing():
            while not self.is_complete and self.unread < count:
                self._receive()
        return pa.Table.from_batches(list(self._batches), self.header.schema).slice(self._taken, count)

    def rows(self, count: int | None) -> list[Row]:
        rows: list[Row] = []
        header, ready = self.header, self.ready
        with self._failing():
            while len(rows) != count and (ready or self._convert()):
                if header is not self.header:
                    rows, header = [], self.header
                if count is None or len(rows) + len(ready) <= count:
                    rows += ready
                    ready.clear()
                else:
                    rows += [ready.popleft() for _ in range(count - len(rows))]
        if header is not self.header:
            return []  # The query has started again, and now has no rows.
        if rows:
            self._given.set()
        return rows

    def table(self, *, lossless: bool = False) -> pa.Table:
        with self._failing():
            while not self.is_complete and self.is_open:
                self._receive()
        return self.reader(lossless=lossless).read_all()

    def reader(self, *, lossless: bool = False) -> pa.RecordBatchReader:
        """`lossless` keeps the extension types that only DuckDB reads."""
        self._is_streamed = True
        if lossless:
            return pa.RecordBatchReader.from_batches(self.header.schema, self._unread(lambda batch: batch))
        empty = conversion.empty(self.header.schema)
        return pa.RecordBatchReader.from_batches(self._arrow(empty).schema, self._unread(self._arrow))

    def close(self) -> None:
        self.is_open = False
        if self._stop is not None:
            self._stop()
        self._batches.clear()
        self.ready.clear()

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        """An error closes the result. Rows may have been lost with it, so later fetches raise it again."""
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = copy.copy(error) if isinstance(error, errors.Error) else cancelled()
            self.close()
            raise

    def _unread(self, convert: Callable[[pa.RecordBatch], pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with self._failing():
            while (batch := self._first()) is not None:
                rest, self._converted = batch.slice(self._taken), batch.num_rows
                self.ready.clear()
                self._given.set()
                yield convert(rest)

    def _arrow(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return conversion.to_arrow(batch, self.header.columns, self.timezone)

    def _convert(self) -> bool:
        if (batch := self._first()) is not None:
            some = batch.slice(self._converted, _ROWS_AT_ONCE)
            self.ready += conversion.to_rows(some, self.header.columns, self.timezone)
            self._converted += some.num_rows
        return batch is not None

    def _first(self) -> pa.RecordBatch | None:
        """The first batch that has unread rows."""
        if not self.is_open:
            raise copy.copy(self._failure or errors.InterfaceError("The result is closed."))
        while True:
            if self._batches and self._taken < self._batches[0].num_rows:
                return self._batches[0]
            if self._batches:
                self._batches.popleft()
                self._converted = 0
            elif self.is_complete:
                return None
            else:
                self._receive()

    def _receive(self) -> None:
        self._add(self._job.next() or ())

    def _add(self, items: Iterable[Item | None]) -> None:
        for item in items:
            if item is None:
                self.is_complete = True
            elif isinstance(item, Restart):
                self._start_again(item.cause)
            else:
                assert isinstance(item, pa.RecordBatch)
                self._batches.append(item)
                self.rows_seen += item.num_rows

    def _start_again(self, cause: errors.Error) -> None:
        header = None if self._given.is_set() else self._from_header()[0]
        if header is None or not self._may_change_to(header.columns, cause):
            raise copy.copy(cause)
        self.header, self._converted, self.rows_seen = header, 0, 0
        self._batches.clear()
        self.ready.clear()

    def _may_change_to(self, columns: Columns, cause: errors.Error) -> bool:
        """A late value may widen a type that `description` has shown. A late field would put values under wrong names.

        The schema of an Arrow stream cannot change at all.
        """
        if self._is_streamed or not isinstance(cause, errors.Widened):
            return columns == self.header.columns
        return not self._is_described or [name for name, _ in columns] == [name for name, _ in self.header.columns]

    def _from_header(self) -> tuple[Header, list[Item | None]]:
        header, *rest = self._job.next() or [None]
        assert isinstance(header, Header)
        return header, rest
