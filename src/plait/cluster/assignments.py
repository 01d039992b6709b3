"""Divides a placed plan into what each place must do."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from plait.planner.steps import CLIENT, Compute, Exchange, Fetch, Spread, Step


@dataclass(frozen=True)
class Route:
    """The way from a step to one table of the places that read it."""

    exchange: Exchange
    places: tuple[str, ...]


@dataclass(frozen=True)
class Assignment:
    place: str
    steps: tuple[Step, ...]
    """Those that run here, and then the plan's last step, wherever that runs."""
    routes: Mapping[str, Sequence[Route]]
    """By the names of this place's steps."""
    senders: Mapping[str, int]
    """For each table that is read here, how many places give rows to it."""
    is_alone: bool
    awaits_turn: bool
    gives_turn_to: str | None
    """Places reserve their connections one after the other, in one order for all queries, so no two can deadlock."""

    @property
    def gives_result(self) -> bool:
        return self.steps[-1].places == (self.place,)

    @property
    def sources(self) -> set[str]:
        return {name for step in self.steps if isinstance(step, Fetch) for name in step.sources}


def tables_of(step: Step) -> tuple[Exchange, ...]:
    return step.tables if isinstance(step, Compute) else tuple(Exchange(name, name, None) for name in step.inputs)


def assignments(steps: Sequence[Step], homes: Mapping[str, str]) -> dict[str, Assignment]:
    """`homes` has the one place at which each source is read."""
    by_name, readers = {step.name: step for step in steps}, defaultdict[Exchange, list[str]](list)
    for step in steps:
        for exchange in tables_of(step):
            readers[exchange] += [place for place in step.places if place not in readers[exchange]]
    routes = defaultdict[str, list[Route]](list)
    for exchange, places in readers.items():
        routes[exchange.step].append(Route(exchange, tuple(places)))
    everywhere = sorted({place for step in steps for place in step.places})
    fetching = sorted({place for step in steps if isinstance(step, Fetch) for place in step.places})
    following = dict(pairwise(fetching))

    def assignment(place: str) -> Assignment:
        own = [_part(step, place, homes) for step in steps[:-1] if place in step.places]
        senders = {it.name: len(by_name[it.step].places) for it, places in readers.items() if place in places}
        own_routes = {step.name: routes[step.name] for step in own}
        is_alone, awaits_turn = len(everywhere) == 1, place in fetching[1:]
        return Assignment(place, (*own, steps[-1]), own_routes, senders, is_alone, awaits_turn, following.get(place))

    return {place: assignment(place) for place in everywhere}


def _part(step: Step, place: str, homes: Mapping[str, str]) -> Step:
    if not isinstance(step, Spread):
        return step
    pieces = tuple(piece for piece, home in zip(step.pieces, step.homes, strict=True) if home == place)
    fraction = len(pieces) / max(len(step.pieces), 1)
    expected = step.query.expected_rows and step.query.expected_rows * fraction
    return replace(
        step,
        pieces=pieces,
        near=frozenset(name for name in step.sources if homes.get(name, CLIENT) == place),
        query=replace(step.query, expected_rows=expected),
        rows=step.rows * fraction,
        work=step.work * fraction,
    )
