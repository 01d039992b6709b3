"""Estimates the rows of a source's query, and the work that the source has with it.

It plays through a plain plan: from the smallest table outwards, joining each next one by its index or by hashing,
whichever is cheaper there. Columns are taken to be independent. Where the source's own optimizer is likely to choose a
slower way, that way is priced.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plait.algebra import types
from plait.algebra.costs import COUNTING, Costs, Work, aggregated_values
from plait.algebra.functions import FUNCTIONS
from plait.algebra.queries import (
    Call,
    Derived,
    Expr,
    LeftJoin,
    Ref,
    Relation,
    Scan,
    Select,
    Subquery,
    aliases,
    conjuncts,
    field_key,
    flattened,
    free_refs,
    is_grouped_in_key_order,
    walk,
)
from plait.planner.optimize.statistics import TableStats, guessed_selectivity
from plait.sources.dialect import Dialect

Key = tuple[str, str]
"""An alias and a column's name."""

HAVING_SELECTIVITY = 0.02
_BYTES = {"VARCHAR": 24, "BOOLEAN": 2, "SMALLINT": 3, "INTEGER": 6, "DATE": 7, "BIGINT": 8, "DOUBLE": 14}
_MAX_HASHED_ROWS = 30_000
"""Beyond this, a server may answer NOT IN by reading the subquery again for each row."""
_MAX_ROWS = 1e30
_FEW_ROWS, _DOUBTED_ROWS = 3, 30
"""A source that expects at most the first number of rows may loop over them. It is priced for at least the second."""


class KeyEstimate(NamedTuple):
    """Keys that a scan is confined to."""

    alias: str
    columns: tuple[str, ...]
    keys: float
    selectivity: float


@dataclass
class Estimate:
    rows: float
    work: Work
    distinct: dict[Key, float] = field(default_factory=dict)
    """Upper bounds that conditions have set."""
    foreseen: float = 1
    """The share of these rows that the source expects. It takes the columns of a composite key to be independent."""

    @property
    def most_rows(self) -> float:
        """The rows if the conditions keep all that is read. Quadratic work is priced by these, as estimates can err."""
        return max(self.rows, self.work.read)


class _LookUps(NamedTuple):
    """The work of a join through an index."""

    work: Work
    hidden: Work
    """The part of it that comes from skew. A source plans by averages, so this does not deter it from the index."""


@dataclass
class _Side:
    """A relation that is about to be joined."""

    estimate: Estimate
    alias: str = ""
    stats: TableStats | None = None

    @property
    def reached(self) -> float:
        """Its rows as a source sees them that has statistics for its indexes only."""
        return self.estimate.work.read if self.stats else self.estimate.rows


