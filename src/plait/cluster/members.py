"""Which workers there are, and which sources each is near. Dask knows the first, and each worker the second."""

import functools
import math
import threading
import time
import uuid
from collections.abc import Mapping
from operator import itemgetter

from plait import errors
from plait.cancellation import Cancellation, at_once, in_thread
from plait.catalog.federation import SourceEntry
from plait.cluster.offers import VERSIONS, WorkerOffer, offer
from plait.cluster.scheduler_client import Member, SchedulerClient, Silent

_FRESH_SECONDS = 5
_REST_SECONDS = 30
"""How long a worker that has made no offer is left alone, while nothing is missing."""


class Members:
    def __init__(self, scheduler: SchedulerClient) -> None:
        self.scheduler = scheduler
        self.offers: Mapping[Member, WorkerOffer] = {}
        self.sources: Mapping[str, SourceEntry] = {}
        """All that any worker has declared. One that no worker is near is down, not unknown."""
        self._lock = threading.Lock()
        self._resting: dict[str, float] = {}
        """Until when, by address."""
        self._silent: set[str] = set()
        self._surveyed_at = -math.inf
        self._is_doubted = False
        """A worker was lost or had changed, so the others' offers may have changed too."""

    def keep_fresh(self, cancellation: Cancellation) -> None:
        """Before each query. It costs a round trip every few seconds."""
        if self.scheduler.revive() or self._is_doubted or time.monotonic() - self._surveyed_at >= _FRESH_SECONDS:
            self._survey(cancellation, spared=self._answered() | self._resting_now())

    def survey(self, cancellation: Cancellation, *, anew: bool = False) -> None:
        """Asks again every worker that has made no offer, since Dask lists a worker before its plugin is set up."""
        self.scheduler.revive()
        self._survey(cancellation, spared=set() if anew else self._answered())
        if anew:
            offers = self.scheduler.last_offers(cancellation)
            # A source's entry is taken from a worker that was near it, if there is one.
            entries = sorted(((it.name in each.near, it) for each in offers for it in each.sources), key=itemgetter(0))
            with self._lock:
                self.sources = {**{entry.name: entry for _, entry in entries}, **self.sources}

    def near(self, source: str) -> list[Member]:
        return [member for member, it in self.offers.items() if source in it.near]

    def drop(self, member: Member, error: errors.WorkerLost) -> None:
        """One that was only cut off for a moment comes back with the next survey."""
        self._note(member.address, error)
        self._is_doubted = True

    def _answered(self) -> set[str]:
        return {member.address for member in self.offers}

    def _resting_now(self) -> set[str]:
        with self._lock:
            return {address for address, until in self._resting.items() if until > time.monotonic()}

    def _survey(self, cancellation: Cancellation, spared: set[str]) -> None:
        present, resting = self.scheduler.addresses(cancellation), self._resting_now()
        with self._lock:
            self.offers = {each: it for each, it in self.offers.items() if each.address in present}
            self._silent &= present
            spared, self._is_doubted = set() if self._is_doubted else spared, False
            awaited, unawaited = present - spared - self._silent, self._silent - resting
            self._resting = {address: until for address, until in self._resting.items() if address in present}
            self._resting |= dict.fromkeys(awaited | unawaited, time.monotonic() + _REST_SECONDS)
        # A worker that has been silent holds up no further query. It counts again from when it answers.
        for address in unawaited:
            in_thread(functools.partial(self._ask, Cancellation(), address))
        at_once(functools.partial(self._ask, cancellation), sorted(awaited))
        self._surveyed_at = time.monotonic()

    def _ask(self, cancellation: Cancellation, address: str) -> None:
        try:
            found: WorkerOffer = self.scheduler.follow(Member(address, address), uuid.uuid4().hex, offer, cancellation)
        except errors.WorkerLost as error:
            self._note(address, error)
            return
        if found.versions != VERSIONS:
            raise errors.OperationalError(f'Worker "{found.name}" runs {found.versions}, and this client {VERSIONS}.')
        self._note(address, found)

    def _note(self, address: str, answer: WorkerOffer | errors.WorkerLost) -> None:
        with self._lock:
            offers = {each: it for each, it in self.offers.items() if each.address != address}
            self._silent = self._silent | {address} if isinstance(answer, Silent) else self._silent - {address}
            if isinstance(answer, WorkerOffer):
                offers[Member(answer.name, address)] = answer
                told = (it for it in answer.sources if it.name in answer.near or it.name not in self.sources)
                self.sources = {**self.sources, **{entry.name: entry for entry in told}}
            self.offers = dict(sorted(offers.items(), key=lambda pair: pair[0].name))


def without_worker(source: str) -> errors.Unreachable:
    return errors.Unreachable(f'Source "{source}" cannot be reached: no worker is near it.', source)
