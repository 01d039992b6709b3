"""Estimates the rows that a source's query returns, and the work that the source does for it.

The estimator simulates a simple plan: it starts from a small table and joins each next one by an index or by
hashing, whichever is cheaper at that source. Columns are taken to be independent. Where the source's own optimizer is
likely to choose a slower method, that method is priced.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plait.algebra import types
from plait.algebra.costs import COUNTING, Costs, Work, aggregated_values
from plait.algebra.functions import FUNCTIONS
from plait.algebra.functions.json import PATH_OPS
from plait.algebra.queries import (
    Call,
    Derived,
    Expr,
    LeftJoin,
    Ref,
    Relation,
    Scan,
    Select,
    aliases,
    calls,
    conjuncts,
    flattened,
    free_refs,
    is_grouped_in_key_order,
    subqueries,
    walk,
)
from plait.planner.index_order import walked_column
from plait.planner.optimize.statistics import HAVING_SELECTIVITY, TableStats, counted_key, guessed_selectivity
from plait.planner.optimize.transfers import Reduction
from plait.planner.scan_limit import index_searches
from plait.sources.dialect import Dialect

Key = tuple[str, str]
"""An alias and a column's name."""
Pairs = Sequence[tuple[Key, Key]]
"""The columns that the equalities of a join compare: the left side's first."""
Reductions = tuple[Reduction, ...]

_BYTES = {"VARCHAR": 24, "BOOLEAN": 2, "SMALLINT": 3, "INTEGER": 6, "DATE": 7, "BIGINT": 8, "DOUBLE": 14}
_MAX_HASHED_ROWS = 30_000
"""Beyond this, a server may answer NOT IN by reading the subquery again for each row."""
_MAX_ROWS = 1e30
_COMPARING = 1.5
"""The cost of one comparison while rows are sorted for a window, relative to that of aggregating a value."""
_JSON_TEST = 10
"""The cost of testing a row for an odd JSON value, relative to that of aggregating a value."""
_FEW_ROWS, _DOUBTED_ROWS = 3, 30
"""A source that expects at most 3 rows may choose a nested loop. As it may be wrong, that is priced for 30 rows."""


@dataclass
class Estimate:
    rows: float
    work: Work
    distinct: dict[Key, float] = field(default_factory=dict)
    """Upper bounds on the distinct values of columns, where a reduction or a join has set one."""
    expected_fraction: float = 1
    """The fraction of these rows that the source expects. It underestimates a join on a composite key."""

    @property
    def most_rows(self) -> float:
        """The rows if no predicate drops any. Quadratic work is priced by this bound, as estimates can be wrong."""
        return max(self.rows, self.work.read)


class _LookUps(NamedTuple):
    """The work of a join through an index."""

    work: Work
    skew: Work
    """The part of `work` that skew causes. A source plans by averages, so it does not foresee this part."""


@dataclass
class _Side:
    """A relation that is about to be joined."""

    estimate: Estimate
    alias: str = ""
    stats: TableStats | None = None

    @property
    def kept(self) -> float:
        """The fraction of its rows that conditions and keys leave."""
        return self.estimate.rows / self.stats.rows if self.stats else 1

    @property
    def reached(self) -> float:
        """Its rows as estimated by a source that has statistics only for its indexes."""
        return self.estimate.work.read if self.stats else self.estimate.rows


