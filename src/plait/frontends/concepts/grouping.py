"""Groups a conceptual query by what it selects."""

from collections.abc import Iterator
from dataclasses import replace

from plait import errors
from plait.frontends.concepts.mentions import Mention
from plait.sql import functions, syntax
from plait.sql.nodes import Constant, Expression, Lambda, Node, SelectNode, WindowCall


def group(select: SelectNode) -> None:
    """Makes the implied GROUP BY explicit, with each key once and as an expression. Changes `select`."""
    items = select.select_list
    stated = [_ordinal(key, items) for key in select.group_by]
    implied = list(_ungrouped(items, stated))
    keys = list({syntax.fingerprint(key): key for key in (*stated, *implied)}.values())
    for stray in _ungrouped(replace(select, group_by=[]).results(), keys, smallest=True):
        name = syntax.find(stray, Mention)[0]
        raise errors.ProgrammingError(
            f"{name} may have several values in a group. Select it, add GROUP BY {name}, or write min({name})."
        )
    sets = ([*(stated[place] for place in each), *implied] for each in select.grouping_sets or [[]])
    places = dict.fromkeys(tuple(sorted({*map(keys.index, each)})) for each in sets)
    select.group_by, select.grouping_sets, select.groups_by_all = keys, [*map(list, places)] if keys else [], False


def with_positions(select: SelectNode) -> SelectNode:
    """A constant key is written as its position, since DuckDB would read a number as one."""
    items = select.select_list
    keys = [
        syntax.integer(items.index(it) + 1) if isinstance(it, Constant) and it in items else it
        for it in select.group_by
    ]
    return replace(select, group_by=keys)


def _ordinal(key: Node, items: list[Node]) -> Node:
    if (place := syntax.integer_value(key)) is None:
        return key
    if not 1 <= place <= len(items):
        raise errors.ProgrammingError(f"GROUP BY {place} names no item: the query selects {len(items)}.")
    return items[place - 1]


def _ungrouped(trees: list[Node], keys: list[Node], *, smallest: bool = False) -> Iterator[Node]:
    """The largest expressions over attributes that are neither aggregated nor made of the given keys."""
    for tree in trees:
        outside_keys = (each for each in syntax.walk(tree, lambda node: node not in keys) if each not in keys)
        if functions.is_aggregate(tree) or not any(isinstance(each, Mention) for each in outside_keys):
            continue
        # A lambda is never a key as a whole, because parts of it may read its parameter.
        splits = smallest or isinstance(tree, Lambda)
        if isinstance(tree, Mention) or (
            isinstance(tree, Expression) and not splits and not any(map(_follows_grouping, syntax.walk(tree)))
        ):
            yield tree
        else:
            yield from _ungrouped(syntax.children(tree), keys, smallest=splits)


def _follows_grouping(node: Node) -> bool:
    is_set = syntax.function_name(node) in functions.SET_RETURNING
    return is_set or functions.is_aggregate(node) or isinstance(node, WindowCall)
