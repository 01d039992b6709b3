"""Handles open tables: those, such as collections, whose sampled columns may not cover all their fields and values."""

import re

from plait import errors
from plait.algebra import types
from plait.algebra.tables import Column, Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.late_fields import find_fields
from plait.catalog.lookup import known_table
from plait.fragments.tables import FRAGMENTED, fragmentation
from plait.sql import syntax
from plait.sql.names import Names
from plait.sql.nodes import ColumnRef
from plait.sql.stars import starred_tables

_MISSING = re.compile(r'(?:column|key) "([^"]+)"', re.IGNORECASE)
"""How the binder's errors name a column, or a field of a struct, that does not exist."""
UNCONVERTED = re.compile(r"Could not convert string|invalid \w+ field format")
"""How DuckDB says that a text is no value of some type, as when a column of numbers is compared with 'n/a'."""


def mark_stars(names: Names) -> None:
    """Tell each open table whether the query wants all its fields, or only those that it names."""
    references = [(each, each.table) for each in names.tables if each.table is not None and each.table.is_open]
    nodes = {id(node) for node in starred_tables(names.tree)} if references else set()
    starred = {table for each, table in references if id(each.node) in nodes}
    for each, table in references:
        each.table = table.starred if table in starred else table.unstarred


def find_named_fields(mistake: errors.Error, names: Names, catalog: Catalog, cancellation: Cancellation) -> None:
    """Raise `Widened` if the mistake is that a sample missed a field, or the values that give a field its type."""
    tables = list(dict.fromkeys(each.table for each in names.tables if each.table is not None))
    written = {name for node in syntax.find(names.tree, ColumnRef) for name in node.names}
    taken = {fold(column.name) for table in tables for column in table.columns}
    taken |= {fold(each.node.alias) for each in names.tables}
    # The binder stops at the first missing name. Looking for the others too saves a restart for each.
    missing = _MISSING.findall(str(mistake))[:1]
    unknown = {*missing, *(name for name in written if fold(name) not in taken)} if missing else set()
    sampled = (_with_columns_of(each, catalog) for each in tables)
    for table in (each for each in sampled if each is not None and each.is_open):
        cleared = {fold(column.name) for column in table.columns if not _may_cause(column, str(mistake))}
        mentioned = {name for name in written if fold(name) not in cleared}
        find_fields(catalog.source(table.name.source), table, sorted(unknown), mentioned, cancellation)


def _may_cause(column: Column, message: str) -> bool:
    """Whether the column's type may explain the error. A search is costly, so numbers and dates need a clear sign."""
    is_text_or_nested = types.family(column.type) in (types.Family.TEXT, types.Family.OTHER)
    return is_text_or_nested or column.type in message or UNCONVERTED.search(message) is not None


def _with_columns_of(table: Table, catalog: Catalog) -> Table | None:
    """The table itself, or the fragment from which a fragmented table has its columns, unless they are declared."""
    if table.name.source != FRAGMENTED:
        return table
    layout = fragmentation(table)
    if layout.is_declared and catalog.fragmented[fold(table.name.name)].columns:
        return None
    known = (known_table(catalog, path) for fragment in layout.fragments for path in fragment.replicas.values())
    return next(filter(None, known), None)
