"""Orders the parts of a placement, and chooses the semi-join reductions of each."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.graphs import components
from plait.algebra.queries import Select, value_key
from plait.planner.analyze.analysis import Analysis
from plait.planner.optimize.estimator import Estimate, Estimator
from plait.planner.optimize.statistics import TableStats
from plait.planner.optimize.transfers import KeyTransfer, Reduction, TransferFinder
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources
from plait.sources.dialect import Dialect

_KEY_BYTES = 7
_UUID_BYTES, _UUID_SECONDS = 33, 1.5e-6
_KEY_SECONDS, _KEY_STEP_SECONDS = 0.5e-6, 0.0005
"""The time to collect, print and parse one key, and the fixed time of a step that collects keys."""
_WAITING_WEIGHT = 0.2
"""The cost of a second of waiting, relative to a second of work."""
_FREE_SECONDS = 0.005
"""A reduction may make a small fetch this much slower, since that fetch then has fewer keys to pass on."""
_HOLDING_SECONDS = 5e-9
"""The time to store a fetched byte and read it again, which is due even if the link costs nothing."""
_SPARING_SECONDS, _SHORT_WAIT = 4e-6, 0.1
"""Sources are production databases. So each row that a reduction spares them earns a bonus, if the wait is short."""
_ASSUMED_KEYS = 100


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
    """Each part comes after those whose keys it needs."""

    @functools.cached_property
    def seconds(self) -> float:
        return sum(entry.seconds for entry in self.entries.values())


Entries = Mapping[Part, ScheduledPart]


class Scheduler:
    def __init__(self, analysis: Analysis, table_stats: Mapping[str, TableStats], sources: Sources) -> None:
        self.table_stats, self._sources = table_stats, sources
        self._finder = TransferFinder(analysis, table_stats, sources)
        self._estimators: dict[Part, Estimator] = {}
        self._by_query: dict[Select, Estimator] = {}
        self._costs: dict[str, Costs] = {}
        self._orders: dict[Hashable, Entries] = {}
        """A trial of the search mostly changes one set of parts, and leaves the others as they were."""

    def costs(self, source: str) -> Costs:
        if source not in self._costs:
            costs = self._sources.costs(source)
            self._costs[source] = replace(costs, byte=costs.byte + _HOLDING_SECONDS)
        return self._costs[source]

    def dialect(self, source: str) -> Dialect:
        return self._sources.offer(source).dialect

    def estimator(self, part: Part) -> Estimator:
        if part not in self._estimators:
            fresh = Estimator(part.query, self.table_stats, self.costs(part.source), self.dialect(part.source))
            self._estimators[part] = self._by_query.setdefault(part.query, fresh)
        return self._estimators[part]

    def schedule(self, placement: Placement, *, with_keys: bool) -> Schedule:
        if not with_keys:
            return Schedule(placement, {part: self._entry(part, ()) for part in placement.parts})
        orders = map(self._order, _components(self._finder.transfers(placement)))
        return Schedule(placement, {part: entry for order in orders for part, entry in order.items()})

    def _order(self, incoming: Mapping[Part, list[KeyTransfer]]) -> Entries:
        if (key := tuple((part, *transfers) for part, transfers in incoming.items())) not in self._orders:
            self._orders[key] = self._ordered(incoming)
        return self._orders[key]

    def _ordered(self, incoming: Mapping[Part, list[KeyTransfer]]) -> Entries:
        """Order the parts greedily.

        Among those whose keys would help another, run first the one that gains least by waiting for keys itself.
        """
        entries = {part: self._entry(part, ()) for part in incoming}
        outgoing: dict[Part, list[tuple[KeyTransfer, Part]]] = defaultdict(list)
        offers: dict[KeyTransfer, Reduction] = {}
        for target, transfers in incoming.items():
            for transfer in transfers:
                offers[transfer] = self._reduction(transfer, entries)
                for provider in transfer.waits:
                    outgoing[provider].append((transfer, target))
        done: dict[Part, ScheduledPart] = {}
        ideal: dict[Part, float] = {}

        def awaited(part: Part) -> list[tuple[KeyTransfer, Part]]:
            return [(transfer, target) for transfer, target in outgoing[part] if target not in done]

        def reconsider(part: Part) -> None:
            arrived = [offers[transfer] for transfer in incoming[part] if transfer.waits <= done.keys()]
            entries[part] = self._best_entry(part, arrived, done, _FREE_SECONDS if awaited(part) else 0)
            for transfer, target in awaited(part):
                offers[transfer] = self._reduction(transfer, entries)
                ideal.pop(target, None)

        def gain_by_waiting(part: Part) -> tuple[float, float]:
            if part not in ideal:
                ideal[part] = self._entry(part, _narrowest(offers[each] for each in incoming[part])).seconds
            return round(max(entries[part].seconds - ideal[part], 0), 3), entries[part].seconds

        for part in [part for part in entries if any(not transfer.waits for transfer in incoming[part])]:
            reconsider(part)
        while pending := [part for part in entries if part not in done]:
            useful = [part for part in pending if any(offers[each].is_useful for each, _ in awaited(part))]
            if len(useful) > 1:
                chosen = min(useful, key=gain_by_waiting)
            else:
                chosen = min(useful or pending, key=lambda each: entries[each].seconds)
            done[chosen] = entries[chosen]
            served = (to for each, to in awaited(chosen) if each.waits <= done.keys() and offers[each].may_be_useful)
            for target in dict.fromkeys(served):
                reconsider(target)
        return done

    def _keys(self, transfer: KeyTransfer, entries: Entries) -> float:
        counts = [self.estimator(part).combinations(entries[part].estimate, refs) for part, refs in transfer.counted]
        keys = (sum(counts) if counts else _ASSUMED_KEYS) * transfer.selectivity
        if isinstance(transfer.provider, Part):
            # Local predicates drop rows, not keys: a key remains as long as one of its rows does.
            keys = min(counts[0], entries[transfer.provider].estimate.rows * transfer.selectivity)
        return max(min(keys, transfer.limit), 1)

    def _reduction(self, transfer: KeyTransfer, entries: Entries) -> Reduction:
        keys = sum(self._keys(each, entries) for each in transfer.members)
        aliases, columns = zip(*map(value_key, transfer.targets), strict=True)
        stats, domain = self.table_stats[aliases[0]], transfer.domain
        in_use = stats.keys_in_use(columns[0], domain, keys) if len(columns) == 1 else domain
        return Reduction(transfer, aliases[0], columns, keys, min(keys / in_use, 1))

    def _entry(self, part: Part, reductions: tuple[Reduction, ...]) -> ScheduledPart:
        estimate, costs = self.estimator(part).estimate(_decorrelated(reductions)), self.costs(part.source)
        seconds = costs.seconds(estimate.work) + sum(_sending_seconds(each, costs) for each in reductions)
        return ScheduledPart(part, reductions, estimate, seconds)

    def _best_entry(self, part: Part, offered: list[Reduction], done: Entries, free: float) -> ScheduledPart:
        """The part with those offered reductions that are worth the wait. Each may lose up to `free` seconds."""

        def arrival(reduction: Reduction) -> float:
            return max((done[each].start + done[each].seconds for each in reduction.transfer.waits), default=0)

        best = self._entry(part, ())
        for reduction in _narrowest(sorted((each for each in offered if each.may_be_useful), key=arrival)):
            start = max(best.start, arrival(reduction))
            if reduction.is_useful:
                entry = self._entry(part, (*best.reductions, reduction))
                spared = (best.estimate.rows - entry.estimate.rows) * _SPARING_SECONDS if start < _SHORT_WAIT else 0
                gain = best.seconds - entry.seconds + max(free, min(spared, _FREE_SECONDS))
                if gain > min(start - best.start, best.seconds) * _WAITING_WEIGHT:
                    best = replace(entry, start=start)
            elif arrival(reduction) * 10 < best.seconds:
                # The wait is short and the estimate is a guess, so the run decides, once it has counted the keys.
                best = replace(best, reductions=(*best.reductions, reduction), start=start)
        return best


def _components(incoming: Mapping[Part, list[KeyTransfer]]) -> Iterable[dict[Part, list[KeyTransfer]]]:
    """Splits the parts into sets between which no keys travel, so that each set can be ordered alone."""
    pairs = ((target, other) for target, transfers in incoming.items() for each in transfers for other in each.waits)
    return [{part: incoming[part] for part in group} for group in components(incoming, pairs)]


def _sending_seconds(reduction: Reduction, costs: Costs) -> float:
    """The keys travel as a list, or as a bitmap where that is smaller."""
    keys, domain = reduction.keys, reduction.transfer.domain
    if any(target.type == types.UUID for target in reduction.transfer.targets):
        return _KEY_STEP_SECONDS + keys * (costs.byte * _UUID_BYTES + _UUID_SECONDS)
    return _KEY_STEP_SECONDS + costs.byte * min(keys * _KEY_BYTES, domain) + min(keys, domain / 10) * _KEY_SECONDS


def _decorrelated(reductions: tuple[Reduction, ...]) -> tuple[Reduction, ...]:
    """Keys from two columns of one provider are correlated, so only the first reduction from each counts in full."""
    firsts = {each.transfer.provider: each for each in reversed(reductions)}
    return tuple(
        each if firsts[each.transfer.provider] is each else replace(each, selectivity=each.selectivity**0.25)
        for each in reductions
    )


def _narrowest(reductions: Iterable[Reduction]) -> tuple[Reduction, ...]:
    """The most selective reductions that have no column in common, the most selective first.

    Near ties go to a composite key, then to the earlier one.
    """
    chosen: list[Reduction] = []
    taken: set[tuple[str, str]] = set()
    for reduction in sorted(reductions, key=lambda each: (round(math.log(each.selectivity, 1.2)), -len(each.columns))):
        columns = [(reduction.alias, column) for column in reduction.columns]
        if taken.isdisjoint(columns):
            chosen.append(reduction)
            taken.update(columns)
    return tuple(chosen)
