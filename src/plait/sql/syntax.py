"""Parses, prints, walks and builds syntax trees. DuckDB does the parsing and the printing."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any, TypeVar

import duckdb

from plait import embedded, errors, forking
from plait.algebra.tables import fold
from plait.cancellation import checkpoint
from plait.sql import nodes, serialization
from plait.sql.nodes import BaseTable, ColumnRef, FunctionCall, Join, Leaf, Node, QueryNode, SelectNode
from plait.sql.serialization import NotAQuery as NotAQuery

Trees = Node | None | Sequence["Trees"]
AnyTrees = TypeVar("AnyTrees")
_Node = TypeVar("_Node", bound=Node)

_SMALL_TREE = 1000
"""In characters of JSON. Small queries, such as those that collect keys, recur from one plan to the next."""
_BETWEEN_ITEMS = "\x1f plait \x1f"


def parse(sql: str) -> QueryNode:
    """The query node of one SELECT statement."""
    answer = serialization.loads(_call("json_serialize_sql", sql))
    if answer["error"]:
        if answer["error_type"] == "not implemented" and "serialized" in answer["error_message"]:
            raise NotAQuery
        raise _syntax_error(sql, answer)
    statements = answer["statements"]
    if len(statements) != 1:
        raise errors.ProgrammingError(
            f"Give one statement at a time; this text has {len(statements)}." if statements else "The query is empty."
        )
    node: QueryNode = statements[0]["node"]
    return node


def show(query: Node) -> str:
    json = serialization.dumps(query)
    return (_cached_call if len(json) < _SMALL_TREE else _call)("json_deserialize_sql", json)


def show_expressions(expressions: Sequence[Node]) -> list[str]:
    """The text of each expression, which is also the name that DuckDB gives its column."""
    if not expressions:
        return []
    items = [item for each in expressions for item in (aliased(each, ""), text(_BETWEEN_ITEMS))]
    printed = show(SelectNode(items)).removeprefix("SELECT ") + ", "
    texts = printed.split(f", '{_BETWEEN_ITEMS}', ")[:-1]
    if len(texts) != len(expressions):
        return [show(SelectNode([aliased(each, "")])).removeprefix("SELECT ") for each in expressions]
    return texts


def _call(function: str, argument: str) -> str:
    checkpoint()
    idle = _idle_cursors(function)
    try:
        cursor, call = idle.pop()
    except IndexError:
        cursor = embedded.scratch().execute("PRAGMA disable_optimizer")
        (call,) = cursor.extract_statements(f"SELECT {function}(?)")
    try:
        return str(cursor.execute(call, [argument]).fetchall()[0][0])
    except duckdb.Error as error:
        message = embedded.message_of(error)
        raise errors.TooDeep() if "maximum nesting depth" in message else errors.ProgrammingError(message) from None
    finally:
        idle.append((cursor, call))


_cached_call = functools.lru_cache(maxsize=256)(_call)


@forking.cache
def _idle_cursors(function: str) -> list[tuple[embedded.Instance, duckdb.Statement]]:
    """Each is kept with its parsed call, and with the optimizer off. A call on a new cursor takes twice as long."""
    return []


def _syntax_error(sql: str, answer: dict[str, Any]) -> errors.Error:
    if "max_expression_depth" in answer["error_message"]:
        return errors.TooDeep()
    message = " ".join(answer["error_message"].split()).rstrip(".")
    line = sql.encode()[: int(answer.get("position", 0))].count(b"\n") + 1
    kind = errors.InvalidSyntax if message.lower().startswith("syntax error") else errors.ProgrammingError
    return kind(f"{message[:1].upper()}{message[1:]}{f' on line {line}' if line > 1 else ''}.")


# Walking


def walk(tree: Trees, enter: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node, parents first. A node for which `enter` is false is given without what is below it."""
    checkpoint()
    pending: list[Any] = [tree]
    while pending:
        if isinstance(node := pending.pop(), Node):
            yield node
            if node.child_fields and (enter is None or enter(node)):
                pending += filter(None, type(node).reversed_children(node))
        elif type(node) is list or type(node) is tuple:
            pending += reversed(node)
        elif type(node) is dict:
            pending += reversed(node.values())


def own_nodes(tree: Trees) -> Iterator[Node]:
    """The nodes of a tree, with its outermost queries but not what is in them."""
    return walk(tree, lambda node: not isinstance(node, QueryNode))


def find(tree: Trees, class_: type[_Node]) -> list[_Node]:
    return [node for node in walk(tree) if isinstance(node, class_)]


def children(node: Node) -> list[Node]:
    return list(walk([getattr(node, name) for name in node.child_fields], lambda _: False))


def clauses(node: Node) -> list[Node]:
    """The children of a node, except for the CTEs of a query."""
    return [child for child in children(node) if not isinstance(child, nodes.Cte)]


