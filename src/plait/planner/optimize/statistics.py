"""What is known, or must be assumed, about each table that a query reads."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.costs import ASSUMED_ROWS
from plait.algebra.functions import FUNCTIONS
from plait.algebra.functions.json import path_of, steps_of
from plait.algebra.queries import (
    COUNT_ROWS,
    Call,
    Expr,
    Literal,
    Output,
    Ref,
    Scan,
    Select,
    conjuncts,
    field_key,
    free_refs,
    under_alias,
    value_key,
)
from plait.algebra.tables import Table
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze import aggregation, json_paths
from plait.planner.analyze.key_graph import ComputedKey, Reducer
from plait.planner.blocks import Input, Use, uses
from plait.planner.pushdown.parts import Divider
from plait.planner.scan_limit import index_searches, is_other_search
from plait.planner.sources import Sources
from plait.sources.dialect import Dialect
from plait.sources.letter_case import CASES
from plait.sql import syntax
from plait.sql.nodes import Cast

GUESSED_SELECTIVITY, HAVING_SELECTIVITY = 1 / 3, 0.02
_MOST_LISTED = 0.5
"""The guessed selectivity of a long IN list."""
_ROWS_PER_BUSY_KEY, _MOST_WANTED = 30, 1 / 3
_ALIAS = "t"
_LONG_LIST = 200
"""The values of a longer IN list are taken to be of average frequency. Asking about them costs as much as the fetch."""
_INDEX_DOUBT, _KEY_DOUBT = 30, 1000
"""A source may choose an index that reads this many times as many rows as the best one. The factor for the primary key
is larger, since the source may expect its rows to be adjacent."""


@dataclass(frozen=True)
class TableStats:
    table: Table
    rows: float
    kept: float
    """The rows that meet the table's own predicates."""
    found: float | None
    """The rows that the best index reads under those predicates; None if no index serves them."""
    tested: int
    """How many columns those predicates read."""
    distinct: dict[str, float]
    """The distinct values in the whole table, for the columns where that is known."""
    listed: Mapping[str, int]
    """For each column with an `=` or IN predicate, how many values that allows."""
    detour: float
    """The cost of a look-up through a secondary index, relative to one by the primary key."""
    commonest: Mapping[str, float]
    """The fraction of rows that have a column's commonest value, where that was asked; 0 if no value stands out."""
    indexed: frozenset[str]
    """The expressions over join columns that an index serves, each by the name in its `value_key`."""
    spans: Mapping[str, float]
    """For a column that must lie in a range, the fraction of the rows in that range, where it is known."""

    def values_of(self, expr: Expr) -> float | None:
        """The distinct values of an expression in the whole table, if those of its columns are known."""
        if key := counted_key(expr):
            return self.distinct.get(key[1])
        if not isinstance(expr, Call):
            return 1
        if None in (counts := [*map(self.values_of, expr.args)]):
            return None
        return min(FUNCTIONS[expr.op].distinct(expr, math.prod(filter(None, counts))), self.rows)

    def keys_in_use(self, column: str, domain: float, wanted: float) -> float:
        """From how many keys the `wanted` ones are in effect drawn, if a column refers to a table of `domain` keys.

        A calendar has far more days than the facts use, and a query asks for days that have facts. Where a few keys
        have all the rows, the wanted keys are therefore taken to be among those, up to a share of the rows.
        """
        used = self.distinct.get(column, math.inf)
        return min(domain, max(used, wanted / _MOST_WANTED)) if self.rows >= used * _ROWS_PER_BUSY_KEY else domain

    def look_up_weight(self, columns: Iterable[str]) -> float:
        """The cost of a look-up by these columns, relative to one by the primary key; 0 if no index serves them."""
        wanted = set(columns)
        if wanted & set(self.table.primary_key[:1]):
            return 1
        return self.detour if wanted & self.indexed or any(index[0] in wanted for index in self.table.indexes) else 0

    def rows_per_look_up(self, sought: Mapping[str, float | None]) -> tuple[float, float]:
        """The rows that one look-up by these columns reads: on average, and when skew is counted.

        `sought` gives each column the fraction of look-ups that seek its commonest value, or None if they are skewed
        as the column is. Only an index's leading columns narrow a look-up, and a source may not choose the best index.
        """
        key = self.table.primary_key
        if key and sought.keys() >= set(key):
            return 1, 1
        by_index: dict[tuple[str, ...], tuple[float, float]] = {}
        for index in (each for each in (key, *self.table.indexes) if each and each[0] in sought):
            average = skewed = self.rows
            for column in itertools.takewhile(sought.__contains__, index):
                even, common = 1 / self.distinct.get(column, self.rows), self.commonest.get(column, 0)
                seeking = common if (fraction := sought[column]) is None else fraction
                average, skewed = average * even, skewed * min(even + common * seeking, 1)
            by_index[index] = max(average, 1), max(skewed, 1)
        best = min(by_index.values())[0]
        plausible = (
            by_index[i] for i in by_index if by_index[i][0] <= best * (_KEY_DOUBT if i == key else _INDEX_DOUBT)
        )
        return max(plausible, key=lambda each: each[1])


