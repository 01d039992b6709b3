"""One attempt at a query on the cluster, as the client sees it.

Nothing is ever sent twice or taken up again. If a worker is lost the attempt fails as a whole, and the next one has
snapshots of its own.
"""

import functools
import threading
import uuid
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import replace

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.cluster.assignments import Assignment
from plait.cluster.exchange import ExchangeMessage, Rows
from plait.cluster.members import Members
from plait.cluster.orders import Order, Status
from plait.cluster.part_run import PartRun
from plait.cluster.remote_source import RemoteSource
from plait.cluster.scheduler_client import Member
from plait.cluster.site import Wishes
from plait.execution.fetching import ExecutionContext
from plait.execution.pass_through import Results
from plait.planner.steps import CLIENT, Measurement
from plait.sql.binder import Columns

_HELD_BYTES = 8 << 20
_RENEW_SECONDS = 1
_WINDING_SECONDS, _STREAM_WINDING_SECONDS = 5, 0.03
"""How long the other places get to end by themselves, once the result is complete. A stream may be cut short."""


class Attempt:
    def __init__(
        self,
        assignments: Mapping[str, Assignment],
        members: Members,
        workers: Mapping[str, Member],
        wishes: Wishes,
        context: ExecutionContext,
    ) -> None:
        self._assignments, self._members, self._wishes, self._context = assignments, members, wishes, context
        self._workers = {name: member for name, member in workers.items() if name in assignments}
        self._job, self._cancellation = uuid.uuid4().hex, Cancellation()
        self._changed = threading.Condition()
        self._items: deque[tuple[Columns, pa.Schema] | pa.RecordBatch] = deque()
        self._held = 0
        self._is_complete = False
        self._own: PartRun | None = None
        self._lost: errors.WorkerLost | None = None

    def result(self) -> Results:
        context, own = self._context, self._assignments.get(CLIENT)
        if own is not None:
            self._own = PartRun(own, self._post, replace(context, cancellation=self._cancellation))
        with context.cancellation.calling(lambda: self._cancellation.cancel(context.cancellation.reason)):
            parts = [in_thread(functools.partial(self._follow, member)) for member in self._workers.values()]
            try:
                if self._own is not None and own is not None and own.gives_result:
                    yield from self._own.result()
                else:
                    parts += [] if self._own is None else [in_thread(self._run_own_part)]
                    yield from self._received()
                self._wind_down(parts)
            finally:
                self._cancellation.cancel(errors.Unwanted())
                wait(parts)
        if self._lost is not None and context.outages.allows_partial:
            # The lost worker's last status might have reported missing rows.
            raise self._lost

    def _wind_down(self, parts: list[Future[None]]) -> None:
        last = next(iter(self._assignments.values())).steps[-1]
        wait(parts, _STREAM_WINDING_SECONDS if getattr(last, "streamed", ()) else _WINDING_SECONDS)
        self._cancellation.check()

    def _run_own_part(self) -> None:
        assert self._own is not None
        with self._cancellation.failing():
            deque(self._own.result())

    def _follow(self, member: Member) -> None:
        assignment, context = self._assignments[member.name], self._context
        sources = (context.sources[name] for name in assignment.sources)
        views = tuple(source.view for source in sources if isinstance(source, RemoteSource))
        order = Order(assignment, self._workers, views, self._wishes, context.outages)
        has_room = self._has_room if assignment.gives_result else lambda: True
        with self._cancellation.failing():
            try:
                self._members.scheduler.follow(member, self._job, order, self._cancellation, self._hear, has_room)
            except errors.WorkerLost as error:
                self._members.drop(member, error)
                self._lost = self._lost or error
                raise
            with self._changed:
                self._is_complete |= assignment.gives_result
                self._changed.notify_all()

    def _hear(self, news: object) -> None:
        context = self._context
        match news:
            case Status(received, down, missing, cuts_aggregates, widenings):
                for name, (rows, size) in received.items():
                    context.sources[name].count_received(rows, size)
                for name, error in down.items():
                    context.outages.down.setdefault(name, error)
                context.outages.leave_out(missing, is_aggregated=cuts_aggregates)
                for narrow, wider in widenings:
                    name = narrow.name.source
                    context.sources[name].learn(errors.Widened("", name, (narrow, wider)))
            case Measurement():
                context.measured(news)
            case str() | errors.Warning():
                context.warn(news)
            case ExchangeMessage() if self._own is not None:
                self._own.inbox.receive(news)
            case (columns, Rows(schema)):
                self._hold((columns, schema), 0)
            case Rows(_, batches):
                for batch in batches:
                    self._hold(batch, batch.nbytes)

    def _hold(self, item: tuple[Columns, pa.Schema] | pa.RecordBatch, size: int) -> None:
        with self._changed:
            self._items.append(item)
            self._held += size
            self._changed.notify_all()

    def _has_room(self) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: self._held < _HELD_BYTES or self._cancellation.reason is not None, _RENEW_SECONDS
            )

    def _received(self) -> Results:
        while True:
            with self._changed:
                self._cancellation.wait_for(self._changed, lambda: self._items or self._is_complete)
                self._cancellation.check()
                if not self._items:
                    return
                item = self._items.popleft()
                self._held -= 0 if isinstance(item, tuple) else item.nbytes
                self._changed.notify_all()
            yield item

    def _post(self, place: str, message: ExchangeMessage, cancellation: Cancellation) -> bool:
        return self._members.scheduler.post(self._workers[place], self._job, message, cancellation)
