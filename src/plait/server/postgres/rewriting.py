"""Walks a query in PostgreSQL's SQL, and rewrites it in place into SQL that means the same to DuckDB.

The parts of a query are rewritten before the expressions that can see them, so that those can ask for their types.
"""

from typing import TypeVar, get_args

from plait.algebra import types
from plait.algebra.tables import fold
from plait.server.postgres import (
    arithmetic,
    casts,
    conditions,
    formats,
    from_items,
    functions,
    identifiers,
    information,
    patterns,
    rows,
    times,
)
from plait.server.postgres.context import Context, Rules, Scope, fill, unsupported
from plait.server.postgres.labels import is_circular, labels
from plait.server.postgres.layout import VECTOR
from plait.sql import nodes, syntax
from plait.sql.labels import has_star
from plait.sql.nodes import BaseTable, ColumnRef, Cte, DerivedTable, FunctionCall, Join, Node, QueryNode, SelectNode

_Trees = TypeVar("_Trees", bound=syntax.Trees)
_RULES: Rules = arithmetic.RULES | patterns.RULES | times.RULES | formats.RULES | functions.RULES | information.RULES
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_BARE_NAMES = ("current_user", "session_user", "user", "current_role", "current_catalog", "current_schema")
_BYTEWISE = ("default", "c", "posix", "ucs_basic")
_COLLECTING = ("array_agg", "string_agg", "json_agg", "jsonb_agg")
_NUMBERS = ("INTEGER", "NUMERIC")
_PARAMETERS = {
    **dict.fromkeys(
        ("left", "right", "repeat", "lpad", "rpad", "round", "trunc", "lag", "lead", "generate_subscripts"),
        (1, types.INTEGER),
    ),
    **dict.fromkeys(("abs", "floor", "ceil", "ceiling", "sqrt", "ln", "exp", "to_timestamp/1"), (0, types.DOUBLE)),
    "split_part": (2, types.INTEGER),
}
"""The place and the type of the argument that is not text, for a parameter that has no declared type."""


def rewrite_query(query: Node, context: Context, *, is_outermost: bool = False) -> None:
    assert isinstance(query, QueryNode)
    with context.scope() as scope:
        for cte in query.ctes:
            if isinstance(cte.query, nodes.RecursiveUnion):
                _recursive(cte, cte.query, context)
            else:
                rewrite_query(cte.query, context)
            scope.ctes.append(cte)
        if isinstance(query, SelectNode):
            _select(query, scope, context, is_outermost)
        elif isinstance(query, nodes.SetOperationNode):
            for branch in query.branches:
                rewrite_query(branch, context, is_outermost=is_outermost)
            _type_literals(query.branches, scope, context)
            scope.source = DerivedTable(query.branches[0])
            query.modifiers = _rewritten(query.modifiers, context)


def _type_literals(branches: list[Node], scope: Scope, context: Context) -> None:
    """A quoted literal in one branch of a set operation takes the type of its column in another."""
    lists = [it.select_list for it in branches if isinstance(it, SelectNode) and not any(map(has_star, it.select_list))]
    for place, items in enumerate(zip(*lists, strict=False) if len(lists) == len(branches) else ()):
        literals = [it for it in items if isinstance(it, nodes.Constant) and it.kind == "STRING"]
        typed = [at for at, it in enumerate(items) if not isinstance(it, nodes.Constant) or it.kind in _NUMBERS]
        if literals and typed:
            names = [f"plait {each}" for each in range(place + 1)]
            scope.source = DerivedTable(branches[typed[0]], alias="plait branch", column_aliases=names)
            if (type_ := context.type_of(syntax.column(names[-1]))) != types.VARCHAR:
                for each in literals:
                    syntax.overwrite(
                        each, syntax.aliased(casts.literal_as(syntax.aliased(each, ""), type_), each.alias)
                    )


def _recursive(cte: Cte, body: nodes.RecursiveUnion, context: Context) -> None:
    """The second branch reads rows that have the types of the first."""
    with context.scope() as scope:
        for inner in body.ctes:
            rewrite_query(inner.query, context)
            scope.ctes.append(inner)
        rewrite_query(body.branches[0], context)
        scope.ctes.append(Cte(cte.name, body.branches[0], cte.column_aliases))
        rewrite_query(body.branches[1], context)


