"""A worker's side of the conversation: it starts, follows and stops jobs, and passes messages on."""

import asyncio
import pickle
from collections.abc import Callable
from typing import Any

from distributed import Worker

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.cluster.calls import HANDLER, awaited
from plait.cluster.exchange import ExchangeMessage
from plait.cluster.jobs import End, Job
from plait.cluster.site import Site, log

_REMEMBERED_JOBS = 10_000
_CLOSING_SECONDS = 2

Work = Callable[["Service", Job], object]


class Service:
    lease: float = 30
    """The seconds after which a client that has not asked about a job is taken to be gone."""

    def __init__(self, worker: Worker, site: Site) -> None:
        self.site, self._worker = site, worker
        self.jobs: dict[str, Job] = {}
        self._over: dict[str, None] = {}
        """So that a message which comes late does not bring a job back."""
        self._loop = asyncio.get_running_loop()
        worker.handlers[HANDLER] = self._handle

    def post(self, address: str, job: Job, message: ExchangeMessage, cancellation: Cancellation) -> bool:
        """Takes a message straight to the same job on another worker."""
        packed = pickle.dumps(message)
        self.site.count_traffic(sent=len(packed))
        call = getattr(self._worker.rpc(address), HANDLER)(verb="receive", job=job.name, body=packed)
        return bool(awaited(call, self._loop, cancellation))

    async def close(self) -> None:
        self._worker.handlers.pop(HANDLER, None)
        stopped = errors.WorkerLost(f'Worker "{self.site.name}" was shut down.')
        for job in list(self.jobs.values()):
            job.cancellation.cancel(stopped)
        deadline = self._loop.time() + _CLOSING_SECONDS
        while any(job.is_begun and not job.has_ended for job in self.jobs.values()) and self._loop.time() < deadline:
            await asyncio.sleep(0.02)
        self.site.close()

    async def _handle(self, verb: str, job: str, body: bytes | None = None) -> Any:
        if job not in self.jobs and job in self._over:
            return False
        if (found := self.jobs.get(job)) is None:
            found = self.jobs[job] = Job(job)
            self._loop.call_later(self.lease, self._expire, job)
        if verb == "receive":
            return await asyncio.wrap_future(in_thread(lambda: self._receive(found, body or b"")))
        found.asked_at = self._loop.time()
        if verb == "stop":
            found.cancellation.cancel(errors.Unwanted())
        if verb != "follow":
            return True
        if body is not None:
            found.is_begun = True
            in_thread(lambda: self._run(found, body))
        news, has_ended = await found.news()
        if has_ended:
            self._forget(job)
        return news

    def _receive(self, job: Job, packed: bytes) -> bool:
        self.site.count_traffic(received=len(packed))
        return (inbox := job.inbox.result()) is not None and inbox.receive(pickle.loads(packed))

    def _run(self, job: Job, packed: bytes) -> None:
        try:
            job.cancellation.check()
            work: Work = pickle.loads(packed)
            job.end(End(work(self, job)))
        except errors.Error as error:
            job.end(End(error=self.site.for_client(error)))
        except BaseException as error:
            # The message of an unexpected error may hold addresses and passwords.
            log.exception("Plait failed")
            message = f'Worker "{self.site.name}" failed with {type(error).__name__}. Its log has the details.'
            job.end(End(error=errors.InternalError(message)))

    def _expire(self, name: str) -> None:
        if (job := self.jobs.get(name)) is None:
            return
        if (left := job.asked_at + self.lease - self._loop.time()) > 0:
            self._loop.call_later(left, self._expire, name)
            return
        job.cancellation.cancel(errors.Unwanted())
        if not job.is_begun:
            job.end(End())
        self._forget(name)

    def _forget(self, name: str) -> None:
        self.jobs.pop(name, None)
        self._over[name] = None
        if len(self._over) > _REMEMBERED_JOBS:
            del self._over[next(iter(self._over))]
