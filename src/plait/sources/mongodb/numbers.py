"""Functions of doubles as aggregation expressions. The server follows IEEE 754, but refuses to divide by zero.

Each function gets the call's arguments as doubles that are not NULL.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

Json = Any


def _quotient(dividend: Json, divisor: Json) -> Json:
    # Only the angle tells -0 from 0.
    infinity = {"$multiply": [{"$atan2": [divisor, -1]}, math.inf]}
    return {"$cond": [{"$eq": [divisor, 0]}, {"$multiply": [dividend, infinity]}, {"$divide": [dividend, divisor]}]}


def _rounded(number: Json, places: Json) -> Json:
    """The server's `$round` takes halves to the even number, and counts places in decimal."""
    factor = {"$pow": [10.0, places]}
    size, sign = {"$abs": {"$multiply": [number, factor]}}, {"$cond": [{"$lt": [{"$atan2": [number, -1]}, 0]}, -1, 1]}
    whole = {"$add": [{"$floor": size}, {"$cond": [{"$gte": [{"$subtract": [size, {"$floor": size}]}, 0.5]}, 1, 0]}]}
    return {"$cond": [{"$eq": [size, math.inf]}, number, {"$divide": [{"$multiply": [whole, sign]}, factor]}]}


OF_DOUBLES: Mapping[str, Callable[..., Json]] = {
    # `$add` starts from 0, which would lose the sign of -0.
    "plus": lambda left, right: {"$subtract": [left, {"$multiply": [right, -1.0]}]},
    "minus": lambda left, right: {"$subtract": [left, right]},
    "times": lambda left, right: {"$multiply": [left, right]},
    "/": _quotient,
    "round": _rounded,
    "abs": lambda number: {"$abs": number},
    "floor": lambda number: {"$floor": number},
    "ceil": lambda number: {"$ceil": number},
}
