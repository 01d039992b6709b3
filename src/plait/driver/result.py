"""The unread part of one query's answer."""

import copy
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from plait import errors
from plait.cancellation import cancelled
from plait.driver import conversion
from plait.engine.items import Header, Item, Restart
from plait.engine.job import Job
from plait.execution.workbench import BATCH_BYTES, BATCH_ROWS
from plait.sql.binder import Columns

Row = tuple[Any, ...]
_ROWS_AT_ONCE = 16_384


class Result:
    """Rows and Arrow batches can be taken in turns. The query stops when nothing refers to its result any more."""

    def __init__(self, job: Job[Item], given: threading.Event, timezone: str, owner: object) -> None:
        """`given` is set once rows have reached the user, so that the query can no longer start again.

        `owner` is kept alive, since a stream may outlast every other reference to its connection.
        """
        self._job, self._given, self.timezone, self._owner = job, given, timezone, owner
        self._stop = weakref.finalize(self, job.close)
        self._batches: deque[pa.RecordBatch] = deque()
        self._rows: deque[Row] = deque()
        """The first rows of the first batch, converted ahead."""
        self._taken = 0
        """How many rows of the first batch have been given out."""
        self.rows_seen = self._bytes_seen = 0
        self.is_complete = False
        self._failure: errors.Error | None = None
        self.header = self._header()
        self._is_shown = self._is_described = self._is_streamed = False
        # A short answer is then complete, and whatever fails in it has failed in `execute`.
        while not self.is_complete and self.rows_seen < BATCH_ROWS and self._bytes_seen < BATCH_BYTES // 2:
            self._receive()
        self._is_shown = True

    @property
    def is_open(self) -> bool:
        return self._stop.alive

    @property
    def unread(self) -> int:
        """How many rows have arrived and not been given out."""
        return sum(batch.num_rows for batch in self._batches) - self._taken

    def describe(self) -> Columns:
        """The columns, for a caller who will put their names to the rows."""
        self._is_described = True
        return self.header.columns

    def peek(self, count: int) -> pa.Table:
        """The next rows, which stay unread. They keep the extension types that only DuckDB reads."""
        try:
            while not self.is_complete and self.unread < count:
                self._receive()
        except BaseException as error:
            self._fail(error)
            raise
        return pa.Table.from_batches(list(self._batches), self.header.schema).slice(self._taken, count)

    def rows(self, count: int | None) -> list[Row]:
        rows: list[Row] = []
        header = self.header
        try:
            while (count is None or len(rows) < count) and (self._rows or self._convert()):
                if header is not self.header:
                    rows, header = [], self.header
                wanted = len(self._rows) if count is None else min(count - len(rows), len(self._rows))
                rows += [self._rows.popleft() for _ in range(wanted)]
                self._taken += wanted
        except BaseException as error:
            self._fail(error)
            raise
        if header is not self.header:
            return []  # It has started again, and now has no rows.
        if rows:
            self._given.set()
        return rows

    def table(self, *, lossless: bool = False) -> pa.Table:
        try:
            while not self.is_complete and self._stop.alive:
                self._receive()
        except BaseException as error:
            self._fail(error)
            raise
        return self.reader(lossless=lossless).read_all()

    def reader(self, *, lossless: bool = False) -> pa.RecordBatchReader:
        """`lossless` keeps the extension types that only DuckDB reads."""
        self._is_streamed = True
        if lossless:
            return pa.RecordBatchReader.from_batches(self.header.schema, self._unread(lambda batch: batch))
        empty = conversion.empty(self.header.schema)
        return pa.RecordBatchReader.from_batches(self._arrow(empty).schema, self._unread(self._arrow))

    def close(self) -> None:
        self._stop()
        self._batches.clear()
        self._rows.clear()

    def _fail(self, error: BaseException) -> None:
        """Rows may have been lost with the error, so what is left must not pass for the rest."""
        self._failure = copy.copy(error) if isinstance(error, errors.Error) else cancelled()
        self.close()

    def _unread(self, convert: Callable[[pa.RecordBatch], pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            while (batch := self._first()) is not None:
                self._rows.clear()
                rest, self._taken = batch.slice(self._taken), batch.num_rows
                self._given.set()
                yield convert(rest)
        except (Exception, KeyboardInterrupt) as error:
            self._fail(error)
            raise

    def _arrow(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return conversion.to_arrow(batch, self.header.columns, self.timezone)

    def _convert(self) -> bool:
        if (batch := self._first()) is not None:
            self._rows += conversion.to_rows(
                batch.slice(self._taken, _ROWS_AT_ONCE), self.header.columns, self.timezone
            )
        return batch is not None

    def _first(self) -> pa.RecordBatch | None:
        """The first batch that has unread rows."""
        if not self._stop.alive:
            raise copy.copy(self._failure or errors.InterfaceError("The result is closed."))
        while True:
            if self._batches and self._taken < self._batches[0].num_rows:
                return self._batches[0]
            if self._batches:
                self._batches.popleft()
                self._taken = 0
            elif self.is_complete:
                return None
            else:
                self._receive()

    def _receive(self) -> None:
        if (batch := self._job.next()) is None:
            self.is_complete = True
        elif isinstance(batch, Restart):
            self._start_again(batch.cause)
        else:
            assert isinstance(batch, pa.RecordBatch)
            self._batches.append(batch)
            self.rows_seen += batch.num_rows
            self._bytes_seen += batch.get_total_buffer_size()

    def _start_again(self, cause: errors.Error) -> None:
        header = None if self._given.is_set() else self._header()
        if header is None or not self._may_change_to(header.columns, cause):
            raise copy.copy(cause)
        self.header, self._taken, self.rows_seen, self._bytes_seen = header, 0, 0, 0
        self._batches.clear()
        self._rows.clear()

    def _may_change_to(self, columns: Columns, cause: errors.Error) -> bool:
        """A late value may widen a type that `description` has shown. A late field would put values under wrong names.

        The schema of an Arrow stream cannot change at all.
        """
        if self._is_streamed if isinstance(cause, errors.Widened) else self._is_shown:
            return columns == self.header.columns
        return not self._is_described or [name for name, _ in columns] == [name for name, _ in self.header.columns]

    def _header(self) -> Header:
        header = self._job.next()
        assert isinstance(header, Header)
        return header
