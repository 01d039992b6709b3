"""Functions of lists and structs."""

from plait.algebra.functions.row import Function, Kind
from plait.algebra.types import BIGINT

ROWS = (
    # A STRUCT, then the name of one of its fields as a literal, in any case.
    Function("field", "struct_extract", result=None, extracts=True),
    # A list, then a value of its items' family that is no NULL literal. An empty list gives false even for NULL.
    Function(
        "list_contains",
        "contains list_contains list_has array_contains array_has",
        kind=Kind.PREDICATE,
        selectivity=0.1,
        is_strict=False,
        extracts=True,
    ),
    Function("list_length", "len length array_length", result=BIGINT, extracts=True),
    # The number of items that are not NULL.
    Function("list_count", "list_count", result=BIGINT, is_strict=False, extracts=True),
)
