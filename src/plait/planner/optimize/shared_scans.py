"""Merges fetches that aggregate the same tables under different conditions, so that the source reads them once.

Each fetch's own conditions move into its aggregates: `sum(x)` becomes `sum(CASE WHEN c THEN x END)`. These aggregates
skip NULL, so each sees just the rows that it saw before. With GROUP BY, a fetch would also get the groups that only
other fetches have rows in. It therefore counts its rows in each group, and ignores the groups that have none.

Where no row can meet the conditions of two fetches, the source may instead group by the number of the fetch whose
conditions a row meets. Each such *bucket* holds just the rows of one fetch.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from plait.algebra import regions, types
from plait.algebra.costs import Work
from plait.algebra.functions import PREDICATES
from plait.algebra.queries import (
    COUNT_ROWS,
    Call,
    Expr,
    Literal,
    Output,
    Ref,
    Select,
    aliases,
    combine,
    conjuncts,
    walk,
)
from plait.fragments.tables import FRAGMENTED
from plait.planner.optimize.aliases import as_in, by_place, is_flat, renamed
from plait.planner.optimize.estimator import Estimator
from plait.planner.optimize.schedule import Schedule, ScheduledPart, Scheduler
from plait.planner.optimize.statistics import TableStats
from plait.planner.pushdown.parts import Part
from plait.planner.scan_limit import index_searches

_SKIPPING_NULL = frozenset({"count", "count_distinct", "sum", "min", "max", "bool_and", "bool_or"})
_SELECTIVE = 0.1
"""A source is expected to use an index that finds less than this fraction of a table."""
_TEST = 0.25
"""The cost of one comparison, relative to that of scanning a row."""
_MOST_OUTPUTS = 50


@dataclass(frozen=True)
class Reader:
    """Where a part finds its rows in a shared fetch."""

    names: dict[str, str]
    """The shared fetch's names for the part's outputs."""
    test: tuple[str, str] | None
    """An output, and the comparison that it passes in just the part's rows. None if all rows are the part's."""


@dataclass(frozen=True)
class SharedScan:
    first: Part
    """The part whose aliases and key filters the scan has."""
    query: Select
    rows: float
    work: Work
    seconds: float
    readers: dict[Part, Reader]


@dataclass(frozen=True)
class _Member:
    """A part, under the aliases of the first one that it might be merged with."""

    entry: ScheduledPart
    query: Select
    conditions: tuple[Expr, ...]
    stats: dict[str, TableStats]


def candidates(schedule: Schedule, scheduler: Scheduler) -> list[list[ScheduledPart]]:
    """The sets of aggregating parts that read the same rows, but for conditions that no selective index serves.

    A part that others wait for is left out, since merging would delay its keys.
    """
    grouped = [entry for entry in schedule.entries.values() if entry.part.query.group is not None]
    if len(grouped) < 2:
        return []
    awaited = {part for entry in schedule.entries.values() for it in entry.reductions for part in it.transfer.waits}
    found: dict[Hashable, list[ScheduledPart]] = defaultdict(list)
    for entry in grouped:
        if entry.part not in awaited and _can_share(entry.part):
            found[entry.part.source, _rows_read(entry.part.query, scheduler)].append(entry)
    return [entries for entries in found.values() if len(entries) > 1]


def shared_scans(
    entries: Sequence[ScheduledPart], keys_of: Callable[[ScheduledPart], Hashable], scheduler: Scheduler
) -> Iterator[SharedScan]:
    """Merges one set of `candidates` where that is estimated to be quicker. A part that stays alone is left out.

    `keys_of` is equal for two parts if they have the same key filters.
    """
    by_keys: dict[Hashable, list[ScheduledPart]] = defaultdict(list)
    for entry in entries:
        by_keys[keys_of(entry)].append(entry)
    for alike in by_keys.values():
        same: dict[frozenset[Expr], list[_Member]] = defaultdict(list)
        for member in (_member(entry, alike[0].part.query, scheduler) for entry in alike):
            same[frozenset(member.conditions)].append(member)
        if len(same) > 1:
            scans, dialect = (
                _Merger(alike[0], scheduler).cheapest([*same.values()]),
                scheduler.dialect(alike[0].part.source),
            )
            yield from (scan for scan in scans if len(scan.readers) > 1 and dialect.can_answer(scan.query))


def saving(schedule: Schedule, scheduler: Scheduler) -> float:
    """The seconds that shared scans would take off a schedule. Key filters that look alike are taken to be the same."""

    def keys_of(entry: ScheduledPart) -> Hashable:
        return frozenset((each.columns, round(each.keys)) for each in entry.reductions)

    scans = (scan for entries in candidates(schedule, scheduler) for scan in shared_scans(entries, keys_of, scheduler))
    return sum(max(sum(schedule.entries[part].seconds for part in it.readers) - it.seconds, 0) for it in scans)


def _can_share(part: Part) -> bool:
    query = part.query
    computed = (output.value for output in query.outputs if output.value not in (query.group or ()))
    return (
        part.source != FRAGMENTED
        and is_flat(query)
        and not query.having
        and query.limit is None
        and all(isinstance(each, Call) and each.op in _SKIPPING_NULL for each in computed)
    )


def _rows_read(query: Select, scheduler: Scheduler) -> Hashable:
    """The tables, the grouping, and the conditions that decide how the source reads and joins the tables."""
    kept: list[Expr] = [each for condition in query.where for each in conjuncts(condition) if len(aliases(each)) > 1]
    for scan in query.scans():
        if _is_searched(scheduler.table_stats[scan.alias]):
            searches = index_searches(query.where, scan.alias)
            kept += [each for index in scan.table.indexes for each in searches.get(index[0], ())]
    read = renamed(replace(query, outputs=(), where=tuple(kept)), by_place(query))
    return replace(read, where=()), frozenset(read.where)


def _is_searched(stats: TableStats) -> bool:
    return stats.found is not None and stats.found < stats.rows * _SELECTIVE


def _member(entry: ScheduledPart, first: Select, scheduler: Scheduler) -> _Member:
    alias_of = as_in(entry.part.query, first)
    query = renamed(entry.part.query, alias_of)
    conditions = dict.fromkeys(each for condition in query.where for each in conjuncts(condition))
    stats = {theirs: scheduler.table_stats[ours] for ours, theirs in alias_of.items()}
    return _Member(entry, query, tuple(conditions), stats)


class _Merger:
    def __init__(self, first: ScheduledPart, scheduler: Scheduler) -> None:
        self._first, self._reductions = first.part, first.reductions
        self._costs, self._dialect = scheduler.costs(first.part.source), scheduler.dialect(first.part.source)

    def cheapest(self, sets: list[list[_Member]]) -> list[SharedScan]:
        """Each of the sets has members with equal conditions."""
        members, apart = [it for each in sets for it in each], [*map(self._merged, sets)]
        together = self._merged(members)
        scans = [together] if _is_better(together, *apart) else list(self._greedily(sets, apart))
        in_buckets = self._in_buckets(members, sum(scan.seconds for scan in scans))
        return [in_buckets] if in_buckets else scans

    def _greedily(self, sets: list[list[_Member]], apart: list[SharedScan]) -> Iterator[SharedScan]:
        """Adds each set to the scan before it, or begins a new scan with it."""
        members, scan = sets[0], apart[0]
        for more, alone in zip(sets[1:], apart[1:], strict=True):
            if _is_better(both := self._merged(members + more), scan, alone):
                members, scan = members + more, both
            else:
                yield scan
                members, scan = more, alone
        yield scan

    def _merged(self, members: Sequence[_Member]) -> SharedScan:
        """Each aggregate tests its conditions on all rows."""
        owns, names = _own_conditions(members), dict[Expr, str]()
        readers = {it.entry.part: _reader(it.query, own, names) for it, own in zip(members, owns, strict=True)}
        group = self._first.query.group or ()
        tests = {(out.value, own) for it, own in zip(members, owns, strict=True) for out in it.query.outputs}
        comparisons = sum(_comparisons(own) for value, own in tests if value not in group)
        return self._scan(members, readers, names, group, Work(scanned=comparisons * _TEST))

    def _in_buckets(self, members: Sequence[_Member], most_seconds: float) -> SharedScan | None:
        """Each row is tested once. None unless that is sound, and takes less than `most_seconds`."""
        owns, group = _own_conditions(members), self._first.query.group or ()
        numbers = {own: number for number, own in enumerate(dict.fromkeys(owns), 1)}
        aggregates = (out.value for it in members for out in it.query.outputs if out.value not in group)
        # A bucket gets the aggregates of the other buckets too, so computing their arguments must not fail.
        is_plain = all(isinstance(each, Call) and all(type(arg) is Ref for arg in each.args) for each in aggregates)
        tested = {alias for own in numbers for each in own for alias in aliases(each)}
        if not is_plain or not all(numbers) or len(tested) != 1 or len(numbers) > _MOST_OUTPUTS:
            return None
        arms = (it for own, n in numbers.items() for it in (combine("and", list(own)), Literal(str(n), types.INTEGER)))
        bucket = Call("case", (*arms, Literal(None, types.INTEGER)), types.INTEGER)
        names: dict[Expr, str] = {bucket: "bucket"}
        readers = {
            it.entry.part: Reader(_reader(it.query, (), names).names, ("bucket", f"= {numbers[own]}"))
            for it, own in zip(members, owns, strict=True)
        }
        per_row = Work(scanned=sum(map(_comparisons, numbers)) / 2 * _TEST, aggregated=1)
        scan = self._scan(members, readers, names, (*group, bucket), per_row)
        # Comparing the conditions ties the plan to their values, so it comes last.
        is_quicker = scan.seconds < most_seconds
        return scan if is_quicker and not any(regions.overlapping([*map(regions.region_of, numbers)])) else None

    def _scan(
        self,
        members: Sequence[_Member],
        readers: dict[Part, Reader],
        names: dict[Expr, str],
        group: tuple[Expr, ...],
        per_row: Work,
    ) -> SharedScan:
        """`per_row` is the work of telling the members' rows apart. Their aggregates cost what they did before."""
        owns = _own_conditions(members)
        stats, where = dict(members[0].stats), [each for each in members[0].conditions if each not in owns[0]]
        for alias in stats:
            branches = dict.fromkeys(tuple(each for each in own if aliases(each) == {alias}) for own in owns)
            if len(branches) > 1:
                stats[alias], either = self._under_any(alias, members, list(branches))
                where += either
        bare = replace(self._first.query, outputs=(), where=tuple(where), group=None)
        estimator = Estimator(bare, stats, self._costs, self._dialect)
        read = estimator.estimate(self._reductions)
        rows = estimator.combinations(read, group) if group else 1
        widest = max(members, key=lambda it: len(it.query.outputs)).entry
        values = rows * len(names) / (widest.estimate.rows * max(len(widest.part.query.outputs), 1))
        work = per_row * read.rows + read.work._replace(
            aggregated=sum(it.entry.estimate.work.aggregated for it in members),
            returned=widest.estimate.work.returned * values,
            bytes=widest.estimate.work.bytes * values,
        )
        query = replace(bare, outputs=tuple(Output(name, value) for value, name in names.items()), group=group)
        return SharedScan(self._first, query, rows, work, self._costs.seconds(work), readers)

    def _under_any(
        self, alias: str, members: Sequence[_Member], branches: list[tuple[Expr, ...]]
    ) -> tuple[TableStats, list[Expr]]:
        """A table's statistics if any of the branches may hold, and that condition, unless it drops too little."""
        first = members[0].stats[alias]
        found = first.found if _is_searched(first) else None
        most = found or first.rows
        kept = min(sum({it.conditions: it.stats[alias].kept for it in members}.values()), most)
        stats = replace(first, found=found, listed=first.listed if found else {})
        if not all(branches) or (kept > most / 2 and self._first.query.group == () and len(members[0].stats) == 1):
            return replace(stats, kept=most), []
        either = combine("or", [combine("and", list(branch)) for branch in branches])
        return replace(stats, kept=kept, tested=max(first.tested, len(branches))), [either]


