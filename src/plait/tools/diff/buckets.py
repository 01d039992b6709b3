"""Narrows a comparison down to the buckets of rows whose checksums differ, and fetches only those.

Each row has a *position*: an integer column of its key, or else the hash of its key, or without a key, of the row.
A bucket holds the positions that give one quotient when they are divided by its width. So equal keys share a bucket on
both sides, whatever order the sources give to texts. A bucket's checksum is its count of rows and the sum of their
hashes. Where those agree, the bucket's rows cancel out, and the remaining rows have all the differences.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from plait.algebra import types
from plait.algebra.functions.checksums import HASH_BITS
from plait.algebra.queries import COUNT_ROWS, Call, Expr, Literal, Output, Ref, combine
from plait.tools.diff.columns import Matching
from plait.tools.diff.sides import Reader, Side

FEW_ROWS = 2000
"""Tables of up to this many rows are quicker to read than to sum."""
FIRST_ROWS, LAST_ROWS = 512, 32
"""About how many rows a bucket has at first, and how many it may have to be fetched."""
LEAST_BUCKETS = 64
_MOST_BUCKETS = 1 << 14
_FAN_OUT = 32
_SAMPLED_BUCKETS = 16
_MOST_RANGES = 64
ASSUMED_ROWS = 1_000_000
_NEGLIGIBLE_SHARE = 0.001


@dataclass(frozen=True)
class _Buckets:
    """Some buckets of one width. None is the bucket of the NULL positions."""

    width: int
    numbers: frozenset[int | None]
    rows: tuple[int, int] = (0, 0)


class Narrowing:
    def __init__(self, reader: Reader, sides: Sequence[Side], matching: Matching) -> None:
        self._reader, self._sides, self._matching = reader, sides, matching
        self._expected = max(side.expected_rows or ASSUMED_ROWS for side in sides)
        self._is_ranged = False
        # If one side's keys are unique, so are those of every bucket that agrees. Otherwise one side counts its keys.
        is_unique = not matching.key or any(side.has_unique(matching.key) for side in sides)
        self._counting = None if is_unique else min(sides, key=lambda side: side.is_remote)

    def run(self) -> tuple[int, int]:
        """Fetches what the remote sides need to show. Returns how many rows each side has."""
        low, high = self._span()
        count = min(max(int(self._expected / FIRST_ROWS), LEAST_BUCKETS), _MOST_BUCKETS)
        width = 1 << min(((high - low) // count).bit_length(), 62)
        suspects, totals = None, None
        if not self._seems_dense(low, high, width):
            suspects, totals = self._narrowed(width)
        self._reader.on_both(self._sides, lambda side: self._read(side, suspects))
        return totals if totals and suspects else (self._sides[0].fetched, self._sides[1].fetched)

    def _span(self) -> tuple[int, int]:
        """Chooses the position, and gives its bounds. An index finds the rows of a range of keys, but not of hashes."""
        ends: list[int] = []

        def ask(side: Side) -> None:
            outputs = tuple(Output(op, Call(op, (key := self._integer(side),), key.type)) for op in ("min", "max"))
            query = replace(side.query, outputs=outputs, group=(), expected_rows=1)
            ends.extend(each for row in self._reader.ask(side, query, 1) for each in row if each is not None)

        first = self._matching.key[:1]
        if first and all(_is_position(side.values(first)[0], side) for side in self._sides):
            self._reader.on_both(self._sides, ask)
        self._is_ranged = bool(ends) and (max(ends) - min(ends) + 1) * LAST_ROWS >= self._expected
        return (min(ends), max(ends)) if self._is_ranged else (0, (1 << HASH_BITS) - 1)

    def _seems_dense(self, low: int, high: int, width: int) -> bool:
        """Whether so many small buckets of a sample differ that summing all rows would be in vain."""
        width = max(width // 4, 1)
        step = (high - low) // width // _SAMPLED_BUCKETS
        if not self._is_ranged or step < 16:
            return False
        sample = frozenset(low // width + step * place + step // 2 for place in range(_SAMPLED_BUCKETS))
        found, count, _ = self._differing(width, _Buckets(width, sample, (FIRST_ROWS // 2 * len(sample),) * 2))
        return len(found.numbers) > max(count, _SAMPLED_BUCKETS // 2) * 3 / 8

    def _narrowed(self, width: int) -> tuple[_Buckets | None, tuple[int, int]]:
        """The buckets to fetch, or None for all rows, and the counts of all rows."""
        suspects, totals = None, None
        while True:
            found, count, rows = self._differing(width, suspects)
            totals = totals or rows
            if len(found.numbers) > min(max(count / 2, LEAST_BUCKETS / 2), _MOST_BUCKETS):
                return suspects, totals
            if max(found.rows) <= max(LAST_ROWS * len(found.numbers), max(totals) * _NEGLIGIBLE_SHARE) or width == 1:
                return found, totals
            suspects, width = found, max(width // _FAN_OUT, 1)

    def _differing(self, width: int, within: _Buckets | None) -> tuple[_Buckets, int, tuple[int, int]]:
        """The buckets that differ or hide a repeated key, how many buckets there are, and how many rows."""
        counts, sums = ([defaultdict[int | None, int](int) for _ in self._sides] for _ in range(2))
        differing: set[int | None] = set()

        def ask(side: Side) -> None:
            bucket, total = self._bucket(side, width), Call("sum", (side.hash_of(self._matching.pairs),), types.HUGEINT)
            values = [bucket, COUNT_ROWS, total, *([self._distinct_keys(side)] if side is self._counting else [])]
            rows = within.rows[side.place] if within else self._expected
            query = replace(
                side.query,
                outputs=tuple(Output(f"c{place}", value) for place, value in enumerate(values)),
                where=(*side.query.where, *self._conditions(side, within)),
                group=(bucket,),
                expected_rows=len(within.numbers) * _FAN_OUT if within else min(rows / FIRST_ROWS, _MOST_BUCKETS),
            )
            # A session may split the query, and then gives a bucket in several parts.
            for number, count, hashes, *keys in self._reader.ask(side, query, rows) if rows else ():
                assert count is not None and hashes is not None
                counts[side.place][number] += count
                sums[side.place][number] += hashes
                differing.update([number] if keys and keys != [count] else [])

        self._reader.on_both(self._sides, ask)
        numbers = {*counts[0], *counts[1]}
        differing |= {it for it in numbers if (counts[0][it], sums[0][it]) != (counts[1][it], sums[1][it])}
        left, right = (sum(each[number] for number in differing) for each in counts)
        totals = sum(counts[0].values()), sum(counts[1].values())
        return _Buckets(width, frozenset(differing), (left, right)), len(numbers), totals

    def _read(self, side: Side, suspects: _Buckets | None) -> None:
        rows = suspects.rows[side.place] if suspects else side.query.expected_rows or self._expected
        self._reader.read(side, self._conditions(side, suspects), rows)

    def _integer(self, side: Side) -> Expr:
        return side.values(self._matching.key)[0]

    def _bucket(self, side: Side, width: int) -> Expr:
        position = self._integer(side) if self._is_ranged else side.hash_of(self._matching.key or self._matching.pairs)
        type_ = "UBIGINT" if position.type == "UBIGINT" else types.BIGINT
        return Call("//", (position, Literal(str(width), types.BIGINT)), type_) if width > 1 else position

    def _distinct_keys(self, side: Side) -> Call:
        """Fewer than the rows if a key repeats or is NULL."""
        key = self._matching.key
        counted = self._integer(side) if self._is_ranged and len(key) == 1 else side.hash_of(key)
        nulls = [Call("is_null", (value,)) for value in side.values(key)]
        whole = Call("case", (combine("or", [*nulls]), Literal(None, counted.type), counted), counted.type)
        return Call("count_distinct", (whole,), types.BIGINT)

    def _conditions(self, side: Side, buckets: _Buckets | None) -> list[Expr]:
        if buckets is None:
            return []
        bucket = self._bucket(side, buckets.width)
        least, most = types.limits(bucket.type)
        numbers = sorted(each for each in buckets.numbers if each is not None and least <= each <= most)
        options: list[Expr] = [Call("is_null", (self._integer(side),))] if None in buckets.numbers else []
        if numbers:
            among: Expr = Call("in", (bucket, *(Literal(str(each), bucket.type) for each in numbers)))
            covering = _ranges(self._integer(side), numbers, buckets.width) if self._is_ranged else None
            options.append(Call("and", (covering, among)) if covering else among)
        return [combine("or", options) if options else Literal("false", types.BOOLEAN)]


def _is_position(value: Expr, side: Side) -> bool:
    is_integer = isinstance(value, Ref) and types.is_integer(value.type) and value.type != types.HUGEINT
    return is_integer and side.dialect.can_sort(value)


def _ranges(key: Expr, numbers: list[int], width: int) -> Expr:
    """A few ranges that cover the buckets, for an index to search. Division rounds towards zero."""
    gaps = sorted((after - before, place) for place, (before, after) in enumerate(pairwise(numbers), 1))
    cuts = sorted(place for gap, place in gaps[1 - _MOST_RANGES :] if gap > 1)
    least, most = types.limits(key.type)
    ranges: list[Expr] = []
    for start, end in pairwise([0, *cuts, len(numbers)]):
        first, last = numbers[start], numbers[end - 1]
        bounds = first * width - (width - 1) * (first <= 0), last * width + (width - 1) * (last >= 0)
        low, high = (Literal(str(min(max(each, least), most)), key.type) for each in bounds)
        ranges.append(Call("and", (Call(">=", (key, low)), Call("<=", (key, high)))))
    return combine("or", ranges)
