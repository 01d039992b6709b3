"""Reasons about which rows a condition admits, without reading any.

A *box* bounds some dimensions of a row, and a *region* is a union of boxes that holds at least the rows of a fragment.
A condition that is not understood becomes a dimension of its own, so that it still implies itself.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from plait.algebra import ranges, types
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal, Ref, combine, under_alias
from plait.algebra.ranges import EVERYTHING, NOTHING, ONLY_NULL, Ranges, Unordered, ordered

_MOST_BOXES = 256
_FINITE = Ranges(((-math.inf, 1), (math.inf, 0)))


class Axis(NamedTuple):
    """A dimension that is a column, or the column's remainder after division by `modulus`."""

    column: str
    modulus: int = 0


Box = Mapping[Hashable, Ranges]
Region = Sequence[Box]


@dataclass(frozen=True)
class _Within:
    dimension: Hashable
    ranges: Ranges


@dataclass(frozen=True)
class _Junction:
    is_all: bool
    parts: tuple[_Formula, ...]


_Formula = _Within | _Junction


def region_of(conditions: Iterable[Expr]) -> Region:
    """A region that holds every row of one table for which all the conditions are true."""
    return _boxes(_junction(True, [_formula(each, True) for each in conditions]))


class Filter:
    """A condition on one table, prepared for comparison with many regions."""

    def __init__(self, condition: Expr) -> None:
        self._condition, self._formula = condition, _formula(condition, True)
        self._op = condition.op if isinstance(condition, Call) else ""

    def within(self, region: Region) -> Expr | bool:
        """False if no row of the region meets it, True if all do, and else what is left to check."""
        if not any(_meets(self._formula, box) for box in region):
            return False
        if all(_covers(self._formula, box) for box in region):
            return True
        if self._op in ("and", "or"):
            parts = [part.within(region) for part in self._parts]
            if (decisive := self._op == "or") in parts:
                return decisive
            open_parts = [part for part in parts if not isinstance(part, bool)]
            return combine(self._op, open_parts) if open_parts else not decisive
        if self._listed is None:
            return self._condition
        ref, literals, values = self._listed
        kept = among(region, ref.column.name, values)
        return self._condition if kept.all() else bool(kept.any()) and Call("in", (ref, *literals[kept]))

    @functools.cached_property
    def _parts(self) -> list[Filter]:
        assert isinstance(self._condition, Call)
        return [Filter(arg) for arg in self._condition.args]

    @functools.cached_property
    def _listed(self) -> tuple[Ref, npt.NDArray[Any], npt.NDArray[Any]] | None:
        """For a condition that a column is in a list: the column, the sorted literals, and their values."""
        match self._condition, self._formula:
            case Call("in" | "=", (Ref() as ref, *literals)), _Within(Axis()):
                given = [each for each in literals if isinstance(each, Literal) and each.text is not None]
                values = np.array([ordered(each.text or "", each.type) for each in given], object)
                order = np.argsort(values)
                return ref, np.array(given, object)[order], values[order]
        return None


def among(region: Region, column: str, values: npt.NDArray[Any]) -> npt.NDArray[np.bool_]:
    """Which of some sorted values the column may have in the region."""
    found = np.zeros(len(values), np.bool_)
    for box in region:
        moduli = [axis for axis in box if isinstance(axis, Axis) and axis.column == column and axis.modulus]
        for places in box.get(Axis(column), EVERYTHING).places_in(values):
            kept = np.ones(len(some := values[places]), np.bool_)
            for axis in moduli:
                # A remainder has the sign of its dividend.
                remainders = np.where(some < 0, -(-(some % axis.modulus) % axis.modulus), some % axis.modulus)
                distinct, positions = np.unique(remainders, return_inverse=True)
                kept &= among([{Axis(column): box[axis]}], column, distinct)[positions]
            found[places] |= kept
    return found


def extent(region: Region, dimension: Hashable) -> Ranges:
    bounds = [box.get(dimension, EVERYTHING) for box in region]
    return bounds[0] if len(bounds) == 1 else ranges.union(bounds)


