"""The client's link to the scheduler, which knows the workers and the sources that each has offered."""

import contextlib
import math
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import distributed

from plait import errors
from plait.cancellation import Cancellation, in_thread
from plait.catalog.federation import SourceEntry
from plait.cluster.site import OFFERS, VERSIONS, Member, Offer

_Client: Any = distributed.Client
"""It has no annotations."""
_FRESH_SECONDS, _CONNECT_SECONDS = 5, 10


class Members:
    silence: float = 30
    """The seconds after which a worker, or the scheduler, that has not been heard is taken to be gone."""

    def __init__(self, cluster: Any, timeout: float | None) -> None:
        self._address = cluster if isinstance(cluster, str) else None
        """Set while the Client is Plait's own, and wanted."""
        self._patience, self._lock = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS), threading.Lock()
        self.client = cluster if self._address is None else _connected(self._address, self._patience)
        if self.client.asynchronous:
            raise errors.ProgrammingError("Plait cannot use an asynchronous Client. Give its scheduler's address.")
        self.offers: Mapping[Member, Offer] = {}
        self.sources: Mapping[str, SourceEntry] = {}
        """All that any worker has declared. One that no worker is near is down, not unknown."""
        self.retired: set[str | None] = set()
        """The tokens of the sites that have closed."""
        self.renewed: dict[Member, Offer] = {}
        """Offers that were made again for this client, with the annotations as they were by then."""
        self.surveyed_at = -math.inf
        self._heard: dict[str, tuple[float, float]] = {}
        """By address, a worker's last heartbeat, and when this client first learned of it."""

    def keep_fresh(self, cancellation: Cancellation) -> None:
        """Before each query. It costs two round trips every few seconds."""
        if self.client.status != "running" or time.monotonic() - self.surveyed_at >= _FRESH_SECONDS:
            self.survey(cancellation)

    def survey(self, cancellation: Cancellation) -> None:
        with self._lock:
            # Dask's Client tries to connect again by itself, but with long pauses, and only briefly.
            if self._address is not None and self.client.status != "running":
                _close(self.client)
                self.client = _connected(self._address, self._patience)
        present, made = self.present(self.client, cancellation), []
        stored = self.asked(lambda: self.client.get_metadata(OFFERS, {}), cancellation)
        for name, (address, versions, packed) in sorted(stored.items()):
            if versions == VERSIONS:
                made.append(self.renewed.get((offer := pickle.loads(packed)).member, offer))
            elif address in present:
                raise errors.OperationalError(f'Worker "{name}" runs {versions}, and this client {VERSIONS}.')
        offers = {it.member: it for it in made if it.member.address in present and it.member.token not in self.retired}
        # A source's entry is taken from a worker that is near it, or else from one that was.
        made.sort(key=lambda offer: offer.member in offers)
        near = {entry.name: entry for offer in made for entry in offer.sources if entry.name in offer.near}
        self.sources = {entry.name: entry for offer in made for entry in offer.sources} | {**self.sources} | near
        self.offers, self.surveyed_at = offers, time.monotonic()

    def present(self, client: Any, cancellation: Cancellation) -> set[str]:
        """The addresses of the workers that are at work, and have not been silent."""
        workers = self.asked(lambda: client.scheduler_info(n_workers=-1)["workers"], cancellation)
        if client.status != "running":
            raise scheduler_lost(f"Dask's Client is {client.status}.")
        beats = {at: (it["last_seen"], time.monotonic()) for at, it in workers.items() if "clos" not in it["status"]}
        heard = {at: old if (old := self._heard.get(at, new))[0] == new[0] else new for at, new in beats.items()}
        self._heard = heard
        return {address for address, (_, since) in heard.items() if time.monotonic() - since < self.silence}

    def near(self, source: str) -> list[Member]:
        return [member for member, it in self.offers.items() if source in it.near]

    def close(self) -> None:
        if self._address is not None:
            self._address = None
            _close(self.client)

    def asked(self, question: Callable[[], Any], cancellation: Cancellation) -> Any:
        waited([answer := in_thread(question)], cancellation, self.silence)
        if not answer.done() or answer.exception():
            raise scheduler_lost(answer.exception() if answer.done() else "it does not answer.")
        return answer.result()


def waited(futures: Iterable[Future[Any]], cancellation: Cancellation, seconds: float | None) -> None:
    """Waits until one of the futures is done or the time is up, and raises if the work is cancelled before that."""
    stopped = Future[None]()
    with cancellation.calling(lambda: stopped.set_result(None)):
        wait([*futures, stopped], seconds, FIRST_COMPLETED)
    cancellation.check()


def scheduler_lost(cause: object) -> errors.Error:
    return errors.OperationalError(f"The connection to the Dask scheduler was lost: {cause}")


def without_worker(source: str) -> errors.Unreachable:
    return errors.Unreachable(f'Source "{source}" cannot be reached: no worker is near it.', source)


def _close(client: Any) -> None:
    # A Client that has closed itself, as it does when its scheduler stays away, would keep its event loop's thread.
    client.status = "closing"
    with contextlib.suppress(Exception):
        client.close()
    client.status = "closed"


def _connected(address: str, seconds: float) -> Any:
    # A client that fails must be closed here. The collector would do it in any thread, and could block Dask's own.
    client = _Client.__new__(_Client)
    try:
        client.__init__(address, timeout=seconds, set_as_default=False)
    except BaseException as error:
        _close(client)
        if not isinstance(error, Exception):
            raise
        cause = "Dask has no certificate. See `plait certificates`." if "ssl_context" in str(error) else error
        raise errors.OperationalError(f"Cannot reach the Dask scheduler at {address}: {cause}") from None
    return client
