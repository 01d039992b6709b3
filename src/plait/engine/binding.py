"""Finds the tables of a statement, and lets DuckDB check it against empty ones."""

import contextlib
import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import Path, Table
from plait.cancellation import Cancellation
from plait.catalog import local_files
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import find_tables
from plait.engine.fragmented import declared_table, in_subqueries
from plait.engine.open_tables import find_named_fields, mark_stars
from plait.engine.partial import dispensable, drop_outages, note_partial_tables
from plait.engine.temporary import with_enums
from plait.engine.translating import read_as_sql
from plait.sources.session import Warn
from plait.sql import limits, syntax
from plait.sql.binder import Binder, Columns
from plait.sql.labels import label_expressions
from plait.sql.names import Names, find_names, rename
from plait.sql.nodes import Node
from plait.sql.original_text import original_text
from plait.sql.parameters import Parameters, abridged, identifiers, inlined, used_in
from plait.sql.qualifiers import Requalified, requalify
from plait.sql.statements import Statement, read_statement


@dataclass(frozen=True)
class Bound:
    statement: Statement
    names: Names
    requalified: list[Requalified]
    parameters: Parameters
    columns: Columns | None = None
    """The result's columns. None if they depend on the data, as those of a PIVOT may."""
    opaque: str = ""
    """Why the statement cannot be rewritten, and must run as it was written. Empty if it can be."""

    @property
    def tables(self) -> list[Table]:
        return [each.table for each in self.names.tables if each.table is not None]

    def text(self, name_of: Callable[[Table], str]) -> str:
        """The query's SQL with each table renamed. The renaming stays in the tree."""
        if self.opaque:
            return original_text(self.statement, self.names, self.requalified, name_of)
        return syntax.show(self.renamed(name_of))

    def renamed(self, name_of: Callable[[Table], str]) -> Node:
        for each in self.names.tables:
            assert each.table is not None
            rename(each.node, name_of(each.table))
        return self.statement.tree

    def tables_by_name(self) -> Mapping[str, Table]:
        """Gives each table a name of its own in the tree."""
        names = {table: f"plait table {place}" for place, table in enumerate(dict.fromkeys(self.tables))}
        self.renamed(names.__getitem__)
        return {name: table for table, name in names.items()}


class Binders:
    """A pool of binders. Each keeps the empty tables that it has made, for later queries."""

    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self._lock = threading.Lock()
        self._idle: list[Binder] = []

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Binder]:
        with self._lock:
            binder = self._idle.pop() if self._idle else Binder(self._timezone)
        try:
            yield binder
        finally:
            self._idle.append(binder)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()


def bind(
    statement: Statement,
    parameters: Parameters,
    catalog: Catalog,
    binder: Binder,
    cancellation: Cancellation,
    warn: Warn,
) -> Bound:
    """Expands views and ties each table name to its table, in the statement's own tree."""
    stored: dict[Path, Table] = {}
    characters = 0

    def view_of(path: Path) -> Statement | None:
        """The view of this name. A temporary table with enums counts as one, since it stores them as text."""
        nonlocal characters
        inner = ("plait stored", *path[-1:])
        if isinstance(table := catalog.own(path), Table) and (text := with_enums(table, inner)):
            stored[inner] = table
            return read_statement(text)
        if len(path) > 1 or (text := catalog.view(path[0])) is None:
            return None
        limits.check_length_of_views(characters := characters + len(text))
        return _view(path[0], text, catalog, cancellation, warn)

    label_expressions(statement.tree)
    names = find_names(statement, view_of)
    if drop_outages(statement, names, catalog, cancellation):
        rest = read_statement(inlined(syntax.show(statement.tree), parameters)[0])
        try:
            return bind(rest, parameters, catalog, binder, cancellation, warn)
        except errors.ProgrammingError as error:
            outage = catalog.outages.first_missing()
            assert outage is not None
            raise type(outage)(f"{outage} The rest of the query fails without it: {error}", outage.source) from None
    paths = dict.fromkeys(each.path for each in names.tables if each.path not in stored)
    tables = _tables(paths, catalog, binder, cancellation) | stored
    for each in names.tables:
        each.table = tables[each.path]
        is_file = (file := ".".join(each.path)) in catalog.local_files.sources
        each.node.alias = each.node.alias or (local_files.alias(file) if is_file else each.path[-1])
    if catalog.outages.allows_partial:
        from plait.engine.partial_concepts import leave_out_concepts

        catalog.outages.dispensable = dispensable(names)
        leave_out_concepts(names, catalog)
        if statement.analyze or not statement.explain:
            note_partial_tables(names, catalog)
    mark_stars(names)
    try:
        return _bound(statement, names, parameters, binder)
    except errors.ProgrammingError as mistake:
        find_named_fields(mistake, names, catalog, cancellation)
        raise


def _bound(statement: Statement, names: Names, parameters: Parameters, binder: Binder) -> Bound:
    requalified = requalify(names)
    if statement.has_open_pivot or any(each.view and each.view.has_open_pivot for each in names.views):
        return Bound(statement, names, requalified, parameters, None, "a PIVOT takes its columns from the data")
    needed = used_in(statement.tree, parameters)
    try:
        tree = abridged(Bound(statement, names, requalified, needed).renamed(binder.shape_of), needed)
        return Bound(statement, names, requalified, needed, binder.bind(syntax.show(tree), used_in(tree, needed)))
    except errors.ProgrammingError:
        # Either the query has a mistake, which its own text shows best, or DuckDB has misprinted its tree.
        _check_views(names, requalified, binder)
        opaque = "DuckDB cannot print the query back"
        text = Bound(statement, names, requalified, parameters, None, opaque).text(binder.shape_of)
        known = (column.name for each in names.tables if each.table for column in each.table.columns)
        return Bound(statement, names, requalified, parameters, binder.bind(text, parameters, known), opaque)


def _tables(paths: Collection[Path], catalog: Catalog, binder: Binder, cancellation: Cancellation) -> dict[Path, Table]:
    own = {path: table for path in paths if (table := catalog.own(path)) is not None}
    tables = find_tables(catalog, [path for path in paths if path not in own], cancellation)
    most = catalog.settings.max_files_per_subquery or math.inf
    split = {table: in_subqueries(table) for table in tables.values() if table.files > most}
    return {path: split.get(table, table) for path, table in tables.items()} | {
        path: table if isinstance(table, Table) else declared_table(table, catalog, binder, cancellation)
        for path, table in own.items()
    }


def _check_views(names: Names, requalified: list[Requalified], binder: Binder) -> None:
    """Binds each view alone, inner ones first. Inside the query, a view could wrongly see the columns around it."""
    for each in {each.path: each for each in reversed(names.views)}.values():
        assert each.view is not None
        try:
            binder.bind(original_text(each.view, names, requalified, binder.shape_of), {})
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f'In view "{each.path[0]}": {error}') from None


def _view(name: str, text: str, catalog: Catalog, cancellation: Cancellation, warn: Warn) -> Statement:
    try:
        view = read_as_sql(text, catalog, cancellation, warn)
    except errors.Error as error:
        raise type(error)(f'In view "{name}": {error}', error.source) from None
    if view.explain or identifiers(view.tree):
        raise errors.ProgrammingError(f'View "{name}" must be a SELECT without parameters.')
    label_expressions(view.tree)
    return view
