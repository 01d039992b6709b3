"""Finds the functions that see no more of a moment than its month, its day or its hour.

All moments of one such unit give the same result. So a source can group by the start of the unit, and Plait can apply
the function to that: `strftime(x, '%Y-%m')` is `strftime(date_trunc('month', x), '%Y-%m')`.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from plait.algebra import moments, types, zones
from plait.algebra.functions.time import unit_of
from plait.planner.analyze.lowering import Lowering
from plait.sql import syntax
from plait.sql.nodes import Constant, FunctionCall, Node

_SPECIFIERS = {"year": "Yy%", "month": "mbBh", "day": "daAwujUWVGx", "hour": "HIp", "minute": "M"}
"""The letters of `strftime` that each unit decides, from the coarsest unit."""
_OF_THE_YEAR = ("decade", "century", "millennium", "era")


class Grain(NamedTuple):
    start: Node
    """The start of the moment's unit, in local time."""
    applied: Callable[[Node], Node]
    """The call, from something that has the value of `start`."""


def grain_of(call: Node, lowering: Lowering) -> Grain | None:
    """None for any other expression, and where the source can compute the call itself about as quickly."""
    if not isinstance(call, FunctionCall) or call.path[:-1] or call.argument_names:
        return None
    words = [each.text for each in call.arguments if isinstance(each, Constant) and each.kind == "STRING"]
    others = [each for each in call.arguments if not isinstance(each, Constant)]
    unit = _unit(call.name, words) if len(others) == 1 and len(words) == len(call.arguments) - 1 else None
    if unit is None or (value := lowering.value(moment := others[0])) is None or value.type not in moments.TYPES:
        return None
    is_trunc = call.name in ("date_trunc", "datetrunc") and words[0].lower() not in _OF_THE_YEAR
    is_of_time = unit in ("hour", "minute")
    if is_trunc and (value.type != types.TIMESTAMPTZ or zones.is_fixed(lowering.constants.timezone)):
        return None
    # With the format first, DuckDB shows a TIMESTAMPTZ in UTC.
    if call.name == "strftime" and moment is not call.arguments[0] and value.type == types.TIMESTAMPTZ:
        return None
    if value.type == types.DATE and (is_of_time or unit == "day"):
        return None

    def applied(start: Node) -> Node:
        if is_trunc:
            return syntax.cast(start, value.type)
        # A skipped local time becomes a later one, which may be in another hour but not on another day.
        stand_in = start if is_of_time else syntax.cast(start, value.type)
        return syntax.rebuild(call, lambda node: stand_in if node is moment else None)

    template = "CAST(x AS DATE)" if unit == "day" else f"date_trunc('{unit}', CAST(x AS TIMESTAMP))"
    return Grain(syntax.expression(template, x=moment), applied)


def _unit(name: str, words: list[str]) -> str | None:
    match name, words:
        case "strftime", [format_]:
            letters = set(re.findall("%-?(.)", format_, re.DOTALL))
            for unit, decided in _SPECIFIERS.items():
                if not (letters := letters - set(decided)):
                    return unit
        case "date_trunc" | "datetrunc" | "date_part" | "datepart", [part] if part.lower() in _OF_THE_YEAR:
            return "year"
        case "date_trunc" | "datetrunc", [part] if (unit_ := unit_of(part)) in (*moments.MONTHS, "week", "day", "hour"):
            return unit_
        case "last_day", []:
            return "month"
        case _, [] if name in _OF_THE_YEAR:
            return "year"
    return None
