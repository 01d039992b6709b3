"""Finds the tables of a statement, and lets DuckDB check it against empty ones."""

import math
from collections.abc import Collection
from dataclasses import replace

from plait import errors
from plait.algebra.tables import Path, Table
from plait.cancellation import Cancellation
from plait.catalog import local_files
from plait.catalog.catalog import Catalog
from plait.catalog.fragment_file import DeclaredTable
from plait.catalog.lookup import find_tables
from plait.embedded import quote_name
from plait.engine.attempt import Attempt
from plait.engine.barriers import copy_harmless_conditions
from plait.engine.bound import Bound
from plait.engine.browsing import Browser
from plait.engine.fragmented import declared_table, in_subqueries
from plait.engine.naming import Naming
from plait.engine.native import is_native, name_calls, native_tables
from plait.engine.open_tables import find_named_fields, mark_stars
from plait.engine.partial import dispensable, drop_outages, note_partial_tables
from plait.engine.virtual import is_virtual, virtual_table
from plait.sql import hints, syntax
from plait.sql.binder import Binder, Columns
from plait.sql.conditions import Wanted
from plait.sql.labels import label_expressions
from plait.sql.names import Names
from plait.sql.original_text import original_text
from plait.sql.parameters import Parameters, abridged, inlined, used_in
from plait.sql.qualifiers import Requalified, requalify
from plait.sql.statements import Statement, check_printed, read_statement


def bind(statement: Statement, parameters: Parameters, attempt: Attempt, binder: Binder) -> Bound:
    """Expands views and ties each table name to its table, in the statement's own tree."""
    resolved = with_tables(statement, parameters, attempt, binder)
    try:
        return _bound(resolved.statement, resolved.names, parameters, binder, attempt.catalog)
    except errors.ProgrammingError as mistake:
        if resolved.statement is not statement:
            raise _needs_missing_source(mistake, attempt.catalog) from None
        find_named_fields(mistake, resolved.names, attempt.catalog.unrestricted(), attempt.cancellation)
        raise hints.hinted(mistake, statement.text) from None


def with_tables(
    statement: Statement, parameters: Parameters, attempt: Attempt, binder: Binder, naming: Naming | None = None
) -> Bound:
    """The first half of `bind`, which does not check the columns."""
    catalog, cancellation = attempt.catalog, attempt.cancellation
    label_expressions(statement.tree)
    naming = naming or Naming(
        attempt, binder, lambda view, inside: bind(view, {}, replace(attempt, catalog=inside, declared=()), binder)
    )
    name_calls(statement, parameters, catalog, binder)
    names = naming.names(statement)
    if drop_outages(statement, names, naming.catalog_of, catalog, cancellation):
        # The views are now part of the text, so each table's name must say with whose rights it is read.
        naming.pin(names)
        rest = read_statement(inlined(syntax.show(statement.tree), parameters)[0])
        try:
            return with_tables(rest, parameters, attempt, binder, naming)
        except errors.ProgrammingError as error:
            raise _needs_missing_source(error, catalog) from None
    for inside, references in naming.by_catalog(names):
        paths = [each.path for each in references if not is_virtual(each.path, inside)]
        tables = catalog.notes.provided | naming.stored | native_tables(paths, inside, cancellation)
        tables |= _tables([path for path in dict.fromkeys(paths) if path not in tables], inside, binder, cancellation)
        for each in references:
            is_file = (file := ".".join(each.path)) in catalog.local_files.sources
            each.table = tables.get(each.path) or virtual_table(
                each.path,
                catalog,
                browser_of(attempt, is_blind=attempt.declared is not None),
                Wanted(each.node, names.tree, parameters),
            )
            each.node.alias = each.node.alias or (local_files.alias(file) if is_file else each.path[-1])
    copy_harmless_conditions(names, parameters)
    if catalog.outages.allows_partial:
        from plait.engine.partial_concepts import leave_out_concepts

        catalog.outages.dispensable = dispensable(names)
        leave_out_concepts(names, catalog)
        if statement.analyze or not statement.explain:
            note_partial_tables(names, catalog)
    mark_stars(names)
    return Bound(statement, names, [], parameters)


