"""What is known, or must be assumed, about each table that a query reads."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.costs import ASSUMED_ROWS
from plait.algebra.functions import FUNCTIONS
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
    substitute,
)
from plait.algebra.tables import Table
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze import aggregation
from plait.planner.analyze.key_graph import ColumnId, Reducer
from plait.planner.blocks import Input, uses
from plait.planner.pushdown.parts import Divider
from plait.planner.sources import Sources
from plait.sql import syntax

GUESSED_SELECTIVITY = 1 / 3
_SEARCHABLE = frozenset({"=", "in", "<", "<=", ">", ">="})
_ALIAS = "t"
_INDEX_DOUBT, _KEY_DOUBT = 30, 1000
"""A source may choose an index that leads to so many times as many rows as the best one does. The second is for the
primary key, whose rows it may expect to lie side by side."""


@dataclass(frozen=True)
class TableStats:
    table: Table
    rows: float
    kept: float
    """The rows that meet the table's own conditions."""
    found: float | None
    """The fewest rows that an index leads to under those conditions."""
    tested: int
    """How many columns the conditions read."""
    distinct: dict[str, float]
    """Of the whole table, for those columns where it is known."""
    listed: Mapping[str, int]
    """For a column that a condition confines to a list, its length."""
    detour: float
    commonest: Mapping[str, float]
    """The share of the rows that have a column's commonest value, where that was asked; 0 if no value stands out."""

    def look_up_weight(self, columns: Iterable[str]) -> float:
        """What a look-up by these columns counts for; 0 if no index serves them."""
        wanted = set(columns)
        if wanted & set(self.table.primary_key[:1]):
            return 1
        return self.detour if any(index[0] in wanted for index in self.table.indexes) else 0

    def reach(self, sought: Mapping[str, float | None]) -> tuple[float, float]:
        """The rows that one look-up by these columns reads: on average, and when skew is counted.

        With each column comes the share of the look-ups that seek its commonest value. None stands for the column's
        own share. Only an index's leading columns narrow a look-up, and the source may not choose the best index.
        """
        if self.table.primary_key and sought.keys() >= set(self.table.primary_key):
            return 1, 1
        reaches: dict[tuple[str, ...], tuple[float, float]] = {}
        for index in (each for each in (self.table.primary_key, *self.table.indexes) if each and each[0] in sought):
            average = skewed = self.rows
            for column in itertools.takewhile(sought.__contains__, index):
                even, common = 1 / self.distinct.get(column, self.rows), self.commonest.get(column, 0)
                seeking = common if (selectivity := sought[column]) is None else selectivity
                average, skewed = average * even, skewed * min(even + common * seeking, 1)
            reaches[index] = max(average, 1), max(skewed, 1)
        best = min(reaches.values())[0]
        plausible = (
            reach
            for index, reach in reaches.items()
            if reach[0] <= best * (_KEY_DOUBT if index == self.table.primary_key else _INDEX_DOUBT)
        )
        return max(plausible, key=lambda each: each[1])


def table_stats(divider: Divider, sources: Sources | None) -> dict[str, TableStats]:
    """By the names of the inputs. Without `sources`, nothing is asked."""
    analysis = divider.analysis
    wanted: dict[Input, set[int]] = defaultdict(set)
    fields: dict[str, list[Expr]] = defaultdict(list)
    for block in analysis.blocks:
        joins = [predicate for group in block.group.groups() for predicate in analysis.predicates[group]]
        columns = [
            use for predicate in joins if len(predicate.inputs) > 1 or predicate.subqueries for use in predicate.uses
        ]
        if block is not analysis.root or aggregation.only_aggregates(block):
            columns += uses(block.keys if block.is_aggregated() else [item.tree for item in block.items])
            columns += uses([node for node in syntax.walk(block.aggregates()) if syntax.function_name(node) == "*"])
            for grouped in map(analysis.lowering.value, block.keys):
                if isinstance(grouped, Call) and (key := field_key(grouped)):
                    fields[key[0]].append(_renamed(grouped))
        for use in columns:
            wanted[use.input].add(use.index)
    looked_up = _looked_up(divider)
    probes = {
        input_.name: _TableProbes(
            input_.table,
            _conditions(input_, divider),
            [*(Ref(_ALIAS, input_.table.columns[i]) for i in wanted[input_]), *fields[input_.name]],
            [Ref(_ALIAS, input_.table.columns[i]) for i in sorted(looked_up[input_])],
        )
        for input_ in analysis.group_of
        if input_.table is not None
    }
    questions = list(dict.fromkeys(question for probe in probes.values() for question in probe.questions()))
    answers = sources.rows(questions) if sources else {}
    found = {name: probe.stats(answers, divider) for name, probe in probes.items()}
    for value in analysis.graph.reducible():
        _align(value, analysis.graph.reducers(value), found)
    return found


