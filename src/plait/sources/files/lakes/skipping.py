"""Chooses the files of a snapshot that may hold the rows which a query wants.

A file is skipped only if its metadata proves that no row of it meets a condition. The query still tests each row.
"""

import functools
import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from plait.algebra import moments, ranges, regions, types
from plait.algebra.queries import Call, Expr, LeftJoin, Literal, Ref, Scan, Select, Subquery, flattened, walk
from plait.algebra.ranges import Ranges
from plait.algebra.tables import Table
from plait.algebra.types import Family
from plait.embedded import quote_name
from plait.sources.dialect import payload
from plait.sources.duckdb.session import DuckDBSession, text_list
from plait.sources.files.lakes.snapshots import DataFile, Field, Snapshot, Statistics, epoch, text_of

_Mask = npt.NDArray[np.bool_]
_FLOATING = (Family.DOUBLE, Family.FLOAT)
_BOUNDED = (Family.BOOLEAN, Family.EXACT, Family.TEXT, Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ, *_FLOATING)
"""Writers agree with DuckDB on the order of these. Some compare the bytes of a UUID as signed numbers."""
_HASHED = (types.INTEGER, types.BIGINT, types.VARCHAR, types.UUID, *moments.TYPES)
_TIE_BREAKERS = "\x7f\ufffd\U0010ffff"
"""Spark appends one of these to a greatest text that it has cut short."""
_MOST_BRANCHES, _MOST_HASHED = 32, 10_000


def needed(
    session: DuckDBSession, snapshot: Snapshot, fields: Mapping[str, Field], table: Table, query: Select
) -> list[DataFile]:
    """The files that any of the query's scans of the table needs. `fields` has the table's, by column name."""
    kept = np.zeros(len(snapshot.files), np.bool_)
    for scan, conditions in _scans(query):
        if scan.table is table and snapshot.files:
            kept |= _Sieve(session, snapshot, fields, scan.alias).passing(Call("and", conditions))
    return [snapshot.files[at] for at in np.flatnonzero(kept).tolist()]


def _scans(query: Select) -> Iterator[tuple[Scan, tuple[Expr, ...]]]:
    """Each scan, with the conditions that discard its rows. On the optional side of a join, those are the join's."""
    for level in query.levels():
        joins = [(each.relations, each.on) for each in flattened(level.relations) if isinstance(each, LeftJoin)]
        for relations, conditions in [(level.relations, level.where), *joins]:
            yield from ((each, conditions) for each in relations if isinstance(each, Scan))


class _Sieve:
    def __init__(self, session: DuckDBSession, snapshot: Snapshot, fields: Mapping[str, Field], alias: str) -> None:
        self._session, self._snapshot, self._fields, self._alias = session, snapshot, fields, alias

    def passing(self, condition: Expr) -> _Mask:
        """For each file, whether the condition may be true of one of its rows."""
        everything = np.ones(len(self._snapshot.files), np.bool_)
        match condition:
            case Call("and", args):
                return functools.reduce(np.logical_and, map(self.passing, args), everything)
            case Call("or", args) if len(args) <= _MOST_BRANCHES:
                return functools.reduce(np.logical_or, map(self.passing, args))
        nodes = walk(condition)
        refs = list(dict.fromkeys(node for node in nodes if isinstance(node, Ref)))
        if any(isinstance(node, Subquery) for node in nodes):
            return everything
        if any(ref.alias != self._alias or ref.column.is_overridden for ref in refs):
            return everything
        if (points := _points(condition)) is None:
            return self._by_statistics(condition, refs) & self._by_partition(condition, refs)
        wanted = Ranges(tuple((point, side) for point in points for side in (0, 1)))
        return self._meeting(refs[0], wanted) & self._in_buckets(refs[0], points)

    def _field(self, ref: Ref) -> Field:
        return self._fields[ref.column.stored_name]

    def _by_partition(self, condition: Expr, refs: Sequence[Ref]) -> _Mask:
        """Has DuckDB compute the condition for the files in which all of its columns are constant."""
        fields = list(map(self._field, refs))
        names = {field.name for field in fields}
        # Texts tell 0.0 from -0.0, and make a NaN equal to itself.
        rows = [
            tuple(text_of(file.constants[field.name], field.type) for field in fields)
            if names <= file.constants.keys()
            else None
            for file in self._snapshot.files
        ]
        if not refs or not (distinct := [row for row in dict.fromkeys(rows) if row is not None]):
            return np.ones(len(rows), np.bool_)
        columns = (
            f"CAST(unnest({text_list(texts)}::VARCHAR[]) AS {ref.type}) AS {quote_name(ref.column.stored_name)}"
            for ref, texts in zip(refs, zip(*distinct, strict=True), strict=True)
        )
        # A condition may fail on a partition that another one excludes. TRY then gives NULL, and the file is kept.
        answers = self._session.fetch(
            f"SELECT TRY({self._session.dialect.predicate(condition)} IS TRUE) "
            f"FROM (SELECT {', '.join(columns)}) AS {quote_name(self._alias)}"
        )
        excluded = {row for row, (answer,) in zip(distinct, answers, strict=True) if answer is False}
        return np.array([row not in excluded for row in rows])

    def _by_statistics(self, condition: Expr, refs: Sequence[Ref]) -> _Mask:
        kept = np.zeros(len(self._snapshot.files), np.bool_)
        axes = {regions.Axis(ref.column.name): ref for ref in refs}
        for box in regions.region_of([condition]):
            masks = (self._meeting(ref, box[axis]) for axis, ref in axes.items() if axis in box)
            kept |= functools.reduce(np.logical_and, masks, ~kept)
        return kept

    def _meeting(self, ref: Ref, wanted: Ranges) -> _Mask:
        return np.array([wanted.meets(extent) for extent, _ in self._extents(self._field(ref))])

    def _in_buckets(self, ref: Ref, points: Sequence[Any]) -> _Mask:
        buckets = [statistics.bucket for _, statistics in self._extents(self._field(ref))]
        is_hashed = ref.type in _HASHED and len(points) <= _MOST_HASHED and any(buckets)
        if not is_hashed or not all(isinstance(it, str) or (isinstance(it, int) and abs(it) < 2**62) for it in points):
            return np.ones(len(buckets), np.bool_)
        values = [point - epoch(ref.type) for point in points] if ref.type in moments.TYPES else points
        wanted = functools.cache(lambda hashed: set(map(hashed, values)))
        return np.array([bucket is None or bucket[1] in wanted(bucket[0]) for bucket in buckets])

    def _extents(self, field: Field) -> list[tuple[Ranges, Statistics]]:
        snapshot = self._snapshot
        if field.name not in snapshot.extents:
            found = snapshot.statistics(field) if field.kind == "plain" else [Statistics()] * len(snapshot.files)
            snapshot.extents[field.name] = [
                (_extent(file, field, each), each) for file, each in zip(snapshot.files, found, strict=True)
            ]
        return snapshot.extents[field.name]


