"""Runs a join, an aggregate, a window or a set operation that is too large for one worker on several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from plait.planner.distribute import skew, stages, trees
from plait.planner.distribute.copartitioning import Partitioning, choose_partitioning, of_branches
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.distribute.extraction import extract, over
from plait.planner.distribute.stages import Stages
from plait.planner.distribute.trees import Name
from plait.planner.steps import Exchange
from plait.sql import functions, syntax
from plait.sql.binder import Columns
from plait.sql.names import STEP_PREFIX, rename
from plait.sql.nodes import (
    BaseTable,
    DerivedTable,
    Distinct,
    Lambda,
    Node,
    PositionalRef,
    QueryNode,
    SelectNode,
    SetOperationNode,
    Star,
    WindowCall,
)


def partition(select: SelectNode, draft: Draft, *, is_merging: bool = False) -> None:
    """Splits a SELECT into two stages, if it can, and leaves the upper one in its place.

    `is_merging` says that the SELECT is an upper stage already.
    """
    read = draft.read_by(select)
    if (draft.fits(read) and not is_merging) or not _is_understood(select) or (names := draft.bound(select)) is None:
        return
    size, workers = draft.size(read), draft.workers_for(read)
    keys, joins = _keys(select), len(draft.read_by([select.from_table, select.where])) > 1
    if not (joins or keys or (select.grouping_sets and not is_merging)) or not _settle_subqueries(select, draft):
        return
    read = draft.read_by(select)
    if (partitioning := choose_partitioning(select, keys, draft, len(workers))) is None:
        return
    partitioned_size = draft.size(table.name for table, _ in partitioning.tables)
    if 2 * partitioned_size < draft.size(read) or (is_merging and not partitioning.keeps_groups):
        return
    name = draft.new_name()
    for way in _ways(select, names, name, partitioning, joins):
        if not survives_arrow(columns := draft.bound(way.lower)) or (upper := way.upper(columns or ())) is None:
            continue
        if _types(draft.bound(upper, {name: columns or ()})) == _types(names):
            _add(name, way.lower, partitioning, workers, size * way.selectivity, draft)
            syntax.overwrite(select, upper)
            if not (way.is_final or is_merging):
                partition(select, draft, is_merging=True)
            return


def partition_branches(operation: SetOperationNode, draft: Draft) -> None:
    """Runs a set operation on rows that are partitioned by their values, so that equal rows meet at one worker."""
    read, names = draft.read_by(operation), draft.bound(operation)
    is_plain = operation.operator != "UNION BY NAME" and type(operation) is SetOperationNode and not operation.ctes
    is_numbered = operation.orders_by_all or all(syntax.integer_value(key.expression) for key in operation.order_by)
    if draft.fits(read) or not (is_plain and is_numbered and names and survives_arrow(names)):
        return
    if operation.operator == "UNION" and operation.is_all:
        return
    if not all(trees.scan(each) or extract(each, draft) for each in operation.branches):
        return
    if (partitioning := of_branches(operation.branches, names, draft)) is not None:
        name, numbered = draft.new_name(), [f"c{at}" for at in range(len(names))]
        lower = SelectNode([Star()], DerivedTable(replace(operation, modifiers=[]), alias="t", column_aliases=numbered))
        _add(name, lower, partitioning, draft.workers_for(read), draft.size(read), draft)
        syntax.overwrite(operation, replace(over(name, names), modifiers=operation.modifiers))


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
    """The plain columns that have a single value in each group, window partition, or row that DISTINCT keeps."""
    lists = [each.partition_by for each in syntax.own_nodes(select.results()) if isinstance(each, WindowCall)]
    if functions.is_aggregated(select):
        # An empty grouping set makes a row on every worker, and has no key in common with the others.
        lists += [[trees.meaning(select, select.group_by[at]) for at in each] for each in select.grouping_sets or [[]]]
    first, *others = lists or [select.select_list if select.distinct == Distinct() else []]
    return [name for key in first if (name := trees.name_of(key)) and all(key in each for each in others)]


def _settle_subqueries(query: Node, draft: Draft) -> bool:
    """Moves each subquery whose result could vary into a step of its own, so that all workers see the same rows."""
    for each in trees.subqueries(query):
        if trees.is_row_wise(each):
            continue
        if not (_settle_subqueries(each, draft) if draft.bound(each) is None else extract(each, draft)):
            return False
    return True


def _add(step: str, lower: Node, partitioning: Partitioning, workers: Sequence[str], size: float, draft: Draft) -> None:
    """Adds a lower stage, which reads exchanges. An input that it reads both partitioned and whole gets two names."""
    steps, hashed = {it.name for it, _ in partitioning.tables}, {id(it): by for it, by in partitioning.tables}
    exchanges: dict[Exchange, Exchange] = {}

    def exchange(table: BaseTable) -> Exchange:
        is_spread = partitioning.may_spread and table is partitioning.tables[0][0]
        key = Exchange("", table.name, hashed.get(id(table)), "spread" if is_spread else "hash")
        namesakes = sum(each.step == table.name for each in exchanges)
        name = f"{table.name}_for_{step.removeprefix(STEP_PREFIX)}{f'_{namesakes + 1}' if namesakes else ''}"
        return exchanges.setdefault(key, replace(key, name=name))

    def shared(node: Node) -> Node | None:
        if not isinstance(node, BaseTable) or node.name not in steps:
            return None
        own, driver = exchange(node), exchange(partitioning.tables[0][0])
        rename(copy := replace(node), own.name)
        if driver.how != "spread" or own is driver or own.columns is None:
            return copy
        query, frequent = skew.with_frequent_rows(own, driver, workers, draft)
        exchanges[frequent] = frequent
        return DerivedTable(query, alias=copy.alias)

    columns, query = draft.bound(lower), syntax.rebuild(lower, shared)
    draft.add(draft.compute(step, query, list(exchanges.values())), workers, size, columns)