def _is_better(merged: SharedScan, *apart: SharedScan) -> bool:
    return len(merged.query.outputs) <= _MOST_OUTPUTS and merged.seconds < sum(scan.seconds for scan in apart)


def _own_conditions(members: Sequence[_Member]) -> list[tuple[Expr, ...]]:
    """For each member, those of its conditions that some other member lacks."""
    common = set(members[0].conditions).intersection(*(it.conditions for it in members))
    return [tuple(each for each in member.conditions if each not in common) for member in members]


def _reader(query: Select, own: Sequence[Expr], names: dict[Expr, str]) -> Reader:
    """Adds the query's outputs to `names`, each aggregate with the query's `own` conditions inside it."""

    def name(value: Expr) -> str:
        if own and value not in (query.group or ()):
            assert isinstance(value, Call)
            (argument,) = value.args or (Literal("1", types.INTEGER),)
            chosen = Call("case", (combine("and", list(own)), argument, Literal(None, argument.type)), argument.type)
            value = replace(value, args=(chosen,))
        stem = value.column.name if isinstance(value, Ref) else value.op if isinstance(value, Call) else ""
        return names.setdefault(value, f"{stem if stem[:1].isalpha() else 'value'}_{len(names) + 1}")

    given = {output.name: name(output.value) for output in query.outputs}
    return Reader(given, (name(COUNT_ROWS), "> 0") if own and query.group else None)


def _comparisons(conditions: Sequence[Expr]) -> int:
    """About how many comparisons decide the conditions for one row. Most rows fail one of the first two."""
    calls = (node for node in walk(*conditions) if isinstance(node, Call))
    return min(sum(call.op in PREDICATES and call.op not in ("and", "or", "not") for call in calls), 2)