def counted_key(expr: Expr) -> tuple[str, str] | None:
    """The alias and the name under which the distinct values of a column, a field or a piece of JSON are kept."""
    match expr:
        case Call("json_piece", (Ref(alias, column), *_)):
            return alias, f"{column.name} {path_of(steps_of(expr))}"
    return field_key(expr)


def table_stats(divider: Divider, sources: Sources | None) -> dict[str, TableStats]:
    """The statistics of each input, by its name. Without `sources`, they are guessed."""
    analysis = divider.analysis
    wanted: dict[Input, set[int]] = defaultdict(set)
    fields: dict[str, list[Expr]] = defaultdict(list)
    for block in analysis.blocks:
        predicates = (each for group in block.group.groups() for each in analysis.predicates[group])
        columns = [use for each in predicates if len(each.inputs) > 1 or each.subqueries for use in each.uses]
        if block is not analysis.root or aggregation.only_aggregates(block):
            columns += uses(block.keys if block.is_aggregated() else [item.tree for item in block.items])
            columns += uses([node for node in syntax.walk(block.aggregates()) if syntax.function_name(node) == "*"])
            for grouped in map(analysis.lowering.value, block.keys):
                if isinstance(grouped, Call) and (key := counted_key(grouped)):
                    fields[key[0]].append(under_alias(grouped, _ALIAS))
        if aggregation.only_aggregates(block):
            for node in filter(json_paths.extraction, syntax.walk(block.results())):
                if (piece := json_paths.piece_of(node, analysis.lowering.value(node))) and (key := counted_key(piece)):
                    fields[key[0]].append(under_alias(piece, _ALIAS))
        columns += uses([block.distinct_on, *(window.partition_by for window in block.windows())])
        if block.node.limit and len(order := block.node.order_by) > 1:
            # The rows that tie in the first key bear on a speculative limit.
            columns += [first] if isinstance(first := block.meaning(order[0].expression), Use) else []
        for use in columns:
            wanted[use.input].add(use.index)
    looked_up, conditions = _looked_up(divider), _sent_conditions(divider)
    probes = {
        input_.name: _TableProbes(
            Scan(input_.table, input_.name),
            divider.offer(input_.table.name.source).dialect,
            list(conditions[input_]),
            [*(Ref(_ALIAS, input_.table.columns[i]) for i in wanted[input_]), *fields[input_.name]],
            [Ref(_ALIAS, input_.table.columns[i]) for i in sorted(looked_up[input_])],
        )
        for input_ in analysis.group_of
        if input_.table is not None
    }
    questions = list(dict.fromkeys(question for probe in probes.values() for question in probe.questions()))
    answers = sources.rows(questions) if sources else {}
    found = {name: probe.stats(answers) for name, probe in probes.items()}
    for column in analysis.graph.columns():
        _align_with_keys(column, analysis.graph.reducers(column), found)
    return found


