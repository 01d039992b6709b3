"""What SQLite's declared types become in Plait."""

import re
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.tables import Storage

CALENDAR_TYPES = (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ)
LOOSE = "loose"
"""The column is read as text, but may hold numbers."""
TYPED = "typed"
"""The column should hold values of its type, but nothing enforces that."""
ENFORCED = "enforced"
"""The column is the rowid, or belongs to a STRICT table."""


@dataclass(frozen=True)
class Stored(Storage):
    """`type` is LOOSE, TYPED or ENFORCED. `collation` is that of an index on the column, and empty without one."""

    declaration: tuple[object, ...] = ()
    """The column's row in `table_xinfo`."""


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
    (r"^(NUM|DEC|MONEY)", types.DOUBLE),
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


def scale_of(type_: str) -> int:
    return types.digits(type_)[1] if types.is_decimal(type_) else 0
