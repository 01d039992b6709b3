"""Turns a schedule into the steps of a plan."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from plait.algebra.queries import Output
from plait.algebra.tables import distinct_names
from plait.planner.analyze.analysis import Analysis
from plait.planner.blocks import Query, Use, queries
from plait.planner.optimize.aliases import as_in, by_place, moved, renamed
from plait.planner.optimize.schedule import Schedule, ScheduledPart, Scheduler
from plait.planner.optimize.shared_scans import candidates, shared_scans
from plait.planner.optimize.speculative_limits import after_key_filters
from plait.planner.optimize.transfers import KeyTransfer, Reduction
from plait.planner.physical.checks import check_of
from plait.planner.physical.local_query import Delivery, LocalWriter
from plait.planner.physical.streaming import streamed_parts
from plait.planner.physical.traits import projection_of, traits_of
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.speculation import Speculation, picks_rows
from plait.planner.sources import Sources
from plait.planner.steps import Compute, Fetch, KeyFilter, Step
from plait.sql import syntax
from plait.sql.names import STEP_PREFIX
from plait.sql.nodes import Node, QueryNode, SetOperationNode
from plait.sql.parameters import Parameters, used_in


def assemble(
    schedule: Schedule, analysis: Analysis, scheduler: Scheduler, sources: Sources, parameters: Parameters
) -> tuple[Step, ...]:
    assembler = _Assembler(schedule, analysis, scheduler, sources, parameters)
    alike = candidates(schedule, scheduler)
    later = {entry.part for entries in alike for entry in entries}
    for entry in schedule.entries.values():
        if entry.part not in later:
            assembler.add(entry)
    for entries in alike:
        assembler.add_together(entries)
    return assembler.finish(streamed_parts(analysis.root, schedule))


class _Assembler:
    def __init__(
        self, schedule: Schedule, analysis: Analysis, scheduler: Scheduler, sources: Sources, parameters: Parameters
    ) -> None:
        self._placement, self._analysis = schedule.placement, analysis
        self._scheduler, self._sources, self._parameters = scheduler, sources, parameters
        self._steps: dict[str, Step] = {}
        self._alike: dict[Hashable, list[str]] = {}
        """The fetches that read the same rows, but for their key filters."""
        self._key_steps: dict[str, str] = {}
        """The names of the steps that give keys, by their SQL."""
        self._is_resolved = not any(block.fixed for block in self._placement.divisions)
        self._deliveries: dict[Part, Delivery] = {}
        self._speculations: list[Speculation] = []
        self._computed: dict[Query, str] = {}
        reductions = (each for entry in schedule.entries.values() for each in entry.reductions)
        transfers = [member for each in reductions for member in each.transfer.members]
        read = [query for each in transfers for query in each.queries]
        ctes = (cte for query in read for cte in analysis.dependencies.all_ctes(query))
        self._providers = {*(each.provider for each in transfers), *read, *ctes}
        """The parts and subqueries that keys depend on."""
        self._writer = LocalWriter(self._placement, self._deliveries, self._computed)

    def add(self, entry: ScheduledPart) -> None:
        self._add(entry.part, self._fetch(entry))

    def add_together(self, entries: Sequence[ScheduledPart]) -> None:
        """Adds parts that may share scans. No other part waits for them, so they can come last."""
        fetches = {entry.part: self._fetch(entry) for entry in entries}

        def keys_of(entry: ScheduledPart) -> Hashable:
            places, keys = by_place(entry.part.query), fetches[entry.part].keys
            return frozenset((it.step, it.keeps_null, *(moved(each, places) for each in it.targets)) for it in keys)

        for scan in shared_scans(entries, keys_of, self._scheduler):
            name, first, query = self._next_name(), fetches[scan.first], replace(scan.query, expected_rows=scan.rows)
            self._steps[name] = Fetch(name, first.source, query, "", first.keys, scan.rows, scan.work, scan.seconds)
            self._deliveries |= {part: Delivery(name, it.names, it.test) for part, it in scan.readers.items()}
        for part, fetch in fetches.items():
            if part not in self._deliveries:
                self._add(part, fetch)

    def _fetch(self, entry: ScheduledPart) -> Fetch:
        keys = tuple(self._key_filter(entry, reduction) for reduction in entry.reductions)
        query, speculation = entry.part.query, self._placement.divisions[entry.part.block].speculation
        if speculation and speculation.part is entry.part:
            query = after_key_filters(speculation, entry.reductions, entry.estimate.rows)
            self._speculations += [speculation] if query is not speculation.sure_query else []
        elif query.group and (query.having or query.limit) and entry.part not in self._providers:
            query = replace(query, expected_groups=self._scheduler.estimator(entry.part).groups(entry.reductions))
        query = replace(query, expected_rows=entry.estimate.rows)
        return Fetch("", entry.part.source, query, "", keys, entry.estimate.rows, entry.estimate.work, entry.seconds)

    def _add(self, part: Part, fetch: Fetch) -> None:
        alike = self._alike.setdefault(_rows_read(fetch), [])
        for name in alike:
            earlier = self._steps[name]
            assert isinstance(earlier, Fetch)
            if shared := _shared(earlier, fetch, part in self._providers):
                self._steps[name], names = shared
                self._deliveries[part] = Delivery(name, names)
                return
        alike.append(name := self._next_name())
        self._steps[name] = replace(fetch, name=name)
        self._deliveries[part] = Delivery(name, {output.name: output.name for output in fetch.query.outputs})

    def _check(self, speculation: Speculation) -> None:
        block, delivery = speculation.part.block, self._deliveries[speculation.part]
        for query in (each.query for each in block.group.inputs() if each.query in self._placement.within):
            if query is not None and query not in self._computed and picks_rows(query):
                self._computed[query] = self._compute(self._writer.query(query))
        fetch = self._steps[delivery.step]
        assert isinstance(fetch, Fetch) and fetch.query.limit is not None
        tree = check_of(speculation, fetch.query.limit, delivery, self._writer.block(block))
        step = self._steps[name := self._compute(tree)]
        assert isinstance(step, Compute)
        self._steps[name] = replace(step, is_check=True)

    def finish(self, streamed: Sequence[Part]) -> tuple[Step, ...]:
        for speculation in self._speculations:
            self._check(speculation)
        tree, read = self._writer.query(self._analysis.root), Counter(self._writer.read)
        needed = {name for step in self._steps.values() for name in step.inputs}
        steps = (self._deliveries[part].step for part in streamed)
        name = self._compute(tree, streamed=tuple(step for step in steps if read[step] == 1 and step not in needed))
        last = self._steps[name]
        assert isinstance(last, Compute)
        if self._is_resolved and len(last.inputs) == 1 and isinstance(fetch := self._steps[last.inputs[0]], Fetch):
            self._steps[name] = replace(last, projection=projection_of(tree, fetch))
        return tuple(map(self._printed, self._steps.values()))

    def _printed(self, step: Step) -> Step:
        if isinstance(step, Compute):
            return step
        return replace(step, text=self._sources.offer(step.source).dialect.statement(step.query))

    def _next_name(self) -> str:
        return f"{STEP_PREFIX}{len(self._steps) + 1}"

    def _compute(
        self, tree: Node, *, gives_keys: bool = False, column: str | None = None, streamed: tuple[str, ...] = ()
    ) -> str:
        inputs, self._writer.read = tuple(dict.fromkeys(self._writer.read)), []
        name, text = self._next_name(), syntax.show(tree)
        if gives_keys and self._key_steps.setdefault(text, name) != name:
            return self._key_steps[text]
        step = Compute(name, text, inputs, used_in(tree, self._parameters), gives_keys, column, streamed)
        self._steps[name] = replace(step, is_resolved=self._is_resolved, tree=tree, traits=traits_of(tree))
        return name

    def _compute_first(self, query: Query) -> None:
        """Give a subquery a step of its own. Inner ones go first, so that none that gives keys is evaluated twice."""
        if query in self._computed:
            return
        dependencies = self._analysis.dependencies
        for cte in dependencies.all_ctes(query):
            self._compute_first(cte)
        for inner in reversed(list(queries(query))[1:]):
            if inner in self._providers:
                self._compute_first(inner)
        tree = self._writer.query(query)
        assert isinstance(tree, QueryNode)
        named = [replace(dependencies.definitions[it], query=self._writer.query(it)) for it in dependencies.ctes(query)]
        self._computed[query] = self._compute(replace(tree, ctes=[*named, *tree.ctes]))

    def _key_step(self, transfer: KeyTransfer) -> str:
        for query in (query for each in transfer.members for query in each.queries):
            self._compute_first(query)
        trees = [
            self._writer.keys(each.provider, each.keys, [it.condition.tree for it in each.filters if it.condition])
            for each in transfer.members
        ]
        if len(trees) > 1:
            return self._compute(SetOperationNode("UNION", trees, False), gives_keys=True)
        provider, (key, *rest), column = transfer.provider, transfer.keys, None
        if isinstance(provider, Part) and isinstance(key, Use) and not (rest or transfer.filters):
            column = self._deliveries[provider].names[provider.columns[key]]
        return self._compute(trees[0], gives_keys=True, column=column)

    def _key_filter(self, entry: ScheduledPart, reduction: Reduction) -> KeyFilter:
        step = self._key_step(reduction.transfer)
        costs = self._scheduler.costs(entry.part.source)
        stats = self._scheduler.table_stats[reduction.alias]
        rows_per_key = stats.rows * reduction.selectivity / min(reduction.keys, reduction.transfer.domain)
        per_key = stats.look_up_weight(reduction.columns) * costs.lookup * (1 + rows_per_key)
        look_ups = 2 * stats.rows * costs.scan / per_key if per_key else 0
        estimator = self._scheduler.estimator(entry.part)
        unfiltered = estimator.estimate(tuple(each for each in entry.reductions if each is not reduction))
        saving = costs.seconds(unfiltered.work._replace(statements=0, scanned=0))
        transfer = reduction.transfer
        keeps_null = any(map(self._analysis.may_want_null, transfer.targets))
        selectivity = min(reduction.keys / transfer.domain, 1)
        return KeyFilter(step, transfer.targets, transfer.domain, selectivity, look_ups, saving, costs.byte, keeps_null)


def _rows_read(fetch: Fetch) -> Hashable:
    """Equal for fetches that differ only in aliases, columns and key filters."""
    query = renamed(fetch.query, by_place(fetch.query))
    return fetch.source, replace(query, outputs=(), where=()), frozenset(query.where)


def _shared(earlier: Fetch, later: Fetch, gives_keys: bool) -> tuple[Fetch, dict[str, str]] | None:
    """The earlier fetch with the later one's columns too, and their names there, if its key filters allow that."""
    alias_of = as_in(later.query, earlier.query)
    query = renamed(later.query, alias_of)
    ours = {(it.step, it.keeps_null, *(moved(ref, alias_of) for ref in it.targets)) for it in later.keys}
    theirs = {(it.step, it.keeps_null, *it.targets) for it in earlier.keys}
    known = {output.value: output.name for output in earlier.query.outputs}
    more = [output for output in query.outputs if output.value not in known]
    # Key filters are optional, so a fetch with fewer of them will do, if it costs nothing more and loses no keys.
    if ours != theirs and (not theirs < ours or more or gives_keys or query.limit is not None):
        return None
    names = distinct_names([*(output.name for output in (*earlier.query.outputs, *more))])[len(earlier.query.outputs) :]
    added = tuple(Output(name, output.value) for name, output in zip(names, more, strict=True))
    known |= {output.value: output.name for output in added}
    widened = replace(earlier, query=replace(earlier.query, outputs=earlier.query.outputs + added))
    return widened, {output.name: known[output.value] for output in query.outputs}
