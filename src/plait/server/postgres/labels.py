"""Names result columns as PostgreSQL does, and folds the names that have no quotes."""

from collections import Counter

from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.frontends.concepts.grammar import is_conceptual
from plait.server.postgres.context import Context, unsupported
from plait.server.postgres.type_names import type_name
from plait.sql import nodes, syntax
from plait.sql.labels import has_star
from plait.sql.nodes import ColumnRef, Node, SelectNode

_NAMELESS = "?column?"
_WRITTEN = {
    "count_star": "count",
    "quantile_cont": "percentile_cont",
    "quantile_disc": "percentile_disc",
    "trim": "btrim",
    "list_value": "array",
}
"""PostgreSQL's names for the calls that DuckDB's parser renames."""
_OPERATORS = ("like_escape", "ilike_escape", "regexp_matches", "regexp_full_match")
_INTERVALS = [f"to_{unit}s" for unit in ("year", "month", "week", "day", "hour", "minute", "second")]


def labels(query: SelectNode, context: Context, *, is_outermost: bool) -> list[str]:
    """The alias that each item needs. An attribute of a conceptual query keeps its name, such as `Part.Name`."""
    if is_conceptual(query):
        return [_folded(it.alias, context) if it.alias.isidentifier() else it.alias for it in query.select_list]
    found = ["" if has_star(item) else _label(item, context) for item in query.select_list]
    spellings = Counter(map(fold, set(found)))
    keys = syntax.find([*query.modifiers, *query.group_by], ColumnRef)
    if any(spellings[fold(name)] > 1 for name in ([".".join(it.names) for it in keys] if is_outermost else found)):
        raise unsupported("columns whose names differ only in their case", "Give them other aliases.")
    return found


def is_circular(item: Node, label: str) -> bool:
    """Whether the label is also a column in the item. If that column is an outer query's, DuckDB would not find it."""
    return any([*map(fold, each.names)] == [fold(label)] for each in syntax.find(item, ColumnRef))


def _label(item: Node, context: Context) -> str:
    return _folded(item.alias, context) if item.alias else _own_name(item, context) or _type_name(item, context)


def _folded(name: str, context: Context) -> str:
    return name if quote_name(name).encode() in context.text else fold(name)


def _own_name(item: Node, context: Context) -> str:
    """The name that an expression has from a column or a function, and keeps through casts."""
    match item:
        case ColumnRef(names):
            return names[-1] if context.spelling(item).endswith('"') or not item.length else fold(names[-1])
        case nodes.Invocation(name=name):
            spelling = context.spelling(item)
            if not name.isidentifier() or name in (*_OPERATORS, *_INTERVALS):
                return name if spelling.startswith(name) and name.isidentifier() else ""
            return "extract" if spelling.startswith("extract") else _WRITTEN.get(name, name)
        case nodes.Cast(inner) | nodes.Collate(inner) | nodes.Operator("[ ]" | "[ : ]", [inner, *_]):
            return _own_name(inner, context)
        case nodes.Case(otherwise=inner):
            return _own_name(inner, context)
        case nodes.Operator(".", [_, nodes.Constant(text=name)]):
            return _folded(name, context)
        case nodes.Operator("COALESCE" | "ARRAY" | "GROUPING" as word):
            return word.lower()
        case nodes.SubqueryExpression("EXISTS"):
            return "exists"
        case nodes.SubqueryExpression("SCALAR", query):
            while isinstance(query, nodes.SetOperationNode):
                query = query.branches[0]
            assert isinstance(query, SelectNode)
            return "array" if context.spelling(item).startswith("array") else _label(query.select_list[0], context)
    return ""


def _type_name(item: Node, context: Context) -> str:
    match item:
        case nodes.Cast(type=type_):
            while type_.path == ["list"] and isinstance(type_.arguments[0], nodes.TypeName):
                type_ = type_.arguments[0]
            return type_name(type_, context)
        case nodes.Case():
            return "case"
        case nodes.FunctionCall(name=name) if name in _INTERVALS:
            return "interval"
    return _NAMELESS
