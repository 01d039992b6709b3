"""A row of the table of functions, and the tests from which its signatures are made."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.ranges import Preimage, Ranges
from plait.algebra.types import Family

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
    may_fail: bool = False
    """Whether it can raise an error at a source that computes it exactly, as an overflow does."""
    extracts: bool = False
    """Whether it gives a small piece of its first argument, or a fact about it, which is cheaper to send."""
    in_zone: bool = False
    """Whether it depends on the time zone. Its `rewrite` then gets the zone's name as a further argument."""
    preimage: Callable[[Call, Ranges], Preimage] | None = None
    """For a function that is monotone, or nearly so: the arguments that give some results. It may raise `Unordered`."""
    copies: int = 1
    """About how often a dialect may have to print an argument, which multiplies where calls are nested."""
    selectivity: float = 1 / 3
    """The fraction of rows for which it is assumed to be true, where no statistics tell."""
    distinct: Callable[[Call, float], float] = lambda call, inputs: inputs
    """Estimates the number of different results, from the number of different inputs."""

    def call(self, args: Sequence[Expr], ask_type: Callable[[], str], zone: str = "UTC") -> Call | None:
        """The call before its `rewrite`, or None if no signature fits. `ask_type` gives DuckDB's type for it."""
        signatures = (each for each in self.signatures if len(each) == len(args))
        if not any(all(fits(arg) for fits, arg in zip(each, args, strict=True)) for each in signatures):
            return None
        type_ = self.result(args[0].type) if callable(self.result) else self.result or ask_type()
        return Call(self.op, (*args, Literal(zone, types.VARCHAR)) if self.in_zone else tuple(args), type_)


def of(*families: Family) -> Parameter:
    return lambda arg: types.family(arg.type) in families


def literal(parameter: Parameter) -> Parameter:
    return lambda arg: isinstance(arg, Literal) and parameter(arg) and not arg.is_null


def at_least(least: int) -> Parameter:
    return literal(lambda arg: is_integer(arg) and int(text_of(arg) or 0) >= least)


def is_integer(arg: Expr) -> bool:
    return types.is_integer(arg.type)


def text_of(arg: Expr) -> str:
    assert isinstance(arg, Literal)
    return arg.text or ""


ANY, EXACT, REAL, TEXT = of(*Family), of(Family.EXACT), of(Family.DOUBLE), of(Family.TEXT)
WORD = literal(TEXT)
