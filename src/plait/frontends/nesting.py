"""Takes apart the types of structs and lists."""

import functools
from collections.abc import Mapping

from plait import embedded
from plait.algebra.tables import fold

Members = Mapping[str, tuple[str, str]]
"""Names with their types, by the folded name."""


def element_of(type_: str) -> str | None:
    """The type of the elements of a list or an array. None for any other type."""
    return type_.rpartition("[")[0] if type_.endswith("]") else None


def innermost(type_: str) -> str:
    while element := element_of(type_):
        type_ = element
    return type_


@functools.lru_cache(maxsize=1024)
def fields_of(type_: str) -> Members:
    """The fields of a struct. Empty for any other type."""
    if not type_.startswith("STRUCT(") or element_of(type_):
        return {}
    with embedded.scratch() as cursor:
        return {fold(name): (name, str(inner)) for name, inner in cursor.sqltype(type_).children}
