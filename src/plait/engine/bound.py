"""A statement whose names are tied to tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from plait.algebra.tables import Table
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.names import Names, rename
from plait.sql.nodes import Node
from plait.sql.original_text import original_text
from plait.sql.parameters import Parameters
from plait.sql.qualifiers import Requalified
from plait.sql.statements import Statement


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
