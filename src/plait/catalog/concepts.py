"""The global schema of a connection, and its join graph, kept until the sources or their tables change."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from plait import errors
from plait.algebra.queries import Ref, Select
from plait.algebra.tables import Path, Table, TableName, fold
from plait.cancellation import Cancellation, at_once
from plait.catalog.late_fields import find_fields
from plait.catalog.source import Contents, Source, best_spelled
from plait.frontends.concepts.declarations import Rules, TableEntry
from plait.frontends.concepts.schema import Schema

if TYPE_CHECKING:
    from plait.frontends.concepts.graph import Graph
    from plait.frontends.concepts.holdings import Described


class Concepts:
    """The schema and graphs of one set of sources. It needs no lock, as racing threads compute equal values."""

    def __init__(self, sources: Mapping[str, Source], rules: Rules) -> None:
        """`sources` is by folded name."""
        self._sources, self.rules = sources, rules
        self._described: dict[str, tuple[Contents, int, Described]] = {}
        """Each source's annotated tables, with its listing and its number of widenings when they were read."""
        self._graphs: dict[tuple[str, ...], tuple[list[Described], Graph]] = {}

    @cached_property
    def is_empty(self) -> bool:
        return all(source.annotation is None for source in self._sources.values())

    @cached_property
    def schema(self) -> Schema:
        return Schema(
            {it.name: it.annotation for it in self._sources.values() if it.annotation is not None}, self.rules
        )

    def graph(self, concepts: Collection[str] | None, cancellation: Cancellation) -> Graph:
        """Asks only the sources that may hold or connect the concepts. None asks every annotated source."""
        from plait.frontends.concepts.graph import Graph

        schema, links = self.schema, self.rules.links
        names = list(schema.annotations) if concepts is None else schema.related_sources(map(fold, concepts), links)
        known = {name: self._known(name) for name in names}
        unknown = [name for name in names if known[name] is None]
        fresh = dict(zip(unknown, at_once(lambda name: self._describe(name, cancellation), unknown), strict=True))
        cancellation.check()
        described = [known[name] or fresh[name] for name in names]
        basis, graph = self._graphs.get(tuple(names), ([], None))
        if graph is None or any(old is not new for old, new in zip(basis, described, strict=True)):
            graph = Graph(schema, self.rules, dict(zip(names, described, strict=True)), self._sources)
            self._graphs[tuple(names)] = described, graph
        return graph

    def _known(self, name: str) -> Described | None:
        contents, widenings, described = self._described.get(name, (None, 0, None))
        source = self._sources[fold(name)]
        return described if contents is source.listed and widenings == len(source.widenings) else None

    def _describe(self, name: str, cancellation: Cancellation) -> Described:
        from plait.frontends.concepts.holdings import Described

        source, entries = self._sources[fold(name)], self.schema.annotations[name].tables
        widenings = len(source.widenings)
        try:
            listed, annotated = source.contents(cancellation), [it.path for it in entries]
            dotted = (".".join(path) for path in annotated)
            contents = source.contents(cancellation, naming={it.partition(".")[0] for it in dotted if "." in it})
            wanted = {path: found for path in annotated if (found := _find(source, contents, path))}
            tables = source.tables(list(wanted.values()), cancellation)
            for entry in entries:
                if entry.path in wanted and (table := tables.get(wanted[entry.path])) and table.is_open:
                    _find_annotated_fields(source, table, entry, cancellation)
            # A table without an annotation matters only for its foreign keys, and files have none.
            if not any(table.files for table in tables.values()):
                schemas = {*contents.default_schemas, *(each.schema for each in tables)}
                tables = source.tables([each for each in contents.all_tables() if each.schema in schemas], cancellation)
        except errors.Widened as error:
            source.learn(error)
            return self._describe(name, cancellation)
        except errors.Error as error:
            return Described(error=error)
        paths = {each: short_path(contents, each) for each in tables}
        described = Described(
            {paths[each]: table for each, table in tables.items()},
            {path: paths[each] for path, each in wanted.items() if each in tables},
        )
        self._described[name] = listed, widenings, described
        return described


def _find_annotated_fields(source: Source, table: Table, entry: TableEntry, cancellation: Cancellation) -> None:
    """Raise `Widened` if the table has a field that its annotation names and its sample missed."""
    named = {*entry.key, *(term.column for term in entry.terms if term.value is None)}
    known = {fold(column.name) for column in table.columns}
    if missing := sorted(name for name in named if fold(name) not in known):
        find_fields(source, table, missing, (), cancellation)


def declared_counts(source: Source, queries: Iterable[Select]) -> dict[Select, float]:
    """Answers the planner's queries for row counts and distinct counts from the annotation, where it states them."""
    if source.annotation is None or (contents := source.reached) is None:
        return {}
    entries = {_find(source, contents, it.path): it for it in source.annotation.tables if it.rows or it.distinct}
    answers = {}
    for query in queries:
        if query.where or (entry := entries.get(query.scans()[0].table.name)) is None:
            continue
        count = entry.rows if query.group is None else None
        if query.group and isinstance(key := query.group[0], Ref):
            count = next((it for column, it in entry.distinct if fold(column) == fold(key.column.name)), None)
        if count is not None:
            answers[query] = count
    return answers


def with_descriptions(source: Source, contents: Contents, tables: Mapping[TableName, Table]) -> dict[TableName, Table]:
    """The tables with the annotation's descriptions in place of the source's comments."""
    described = dict(tables)
    for entry in source.annotation.tables if source.annotation else ():
        if (name := _find(source, contents, entry.path)) is not None and (table := tables.get(name)):
            texts = {fold(term.column): term.description for term in entry.terms if term.value is None}
            columns = tuple(replace(it, comment=texts.get(fold(it.name)) or it.comment) for it in table.columns)
            described[name] = replace(table, columns=columns, comment=entry.description or table.comment)
    return described


def short_path(contents: Contents, table: TableName) -> Path:
    return (table.name,) if table in contents.by_default(table.name) else (table.schema, table.name)


def _find(source: Source, contents: Contents, path: Path) -> TableName | None:
    """Finds an annotated table. A schema that the source lacks, such as an XSpec's PUBLIC, means the default one."""
    *schema, name = path
    if not schema and "." in name and not contents.by_default(name):
        *schema, name = name.split(".", 1)
    if schema and not source.allows(schema[0]):
        return None
    matches = contents.by_default(name)
    if schema and any(fold(each.schema) == fold(schema[0]) for each in contents.all_tables()):
        matches = [each for each in contents.tables.get(fold(name), ()) if fold(each.schema) == fold(schema[0])]
    matches = best_spelled(name, matches)
    return matches[0] if len(matches) == 1 else None
