"""One attempt at a query on the cluster, as the client sees it.

Every step is a task at each of its places. Its rows travel in pieces: one task cuts a piece, and another receives it.
The client submits an edge's next piece when the last one has arrived. If a worker is lost, the whole attempt fails.
"""

import contextlib
import functools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import Any, cast

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.catalog.outages import Outages
from plait.cluster.edges import ANSWER, Edge, edges_of, tables_of
from plait.cluster.homes import share_of
from plait.cluster.members import Members
from plait.cluster.part import Part
from plait.cluster.remote_source import RemoteSource
from plait.cluster.site import Member, Site, View, Wishes
from plait.cluster.tasks import Call, Tasks
from plait.execution.admission import awaited
from plait.execution.fetching import ExecutionContext
from plait.execution.pass_through import Results
from plait.execution.run import Run
from plait.planner.steps import CLIENT, Compute, Fetch, Measurement, Step

_SHOWN_CHARACTERS = 2000
_STOPPING_SECONDS, _STREAM_SECONDS = 5, 0.03
"""How long a failed attempt waits for its steps' news, and how long a stream gets to end after the answer has."""


@dataclass(frozen=True)
class Placed:
    steps: tuple[Step, ...]
    homes: Mapping[str, str]
    """The worker of each source that the client does not read itself."""
    workers: Mapping[str, Member]
    members: Members
    wishes: Wishes

    def run(self, context: ExecutionContext) -> Results:
        if all(step.places == (CLIENT,) for step in self.steps):
            return Run(self.steps_at(CLIENT), context).result()
        return _Attempt(self, context).result()

    def steps_at(self, place: str) -> tuple[Step, ...]:
        return (*(share_of(it, place, self.homes) for it in self.steps[:-1] if place in it.places), self.steps[-1])


