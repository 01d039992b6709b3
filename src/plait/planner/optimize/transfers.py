"""The keys that could travel between the parts of a placement."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from plait.algebra.nested import KEYS_WITHIN, Within
from plait.algebra.queries import Ref, Select, Subquery, outer_refs, walk
from plait.algebra.tables import Column
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.key_graph import ColumnId, ComputedKey, NestedKey, Reducer, column_id
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit
from plait.planner.blocks import Block, Input, Position, Query, SetOperation, Tree, Use, blocks, uses
from plait.planner.optimize.statistics import GUESSED_SELECTIVITY, HAVING_SELECTIVITY, TableStats
from plait.planner.pushdown.parts import Part
from plait.planner.pushdown.placement import Placement
from plait.planner.sources import Sources
from plait.sql import functions, syntax
from plait.sql.nodes import BaseTable, ColumnRef, SubqueryExpression

_NEAREST = 6
_USEFUL_SELECTIVITY = 0.8


@dataclass(frozen=True, eq=False)
class KeyTransfer:
    """Keys that could be sent to a table from a part, or from a subquery that Plait computes first."""

    provider: Part | Query
    keys: tuple[Tree, ...]
    """Expressions over the part's inputs, or the subquery's reader. A `Position` is the subquery's column."""
    targets: tuple[Ref, ...]
    waits: frozenset[Part]
    """The parts that must finish before the keys are known."""
    counted: tuple[tuple[Part, tuple[Ref, ...]], ...]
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
        self._origins: dict[ColumnId | NestedKey, list[Reducer]] = {}
        self._targets: dict[str, dict[ColumnId | NestedKey, Ref]] = {}
        reducible: list[ColumnId | NestedKey] = [*analysis.graph.reducible(), *analysis.graph.reducible_nested()]
        for value in reducible:
            if isinstance(input_ := value.owner, Input) and input_.table is not None:
                offer, ref = sources.offer(input_.table.name.source), analysis.lowering.ref(input_, value.index)
                if ref is not None and isinstance(value, NestedKey):
                    ref = _within(ref, value) if KEYS_WITHIN in offer.dialect.operators else None
                if ref is not None and "key_filter" not in offer.forbid and offer.dialect.can_filter(ref):
                    self._targets.setdefault(input_.name, {})[value] = ref
                    self._origins[value] = self._promising(analysis.graph.reducers(value))

    def _promising(self, origins: list[Reducer]) -> list[Reducer]:
        """Where many tables share one key: the nearest, and those with the fewest rows of their own."""

        def rows(origin: Reducer) -> float:
            stats = self._table_stats.get(origin.owner.name) if isinstance(origin.owner, Input) else None
            return stats.kept if stats else 0

        return origins[:_NEAREST] + sorted(origins[_NEAREST:], key=rows)[:_NEAREST]

    def transfers(self, placement: Placement) -> dict[Part, list[KeyTransfer]]:
        """By the part that would receive them."""
        holders = {each: part for part in placement.parts for each in part.inputs()}
        return {
            part: [
                transfer for alias in _receivers(part.query) for transfer in self._into(alias, part, placement, holders)
            ]
            for part in placement.parts
        }

    def _into(
        self, alias: str, part: Part, placement: Placement, holders: Mapping[Input, Part]
    ) -> Iterator[KeyTransfer]:
        graph, input_, refs = self._analysis.graph, self._inputs[alias], self._targets.get(alias, {})
        partners: dict[Input, Part] = {}
        for value, ref in refs.items():
            for origin in self._origins[value]:
                provider, key = self._provider(origin, placement, holders)
                if isinstance(provider, Part) and provider is not part:
                    assert isinstance(origin.owner, Input)
                    partners[origin.owner] = provider
                    yield self._from_part(provider, (key,), (ref,), placement)
                elif isinstance(provider, Query) and part not in placement.within[provider]:
                    yield self._from_query(provider, key, ref, placement)
        for partner, provider in partners.items():
            pairs = {
                refs[ColumnId(input_, ours)]: Use(partner, theirs)
                for ours, theirs in graph.pairs.get((partner, input_), {}).items()
                if ColumnId(input_, ours) in refs and ColumnId(partner, theirs) in provider.columns
            }
            if len(pairs) > 1:
                yield self._from_part(provider, tuple(pairs.values()), tuple(pairs), placement)

    def _provider(
        self, origin: Reducer, placement: Placement, holders: Mapping[Input, Part]
    ) -> tuple[Part | Query | None, Tree]:
        owner = origin.owner
        if not isinstance(owner, Input):
            assert isinstance(origin, ColumnId)
            return owner if self._is_worth_computing(owner, origin.index, placement) else None, Position(origin.index)
        part = holders.get(owner)
        if isinstance(origin, ColumnId):
            return part if part and origin in part.columns else None, Use(owner, origin.index)
        assert isinstance(origin, ComputedKey)
        if part is not None:
            return part if all(column_id(use) in part.columns for use in uses(origin.tree)) else None, origin.tree
        return owner.query if owner.query in placement.within and self._is_closed(owner.query) else None, origin.tree

    def _is_worth_computing(self, query: Query, index: int, placement: Placement) -> bool:
        """Whether a subquery's result may have fewer keys than any of its parts shows, or none of them shows any."""
        if query not in placement.within or not self._is_closed(query):
            return False
        if isinstance(query, SetOperation) or query.is_open or not isinstance(query.items[index].tree, Use):
            return True
        is_cut = query.node.limit and all(part.query.limit is None for part in placement.divisions[query].parts)
        return is_cut or _local_selectivity(query, placement) < 1

    def _is_closed(self, query: Query) -> bool:
        """Whether a subquery can run before the query around it."""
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

    def _from_part(
        self, part: Part, keys: tuple[Tree, ...], targets: tuple[Ref, ...], placement: Placement
    ) -> KeyTransfer:
        columns = tuple(ref for key in keys for ref in self._refs(key))
        checks = sum(predicate.expr is None for predicate in own_predicates(part, placement, self._analysis))
        origins = [columns[place] if len(columns) == len(keys) else None for place in range(len(keys))]
        domain, is_certain = self._domain(origins, targets)
        counted, selectivity = ((part, columns),), GUESSED_SELECTIVITY**checks
        return KeyTransfer(
            part, keys, targets, frozenset([part]), counted, selectivity, domain, is_certain and not checks
        )

    def _from_query(self, query: Query, key: Tree, target: Ref, placement: Placement) -> KeyTransfer:
        parts, origin = placement.within[query], None
        counted: list[tuple[Part, tuple[Ref, ...]]] = [
            (part, ()) for part in parts if not _is_looked_up(part, placement)
        ]
        column = (
            query.meaning(key) if isinstance(query, Block) and type(key) is Position and not query.is_open else None
        )
        for part in parts:
            if isinstance(column, Use) and column_id(column) in part.columns:
                (origin,) = self._refs(column)
                counted = [(part, (origin,))]
        limit = row_limit(query, self._analysis.lowering) if isinstance(query, Block) else None
        domain, selectivity = self._domain([origin], [target])[0], _local_selectivity(query, placement)
        return KeyTransfer(
            query, (key,), (target,), frozenset(parts), tuple(counted), selectivity, domain, False, limit or math.inf
        )

    def _refs(self, key: Tree) -> list[Ref]:
        columns = [key] if isinstance(key, Use) else uses(key)
        return [ref for use in columns if (ref := self._analysis.lowering.ref(use.input, use.index))]

    def _domain(self, origins: list[Ref | None], targets: list[Ref] | tuple[Ref, ...]) -> tuple[float, bool]:
        stats = self._table_stats[targets[0].alias]
        theirs = [stats.distinct.get(target.column.name) for target in targets]
        tables = [self._table_stats.get(origin.alias) if origin else None for origin in origins]
        pairs = zip(tables, origins, strict=True)
        ours = [table.distinct.get(origin.column.name) if table and origin else None for table, origin in pairs]
        sizes = [max(filter(None, pair), default=stats.rows) for pair in zip(ours, theirs, strict=True)]
        # A composite key has as many values as the table whose key it is has rows, or else as the smaller one.
        is_primary = {target.column.name for target in targets} == set(stats.table.primary_key)
        rows = stats.rows if is_primary else min(each.rows for each in (stats, *tables) if each)
        return max(min(math.prod(sizes), rows), *sizes), None not in theirs


