"""The tables and functions in FROM that PostgreSQL has and DuckDB lacks."""

import re

from plait.algebra.tables import fold, folded
from plait.server.postgres.context import Context, call, fill, unsupported
from plait.server.postgres.layout import TABLES
from plait.server.settings import DATABASE
from plait.sql import nodes, syntax
from plait.sql.functions import SET_RETURNING, calls
from plait.sql.nodes import BaseTable, DerivedTable, FunctionCall, Node, SelectNode, TableFunction

_FURTHER_COLUMNS: dict[str, dict[str, str | None]] = {
    "schemata": {"schema_owner": None},
    "tables": {"is_typed": "NO", "commit_action": None},
    "columns": {
        "udt_catalog": DATABASE,
        "udt_schema": "pg_catalog",
        "is_generated": "NEVER",
        **dict.fromkeys(("is_identity", "identity_cycle", "is_updatable", "is_self_referencing"), "NO"),
        **dict.fromkeys(("character_octet_length", "interval_type", "character_set_name", "collation_name")),
        **dict.fromkeys(("domain_schema", "domain_name", "identity_generation", "generation_expression")),
    },
}
"""The columns of PostgreSQL's `information_schema` that Plait's lacks. Each has one value."""


def table(item: BaseTable, context: Context) -> Node:
    *schema, name = folded(item.path)
    is_cte = any(fold(cte.name) == name for scope in context.scopes for cte in scope.ctes)
    if name in TABLES and (schema[-1:] == ["pg_catalog"] or not (schema or is_cte)):
        context.column_marks |= TABLES[name].marks
    elif schema[-1:] != ["information_schema"]:
        return item
    elif name != "character_sets":
        return _with_further_columns(item, name, context)
    item.path, item.alias = context.table(name).path, item.alias or name
    return item


def _with_further_columns(item: BaseTable, name: str, context: Context) -> Node:
    """Only those that the query mentions, since a condition above a subquery spares no source."""
    further = [
        syntax.aliased(syntax.cast(syntax.text(value) if value else syntax.null(), "VARCHAR"), column)
        for column, value in _FURTHER_COLUMNS.get(name, {}).items()
        if column.encode() in context.text.lower()
    ]
    rows = SelectNode([nodes.Star(), *further], BaseTable(item.path))
    return DerivedTable(rows, alias=item.alias or name, column_aliases=item.column_aliases) if further else item


def values(item: nodes.ValuesList) -> Node:
    """DuckDB prints the names of the columns only for a subquery."""
    names = item.column_aliases or [f"column{place + 1}" for place in range(len(item.rows[0]))]
    item.column_aliases = []
    return DerivedTable(SelectNode([nodes.Star()], item), alias=item.alias, column_aliases=names)


def function(item: TableFunction, name: str, value: Node, context: Context) -> Node:
    """In PostgreSQL any function can stand in FROM. `value` is the call, rewritten as if it stood in a select list."""
    alias, columns = item.alias or name, item.column_aliases
    if name == "pg_get_keywords":
        return BaseTable(context.table(name).path, alias=alias, column_aliases=columns)
    if value is item.call and not re.fullmatch("unnest|jsonb?_each(_text)?", name):
        return item
    if isinstance(value, FunctionCall) and "_each" in name:
        item.call = call("json_each", *value.arguments)
        pair = [syntax.column("key"), fill("value ->> '$'" if name.endswith("text") else "value")]
        return DerivedTable(
            SelectNode(pair, item), alias=alias, column_aliases=[*columns, *["key", "value"][len(columns) :]]
        )
    columns = columns or ["value" if "_array_elements" in name else alias]
    inner = value.operand if isinstance(value, nodes.Cast) else value
    is_unnest = isinstance(inner, FunctionCall) and inner.name == "unnest"
    lists = inner.arguments if isinstance(inner, FunctionCall) and is_unnest else []
    if len(lists) == 1:
        # In FROM, a series is made row by row, and not all at once as a list.
        item.call = lists[0] if syntax.function_name(lists[0]) == "generate_series" else inner
        item.alias, item.column_aliases = alias, columns
        if item.has_ordinality or not isinstance(value, nodes.Cast):
            return item
        value.operand = syntax.column(alias, columns[0])
        return DerivedTable(SelectNode([syntax.aliased(value, columns[0])], item), alias=alias)
    if item.has_ordinality and calls(value, SET_RETURNING):
        raise unsupported(f"this call of {name} WITH ORDINALITY")
    results = [call("unnest", each) for each in lists] or [value, *[syntax.integer(1)] * item.has_ordinality]
    return DerivedTable(SelectNode(results), alias=alias, column_aliases=columns)
