"""What the SQL dialects share for functions of numbers.

Every database computes with doubles as IEEE 754 says, until a result is infinite, NaN or zero. There they differ.
"""

import bisect
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.functions.numbers import OF_DOUBLES
from plait.algebra.functions.row import text_of
from plait.algebra.queries import Call, Expr, Literal
from plait.sources.dialect import Dialect, Template, Templates, require

_SAFE_EXPONENT = 250
_LONGEST = 20_000
"""A template repeats its operand, so the text of nested calls grows exponentially."""


def absolute(dialect: Dialect, call: Call) -> str:
    """For a database that does not check the range of each integer type: the least integer has no opposite."""
    value = dialect.value(call.args[0])
    if types.is_integer(call.type):
        dialect.note_odd(f"{value} < {-types.limits(call.type)[1]}")
    return f"abs({value})"


@dataclass(frozen=True)
class Doubles:
    """How a database computes with doubles."""

    overflow: str | None
    """`fails` or `infinity`. None if it fails, and has no infinity to give instead."""
    operand: str = "{}"
    """Makes sure that a value is computed with as a double."""
    trunc: str = "trunc({})"
    keeps_negative_zero: bool = True

    def templates(self, of_exact: Templates) -> Templates:
        """`of_exact` has the templates for `abs`, `round`, `floor` and `ceil` of exact numbers."""

        def either(of_double: Template) -> Template:
            return lambda dialect, call: dialect.fill(
                of_double if call.type == types.DOUBLE else of_exact[call.op], call
            )

        return {
            **dict.fromkeys(("plus", "minus"), self._sum),
            **dict.fromkeys(("times", "/"), self._product),
            **dict.fromkeys(("abs", "floor", "ceil"), either(self._function)),
            "round": either(self._round),
        }

    def _operands(self, dialect: Dialect, call: Call) -> list[str]:
        texts = [*map(dialect.value, call.args)]
        require(sum(map(len, texts)) < _LONGEST)
        pairs = zip(call.args, texts, strict=True)
        return [text if isinstance(arg, Literal) else self.operand.format(text) for arg, text in pairs]

    def _sum(self, dialect: Dialect, call: Call) -> str:
        """Adding a moderate number to the greatest double leaves that unchanged."""
        left, right = self._operands(dialect, call)
        if min(map(_exponent, call.args)) > _SAFE_EXPONENT:
            dialect.note_odd(f"(abs({left}) > 1e250 OR abs({right}) > 1e250)")
        return f"({left} {OF_DOUBLES[call.op]} {right})"

    def _product(self, dialect: Dialect, call: Call) -> str:
        args, texts = [*call.args], self._operands(dialect, call)
        if call.op == "times" and isinstance(args[0], Literal):
            args, texts = args[::-1], texts[::-1]
        (left, right), constant = texts, _constant(args[1])
        result = f"({left} {OF_DOUBLES[call.op]} {right})"
        if not self.keeps_negative_zero and not (constant and constant > 0):
            dialect.note_odd(f"({left} = 0 AND {right} < 0 OR {left} < 0 AND {right} = 0)")
        if call.op == "/" and not constant:
            dialect.note_odd(f"{right} = 0")
        if sum(map(_exponent, args)) < _SAFE_EXPONENT:
            return result
        if constant and (scaled := self._scaled(dialect, left, result, constant, divides=call.op == "/")):
            return scaled
        for text in (text for arg, text in zip(args, texts, strict=True) if _exponent(arg) > _SAFE_EXPONENT / 2):
            dialect.note_odd(f"({text} <> 0 AND abs({text}) NOT BETWEEN 1e-125 AND 1e125)")
        return result

    def _scaled(self, dialect: Dialect, value: str, result: str, constant: float, *, divides: bool) -> str | None:
        """A product or quotient with a constant, for all values."""
        grows = abs(constant) < 1 if divides else abs(constant) > 1
        if self.overflow != "fails" or abs(constant) == 1:
            return None if grows and self.overflow is None else result

        def size(number: float) -> float:
            return abs(number / constant if divides else number * constant)

        sign = "-" * (constant < 0)
        if grows:
            bound = _double(dialect, _least(lambda number: size(number) == math.inf))
            return f"CASE WHEN abs({value}) >= {bound} THEN {value} * '{sign}Infinity' ELSE {result} END"
        bound = _double(dialect, _least(lambda number: size(number) > 0))
        return f"CASE WHEN abs({value}) < {bound} THEN {value} * '{sign}0' ELSE {result} END"

    def _function(self, dialect: Dialect, call: Call) -> str:
        (value,) = self._operands(dialect, call)
        if call.op == "ceil" and not self.keeps_negative_zero:
            dialect.note_odd(f"({value} < 0 AND {value} > -1)")
        return self.operand.format(f"{call.op}({value})")

    def _round(self, dialect: Dialect, call: Call) -> str:
        """DuckDB multiplies by a power of ten, rounds halves away from zero and divides, unless that overflows."""
        value, factor = self._operands(dialect, call)[0], 10.0 ** int(text_of(call.args[1]))
        scaled = value if factor == 1 else f"({value} * {_double(dialect, factor)})"
        if not self.keeps_negative_zero:
            dialect.note_odd(f"({value} < 0 AND {value} > {_double(dialect, -1 / factor)})")
        whole = self.operand.format(self.trunc.format(scaled))
        rounded = f"CASE WHEN abs({scaled} - {whole}) >= 0.5 THEN {whole} + sign({value}) ELSE {whole} END"
        if factor == 1:
            return rounded
        bound = _double(dialect, _least(lambda number: number * factor == math.inf))
        return f"CASE WHEN abs({value}) >= {bound} THEN {value} ELSE {rounded} / {_double(dialect, factor)} END"


def _double(dialect: Dialect, number: float) -> str:
    return dialect.value(Literal(repr(number), types.DOUBLE))


def _constant(expr: Expr) -> float | None:
    return float(expr.text) if isinstance(expr, Literal) and expr.text is not None else None


def is_moderate(expr: Expr) -> bool:
    """Whether a double is known to be so small that no sum of such values overflows."""
    return _exponent(expr) < _SAFE_EXPONENT


def _exponent(expr: Expr) -> float:
    """An `n` such that the value is 0, or its size lies between 10^-n and 10^n. Infinite if none is known."""
    match expr:
        case Literal():
            return abs(math.log10(abs(_constant(expr) or 1))) + 1
        case Call("double"):
            return 20
        case Call("times" | "/", args):
            return sum(map(_exponent, args))
        case Call("plus" | "minus", args):
            return max(map(_exponent, args)) + 17
        case Call("abs" | "floor" | "ceil" | "round", (number, *_)):
            return _exponent(number) + 1
    return math.inf


def _least(holds: Callable[[float], bool]) -> float:
    """The least positive double from which on a test holds. Doubles are in the order of their bits."""

    def number(bits: int) -> float:
        return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])

    return number(bisect.bisect_left(range(0x7FF << 52), True, key=lambda bits: holds(number(bits))))
