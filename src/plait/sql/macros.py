"""The aggregates that DuckDB defines as macros over other aggregates."""

import functools

from plait import embedded
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node

AGGREGATE_MACROS = frozenset(
    [
        "geomean",
        "geometric_mean",
        "json_group_array",
        "json_group_object",
        "json_group_structure",
        "variant_group_array",
        "wavg",
        "weighted_avg",
    ]
)
"""Listed, so that only a query that calls one waits for DuckDB's catalog. A test compares the lists."""


def macro_definition(call: FunctionCall) -> Node | None:
    """What a call stands for. None if it is no such macro, or one whose call DuckDB will refuse."""
    if call.name not in AGGREGATE_MACROS or call.filter or call.order_by:
        return None
    parameters, definition = _definitions()[call.name]
    given = zip(call.argument_names or parameters, parameters, call.arguments, strict=False)
    arguments = {name.lower() or parameter: value for name, parameter, value in given}
    is_complete = len(call.arguments) == len(parameters) and arguments.keys() == set(parameters)
    return syntax.expression(definition, **arguments) if is_complete else None


@functools.cache
def _definitions() -> dict[str, tuple[list[str], str]]:
    query = "SELECT function_name, parameters, macro_definition FROM duckdb_functions() WHERE function_name IN ?"
    with embedded.scratch() as cursor:
        rows = cursor.execute(query, [list(AGGREGATE_MACROS)]).fetchall()
    return {name: (parameters, definition) for name, parameters, definition in rows}
