"""PostgreSQL's templates for functions of numbers."""

from plait.algebra import types
from plait.algebra.queries import Call
from plait.sources.dialect import Dialect, Templates
from plait.sources.numbers import Doubles

_INTEGERS = ("SMALLINT", types.INTEGER, types.BIGINT)


def _absolute(dialect: Dialect, call: Call) -> str:
    """Computed in DuckDB's type, it overflows exactly where it does there."""
    return dialect.fill(f"abs(CAST({{0}} AS {call.type}))" if call.type in _INTEGERS else "abs({0})", call)


def _quotient(dialect: Dialect, call: Call) -> str:
    return dialect.fill("(({0})::int8 / {1})" if call.type in _INTEGERS else "div({0}, {1})", call)


_OF_EXACT: Templates = {
    "abs": _absolute,
    # Without the cast, the server would take an integer in a decimal's place for a double.
    "round": "round(({0})::numeric, {1})",
    **{op: f"{op}(({{0}})::numeric)" for op in ("floor", "ceil")},
}
TEMPLATES: Templates = {**Doubles(overflow="fails").templates(_OF_EXACT), "//": _quotient}
