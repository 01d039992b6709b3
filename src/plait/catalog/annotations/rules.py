"""Reads `[resolve]`, `[[identity]]`, `[paths]` and `[metrics]` of the federation file."""

import datetime
from collections.abc import Mapping

from plait import errors
from plait.algebra.tables import fold
from plait.catalog import entries
from plait.catalog.annotations import terms
from plait.catalog.annotations.definitions import read_metrics, read_paths
from plait.frontends.concepts.declarations import AGGREGATES, Identity, Override, Rule, Rules


def read_rules(document: Mapping[str, object], file: str) -> Rules:
    resolve, identities = document.get("resolve", {}), document.get("identity", [])
    rules: dict[str, Rule] = {}
    for name, value in entries.dotted_tables(entries.table(resolve, f"[resolve] in {file}")):
        if fold(name) in rules:
            raise errors.ProgrammingError(f'[resolve] in {file} has two rules for "{name}". Join them in one line.')
        rules[fold(name)] = _rule(name, value, file)
    if not isinstance(identities, list):
        raise errors.ProgrammingError(f"[identity] in {file} must be written [[identity]], once for each table.")
    return Rules(
        rules,
        tuple(_identity(each, f"[[identity]] {n} in {file}") for n, each in enumerate(identities, 1)),
        paths=read_paths(document.get("paths", {}), file),
        metrics=read_metrics(document.get("metrics", {}), file),
    )


def _rule(name: str, value: object, file: str) -> Rule:
    concept, _ = terms.attribute(name, f"a key of [resolve] in {file}")
    place = f'"{name}" of [resolve] in {file}'
    keys = entries.checked(value, place, _RULE_KEYS)
    if "aggregate" in keys and len(keys) > 1:
        raise errors.ProgrammingError(f'{place} has "aggregate", which uses every source. Remove the other keys.')
    if "latest" in keys:
        owner, keys["latest"] = keys["latest"]
        if fold(owner) != fold(concept):
            raise errors.ProgrammingError(f'"latest" in {place} must be an attribute of {concept}, not of {owner}.')
    return Rule(name, **keys)


def _sources(value: object, place: str) -> tuple[str, ...]:
    return entries.texts(entries.listed(value), place, 'a list of sources, such as ["crm", "shop"]')


def _overrides(value: object, place: str) -> tuple[Override, ...]:
    example = 'a list such as [{ key = [25], source = "shop" }]'
    if not isinstance(value, list):
        raise entries.wrong(place, example, value)
    found = [entries.checked(it, place, {"key": _key, "source": entries.text}) for it in value]
    if any(len(each) < 2 for each in found):
        raise errors.ProgrammingError(f'Each of {place} needs a "key" and a "source": give {example}.')
    return tuple(Override(**each) for each in found)


def _key(value: object, place: str) -> tuple[str, ...]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(each, str | int | float | datetime.date | datetime.time) for each in values):
        raise entries.wrong(place, "a list of the key's values, such as [25]", value)
    return tuple(map(str, values))


def _identity(value: object, place: str) -> Identity:
    keys = entries.checked(value, place, _IDENTITY_KEYS)
    if missing := next((key for key in _IDENTITY_KEYS if key not in keys), None):
        raise errors.ProgrammingError(f'{place} has no "{missing}". It needs "concept", "through" and "keys".')
    return Identity(keys["concept"], tuple(keys["through"].split(".")), keys["keys"])


def _paired(value: object, place: str) -> dict[str, tuple[str, ...]]:
    given = entries.table(value, place)
    if len({*map(fold, given)}) < 2:
        raise errors.ProgrammingError(f'{place} must name two sources or more, as in {{ crm = ["a"], shop = ["b"] }}.')
    return {source: terms.columns(columns, f'"{source}" of {place}') for source, columns in given.items()}


_RULE_KEYS: dict[str, entries.Check] = {
    "prefer": _sources,
    "overrides": _overrides,
    "latest": terms.attribute,
    "aggregate": entries.one_of(*AGGREGATES),
}
_IDENTITY_KEYS: dict[str, entries.Check] = {"concept": terms.concept, "through": entries.text, "keys": _paired}
