"""The Python functions that the dialect's statements call, for the values that SQL alone would get wrong."""

import functools
import re
import sqlite3
from collections.abc import Callable

from plait.sources import like
from plait.sources.sqlite.values import Value


def register(connection: sqlite3.Connection, read: Callable[[Value, str, str], Value]) -> None:
    """`read` gives the normal form of a value, from the names of its table and its column."""
    functions: dict[str, Callable[..., Value]] = {
        "plait_read": read,
        "plait_sum": _joined_sum,
        "plait_double": float,
        "plait_length": len,
        "plait_substring": lambda text, start, length: text[start - 1 : start - 1 + length],
        "plait_like": lambda text, pattern: _matches(text, _pieces(pattern)),
    }
    for name, function in functions.items():
        connection.create_function(name, -1, function, deterministic=True)


def _joined_sum(high: int | None, low: int) -> Value:
    """A sum from those of the upper and lower 32 bits; as text if it outgrows SQLite's integers."""
    if high is None:
        return None
    total = (high << 32) + low
    return total if abs(total) < 2**63 else str(total)


@functools.lru_cache(maxsize=16)
def _pieces(pattern: str) -> list[re.Pattern[str]]:
    """What stands between the `%` of a LIKE pattern."""
    pieces = like.pieces(pattern, ".", re.escape)
    pieces[0] = r"\A" + pieces[0]
    pieces[-1] += r"\Z"
    return [re.compile(piece, re.DOTALL) for piece in pieces]


def _matches(text: str, pieces: list[re.Pattern[str]]) -> bool:
    """Takes the first match of each piece in turn. A single regular expression could backtrack for very long."""
    position = 0
    for piece in pieces:
        if (found := piece.search(text, position)) is None:
            return False
        position = found.end()
    return True
