"""DuckDB's own syntax tree, as the JSON of `json_serialize_sql`: parsing, printing, walking and building it."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import duckdb

from plait import embedded, errors, forking
from plait.cancellation import checkpoint

Node = dict[str, Any]

TOO_DEEP = "The query is nested too deeply."
_BETWEEN_ITEMS = "\x1f plait \x1f"
_STAR_OPTIONS = (
    "relation_name",
    "exclude_list",
    "replace_list",
    "qualified_exclude_list",
    "rename_list",
    "columns",
    "expr",
    "alias",
)


class NotAQuery(Exception):
    """The text is SQL, but DuckDB gives no tree for it."""


def parse(sql: str) -> Node:
    """The query node of one SELECT statement."""
    answer = json.loads(_call("json_serialize_sql", sql))
    if answer["error"]:
        if answer["error_type"] == "not implemented" and "serialized" in answer["error_message"]:
            raise NotAQuery
        raise errors.ProgrammingError(_syntax_error(sql, answer))
    statements = answer["statements"]
    if len(statements) != 1:
        raise errors.ProgrammingError(
            f"Give one statement at a time; this text has {len(statements)}." if statements else "The query is empty."
        )
    node: Node = statements[0]["node"]
    return node


def show(query: Node) -> str:
    return _call("json_deserialize_sql", json.dumps({"error": False, "statements": [{"node": query}]}))


def show_expressions(expressions: Sequence[Node]) -> list[str]:
    """The text of each expression, which is also the name that DuckDB gives its column."""
    if not expressions:
        return []
    items = [item for each in expressions for item in ({**each, "alias": ""}, text(_BETWEEN_ITEMS))]
    printed = show(select(items)).removeprefix("SELECT ") + ", "
    texts = printed.split(f", '{_BETWEEN_ITEMS}', ")[:-1]
    if len(texts) != len(expressions):
        return [show(select([{**each, "alias": ""}])).removeprefix("SELECT ") for each in expressions]
    return texts


def _call(function: str, argument: str) -> str:
    checkpoint()
    idle = _idle_cursors()
    try:
        cursor = idle.pop()
    except IndexError:
        cursor = embedded.scratch().execute("PRAGMA disable_optimizer")
    try:
        return str(cursor.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])
    except duckdb.Error as error:
        message = embedded.message_of(error)
        raise errors.ProgrammingError(TOO_DEEP if "maximum nesting depth" in message else message) from None
    finally:
        idle.append(cursor)


@forking.cache
def _idle_cursors() -> list[embedded.Instance]:
    """A new one, or one that optimizes, takes twice as long over a call."""
    return []


def _syntax_error(sql: str, answer: Node) -> str:
    if "max_expression_depth" in answer["error_message"]:
        return TOO_DEEP
    message = " ".join(answer["error_message"].split()).rstrip(".")
    line = sql.encode()[: int(answer.get("position", 0))].count(b"\n") + 1
    return f"{message[:1].upper()}{message[1:]}{f' on line {line}' if line > 1 else ''}."


# Walking. A tree may hold other objects than DuckDB's nodes: they are its leaves.

_SCALARS = frozenset({str, int, float, bool, type(None)})


def children(tree: Any) -> list[Any]:
    """The nodes and leaves directly below a node or in a list."""
    if type(tree) is not dict and type(tree) is not list:
        return []
    found = []
    for value in tree.values() if type(tree) is dict else tree:
        if type(value) in _SCALARS:
            continue
        if type(value) is not list:
            found.append(value)
        elif value:
            found += children(value)
    return found


def walk(tree: Any, enter: Callable[[Node], bool] | None = None) -> Iterator[Any]:
    """Every node and leaf, parents first. A node for which `enter` is false is given without what is below it."""
    checkpoint()
    pending = [tree]
    while pending:
        node = pending.pop()
        if type(node) is list:
            below = reversed(node)
        else:
            yield node
            if type(node) is not dict or not (enter is None or enter(node)):
                continue
            below = reversed(node.values())
        # Most of the planner's time is spent here, and most values of a node are empty.
        for value in filter(None, below):
            if type(value) not in _SCALARS:
                pending.append(value)


def rebuild(tree: Any, replacement: Callable[[Any], Any]) -> Any:
    """A copy, in which the outermost nodes and leaves for which `replacement` is not None are replaced."""
    kind = type(tree)
    if kind is list:
        return [each if type(each) in _SCALARS else rebuild(each, replacement) for each in tree]
    if kind in _SCALARS:
        return tree
    if (replaced := replacement(tree)) is not None:
        return replaced
    if kind is dict:
        return {key: each if type(each) in _SCALARS else rebuild(each, replacement) for key, each in tree.items()}
    return tree


def kind(tree: Any) -> str:
    """The class of an expression node; empty for anything else."""
    return tree.get("class", "") if type(tree) is dict else ""


def is_query(tree: Any) -> bool:
    """Whether it is a whole SELECT, set operation or recursion."""
    return type(tree) is dict and "cte_map" in tree


def function_name(tree: Any) -> str:
    return str(tree["function_name"]).lower() if kind(tree) == "FUNCTION" else ""


def arguments(function: Node) -> list[Any]:
    return [argument["expression"] for argument in function["arguments"]]


def operands(tree: Any) -> list[Any]:
    """What `(x, y) IN (SELECT ...)` or `x IN (SELECT ...)` compares with the subquery's columns."""
    return arguments(tree) if function_name(tree) == "row" else [tree]


