"""Finds the inputs of a SELECT that can be partitioned on the same keys.

The *driver* is the largest table of the spine. Each row of the join holds one row of it, so the joins of its
partitions add up to the whole. Another input is partitioned too if an equality *ties* it to the driver's columns,
since only rows with the same hash can then match. Every other input is broadcast.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from plait.algebra import types
from plait.algebra.graphs import components
from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.distribute.trees import Name, TableScan
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.nodes import BaseTable, ColumnRef, Comparison, DerivedTable, Join, Node, SelectNode, SubqueryExpression

_SMALL_FRACTION = 0.1


@dataclass(frozen=True)
class _Column:
    scan: TableScan
    name: str
    type: str


@dataclass(frozen=True)
class Partitioning:
    tables: list[tuple[BaseTable, tuple[str, ...]]]
    """The partitioned tables, the driver first, each with the columns to hash. With none, a row may go anywhere."""
    keeps_groups: bool
    """The rows of one group all fall to one worker."""
    may_spread: bool = False
    """The driver's rows with a frequent key may go to any worker. See `skew`."""


def choose_partitioning(select: SelectNode, keys: Sequence[Name], draft: Draft, workers: int) -> Partitioning | None:
    """Chooses the tables to partition and their keys. `keys` are the columns that the SELECT groups by."""
    ties = _Ties(select, draft)
    if not ties.spine:
        return None
    if isinstance(join := select.from_table, Join) and join.kind == "FULL":
        # Either side's unmatched rows are in the result, so neither may be broadcast, and only ON ties them.
        ties = _Ties(SelectNode([], join), draft)
        common = [each for each in ties.tied[ties.spine[0]] if all(each in it for it in ties.tied.values())]
        tables = [(scan.table, tuple(tied[each] for each in common)) for scan, tied in ties.tied.items()]
        return Partitioning(tables, keeps_groups=False) if common and len(tables) == 2 else None

    def size(each: TableScan) -> int:
        return draft.size([each.table.name])

    driver = max(ties.spine, key=size)
    own, grouped = ties.tied[driver], {ties.class_of(key) for key in keys}
    partners = [each for each in ties.tied if each is not driver and own.keys() & ties.tied[each].keys()]
    large = [each for each in partners if size(each) * workers > min(size(driver) * _SMALL_FRACTION, draft.room)]
    wanted = ties.tied[max(large, key=size)].keys() if large else grouped
    classes = [each for each in own if each in wanted]
    together = [driver, *(each for each in partners if classes and ties.tied[each].keys() >= set(classes))]
    tables = [(each.table, tuple(ties.tied[each][it] for it in classes)) for each in together]
    keeps_groups = bool(classes) and grouped.issuperset(classes)
    travels = all(survives_arrow(draft.columns[table.name]) for table, _ in tables[1:])
    return Partitioning(tables, keeps_groups, may_spread=len(tables) > 1 and travels and not keeps_groups)


def of_branches(branches: Sequence[Node], result: Columns, draft: Draft) -> Partitioning | None:
    """Partitions the branches of a set operation by the columns that they all pass on, with types that hash alike."""
    scans = [scan for each in branches if (scan := trees.scan(each)) and draft.read_by(scan.table)]
    found = [[dict(draft.columns[it.table.name]).get(name or "", "") for name in it.columns] for it in scans]
    if len(scans) < len(branches) or any(len(each) != len(result) for each in found):
        return None
    places = [at for at, (_, it) in enumerate(result) if types.is_key(it) and all(_alike(it, own[at]) for own in found)]
    tables = [(scan.table, tuple(scan.columns[at] or "" for at in places)) for scan in scans]
    return Partitioning(tables, keeps_groups=True) if places else None


