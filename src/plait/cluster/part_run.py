"""Runs one place's part of a plan."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Future, wait

import pyarrow as pa

from plait import errors
from plait.algebra.tables import distinct_names
from plait.cancellation import Cancellation, in_thread
from plait.cluster.assignments import Assignment, tables_of
from plait.cluster.exchange import ExchangeMessage, Rows
from plait.cluster.inbox import Inbox
from plait.cluster.outlet import Outlet
from plait.execution.channel import Channel
from plait.execution.fetching import ExecutionContext
from plait.execution.pass_through import Results
from plait.execution.run import Run
from plait.planner.steps import Compute, Fetch, Step
from plait.sources.decoding import schema_of

Post = Callable[[str, ExchangeMessage, Cancellation], bool]
"""Takes a message to another place, and tells whether it was wanted there."""

_TURN = "the turn to reserve connections"
_RETURNING_SECONDS = 0.05
"""A step that has sent its last message may still be waiting to hear that it has arrived."""


class PartRun(Run):
    """Every step gives its rows to an `Outlet`, and reads from the `Inbox`, even where both are in one place."""

    def __init__(self, assignment: Assignment, post: Post, context: ExecutionContext) -> None:
        super().__init__(assignment.steps, context)
        self._assignment, self._post = assignment, post
        senders = {**assignment.senders, _TURN: int(assignment.awaits_turn)}
        self.inbox = Inbox(senders, self._last.streamed, self._cancellation)
        self._keys = self.inbox.keys
        self._pumps: list[Future[None]] = []

    def result(self) -> Results:
        """Gives nothing unless the last step runs here."""
        with contextlib.closing(self.inbox):
            yield from super().result()

    def _admit(self, cleanup: contextlib.ExitStack) -> None:
        cleanup.callback(self.inbox.close)
        self.inbox.open(self._bench)
        self.inbox.await_tables([_TURN])
        super()._admit(cleanup)
        if (following := self._assignment.gives_turn_to) is not None:
            turn = ExchangeMessage(_TURN, Rows(pa.schema([])), is_last=True)
            self._pumps.append(in_thread(functools.partial(self._send, following, turn)))

    def _start_steps(self) -> None:
        for step in self._steps:
            if step.name in self._channels:
                self._pumps.append(in_thread(functools.partial(self._pump, step, self._channels[step.name])))
        super()._start_steps()

    def _stop_steps(self) -> None:
        self._join_stored()
        threads = [*self._streams.values(), *self._pumps]
        if not self.inbox.is_complete or wait(threads, _RETURNING_SECONDS).not_done:
            self._cancellation.cancel(errors.Unwanted())
        wait(threads)

    def _prerequisites(self, step: Step) -> frozenset[str]:
        """A step's inputs may come from other places, so it waits for them in the inbox."""
        return super()._prerequisites(step) - set(step.inputs)

    def _queued_source(self, step: Step) -> str | None:
        """A fetch that waits for keys from another place must hold up no other fetch."""
        return None if step.inputs else super()._queued_source(step)

    def _step(self, step: Step) -> None:
        self.inbox.await_tables(each.name for each in tables_of(step))
        super()._step(step)

    def _store(self, step: Fetch) -> None:
        outlet = self._outlet(step, schema_of(step.query))
        self._fetch(step, outlet.put)
        outlet.flush(is_last=True)

    def _pump(self, step: Step, channel: Channel) -> None:
        """The fetch need not wait for the network, and can give up its connection by spilling."""
        with self._cancellation.failing():
            outlet = self._outlet(step, channel.schema)
            outlet.flush()
            for batch in channel:
                outlet.put(0, batch)
                outlet.flush()
            outlet.flush(is_last=True)

    def _compute(self, step: Compute) -> None:
        routes, here = self._assignment.routes[step.name], self._assignment.place
        stays = all(route.places == step.places == (here,) and route.exchange.name == step.name for route in routes)
        if not (step.gives_keys or step.is_check) and (not stays or step.name in self._last.streamed):
            self._send_rows(step)
            return
        super()._compute(step)
        for place in (place for route in routes for place in route.places):
            if place == here:
                self.inbox.mark_complete(step.name)
            else:
                keys = self._keys[step.name]
                rows = Rows(keys.table.schema, tuple(keys.table.to_batches()))
                self._send(place, ExchangeMessage(step.name, rows, is_last=True, key_types=keys.types))

    def _send_rows(self, step: Compute) -> None:
        with contextlib.closing(self._measured_result(step)) as items:
            columns, schema = next(items)
            names = distinct_names(name for name, _ in columns)
            outlet = self._outlet(step, pa.schema(map(pa.Field.with_name, schema, names)))
            for batch in items:
                assert isinstance(batch, pa.RecordBatch)
                outlet.put(0, batch.rename_columns(names))
        outlet.flush(is_last=True)

    def _finish(self) -> Results:
        if self._assignment.gives_result:
            self.inbox.await_tables(each.name for each in self._last.tables)
            self._bench.stream(self.inbox.channels)
            yield from self._measured_result(self._last)
        else:
            wait([*self._streams.values(), *self._pumps])
            self._cancellation.check()

    def _outlet(self, step: Step, schema: pa.Schema) -> Outlet:
        assignment = self._assignment
        return Outlet(step, assignment.place, assignment.routes[step.name], schema, self._bench, self._send)

    def _send(self, place: str, message: ExchangeMessage) -> None:
        is_here = place == self._assignment.place
        with self._cancellation.failing():
            is_wanted = self.inbox.receive(message) if is_here else self._post(place, message, self._cancellation)
        if not is_wanted:
            # That place has ended. The client finds out whether it failed, and then cancels this place.
            self.inbox.wait_for(lambda: False)
