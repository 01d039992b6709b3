"""Orders the parts of a placement, and decides whose keys go to whom."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from plait.algebra.costs import Costs
from plait.algebra.queries import Select
from plait.planner.analyze.analysis import Analysis
from plait.planner.optimize.estimator import Estimate, Estimator, KeyEstimate
from plait.planner.optimize.statistics import TableStats
from plait.planner.optimize.transfers import KeyTransfer, TransferFinder
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources

_KEY_BYTES = 7
_KEY_SECONDS = 0.5e-6
"""To collect, print and parse one key."""
_STEP_SECONDS = 0.0005
"""To collect any keys at all."""
_USEFUL_SELECTIVITY = 0.8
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
class Reduction:
    transfer: KeyTransfer
    key_estimate: KeyEstimate


@dataclass(frozen=True)
class ScheduledPart:
    part: Part
    reductions: tuple[Reduction, ...]
    estimate: Estimate
    seconds: float
    start: float = 0


@dataclass(frozen=True)
class Schedule:
    placement: Placement
    entries: dict[Part, ScheduledPart]
    """In an order in which each can run."""

    @functools.cached_property
    def seconds(self) -> float:
        return sum(entry.seconds for entry in self.entries.values())


class Scheduler:
    def __init__(self, analysis: Analysis, table_stats: Mapping[str, TableStats], sources: Sources) -> None:
        self._analysis, self.table_stats, self._sources = analysis, table_stats, sources
        self._estimators: dict[Part, Estimator] = {}
        self._by_query: dict[Select, Estimator] = {}
        self._costs: dict[str, Costs] = {}

    def costs(self, source: str) -> Costs:
        if source not in self._costs:
            costs = self._sources.costs(source)
            self._costs[source] = replace(costs, byte=costs.byte + _HOLDING_SECONDS)
        return self._costs[source]

    @functools.cached_property
    def _finder(self) -> TransferFinder:
        return TransferFinder(self._analysis, self.table_stats, self._sources)

    def estimator(self, part: Part) -> Estimator:
        if part not in self._estimators:
            fresh = Estimator(
                part.query, self.table_stats, self.costs(part.source), self._sources.offer(part.source).dialect
            )
            self._estimators[part] = self._by_query.setdefault(part.query, fresh)
        return self._estimators[part]

    def schedule(self, placement: Placement, *, with_keys: bool) -> Schedule:
        if not with_keys:
            return Schedule(placement, {part: self._entry(part, ()) for part in placement.parts})
        orders = map(self._ordered, _unconnected(self._finder.transfers(placement)))
        return Schedule(placement, {part: entry for order in orders for part, entry in order.items()})

    def _ordered(self, transfers: Mapping[Part, list[KeyTransfer]]) -> dict[Part, ScheduledPart]:
        """Next runs the part with useful keys that loses least by not waiting for the keys of others."""
        entries = {part: self._entry(part, ()) for part in transfers}
        outgoing: dict[Part, list[tuple[KeyTransfer, Part]]] = defaultdict(list)
        for target, incoming in transfers.items():
            for transfer in incoming:
                for provider in transfer.waits:
                    outgoing[provider].append((transfer, target))
        offers = {
            transfer: self._reduction(transfer, entries) for incoming in transfers.values() for transfer in incoming
        }
        done: dict[Part, ScheduledPart] = {}

        def reconsider(part: Part) -> None:
            arrived = [offers[transfer] for transfer in transfers[part] if transfer.waits <= done.keys()]
            passes_on = any(target not in done for _, target in outgoing[part])
            entries[part] = self._best_entry(part, arrived, done, _FREE_SECONDS if passes_on else 0)
            offers.update(
                (transfer, self._reduction(transfer, entries))
                for transfer, target in outgoing[part]
                if target not in done
            )

        def is_useful(part: Part) -> bool:
            return any(
                target not in done and offers[transfer].key_estimate.selectivity < _USEFUL_SELECTIVITY
                for transfer, target in outgoing[part]
            )

        def regret(part: Part) -> tuple[float, float]:
            ideal = self._entry(part, _narrowest([offers[transfer] for transfer in transfers[part]]))
            return round(max(entries[part].seconds - ideal.seconds, 0), 3), entries[part].seconds

        for part in [part for part in entries if any(not transfer.waits for transfer in transfers[part])]:
            reconsider(part)
        while pending := [part for part in entries if part not in done]:
            useful = [part for part in pending if is_useful(part)]
            chosen = (
                min(useful, key=regret)
                if len(useful) > 1
                else min(useful or pending, key=lambda each: entries[each].seconds)
            )
            done[chosen] = entries[chosen]
            served = (
                target
                for transfer, target in outgoing[chosen]
                if transfer.waits <= done.keys() and _may_narrow(offers[transfer])
            )
            for target in dict.fromkeys(served):
                if target not in done:
                    reconsider(target)
        return done

    def _reduction(self, transfer: KeyTransfer, entries: Mapping[Part, ScheduledPart]) -> Reduction:
        counts = [self.estimator(part).combinations(entries[part].estimate, refs) for part, refs in transfer.counted]
        keys = (sum(counts) if counts else _ASSUMED_KEYS) * transfer.selectivity
        if isinstance(transfer.provider, Part):
            # Conditions drop rows, and a key goes only with the last of its rows.
            keys = min(counts[0], entries[transfer.provider].estimate.rows * transfer.selectivity)
        keys = max(min(keys, transfer.most), 1)
        columns = tuple(target.column.name for target in transfer.targets)
        return Reduction(
            transfer, KeyEstimate(transfer.targets[0].alias, columns, keys, min(keys / transfer.domain, 1))
        )

    def _entry(self, part: Part, reductions: tuple[Reduction, ...]) -> ScheduledPart:
        estimator, costs = self.estimator(part), self.costs(part.source)
        estimate = estimator.estimate(_independent(reductions))
        return ScheduledPart(
            part, reductions, estimate, estimator.seconds(estimate) + sum(_sending(each, costs) for each in reductions)
        )

    def _best_entry(
        self, part: Part, offered: list[Reduction], done: Mapping[Part, ScheduledPart], free: float
    ) -> ScheduledPart:
        """With those of the offered keys that are worth waiting for."""

        def arrival(reduction: Reduction) -> float:
            return max((done[each].start + done[each].seconds for each in reduction.transfer.waits), default=0)

        best = self._entry(part, ())
        for reduction in _narrowest(sorted(filter(_may_narrow, offered), key=arrival)):
            start = max(best.start, arrival(reduction))
            if reduction.key_estimate.selectivity < _USEFUL_SELECTIVITY:
                entry = self._entry(part, (*best.reductions, reduction))
                spared = (best.estimate.rows - entry.estimate.rows) * _SPARING_SECONDS if start < _SHORT_WAIT else 0
                if (
                    best.seconds - entry.seconds + max(free, min(spared, _FREE_SECONDS))
                    > min(start - best.start, best.seconds) * _WAITING_WEIGHT
                ):
                    best = replace(entry, start=start)
            elif arrival(reduction) * 10 < best.seconds:
                # The guess may be wrong, and the true number of keys will decide.
                best = replace(best, reductions=(*best.reductions, reduction), start=start)
        return best


def _unconnected(transfers: Mapping[Part, list[KeyTransfer]]) -> list[dict[Part, list[KeyTransfer]]]:
    """The links of each set of parts that exchanges no keys with the others."""
    sets = {part: {part} for part in transfers}
    for target, incoming in transfers.items():
        for provider in (provider for transfer in incoming for provider in transfer.waits):
            if sets[provider] is not sets[target]:
                smaller, larger = sorted((sets[provider], sets[target]), key=len)
                larger |= smaller
                sets.update(dict.fromkeys(smaller, larger))
    found: dict[int, dict[Part, list[KeyTransfer]]] = defaultdict(dict)
    for part, incoming in transfers.items():
        found[id(sets[part])][part] = incoming
    return list(found.values())


def _may_narrow(reduction: Reduction) -> bool:
    return reduction.key_estimate.selectivity < _USEFUL_SELECTIVITY or not reduction.transfer.is_certain


def _sending(reduction: Reduction, costs: Costs) -> float:
    """As a list, or as a bitmap where that is smaller."""
    keys, domain = reduction.key_estimate.keys, reduction.transfer.domain
    return _STEP_SECONDS + costs.byte * min(keys * _KEY_BYTES, domain) + min(keys, domain / 10) * _KEY_SECONDS


def _independent(reductions: tuple[Reduction, ...]) -> tuple[KeyEstimate, ...]:
    """Two columns of the same rows say much the same, so only the narrower one counts in full."""
    key_estimates, seen = [], set()
    for each in reductions:
        is_first = each.transfer.provider not in seen
        key_estimates.append(
            each.key_estimate
            if is_first
            else each.key_estimate._replace(selectivity=each.key_estimate.selectivity**0.25)
        )
        seen.add(each.transfer.provider)
    return tuple(key_estimates)


def _narrowest(reductions: list[Reduction]) -> tuple[Reduction, ...]:
    """The narrowest transfers that have no column in common, narrowest first.

    Near ties go to a composite key, then to the earlier one.
    """
    chosen: list[Reduction] = []
    taken: set[tuple[str, str]] = set()
    for reduction in sorted(
        reductions, key=lambda each: (round(math.log(each.key_estimate.selectivity, 1.2)), -len(each.transfer.keys))
    ):
        columns = [(reduction.key_estimate.alias, column) for column in reduction.key_estimate.columns]
        if taken.isdisjoint(columns):
            chosen.append(reduction)
            taken.update(columns)
    return tuple(chosen)
