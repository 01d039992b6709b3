"""Runs the steps of a plan, each as soon as its inputs are there."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, wait

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.catalog.corrections import Observation
from plait.catalog.source import Source
from plait.execution.channel import Channel
from plait.execution.engines import Engines
from plait.execution.keys import Keys, with_keys
from plait.execution.reading import Reading
from plait.execution.stopwatch import Stopwatch
from plait.execution.workbench import Workbench
from plait.languages.binder import Columns
from plait.planner.plan import Compute, Fetch, Measurement, Step
from plait.sources.decoding import schema_of
from plait.sources.session import Warn

_HELD_BACK_SHARE = 0.1
"""A fetch that waited longer for its reader, or for the disk, says nothing about its source."""


class Run:
    def __init__(
        self,
        steps: tuple[Step, ...],
        sources: Mapping[str, Source],
        engines: Engines,
        cancellation: Cancellation,
        warn: Warn,
        measured: Callable[[Measurement], None],
    ) -> None:
        *self._steps, last = steps
        assert isinstance(last, Compute)
        self._last, self._sources, self._engines = last, sources, engines
        self._outer, self._warn, self._measured = cancellation, warn, measured
        self._cancellation = Cancellation()
        """Also stops the fetches that a finished result no longer needs."""
        self._readings: dict[str, Reading] = {}
        self._running: dict[str, Future[None]] = {}
        self._keys: dict[str, Keys] = {}
        self._channel: Channel | None = None

    def result(self) -> Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]:
        """First the columns, then the rows. When it ends, in whatever way, nothing of the run is left."""
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(self._outer.calling(lambda: self._cancellation.cancel(self._outer.reason)))
            # Asked first: after a `refresh` it takes a connection, and the run may be about to hold the only one.
            self._dialects = {name: source.contents(self._outer).dialect for name, source in self._sources.items()}
            self._bench = Workbench(self._engines, self._cancellation)
            cleanup.callback(self._bench.close)
            # In one order for all queries, so that no two wait for each other.
            for name, count in sorted(Counter(step.source for step in self._steps if isinstance(step, Fetch)).items()):
                self._readings[name] = Reading(
                    self._sources[name], count, self._engines.settings.memory_limit, self._cancellation
                )
                cleanup.callback(self._readings[name].close)
            if self._last.streamed:
                cleanup.callback(self._open_channel().close)
            cleanup.callback(self._stop_steps)
            self._start_steps()
            yield from self._final_step()

    def _open_channel(self) -> Channel:
        (fetch,) = (step for step in self._steps if step.name == self._last.streamed)
        assert isinstance(fetch, Fetch)
        must_hurry, engines = self._readings[fetch.source].is_wanted_elsewhere, self._engines
        self._channel = Channel(
            schema_of(fetch.query), self._cancellation, must_hurry, engines.folder, engines.settings.spill_limit
        )
        self._bench.stream(fetch.name, self._channel)
        return self._channel

    def _start_steps(self) -> None:
        if len(self._steps) == 1 and self._channel is None:
            self._step(self._steps[0])
            return
        for step in sorted(self._steps, key=lambda step: self._is_streamed(step.name)):
            self._running[step.name] = in_thread(functools.partial(self._step, step))
        wait([future for name, future in self._running.items() if not self._is_streamed(name)])
        self._cancellation.check()

    def _is_streamed(self, step: str) -> bool:
        return step == self._last.streamed

    def _stop_steps(self) -> None:
        if any(not future.done() for future in self._running.values()) and not (
            self._channel and self._channel.has_ended
        ):
            self._cancellation.cancel(errors.OperationalError("The result needs no more rows."))
        wait(self._running.values())

    def _step(self, step: Step) -> None:
        try:
            wait([self._running[name] for name in self._before(step)])
            self._cancellation.check()
            if isinstance(step, Fetch):
                self._fetch(step)
            else:
                self._compute(step)
        except BaseException as error:
            self._cancellation.cancel(error)
            self._cancellation.check()

    def _before(self, step: Step) -> list[str]:
        """A stream that nothing reads yet would keep its connection from the source's other fetches."""
        if not isinstance(step, Fetch) or not self._is_streamed(step.name):
            return list(step.inputs)
        fetches = (each for each in self._steps if isinstance(each, Fetch) and each is not step)
        return [*step.inputs, *(each.name for each in fetches if each.source == step.source)]

    def _fetch(self, step: Fetch) -> None:
        began, stopwatch, dialect = time.perf_counter(), Stopwatch(), self._dialects[step.source]
        sizes: list[tuple[int, int]] = []
        pauses: list[float] = []
        query = with_keys(step, [self._keys[each.step] for each in step.keys], dialect) if step.keys else step.query
        channel = self._channel if self._is_streamed(step.name) else None

        def deliver(piece: int, batch: pa.RecordBatch) -> None:
            sizes.append((batch.num_rows, batch.nbytes))
            arrived = time.perf_counter()
            if channel is None:
                self._bench.add(step.name, piece, batch)
            else:
                channel.put(batch)
            pauses.append(time.perf_counter() - arrived)

        self._bench.declare(step.name, schema_of(step.query))
        try:
            self._readings[step.source].fetch(query, deliver, self._warn, stopwatch)
        finally:
            if query is not None:
                text = dialect.statement(query) if step.keys else step.text
                rows, size = sum(rows for rows, _ in sizes), sum(size for _, size in sizes)
                self._measured(Measurement(step.name, step.source, text, rows, size, time.perf_counter() - began))
        if channel is not None:
            channel.end()
        if query is not None and sum(pauses) < _HELD_BACK_SHARE * stopwatch.seconds:
            # A stream also shares the machine with its reader.
            least = stopwatch.fair_seconds / (1 if channel is None else 2)
            columns, is_estimated = max(len(query.outputs), 1), query.expected_rows is not None
            seen = Observation(
                step.work, step.rows, is_estimated, rows, columns, size + len(text), least, stopwatch.seconds
            )
            self._sources[step.source].costing.observe(seen, dialect.costs)

    def _compute(self, step: Compute) -> None:
        began = time.perf_counter()
        if step.gives_keys:
            keys = self._keys[step.name] = self._bench.keys(step)
            rows, size = len(keys.table), keys.table.nbytes
        else:
            rows, size = self._bench.keep(step), 0
        self._measured(Measurement(step.name, None, step.text, rows, size, time.perf_counter() - began))

    def _final_step(self) -> Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]:
        rows = size = 0
        seconds, began = 0.0, time.perf_counter()
        with contextlib.closing(self._bench.result(self._last)) as items:
            for item in items:
                seconds += time.perf_counter() - began
                if isinstance(item, pa.RecordBatch):
                    rows, size = rows + item.num_rows, size + item.nbytes
                try:
                    yield item
                except GeneratorExit:
                    # DuckDB may be waiting for the stream, and cannot close before that wait ends.
                    self._stop_steps()
                    raise
                began = time.perf_counter()
        self._cancellation.check()
        self._stop_steps()
        self._measured(
            Measurement(self._last.name, None, self._last.text, rows, size, seconds + time.perf_counter() - began)
        )
