"""The values of expressions without columns, parameters included."""

import contextlib
import datetime
import re
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import TypeVar

from plait.algebra import types
from plait.algebra.queries import Literal
from plait.algebra.slots import Slots
from plait.algebra.tables import fold
from plait.planner.blocks import is_row_value
from plait.sql import functions, syntax
from plait.sql.binder import Binder
from plait.sql.nodes import (
    Cast,
    ColumnRef,
    Constant,
    Expression,
    FunctionCall,
    Node,
    Operator,
    Parameter,
    SelectNode,
    SqlNode,
)
from plait.sql.parameters import Inline, Parameters, used_in

STRING = "STRING_LITERAL"
"""The type of a quoted text, which takes the type of what it stands beside."""
NULL = '"NULL"'

_Result = TypeVar("_Result")
_DECIMAL = re.compile(r"-?(\d+)\.(\d+)", re.ASCII)
_SHORT_NUMBER = re.compile(r"-?[0-9.]{1,15}")
"""A number whose digits and scale each fit a DOUBLE exactly, so that DuckDB and Python convert it alike."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


class Constants:
    """Common constants are read here. DuckDB evaluates the others, which takes about a millisecond each time."""

    def __init__(self, binder: Binder, parameters: Parameters, slots: Slots | None = None) -> None:
        self._binder, self.parameters, self._slots = binder, parameters, slots or Slots()
        self._evaluated: dict[int, tuple[Node, Literal | None]] = {}
        self.timezone = binder.timezone

    def values(self, trees: Sequence[Node]) -> list[Literal] | None:
        """The values of the expressions. None if one is not a constant, or fails."""
        simple = [self._simple(tree) for tree in trees]
        others = [tree for tree, value in zip(trees, simple, strict=True) if value is None]
        if unknown := [tree for tree in others if id(tree) not in self._evaluated]:
            if not all(map(is_constant, unknown)):
                return None
            sql = syntax.show(SelectNode([syntax.aliased(each, f"c{place}") for place, each in enumerate(unknown)]))
            evaluated = self.derived(self._binder.evaluate, sql, tuple(used_in(unknown, self.parameters).items()))
            for place, tree in enumerate(unknown):
                self._evaluated[id(tree)] = tree, evaluated[place] if evaluated else None
        found = [value or self._evaluated[id(tree)][1] for tree, value in zip(trees, simple, strict=True)]
        return None if None in found else [value for value in found if value]

    def derived(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Calls a pure function that reads the values of literals, without tying the plan to those values."""
        return self._slots.apply(function, *arguments)

    def elements(self, tree: Node) -> list[Literal] | None:
        """The items of a list of constants or a list parameter, if they are of one family and none is NULL."""
        found: Sequence[Literal | None] = ()
        match tree:
            case Parameter(name) if type(given := self.parameters[fold(name)]) is list:
                found = [*map(_given, given)] if len(set(map(type, given))) == 1 else ()
            case FunctionCall(["list_value"], items) | Operator("ARRAY", items):
                found = self.values(items) or ()
        values = [Literal(it.text, types.VARCHAR) if it.type == STRING else it for it in found if it and not it.is_null]
        return values if len(values) == len(found) and types.are_comparable(*{it.type for it in values}) else None

    def converted(self, literals: Sequence[Literal], type_: str) -> list[Literal] | None:
        """Literals of one type as DuckDB casts them to another. None if that fails, or rounds an exact number."""
        return self.derived(_converted, tuple(literals), type_, self._binder)

    def _simple(self, tree: Node) -> Literal | None:
        match tree:
            case Constant():
                return _written(tree)
            case Parameter():
                given = self.parameters[fold(tree.identifier)]
                return self.derived(_given, given)
            case Cast(simple_type=types.DATE):
                child = self._simple(tree.operand)
                return self.derived(_as_date, child) if child is not None and child.type == STRING else None
        return None


def is_constant(tree: Node) -> bool:
    """Whether the tree is an expression, and not only a part of one such as a WHEN, with one value for all rows."""
    return (
        isinstance(tree, Expression)
        and all(
            isinstance(node, SqlNode)
            and not isinstance(node, ColumnRef)
            and syntax.function_name(node) not in functions.OF_THE_INSTANCE
            for node in syntax.walk(tree)
        )
        and is_row_value(tree)
    )


def _converted(literals: Sequence[Literal], type_: str, binder: Binder) -> list[Literal] | None:
    texts = [each.text or "" for each in literals]
    if literals[0].type == STRING:
        if type_ == types.VARCHAR or (type_ == types.DATE and all(map(is_date, texts))):
            return [Literal(text, type_) for text in texts]
        if type_ == types.UUID and all(types.UUID_TEXT.fullmatch(text.lower()) for text in texts):
            return [Literal(text.lower(), type_) for text in texts]
        if type_ == types.TIMESTAMP and all(map(is_date, texts)):
            return [Literal(f"{text} 00:00:00", type_) for text in texts]
        literals = [Literal(text, types.VARCHAR) for text in texts]
    elif type_ == types.DOUBLE and all(map(_SHORT_NUMBER.fullmatch, texts)):
        return [Literal(repr(float(text) + 0), type_) for text in texts]
    values = binder.convert(literals, type_)
    is_exact = types.family(type_) is types.Family.EXACT
    return None if values and is_exact and not all(map(_is_same_number, texts, values)) else values


def _is_same_number(written: str, cast: Literal) -> bool:
    """DuckDB rounds a quoted number to its column's type. If that type is learned, the rounded number must not rule out
    the rows that would widen it."""
    try:
        return Decimal(written) == Decimal(cast.text or "")
    except InvalidOperation:
        return False


def _integer(value: int, *, typed_as: int | None = None) -> Literal | None:
    for type_ in (types.INTEGER, types.BIGINT):
        least, most = types.limits(type_)
        if least <= (value if typed_as is None else typed_as) <= most:
            return Literal(str(value), type_)
    return None


def _written(constant: Constant) -> Literal | None:
    kind, text = constant.kind, constant.text
    if kind == "INTEGER" and text.removeprefix("-").isdigit() and len(text) < 20:
        # Only a parameter can be the least INTEGER: written out, it is a BIGINT with a sign.
        return _integer(int(text), typed_as=abs(int(text)))
    if kind == "NUMERIC" and (match := _DECIMAL.fullmatch(text)) and len(text) < types.MAX_PRECISION:
        return Literal(text, types.decimal(len(match[1] + match[2]), len(match[2])))
    if kind == "NULL":
        return Literal(None, NULL)
    return Literal(text, STRING) if kind == "STRING" else Literal(text, types.BOOLEAN) if kind == "BOOLEAN" else None


def _given(value: object) -> Literal | None:
    if isinstance(value, Inline):
        return _written(value.constant())
    if type(value) is int:
        return _integer(value)
    if type(value) is datetime.date and 1 < value.year < 9999:
        return Literal(value.isoformat(), types.DATE)
    if type(value) is uuid.UUID:
        return Literal(str(value), types.UUID)
    return Literal(value, STRING) if type(value) is str else Literal(None, NULL) if value is None else None


def _as_date(quoted: Literal) -> Literal | None:
    return Literal(quoted.text, types.DATE) if is_date(quoted.text or "") else None


def is_date(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(_DATE.fullmatch(text) and datetime.date.fromisoformat(text))
    return False