def browser_of(attempt: Attempt, *, is_blind: bool = False) -> Browser:
    """A blind browser lists nothing. That is enough for a query that is only bound, and ends any recursion."""

    def describe(path: Path) -> tuple[Columns | None, bool]:
        own = replace(attempt, catalog=attempt.catalog.for_one_query(), declared=(), warn=lambda _: None)
        try:
            with own.binder() as binder:
                columns = bind(read_statement(f"FROM {'.'.join(map(quote_name, path))}"), {}, own, binder).columns
        except errors.Error as error:
            raise own.catalog.redacted(error) from None
        return columns, bool(own.catalog.notes.hidden)

    return Browser(attempt.catalog, attempt.cancellation, attempt.warn, None if is_blind else describe)


def _needs_missing_source(error: errors.Error, catalog: Catalog) -> errors.Outage:
    outage = catalog.outages.first_missing()
    assert outage is not None
    return type(outage)(f"{outage} The rest of the query fails without it: {error}", outage.source)


def _bound(statement: Statement, names: Names, parameters: Parameters, binder: Binder, catalog: Catalog) -> Bound:
    """A user's text is never given to DuckDB. Only in the tree is every name sure to have been checked and replaced."""
    requalified, is_guarded = requalify(names), catalog.is_guarded
    shown = [] if catalog.notes.hidden else names.tables
    known = [column.name for each in shown if each.table for column in each.table.columns]
    if statement.has_open_pivot or any(each.view and each.view.has_open_pivot for each in names.views):
        if is_guarded:
            raise errors.NotSupportedError("On a server, a PIVOT must list its values: PIVOT t ON c IN ('a', 'b').")
        return Bound(statement, names, requalified, parameters, None, "a PIVOT takes its columns from the data")
    needed = used_in(statement.tree, parameters)
    try:
        tree = abridged(Bound(statement, names, requalified, needed).renamed(binder.shape_of), needed)
        text = syntax.show(tree)
        if is_guarded:
            check_printed(tree, inlined(text, needed)[0])
        return Bound(statement, names, requalified, needed, binder.bind(text, used_in(tree, needed), known))
    except errors.ProgrammingError:
        if is_guarded or any(is_native(each.path) for each in names.tables):
            raise
        # Either the query has a mistake, which its own text shows best, or DuckDB has misprinted its tree.
        _check_views(names, requalified, binder)
        opaque = "DuckDB cannot print the query back"
        text = Bound(statement, names, requalified, parameters, None, opaque).text(binder.shape_of)
        return Bound(statement, names, requalified, parameters, binder.bind(text, parameters, known), opaque)


def _tables(paths: Collection[Path], catalog: Catalog, binder: Binder, cancellation: Cancellation) -> dict[Path, Table]:
    own = {path: table for path in paths if (table := catalog.own(path)) is not None}
    tables = find_tables(catalog, [path for path in paths if path not in own], cancellation)
    most = catalog.settings.max_files_per_subquery or math.inf
    split = {table: in_subqueries(table) for table in tables.values() if table.files > most}
    return {path: split.get(table, table) for path, table in tables.items()} | {
        path: table if isinstance(table, Table) else _fragmented(table, catalog, binder, cancellation)
        for path, table in own.items()
    }


def _fragmented(declared: DeclaredTable, catalog: Catalog, binder: Binder, cancellation: Cancellation) -> Table:
    if not catalog.shows_fragments(declared):
        catalog.notes.hidden.append(declared.name)
    return declared_table(declared, catalog, binder, cancellation)


def _check_views(names: Names, requalified: list[Requalified], binder: Binder) -> None:
    """Binds each view alone, inner ones first. Inside the query, a view could wrongly see the columns around it."""
    for each in {each.path: each for each in reversed(names.views)}.values():
        assert each.view is not None
        try:
            binder.bind(original_text(each.view, names, requalified, binder.shape_of), {})
        except errors.ProgrammingError as error:
            raise errors.ProgrammingError(f'In view "{each.path[-1]}": {error}') from None
