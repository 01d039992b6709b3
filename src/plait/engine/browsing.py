"""Lists what a connection may see, for `information_schema`, the server's catalog and agents.

A schema is named `source` for the tables that `source.table` finds, and `source.schema` for the others.
"""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import Column, Path, Table, TableName, fold, folded
from plait.cancellation import Cancellation, at_once
from plait.catalog.catalog import Catalog
from plait.catalog.concepts import with_descriptions
from plait.catalog.connection_state import schema_path
from plait.catalog.entries import name_parts
from plait.catalog.lookup import find_tables
from plait.catalog.source import Contents, Source
from plait.sources.session import Warn
from plait.sql.binder import Columns

DATABASE = "plait"
_FEW_TABLES, _TRUSTED_SECONDS = 200, 30
"""Describing more tables takes long, and tools ask often. So their columns are checked only once in this time."""
Names = Collection[str] | None
"""The only names that are wanted. None means all."""


@dataclass(frozen=True)
class Reference:
    columns: tuple[str, ...]
    schema: str
    table: str
    referenced: tuple[str, ...]


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    is_view: bool = False
    is_temporary: bool = False
    columns: tuple[Column, ...] = ()
    primary_key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    comment: str = ""
    definition: str | None = None
    """A view's query, unless it is unknown or would name hidden tables."""
    rows: float | None = None

    @property
    def primary_key_name(self) -> str:
        return f"{self.name}_pkey"

    @property
    def reference_names(self) -> list[str]:
        names = [f"{self.name}_{'_'.join(each.columns)}_fkey" for each in self.references]
        return [f"{name}{names[:place].count(name) or ''}" for place, name in enumerate(names)]


def schema_of(table: TableName, contents: Contents) -> Path:
    return (table.source,) if table in contents.by_default(table.name) else (table.source, table.schema)


