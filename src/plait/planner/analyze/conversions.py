"""Turns the keys of one expression into those of another: forwards through a function, or back through its inverse.

Keys only filter, so a conversion may give too many of them. `'042'` is not the text of 42, but may become that key.
"""

from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.types import Family
from plait.planner.analyze.constants import is_constant
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Position, Use
from plait.sql import syntax
from plait.sql.binder import result_type
from plait.sql.nodes import Cast, FunctionCall, Node

_KEY = Position(0)
_MOMENTS = (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ)
_DIGITS_IN_DOUBLE = 15


@dataclass(frozen=True, eq=False)
class Conversion:
    takes: str
    template: Node
    """An expression with a `Position` in the place of the key."""
    gives: str

    def applied(self, key: Node, type_: str) -> Node:
        """A key that does not fit the type that the conversion takes equals no value of that type."""
        argument = key if type_ == self.takes else _try_cast(key, self.takes)
        return syntax.replace_all(self.template, Position, lambda _: argument)


def forwards(tree: Node, takes: str, gives: str) -> Conversion:
    """From the values of the one column that an expression reads, to those of the expression."""
    return Conversion(takes, syntax.replace_all(tree, Use, lambda _: _KEY), gives)


def backwards(tree: Node, lowering: Lowering) -> tuple[Node, Conversion] | None:
    """The operand of an expression that loses nothing, and the conversion that gives each operand back."""
    match tree:
        case Cast(operand) if (given := type_of(operand, lowering)) and (result := type_of(tree, lowering)):
            return (operand, Conversion(given, _KEY, given)) if _keeps_values(given, result) else None
        case FunctionCall(["+" | "-" as sign], [operand, amount]):
            if sign == "+" and is_constant(operand):
                operand, amount = amount, operand
            given = type_of(operand, lowering) or ""
            if is_constant(amount) and all(map(_is_short_integer, (given, type_of(amount, lowering) or ""))):
                undone = syntax.expression("k - n" if sign == "+" else "k + n", k=_KEY, n=amount)
                return operand, Conversion(types.HUGEINT, _try_cast(undone, given), given)
    return None


def compared(left: Node, right: Node, lowering: Lowering) -> tuple[Node, Node]:
    """The sides of an equality, with the cast that DuckDB adds if they are of different families."""
    ours, theirs = type_of(left, lowering), type_of(right, lowering)
    if ours and theirs and _is_cast(ours, theirs):
        return syntax.cast(left, theirs), right
    if ours and theirs and _is_cast(theirs, ours):
        return left, syntax.cast(right, ours)
    return left, right


def type_of(tree: Node, lowering: Lowering) -> str | None:
    if isinstance(tree, Cast) and all(map(is_constant, syntax.children(tree.type))):
        (text,) = syntax.show_expressions([Cast(syntax.null(), tree.type)])
        return result_type("{}", (text,))
    value = lowering.value(tree) or lowering.contents(tree)
    return value and value.type


def _try_cast(value: Node, type_: str) -> Node:
    return syntax.expression(f"TRY_CAST(v AS {type_})", v=value)


def _is_short_integer(type_: str) -> bool:
    return types.is_integer(type_) and type_ != types.HUGEINT


def _is_cast(type_: str, other: str) -> bool:
    """Whether DuckDB casts a value of this type to the other type, in order to compare the two."""
    if type_ in _MOMENTS:
        return other in _MOMENTS[_MOMENTS.index(type_) + 1 :]
    if type_ == types.VARCHAR:
        return other != type_ and types.is_key(other)
    return types.is_integer(type_) and other == types.DOUBLE


def _keeps_values(type_: str, result: str) -> bool:
    """Whether each value that can be cast to the result's type comes back unchanged from there."""
    if result == types.VARCHAR:
        return types.family(type_) is Family.EXACT or type_ in (result, "UUID", types.DATE, types.TIMESTAMP)
    if types.family(type_) is types.family(result) is Family.EXACT:
        return types.digits(result)[1] >= types.digits(type_)[1]
    if result == types.DOUBLE:
        return types.is_integer(type_) and types.digits(type_)[0] <= _DIGITS_IN_DOUBLE
    return (type_, result) == (types.DATE, types.TIMESTAMP) or (type_ == result and types.is_key(type_))