class _Ties:
    """The equivalence classes of the spine's columns under ON and WHERE. One of its columns stands for each class."""

    def __init__(self, select: SelectNode, draft: Draft) -> None:
        self._draft = draft
        self.tied: dict[TableScan, dict[Name, str]] = defaultdict(dict)
        """The columns of each table, by the equivalence classes that they belong to."""
        source, where = select.from_table, select.where
        self.spine, self._columns = self._spine_of(source)
        joins = trees.spine_joins(source)
        sides = [join for join in joins if join.kind != "INNER"]
        inner = [join.condition for join in joins if join.kind == "INNER"]
        equal = (pair for condition in (*inner, where) for pair in _equalities(condition))
        alike = (pair for pair in equal if _hash_alike(*map(self._columns.get, pair)))
        self._classes = {name: group[0] for group in components((), alike) for name in group}
        for name, column in self._columns.items():
            self.tied[column.scan].setdefault(self.class_of(name), column.name)
        for join in sides:
            self._tie(join.right, join.condition)
        for query in syntax.own_nodes([where, *(join.condition for join in sides)]):
            if isinstance(query, SelectNode):
                self._tie(query.from_table, query.where)
        for condition in syntax.conjuncts(where):
            self._tie_membership(condition)

    def class_of(self, name: Name) -> Name:
        return self._classes.get(name, name)

    def _spine_of(self, source: Node) -> tuple[list[TableScan], dict[Name, _Column]]:
        scans, columns = [], dict[Name, _Column]()
        for entry in trees.spine(source):
            if found := self._scan(entry):
                scans.append(found[0])
                columns |= {(entry.alias, name): column for name, column in self._keys(*found)}
        return scans, columns

    def _scan(self, entry: Node) -> tuple[TableScan, list[str]] | None:
        """The table that a FROM entry reads row by row, if any, and the names that the entry gives its columns."""
        if isinstance(entry, BaseTable) and entry.name in self._draft.steps:
            names = [name for name, _ in self._draft.columns[entry.name]]
            return None if entry.column_aliases else (TableScan(entry, [*names]), names)
        if isinstance(entry, DerivedTable) and (scan := trees.scan(entry.query)):
            names = entry.column_aliases or [item.alias for item in cast(SelectNode, entry.query).select_list]
            return (scan, names) if self._draft.read_by(scan.table) else None
        return None

    def _keys(self, scan: TableScan, names: Sequence[str]) -> Iterator[tuple[str, _Column]]:
        stored = dict(self._draft.columns[scan.table.name])
        for name, column in zip(names, scan.columns, strict=False):
            if column in stored and types.is_key(stored[column]):
                yield name, _Column(scan, column, stored[column])

    def _tie(self, source: Node, conditions: Node | None) -> None:
        """Ties the tables of a subquery or a join's right side to the spine. Only rows with equal keys matter there."""
        _, inner = self._spine_of(source)
        for left, right in _equalities(conditions):
            for ours, theirs in ((left, right), (right, left)):
                self._add(inner.get(theirs), ours)

    def _tie_membership(self, condition: Node) -> None:
        """Ties the subquery of an IN. That is sound only at the top of WHERE, which treats false and NULL alike."""
        if not isinstance(condition, SubqueryExpression) or condition.operator != "=":
            return
        scan, outer = trees.scan(condition.query), trees.name_of(condition.operand)
        if scan and outer and len(scan.columns) == 1 and self._draft.read_by(scan.table):
            for _, column in self._keys(scan, [""]):
                self._add(column, outer)

    def _add(self, column: _Column | None, outer: Name) -> None:
        if column is not None and _hash_alike(column, self._columns.get(outer)):
            self.tied[column.scan].setdefault(self.class_of(outer), column.name)


def _equalities(conditions: Node | None) -> Iterator[tuple[Name, Name]]:
    for each in syntax.conjuncts(conditions):
        match each:
            case Comparison("=", ColumnRef(left), ColumnRef(right)):
                yield tuple(left), tuple(right)


def _hash_alike(left: _Column | None, right: _Column | None) -> bool:
    """Whether equal values of the two columns get the same hash. Integers of any width do."""
    return left is not None and right is not None and _alike(left.type, right.type)


def _alike(left: str, right: str) -> bool:
    return left == right or (types.is_integer(left) and types.is_integer(right))
