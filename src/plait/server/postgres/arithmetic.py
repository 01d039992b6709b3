"""Arithmetic: integers divide without a remainder, and `numeric` values stay exact."""

import dataclasses
from fractions import Fraction

from plait.algebra import types
from plait.server.postgres.casts import exact_number, float_as_numeric, literal_as
from plait.server.postgres.context import UNKNOWN, Context, Rules, call, fill
from plait.sql import nodes, syntax
from plait.sql.nodes import Constant, FunctionCall, Invocation, Node

_QUOTIENT_PLACES = 16
_MOST_DIVISOR_PLACES = 10
_MOST_PRODUCT_PLACES = 24
"""With more places, too few of the 38 digits would be left before the point. The result then has 15 digits."""
_WIDER = {
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT"), types.INTEGER),
    "UINTEGER": types.BIGINT,
    "UBIGINT": types.HUGEINT,
}
"""DuckDB would compute in the narrow or unsigned type, and overflow where PostgreSQL does not."""
_INTERVAL_PARTS = "year(a) * 12 + month(a)", "day(a)", "(hour(a) * 60 + minute(a)) * 60000000 + microsecond(a)"
_EXACT = {"integer", "numeric"}
_MOMENTS = {"date", "timestamp", "timestamptz", "time"}


def _operands(node: FunctionCall, context: Context) -> tuple[str, str]:
    """Gives a quoted literal or a parameter the type that the other operand asks for, and returns both classes."""
    for place, each in enumerate(node.arguments):
        if (
            context.type_of(each) == UNKNOWN
            and (type_ := context.type_of(other := node.arguments[1 - place])) != UNKNOWN
        ):
            class_ = context.class_of(other)
            if node.name == "+" and class_ in _MOMENTS:
                type_ = types.INTEGER if class_ == "date" else types.INTERVAL
            elif class_ == "interval" and node.name in "*/":
                type_ = types.DOUBLE
            context.expect(each, type_)
            if isinstance(each, Constant):
                node.arguments[place] = literal_as(each, type_)
    left, right = map(context.class_of, node.arguments)
    if {left, right} & _EXACT:
        # A `real` stays one only beside another.
        node.arguments = [
            syntax.cast(it, types.DOUBLE) if context.type_of(it) == types.FLOAT else it for it in node.arguments
        ]
    return left, right


def _add_or_multiply(node: FunctionCall, context: Context) -> Node | None:
    context.may_vary(*node.arguments)
    classes = _operands(node, context) if len(node.arguments) == 2 else ()
    node.arguments = [
        syntax.cast(it, wider) if (wider := _WIDER.get(context.type_of(it))) else it for it in node.arguments
    ]
    if classes == ("date", "date"):
        return context.widened(node, types.INTEGER)
    if node.name == "-" and "timestamptz" in classes and set(classes) <= _MOMENTS - {"time"}:
        # DuckDB would count the days of the session's calendar, of which some have 23 or 25 hours.
        moments = (
            it if context.class_of(it) == "timestamptz" else syntax.cast(it, types.TIMESTAMPTZ) for it in node.arguments
        )
        return fill("timezone('UTC', a) - timezone('UTC', b)", *moments)
    if node.name == "-" and classes == ("time", "time"):
        return fill("(DATE '2000-01-01' + a) - (DATE '2000-01-01' + b)", *node.arguments)
    if node.name == "*" and set(classes) == {"numeric"}:
        places = sum(_places(each, context) for each in node.arguments)
        if places > _MOST_PRODUCT_PLACES:
            return float_as_numeric(fill("CAST(a AS DOUBLE) * b", *node.arguments), types.decimal(38, _QUOTIENT_PLACES))
    return None


def _divide(node: FunctionCall, context: Context) -> Node | None:
    if len(node.arguments) != 2:
        return None
    classes, (dividend, divisor) = set(_operands(node, context)), node.arguments
    number = Fraction(divisor.text if isinstance(divisor, Constant) and divisor.kind in ("INTEGER", "NUMERIC") else 0)
    if "numeric" in classes and classes <= _EXACT:
        # Dividing by 100 is multiplying by 0.01, which sources can do.
        if 1 <= number <= 10**6 and 10**6 % number == 0 and _places(dividend, context) < _QUOTIENT_PLACES:
            wide = syntax.cast(dividend, types.decimal(38, 0)) if context.class_of(dividend) == "integer" else dividend
            return fill("a * b", wide, exact_number(f"{float(1 / number):f}".rstrip("0")))
        return _quotient(dividend, divisor, _places(dividend, context), _places(divisor, context))
    # DuckDB's `//` rounds only integers. Unlike its `/`, it refuses to divide by zero.
    if classes == {"integer"} or ("float" in classes and not number):
        node.path = ["//"]
    return node


def _quotient(dividend: Node, divisor: Node, places: int, divisor_places: int) -> Node:
    if divisor_places > _MOST_DIVISOR_PLACES:
        return float_as_numeric(fill("CAST(a AS DOUBLE) // b", dividend, divisor), types.decimal(38, _QUOTIENT_PLACES))
    result_places = max(_QUOTIENT_PLACES, places)
    room = types.decimal(types.MAX_PRECISION - result_places - divisor_places + places, places)
    return fill(f"decimal_division(CAST(a AS {room}), b, {result_places})", dividend, divisor)


