"""Lowers the expressions that follow a path into JSON, and computes them from the piece that a source extracts."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeGuard

from plait.algebra import types
from plait.algebra.functions import BY_NAME
from plait.algebra.functions.json import JSON, WHOLE, parsed_path
from plait.algebra.queries import Call, Expr, Literal
from plait.planner.analyze.coercion import require
from plait.planner.analyze.constants import STRING
from plait.sql import syntax
from plait.sql.nodes import Cast, FunctionCall, Lambda, Node

_MOST_STEPS = 8
"""A template may repeat the document at each step."""


def extraction(tree: Node) -> tuple[str, Node, Node] | None:
    """The operator, the document and the path, if the tree is `->` or `->>` under any of their names."""
    match tree:
        case Lambda(document, path, has_keyword=False):
            return "json", document, path
        case FunctionCall([_], [document, path], argument_names=[]):
            ops = [row.op for row in BY_NAME.get(tree.name, ()) if row.op in ("json", "json_text")]
            return (ops[0], document, path) if ops else None
    return None


def lower_extraction(tree: Node, lower: Callable[[Node], Expr]) -> Expr:
    """A chain of extractions becomes one call with all their steps."""
    found = extraction(tree)
    assert found is not None
    op, inner, path = found[0], lower(document := _uncast(found[1])), lower(found[2])
    require(inner.type in (JSON, types.VARCHAR) and not isinstance(inner, Literal))
    is_path = path.type in (STRING, types.VARCHAR) or types.is_integer(path.type)
    steps = parsed_path(path) if isinstance(path, Literal) and is_path else None
    before = inner.args if _is_path(inner) and _is_link(document) else (inner,)
    require(steps is not None and len(args := (*before, *steps)) <= _MOST_STEPS + 1)
    return Call(op, args, JSON if op == "json" else types.VARCHAR)


def lower_cast(node: Cast, value: Expr, type_: str) -> Expr:
    """The cast of JSON differs from that of its text: 2.5 is the integer 2, and `"a"` keeps its quotes."""
    require(not isinstance(value, Literal))
    require(
        not node.is_try
        and (type_ in (types.VARCHAR, types.BOOLEAN, types.DOUBLE) or types.family(type_) is types.Family.EXACT)
    )
    return Call("json_document" if type_ == types.VARCHAR else "json_cast", (value,), type_)


def piece_of(tree: Node, expr: Expr | None) -> Call | None:
    """The `json_piece` from which Plait can compute an extraction. `expr` is the lowered tree."""
    return Call("json_piece", expr.args, types.VARCHAR) if _is_path(expr) and extraction(tree) else None


def from_piece(tree: Node, piece: Node) -> Node:
    """An extraction's value, from its `json_piece`."""
    found = extraction(tree)
    assert found is not None
    from_whole = _with_document(tree, syntax.expression(f"substring(p, {len(WHOLE) + 1})", p=piece))
    function = "json_extract" if found[0] == "json" else "json_extract_string"
    return syntax.expression(
        f"CASE WHEN starts_with(p, '{WHOLE}') THEN w ELSE {function}(p, '$') END", p=piece, w=from_whole
    )


def _with_document(tree: Node, document: Node) -> Node:
    """A chain of extractions that starts from another document."""
    found = extraction(tree)
    assert found is not None
    inner = _uncast(found[1])
    operand = _with_document(inner, document) if _is_link(inner) else document
    if isinstance(tree, Lambda):
        return replace(tree, parameters=operand)
    assert isinstance(tree, FunctionCall)
    return replace(tree, arguments=[operand, found[2]])


def _is_path(expr: Expr | None) -> TypeGuard[Call]:
    """An extraction with a rarer path may have become a native call."""
    return isinstance(expr, Call) and expr.op in ("json", "json_text")


def _is_link(document: Node) -> bool:
    return (found := extraction(document)) is not None and found[0] == "json"


def _uncast(document: Node) -> Node:
    """An extraction reads a text as JSON by itself, and fails on the same texts as the cast."""
    is_cast = isinstance(document, Cast) and document.simple_type == JSON and not document.is_try
    return document.operand if isinstance(document, Cast) and is_cast else document
