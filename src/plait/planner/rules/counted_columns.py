"""Counts rows without fetching a column for it."""

from plait.planner.blocks import Block, JoinGroup, Query, Use, blocks, uses
from plait.sql.nodes import Comparison, FunctionCall, Node


def drop_counted_columns(query: Query) -> None:
    """Replace the x of `count(x)` by a column that a join needs anyway, where x is declared NOT NULL.

    Sound because both columns are then NULL in just the rows that an outer join makes up for their table: every other
    row has passed an equality on the join's column.
    """
    for block in blocks(query):
        has_join = len(block.group.members) > 1
        for count in filter(_is_plain_count, block.aggregates()) if has_join and not block.fixed else ():
            if key := _stand_in(count.arguments[0], block):
                count.arguments = [key]


def _stand_in(counted: Node, block: Block) -> Use | None:
    if not isinstance(counted, Use) or (table := counted.input.table) is None or table.columns[counted.index].nullable:
        return None
    groups = (each for each in block.group.groups() if counted.input in each.members)
    key = next((key for group in groups for key in _equated(group) if key.input is counted.input), None)
    # A count beside an average of the same column changes how DuckDB rounds that average.
    averaged = uses([each for each in block.aggregates() if each.name in ("avg", "mean")])
    return None if counted in averaged or key in averaged else key


def _is_plain_count(call: FunctionCall) -> bool:
    return call.name == "count" and len(call.arguments) == 1 and not (call.is_distinct or call.order_by)


def _equated(group: JoinGroup) -> list[Use]:
    """The columns that the group's conditions compare with another column by `=`."""
    tests = (each.tree for each in group.conditions)
    pairs = ((each.left, each.right) for each in tests if isinstance(each, Comparison) and each.operator == "=")
    return [use for left, right in pairs if isinstance(left, Use) and isinstance(right, Use) for use in (left, right)]
