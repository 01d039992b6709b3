"""Reads the queries of compute steps, as `LocalWriter` has written them: each column has its table's unique alias."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plait.sql import functions, syntax
from plait.sql.syntax import Node

Name = tuple[str, ...]
"""A column as it is written: the alias of its table, and its own name."""


@dataclass(frozen=True, eq=False)
class Reading:
    """An entry of a FROM clause, each of whose rows comes from one row of a table and from nothing else."""

    table: Node
    columns: list[str | None]
    """The table's column that each of the entry's is, if it is no expression."""


def own_nodes(tree: Any) -> Iterator[Node]:
    """The nodes of a tree, down to the queries in it."""
    return syntax.walk(tree, lambda node: not syntax.is_query(node))


def subqueries(tree: Any) -> list[Node]:
    return [node for node in own_nodes(tree) if syntax.is_query(node)]


def clauses(query: Node) -> list[Any]:
    return syntax.children(query)


def results(select: Node) -> list[Any]:
    """What is evaluated after FROM and WHERE."""
    return syntax.children({key: each for key, each in select.items() if key not in ("from_table", "where_clause")})


def tables(tree: Any) -> list[Node]:
    return [node for node in syntax.walk(tree) if node.get("type") == "BASE_TABLE"]


def name_of(tree: Any) -> Name | None:
    return tuple(tree["column_names"]) if syntax.kind(tree) == "COLUMN_REF" else None


def entries(source: Node) -> list[Node]:
    return [*entries(source["left"]), *entries(source["right"])] if source["type"] == "JOIN" else [source]


def spine(source: Node) -> list[Node]:
    """The entries of a FROM clause that have one row in each row of its result."""
    if source["type"] != "JOIN":
        return [source]
    return spine(source["left"]) + (spine(source["right"]) if source["join_type"] == "INNER" else [])


def side_joins(source: Node) -> list[Node]:
    """The LEFT, SEMI and ANTI joins to the spine."""
    if source["type"] != "JOIN":
        return []
    return side_joins(source["left"]) + (side_joins(source["right"]) if source["join_type"] == "INNER" else [source])


def aggregates(select: Node) -> list[Node]:
    return [node for node in own_nodes(results(select)) if functions.is_aggregate(node)]


def is_aggregated(select: Node) -> bool:
    return bool(select["group_sets"] or select["having"] or aggregates(select))


def has_windows(select: Node) -> bool:
    return any(syntax.kind(node) == "WINDOW" for node in own_nodes(results(select)))


def position(tree: Any) -> int | None:
    """The whole number that a node is, if it is one."""
    is_whole = syntax.kind(tree) == "CONSTANT" and tree["literal"]["kind"] == "INTEGER"
    return int(tree["literal"]["text"]) if is_whole else None


def meaning(select: Node, key: Node) -> Node:
    """A key of GROUP BY or ORDER BY, which may be the place of an item."""
    return key if (place := position(key)) is None else dict(select["select_list"][place - 1])


def is_row_wise(query: Node) -> bool:
    """Whether it reads one table, and makes each of its rows from one row alone."""
    return (
        query["type"] == "SELECT_NODE"
        and query["from_table"]["type"] == "BASE_TABLE"
        and not (query["modifiers"] or is_aggregated(query) or has_windows(query) or subqueries(clauses(query)))
        and all(syntax.kind(node) != "STAR" for node in own_nodes(query["select_list"]))
    )


def reading(query: Node) -> Reading | None:
    if not is_row_wise(query) or (table := query["from_table"])["column_name_alias"]:
        return None
    names = map(name_of, query["select_list"])
    return Reading(table, [name[1] if name and name[:-1] == (table["alias"],) else None for name in names])
