"""Logic, comparisons and choices, and the operators that only the planner and the dialects make."""

from plait.algebra.functions.row import Function, Kind

ROWS = (
    # The operands of these operators are of one family, because the planner makes implicit casts explicit.
    *(Function(op, kind=Kind.PREDICATE, is_strict=False) for op in ("and", "or")),
    Function("not", kind=Kind.PREDICATE),
    Function("is_null", kind=Kind.PREDICATE, is_strict=False, selectivity=0.05),
    # In a comparison, a literal stands on the right.
    Function("=", kind=Kind.PREDICATE, selectivity=0.05),
    Function("<>", kind=Kind.PREDICATE, selectivity=0.95),
    *(Function(op, kind=Kind.PREDICATE) for op in ("<", "<=", ">", ">=")),
    Function("not_distinct", kind=Kind.PREDICATE, is_strict=False, selectivity=0.05),
    # A value, then one or more literals. The selectivity is that of each literal.
    Function("in", kind=Kind.PREDICATE, is_strict=False, selectivity=0.05),
    # Conditions and their values in turn, then the value for ELSE.
    Function("case", result=None, is_strict=False, distinct=lambda call, _: len(call.args) // 2 + 1),
    Function("coalesce", result=None, is_strict=False),
    # An integer column, then a text literal such as `1,5,8`.
    Function("in_integers", kind=Kind.PREDICATE, is_strict=False),
    # A UUID column, then a text literal of UUIDs without hyphens, separated by commas.
    Function("in_uuids", kind=Kind.PREDICATE, is_strict=False),
    # Integer columns, then a text literal such as `(1,5),(8,2)`.
    Function("in_tuples", kind=Kind.PREDICATE, is_strict=False),
    # An integer column, two literal bounds, and base 64 of one bit for each value between them, lowest first.
    Function("in_bitmap", kind=Kind.PREDICATE, is_strict=False),
    # For an expression that a source computes as DuckDB does on all but some *odd* rows: whether the row is odd, the
    # value on the other rows (NULL on odd ones), and whether a condition holds or the row is odd.
    Function("is_odd", kind=Kind.PREDICATE, is_strict=False, selectivity=0.001),
    Function("unless_odd", result=None),
    Function("holds_or_odd", kind=Kind.PREDICATE, is_strict=False),
)
