"""Finds the joins that SQLite runs in linear time, and fixes their order where its optimizer could choose a worse one.

SQLite has only nested loops. It builds an automatic index only if it expects many outer rows, which it guesses without
looking at the data, and it repeats a look-up for each outer row even if they all have the same key. So only two kinds
of look-up are linear whatever the data and the statistics are:

- by a unique key of the inner table, which finds at most one row;
- by any index, with the unique key of an outer row that comes up only once, which finds each inner row at most once.

Building an automatic index takes as long as fetching the rows, so little is lost by leaving other joins to DuckDB.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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
    flattened,
    outer_refs,
    subqueries,
)
from plait.sources.sqlite.types import Index, SQLiteType, is_bare, scale_of

Probes = dict[str, Expr]
"""For each column of a look-up, the value that is looked for."""


@dataclass(frozen=True)
class LookUp(Scan):
    """A table that SQLite must read after those that stand before it, and through `index` if that is given."""

    index: str = ""


def arranged(query: Select) -> Select:
    """The same query, with one level's tables in an order in which each can be looked up."""
    if len(query.relations) == 1 and not outer_refs(query):
        return query
    return replace(query, relations=_Level(query.relations, query.where, bool(outer_refs(query))).relations)


def nested_scans(query: Select) -> Iterator[Sequence[Scan]]:
    """The tables of each level of the query that might not run in linear time."""
    for each in query.levels():
        level = _Level(each.relations, each.where, bool(outer_refs(each)))
        nested = subqueries(*each.expressions())
        slow = [scan for it in nested if not _is_linear(it, level.unrepeated) for scan in it.query.scans()]
        if slow or not level.is_linear:
            yield [*Select((), each.relations).scans(), *slow]


def _is_linear(subquery: Subquery, unrepeated: set[str]) -> bool:
    query = subquery.query
    if not outer_refs(query):
        return True
    level = _Level(query.relations, query.where, is_correlated=True)
    if subquery.kind == "exists" and len(query.relations) == 1 and query.group is None and level.entry:
        # If the index settles every condition, the first row that it finds is the answer.
        conditions = [part for each in query.where for part in conjuncts(each)]
        if len(conditions) == len(level.entry):
            return True
    return level.finds_each_row_once(unrepeated)


