"""Answers DESCRIBE and SHOW from the catalog, by putting their rows into the query."""

import copy
from collections.abc import Callable, Iterator, Sequence

from plait import errors
from plait.algebra.tables import Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.connection_state import schema_path
from plait.catalog.lookup import survey
from plait.catalog.source import Contents, Source
from plait.embedded import quote_name, quote_text
from plait.engine.bound import Bound
from plait.sources.session import Warn
from plait.sql import syntax
from plait.sql.binder import empty_query
from plait.sql.nodes import Cte, DerivedTable, Node, QueryNode, SelectNode, Show, Star
from plait.sql.statements import Statement

Rows = Sequence[Sequence[str | None]]
_DESCRIBED = ("column_name", "column_type", "null", "key", "default", "extra")


def answer_listings(
    statement: Statement, bind: Callable[[Statement], Bound], catalog: Catalog, cancellation: Cancellation, warn: Warn
) -> bool:
    """Changes the tree in place, and tells whether it may have. SUMMARIZE reads rows, and so is left to the query."""
    if not syntax.find(statement.tree, Show):
        return False
    for node, ctes in _shows(statement.tree, []):
        names: Sequence[str]
        if node.command in ("SHOW", "SHOW FROM"):
            names, rows = _listed(node, catalog, cancellation, warn)
        else:
            query = node.query or syntax.parse(f"FROM {'.'.join(map(quote_name, node.path))}")
            assert isinstance(query, QueryNode)
            visible = {fold(each.name): each for each in (*copy.deepcopy(ctes), *query.ctes)}
            query.ctes = list(visible.values())
            names, rows = _DESCRIBED, _described(bind(Statement(statement.text, query, explain=True)))
        syntax.overwrite(node, DerivedTable(syntax.parse(_values(names, rows)), alias=node.alias))
    return True


def _shows(node: Node, ctes: list[Cte]) -> Iterator[tuple[Show, list[Cte]]]:
    """Each SHOW or DESCRIBE with the CTEs that it can see. Inner ones come before those that read them."""
    for child in syntax.children(node):
        yield from _shows(child, ctes)
        ctes = [*ctes, child] if isinstance(child, Cte) else ctes
    if isinstance(node, Show) and node.command != "SUMMARIZE":
        yield node, ctes


def _described(bound: Bound) -> Rows:
    if bound.columns is None:
        raise errors.NotSupportedError(f"The query cannot be described without running it: {bound.opaque}.")
    table = _shown_table(bound)
    required = {column.name for column in table.columns if not column.nullable} if table else ()
    key = table.primary_key if table else ()
    return [
        (name, type_, "NO" if name in required else "YES", "PRI" if name in key else None, None, None)
        for name, type_ in bound.columns
    ]


def _shown_table(bound: Bound) -> Table | None:
    match bound.statement.tree, bound.names.tables:
        case SelectNode([Star(replaced=[])], source), [only] if source is only.node:
            return only.table
    return None


def _listed(node: Show, catalog: Catalog, cancellation: Cancellation, warn: Warn) -> tuple[Sequence[str], Rows]:
    subject = fold(node.path[-1]).strip('"')
    if subject == "databases":
        return ["database_name"], [[source.name] for source in catalog.sources]
    if node.command == "SHOW FROM":
        source, *schema = (part for name in node.path if name for part in schema_path(name))
        if fold(source) == catalog.own_schema:
            return ["name"], [
                [name] for name in sorted([*catalog.views, *(it.name for it in catalog.fragmented.values())])
            ]
        contents = catalog.source(source).contents(cancellation, anew=True, naming=schema)
        tables = contents.all_tables()
        if schema:
            schemas = schemas_of(contents)
            if fold(schema[0]) not in map(fold, schemas):
                hint = errors.suggestion(schema[0], schemas)
                raise errors.ProgrammingError(f'Source "{source}" has no tables in a schema "{schema[0]}".{hint}')
            return ["name"], [[table.name] for table in tables if fold(table.shown_schema) == fold(schema[0])]
        return ["name"], [[table.name] for table in tables if table in contents.by_default(table.name)]
    if subject not in ("tables", "schemas", "__show_tables_expanded"):
        raise errors.NotSupportedError(f"Plait shows TABLES, ALL TABLES, SCHEMAS and DATABASES, not {subject.upper()}.")
    listed = reachable(catalog, cancellation, warn)
    if subject == "tables":
        names = [contents.shortest(table) for contents in listed.values() for table in contents.all_tables()]
        return ["name"], [[name] for name in (*names, *catalog.own_names)]
    tables = [table for contents in listed.values() for table in contents.all_tables()]
    if subject == "schemas":
        return ["database_name", "schema_name"], sorted({(table.source, table.shown_schema) for table in tables})
    rows: Rows = [(table.source, table.shown_schema, table.name) for table in tables]
    return ["database", "schema", "name"], [*rows, *((None, None, name) for name in catalog.own_names)]


def schemas_of(contents: Contents) -> set[str]:
    return {each or "main" for each in (*contents.default_schemas, *(it.schema for it in contents.all_tables()))}


def reachable(catalog: Catalog, cancellation: Cancellation, warn: Warn) -> dict[Source, Contents]:
    found = survey(catalog.sources, cancellation, anew=True)
    for error in found.values():
        if isinstance(error, errors.Error):
            warn(f"{catalog.redacted(error)} Its tables are not listed.")
    return {source: contents for source, contents in found.items() if isinstance(contents, Contents)}


def _values(names: Sequence[str], rows: Rows) -> str:
    if not rows:
        return empty_query((name, "VARCHAR") for name in names)
    texts = (", ".join("NULL::VARCHAR" if value is None else quote_text(value) for value in row) for row in rows)
    return f"FROM (VALUES ({'), ('.join(texts)})) AS listed({', '.join(map(quote_name, names))})"
