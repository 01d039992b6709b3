"""Orders the parts of a placement, and decides whose keys go to whom."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from plait.algebra.costs import Costs, Work
from plait.algebra.queries import Ref
from plait.languages import syntax
from plait.planner.analysis import Analysis
from plait.planner.blocks import Block, Input, Query, SetOperation, Tree, Use, deep, free_uses, uses
from plait.planner.clauses import Clause
from plait.planner.estimator import HAVING_SHARE, Estimate, Estimator, Narrowing
from plait.planner.key_graph import Computed, Origin, Value, value_of
from plait.planner.parts import Part
from plait.planner.placement import Placement
from plait.planner.profiles import GUESSED_SHARE, Profile
from plait.planner.sources import Sources

KEY_BYTES = 7
_KEY_SECONDS = 0.7e-6
"""To collect, print and parse one key."""
_USEFUL_SHARE = 0.8
_WAITING_WEIGHT = 0.2
"""What a second of waiting counts for, beside a second of work."""
_FREE_SECONDS = 0.003
_ASSUMED_KEYS = 100


@dataclass(frozen=True, eq=False)
class Link:
    """Keys that could go to a table from a part, or from a query that is computed here."""

    provider: Part | Query
    keys: tuple[Tree, ...]
    """Over the part's inputs, or over the query's reader; a number is a column of the query itself."""
    targets: tuple[Ref, ...]


@dataclass(frozen=True)
class Transfer:
    link: Link
    narrowing: Narrowing
    domain: float
    """How many keys there are to choose from."""


@dataclass
class Stage:
    part: Part
    transfers: list[Transfer]
    estimate: Estimate
    seconds: float
    finish: float = 0


@dataclass
class Schedule:
    placement: Placement
    stages: dict[Part, Stage] = field(default_factory=dict)
    """In an order in which each can run."""

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages.values())


class Scheduler:
    def __init__(self, analysis: Analysis, profiles: Mapping[str, Profile], sources: Sources, *, asks: bool) -> None:
        """`asks`: whether the sources' own costs are wanted, which may take a round trip."""
        self._analysis, self.profiles, self._sources, self._asks = analysis, profiles, sources, asks
        self._inputs = {each.name: each for each in analysis.group_of}
        self._estimators: dict[Part, Estimator] = {}
        self._costs: dict[str, Costs] = {}
        self._closed: dict[Query, bool] = {}
        self._confined: dict[Input, list[Value]] = {}
        for value in analysis.graph.confined():
            if isinstance(value.owner, Input) and value.owner.table is not None:
                self._confined.setdefault(value.owner, []).append(value)

    def costs(self, source: str) -> Costs:
        if source not in self._costs:
            self._costs[source] = (
                self._sources.costs(source) if self._asks else self._sources.offer(source).dialect.costs
            )
        return self._costs[source]

    def estimator(self, part: Part) -> Estimator:
        if part not in self._estimators:
            dialect = self._sources.offer(part.source).dialect
            self._estimators[part] = Estimator(part.query, self.profiles, self.costs(part.source), dialect)
        return self._estimators[part]

    def schedule(self, placement: Placement, *, with_keys: bool) -> Schedule:
        """Next runs the part with useful keys that loses least by not waiting for the keys of others."""
        parts = placement.parts
        holders = {each: part for part in parts for each in part.inputs()}
        links = {part: list(self._links(part, placement, holders)) if with_keys else [] for part in parts}
        schedule = Schedule(placement)
        pending = {part: self._stage(part, []) for part in parts}
        while pending:
            stages = {**pending, **schedule.stages}
            offers = {part: [self._transfer(link, stages, placement) for link in links[part]] for part in pending}
            ready = {
                part: self._best_stage(
                    part,
                    [t for t in offers[part] if self._waits(t.link, placement) <= schedule.stages.keys()],
                    schedule,
                )
                for part in pending
            }
            stages |= ready
            offers = {part: [self._transfer(link, stages, placement) for link in links[part]] for part in pending}
            useful = {
                provider
                for each in offers.values()
                for transfer in each
                if transfer.narrowing.share < _USEFUL_SHARE
                for provider in self._waits(transfer.link, placement)
            }

            def regret(stage: Stage, offers: dict[Part, list[Transfer]] = offers) -> tuple[float, float]:
                ideal = self._stage(stage.part, _narrowest(offers[stage.part]))
                return round(max(stage.seconds - ideal.seconds, 0), 3), stage.seconds

            candidates = [stage for part, stage in ready.items() if part in useful]
            chosen = min(candidates, key=regret) if candidates else min(ready.values(), key=lambda each: each.seconds)
            schedule.stages[chosen.part] = chosen
            pending = {part: stage for part, stage in ready.items() if stage is not chosen}
        return schedule

    @staticmethod
    def _waits(link: Link, placement: Placement) -> set[Part]:
        return {link.provider} if isinstance(link.provider, Part) else set(placement.within[link.provider])

    def _stage(self, part: Part, transfers: list[Transfer]) -> Stage:
        estimator, costs = self.estimator(part), self.costs(part.source)
        estimate = estimator.estimate(tuple(each.narrowing for each in transfers))
        sending = sum(
            costs.seconds(Work(bytes=min(each.narrowing.keys * KEY_BYTES, each.domain)))
            + min(each.narrowing.keys, each.domain / 50) * _KEY_SECONDS
            for each in transfers
        )
        return Stage(part, transfers, estimate, estimator.seconds(estimate) + sending)

    def _best_stage(self, part: Part, offered: list[Transfer], schedule: Schedule) -> Stage:
        """With those of the offered keys that are worth waiting for."""

        def arrival(transfer: Transfer) -> float:
            return max(
                (schedule.stages[each].finish for each in self._waits(transfer.link, schedule.placement)), default=0
            )

        best, start = self._stage(part, []), 0.0
        # Of the keys for one column, which are never independent, only the fewest are sent.
        for transfer in _narrowest(sorted(offered, key=arrival)):
            stage = self._stage(part, [*best.transfers, transfer])
            delay = min(max(arrival(transfer) - start, 0), best.seconds)
            if transfer.narrowing.share < _USEFUL_SHARE:
                pays = best.seconds - stage.seconds + _FREE_SECONDS > delay * _WAITING_WEIGHT
            else:
                # The estimate may be wrong, and the true number of keys will decide.
                pays = arrival(transfer) * 10 < best.seconds
                stage = Stage(part, stage.transfers, best.estimate, best.seconds)
            if pays:
                best, start = stage, max(start, arrival(transfer))
        best.finish = start + best.seconds
        return best

    # What could be sent

    def _links(self, part: Part, placement: Placement, holders: Mapping[Input, Part]) -> Iterator[Link]:
        offer = self._sources.offer(part.source)
        graph, lowering = self._analysis.graph, self._analysis.lowering
        for scan in () if "key_filter" in offer.forbid else part.query.scans():
            input_ = self._inputs[scan.alias]
            refs = {
                value.index: ref
                for value in self._confined.get(input_, ())
                if (ref := lowering.ref(input_, value.index)) and offer.dialect.can_filter(ref)
            }
            partners: dict[Input, None] = {}
            for index, ref in refs.items():
                for origin in graph.origins(Value(input_, index)):
                    found = self._provider(origin, placement, holders)
                    if found and part not in self._waits(link := Link(found[0], (found[1],), (ref,)), placement):
                        yield link
                        partners |= {origin.owner: None} if isinstance(origin.owner, Input) else {}
            for partner in partners:
                provider = holders.get(partner)
                pairs = {
                    refs[ours]: Use(partner, theirs)
                    for ours, theirs in graph.pairs.get((partner, input_), {}).items()
                    if ours in refs and provider is not None and Value(partner, theirs) in provider.columns
                }
                if len(pairs) > 1 and provider is not None:
                    yield Link(provider, tuple(pairs.values()), tuple(pairs))

    def _provider(
        self, origin: Origin, placement: Placement, holders: Mapping[Input, Part]
    ) -> tuple[Part | Query, Tree] | None:
        owner = origin.owner
        if not isinstance(owner, Input):
            assert isinstance(origin, Value)
            return (owner, origin.index) if self._is_worth_computing(owner, origin.index, placement) else None
        tree = origin.tree if isinstance(origin, Computed) else Use(owner, origin.index)
        if part := holders.get(owner):
            return (part, tree) if all(value_of(use) in part.columns for use in uses(tree)) else None
        if isinstance(origin, Computed) and owner.query in placement.within and self._is_closed(owner.query):
            return owner.query, tree
        return None

    def _is_worth_computing(self, query: Query, index: int, placement: Placement) -> bool:
        """Whether a subquery's result may have fewer keys than any of its parts shows, or none of them shows any."""
        if query not in placement.within or not self._is_closed(query):
            return False
        if isinstance(query, SetOperation) or query.is_open or not isinstance(query.items[index].tree, Use):
            return True
        return self._local_share(query, placement) < 1

    def _is_closed(self, query: Query) -> bool:
        """Whether a subquery can run before the query around it."""
        if query not in self._closed:
            nodes = list(deep(query))
            inputs = [each for node in nodes if isinstance(node, Block) for each in node.group.inputs()]
            self._closed[query] = not (
                free_uses(query)
                or any(syntax.kind(node) == "COLUMN_REF" and not node.get("is_parameter") for node in nodes)
                or any(each.table is None and each.node["type"] == "BASE_TABLE" for each in inputs)
                or any(each.cte is query for each in self._inputs.values())
            )
        return self._closed[query]

    @staticmethod
    def _local_share(query: Query, placement: Placement) -> float:
        """The share of its parts' rows that a block is guessed to keep."""
        if not isinstance(query, Block):
            return 1
        division = placement.divisions[query]
        sent = [part.query for part in division.parts]
        has_having = len(syntax.conjuncts(query.node["having"])) > sum(len(each.having) for each in sent)
        has_limit = query.has("LIMIT") and all(each.limit is None for each in sent)
        has_filter = any(clause.subqueries for clause in division.clauses) or query.node["qualify"] is not None
        return HAVING_SHARE ** (has_having + 2 * has_limit) * (0.5 if has_filter else 1)

    # How many keys

    def _transfer(self, link: Link, stages: Mapping[Part, Stage], placement: Placement) -> Transfer:
        profile = self.profiles[link.targets[0].alias]
        keys, domains = self._keys(link, stages, placement)
        theirs = [profile.distinct.get(target.column.name) for target in link.targets]
        sizes = [max(filter(None, pair), default=profile.rows) for pair in zip(domains, theirs, strict=True)]
        domain = max(min(math.prod(sizes), profile.rows), *sizes)
        if len(sizes) > 1 and isinstance(link.provider, Part) and isinstance(first := link.keys[0], Use):
            # A composite key has at most as many values as the smaller of the two tables has rows.
            domain = max(min(domain, self.profiles.get(first.input.name, profile).rows), *sizes)
        columns = tuple(target.column.name for target in link.targets)
        return Transfer(link, Narrowing(link.targets[0].alias, columns, keys, min(keys / domain, 1)), domain)

    def _keys(self, link: Link, stages: Mapping[Part, Stage], placement: Placement) -> tuple[float, list[float | None]]:
        """How many keys a link carries, and how many values each of their columns has in all, where that is known."""
        provider = link.provider
        if not isinstance(provider, Part):
            parts = placement.within[provider]
            sizes = [stages[part].estimate.rows for part in parts] or [_ASSUMED_KEYS]
            keys = sum(sizes) if isinstance(provider, SetOperation) else max(sizes)
            tree = link.keys[0]
            if isinstance(provider, Block) and isinstance(tree, int) and not provider.is_open:
                column = provider.items[tree].tree
                for part in parts if isinstance(column, Use) else ():
                    if value_of(column) in part.columns:
                        inner, domains = self._keys(Link(part, (column,), link.targets), stages, placement)
                        return max(inner * self._local_share(provider, placement), 1), domains
            return max(keys * self._local_share(provider, placement), 1), [None]
        estimator, estimate = self.estimator(provider), stages[provider].estimate
        columns = [
            [ref for use in uses(key) if (ref := self._analysis.lowering.ref(use.input, use.index))]
            for key in link.keys
        ]
        checks = sum(clause.expr is None for clause in own_clauses(provider, placement, self._analysis))
        rows = max(estimate.rows * GUESSED_SHARE**checks, 1)
        keys = min(math.prod(estimator.distinct(estimate, ref) for refs in columns for ref in refs), rows)
        pairs = zip(link.keys, columns, strict=True)
        return keys, [estimator.domain(refs[0]) if isinstance(key, Use) and refs else None for key, refs in pairs]


def own_clauses(part: Part, placement: Placement, analysis: Analysis) -> list[Clause]:
    """The conditions that are checked here on a part's rows alone, and that can be checked twice."""
    inputs, group = set(part.inputs()), analysis.clauses[part.group]
    return [
        clause
        for clause in placement.divisions[part.block].clauses
        if clause.is_row_value and clause.inputs <= inputs and clause in group and part.group.kind != "OPAQUE"
    ]


def _narrowest(transfers: list[Transfer]) -> list[Transfer]:
    """The narrowest transfers that have no column in common, narrowest first. Near ties go to the earlier one."""
    chosen: list[Transfer] = []
    taken: set[Ref] = set()
    for transfer in sorted(transfers, key=lambda each: round(math.log(each.narrowing.share, 1.2))):
        if taken.isdisjoint(transfer.link.targets):
            chosen.append(transfer)
            taken.update(transfer.link.targets)
    return chosen