def overlapping(regions: Sequence[Region]) -> Iterator[tuple[int, int]]:
    """The places of each two regions that may share a row. It sweeps along the most varied dimension."""
    variety: dict[Hashable, set[Ranges]] = defaultdict(set)
    for box in (box for region in regions for box in region):
        for dimension, bounds in box.items():
            variety[dimension].add(bounds)
    swept = max(variety, key=lambda each: len(variety[each]), default=None)
    extents = [extent(region, swept) for region in regions]
    spans = [(low, high, place) for place, each in enumerate(extents) for low, high in each.intervals()]
    nullable = [place for place, each in enumerate(extents) if each.has_null]

    def candidates() -> Iterator[tuple[int, int]]:
        begun: list[tuple[ranges.Cut | None, int]] = []
        for low, high, place in sorted(spans, key=lambda span: span[0] or ()):
            begun = [(end, other) for end, other in begun if end is None or low is None or low < end]
            yield from ((min(place, other), max(place, other)) for _, other in begun)
            begun.append((high, place))
        yield from ((other, place) for count, place in enumerate(nullable) for other in nullable[:count])

    found = set()
    for pair in candidates():
        if pair not in found and any(_share_rows(a, b) for a in regions[pair[0]] for b in regions[pair[1]]):
            found.add(pair)
            yield pair


def _share_rows(one: Box, other: Box) -> bool:
    return all(bounds.meets(other[dimension]) for dimension, bounds in one.items() if dimension in other)


def _meets(formula: _Formula, box: Box) -> bool:
    if isinstance(formula, _Within):
        return formula.ranges.meets(box.get(formula.dimension, EVERYTHING))
    return (all if formula.is_all else any)(_meets(part, box) for part in formula.parts)


def _covers(formula: _Formula, box: Box) -> bool:
    if isinstance(formula, _Within):
        return not formula.ranges.complement().meets(box.get(formula.dimension, EVERYTHING))
    return (all if formula.is_all else any)(_covers(part, box) for part in formula.parts)


def _boxes(formula: _Formula) -> list[Box]:
    if isinstance(formula, _Within):
        return [] if formula.ranges == NOTHING else [{formula.dimension: formula.ranges}]
    if not formula.is_all:
        return [box for part in formula.parts for box in _boxes(part)]
    boxes: list[Box] = [{}]
    for others in map(_boxes, formula.parts):
        if len(boxes) * len(others) > _MOST_BOXES:
            others = [{dimension: extent(others, dimension) for dimension in others[0]}]
        boxes = [
            {**a, **b, **{each: ranges.intersection([a[each], b[each]]) for each in a.keys() & b.keys()}}
            for a in boxes
            for b in others
            if _share_rows(a, b)
        ]
    return boxes


def _formula(condition: Expr, truth: bool) -> _Formula:
    """A formula for the rows where a condition is `truth`, which excludes those where it is NULL."""
    match condition:
        case Call("not", (inner,)):
            return _formula(inner, not truth)
        case Call("and" | "or" as op, args):
            return _junction((op == "and") == truth, [_formula(arg, truth) for arg in args])
        case Literal(text):
            return _Junction(text == str(truth).lower(), ())
        case Call("is_null", (value,)) | Call("not_distinct", (value, Literal(None))):
            return _Within(_dimension(value), ONLY_NULL if truth else ONLY_NULL.complement())
        case Call("is_finite", (value,)):
            return _Within(_dimension(value), _FINITE if truth else _FINITE.complement().without_null())
        case Call(op, (value, *_)) if op in COMPARISONS or op in ("in", "not_distinct"):
            try:
                return _Within(_dimension(value), ranges.satisfying(condition, truth))
            except Unordered:
                pass
    return _Within(_dimension(condition), ranges.compared("=", int(truth), types.BOOLEAN))


def _junction(is_all: bool, parts: Sequence[_Formula]) -> _Formula:
    """The AND or the OR of formulas, in which those about the same dimension are merged."""
    by_dimension: dict[Hashable, list[Ranges]] = defaultdict(list)
    others: list[_Formula] = []
    for part in parts:
        for each in part.parts if isinstance(part, _Junction) and part.is_all == is_all else [part]:
            if isinstance(each, _Within):
                by_dimension[each.dimension].append(each.ranges)
            else:
                others.append(each)
    merge = ranges.intersection if is_all else ranges.union
    merged = [_Within(dimension, merge(sets) if sets[1:] else sets[0]) for dimension, sets in by_dimension.items()]
    return merged[0] if len(merged) == 1 and not others else _Junction(is_all, (*merged, *others))


def _dimension(value: Expr) -> Hashable:
    match value:
        case Ref(_, column):
            return Axis(column.name)
        case Call("%", (Ref(_, column), Literal(str(modulus)))):
            return Axis(column.name, int(modulus))
    return under_alias(value, "")
