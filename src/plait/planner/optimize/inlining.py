"""Decides by cost whether a CTE with several readers is computed once, or for each reader as a subquery of its own.

A copy can take its reader's own conditions, keys, joins and aggregates to the source, but it reads the tables again.
"""

import contextlib
import functools
from collections.abc import Callable, Set

from plait import errors
from plait.algebra import types
from plait.planner.analyze.constants import Constants
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.shared_ctes import readers_of
from plait.planner.blocks import Block, Query, deep, queries
from plait.planner.sources import Sources
from plait.planner.steps import Fetch, PhysicalPlan
from plait.sql.nodes import Cte, FunctionCall, RecursiveUnion

_SECONDS_PER_TABLE = 0.05
"""Planning again pays only if the first plan takes this long for each table of the second, ten times its planning."""
_MOST_TABLES = 40
_GAIN = 0.7
"""The copies must fetch in this fraction of the time, since Plait's own work on them is not estimated."""
_COUNTS = frozenset({"count", "count_star", "count_if", "countif", "bool_and", "bool_or"})


def with_ctes_by_cost(
    resolved: Callable[[Set[str]], Query],
    planned: Callable[[Query], PhysicalPlan],
    constants: Constants,
    sources: Sources,
) -> PhysicalPlan:
    """`resolved` gives the query, with the CTEs of these names inlined for each of their readers."""
    shared = planned(query := resolved(frozenset()))
    # Reading tables again could exceed a source's limit.
    is_limited = any(sources.offer(step.source).max_scan_rows for step in shared.steps if isinstance(step, Fetch))
    if is_limited or not _is_worth_trying(shared, 1):
        return shared
    nodes, lowering = list(deep(query)), Lowering(constants)
    copied = {
        body for body, readers in readers_of(nodes).items() if len(readers) > 1 and _is_repeatable(body, lowering)
    }
    with contextlib.suppress(RecursionError, errors.TooDeep):
        if copied and (tables := _count_tables(query, copied)) <= _MOST_TABLES and _is_worth_trying(shared, tables):
            names = {
                node.name
                for node in nodes
                if isinstance(node, Cte) and isinstance(node.query, Query) and node.query in copied
            }
            inlined = planned(resolved(names))
            return inlined if _is_better(inlined, shared) else shared
    return shared


def _is_worth_trying(shared: PhysicalPlan, tables: int) -> bool:
    return _seconds(shared) > tables * _SECONDS_PER_TABLE


def _is_better(inlined: PhysicalPlan, shared: PhysicalPlan) -> bool:
    return _seconds(inlined) < _seconds(shared) * _GAIN


def _seconds(plan: PhysicalPlan) -> float:
    return sum(step.seconds for step in plan.steps if isinstance(step, Fetch))


def _is_repeatable(body: Query, lowering: Lowering) -> bool:
    """Whether every plan gives the same rows, to the last digit. Only then can the readers each have a copy.

    A LIMIT or a window may choose among ties, and the sum of doubles depends on their order.
    """

    def is_exact(call: FunctionCall) -> bool:
        values = [*map(lowering.value, call.arguments)] if call.name in ("min", "max", "sum") else [None]
        return call.name in _COUNTS or all(value and types.is_key(value.type) for value in values)

    for query in queries(body):
        if query.node.limit or isinstance(query.node, RecursiveUnion):
            return False
        if isinstance(query, Block) and (query.fixed or query.has_windows() or query.distinct_on):
            return False
        if isinstance(query, Block) and (query.is_volatile() or not all(map(is_exact, query.aggregates()))):
            return False
    return True


def _count_tables(root: Query, copied: Set[Query]) -> int:
    """How many tables the query reads once these CTEs are inlined."""

    @functools.cache
    def count(query: Query) -> int:
        inputs = (each for it in queries(query) if isinstance(it, Block) for each in it.group.inputs())
        return sum(count(each.cte) if each.cte in copied else each.table is not None for each in inputs)

    return count(root) - sum(map(count, copied))