class Estimator:
    def __init__(self, query: Select, table_stats: Mapping[str, TableStats], costs: Costs, dialect: Dialect) -> None:
        self._query, self._table_stats, self._costs, self._dialect = query, table_stats, costs, dialect
        self._levels: dict[int, _Level] = {}
        self._sources: dict[tuple[int, tuple[KeyEstimate, ...]], Estimate] = {}
        self._searchable: dict[tuple[Key, Key], bool] = {}
        self._known: dict[tuple[KeyEstimate, ...], Estimate] = {}

    @functools.cached_property
    def _row_bytes(self) -> float:
        return row_bytes(self._query)

    @functools.cached_property
    def _values_per_row(self) -> float:
        """Integers and dates are the cheapest to send and to read."""
        kinds = (output.value.type for output in self._query.outputs)
        values = sum(1 if types.is_integer(kind) or kind == types.DATE else 2.5 for kind in kinds) or 1
        # Only a plain scan can be read in pieces.
        return values * (1 if len(self._query.scans()) == 1 and self._query.group is None else 2)

    @functools.cached_property
    def _refs(self) -> dict[Key, Ref]:
        exprs = (expr for level in self._query.levels() for expr in level.expressions())
        return {_key(node): node for expr in exprs for node in walk(expr) if isinstance(node, Ref)}

    @functools.cached_property
    def _nested_work(self) -> Work:
        """Nested scans are priced at their worst, because one wrong estimate would make them quadratic."""
        groups = self._dialect.nested_scans(self._query)
        pairs = sum(math.prod(self._table_stats[scan.alias].rows for scan in scans) for scans in groups)
        return Work(joined=min(pairs, _MAX_ROWS))

    def estimate(self, key_estimates: tuple[KeyEstimate, ...] = ()) -> Estimate:
        if key_estimates not in self._known:
            found = self._select(self._query, key_estimates)
            values = found.rows * self._values_per_row
            work = found.work + Work(1, returned=values, bytes=found.rows * self._row_bytes) + self._nested_work
            self._known[key_estimates] = Estimate(found.rows, work, found.distinct)
        return self._known[key_estimates]

    def seconds(self, estimate: Estimate) -> float:
        return self._costs.seconds(estimate.work)

    def combinations(self, estimate: Estimate, exprs: Sequence[Expr]) -> float:
        """How many different values these have together; with none, the rows."""
        most = min(math.prod(self.distinct(estimate, each) for each in exprs), _MAX_ROWS) if exprs else estimate.rows
        return min(most, estimate.rows)

    def distinct(self, estimate: Estimate, expr: Expr) -> float:
        if key := field_key(expr):
            return min(self._values(estimate, key), estimate.rows)
        most = math.prod(self.distinct(estimate, ref) for ref in set(free_refs(expr)))
        if isinstance(expr, Call):
            most = min(most, 3 if expr.type == types.BOOLEAN else FUNCTIONS[expr.op].distinct(expr, most))
        return min(most, estimate.rows)

    def _values(self, estimate: Estimate, key: Key) -> float:
        if key in estimate.distinct or (stats := self._table_stats.get(key[0])) is None:
            return estimate.distinct.get(key, math.inf)
        whole = stats.distinct.get(key[1], stats.rows)
        # A value survives a condition on other columns if any of its rows does.
        left = whole * (1 - (1 - stats.kept / stats.rows) ** (stats.rows / whole))
        return float(max(min(left, stats.listed.get(key[1], left)), 1))

    def _select(self, query: Select, key_estimates: Sequence[KeyEstimate]) -> Estimate:
        found = self._source(query.relations, query.where, key_estimates)
        if (rows := self._rows_from_index_end(query)) is not None:
            return Estimate(min(rows, found.rows), Work(read=rows, looked_up=rows + 1))
        if query.group is not None:
            groups = self.combinations(found, query.group) if query.group else 1
            computed = [*(output.value for output in query.outputs), *query.having]
            calls = {node for each in computed for node in walk(each) if isinstance(node, Call)}
            terms = len(query.group) + sum(1 if call.args else COUNTING for call in calls)
            work = Work(aggregated=aggregated_values(found.rows, groups, terms))
            if is_grouped_in_key_order(query):
                work = Work(aggregated=found.rows * terms)
            if self._walks_index(query, key_estimates):
                found, work = Estimate(0, Work(read=groups, looked_up=groups), found.distinct), Work()
            found = Estimate(
                max(groups * HAVING_SELECTIVITY ** len(query.having), 1), found.work + work, found.distinct
            )
        if query.limit is not None and query.limit < found.rows:
            stops_early = query.group is None and not query.order
            work = found.work * (query.limit / found.rows) if stops_early else found.work + Work(aggregated=found.rows)
            found = Estimate(max(query.limit, 1), work, found.distinct)
        return found

    def _rows_from_index_end(self, query: Select) -> int | None:
        """How many rows a query reads that wants only the first or last numbers of an index; None for any other."""
        match query:
            case Select(outputs, (Scan(_, alias),), (), group, (), order, limit):
                extremes = [
                    each.args[0] for out in outputs if isinstance(each := out.value, Call) and each.op in ("min", "max")
                ]
                if group == () and len(extremes) == len(outputs):
                    keys, rows = extremes, 1
                else:
                    keys, rows = [key.value for key in order if group is None and len(order) == 1], limit or 0
                weight = self._table_stats[alias].look_up_weight
                if keys and all(
                    isinstance(key, Ref) and types.is_integer(key.type) and weight([key.column.name]) for key in keys
                ):
                    return max(rows, 1)
        return None

    def _walks_index(self, query: Select, key_estimates: Sequence[KeyEstimate]) -> bool:
        """Whether all that is asked is which values an index begins with."""
        match query:
            case Select(outputs, (Scan(_, alias),), (), (Ref() as key,), ()) if all(
                out.value == key for out in outputs
            ):
                return self._table_stats[alias].look_up_weight([key.column.name]) > 0 and all(
                    each.alias != alias for each in key_estimates
                )
        return False

    def _level(self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...]) -> "_Level":
        if id(relations) not in self._levels:
            self._levels[id(relations)] = _Level(relations, conditions, self._table_stats)
        return self._levels[id(relations)]

    def _source(
        self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...], key_estimates: Sequence[KeyEstimate]
    ) -> Estimate:
        key = id(relations), tuple(key_estimates)
        if key not in self._sources:
            self._sources[key] = self._joined(relations, conditions, key_estimates)
        return self._sources[key]

    def _joined(
        self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...], key_estimates: Sequence[KeyEstimate]
    ) -> Estimate:
        level = self._level(relations, conditions)
        sides = {each.alias: self._side(each, key_estimates) for each in relations if not isinstance(each, LeftJoin)}
        first = min(
            sides.values(), key=lambda side: side.estimate.rows if self._dialect.knows_columns else side.reached
        )
        found, present = first.estimate, {first.alias}
        del sides[first.alias]
        while sides:
            pairs = {alias: [pair for pair in level.pairs[alias] if pair[0][0] in present] for alias in sides}
            reached = [alias for alias in sides if pairs[alias]] or list(sides)
            alias = min(reached, key=lambda each: self._matches(found, sides[each].estimate, pairs[each]))
            found = self._join(found, sides.pop(alias), pairs[alias], first if len(present) == 1 else None)
            present.add(alias)
        for outer in (each for each in relations if isinstance(each, LeftJoin)):
            side, outside = self._inner_side(outer.relations, outer.on, key_estimates)
            joined = self._join(found, side, outside)
            distinct = side.estimate.distinct | found.distinct
            found = Estimate(max(found.rows, joined.rows), joined.work, distinct, found.foreseen)
        found = replace(found, rows=max(found.rows * level.selectivity, 1))
        for condition in level.with_subqueries:
            found = self._filter_by_subqueries(found, condition, key_estimates)
        return found

    def _side(self, relation: Scan | Derived, key_estimates: Sequence[KeyEstimate]) -> _Side:
        if isinstance(relation, Derived):
            inner = self._select(relation.query, key_estimates)
            distinct = {
                (relation.alias, each.name): self.distinct(inner, each.value) for each in relation.query.outputs
            }
            return _Side(Estimate(inner.rows, inner.work, distinct), relation.alias)
        stats = self._table_stats[relation.alias]
        own = [each for each in key_estimates if each.alias == relation.alias]
        ways = [Work(read=stats.rows, scanned=stats.rows * (1 + (stats.tested + 2 * len(own)) / 4))]
        if stats.found is not None:
            ways.append(
                Work(
                    read=stats.found,
                    looked_up=(1 + stats.found) * (stats.look_up_weight(stats.listed) or stats.detour),
                )
            )
        ways += [
            Work(read=stats.rows * each.selectivity, looked_up=(each.keys + stats.rows * each.selectivity) * weight)
            for each in own
            if (weight := stats.look_up_weight(each.columns))
        ]
        found = Estimate(
            max(stats.kept * math.prod(each.selectivity for each in own), 1), min(ways, key=self._costs.seconds)
        )
        for each in own:
            for key in ((relation.alias, column) for column in each.columns):
                found.distinct[key] = min(self._values(found, key), each.keys)
        return _Side(found, relation.alias, stats)

    def _inner_side(
        self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...], key_estimates: Sequence[KeyEstimate]
    ) -> tuple[_Side, list[tuple[Key, Key]]]:
        """A subquery or the right side of an outer join, and its equalities with the columns around it."""
        outside = self._level(relations, conditions).outside
        alias = outside[0][1][0] if outside else ""
        return _Side(self._source(relations, conditions, key_estimates), alias, self._table_stats.get(alias)), outside

    def _spread(self, left: Estimate, right: Estimate, pairs: Sequence[tuple[Key, Key]]) -> float:
        """One in how many pairs of rows match."""
        spreads = []
        for pair in pairs:
            wholes = [
                p.distinct[key[1]] for key in pair if (p := self._table_stats.get(key[0])) and key[1] in p.distinct
            ]
            sides = [min(self._values(side, key), side.rows) for side, key in zip((left, right), pair, strict=True)]
            if all(key in side.distinct or self._is_listed(key) for side, key in zip((left, right), pair, strict=True)):
                # Both sides were cut down to the same keys.
                spreads.append(max(sides))
            else:
                sizes = [p.rows for key in pair if (p := self._table_stats.get(key[0]))]
                spreads.append(max(wholes) if wholes else min(sizes, default=max(sides)))
        tables = [p.rows for pair in pairs for key in pair if (p := self._table_stats.get(key[0]))]
        return max(min(math.prod(spreads), min(tables, default=math.inf)), *spreads, 1) if pairs else 3

    def _is_listed(self, key: Key) -> bool:
        return key[0] in self._table_stats and key[1] in self._table_stats[key[0]].listed

    def _matches(self, left: Estimate, right: Estimate, pairs: Sequence[tuple[Key, Key]]) -> float:
        return min(max(left.rows * right.rows / self._spread(left, right, pairs), 1), _MAX_ROWS)

    def _look_ups(self, rows: float, side: _Side, pairs: Sequence[tuple[Key, Key]]) -> _LookUps | None:
        if (stats := side.stats) is None:
            return None
        sought = {
            theirs[1]: self._commonest(ours)
            for ours, theirs in pairs
            if theirs[0] == side.alias and self._can_look_up(theirs, ours)
        }
        if not (weight := stats.look_up_weight(sought)):
            return None
        average, skewed = stats.reach(sought)
        work = Work(read=rows * skewed, looked_up=rows * (2 + skewed) * weight)
        return _LookUps(work, Work(looked_up=rows * (skewed - average) * weight))

    def _can_look_up(self, key: Key, sought: Key) -> bool:
        if (key, sought) not in self._searchable:
            self._searchable[key, sought] = self._dialect.can_look_up(self._refs[key], self._refs[sought])
        return self._searchable[key, sought]

    def _commonest(self, key: Key) -> float | None:
        if (stats := self._table_stats.get(key[0])) is None:
            return None
        return 0 if stats.table.primary_key == key[1:] else stats.commonest.get(key[1])

    def _likely(self, without_index: Work, with_index: Sequence[_LookUps], *, prefers_index: bool) -> Work:
        """The work of the way that the source is likely to take, and all that skew might add to it.

        With `prefers_index`, it takes an index if it has one, whatever that costs.
        """
        ways = [each.work + each.hidden * -1 for each in with_index]
        if not (ways and prefers_index):
            ways.append(without_index)
        hidden = max((each.hidden for each in with_index), key=self._costs.seconds, default=Work())
        return min(ways, key=self._costs.seconds) + hidden

    def _misled(self, outer: Estimate, inner: Estimate, look_ups: _LookUps | None, hashing: Work) -> Work | None:
        """The work of a nested loop that the source would choose because it expects too few outer rows, if any."""
        if self._dialect.prefers_indexes or not self._dialect.loops_over_few_rows:
            return None
        if look_ups is not None:
            expected = (look_ups.work + look_ups.hidden * -1) * outer.foreseen
            is_chosen = outer.foreseen < 1 and self._costs.seconds(expected) < self._costs.seconds(hashing)
            return look_ups.work if is_chosen else None
        if outer.rows * outer.foreseen > _FEW_ROWS:
            return None
        return hashing + Work(joined=max(outer.most_rows, _DOUBTED_ROWS) * inner.rows)

    def _join(
        self, left: Estimate, side: _Side, pairs: Sequence[tuple[Key, Key]], only: _Side | None = None
    ) -> Estimate:
        """`only` is the one relation on the left, if the source may also look up its rows from the right."""
        right = side.estimate
        rows = self._matches(left, right, pairs)
        if not pairs:
            compared = (left.most_rows if only and only.stats else left.rows) * right.rows
        else:
            compared = left.rows + right.rows if self._dialect.hashes_joins else left.most_rows * right.most_rows
        indexed = [forward] if (forward := self._look_ups(left.rows, side, pairs)) else []
        if only and (backward := self._look_ups(right.rows, only, [(theirs, ours) for ours, theirs in pairs])):
            indexed.append(backward._replace(work=right.work + backward.work))
        without_index = right.work + Work(joined=compared)
        work = self._misled(left, right, forward, without_index) if pairs else None
        work = work or self._likely(without_index, indexed, prefers_index=self._dialect.prefers_indexes)
        distinct = left.distinct | right.distinct
        for ours, theirs in pairs:
            if ours in distinct or theirs in distinct:
                distinct[ours] = distinct[theirs] = min(self._values(left, ours), self._values(right, theirs))
        spreads = [self._spread(left, right, [pair]) for pair in pairs]
        foreseen = min(self._spread(left, right, pairs) / math.prod(spreads), 1) * left.foreseen * right.foreseen
        return Estimate(rows, left.work + work + Work(joined=rows * 2), distinct, foreseen)

    def _filter_by_subqueries(self, found: Estimate, condition: Expr, key_estimates: Sequence[KeyEstimate]) -> Estimate:
        work, selectivity = found.work, 0.5
        is_negated = isinstance(condition, Call) and condition.op == "not"
        whole = condition.args[0] if isinstance(condition, Call) and is_negated else condition
        for subquery in (node for node in walk(condition) if isinstance(node, Subquery)):
            query = subquery.query
            side, pairs = self._inner_side(query.relations, query.where, key_estimates)
            is_correlated = self._level(query.relations, query.where).is_correlated
            is_join = subquery is whole and (subquery.kind == "exists" or (subquery.kind == "in" and not is_negated))
            if not is_correlated:
                side = _Side(self._select(query, key_estimates))
            value = query.outputs[0].value if subquery.operand else None
            if isinstance(subquery.operand, Ref) and isinstance(value, Ref):
                pairs = [*pairs, (_key(subquery.operand), _key(value))]
                if query.group is None and query.limit is None:
                    side = _Side(side.estimate, value.alias, self._table_stats.get(value.alias))
            inner = side.estimate
            is_hashed = not is_correlated and (is_join or inner.rows < _MAX_HASHED_ROWS)
            if is_hashed or (is_join and pairs and self._dialect.hashes_joins):
                without_index = inner.work + Work(joined=inner.rows + found.rows)
            else:
                without_index = (inner.work * found.most_rows)._replace(read=inner.work.read * found.rows)
            look_ups = self._look_ups(found.rows, side, pairs) if is_join or is_correlated else None
            indexed = [look_ups._replace(work=look_ups.work * len(query.relations))] if look_ups else []
            misled = self._misled(found, inner, look_ups, without_index) if is_join and pairs else None
            prefers_index = is_correlated and self._dialect.prefers_indexes
            work += misled or self._likely(without_index, indexed, prefers_index=prefers_index)
            if subquery is whole and pairs:
                matched = -math.expm1(-self._matches(found, inner, pairs) / found.rows)
                selectivity = max(1 - matched, 0.1) if is_negated else matched
        return replace(found, rows=max(found.rows * selectivity, 1), work=work)


