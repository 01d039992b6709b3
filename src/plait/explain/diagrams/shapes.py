"""Asks DuckDB for the columns of a part of a query."""

import json
from collections.abc import Callable

from plait import errors
from plait.algebra.tables import Column, Table, TableName, fold
from plait.sql import syntax
from plait.sql.binder import Binder, Columns
from plait.sql.names import rename
from plait.sql.parameters import Parameters, used_in
from plait.sql.syntax import Node


def columns_of(binder: Binder, query: Node, tables: Callable[[str], Columns], parameters: Parameters) -> Columns:
    """`tables` gives the columns of what it reads. There are none if the part means nothing outside its query."""
    try:
        nodes = list(syntax.walk(copy := json.loads(json.dumps(query))))
        own = {fold(entry["key"]) for node in nodes if syntax.is_query(node) for entry in node["cte_map"]["map"]}
        for node in nodes:
            if node.get("type") == "BASE_TABLE" and fold(node["table_name"]) not in own:
                columns = tuple(Column(*each) for each in tables(node["table_name"]))
                rename(node, binder.shape_of(Table(TableName("", "", ""), columns)))
        return binder.bind(syntax.show(copy), used_in(copy, parameters))
    except (errors.ProgrammingError, RecursionError):
        return ()
