"""MySQL's and MariaDB's templates for functions of numbers."""

from plait.algebra import types
from plait.sources.dialect import Templates, only_if
from plait.sources.numbers import Doubles, absolute

_OF_EXACT: Templates = {"abs": absolute, "round": "ROUND({0}, {1})", "floor": "FLOOR({0})", "ceil": "CEIL({0})"}
# The servers compare and print a rounded double with a fixed number of places, until it is multiplied. MariaDB prints
# -0 as 0, and both group by 0 in its place.
_DOUBLES = Doubles(overflow=None, operand="({} * 1e0)", trunc="TRUNCATE({}, 0)", keeps_negative_zero=False)
TEMPLATES: Templates = {
    **_DOUBLES.templates(_OF_EXACT),
    "//": only_if(lambda call: types.HUGEINT not in {arg.type for arg in call.args}, "({0} DIV {1})"),
}
