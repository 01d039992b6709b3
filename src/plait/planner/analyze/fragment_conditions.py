"""Reads the conditions that a federation gives to the fragments of a table."""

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
from plait.planner.blocks import Block, Condition, Group, Input, Tree, Use, is_row_value, uses
from plait.sql import functions, syntax
from plait.sql.binder import Binder
from plait.sql.syntax import Node


@dataclass(frozen=True)
class Read:
    implied: tuple[Expr, ...] = ()
    """Conditions that follow from it."""
    sql: str = ""
    """Its text, unless those say all of it."""
    columns: tuple[Column, ...] = ()


def read_conditions(texts: Mapping[str, str], columns: Mapping[str, str], binder: Binder) -> dict[str, Read]:
    """`texts` has each condition, with the words that name its place."""
    table = Table(TableName("", "", ALIAS), tuple(Column(*each) for each in columns.items()))
    input_ = Input({}, ALIAS, list(columns), Block({}), table=table, name=ALIAS)
    places, lowering = {fold(name): place for place, name in enumerate(columns)}, Lowering(Constants(binder, {}))

    def column(node: Node) -> Tree | None:
        if syntax.kind(node) != "COLUMN_REF":
            return node if syntax.kind(node) == "CONSTANT" else None
        first, *fields = node["column_names"]
        if fold(first) not in places:
            raise errors.ProgrammingError(f'There is no column "{first}".{errors.suggestion(first, columns)}')
        return {**node, "use": Use(input_, places[fold(first)])} if fields else Use(input_, places[fold(first)])

    def read(node: Node) -> Read:
        tree = syntax.rebuild(node, column)
        if not _is_fixed(tree):
            raise errors.ProgrammingError("It may depend on the row alone: no subquery, parameter, clock or chance.")
        if (expr := lowering.condition(tree)) is not None:
            return Read(tuple(conjuncts(expr)))
        _check_texts(tree, table, binder)
        (sql,) = syntax.show_expressions([node])
        binder.bind(f"FROM {quote_name(binder.shape_of(table))} WHERE {sql}", {})
        predicates = predicates_of(Group(conditions=[Condition(tree)]), lowering)
        used = dict.fromkeys(table.columns[use.index] for use in uses(tree))
        return Read(tuple(predicate.expr for predicate in predicates if predicate.expr), sql, tuple(used))

    found = {}
    for (text, place), node in zip(texts.items(), _parsed(list(texts)), strict=True):
        try:
            found[text] = read(node or _parsed_alone(text))
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f"In {place}: {error}") from None
    return found


def _check_texts(tree: Tree, table: Table, binder: Binder) -> None:
    """DuckDB would find a mistyped bound only while it reads rows, and could not say where that stands."""
    for node in syntax.walk(tree):
        match syntax.kind(node):
            case "COMPARISON":
                operands = [node["left"], node["right"]]
            case "BETWEEN":
                operands = [node["input"], node["lower"], node["upper"]]
            case "OPERATOR" if node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
                operands = node["children"]
            case _:
                continue
        columns = [table.columns[each.index] for each in operands if isinstance(each, Use)]
        constants = [each for each in operands if syntax.kind(each) == "CONSTANT"]
        if len(columns) == 1 and len(constants) == len(operands) - 1:
            for literal in Constants(binder, {}).values(constants) or ():
                if literal.type == STRING and not binder.convert([Literal(literal.text, VARCHAR)], columns[0].type):
                    raise errors.ProgrammingError(
                        f"""'{literal.text}' is no {columns[0].type}, the type of "{columns[0].name}"."""
                    )


def _is_fixed(tree: Tree) -> bool:
    return is_row_value(tree) and not any(
        syntax.kind(node) in ("SUBQUERY", "PARAMETER") or syntax.function_name(node) in functions.CLOCKS
        for node in syntax.walk(tree)
    )


def _parsed(texts: Sequence[str]) -> Sequence[Node | None]:
    """All in one call, which is several times as quick. If that goes wrong, each must be parsed alone."""
    try:
        items = syntax.parse("SELECT " + ", ".join(f"({text}\n)" for text in texts))["select_list"] if texts else []
    except (errors.ProgrammingError, syntax.NotAQuery, KeyError):
        items = []
    return items if len(items) == len(texts) else [None] * len(texts)


def _parsed_alone(text: str) -> Node:
    try:
        items = syntax.parse(f"SELECT ({text}\n)").get("select_list", ())
    except syntax.NotAQuery:
        items = ()
    if len(items) != 1:
        raise errors.ProgrammingError("It is not one condition.")
    return dict(items[0])