def _points(condition: Expr) -> list[Any] | None:
    """The sorted values that a condition allows its one column, if it lists them."""
    match condition:
        case Call("in_integers", (Ref(), _)):
            return sorted(set(map(int, payload(condition).split(","))))
        case Call("in_uuids", (Ref(), _)):
            return sorted({str(uuid.UUID(each)) for each in payload(condition).split(",")})
        case Call("=" | "in", (Ref(), *items)) if all(isinstance(each, Literal) for each in items):
            try:
                literals = (each for each in items if isinstance(each, Literal))
                return sorted({ranges.ordered(each.text, each.type) for each in literals if each.text is not None})
            except ranges.Unordered:
                return None
    return None


def _extent(file: DataFile, field: Field, statistics: Statistics) -> Ranges:
    """A set that holds all the values of a column in a file."""
    family = types.family(field.type)
    if field.name in file.constants:
        if (value := file.constants[field.name]) is None:
            return ranges.ONLY_NULL
        if family in (Family.TEXT, Family.UUID):
            return ranges.compared("=", text_of(value, field.type), field.type)
        statistics = Statistics(value, value, 0)
    elif statistics.nulls is not None and statistics.nulls == file.rows:
        return ranges.ONLY_NULL
    low, high = (statistics.low, statistics.high) if family in _BOUNDED else (None, None)
    if family in _FLOATING:
        low, high = _beyond(low, -1), _beyond(high, 1)
    elif family is Family.TEXT and high is not None:
        high = _after_all_that_begin_with(high)
    elif field.type in moments.TYPES:
        # DuckDB stores infinity as the greatest integer, which the bounds then hold.
        limit = 2**31 - 1 if family is Family.DATE else 2**63 - 1 - 2 * moments.SECOND
        low, high = (None if it is None or abs(it) >= limit else it + epoch(field.type) for it in (low, high))
    if low is not None and high is not None and (low >= high if family is Family.TEXT else low > high):
        low = high = None
    cuts = [(bound, side) for bound, side in ((low, 0), (high, int(family is not Family.TEXT))) if bound is not None]
    if family in _FLOATING and statistics.nans != 0 and high is not None:
        # Bounds leave out NaN, which DuckDB sorts above infinity.
        cuts.append((math.inf, 1))
    return Ranges(tuple(cuts), low is None, statistics.nulls != 0)


def _beyond(bound: float | None, outwards: int) -> float | None:
    """Loosens a bound by more than the precision of a FLOAT, as either it or a literal may have been one's text."""
    if bound is None or not math.isfinite(loose := bound + outwards * (abs(bound) * 1e-6 + 1e-44)):
        return None
    return loose


def _after_all_that_begin_with(greatest: str) -> str | None:
    """The greatest text of a file may have been cut short, at a length that the writer chose."""
    start = greatest.rstrip(_TIE_BREAKERS)
    return start[:-1] + chr(ord(start[-1]) + 1) if start else None