def _within(column: Ref, inside: NestedKey) -> Within:
    name = ".".join((column.column.name, *inside.fields))
    return Within(column.alias, Column(name, inside.type), column, inside.fields)


def _receivers(query: Select) -> list[str]:
    """The tables of a query, but for those of correlated subqueries: there the keys would be checked for every row."""
    nodes = (node for level in query.levels() for expr in level.where for node in walk(expr))
    repeated = {
        scan.alias
        for node in nodes
        if isinstance(node, Subquery) and outer_refs(node.query)
        for scan in node.query.scans()
    }
    return [scan.alias for scan in query.scans() if scan.alias not in repeated]


def own_predicates(part: Part, placement: Placement, analysis: Analysis) -> list[Predicate]:
    """The conditions that are checked here on a part's rows alone, and that can be checked twice."""
    inputs, group = set(part.inputs()), analysis.predicates[part.group]
    return [
        predicate
        for predicate in placement.divisions[part.block].predicates
        if predicate.inputs <= inputs and predicate in group and part.group.kind != "OPAQUE" and predicate.is_row_value
    ]


def _is_looked_up(part: Part, placement: Placement) -> bool:
    """Whether a computed value of its rows must be IN a subquery.

    No keys can be sent for that, so the part's rows say less about the result than the subquery's do.
    """
    for predicate in placement.divisions[part.block].predicates:
        tree = predicate.condition.tree if predicate.condition and predicate.inputs <= set(part.inputs()) else None
        if isinstance(tree, SubqueryExpression) and tree.operator == "=":
            value = tree.operand
            if uses(value) and not all(isinstance(each, Use) for each in syntax.operands(tree)):
                return True
    return False


def _local_selectivity(query: Query, placement: Placement) -> float:
    """The share of its parts' rows that a block is guessed to keep."""
    if not isinstance(query, Block):
        inner = (each for each in blocks(query) if each in placement.divisions)
        is_one = sum(bool(placement.within.get(each)) for each in query.branches) == 1
        return min((_local_selectivity(each, placement) for each in inner), default=1) if is_one else 1
    division = placement.divisions[query]
    sent = [part.query for part in division.parts]
    has_having = len(syntax.conjuncts(query.node.having)) > sum(len(each.having) for each in sent)
    has_filter = any(predicate.subqueries for predicate in division.predicates) or query.node.qualify is not None
    return HAVING_SELECTIVITY**has_having * (0.5 if has_filter else 1)
