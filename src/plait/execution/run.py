"""Runs the steps of a plan, each as soon as its inputs are there."""

import contextlib
import functools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from graphlib import TopologicalSorter

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.execution.admission import Admission, awaited
from plait.execution.channel import Channel
from plait.execution.fetching import ExecutionContext, Fetcher
from plait.execution.keys import Keys, with_keys
from plait.execution.pass_through import Results
from plait.execution.reading import Deliver
from plait.execution.spread import Spreading
from plait.execution.workbench import Workbench
from plait.planner.steps import Compute, Fetch, Measurement, Spread, Step
from plait.sources.batches import byte_size
from plait.sources.decoding import schema_of


class Run:
    """The calling thread runs the steps one after the other. Further threads take streams, and steps that are ready
    at the same time."""

    def __init__(self, steps: tuple[Step, ...], context: ExecutionContext) -> None:
        """The steps are `fitted` to `max_total_connections` already."""
        self._plan, self._context = steps, context
        *self._steps, last = steps
        assert isinstance(last, Compute)
        self._last = last
        self._cancellation = Cancellation()
        """Also stops the fetches that a finished result no longer needs."""
        self._order = TopologicalSorter[str]()
        self._by_name = {step.name: step for step in self._steps}
        self._queues: dict[str, deque[Step]] = defaultdict(deque)
        """For each source, the fetches that are ready and wait for one of its `max_connections`."""
        self._active: dict[str, int] = defaultdict(int)
        self._threads: list[Future[None]] = []
        """Those of the stored steps. A thread adds those that it starts before it ends."""
        self._streams: dict[str, Future[None]] = {}
        self._keys: dict[str, Keys] = {}
        self._channels: dict[str, Channel] = {}
        self._unfetched = {step.name: step for step in self._steps if isinstance(step, Fetch)}
        self._lock = threading.Lock()
        self._is_reading = False

    def result(self) -> Results:
        """However the generator ends, the run then holds no thread, session or memory."""
        context, outer = self._context, self._context.cancellation
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(outer.calling(lambda: self._cancellation.cancel(outer.reason)))
            # After a `refresh`, asking for a dialect takes a connection. So it comes before the run holds the only one.
            plain = {step.source for step in self._steps if type(step) is Fetch}
            self._dialects = {name: context.sources[name].contents(outer).dialect for name in plain}
            self._bench = Workbench(
                context.instances, self._cancellation, context.outages.needs_all_memory, context.timezone
            )
            cleanup.callback(self._bench.close)
            self._admit(cleanup)
            self._fetcher = Fetcher(context, self._admission.readings, self._last.streamed)
            for name in filter(self._unfetched.__contains__, self._last.streamed):
                cleanup.callback(self._open_channel(self._unfetched[name]).close)
            cleanup.callback(self._stop_steps)
            self._start_steps()
            if self._unfetched:
                cleanup.enter_context(self._cancellation.calling(self._give_up_connections))
            self._is_reading = True
            yield from self._finish()

    def _admit(self, cleanup: contextlib.ExitStack) -> None:
        instances = self._context.instances
        memory = instances.settings.memory_limit // instances.running
        self._admission = Admission(self._plan, self._context.sources, memory, self._cancellation)
        cleanup.callback(self._admission.close)

    def _open_channel(self, fetch: Fetch) -> Channel:
        must_hurry = functools.partial(self._must_hurry, fetch)
        channel = Channel(schema_of(fetch.query), self._cancellation, self._context.instances, must_hurry)
        return self._channels.setdefault(fetch.name, channel)

    def _must_hurry(self, stream: Fetch) -> bool:
        """Whether another fetch or query waits for a connection that this stream holds."""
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
        """Returns when the stored steps have ended, and the streams have started."""
        for step in self._steps:
            self._order.add(step.name, *self._prerequisites(step))
        self._order.prepare()
        self._run_chain(self._start(self._ready()))
        self._join_stored()
        self._cancellation.check()

    def _prerequisites(self, step: Step) -> frozenset[str]:
        return awaited(step, self._plan)

    def _queued_source(self, step: Step) -> str | None:
        """The source, if the step is a fetch that should wait for a connection without a thread of its own."""
        return step.source if type(step) is Fetch and step.name not in self._last.streamed else None

    def _ready(self) -> list[Step]:
        """The steps that may start now. A fetch whose source has all its connections in use is queued instead."""
        ready = []
        for step in map(self._by_name.__getitem__, self._order.get_ready()):
            if (source := self._queued_source(step)) is not None:
                self._active[source] += 1
                if self._active[source] > self._context.sources[source].config.max_connections:
                    self._queues[source].append(step)
                    continue
            ready.append(step)
        return ready

    def _start(self, ready: Sequence[Step]) -> Step | None:
        """Gives threads to the steps, except for one stored step, which it returns for this thread to run."""
        stored = [step for step in ready if step.name not in self._last.streamed]
        for step in stored[1:]:
            self._threads.append(in_thread(functools.partial(self._run_chain, step)))
        for step in ready:
            if step.name in self._last.streamed:
                self._streams[step.name] = in_thread(functools.partial(self._step, step))
        return stored[0] if stored else None

    def _run_chain(self, step: Step | None) -> None:
        while step is not None:
            self._step(step)
            with self._lock:
                self._order.done(step.name)
                ready = self._ready()
                if (source := self._queued_source(step)) is not None:
                    self._active[source] -= 1
                    ready += [self._queues[source].popleft()] if self._queues[source] else []
            step = self._start(ready)

    def _join_stored(self) -> None:
        for thread in self._threads:
            thread.exception()

    def _stop_steps(self) -> None:
        # Stored steps are still running only after a failure, which has cancelled them.
        self._join_stored()
        ended = {name for name, channel in self._channels.items() if channel.has_ended}
        if any(not thread.done() and name not in ended for name, thread in self._streams.items()):
            self._cancellation.cancel(errors.Unwanted())
        for thread in self._streams.values():
            thread.exception()

    def _give_up_connections(self) -> None:
        """A stream may fail while its reader is away, perhaps waiting for another query that needs the connections."""
        wait(self._streams.values())
        self._admission.close()

    def _step(self, step: Step) -> None:
        with self._cancellation.failing():
            self._cancellation.check()
            if not isinstance(step, Fetch):
                self._compute(step)
            elif channel := self._channels.get(step.name):
                self._fetch(step, lambda _, batch: channel.put(batch))
                channel.end()
            else:
                self._store(step)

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
        keys = [self._keys[each.step] for each in step.keys]
        if isinstance(step, Spread):
            Spreading(step, self._fetcher, self._bench, self._cancellation, deliver).run(keys)
        else:
            dialect = self._dialects[step.source]
            if (query := with_keys(step, keys, dialect) if keys else step.query) is not None and step.ranges != ():
                self._fetcher.fetch(replace(step, query=query, text="") if keys else step, dialect, deliver, step)
            self._admission.readings[step.source].unclaim()
        with self._lock:
            del self._unfetched[step.name]
            if not self._unfetched:
                self._admission.close()

    def _compute(self, step: Compute) -> None:
        if step.is_check:
            _, *batches = self._measured_result(step)
            if not any(isinstance(each, pa.RecordBatch) and True in each[0].to_pylist() for each in batches):
                raise errors.Shortfall(f"{step.name} has found too few rows.")
            return
        began = time.perf_counter()
        if step.gives_keys:
            keys = self._keys[step.name] = self._bench.keys(step)
            rows, size = len(keys.table), byte_size(keys.table)
        else:
            rows, size = self._bench.keep(step), 0
        self._context.measured(Measurement(step.name, None, step.text, rows, size, time.perf_counter() - began))

    def _finish(self) -> Results:
        self._bench.stream(self._channels)
        yield from self._measured_result(self._last)

    def _measured_result(self, step: Compute) -> Results:
        """The time that the reader takes over each item is not counted."""
        rows = size = 0
        seconds = -time.perf_counter()
        with contextlib.closing(self._bench.result(step)) as items:
            for item in items:
                if isinstance(item, pa.RecordBatch):
                    rows, size = rows + item.num_rows, size + byte_size(item)
                seconds += time.perf_counter()
                try:
                    yield item
                except GeneratorExit:
                    # DuckDB may be waiting for a stream, and cannot close before that wait ends.
                    if step is self._last:
                        self._stop_steps()
                    raise
                seconds -= time.perf_counter()
        self._cancellation.check()
        if step is self._last:
            self._stop_steps()
        self._context.measured(Measurement(step.name, None, step.text, rows, size, seconds + time.perf_counter()))
