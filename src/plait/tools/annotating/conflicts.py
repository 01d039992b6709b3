"""Finds the objects on which sources disagree, and words the rule that would choose another source."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.frontends.concepts.columns import Attribute, IdentityColumns, Wanted, identity_columns
from plait.frontends.concepts.declarations import Override, Rule
from plait.frontends.concepts.graph import Graph, Population
from plait.frontends.concepts.objects import relation
from plait.tools.annotating import toml_text

_BATCH_ROWS = 1000


@dataclass(frozen=True)
class Conflict:
    key: str
    attribute: str
    versions: Mapping[str, str | None]
    winner: str | None
    line: str
    """The line for `[resolve]` that would choose another source. It replaces the attribute's present line."""


@dataclass(frozen=True)
class Comparison:
    """A query with a row for each disputed object of one population."""

    sql: str
    keys: Mapping[str, Sequence[int]]
    """For each source, the columns with the versions of its key."""
    rules: Mapping[str, Rule]
    """By attribute. Each has three columns after those of the keys: whether it is disputed, its versions, its value."""

    def conflicts(self, row: Sequence[Any]) -> Iterator[Conflict]:
        keys = {source: tuple(dict(row[place]).get(source) for place in places) for source, places in self.keys.items()}
        known = {source: tuple(map(str, key)) for source, key in keys.items() if None not in key}
        shown = [", ".join(key) for key in known.values()]
        key = shown[0] if len(set(shown)) == 1 else "; ".join(map(" ".join, zip(known, shown, strict=True)))
        rest = row[len(row) - 3 * len(self.rules) :]
        for place, (attribute, rule) in enumerate(self.rules.items()):
            is_disputed, found, winner = rest[3 * place : 3 * place + 3]
            if is_disputed:
                versions = dict(found)
                other = next(source for source, value in versions.items() if value not in (None, winner))
                yield Conflict(key, attribute, versions, winner, _line(attribute, rule, known, other))


def report(found: Sequence[Comparison], execute: Callable[[str], Any]) -> Iterator[pa.RecordBatch]:
    """A row of texts for each conflict. `execute` runs a query and returns its cursor."""
    sources = sorted({source for each in found for source in each.keys}, key=str.lower)
    names = ["key", "attribute", *sources, "winner", "to choose another, put under [resolve]"]
    for comparison in found:
        cursor = execute(comparison.sql)
        while rows := cursor.fetchmany(_BATCH_ROWS):
            lines = [
                (each.key, each.attribute, *map(each.versions.get, sources), each.winner, each.line)
                for row in rows
                for each in comparison.conflicts(row)
            ]
            yield pa.record_batch([pa.array(column, pa.string()) for column in zip(*lines, strict=True)], names=names)


def comparisons(graph: Graph, concept: str) -> list[Comparison]:
    graph.require(concept)
    found = (_comparison(graph, concept, each) for each in graph.populations.get(concept, ()) if each.is_merged)
    return list(filter(None, found))


def _comparison(graph: Graph, concept: str, population: Population) -> Comparison | None:
    keys = list(dict.fromkeys(name for each in population.holdings for name in each.key))
    shared = [name for name in graph.schema.concepts[concept] if name not in keys and _is_shared(population, name)]
    if not shared:
        return None
    versions = {name: Attribute(concept, name, "versions") for name in (*keys, *shared)}
    wanted: list[Wanted] = [
        IdentityColumns(population.width),
        *versions.values(),
        *(Attribute(concept, name) for name in shared),
    ]

    def texts(name: str) -> str:
        return f"CAST({quote_name(versions[name].name(graph))} AS MAP(VARCHAR, VARCHAR))"

    disputed = {
        name: f"len(list_distinct(map_values({quote_name(versions[name].name(graph))}))) > 1" for name in shared
    }
    items = [*map(texts, keys)]
    for name in shared:
        items += [disputed[name], texts(name), f"CAST({quote_name(graph.spelling(concept, name))} AS VARCHAR)"]
    identity = identity_columns(range(population.width))
    has_key = " OR ".join(f"{each} IS NOT NULL" for each in identity)
    sql = (
        f"SELECT {', '.join(items)} FROM {relation(graph, [population], wanted, is_referred=True).sql} "
        f"WHERE ({' OR '.join(disputed.values())}) AND ({has_key}) "
        f"ORDER BY {', '.join(identity)}"
    )
    places: dict[str, list[int]] = {}
    for holding in population.holdings:
        places.setdefault(holding.site.source, [*map(keys.index, holding.key)])
    return Comparison(sql, places, {graph.spelling(concept, name): graph.rule(concept, name) for name in shared})


def _is_shared(population: Population, attribute: str) -> bool:
    """Whether several sources hold comparable values. References into different scopes are not comparable."""
    holders = [each for each in population.holdings if attribute in each.fields]
    spaces = {it.space for each in holders for it in each.references.values() if attribute in it.fields}
    return len({each.site.source for each in holders}) > 1 and len(spaces) < 2


def _line(attribute: str, rule: Rule, keys: Mapping[str, tuple[str, ...]], source: str) -> str:
    ours = {(fold(name), key) for name, key in keys.items()}
    overrides = [each for each in rule.overrides if (fold(each.source), each.key) not in ours]
    parts = [f"prefer = {toml_text.array(map(toml_text.text, rule.prefer))}"] if rule.prefer else []
    parts += [f"latest = {toml_text.text(attribute.partition('.')[0] + '.' + rule.latest)}"] if rule.latest else []
    parts.append(f"overrides = {toml_text.array(map(_override, (*overrides, Override(keys[source], source))))}")
    return f"{toml_text.text(rule.name or attribute)} = {{ {', '.join(parts)} }}"


def _override(override: Override) -> str:
    values = (each if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", each) else toml_text.text(each) for each in override.key)
    return f"{{ key = {toml_text.array(values)}, source = {toml_text.text(override.source)} }}"
