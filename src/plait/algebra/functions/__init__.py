"""The table of functions: the operators that a `Call` may have, and what Plait knows about each.

To have sources compute another function, add a row to one of these modules, and a template to each dialect that can
compute it as DuckDB does. The tests generate their calls from the rows.
"""

from plait.algebra.functions import aggregates, casts, checksums, json, native, nested, numbers, operators, text, time
from plait.algebra.functions.row import Kind

_ROWS = (
    *operators.ROWS,
    *numbers.ROWS,
    *casts.ROWS,
    *time.ROWS,
    *text.ROWS,
    *nested.ROWS,
    *json.ROWS,
    *aggregates.ROWS,
    *native.ROWS,
    *checksums.ROWS,
)

FUNCTIONS = {row.op: row for row in _ROWS}
BY_NAME = {name: [it for it in _ROWS if name in it.names.split()] for row in _ROWS for name in row.names.split()}
"""The rows for each of DuckDB's names."""
AGGREGATES = frozenset(row.op for row in _ROWS if row.kind is Kind.AGGREGATE)
PREDICATES = frozenset(row.op for row in _ROWS if row.kind is Kind.PREDICATE)
