"""The table of functions: the operators that a `Call` may have, and what Plait knows about each.

To have sources compute another function, add a row here and a template to each dialect that can compute it as DuckDB
does. The tests generate their calls from the rows.
"""

import enum
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import BIGINT, DOUBLE, VARCHAR, Family

Parameter = Callable[[Expr], bool]
"""Tells whether an argument fits."""


class Kind(enum.Enum):
    SCALAR = enum.auto()
    PREDICATE = enum.auto()
    """Gives a condition, which not every database accepts in the place of a value."""
    AGGREGATE = enum.auto()


@dataclass(frozen=True)
class Function:
    op: str
    names: str = ""
    """DuckDB's names for it, separated by blanks."""
    signatures: Sequence[tuple[Parameter, ...]] = ()
    """The arguments with which it may be sent. Without any, only code that knows the operator makes a call of it."""
    result: str | Callable[[str], str] | None = types.BOOLEAN
    """The result's type, or a function of the first argument's type. With None, DuckDB is asked."""
    kind: Kind = Kind.SCALAR
    rewrite: Callable[[Call], Expr | None] | None = None
    """Says a call in the form that the dialects get. It gives None if the call must stay local."""
    is_strict: bool = True
    """Whether the result is NULL if any argument is."""
    least_argument: Callable[[int], str] | None = None
    """For a function that never decreases: the text of the least argument that gives a result."""
    selectivity: float = 1 / 3
    """The fraction of rows for which it is assumed to be true, where no statistics tell."""
    distinct: Callable[[Call, float], float] = lambda call, inputs: inputs
    """Estimates the number of different results, from the number of different inputs."""

    def call(self, args: Sequence[Expr], ask_type: Callable[[], str]) -> Call | None:
        """The call before its `rewrite`, or None if no signature fits. `ask_type` gives DuckDB's type for it."""
        signatures = (each for each in self.signatures if len(each) == len(args))
        if not any(all(fits(arg) for fits, arg in zip(each, args, strict=True)) for each in signatures):
            return None
        type_ = self.result(args[0].type) if callable(self.result) else self.result or ask_type()
        return Call(self.op, tuple(args), type_)


def _of(*families: Family) -> Parameter:
    return lambda arg: types.family(arg.type) in families


def _literal(parameter: Parameter) -> Parameter:
    return lambda arg: isinstance(arg, Literal) and parameter(arg) and not arg.is_null


def _at_least(least: int) -> Parameter:
    return _literal(lambda arg: _is_integer(arg) and int(_text(arg) or 0) >= least)


def _is_integer(arg: Expr) -> bool:
    return types.is_integer(arg.type)


def _text(arg: Expr) -> str:
    assert isinstance(arg, Literal)
    return arg.text or ""


_ANY, _EXACT, _DOUBLE, _TEXT = _of(*Family), _of(Family.EXACT), _of(Family.DOUBLE), _of(Family.TEXT)
_MOMENT, _WORD = _of(Family.DATE, Family.TIMESTAMP), _literal(_TEXT)


def _unless_rounded(call: Call) -> Expr | None:
    scales = [types.digits(arg.type)[1] for arg in call.args]
    return call if _EXACT(call) and types.digits(call.type)[1] == (sum if call.op == "*" else max)(scales) else None


def _division(call: Call) -> Expr | None:
    """An exact number divided by a constant of ordinary size can neither overflow nor underflow."""
    dividend, divisor = call.args
    is_safe = isinstance(dividend, Call) and dividend.op == "double" and 1e-100 < abs(float(_text(divisor))) < 1e100
    return call if is_safe and call.type == DOUBLE else None


def _like(call: Call) -> Expr | None:
    """The dialects get a pattern in which `!` escapes `%`, `_` and itself."""
    pattern, escape = _text(call.args[1]), "".join(map(_text, call.args[2:]))
    tokens = re.findall(f"{re.escape(escape)}?." if escape else ".", pattern, re.DOTALL)
    if len(escape.encode()) > 1 or escape in ("%", "_", *tokens):
        return None
    pattern = "".join(token if token in ("%", "_") else _escaped(token[-1]) for token in tokens)
    like = Call("like", (call.args[0], Literal(pattern, VARCHAR)))
    return Call("not", (like,)) if call.op.startswith("not") else like


def _search(pattern: str) -> Callable[[Call], Expr]:
    return lambda call: Call("like", (call.args[0], Literal(pattern.format(_escaped(_text(call.args[1]))), VARCHAR)))


def _escaped(text: str) -> str:
    return re.sub("[%_!]", r"!\g<0>", text)


def _left(call: Call) -> Expr:
    return Call("substring", (call.args[0], Literal("1", types.INTEGER), call.args[1]), VARCHAR)


def _date_part(call: Call) -> Expr | None:
    part = _text(call.args[0]).lower()
    return replace(call, op=part, args=call.args[1:]) if part in ("year", "month", "day") else None


def sum_type(type_: str) -> str:
    if types.is_decimal(type_):
        return types.decimal(types.MAX_PRECISION, types.digits(type_)[1])
    return types.HUGEINT if types.is_integer(type_) else type_


