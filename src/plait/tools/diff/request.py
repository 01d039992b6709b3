"""What a comparison is asked, and what it reports besides the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from plait import errors
from plait.engine.items import Report
from plait.sql.limits import check_length
from plait.wording import counted

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Request:
    left: str
    right: str
    key: tuple[str, ...] | None = None
    """None for the primary key. Empty to compare as bags."""
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    where: str | None = None
    tolerance: float = 0
    microseconds: int = 0
    """Two timestamps are equal if they are less than this far apart. 0 compares them exactly."""


def checked_request(
    left: str,
    right: str,
    key: Names,
    columns: Names,
    exclude: Names,
    where: str | None,
    tolerance: float | None,
    precision: int | None,
) -> Request:
    for side in (left, right):
        if not isinstance(side, str) or not side.strip():
            raise errors.ProgrammingError("Each side must be a text: a table, a view, a query or a source.")
        check_length(side)
    if where is not None and not (isinstance(where, str) and where.strip()):
        raise errors.ProgrammingError('"where" must be a condition in SQL.')
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise errors.ProgrammingError(f'"tolerance" must be a number of 0 or more, not {tolerance!r}.')
    if precision is not None and not (type(precision) is int and 0 <= precision <= 6):
        raise errors.ProgrammingError(f'"precision" must be a number of digits from 0 to 6, not {precision!r}.')
    microseconds = 0 if precision is None else 10 ** (6 - precision)
    names = _names(key, "key"), _names(columns, "columns"), _names(exclude, "exclude") or ()
    return Request(left.strip(), right.strip(), *names, where, float(tolerance or 0), microseconds)


def _names(given: Names, argument: str) -> tuple[str, ...] | None:
    names = [given] if isinstance(given, str) else given
    if names is not None and not (isinstance(names, Sequence) and all(isinstance(each, str) for each in names)):
        raise errors.ProgrammingError(f'"{argument}" must be the name of a column, or a list of names.')
    return None if names is None else tuple(names)


@dataclass
class Summary:
    """What the comparison of two tables has found. Each pair has the left side first."""

    left: str | None
    right: str | None
    """None if that source has no such table."""
    key: tuple[str, ...] = ()
    rows: tuple[int, int] = (0, 0)
    fetched: tuple[int, int] = (0, 0)
    """The rows that had to be read."""
    left_only: int = 0
    right_only: int = 0
    changed: int = 0
    changed_columns: dict[str, int] = field(default_factory=dict)
    """For each column, in how many of the changed rows it differs."""
    unmatched_columns: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    types: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The columns whose types differ."""
    repeated_keys: tuple[int, int] = (0, 0)
    null_keys: tuple[int, int] = (0, 0)
    """The rows in which a column of the key is NULL."""
    error: str | None = None
    """Why this table of a whole source could not be compared."""

    @property
    def title(self) -> str:
        return " and ".join(filter(None, (self.left, self.right)))

    @property
    def differing_rows(self) -> int:
        return self.left_only + self.right_only + self.changed

    @property
    def is_equal(self) -> bool:
        """Types may differ and keys may repeat, as long as both sides have the same columns and values."""
        is_complete = None not in (self.left, self.right) and not (self.error or any(self.unmatched_columns))
        return is_complete and not self.differing_rows

    def remarks(self) -> list[str]:
        """What the rows of the result do not show, apart from types."""
        if self.left is None or self.right is None:
            return [f"It is only on the {'left' if self.left else 'right'}."]
        found = [self.error] if self.error else []
        for side, columns, repeated, nulls in zip(
            ("left", "right"), self.unmatched_columns, self.repeated_keys, self.null_keys, strict=True
        ):
            found += [f"Columns only on the {side}, and not compared: {', '.join(columns)}."] * bool(columns)
            found += [f"The key repeats on the {side}, for {counted(repeated, 'value')}."] * bool(repeated)
            found += [f"The key is NULL in {counted(nulls, 'row')} on the {side}."] * bool(nulls)
        return found


@dataclass(frozen=True)
class DiffReport(Report):
    summaries: list[Summary] = field(default_factory=list)
