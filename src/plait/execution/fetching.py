"""Runs one statement at a source, and records what it did."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from plait import errors
from plait.catalog.costs.corrections import Observation
from plait.catalog.source import Source
from plait.execution.reading import Deliver, Reading
from plait.execution.stopwatch import Stopwatch
from plait.planner.steps import Fetch, Measurement
from plait.sources.batches import byte_size
from plait.sources.dialect import Dialect
from plait.sources.session import Warn

_HELD_BACK_SHARE = 0.1
"""A fetch that waited longer for its reader, or for the disk, says nothing about its source."""


@dataclass(frozen=True)
class Fetcher:
    sources: Mapping[str, Source]
    readings: Mapping[str, Reading]
    warn: Warn
    measured: Callable[[Measurement], None]

    def fetch(
        self,
        fetch: Fetch,
        dialect: Dialect,
        deliver: Deliver,
        *,
        is_streamed: bool,
        is_estimated: bool,
        has_claim: bool = False,
    ) -> None:
        """Its key slots are filled already. It `has_claim` if it is the only statement of its step."""
        began, stopwatch = time.perf_counter(), Stopwatch()
        sizes: list[tuple[int, int]] = []
        pauses: list[float] = []

        def counted(piece: int, batch: pa.RecordBatch) -> None:
            sizes.append(size := (batch.num_rows, byte_size(batch)))
            self.sources[fetch.source].count_received(*size)
            arrived = time.perf_counter()
            deliver(piece, batch)
            pauses.append(time.perf_counter() - arrived)

        text = fetch.text or dialect.statement(fetch.query)
        try:
            self.readings[fetch.source].fetch(
                fetch.query, counted, self.warn, stopwatch, (dialect, text) if has_claim else None
            )
        except errors.Widened as error:
            # A worker of a cluster describes fragments by itself, so it must learn this as well as its client.
            self.sources[fetch.source].learn(error)
            raise
        finally:
            rows, size = sum(rows for rows, _ in sizes), sum(size for _, size in sizes)
            self.measured(Measurement(fetch.name, fetch.source or None, text, rows, size, time.perf_counter() - began))
        if sum(pauses) < _HELD_BACK_SHARE * stopwatch.seconds:
            # A stream also shares the machine with its reader.
            least, columns = stopwatch.fair_seconds / (2 if is_streamed else 1), max(len(fetch.query.outputs), 1)
            seen = Observation(
                fetch.work, fetch.rows, is_estimated, rows, columns, size + len(text), least, stopwatch.seconds
            )
            if seen.is_telling:
                self.sources[fetch.source].costing.observe(seen, dialect.costs)
