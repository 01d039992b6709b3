"""The syntax tree, as DuckDB's parser gives it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plait.embedded import quote_text
from plait.explain.diagrams import phrases
from plait.explain.svg.diagram import Arrow, Box, Diagram, Line, Span, Style
from plait.explain.svg.lettering import clipped
from plait.sql import syntax
from plait.sql.statements import read_statement, without_stand_ins
from plait.sql.syntax import Node

_MOST_NODES, _MOST_BRANCHES, _KEPT_BRANCHES, _DEEPEST = 400, 24, 8, 24
_CELLS = 40
_OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
    "ARRAY_EXTRACT": "[ ]",
    "ARRAY_SLICE": "[ : ]",
    "STRUCT_EXTRACT": ".",
}
_FUNCTIONS = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE", "count_star": "count(*)"}


@dataclass(frozen=True)
class _Twig:
    text: str
    style: Style
    below: Sequence[Any] = ()
    """Twigs, and nodes that become twigs only if they are drawn."""
    remark: str = ""


def parsed_diagram(text: str, *, is_translated: bool) -> Diagram:
    """Breadth first, so what is left out of a large tree are its details."""
    statement = read_statement(without_stand_ins(text))
    for node in syntax.walk(statement.tree) if statement.has_open_pivot else ():
        if "pivot_expressions" in node:
            node["entries"] = []
    boxes: list[Box] = []
    arrows, is_shortened = [], False
    pending: deque[tuple[Any, str, int]] = deque([(statement.tree, "", 0)])
    while pending:
        node, parent, depth = pending.popleft()
        twig, name = _twig(node), str(len(boxes))
        below = [each for each in twig.below if each]
        if len(below) > _MOST_BRANCHES:
            below[_KEPT_BRANCHES:], is_shortened = [_Twig(f"… {len(below) - _KEPT_BRANCHES:,} more", "faint")], True
        is_cut = bool(below) and (depth == _DEEPEST or len(boxes) + len(pending) + len(below) >= _MOST_NODES)
        spans = [Span(clipped(twig.text, _CELLS), twig.style)]
        spans += [Span(f" {it}", "faint") for it in (clipped(twig.remark, _CELLS), "…" * is_cut) if it]
        tip = twig.text if spans[0].text != twig.text else ""
        boxes.append(Box(name, Line(spans), is_faint=is_cut or twig.style == "faint", tip=tip))
        arrows += [Arrow(name, parent, "branch")] if parent else []
        pending += [] if is_cut else [(each, name, depth + 1) for each in below]
        is_shortened |= is_cut
    notes = ["The tree is too large to draw whole. Dashed boxes stand for what is left out."] if is_shortened else []
    subtitle = "Of the SQL that the query was translated to" if is_translated else "The query as it was parsed"
    return Diagram("Syntax tree", subtitle, boxes, arrows, notes, is_sideways=True)


def _twig(node: Any) -> _Twig:
    if isinstance(node, _Twig):
        return node
    reader: Callable[[Node], _Twig] = _query if syntax.is_query(node) else _expression if "class" in node else _table
    twig, columns = reader(node), ", ".join(node.get("column_name_alias", ()))
    alias = f"AS {node['alias']}{columns and f'({columns})'}" if node.get("alias") else ""
    sample = _clause(f"SAMPLE {phrases.sample_size(node['sample'])}") if node.get("sample") else None
    return replace(twig, below=[*twig.below, sample], remark=" ".join(filter(None, [twig.remark, alias])))


def _clause(words: str, *below: Any) -> _Twig:
    return _Twig(words, "strong", below)


def _optional(words: str, *below: Any) -> _Twig | None:
    return _clause(words, *below) if any(below) else None


def _query(query: Node) -> _Twig:
    named = (_Twig(each["key"], "plain", [each["value"]["query_node"]]) for each in query["cte_map"]["map"])
    before, after = _optional("WITH", *named), list(_modifiers(query))
    if query["type"] != "SELECT_NODE":
        return _clause(phrases.set_operation_name(query), before, *phrases.branches(query), *after)
    distinct, sets = syntax.modifier(query, "DISTINCT"), list(phrases.grouping_sets(query))
    groups = [_Twig("( )", "keyword", each) for each in sets] if len(sets) > 1 else query["group_expressions"]
    return _clause(
        "query",
        before,
        _clause("SELECT DISTINCT" if distinct else "SELECT", *query["select_list"]),
        distinct and _optional("DISTINCT ON", *distinct["distinct_on_targets"]),
        None if query["from_table"]["type"] == "EMPTY" else _clause("FROM", query["from_table"]),
        _optional("WHERE", query["where_clause"]),
        _clause("GROUP BY ALL") if query["aggregate_handling"] == "FORCE_AGGREGATES" else None,
        _optional("GROUPING SETS" if len(sets) > 1 else "GROUP BY", *groups),
        _optional("HAVING", query["having"]),
        _optional("QUALIFY", query["qualify"]),
        *after,
    )


def _modifiers(query: Node) -> Iterator[_Twig | None]:
    if order := syntax.modifier(query, "ORDER"):
        orders = order["orders"]
        is_by_all = phrases.is_by_all(orders)
        yield _clause(f"ORDER BY ALL {phrases.direction(orders[0])}".strip()) if is_by_all else _order(orders)
    if limit := syntax.modifier(query, "LIMIT"):
        yield _optional("LIMIT %" if limit["limit_type"] == "PERCENTAGE" else "LIMIT", limit["limit"])
        yield _optional("OFFSET", limit["offset"])


def _order(orders: Sequence[Node]) -> _Twig | None:
    keys = ((phrases.direction(each), each["expression"]) for each in orders)
    return _optional("ORDER BY", *(_Twig(words, "keyword", [key]) if words else key for words, key in keys))


def _table(table: Node) -> _Twig:
    match table["type"]:
        case "BASE_TABLE":
            return _Twig(".".join(syntax.path(table)), "plain")
        case "JOIN":
            using = (_Twig(name, "plain") for name in table["using_columns"])
            how = _optional("ON", table["condition"]), _optional("USING", *using)
            return _clause(phrases.join_name(table), *phrases.joined(table), *how)
        case "SUBQUERY":
            return _twig(table["subquery"]["node"])
        case "TABLE_FUNCTION":
            return _expression(table["function"])
        case "EXPRESSION_LIST":
            return _clause("VALUES", *(_Twig("( )", "keyword", row) for row in table["values"]))
        case "SHOW_REF":
            words = {"DESCRIBE": "DESCRIBE", "SUMMARY": "SUMMARIZE"}.get(table["show_type"], "SHOW")
            return _clause(words, table["query"] or _Twig(".".join(syntax.path(table)), "plain"))
        case "PIVOT":
            on = (
                _optional("ON", *it["pivot_expressions"], _optional("IN", *_within(it["entries"])))
                for it in table["pivots"]
            )
            groups = _optional("GROUP BY", *(_Twig(name, "plain") for name in table["groups"]))
            words = "UNPIVOT" if table["unpivot_names"] else "PIVOT"
            return _clause(words, table["source"], *on, _optional("USING", *table["aggregates"]), groups)
    return _clause(table["type"].replace("_", " "), *_within(syntax.children(table)))


def _expression(node: Node) -> _Twig:
    match node["class"]:
        case "COLUMN_REF":
            return _Twig(".".join(node["column_names"]), "plain")
        case "CONSTANT" if node["literal"]["kind"] == "STRING":
            return _Twig(quote_text(node["literal"]["text"]), "value")
        case "CONSTANT" | "PARAMETER" | "STAR" | "POSITIONAL_REFERENCE":
            return _Twig(phrases.printed([node])[0], "plain" if node["class"] == "STAR" else "value")
        case "CAST":
            (text,) = phrases.printed([{**node, "child": syntax.null()}])
            return _Twig(text.replace("(NULL", "", 1).removesuffix(")"), "keyword", [node["child"]])
        case "COLLATE":
            return _Twig(f"COLLATE {node['collation']}", "keyword", [node["child"]])
        case "CASE":
            checks = (_Twig("WHEN", "keyword", [it["when_expr"], it["then_expr"]]) for it in node["case_checks"])
            return _Twig("CASE", "keyword", [*checks, _Twig("ELSE", "keyword", [node["else_expr"]])])
        case "SUBQUERY" if node["subquery_type"] == "SCALAR":
            return _twig(node["subquery"]["node"])
        case "SUBQUERY":
            words = f"{_operator(node['comparison_type'])} ANY" if node["subquery_type"] == "ANY" else "EXISTS"
            return _Twig("IN" if words == "= ANY" else words, "keyword", [node["child"], node["subquery"]["node"]])
        case "FUNCTION" | "WINDOW":
            return _call(node)
    return _Twig(_operator(node["type"]), "keyword", _within(syntax.children(node)))


def _call(call: Node) -> _Twig:
    name, orders = call["function_name"], call.get("arg_orders") or call.get("order_bys", {}).get("orders", ())
    below = [
        *syntax.arguments(call),
        _order(orders),
        _optional("FILTER", call.get("filter") or call.get("filter_expr")),
    ]
    if call["class"] == "WINDOW":
        frame = _optional("frame", call["start_expr"], call["end_expr"])
        below.append(_clause("OVER", _optional("PARTITION BY", *call["partitions"]), _order(call["orders"]), frame))
    words = _FUNCTIONS.get(name, name if call.get("is_operator") else f"{name}()")
    return _Twig(words, "keyword", below, "DISTINCT" if call["distinct"] else "")


def _operator(type_: str) -> str:
    words = type_.removeprefix("COMPARE_").removeprefix("OPERATOR_").removeprefix("CONJUNCTION_").replace("_", " ")
    return _OPERATORS.get(type_, words)


def _within(tree: list[Any]) -> list[Node]:
    """The outermost expressions and queries."""

    def is_twig(node: Node) -> bool:
        return "class" in node or syntax.is_query(node)

    return [node for node in syntax.walk(tree, lambda node: not is_twig(node)) if is_twig(node)]
