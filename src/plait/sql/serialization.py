"""Translates between Plait's nodes and the JSON of `json_serialize_sql`. No other file knows that JSON's keys and tags.

DuckDB writes some things twice, such as the last part of a path. Only one of each is kept, and it reads that back.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from plait.sql import nodes
from plait.sql.nodes import Node, SqlNode

Object = dict[str, Any]


class NotAQuery(Exception):
    """The text is SQL, but no query. The argument is the verb that writes, if that is known."""


_LONG_LIST = 500
_COMPARATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
    "INVALID": None,
}
_OPERATORS = {
    **{f"OPERATOR_{each.replace(' ', '_')}": each for each in ("NOT", "IS NULL", "IS NOT NULL", "COALESCE", "TRY")},
    "COMPARE_IN": "IN",
    "COMPARE_NOT_IN": "NOT IN",
    "GROUPING_FUNCTION": "GROUPING",
    "STRUCT_EXTRACT": ".",
    "ARRAY_EXTRACT": "[ ]",
    "ARRAY_SLICE": "[ : ]",
    "ARRAY_CONSTRUCTOR": "ARRAY",
    "OPERATOR_UNPACK": "*",
}
_DIRECTIONS = {"ORDER_DEFAULT": "", "ASCENDING": "ASC", "DESCENDING": "DESC"}
_COMMANDS = {"SUMMARY": "SUMMARIZE", "SHOW_SPECIAL": "SHOW", "SHOW_FROM": "SHOW FROM", "SHOW": "SHOW COLUMNS"}
_MATERIALIZED = {"CTE_MATERIALIZE_DEFAULT": None, "CTE_MATERIALIZE_ALWAYS": True, "CTE_MATERIALIZE_NEVER": False}
_COMMON_KEYS = {
    "path": "qualified_name.path",
    "location": "query_location",
    "length": "query_location_length",
    "column_aliases": "column_name_alias",
    "ctes": "cte_map.map",
}
_UNPRINTED = ("location", "length", "is_lambda_parameter", "argument_names")


class _Layout:
    """Where the fields of one class stand in a JSON object."""

    def __init__(self, class_: type[SqlNode], tags: str, **keys: str | tuple[str, Mapping[str, object]]) -> None:
        """`tags` are the object's "class/type", or its type alone. `keys` has those that differ from their fields.

        A key with a dot is in a nested object. A key may come with Plait's values for DuckDB's tags.
        """
        self.class_, (expression_class, _, type_) = class_, tags.rpartition("/")
        self._tags = {key: tag for key, tag in (("class", expression_class), ("type", type_)) if tag}
        self.tag = expression_class or type_
        self._places: list[tuple[str, str, str]] = []
        self._words: list[tuple[str, Mapping[Any, object], Mapping[Any, object]]] = []
        for name in (each.name for each in fields(class_)):
            if isinstance(key := keys.get(name, _COMMON_KEYS.get(name, name)), tuple):
                key, words = key
                self._words.append((name, words, {word: tag for tag, word in words.items()}))
            self._places.append((name, *key.partition(".")[::2]))
        self._printed = [each for each in self._places if each[0] not in _UNPRINTED]

    def read(self, found: Object) -> SqlNode:
        values = {name: found[key][inner] if inner else found[key] for name, key, inner in self._places if key in found}
        for name, words, _ in self._words:
            values[name] = words.get(values[name], values[name])
        return self.class_(**values)

    def write(self, values: Object, written: Object) -> None:
        written |= self._tags
        for name, _, tags in self._words:
            values[name] = tags.get(values[name], values[name])
        for name, key, inner in self._printed:
            if inner:
                written.setdefault(key, {})[inner] = values[name]
            else:
                written[key] = values[name]


_LAYOUTS = [
    _Layout(
        nodes.Constant, "CONSTANT/VALUE_CONSTANT", kind=("literal.kind", {"NULL_LITERAL": "NULL"}), text="literal.text"
    ),
    _Layout(nodes.Parameter, "PARAMETER/VALUE_PARAMETER"),
    _Layout(nodes.ColumnRef, "COLUMN_REF/COLUMN_REF", names="column_names"),
    _Layout(nodes.PositionalRef, "POSITIONAL_REFERENCE/POSITIONAL_REFERENCE"),
    _Layout(
        nodes.Star,
        "STAR/STAR",
        table="relation_name",
        excluded="exclude_list",
        qualified_excluded="qualified_exclude_list",
        replaced="replace_list",
        renamed="rename_list",
        is_columns="columns",
        pattern="expr",
    ),
    _Layout(nodes.Comparison, "COMPARISON/", operator=("type", _COMPARATORS)),
    _Layout(nodes.Between, "BETWEEN/COMPARE_BETWEEN", value="input"),
    _Layout(
        nodes.Conjunction,
        "CONJUNCTION/",
        operator=("type", {"CONJUNCTION_AND": "AND", "CONJUNCTION_OR": "OR"}),
        operands="children",
    ),
    _Layout(nodes.Operator, "OPERATOR/", operator=("type", _OPERATORS), operands="children"),
    _Layout(nodes.Case, "CASE/CASE_EXPR", whens="case_checks", otherwise="else_expr"),
    _Layout(nodes.TypeName, "TYPE/TYPE", arguments="children"),
    _Layout(nodes.Cast, "CAST/OPERATOR_CAST", operand="child", type="type_expr", is_try="try_cast"),
    _Layout(nodes.Collate, "COLLATE/COLLATE", operand="child"),
    _Layout(
        nodes.Lambda,
        "LAMBDA/LAMBDA",
        parameters="lhs",
        body="expr",
        has_keyword=("syntax_type", {"LAMBDA_KEYWORD": True, "SINGLE_ARROW": False}),
    ),
    _Layout(
        nodes.FunctionCall,
        "FUNCTION/FUNCTION",
        is_distinct="distinct",
        order_by="order_bys",
        exports_state="export_state",
    ),
    _Layout(
        nodes.WindowCall,
        "WINDOW/",
        is_distinct="distinct",
        order_by="arg_orders",
        filter="filter_expr",
        partition_by="partitions",
        window_order="orders",
        start_offset="start_expr",
        end_offset="end_expr",
        tag="type",
        exclusion="exclude_clause",
        ignores_nulls="ignore_nulls",
        mentions_nulls="has_ignore_nulls",
    ),
    _Layout(
        nodes.SubqueryExpression,
        "SUBQUERY/SUBQUERY",
        kind="subquery_type",
        query="subquery.node",
        operand="child",
        operator=("comparison_type", _COMPARATORS),
    ),
    _Layout(nodes.NoTable, "EMPTY"),
    _Layout(nodes.BaseTable, "BASE_TABLE", version="at_clause"),
    _Layout(nodes.DerivedTable, "SUBQUERY", query="subquery.node"),
    _Layout(
        nodes.Join,
        "JOIN",
        kind="join_type",
        manner=("ref_type", {"REGULAR": ""}),
        using="using_columns",
        ranking="ranking_expression",
        nearest_direction=("nearest_order_type", _DIRECTIONS),
        is_approximate="nearest_approx",
    ),
    _Layout(
        nodes.TableFunction,
        "TABLE_FUNCTION",
        call="function",
        has_ordinality=("with_ordinality", {"WITH_ORDINALITY": True, "WITHOUT_ORDINALITY": False}),
    ),
    _Layout(nodes.ValuesList, "EXPRESSION_LIST", rows="values"),
    _Layout(nodes.Pivot, "PIVOT", columns="pivots", group_by="groups", includes_nulls="include_nulls"),
    _Layout(nodes.Show, "SHOW_REF", command=("show_type", _COMMANDS)),
    _Layout(nodes.Distinct, "DISTINCT_MODIFIER", on="distinct_on_targets"),
    _Layout(nodes.OrderBy, "ORDER_MODIFIER", keys="orders"),
    _Layout(
        nodes.Limit,
        "LIMIT_MODIFIER",
        count="limit",
        is_percent=("limit_type", {"PERCENTAGE": True, "ROW_COUNT": False}),
    ),
    _Layout(
        nodes.SelectNode,
        "SELECT_NODE",
        where="where_clause",
        group_by="group_expressions",
        grouping_sets="group_sets",
        groups_by_all=("aggregate_handling", {"FORCE_AGGREGATES": True, "STANDARD_HANDLING": False}),
    ),
    _Layout(
        nodes.SetOperationNode,
        "SET_OPERATION_NODE",
        operator=("setop_type", {"UNION_BY_NAME": "UNION BY NAME"}),
        branches="children",
        is_all="setop_all",
    ),
    _Layout(
        nodes.RecursiveUnion,
        "RECURSIVE_CTE_NODE",
        is_all="union_all",
        name="cte_name",
        column_aliases="aliases",
        key="key_targets",
    ),
]
_UNTAGGED = {
    "when_expr": _Layout(nodes.When, "", condition="when_expr", result="then_expr"),
    "null_order": _Layout(nodes.OrderKey, "", direction=("type", _DIRECTIONS), nulls=("null_order", _DIRECTIONS)),
    "pivot_enum": _Layout(nodes.PivotColumn, "", expressions="pivot_expressions", enum="pivot_enum"),
}
"""By a key that no other object has."""
_CTE = _Layout(
    nodes.Cte,
    "",
    name="key",
    query="value.query_node",
    column_aliases="value.aliases",
    is_materialized=("value.materialized", _MATERIALIZED),
    key="value.key_targets",
    key_aggregates="value.payload_aggregates",
)
_EXPRESSIONS = {each.tag: each for each in _LAYOUTS if issubclass(each.class_, nodes.Expression)}
_OTHERS = {each.tag: each for each in _LAYOUTS if not issubclass(each.class_, nodes.Expression)}
_BY_CLASS: dict[type[Node], _Layout] = {each.class_: each for each in (*_LAYOUTS, *_UNTAGGED.values(), _CTE)}


def loads(text: str) -> Any:
    """DuckDB's answer, with nodes in place of the objects that stand for them."""
    return json.loads(text, object_hook=_read)


