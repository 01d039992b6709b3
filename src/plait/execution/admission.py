"""Reserves a query's connections before it starts, so that no two fetches or queries can wait for each other.

A source *lingers* if it keeps its snapshot, and so a connection, while some of its fetches wait for other steps. Any
other source needs a connection only while it is read. So a query can finish with one connection for each lingering
source, and one more.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from plait.cancellation import Cancellation
from plait.catalog.source import Source
from plait.execution.reading import Permits, Reading
from plait.planner.steps import Compute, Fetch, Spread, Step
from plait.sources import splitting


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
    """The steps that must end before this one starts. A stream also waits for the stored fetches from its sources,
    since it would hold a connection that they need until the last step reads it."""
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
    # A fetch that several workers read in ranges holds its snapshot while it waits for them.
    shared = {step.source for step in steps if type(step) is Fetch and len(step.workers) > 1}
    return {source for source, kinds in waits.items() if len(kinds) > 1} | shared


def _sources(steps: Sequence[Step]) -> set[str]:
    return {name for step in steps if isinstance(step, Fetch) for name in step.sources}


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
            # All queries reserve in the same order.
            for name in sorted(claims):
                self.readings[name] = Reading(sources[name], claims[name], memory_limit, cancellation)
            if claims:
                total, lingering = sources[min(claims)].pool.total, _lingering(steps) if len(claims) > 1 else set()
                has_room = min(len(claims), len(lingering | standbys) + 1) <= total.count
                count = min(len(claims), len(lingering | standbys if has_room else lingering) + 1)
                self.permits = Permits(total, count, cancellation)
                busy = {step.source for step in fetches if step.work.read >= splitting.MANY_ROWS}
                for name, reading in self.readings.items():
                    reading.admit(
                        self.permits, stands_by=name in standbys, keeps_snapshot=has_room, has_long_fetch=name in busy
                    )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for reading in self.readings.values():
            reading.close()
        if self.permits is not None:
            self.permits.close()
