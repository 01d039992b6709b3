"""Functions of structs, lists and JSON."""

from plait.algebra.functions.row import Function, Kind

ROWS = (
    # A STRUCT, then the name of one of its fields as a literal, in any case.
    Function("field", "struct_extract", result=None, extracts=True),
    # A list, then a literal of its items' family that is not NULL.
    Function("list_contains", "contains list_contains list_has array_contains array_has", kind=Kind.PREDICATE),
)
