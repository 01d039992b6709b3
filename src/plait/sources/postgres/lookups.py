"""Recognizes a look-up among the queries that come without an estimate, which are otherwise taken for whole scans.

A look-up is neither split nor packed, and so needs no EXPLAIN and no transaction. A wrong guess only costs time.
"""

from plait.algebra.queries import Call, Literal, Ref, Scan, Select
from plait.algebra.tables import TableName

FEW_ROWS = 100


class Lookups:
    def __init__(self) -> None:
        self._is_selective: dict[tuple[TableName, str], bool] = {}
        """For each indexed column, whether the last search for one of its values found few rows."""

    def gives_few_rows(self, query: Select) -> bool:
        if query.limit is not None and query.limit <= FEW_ROWS:
            return True
        return any(self._is_selective.get(key, is_unique) for key, is_unique in _sought(query).items())

    def note(self, query: Select, rows: int) -> None:
        """Learn from the number of rows that a query gave."""
        if query.limit is None:
            self._is_selective |= dict.fromkeys(_sought(query), rows <= FEW_ROWS)


def _sought(query: Select) -> dict[tuple[TableName, str], bool]:
    """The first columns of indexes that the query compares with a constant, and whether each is the primary key."""
    scan, *others = query.relations
    if others or not isinstance(scan, Scan) or scan.part or query.group is not None or query.expected_rows is not None:
        return {}
    sought, table = {}, scan.table
    for condition in query.where:
        match condition:
            case Call("=", (Ref(_, column), Literal())) if any(index[0] == column.name for index in table.indexes):
                sought[table.name, column.name] = table.primary_key == (column.name,)
    return sought