def _places(node: Node, context: Context) -> int:
    return types.digits(type_)[1] if types.is_decimal(type_ := context.type_of(node)) else 0


def rewrite_aggregate(node: Invocation, context: Context) -> Node | None:
    """For a call with or without OVER."""
    match node.name, node.arguments:
        case "sum", [value] if types.INTEGER in (type_ := context.type_of(value), _WIDER.get(type_)):
            return context.widened(node, types.BIGINT)
        case "sum", [value] if context.class_of(value) == "interval" and not node.is_distinct:
            sums = (dataclasses.replace(node, arguments=[fill(it, value)], alias="") for it in _INTERVAL_PARTS)
            return fill("to_months(a::INTEGER) + to_days(b::INTEGER) + to_microseconds(c::BIGINT)", *sums)
        case "corr" | "regr_slope" | "regr_intercept", _:
            # Where the values do not vary, DuckDB divides by zero.
            return fill("nullif(a, CAST('nan' AS DOUBLE))", node)
        case "string_agg", [value, Constant("NULL")]:
            node.arguments = [value, syntax.text("")]
        case "avg", [value] if context.class_of(value) in _EXACT:
            total, count = (dataclasses.replace(node, path=[name], alias="") for name in ("sum", "count"))
            return _quotient(total, count, _places(value, context), 0)
        case "quantile_cont", _ if node.order_by and context.class_of(node.order_by[0].expression) in _EXACT:
            node.order_by[0].expression = syntax.cast(node.order_by[0].expression, types.DOUBLE)
        case "ntile", _ if isinstance(node, nodes.WindowCall):
            return context.widened(node, types.INTEGER)
    return None


def _round(node: FunctionCall, context: Context) -> Node | None:
    """A float's halves go to the even neighbour. An integer is rounded as a float, or with places as a `numeric`."""
    match context.class_of(node.arguments[0]) if node.arguments else "", node.arguments:
        case "float", [value] if node.name == "round":
            return call("round_even", value, syntax.integer(0))
        case "integer", [value]:
            return syntax.cast(value, types.DOUBLE)
        case "numeric", [value, places] if context.door.is_describing and syntax.find(places, nodes.Parameter):
            # DuckDB needs the places to tell the type, and a parameter has no value yet.
            return fill("CASE WHEN b >= 0 THEN a END", value, places)
        case "integer", [_, _]:
            return context.widened(node, types.decimal(38, 0))
    return None


def _justify(node: FunctionCall, context: Context) -> Node:
    """Carries 24 hours into a day, 30 days into a month, or both."""
    context.expect(node.arguments[0], types.INTERVAL)
    months, days, time = (f"CAST({each} AS HUGEINT)" for each in _INTERVAL_PARTS)
    if node.name == "justify_interval":
        months, days = "0", f"({months} * 30 + {days})"
    if node.name != "justify_days":
        days, time = (f"(({days} * 86400000000 + {time}) {operator} 86400000000)" for operator in ("//", "%"))
    if node.name != "justify_hours":
        months, days = (f"(({months} * 30 + {days}) {operator} 30)" for operator in ("//", "%"))
    total = f"to_months({months}::INTEGER) + to_days({days}::INTEGER) + to_microseconds({time}::BIGINT)"
    return fill(total, syntax.cast(node.arguments[0], types.INTERVAL))


def _within(condition: str, message: str, result: str) -> str:
    return f"CASE WHEN {condition} THEN error('{message}') ELSE {result} END"


_LOGARITHM = "Cannot take the logarithm of zero or of a negative number."
RULES: Rules = {
    **dict.fromkeys("+-*%", _add_or_multiply),
    "/": _divide,
    "round": _round,
    "trunc": _round,
    **{f"justify_{unit}/1": _justify for unit in ("hours", "days", "interval")},
    "mod/2": "a % b",
    "div/2": "CAST((a - a % b) // b AS DECIMAL(38,0))",
    "sign/1": lambda node, context: syntax.cast(
        node, "DECIMAL(2,0)" if context.class_of(node.arguments[0]) == "numeric" else types.DOUBLE
    ),
    **dict.fromkeys(
        ("sqrt/1", "|//1"), _within("a < 0", "Cannot take the square root of a negative number.", "sqrt(a)")
    ),
    **{f"{name}/1": _within("a <= 0", _LOGARITHM, f"{name}(a)") for name in ("ln", "log", "log10")},
    "log/2": _within("a <= 0 OR b <= 0", _LOGARITHM, "log(a, b)"),
    "width_bucket/4": """
        CAST(CASE WHEN (a - b) * sign(c - b) < 0 THEN 0 WHEN (a - c) * sign(c - b) >= 0 THEN d + 1
        ELSE floor(CAST(a - b AS DOUBLE) * d // (c - b)) + 1 END AS INTEGER)
    """,
}
