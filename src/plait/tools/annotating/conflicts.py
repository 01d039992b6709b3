"""Finds the objects on which sources disagree, and words the rule that would choose another source."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from plait.algebra import types
from plait.algebra.tables import fold
from plait.embedded import quote_name, quote_text
from plait.engine.items import Header
from plait.frontends.concepts.columns import Attribute, IdentityColumns, Wanted, identity_columns
from plait.frontends.concepts.declarations import Override, Rule
from plait.frontends.concepts.graph import Graph, Population
from plait.frontends.concepts.objects import relation
from plait.sql.binder import as_text
from plait.tools.annotating import toml_text
from plait.tools.context import ToolContext
from plait.tools.diff import buckets
from plait.tools.diff.comparison import Operand, compare
from plait.tools.diff.request import DiffReport, Request
from plait.tools.diff.rows import FOUND

_BATCH_ROWS = 1000
_MOST_SUSPECTS = 5000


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


def comparisons(graph: Graph, concept: str, context: ToolContext | None = None) -> list[Comparison]:
    """With a `context`, checksums may first narrow each query down to a few objects."""
    graph.require(concept)
    merged = (each for each in graph.populations.get(concept, ()) if each.is_merged)
    return [found for each in merged if (found := _comparison(graph, concept, each, context))]


def _comparison(graph: Graph, concept: str, population: Population, context: ToolContext | None) -> Comparison | None:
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
    if context and (suspects := _suspects(population, shared, context)) is not None:
        if not suspects:
            return None
        has_key = f"{identity[0]} IN ({', '.join(suspects)})"
    sql = (
        f"SELECT {', '.join(items)} FROM {relation(graph, [population], wanted, is_referred=True).sql} "
        f"WHERE ({' OR '.join(disputed.values())}) AND ({has_key}) "
        f"ORDER BY {', '.join(identity)}"
    )
    places: dict[str, list[int]] = {}
    for holding in population.holdings:
        places.setdefault(holding.site.source, [*map(keys.index, holding.key)])
    return Comparison(sql, places, {graph.spelling(concept, name): graph.rule(concept, name) for name in shared})


def _suspects(population: Population, shared: Sequence[str], context: ToolContext) -> list[str] | None:
    """Literals for the first key column of the objects in which two large tables differ. None if any might."""
    holdings = population.holdings
    if len(holdings) != 2 or population.pairings or any(it.is_repeated or it.site.table is None for it in holdings):
        return None
    key, sizes = sorted(holdings[0].key), [each.site.table.rows or 0 for each in holdings if each.site.table]
    if not key or key != sorted(holdings[1].key) or min(sizes) <= buckets.FEW_ROWS:
        return None
    names = [*key, *shared]
    referring = {name for each in holdings for it in each.references.values() if it.via for name in it.fields}
    for name in names:
        left, right = (each.type_of(name) for each in holdings)
        if name in referring or not (left == right or types.are_comparable(left, right)):
            return None
    if not types.is_key(type_ := holdings[0].type_of(key[0])):
        return None
    operands = []
    for each in holdings:
        items = (f"{each.site.read(each.fields[name])[0]} AS c{place}" for place, name in enumerate(names))
        operands.append(Operand(str(each.site), f"(SELECT {', '.join(items)} FROM {each.site.sql})"))
    request = Request("", "", key=tuple(f"c{place}" for place in range(len(key))))
    changed = f"SELECT DISTINCT {as_text('c0', type_)} FROM {FOUND} WHERE change = 'changed' LIMIT {_MOST_SUSPECTS}"
    header, *batches = compare(request, operands, lambda _: changed, context)
    assert isinstance(header, Header) and isinstance(header.report, DiffReport)
    (summary,) = header.report.summaries
    if summary.changed >= _MOST_SUSPECTS or any(summary.repeated_keys) or any(summary.null_keys):
        return None
    texts = (text for each in batches if isinstance(each, pa.RecordBatch) for text in each[0].to_pylist())
    return [f"CAST({quote_text(text)} AS {type_})" for text in texts]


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
