"""Which workers there are, and which sources each is near. Dask knows the first, and each worker the second."""

import math
import threading
import time
import uuid
from collections.abc import Mapping

from plait import errors
from plait.cancellation import Cancellation, at_once
from plait.catalog.federation import SourceEntry
from plait.cluster.link import Link, Member, Silent
from plait.cluster.offers import VERSIONS, WorkerOffer, offer

_FRESH_SECONDS = 5
_REST_SECONDS = 60
"""How long a worker that did not answer, or does not run Plait, is left alone."""


class Members:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.offers: Mapping[Member, WorkerOffer] = {}
        self.sources: Mapping[str, SourceEntry] = {}
        """All that were ever offered. One whose workers have gone is down, not unknown."""
        self._lock = threading.Lock()
        self._due: dict[str, float] = {}
        """When each address that has been asked is asked again."""
        self._surveyed_at = 0.0

    def survey(self, cancellation: Cancellation, *, anew: bool = False, if_stale: bool = False) -> None:
        """Asks only the workers that are new, unless `anew`."""
        if if_stale and time.monotonic() - self._surveyed_at < _FRESH_SECONDS:
            return
        present, now = self.link.addresses(cancellation), time.monotonic()
        fresh = sorted(address for address in present if anew or self._due.get(address, 0) <= now)
        answers = at_once(lambda address: self._offer_at(address, cancellation), fresh)
        with self._lock:
            kept = {each: it for each, it in self.offers.items() if each.address in present - set(fresh)}
            added = {Member(it.name, address): it for address, it in zip(fresh, answers, strict=True) if it}
            self.offers = dict(sorted((kept | added).items(), key=lambda pair: pair[0].name))
            told = [(entry.name in it.near, entry) for it in added.values() for entry in it.sources]
            near = {name for it in self.offers.values() for name in it.near}
            self.sources = {
                **self.sources,
                **{entry.name: entry for is_near, entry in told if is_near or entry.name not in near},
            }
            answered = {each.address for each in self.offers}
            due = {**self._due, **dict.fromkeys(fresh, time.monotonic() + _REST_SECONDS)}
            self._due = {each: math.inf if each in answered else due.get(each, 0) for each in present}
            self._surveyed_at = time.monotonic()

    def near(self, source: str) -> list[Member]:
        return [member for member, it in self.offers.items() if source in it.near]

    def drop(self, member: Member, error: errors.WorkerLost) -> None:
        """One that was only cut off for a moment comes back with the next survey. A silent one would hold that up."""
        with self._lock:
            self.offers = {each: it for each, it in self.offers.items() if each != member}
            self._due[member.address] = time.monotonic() + _REST_SECONDS * isinstance(error, Silent)
            self._surveyed_at = 0

    def _offer_at(self, address: str, cancellation: Cancellation) -> WorkerOffer | None:
        try:
            found: WorkerOffer = self.link.follow(Member(address, address), uuid.uuid4().hex, offer, cancellation)
        except errors.WorkerLost:
            return None
        if found.versions != VERSIONS:
            raise errors.OperationalError(f'Worker "{found.name}" runs {found.versions}, and this client {VERSIONS}.')
        return found


def without_worker(source: str) -> errors.Unreachable:
    return errors.Unreachable(f'Source "{source}" cannot be reached: no worker is near it.', source)
