"""Submits calls to a Dask cluster as tasks, and runs them on its workers."""

import concurrent.futures
import contextlib
import functools
import itertools
import operator
import pickle
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from dask.base import annotate
from dask.task_spec import Task, TaskRef
from distributed import KilledWorker, get_worker, secede

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.cluster.members import Members, scheduler_lost, waited
from plait.cluster.site import PREFIX, STRANDED, Member, Site, log

_WATCH_SECONDS = 1


class Retired(errors.WorkerLost):
    """The worker no longer has the site that it offered."""


@dataclass(frozen=True)
class Call:
    """A task. `work` gets the worker's `Site`, the task's key, and the values of the tasks that are its `inputs`."""

    key: str
    worker: Member
    work: Callable[..., object]
    inputs: Sequence[str] = ()
    after: Sequence[str] = ()
    news: Callable[[Site], object] | None = None
    """Gives what the client should hear, whether or not the work fails."""

    def task(self) -> Task:
        """Calls and replies are pickled by Plait, so that the scheduler need not look into them, or have Plait."""
        function = Task(None, pickle.loads, pickle.dumps(functools.partial(_run, self)))
        return Task(self.key, operator.call, function, *map(TaskRef, [*self.inputs, *self.after]))


class _Reply(NamedTuple):
    """A task returns its error, since Dask would send the client a traceback and whatever caused the error."""

    value: Any = None
    error: errors.Error | None = None
    news: object = None


def _run(call: Call, *earlier: bytes | bool) -> bytes | bool:
    """On the worker. The task gives up its slot, as it may wait for a connection that only a later task will free."""
    secede()  # type: ignore[no-untyped-call]
    replies = [*map(_unpacked, earlier)]
    site = getattr(get_worker().plugins.get("plait"), "site", None)
    if site is None or site.member != call.worker:
        return pickle.dumps(_Reply(error=Retired(str(call.worker.lost()), call.worker.token)))
    reply = _Reply(error=next((each.error for each in replies if each.error), None))
    try:
        if reply.error is None:
            reply = _Reply(call.work(site, call.key, *(each.value for each in replies[: len(call.inputs)])))
    except errors.Error as error:
        reply = _Reply(error=site.for_client(error))
    except Exception as error:
        # The message of an unexpected error may hold addresses and passwords.
        log.exception("Plait failed")
        message = f'Worker "{call.worker.name}" failed with {type(error).__name__}. Its log has the details.'
        reply = _Reply(error=errors.InternalError(message))
    reply = reply._replace(news=call.news and call.news(site))
    # Dask tells the client the type of a result, so an empty reply need not be gathered.
    return any(each is not None for each in reply) and pickle.dumps(reply)


def _unpacked(result: bytes | bool) -> _Reply:
    return cast(_Reply, pickle.loads(result)) if isinstance(result, bytes) else _Reply()


class Tasks:
    """A group of tasks, on the client. Closing it releases them, and the workers then stop them."""

    def __init__(self, members: Members, workers: Collection[Member], hear: Callable[[Any], None] = print) -> None:
        self._members, self._client, self._hear = members, members.client, hear
        self._token, self._numbers = uuid.uuid4().hex, itertools.count()
        self._futures: dict[str, Any] = {}
        self.ended: Future[None] = Future()
        """Fails if a worker or the scheduler is lost."""
        in_thread(lambda: self._watch(workers))

    def key(self, label: str) -> str:
        """Dask's dashboard shows what comes before the number."""
        return f"{PREFIX}{label.replace('-', '_')}-{next(self._numbers)}-{self._token}"

    def submit(self, calls: Sequence[Call], wanted: Sequence[str], kept: Sequence[str] = ()) -> dict[str, Future[Any]]:
        """Gives the values of the `wanted` tasks. Dask forgets each one that is done with, unless it is `kept`."""
        graph = {call.key: call.task() for call in calls}
        keys, values = [*wanted, *kept], {key: Future[Any]() for key in wanted}
        try:
            with annotate(workers={it.key: [it.worker.address] for it in calls}.get):
                futures = dict(zip(keys, self._client.get(graph, keys, sync=False), strict=True))
        except Exception as error:
            raise scheduler_lost(error) from None
        self._futures.update(futures)
        for key in wanted:
            futures[key].add_done_callback(lambda it: in_thread(lambda: self._gather(it, values[it.key])))
        if self.ended.done():
            self.close()
        return values

    def value(self, future: Future[Any], cancellation: Cancellation, seconds: float | None = None) -> Any:
        waited([future, self.ended], cancellation, seconds)
        return (future if future.done() else self.ended).result(0)

    def close(self, error: errors.Error | None = None) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self.ended.set_exception(error or errors.Unwanted())
        with contextlib.suppress(KeyError):
            while True:
                self._futures.popitem()[1].release()

    def _gather(self, future: Any, value: Future[Any]) -> None:
        try:
            reply = _unpacked(future.type is not bool and future.result())
        except KilledWorker as error:
            return self.close(Member(str(error.last_worker.name), "", "").lost())
        except BaseException as error:
            return self.close(scheduler_lost(error))
        self._futures.pop(future.key, future).release()
        if isinstance(reply.error, Retired):
            self._members.retired.add(reply.error.source)
            reply.error.source = None
        try:
            if reply.news is not None:
                self._hear(reply.news)
        except Exception as error:
            return value.set_exception(error)
        return value.set_exception(reply.error) if reply.error else value.set_result(reply.value)

    def _watch(self, workers: Collection[Member]) -> None:
        """Dask would wait for ever for a worker to which a task is restricted, or from which it needs a result."""
        try:
            while concurrent.futures.wait([self.ended], _WATCH_SECONDS).not_done:
                events = self._members.asked(functools.partial(self._client.get_events, STRANDED), Cancellation())
                present = self._members.present(self._client, Cancellation())
                for worker in (each for each in workers if each.address not in present):
                    raise worker.lost()
                for name in (name for _, (name, key) in events if key.endswith(self._token)):
                    raise errors.WorkerLost(f'Worker "{name}" was lost: it cannot reach another worker.')
        except errors.Error as error:
            self.close(error)


def ask(members: Members, worker: Member, label: str, work: Callable[..., object], cancellation: Cancellation) -> Any:
    with contextlib.closing(Tasks(members, [worker])) as tasks:
        key = tasks.key(label)
        return tasks.value(tasks.submit([Call(key, worker, work)], [key])[key], cancellation)
