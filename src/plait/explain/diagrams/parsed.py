"""The syntax tree, as DuckDB's parser gives it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plait.embedded import quote_text
from plait.explain.diagrams import phrases
from plait.explain.svg.diagram import Arrow, Box, Diagram, Line, Span, Style
from plait.explain.svg.lettering import clipped
from plait.sql import nodes, syntax
from plait.sql.nodes import BaseTable, ColumnRef, FunctionCall, Join, Node, QueryNode, SelectNode, Star
from plait.sql.statements import read_statement, without_stand_ins

_MOST_NODES, _MOST_BRANCHES, _KEPT_BRANCHES, _DEEPEST = 400, 24, 8, 24
_CELLS = 40
_FUNCTIONS = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE", "count_star": "count(*)"}


@dataclass(frozen=True)
class _Branch:
    text: str
    style: Style
    below: Sequence[Any] = ()
    """The children: boxes, and nodes of the tree that become boxes only if there is room to draw them."""
    remark: str = ""


def parsed_diagram(text: str, *, is_translated: bool) -> Diagram:
    """Draws the tree breadth first, so that a large tree loses only its deepest details."""
    statement = read_statement(without_stand_ins(text))
    for column in syntax.find(statement.tree, nodes.PivotColumn) if statement.has_open_pivot else ():
        column.entries = []
    boxes: list[Box] = []
    arrows, is_shortened = [], False
    pending: deque[tuple[Any, str, int]] = deque([(statement.tree, "", 0)])
    while pending:
        node, parent, depth = pending.popleft()
        branch, name = _branch(node), str(len(boxes))
        below = [each for each in branch.below if each]
        if len(below) > _MOST_BRANCHES:
            below[_KEPT_BRANCHES:], is_shortened = [_Branch(f"… {len(below) - _KEPT_BRANCHES:,} more", "faint")], True
        is_cut = bool(below) and (depth == _DEEPEST or len(boxes) + len(pending) + len(below) >= _MOST_NODES)
        spans = [Span(clipped(branch.text, _CELLS), branch.style)]
        spans += [Span(f" {it}", "faint") for it in (clipped(branch.remark, _CELLS), "…" * is_cut) if it]
        tip = branch.text if spans[0].text != branch.text else ""
        boxes.append(Box(name, Line(spans), is_faint=is_cut or branch.style == "faint", tip=tip))
        arrows += [Arrow(name, parent, "branch")] if parent else []
        pending += [] if is_cut else [(each, name, depth + 1) for each in below]
        is_shortened |= is_cut
    notes = ["The tree is too large to draw whole. Dashed boxes stand for what is left out."] if is_shortened else []
    subtitle = "Of the SQL that the query was translated to" if is_translated else "The query as it was parsed"
    return Diagram("Syntax tree", subtitle, boxes, arrows, notes, is_sideways=True)


def _branch(node: Node | _Branch) -> _Branch:
    if isinstance(node, _Branch):
        return node
    branch = (
        _query(node)
        if isinstance(node, QueryNode)
        else _table(node)
        if isinstance(node, nodes.FromItem)
        else _expression(node)
    )
    columns = ", ".join(node.column_aliases) if isinstance(node, nodes.FromItem) else ""
    alias = f"AS {node.alias}{columns and f'({columns})'}" if node.alias else ""
    sample = node.sample if isinstance(node, nodes.FromItem | SelectNode) else None
    below = [*branch.below, sample and _clause(f"SAMPLE {phrases.sample_size(sample)}")]
    return replace(branch, below=below, remark=" ".join(filter(None, [branch.remark, alias])))


def _clause(words: str, *below: Any) -> _Branch:
    return _Branch(words, "strong", below)


def _optional(words: str, *below: Any) -> _Branch | None:
    return _clause(words, *below) if any(below) else None


def _query(query: QueryNode) -> _Branch:
    named = (_Branch(each.name, "plain", [each.query]) for each in query.ctes)
    before, after = _optional("WITH", *named), list(_modifiers(query))
    if isinstance(query, nodes.SetOperationNode):
        return _clause(phrases.set_operation_name(query), before, *query.branches, *after)
    assert isinstance(query, SelectNode)
    distinct, sets = query.distinct, phrases.grouping_sets(query)
    groups = [_Branch("( )", "keyword", each) for each in sets] if len(sets) > 1 else query.group_by
    return _clause(
        "query",
        before,
        _clause("SELECT DISTINCT" if distinct else "SELECT", *query.select_list),
        distinct and _optional("DISTINCT ON", *distinct.on),
        None if isinstance(query.from_table, nodes.NoTable) else _clause("FROM", query.from_table),
        _optional("WHERE", query.where),
        _clause("GROUP BY ALL") if query.groups_by_all else None,
        _optional("GROUPING SETS" if len(sets) > 1 else "GROUP BY", *groups),
        _optional("HAVING", query.having),
        _optional("QUALIFY", query.qualify),
        *after,
    )


def _modifiers(query: QueryNode) -> Iterator[_Branch | None]:
    keys = query.order_by
    yield _clause(f"ORDER BY ALL {phrases.direction(keys[0])}".strip()) if query.orders_by_all else _order(keys)
    if limit := query.limit:
        yield _optional("LIMIT %" if limit.is_percent else "LIMIT", limit.count)
        yield _optional("OFFSET", limit.offset)


def _order(orders: Sequence[nodes.OrderKey]) -> _Branch | None:
    keys = ((phrases.direction(each), each.expression) for each in orders)
    return _optional("ORDER BY", *(_Branch(words, "keyword", [key]) if words else key for words, key in keys))


def _table(table: nodes.FromItem) -> _Branch:
    match table:
        case BaseTable():
            return _Branch(".".join(table.path), "plain")
        case Join():
            using = (_Branch(name, "plain") for name in table.using)
            how = _optional("ON", table.condition), _optional("USING", *using)
            return _clause(phrases.join_name(table), *phrases.joined(table), *how)
        case nodes.DerivedTable():
            return _branch(table.query)
        case nodes.TableFunction():
            return _expression(table.call)
        case nodes.ValuesList():
            return _clause("VALUES", *(_Branch("( )", "keyword", row) for row in table.rows))
        case nodes.Show():
            return _clause(table.command.split()[0], table.query or _Branch(".".join(table.path), "plain"))
        case nodes.Pivot():
            on = (
                _optional("ON", *each.expressions, _optional("IN", *syntax.children(replace(each, expressions=[]))))
                for each in table.columns
            )
            groups = _optional("GROUP BY", *(_Branch(name, "plain") for name in table.group_by))
            words = "UNPIVOT" if table.unpivot_names else "PIVOT"
            return _clause(words, table.source, *on, _optional("USING", *table.aggregates), groups)
    return _clause("table", *syntax.children(table))


def _expression(node: Node) -> _Branch:
    match node:
        case ColumnRef(names):
            return _Branch(".".join(names), "plain")
        case nodes.Constant("STRING", text):
            return _Branch(quote_text(text), "value")
        case nodes.Cast():
            (text,) = phrases.printed([replace(node, operand=syntax.null())])
            return _Branch(text.replace("(NULL", "", 1).removesuffix(")"), "keyword", [node.operand])
        case nodes.Collate():
            return _Branch(f"COLLATE {node.collation}", "keyword", [node.operand])
        case nodes.Case():
            whens = (_Branch("WHEN", "keyword", [each.condition, each.result]) for each in node.whens)
            return _Branch("CASE", "keyword", [*whens, _Branch("ELSE", "keyword", [node.otherwise])])
        case nodes.SubqueryExpression("SCALAR"):
            return _branch(node.query)
        case nodes.SubqueryExpression():
            words = "EXISTS" if node.kind == "EXISTS" else "IN" if node.operator == "=" else f"{node.operator} ANY"
            return _Branch(words, "keyword", [node.operand, node.query])
        case nodes.Invocation():
            return _call(node)
        case nodes.Operator():
            return _Branch(node.operator, "keyword", node.flat_operands)
        case nodes.Comparison() | nodes.Conjunction():
            return _Branch(node.operator, "keyword", syntax.children(node))
        case nodes.Between() | nodes.Lambda():
            return _Branch(type(node).__name__.upper(), "keyword", syntax.children(node))
    return _Branch(phrases.printed([node])[0], "plain" if isinstance(node, Star) else "value")


def _call(call: nodes.Invocation) -> _Branch:
    name, below = call.path[-1], [*call.arguments, _order(call.order_by), _optional("FILTER", call.filter)]
    if isinstance(call, nodes.WindowCall):
        frame = _optional("frame", call.start_offset, call.end_offset)
        below.append(_clause("OVER", _optional("PARTITION BY", *call.partition_by), _order(call.window_order), frame))
    words = _FUNCTIONS.get(name, name if isinstance(call, FunctionCall) and call.is_operator else f"{name}()")
    return _Branch(words, "keyword", below, "DISTINCT" if call.is_distinct else "")
