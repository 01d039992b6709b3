"""Finds the key transfers of a placement: which parts could be reduced by the join keys of which others."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plait.algebra import types
from plait.algebra.functions import FUNCTIONS
from plait.algebra.queries import (
    Call,
    Expr,
    Literal,
    Ref,
    Select,
    Within,
    calls,
    free_refs,
    outer_refs,
    subqueries,
    value_key,
)
from plait.algebra.tables import Column
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.key_graph import ComputedKey, Reducer, Target
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit
from plait.planner.blocks import Block, Condition, Input, Position, Query, SetOperation, Use, blocks, is_row_value, uses
from plait.planner.optimize.statistics import GUESSED_SELECTIVITY, HAVING_SELECTIVITY, TableStats
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources
from plait.sources.dialect import Dialect
from plait.sql import functions, syntax
from plait.sql.nodes import ColumnRef, Node, SubqueryExpression

_NEAREST = 6
_FAILING = [op for op, row in FUNCTIONS.items() if row.may_fail]
_MOST_CTES = 3
"""Keys pass through at most this many CTEs in a row, since each multiplies the ways to find them."""
_USEFUL_SELECTIVITY = 0.8
_EXAMPLES = {
    types.BOOLEAN: "true",
    types.DATE: "2001-01-01",
    types.TIMESTAMP: "2001-01-01 00:00:00",
    types.TIMESTAMPTZ: "2001-01-01 00:00:00+00",
    types.UUID: "00000000-0000-4000-8000-000000000000",
}
"""A key of each type that cannot be written as 1."""
Counted = tuple[tuple[Part, tuple[Expr, ...]], ...]


@dataclass(frozen=True, eq=False)
class KeyTransfer:
    """Keys that could be sent to a table from a part, or from a subquery that Plait computes first."""

    provider: Part | Query
    keys: tuple[Node, ...]
    """Expressions over the part's inputs, or the subquery's reader. A `Position` is the subquery's column."""
    targets: tuple[Expr, ...]
    waits: frozenset[Part]
    """The parts that must finish before the keys are known."""
    counted: Counted
    """The number of keys is estimated as the sum of these columns' distinct values. No columns stands for the rows."""
    selectivity: float
    """The guessed selectivity of what Plait does to those rows before it takes their keys."""
    domain: float
    """How many distinct keys there are to choose from."""
    is_certain: bool
    """Whether the estimate rests on statistics, not on guesses."""
    limit: float = math.inf
    """The LIMIT of the subquery."""
    filters: tuple[Predicate, ...] = ()
    """The predicates that Plait applies to the provider's rows before it takes their keys."""
    others: tuple["KeyTransfer", ...] = ()
    """For a table in a CTE, the keys of the CTE's further readers. The table gets the union, after all the `waits`."""

    @property
    def members(self) -> tuple["KeyTransfer", ...]:
        return self, *self.others

    @property
    def queries(self) -> list[Query]:
        """The subqueries whose results the keys are taken from, or filtered by."""
        inner = [query for each in self.filters for query in each.subqueries]
        return inner if isinstance(self.provider, Part) else [self.provider, *inner]


@dataclass(frozen=True)
class Reduction:
    """A semi-join reduction: a key transfer, with the estimated number of its keys and their selectivity."""

    transfer: KeyTransfer = field(compare=False)
    alias: str
    columns: tuple[str, ...]
    keys: float
    selectivity: float

    @property
    def is_useful(self) -> bool:
        return self.selectivity < _USEFUL_SELECTIVITY

    @property
    def may_be_useful(self) -> bool:
        return self.is_useful or not self.transfer.is_certain


