"""Estimates how many of a part's first rows it takes to fill the result of its block."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from plait.algebra.queries import Call, Select
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Input, blocks
from plait.planner.index_order import walked_column
from plait.planner.optimize.estimator import Estimator
from plait.planner.optimize.statistics import TableStats, guessed_selectivity, table_stats
from plait.planner.optimize.transfers import Reduction
from plait.planner.pushdown.parts import Divider, Part
from plait.planner.pushdown.speculation import Speculation
from plait.planner.sources import Sources
from plait.sql.nodes import Comparison

_MARGIN, _SPARE_ROWS = 3, 20
"""A limit is this many times what is expected to do, and this many rows more. A further attempt costs far more."""
_SCANNED_PER_SPARE_ROW = 1000
"""Where each attempt must read all rows, one row in so many is sent anyway."""
_LEAST_SAVING, _LEAST_FACTOR = 2000, 4
"""A limit must save this many rows to pay for its check, and cut the rows by this factor to be worth the risk."""
_GROWTH, _MOST_SHORTFALLS = 30, 2
"""The limits grow by this factor after each attempt that fell short. After more such attempts there are none."""
_RECHECKED, _UNKNOWN = 0.5, 0.05
"""The guessed selectivity of a condition by which the source has narrowed the rows, and of one that is not lowered."""


class SpeculativeLimits:
    def __init__(self, divider: Divider, sources: Sources, shortfalls: int) -> None:
        """`shortfalls` counts the earlier attempts at this query in which too few rows survived."""
        self._divider, self._sources, self._shortfalls = divider, sources, shortfalls

    @functools.cached_property
    def table_stats(self) -> dict[str, TableStats]:
        return table_stats(self._divider, self._sources)

    def limits(self, speculation: Speculation, query: Select, local: Sequence[Predicate]) -> tuple[int, int] | None:
        part = speculation.part
        dialect = self._sources.offer(part.source).dialect
        stops_early = query.group is None and (not query.order or walked_column(query, dialect) is not None)
        sizes = [scan.table.rows for scan in query.scans()]
        is_small = all(rows is not None and rows < _LEAST_SAVING for rows in sizes)
        if is_small or self._shortfalls > (_MOST_SHORTFALLS if stops_early else 0):
            return None
        estimator = Estimator(query, self.table_stats, self._sources.costs(part.source), dialect)
        whole = estimator.estimate()
        tied = whole.rows / estimator.combinations(whole, [key.value for key in query.order])
        # Rows that tie may all become one row of the result.
        is_merged = part.block.is_aggregated() or part.block.is_distinct
        needed = speculation.wanted * (tied if is_merged else 1) / self._own_survival(part, local)
        spare = _SPARE_ROWS + (_MARGIN * tied if speculation.needs_ties else 0)
        spare += 0 if stops_early else whole.work.read / _SCANNED_PER_SPARE_ROW
        limit, least = (
            (_MARGIN * needed / matching + spare) * _GROWTH**self._shortfalls
            for matching in (self._matching(part, local), 1)
        )
        if whole.rows < max(limit * _LEAST_FACTOR, limit + _LEAST_SAVING):
            return None
        return math.ceil(limit), math.ceil(least)

    def _own_survival(self, part: Part, local: Sequence[Predicate]) -> float:
        """The fraction of rows that pass the conditions which Plait checks, apart from the equalities of joins."""
        fraction = _UNKNOWN if part.block.node.having is not None else 1.0
        for predicate in (each for each in local if each in self._divider.analysis.predicates[part.block.group]):
            if predicate.subqueries:
                inner = (it for query in predicate.subqueries for each in blocks(query) for it in each.group.inputs())
                fraction *= _RECHECKED * self._kept(inner)
            elif _is_equijoin(predicate):
                continue
            elif predicate.inputs <= set(part.inputs()) and self._divider.push(predicate, part.source).sent:
                fraction *= _RECHECKED
            else:
                fraction *= guessed_selectivity(predicate.expr) if isinstance(predicate.expr, Call) else _UNKNOWN
        return max(fraction, 1e-9)

    def _matching(self, part: Part, local: Sequence[Predicate]) -> float:
        """The fraction of rows that have a partner in each table that must give one."""
        root, own = part.block.group, set(part.inputs())
        required = [
            *root.own_inputs(),
            *(it for each in root.subgroups() if each.kind == "SEMI" for it in each.inputs()),
        ]
        others = [each for each in required if each not in own]
        inner = (it for each in others if each.query for block in blocks(each.query) for it in block.group.inputs())
        fraction = self._kept([*others, *inner])
        for predicate in (each for each in local if _is_equijoin(each) and len(each.uses) == 2):
            ours, theirs = sorted(predicate.uses, key=lambda use: use.input not in own)
            if ours.input in own and theirs.input in others and ours.input.table and theirs.input.table:
                stats = self.table_stats[theirs.input.name]
                values = stats.distinct.get(theirs.input.table.columns[theirs.index].name, stats.rows)
                sought = self.table_stats[ours.input.name].distinct.get(ours.input.table.columns[ours.index].name, 1)
                fraction *= min(values / sought, 1)
        return max(fraction, 1e-9)

    def _kept(self, inputs: Iterable[Input]) -> float:
        return math.prod(stats.kept / stats.rows for each in inputs if (stats := self.table_stats.get(each.name)))


def after_key_filters(speculation: Speculation, reductions: Sequence[Reduction], rows: float) -> Select:
    """The part's query, once it is known which key filters it gets, and how many rows it then gives.

    Its limit allows for rows without a partner, which those filters remove at the source. They may leave so few that
    the limit does not pay for its check.
    """
    query = speculation.part.query
    assert query.limit is not None
    limit = max(round(query.limit * math.prod(each.selectivity for each in reductions)), speculation.least)
    return speculation.sure_query if rows < min(query.limit, limit + _LEAST_SAVING) else replace(query, limit=limit)


def _is_equijoin(predicate: Predicate) -> bool:
    tree = predicate.condition and predicate.condition.tree
    return len(predicate.inputs) > 1 and isinstance(tree, Comparison) and tree.operator == "="
