"""Makes and drops the temporary tables of a connection."""

from collections.abc import Callable
from contextlib import closing

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.tables import Path, Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.embedded import quote_name
from plait.engine.items import Header, Items, Report, given_rows
from plait.sources.frames import copy_of
from plait.sources.temporary import TEMPORARY, stored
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
    catalog.source(TEMPORARY).forget()


def with_enums(table: Table, path: Path) -> str | None:
    """A query that gives the table at `path` its enums back, if it has any."""
    enums = {it.name: it.storage.type for it in table.columns if it.storage is not None and it.storage.type != it.type}

    def item(name: str) -> str:
        return f"CAST({quote_name(name)} AS {enums[name]}) AS {quote_name(name)}" if name in enums else quote_name(name)

    items = ", ".join(item(it.name) for it in table.columns)
    return f"SELECT {items} FROM {'.'.join(map(quote_name, path))}" if enums else None


def change_table(change: Change, catalog: Catalog, rows: Callable[[str], Items]) -> Items:
    """Creates or drops a table, and answers as DuckDB does. A running query keeps its tables until it ends."""
    name, tables = change.name, catalog.temporary_tables
    # Estimates and plans refer to their tables, and would keep the file of one that is gone.
    forget = catalog.source(TEMPORARY).forget
    if change.query is None:
        if tables.pop(fold(name), None) is None and not change.is_optional:
            hint = errors.suggestion(name, (table.name.name for table in list(tables.values())))
            raise errors.NotSupportedError(f'Plait only reads its sources, and has no temporary table "{name}".{hint}')
        forget()
        yield from given_rows(
            (("Success", types.BOOLEAN),), pa.record_batch({"Success": pa.nulls(0, "bool")}), Report()
        )
        return
    counts, report = [], Report()
    if fold(name) not in tables or change.replaces:
        with closing(rows(change.query)) as items:
            header = next(items)
            assert isinstance(header, Header)
            table, report = stored(name, header.columns, header.schema, items, catalog.workspace), header.report
        catalog.missing_from[table] = report.missing
        if change.replaces:
            tables[fold(name)] = table
            forget()
        counts = [table.rows] if tables.setdefault(fold(name), table) is table else []
    if not counts and not change.is_optional:
        raise errors.ProgrammingError(
            f'There is already a temporary table "{name}". Write CREATE OR REPLACE, or drop it.'
        )
    yield from given_rows((("Count", types.BIGINT),), pa.record_batch({"Count": pa.array(counts, pa.int64())}), report)
