"""What `.describe` says of a table, a view or a concept."""

from collections.abc import Iterator

import plait
from plait import errors
from plait.algebra.tables import Table, fold
from plait.catalog.lookup import find_tables
from plait.cli import formats, queries, reports
from plait.embedded import quote_name
from plait.frontends.opm.words import words_of
from plait.wording import counted, visible

_COLUMNS = """
SELECT column_name AS column, column_type AS type,
       CASE WHEN key = 'PRI' THEN 'primary key' WHEN "null" = 'NO' THEN 'not null' ELSE '-' END AS rule
FROM (DESCRIBE FROM {})
"""


def describe(connection: plait.Connection, name: str) -> list[str]:
    """If a name belongs to both a table and a concept, both are described."""
    path = _path(name)
    is_concept = len(path) == 1 and fold(path[0]) in connection._runner.catalog.concepts.schema.concepts
    prefix = f"{fold(path[0])}."
    attributes = (
        reports.attribute_lines(connection, lambda each: f"{fold(each)}.".startswith(prefix)) if is_concept else []
    )
    try:
        return [*_table(connection, path), *["\n"] * is_concept, *attributes]
    except errors.Error:
        if not is_concept:
            raise
    return attributes


def _path(name: str) -> tuple[str, ...]:
    words = words_of(name)[:-1]
    names, signs = words[::2], words[1::2]
    is_path = all(each.is_name or each.kind == "text" for each in names) and all(it.key in (".", ":") for it in signs)
    if not is_path or len(names) == len(signs):
        raise errors.ProgrammingError(
            'Name a table, as in shop.orders or shop."order items". For a query, write: DESCRIBE SELECT ...;'
        )
    return tuple(each.value for each in names)


def _table(connection: plait.Connection, path: tuple[str, ...]) -> Iterator[str]:
    with connection.execute(_COLUMNS.format(".".join(map(quote_name, path)))) as cursor:
        yield from formats.text(queries.result_of(cursor), "table")
    catalog = connection._runner.catalog
    if catalog.own(path) is None and (len(path) > 1 or catalog.view(path[0]) is None):
        table = connection._call(lambda cancellation, _: find_tables(catalog, [path], cancellation))[path]
        yield "\n"
        yield from (f"{visible(fact)}\n" for fact in _facts(table))


def _facts(table: Table) -> Iterator[str]:
    size = "" if table.rows is None else f", about {counted(round(table.rows), 'row')}"
    files = f", in {counted(table.files, 'file')}" if table.files else ""
    yield f"{'View' if table.is_view else 'Table'} {table.name}{size}{files}"
    yield from (f"Index on ({', '.join(columns)})" for columns in table.indexes)
    for key in table.foreign_keys:
        yield f"({', '.join(key.columns)}) refers to {key.table} ({', '.join(key.referenced)})"