class _Level:
    """One FROM clause, or the right side of a LEFT JOIN, which is correlated with its left side."""

    def __init__(self, relations: Sequence[Relation], conditions: Sequence[Expr], is_correlated: bool) -> None:
        self._inner = {each.alias: each for each in relations if not isinstance(each, LeftJoin)}
        self._own = {each.alias for each in flattened(tuple(relations)) if not isinstance(each, LeftJoin)}
        self._equal = _equalities(conditions)
        self.relations: tuple[Relation, ...] = tuple(self._inner.values())
        self.is_linear = False
        self.root: str | None = None
        """The alias of the only relation that is not looked up by a unique key."""
        self.entry: Probes = {}
        """In a correlated level, the look-up by which the root is reached."""
        self.unrepeated: set[str] = set()
        """The relations whose rows are each in at most one row of the join."""
        self._arrange(is_correlated)
        if not is_correlated:
            self.unrepeated = set(self._inner) if self.root is None else {self.root}
        for join in (each for each in relations if isinstance(each, LeftJoin)):
            self._add(join)

    def finds_each_row_once(self, unrepeated: set[str]) -> bool:
        """Whether a correlated level finds no row twice. The rows of the outer `unrepeated` come up only once."""
        return self.is_linear and (self.root is None or bool(_identified(self.entry) & unrepeated))

    def _arrange(self, is_correlated: bool) -> None:
        single = self._reached({})
        roots = [None] if len(single) == len(self._inner) else [each for each in self._inner if each not in single]
        for root in roots:
            reached = single if root is None else self._reached({**single, root: {}})
            if len(reached) < len(self._inner):
                continue
            self.is_linear, self.root = True, root
            free = set() if is_correlated else self._reversible(reached, {*single, *filter(None, [root])})
            index = ""
            if is_correlated and root is not None:
                index, self.entry = self._best_index(root, set(single))
            self.relations = tuple(
                LookUp(each.table, alias, each.part, index if alias == root else "")
                if isinstance(each := self._inner[alias], Scan) and alias not in free
                else each
                for alias in [
                    *(each for each in self._inner if each in free),
                    *(it for it in reached if it not in free),
                ]
            )
            return

    def _add(self, join: LeftJoin) -> None:
        match join.relations:
            case (only,) if isinstance(only, Scan) or _is_one_row(only):
                right = _Level(join.relations, join.on, is_correlated=True)
                self.is_linear &= right.finds_each_row_once(self.unrepeated)
                if right.root is not None:
                    self.unrepeated = {right.root}
                join = replace(join, relations=right.relations)
            case _:
                self.is_linear = False
        self.relations += (join,)

    def _reached(self, start: dict[str, Probes]) -> dict[str, Probes]:
        """The relations in `start`, then in order each one in which the earlier ones find at most one row."""
        reached, count = dict(start), -1
        while count < len(reached):
            count = len(reached)
            for alias, relation in self._inner.items():
                if alias in reached:
                    continue
                if _is_one_row(relation):
                    reached[alias] = {}
                for index, probes in self._look_ups(alias, set(reached)):
                    if index.is_unique and len(probes) == len(index.columns):
                        reached.setdefault(alias, probes)
        return reached

    def _reversible(self, reached: dict[str, Probes], start: set[str]) -> set[str]:
        """The relations whose order is left to SQLite, because an index serves their joins in both directions."""
        free = set(start)
        for alias, probes in reached.items():
            refs = [each for each in probes.values() if isinstance(each, Ref) and is_bare(each.column)]
            if len(refs) == len(probes) and len({ref.alias for ref in refs}) == 1 and refs[0].alias in free:
                names = {ref.column.name for ref in refs}
                if any(set(index.columns[: len(names)]) == names for ref in refs for index in _indexes(ref)):
                    free.add(alias)
        return free

    def _best_index(self, alias: str, known: set[str]) -> tuple[str, Probes]:
        useful = [(index.name, probes) for index, probes in self._look_ups(alias, known)]
        useful = [(name, probes) for name, probes in useful if any(map(aliases, probes.values()))]
        return max(useful, key=lambda pair: (bool(_identified(pair[1])), len(pair[1])), default=("", {}))

    def _look_ups(self, alias: str, known: set[str]) -> Iterator[tuple[Index, Probes]]:
        """Each index whose first columns equal values that the `known` relations and outer queries give."""
        given = {key: probe for key, probe, read in self._equal[alias] if read & self._own <= known}
        by_name = {key.column.name: probe for key, probe in given.items()}
        for index in (index for key in given for index in _indexes(key)):
            length = next((place for place, name in enumerate(index.columns) if name not in by_name), None)
            yield index, {name: by_name[name] for name in index.columns[:length]}


def _equalities(conditions: Sequence[Expr]) -> dict[str, list[tuple[Ref, Expr, set[str]]]]:
    """For each alias, the columns that stand bare in an equality, with the other side and the aliases in that."""
    found: dict[str, list[tuple[Ref, Expr, set[str]]]] = defaultdict(list)
    for condition in (part for each in conditions for part in conjuncts(each)):
        if isinstance(condition, Call) and condition.op == "=":
            for key, probe in (condition.args, condition.args[::-1]):
                # A column is multiplied before it is compared with a decimal.
                if isinstance(key, Ref) and is_bare(key.column) and not scale_of(probe.type):
                    found[key.alias].append((key, probe, aliases(probe)))
    return found


def _identified(probes: Probes) -> set[str]:
    """The aliases of the tables whose unique key is among the values that are looked up."""
    refs = [each for each in probes.values() if isinstance(each, Ref)]
    held = {(ref.alias, ref.column.name) for ref in refs}
    return {
        ref.alias
        for ref in refs
        for index in _indexes(ref)
        if index.is_unique and all((ref.alias, name) in held for name in index.columns)
    }


def _indexes(ref: Ref) -> tuple[Index, ...]:
    return ref.column.storage.indexes if isinstance(ref.column.storage, SQLiteType) else ()


def _is_one_row(relation: Relation) -> bool:
    return isinstance(relation, Derived) and (relation.query.group == () or relation.query.limit == 1)
