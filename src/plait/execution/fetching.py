"""Runs one statement at a source, and records what it did."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.costs.corrections import Observation
from plait.catalog.outages import Outages
from plait.catalog.source import Source
from plait.execution.instances import Instances
from plait.execution.reading import Deliver, Reading
from plait.planner.steps import Fetch, Measurement, Step
from plait.sources.batches import byte_size
from plait.sources.dialect import Dialect
from plait.sources.session import Warn

_HELD_BACK_FRACTION = 0.1
"""A fetch that has waited for its reader or the disk for more of its time says nothing about its source's speed."""


@dataclass(frozen=True)
class ExecutionContext:
    """The resources of a run, and the callbacks that get its warnings and measurements."""

    sources: Mapping[str, Source]
    instances: Instances
    outages: Outages
    cancellation: Cancellation
    warn: Warn
    measured: Callable[[Measurement], None]
    timezone: str | None = None
    """The connection's. None means the engine's."""


class _SharedClock:
    """Runs at 1/n of real time while n fetches run. It gives the least time that a fetch would have taken alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running, self._reading, self._read_at = 0, 0.0, 0.0

    def count(self, change: int) -> tuple[float, float]:
        """Add to the number of running fetches. Returns the real time and this clock's."""
        with self._lock:
            now = time.perf_counter()
            self._reading += (now - self._read_at) / self._running if self._running else 0
            self._running, self._read_at = self._running + change, now
            return now, self._reading


_CLOCK = _SharedClock()


@dataclass(frozen=True)
class Fetcher:
    context: ExecutionContext
    readings: Mapping[str, Reading]
    streamed: tuple[str, ...]

    def fetch(self, fetch: Fetch, dialect: Dialect, deliver: Deliver, step: Step) -> None:
        """`fetch` has its key filters filled in. It is all of `step`, or one piece of a `Spread`."""
        source, is_whole, began = self.context.sources[fetch.source], type(step) is Fetch, time.perf_counter()
        is_whole &= fetch.ranges is None
        sizes: list[tuple[int, int]] = []
        pauses: list[float] = []
        starts: list[tuple[float, float]] = []

        def counted(piece: int, batch: pa.RecordBatch) -> None:
            sizes.append(size := (batch.num_rows, byte_size(batch)))
            source.count_received(*size)
            arrived = time.perf_counter()
            deliver(piece, batch)
            pauses.append(time.perf_counter() - arrived)

        text = fetch.text or dialect.statement(fetch.query)
        try:
            reading, printed = self.readings[fetch.source], (dialect, text) if is_whole else None
            query, warn = fetch.query, self.context.warn
            reads, ranges = fetch.work.read, fetch.ranges
            reading.fetch(query, reads, counted, warn, lambda: starts.append(_CLOCK.count(1)), printed, ranges)
        except errors.Widened as error:
            # A worker of a cluster describes fragments by itself, so it must learn this as well as its client.
            source.learn(error)
            raise
        finally:
            ended, shared_end = _CLOCK.count(-len(starts))
            rows, size = sum(rows for rows, _ in sizes), sum(size for _, size in sizes)
            self.context.measured(Measurement(fetch.name, fetch.source or None, text, rows, size, ended - began))
        if starts and sum(pauses) < _HELD_BACK_FRACTION * (seconds := ended - starts[0][0]):
            # A stream also shares the machine with its reader.
            least = (shared_end - starts[0][1]) / (2 if step.name in self.streamed else 1)
            is_estimated = is_whole and bool(fetch.query.expected_rows) and fetch.max_rows is None
            columns = max(len(fetch.query.outputs), 1)
            seen = Observation(fetch.work, fetch.rows, is_estimated, rows, columns, size + len(text), least, seconds)
            if seen.is_telling:
                source.costing.observe(seen, dialect.costs)