def _select(query: SelectNode, scope: Scope, context: Context, is_outermost: bool) -> None:
    names = labels(query, context, is_outermost=is_outermost)
    scope.source = query.from_table = _from(query.from_table, scope, context)
    query.where = _rewritten(query.where, context, is_filter=True)
    items = _rewritten(query.select_list, context)
    query.group_by, query.having, query.qualify, query.modifiers = (
        _rewritten(query.group_by, context),
        _rewritten(query.having, context),
        _rewritten(query.qualify, context),
        _rewritten(query.modifiers, context),
    )
    for place, name in enumerate(names):
        item, mark = items[place], context.mark_of(items[place])
        if is_outermost:
            context.vectors |= {name} if mark == VECTOR else set()
            item = identifiers.as_text(item, context) or item
        elif mark in (*identifiers.KINDS, VECTOR):
            context.column_marks[fold(name)] = mark
        is_own = fold(query.select_list[place].alias) == fold(name)
        items[place] = syntax.aliased(
            item, "" if context.is_nested and not is_own and is_circular(item, name) else name
        )
        context.marked(items[place], mark)
    query.select_list = items


def _from(item: Node, scope: Scope, context: Context) -> Node:
    """`scope.source` holds the entries on the item's left, which it can see if it is lateral."""
    before = scope.source

    def beside(*others: Node) -> Node:
        source = before
        for each in others:
            source = each if isinstance(source, nodes.NoTable) else Join("INNER", source, each, manner="CROSS")
        return source

    match item:
        case Join():
            item.left = _from(item.left, scope, context)
            scope.source = beside(item.left)
            item.right = _from(item.right, scope, context)
            scope.source = beside(item.left, item.right)
            item.condition = _rewritten(item.condition, context, is_filter=True)
            scope.source = before
        case BaseTable():
            return from_items.table(item, context)
        case nodes.TableFunction(FunctionCall(name=name)):
            return from_items.function(item, name, _rewritten(item.call, context), context)
        case nodes.ValuesList():
            item.rows = _rewritten(item.rows, context)
            if len(set(map(len, item.rows))) == 1:
                columns = (conditions.with_all_digits([*each], context) for each in zip(*item.rows, strict=True))
                item.rows = [[*row] for row in zip(*columns, strict=True)]
            return from_items.values(item)
        case nodes.Pivot():
            item.source = _from(item.source, scope, context)
        case DerivedTable(query) | nodes.Show(query=QueryNode() as query):
            rewrite_query(query, context)
    return item


def _rewritten(trees: _Trees, context: Context, *, is_filter: bool = False) -> _Trees:
    """Rewrites expressions from the leaves up, without recursion."""
    found = [*filter(_is_entered, syntax.walk([trees], _is_entered))]
    for node in syntax.walk(found[:1], lambda node: isinstance(node, nodes.Conjunction)) if is_filter else ():
        if isinstance(node, nodes.SubqueryExpression):
            context.marked(node, "condition")
    done: dict[int, Node] = {}
    for node in reversed(found):
        for name in node.child_fields:
            setattr(node, name, syntax.rebuild(getattr(node, name), lambda child: done.get(id(child), child)))
        if (result := _node(node, context, is_filter)) is not None:
            done[id(node)] = result
    return syntax.rebuild(trees, lambda node: done.get(id(node), node))


def _is_entered(node: Node) -> bool:
    """A lambda is DuckDB's syntax, and its body keeps DuckDB's meaning."""
    return not isinstance(node, QueryNode | nodes.TypeName | nodes.Lambda)


