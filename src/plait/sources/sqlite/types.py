"""What SQLite's declared types become in Plait."""

import re
from dataclasses import dataclass, field
from typing import ClassVar

from plait.algebra import types
from plait.algebra.tables import Column, Storage
from plait.sources.sqlite.moments import Spelling

LEARNED = "learned"
"""The column has the type of the values that were seen in it, and widens when another does not fit."""
PRESUMED = "presumed"
"""The column has the type that one branch of a compound view declares, until a value does not fit."""
TYPED = "typed"
"""The column should hold values of its type, but nothing enforces that."""
ENFORCED = "enforced"
"""The column is the rowid, or belongs to a STRICT table."""

# The classes of values. Four are the names that `typeof` gives.
INTEGER, REAL, TEXT, BLOB = "integer", "real", "text", "blob"
LONG = "long"
"""An integer that a DOUBLE may not hold."""
RAW = "raw"
"""A blob that is not UTF-8."""


@dataclass(frozen=True)
class Index:
    name: str
    """The name of the index, or empty for the rowid."""
    columns: tuple[str, ...]
    """The leading columns, up to the first that is an expression or has another collation than BINARY."""
    is_unique: bool
    """Whether those columns determine a row."""


@dataclass(frozen=True)
class SQLiteType(Storage):
    """`type` is LEARNED, PRESUMED, TYPED or ENFORCED. `collation` is that of an index that may serve the column, and
    empty without one."""

    declaration: tuple[object, ...] = ()
    """The column's row in `table_xinfo`."""
    indexes: tuple[Index, ...] = ()
    """The indexes that begin with this column."""
    seen: frozenset[str] = frozenset()
    """The classes of the values of a LEARNED column. With none it is blank, and its type is a stand-in."""
    spelling: Spelling = field(default=Spelling(), compare=False)
    is_merged: bool = False
    """The column is a view's, which may have kept just one of several texts that a collation takes for equal."""
    has_far_moments: ClassVar[bool] = False

    @property
    def declared(self) -> str:
        return str(self.declaration[2])


_ANY_NUMBER = r"^(NUM|DEC|MONEY)"
# The first that matches decides. Those for integers, text and doubles follow SQLite's rules of affinity.
_RULES = (
    (r"INTERVAL|POINT", None),
    (r"INT", types.BIGINT),
    (r"CHAR|CLOB|TEXT", types.VARCHAR),
    (r"BLOB|BINARY|BYTEA", "BLOB"),
    (r"REAL|FLOA|DOUB", types.DOUBLE),
    (r"^BOOL", types.BOOLEAN),
    (r"^TIMESTAMP(TZ|.* WITH TIME ZONE)", types.TIMESTAMPTZ),
    (r"DATETIME|TIMESTAMP", types.TIMESTAMP),
    (r"^DATE$", types.DATE),
    (r"^TIME(\(\d\))?$", "TIME"),
    (_ANY_NUMBER, types.DOUBLE),
)
_DECIMAL = re.compile(r"(?:NUMERIC|NUMBER|DECIMAL|DEC) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)")


def mapped(declared: str) -> str | None:
    """Plait's type, or None for a declaration that says nothing about the values."""
    declared = " ".join(declared.upper().split())
    if match := _DECIMAL.match(declared):
        precision, scale = int(match[1]), int(match[2] or 0)
        if precision > 0 and scale <= precision <= types.MAX_PRECISION:
            return types.decimal(precision, scale)
    return next((type_ for pattern, type_ in _RULES if re.search(pattern, declared)), None)


def is_any_number(declared: str) -> bool:
    """Whether the declaration leaves open which numbers the column holds, as a plain NUMERIC does."""
    return mapped(declared) == types.DOUBLE and re.match(_ANY_NUMBER, declared.upper()) is not None


def stored_of(column: Column) -> SQLiteType:
    assert isinstance(column.storage, SQLiteType)
    return column.storage


def is_bare(column: Column) -> bool:
    """Whether statements compare the column as it is stored, so that SQLite can use its indexes."""
    is_declared = column.storage is not None and column.storage.type in (TYPED, ENFORCED)
    return is_declared and column.type in (types.BIGINT, types.DOUBLE, types.VARCHAR)


def scale_of(type_: str) -> int:
    return types.digits(type_)[1] if types.is_decimal(type_) else 0