class TransferFinder:
    def __init__(self, analysis: Analysis, table_stats: Mapping[str, TableStats], sources: Sources) -> None:
        self._analysis, self._table_stats = analysis, table_stats
        self._inputs = {each.name: each for each in analysis.group_of}
        self._is_closed = analysis.dependencies.is_closed
        self._reducers: dict[Expr, list[Reducer]] = {}
        self._targets: dict[str, dict[Target, Expr]] = defaultdict(dict)
        self._failing: set[Expr] = set()
        """The targets that can raise an error at their source, as a cast can."""
        self._from_parts: dict[Hashable, KeyTransfer] = {}
        """A part is the same in every placement that has it, and so are the transfers from it."""
        self._values: dict[Node | int, tuple[Expr, ...]] = {}
        for target in analysis.graph.targets():
            if (expr := self._lowered(target)) is not None:
                alias = value_key(expr)[0]
                offer = sources.offer(table_stats[alias].table.name.source)
                if "key_filter" not in offer.forbid and can_filter(expr, offer.dialect):
                    self._targets[alias][target] = expr
                    if calls([expr], *_FAILING) and offer.dialect.is_exact(expr):
                        self._failing.add(expr)
                    self._reducers[expr] = self._promising(analysis.graph.reducers(target))

    def _lowered(self, target: Target) -> Expr | None:
        if isinstance(target, ComputedKey):
            expr = self._analysis.lowering.value(target.tree)
            return expr if expr is not None and free_refs(expr) else None
        if isinstance(target, Use):
            return self._refs(target)[0]
        (ref,) = self._refs(target.use)
        return Within(ref.alias, Column(".".join((ref.column.name, *target.fields)), target.type), ref, target.fields)

    def _promising(self, reducers: list[Reducer]) -> list[Reducer]:
        """Bounds the work where many tables share one key: keeps the nearest reducers, and the smallest others."""

        def rows(reducer: Reducer) -> float:
            owner = self._analysis.graph.described(reducer)[0]
            stats = self._table_stats.get(owner.name) if isinstance(owner, Input) else None
            return stats.kept if stats else 0

        return reducers[:_NEAREST] + sorted(reducers[_NEAREST:], key=rows)[:_NEAREST]

    def transfers(self, placement: Placement) -> dict[Part, list[KeyTransfer]]:
        """For each part, the keys that it could receive."""
        return {
            part: [each for alias in _receivers(part.query) for each in self._into(alias, part, placement)]
            for part in placement.parts
        }

    def _into(self, alias: str, part: Part, placement: Placement) -> Iterator[KeyTransfer]:
        """The transfers into one table: first those of single columns, then those of composite keys."""
        input_, refs = self._inputs[alias], self._targets[alias]
        partners: dict[Input, Part] = {}
        for ref in refs.values():
            # A condition that is checked in Plait may be there to keep the expression from the rows on which it fails.
            if ref in self._failing and _own_predicates(part, placement, self._analysis):
                continue
            for reducer in self._reducers[ref]:
                if transfer := self._transfer(reducer, ref, part, placement):
                    if isinstance(transfer.provider, Part) and not transfer.others:
                        partners[uses(transfer.keys)[0].input] = transfer.provider
                    yield transfer
        for partner, provider in partners.items():
            pairs = {
                refs[Use(input_, ours)]: Use(partner, theirs)
                for ours, theirs in self._analysis.graph.pairs.get((partner, input_), {}).items()
                if Use(input_, ours) in refs and Use(partner, theirs) in provider.columns
            }
            if len(pairs) > 1:
                yield self._from_part(provider, tuple(pairs.values()), tuple(pairs), placement)

    def _transfer(
        self, reducer: Reducer, to: Expr, part: Part, placement: Placement, within: tuple[Query, ...] = ()
    ) -> KeyTransfer | None:
        """How a reducer's values reach a part, if they can. `within` are the CTEs whose readers are being asked."""
        owner, key, type_ = self._analysis.graph.described(reducer)
        found = None
        if not isinstance(owner, Input):
            if owner in within or len(within) >= _MOST_CTES or owner not in placement.within:
                return None
            if part in self._waits([owner], placement):
                return self._from_readers(reducer, to, part, placement, (*within, owner))
            if self._is_worth_computing(owner, _places(key)[0], placement):
                found = self._from_query(owner, key, to, placement)
        elif provider := placement.part_of.get(owner):
            found = self._from_part(provider, (key,), (to,), placement) if _returns(provider, key) else None
        elif (query := owner.query or owner.cte) and query in placement.within and self._is_closed(query):
            filters = self._filters(owner, part, placement)
            # A key column of a subquery's reader is also a reducer as a column of that subquery.
            if filters or key is not reducer or not types.is_key(type_ or ""):
                found = self._from_query(query, key, to, placement, filters)
        return None if found is None or part in found.waits else found

    def _from_readers(
        self, reducer: Reducer, to: Expr, part: Part, placement: Placement, within: tuple[Query, ...]
    ) -> KeyTransfer | None:
        """The union of the most promising keys of each reader of a CTE."""
        inside = self._waits(within, placement)
        members: list[KeyTransfer] = []
        for reducers in self._analysis.graph.through_readers(reducer):
            found = (self._transfer(each, to, part, placement, within) for each in self._promising([*reducers]))
            best = min((it for it in found if it and inside.isdisjoint(it.waits)), key=self._kept, default=None)
            if best is None:
                return None
            members += [each for each in best.members if all(each.keys[0] is not it.keys[0] for it in members)]
        if not members:
            return None
        waits = frozenset().union(*(each.waits for each in members))
        is_certain = all(each.is_certain for each in members)
        return replace(members[0], waits=waits, is_certain=is_certain, others=tuple(members[1:]))

    def _kept(self, transfer: KeyTransfer) -> float:
        """The fraction of its rows that a provider keeps by its own conditions."""
        tables = (self._table_stats[scan.alias] for part in transfer.waits for scan in part.query.scans())
        return transfer.selectivity * min((each.kept / each.rows for each in tables), default=0)

    def _waits(self, queries: Sequence[Query], placement: Placement) -> frozenset[Part]:
        """The parts that these queries read, also through CTEs."""
        read = (each for query in queries for each in (query, *self._analysis.dependencies.all_ctes(query)))
        return frozenset(part for each in read for part in placement.within[each])

    def _filters(self, reader: Input, target: Part, placement: Placement) -> tuple[Predicate, ...]:
        """The predicates on the rows of a subquery's reader alone. They may compare with other subqueries' results."""

        def is_ready(query: Query) -> bool:
            return self._is_closed(query) and target not in self._waits([query], placement)

        group, division = self._analysis.group_of[reader], placement.divisions.get(reader.block)
        own = self._analysis.predicates[group] if division and group.kind != "OPAQUE" else ()
        return tuple(
            each
            for each in own
            if each.inputs == {reader} and division and each in division.predicates
            if each.is_row_value or (_has_only_scalar_subqueries(each) and all(map(is_ready, each.subqueries)))
        )

    def _is_worth_computing(self, query: Query, index: int, placement: Placement) -> bool:
        """Whether a subquery's result may give fewer keys than its parts would, or keys that no part has."""
        if not self._is_closed(query):
            return False
        if isinstance(query, SetOperation) or query.is_open or not isinstance(query.items[index].tree, Use):
            return True
        is_cut = query.node.limit and all(part.query.limit is None for part in placement.divisions[query].parts)
        return is_cut or _local_selectivity(query, placement) < 1

    def _from_part(self, part: Part, keys: tuple[Node, ...], to: tuple[Expr, ...], placement: Placement) -> KeyTransfer:
        name = part, to, *(key if isinstance(key, Use) else id(key) for key in keys)
        if name not in self._from_parts:
            self._from_parts[name] = self._new_from_part(part, keys, to, placement)
        return self._from_parts[name]

    def _new_from_part(
        self, part: Part, keys: tuple[Node, ...], to: tuple[Expr, ...], placement: Placement
    ) -> KeyTransfer:
        columns = tuple(each for key in keys for each in self._counted(key))
        filters = tuple(_own_predicates(part, placement, self._analysis))
        guesses = sum(predicate.expr is None for predicate in filters)
        domain, is_known = self._domain(columns if len(columns) == len(keys) else [None] * len(keys), to)
        counted, selectivity, is_certain = ((part, columns),), GUESSED_SELECTIVITY**guesses, is_known and not guesses
        return KeyTransfer(part, keys, to, frozenset([part]), counted, selectivity, domain, is_certain, filters=filters)

    def _from_query(
        self, query: Query, key: Node, to: Expr, placement: Placement, filters: tuple[Predicate, ...] = ()
    ) -> KeyTransfer:
        read, origin, limit = self._waits([query], placement), None, math.inf
        parts = (each for each in placement.parts if each in read)
        counted: Counted = tuple((part, ()) for part in parts if not _is_filtered_by_subquery(part, placement))
        selectivity = _local_selectivity(query, placement)
        if isinstance(query, Block):
            limit = row_limit(query, self._analysis.lowering) or math.inf
            places = _places(key)
            column = query.items[places[0]].tree if len(places) == 1 and not query.is_open else None
            if isinstance(column, Use) and (part := placement.part_of.get(column.input)) and column in part.columns:
                (origin,) = self._refs(column)
                counted = ((part, (origin,)),)
        selectivity *= min((_selectivity_on(query, each) for each in filters), default=1)
        waits = read | self._waits([inner for each in filters for inner in each.subqueries], placement)
        domain = self._domain([origin], [to])[0]
        return KeyTransfer(query, (key,), (to,), waits, counted, selectivity, domain, False, limit, filters)

    def _refs(self, key: Node) -> list[Ref]:
        return [ref for use in uses(key) if (ref := self._analysis.lowering.ref(use.input, use.index))]

    def _counted(self, key: Node) -> tuple[Expr, ...]:
        """What has as many distinct values as a key: the key in the algebra, or else its columns."""
        if (name := key if isinstance(key, Use) else id(key)) not in self._values:
            expr = self._analysis.lowering.value(key)
            self._values[name] = (
                (expr,) if expr is not None and free_refs(expr) else tuple(dict.fromkeys(self._refs(key)))
            )
        return self._values[name]

    def _domain(self, origins: Sequence[Expr | None], targets: Sequence[Expr]) -> tuple[float, bool]:
        """The number of distinct keys on either side, and whether statistics give it for the targets."""
        stats = self._table_stats[value_key(targets[0])[0]]
        theirs = [*map(stats.values_of, targets)]
        tables = {each: it for each in origins if each and (it := self._table_stats.get(value_key(each)[0]))}
        ours = [tables[each].values_of(each) if each in tables else None for each in origins]
        sizes = [max(filter(None, pair), default=stats.rows) for pair in zip(ours, theirs, strict=True)]
        # A composite key has at most one value for each row: of the target if it is its key, else of the smaller table.
        is_primary = {value_key(target)[1] for target in targets} == set(stats.table.primary_key)
        rows = stats.rows if is_primary else min(each.rows for each in (stats, *tables.values()))
        return max(min(math.prod(sizes), rows), *sizes), None not in theirs


