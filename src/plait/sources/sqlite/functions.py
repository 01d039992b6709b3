"""The Python functions that the dialect's statements call, for the values that SQL alone would get wrong."""

import sqlite3
from collections.abc import Callable

from plait.sources.sqlite import casts, time
from plait.sources.sqlite import text as texts
from plait.sources.sqlite.values import Value


def register(connection: sqlite3.Connection, read: Callable[[Value, str, str], Value]) -> None:
    """`read` gives the normal form of a value, from the names of its table and its column."""
    functions: dict[str, Callable[..., Value]] = {
        "plait_read": read,
        "plait_sum": _joined_sum,
        "plait_double": float,
        "plait_shift": time.shifted,
        **casts.IN_PYTHON,
        **texts.IN_PYTHON,
    }
    for name, function in functions.items():
        connection.create_function(name, -1, function, deterministic=True)


def _joined_sum(high: int | None, low: int) -> Value:
    """A sum from those of the upper and lower 32 bits; as text if it outgrows SQLite's integers."""
    if high is None:
        return None
    total = (high << 32) + low
    return total if abs(total) < 2**63 else str(total)
