"""Sets of the values of one ordered type, and the Python values that are ordered as DuckDB orders them."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from plait.algebra import moments, types
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal
from plait.algebra.types import Family

Cut = tuple[Any, int]
"""A place just below (0) or just above (1) a value."""

_INFINITIES = {"infinity": math.inf, "-infinity": -math.inf}


class Unordered(Exception):
    """Plait does not know where DuckDB sorts this value."""


def ordered(text: str, type_: str) -> Any:
    """The Python value for DuckDB's text of a value. Dates and timestamps become counts of days or microseconds."""
    match types.family(type_):
        case Family.TEXT | Family.UUID | Family.TIME:
            return text
        case Family.BLOB:
            return types.blob_bytes(text)
        case Family.EXACT:
            return int(text) if types.is_integer(type_) else Decimal(text)
        case Family.BOOLEAN:
            return int(text == "true")
        case Family.DOUBLE | Family.FLOAT if not math.isnan(float(text)):
            return float(text)
    if type_ in moments.TYPES and (count := _INFINITIES.get(text) or moments.count(text, type_)) is not None:
        return count
    raise Unordered


def is_discrete(type_: str) -> bool:
    return types.is_integer(type_) or type_ == types.BOOLEAN or type_ in moments.TYPES


class Ranges(NamedTuple):
    """A set of values, whose ranges begin and end at the cuts. NaN lies above every cut, where DuckDB sorts it."""

    cuts: tuple[Cut, ...] = ()
    has_least: bool = False
    has_null: bool = False

    def complement(self) -> Ranges:
        return Ranges(self.cuts, not self.has_least, not self.has_null)

    def without_null(self) -> Ranges:
        return Ranges(self.cuts, self.has_least)

    def intervals(self) -> Iterator[tuple[Cut | None, Cut | None]]:
        ends = [None, *self.cuts, None][not self.has_least :]
        return zip(ends[::2], ends[1::2], strict=False)

    def meets(self, other: Ranges) -> bool:
        if self.has_null and other.has_null:
            return True
        few, (cuts, has_least, _) = (self, other) if len(self.cuts) < len(other.cuts) else (other, self)
        for low, high in few.intervals():
            place = 0 if low is None else bisect_right(cuts, low)
            if has_least != place % 2 or (place < len(cuts) and (high is None or cuts[place] < high)):
                return True
        return False

    def places_in(self, values: Any) -> list[slice]:
        """Where the members stand in a sorted sequence."""

        def place(cut: Cut | None) -> int | None:
            return cut and (bisect_right if cut[1] else bisect_left)(values, cut[0])

        return [slice(place(low), place(high)) for low, high in self.intervals()]

    def moved(self, cut: Callable[[Cut], Cut]) -> Ranges:
        """The set with each cut moved by a function, which must keep the order of the cuts."""
        return toggled(map(cut, self.cuts), self.has_least)._replace(has_null=self.has_null)

    def has(self, value: Any) -> bool:
        return self.has_least != bisect_right(self.cuts, (value, 0)) % 2


EVERYTHING = Ranges((), True, True)
NOTHING = Ranges()
ONLY_NULL = Ranges(has_null=True)


class Preimage(NamedTuple):
    """The values of a function's argument for which its result lies in some set."""

    argument: Expr
    ranges: Ranges
    unsure: Ranges = NOTHING
    """The values about which `ranges` may be wrong."""
    only_finite: bool = False
    """Whether an infinite moment gives NULL, so that it never belongs."""


def toggled(cuts: Iterable[Cut], has_least: bool = False) -> Ranges:
    """The set that is entered or left at each of the cuts, which may come in any order."""
    return Ranges(tuple(sorted(each for each, count in Counter(cuts).items() if count % 2)), has_least)


def satisfying(comparison: Call, truth: bool) -> Ranges:
    """The values of its first operand for which a comparison with literals, or an `in`, is `truth`."""
    op, (value, *operands) = comparison.op, comparison.args
    literals = [each for each in operands if isinstance(each, Literal)]
    if len(literals) < len(operands) or isinstance(value, Literal):
        raise Unordered
    known = [ordered(each.text, each.type) for each in literals if each.text is not None]
    each_one = [compared(op if op in COMPARISONS else "=", each, value.type) for each in known]
    bounds = each_one[0] if len(each_one) == 1 else union(each_one)
    if truth:
        return bounds
    bounds = bounds.complement() if len(known) == len(literals) else NOTHING
    return bounds if op == "not_distinct" else bounds.without_null()


def compared(op: str, value: Any, type_: str) -> Ranges:
    """The values `x` of a type for which `x op value` is true."""
    below, above = (value, 0), (value, 1)
    cuts = {"=": (below, above), "<>": (below, above), "<": (below,), ">=": (below,)}.get(op, (above,))
    ranges = Ranges(cuts, op in ("<", "<=", "<>"))
    return ranges.moved(_before_integer) if is_discrete(type_) else ranges


def _before_integer(cut: Cut) -> Cut:
    """Moves a cut to just below an integer, so that `x <= 9` and `x < 10` give equal sets."""
    value, is_above = cut
    return cut if isinstance(value, float) else (math.floor(value) + 1 if is_above else math.ceil(value), 0)


def union(sets: Iterable[Ranges]) -> Ranges:
    changes: Counter[Cut] = Counter()
    depth, has_null = 0, False
    for each in sets:
        depth, has_null = depth + each.has_least, has_null or each.has_null
        for place, cut in enumerate(each.cuts):
            changes[cut] += 1 if each.has_least == place % 2 else -1
    has_least, cuts = depth > 0, []
    for cut, change in sorted(changes.items()):
        if (depth > 0) != (depth + change > 0):
            cuts.append(cut)
        depth += change
    return Ranges(tuple(cuts), has_least, has_null)


def intersection(sets: Iterable[Ranges]) -> Ranges:
    return union(each.complement() for each in sets).complement()
