"""The tables that OPM queries and links name, looked up as they are met."""

from collections.abc import Collection

from plait import errors
from plait.algebra.tables import Table, TableName, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import find_tables
from plait.catalog.source import Contents
from plait.unify.links import Path


class Classes:
    """For one query."""

    def __init__(self, catalog: Catalog, cancellation: Cancellation) -> None:
        self._catalog, self._cancellation = catalog, cancellation
        self._found: dict[Path, Table] = {}

    def find(self, paths: Collection[Path]) -> dict[Path, Table]:
        self._cancellation.check()
        if missing := [path for path in paths if path not in self._found]:
            if view := next((path[0] for path in missing if len(path) == 1 and self._catalog.view(path[0])), None):
                raise errors.ProgrammingError(f'"{view}" is a view of the federation. A class is a table of a source.')
            self._found |= find_tables(self._catalog, missing, self._cancellation)
        return {path: self._found[path] for path in paths}

    def holds(self, path: Path) -> bool:
        source, *schema, name = path
        contents = self._contents(source)
        if not schema:
            return bool(contents.by_default(name))
        return any(
            [fold(each.schema or "main")] == [*map(fold, schema)] for each in contents.tables.get(fold(name), ())
        )

    def path(self, table: TableName) -> Path:
        is_default = table in self._contents(table.source).by_default(table.name)
        return (table.source, table.name) if is_default else (table.source, table.schema, table.name)

    def _contents(self, source: str) -> Contents:
        return self._catalog.source(source).contents(self._cancellation)
