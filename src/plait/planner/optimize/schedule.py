"""Orders the parts of a placement, and decides whose keys go to whom."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from plait.algebra.costs import Costs
from plait.algebra.queries import Select
from plait.planner.analyze.analysis import Analysis
from plait.planner.optimize.estimator import Estimate, Estimator, Narrowing
from plait.planner.optimize.links import Link, Linker
from plait.planner.optimize.profiles import Profile
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources

_KEY_BYTES = 7
_KEY_SECONDS = 0.5e-6
"""To collect, print and parse one key."""
_STEP_SECONDS = 0.0005
"""To collect any keys at all."""
_USEFUL_SHARE = 0.8
_WAITING_WEIGHT = 0.2
"""What a second of waiting counts for, beside a second of work."""
_FREE_SECONDS = 0.005
"""Keys may cost a small table this much, as it can then pass on fewer of its own."""
_HOLDING_SECONDS = 5e-9
"""However near its source, a fetched byte must be held here and read again."""
_SPARING_SECONDS, _SHORT_WAIT = 4e-6, 0.1
"""A source is someone's production database: after a short wait, each row that it is spared counts for this much."""
_ASSUMED_KEYS = 100


@dataclass(frozen=True)
class Transfer:
    link: Link
    narrowing: Narrowing


@dataclass(frozen=True)
class Stage:
    part: Part
    transfers: tuple[Transfer, ...]
    estimate: Estimate
    seconds: float
    start: float = 0


@dataclass(frozen=True)
class Schedule:
    placement: Placement
    stages: dict[Part, Stage]
    """In an order in which each can run."""

    @functools.cached_property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages.values())


class Scheduler:
    def __init__(self, analysis: Analysis, profiles: Mapping[str, Profile], sources: Sources) -> None:
        self._analysis, self.profiles, self._sources = analysis, profiles, sources
        self._estimators: dict[Part, Estimator] = {}
        self._by_query: dict[Select, Estimator] = {}
        self._costs: dict[str, Costs] = {}

    def costs(self, source: str) -> Costs:
        if source not in self._costs:
            costs = self._sources.costs(source)
            self._costs[source] = replace(costs, byte=costs.byte + _HOLDING_SECONDS)
        return self._costs[source]

    @functools.cached_property
    def _linker(self) -> Linker:
        return Linker(self._analysis, self.profiles, self._sources)

    def estimator(self, part: Part) -> Estimator:
        if part not in self._estimators:
            fresh = Estimator(
                part.query, self.profiles, self.costs(part.source), self._sources.offer(part.source).dialect
            )
            self._estimators[part] = self._by_query.setdefault(part.query, fresh)
        return self._estimators[part]

    def schedule(self, placement: Placement, *, with_keys: bool) -> Schedule:
        if not with_keys:
            return Schedule(placement, {part: self._stage(part, ()) for part in placement.parts})
        orders = map(self._ordered, _unconnected(self._linker.links(placement)))
        return Schedule(placement, {part: stage for order in orders for part, stage in order.items()})

    def _ordered(self, links: Mapping[Part, list[Link]]) -> dict[Part, Stage]:
        """Next runs the part with useful keys that loses least by not waiting for the keys of others."""
        stages = {part: self._stage(part, ()) for part in links}
        outgoing: dict[Part, list[tuple[Link, Part]]] = defaultdict(list)
        for target, incoming in links.items():
            for link in incoming:
                for provider in link.waits:
                    outgoing[provider].append((link, target))
        offers = {link: self._transfer(link, stages) for incoming in links.values() for link in incoming}
        done: dict[Part, Stage] = {}

        def reconsider(part: Part) -> None:
            arrived = [offers[link] for link in links[part] if link.waits <= done.keys()]
            passes_on = any(target not in done for _, target in outgoing[part])
            stages[part] = self._best_stage(part, arrived, done, _FREE_SECONDS if passes_on else 0)
            offers.update((link, self._transfer(link, stages)) for link, target in outgoing[part] if target not in done)

        def is_useful(part: Part) -> bool:
            return any(
                target not in done and offers[link].narrowing.share < _USEFUL_SHARE for link, target in outgoing[part]
            )

        def regret(part: Part) -> tuple[float, float]:
            ideal = self._stage(part, _narrowest([offers[link] for link in links[part]]))
            return round(max(stages[part].seconds - ideal.seconds, 0), 3), stages[part].seconds

        for part in [part for part in stages if any(not link.waits for link in links[part])]:
            reconsider(part)
        while pending := [part for part in stages if part not in done]:
            useful = [part for part in pending if is_useful(part)]
            chosen = (
                min(useful, key=regret)
                if len(useful) > 1
                else min(useful or pending, key=lambda each: stages[each].seconds)
            )
            done[chosen] = stages[chosen]
            served = (
                target for link, target in outgoing[chosen] if link.waits <= done.keys() and _may_narrow(offers[link])
            )
            for target in dict.fromkeys(served):
                if target not in done:
                    reconsider(target)
        return done

    def _transfer(self, link: Link, stages: Mapping[Part, Stage]) -> Transfer:
        counts = [self.estimator(part).combinations(stages[part].estimate, refs) for part, refs in link.counted]
        keys = (sum(counts) if counts else _ASSUMED_KEYS) * link.share
        if isinstance(link.provider, Part):
            # Conditions drop rows, and a key goes only with the last of its rows.
            keys = min(counts[0], stages[link.provider].estimate.rows * link.share)
        keys = max(min(keys, link.most), 1)
        columns = tuple(target.column.name for target in link.targets)
        return Transfer(link, Narrowing(link.targets[0].alias, columns, keys, min(keys / link.domain, 1)))

    def _stage(self, part: Part, transfers: tuple[Transfer, ...]) -> Stage:
        estimator, costs = self.estimator(part), self.costs(part.source)
        estimate = estimator.estimate(_independent(transfers))
        return Stage(
            part, transfers, estimate, estimator.seconds(estimate) + sum(_sending(each, costs) for each in transfers)
        )

    def _best_stage(self, part: Part, offered: list[Transfer], done: Mapping[Part, Stage], free: float) -> Stage:
        """With those of the offered keys that are worth waiting for."""

        def arrival(transfer: Transfer) -> float:
            return max((done[each].start + done[each].seconds for each in transfer.link.waits), default=0)

        best = self._stage(part, ())
        for transfer in _narrowest(sorted(filter(_may_narrow, offered), key=arrival)):
            start = max(best.start, arrival(transfer))
            if transfer.narrowing.share < _USEFUL_SHARE:
                stage = self._stage(part, (*best.transfers, transfer))
                spared = (best.estimate.rows - stage.estimate.rows) * _SPARING_SECONDS if start < _SHORT_WAIT else 0
                if (
                    best.seconds - stage.seconds + max(free, min(spared, _FREE_SECONDS))
                    > min(start - best.start, best.seconds) * _WAITING_WEIGHT
                ):
                    best = replace(stage, start=start)
            elif arrival(transfer) * 10 < best.seconds:
                # The guess may be wrong, and the true number of keys will decide.
                best = replace(best, transfers=(*best.transfers, transfer), start=start)
        return best


