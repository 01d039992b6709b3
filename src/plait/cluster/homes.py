"""Chooses the worker at which each source is read. All its fetches run there, so they share one snapshot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from plait.catalog.catalog import Catalog
from plait.cluster.site import Member
from plait.execution.replicas import balanced
from plait.planner.steps import CLIENT, Fetch, Spread, Step

_RANGE_BYTES = 8 << 20
"""A further worker joins a fetch for each so many bytes."""


def chosen(steps: Sequence[Step], near: Mapping[str, Sequence[Member]], load: Counter[str]) -> dict[str, str]:
    """The worker that is near most of the plan's bytes, and among equals the one with the least `load` so far."""
    sizes = Counter[str]()
    for step in (step for step in steps if isinstance(step, Fetch)):
        # Fragments gain from being read at many workers, and other tables from being read beside each other.
        sizes.update(dict.fromkeys(step.sources, 0 if isinstance(step, Spread) else round(step.work.bytes) + 1))
    reach = Counter[str]()
    for source, members in near.items():
        reach.update({member.name: sizes[source] for member in members})
    homes: dict[str, str] = {}
    for source in sorted((name for name in near if near[name]), key=lambda name: (-sizes[name], name)):
        taken = {homes[name] for name in homes if sizes[name]}

        def merit(name: str, source: str = source, taken: set[str] = taken) -> tuple[int, ...]:
            return (reach[name], name in taken, -load[name]) if sizes[source] else (-load[name],)

        homes[source] = max((member.name for member in near[source]), key=merit)
        load[homes[source]] += 1
    return homes


def at_home(step: Fetch, homes: Mapping[str, str], catalog: Catalog) -> Fetch:
    if not isinstance(step, Spread):
        return replace(step, workers=(homes[step.source],) if step.source in homes else ())
    sources, given = {name: catalog.source(name) for name in step.sources}, Counter[str]()
    work, places = step.work * (1 / max(len(step.pieces), 1)), []
    for piece in step.pieces:
        names = catalog.outages.available(piece.sources)
        if len(names) > 1 and all(each.is_balanced for each in piece.fragments.values()):
            names = [balanced(names, sources, work, given)]
            given[names[0]] += 1
        places.append(homes.get(names[0], CLIENT) if names else None)
    # A piece that no source can give is left out, or fails the query, wherever it is.
    anywhere = next((place for place in places if place is not None), CLIENT)
    found = tuple(anywhere if place is None else place for place in places)
    return replace(step, homes=found, workers=tuple(place for place in dict.fromkeys(found) if place != CLIENT))


def in_ranges(step: Fetch, near: Mapping[str, Sequence[Member]]) -> Fetch:
    """Gives a large scan further workers near its source. They read ranges of the table on the first one's snapshot."""
    query, scans = step.query, step.query.scans()
    is_scan = len(scans) == 1 and query.group is None and query.limit is None and not (query.order or step.keys)
    if not is_scan or not getattr(scans[0].table.layout, "splittable", False):
        return step
    workers = dict.fromkeys([*step.workers, *(member.name for member in near.get(step.source, ()))])
    return replace(step, workers=tuple(workers)[: max(int(step.work.bytes // _RANGE_BYTES), 1)])


def share_of(step: Step, place: str, homes: Mapping[str, str]) -> Step:
    """The part of a fetch from fragments that runs at one place."""
    if not isinstance(step, Spread):
        return step
    pieces = tuple(piece for piece, home in zip(step.pieces, step.homes, strict=True) if home == place)
    near = frozenset(name for name in step.sources if homes.get(name, CLIENT) == place)
    share, expected = len(pieces) / max(len(step.pieces), 1), step.query.expected_rows
    query = replace(step.query, expected_rows=expected and expected * share)
    return replace(step, pieces=pieces, near=near, query=query, rows=step.rows * share, work=step.work * share)
