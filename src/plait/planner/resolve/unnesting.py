"""What a SELECT that unnests gives. `unnest` makes one column of a list, and several of a struct."""

import duckdb

from plait import embedded
from plait.planner.blocks import Block, Item, Use, nested, uses
from plait.sql import functions, syntax
from plait.sql.binder import empty_query
from plait.sql.nodes import Node

UNNESTS = "it unnests"
"""The value of `Block.fixed` for a block that is fixed only because it unnests."""


class ItemTypes:
    """Asks DuckDB's binder about single select items, where the types of their columns can be found."""

    def __init__(self) -> None:
        self._known: dict[Item, str | None] = {}

    def is_one_column(self, item: Item) -> bool:
        """Whether an item certainly gives one column, which has the item's name."""
        return self._type(item) is not None

    def _type(self, item: Item) -> str | None:
        if item not in self._known:
            self._known[item] = self._of_column(item.tree) if isinstance(item.tree, Use) else self._bound(item.tree)
        return self._known[item]

    def _of_column(self, use: Use) -> str | None:
        if use.input.table is not None:
            return use.input.table.columns[use.index].type
        query = use.input.query or use.input.cte
        return self._type(query.items[use.index]) if isinstance(query, Block) and not query.is_open else None

    def _bound(self, tree: Node) -> str | None:
        if nested(tree):
            return None
        names = {use: f"plait column {place}" for place, use in enumerate(uses(tree))}
        columns = [(name, type_) for use, name in names.items() if (type_ := self._of_column(use))]
        if len(columns) < len(names):
            return None
        (text,) = syntax.show_expressions(
            [syntax.rebuild(tree, lambda each: syntax.column(names[each]) if isinstance(each, Use) else None)]
        )
        with embedded.scratch() as cursor:
            try:
                bound = cursor.sql(f'SELECT {text} AS "plait item" FROM ({empty_query(columns)})')
            except duckdb.Error:
                return None
            return str(bound.types[0]) if bound.columns == ["plait item"] else None


def unnests(item: Item) -> bool:
    return functions.calls(item.tree, functions.SET_RETURNING)


def only_unnests(block: Block) -> bool:
    """Whether each row of the block comes from one row of its FROM, whatever other rows there are."""
    return (
        block.fixed == UNNESTS
        and not (block.is_open or block.node.modifiers or block.is_aggregated() or block.has_windows())
        and not block.is_volatile()
    )