def _looked_up(divider: Divider) -> dict[Input, set[int]]:
    """The indexed join columns whose skew matters, because a look-up may read many rows only to discard them.

    That happens in a subquery, and in a join with a second predicate between the same two tables.
    """
    found: dict[Input, set[int]] = defaultdict(set)
    analysis = divider.analysis
    for group, predicates in analysis.predicates.items():
        joins = [predicate for predicate in predicates if len(predicate.inputs) > 1 and not predicate.subqueries]
        ties = Counter(predicate.inputs for predicate in joins)
        for predicate in joins:
            sources = {each.table.name.source for each in predicate.inputs if each.table is not None}
            is_subquery = group.kind in ("SEMI", "ANTI") or len({each.block for each in predicate.inputs}) > 1
            if len(sources) > 1 or FRAGMENTED in sources or not (is_subquery or ties[predicate.inputs] > 1):
                continue
            for use in predicate.uses if isinstance(predicate.expr, Call) and predicate.expr.op == "=" else ():
                if (table := use.input.table) and divider.offer(table.name.source).dialect.max_tables > 1:
                    name = table.columns[use.index].name
                    if (name,) != table.primary_key and any(name in index for index in table.indexes):
                        found[use.input].add(use.index)
    return found


def _align_with_keys(column: Use, reducers: list[Reducer], found: Mapping[str, TableStats]) -> None:
    """Correct a distinct count, which comes from a sample, by the size of a primary key that the column is joined to.

    If the two are of the same order, the column is probably a foreign key, and that size is the better estimate.
    """
    stats = found[column.input.name]
    name = stats.table.columns[column.index].name
    for reducer in reducers if name in stats.distinct and (name,) != stats.table.primary_key else ():
        each = reducer.tree.operand if isinstance(reducer, ComputedKey) and type(reducer.tree) is Cast else reducer
        if isinstance(each, Use) and (other := found.get(each.input.name)):
            is_key = (other.table.columns[each.index].name,) == other.table.primary_key
            if is_key and other.rows / 5 < stats.distinct[name] < other.rows * 3:
                stats.distinct[name] = min(other.rows, stats.rows)


def guessed_selectivity(condition: Expr) -> float:
    """The selectivity of a condition about which no statistics are known."""
    match condition:
        case Call("and", args):
            return math.prod(map(guessed_selectivity, args))
        case Call("or", args):
            return 1 - math.prod(1 - guessed_selectivity(arg) for arg in args)
        case Call("not", (arg,)):
            return 1 - guessed_selectivity(arg)
        case Call("holds_or_odd", (arg,)):
            return guessed_selectivity(arg)
        case Call("in", args):
            return min(_MOST_LISTED, FUNCTIONS["in"].selectivity * (len(args) - 1))
        case Call(op):
            return FUNCTIONS[op].selectivity
        case Literal(text):
            return float(text == "true")
    return 0.5


def _sent_conditions(divider: Divider) -> dict[Input, dict[Expr, None]]:
    """For each table, the conditions on it alone that its source would be sent."""
    found: dict[Input, dict[Expr, None]] = defaultdict(dict)
    for group, predicates in divider.analysis.predicates.items():
        for each in (each for each in predicates if len(each.inputs) == 1 and not each.subqueries):
            (input_,) = each.inputs
            if input_.table and divider.analysis.group_of[input_] is group and group.kind != "OPAQUE":
                sent = divider.push(each, input_.table.name.source).sent
                found[input_] |= dict.fromkeys(conjuncts(under_alias(sent, _ALIAS)) if sent else ())
    return found


def _without_wider_lists(conditions: list[Expr]) -> list[Expr]:
    """Keeps the shortest of the `=` and IN conditions on each column. A source would take them to be independent."""
    lists = ([it for it in calls if it.op in ("=", "in")] for calls in index_searches(conditions, _ALIAS).values())
    wider = {id(each) for calls in lists for each in sorted(calls, key=lambda call: len(call.args))[1:]}
    return [each for each in conditions if id(each) not in wider]