def _node(node: Node, context: Context, is_filter: bool) -> Node | None:
    def compare(operator: nodes.Comparator, *fields: Node) -> Node:
        return nodes.Comparison(operator, *conditions.compared([*fields], context, is_filter=is_filter))

    if (spelled := rows.spelled_out(node, compare)) is not None:
        return spelled
    match node:
        case ColumnRef([name]) if context.spelling(node) == fold(name):
            if fold(name) in _BARE_NAMES:
                return _call(FunctionCall([name], []), context, is_filter)
            return fill(times.CLOCKS[fold(name)]) if fold(name) in times.CLOCKS else None
        case ColumnRef([schema, table, *rest]) if rest and fold(schema) == "pg_catalog":
            node.names = [table, *rest]
        case nodes.Constant("NUMERIC", text) if "e" in text.lower():
            return casts.exact_number(text)
        case nodes.Cast() if node.length:
            return casts.rewrite_cast(node, context)
        case nodes.Collate(operand, collation):
            if fold(collation).removeprefix("pg_catalog.").strip('"') not in _BYTEWISE:
                raise unsupported(f'the collation "{collation}"', "Text compares byte by byte, as in the collation C.")
            return operand
        case nodes.OrderKey(direction="DESC", nulls=""):
            node.nulls = "NULLS FIRST"
        case nodes.Comparison():
            node.left, node.right = conditions.compared([node.left, node.right], context, is_filter=is_filter)
        case nodes.Between():
            operands = [node.value, node.lower, node.upper]
            node.value, node.lower, node.upper = conditions.compared(operands, context, is_filter=is_filter)
        case nodes.Operator("IN" | "NOT IN" | "COALESCE"):
            is_filter &= node.operator != "COALESCE"
            is_pairwise = node.operator != "COALESCE" and len(node.flat_operands) == 2
            node.operands = conditions.compared(node.operands, context, is_filter=is_filter, is_pairwise=is_pairwise)
        case nodes.Operator("ARRAY", items):
            node.operands = conditions.with_all_digits(items, context)
        case nodes.Operator("[ ]"):
            return conditions.subscript(node, context)
        case nodes.Operator("[ : ]"):
            conditions.clamp_slice(node, context)
        case nodes.Case([first, *_]) if (mark := context.mark_of(first.result)) in identifiers.KINDS:
            return context.marked(node, mark)
        case nodes.Case(whens):
            *results, node.otherwise = conditions.with_all_digits(
                [*(it.result for it in whens), node.otherwise], context
            )
            node.whens = [nodes.When(it.condition, result) for it, result in zip(whens, results, strict=True)]
        case nodes.SubqueryExpression(kind, query):
            rewrite_query(query, context)
            if kind == "ANY":
                return conditions.any_of_array(node, context, is_condition=context.mark_of(node) == "condition")
            mark = context.mark_of(query.select_list[0]) if kind == "SCALAR" and isinstance(query, SelectNode) else ""
            return context.marked(node, mark if mark in identifiers.KINDS else "")
        case nodes.Invocation():
            return _call(node, context, is_filter)
    return None


def _call(node: nodes.Invocation, context: Context, is_filter: bool) -> Node | None:
    if len(node.path) > 1 and fold(node.path[-2]) in _SYSTEM_SCHEMAS:
        node.path = node.path[-1:]
    name, arguments = node.name, node.arguments
    counted = f"{name}/{len(arguments)}"
    for comparator in get_args(nodes.Comparator):
        if counted == f"{comparator}/2":
            return _node(comparison := nodes.Comparison(comparator, *arguments), context, is_filter) or comparison
    if (typed := _PARAMETERS.get(counted) or _PARAMETERS.get(name)) and arguments[typed[0] :]:
        context.expect(arguments[typed[0]], typed[1])
    if name.startswith("array_") and arguments:
        arguments[0] = casts.as_array(arguments[0], "VARCHAR[]")
    if name in ("greatest", "least", "nullif", "lag", "lead"):
        conditions.share_type(node, context)
    if node.is_distinct and name in _COLLECTING and isinstance(node, FunctionCall) and not node.order_by:
        # PostgreSQL finds the distinct values by sorting them, and queries rely on that order.
        node.order_by = [nodes.OrderKey(each) for each in arguments[:1]]
    rule = _RULES.get(counted) or _RULES.get(name)
    if rule is None or len(node.path) > 1 or not isinstance(node, FunctionCall):
        return arithmetic.rewrite_aggregate(node, context)
    return fill(rule, *arguments) if isinstance(rule, str) else rule(node, context)
