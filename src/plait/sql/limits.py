"""Refuses a query that is far larger than any in real use, before time is spent on it. DuckDB bounds its nesting."""

from plait import errors

MOST_CHARACTERS = 10_000_000
MOST_JOINED = 200
"""DuckDB takes seconds to order a join of so many tables, and minutes not long after."""
MOST_STEPS = 250
"""The longest path that an OPM or a conceptual query may follow."""


def check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise errors.ProgrammingError(
            f"The query has more than {MOST_CHARACTERS:,} characters. Put its values in a file or a registered table."
        )


def check_length_of_views(characters: int) -> None:
    """`characters` counts the text of a view once for each time that the query uses it."""
    if characters > MOST_CHARACTERS:
        raise errors.ProgrammingError(f"The views in the query have more than {MOST_CHARACTERS:,} characters in all.")


def check_steps(count: int) -> None:
    if count > MOST_STEPS:
        raise errors.ProgrammingError(f"A path has more than {MOST_STEPS} steps.")


def check_joined(count: int) -> None:
    if count > MOST_JOINED:
        raise errors.ProgrammingError(f"A FROM clause joins more than {MOST_JOINED} tables.")
