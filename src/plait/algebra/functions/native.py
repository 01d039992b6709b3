"""Expressions that only DuckDB is known to compute. A source that runs DuckDB gets them as SQL.

The last argument of such a call is a literal with the SQL, as a format string over the other arguments.
"""

from plait.algebra.functions.row import Function, Kind

ROWS = (
    Function("native", result=None, is_strict=False, may_fail=True),
    Function("native_aggregate", result=None, kind=Kind.AGGREGATE, is_strict=False, may_fail=True),
)