def can_filter(target: Expr, dialect: Dialect) -> bool:
    """Whether a source can narrow a table by keys for one of its columns, or for an expression over them."""
    if isinstance(target, Ref):
        return (dialect.filters_within or not isinstance(target, Within)) and dialect.can_filter(target)
    example = Literal(_EXAMPLES.get(target.type, "1"), target.type)
    return dialect.push(Call("in", (target, example))).sent is not None


def _returns(part: Part, key: Node) -> bool:
    """Whether a part returns all that a key is computed from."""
    needed = syntax.walk(key, lambda node: id(node) not in part.replaced)
    return all(each in part.columns for each in needed if isinstance(each, Use))


def _has_only_scalar_subqueries(predicate: Predicate) -> bool:
    """Whether a predicate would depend on its row alone, if constants stood in the place of its scalar subqueries."""
    assert predicate.condition is not None
    tree = syntax.rebuild(
        predicate.condition.tree,
        lambda node: syntax.null() if isinstance(node, SubqueryExpression) and node.kind == "SCALAR" else None,
    )
    return is_row_value(tree) and not syntax.find(tree, ColumnRef)


def _selectivity_on(query: Query, predicate: Predicate) -> float:
    """The guessed selectivity of a predicate on a subquery's result. One on an aggregate is like a HAVING."""
    items = [] if isinstance(query, SetOperation) or query.is_open else [query.items[it.index] for it in predicate.uses]
    return HAVING_SELECTIVITY if functions.aggregates_in([each.tree for each in items]) else GUESSED_SELECTIVITY


