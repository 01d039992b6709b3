"""Makes and drops the temporary tables and views of a connection, and sets its schema."""

from collections.abc import Callable
from contextlib import closing

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.tables import Path, Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.connection_state import TemporaryView, schema_path
from plait.embedded import quote_name
from plait.engine.items import Header, Items, Report, given_rows
from plait.sources.frames import copy_of
from plait.sources.temporary import TEMPORARY, stored
from plait.sql.original_text import as_subquery
from plait.sql.statements import is_text
from plait.sql.temporary import Change


def register(
    name: str, data: object, report: Callable[[], Report], catalog: Catalog, cancellation: Cancellation
) -> None:
    """Copies data into a temporary table. If that fails, an existing table of that name stays as it was.

    `report` gives the report of the query behind the data, which is complete only when the data has been read.
    """
    if not is_text(name):
        raise errors.ProgrammingError("The name of a table holds a character that is not text.")
    table = copy_of(name, data, catalog.workspace, cancellation)
    cancellation.check()
    if (missing := report().missing) and catalog.settings.on_unavailable != "partial":
        raise errors.OperationalError(
            f'The data for "{name}" is a partial result, without the rows of {", ".join(missing)}. '
            'Only a connection with on_unavailable = "partial" takes it.',
            missing[0],
        )
    catalog.missing_from[table] = missing
    catalog.temporary_tables[fold(name)] = table
    catalog.temporary_views.pop(fold(name), None)
    catalog.source(TEMPORARY).forget()


def with_enums(table: Table, path: Path) -> str | None:
    """A query that gives the table at `path` its enums back, if it has any."""
    enums = {it.name: it.storage.type for it in table.columns if it.storage is not None and it.storage.type != it.type}

    def item(name: str) -> str:
        return f"CAST({quote_name(name)} AS {enums[name]}) AS {quote_name(name)}" if name in enums else quote_name(name)

    items = ", ".join(item(it.name) for it in table.columns)
    return f"SELECT {items} FROM {'.'.join(map(quote_name, path))}" if enums else None


def change_connection(
    change: Change, catalog: Catalog, rows: Callable[[str], Items], checked: Callable[[str], str]
) -> Items:
    """Answers as DuckDB does. A running query keeps its tables until it ends.

    `rows` runs a query. `checked` binds a view's query, and gives the SQL that is to be kept for it.
    """
    if change.command.startswith("DROP"):
        _drop(change, catalog)
        yield from _succeeded(change.command)
        return
    counts, report = _create(change, catalog, rows, checked)
    batch = pa.record_batch({"Count": pa.array(counts, pa.int64())})
    yield from given_rows((("Count", types.BIGINT),), batch, report, change.command)


def _create(
    change: Change, catalog: Catalog, rows: Callable[[str], Items], checked: Callable[[str], str]
) -> tuple[list[int], Report]:
    name, key, is_view = change.name, fold(change.name), change.command == "CREATE VIEW"
    tables, views = catalog.temporary_tables, catalog.temporary_views
    if key in (tables if is_view else views) and not change.is_optional:
        kind = "table" if is_view else "view"
        raise errors.ProgrammingError(f'There is already a temporary {kind} "{name}". Drop it, or take another name.')
    if (key not in tables and key not in views) or change.replaces:
        if is_view:
            query = checked(change.query)
            if change.columns:
                query = f"FROM {as_subquery(query)} AS {quote_name(name)}({', '.join(map(quote_name, change.columns))})"
            views[key] = TemporaryView(name, query, catalog.search_path)
            return [], Report()
        with closing(rows(change.query)) as items:
            header = next(items)
            assert isinstance(header, Header)
            if len(change.columns) > len(header.columns):
                raise errors.ProgrammingError(f'The table "{name}" has more names than its query has columns.')
            names = [*change.columns, *(column for column, _ in header.columns[len(change.columns) :])]
            columns = [(column, type_) for column, (_, type_) in zip(names, header.columns, strict=True)]
            table = stored(name, columns, header.schema, items, catalog.workspace)
        catalog.missing_from[table] = header.report.missing
        if change.replaces:
            tables[key] = table
            catalog.source(TEMPORARY).forget()
        if tables.setdefault(key, table) is table:
            return [int(table.rows or 0)], header.report
    if not change.is_optional:
        kind = "view" if is_view else "table"
        raise errors.ProgrammingError(
            f'There is already a temporary {kind} "{name}". Write CREATE OR REPLACE, or drop it.'
        )
    return [], Report()


def _drop(change: Change, catalog: Catalog) -> None:
    kind = change.command.removeprefix("DROP ").lower()
    held = catalog.temporary_views if kind == "view" else catalog.temporary_tables
    if held.pop(fold(change.name), None) is None and not change.is_optional:
        hint = errors.suggestion(change.name, (name for name in catalog.temporary_names if fold(name) in held))
        raise errors.ReadOnly(f'Plait only reads its sources, and has no temporary {kind} "{change.name}".{hint}')
    # Estimates and plans refer to their tables, and would keep the file of one that is gone.
    catalog.source(TEMPORARY).forget()


def use(schema: str, catalog: Catalog, cancellation: Cancellation) -> Items:
    first, *inner = schema_path(schema)
    if fold(schema) != catalog.own_schema:
        source = catalog.source(first)
        if inner and fold(inner[0]) not in map(fold, known := source.contents(cancellation, naming=inner).schemas):
            hint = errors.suggestion(inner[0], known)
            raise errors.UnknownTable(f'Source "{source.name}" has no tables in a schema "{inner[0]}".{hint}')
        first = source.name
    catalog.connection.search_path = (".".join([first, *inner]),)
    yield from _succeeded("USE")


def _succeeded(command: str) -> Items:
    batch = pa.record_batch({"Success": pa.nulls(0, "bool")})
    return given_rows((("Success", types.BOOLEAN),), batch, Report(), command)