def rebuild(tree: AnyTrees, replacement: Callable[[Node], Node | None]) -> AnyTrees:
    """A copy, in which the outermost nodes for which `replacement` is not None are replaced.

    Nodes that cannot have children, such as columns and constants, are shared with the original.
    """
    root = [tree]
    pending: list[tuple[Any, Any]] = [(root, 0)]
    while pending:
        holder, key = pending.pop()
        if isinstance(part := holder[key], Node):
            if (replaced := replacement(part)) is not None:
                holder[key] = replaced
            elif part.child_fields:
                holder[key] = _copy(part)
                values = holder[key].__dict__
                pending += [(values, name) for name in reversed(part.child_fields) if values[name] is not None]
        elif type(part) in (list, dict):
            holder[key] = part = part.copy()
            pending += zip(repeat(part), reversed(part if type(part) is dict else range(len(part))))
    return root[0]


def replace_all(tree: AnyTrees, class_: type[_Node], replacement: Callable[[_Node], Node]) -> AnyTrees:
    return rebuild(tree, lambda node: replacement(node) if isinstance(node, class_) else None)


def copied(tree: AnyTrees) -> AnyTrees:
    return rebuild(tree, lambda _: None)


def overwrite(node: Node, other: Node) -> None:
    """Turns a node into a copy of another, for every tree that holds it."""
    node.__class__, node.__dict__ = type(other), vars(other).copy()


def _copy(node: _Node) -> _Node:
    copy = object.__new__(type(node))
    copy.__dict__ = vars(node).copy()
    return copy


def fingerprint(tree: object) -> Hashable:
    """A dictionary key that is equal for equal trees."""
    if isinstance(tree, nodes.SqlNode):
        return tuple(map(fingerprint, type(tree).compared(tree)))
    if isinstance(tree, list | dict):
        return tuple(map(fingerprint, tree.values() if isinstance(tree, dict) else tree))
    return tree


# Reading


def function_name(node: Node | None) -> str:
    """The name of the called function in lower case, or "" if the node is not a call without OVER."""
    return node.name if isinstance(node, FunctionCall) else ""


def column_names(node: Node | None) -> list[str]:
    """The parts of a column's name, or an empty list if the node is not a column."""
    return node.names if isinstance(node, ColumnRef) else []


def integer_value(node: Node | None) -> int | None:
    return int(node.text) if isinstance(node, nodes.Constant) and node.kind == "INTEGER" else None


def operands(subquery: nodes.SubqueryExpression) -> list[Node]:
    """What `(x, y) IN (SELECT ...)` or `x IN (SELECT ...)` compares with the subquery's columns."""
    value = subquery.operand
    return value.arguments if isinstance(value, FunctionCall) and value.name == "row" else [*filter(None, [value])]


def conjuncts(condition: Node | None) -> list[Node]:
    if isinstance(condition, nodes.Conjunction) and condition.operator == "AND":
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [] if condition is None else [condition]


def from_items(source: Node) -> list[Node]:
    """What the joins of a FROM clause join, from left to right."""
    found, pending = [], [source]
    while pending:
        if isinstance(item := pending.pop(), Join):
            pending += item.right, item.left
        else:
            found.append(item)
    return found


def lambda_parameters(node: Node) -> set[str]:
    """The folded names that a node binds, if it is a lambda."""
    names = find(node.parameters, ColumnRef) if isinstance(node, nodes.Lambda) and node.has_keyword else ()
    return {fold(each.names[0]) for each in names}


# Building


def aliased(node: _Node, alias: str) -> _Node:
    """A copy under another alias. A leaf has none, and stays as it is."""
    if not isinstance(node, Leaf):
        node = _copy(node)
        node.alias = alias
    return node


def text(value: str) -> Node:
    return nodes.Constant("STRING", value)


def integer(value: int) -> Node:
    return nodes.Constant("INTEGER", str(value))


def null() -> Node:
    return nodes.Constant("NULL")


def column(*names: str, alias: str = "") -> Node:
    return ColumnRef(list(names), alias=alias)


def field(struct: Node, path: Sequence[str]) -> Node:
    for name in path:
        struct = nodes.Operator(".", [struct, text(name)])
    return struct


def cast(value: Node, type_: str) -> Node:
    return expression(f"CAST(v AS {type_})", v=value)


def conjunction(conditions: Sequence[Node]) -> Node | None:
    return nodes.Conjunction("AND", list(conditions)) if len(conditions) > 1 else next(iter(conditions), None)


def table(name: str, alias: str = "") -> BaseTable:
    return BaseTable([name], alias=alias)


def parse_expression(sql: str) -> Node:
    query = parse(f"SELECT {sql}")
    if not isinstance(query, SelectNode) or len(query.select_list) != 1 or query != SelectNode(query.select_list):
        raise errors.ProgrammingError("It is not one expression.")
    return query.select_list[0]


def expression(template: str, **holes: Node) -> Node:
    """An expression from Plait's own SQL, with trees in place of the columns that `holes` names."""
    return rebuild(_template(template), lambda node: holes.get(node.names[0]) if isinstance(node, ColumnRef) else None)


_template = functools.lru_cache(maxsize=256)(parse_expression)
