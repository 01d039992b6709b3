"""Carries batches from a fetch to the query that streams them."""

import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from plait import errors
from plait.cancellation import POLL_SECONDS, Cancellation
from plait.execution.instances import over_spill_limit

_HELD_BYTES = 32 << 20


class Channel:
    """A full channel makes the fetch wait. If another query needs the fetch's connection, though, that wait could last
    for ever, so the rest of the rows then go to files."""

    def __init__(
        self,
        schema: pa.Schema,
        cancellation: Cancellation,
        must_hurry: Callable[[], bool],
        folder: str,
        disk: int | None,
    ) -> None:
        self._cancellation, self._must_hurry, self._folder, self._disk = cancellation, must_hurry, folder, disk
        self.schema = schema
        self._changed = threading.Condition()
        self._queue: deque[tuple[pa.RecordBatch | str, int]] = deque()
        self._held = self._spilled = 0
        self.has_ended = self.is_awaited = False

    def put(self, batch: pa.RecordBatch) -> None:
        size = batch.get_total_buffer_size()
        with self._changed:
            while self._held > _HELD_BYTES and not self._must_hurry():
                self._cancellation.check()
                self._changed.wait(POLL_SECONDS)
            if self._held > _HELD_BYTES:
                self._spill(batch, size)
            else:
                self._held += size
                self._queue.append((batch, size))
            self._changed.notify_all()

    def end(self) -> None:
        """Only after the last batch of a fetch that succeeded."""
        with self._changed:
            self.has_ended = True
            self._changed.notify_all()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """DuckDB would read one of Arrow's own readers through a scanner, which runs far ahead."""
        return pa.RecordBatchReader.from_batches(self.schema, self).__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while True:
            with self._changed:
                self._await_batch()
                if not self._queue:
                    return
                item, size = self._queue.popleft()
                if isinstance(item, str):
                    self._spilled -= size
                    item = _take_file(item)
                else:
                    self._held -= size
                self._changed.notify_all()
            yield item

    def close(self) -> None:
        with self._changed:
            while self._queue:
                if isinstance(item := self._queue.pop()[0], str):
                    Path(item).unlink(missing_ok=True)

    def _await_batch(self) -> None:
        while not self._queue and not self.has_ended:
            self._cancellation.check()
            self.is_awaited = not self._changed.wait(POLL_SECONDS)
        self.is_awaited = False

    def _spill(self, batch: pa.RecordBatch, size: int) -> None:
        self._spilled += size
        if self._disk is not None and self._spilled > self._disk:
            raise over_spill_limit()
        path = os.path.join(self._folder, f"{uuid.uuid4().hex}.arrow")
        try:
            with pa.ipc.new_stream(path, batch.schema) as writer:
                writer.write_batch(batch)
        except OSError as error:
            Path(path).unlink(missing_ok=True)
            raise errors.OperationalError(f"Cannot spill to {self._folder}: {error}.") from None
        self._queue.append((path, size))


def _take_file(path: str) -> pa.RecordBatch:
    with pa.OSFile(path) as file:
        batch = pa.ipc.open_stream(file).read_next_batch()
    os.remove(path)
    return batch