class Estimator:
    def __init__(self, query: Select, table_stats: Mapping[str, TableStats], costs: Costs, dialect: Dialect) -> None:
        self._query, self._stats, self._costs, self._dialect = query, table_stats, costs, dialect
        self._levels: dict[int, _Level] = {}
        self._joins: dict[tuple[_Level, Reductions], Estimate] = {}
        self._searchable: dict[tuple[Key, Key], bool] = {}
        self._known: dict[Reductions, Estimate] = {}

    @functools.cached_property
    def _work_per_row(self) -> Work:
        """The work of returning one row. Integers and dates are the cheapest values to send and to read."""
        kinds = (output.value.type for output in self._query.outputs)
        values = sum(1 if types.is_integer(kind) or kind == types.DATE else 2.5 for kind in kinds) or 1
        is_read_in_parallel = len(self._query.scans()) == 1 and self._query.group is None
        return Work(returned=values * (1 if is_read_in_parallel else 2), bytes=row_bytes(self._query))

    @functools.cached_property
    def _refs(self) -> dict[Key, Ref]:
        nodes = (node for level in self._query.levels() for node in walk(*level.expressions()))
        return {_key(node): node for node in nodes if isinstance(node, Ref)}

    @functools.cached_property
    def _fixed_work(self) -> Work:
        """The statement and its nested scans. Those are priced at their worst, as a misestimate is quadratic there."""
        groups = self._dialect.nested_scans(self._query)
        pairs = sum(math.prod(self._stats[scan.alias].rows for scan in scans) for scans in groups)
        return Work(statements=1, joined=min(pairs, _MAX_ROWS))

    def estimate(self, reductions: Reductions = ()) -> Estimate:
        if reductions not in self._known:
            found = self._select(self._query, reductions)
            work = found.work + self._work_per_row * found.rows + self._fixed_work
            self._known[reductions] = Estimate(found.rows, work, found.distinct)
        return self._known[reductions]

    def groups(self, reductions: Reductions) -> float:
        """The number of the query's groups, before HAVING and LIMIT."""
        found = self._joined(self._level(self._query.relations, self._query.where), reductions)
        return self.combinations(found, self._query.group or ())

    def combinations(self, estimate: Estimate, exprs: Sequence[Expr]) -> float:
        """The number of distinct combinations of these expressions. Without any, it is the number of rows."""
        most = math.prod(self.distinct(estimate, each) for each in exprs) if exprs else estimate.rows
        return min(most, estimate.rows, _MAX_ROWS)

    def distinct(self, estimate: Estimate, expr: Expr) -> float:
        if key := counted_key(expr):
            return min(self._values(estimate, key), estimate.rows)
        most = math.prod(self.distinct(estimate, ref) for ref in set(free_refs(expr)))
        if isinstance(expr, Call) and expr.type == types.BOOLEAN:
            most = min(most, 3)
        elif isinstance(expr, Call):
            inputs = min(most, math.prod(self.distinct(estimate, arg) for arg in expr.args))
            most = min(most, FUNCTIONS[expr.op].distinct(expr, inputs), self._periods(expr))
        return min(most, estimate.rows)

    def _periods(self, call: Call) -> float:
        """For a function that rounds moments to days or other periods, how many of those the column's range has."""
        row, refs = FUNCTIONS[call.op], free_refs(call)
        if len(refs) != 1 or not row.preimage or types.is_integer(call.type) or refs[0].alias not in self._stats:
            return math.inf
        return row.distinct(call, math.inf) * self._stats[refs[0].alias].spans.get(refs[0].column.name, 1) + 1

    def _values(self, estimate: Estimate, key: Key) -> float:
        if key in estimate.distinct or (stats := self._stats.get(key[0])) is None:
            return estimate.distinct.get(key, math.inf)
        whole = stats.distinct.get(key[1], stats.rows)
        # A value survives a condition on other columns if any of its rows does.
        left = whole * (1 - (1 - stats.kept / stats.rows) ** (stats.rows / whole))
        return float(max(min(left, stats.listed.get(key[1], left), whole * stats.spans.get(key[1], 1)), 1))

    def _select(self, query: Select, reductions: Reductions) -> Estimate:
        found = self._joined(self._level(query.relations, query.where), reductions)
        if self._reads_index_ends(query):
            return Estimate(1, Work(read=1, looked_up=2))
        if ranking := query.ranking:
            partitions = self.combinations(found, ranking.partition) if ranking.partition else 1
            sorting = Work(aggregated=found.rows * math.log2(found.rows + 1) * _COMPARING)
            found = Estimate(min(found.rows, partitions * ranking.limit), found.work + sorting, found.distinct)
        if query.group is not None:
            groups = self.combinations(found, query.group) if query.group else 1
            computed = walk(*(output.value for output in query.outputs), *query.having)
            called = {node for node in computed if isinstance(node, Call)}
            # A piece of JSON is extracted whether or not the rows are grouped.
            terms = len(query.group) + sum(_weight(call) for call in called if call.op != "json_piece")
            terms += _JSON_TEST * sum(map(_tests_json, computed)) + sum(map(_sorting, called))
            work = Work(aggregated=aggregated_values(found.rows, groups, terms))
            if is_grouped_in_key_order(query):
                work = Work(aggregated=found.rows * terms)
            if self._walks_index(query, reductions):
                found, work = Estimate(0, Work(read=groups, looked_up=groups), found.distinct), Work()
            kept = max(groups * HAVING_SELECTIVITY ** len(query.having), 1)
            found = Estimate(kept, found.work + work, found.distinct)
        if query.limit is not None and query.limit < found.rows:
            stops_early = query.group is None and not query.order
            work = found.work * (query.limit / found.rows) if stops_early else found.work + Work(aggregated=found.rows)
            if ref := walked_column(query, self._dialect):
                work = min(work, self._walk(query, ref, query.limit / found.rows, reductions), key=self._costs.seconds)
            found = Estimate(max(query.limit, 1), work, found.distinct)
        return found

    def _walk(self, query: Select, ref: Ref, fraction: float, reductions: Reductions) -> Work:
        """The work of reading a fraction of a table from one end of an index, and joining only those rows."""
        stats = self._stats[ref.alias]
        is_narrowed = ref.column.name in index_searches(query.where, ref.alias) or not stats.look_up_weight(
            [ref.column.name]
        )
        walked = ((is_narrowed and stats.found) or stats.rows) * fraction
        walk = Work(read=walked, looked_up=(1 + walked) * (stats.look_up_weight([ref.column.name]) or stats.detour))
        side = self._side(Scan(stats.table, ref.alias), reductions)
        side.estimate = Estimate(max(side.estimate.rows * fraction, 1), walk, side.estimate.distinct)
        return self._joined_from(self._level(query.relations, query.where), reductions, side).work

    def _reads_index_ends(self, query: Select) -> bool:
        """Whether the query asks only for the `min` or `max` of indexed integers."""
        match query:
            case Select(outputs, (Scan(_, alias),), (), (), ()) if outputs:
                keys = [it.args[0] for out in outputs if isinstance(it := out.value, Call) and it.op in ("min", "max")]
                weight = self._stats[alias].look_up_weight
                return len(keys) == len(outputs) and all(
                    isinstance(key, Ref) and types.is_integer(key.type) and weight([key.column.name]) for key in keys
                )
        return False

    def _walks_index(self, query: Select, reductions: Reductions) -> bool:
        """Whether the query asks only for the distinct values of an index's first column, which need no table."""
        match query:
            case Select(outputs, (Scan(_, alias),), (), (Ref() as key,), ()):
                is_bare = all(out.value == key for out in outputs) and all(each.alias != alias for each in reductions)
                return is_bare and self._stats[alias].look_up_weight([key.column.name]) > 0
        return False

    def _level(self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...]) -> "_Level":
        if id(relations) not in self._levels:
            self._levels[id(relations)] = _Level(relations, conditions, self._stats.keys())
        return self._levels[id(relations)]

    def _joined(self, level: "_Level", reductions: Reductions) -> Estimate:
        """The result of a FROM clause under its conditions."""
        if (level, reductions) not in self._joins:
            ways = (self._joined_from(level, reductions, first) for first in self._starts(level, reductions))
            self._joins[level, reductions] = min(ways, key=lambda each: self._costs.seconds(each.work))
        return self._joins[level, reductions]

    def _starts(self, level: "_Level", reductions: Reductions) -> list[_Side]:
        """Where a join may begin: with the smallest relation, or with the table that its conditions narrow most."""
        sides = [self._side(each, reductions) for each in level.relations if not isinstance(each, LeftJoin)]
        if not self._dialect.knows_columns:
            return [min(sides, key=lambda side: side.reached)]
        smallest = min(sides, key=lambda side: side.estimate.rows)
        narrowest = min(sides, key=lambda side: side.kept)
        return [smallest, narrowest] if len(sides) > 2 and narrowest.kept < smallest.kept else [smallest]

    def _joined_from(self, level: "_Level", reductions: Reductions, first: _Side) -> Estimate:
        relations = level.relations
        others = (each for each in relations if not isinstance(each, LeftJoin) and each.alias != first.alias)
        sides = {each.alias: self._side(each, reductions) for each in others}
        found, present = first.estimate, {first.alias}
        while sides:
            pairs = {alias: [pair for pair in level.pairs[alias] if pair[0][0] in present] for alias in sides}
            reached = [alias for alias in sides if pairs[alias]] or list(sides)
            alias = min(reached, key=lambda each: self._matches(found, sides[each].estimate, pairs[each]))
            found = self._join(found, sides.pop(alias), pairs[alias], first if len(present) == 1 else None)
            present.add(alias)
        for outer in (each for each in relations if isinstance(each, LeftJoin)):
            inner = self._level(outer.relations, outer.on)
            side = self._inner_side(inner, reductions)
            joined = self._join(found, side, inner.outside)
            distinct = side.estimate.distinct | found.distinct
            found = Estimate(max(found.rows, joined.rows), joined.work, distinct, found.expected_fraction)
        found = replace(found, rows=max(found.rows * level.selectivity, 1))
        for condition in level.with_subqueries:
            found = self._filter_by_subqueries(found, condition, reductions)
        return found

    def _side(self, relation: Scan | Derived, reductions: Reductions) -> _Side:
        if isinstance(relation, Derived):
            inner = self._select(relation.query, reductions)
            distinct = {
                (relation.alias, each.name): self.distinct(inner, each.value) for each in relation.query.outputs
            }
            return _Side(Estimate(inner.rows, inner.work, distinct), relation.alias)
        stats = self._stats[relation.alias]
        own = [each for each in reductions if each.alias == relation.alias]
        ways = [Work(read=stats.rows, scanned=stats.rows * (1 + (stats.tested + 2 * len(own)) / 4))]
        if stats.found is not None:
            weight = stats.look_up_weight(stats.listed) or stats.detour
            ways.append(Work(read=stats.found, looked_up=(1 + stats.found) * weight))
        ways += [
            Work(read=stats.rows * each.selectivity, looked_up=(each.keys + stats.rows * each.selectivity) * weight)
            for each in own
            if (weight := stats.look_up_weight(each.columns))
        ]
        rows = max(stats.kept * math.prod(each.selectivity for each in own), 1)
        found = Estimate(rows, min(ways, key=self._costs.seconds))
        for each in own:
            for key in ((relation.alias, column) for column in each.columns):
                found.distinct[key] = min(self._values(found, key), each.keys)
        return _Side(found, relation.alias, stats)

    def _inner_side(self, level: "_Level", reductions: Reductions) -> _Side:
        """A correlated subquery, or the right side of an outer join."""
        alias = level.outside[0][1][0] if level.outside else ""
        return _Side(self._joined(level, reductions), alias, self._stats.get(alias))

    def _pairs_per_match(self, left: Estimate, right: Estimate, pairs: Pairs) -> float:
        """The inverse of a join's selectivity."""
        divisors = []
        for pair in pairs:
            sides = list(zip((left, right), pair, strict=True))
            tables = {key: stats for key in pair if (stats := self._stats.get(key[0]))}
            sizes = [stats.rows for stats in tables.values()]
            values = max(min(self._values(side, key), side.rows) for side, key in sides)
            # Where both sides were filtered by keys, those are probably the same keys.
            if all(key in side.distinct or (key in tables and key[1] in tables[key].listed) for side, key in sides):
                divisors.append(values)
            else:
                known = (stats.distinct[name] for (_, name), stats in tables.items() if name in stats.distinct)
                divisors.append(self._in_use(left, right, pair, max(known, default=min(sizes, default=values))))
        # A side whose columns are of one table has at most one combination of them for each of that table's rows.
        wholes = ({alias for alias, _ in keys} for keys in zip(*pairs, strict=True))
        most = [self._stats[alias].rows for alias, *others in wholes if not others and alias in self._stats]
        return max(min([math.prod(divisors), *most]), *divisors, 1) if pairs else 3

    def _in_use(self, left: Estimate, right: Estimate, pair: tuple[Key, Key], domain: float) -> float:
        """How many of the keys of an equality count, if one side's rows use only a few of the other side's keys."""
        sides = ((pair[0], right, pair[1]), (pair[1], left, pair[0]))
        counts = (
            stats.keys_in_use(name, domain, min(self._values(other, key), other.rows))
            for (alias, name), other, key in sides
            if (stats := self._stats.get(alias))
        )
        return min(counts, default=domain)

    def _matches(self, left: Estimate, right: Estimate, pairs: Pairs) -> float:
        return min(max(left.rows * right.rows / self._pairs_per_match(left, right, pairs), 1), _MAX_ROWS)

    def _look_ups(self, rows: float, side: _Side, pairs: Pairs) -> _LookUps | None:
        """The work of finding the partners of so many rows through an index of `side`, if one serves."""
        if (stats := side.stats) is None:
            return None
        sought = {
            theirs[1]: self._commonest(ours)
            for ours, theirs in pairs
            if theirs[0] == side.alias and self._can_look_up(theirs, ours)
        }
        if not (weight := stats.look_up_weight(sought)):
            return None
        average, skewed = stats.rows_per_look_up(sought)
        work = Work(read=rows * skewed, looked_up=rows * (2 + skewed) * weight)
        return _LookUps(work, Work(looked_up=rows * (skewed - average) * weight))

    def _can_look_up(self, key: Key, sought: Key) -> bool:
        if (key, sought) not in self._searchable:
            self._searchable[key, sought] = self._dialect.can_look_up(self._refs[key], self._refs[sought])
        return self._searchable[key, sought]

    def _commonest(self, key: Key) -> float | None:
        if (stats := self._stats.get(key[0])) is None:
            return None
        return 0 if stats.table.primary_key == key[1:] else stats.commonest.get(key[1])

    def _likely(self, without_index: Work, with_index: Sequence[_LookUps], *, prefers_index: bool) -> Work:
        """The work of the join method that the source is likely to choose, plus all that skew might add to it.

        With `prefers_index`, the source takes an index if it has one, whatever that costs.
        """
        ways = [each.work + each.skew * -1 for each in with_index]
        if not (ways and prefers_index):
            ways.append(without_index)
        skew = max((each.skew for each in with_index), key=self._costs.seconds, default=Work())
        return min(ways, key=self._costs.seconds) + skew

    def _misled(self, outer: Estimate, inner: Estimate, look_ups: _LookUps | None, hashing: Work) -> Work | None:
        """The work of a nested loop that the source would choose because it expects too few outer rows, if any."""
        if self._dialect.prefers_indexes or not self._dialect.loops_over_few_rows:
            return None
        if look_ups is not None:
            expected = (look_ups.work + look_ups.skew * -1) * outer.expected_fraction
            is_chosen = outer.expected_fraction < 1 and self._costs.seconds(expected) < self._costs.seconds(hashing)
            return look_ups.work if is_chosen else None
        if outer.rows * outer.expected_fraction > _FEW_ROWS:
            return None
        return hashing + Work(joined=max(outer.most_rows, _DOUBTED_ROWS) * inner.rows)

    def _join(self, left: Estimate, side: _Side, pairs: Pairs, only: _Side | None = None) -> Estimate:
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
        fraction = left.expected_fraction * right.expected_fraction
        for pair in pairs:
            # A source takes all the keys of a table to be in use.
            domain = max(
                (self._stats[alias].distinct.get(name, 1) for alias, name in pair if alias in self._stats), default=1
            )
            fraction *= self._in_use(left, right, pair, domain) / domain
        if len(pairs) > 1:
            if_independent = math.prod(self._pairs_per_match(left, right, [pair]) for pair in pairs)
            fraction *= min(self._pairs_per_match(left, right, pairs) / if_independent, 1)
        return Estimate(rows, left.work + work + Work(joined=rows * 2), distinct, fraction)

    def _filter_by_subqueries(self, found: Estimate, condition: Expr, reductions: Reductions) -> Estimate:
        work, selectivity = found.work, 0.5
        is_negated = isinstance(condition, Call) and condition.op == "not"
        whole = condition.args[0] if isinstance(condition, Call) and is_negated else condition
        for subquery in subqueries(condition):
            query = subquery.query
            level = self._level(query.relations, query.where)
            pairs, is_correlated = level.outside, level.is_correlated
            side = self._inner_side(level, reductions) if is_correlated else _Side(self._select(query, reductions))
            is_join = subquery is whole and (subquery.kind == "exists" or (subquery.kind == "in" and not is_negated))
            value = query.outputs[0].value if subquery.operand else None
            if isinstance(subquery.operand, Ref) and isinstance(value, Ref):
                pairs = [*pairs, (_key(subquery.operand), _key(value))]
                if query.group is None and query.limit is None:
                    side = _Side(side.estimate, value.alias, self._stats.get(value.alias))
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
    """One FROM clause, with its conditions classified."""

    def __init__(self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...], tables: Set[str]) -> None:
        """`tables` are the aliases whose own conditions are already counted in their statistics."""
        self.relations = relations
        own = {each.alias for each in flattened(relations) if not isinstance(each, LeftJoin)}
        self.pairs: dict[str, list[tuple[Key, Key]]] = defaultdict(list)
        """For each alias, its equalities with other relations of this level. Its own column stands second."""
        self.outside: list[tuple[Key, Key]] = []
        """The equalities with columns from outside this level, which stand first."""
        self.with_subqueries: list[Expr] = []
        self.selectivity = 1.0
        self.is_correlated = False
        for condition in (part for each in conditions for part in conjuncts(each)):
            read = aliases(condition)
            self.is_correlated |= not read <= own
            match condition:
                case _ if subqueries(condition):
                    self.with_subqueries.append(condition)
                case Call("=", (Ref() as left, Ref() as right)) if len(read) == 2:
                    for ours, theirs in ((left, right), (right, left)):
                        pairs = self.pairs[theirs.alias] if ours.alias in own else self.outside
                        pairs += [(_key(ours), _key(theirs))] if theirs.alias in own else []
                case _ if len(read) != 1 or not read <= tables:
                    # What an OR implies for each single table is already counted in that table's statistics.
                    is_or = isinstance(condition, Call) and condition.op == "or"
                    self.selectivity *= 0.5 if is_or else guessed_selectivity(condition)


def _weight(call: Call) -> float:
    """The cost of a call on each row of a grouping. Setting the odd rows apart takes only a comparison."""
    first = call.args[0] if call.args else None
    is_carried = call.op == "case" and isinstance(first, Call) and first.op == "is_odd"
    return COUNTING if first is None or is_carried or call.op in ("is_odd", "unless_odd") else 1


def _sorting(call: Call) -> float:
    """The further cost of `count(DISTINCT x)`, relative to that of a plain aggregate. A server sorts, on one core."""
    if call.op != "count_distinct":
        return 0
    return 2 if types.is_integer(call.args[0].type) or call.args[0].type == types.DATE else 10


def _tests_json(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op in ("is_odd", "unless_odd") and calls(expr.args, *PATH_OPS)


def _key(ref: Ref) -> Key:
    return ref.alias, ref.column.name


def row_bytes(query: Select) -> float:
    kinds = (output.value.type for output in query.outputs)
    return 2 + sum(1 + _BYTES.get(kind, 7 if types.family(kind) is types.Family.EXACT else 24) for kind in kinds)
