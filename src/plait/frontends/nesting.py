"""What the types of nested documents and arrays are made of."""

import functools
from collections.abc import Mapping

from plait import embedded
from plait.algebra.tables import fold

Members = Mapping[str, tuple[str, str]]
"""Names with their types, by the folded name."""


def element_of(type_: str) -> str | None:
    """None for anything but a list or an array."""
    return type_.rpartition("[")[0] if type_.endswith("]") else None


def innermost(type_: str) -> str:
    while element := element_of(type_):
        type_ = element
    return type_


@functools.lru_cache(maxsize=1024)
def fields_of(type_: str) -> Members:
    """Empty for anything but a struct."""
    if not type_.startswith("STRUCT(") or element_of(type_):
        return {}
    with embedded.scratch() as cursor:
        return {fold(name): (name, str(inner)) for name, inner in cursor.sqltype(type_).children}