class Browser:
    """Tells how the sources are now, and asks each only once. A source that is down gives a warning and no tables."""

    def __init__(
        self,
        catalog: Catalog,
        cancellation: Cancellation,
        warn: Warn,
        describe: Callable[[Path], tuple[Columns | None, bool]] | None,
    ) -> None:
        """`describe` gives the columns of a view, and whether it reads hidden tables. Without it, nothing is listed."""
        self._catalog, self._cancellation, self._warn, self._describe = catalog, cancellation, warn, describe
        self.own_schema, self.temporary_schema = catalog.own_schema, catalog.temporary_schema
        self._listed: dict[Source, Contents | None] = {}
        self._checked: set[TableName] = set()

    def schemas(self, only: Names = None) -> list[str]:
        sources = self._sources(only)
        listed = at_once(lambda source: self._tables_of(source, only), sources)
        names = {*(it.name for it in sources), *(schema for tables in listed for schema in tables.values())}
        names |= {self.own_schema, *(schema for schema, _ in self._own_names())}
        return sorted(name for name in names if self._describe and _is_among(name, only))

    def schemas_beside(self, schemas: Collection[str]) -> set[str]:
        """These schemas, and the others of their sources."""
        return {*schemas, *(it for source in self._sources(schemas) for it in self._tables_of(source, None).values())}

    def relations(self, only: Names = None, names: Names = None, *, columns: bool = True) -> list[Relation]:
        """The relations of some schemas, by schema and name. Without `columns` no file is read."""
        found = at_once(lambda source: list(self._in_source(source, only, names, columns)), self._sources(only))
        own = [it for it in self._own_names() if self._describe and _is_among(it[0], only) and _is_among(it[1], names)]
        relations = [*(each for some in found for each in some), *(self._own(*each, columns) for each in own)]
        self._cancellation.check()
        return sorted(relations, key=lambda each: (each.schema, each.name))

    def relation(self, written: str) -> Relation:
        """The one that a name means in a query."""
        if not (path := name_parts(written.strip())):
            raise errors.ProgrammingError('Name a table, as in shop.orders or shop."order items".')
        catalog = self._catalog
        own = [it for it in self._own_names() if folded(path) in (folded(it), folded(it[1:]))]
        if own:
            return self._own(*own[-1], wants_columns=True)
        name = find_tables(catalog, [path], self._cancellation)[path].name
        schema = ".".join(schema_of(name, catalog.source(name.source).contents(self._cancellation, naming=path[1:-1])))
        for relation in self.relations([schema], [name.name]):
            return relation
        raise errors.OperationalError(f'"{written}" cannot be described now.')

    def _sources(self, only: Names) -> list[Source]:
        wanted = None if only is None else {schema_path(schema)[0] for schema in only}
        return [source for source in self._catalog.sources if self._describe and _is_among(source.name, wanted)]

    def _contents(self, source: Source, naming: Collection[str]) -> Contents | None:
        if source in self._listed and self._listed[source] is None:
            return None
        try:
            self._listed[source] = source.contents(self._cancellation, anew=source not in self._listed, naming=naming)
        except errors.Error as error:
            self._cancellation.check()
            self._listed[source] = None
            self._warn(f"{self._catalog.redacted(error)} Its tables are not listed.")
        return self._listed[source]

    def _tables_of(self, source: Source, only: Names) -> dict[TableName, str]:
        """Each table with the name of its schema."""
        inner = [path[1] for path in map(schema_path, only or ()) if path[1:] and path[0] == source.name]
        if (contents := self._contents(source, inner)) is None:
            return {}
        return {table: ".".join(schema_of(table, contents)) for table in contents.all_tables()}

    def _in_source(self, source: Source, only: Names, names: Names, columns: bool) -> Iterator[Relation]:
        schemas = self._tables_of(source, only)
        wanted = [
            table for table, schema in schemas.items() if _is_among(schema, only) and _is_among(table.name, names)
        ]
        # A table without a schema is a file. It is never a view, and describing it would mean reading it.
        tables = self._described(source, [table for table in wanted if columns or table.schema])
        tables |= {name: Table(name, ()) for name in wanted if not columns and not name.schema}
        contents = self._listed[source]
        for name, table in with_descriptions(source, contents, tables).items() if contents else ():
            keys = (key for key in table.foreign_keys if key.table in schemas)
            references = tuple(Reference(it.columns, schemas[it.table], it.table.name, it.referenced) for it in keys)
            yield Relation(
                schemas[name],
                name.name,
                is_view=table.is_view,
                columns=table.columns,
                primary_key=table.primary_key,
                references=references,
                comment=table.comment,
                definition=table.definition or None,
                rows=table.rows,
            )

    def _described(self, source: Source, names: list[TableName]) -> dict[TableName, Table]:
        """Leaves out the tables that cannot be read. Sampled tables are not sampled again."""
        try:
            known = source.known([name for name in names if name not in self._checked])
            self._checked.update(names)
            declared = [table for table in known if not table.files and not table.is_open]
            if (len(names) <= _FEW_TABLES or self._is_due(source.name)) and declared:
                source.has_changed(declared, self._cancellation)
            return source.tables(names, self._cancellation)
        except errors.Error as error:
            self._cancellation.check()
            if len(names) > 1 and not isinstance(error, errors.Outage):
                return {name: table for each in names for name, table in self._described(source, [each]).items()}
            self._warn(f"{self._catalog.redacted(error)} {'Its tables are' if names[1:] else 'It is'} not listed.")
            return {}

    def _is_due(self, name: str) -> bool:
        source, now = self._catalog.unrestricted().source(name), time.monotonic()
        if is_due := now - source.checked_at > _TRUSTED_SECONDS:
            source.checked_at = now
        return is_due

    def _own_names(self) -> list[tuple[str, str]]:
        catalog = self._catalog
        return [
            *((self.own_schema, name) for name in (*catalog.views, *(it.name for it in catalog.fragmented.values()))),
            *((self.temporary_schema, name) for name in catalog.temporary_names),
        ]

    def _own(self, schema: str, name: str, wants_columns: bool) -> Relation:
        assert self._describe is not None
        is_temporary = schema == self.temporary_schema
        view = self._catalog.temporary_views.get(fold(name)) if is_temporary else None
        query = (view.query if view else None) if is_temporary else self._catalog.views.get(name)
        columns, may_hide = None, self._catalog.grants is not None and not is_temporary
        if wants_columns or (may_hide and query):
            try:
                columns, reads_hidden = self._describe((schema, name))
                may_hide &= reads_hidden
            except errors.Error as error:
                self._cancellation.check()
                self._warn(f'The columns of "{name}" are not listed: {error}')
        shown = tuple(Column(*each) for each in columns or ())
        return Relation(schema, name, query is not None, is_temporary, shown, definition=None if may_hide else query)


def _is_among(name: str, names: Names) -> bool:
    return names is None or name in names
