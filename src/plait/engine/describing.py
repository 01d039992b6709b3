"""Finds the types of a statement's parameters and columns, without values for the parameters."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from plait import errors
from plait.algebra import types
from plait.algebra.tables import fold
from plait.engine.attempt import Attempt
from plait.engine.binding import bind, with_tables
from plait.sql import syntax
from plait.sql.binder import Binder, Columns
from plait.sql.nodes import FunctionCall, LongList, Node, Operator, Parameter
from plait.sql.parameters import identifiers
from plait.sql.qualifiers import requalify
from plait.sql.statements import Statement, check_printed

_MOST_PARAMETERS = 65_535
_MOST_TRIED_ALONE = 50
_TYPED = ("(SELECT CAST(NULL AS {}))", "CAST(NULL AS {})")
"""DuckDB gives most functions of a constant NULL no type at all. But some places take only constants."""


@dataclass(frozen=True)
class Description:
    parameters: tuple[str, ...]
    """The type of each `$n`. It is VARCHAR where the statement does not tell."""
    columns: Columns | None
    """None if the statement is no query."""


def described(statement: Statement, attempt: Attempt, binder: Binder) -> Description:
    names = statement.identifiers or identifiers(statement.tree)
    if not all(name.isdigit() and int(name) <= _MOST_PARAMETERS for name in names):
        raise errors.ProgrammingError(f"Parameters are written $1, $2 and so on, up to ${_MOST_PARAMETERS}.")
    count = max([len(attempt.declared or ()), *map(int, names)])
    known = {str(place): type_ for place, type_ in enumerate(attempt.declared or (), 1) if type_}

    def description(columns: Columns | None) -> Description:
        return Description(tuple(known.get(str(place + 1), types.VARCHAR) for place in range(count)), columns)

    if names and not statement.has_open_pivot:
        resolved = with_tables(copy.deepcopy(statement), {}, attempt, binder)
        requalify(resolved.names)
        tree = resolved.renamed(binder.shape_of)
        check_printed(tree, syntax.show(tree))
        known |= _inferred(tree, known, binder)
        for form in _TYPED:
            typed = _replaced(tree, {name: form.format(known.get(name, types.VARCHAR)) for name in names})
            try:
                return description(binder.bind(syntax.show(typed), {}))
            except errors.ProgrammingError:
                continue
    return description(bind(statement, dict.fromkeys(identifiers(statement.tree)), attempt, binder).columns)


def _inferred(tree: Node, known: Mapping[str, str], binder: Binder) -> dict[str, str]:
    """DuckDB tells the types only if it can infer them all. So each parameter is also tried alone."""
    if not (unknown := identifiers(tree) - known.keys()):
        return {}
    tree = _replaced(tree, {name: _TYPED[1].format(type_) for name, type_ in known.items()})
    if found := binder.parameter_types(syntax.show(tree)):
        return found
    for name in sorted(unknown, key=int)[:_MOST_TRIED_ALONE]:
        alone = _replaced(tree, {other: _TYPED[1].format(found.get(other, '"NULL"')) for other in unknown - {name}})
        found |= next(filter(None, (binder.parameter_types(syntax.show(each)) for each in _variants(alone))), {})
    return found


def _variants(tree: Node) -> Iterator[Node]:
    """The tree, and one in which the parameter of `x + $1` takes the type of `x`, as it does in PostgreSQL."""

    def alike(node: Node) -> Node | None:
        is_arithmetic = isinstance(node, FunctionCall) and node.name in ("+", "-", "*", "/", "//", "%")
        operands = syntax.children(node) if is_arithmetic else []
        has_parameter = any(isinstance(each, Parameter) for each in operands)
        return Operator("COALESCE", operands, alias=node.alias) if has_parameter else None

    yield tree
    yield syntax.rebuild(tree, alike)


def _replaced(tree: Node, texts: Mapping[str, str]) -> Node:
    def replacement(node: Node) -> Node | None:
        if isinstance(node, Operator) and any(isinstance(each, LongList) for each in node.operands):
            return Operator(node.operator, [_replaced(each, texts) for each in node.flat_operands], alias=node.alias)
        text = texts.get(fold(node.identifier)) if isinstance(node, Parameter) else None
        return syntax.aliased(syntax.expression(text), node.alias) if text else None

    return syntax.rebuild(tree, replacement)
