"""Runs the steps of a plan, each as soon as its inputs are there."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.catalog.outages import Outages
from plait.catalog.source import Source
from plait.execution.admission import Admission, awaited
from plait.execution.channel import Channel
from plait.execution.fetching import Fetcher
from plait.execution.instances import Instances
from plait.execution.keys import Keys, with_keys
from plait.execution.pass_through import pass_through, selected_columns
from plait.execution.reading import Deliver
from plait.execution.spread import Spreading, Surroundings
from plait.execution.workbench import Workbench
from plait.planner.steps import Compute, Fetch, Measurement, Spread, Step
from plait.sources.decoding import schema_of
from plait.sources.session import Warn
from plait.sql.binder import Columns

Results = Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]


@dataclass(frozen=True)
class ExecutionContext:
    """What a run uses, and whom it tells."""

    sources: Mapping[str, Source]
    instances: Instances
    outages: Outages
    cancellation: Cancellation
    warn: Warn
    measured: Callable[[Measurement], None]


class Run:
    def __init__(self, steps: tuple[Step, ...], context: ExecutionContext) -> None:
        """The steps are `fitted` to `max_total_connections` already."""
        self._plan = steps
        *self._steps, last = self._plan
        assert isinstance(last, Compute)
        self._last, self._sources, self._instances, self._outages = (
            last,
            context.sources,
            context.instances,
            context.outages,
        )
        self._outer, self._warn, self._measured = context.cancellation, context.warn, context.measured
        self._cancellation = Cancellation()
        """Also stops the fetches that a finished result no longer needs."""
        self._running: dict[str, Future[None]] = {}
        self._keys: dict[str, Keys] = {}
        self._channels: dict[str, Channel] = {}
        self._unfetched = {step.name: step for step in self._steps if isinstance(step, Fetch)}
        self._lock = threading.Lock()
        self._is_reading = False

    def result(self) -> Results:
        """First the columns, then the rows. When it ends, in whatever way, nothing of the run is left."""
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(self._outer.calling(lambda: self._cancellation.cancel(self._outer.reason)))
            # Asked first: after a `refresh` it takes a connection, and the run may be about to hold the only one.
            plain = {step.source for step in self._steps if type(step) is Fetch}
            self._dialects = {name: self._sources[name].contents(self._outer).dialect for name in plain}
            self._bench = Workbench(self._instances, self._cancellation)
            cleanup.callback(self._bench.close)
            self._admit(cleanup)
            self._fetcher = Fetcher(self._sources, self._admission.readings, self._warn, self._measured)
            for name in filter(self._unfetched.__contains__, self._last.streamed):
                cleanup.callback(self._open_channel(self._unfetched[name]).close)
            cleanup.callback(self._stop_steps)
            self._start_steps()
            cleanup.enter_context(self._cancellation.calling(self._give_up_connections))
            self._is_reading = True
            yield from self._finish()

    def _admit(self, cleanup: contextlib.ExitStack) -> None:
        self._admission = Admission(
            self._plan, self._sources, self._instances.settings.memory_limit, self._cancellation
        )
        cleanup.callback(self._admission.close)

    def _open_channel(self, fetch: Fetch) -> Channel:
        must_hurry, instances = functools.partial(self._must_hurry, fetch), self._instances
        channel = self._channels[fetch.name] = Channel(
            schema_of(fetch.query), self._cancellation, must_hurry, instances.folder, instances.settings.spill_limit
        )
        return channel

    def _must_hurry(self, stream: Fetch) -> bool:
        """Whether something waits for a connection of this stream, which its own reader may not soon set free."""
        readings, permits = self._admission.readings, self._admission.permits
        # The slots of its other sources, too, may stay reserved until this stream has ended.
        if any(reading.is_wanted_elsewhere() for reading in readings.values()):
            return True
        others = [each for each in list(self._unfetched.values()) if each is not stream]
        if self._is_reading:
            others = [each for each in others if each.name in self._channels and self._channels[each.name].is_awaited]
        else:
            others = [each for each in others if each.name not in self._channels]
        return any((permits and permits.waiting) or each.sources & stream.sources for each in others)

    def _start_steps(self) -> None:
        streamed = self._last.streamed
        if len(self._steps) == 1 and not streamed:
            self._step(self._steps[0])
            return
        for step in sorted(self._steps, key=lambda step: step.name in streamed and isinstance(step, Fetch)):
            self._running[step.name] = in_thread(functools.partial(self._step, step))
        wait([future for name, future in self._running.items() if name not in streamed])
        self._cancellation.check()

    def _stop_steps(self) -> None:
        ended = {name for name, channel in self._channels.items() if channel.has_ended}
        if any(not future.done() and name not in ended for name, future in self._running.items()):
            self._cancellation.cancel(errors.Unwanted())
        wait(self._running.values())

    def _give_up_connections(self) -> None:
        """A stream may fail while its reader is away, perhaps waiting for another query that needs them."""
        wait(self._running.values())
        self._admission.close()

    def _step(self, step: Step) -> None:
        with self._cancellation.failing():
            self._await_inputs(step)
            self._cancellation.check()
            if not isinstance(step, Fetch):
                self._compute(step)
            elif channel := self._channels.get(step.name):
                self._fetch(step, lambda _, batch: channel.put(batch))
                channel.end()
            else:
                self._store(step)

    def _await_inputs(self, step: Step) -> None:
        wait([self._running[name] for name in awaited(step, self._plan)])

    def _store(self, step: Fetch) -> None:
        self._bench.declare(step.name, schema_of(step.query))
        counts: list[int] = []

        def store(piece: int, batch: pa.RecordBatch) -> None:
            counts.append(batch.num_rows)
            if step.max_rows is not None and sum(counts) > step.max_rows:
                raise errors.Misestimated(f"{step.name} has far more rows than its plan expects.")
            self._bench.add(step.name, piece, batch)

        self._fetch(step, store)

    def _fetch(self, step: Fetch, deliver: Deliver) -> None:
        keys, is_streamed = [self._keys[each.step] for each in step.keys], step.name in self._channels
        if isinstance(step, Spread):
            most_files = self._instances.settings.max_files_per_subquery
            context = Surroundings(self._fetcher, self._bench, self._outages, most_files, self._cancellation)
            Spreading(step, context, deliver, is_streamed=is_streamed).run(keys)
        else:
            dialect = self._dialects[step.source]
            if (query := with_keys(step, keys, dialect) if keys else step.query) is not None:
                fetch = replace(step, query=query, text="") if keys else step
                is_estimated = bool(query.expected_rows) and step.max_rows is None
                self._fetcher.fetch(
                    fetch, dialect, deliver, is_streamed=is_streamed, is_estimated=is_estimated, has_claim=True
                )
            self._admission.readings[step.source].unclaim()
        with self._lock:
            del self._unfetched[step.name]
            if not self._unfetched:
                self._admission.close()

    def _compute(self, step: Compute) -> None:
        began = time.perf_counter()
        if step.gives_keys:
            keys = self._keys[step.name] = self._bench.keys(step)
            rows, size = len(keys.table), keys.table.nbytes
        else:
            rows, size = self._bench.keep(step), 0
        self._measured(Measurement(step.name, None, step.text, rows, size, time.perf_counter() - began))

    def _finish(self) -> Results:
        for name, channel in self._channels.items():
            self._bench.stream(name, channel)
        yield from self._final_step()

    def _last_items(self) -> Results:
        for step in self._steps:
            channel = self._channels.get(step.name)
            if type(step) is Fetch and channel and (selected := selected_columns(self._last, step)):
                return pass_through(selected, step, channel, self._instances.settings.timezone)
        return self._bench.result(self._last)

    def _final_step(self) -> Results:
        rows = size = 0
        seconds, began = 0.0, time.perf_counter()
        with contextlib.closing(self._last_items()) as items:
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
