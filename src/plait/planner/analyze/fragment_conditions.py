"""Reads the conditions that a federation gives to the fragments of a table."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plait import errors
from plait.algebra.queries import Expr, Literal, conjuncts
from plait.algebra.tables import Column, Table, TableName, fold
from plait.algebra.types import VARCHAR
from plait.embedded import quote_name
from plait.fragments.tables import ALIAS
from plait.planner.analyze.constants import STRING, Constants
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.predicates import predicates_of
from plait.planner.blocks import Block, Condition, Input, JoinGroup, Use, is_row_value, uses
from plait.sql import functions, syntax
from plait.sql.binder import Binder
from plait.sql.nodes import Between, ColumnRef, Comparison, Constant, Node, Operator, SelectNode, SubqueryExpression
from plait.sql.parameters import identifiers


@dataclass(frozen=True)
class Read:
    implied: tuple[Expr, ...] = ()
    """Conditions in the algebra that the fragment's condition implies."""
    sql: str = ""
    """The text of the condition. It is empty if `implied` is equivalent to it."""
    columns: tuple[Column, ...] = ()


def read_conditions(texts: Mapping[str, str], columns: Mapping[str, str], binder: Binder) -> dict[str, Read]:
    """`texts` maps each condition to a description of where it was declared, for error messages."""
    table = Table(TableName("", "", ALIAS), tuple(Column(*each) for each in columns.items()))
    input_ = Input(syntax.table(ALIAS), ALIAS, list(columns), Block(SelectNode([])), table=table, name=ALIAS)
    places, lowering = {fold(name): place for place, name in enumerate(columns)}, Lowering(Constants(binder, {}))

    def column(node: Node) -> Node | None:
        if not isinstance(node, ColumnRef):
            return node if isinstance(node, Constant) else None
        first, *fields = node.names
        if fold(first) not in places:
            raise errors.ProgrammingError(f'There is no column "{first}".{errors.suggestion(first, columns)}')
        # Under TRY a struct's field is not lowered, so its condition keeps its text.
        return Operator("TRY", [Use(input_, places[fold(first)])]) if fields else Use(input_, places[fold(first)])

    def read(node: Node) -> Read:
        tree = syntax.rebuild(node, column)
        if not _is_fixed(tree):
            raise errors.ProgrammingError("It may depend on the row alone: no subquery, parameter, clock or chance.")
        if (expr := lowering.condition(tree)) is not None:
            return Read(tuple(conjuncts(expr)))
        _check_texts(tree, table, binder)
        (sql,) = syntax.show_expressions([node])
        binder.bind(f"FROM {quote_name(binder.shape_of(table))} WHERE {sql}", {})
        predicates = predicates_of(JoinGroup(conditions=[Condition(tree)]), lowering)
        used = dict.fromkeys(table.columns[use.index] for use in uses(tree))
        return Read(tuple(predicate.expr for predicate in predicates if predicate.expr), sql, tuple(used))

    found = {}
    for (text, place), node in zip(texts.items(), _parsed(list(texts)), strict=True):
        try:
            found[text] = read(node or _parsed_alone(text))
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f"In {place}: {error}") from None
    return found


def _check_texts(tree: Node, table: Table, binder: Binder) -> None:
    """Refuse a quoted bound of the wrong type now. DuckDB would fail only while reading, and name no fragment."""
    for node in syntax.walk(tree):
        match node:
            case Comparison():
                operands = [node.left, node.right]
            case Between():
                operands = [node.value, node.lower, node.upper]
            case Operator("IN" | "NOT IN"):
                operands = node.flat_operands
            case _:
                continue
        columns = [table.columns[each.index] for each in operands if isinstance(each, Use)]
        constants = [each for each in operands if isinstance(each, Constant)]
        if len(columns) == 1 and len(constants) == len(operands) - 1:
            for literal in Constants(binder, {}).values(constants) or ():
                if literal.type == STRING and not binder.convert([Literal(literal.text, VARCHAR)], columns[0].type):
                    raise errors.ProgrammingError(
                        f"""'{literal.text}' is no {columns[0].type}, the type of "{columns[0].name}"."""
                    )


def _is_fixed(tree: Node) -> bool:
    return is_row_value(tree) and not (
        identifiers(tree) or syntax.find(tree, SubqueryExpression) or functions.calls(tree, frozenset(functions.CLOCKS))
    )


def _parsed(texts: Sequence[str]) -> Sequence[Node | None]:
    """Parses all conditions in one call, which is several times as quick. On any error, each gets None instead."""
    with contextlib.suppress(errors.ProgrammingError, syntax.NotAQuery):
        query = syntax.parse("SELECT " + ", ".join(f"({text}\n)" for text in texts)) if texts else None
        if isinstance(query, SelectNode) and len(query.select_list) == len(texts):
            return query.select_list
    return [None] * len(texts)


def _parsed_alone(text: str) -> Node:
    with contextlib.suppress(syntax.NotAQuery):
        if isinstance(query := syntax.parse(f"SELECT ({text}\n)"), SelectNode) and len(query.select_list) == 1:
            return query.select_list[0]
    raise errors.ProgrammingError("It is not one condition.")
