"""Fixes the name of each result column before anything rewrites the expression that DuckDB names it after."""

import contextlib
from collections.abc import Iterable

from plait import errors
from plait.algebra.tables import fold
from plait.sql import functions, syntax
from plait.sql.nodes import ColumnRef, Node, PositionalRef, SelectNode, Star


def label_expressions(tree: Node) -> None:
    nodes = list(syntax.walk(tree))
    unnamed = [
        (node, item)
        for node in nodes
        if isinstance(node, SelectNode)
        for item in node.select_list
        if not item.alias and not isinstance(item, ColumnRef | PositionalRef) and not has_star(item)
        # `alias(x)` would give its own label in place of its argument's.
        if not functions.calls(item, frozenset({"alias"}))
    ]
    # A tree that is too deep to be printed is not rewritten either.
    with contextlib.suppress(errors.ProgrammingError):
        names, used = syntax.show_expressions([item for _, item in unnamed]), _column_names(nodes)
        for (query, item), name in zip(unnamed, names, strict=True):
            # In `SELECT 1 ... WHERE k = "1"`, a label would hide a column of that name.
            if fold(name) not in used or fold(name) not in _column_names(syntax.walk(query)):
                item.alias = name


def _column_names(nodes: Iterable[Node]) -> set[str]:
    return {fold(node.names[0]) for node in nodes if isinstance(node, ColumnRef)}


def has_star(item: Node) -> bool:
    """Whether a select item stands for any number of columns. `count(*)` has no star in DuckDB's tree."""
    return any(isinstance(node, Star) for node in syntax.own_nodes(item))
