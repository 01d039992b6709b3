"""Functions of dates and times."""

import re

from plait import errors
from plait.algebra import types
from plait.server.postgres.context import Context, Rules, call, fill, renamed, unsupported
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node

CLOCKS = {
    "current_date": "today()",
    "current_timestamp": "now()",
    "localtimestamp": "current_localtimestamp()",
    "current_time": "get_current_time()",
    "localtime": "current_localtime()",
}
"""The names that call a function without parentheses."""
_SPELLINGS = {
    "microsecond": "us usec usecs microseconds",
    "millisecond": "ms msec msecs milliseconds",
    "second": "s sec secs seconds",
    "minute": "m min mins minutes",
    "hour": "h hr hrs hours",
    "day": "d days",
    "week": "w weeks",
    "month": "mon mons months",
    "quarter": "qtr",
    "year": "y yr yrs years",
    "decade": "dec decs decades",
    "century": "c cent centuries",
    "millennium": "mil mils millennia",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in (unit, *spellings.split())}
_WHOLE_FIELDS = "dow isodow doy isoyear timezone timezone_hour timezone_minute"
_FRACTIONS = {
    "second": "CAST(microsecond(a) AS DECIMAL(19,0)) * 0.000001",
    "millisecond": "CAST(microsecond(a) AS DECIMAL(19,0)) * 0.001",
    "epoch": "CAST(epoch_us(a) AS DECIMAL(19,0)) * 0.000001",
}
_ABBREVIATIONS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "AST EDT", -3: "ADT",
    0: "WET", 1: "CET MET BST", 2: "CEST EET", 3: "EEST", 9: "JST KST", 10: "AEST", 11: "AEDT",
}  # fmt: skip
_OFFSETS = {name: hours * 60 for hours, names in _ABBREVIATIONS.items() for name in names.split()}
_YEARS = {"century": 100, "millennium": 1000}


def _unit(node: FunctionCall, context: Context) -> str:
    unit = context.required(node.arguments[0], "day", f"The unit of {node.name}").lower()
    return _UNITS.get(unit, unit)


def _extract(node: FunctionCall, context: Context) -> Node:
    """`extract` gives a `numeric`, and `date_part` a float. Both keep the fraction of a second."""
    unit, value, is_exact = _unit(node, context), node.arguments[1], context.spelling(node).startswith("extract")
    context.expect(value, types.TIMESTAMPTZ)
    if unit == "epoch" and not is_exact:
        return call("epoch", value)
    if unit == "epoch" and context.class_of(value) == "interval":
        return fill("CAST(epoch(a) AS DECIMAL(24,6))", value)
    if unit in _FRACTIONS:
        exact = fill(_FRACTIONS[unit], value)
        return exact if is_exact else syntax.cast(exact, types.DOUBLE)
    if unit not in _UNITS and unit not in _WHOLE_FIELDS.split():
        raise unsupported(f'the field "{unit}" of a date or a time')
    return context.widened(call("date_part", syntax.text(unit), value), "DECIMAL(19,0)" if is_exact else types.DOUBLE)


def _truncate(node: FunctionCall, context: Context) -> Node:
    unit, (_, value, *zone) = _unit(node, context), node.arguments
    if unit not in _UNITS:
        raise errors.DataError(f'date_trunc has no unit "{unit}". Its units are {", ".join(_SPELLINGS)}.')
    context.expect(value, types.TIMESTAMPTZ)
    template = f"date_trunc('{unit}', a)"
    if unit in _YEARS:
        # PostgreSQL's centuries begin with the year 1, and DuckDB's with the year 0.
        template = f"date_trunc('{unit}', a - INTERVAL 1 YEAR) + INTERVAL 1 YEAR"
    if zone:
        local = _in_zone(zone[0], syntax.cast(value, types.TIMESTAMPTZ), context)
        return _in_zone(zone[0], fill(template, local), context)
    truncated = fill(template, value)
    return context.widened(truncated, types.TIMESTAMPTZ) if context.class_of(value) == "date" else truncated


def _at_time_zone(node: FunctionCall, context: Context) -> Node:
    zone, value = node.arguments
    if context.class_of(value) in ("date", "unknown"):
        context.expect(value, types.TIMESTAMPTZ)
        value = syntax.cast(value, types.TIMESTAMPTZ)
    return _in_zone(zone, value, context)


def _offset(zone: str) -> int | None:
    """The minutes east of UTC, if they are fixed. DuckDB would take PST for Los Angeles, and BST for Dhaka."""
    # A number in a zone's name counts westwards, as in POSIX.
    if match := re.fullmatch(r"(?:UTC|GMT)?([-+]?)(\d\d?)(?::(\d\d))?", zone):
        return (int(match[2]) * 60 + int(match[3] or 0)) * (1 if match[1] == "-" else -1)
    if zone not in (*_OFFSETS, "UTC", "GMT") and re.fullmatch("[A-Z]{2,3}T", zone):
        raise unsupported(f'the time zone "{zone}"', "Use a name such as Europe/Oslo.")
    return _OFFSETS.get(zone)


def _in_zone(zone: Node, value: Node, context: Context) -> Node:
    if (minutes := _offset((context.constant(zone, "UTC") or "").upper())) is not None:
        zone = fill(f"to_minutes({minutes})")
    if context.class_of(zone) != "interval":
        return call("timezone", zone, value)
    is_zoned = context.class_of(value) == "timestamptz"
    return fill("timezone('UTC', b) + a" if is_zoned else "timezone('UTC', b - a)", zone, value)


def _make_interval(node: FunctionCall, context: Context) -> Node:
    units = {"years": "", "months": "", "weeks": "", "days": "", "hours": "", "mins": "minutes", "secs": "seconds"}
    names = [name.lower() or unit for name, unit in zip(node.argument_names or [""] * 7, units, strict=False)]
    total = fill("INTERVAL '0 seconds'")
    for name, value in zip(names, node.arguments, strict=False):
        context.expect(value, types.DOUBLE if name == "secs" else types.INTEGER)
        total = fill("a + b", total, call(f"to_{units.get(name) or name}", value))
    return total


RULES: Rules = {
    "date_part/2": _extract,
    "date_trunc/2": _truncate,
    "date_trunc/3": _truncate,
    "timezone/2": _at_time_zone,
    "make_interval": _make_interval,
    "date_bin/3": renamed("time_bucket"),
    "statement_timestamp/0": "now()",
    "clock_timestamp/0": "now()",
    "age/1": "age(today(), a)",
}
