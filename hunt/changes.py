"""Changes to a federation between two runs of a query, each of which may make a kept plan wrong."""

import itertools
import random
import re
from dataclasses import dataclass, replace

from hunt.federations import DOMAIN_OF, Column, Federation, Table
from hunt.values import DOMAINS, declarations, fits, keeps

STORE, REFRESH, DETACH, DUPLICATE, ATTACH, HIDE, UNHIDE = ACTIONS = (
    "a changed table",
    "refresh()",
    "detach()",
    "attach() of the same tables",
    "attach() of another database",
    "a new temporary table",
    "a dropped temporary table",
)
_TYPED_BY_FILE = ("mongodb", "csv")
"""The federation file declares the columns of these sources, as it does those of a fragmented table."""


@dataclass(frozen=True)
class Change:
    action: str
    table: str
    """`DETACH`, `DUPLICATE` and `ATTACH` concern its first source."""
    column: str = ""
    type: str = ""
    """With a type, the column is added or retyped. Without, it is dropped."""
    connection: int = 0
    """Of the two, the one whose temporary table is made or dropped."""

    def applied_to(self, table: Table) -> Table:
        """Whatever happens to the column, the rows change too: the first goes, and the others trade values."""
        cells = zip(*table.rows[len(table.rows) > 2 :], strict=True)
        rotated = [
            values if column.name in table.key else values[place % len(values) :] + values[: place % len(values)]
            for place, (column, values) in enumerate(zip(table.columns, cells, strict=False))
        ]
        table = replace(table, rows=tuple(zip(*rotated, strict=True)))
        if not self.type:
            return table.without(self.column)
        names = [each.name for each in table.columns]
        place = names.index(self.column) if self.column in names else len(names)
        # Another variant may mean another collation. The new column may hold NULL, even if the old one could not.
        column = Column(self.column, self.type, sum(each.variant + 1 for each in table.columns[place : place + 1]))
        table, values = table.without(self.column), itertools.cycle([None, *_values(column, table)])
        rows = tuple((*row[:place], next(values), *row[place:]) for row in table.rows)
        return replace(table, columns=(*table.columns[:place], column, *table.columns[place:]), rows=rows)


def history(chance: random.Random, federation: Federation, sql: str) -> tuple[Federation, tuple[Change, ...]]:
    """The tables that the query names, some of them behind views, and changes to them."""
    words = set(re.findall(r"\w+", sql))
    tables = [
        replace(each, is_view=isinstance(each.home, str) and chance.random() < 0.25)
        for each in federation.tables
        if each.name in words
    ]
    changes: list[Change] = []
    for _ in range(4):
        table, connection = chance.choice(tables), chance.randrange(2)
        has_own_columns = isinstance(table.home, str) and table.home not in _TYPED_BY_FILE
        stored = Change(STORE, table.name, *(_column_change(chance, table, words) if has_own_columns else ()))
        temporary = Change(HIDE, table.name, *_column_change(chance, replace(table, home="duckdb"), words), connection)
        changes += chance.choice(
            [
                [stored],
                [stored, Change(REFRESH, table.name)],
                [Change(chance.choice([DETACH, DUPLICATE]), table.name), replace(stored, action=ATTACH)],
                [replace(stored, action=ATTACH)],
                [temporary, replace(temporary, column="", type="", connection=chance.randrange(2))],
                [temporary, Change(UNHIDE, table.name, connection=connection)],
            ]
        )
    return replace(federation, tables=tuple(tables)), tuple(changes)


def _column_change(chance: random.Random, table: Table, words: set[str]) -> tuple[str, str]:
    """A column and its new type. `id` stays, since a query may need its unique values to have one right answer."""
    name = chance.choice([each.name for each in table.columns[1:] if each.name in words] or ["k"])
    own, others = DOMAINS[DOMAIN_OF[name]].types, ("BIGINT", "DECIMAL(10,2)", "DOUBLE", "VARCHAR")
    type_ = chance.choice([each for each in (*own, *own, *others) if declarations(str(table.home), each)])
    return chance.choice([("", ""), (name, ""), ("added", "BIGINT"), *[(name, type_)] * 3])


def _values(column: Column, table: Table) -> list[str]:
    domain = next(each for each in DOMAINS.values() if column.type in each.types)
    kinds = [kind for kind in table.sources if declarations(kind, column.type)]
    return [
        each
        for each in domain.usual
        if fits(each, column.type) and all(keeps(kind, column.declaration(kind), each) for kind in kinds)
    ]
