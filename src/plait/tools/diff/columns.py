"""Matches the columns of two sides by name, and decides in which type each pair is compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.functions.checksums import spelled
from plait.algebra.queries import Ref
from plait.algebra.tables import Column, distinct_names, fold
from plait.algebra.types import Family
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sql.binder import Columns
from plait.tools.diff.request import Request, Summary

_NANOSECONDS = "TIMESTAMP_NS"
_NUMBERS = {Family.BOOLEAN, Family.EXACT, Family.FLOAT, Family.DOUBLE}


@dataclass(frozen=True)
class Pair:
    """A column that both sides have. Once it has been fetched, its name is `stored`."""

    stored: str
    names: tuple[str, str]
    types: tuple[str, str]
    common: str
    """The type that `EXCEPT` would give it."""
    tolerance: float = 0
    microseconds: int = 0

    @property
    def form(self) -> str:
        """The type as which its values are spelled for a checksum."""
        if all(types.family(each) is Family.EXACT for each in self.types):
            return types.decimal(types.MAX_PRECISION, max(types.digits(each)[1] for each in self.types))
        return types.VARCHAR if self.is_mixed or self.common in ("JSON", types.UUID) else self.common

    @property
    def is_plain(self) -> bool:
        """Whether the compared value is the value itself."""
        return self.types[0] == self.types[1] and not self.microseconds

    @property
    def is_mixed(self) -> bool:
        """Whether its types are so unlike that a cast may fail, or give one value for two."""
        return _kind(self.types[0]) != _kind(self.types[1])

    def value(self, side: int, alias: str) -> str:
        return f"CAST({alias}.{self.stored} AS {self.types[side]})"

    def converted(self, side: int, alias: str) -> str:
        """The value in a type that both sides share.

        Where DuckDB would round a long decimal, or fail on a value that is not of the common type, that type is text.
        """
        value, families = self.value(side, alias), set(map(types.family, self.types))
        if families == {Family.EXACT} and not types.are_comparable(*self.types):
            digits = DuckDBDialect().value(spelled(Ref(alias, Column(self.stored, self.types[side])), self.form))
            return f"CAST({digits} AS VARCHAR)"
        if not self.is_mixed:
            return f"CAST({value} AS {self.common})"
        return f"coalesce(CAST(TRY_CAST({value} AS {self.common}) AS VARCHAR), CAST({value} AS VARCHAR))"

    def compared(self, side: int, alias: str) -> str:
        value, unit = self.converted(side, alias), self.microseconds
        if not unit:
            return value
        value = f"CAST({value} AS TIMESTAMP)" if self.common == _NANOSECONDS else value
        rest = f"to_microseconds((epoch_us({value}) % {unit} + {unit}) % {unit})"
        return f"CASE WHEN isfinite({value}) THEN {value} - {rest} ELSE {value} END"

    def differs(self, left: str, right: str) -> str:
        """Whether two rows with one key differ in this column."""
        first, second = self.converted(0, left), self.converted(1, right)
        distinct = f"{first} IS DISTINCT FROM {second}"
        if self.tolerance:
            is_near = f"abs(CAST({first} AS DOUBLE) - {second}) <= CAST('{self.tolerance!r}' AS DOUBLE)"
        elif self.microseconds:
            count, units = ("epoch_ns", 1000) if self.common == _NANOSECONDS else ("epoch_us", 1)
            is_near = f"abs(CAST({count}({first}) AS HUGEINT) - {count}({second})) < {self.microseconds * units}"
        else:
            return f"({distinct})"
        return f"({distinct} AND ({is_near}) IS NOT TRUE)"


@dataclass(frozen=True)
class Matching:
    key: tuple[Pair, ...]
    others: tuple[Pair, ...]

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return (*self.key, *self.others)


def matched(
    request: Request, columns: Sequence[Columns], primary_keys: Sequence[tuple[str, ...]], summary: Summary
) -> Matching:
    """Also notes in the summary how the columns differ."""
    left, right = sides = [
        {fold(name): (name, type_) for name, (_, type_) in zip(distinct_names(n for n, _ in each), each, strict=True)}
        for each in columns
    ]
    for name in (*(request.key or ()), *(request.columns or ())):
        for label, side in zip((summary.left, summary.right), sides, strict=True):
            if fold(name) not in side:
                hint = errors.suggestion(name, [known for known, _ in side.values()])
                raise errors.UnknownColumn(f'There is no column "{name}" in {label}.{hint}')
    for side in sides:
        for name in {*map(fold, request.exclude)} - {*map(fold, request.key or ())}:
            side.pop(name, None)
    shared = [name for name in left if name in right]
    if not shared:
        raise errors.ProgrammingError(
            f"{summary.left} and {summary.right} have no column of the same name. Compare a query that renames them."
        )
    usable = (each for each in primary_keys if each and {*map(fold, each)} <= {*shared})
    key = [*dict.fromkeys(map(fold, next(usable, ()) if request.key is None else request.key))]
    wanted = (
        shared if request.columns is None else [it for it in dict.fromkeys(map(fold, request.columns)) if it in left]
    )
    if not (names := [*key, *(name for name in wanted if name not in key)]):
        raise errors.ProgrammingError("Name at least one column to compare.")
    pairs = [
        _pair(f"c{place}", left[name], right[name], None if name in key else request)
        for place, name in enumerate(names)
    ]
    summary.key = tuple(left[name][0] for name in key)
    summary.types = {each.names[0]: each.types for each in pairs if each.types[0] != each.types[1]}
    if request.columns is None:
        first, second = (tuple(name for at, (name, _) in side.items() if at not in shared) for side in sides)
        summary.unmatched_columns = first, second
    return Matching(tuple(pairs[: len(key)]), tuple(pairs[len(key) :]))


def _pair(stored: str, left: tuple[str, str], right: tuple[str, str], allowing: Request | None) -> Pair:
    common = left[1]
    if left[1] != right[1]:
        with embedded.translating(), embedded.scratch() as cursor:
            common = str(
                cursor.sql(f"SELECT CAST(NULL AS {left[1]}) UNION ALL SELECT CAST(NULL AS {right[1]})").types[0]
            )
    pair = Pair(stored, (left[0], right[0]), (left[1], right[1]), common)
    if allowing is None or pair.is_mixed:
        return pair
    if common in (types.FLOAT, types.DOUBLE):
        return replace(pair, tolerance=allowing.tolerance)
    return replace(pair, microseconds=allowing.microseconds) if common.startswith(types.TIMESTAMP) else pair


def _kind(type_: str) -> str:
    """Types of one kind can be cast to their common type."""
    if type_.endswith("]") or type_.startswith(("STRUCT", "MAP")):
        return "nested"
    if types.family(type_) in _NUMBERS:
        return "number"
    return "moment" if type_.startswith((types.DATE, types.TIMESTAMP)) else type_
