"""Finds where a rule of `[resolve]` does not fit the tables that hold its attribute."""

import functools
import re
from collections.abc import Iterator

from plait import embedded
from plait.algebra import types
from plait.algebra.tables import fold
from plait.frontends.concepts.declarations import Rule
from plait.frontends.concepts.graph import Population
from plait.frontends.concepts.holdings import Holding, KeySpace
from plait.sql.binder import Typed, result_type
from plait.wording import counted


def rule_faults(rule: Rule, population: Population, attribute: str) -> Iterator[str]:
    chosen: dict[tuple[KeySpace, frozenset[tuple[str, str]]], str] = {}
    for holding in population.holdings:
        if rule.aggregate is not None and attribute in holding.fields:
            type_ = holding.type_of(attribute)
            if result_type(f"{rule.aggregate}({{}})", (Typed(type_),)) is None:
                where = f"{type_} in {holding.site}"
                yield f'[resolve] cannot take the {rule.aggregate} of "{rule.name}", which is {where}.'
        for override in (each for each in rule.overrides if fold(each.source) == fold(holding.site.source)):
            start = f'[resolve] overrides "{rule.name}" for the key {", ".join(override.key)}'
            if complaint := _misfit(override.key, holding):
                yield f"{start}, but the key of {holding.site} {complaint}."
                continue
            # Each source lists the parts of a key in its own order.
            parts = frozenset(zip(holding.key, override.key, strict=True))
            other = chosen.setdefault((holding.space, parts), holding.site.source)
            if other != holding.site.source:
                yield f"{start} with both {other} and {holding.site.source}. Remove one."


def _misfit(key: tuple[str, ...], holding: Holding) -> str | None:
    if len(key) != len(holding.key):
        return f"has {counted(len(holding.key), 'column')}"
    found = [holding.type_of(name) for name in holding.key]
    return None if all(map(_is_value, key, found)) else f"is {', '.join(found)}"


@functools.lru_cache(maxsize=65536)
def _is_value(text: str, type_: str) -> bool:
    # DuckDB would round a fraction to another object's key.
    if types.is_integer(type_):
        least, greatest = types.limits(type_)
        return bool(re.fullmatch(r"[+-]?[0-9]{1,39}", text)) and least <= int(text) <= greatest
    if type_ == types.VARCHAR:
        return True
    with embedded.scratch() as cursor:
        return bool(cursor.execute(f"SELECT TRY_CAST(? AS {type_}) IS NOT NULL", [text]).fetchall()[0][0])
