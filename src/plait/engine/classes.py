"""The tables that OPM queries and links name, looked up as they are met."""

from collections.abc import Collection
from contextlib import closing

from plait import errors
from plait.algebra.tables import Path, Table, TableName, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.concepts import short_path
from plait.catalog.lookup import find_tables
from plait.engine.fragmented import declared_table
from plait.sql.binder import Binder


class Classes:
    """Answers the OPM translator's questions about tables, for one query."""

    def __init__(self, catalog: Catalog, cancellation: Cancellation) -> None:
        self._catalog, self._cancellation = catalog, cancellation
        self._found: dict[Path, Table] = {}

    def find(self, paths: Collection[Path]) -> dict[Path, Table]:
        self._cancellation.check()
        missing = [path for path in paths if path not in self._found]
        self._found |= {path: table for path in missing if (table := self._own(path))}
        if asked := [path for path in missing if path not in self._found]:
            self._found |= find_tables(self._catalog, asked, self._cancellation)
        return {path: self._found[path] for path in paths}

    def holds(self, path: Path) -> bool:
        source, *schema, name = path
        if self._catalog.attached(source) is None:
            return False
        contents = self._catalog.source(source).contents(self._cancellation, naming=schema)
        if not schema:
            return bool(contents.by_default(name))
        namesakes = contents.tables.get(fold(name), ())
        return any([fold(each.shown_schema)] == [*map(fold, schema)] for each in namesakes)

    def path(self, table: TableName) -> Path:
        if self._catalog.attached(table.source) is None:
            return (table.name,)
        return (table.source, *short_path(self._catalog.source(table.source).contents(self._cancellation), table))

    def _own(self, path: Path) -> Table | None:
        if len(path) == 1 and self._catalog.view(path[0]) is not None:
            raise errors.ProgrammingError(f'"{path[0]}" is a view of the federation, and a class must be a table.')
        table = self._catalog.own(path)
        if table is None or isinstance(table, Table):
            return table
        with closing(Binder(self._catalog.settings.timezone)) as binder:
            return declared_table(table, self._catalog, binder, self._cancellation)
