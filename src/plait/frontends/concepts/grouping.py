"""Groups a conceptual query by what it selects, and lets each aggregate see each object once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plait import errors
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.join_tree import Role
from plait.frontends.concepts.leaves import AttributeRef, roles_in, uses_in
from plait.frontends.concepts.mentions import minds_repeats
from plait.sql import functions, syntax
from plait.sql.functions import macro_definition
from plait.sql.nodes import Constant, Expression, FunctionCall, Lambda, Leaf, Node, Operator, SelectNode, WindowCall


@dataclass(frozen=True)
class First(Leaf):
    """A leaf that is true in exactly one of the rows in which a join repeats the same objects within a group."""

    number: int
    """The place of its `Partition` among those that `group` returns."""


Partition = tuple[tuple[Role, ...], list[Node]]
"""What a `First` partitions by: the roles of its objects, and further expressions."""


def group(select: SelectNode, roots: Sequence[Role], graph: Graph) -> list[Partition]:
    """Adds the implied GROUP BY, and filters aggregates so that they see each object once. Changes `select`."""
    items, partitions = select.select_list, list[Partition]()
    if not functions.is_aggregated(select):
        return partitions
    keys = [_ordinal(key, items) for key in select.group_by]
    implied: list[int] = []
    for key in _ungrouped(items, list(keys)):
        if key not in keys:
            implied.append(len(keys))
            keys.append(key)
    for stray in _ungrouped(replace(select, group_by=[]).results(), keys, smallest=True):
        name = uses_in(stray)[0].attribute.name(graph)
        raise errors.ProgrammingError(
            f"{name} may have several values in a group. Select it, add GROUP BY {name}, or write min({name})."
        )
    sets = [[*each, *implied] for each in select.grouping_sets or [[]]]
    # A constant key is written as its position, since DuckDB would read a number as one.
    written = [
        syntax.integer(items.index(key) + 1) if isinstance(key, Constant) and key in items else key for key in keys
    ]
    select.group_by, select.grouping_sets, select.groups_by_all = written, sets if keys or len(sets) > 1 else [], False

    def once(node: Node) -> Node | None:
        if not minds_repeats(node):
            return None
        roles = tuple(dict.fromkeys(roles_in([node.arguments, node.order_by])))
        # Each row has its own combination of root objects, so an aggregate over all roots sees no repeats.
        if not roles or set(roots) <= set(roles):
            return None
        # An object has one value of each of its own attributes, so those keys need not partition its rows.
        dividing = [place for place, key in enumerate(keys) if not set(roles_in(key)) <= set(roles)]
        varying = [place for place in dividing if not all(place in each for each in sets)]
        cases = {}
        for grouped in sets:
            values = [*(keys[place] for place in dividing if place in grouped), *filter(None, [node.filter])]
            mask = sum(2**bit for bit, place in enumerate(reversed(varying)) if place not in grouped)
            if (roles, values) not in partitions:
                partitions.append((roles, values))
            cases[mask] = _filtered(node, First(partitions.index((roles, values))))
        return _by_grouping([keys[place] for place in varying], cases)

    syntax.overwrite(select, syntax.rebuild(select, once))
    return partitions


def _filtered(aggregate: FunctionCall, first: First) -> Node:
    """Adds `first` to an aggregate's FILTER. A macro takes no FILTER, so the aggregates in its definition get it."""
    if (definition := macro_definition(aggregate)) is None:
        return replace(aggregate, filter=syntax.conjunction([*syntax.conjuncts(aggregate.filter), first]))
    return syntax.rebuild(definition, lambda node: _filtered(node, first) if functions.is_aggregate(node) else None)


def _by_grouping(keys: Sequence[Node], cases: Mapping[int, Node]) -> Node:
    """A CASE that picks the expression for the current row's grouping set, by the value of GROUPING(keys)."""
    if not keys:
        return cases[0]
    mask = Operator("GROUPING", list(keys))
    whens = " ".join(f"WHEN mask = {each} THEN case_{each}" for each in cases)
    return syntax.expression(f"CASE {whens} END", mask=mask, **{f"case_{n}": each for n, each in cases.items()})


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
        if functions.is_aggregate(tree) or not any(isinstance(each, AttributeRef) for each in outside_keys):
            continue
        # A lambda is never a key as a whole, because parts of it may read its parameter.
        splits = smallest or isinstance(tree, Lambda)
        if isinstance(tree, AttributeRef) or (
            isinstance(tree, Expression) and not splits and not any(map(_follows_grouping, syntax.walk(tree)))
        ):
            yield tree
        else:
            yield from _ungrouped(syntax.children(tree), keys, smallest=splits)


def _follows_grouping(node: Node) -> bool:
    is_set = syntax.function_name(node) in functions.SET_RETURNING
    return is_set or functions.is_aggregate(node) or isinstance(node, WindowCall)
