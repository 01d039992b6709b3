"""Decides what each table name of a statement means, and with whose rights it is read.

A query and its temporary views see the connection's catalog. A view of the federation sees all tables, and nothing of
the connection's that could change its meaning.
"""

import copy
import functools
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable

from plait import errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.connection_state import schema_path
from plait.engine.attempt import Attempt
from plait.engine.barriers import behind_barrier, hides_rows
from plait.engine.bound import Bound
from plait.engine.browsing import DATABASE
from plait.engine.native import is_native, name_calls
from plait.engine.temporary import with_enums
from plait.engine.translating import read_as_sql
from plait.fragments.tables import FRAGMENTED
from plait.sql import functions, limits
from plait.sql.binder import Binder
from plait.sql.labels import label_expressions
from plait.sql.names import Names, TableRef, find_names
from plait.sql.nodes import ColumnRef
from plait.sql.parameters import identifiers
from plait.sql.statements import Statement, read_statement


class Naming:
    def __init__(self, attempt: Attempt, binder: Binder, bind: Callable[[Statement, Catalog], Bound]) -> None:
        """`bind` binds a view alone."""
        self._catalog, self._cancellation, self._warn = attempt.catalog, attempt.cancellation, attempt.warn
        self._bind, self._binder = bind, binder
        self._catalogs: dict[int, Catalog] = {}
        """By the identity of each view's statement."""
        self._pinned: dict[str, tuple[Path, Catalog]] = {}
        self._characters = 0
        self.stored: dict[Path, Table] = {}
        """The temporary tables with enums. Each counts as a view over the table that stores them as text."""

    def names(self, statement: Statement) -> Names:
        if not self._pinned:
            self._check(statement)
        names = find_names(statement, self._resolve)
        # A view becomes a CTE, which has no schema to qualify its columns.
        qualifiers = {folded(each.written) for each in names.views if each.written[1:] and not each.aliased}
        for node in (each.node for each in names.columns if qualifiers):
            if isinstance(node, ColumnRef) and (found := next(filter(qualifiers.__contains__, _starts(node)), None)):
                del node.names[: len(found) - 1]
        return names

    def catalog_of(self, reference: TableRef) -> Catalog:
        if pinned := self._pinned.get(reference.written[0]):
            return pinned[1]
        return self._catalogs.get(id(reference.text), self._catalog)

    def by_catalog(self, names: Names) -> Iterable[tuple[Catalog, list[TableRef]]]:
        groups = defaultdict(list)
        for reference in names.tables:
            groups[self.catalog_of(reference)].append(reference)
        return groups.items()

    def pin(self, names: Names) -> None:
        """Renames the tables of views, so that they keep their meaning when the tree is printed and read again."""
        for each in names.tables:
            if (catalog := self.catalog_of(each)) is not self._catalog:
                self._pinned[mark := uuid.uuid4().hex] = each.path, catalog
                each.node.path = [mark, each.path[-1]]

    @functools.cached_property
    def _inside_views(self) -> Catalog:
        return self._catalog.inside_views()

    def _check(self, statement: Statement) -> None:
        if self._catalog.is_guarded and not self._catalog.is_inside_view:
            functions.refuse_introspection(statement.tree)

    def _resolve(self, written: Path, text: Statement) -> tuple[Path, Statement | None]:
        if pinned := self._pinned.get(written[0]):
            return pinned[0], None
        catalog = self._catalogs.get(id(text), self._catalog)
        path = _full_path(written, catalog, self._cancellation)
        inner = ("plait stored", *path[-1:])
        if isinstance(table := catalog.own(path), Table) and (query := with_enums(table, inner)):
            self.stored[inner] = table
            return path, read_statement(query)
        if temporary := catalog.temporary_view(path):
            inside = catalog.searching(temporary.search_path)
            self._check(view := self._read(temporary.name, temporary.query, inside))
        elif (query := catalog.own_view(path)) is not None:
            inside = self._inside_views
            view = self._read(path[-1], query, inside) if catalog.grants is None else self._guarded(path[-1], query)
        else:
            return path, None
        self._catalogs[id(view)] = inside
        name_calls(view, {}, inside, self._binder)
        return (catalog.temporary_schema if temporary else catalog.own_schema, path[-1]), view

    def _guarded(self, name: str, query: str) -> Statement:
        """A view of the federation, for a user with grants. It is bound alone first, to see what it reads."""
        hidden, inside = self._catalog.notes.hidden, self._inside_views
        hidden.append(name)
        try:
            bound = self._bind(self._read(name, query, inside), inside)
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f'The view "{name}" has a mistake.', error.source) from None
        has_native = any(is_native(each.path) for each in bound.names.tables)
        if not has_native and all(map(self._is_granted, bound.tables)):
            hidden.pop()
        elif has_native or hides_rows(bound.names):
            return behind_barrier(bound.statement.text, bound.names, bound.columns or ())
        return self._read(name, query, inside)

    def _is_granted(self, table: Table) -> bool:
        if table.name.source == FRAGMENTED:
            declared = self._catalog.fragmented.get(fold(table.name.name))
            return declared is not None and self._catalog.shows_fragments(declared)
        return (source := self._catalog.attached(table.name.source)) is not None and bool(source.known([table.name]))

    def _binds(self, catalog: Catalog, view: Statement) -> bool:
        try:
            self._bind(copy.deepcopy(view), catalog)
        except errors.ProgrammingError:
            return False
        return True

    def _read(self, name: str, query: str, catalog: Catalog) -> Statement:
        self._characters += len(query)
        limits.check_length_of_views(self._characters)
        try:
            view = read_as_sql(query, catalog, self._cancellation, self._warn, functools.partial(self._binds, catalog))
        except errors.Error as error:
            raise type(error)(f'In view "{name}": {error}', error.source) from None
        if view.explain or identifiers(view.tree):
            raise errors.ProgrammingError(f'View "{name}" must be a SELECT without parameters.')
        label_expressions(view.tree)
        return view


def _starts(column: ColumnRef) -> list[Path]:
    return [folded(column.names[:count]) for count in range(2, len(column.names))]


def _full_path(path: Path, catalog: Catalog, cancellation: Cancellation) -> Path:
    """Drops the database from `plait.shop.orders`, splits `"shop.sales".orders`, and applies the search path."""
    if len(path) > 2 and fold(path[0]) == DATABASE and catalog.attached(DATABASE) is None:
        path = path[1:]
    if len(path) == 2 and "." in path[0] and catalog.attached(schema_path(path[0])[0]):
        return (*schema_path(path[0]), path[1])
    if len(path) > 1 or not catalog.search_path or fold(path[0]) in map(fold, catalog.temporary_names):
        return path
    for schema in catalog.search_path:
        first, *inner = schema_path(schema)
        if (source := catalog.attached(first)) is None:
            if catalog.own((schema, *path)) or catalog.own_view((schema, *path)):
                return (schema, *path)
            continue
        contents = source.contents(cancellation, naming=inner)
        if contents.in_schema(inner[0], path[0]) if inner else contents.by_default(path[0]):
            return (first, *inner, *path)
    return path