class _TableProbes:
    """The questions to ask about one table, and the statistics that follow from their answers."""

    def __init__(
        self, scan: Scan, dialect: Dialect, conditions: list[Expr], counted: list[Expr], looked_up: list[Ref]
    ) -> None:
        """`counted` are the columns and fields whose distinct values matter, and `looked_up` those whose skew does."""
        table, self._detour = scan.table, dialect.detour
        self.table, self._whole = table, Select((), (Scan(table, _ALIAS),))
        texts = [under_alias(each, scan.alias) for each in counted if each.type == types.VARCHAR]
        cases = (Call(case, (each,), each.type) for each in texts for case in CASES)
        self._indexed = frozenset(value_key(each)[1] for each in cases if dialect.is_indexed(each))
        self._tested = len({ref for condition in conditions for ref in free_refs(condition)})
        conditions = _without_wider_lists(conditions)
        searchable = index_searches(conditions, _ALIAS)
        lists = {name: [each for each in calls if each.op in ("=", "in")] for name, calls in searchable.items()}
        self._listed = {name: min(len(each.args) - 1 for each in calls) for name, calls in lists.items() if calls}
        self._ranges = {name: calls for name, calls in searchable.items() if not lists[name]}
        is_by_key = bool(table.primary_key) and set(table.primary_key) <= self._listed.keys()
        self._by_key = math.prod(self._listed[name] for name in table.primary_key) if is_by_key else None
        leading = dict.fromkeys(index[0] for index in table.indexes if index[0] in searchable)
        self._searches: list[Sequence[Expr]] = [] if is_by_key else [searchable[name] for name in leading]
        self._conditions: Sequence[Expr] = [] if is_by_key else conditions
        self._searches += [[each] for each in self._conditions if is_other_search(each, table, dialect)]
        self._long_lists = {id(each): name for name in lists for each in lists[name] if len(each.args) > _LONG_LIST}
        counted += [
            each.args[0] for each in self._conditions if isinstance(each, Call) and id(each) in self._long_lists
        ]
        self._groupings = {
            key[1]: replace(self._whole, group=(each,))
            for each in counted
            if (key := counted_key(each)) and key[1:] != table.primary_key
            if types.family(each.type) is not types.Family.OTHER
        }
        largest = (Output("rows", COUNT_ROWS),)
        self._skews = {each.column.name: replace(self._whole, outputs=largest, group=(each,)) for each in looked_up}

    def questions(self) -> list[Select]:
        filtered = (self._filtered(each) for each in ((), self._conditions, *self._searches))
        counts = [each for each in filtered if each.where or self.table.rows is None]
        return [*counts, *self._groupings.values(), *self._skews.values()]

    def stats(self, answers: Mapping[Select, float]) -> TableStats:
        table = self.table
        rows = max(answers.get(self._whole, ASSUMED_ROWS) if table.rows is None else table.rows, 1)
        distinct = {name: min(max(answers[each], 1), rows) for name, each in self._groupings.items() if each in answers}
        if len(table.primary_key) == 1:
            distinct[table.primary_key[0]] = rows

        def rows_under(conditions: Sequence[Expr]) -> float:
            query = self._filtered(conditions)
            found = answers.get(query, rows * math.prod(map(guessed_selectivity, query.where)))
            for name in filter(None, {self._long_lists.get(id(each)) for each in conditions}):
                found *= min(self._listed[name] / distinct[name], 1) if name in distinct else _MOST_LISTED
            return min(max(found, 1), rows)

        found = self._by_key or min(map(rows_under, self._searches), default=None)
        kept = min(rows_under(self._conditions), found or rows)
        commonest = {name: min(answers[each] / rows, 1) for name, each in self._skews.items() if each in answers}
        asked = [*self._searches, self._conditions]
        spans = {name: rows_under(calls) / rows for name, calls in self._ranges.items() if calls in asked}
        return TableStats(
            table,
            rows,
            kept,
            found,
            self._tested,
            distinct,
            self._listed,
            self._detour,
            commonest,
            self._indexed,
            spans,
        )

    def _filtered(self, conditions: Iterable[Expr]) -> Select:
        return Select((), self._whole.relations, tuple(each for each in conditions if id(each) not in self._long_lists))
