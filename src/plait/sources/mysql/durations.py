"""TIME columns. One may hold a duration, below zero or of up to 838 hours, which DuckDB's TIME does not.

The server rounds a time to the precision of the column that it is compared with. So it computes with the text of a
time, which has all six places.
"""

from plait.sources.mysql import dates


def padded(time: str) -> str:
    return time.ljust(15, "0") if "." in time else f"{time}.000000"


def checked(column: str) -> str:
    """The text of a time of day. A duration fails the statement."""
    return f"IF({fails_check(column)} AND {dates.error_if(f'{column} IS NOT NULL')}, NULL, {_text(column)})"


def fails_check(column: str) -> str:
    return f"(CHAR_LENGTH({_text(column)}) > 15 OR {_text(column)} > '24:00:00.000000')"


def _text(column: str) -> str:
    return f"TIME_FORMAT({column}, '%H:%i:%s.%f')"