def star_options(star: Node) -> set[str]:
    """How a star differs from a bare `*`."""
    return {option for option in _STAR_OPTIONS if star[option]}


def path(table: Node) -> tuple[str, ...]:
    return tuple(table["qualified_name"].get("path", ()))


def modifier(query: Node, type_: str) -> Node | None:
    return next((each for each in query["modifiers"] if each["type"] == f"{type_}_MODIFIER"), None)


def conjuncts(condition: Any) -> list[Any]:
    if kind(condition) == "CONJUNCTION" and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in conjuncts(child)]
    return [] if condition is None else [condition]


# Building


def constant(kind: str, spelling: str = "") -> Node:
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": kind, "text": spelling}}


def text(value: str) -> Node:
    return constant("STRING", value)


def integer(value: int) -> Node:
    return constant("INTEGER", str(value))


def null() -> Node:
    return constant("NULL_LITERAL")


def parameter(name: str) -> Node:
    return {"class": "PARAMETER", "type": "VALUE_PARAMETER", "identifier": name}


def replace(node: Node, other: Node) -> None:
    """In place, under the same alias."""
    alias = node.get("alias", "")
    node.clear()
    node.update(other, alias=alias)


def column(*names: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(names)}


def field(struct: Any, path: Sequence[str]) -> Any:
    for name in path:
        struct = {**expression("(s).f"), "children": [struct, text(name)]}
    return struct


def cast(value: Any, type_: str) -> Any:
    return expression(f"CAST(v AS {type_})", v=value)


def conjunction(conditions: Sequence[Any]) -> Any:
    if len(conditions) > 1:
        return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": list(conditions)}
    return conditions[0] if conditions else None


def table(name: str, alias: str) -> Node:
    return {"type": "BASE_TABLE", "alias": alias, "table_name": name, "qualified_name": {"path": [name]}}


def derived(query: Any, alias: str, columns: Sequence[str] = ()) -> Node:
    return {"type": "SUBQUERY", "alias": alias, "subquery": {"node": query}, "column_name_alias": list(columns)}


def join(type_: str, left: Node, right: Node, condition: Node | None) -> Node:
    if condition is None and type_ != "INNER":
        condition = constant("BOOLEAN", "true")
    ref_type = "CROSS" if condition is None else "REGULAR"
    return {
        "type": "JOIN",
        "left": left,
        "right": right,
        "condition": condition,
        "join_type": type_,
        "ref_type": ref_type,
        "is_implicit": False,
    }


def select(items: Sequence[Any]) -> Node:
    return {**json.loads(_template("SELECT 1")), "select_list": list(items)}


def expression(template: str, **holes: Any) -> Any:
    """An expression from Plait's own SQL, with trees in place of the columns that `holes` names."""
    return rebuild(
        json.loads(_template(f"SELECT {template}"))["select_list"][0],
        lambda node: holes.get(node["column_names"][0]) if kind(node) == "COLUMN_REF" else None,
    )


@functools.lru_cache(maxsize=256)
def _template(sql: str) -> str:
    return json.dumps(parse(sql))