class _Level:
    """The conditions of one FROM, sorted by what they do."""

    def __init__(
        self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...], table_stats: Mapping[str, TableStats]
    ):
        own = {each.alias for each in flattened(relations) if not isinstance(each, LeftJoin)}
        self.pairs: dict[str, list[tuple[Key, Key]]] = defaultdict(list)
        """For each alias, the columns that equal one of its own, which stands second."""
        self.outside: list[tuple[Key, Key]] = []
        self.with_subqueries: list[Expr] = []
        self.selectivity = 1.0
        self.is_correlated = False
        for condition in (part for each in conditions for part in conjuncts(each)):
            read = aliases(condition)
            self.is_correlated |= not read <= own
            match condition:
                case _ if any(isinstance(node, Subquery) for node in walk(condition)):
                    self.with_subqueries.append(condition)
                case Call("=", (Ref() as left, Ref() as right)) if len(read) == 2:
                    for ours, theirs in ((left, right), (right, left)):
                        pairs = self.pairs[theirs.alias] if ours.alias in own else self.outside
                        pairs += [(_key(ours), _key(theirs))] if theirs.alias in own else []
                case _ if len(read) != 1 or not read <= table_stats.keys():
                    # What an OR says about each single table has been counted there.
                    self.selectivity *= (
                        0.5 if isinstance(condition, Call) and condition.op == "or" else guessed_selectivity(condition)
                    )


def _key(ref: Ref) -> Key:
    return ref.alias, ref.column.name


def row_bytes(query: Select) -> float:
    return sum(_width(output.value) + 1 for output in query.outputs) + 2


def _width(expr: Expr) -> float:
    return _BYTES.get(expr.type) or (7 if types.family(expr.type) is types.Family.EXACT else 24)