def _looked_up(divider: Divider) -> dict[Input, set[int]]:
    """The indexed columns through which a source might read many rows that a join or a subquery then discards.

    That takes a second condition between the two tables, or a subquery. How many it reads depends on skew.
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


def _align(value: ColumnId, origins: list[Reducer], found: Mapping[str, TableStats]) -> None:
    """Distinct values are counted on samples, and may be far off. Near the size of a key that they match, that is
    the better figure."""
    if not isinstance(value.owner, Input) or value.owner.table is None:
        return
    distinct, column = found[value.owner.name].distinct, value.owner.table.columns[value.index].name
    for origin in origins if column in distinct and (column,) != value.owner.table.primary_key else ():
        if isinstance(origin, ColumnId) and isinstance(origin.owner, Input) and (table := origin.owner.table):
            rows = found[origin.owner.name].rows
            if (table.columns[origin.index].name,) == table.primary_key and rows / 5 < distinct[column] < rows * 3:
                distinct[column] = min(rows, found[value.owner.name].rows)


def guessed_selectivity(condition: Expr) -> float:
    """The share of rows that meet a condition, where no statistics tell."""
    match condition:
        case Call("and", args):
            return math.prod(map(guessed_selectivity, args))
        case Call("or", args):
            return 1 - math.prod(1 - guessed_selectivity(arg) for arg in args)
        case Call("not", (arg,)):
            return 1 - guessed_selectivity(arg)
        case Call("in", args):
            return min(0.5, FUNCTIONS["in"].selectivity * (len(args) - 1))
        case Call(op):
            return FUNCTIONS[op].selectivity
        case Literal(text):
            return float(text == "true")
    return 0.5


def _conditions(input_: Input, divider: Divider) -> list[Expr]:
    assert input_.table is not None
    group = divider.analysis.group_of[input_]
    own = [each for each in divider.analysis.predicates[group] if each.inputs == {input_} and not each.subqueries]
    sent = [divider.push(predicate, input_.table.name.source).sent for predicate in own if group.kind != "OPAQUE"]
    parts = [part for each in sent if each is not None for part in conjuncts(each)]
    return list(dict.fromkeys(map(_renamed, parts)))


def _renamed(expr: Expr) -> Expr:
    return substitute(expr, lambda each: Ref(_ALIAS, each.column) if isinstance(each, Ref) else None)


class _TableProbes:
    """The questions about one table, and the profile that their answers give."""

    def __init__(self, table: Table, conditions: list[Expr], counted: list[Expr], looked_up: list[Ref]) -> None:
        """`counted` are the columns and fields whose distinct values matter, and `looked_up` those whose skew does."""
        self._table, self._conditions = table, conditions
        self._whole = Select((), (Scan(table, _ALIAS),))
        self._searchable: dict[str, list[Call]] = defaultdict(list)
        for condition in conditions:
            match condition:
                case Call(op, (Ref(_, column), Literal(), *_)) if op in _SEARCHABLE:
                    self._searchable[column.name].append(condition)
        self._listed = {
            name: min(counts)
            for name, calls in self._searchable.items()
            if (counts := [len(call.args) - 1 for call in calls if call.op in ("=", "in")])
        }
        is_by_key = bool(table.primary_key) and set(table.primary_key) <= self._listed.keys()
        self._by_key = math.prod(self._listed[name] for name in table.primary_key) if is_by_key else None
        leading = dict.fromkeys(index[0] for index in table.indexes if index[0] in self._searchable)
        self._searches = [] if is_by_key else [self._where(self._searchable[name]) for name in leading]
        self._filtered = self._where(conditions) if conditions and not is_by_key else None
        self._groupings = {
            key[1]: Select((), self._whole.relations, group=(each,))
            for each in counted
            if (key := field_key(each)) and key[1:] != table.primary_key
            if types.family(each.type) is not types.Family.OTHER
        }
        self._skews = {
            each.column.name: Select((Output("rows", COUNT_ROWS),), self._whole.relations, group=(each,))
            for each in looked_up
        }

    def questions(self) -> list[Select]:
        size = [self._whole] if self._table.rows is None else []
        filtered = [self._filtered] if self._filtered else []
        return [*size, *filtered, *self._searches, *self._groupings.values(), *self._skews.values()]

    def stats(self, answers: Mapping[Select, float], divider: Divider) -> TableStats:
        table = self._table
        rows = max(answers.get(self._whole, ASSUMED_ROWS) if table.rows is None else table.rows, 1)

        def rows_of(query: Select) -> float:
            guess = rows * math.prod(map(guessed_selectivity, query.where))
            return min(max(answers.get(query, guess), 1), rows)

        found = self._by_key or min(map(rows_of, self._searches), default=None)
        kept = min(rows_of(self._filtered) if self._filtered else rows, found or rows)
        distinct = {name: min(max(answers[each], 1), rows) for name, each in self._groupings.items() if each in answers}
        if len(table.primary_key) == 1:
            distinct[table.primary_key[0]] = rows
        tested = len({ref for condition in self._conditions for ref in free_refs(condition)})
        detour = divider.offer(table.name.source).dialect.detour
        commonest = {name: min(answers[each] / rows, 1) for name, each in self._skews.items() if each in answers}
        return TableStats(table, rows, kept, found, tested, distinct, self._listed, detour, commonest)

    def _where(self, conditions: Iterable[Expr]) -> Select:
        return Select((), self._whole.relations, tuple(conditions))
