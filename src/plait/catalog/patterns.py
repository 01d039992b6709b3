"""Expands the key `each`, by which one entry of the federation file declares many sources."""

import itertools
import math
import re
from collections.abc import Callable, Mapping

from plait import errors
from plait.catalog import entries

MOST_SOURCES = 10_000
Values = Mapping[str, object]
"""A value for each variable."""

_VARIABLE = re.compile(r"(?<!\$)\{([A-Za-z_][A-Za-z0-9_]*)\}")


def combinations(name: str, each: object) -> list[Values]:
    place = f'"each" in source "{name}"'
    lists = {}
    for variable, values in entries.table(each, place).items():
        if not isinstance(values, list | tuple | range) or not values:
            raise entries.wrong(f'"{variable}" of {place}', 'a list such as ["acme", "globex"]', values)
        if variable not in variables(name):
            raise errors.ProgrammingError(f'The name of source "{name}" must hold {{{variable}}}, as it has "each".')
        lists[variable] = values
    if math.prod(map(len, lists.values())) > MOST_SOURCES:
        raise errors.ProgrammingError(f'Source "{name}" stands for more than {MOST_SOURCES:,} sources.')
    for variable, values in lists.items():
        if odd := [value for value in values if type(value) not in (str, int)]:
            raise entries.wrong(f'each value for "{variable}" of {place}', "a text or a whole number", odd[0])
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def variables(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def filled(text: str, values: Values, escape: Callable[[str], str] = str) -> str:
    """Replaces each `{variable}` by its value. Braces around anything else stay as they are."""
    return _VARIABLE.sub(lambda found: escape(str(values[found[1]])) if found[1] in values else found[0], text)