class _Attempt:
    def __init__(self, plan: Placed, context: ExecutionContext) -> None:
        last = cast(Compute, plan.steps[-1])
        self._plan, self._context, self._cancellation, self._last = plan, context, Cancellation(), last
        self._edges = edges_of(plan.steps, last)
        places = sorted({place for step in plan.steps for place in step.places} - {CLIENT})
        self._tasks = Tasks(plan.members, [plan.workers[place] for place in places], self._hear)
        self._holds = {place: self._tasks.key("open") for place in places}
        """For each worker, the task whose result stands for its part. The part closes when Dask releases that."""
        self._steps: dict[tuple[str, str], Future[Any]] = {}
        self._firsts: dict[Edge, Future[Any]] = {}
        self._stopped = {CLIENT}

    def result(self) -> Results:
        outer, cancellation, tasks = self._context.cancellation, self._cancellation, self._tasks
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(tasks.close)
            cleanup.enter_context(outer.calling(lambda: cancellation.cancel(outer.reason)))
            own = replace(self._context, cancellation=cancellation)
            self._own = Part(CLIENT, self._plan.steps_at(CLIENT), self._edges, own)
            cleanup.callback(self._own.close)
            self._here("reserve")
            self._submit()
            tasks.ended.add_done_callback(self._heed)
            cleanup.callback(self._wind_down)
            cleanup.enter_context(cancellation.calling(self._stop))
            cleanup.callback(cancellation.cancel, errors.Unwanted())
            yield from self._answer()

    def _submit(self) -> None:
        """Submits the steps, and the first piece of each edge. A small query needs no other tasks."""
        plan, (calls, ready) = self._plan, self._opening_calls()
        keys, firsts = dict[tuple[str, str], str](), dict[Edge, str]()
        arrivals, sent = dict[tuple[str, str], list[str]](), dict[tuple[str, str], list[Edge]]()
        for edge in (it for it in self._edges if not it.is_direct):
            sent.setdefault((edge.table.step, edge.sender), []).append(edge)
        for step in plan.steps:
            label, ranges = f"fetch {step.source or 'fragments'}" if isinstance(step, Fetch) else "compute", list[str]()
            for place in step.places if type(step) is Fetch and len(step.places) > 1 else ():
                method, after = "join" if ranges else "split", [ready[place]]
                calls += [self._call(place, f"{method} snapshot", method, step.name, inputs=ranges[:1], after=after)]
                ranges += [calls[-1].key]
            before = awaited(step, plan.steps) - {*self._last.streamed}
            for place in (place for place in step.places if place != CLIENT):
                after = [ready[place], *(keys[name, place] for name in before if (name, place) in keys)]
                after += [key for table in tables_of(step) for key in arrivals.get((table.name, place), ())]
                calls += [self._call(place, label, "step", step.name, inputs=ranges, after=after, has_news=True)]
                keys[step.name, place] = calls[-1].key
                for edge in sent.get((step.name, place), ()):
                    calls += self._piece_calls(edge, after)
                    firsts[edge] = calls[-1].key
                    if not edge.is_stream:
                        arrivals.setdefault((edge.table.name, edge.receiver), []).append(calls[-1].key)
        values = self._tasks.submit(calls, [*keys.values(), *firsts.values()], [*self._holds.values()])
        self._steps = {it: values[key] for it, key in keys.items()}
        self._firsts = {edge: values[key] for edge, key in firsts.items()}
        for step in (step for step in plan.steps if CLIENT in step.places):
            self._steps[step.name, CLIENT] = in_thread(functools.partial(self._here, "step", step.name))
        edges = [edge for edge in self._edges if not edge.is_direct and edge.table.name != ANSWER]
        for future in [*self._steps.values(), *(in_thread(functools.partial(self._carry, edge)) for edge in edges)]:
            future.add_done_callback(self._heed)

    def _opening_calls(self) -> tuple[list[Call], dict[str, str]]:
        """The tasks that open the workers' parts, and for each worker the task after which its steps may start."""
        plan, calls, turn, ready = self._plan, list[Call](), list[str](), dict(self._holds)
        for place, key in self._holds.items():
            steps, edges = plan.steps_at(place), [it for it in self._edges if place in (it.sender, it.receiver)]
            names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
            views = [it.view for name in names if isinstance(it := self._context.sources[name], RemoteSource)]
            calls += [Call(key, plan.workers[place], _Order(steps, edges, views, plan.wishes, self._context.outages))]
            if any(isinstance(step, Fetch) for step in steps):
                # Places reserve their connections in the order of their names, so no two queries can deadlock.
                calls += [self._call(place, "reserve", "reserve", after=turn)]
                turn, ready[place] = [calls[-1].key], calls[-1].key
        return calls, ready

    def _call(self, place: str, label: str, *call: object, has_news: bool = False, **earlier: Sequence[str]) -> Call:
        hold, inputs = self._holds[place], earlier.get("inputs", ())
        work, news = functools.partial(_call, hold, call), functools.partial(_news, hold) if has_news else None
        after = [hold, *earlier.get("after", ())]
        return Call(self._tasks.key(label), self._plan.workers[place], work, inputs, after, news)

    def _here(self, method: str, *arguments: object) -> Any:
        return self._own.call(self._tasks.key(method), method, *arguments)

    def _piece_calls(self, edge: Edge, after: Sequence[str] = ()) -> list[Call]:
        label = "answer" if edge.table.name == ANSWER else "send"
        cut = self._call(edge.sender, label, "piece", edge, after=after, has_news=edge.receiver == CLIENT)
        return [cut] if cut.news else [cut, self._call(edge.receiver, "receive", "receive", edge, inputs=[cut.key])]

    def _next(self, edge: Edge) -> Any:
        """Moves an edge's next piece. Gives the piece if it is for the client, or else whether more follow."""
        if (future := self._firsts.pop(edge, None)) is None:
            piece = self._here("piece", edge) if edge.sender == CLIENT else None
            if edge.sender == edge.receiver == CLIENT:
                return piece
            calls = [self._call(edge.receiver, "receive", "receive", edge, piece)] if piece else self._piece_calls(edge)
            future = self._tasks.submit(calls, [calls[-1].key])[calls[-1].key]
        return self._tasks.value(future, self._cancellation)

    def _carry(self, edge: Edge) -> None:
        while self._here("receive", edge, self._next(edge)) if edge.receiver == CLIENT else self._next(edge):
            pass

    def _answer(self) -> Results:
        """No row is given before the stored steps have reported, since one of them may be a check or lack rows."""
        edges = deque(edge for edge in self._edges if edge.table.name == ANSWER)
        stored = [it for (name, _), it in self._steps.items() if name not in (*self._last.streamed, self._last.name)]
        coming, is_first = None, True
        while edges:
            with self._cancellation.failing():
                piece = coming.result() if coming else self._next(edges[0])
                while stored:
                    self._tasks.value(stored.pop(), self._cancellation)
            if piece.is_last:
                edges.popleft()
            if edges:
                coming = in_thread(functools.partial(self._next, edges[0]))
            else:
                self._finish()
            reader = pa.ipc.open_stream(piece.packed)
            if is_first:
                is_first = False
                yield piece.header, reader.schema
            yield from reader

    def _finish(self) -> None:
        """Hears the last of every step, after stopping the streams that the answer can do without."""
        if self._last.streamed and wait(self._steps.values(), _STREAM_SECONDS).not_done:
            self._cancellation.cancel(errors.Unwanted())
        for future in self._steps.values():
            with contextlib.suppress(errors.Unwanted):
                self._tasks.value(future, self._context.cancellation)

    def _heed(self, future: Future[Any]) -> None:
        if isinstance(error := future.exception(), errors.WorkerLost):
            self._plan.members.surveyed_at = -math.inf
        if error is not None:
            self._cancellation.cancel(error)

    def _stop(self) -> None:
        """Releasing the tasks would stop them too, but their news would be lost."""
        busy = {place for (_, place), future in self._steps.items() if not future.done()} - self._stopped
        self._stopped |= busy
        if calls := [self._call(place, "stop", "stop") for place in busy]:
            with contextlib.suppress(errors.Error):
                self._tasks.submit(calls, [], [call.key for call in calls])

    def _wind_down(self) -> None:
        self._stop()
        ended: Future[Any] = in_thread(lambda: wait(self._steps.values(), _STOPPING_SECONDS))
        wait([ended, self._tasks.ended], return_when="FIRST_COMPLETED")

    def _hear(self, news: "_News") -> None:
        context = self._context
        for name, (received, widenings) in news.sources.items():
            context.sources[name].count_received(*received)
            for tables in widenings:
                context.sources[name].learn(errors.Widened("", name, tables))
        for name, error in news.down.items():
            context.outages.down.setdefault(name, error)
        context.outages.leave_out(news.missing, is_aggregated=news.missing.cuts_aggregates)
        for each in news.told:
            context.measured(each) if isinstance(each, Measurement) else context.warn(each)


