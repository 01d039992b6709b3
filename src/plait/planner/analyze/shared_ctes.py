"""Narrows a CTE that has several readers to the rows that at least one of them wants."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Ref, combine, conjuncts, free_refs
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.predicates import Predicate, implied, weakened
from plait.planner.blocks import Block, Input, JoinGroup, Query, Use, selects, uses
from plait.sql import syntax
from plait.sql.nodes import Conjunction, Cte, Node

_MOST_NODES = 1000
"""A condition doubles in size with each CTE of a chain that reads the one before it twice."""
Readers = Mapping[Query, Sequence[Input]]
Alternatives = Sequence[Sequence[Node]]
"""A row is wanted if it meets all the conditions of one alternative."""


def readers_of(nodes: Sequence[Node]) -> Readers:
    """The readers of each CTE that may be narrowed. MATERIALIZED asks that a CTE be computed as it is written."""
    bodies = (node.query for node in nodes if isinstance(node, Cte) and not node.is_materialized)
    found: dict[Query, dict[Input, None]] = {body: {} for body in bodies if isinstance(body, Query)}
    for input_ in (each for node in nodes if isinstance(node, Block) for each in node.group.inputs()):
        if input_.cte in found:
            found[input_.cte][input_] = None
    return {body: list(inputs) for body, inputs in found.items() if inputs}


def share_conditions(readers: Readers, predicates: Mapping[JoinGroup, list[Predicate]], lowering: Lowering) -> None:
    """Give the tables of each CTE the OR of its readers' conditions, as implied predicates.

    Sound for the reason given in `move_conditions`, and because each reader still checks its own conditions.
    """
    wanted: dict[Input, list[Node]] = defaultdict(list)
    for group in predicates if readers else ():
        for each in predicates[group] if group.kind != "OPAQUE" else ():
            if each.condition and len(each.inputs) == 1 and each.inputs <= {*group.own_inputs()} and each.is_row_value:
                wanted[each.uses[0].input].append(each.condition.tree)

    def narrow(query: Query, alternatives: Alternatives) -> None:
        for branch in selects(query) or ():
            inner = [[it for tree in each if (it := inside(query, branch, tree, lowering))] for each in alternatives]
            for input_ in branch.group.own_inputs():
                own = [[tree for tree in each if {use.input for use in uses(tree)} == {input_}] for each in inner]
                if not all(own):
                    continue
                if input_.table is not None:
                    predicates[branch.group] += [implied(each, lowering) for each in _either(own, lowering)]
                elif input_.query is not None:
                    narrow(input_.query, own)
                else:
                    wanted[input_].append(Conjunction("OR", [Conjunction("AND", each) for each in own]))

    # A CTE reads only those before it, so its own readers have been narrowed when its turn comes.
    for body in reversed(list(readers)):
        narrow(body, [wanted[reader] for reader in readers[body]])


def inside(query: Query, branch: Block, tree: Node, lowering: Lowering) -> Node | None:
    """An expression over a subquery's columns as one over the inputs of a branch, if both filter the same rows."""
    for place in {use.index for use in uses(tree)}:
        if not types.is_key(lowering.type_of(query, place) or "") or not branch.can_filter_on(place):
            return None
        read = {use.input for use in uses(branch.items[place].tree)}
        if not read or not read <= {*branch.group.own_inputs()}:
            return None
    inner = syntax.replace_all(tree, Use, lambda use: branch.items[use.index].tree)
    return inner if len(list(syntax.walk(inner))) <= _MOST_NODES else None


def _either(alternatives: Alternatives, lowering: Lowering) -> list[Expr]:
    """One OR for each column that all alternatives test, as an index can serve that. Without any, the whole OR."""
    lowered = [
        [part for tree in trees if (expr := weakened(tree, lowering)) for part in conjuncts(expr)]
        for trees in alternatives
    ]
    by_column: list[dict[Ref, list[Expr]]] = [defaultdict(list) for _ in lowered]
    for parts, about in zip(lowered, by_column, strict=True):
        for part in parts:
            if len(refs := set(free_refs(part))) == 1:
                about[refs.pop()].append(part)
    common = [ref for ref in by_column[0] if all(ref in about for about in by_column)]
    tests = [[about[ref] for about in by_column] for ref in common] or [lowered]
    return [_any([combine("and", parts) for parts in each]) for each in tests if all(each)]


def _any(conditions: list[Expr]) -> Expr:
    """Equalities of one value with literals become a list."""
    conditions = [it for each in conditions for it in (each.args if type(each) is Call and each.op == "or" else [each])]
    lists = [
        each.args
        for each in conditions
        if isinstance(each, Call) and each.op in ("=", "in") and isinstance(each.args[1], Literal)
    ]
    if len(lists) < len(conditions) or len({args[0] for args in lists}) > 1 or len(set(conditions)) == 1:
        return combine("or", conditions)
    literals = dict.fromkeys(literal for args in lists for literal in args[1:])
    is_list = types.are_comparable(*{each.type for each in (lists[0][0], *literals)})
    return Call("in", (lists[0][0], *literals)) if is_list else combine("or", conditions)
