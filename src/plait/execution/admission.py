"""Reserves a query's connections before it starts, so that no two fetches or queries can wait for each other.

A source *lingers* if it keeps its snapshot, and so a connection, while some of its fetches wait for other steps. Any
other needs one only while it works. So a query can finish on one connection for each lingering source, and one more.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from plait.cancellation import POLL_SECONDS, Cancellation
from plait.catalog.connections import Slots
from plait.catalog.source import Source
from plait.execution.reading import Reading
from plait.planner.steps import Compute, Fetch, Spread, Step


def fitted(steps: tuple[Step, ...], limit: int) -> tuple[Step, ...]:
    """The steps, with fewer streams and key filters if they would need more connections than the limit."""
    if len(_sources(steps)) <= limit or len(_lingering(steps)) < limit:
        return steps
    steps = tuple(replace(step, streamed=()) if isinstance(step, Compute) else step for step in steps)
    while len(lingering := sorted(_lingering(steps))) >= limit:
        excess = set(lingering[limit - 1 :])
        steps = tuple(replace(it, keys=()) if isinstance(it, Fetch) and excess & it.sources else it for it in steps)
    return steps


def awaited(step: Step, steps: Sequence[Step]) -> frozenset[str]:
    """A stream that nothing reads yet would keep its connection from the source's other fetches, so it goes last."""
    last = steps[-1]
    assert isinstance(last, Compute)
    if not isinstance(step, Fetch) or step.name not in last.streamed:
        return frozenset(step.inputs)
    stored = (each for each in steps if isinstance(each, Fetch) and each.name not in last.streamed)
    return frozenset([*step.inputs, *(each.name for each in stored if each.sources & step.sources)])


def _lingering(steps: Sequence[Step]) -> set[str]:
    waits = defaultdict(set)
    for step in (step for step in steps if isinstance(step, Fetch)):
        before = awaited(step, steps)
        for source in step.sources:
            waits[source].add(before)
    return {source for source, kinds in waits.items() if len(kinds) > 1}


def _sources(steps: Sequence[Step]) -> set[str]:
    return {name for step in steps if isinstance(step, Fetch) for name in step.sources}


class Permits:
    """A query's share of `max_total_connections`: those that it has reserved, and any that are spare."""

    def __init__(self, total: Slots, count: int, cancellation: Cancellation) -> None:
        total.reserve(cancellation, count)
        self._total, self._cancellation = total, cancellation
        self._changed = threading.Condition()
        self._turn = threading.Lock()
        self._reserved = self._free = count
        self.waiting = 0

    def take(self) -> Callable[[], None]:
        """Returns what gives it back."""
        with self._changed:
            self.waiting += 1
        # A thousand may wait, so only one at a time looks for a spare.
        with self._turn, self._changed:
            try:
                while not self._free:
                    if self._total.reserve_spare():
                        return self._release_spare
                    self._cancellation.check()
                    self._changed.wait(POLL_SECONDS)
            finally:
                self.waiting -= 1
            self._free -= 1
            return self._release

    def take_spare(self) -> Callable[[], None] | None:
        """For a source's further sessions. Every source gets its first before any gets another."""
        return self._release_spare if not self.waiting and self._total.reserve_spare() else None

    def close(self) -> None:
        with self._changed:
            reserved, self._reserved = self._reserved, 0
        self._total.release(reserved)

    def _release(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify()

    def _release_spare(self) -> None:
        self._total.release()
        with self._changed:
            self._changed.notify()


class Admission:
    """A `Reading` for each source that the steps may use, with a claim on it for each of those steps."""

    def __init__(
        self, steps: Sequence[Step], sources: Mapping[str, Source], memory_limit: int, cancellation: Cancellation
    ) -> None:
        fetches = [step for step in steps if isinstance(step, Fetch)]
        claims = Counter(name for step in fetches for name in step.sources)
        pieces = (piece for step in fetches if isinstance(step, Spread) for piece in step.pieces)
        replicated = ([*piece.fragments.values()] for piece in pieces)
        standbys = {name for each in replicated for it in each if len(it.replicas) > 1 for name in it.replicas}
        self.readings: dict[str, Reading] = {}
        self.permits: Permits | None = None
        try:
            # In one order for all queries.
            for name in sorted(claims):
                self.readings[name] = Reading(sources[name], claims[name], memory_limit, cancellation)
            if claims:
                total, lingering = sources[min(claims)].pool.total, _lingering(steps) if len(claims) > 1 else set()
                has_room = min(len(claims), len(lingering | standbys) + 1) <= total.count
                count = min(len(claims), len(lingering | standbys if has_room else lingering) + 1)
                self.permits = Permits(total, count, cancellation)
                for name, reading in self.readings.items():
                    reading.admit(self.permits, stands_by=name in standbys, keeps_snapshot=has_room)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for reading in self.readings.values():
            reading.close()
        if self.permits is not None:
            self.permits.close()