def _unconnected(links: Mapping[Part, list[Link]]) -> list[dict[Part, list[Link]]]:
    """The links of each set of parts that exchanges no keys with the others."""
    sets = {part: {part} for part in links}
    for target, incoming in links.items():
        for provider in (provider for link in incoming for provider in link.waits):
            if sets[provider] is not sets[target]:
                smaller, larger = sorted((sets[provider], sets[target]), key=len)
                larger |= smaller
                sets.update(dict.fromkeys(smaller, larger))
    found: dict[int, dict[Part, list[Link]]] = defaultdict(dict)
    for part, incoming in links.items():
        found[id(sets[part])][part] = incoming
    return list(found.values())


def _may_narrow(transfer: Transfer) -> bool:
    return transfer.narrowing.share < _USEFUL_SHARE or not transfer.link.is_certain


def _sending(transfer: Transfer, costs: Costs) -> float:
    """As a list, or as a bitmap where that is smaller."""
    keys, domain = transfer.narrowing.keys, transfer.link.domain
    return _STEP_SECONDS + costs.byte * min(keys * _KEY_BYTES, domain) + min(keys, domain / 10) * _KEY_SECONDS


def _independent(transfers: tuple[Transfer, ...]) -> tuple[Narrowing, ...]:
    """Two columns of the same rows say much the same, so only the narrower one counts in full."""
    narrowings, seen = [], set()
    for each in transfers:
        is_first = each.link.provider not in seen
        narrowings.append(each.narrowing if is_first else each.narrowing._replace(share=each.narrowing.share**0.25))
        seen.add(each.link.provider)
    return tuple(narrowings)


def _narrowest(transfers: list[Transfer]) -> tuple[Transfer, ...]:
    """The narrowest transfers that have no column in common, narrowest first.

    Near ties go to a composite key, then to the earlier one.
    """
    chosen: list[Transfer] = []
    taken: set[tuple[str, str]] = set()
    for transfer in sorted(
        transfers, key=lambda each: (round(math.log(each.narrowing.share, 1.2)), -len(each.link.keys))
    ):
        columns = [(transfer.narrowing.alias, column) for column in transfer.narrowing.columns]
        if taken.isdisjoint(columns):
            chosen.append(transfer)
            taken.update(columns)
    return tuple(chosen)
