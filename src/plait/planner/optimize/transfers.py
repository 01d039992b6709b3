"""Finds the key transfers of a placement: which parts could be reduced by the join keys of which others."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Ref, Select, Within, free_refs, outer_refs, subqueries, value_key
from plait.algebra.tables import Column
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.key_graph import ComputedKey, Reducer, Target
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit
from plait.planner.blocks import Block, Condition, Input, Position, Query, SetOperation, Use, blocks, uses
from plait.planner.optimize.statistics import GUESSED_SELECTIVITY, HAVING_SELECTIVITY, TableStats
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources
from plait.sources.dialect import Dialect
from plait.sql import functions, syntax
from plait.sql.nodes import BaseTable, ColumnRef, Node, SubqueryExpression

_NEAREST = 6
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
        self._ctes = {each.cte for each in analysis.group_of}
        self._around: dict[Query, frozenset[Block | None]] = {}
        self._reducers: dict[Expr, list[Reducer]] = {}
        self._targets: dict[str, dict[Target, Expr]] = defaultdict(dict)
        self._values: dict[Node | int, tuple[Expr, ...]] = {}
        for target in analysis.graph.targets():
            if (expr := self._lowered(target)) is not None:
                alias = value_key(expr)[0]
                offer = sources.offer(table_stats[alias].table.name.source)
                if "key_filter" not in offer.forbid and can_filter(expr, offer.dialect):
                    self._targets[alias][target] = expr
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
            for reducer in self._reducers[ref]:
                provider, key = self._provider(reducer, placement)
                if isinstance(provider, Part) and provider is not part:
                    partners[uses(key)[0].input] = provider
                    yield self._from_part(provider, (key,), (ref,), placement)
                elif isinstance(provider, Query) and part not in placement.within[provider]:
                    yield self._from_query(provider, key, ref, placement)
        for partner, provider in partners.items():
            pairs = {
                refs[Use(input_, ours)]: Use(partner, theirs)
                for ours, theirs in self._analysis.graph.pairs.get((partner, input_), {}).items()
                if Use(input_, ours) in refs and Use(partner, theirs) in provider.columns
            }
            if len(pairs) > 1:
                yield self._from_part(provider, tuple(pairs.values()), tuple(pairs), placement)

    def _provider(self, reducer: Reducer, placement: Placement) -> tuple[Part | Query | None, Node]:
        """The part or subquery that has a reducer's values under this placement, and the expression for them."""
        owner, key, type_ = self._analysis.graph.described(reducer)
        if not isinstance(owner, Input):
            return owner if self._is_worth_computing(owner, _places(key)[0], placement) else None, key
        if part := placement.part_of.get(owner):
            return part if all(use in part.columns for use in uses(key)) else None, key
        # A key column of a subquery's reader is also a reducer as a column of that subquery.
        is_new = key is not reducer or not types.is_key(type_ or "")
        query = owner.query
        return query if is_new and query in placement.within and self._is_closed(query) else None, key

    def _is_worth_computing(self, query: Query, index: int, placement: Placement) -> bool:
        """Whether a subquery's result may give fewer keys than its parts would, or keys that no part has."""
        if query not in placement.within or not self._is_closed(query):
            return False
        if isinstance(query, SetOperation) or query.is_open or not isinstance(query.items[index].tree, Use):
            return True
        is_cut = query.node.limit and all(part.query.limit is None for part in placement.divisions[query].parts)
        return is_cut or _local_selectivity(query, placement) < 1

    def _is_closed(self, query: Query) -> bool:
        """Whether a subquery is uncorrelated and reads no CTE, so that it can run before the query around it."""
        return query not in self._ctes and not self._read_around(query)

    def _read_around(self, query: Query) -> frozenset[Block | None]:
        """The blocks outside a query whose columns it reads. None stands for a name that DuckDB resolves."""
        if query not in self._around:
            found: set[Block | None] = set()
            for node in syntax.walk(query.trees()):
                if isinstance(node, Use):
                    found.add(node.input.block)
                elif isinstance(node, Query):
                    found |= self._read_around(node)
                elif (isinstance(node, ColumnRef) and not node.is_lambda_parameter) or functions.is_chained(node):
                    found.add(None)
            inputs = query.group.inputs() if isinstance(query, Block) else ()
            if any(each.table is None and isinstance(each.node, BaseTable) for each in inputs):
                found.add(None)
            self._around[query] = frozenset(each for each in found if each is not query)
        return self._around[query]

    def _from_part(self, part: Part, keys: tuple[Node, ...], to: tuple[Expr, ...], placement: Placement) -> KeyTransfer:
        columns = tuple(each for key in keys for each in self._counted(key))
        guesses = sum(predicate.expr is None for predicate in own_predicates(part, placement, self._analysis))
        domain, is_known = self._domain(columns if len(columns) == len(keys) else [None] * len(keys), to)
        counted, selectivity = ((part, columns),), GUESSED_SELECTIVITY**guesses
        return KeyTransfer(part, keys, to, frozenset([part]), counted, selectivity, domain, is_known and not guesses)

    def _from_query(self, query: Query, key: Node, to: Expr, placement: Placement) -> KeyTransfer:
        parts, origin, limit = placement.within[query], None, math.inf
        counted: Counted = tuple((part, ()) for part in parts if not _is_filtered_by_subquery(part, placement))
        if isinstance(query, Block):
            limit = row_limit(query, self._analysis.lowering) or math.inf
            places = _places(key)
            column = query.items[places[0]].tree if len(places) == 1 and not query.is_open else None
            if isinstance(column, Use) and (part := placement.part_of.get(column.input)) and column in part.columns:
                (origin,) = self._refs(column)
                counted = ((part, (origin,)),)
        domain, selectivity = self._domain([origin], [to])[0], _local_selectivity(query, placement)
        return KeyTransfer(query, (key,), (to,), frozenset(parts), counted, selectivity, domain, False, limit)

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


def _places(key: Node) -> list[int]:
    """The columns of a subquery that a key reads."""
    return list(dict.fromkeys(each.index for each in syntax.walk(key) if isinstance(each, Use | Position)))


def _receivers(query: Select) -> list[str]:
    """The tables that may get keys. In a correlated subquery, a source would check the keys again for each row."""
    correlated = (it.query for level in query.levels() for it in subqueries(*level.where) if outer_refs(it.query))
    repeated = {scan.alias for each in correlated for scan in each.scans()}
    return [scan.alias for scan in query.scans() if scan.alias not in repeated]


def own_predicates(part: Part, placement: Placement, analysis: Analysis) -> list[Predicate]:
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
