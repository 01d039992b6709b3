"""Runs a join or an aggregate that is too large for one worker on several."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plait.planner.distribute import stages, trees
from plait.planner.distribute.copartitioning import Partitioning, choose_partitioning
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.distribute.extraction import extract
from plait.planner.distribute.stages import Stages
from plait.planner.distribute.trees import Name
from plait.planner.steps import CLIENT, Exchange
from plait.sql import functions, syntax
from plait.sql.binder import Columns
from plait.sql.names import STEP_PREFIX, rename
from plait.sql.nodes import BaseTable, DerivedTable, Distinct, Lambda, Node, PositionalRef, QueryNode, SelectNode, Star

_MEMORY_FRACTION = 1 / 3
"""The fraction of a worker's memory that fetched rows may take before they spill."""


def fits(steps: Sequence[str], draft: Draft) -> bool:
    """Whether the place that holds most of their rows should take them all.

    The client always should: it spills sooner than it could send its rows through the scheduler.
    """
    home = draft.home(steps)
    return home == CLIENT or len(draft.workers) < 2 or draft.size(steps) <= draft.workers[home] * _MEMORY_FRACTION


def partition(select: SelectNode, draft: Draft, *, is_merging: bool = False) -> None:
    """Splits a SELECT into two stages, if it can, and leaves the upper one in its place.

    `is_merging` says that the SELECT is an upper stage already.
    """
    read = draft.read_by(select)
    if (fits(read, draft) and not is_merging) or not _is_understood(select) or (names := draft.bound(select)) is None:
        return
    size, room = draft.size(read), min(draft.workers.values()) * _MEMORY_FRACTION
    keys, joins = _keys(select), len(draft.read_by([select.from_table, select.where])) > 1
    if not (joins or keys or (select.grouping_sets and not is_merging)) or not _settle_subqueries(select, draft):
        return
    read = draft.read_by(select)
    held, count = draft.held(read), min(max(math.ceil(size / room), 2), len(draft.workers))
    workers = sorted(sorted(draft.workers, key=lambda name: (-held[name], name))[:count])
    if (partitioning := choose_partitioning(select, keys, draft, room, count)) is None:
        return
    partitioned_size = draft.size(table.name for table, _ in partitioning.tables)
    if 2 * partitioned_size < draft.size(read) or (is_merging and not partitioning.keeps_groups):
        return
    name = draft.new_name()
    for way in _ways(select, names, name, partitioning, joins):
        if not survives_arrow(columns := draft.bound(way.lower)) or (upper := way.upper(columns or ())) is None:
            continue
        if _types(draft.bound(upper, {name: columns or ()})) == _types(names):
            draft.add(
                draft.compute(name, *_with_exchanges(way.lower, name, partitioning)),
                workers,
                size * way.selectivity,
                columns,
            )
            syntax.overwrite(select, upper)
            if not (way.is_final or is_merging):
                partition(select, draft, is_merging=True)
            return


def _types(columns: Columns | None) -> list[str]:
    return [type_ for _, type_ in columns or ()]


def _ways(select: SelectNode, names: Columns, step: str, partitioning: Partitioning, joins: bool) -> Iterator[Stages]:
    if way := stages.finished(select, names, step, keeps_groups=partitioning.keeps_groups):
        yield way
    if (computed := stages.computed_keys(select)) and (way := stages.partly_aggregated(select, names, step, computed)):
        yield way
    if way := stages.partly_aggregated(select, names, step):
        yield way
    if joins:
        yield stages.joined(select, names, step)


def _is_understood(select: SelectNode) -> bool:
    if select.ctes or select.groups_by_all:
        return False
    for node in syntax.own_nodes(syntax.children(select)):
        if isinstance(node, Star | PositionalRef) or len(trees.name_of(node) or "..") != 2:
            return False
        # The outer query might rely on the order of the derived table's rows, which partitioning would lose.
        if isinstance(node, DerivedTable) and _is_only_ordered(node.query):
            return False
    return all(not isinstance(node, Lambda) for node in syntax.walk(select.results()))


def _is_only_ordered(query: Node) -> bool:
    return isinstance(query, QueryNode) and bool(query.order_by) and query.limit is None


def _keys(select: SelectNode) -> list[Name]:
    """The plain columns that have a single value in each group, or in each row that DISTINCT keeps."""
    if functions.is_aggregated(select):
        sets = [set(each) for each in select.grouping_sets]
        # An empty grouping set makes a row on every worker, and has no key in common with the others.
        common = sorted(set.intersection(*sets)) if sets else []
        keys = [trees.meaning(select, select.group_by[place]) for place in common]
    else:
        keys = select.select_list if select.distinct == Distinct() else []
    return [name for key in keys if (name := trees.name_of(key))]


def _settle_subqueries(query: Node, draft: Draft) -> bool:
    """Moves each subquery whose result could vary into a step of its own, so that all workers see the same rows."""
    for each in trees.subqueries(query):
        if trees.is_row_wise(each):
            continue
        if not (_settle_subqueries(each, draft) if draft.bound(each) is None else extract(each, draft)):
            return False
    return True


def _with_exchanges(lower: Node, step: str, partitioning: Partitioning) -> tuple[Node, list[Exchange]]:
    """Makes the lower stage read exchanges. An input that it reads both partitioned and whole gets two names."""
    steps = {table.name for table, _ in partitioning.tables}
    columns = {id(table): hashed for table, hashed in partitioning.tables}
    exchanges: dict[tuple[str, tuple[str, ...] | None], Exchange] = {}

    def shared(node: Node) -> Node | None:
        if not isinstance(node, BaseTable) or node.name not in steps:
            return None
        key, copy = (node.name, columns.get(id(node))), replace(node)
        namesakes = sum(name == key[0] for name, _ in exchanges)
        name = f"{key[0]}_for_{step.removeprefix(STEP_PREFIX)}{f'_{namesakes + 1}' if namesakes else ''}"
        rename(copy, exchanges.setdefault(key, Exchange(name, *key)).name)
        return copy

    return syntax.rebuild(lower, shared), list(exchanges.values())