# On the worker


@dataclass(frozen=True)
class _News:
    sources: Mapping[str, Any]
    """For each, the rows and bytes that it has given since the last news, and the tables that were widened."""
    down: Mapping[str, errors.Outage]
    missing: Any
    told: Sequence[Measurement | str | errors.Warning]


@dataclass
class _Order:
    steps: tuple[Step, ...]
    edges: Sequence[Edge]
    views: Sequence[View]
    wishes: Wishes
    outages: Outages
    told: deque[Any] = field(default_factory=deque)

    def __call__(self, site: Site, key: str) -> None:
        def measured(step: Measurement) -> None:
            # A statement may hold megabytes of keys, and those are not for the client's link.
            if (excess := len(text := step.query) - 2 * _SHOWN_CHARACTERS) > 0:
                text = f"{text[:_SHOWN_CHARACTERS]} ... {excess:,} more characters ... {text[-_SHOWN_CHARACTERS:]}"
            self.told.append(replace(step, worker=site.member.name, query=text))

        self.sources, instances = {view.source: site.source(view) for view in self.views}, site.instances(self.wishes)
        context = ExecutionContext(self.sources, instances, self.outages, Cancellation(), self.told.append, measured)
        self.part = Part(site.member.name, self.steps, self.edges, context)
        site.keep(key, self, self.part.close)


def _call(hold: str, call: tuple[Any, ...], site: Site, key: str, *inputs: object) -> Any:
    if (order := site.kept(hold)) is None:
        raise site.member.lost()
    return order.part.call(key, *call, *inputs)


def _news(hold: str, site: Site) -> _News | None:
    """News waits for a later step's reply if there will be one, which saves the client a round trip."""
    if (order := site.kept(hold)) is None or order.part.is_storing:
        return None
    told, outages = [], order.outages
    with contextlib.suppress(IndexError):
        while True:
            told.append(order.told.popleft())
    sources = {name: (source.take_received(), list(source.widenings)) for name, source in order.sources.items()}
    down = {name: site.for_client(error) for name, error in dict(outages.down).items() if name in sources}
    return _News(sources, down, outages.missing, told)
