"""Sends only the first rows of each partition, where a block keeps no others.

Such a block has `row_number() OVER (...) <= n`, the same with `rank` or `dense_rank`, or DISTINCT ON. Plait computes
the window again, so the source may send more rows than are needed. The source partitions its rows by every column that
decides a row's partition, its partners, or a condition that Plait checks. A row that is behind n others there is then
behind them in each partition that it reaches.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.queries import Expr, Literal, Ranking, Ref, SortKey
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import lowered_keys
from plait.planner.blocks import Block, Use, uses
from plait.planner.pushdown.computed import can_sort_early
from plait.planner.pushdown.outputs import anchor, largest_first
from plait.planner.pushdown.parts import Choice, Choose, Divider, Part
from plait.sql import syntax
from plait.sql.nodes import Between, Comparison, Node, Operator, OrderKey, WindowCall

_RANKS = frozenset({"row_number", "rank", "dense_rank"})
_MOST_ROWS = 2**31


@dataclass(frozen=True)
class FirstRows:
    """The rows of each partition that a block keeps at most."""

    function: str
    partition: list[Node]
    order: list[OrderKey]
    limit: int


def first_rows(block: Block, analysis: Analysis) -> FirstRows | None:
    """All the block's windows must rank alike. Any other window would see the rows that are dropped."""
    windows = block.windows()
    if not (windows or block.distinct_on) or block.fixed or block.is_aggregated() or block.is_volatile():
        return None
    if not windows:
        return FirstRows("row_number", block.distinct_on, block.node.order_by, 1)
    clauses = windows[0].partition_by, windows[0].window_order
    if not all(_is_rank(each) and (each.partition_by, each.window_order) == clauses for each in windows):
        return None
    found = [_bound(each, lambda tree: tree, analysis.lowering) for each in syntax.conjuncts(block.node.qualify)]

    def item(tree: Node) -> Node | None:
        return block.items[tree.index].tree if isinstance(tree, Use) and tree.input.query is block else None

    # The conditions of the query around the block count as well, unless the block picks rows after it has ranked them.
    for input_, group in () if block.node.limit or block.distinct_on else analysis.group_of.items():
        if input_.query is block and group.kind != "OPAQUE":
            found += [_bound(each.tree, item, analysis.lowering) for each in group.conditions]
    if not (bounds := [each for each in found if each]):
        return None
    limit, function = min(bounds)
    return FirstRows(function, *clauses, limit)


def rank_one(
    first: FirstRows, parts: Sequence[Part], local: Sequence[Predicate], divider: Divider, choose: Choose
) -> None:
    """Gives a ranking to the part that holds the first sort key, if that is possible and chosen."""
    trees = (parts[0].block.meaning(key.expression) for key in first.order)
    sorted_by = [use.input for tree in trees if tree not in first.partition for use in uses(tree)]
    holders = (part for input_ in sorted_by for part in parts if input_ in part.inputs())
    part = next(holders, None) or largest_first(parts)[0]
    offer, root = divider.offer(part.source), part.block.group
    is_joined = part.group is root or (part.group.kind == "LEFT" and part.group in root.members)
    if not is_joined or part.query.group is not None or part.query.limit is not None or "aggregate" in offer.forbid:
        return
    if (ranking := _ranking(first, part, local, divider)) is None or _has_one_row_each(part, ranking):
        return
    if offer.dialect.can_answer(query := replace(part.query, ranking=ranking)) and choose(Choice("rank", anchor(part))):
        part.query = query


def _ranking(first: FirstRows, part: Part, local: Sequence[Predicate], divider: Divider) -> Ranking | None:
    lowering, dialect, own = divider.analysis.lowering, divider.offer(part.source).dialect, set(part.inputs())
    partition: list[Expr] = []
    deciding = [use for predicate in local for use in predicate.uses]
    for tree in first.partition:
        if (value := lowering.value(tree)) and can_sort_early(value, part, dialect):
            partition.append(value)
        else:
            deciding += uses(tree)
    for use in (each for each in deciding if each.input in own):
        # An expression could tell apart two values that are equal, such as 0 and -0.
        if not (ref := lowering.ref(use.input, use.index)) or not types.is_key(ref.type):
            return None
        partition.append(ref)
    function, order = first.function, list[SortKey]()
    for written in first.order:
        tree = part.block.meaning(written.expression)
        if tree in first.partition or own.isdisjoint(use.input for use in uses(tree)):
            continue
        key = next(iter(lowered_keys(part.block, [written], lowering)), None)
        if key is None or not can_sort_early(key.value, part, dialect):
            # Plait breaks the ties by the remaining keys, so it needs all the rows that tie.
            function = "rank" if function == "row_number" else function
            break
        order += [key] if key.value not in partition else []
    if not order and function != "row_number":
        return None
    return Ranking(function, tuple(dict.fromkeys(partition)), tuple(order), first.limit)


def _has_one_row_each(part: Part, ranking: Ranking) -> bool:
    """Whether the partitions are single rows, because their keys hold the primary key of each table."""
    names = {(key.alias, key.column.name) for key in ranking.partition if isinstance(key, Ref)}
    tables = [(each.name, each.table.primary_key if each.table else ()) for each in part.inputs()]
    return all(key and all((alias, name) in names for name in key) for alias, key in tables)


def _is_rank(window: WindowCall) -> bool:
    return window.name in _RANKS and not (window.arguments or window.order_by or window.filter)


def _bound(condition: Node, meaning: Callable[[Node], Node | None], lowering: Lowering) -> tuple[int, str] | None:
    """The greatest rank that meets a condition, and the function that gives the rank."""
    is_strict = isinstance(condition, Comparison) and condition.operator in ("<", ">")
    match condition:
        case Comparison("=" | "<" | "<=", value, limit) if isinstance(meaning(value), WindowCall):
            limits = [limit]
        case Comparison("=" | ">" | ">=", limit, value) | Between(value, _, limit):
            limits = [limit]
        case Operator("IN"):
            value, *limits = condition.flat_operands
        case _:
            return None
    if not isinstance(window := meaning(value), WindowCall):
        return None
    literals = [*map(lowering.value, limits)]
    texts = [it.text or "" if isinstance(it, Literal) and types.is_integer(it.type) else "" for it in literals]
    if not all(map(str.isdigit, texts)) or not 0 < (most := max(map(int, texts)) - is_strict) < _MOST_ROWS:
        return None
    return most, window.name
