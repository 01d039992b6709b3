"""MySQL's and MariaDB's templates for functions of numbers."""

import sys

from plait.algebra import types
from plait.algebra.queries import Call, Expr
from plait.sources.dialect import Templates, only_if
from plait.sources.mysql.base import MySQLBase
from plait.sources.mysql.time import is_bounded
from plait.sources.numbers import Doubles, absolute, is_moderate

_HUGE, _UNIT = "1e280", f"{2.0**64:.16e}"
_FINITE_UNITS = f"{-sys.float_info.max / 2**64!r}, {2.0**960!r}"
"""The least number of units that a double holds, and the least that is too large for one."""


def may_be_infinite(expr: Expr) -> bool:
    """Whether it is a sum that is sent as a text, which only Plait can decode. The server may not compute with it."""
    match expr:
        case Call("sum", (summed,), types.DOUBLE):
            return not (is_moderate(summed) or is_bounded(summed))
    return False


def _sum(dialect: MySQLBase, call: Call) -> str:
    """Where a sum of doubles is infinite, the server's is 0 or an error. So huge values are summed in larger units."""
    value = dialect.value(call.args[0])
    if not may_be_infinite(call):
        return f"sum({value})"
    is_huge = f"abs({value}) > {_HUGE}"
    usual, huge = f"sum(IF({is_huge}, 0e0, {value}))", f"sum(IF({is_huge}, {value} / {_UNIT}, 0e0))"
    # Only as JSON does MySQL turn every double into a text with all its digits.
    text = ("CONCAT({})" if dialect.is_mariadb else "JSON_UNQUOTE(CAST({} AS JSON))").format(
        f"{usual} + {huge} * {_UNIT}"
    )
    return f"ELT(INTERVAL({huge}, {_FINITE_UNITS}) + 1, '-inf', {text}, 'inf')"


_OF_EXACT: Templates = {"abs": absolute, "round": "ROUND({0}, {1})", "floor": "FLOOR({0})", "ceil": "CEIL({0})"}
# The servers compare and print a rounded double with a fixed number of places, until it is multiplied. MariaDB prints
# -0 as 0, and both group by 0 in its place.
_DOUBLES = Doubles(overflow=None, operand="({} * 1e0)", trunc="TRUNCATE({}, 0)", keeps_negative_zero=False)
TEMPLATES: Templates = {
    **_DOUBLES.templates(_OF_EXACT),
    "sum": _sum,
    "//": only_if(lambda call: types.HUGEINT not in {arg.type for arg in call.args}, "({0} DIV {1})"),
}
