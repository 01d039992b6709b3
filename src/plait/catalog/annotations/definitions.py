"""Reads `[paths]` and `[metrics]`, which both the federation file and an annotation may have."""

import re
from collections.abc import Mapping

from plait import errors
from plait.catalog import entries
from plait.catalog.annotations import terms
from plait.frontends.concepts.declarations import DefaultPath, Metric
from plait.frontends.concepts.grammar import composed


def read_paths(section: object, file: str) -> tuple[DefaultPath, ...]:
    lines: list[tuple[str, object]] = []
    for key, value in entries.table(section, f"[paths] in {file}").items():
        # TOML reads an unquoted key such as `Payment.Country` as one within another.
        lines += [(f"{key}.{end}", it) for end, it in value.items()] if isinstance(value, Mapping) else [(key, value)]
    entries.distinct((key for key, _ in lines), f"lines of [paths] in {file} named")
    return tuple(_path(key, value, file) for key, value in lines)


def _path(key: str, value: object, file: str) -> DefaultPath:
    place = f'"{key}" of [paths] in {file}'
    if key.count(".") != 1:
        raise entries.mistake(place, 'must name two concepts, as in "Payment.Country" = "Customer.Address.Country".')
    start, end = (terms.concept(each, f"each half of {place}") for each in key.split("."))
    words = tuple(composed(word.strip()) for word in entries.text(value, place).split("."))
    if not all(words):
        raise entries.wrong(place, 'a path, such as "Customer.Address.Country"', value)
    return DefaultPath(start, end, words, file)


def read_metrics(section: object, file: str) -> tuple[Metric, ...]:
    given = entries.table(section, f"[metrics] in {file}")
    entries.distinct(given, f"metrics in {file} named")
    return tuple(_metric(name, value, file) for name, value in given.items())


def _metric(name: str, value: object, file: str) -> Metric:
    place = f'"{name}" of [metrics] in {file}'
    if not re.fullmatch(r"[^.#\x00-\x1f]+", name):
        raise entries.mistake(place, 'needs a name without "." or "#".')
    given = value if isinstance(value, Mapping) else {"value": value}
    keys = entries.checked(given, place, {"value": entries.text, "description": entries.text})
    if "value" not in keys:
        raise errors.ProgrammingError(f'{place} has no "value". Add one, such as value = "sum(Payment.Amount)".')
    return Metric(composed(name), keys["value"], keys.get("description", ""), file)