def dumps(query: Node) -> str:
    """Without recursion, so that Python's stack allows as deep a tree as DuckDB does."""
    pending: list[tuple[Node, Object]] = []

    def deferred(value: object) -> object:
        if isinstance(value, Node):
            pending.append((value, {}))
            return pending[-1][1]
        if isinstance(value, dict):
            return {key: deferred(each) for key, each in value.items()}
        return [*map(deferred, value)] if isinstance(value, list) else value

    answer = {"error": False, "statements": [{"node": deferred(query)}]}
    while pending:
        node, written = pending.pop()
        values = vars(node).copy()
        if isinstance(node, nodes.Operator):
            values["operands"] = node.flat_operands
        for name in node.child_fields:
            values[name] = deferred(values[name])
        _write(node, values, written)
    return json.dumps(answer, check_circular=False, separators=(",", ":"))


def _read(found: Object) -> object:
    if "class" in found:
        if (layout := _EXPRESSIONS.get(found["class"])) is None:
            return nodes.OtherExpression(found["class"], found, alias=found["alias"])
        if "arguments" in found:
            names = [each["name"] for each in found["arguments"]]
            found["argument_names"] = names if any(names) else []
            found["arguments"] = [each["expression"] for each in found["arguments"]]
            found["order_bys"] = found["order_bys"].keys if "order_bys" in found else []
        elif found["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
            items = found["children"][1:]
            if len(items) > _LONG_LIST and {nodes.Constant, nodes.Parameter}.issuperset(map(type, items)):
                found["children"][1:] = [nodes.LongList(items)]
        return layout.read(found)
    if len(found) < 3 and "when_expr" not in found and "type" not in found:
        return {"map": [*map(_CTE.read, found["map"])]} if "map" in found else found
    if type(tag := found.get("type")) is str and (layout := _OTHERS.get(tag)):
        if layout.class_ is nodes.RecursiveUnion:
            found |= {"operator": "UNION", "branches": [found["left"], found["right"]]}
        return layout.read(found)
    if "cte_map" in found:
        raise NotAQuery(found["type"].partition("_")[0])
    if "sample_size" in found:
        return nodes.Sample(found["sample_size"]["value"], found["is_percentage"], found)
    if "sample" in found:
        return nodes.OtherTable(found["type"], found, alias=found["alias"], sample=found.pop("sample"))
    return next((layout.read(found) for key, layout in _UNTAGGED.items() if key in found), found)


def _write(node: Node, values: Object, written: Object) -> None:
    """`values` are the node's fields, with an object in the place of each child."""
    if "json" in values:
        written |= values["json"] | {"alias": node.alias, "sample": values.get("sample")}
        return
    if isinstance(node, nodes.Invocation):
        pairs = zip(node.argument_names or [""] * len(node.arguments), values["arguments"], strict=True)
        values["arguments"] = [{"name": name, "expression": each} for name, each in pairs]
    if isinstance(node, nodes.FunctionCall):
        values["order_by"] = {"type": "ORDER_MODIFIER", "orders": values["order_by"]}
    elif isinstance(node, nodes.RecursiveUnion):
        (written["left"], written["right"]), values["branches"] = values["branches"], []
    _BY_CLASS[type(node)].write(values, written)
