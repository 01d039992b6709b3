"""Shows a federation to tools that know only schemas and tables, in which each name is one that a query can use.

A schema is `(source,)`, `(source, schema)`, or `()` for the names that need no qualifier.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass, replace

from plait import errors
from plait.algebra.tables import Column, ForeignKey, Path, Table, TableName, fold
from plait.cancellation import at_once
from plait.catalog.lookup import find_tables
from plait.catalog.source import Contents, Source
from plait.embedded import quote_name
from plait.engine.browsing import schema_of
from plait.engine.listings import reachable, schemas_of
from plait.sql.statements import is_query
from plait.tools.context import ToolContext


@dataclass(frozen=True)
class Reference:
    columns: tuple[str, ...]
    schema: Path
    table: str
    referenced: tuple[str, ...]


@dataclass(frozen=True)
class Described:
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()


@dataclass(frozen=True)
class Names:
    tables: list[str]
    views: list[str]


class Reflection:
    """Each answer says how the sources are now, whatever the connection remembers."""

    def __init__(self, context: ToolContext) -> None:
        self._runner, self._cancellation, self._warn = context
        self._catalog = context.runner.catalog

    def schemas(self) -> list[Path]:
        """The sources, and those of their schemas that hold a table which the source's name alone does not find."""
        inner = {
            schema_of(table, contents)
            for contents in reachable(self._catalog, self._cancellation, self._warn).values()
            for table in contents.all_tables()
        }
        return sorted(inner | {(source.name,) for source in self._catalog.sources})

    def has_schema(self, schema: Path) -> bool:
        if (source := self._catalog.attached(schema[0])) is None:
            return False
        if len(schema) == 1:
            return True
        return fold(schema[1]) in map(
            fold, schemas_of(source.contents(self._cancellation, anew=True, naming=schema[1:]))
        )

    def names(self, schema: Path) -> Names:
        """Fragmented tables count as tables. Temporary ones do too, since tools look for a table only there."""
        listed = self._in_source(schema) if schema else self._unqualified()
        views = self._are_views(list(listed.values()))
        is_view = {name: views[table] for name, table in listed.items() if table in views}
        if not schema:
            is_view |= {name: self._catalog.view(name) is not None for name in self._catalog.own_names}
        return Names(*(sorted(name for name in is_view if is_view[name] is kind) for kind in (False, True)))

    def temporary_names(self) -> list[str]:
        return sorted(table.name.name for table in list(self._catalog.temporary_tables.values()))

    def view_query(self, path: Path) -> str | None:
        """The query of one of the federation's own views. That of a source's view is not known."""
        return self._catalog.view(path[0]) if len(path) == 1 else None

    def has_table(self, path: Path) -> bool:
        if self._is_own(path):
            return True
        # pandas asks this of every query's text, which must not contact sources that the query does not name.
        return not is_query(path[-1]) and self._current(path) is not None

    def table(self, path: Path) -> Described | None:
        if self._is_own(path):
            columns = self._runner.columns(f"FROM {'.'.join(map(quote_name, path))}", self._cancellation, self._warn)
            if columns is None:
                raise errors.NotSupportedError(f'The columns of "{path[-1]}" come from the data of a PIVOT.')
            return Described(tuple(Column(*each) for each in columns))
        if (table := self._current(path)) is None:
            return None
        references = (self._reference(key, table.name, path[:-1]) for key in table.foreign_keys)
        columns_ = (replace(it, nullable=False) if it.name in table.primary_key else it for it in table.columns)
        return Described(tuple(columns_), table.primary_key, tuple(filter(None, references)))

    def _is_own(self, path: Path) -> bool:
        return self._catalog.own(path) is not None or self.view_query(path) is not None

    def _in_source(self, schema: Path) -> dict[str, TableName]:
        if (source := self._catalog.attached(schema[0])) is None:
            return {}
        contents = source.contents(self._cancellation, anew=True, naming=schema[1:])
        return {table.name: table for table in contents.all_tables() if _is_in(table, schema, contents)}

    def _unqualified(self) -> dict[str, TableName]:
        listed = reachable(self._catalog, self._cancellation, self._warn).values()
        return {name: it for contents in listed for it in _defaults(contents) if (name := self._plain_name(it))}

    def _plain_name(self, table: TableName) -> str | None:
        """A table whose own name is ambiguous or hidden goes by `source_table`."""
        usable = (it for it in _spellings(table) if self._sources_of[fold(it)] == {table.source})
        return next((name for name in usable if not self._is_own((name,))), None)

    @functools.cached_property
    def _sources_of(self) -> defaultdict[str, set[str]]:
        """Where each plain name finds a table. It is first used once the sources have been listed."""
        found = defaultdict(set)
        for table in (it for source in self._catalog.sources if source.listed for it in _defaults(source.listed)):
            for name in _spellings(table):
                found[fold(name)].add(table.source)
        return found

    def _is_missing(self, path: Path) -> bool:
        """Whether the name surely finds no table, as opposed to being ambiguous or in a source that is down."""
        if len(path) == 1:
            return all(source.is_listed for source in self._catalog.sources) and not self._sources_of[fold(path[0])]
        if (source := self._catalog.attached(path[0])) is None or (contents := source.reached) is None:
            return source is None
        return not any(_is_in(table, path[:-1], contents) for table in contents.tables.get(fold(path[-1]), ()))

    def _are_views(self, tables: list[TableName]) -> dict[TableName, bool]:
        """Whether each table is a view. Those that cannot be read, such as a view of a dropped table, are left out."""

        def in_source(source: Source) -> dict[TableName, Table]:
            names = [table for table in tables if table.source == source.name and table.schema]
            return source.tables(names, self._cancellation)

        described = {name: it for found in at_once(in_source, self._catalog.sources) for name, it in found.items()}
        # A table without a schema is a file. It is never a view, and describing it would mean reading it.
        return {it: False for it in tables if not it.schema} | {name: it.is_view for name, it in described.items()}

    def _current(self, path: Path) -> Table | None:
        catalog = self._catalog.for_one_query()
        try:
            table = find_tables(catalog, [path], self._cancellation)[path]
            if any(source.has_changed(each, self._cancellation) for source, each in catalog.remembered.items()):
                return find_tables(catalog, [path], self._cancellation)[path]
            return table
        except errors.ProgrammingError:
            if not self._is_missing(path):
                raise
            return None

    def _reference(self, key: ForeignKey, owner: TableName, schema: Path) -> Reference | None:
        """Qualifies the target as the caller qualified `owner`, if it can, so that each table has one name."""
        target = key.table
        contents = self._catalog.source(owner.source).contents(self._cancellation, naming=[target.shown_schema])
        if target not in contents.tables.get(fold(target.name), ()):
            return None  # The account may not read it.
        if not schema and _is_in(target, (owner.source,), contents) and (name := self._plain_name(target)):
            return Reference(key.columns, (), name, key.referenced)
        is_beside = schema and _is_in(target, schema, contents)
        return Reference(key.columns, schema if is_beside else schema_of(target, contents), target.name, key.referenced)


def _defaults(contents: Contents) -> list[TableName]:
    return [table for name in contents.tables for table in contents.by_default(name)]


def _spellings(table: TableName) -> tuple[str, str]:
    return table.name, f"{table.source}_{table.name}"


def _is_in(table: TableName, schema: Path, contents: Contents) -> bool:
    if len(schema) == 1:
        return table in contents.by_default(table.name)
    return fold(table.shown_schema) == fold(schema[1])
