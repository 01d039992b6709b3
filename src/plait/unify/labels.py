"""Fixes the name of each result column before anything rewrites the expression that DuckDB names it after."""

import contextlib

from plait import errors
from plait.languages import syntax
from plait.languages.syntax import Node


def label_expressions(tree: Node) -> None:
    unnamed = [
        item
        for node in syntax.walk(tree)
        for item in node.get("select_list", ())
        if not item["alias"] and item["class"] not in ("COLUMN_REF", "POSITIONAL_REFERENCE") and not has_star(item)
        # `alias(x)` would give its own label in place of its argument's.
        if syntax.function_name(item) != "alias"
    ]
    # A tree that is too deep to be printed is not rewritten either.
    with contextlib.suppress(errors.ProgrammingError):
        for item, name in zip(unnamed, syntax.show_expressions(unnamed), strict=True):
            item["alias"] = name


def has_star(item: Node) -> bool:
    """Whether a select item stands for any number of columns. `count(*)` has no star in DuckDB's tree."""
    return any(syntax.kind(node) == "STAR" for node in syntax.walk(item, lambda node: "cte_map" not in node))
