"""A client's way to the workers, which leads through the scheduler alone."""

import contextlib
import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import distributed

from plait import errors
from plait.cancellation import Cancellation
from plait.cluster.calls import HANDLER, awaited
from plait.cluster.exchange import ExchangeMessage
from plait.cluster.jobs import End
from plait.cluster.offers import REMEMBERED, WorkerOffer
from plait.cluster.service import Work

_Client: Any = distributed.Client
"""It has no annotations."""
_CONNECT_SECONDS = 10
_STOPPING_SECONDS = 5
"""How long a job that was told to stop is still followed."""


class Silent(errors.WorkerLost):
    """Dask takes it to be alive, but it does not answer."""


@dataclass(frozen=True)
class Member:
    """A worker."""

    name: str
    address: str

    def lost(self, how: str = "", kind: type[errors.WorkerLost] = errors.WorkerLost) -> errors.WorkerLost:
        return kind(f'Worker "{self.name}" was lost' + (f": {how}." if how else "."))


def _close(client: Any) -> None:
    client.close()
    # A Client that has closed itself, as it does when its scheduler stays away, keeps the thread of its event loop.
    client._loop_runner.stop()


def _connected(address: str, seconds: float) -> Any:
    # A client that fails must be closed here. The collector would do it in any thread, and could block Dask's own.
    client = _Client.__new__(_Client)
    try:
        client.__init__(address, timeout=seconds, set_as_default=False)
    except BaseException as error:
        with contextlib.suppress(Exception):
            _close(client)
        if not isinstance(error, Exception):
            raise
        cause = "Dask's configuration names no certificate." if "ssl_context" in str(error) else error
        raise errors.OperationalError(f"Cannot reach the Dask scheduler at {address}: {cause}") from None
    return client


class SchedulerClient:
    silence: float = 30
    """The seconds after which a worker, or the scheduler, that has not answered is taken to be gone."""

    def __init__(self, cluster: Any, timeout: float | None) -> None:
        self._address = cluster if isinstance(cluster, str) else None
        """Set while the Client is Plait's own, and wanted."""
        self._patience = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
        self._reviving = threading.Lock()
        self._client = cluster if self._address is None else _connected(self._address, self._patience)
        if self._client.asynchronous:
            raise errors.ProgrammingError("Plait cannot use an asynchronous Client. Give its scheduler's address.")

    def revive(self) -> bool:
        """Whether it had to connect again. Dask's Client tries that itself, but with long pauses, and only briefly."""
        with self._reviving:
            if (address := self._address) is None or self._client.status == "running":
                return False
            _close(self._client)
            self._client = _connected(address, self._patience)
            if self._address is None:
                _close(self._client)
            return True

    def addresses(self, cancellation: Cancellation) -> set[str]:
        """Of all the scheduler's workers."""
        return set(self._ask_scheduler(lambda scheduler: scheduler.ncores(), cancellation))

    def last_offers(self, cancellation: Cancellation) -> list[WorkerOffer]:
        """Those of all the workers that have joined the scheduler, whether or not they are still there."""
        found = self._ask_scheduler(lambda it: it.get_metadata(keys=REMEMBERED, default={}), cancellation)
        return [pickle.loads(each) for each in found.values()]

    def follow(
        self,
        member: Member,
        job: str,
        work: Work,
        cancellation: Cancellation,
        hear: Callable[[Any], object] = lambda _: None,
        has_room: Callable[[], bool] = lambda: True,
    ) -> Any:
        """Starts a job, gives its news to `hear`, and returns its value. `has_room` may wait for a second or two."""
        body: bytes | None = pickle.dumps(work)
        patience, stopped_at = Cancellation(), None

        def stop() -> None:
            with contextlib.suppress(errors.Error):
                self._ask(member, "stop", job, None, patience, _STOPPING_SECONDS)

        def check_patience() -> None:
            nonlocal stopped_at
            if cancellation.reason is not None:
                stopped_at = stopped_at or time.monotonic()
                if time.monotonic() - stopped_at > _STOPPING_SECONDS:
                    raise member.lost("it did not stop when it was told to")

        with cancellation.calling(stop):
            while True:
                check_patience()
                if not has_room() and body is None:
                    self._ask(member, "renew", job, None, patience, self.silence)
                    continue
                news, body = self._ask(member, "follow", job, body, patience, self.silence, check_patience), None
                if news is False:
                    raise member.lost("it gave the query up, as it had not heard from this client")
                for each in map(pickle.loads, news):
                    if not isinstance(each, End):
                        hear(each)
                    elif each.error is None:
                        return each.value
                    else:
                        if isinstance(each.error, errors.Unwanted):
                            cancellation.check()
                        raise each.error

    def post(self, member: Member, job: str, message: ExchangeMessage, cancellation: Cancellation) -> bool:
        """A stream's message waits for as long as the result is not read."""
        return bool(self._ask(member, "receive", job, pickle.dumps(message), cancellation, float("inf")))

    def close(self) -> None:
        if self._address is not None:
            self._address = None
            _close(self._client)

    def _ask(
        self,
        member: Member,
        verb: str,
        job: str,
        body: bytes | None,
        cancellation: Cancellation,
        seconds: float,
        check: Callable[[], None] = lambda: None,
    ) -> Any:
        check_time = self._deadline(seconds)

        def while_waiting() -> None:
            check()
            check_time()
            # The scheduler would go on trying to connect to a worker that it knows to be dead.
            if member.address not in self.addresses(cancellation):
                raise member.lost()

        message = {"op": HANDLER, "verb": verb, "job": job, "body": body}
        try:
            answer = self._call(lambda it: it.proxy(msg=message, worker=member.address), cancellation, while_waiting)
        except errors.Error:
            raise
        except TimeoutError as error:
            raise member.lost(str(error), Silent) from None
        except Exception:
            self.addresses(cancellation)
            raise member.lost() from None
        if answer is None:
            raise member.lost("it does not run Plait")
        return answer

    def _ask_scheduler(self, call: Callable[[Any], Any], cancellation: Cancellation) -> Any:
        try:
            return self._call(call, cancellation, self._deadline())
        except errors.Error:
            raise
        except Exception as error:
            raise errors.OperationalError(f"The connection to the Dask scheduler was lost: {error}") from None

    def _call(self, call: Callable[[Any], Any], cancellation: Cancellation, while_waiting: Callable[[], None]) -> Any:
        if self._client.scheduler is None or self._client.status != "running":
            raise ConnectionError(f"Dask's Client is {self._client.status}.")
        return awaited(call(self._client.scheduler), self._client.loop.asyncio_loop, cancellation, while_waiting)

    def _deadline(self, seconds: float | None = None) -> Callable[[], None]:
        began, most = time.monotonic(), seconds or self.silence

        def check() -> None:
            if time.monotonic() - began > most:
                raise TimeoutError(f"it has not answered for {most:g} seconds")

        return check