def _places(key: Node) -> list[int]:
    """The columns of a subquery that a key reads."""
    return list(dict.fromkeys(each.index for each in syntax.walk(key) if isinstance(each, Use | Position)))


def _receivers(query: Select) -> list[str]:
    """The tables that may get keys. In a correlated subquery, a source would check the keys again for each row."""
    correlated = (it.query for level in query.levels() for it in subqueries(*level.where) if outer_refs(it.query))
    repeated = {scan.alias for each in correlated for scan in each.scans()}
    return [scan.alias for scan in query.scans() if scan.alias not in repeated]


def _own_predicates(part: Part, placement: Placement, analysis: Analysis) -> list[Predicate]:
    """The predicates that Plait checks on a part's rows alone, and so can also apply before it takes their keys."""
    inputs, group = set(part.inputs()), set(analysis.predicates[part.group] if part.group.kind != "OPAQUE" else ())
    local = placement.divisions[part.block].predicates
    return [each for each in local if each.inputs <= inputs and each in group and each.is_row_value]


def _is_filtered_by_subquery(part: Part, placement: Placement) -> bool:
    """Whether Plait checks that an expression over the part's rows is IN a subquery.

    No keys can be sent for an expression, so the subquery's rows say more about the result than the part's do.
    """
    for predicate in placement.divisions[part.block].predicates:
        match predicate.condition:
            case Condition(SubqueryExpression(operator="=") as test) if predicate.inputs <= set(part.inputs()):
                if uses(test.operand) and not all(isinstance(each, Use) for each in syntax.operands(test)):
                    return True
    return False


def _local_selectivity(query: Query, placement: Placement) -> float:
    """The guessed selectivity of the filters that Plait itself applies in a query."""
    if not isinstance(query, Block):
        inner = (each for each in blocks(query) if each in placement.divisions)
        is_one = sum(bool(placement.within.get(each)) for each in query.branches) == 1
        return min((_local_selectivity(each, placement) for each in inner), default=1) if is_one else 1
    division = placement.divisions[query]
    sent = [part.query for part in division.parts]
    has_having = len(syntax.conjuncts(query.node.having)) > sum(len(each.having) for each in sent)
    has_filter = any(predicate.subqueries for predicate in division.predicates) or query.node.qualify is not None
    return HAVING_SELECTIVITY**has_having * (0.5 if has_filter else 1)
