"""Cuts a query over fragmented tables into pieces, each over one fragment of every table.

The rows of the pieces together are those of the query, except that each piece groups, ranks and limits by itself.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from plait.algebra.queries import (
    Call,
    Expr,
    LeftJoin,
    Ref,
    Scan,
    Select,
    aliases,
    combine,
    conjuncts,
    subqueries,
)
from plait.algebra.regions import Axis, Filter, extent, overlapping
from plait.algebra.tables import Table
from plait.fragments.tables import Fragment, fragmentation

Keys = Mapping[Fragment, Hashable]
"""Rows of two fragments can match only if those have the same key."""


@dataclass(frozen=True)
class Piece:
    fragments: Mapping[str, Fragment]
    """The fragment of each table, by the table's alias."""
    where: tuple[Expr, ...]
    """What is left to check of the query's conditions."""

    @property
    def sources(self) -> list[str]:
        """The sources that hold all the piece's fragments."""
        first, *others = self.fragments.values()
        return [name for name in first.replicas if all(name in other.replicas for other in others)]


def pieces(query: Select, *, only_alike: bool = False) -> list[Piece] | None:
    """The pieces of a query, or None if one of its rows could depend on several fragments of one table.

    An inner join distributes over any union. `only_alike` refuses one that would multiply the pieces, or whose
    tables must be read a few files at a time.
    """
    inner = [each for each in query.relations if isinstance(each, Scan)]
    if not inner or (optional := _optional_scans(query, inner)) is None:
        return None
    if only_alike and len(scans := query.scans()) > 1 and not all(fragmentation(it.table).is_declared for it in scans):
        return None
    own, shared = sorted_conditions(query, query.where)
    left = {scan.alias: survivors(scan.table, own[scan.alias]) for scan in inner}
    combinations = [{inner[0].alias: fragment} for fragment in left[inner[0].alias]]
    present, pending = inner[:1], inner[1:]
    while pending:
        ways = [_Join(combinations, old, new, shared, list(left[new.alias])) for new in pending for old in present]
        best = min(ways, key=lambda way: way.size / max(len(combinations), len(left[way.new.alias]), 1))
        if only_alike and best.size > max(len(combinations), len(left[best.new.alias])):
            return None
        combinations = best.combinations()
        present.append(best.new)
        pending.remove(best.new)
    for scan, conditions in optional:
        joins = (_Join(combinations, old, scan, conditions, fragmentation(scan.table).fragments) for old in present)
        if (join := next((each for each in joins if each.is_one_each()), None)) is None:
            return None
        combinations = join.combinations()
        present.append(scan)
    return [
        Piece(each, (*(condition for alias in own for condition in left[alias][each[alias]]), *shared))
        for each in combinations
    ]


def sorted_conditions(query: Select, conditions: Sequence[Expr]) -> tuple[dict[str, list[Expr]], list[Expr]]:
    """Separates the conditions on a single inner-joined table, by its alias, from the other conditions."""
    own: dict[str, list[Expr]] = {each.alias: [] for each in query.relations if isinstance(each, Scan)}
    shared: list[Expr] = []
    for condition in (part for each in conditions for part in conjuncts(each)):
        read = aliases(condition) or {next(iter(own))}
        is_own = len(read) == 1 and read <= own.keys() and not subqueries(condition)
        (own[read.pop()] if is_own else shared).append(condition)
    return own, shared


def survivors(
    table: Table, conditions: Sequence[Expr], among: Sequence[Fragment] | None = None
) -> dict[Fragment, list[Expr]]:
    """The fragments that may have rows which meet the conditions, each with those that it must still check."""
    wanted, found = Filter(combine("and", list(conditions)) if conditions else Call("and", ())), {}
    for fragment in among or fragmentation(table).fragments:
        if (rest := wanted.within(fragment.region)) is not False:
            found[fragment] = [] if rest is True else conjuncts(rest)
    return found


def _optional_scans(query: Select, inner: Sequence[Scan]) -> list[tuple[Scan, Sequence[Expr]]] | None:
    """The tables of outer joins and subqueries, outer ones first, each with the conditions that its rows must meet."""
    found: list[tuple[Scan, Sequence[Expr]]] = []
    for relation in (each for each in query.relations if each not in inner):
        match relation:
            case LeftJoin((Scan() as scan,), on):
                found.append((scan, on))
            case _:
                return None
    in_conditions = subqueries(*query.where, *(condition for _, on in found for condition in on))
    if len(in_conditions) < len(subqueries(*query.expressions())):
        return None
    for subquery in in_conditions:
        first = subquery.query.relations[0]
        if not isinstance(first, Scan) or (nested := _optional_scans(subquery.query, [first])) is None:
            return None
        found += [(first, subquery.query.where), *nested]
    return found


class _Join:
    """Extends each combination of fragments with those of a new table that can match its fragment of an old one."""

    def __init__(
        self,
        combinations: list[dict[str, Fragment]],
        old: Scan,
        new: Scan,
        conditions: Sequence[Expr],
        candidates: Sequence[Fragment],
    ) -> None:
        self._combinations, self._old, self.new = combinations, old, new
        self._keys, theirs = _keys(old.table, new.table, tuple(_equalities(old.alias, new.alias, conditions)))
        self._partners: dict[Hashable, list[Fragment]] = defaultdict(list)
        for fragment in candidates:
            self._partners[theirs[fragment]].append(fragment)
        self.size = sum(len(self._of(each)) for each in combinations)

    def is_one_each(self) -> bool:
        return all(len(self._partners[key]) == 1 for key in self._keys.values())

    def combinations(self) -> list[dict[str, Fragment]]:
        return [{**each, self.new.alias: partner} for each in self._combinations for partner in self._of(each)]

    def _of(self, combination: Mapping[str, Fragment]) -> list[Fragment]:
        return self._partners[self._keys[combination[self._old.alias]]]


def _equalities(ours: str, theirs: str, conditions: Sequence[Expr]) -> Iterator[tuple[str, str]]:
    for condition in (part for each in conditions for part in conjuncts(each)):
        match condition:
            case Call("=", (Ref() as a, Ref() as b)) if {a.alias, b.alias} == {ours, theirs}:
                yield (a.column.name, b.column.name) if a.alias == ours else (b.column.name, a.column.name)


@functools.lru_cache(maxsize=32)
def _keys(ours: Table, theirs: Table, equalities: tuple[tuple[str, str], ...]) -> tuple[Keys, Keys]:
    """A fragment's key is its bounds on the joined columns. If different bounds overlap, all share one key."""
    layouts = fragmentation(ours), fragmentation(theirs)
    axes = [
        (axis, other)
        for column, partner in equalities
        for axis in layouts[0].axes
        if axis.column == column and (other := Axis(partner, axis.modulus)) in layouts[1].axes
    ]
    first, second = (
        {each: tuple(extent(each.region, pair[side]).without_null() for pair in axes) for each in layout.fragments}
        for side, layout in enumerate(layouts)
    )
    if any(overlapping([[dict(enumerate(bounds))] for bounds in {*first.values(), *second.values()}])):
        return dict.fromkeys(first), dict.fromkeys(second)
    return first, second
