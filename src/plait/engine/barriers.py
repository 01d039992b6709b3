"""Keeps a user's expressions away from the rows that a view hides.

An optimizer may evaluate a query's conditions before a view's own. A cast that fails on a hidden row would then reveal
it. No optimizer moves a condition across a LIMIT or an OFFSET, so the view is wrapped in these. Plait copies inside
only the conditions that cannot fail, so that a look-up through the view still uses the source's index.
"""

import datetime
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.tables import fold
from plait.sql import functions, syntax
from plait.sql.binder import Columns, result_type
from plait.sql.conditions import column_of, compared, conditions_above
from plait.sql.names import Names, TableRef
from plait.sql.nodes import BaseTable, Cast, ColumnRef, Constant, Node, Operator, Parameter, SelectNode, Star
from plait.sql.original_text import as_subquery
from plait.sql.parameters import Inline, Parameters
from plait.sql.statements import Statement, read_statement

# DuckDB drops a LIMIT that the rows cannot reach, unless it has an OFFSET. Some sources drop an OFFSET alone.
_BARRIER = f"LIMIT {2**60} OFFSET 0"
_OWN_TYPES = {bool: types.BOOLEAN, datetime.date: types.DATE, uuid.UUID: types.UUID}


@dataclass(frozen=True)
class Barrier(Statement):
    """A view inside its barrier."""

    stored: tuple[tuple[str, str], ...] = ()
    """The folded names and the types of the view's columns that are a table's own, and so need no computing."""


def hides_rows(view: Names) -> bool:
    match view.tree:
        case SelectNode(items, BaseTable(sample=None) as table) as select if not view.views:
            is_one_to_one = not functions.is_aggregated(select) and not functions.calls(items, functions.SET_RETURNING)
            return not is_one_to_one or select != SelectNode(items, table)
    return True


def behind_barrier(text: str, view: Names, columns: Columns) -> Barrier:
    wrapped = read_statement(f"SELECT * FROM {as_subquery(text)} {_BARRIER}")
    return Barrier(wrapped.text, wrapped.tree, stored=_stored_columns(view, columns))


def _stored_columns(view: Names, columns: Columns) -> tuple[tuple[str, str], ...]:
    select = view.tree
    if not isinstance(select, SelectNode) or select.ctes:
        return ()
    tables = syntax.from_items(select.from_table)
    if not all(isinstance(each, BaseTable) for each in tables):
        return ()
    computed: set[str] = set()
    for item in select.select_list:
        is_stored = isinstance(item, ColumnRef) and fold(item.names[0]) not in computed
        if not is_stored and not (isinstance(item, Star) and item.is_plain):
            if not item.alias or syntax.find(item, Star):
                return ()
            computed.add(fold(item.alias))
    names = [fold(name) for name, _ in columns]
    is_clear = len(set(names)) == len(names)
    return tuple((fold(name), type_) for name, type_ in columns if is_clear and fold(name) not in computed)


def copy_harmless_conditions(names: Names, parameters: Parameters) -> None:
    """Sound because each condition also stays where it was written, and is never true of NULL."""
    for reference in names.views:
        if isinstance(view := reference.view, Barrier) and isinstance(view.tree, SelectNode):
            conditions, joins = conditions_above(reference.node, names.tree)
            # A column of USING may have the other table's type.
            merges = any(join.using or join.manner == "NATURAL" for join in joins)
            copies = (_harmless(each, reference, dict(view.stored), parameters, merges) for each in conditions)
            view.tree.where = syntax.conjunction([each for each in copies if each is not None])


def _harmless(
    condition: Node, view: TableRef, columns: Mapping[str, str], parameters: Parameters, must_qualify: bool
) -> Node | None:
    """The condition for inside the barrier, if it compares a stored column with constants, without converting it."""
    column, operands = compared(condition) or (None, [])
    if column is None or (name := column_of(view.node, column) or "") not in columns:
        return None
    if must_qualify and len(syntax.column_names(column)) == 1:
        return None
    changes = {id(each): _constant(each, columns[name], parameters) for each in operands}
    if None in changes.values():
        return None
    if isinstance(condition, Operator):
        condition = Operator("IN", condition.flat_operands)
    changes[id(column)] = syntax.column(name)
    return syntax.rebuild(condition, lambda node: changes.get(id(node)))


def _constant(operand: Node, type_: str, parameters: Parameters) -> Node | None:
    """The operand in a form that cannot fail. Even a constant's failure would show that some row had reached it."""
    if isinstance(operand, Cast):
        target = operand.simple_type and result_type("{}", (syntax.show_expressions([_null_as(operand)])[0],))
        is_alike = target == type_ or (_is_whole(target or "") and _is_whole(type_))
        is_constant = isinstance(operand.operand, Constant | Parameter)
        return Cast(operand.operand, operand.type, is_try=True) if is_alike and is_constant else None
    value = parameters.get(fold(operand.identifier)) if isinstance(operand, Parameter) else operand
    value = value.constant() if isinstance(value, Inline) else value
    kind = (
        {"STRING": str, "INTEGER": int, "BOOLEAN": bool}.get(value.kind) if isinstance(value, Constant) else type(value)
    )
    if kind is str and type_ in (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ, types.UUID):
        return syntax.expression(f"TRY_CAST(v AS {type_})", v=operand)
    is_alike = (kind is int and _is_whole(type_)) or {**_OWN_TYPES, str: types.VARCHAR}.get(kind or object) == type_
    return operand if is_alike else None


def _null_as(cast: Cast) -> Cast:
    return Cast(syntax.null(), cast.type)


def _is_whole(type_: str) -> bool:
    """Any two such types are compared in one that holds both."""
    return types.is_integer(type_) and "HUGEINT" not in type_
