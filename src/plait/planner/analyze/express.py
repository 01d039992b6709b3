"""Lowers a whole block, or one side of an outer join, to the algebra. It does not ask which source could run it."""

from collections.abc import Callable, Mapping

from plait.algebra.functions import AGGREGATES
from plait.algebra.queries import (
    Call,
    Derived,
    Expr,
    LeftJoin,
    Literal,
    Output,
    Relation,
    Scan,
    Select,
    Subquery,
    calls,
    outer_refs,
)
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit, sort_keys
from plait.planner.blocks import Block, Input, JoinGroup, Query
from plait.sql import syntax

Predicates = Mapping[JoinGroup, list[Predicate]]
Express = Callable[[Query], Select | None]


def express(block: Block, predicates: Predicates, lowering: Lowering, inner: Express) -> Select | None:
    if block.fixed or block.node.ctes or block.node.qualify or not block.has_one_grouping:
        return None
    if (source := express_group(block.group, predicates, inner)) is None:
        return None
    live = {f"c{place}": item.tree for place, item in enumerate(block.items) if not item.is_dead}
    outputs = _all([lowering.value(tree) for tree in live.values()])
    having = _all([lowering.condition(tree) for tree in syntax.conjuncts(block.node.having)])
    keys = _all([lowering.value(tree) for tree in block.keys])
    if outputs is None or having is None or keys is None:
        return None
    group = tuple(dict.fromkeys(keys)) if block.is_aggregated() else None
    if block.node.distinct:
        if group is not None or not block.is_distinct:
            return None
        group = tuple(dict.fromkeys(outputs))
    limit, order = row_limit(block, lowering), sort_keys(block, lowering)
    if (cut := block.node.limit) is None:
        order = ()
    if order is None or (cut is not None and (limit is None or cut.offset is not None)):
        return None
    if group is not None:
        results = [*(each for each in (*outputs, *(key.value for key in order)) if each not in group), *having]
        if any(isinstance(key, Literal) for key in group) or not all(map(is_of_aggregates, results)):
            return None
        if not group and not calls(outputs, *AGGREGATES):
            return None
    return Select(tuple(map(Output, live, outputs)), source.relations, source.where, group, having, order, limit)


def express_group(group: JoinGroup, predicates: Predicates, inner: Express) -> Select | None:
    """The group's members and conditions, as a query without outputs."""
    relations = [relation_of(each, inner) for each in group.own_inputs()]
    where = [predicate.expr for predicate in predicates[group] if predicate.condition is not None]
    if not relations or group.kind == "OPAQUE" or None in relations or None in where:
        return None
    where += [predicate.expr for predicate in predicates[group] if predicate.condition is None]
    query = Select((), tuple(filter(None, relations)), tuple(dict.fromkeys(filter(None, where))))
    for subgroup in group.subgroups():
        if (side := express_group(subgroup, predicates, inner)) is None:
            return None
        query = joined(query, subgroup.kind, side)
    return query


def relation_of(input_: Input, inner: Express) -> Relation | None:
    if input_.table is not None:
        return Scan(input_.table, input_.name)
    query = inner(input_.query) if input_.query is not None else None
    return None if query is None or outer_refs(query) else Derived(query, input_.name)


def joined(query: Select, kind: str, side: Select) -> Select:
    """A LEFT, SEMI or ANTI join of two queries without outputs."""
    if kind == "LEFT":
        return Select((), (*query.relations, LeftJoin(side.relations, side.where)), query.where)
    exists = Subquery("exists", side)
    return Select((), query.relations, (*query.where, exists if kind == "SEMI" else Call("not", (exists,))))


def is_of_aggregates(expr: Expr) -> bool:
    """Whether every column is inside an aggregate. A source may not recognise a group key inside an expression."""
    if isinstance(expr, Call):
        return expr.op in AGGREGATES or all(map(is_of_aggregates, expr.args))
    if isinstance(expr, Subquery):
        return not outer_refs(expr.query) and (expr.operand is None or is_of_aggregates(expr.operand))
    return isinstance(expr, Literal)


def _all(exprs: list[Expr | None]) -> tuple[Expr, ...] | None:
    return tuple(filter(None, exprs)) if all(exprs) else None
