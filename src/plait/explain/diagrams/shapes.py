"""Asks DuckDB for the columns of a part of a query."""

from collections.abc import Callable

from plait import errors
from plait.algebra.tables import Column, Table, TableName, fold
from plait.sql import syntax
from plait.sql.binder import Binder, Columns
from plait.sql.names import rename
from plait.sql.nodes import BaseTable, Cte, Node
from plait.sql.parameters import Parameters, used_in


def columns_of(binder: Binder, query: Node, tables: Callable[[str], Columns], parameters: Parameters) -> Columns:
    """The columns of a query over `tables`. Empty if it cannot be bound alone, as a correlated subquery cannot."""
    try:
        copy = syntax.copied(query)
        own = {fold(cte.name) for cte in syntax.find(copy, Cte)}
        for node in syntax.find(copy, BaseTable):
            if fold(node.name) not in own:
                columns = tuple(Column(*each) for each in tables(node.name))
                rename(node, binder.shape_of(Table(TableName("", "", ""), columns)))
        return binder.bind(syntax.show(copy), used_in(copy, parameters))
    except (errors.ProgrammingError, RecursionError):
        return ()
