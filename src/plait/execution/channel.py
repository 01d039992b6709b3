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
from plait.execution.instances import Instances, over_spill_limit

_HELD_BYTES = 32 << 20


class Channel:
    """A full channel makes the fetch wait. That wait could last for ever if another query needs the fetch's
    connection. In that case `must_hurry` is true, and the rest of the rows go to files."""

    def __init__(
        self, schema: pa.Schema, cancellation: Cancellation, instances: Instances, must_hurry: Callable[[], bool]
    ) -> None:
        self._cancellation, self._instances, self._must_hurry = cancellation, instances, must_hurry
        self.schema = schema
        self._changed = threading.Condition()
        self._queue: deque[tuple[pa.RecordBatch | str, int]] = deque()
        self._held = self._spilled = 0
        self.has_ended = self.is_awaited = False

    def put(self, batch: pa.RecordBatch) -> None:
        size = batch.get_total_buffer_size()
        with self._changed:
            self._cancellation.wait_for(self._changed, lambda: not self._is_full() or self._must_hurry())
            if self._is_full() and self._must_hurry():
                self._spill(batch, size)
            else:
                self._count(size)
                self._queue.append((batch, size))
            self._changed.notify_all()

    def end(self) -> None:
        """Only after the last batch of a fetch that succeeded."""
        with self._changed:
            self.has_ended = True
            self._changed.notify_all()

    def is_short(self) -> bool:
        """Whether the stream ends with its first batch. It waits for that batch, and then a moment for the end."""
        with self._changed:
            self._await_batch()
            self._changed.wait_for(lambda: self.has_ended or len(self._queue) > 1, POLL_SECONDS)
            return self.has_ended and len(self._queue) < 2

    def pauses(self, seconds: float) -> bool:
        """Whether neither a batch nor the end comes within this time."""
        with self._changed:
            return not self._changed.wait_for(lambda: self.has_ended or self._queue, seconds)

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
                    self._count(-size)
                self._changed.notify_all()
            yield item

    def close(self) -> None:
        with self._changed:
            self._count(-self._held)
            while self._queue:
                if isinstance(item := self._queue.pop()[0], str):
                    Path(item).unlink(missing_ok=True)

    def _is_full(self) -> bool:
        return self._held > _HELD_BYTES or (self._held > 0 and self._instances.room < 0)

    def _count(self, size: int) -> None:
        self._held += size
        self._instances.count(held=size)

    def _await_batch(self) -> None:
        while not self._queue and not self.has_ended:
            self._cancellation.check()
            self.is_awaited = not self._changed.wait(POLL_SECONDS)
        self.is_awaited = False

    def _spill(self, batch: pa.RecordBatch, size: int) -> None:
        self._spilled += size
        if (limit := self._instances.settings.spill_limit) is not None and self._spilled > limit:
            raise over_spill_limit()
        path = os.path.join(self._instances.folder, f"{uuid.uuid4().hex}.arrow")
        try:
            with pa.ipc.new_stream(path, batch.schema) as writer:
                writer.write_batch(batch)
        except OSError as error:
            Path(path).unlink(missing_ok=True)
            raise errors.OperationalError(f"Cannot spill to {self._instances.folder}: {error}.") from None
        self._queue.append((path, size))


def _take_file(path: str) -> pa.RecordBatch:
    with pa.OSFile(path) as file:
        batch = pa.ipc.open_stream(file).read_next_batch()
    os.remove(path)
    return batch
