"""Lets an aggregate see each object once in a group, although the joins repeat it."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.join_tree import JoinTree, Role
from plait.frontends.concepts.joining import Bridge
from plait.frontends.concepts.leaves import AttributeRef, roles_in
from plait.frontends.concepts.mentions import filtered, minds_repeats
from plait.frontends.concepts.nulls import is_strict
from plait.sql import functions, syntax
from plait.sql.nodes import FunctionCall, Leaf, Node, Operator, SelectNode
from plait.sql.syntax import AnyTrees


@dataclass(frozen=True)
class First(Leaf):
    """A leaf that is true in exactly one of the rows in which a join repeats the same objects within a group."""

    number: int
    """The place of its `Partition` among those that `mark_firsts` returns."""


Partition = tuple[tuple[Role, ...], list[Node]]
"""What a `First` partitions by: the roles of its objects, and further expressions."""


def repeated_roles(node: Node, roots: Collection[Role]) -> tuple[Role, ...]:
    """If a node is an aggregate that the joins would inflate, the roles whose objects it must see once."""
    roles = tuple(dict.fromkeys(roles_in([node.arguments, node.order_by]))) if minds_repeats(node) else ()
    # Each row has its own combination of root objects, so an aggregate over all roots sees no repeats.
    return () if set(roots) <= set(roles) else roles


def counting_keys(tree: AnyTrees, graph: Graph, roots: Collection[Role]) -> AnyTrees:
    """To count each object's key once is to count the distinct keys, which leaves the planner the most ways."""

    def distinct(node: Node) -> Node | None:
        match node:
            case FunctionCall(arguments=[AttributeRef(role, Attribute(_, name, "value"), ())]) if node.name == "count":
                first, *others = graph.populations[role.concept]
                is_key = not others and len(first.widths) == 1 and all(it.key == (name,) for it in first.holdings)
                return replace(node, is_distinct=True) if is_key and repeated_roles(node, roots) else node
        return None

    return syntax.rebuild(tree, distinct)


def bridged(select: SelectNode, tree: JoinTree, roles: Collection[Role]) -> tuple[SelectNode, list[Bridge]] | None:
    """Moves what lies behind each step back into a bridge. None if the query reads too much across such a step.

    Unlike `mark_firsts` this leaves a plain aggregate, which a source can compute.
    """
    start, aggregates = tree.required[0], functions.aggregates_in(select.results())
    sides: dict[Role, Role] = {start: start}
    """For each role behind a step back, the role that the step leads to. For the others, `start`."""
    joins = []
    for join, role in tree.outwards(start):
        before = sides[join.many if role is join.one else join.one]
        sides[role] = role if before is start and role is join.many else before
        joins += [join] if sides[role] is role else []

    def sides_of(node: Node | Sequence[Node]) -> set[Role]:
        return {sides[role] for role in roles_in(list(node) if isinstance(node, Sequence) else node)}

    keys, conditions = select.group_by, syntax.conjuncts(select.where)
    if start not in roles or sides_of(aggregates) != {start} or any(len(sides_of(it)) > 1 for it in keys + conditions):
        return None
    bridges, columns = [], dict[Hashable, Node]()
    for join in joins:
        places = [place for place, key in enumerate(keys) if join.many in sides_of(key)]
        values = {f"{HIDDEN}group {place + 1}": keys[place] for place in places}
        own = [each for each in conditions if join.many in sides_of(each)]
        # Where the step starts from no object, the bridge gives NULL, which must be what the query would compute.
        if join.many not in tree.required and (own or not all(map(is_strict, values.values()))):
            return None
        if not all(set(places) <= set(each) for each in select.grouping_sets):
            return None
        bridges.append(Bridge(join, values, own))
        columns |= {syntax.fingerprint(key): syntax.column(join.many.name, name) for name, key in values.items()}
    rest = replace(select, where=syntax.conjunction([each for each in conditions if sides_of(each) <= {start}]))
    return syntax.rebuild(rest, lambda node: columns.get(syntax.fingerprint(node))), bridges


def mark_firsts(select: SelectNode, roots: Collection[Role]) -> tuple[SelectNode, list[Partition]]:
    """Filters each aggregate that the joins would inflate, so that it takes only the first row of each object."""
    keys, sets, partitions = select.group_by, select.grouping_sets or [[]], list[Partition]()

    def once(node: Node) -> Node | None:
        if not (roles := repeated_roles(node, roots)):
            return None
        assert isinstance(node, FunctionCall)
        # An object has one value of each of its own attributes, so those keys need not partition its rows.
        dividing = [place for place, key in enumerate(keys) if not set(roles_in(key)) <= set(roles)]
        varying = [place for place in dividing if not all(place in each for each in sets)]
        cases = {}
        for grouped in sets:
            values = [*(keys[place] for place in dividing if place in grouped), *filter(None, [node.filter])]
            mask = sum(2**bit for bit, place in enumerate(reversed(varying)) if place not in grouped)
            if (roles, values) not in partitions:
                partitions.append((roles, values))
            cases[mask] = filtered(node, First(partitions.index((roles, values))))
        return _by_grouping([keys[place] for place in varying], cases)

    return syntax.rebuild(select, once), partitions


def _by_grouping(keys: Sequence[Node], cases: Mapping[int, Node]) -> Node:
    """A CASE that picks the expression for the current row's grouping set, by the value of GROUPING(keys)."""
    if not keys:
        return cases[0]
    mask = Operator("GROUPING", list(keys))
    whens = " ".join(f"WHEN mask = {each} THEN case_{each}" for each in cases)
    return syntax.expression(f"CASE {whens} END", mask=mask, **{f"case_{n}": each for n, each in cases.items()})
