"""Keys for the values inside a column."""

from dataclasses import dataclass

from plait.algebra.queries import Ref

KEYS_WITHIN = "keys_within"
"""Among a dialect's operators, says that it knows `Within`. No other dialect is shown one."""


@dataclass(frozen=True)
class Within(Ref):
    """The values at `fields` in a column, through every list on the way and at the end.

    Only key filters have it. A condition on it holds if any of the values meets it. `column` is made up, to give them
    a name and a type.
    """

    outer: Ref
    fields: tuple[str, ...]