_PREDICATE, _AGGREGATE = Kind.PREDICATE, Kind.AGGREGATE
_ROWS = (
    # The operands of these operators are of one family, because the planner makes implicit casts explicit.
    *(Function(op, kind=_PREDICATE, is_strict=False) for op in ("and", "or")),
    Function("not", kind=_PREDICATE),
    Function("is_null", kind=_PREDICATE, is_strict=False, selectivity=0.05),
    # In a comparison, a literal stands on the right.
    Function("=", kind=_PREDICATE, selectivity=0.05),
    Function("<>", kind=_PREDICATE, selectivity=0.95),
    *(Function(op, kind=_PREDICATE) for op in ("<", "<=", ">", ">=")),
    Function("not_distinct", kind=_PREDICATE, is_strict=False, selectivity=0.05),
    # A value, then one or more literals. The selectivity is that of each literal.
    Function("in", kind=_PREDICATE, is_strict=False, selectivity=0.05),
    # Conditions and their values in turn, then the value for ELSE.
    Function("case", result=None, is_strict=False, distinct=lambda call, _: len(call.args) // 2 + 1),
    Function("coalesce", result=None, is_strict=False),
    # Numbers.
    *(Function(op, op, [(_EXACT, _EXACT)], None, rewrite=_unless_rounded) for op in "+-*"),
    Function("%", "%", [(_is_integer, _at_least(1))], None, rewrite=_unless_rounded),
    Function("/", "/", [(_DOUBLE, _literal(_DOUBLE))], None, rewrite=_division),
    # The cast of an exact number that DuckDB converts to the nearest DOUBLE.
    Function("double", result=DOUBLE),
    # Dates.
    Function("year", "year", [(_MOMENT,)], BIGINT, least_argument="{:04}-01-01".format, distinct=lambda *_: 20),
    Function("month", "month", [(_MOMENT,)], BIGINT, distinct=lambda *_: 12),
    Function("day", "day", [(_MOMENT,)], BIGINT, distinct=lambda *_: 31),
    Function("date_part", "date_part datepart", [(_WORD, _MOMENT)], BIGINT, rewrite=_date_part),
    # Texts.
    Function("length", "length len char_length character_length", [(_TEXT,)], BIGINT),
    Function(
        "substring",
        "substring substr",
        [(_TEXT, _at_least(1), _at_least(0))],
        VARCHAR,
        distinct=lambda _, inputs: math.sqrt(inputs) + 30,
    ),
    Function("left", "left", [(_TEXT, _at_least(0))], VARCHAR, rewrite=_left),
    Function("like", "~~", [(_TEXT, _WORD)], kind=_PREDICATE, rewrite=_like, selectivity=0.1),
    Function("not_like", "!~~", [(_TEXT, _WORD)], rewrite=_like),
    Function("like_escape", "like_escape", [(_TEXT, _WORD, _WORD)], rewrite=_like),
    Function("not_like_escape", "not_like_escape", [(_TEXT, _WORD, _WORD)], rewrite=_like),
    Function("starts_with", "starts_with prefix ^@", [(_TEXT, _WORD)], rewrite=_search("{}%")),
    Function("ends_with", "ends_with suffix", [(_TEXT, _WORD)], rewrite=_search("%{}")),
    Function("contains", "contains", [(_TEXT, _WORD)], rewrite=_search("%{}%")),
    Function("ilike", "~~*"),
    Function("not_ilike", "!~~*"),
    Function("lower", "lower", result=VARCHAR),
    Function("upper", "upper", result=VARCHAR),
    # A STRUCT, then the name of one of its fields as a literal, in any case.
    Function("field", "struct_extract", result=None),
    # A list, then a literal of its items' family that is not NULL.
    Function("list_contains", "contains list_contains list_has array_contains array_has", kind=_PREDICATE),
    # Aggregates. `count(*)` is a `count` without arguments.
    Function("count", "count count_star", [(_ANY,)], BIGINT, _AGGREGATE, is_strict=False),
    Function("count_distinct", result=BIGINT, kind=_AGGREGATE, is_strict=False),
    Function("sum", "sum", [(_EXACT,), (_DOUBLE,)], sum_type, _AGGREGATE, is_strict=False),
    *(Function(op, op, [(_ANY,)], lambda type_: type_, _AGGREGATE, is_strict=False) for op in ("min", "max")),
    # An integer column, then a text literal such as `1,5,8`.
    Function("in_integers", kind=_PREDICATE, is_strict=False),
    # Integer columns, then a text literal such as `(1,5),(8,2)`.
    Function("in_tuples", kind=_PREDICATE, is_strict=False),
    # An integer column, two literal bounds, and base 64 of one bit for each value between them, lowest first.
    Function("in_bitmap", kind=_PREDICATE, is_strict=False),
    # A column as the source holds it. Only a dialect makes this call, to widen a condition.
    Function("stored", result=None),
)

FUNCTIONS = {row.op: row for row in _ROWS}
BY_NAME = {name: [it for it in _ROWS if name in it.names.split()] for row in _ROWS for name in row.names.split()}
"""The rows for each of DuckDB's names."""
AGGREGATES = frozenset(row.op for row in _ROWS if row.kind is Kind.AGGREGATE)
PREDICATES = frozenset(row.op for row in _ROWS if row.kind is Kind.PREDICATE)
