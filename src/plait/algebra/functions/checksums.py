"""The hash of a row, which every source that can compute it gives alike for equal values. No query can name it."""

from collections.abc import Iterable

from plait.algebra import types
from plait.algebra.functions.row import Function
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import Family

HASH_BITS = 60
_WIDENS_TO = {Family.BOOLEAN: Family.EXACT, Family.FLOAT: Family.DOUBLE, Family.DATE: Family.TIMESTAMP}

ROWS = (
    Function("row_hash", result=types.BIGINT, is_strict=False),
    Function("spelled", result=types.VARCHAR),
)


def spelled(value: Expr, form: str, microseconds: int = 1) -> Call:
    """The canonical spelling of a value as one of the type `form`. A timestamp is cut to so many microseconds."""
    return Call("spelled", (value, Literal(None, form), Literal(str(microseconds), types.BIGINT)), types.VARCHAR)


def row_hash(values: Iterable[Call]) -> Call:
    return Call("row_hash", tuple(values), types.BIGINT)


def has_spelling(type_: str, form: str) -> bool:
    """Whether values of a type can be spelled as `form` without a cast that only DuckDB is known to do."""
    own, wanted = types.family(type_), types.family(form)
    if form == types.VARCHAR:
        return type_ in (types.VARCHAR, types.UUID, "JSON")
    return type_ == form or (own is not Family.OTHER and wanted in (own, _WIDENS_TO.get(own)))
